"""A land-use map's files: the GeoTIFF, its class names for GDAL, and the zones as GeoPackage and CSV."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ImageColor

from roadweave.errors import InputError
from roadweave.exports.markup import as_xml
from roadweave.formats import geopackage
from roadweave.formats.by_suffix import UNREADABLE, is_untouched
from roadweave.formats.cog import Put, check_raster_target, writing_cog
from roadweave.formats.record import FORMAT_VERSION, KEY
from roadweave.formats.summary_csv import as_text
from roadweave.geo.grid import Grid
from roadweave.imagery.files import LAND_USE, OUTPUT_TAG, RasterFile, is_our_raster
from roadweave.imagery.placement import stated_placement
from roadweave.land.legend import MAX_PIXELS, Legend, colour_of
from roadweave.land.result import LandUse
from roadweave.outputs import check_target, staged

CLASS_TAG, RECORD_TAG = "CLASS_", "ROADWEAVE_RECORD"
PROBABILITIES = "land-use probabilities"
ZONES = "zones"


def companions(path: Path) -> tuple[Path, Path, Path]:
    """The files beside a map."""
    names = f"{path.name}.aux.xml", f"{path.stem}-zones.gpkg", f"{path.stem}-zones.csv"
    return path.with_name(names[0]), path.with_name(names[1]), path.with_name(names[2])


def check_targets(path: Path, *, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse places that the files cannot or must not be written to."""
    check_raster_target(path, overwrite=overwrite, inputs=inputs, is_ours=_is_unedited)
    names, package, table = companions(path)

    def is_our_table(csv: Path) -> bool:
        try:
            return geopackage.read_record(package, ZONES)["csv_sha256"] == _sha256(csv.read_bytes())
        except UNREADABLE:
            return False

    # GDAL and QGIS keep their statistics of the map there too, and those go with it.
    check_target(names, is_ours=lambda _: True, overwrite=overwrite, inputs=inputs)
    check_target(package, is_ours=lambda _: is_untouched(package, ZONES), overwrite=overwrite, inputs=inputs)
    check_target(table, is_ours=is_our_table, overwrite=overwrite, inputs=inputs)
    geopackage.require_closed(package)


def write(result: LandUse, path: Path) -> None:
    """All files or none."""
    with ExitStack() as stack:
        raster, names, package, table = (stack.enter_context(staged(one)) for one in (path, *companions(path)))
        record = {"format_version": FORMAT_VERSION, "provenance": result.provenance, "sha256": _sha256(result.codes)}
        with writing_cog(raster, result.grid, [LAND_USE], are_classes=True) as (file, put):
            file.update_tags(**{OUTPUT_TAG: LAND_USE, RECORD_TAG: json.dumps(record)})
            file.update_tags(1, **{f"{CLASS_TAG}{code}": name for code, name in result.classes.items()})
            colours = {code: ImageColor.getcolor(colour_of(code), "RGBA") for code in result.classes}
            file.write_colormap(1, {0: (0, 0, 0, 0)} | colours)
            for window in result.grid.whole.cut_by(2048):
                put(window, result.codes[None, *window.within(result.grid.whole)])
        listing = "".join(
            f"<Category>{as_xml(result.classes.get(at, ''))}</Category>" for at in range(max(colours) + 1)
        )
        band = f'<PAMRasterBand band="1"><CategoryNames>{listing}</CategoryNames></PAMRasterBand>'
        names.write_text(f"<PAMDataset>{band}</PAMDataset>\n", "utf-8")
        table.write_bytes(as_text(pd.DataFrame(result.zones.drop(columns="geometry"))).encode())
        layers = {ZONES: result.zones, "demand": result.demand}
        record |= {"tables": geopackage.checksums_once_read(layers, package), "csv_sha256": _sha256(table.read_bytes())}
        geopackage.write_layers(package, layers, {KEY: json.dumps(record)})


@contextmanager
def writing_probabilities(path: Path, grid: Grid, legend: Legend, cache_bytes: int) -> Iterator[Put]:
    """A band for each class, in the order of their codes."""
    names = sorted(legend.names, key=legend.codes.__getitem__)
    with writing_cog(path, grid, names, are_classes=False, cache_bytes=cache_bytes) as (file, put):
        file.update_tags(**{OUTPUT_TAG: PROBABILITIES})
        yield put


def are_probabilities(path: Path) -> bool:
    """Whether `writing_probabilities` made a file."""
    return is_our_raster(path) and RasterFile(path).written_as == PROBABILITIES


def is_land_use(path: Path) -> bool:
    """Whether `write` made a file."""
    return path.suffix.lower() in (".tif", ".tiff") and RasterFile(path).written_as == LAND_USE


def read(path: Path) -> LandUse:
    """With any edits made since."""
    if not is_land_use(path):
        raise InputError(f"{path.name} is not a land-use map; give one that `roadweave landuse` wrote.")
    file, package = RasterFile(path), companions(path)[1]
    with file.open() as dataset:
        if dataset.width * dataset.height > MAX_PIXELS or (dataset.count, dataset.dtypes[0]) != (1, "uint8"):
            raise InputError(
                f"{path.name} is no longer one band of bytes, or has over {MAX_PIXELS:,} pixels; map again."
            )
        codes, tags, record = dataset.read(1), dataset.tags(1), json.loads(dataset.tags()[RECORD_TAG])
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path.name} was written by a later roadweave; upgrade to read it.")
    classes = {int(key.removeprefix(CLASS_TAG)): name for key, name in tags.items() if key.startswith(CLASS_TAG)}
    try:
        tables = geopackage.read_tables(package, ZONES)
        zones, demand = tables[ZONES], tables["demand"]
    except UNREADABLE:
        raise InputError(f"{package.name} is missing or damaged; keep it beside {path.name}, or map again.") from None
    grid = stated_placement(file, None).grid
    return LandUse(codes, grid, dict(sorted(classes.items())), zones, demand, record["provenance"])


def _is_unedited(path: Path) -> bool:
    try:
        with RasterFile(path).open() as dataset:
            record = json.loads(dataset.tags().get(RECORD_TAG, "{}"))
            is_ours = record and dataset.width * dataset.height <= MAX_PIXELS
            return bool(is_ours and record["sha256"] == _sha256(dataset.read(1)))
    except InputError:
        return False


def _sha256(data: bytes | NDArray[np.uint8]) -> str:
    return hashlib.sha256(data if isinstance(data, bytes) else np.ascontiguousarray(data).data).hexdigest()
