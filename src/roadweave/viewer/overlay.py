"""A network drawn over its imagery."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image, PngImagePlugin

from roadweave.geo.crs import to_grid_px
from roadweave.geo.grid import Points
from roadweave.imagery.files import OUTPUT_TAG
from roadweave.imagery.scene import Scene
from roadweave.network.road_network import RoadNetwork

# Okabe and Ito's yellow, sky blue, reddish purple and vermilion, which colour-blind readers can tell apart.
FOUND, JUNCTION = (240, 228, 66), (213, 94, 0)
BY_SOURCE = {"bridged": (86, 180, 233), "gps": (204, 121, 167)}
CASING = (30, 30, 30)
SUBPIXEL_BITS = 4


def write_overlay(scene: Scene, network: RoadNetwork, path: Path) -> None:
    """Save a PNG of the scene's whole grid: roads in yellow, pink if only traces show them, blue if bridged."""
    grid = scene.mosaic.grid
    picture = cv2.cvtColor(scene.read(grid.whole), cv2.COLOR_RGBA2RGB)

    def to_pixels(points: Points) -> Points:
        return (to_grid_px(points, network.crs, grid) - 0.5) * 2**SUBPIXEL_BITS

    for line, source in zip(
        shapely.transform(network.edges.geometry.to_numpy(), to_pixels), network.edges.source, strict=True
    ):
        colour = BY_SOURCE.get(source, FOUND)
        for ink, width_px in ((CASING, 4), (colour, 2)):
            cv2.polylines(picture, [np.array(line.coords, np.int32)], False, ink, width_px, cv2.LINE_AA, SUBPIXEL_BITS)
    junctions = network.nodes.geometry[network.nodes.kind == "junction"]
    for centre in to_pixels(shapely.get_coordinates(junctions)).astype(int).tolist():
        cv2.circle(picture, centre, 6 << SUBPIXEL_BITS, JUNCTION, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)
    tags = PngImagePlugin.PngInfo()
    tags.add_text(OUTPUT_TAG, "overlay")
    Image.fromarray(picture).save(path, pnginfo=tags, compress_level=1)
