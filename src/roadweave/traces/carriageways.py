"""Roads whose two directions run so far apart that they are a dual carriageway, drawn as two one-way edges."""

from dataclasses import replace

import numpy as np
import pandas as pd

from roadweave.network.sketch import Chains, Indexes, Sketch, unit

# On an undivided road of four lanes, the two flows run about 7 m apart.
MIN_SEPARATION_M = 9.0
MIN_PASSES = 6
MIN_LENGTH_M = 50.0
# The carriageways share their nodes, and part over this length.
TAPER_M = 15.0


def carriageway_offsets(passes: pd.DataFrame, length_m: np.typing.NDArray[np.floating]) -> pd.DataFrame:
    """How far each flow keeps to its own right of the edge, as `forward_right_m` and `backward_right_m`.

    NaN unless the edge is a dual carriageway.
    """
    is_forward = (passes.forward_m > passes.backward_m).to_numpy()
    forward, backward = (
        (passes.aside_m[chosen] * sign)
        .groupby(passes.edge[chosen])
        .agg(["median", "count", "sem"])
        .reindex(range(len(length_m)))
        for chosen, sign in ((is_forward, 1), (~is_forward, -1))
    )
    apart_m = (forward["median"] + backward["median"]).where(
        np.minimum(forward["count"], backward["count"]) >= MIN_PASSES
    )
    # Flows that pass on the wrong side for the country are two neighbouring roads, or noise.
    apart_m *= np.sign((np.sign(apart_m) * length_m).sum())
    is_dual = (apart_m >= np.maximum(MIN_SEPARATION_M, 3 * np.hypot(forward["sem"], backward["sem"]))) & (
        length_m >= MIN_LENGTH_M
    )
    return pd.DataFrame({"forward_right_m": forward["median"], "backward_right_m": backward["median"]}).where(is_dual)


def divide(sketch: Sketch, chains: Chains, right_m: np.typing.NDArray[np.floating]) -> tuple[Sketch, Indexes]:
    """Move each chain that has offsets, (chains, 2), to its forward flow, and add a copy for the backward one.

    Also gives the links that were copied, in the order of their copies.
    """
    is_dual = np.isfinite(right_m[:, 0])
    inner = np.flatnonzero(is_dual[chains.owner] & ~np.isin(np.arange(len(chains.owner)), chains.end_entries))
    chain, vertices = chains.owner[inner], chains.vertices[inner]
    along_m = chains.distance_m[inner] - chains.distance_m[chains.offsets[chain]]
    behind, ahead = (chains.point_along(2 * chain, np.maximum(along_m + step_m, 0)) for step_m in (-TAPER_M, TAPER_M))
    share = np.minimum(np.minimum(along_m, chains.length_m[chain] - along_m) / TAPER_M, 1)
    right = unit(ahead - behind)[:, ::-1] * (-1, 1) * share[:, None]
    twin = np.arange(len(sketch.xy), dtype=sketch.links.dtype)
    twin[vertices] = len(twin) + np.arange(len(vertices))
    copied = np.flatnonzero(is_dual[chains.of_link])
    divided = sketch.with_copies(vertices, sketch.xy[vertices] - right * right_m[chain, 1:])
    divided.xy[vertices] += right * right_m[chain, :1]
    return replace(
        divided,
        links=np.vstack([sketch.links, twin[sketch.links[copied]]]),
        bridged=np.r_[sketch.bridged, sketch.bridged[copied]],
    ), copied
