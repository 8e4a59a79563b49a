"""The order in which to reopen the cuts.

What is still passable shrinks to one vertex for each connected piece, and each cut stretch is a vertex between two
pieces. Mehlhorn's Steiner tree joins the isolated places to the hubs through little cut road, and Horn's rule orders
that tree by the people reached for each cut.
"""

import heapq

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, minimum_spanning_tree

from roadweave.disaster.routes import AT_NODE_M
from roadweave.geo.components import connected_labels, shortest_links
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Flags, Floats, Indexes


def order_repairs(
    ruler: Ruler, is_cut: Flags, hubs: Places, entrances: Places, owner: Indexes, worth: Floats
) -> tuple[Indexes, Indexes]:
    """The step, from 1, at which each edge is reopened and each place reconnected; 0 for none.

    `entrances` are those of the isolated places, and `owner` gives each one's position in `worth`.
    """
    edge_step, place_step, cuts = np.zeros(len(is_cut), int), np.zeros(len(worth), int), np.flatnonzero(is_cut)
    if not entrances.size:
        return edge_step, place_step
    piece = connected_labels(ruler.ends[~is_cut], len(ruler.network.nodes))
    root = int(piece.max()) + 1
    cut_vertex, size = root + np.cumsum(is_cut), root + 1 + len(cuts)

    def vertices_of(points: Places) -> Indexes:
        at_end = points.along_m > ruler.length_m[points.edge] - AT_NODE_M
        is_on_cut = is_cut[points.edge] & (points.along_m >= AT_NODE_M) & ~at_end
        return np.where(is_on_cut, cut_vertex[points.edge], piece[ruler.ends[points.edge, at_end.astype(int)]])

    starts, goals = np.unique(vertices_of(hubs)), vertices_of(entrances)
    links = np.c_[
        np.r_[cut_vertex[cuts].repeat(2), [root] * len(starts)], np.r_[piece[ruler.ends[cuts]].ravel(), starts]
    ]
    length_m = np.r_[np.zeros(root + 1), ruler.length_m[cuts]]
    graph = shortest_links(links, length_m[links].mean(1), size)
    # A place with several entrances is aimed at by the easiest.
    easiest = np.lexsort((dijkstra(graph, indices=root)[goals], owner))
    aimed = easiest[np.unique(owner[easiest], return_index=True)[1]]
    gain = np.bincount(goals[aimed], worth[owner[aimed]], size).astype(float)
    parent = _steiner_tree(graph, np.unique(np.r_[root, goals[aimed]]), root)
    # Stretches that merely continue each other are one cut.
    degree = np.bincount(ruler.ends.ravel())
    is_joint = np.r_[np.bincount(piece, degree) == 2, np.zeros(size - root, bool)]
    is_joint[piece[ruler.ends[~is_cut]]] = False
    effort = (np.arange(size) > root) * ~(is_joint[parent.clip(0)] & (parent[parent.clip(0)] > root))
    step = _schedule(parent, gain, effort, dijkstra(_tree_of(parent, length_m), indices=root), root)
    # A piece is reached as soon as any chain of reopened cuts leads there, which may be before its own turn.
    opens_at = np.where(np.arange(size) > root, np.where(step > 0, step, np.inf), 0)
    reached_at = _earliest(links, opens_at, root)
    first = np.full(len(worth), np.inf)
    np.minimum.at(first, owner, reached_at[goals])
    # A step that has come to reconnect nobody goes with the next.
    useful = np.unique(first[np.isfinite(first)])
    edge_step[cuts] = np.where(
        opens_at[root + 1 :] <= useful.max(initial=0), np.searchsorted(useful, step[root + 1 :]) + 1, 0
    )
    return edge_step, np.where(np.isfinite(first), np.searchsorted(useful, first) + 1, place_step)


def _steiner_tree(graph: csr_array, terminals: Indexes, root: int) -> Indexes:
    """Each vertex's parent in a short tree that joins the terminals; negative for the root and those left out."""
    size = graph.shape[0]
    distance, toward, nearest = dijkstra(graph, indices=terminals, min_only=True, return_predecessors=True)
    every = graph.tocoo()
    links, is_reached = np.c_[every.row, every.col], nearest[every.row] >= 0
    links, via = links[is_reached], (distance[links].sum(1) + every.data)[is_reached]
    # The links within each terminal's own region come free, so the spanning tree is that of the regions.
    is_own = (toward[links[:, 0]] == links[:, 1]) | (toward[links[:, 1]] == links[:, 0])
    spanning = minimum_spanning_tree(shortest_links(links, np.where(is_own, 0, 1 + via), size))
    order, parent = breadth_first_order(spanning, root, directed=False)
    is_needed, above = np.isin(np.arange(size), terminals).tolist(), parent.tolist()
    for vertex in order[:0:-1].tolist():
        is_needed[above[vertex]] |= is_needed[vertex]
    return np.where(is_needed, parent, -1)


def _tree_of(parent: Indexes, length_m: Floats) -> csr_array:
    children = np.flatnonzero(parent >= 0)
    return shortest_links(np.c_[children, parent[children]], 1 + length_m[children], len(parent))


def _schedule(parent: Indexes, gain: Floats, effort: Floats, depth_m: Floats, root: int) -> Indexes:
    """Horn's rule: the group with the most gain for its effort goes at once after the group that holds its parent.

    Of equal groups, the one behind the least cut road goes first.
    """
    above, gains, efforts = parent.tolist(), gain.tolist(), effort.tolist()
    leader, turn, turns = list(range(len(above))), [0] * len(above), 0

    def leader_of(vertex: int) -> int:
        while leader[vertex] != vertex:
            leader[vertex] = leader[leader[vertex]]
            vertex = leader[vertex]
        return vertex

    def entry(vertex: int) -> tuple[float, float, int]:
        worth = float(np.float32(gains[vertex] / efforts[vertex])) if efforts[vertex] else np.inf
        return -worth, depth_m[vertex], vertex

    waiting = sorted(map(entry, np.flatnonzero(parent >= 0).tolist()))
    while waiting:
        best = heapq.heappop(waiting)
        vertex = best[-1]
        if leader[vertex] != vertex or turn[vertex] or best != entry(vertex):
            continue
        host = leader_of(above[vertex])
        if host == root or turn[host]:
            turn[vertex] = turns = turns + 1
        else:
            leader[vertex], gains[host], efforts[host] = (
                host,
                gains[host] + gains[vertex],
                efforts[host] + efforts[vertex],
            )
            heapq.heappush(waiting, entry(host))
    return np.array([turn[leader_of(vertex)] for vertex in range(len(above))])


def _earliest(links: Indexes, opens_at: Floats, root: int) -> Floats:
    """For each vertex, the least over all paths from the root of the latest opening on the path."""
    usable = links[np.isfinite(opens_at[links]).all(1)]
    spanning = minimum_spanning_tree(shortest_links(usable, opens_at[usable].max(1), len(opens_at)))
    order, parent = breadth_first_order(spanning, root, directed=False)
    reached_at = np.full(len(opens_at), np.inf)
    reached_at[root] = 0
    for vertex in order[1:].tolist():
        reached_at[vertex] = max(reached_at[parent[vertex]], opens_at[vertex])
    return reached_at
