"""`demo`: the real pipeline on a simulated town."""

from pathlib import Path

from roadweave.extraction import extract
from roadweave.formats.by_suffix import check_network_target
from roadweave.imagery.files import is_our_raster
from roadweave.imagery.scene import open_scenes
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged
from roadweave.simulation.town import PIXEL_M, draw_town
from roadweave.viewer.overlay import write_overlay


def demo(output: StrPath = "roadweave-demo", *, overwrite: bool = False) -> RoadNetwork:
    """Draw a simulated town and extract its roads with the shipped model.

    Args:
        output: The folder for `town.tif`, `roads.gpkg` and `overlay.png`.
        overwrite: Replace files of those names that roadweave did not write.
    """
    image, roads, overlay = (Path(output, name) for name in ("town.tif", "roads.gpkg", "overlay.png"))
    check_network_target(roads, has_crs=True, overwrite=overwrite)
    for picture in (image, overlay):
        check_target(picture, is_ours=is_our_raster, overwrite=overwrite)
    with staged(image) as image_draft, staged(overlay) as overlay_draft:
        draw_town().write_image(image_draft)
        network = extract(image_draft)
        write_overlay(open_scenes(image_draft, PIXEL_M)[0], network, overlay_draft)
        network.write(roads, overwrite=overwrite)
    return network
