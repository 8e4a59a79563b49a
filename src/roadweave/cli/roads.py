"""The commands that map roads."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import roadweave
from roadweave.cli.options import Bands, Columns, Crs, Gps, GpsCrs, Output, Overwrite, app, parse_columns, parse_numbers


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Mapping:
    """The options of both `extract` and `vectorize`.

    Attributes:
        repair: How to close gaps under trees and at junctions: by evidence, not at all, or as TR2RM does.
        area: A vector file of polygons that limit the ground to map.
        pixel_size_m: Metres a pixel, where the georeference is missing or wrong.
        workers: The number of threads; by default, every usable core.
        scheduler: A dask.distributed scheduler, such as tcp://10.0.0.1:8786, whose workers do the windows.
    """

    repair: Literal["default", "none", "tr2rm"] = "default"
    area: Path | None = None
    pixel_size_m: Annotated[float | None, Parameter(name="--pixel-size")] = None
    crs: Crs = None
    workers: int | None = None
    scheduler: str | None = None
    overwrite: Overwrite = False


def _report(output: Path, make: Callable[[], "roadweave.RoadNetwork"]) -> "roadweave.RoadNetwork":
    started = time.perf_counter()
    network = make()
    print(f"{output}: {network.summary()}, in {time.perf_counter() - started:.1f} s")
    return network


@app.command(sort_key=0)
def demo(*, output: Output = Path("roadweave-demo"), overwrite: Overwrite = False) -> None:
    """Simulate a town and its traffic, extract its roads, and leave a map of the result.

    Args:
        output: The folder for town.tif, traces.csv, roads.gpkg, overlay.png and map.html, and landuse/.
        overwrite: Replace files of those names that roadweave did not write.
    """
    edges = _report(output / "roads.gpkg", lambda: roadweave.demo(output, overwrite=overwrite)).edges
    hidden_m = edges.length_m[edges.source == "gps"].sum()
    print(f"{output / 'map.html'}: the roads over the town; in pink, {hidden_m:.0f} m that only the traces show")
    print(f"{output / 'landuse/map.html'}: the land use of a simulated city; click a zone for its trips")


@app.command(sort_key=1)
def extract(
    images: list[str] | None = None,
    /,
    *,
    output: Output,
    gps: Gps = None,
    columns: Columns = None,
    gps_crs: GpsCrs = None,
    max_shift: float = 25,
    keep_private: bool = False,
    model: str = "default",
    quality: Literal["fast", "best"] = "fast",
    bands: Bands = None,
    probability: Path | None = None,
    precision: Literal["auto", "float", "int8"] = "auto",
    options: Mapping = Mapping(),
) -> None:
    """Find the roads in overhead imagery, GPS traces or both.

    Args:
        images: Raster files, folders or GeoTIFFs' URLs, with pixels of up to 2.5 m. They become one network.
        output: The network: .gpkg, .geojson or .parquet.
        gps: A file or folder of GPS traces. Repeat it for more.
        columns: The traces' columns, where their names do not tell, such as vehicle=1,time=2,lon=x,lat=y.
        gps_crs: The traces' CRS, or GCJ-02 or BD-09.
        max_shift: The metres by which traces may be moved to fit the imagery; 0 leaves them be.
        keep_private: Keep the dead ends that only one vehicle drove, which may lead to that person's door.
        model: A folder that `roadweave train` wrote.
        quality: `best` averages over four mirror images.
        bands: The red, green and blue bands, such as 3,2,1, or one grey band.
        probability: Also write road probability, as a cloud-optimised GeoTIFF.
        precision: `auto` uses float on a GPU, and int8 on the CPUs where it is faster.
        options: See `Mapping`.
    """
    _report(
        output,
        lambda: roadweave.extract(
            images,
            output,
            gps=gps,
            columns=parse_columns(columns),
            gps_crs=gps_crs,
            max_shift_m=max_shift,
            keep_private=keep_private,
            model=model,
            quality=quality,
            bands=parse_numbers("--bands", bands, int),
            probability=probability,
            precision=precision,
            **vars(options),
        ),
    )


@app.command(sort_key=2)
def vectorize(
    masks: list[str],
    /,
    *,
    output: Output,
    threshold: float = 0.5,
    road_value: float | None = None,
    max_value: float | None = None,
    options: Mapping = Mapping(),
) -> None:
    """Turn another tool's road mask or probability raster into a network.

    Args:
        masks: Raster files, folders or GeoTIFFs' URLs, with pixels of up to 10 m.
        output: The network: .gpkg, .geojson or .parquet.
        threshold: The probability from which a pixel is road.
        road_value: The road class, in a raster of several classes.
        max_value: The value that means certain road, such as 100 for percentages.
        options: See `Mapping`.
    """
    _report(
        output,
        lambda: roadweave.vectorize(
            masks, output, threshold=threshold, road_value=road_value, max_value=max_value, **vars(options)
        ),
    )
