"""Road labels on an image's grid, from a mask or from lines."""

from functools import partial

import numpy as np
import shapely

from roadweave.errors import InputError
from roadweave.geo.crs import to_grid_px
from roadweave.geo.grid import Grid, Window
from roadweave.imagery.burn import burn, burn_near
from roadweave.imagery.files import RasterFile
from roadweave.imagery.layer import Layer
from roadweave.imagery.masks import COARSEST_MASK_M, find_coding
from roadweave.imagery.mosaic import Mosaic
from roadweave.imagery.placement import Placement, place
from roadweave.imagery.scene import Scene
from roadweave.network.probability import Estimate, Estimator
from roadweave.network.road_network import RoadNetwork
from roadweave.simulation.landscape import LABEL_WIDTH_M

MAP_MARGIN_M = 100


def place_mask(mask: RasterFile, image: Placement) -> Placement:
    """A mask's own georeference, or else its image's."""
    with mask.open() as dataset:
        shape, georeferenced = dataset.shape, bool(dataset.crs)
    if georeferenced and image.crs:
        return place(mask, pixel_size_m=None, crs=None, coarsest_m=COARSEST_MASK_M)
    if shape != (image.rows, image.columns):
        raise InputError(
            f"{mask.path} is {shape[1]} by {shape[0]} pixels but its image is {image.columns} by {image.rows}; "
            "save them at one size, or georeference both."
        )
    return image


def mask_labels(layer: Layer, scene: Scene) -> Estimator:
    """A mask, read on its image's grid."""
    mask = Mosaic(scene.mosaic.grid, (layer,))
    if not mask.wanted.intersects(scene.mosaic.wanted):
        raise InputError(f"{layer.file.path} does not overlap its image; correct its georeference.")
    return partial(find_coding([layer]).read, mask)


def line_labels(roads: RoadNetwork, grid: Grid) -> Estimator:
    """Lines drawn as the masks are. Ground well beyond the map's outermost roads is unlabelled, not roadless."""
    lines = shapely.transform(roads.edges.geometry.to_numpy(), lambda xy: to_grid_px(xy, roads.crs, grid))
    lines = lines[np.isfinite(shapely.length(lines))]
    index, half_width_px = shapely.STRtree(lines), LABEL_WIDTH_M / 2 / grid.pixel_size_m
    mapped = shapely.geometrycollections(lines).convex_hull.buffer(MAP_MARGIN_M / grid.pixel_size_m)

    def labels(window: Window) -> Estimate:
        return Estimate(burn_near(index, half_width_px, window).astype(np.float32), burn([mapped], window))

    return labels
