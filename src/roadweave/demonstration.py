"""`demo`: the real pipeline on a simulated town."""

from pathlib import Path

from roadweave.extraction import extract
from roadweave.formats.by_suffix import check_network_target
from roadweave.imagery.files import is_our_raster
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged
from roadweave.simulation.town import draw_town, is_our_traces
from roadweave.viewing import check_view_target, view


def demo(output: StrPath = "roadweave-demo", *, overwrite: bool = False) -> RoadNetwork:
    """Simulate a town and its traffic, and extract its roads from both with the shipped model.

    Args:
        output: The folder for `town.tif`, `traces.csv`, `roads.gpkg`, `overlay.png` and `map.html`.
        overwrite: Replace files of those names that roadweave did not write.
    """
    names = "town.tif", "traces.csv", "roads.gpkg", "overlay.png", "map.html"
    image, traces, roads, *maps = (Path(output, name) for name in names)
    check_network_target(roads, has_crs=True, overwrite=overwrite)
    for target, is_ours in ((image, is_our_raster), (traces, is_our_traces)):
        check_target(target, is_ours=is_ours, overwrite=overwrite)
    for target in maps:
        check_view_target(target, overwrite, [])
    with staged(image) as image_draft, staged(traces) as traces_draft:
        town = draw_town()
        town.write_image(image_draft)
        town.write_traces(traces_draft)
        network = extract(image_draft, gps=traces_draft)
        network.write(roads, overwrite=overwrite)
    drawn = view(roads, imagery=image)
    for target in maps:
        drawn.write(target, overwrite=overwrite)
    return network
