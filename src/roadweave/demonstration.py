"""`demo`: the real pipeline on a simulated town."""

import shutil
import tempfile
from filecmp import cmp
from pathlib import Path

from roadweave.extraction import extract
from roadweave.formats.by_suffix import check_network_target
from roadweave.imagery.files import is_our_raster
from roadweave.land.storage import check_targets
from roadweave.land_mapping import landuse
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged
from roadweave.simulation.districts import FILES, draw_districts
from roadweave.simulation.town import draw_town, is_our_traces
from roadweave.viewing import check_view_target, view


def demo(output: StrPath = "roadweave-demo", *, overwrite: bool = False) -> RoadNetwork:
    """Simulate a town and its traffic, and extract its roads from both with the shipped model.

    Args:
        output: The folder for `town.tif`, `traces.csv`, `roads.gpkg`, `overlay.png` and `map.html`, and for
            `landuse/`, where a simulated city's land use is mapped.
        overwrite: Replace files of those names that roadweave did not write.
    """
    names = "town.tif", "traces.csv", "roads.gpkg", "overlay.png", "map.html"
    image, traces, roads, *maps = (Path(output, name) for name in names)
    check_network_target(roads, has_crs=True, overwrite=overwrite)
    for target, is_ours in ((image, is_our_raster), (traces, is_our_traces)):
        check_target(target, is_ours=is_ours, overwrite=overwrite)
    for target in maps:
        check_view_target(target, overwrite, [])
    _map_districts(Path(output, "landuse"), overwrite)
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


def _map_districts(folder: Path, overwrite: bool) -> None:
    inputs, result, page = [folder / name for name in FILES], folder / "landuse.tif", folder / "map.html"
    check_targets(result, overwrite=overwrite, inputs=[])
    check_view_target(page, overwrite, [])
    with tempfile.TemporaryDirectory() as scratch:
        draw_districts().write_inputs(Path(scratch))
        for target in inputs:
            check_target(target, is_ours=lambda path: cmp(path, Path(scratch, path.name), False), overwrite=overwrite)
        for target in inputs:
            with staged(target) as draft:
                shutil.copyfile(Path(scratch, target.name), draft)
    image, zones, demand, zone_labels, cover_labels = inputs
    mapped = landuse(
        image, zones=zones, demand=demand, zone_labels=zone_labels, cover_labels=cover_labels, method="mrf"
    )
    mapped.write(result, overwrite=overwrite)
    view(result, page, overwrite=overwrite)
