from itertools import permutations

import networkx
import numpy as np
import pandas as pd
import pytest
from drawing import line, north_up, on_earth, write_raster
from hypothesis import given
from hypothesis import strategies as st
from shapely import Point, box

import roadweave
from roadweave import InputError

SCALE = 1 / 0.9996
DISTANCES = ["before_m", "after_best_m", "after_worst_m"]
HUB = on_earth((0, 0))


def blots(*centres):
    return on_earth(*(box(x - 10, y - 10, x + 10, y + 10) for x, y in centres))


def metres(table):
    return (table[DISTANCES] / SCALE).round().fillna(-1).astype(int).to_numpy().tolist()


def test_every_class_on_a_network_measured_by_hand():
    roads = on_earth(
        line((0, 0), (1000, 0)),
        line((0, 0), (0, 300), (1000, 300), (1000, 0)),
        line((1000, 0), (1500, 0)),
        line((0, 0), (0, -400)),
        line((3000, 0), (3500, 0)),
        bridge=["no", "no", "no", "yes", "no"],
    )
    places = on_earth((200, 30), (800, -5), (1400, 0), (0, -300), (3200, 0), (2200, 900), (500, 0))
    result = roadweave.damage(roads=roads, hazard=blots((500, 0), (1200, 0), (0, -100)), places=places, hubs=HUB)
    assert list(result.places.access) == [
        *("unchanged", "detour", "newly_isolated", "uncertain", "already_isolated", "already_isolated"),
        "newly_isolated",
    ]
    assert metres(result.places) == [
        *([200, 200, 200], [800, 1800, 1800], [1400, -1, -1], [300, 300, -1], [-1, -1, -1], [-1, -1, -1]),
        [500, -1, -1],
    ]
    assert list(result.places.far_from_road) == [False] * 5 + [True, False]
    assert list(result.places.road_distance_m[:2]) == [30, 5]
    assert (
        "2 newly isolated, 1 uncertain, 1 detour, 1 unchanged, 1 already isolated, 1 far from road" in result.summary()
    )
    assert result.pairs is None


def test_the_nearest_hub_may_change():
    roads, hubs = on_earth(line((0, 0), (1000, 0))), on_earth((0, 0), (1000, 0), (500, 3000))
    places = roadweave.damage(roads=roads, hazard=blots((100, 0)), places=on_earth((300, 0)), hubs=hubs).places
    assert metres(places) == [[300, 700, 700]]


def test_a_polygon_is_entered_by_any_road_but_is_no_way_through():
    roads = on_earth(line((0, 0), (900, 0)), line((0, 0), (0, 200), (900, 200)), line((850, 100), (2000, 100)))
    places = on_earth(box(800, -50, 950, 250), (1900, 100))
    result = roadweave.damage(roads=roads, hazard=blots((400, 0)), places=places, hubs=on_earth(box(-50, -50, 50, 50)))
    assert metres(result.places) == [[750, 950, 950], [-1, -1, -1]]


def test_a_scrap_of_road_does_not_capture_a_place():
    roads = on_earth(line((0, 0), (1000, 0)), line((480, 40), (540, 40)))
    places = roadweave.damage(roads=roads, hazard=blots((900, 0)), places=on_earth((500, 30)), hubs=HUB).places
    assert metres(places) == [[500, 500, 500]]


def test_without_hubs_the_roads_that_leave_the_scene_serve(tmp_path):
    """The map goes on beyond the raster to the west and east, and the raster has a hole."""
    roads = on_earth(line((-3000, 500), (4000, 500)), line((500, 500), (500, 900)), line((300, 500), (300, 100)))
    depth = np.zeros((100, 100), "float32")
    depth[48:52, 10:12], depth[28:30, 48:52], depth[68:70, 28:32] = 1, 1, np.nan
    hazard = write_raster(tmp_path / "depth.tif", depth, transform=north_up(100, 10))
    result = roadweave.damage(roads=roads, hazard=hazard, places=on_earth((200, 500), (500, 800), (300, 200)))
    assert list(result.places.access) == ["detour", "newly_isolated", "uncertain"]
    assert np.allclose(metres(result.places), [[200, 800, 800], [800, -1, -1], [600, 1000, -1]], atol=6)


def test_the_end_of_a_valley_is_not_trusted_as_a_way_out():
    roads = on_earth(line((0, 0), (3000, 0)), line((1000, 0), (1000, 900)))
    places = roadweave.damage(roads=roads, hazard=blots((1000, 200)), places=on_earth((1000, 700), (100, 0))).places
    assert list(places.access) == ["uncertain", "unchanged"]


def test_places_alone_give_the_pairs_that_still_connect():
    places = on_earth((100, 0), (300, 0), (900, 0), name=["Mill", "Ford", "Top"])
    result = roadweave.damage(roads=on_earth(line((0, 0), (1000, 0))), hazard=blots((500, 0)), places=places)
    assert result.pairs[["name_a", "name_b", "access"]].to_numpy().tolist() == [
        ["Mill", "Ford", "unchanged"],
        ["Mill", "Top", "newly_isolated"],
        ["Ford", "Top", "newly_isolated"],
    ]
    assert metres(result.pairs) == [[200, 200, 200], [800, -1, -1], [600, -1, -1]]
    assert result.places.group[0] == result.places.group[1] != result.places.group[2]


