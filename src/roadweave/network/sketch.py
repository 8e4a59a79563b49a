"""The working graph between skeleton and network: closely spaced vertices, joined by short links."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from roadweave.geo.components import connected_labels
from roadweave.geo.grid import Points
from roadweave.memory import give_back_memory

LARGE_LINKS = 500_000

Indexes = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Sketch:
    """Vertices in metres from the grid's corner. Every step returns a new sketch."""

    xy: Points
    probability: Floats
    # Half the width of the road's blob.
    radius_m: Floats
    links: Indexes
    # For each link, whether repair added it.
    bridged: Flags

    @cached_property
    def degree(self) -> Indexes:
        """The number of links at each vertex."""
        return np.bincount(self.links.ravel(), minlength=len(self.xy)).astype(np.int32)

    @cached_property
    def link_m(self) -> Floats:
        """The length of each link."""
        return np.hypot(*(axis[self.links[:, 0]] - axis[self.links[:, 1]] for axis in self.xy.T))

    @cached_property
    def chains(self) -> "Chains":
        """The roads between junctions and ends."""
        return trace_chains(self.xy, self.links, self.degree != 2)

    def forget(self) -> None:
        """Free what was derived from the links, which takes more memory than they do."""
        for name in ("degree", "link_m", "chains"):
            vars(self).pop(name, None)
        if len(self.links) > LARGE_LINKS:
            give_back_memory()

    def stops_between(self, *kinds: Flags) -> Flags:
        """The junctions and ends, and the vertices where links of each kind meet others."""
        changes = [np.bincount(self.links[kind].ravel(), minlength=len(self.xy)) == 1 for kind in kinds]
        return np.asarray(np.any([self.degree != 2, *changes], axis=0))

    def keeping(self, kept_links: Flags) -> "Sketch":
        """Only these links, and the vertices that they use."""
        if kept_links.all() and self.degree.all():
            return self
        self.forget()
        links = self.links.compress(kept_links, 0)
        used = np.bincount(links.ravel(), minlength=len(self.xy)) > 0
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[links]
        return Sketch(
            self.xy.compress(used, 0), self.probability[used], self.radius_m[used], renumbered, self.bridged[kept_links]
        )

    def without_chains(self, dropped: Flags) -> "Sketch":
        """Less some of `chains`."""
        return self.keeping(~dropped[self.chains.of_link])

    def merging(self, into: Indexes) -> "Sketch":
        """Each vertex replaced by another; links that shrink to nothing or repeat one are dropped."""
        self.forget()
        links = np.sort(into[self.links], axis=1)
        first = np.zeros(len(links), bool)
        first[np.unique(links[:, 0].astype(np.int64) * len(self.xy) + links[:, 1], return_index=True)[1]] = True
        return replace(self, links=links).keeping(first & (links[:, 0] != links[:, 1]))

    def with_copies(self, vertices: Indexes, xy: Points) -> "Sketch":
        """With copies of some vertices at other places, as yet unlinked."""
        self.forget()
        return replace(
            self,
            xy=np.vstack([self.xy, xy]),
            probability=np.r_[self.probability, self.probability[vertices]],
            radius_m=np.r_[self.radius_m, self.radius_m[vertices]],
        )

    def bridging(self, starts: Indexes, targets: Indexes, xy: Points, probability: Floats) -> "Sketch":
        """With new paths between vertices, through (paths, points, 2) new ones."""
        self.forget()
        numbers = len(self.xy) + np.arange(probability.size).reshape(probability.shape)
        paths = np.c_[starts, numbers, targets]
        links = np.c_[paths[:, :-1].ravel(), paths[:, 1:].ravel()]
        return Sketch(
            np.vstack([self.xy, xy.reshape(-1, 2)]),
            np.hstack([self.probability, probability.ravel()], dtype=self.probability.dtype),
            np.r_[self.radius_m, self.radius_m[starts].repeat(xy.shape[1])],
            np.vstack([self.links, links], dtype=self.links.dtype),
            np.r_[self.bridged, np.ones(len(links), bool)],
        )


