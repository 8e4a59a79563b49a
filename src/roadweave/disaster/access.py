"""Who can still reach a hub, who can reach whom, and what reopening each cut would bring."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from roadweave.disaster.exits import find_exits
from roadweave.disaster.places import PlaceTable, beside, labels_of
from roadweave.disaster.repairs import order_repairs
from roadweave.disaster.routes import Case, Routes
from roadweave.disaster.stretches import Status
from roadweave.errors import InputError
from roadweave.network.entrances import Entrances, RoadFinder
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Floats, Indexes

log = logging.getLogger(__name__)

# A route must grow by more than this to be a detour.
SAME_M = 1.0
# The pairs grow with the square of the places.
MAX_PAIRED_PLACES = 100
# Places that are all further off than this are taken for a mistake.
MAX_GAP_M = 50_000


@dataclass(frozen=True)
class Demand:
    """Who travels where. Without hubs, the roads that leave the scene serve."""

    places: PlaceTable
    hubs: PlaceTable | None
    people: Floats | None
    # A place further than this from every road is not on the network.
    reach_m: float


class Access(NamedTuple):
    """The layers that docs/damage.md describes, and each edge's step in the repairs or 0."""

    tables: dict[str, pd.DataFrame]
    repair_rank: Indexes


def assess_access(network: RoadNetwork, demand: Demand) -> Access:
    """Measure every place, on a network whose edges have a status."""
    ruler = Ruler.of(network)
    finder, status = RoadFinder(ruler), network.edges.status.map({one.name: one.value for one in Status}).to_numpy(int)
    doors = _entrances(finder, demand.places, demand.reach_m)
    if demand.hubs:
        hubs, guessed_count = _hubs(finder, demand.hubs, demand.reach_m, status), 0
    else:
        exits = find_exits(finder)
        hubs, guessed_count = ruler.at_nodes(np.r_[exits.guessed, exits.sure]), len(exits.guessed)
        _report_exits(len(exits.sure), guessed_count)
    routes = Routes(ruler, status, Places(np.r_[doors.at.edge, hubs.edge], np.r_[doors.at.along_m, hubs.along_m]))
    door, hub = np.split(routes.vertex, [doors.at.size])
    piece, is_open = routes.pieces(Case.after_worst_m), status == Status.open
    open_m = np.bincount(piece[ruler.ends[is_open, 0]], ruler.length_m[is_open], routes.size).astype(float)
    # At worst, a guessed exit counts only on the largest piece: the others may be the ends of valleys.
    trusted = hub[(np.arange(len(hub)) >= guessed_count) | (piece[hub] == open_m.argmax())]
    to_hub = [routes.distances_m(case, trusted if case == Case.after_worst_m else hub) for case in Case]
    results = _classified(np.array([_least(distance_m[door], doors) for distance_m in to_hub]))
    has_position, is_far = demand.places.table.geometry.notna().to_numpy(), doors.gap_m > demand.reach_m
    results["access"] = results.access.where(has_position & (is_far | bool(hubs.size)))
    results["road_distance_m"] = np.where(np.isfinite(doors.gap_m), doors.gap_m.round(1), np.nan)
    results["far_from_road"] = pd.Series(is_far, dtype="boolean").where(has_position)
    results["group"] = _groups(piece[door], open_m, doors)

    people = np.ones(len(results)) if demand.people is None else demand.people
    is_isolated = (results.access == "newly_isolated").fillna(False).to_numpy(bool)[doors.owner]
    # A place of no known people is still worth reaching.
    worth = people + 1e-6 * max(people.max(), 1)
    edge_step, place_step = order_repairs(
        ruler, status == Status.cut, hubs, doors.at.take(is_isolated), doors.owner[is_isolated], worth
    )
    results["repair_rank"] = pd.Series(place_step, dtype="Int64").where(place_step > 0)
    places = demand.places.table.to_crs(network.crs) if network.crs else demand.places.table
    tables = {"places": beside(places, results), "repairs": _repairs(network, edge_step, place_step, demand.people)}
    if not demand.hubs and len(results) <= MAX_PAIRED_PLACES:
        tables["pairs"] = _pairs(routes, door, doors, labels_of(places))
    elif not demand.hubs:
        log.info("With over %d places no pairs are listed; those of one `group` still connect.", MAX_PAIRED_PLACES)
    return Access(tables, edge_step)