def test_places_or_hubs_somewhere_else_are_refused():
    options = {"roads": on_earth(line((0, 0), (1000, 0))), "hazard": blots((500, 0))}
    with pytest.raises(InputError, match="longitude comes first"):
        roadweave.damage(places=pd.DataFrame({"lon": [42.0], "lat": [-69.0]}), **options)
    with pytest.raises(InputError, match="no hub within 500 m"):
        roadweave.damage(places=HUB, hubs=on_earth((0, 900)), **options)


STAR = on_earth(line((0, 0), (1000, 0)), line((0, 0), (0, 1000)), line((0, 0), (-1000, 0)))


def cut_centres(result):
    repairs = result.repairs.explode().translate(-500_000, -4_650_000).centroid
    return [sorted((round(at.x), round(at.y)) for at in repairs.loc[[step]]) for step in result.repairs.index]


def test_two_cuts_on_one_route_are_ranked_together():
    hazard = blots((200, 0), (600, 0), (0, 300), (-300, 0))
    places = on_earth((900, 0), (0, 900), (0, 800), people=[900, 100, 50])
    by_people = roadweave.damage(roads=STAR, hazard=hazard, places=places, hubs=HUB, population="people")
    assert cut_centres(by_people) == [[(200, 0), (600, 0)], [(0, 300)]]
    assert by_people.repairs[["rank", "places", "population"]].to_numpy().tolist() == [[1, 1, 900], [2, 2, 150]]
    assert list(by_people.places.repair_rank) == [1, 2, 2]
    assert sorted(by_people.network.edges.query("status == 'cut'").repair_rank.fillna(0)) == [0, 1, 1, 2]
    by_places = roadweave.damage(roads=STAR, hazard=hazard, places=places, hubs=HUB)
    assert cut_centres(by_places) == [[(0, 300)], [(200, 0), (600, 0)]]


def test_a_short_cut_between_two_isolated_villages_is_preferred_to_a_second_long_one():
    roads = on_earth(line((0, 0), (1000, 0)), line((1000, 0), (1000, 500)), line((0, 0), (0, 500), (1000, 500)))
    hazard = on_earth(box(300, -9, 400, 9), box(300, 490, 405, 510), box(990, 240, 1010, 260))
    result = roadweave.damage(roads=roads, hazard=hazard, places=on_earth((900, 0), (900, 500)), hubs=HUB)
    assert cut_centres(result) == [[(350, 0)], [(1000, 250)]]


@given(st.lists(st.integers(1, 500), min_size=6, max_size=6))
def test_on_a_tree_no_order_of_repair_reaches_people_sooner(people):
    cuts = [(200, 0), (500, 0), (800, 0), (0, 200), (0, 500), (-200, 0)]
    needs = [{0}, {0, 1}, {0, 1, 2}, {3}, {3, 4}, {5}]
    places = on_earth(*((x + 100 * np.sign(x), y + 100 * np.sign(y)) for x, y in cuts), people=people)
    result = roadweave.damage(roads=STAR, hazard=blots(*cuts), places=places, hubs=HUB, population="people")

    def waiting(order):
        return sum(count * max(map(order.index, need)) for count, need in zip(people, needs, strict=True))

    ours = [cuts.index(centre) for step in cut_centres(result) for centre in step]
    assert waiting(ours) == min(waiting(order) for order in permutations(range(6)))


@given(st.integers(0, 10**6))
def test_distances_and_repairs_agree_with_networkx(seed):
    rng, graph = np.random.default_rng(seed), networkx.grid_2d_graph(6, 6)
    graph.remove_edges_from([edge for edge in graph.edges if rng.random() < 0.2])
    graph = networkx.relabel_nodes(graph, lambda node: (300 * node[0], 300 * node[1]))
    edges, nodes = list(graph.edges), [node for node in graph if graph.degree[node]]
    kinds = rng.choice(["cut", "unknown", "open"], len(edges), p=[0.45, 0.1, 0.45])
    kinds[0] = "cut"
    hubs, places = nodes[:: len(nodes) - 1], [nodes[index] for index in rng.integers(len(nodes), size=12)]
    result = roadweave.damage(
        roads=on_earth(*(line(*edge) for edge in edges), bridge=kinds == "unknown"),
        hazard=blots(*(np.mean(edge, 0) for edge, kind in zip(edges, kinds, strict=True) if kind != "open")),
        places=on_earth(*places),
        hubs=on_earth(*hubs),
    )

    def to_hubs(usable):
        passable = networkx.Graph([edge for edge, kept in zip(edges, usable, strict=True) if kept])
        passable.add_nodes_from(hubs)
        steps = networkx.multi_source_dijkstra_path_length(passable, set(hubs))
        return [300 * steps[place] if place in steps else -1 for place in places]

    assert np.transpose(metres(result.places)).tolist() == [
        to_hubs(kept) for kept in (kinds != "", kinds != "cut", kinds == "open")
    ]
    reopened, rank = kinds != "cut", result.places.repair_rank
    assert rank.notna().tolist() == (result.places.access == "newly_isolated").tolist()
    for step, centres in enumerate(cut_centres(result), 1):
        reopened |= [any(line(*edge).distance(Point(centre)) < 1 for centre in centres) for edge in edges]
        assert list(np.array(to_hubs(reopened))[rank.notna()] >= 0) == list(rank.dropna() <= step)
        assert result.repairs.places[step - 1] == (rank == step).sum() > 0
