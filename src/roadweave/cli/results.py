"""The commands that show, export and score a result."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import roadweave
from roadweave.cli.options import Output, Overwrite, app
from roadweave.cli.tables import score_table
from roadweave.errors import first_few


@app.command(sort_key=6)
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
    listed = first_few(names, 2)
    imagery_note = f"imagery is embedded from {listed} (--no-imagery leaves it out)" if names else "no imagery"
    print(f"{output}: {output.stat().st_size / 1e6:.1f} MB; {imagery_note}")


@app.command(sort_key=7)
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


@app.command(sort_key=8)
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