def _entrances(finder: RoadFinder, places: PlaceTable, reach_m: float) -> Entrances:
    found = finder.entrances(places.table.geometry, reach_m)
    if found.gap_m.min() > max(MAX_GAP_M, reach_m):
        raise InputError(f"{places.name} is nowhere near the roads; check its CRS, and that longitude comes first.")
    return found


def _hubs(finder: RoadFinder, hubs: PlaceTable, reach_m: float, status: Indexes) -> Places:
    found = _entrances(finder, hubs, reach_m)
    if not found.at.size:
        raise InputError(
            f"{hubs.name} has no hub within {reach_m:g} m of a road (the nearest is {found.gap_m.min():,.0f} m off); "
            "move one, raise --reach, or leave out --hubs to use the roads that leave the scene."
        )
    if far := int((found.gap_m > reach_m).sum()):
        log.warning("%s: %d of %d hubs are far from any road, and left out.", hubs.name, far, len(found.gap_m))
    if stranded := len(np.setdiff1d(found.owner, found.owner[status[found.at.edge] != Status.cut])):
        log.warning("%s: %d of %d hubs lie on a cut road.", hubs.name, stranded, len(found.gap_m))
    return found.at


def _report_exits(sure_count: int, guessed_count: int) -> None:
    if sure_count:
        log.info("Without --hubs, distances are to the roads that leave the scene.")
    elif guessed_count:
        log.warning("Without --hubs, the %d road ends at the map's rim are taken to lead out of it.", guessed_count)
    else:
        log.warning("No road leaves the scene, so access is unknown; name some --hubs.")


def _least(at_doors: Floats, doors: Entrances) -> Floats:
    least = np.full(len(doors.gap_m), np.inf)
    np.minimum.at(least, doors.owner, at_doors)
    return least


def _classified(distances_m: Floats) -> pd.DataFrame:
    """From a row for each `Case`, infinite where there is no route."""
    before_m, best_m, worst_m = distances_m
    classes = {
        "already_isolated": np.isinf(before_m),
        "newly_isolated": np.isinf(best_m),
        "uncertain": np.isinf(worst_m),
        "detour": worst_m > before_m + SAME_M,
    }
    table = pd.DataFrame(
        np.where(np.isinf(distances_m), np.nan, distances_m.round(1)).T, columns=list(Case.__members__)
    )
    return table.assign(access=pd.array(np.select(list(classes.values()), list(classes), "unchanged"), "string"))


def _groups(piece: Indexes, open_m: Floats, doors: Entrances) -> pd.Series:
    """Numbered from the longest piece of open road. A place that touches several is in the longest of them."""
    rank = np.argsort(np.argsort(-open_m, kind="stable"))
    least = pd.Series(_least(rank[piece].astype(float), doors)).replace(np.inf, np.nan)
    return least.rank(method="dense").astype("Int64")


def _pairs(routes: Routes, door: Indexes, doors: Entrances, labels: pd.Series) -> pd.DataFrame:
    first, second = np.triu_indices(len(labels), 1)
    between_m = np.array(
        [
            [_least(routes.distances_m(case, door[doors.owner == place])[door], doors) for place in range(len(labels))]
            for case in Case
        ]
    )
    ends = {"place_a": first + 1, "place_b": second + 1, "name_a": labels.array[first], "name_b": labels.array[second]}
    return pd.concat([pd.DataFrame(ends), _classified(between_m[:, first, second])], axis=1)


def _repairs(network: RoadNetwork, edge_step: Indexes, place_step: Indexes, people: Floats | None) -> gpd.GeoDataFrame:
    count, edges = int(place_step.max()), np.argsort(edge_step, kind="stable")[(edge_step == 0).sum() :]

    def by_step(step: Indexes, amounts: Floats | None = None) -> NDArray[Any]:
        return np.bincount(step, amounts, count + 1)[1:]

    lines = (
        shapely.multilinestrings(network.edges.geometry.to_numpy()[edges], indices=edge_step[edges] - 1)
        if count
        else []
    )
    columns = {
        "rank": np.arange(count) + 1,
        "stretches": by_step(edge_step),
        "length_m": by_step(edge_step, network.edges.length_m.to_numpy()).round(1),
        "places": by_step(place_step),
        "population": np.full(count, np.nan) if people is None else by_step(place_step, people),
    }
    return gpd.GeoDataFrame(columns, geometry=gpd.GeoSeries(lines, crs=network.crs))
