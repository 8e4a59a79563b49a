"""Removing what thinning adds and what is too weak to be a road: spurs, rungs and specks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array

from roadweave.geo.components import connected_labels
from roadweave.network.sketch import Flags, Sketch, unit


@dataclass(frozen=True)
class Tidying:
    """Thresholds for what is removed."""

    # A branch must stand this far clear of the road that it leaves. Less before repair, where a stub shows a direction.
    min_stub_m: float = 3
    min_branch_m: float = 10
    # A loop this short is a turning circle or a flaw, with no room for an island.
    min_loop_m: float = 35
    # A rung is a short, weak link between two parallel roads.
    max_rung_m: float = 25
    rung_share: float = 0.8
    # A part that is joined to nothing must be this long.
    min_part_m: float = 60
    # Roads that lead nowhere need this mean probability; a weak one that joins two others is kept.
    min_dangling_probability: float = 0.65
    # A piece that touches nothing needs this probability and length for repair to build on it.
    min_fragment_probability: float = 0.6
    min_fragment_m: float = 8
    smoothing_passes: int = 4


def prune_spurs(sketch: Sketch, clearance_m: float) -> Sketch:
    """Drop the spurs."""
    return sketch.without_chains(spurs(sketch, clearance_m))


def spurs(sketch: Sketch, clearance_m: float) -> Flags:
    """The chains that are dead-end branches and barely leave their junction's blob."""
    chains = sketch.chains
    degree = sketch.degree[chains.ends]
    spur = (degree.min(1) == 1) & (degree.max(1) > 2)
    spur &= chains.length_m < clearance_m + (sketch.radius_m[chains.ends] * (degree > 2)).max(1)
    return spur


def drop_small_loops(sketch: Sketch, settings: Tidying) -> Sketch:
    """Drop short loops, and the weaker of two short chains between the same junctions."""
    chains = sketch.chains
    low, high = np.sort(chains.ends, axis=1).T
    order = np.lexsort((chains.length_m / np.maximum(chains.mean(sketch.probability), 1e-3), high, low))
    better, worse = order[:-1], order[1:]
    twin = (low[better] == low[worse]) & (high[better] == high[worse])
    dropped = (low == high) & (chains.length_m < settings.min_loop_m)
    dropped[worse[twin & (chains.length_m[better] + chains.length_m[worse] < settings.min_loop_m)]] = True
    return sketch.without_chains(dropped)


def drop_rungs(sketch: Sketch, settings: Tidying) -> Sketch:
    """Drop the links that blur draws across the median of a dual carriageway."""
    chains = sketch.chains
    short = (sketch.degree[chains.ends] == 3).all(1) & (chains.length_m < settings.max_rung_m)
    rungs = np.flatnonzero(short & (chains.ends[:, 0] != chains.ends[:, 1]))
    rails = chains.other_arms(rungs)
    tips = chains.point_along(rails.ravel(), settings.max_rung_m).reshape(-1, 2, 2, 2)
    courses = unit(tips[:, :, 0] - tips[:, :, 1])
    headings = unit(tips - sketch.xy[chains.ends[rungs]][:, :, None])
    straight = ((headings[:, :, 0] * headings[:, :, 1]).sum(-1) < -0.8).all(1)
    parallel = np.abs((courses[:, 0] * courses[:, 1]).sum(-1)) > 0.94
    weakest = chains.least(sketch.probability)
    weak = weakest[rungs] < settings.rung_share * chains.mean(sketch.probability)[rails // 2].mean((1, 2))
    dropped = np.zeros(len(chains), bool)
    dropped[rungs[straight & parallel & weak]] = True
    return sketch.without_chains(dropped)


def drop_weak_branches(sketch: Sketch, settings: Tidying) -> Sketch:
    """Drop faint roads that lead nowhere."""
    chains = sketch.chains
    dangling = (sketch.degree[chains.ends] == 1).any(1)
    return sketch.without_chains(dangling & (chains.mean(sketch.probability) < settings.min_dangling_probability))


def drop_weak_fragments(sketch: Sketch, settings: Tidying) -> Sketch:
    """Drop faint or tiny pieces that touch nothing, before repair can tie them in."""
    chains = sketch.chains
    weak = chains.mean(sketch.probability) < settings.min_fragment_probability
    return sketch.without_chains(
        (sketch.degree[chains.ends] == 1).all(1) & (weak | (chains.length_m < settings.min_fragment_m))
    )


def drop_specks(sketch: Sketch, on_boundary: Flags, settings: Tidying) -> Sketch:
    """Drop short parts that join nothing, except a road that enters the scene and leaves it again."""
    part = connected_labels(sketch.links, len(sketch.xy))
    of_link = part[sketch.links[:, 0]]
    passes_through = np.bincount(part, on_boundary) >= 2
    length_m = np.bincount(of_link, sketch.link_m, len(passes_through))
    return sketch.keeping((length_m >= np.where(passes_through, settings.min_branch_m, settings.min_part_m))[of_link])


def smooth(sketch: Sketch, passes: int) -> Sketch:
    """Taubin's smoothing, which evens out jitter without shrinking bends. Junctions and ends stay put."""
    xy, free = sketch.xy.copy(), sketch.degree == 2
    # Weighting by nearness keeps a vertex between a short and a long link from sliding.
    weight, count = 1 / np.maximum(sketch.link_m, 0.1), len(xy)
    neighbours = coo_array((weight, tuple(sketch.links.T)), shape=(count, count)).tocsr()
    total = neighbours.sum(0) + neighbours.sum(1)
    for axis in xy.T:
        for rate in (0.5, -0.4) * passes:
            axis += rate * free * ((neighbours @ axis + axis @ neighbours) / total - axis)
    return replace(sketch, xy=xy)
