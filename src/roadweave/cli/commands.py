"""Each command is a thin shell over the Python function of the same name."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from cyclopts import App, Parameter

import roadweave
from roadweave.cli.tables import score_table

Number = TypeVar("Number", int, float)

app = App(
    name="roadweave",
    help="Routable road networks from overhead imagery and GPS traces, offline.",
    version=roadweave.__version__,
    help_format="plaintext",  # Markdown takes a quarter of the time that `--help` does
    default_parameter=Parameter(negative=()),
)

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Overwrite = Annotated[bool, Parameter(help="Replace an output that holds more than roadweave's own work.")]
Bands = Annotated[str | None, Parameter(help="The red, green and blue bands, such as 3,2,1, or one grey band.")]
Crs = Annotated[str | None, Parameter(help="The CRS of files that have coordinates but no CRS, such as EPSG:3857.")]
Gps = Annotated[list[Path] | None, Parameter(help="A file or folder of GPS traces. Repeat it for more.")]
Columns = Annotated[
    str | None,
    Parameter(help="The traces' columns, where their names do not tell, such as vehicle=1,time=2,lon=x,lat=y."),
]
GpsCrs = Annotated[str | None, Parameter(help="The traces' CRS, or GCJ-02 or BD-09.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Mapping:
    """The options of both `extract` and `vectorize`.

    Attributes:
        repair: Whether to close gaps under trees and at junctions.
        area: A vector file of polygons that limit the ground to map.
        pixel_size_m: Metres a pixel, where the georeference is missing or wrong.
        workers: The number of threads; by default, every usable core.
        scheduler: A dask.distributed scheduler, such as tcp://10.0.0.1:8786, whose workers do the windows.
    """

    repair: Literal["default", "none"] = "default"
    area: Path | None = None
    pixel_size_m: Annotated[float | None, Parameter(name="--pixel-size")] = None
    crs: Crs = None
    workers: int | None = None
    scheduler: str | None = None
    overwrite: Overwrite = False


def _numbers(option: str, text: str | None, kind: Callable[[str], Number]) -> list[Number] | None:
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        raise roadweave.InputError(f"{option} cannot be {text!r}; give numbers with commas between them.") from None


def _columns(text: str | None) -> dict[str, str] | None:
    pairs = [part.partition("=") for part in (text or "").split(",") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise roadweave.InputError(f"--columns cannot be {text!r}; give roles and columns, as in lon=x,lat=y,time=3.")
    return {role.strip().lower(): column.strip() for role, _, column in pairs} or None


def _report(output: Path, make: Callable[[], "roadweave.RoadNetwork"]) -> "roadweave.RoadNetwork":
    started = time.perf_counter()
    network = make()
    print(f"{output}: {network.summary()}, in {time.perf_counter() - started:.1f} s")
    return network


@app.command(sort_key=0)
def demo(*, output: Output = Path("roadweave-demo"), overwrite: Overwrite = False) -> None:
    """Simulate a town and its traffic, extract its roads, and leave a map of the result.

    Args:
        output: The folder for town.tif, traces.csv, roads.gpkg, overlay.png and map.html.
        overwrite: Replace files of those names that roadweave did not write.
    """
    edges = _report(output / "roads.gpkg", lambda: roadweave.demo(output, overwrite=overwrite)).edges
    hidden_m = edges.length_m[edges.source == "gps"].sum()
    print(f"{output / 'map.html'}: the roads over the town; in pink, {hidden_m:.0f} m that only the traces show")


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
            columns=_columns(columns),
            gps_crs=gps_crs,
            max_shift_m=max_shift,
            keep_private=keep_private,
            model=model,
            quality=quality,
            bands=_numbers("--bands", bands, int),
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


@app.command(sort_key=3)
def damage(
    before: str | None = None,
    after: str | None = None,
    /,
    *,
    output: Output,
    roads: Path | None = None,
    hazard: str | None = None,
    threshold: float = 0.3,
    places: Path | None = None,
    hubs: Path | None = None,
    population: str | None = None,
    places_crs: str | None = None,
    reach: float = 500,
    model: str = "default",
    area: Path | None = None,
    pixel_size: float | None = None,
    bands: Bands = None,
    after_bands: str | None = None,
    crs: Crs = None,
    workers: int | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Say which roads a disaster cut, who is cut off, and what to repair first.

    Args:
        before: Imagery from before the event: a file, a folder or a GeoTIFF's URL.
        after: Imagery from after it.
        output: The result, as .gpkg. The summary goes beside it, as NAME-summary.csv.
        roads: A map to judge: OSM or any vector file. By default, the roads are found in BEFORE.
        hazard: In place of imagery, a flood's or landslide's outline or a raster of depths. It needs --roads.
        threshold: The value of a hazard raster from which a road is cut, in that raster's unit.
        places: Points, polygons or a CSV of coordinates, whose access is measured.
        hubs: Where the places need to reach. By default, the roads that leave the scene.
        population: The column of the places by which to rank the repairs.
        places_crs: The CRS of places and hubs that state none; by default, a CSV is in degrees.
        reach: The metres from a road beyond which a place is far from the roads.
        model: A folder that `roadweave train` wrote.
        area: A vector file of polygons that limit the imagery to look at.
        pixel_size: Metres a pixel, where the georeference is missing or wrong.
        bands: The red, green and blue bands, such as 3,2,1, or one grey band.
        after_bands: The same for AFTER, where they differ.
        crs: The CRS of rasters that have coordinates but no CRS, such as EPSG:3857.
        workers: The number of threads; by default, every usable core.
        overwrite: Replace an output that holds more than roadweave's own work.
    """
    result = roadweave.damage(
        before,
        after,
        output,
        roads=roads,
        hazard=hazard,
        threshold=threshold,
        places=places,
        hubs=hubs,
        population=population,
        places_crs=places_crs,
        reach_m=reach,
        model=model,
        area=area,
        pixel_size_m=pixel_size,
        bands=_numbers("--bands", bands, int),
        after_bands=_numbers("--after-bands", after_bands, int),
        crs=crs,
        workers=workers,
        overwrite=overwrite,
    )
    print(f"{output}: {result.summary()}")


