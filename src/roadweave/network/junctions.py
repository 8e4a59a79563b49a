"""One node for one junction, at the point where its roads' own lines meet.

Thinning pulls a T towards its stem and splits an X into two Ys. Away from the junction the arms are right,
so their lines are extended inwards and the bent vertices near it are straightened.
"""

from dataclasses import dataclass, replace

import numpy as np

from roadweave.geo.components import connected_labels
from roadweave.geo.grid import Points
from roadweave.network.sketch import Flags, Floats, Indexes, Sketch, unit


@dataclass(frozen=True)
class JunctionFit:
    """Thresholds for merging and placing junctions."""

    # Thinning bends an arm for this many blob radii from the junction.
    bent_radii: float = 1.4
    # An arm's line is taken over this length beyond the bend.
    baseline_m: float = 12
    # Roads that cross at 30 degrees split into two Ys this many radii apart.
    max_split_radii: float = 5
    # Two Ys are one crossing if all four arms' lines pass this near one point; a stagger misses by more.
    max_miss_m: float = 1.6
    # How strongly a junction keeps its place where its arms are nearly parallel and cannot fix it.
    stiffness: float = 0.05


def _bent_m(sketch: Sketch, arms: Indexes, fit: JunctionFit) -> Floats:
    """How far along each arm the bend reaches."""
    chains = sketch.chains
    return np.minimum(fit.bent_radii * sketch.radius_m[chains.ends.ravel()[arms]], chains.length_m[arms // 2] / 3)


def _arm_lines(sketch: Sketch, arms: Indexes, fit: JunctionFit) -> tuple[Points, Points]:
    """A point on each arm's line, and the line's normal."""
    chains, bent_m = sketch.chains, _bent_m(sketch, arms, fit)
    near, far = chains.point_along(arms, bent_m), chains.point_along(arms, bent_m + fit.baseline_m)
    return near, unit(far - near)[:, ::-1] * (1, -1)


def _meeting_points(
    lines: tuple[Points, Points], group: Indexes, guess: Points, fit: JunctionFit
) -> tuple[Points, Floats]:
    """For each group of lines, the point nearest to them all and the worst miss."""
    points, normals = lines
    matrix = np.tile(fit.stiffness * np.eye(2), (len(guess), 1, 1))
    pull, miss_m = np.zeros_like(guess), np.zeros(len(guess))
    np.add.at(matrix, group, normals[:, :, None] * normals[:, None, :])
    np.add.at(pull, group, normals * (normals * (points - guess[group])).sum(1, keepdims=True))
    meeting = guess + np.linalg.solve(matrix, pull[..., None])[..., 0]
    np.maximum.at(miss_m, group, np.abs((normals * (points - meeting[group])).sum(1)))
    return meeting, miss_m


def _inside_junctions(sketch: Sketch, fit: JunctionFit) -> Flags:
    """The chains that only join two halves of one junction."""
    chains = sketch.chains
    radius_m = sketch.radius_m[chains.ends].mean(1)
    between = (sketch.degree[chains.ends] > 2).all(1) & (chains.ends[:, 0] != chains.ends[:, 1])
    inside = between & (chains.length_m < 1.2 * radius_m)
    splits = np.flatnonzero(between & ~inside & (chains.length_m < fit.max_split_radii * radius_m))
    splits = splits[(sketch.degree[chains.ends[splits]] == 3).all(1)]
    outer = chains.other_arms(splits).ravel()
    middles = sketch.xy[chains.ends[splits]].mean(1)
    meeting, miss_m = _meeting_points(_arm_lines(sketch, outer, fit), np.arange(len(outer)) // 4, middles, fit)
    crossings = splits[(miss_m < fit.max_miss_m) & (np.hypot(*(meeting - middles).T) < chains.length_m[splits] / 2)]
    # A Y belongs to one crossing at most, or a row of them would collapse into a point.
    taken = np.bincount(chains.ends[np.r_[crossings, np.flatnonzero(inside)]].ravel(), minlength=len(sketch.xy))
    inside[crossings[(taken[chains.ends[crossings]] == 1).all(1)]] = True
    return inside


def merge_junctions(sketch: Sketch, fit: JunctionFit) -> Sketch:
    """Contract each junction's parts into one vertex."""
    group = connected_labels(sketch.links[_inside_junctions(sketch, fit)[sketch.chains.of_link]], len(sketch.xy))
    into = np.unique(group, return_index=True)[1][group]
    centres = np.column_stack([np.bincount(group, axis) for axis in sketch.xy.T]) / np.bincount(group)[:, None]
    # The merged junction's blob spans all its parts.
    radius_m = np.zeros(len(centres))
    np.maximum.at(radius_m, group, sketch.radius_m + np.hypot(*(sketch.xy - centres[group]).T) / fit.bent_radii)
    return replace(sketch, xy=centres[group], radius_m=radius_m[group]).merging(into)


def place_junctions(sketch: Sketch, fit: JunctionFit) -> Sketch:
    """Move each junction to where its arms' lines meet, and run the arms straight into it."""
    chains = sketch.chains
    at = chains.ends.ravel()
    arms = np.flatnonzero(sketch.degree[at] > 2)
    junctions, group = np.unique(at[arms], return_inverse=True)
    meeting, _ = _meeting_points(_arm_lines(sketch, arms, fit), group, sketch.xy[junctions], fit)
    # It never moves far enough to pass a vertex that stays, or a neighbouring junction.
    bent_m = _bent_m(sketch, arms, fit)
    room_m = np.full(len(junctions), np.inf)
    np.minimum.at(room_m, group, 0.7 * bent_m)
    move = meeting - sketch.xy[junctions]
    xy = sketch.xy.copy()
    xy[junctions] += unit(move) * np.minimum(np.hypot(*move.T), room_m)[:, None]
    bent, arm, along_m = chains.near_starts(arms, bent_m)
    share = (along_m / bent_m[arm])[:, None]
    xy[bent] = (1 - share) * xy[at[arms[arm]]] + share * chains.point_along(arms[arm], bent_m[arm])
    return replace(sketch, xy=xy)
