"""`demo`: the real pipeline on a simulated town."""

from pathlib import Path

from roadweave.extraction import extract
from roadweave.formats.by_suffix import check_network_target
from roadweave.imagery.files import is_our_raster
from roadweave.imagery.scene import open_scenes
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged
from roadweave.simulation.town import PIXEL_M, draw_town, is_our_traces
from roadweave.viewer.overlay import write_overlay


def demo(output: StrPath = "roadweave-demo", *, overwrite: bool = False) -> RoadNetwork:
    """Simulate a town and its traffic, and extract its roads from both with the shipped model.

    Args:
        output: The folder for `town.tif`, `traces.csv`, `roads.gpkg` and `overlay.png`.
        overwrite: Replace files of those names that roadweave did not write.
    """
    image, traces, roads, overlay = (
        Path(output, name) for name in ("town.tif", "traces.csv", "roads.gpkg", "overlay.png")
    )
    check_network_target(roads, has_crs=True, overwrite=overwrite)
    for target, is_ours in ((image, is_our_raster), (traces, is_our_traces), (overlay, is_our_raster)):
        check_target(target, is_ours=is_ours, overwrite=overwrite)
    with staged(image) as image_draft, staged(traces) as traces_draft, staged(overlay) as overlay_draft:
        town = draw_town()
        town.write_image(image_draft)
        town.write_traces(traces_draft)
        network = extract(image_draft, gps=traces_draft)
        write_overlay(open_scenes(image_draft, PIXEL_M)[0], network, overlay_draft)
        network.write(roads, overwrite=overwrite)
    return network