@app.command(sort_key=4)
def compare(
    roads: Path,
    map: Path,
    /,
    *,
    output: Output,
    tolerance: float = 15,
    workers: int | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the roads that a map lacks, and those of its roads that were not found.

    Args:
        roads: The roads that were found, as `roadweave extract` wrote them.
        map: OSM, or any vector file of lines.
        output: The map with the new roads joined to it: .gpkg, .geojson or .parquet.
        tolerance: The metres within which parallel lines are one road.
        workers: The number of threads; by default, every usable core.
        overwrite: Replace an output that holds more than roadweave's own work.
    """
    result = roadweave.compare(roads, map, output, tolerance_m=tolerance, workers=workers, overwrite=overwrite)
    print(f"{output}: {result.summary()}")


@app.command(sort_key=5)
def view(
    result: Path,
    /,
    *,
    output: Output,
    imagery: list[str] | None = None,
    before: list[str] | None = None,
    no_imagery: bool = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw a result as one page that works offline, or as a picture.

    Args:
        result: A result of any command, or another map.
        output: The map: .html or .png.
        imagery: A file or folder to show underneath. By default, the result's own files if they lie beside it.
        before: Earlier imagery to swipe against. By default, that of a `damage` result.
        no_imagery: Embed no imagery, as for a page that will be passed to people who may not see it.
        overwrite: Replace an output that roadweave did not write.
    """
    drawn = roadweave.view(result, output, imagery=imagery, before=before, no_imagery=no_imagery, overwrite=overwrite)
    names = drawn.imagery_names
    listed = ", ".join(names[:2]) + (f" and {len(names) - 2:,} more" if names[2:] else "")
    imagery_note = f"imagery is embedded from {listed} (--no-imagery leaves it out)" if names else "no imagery"
    print(f"{output}: {output.stat().st_size / 1e6:.1f} MB; {imagery_note}")


@app.command(sort_key=6)
def export(
    roads: Path,
    /,
    *,
    target: Annotated[Literal["osmnx", "josm", "router", "surface"], Parameter(name="--for")],
    output: Output,
    keep_unknown: bool = False,
    grid: str | None = None,
    width: float = 6,
    overwrite: Overwrite = False,
) -> None:
    """Write a network for OSMnx, JOSM, a router or a flood model.

    Args:
        roads: A result of any command, or another map.
        target: The program that will read it.
        output: .graphml for osmnx, .osm for josm, .osm.pbf or .osm for a router, .gpkg or .tif for surface.
        keep_unknown: For routing, keep the roads that `damage` called unknown. Cut roads are always left out.
        grid: For a surface as .tif: the elevation model whose grid to use.
        width: For a surface: the metres across a road whose width was not measured.
        overwrite: Replace an output that holds more than roadweave's own work.
    """
    options = {"keep_unknown": keep_unknown, "overwrite": overwrite}
    print(f"{output}: {roadweave.export(roads, output, target=target, grid=grid, width_m=width, **options).summary()}")


@app.command(sort_key=7)
def score(
    predicted: Path,
    truth: Path,
    /,
    *,
    area: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    differences: Path | None = None,
    pixel_size: float | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Score roads against the truth: APLS, TOPO, TR2RM's, RoadTracer's and pixel metrics.

    Args:
        predicted: Lines in any vector or OSM file, a mask, or a folder of them.
        truth: The same. Two folders are matched by name.
        area: A vector file of polygons to clip both to.
        as_json: Print JSON in place of the table.
        differences: Write matched, missed and spurious stretches to this .gpkg, .geojson or .parquet.
        pixel_size: Metres a pixel, for masks with no georeference.
        overwrite: Replace an output that holds more than roadweave's own work.
    """
    result = roadweave.score(
        predicted, truth, area=area, pixel_size_m=pixel_size, differences=differences, overwrite=overwrite
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else score_table(result))


@app.command(sort_key=8)
def train(
    data: list[Path],
    /,
    *,
    output: Output,
    roads: Path | None = None,
    gps: Gps = None,
    columns: Columns = None,
    gps_crs: GpsCrs = None,
    gps_roads: Path | None = None,
    simulate_traces: bool = False,
    trace_maps: Literal["relative", "tr2rm"] | None = None,
    arch: str | None = None,
    start_from: Annotated[str | None, Parameter(name="--from")] = None,
    minutes: float = 10,
    pixel_size: float | None = None,
    bands: Bands = None,
    crs: Crs = None,
    layouts: Path | None = None,
    surfaces: list[Path] | None = None,
    hold_out: list[str] | None = None,
    shares: str | None = None,
    rate: float | None = None,
    terms: str | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train or fine-tune a model. Run the same command again to resume it.

    Args:
        data: Folders that each hold images/ and masks/, matched by name. With --roads: images.
        output: The model folder.
        roads: Road lines in any vector or OSM file, to learn from in place of masks.
        gps: A file or folder of GPS traces over the images. Repeat it for more.
        columns: The traces' columns, as in `extract`.
        gps_crs: The traces' CRS, as in `extract`.
        gps_roads: The map that --gps drove on, to learn from the traces without imagery.
        simulate_traces: Learn from traces simulated on the labelled roads and on --layouts.
        trace_maps: How traces are drawn: ours (relative) or TR2RM's.
        arch: plain (the default), mobilenet-v3, mobilenet-v4 or d-linknet.
        start_from: A model folder to fine-tune, or `default`.
        minutes: How long to train.
        pixel_size: Metres a pixel, for images with no georeference.
        bands: The red, green and blue bands, such as 3,2,1, or one grey band.
        crs: The CRS of images that have coordinates but no CRS.
        layouts: A folder of road masks that adds simulated landscapes to the crops, and lends them its roads.
        surfaces: A folder of DATA whose masks cover the roads' true surfaces, to learn widths from. Repeat it for more.
        hold_out: Images to validate on, by name, with * for any text. Repeat it for more.
        shares: Each folder's share of the crops, such as 3,1.
        rate: The peak learning rate.
        terms: The data's makers and licence, to record in the model.
        seed: Seeds the initial weights and the crops.
        overwrite: Write into a folder that holds more than a roadweave model.
    """
    model = roadweave.train(
        data,
        output,
        roads=roads,
        gps=gps,
        columns=_columns(columns),
        gps_crs=gps_crs,
        gps_roads=gps_roads,
        simulate_traces=simulate_traces,
        trace_maps=trace_maps,
        arch=arch,
        start_from=start_from,
        minutes=minutes,
        pixel_size_m=pixel_size,
        bands=_numbers("--bands", bands, int),
        crs=crs,
        layouts=layouts,
        surfaces=surfaces or (),
        hold_out=hold_out or (),
        rate=rate,
        shares=_numbers("--shares", shares, float),
        terms=terms,
        seed=seed,
        overwrite=overwrite,
    )
    print(f"{output}: {model.summary()}")
