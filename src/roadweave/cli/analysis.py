"""The commands that say what changed, and what the land is used for."""

from pathlib import Path
from typing import Literal

import roadweave
from roadweave.cli.options import Bands, Crs, Output, Overwrite, app, parse_columns, parse_numbers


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
        bands=parse_numbers("--bands", bands, int),
        after_bands=parse_numbers("--after-bands", after_bands, int),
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
def landuse(
    images: list[str],
    /,
    *,
    output: Output,
    zones: Path,
    demand: list[Path],
    cover_labels: Path,
    zone_labels: Path | None = None,
    method: Literal["auto", "pixelwise", "mrf", "spectral", "texture", "spectral-vote", "texture-vote"] = "auto",
    probability: Path | None = None,
    test_zone_labels: Path | None = None,
    test_cover_labels: Path | None = None,
    timezone: str | None = None,
    weekend: str = "sat,sun",
    columns: str | None = None,
    gps_crs: str | None = None,
    zone_column: str | None = None,
    red: int | None = None,
    nir: int | None = None,
    crs: Crs = None,
    workers: int | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Map land use and cover from imagery and travel demand.

    Args:
        images: One multispectral image, or a file for each band, or their folder; at any pixel size.
        output: The map, as .tif. The zones go beside it, as NAME-zones.gpkg and NAME-zones.csv.
        zones: Polygons with an id, in any vector file.
        demand: A file or folder of trips, hourly totals, matrices or GPS traces. Repeat it for more.
        cover_labels: Shapes whose column `label` is urban or another cover, such as vegetation or water.
        zone_labels: Some zones' uses, as zone_id,label. Without them, the morning and evening balance decides.
        method: `auto` takes the best by cross-validation. The last four are the paper's baselines (i) to (iv).
        probability: Also write each class's probability, as a GeoTIFF.
        test_zone_labels: Other zones' uses, to measure the result against.
        test_cover_labels: Other shapes of cover, for the same.
        timezone: The local zone, such as America/New_York, for times that have a zone or are epochs.
        weekend: The days of the weekend.
        columns: The demand's columns, where their names do not tell, such as origin=o_taz,destination=d_taz,time=3.
        gps_crs: The CRS of the demand's coordinates, or GCJ-02 or BD-09.
        zone_column: The column of --zones that holds their ids.
        red: The red band's number, from 1 through all files, where names and tags do not tell.
        nir: The same for near-infrared.
        crs: The CRS of rasters that have coordinates but no CRS, such as EPSG:3857.
        workers: The number of threads; by default, every usable core.
        overwrite: Replace outputs that hold more than roadweave's own work.
    """
    result = roadweave.landuse(
        images,
        output,
        zones=zones,
        demand=demand,
        cover_labels=cover_labels,
        zone_labels=zone_labels,
        method=method,
        probability=probability,
        test_zone_labels=test_zone_labels,
        test_cover_labels=test_cover_labels,
        timezone=timezone,
        weekend=weekend.split(","),
        columns=parse_columns(columns),
        gps_crs=gps_crs,
        zone_column=zone_column,
        red=red,
        nir=nir,
        crs=crs,
        workers=workers,
        overwrite=overwrite,
    )
    print(f"{output}: {result.summary()}")