@dataclass(frozen=True)
class Chains:
    """Runs of links from one stop to the next. Chain i is `vertices[offsets[i]:offsets[i + 1]]`.

    An arm is a chain seen from one end: arm 2i leaves chain i's first vertex, and arm 2i + 1 its last.
    """

    xy: Points
    vertices: Indexes
    offsets: Indexes
    of_link: Indexes
    # The links in the order of travel, each as 2i + 1 if link i is met from its first vertex, and otherwise as 2i.
    arrivals: Indexes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owner(self) -> Indexes:
        """The chain of each entry of `vertices`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def link_sense(self) -> Indexes:
        """For each link, 1 if it points the way that its chain runs, and otherwise -1."""
        sense = np.empty(len(self.of_link), np.int8)
        sense[self.arrivals // 2] = self.arrivals % 2 * 2 - 1
        return sense

    @cached_property
    def end_entries(self) -> Indexes:
        """Each chain's first and last entry of `vertices`."""
        return np.c_[self.offsets[:-1], self.offsets[1:] - 1]

    @cached_property
    def ends(self) -> Indexes:
        """Each chain's first and last vertex."""
        return self.vertices[self.end_entries]

    @cached_property
    def points(self) -> Points:
        """The position of each entry of `vertices`, with each axis contiguous for interpolation."""
        return np.array([axis[self.vertices] for axis in self.xy.T]).T

    @cached_property
    def distance_m(self) -> Floats:
        """For each entry of `vertices`, the distance travelled since the first."""
        return np.cumsum(np.hypot(*(np.diff(axis, prepend=axis[:1]) for axis in self.points.T)))

    @cached_property
    def length_m(self) -> Floats:
        """The length of each chain."""
        return np.diff(self.distance_m[self.end_entries]).ravel()

    def mean(self, per_vertex: Floats) -> Floats:
        """The mean of a value over each chain's vertices."""
        return np.bincount(self.owner, per_vertex[self.vertices], len(self)) / np.diff(self.offsets)

    def least(self, per_vertex: Floats) -> Floats:
        """The lowest of a value over each chain's vertices."""
        return np.minimum.reduceat(per_vertex[self.vertices], self.offsets[:-1])

    def lines(self) -> NDArray[np.object_]:
        """Each chain as a shapely line."""
        return shapely.linestrings(self.points, indices=self.owner) if len(self) else np.empty(0, object)

    def other_arms(self, chains: Indexes) -> Indexes:
        """For chains between two three-way junctions, the other arms at each end, as (chains, 2, 2)."""
        at = self.ends.ravel()
        by_vertex = np.argsort(at, kind="stable")
        arms = by_vertex[np.searchsorted(at[by_vertex], self.ends[chains])[..., None] + np.arange(3)]
        return arms[arms // 2 != chains[:, None, None]].reshape(-1, 2, 2)

    def near_starts(self, arms: Indexes, reach_m: Floats) -> tuple[Indexes, Indexes, Floats]:
        """The vertices within each arm's reach of its start, with the arm's position in `arms` and their distance."""
        position, limit_m = np.zeros(2 * len(self), int), np.zeros(2 * len(self))
        position[arms], limit_m[arms] = np.arange(len(arms)), reach_m
        found = []
        for side in (0, 1):
            arm = 2 * self.owner + side
            along_m = np.abs(self.distance_m - self.distance_m[self.end_entries.ravel()][arm])
            near = np.flatnonzero(along_m < limit_m[arm])
            found.append((self.vertices[near], position[arm[near]], along_m[near]))
        vertices, positions, along_m = map(np.concatenate, zip(*found, strict=True))
        return vertices, positions, along_m

    def point_along(self, arms: Indexes, along_m: Floats | float) -> Points:
        """The point so far along each arm, or its far end if it is shorter."""
        if not len(arms):
            return np.empty((0, 2))
        start_m = self.distance_m[self.end_entries.ravel()[arms]]
        at_m = start_m + np.minimum(along_m, self.length_m[arms // 2]) * np.where(arms % 2, -1, 1)
        return np.column_stack([np.interp(at_m, self.distance_m, axis) for axis in self.points.T])


def dead_ends(sketch: Sketch, baseline_m: float = 15) -> tuple[Indexes, Points]:
    """The vertices with one link, and the direction in which the road was heading at each."""
    chains = sketch.chains
    arms = np.flatnonzero(sketch.degree[chains.ends.ravel()] == 1)
    headings = unit(chains.point_along(arms, 0) - chains.point_along(arms, baseline_m))
    return chains.ends.ravel()[arms], headings


def unit(vectors: Points) -> Points:
    """Vectors scaled to length one; zero stays zero."""
    return vectors / np.maximum(np.hypot(vectors[..., :1], vectors[..., 1:]), 1e-9)


def trace_chains(xy: Points, links: Indexes, stops: Flags) -> Chains:
    """Cut links into chains at the stops, which must include every vertex without two links.

    A ring with no stop is cut at its lowest-numbered vertex.
    """
    # Half-link 2i is link i at its first vertex, and 2i + 1 at its second.
    at = links.ravel()
    met = _walk(at, stops)
    if len(met) < len(at):
        rings = np.delete(links, met // 2, axis=0)
        vertices, stops = np.unique(rings), stops.copy()
        stops[vertices[np.unique(connected_labels(rings, len(xy))[vertices], return_index=True)[1]]] = True
        met = _walk(at, stops)
    # Each chain was walked from both ends. The walk from its lower half-link is kept, in order of its lowest link.
    firsts = np.flatnonzero(stops[at][met])
    sizes = np.diff(firsts, append=len(met))
    kept = np.flatnonzero(met[firsts] < (met[firsts + sizes - 1] ^ 1))
    kept = kept[np.argsort(np.minimum.reduceat(met, firsts)[kept])]
    firsts, sizes = firsts[kept], sizes[kept]
    links_before = np.r_[0, np.cumsum(sizes)]
    arrivals = met[np.repeat(firsts - links_before[:-1], sizes) + np.arange(len(links))] ^ 1
    of_link = np.empty(len(links), np.int32)
    of_link[arrivals // 2] = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    vertices = np.insert(at[arrivals], links_before[:-1], at[met[firsts]])
    return Chains(xy, vertices, links_before + np.arange(len(links_before)), of_link, arrivals)


def _walk(at: Indexes, stops: Flags) -> Indexes:
    """The half-links by which the walk from each one at a stop leaves its vertices, up to the next stop."""
    count, starts = len(at), np.flatnonzero(stops[at]).astype(np.int32)
    halves = np.arange(count, dtype=np.int32)
    # At a vertex with two half-links, each is their sum less the other.
    sums = np.zeros(len(stops), np.int32)
    np.add.at(sums, at, halves)
    onward = np.where(stops[at], halves ^ 1, sums[at] - halves)[halves ^ 1]
    # Further nodes form a ladder, each rung of which leads to one start, so that one search makes every walk.
    rungs = np.c_[starts, np.arange(count + 1, count + 1 + len(starts), dtype=np.int32)].ravel()
    heads = np.r_[onward, rungs]
    firsts = np.hstack([halves, count + 2 * np.r_[: len(starts) + 1, len(starts)]], dtype=np.int32)
    del halves, onward, sums
    graph = csr_array((np.ones(len(heads)), heads, firsts), (len(firsts) - 1,) * 2)
    met = depth_first_order(graph, count, return_predecessors=False)
    return np.asarray(met[met < count])
