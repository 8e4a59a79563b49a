"""Large inputs for the benchmarks, made by repeating real data."""

from dataclasses import replace
from itertools import cycle, product
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import rasterio.features
import rasterio.shutil
import shapely
from affine import Affine
from pyproj import Transformer
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import roadweave
from roadweave.geo.grid import Window, apply_affine
from roadweave.simulation.districts import draw_districts
from roadweave.simulation.streets import Streets, street_grid
from roadweave.simulation.texture import smooth_noise
from roadweave.simulation.traffic import Fleet, simulate

CITY_M = 15_000
INTERVAL_S = 15
MIRRORED_TILES = (9, 8)
DEPTH_CELL_M = 5


def tiles_of(data: Path) -> list[Path]:
    """The Massachusetts scenes that have no collar."""
    return sorted(data.glob("scenes/massachusetts_*"))[:3]


def write_mosaic(data: Path, path: Path, columns: int, rows: int) -> None:
    """Three images, repeated over one JPEG-compressed GeoTIFF at 1 m."""
    pictures, (profile, places) = {}, _layout(data, columns, rows)
    with rasterio.Env(GDAL_CACHEMAX=2**29), rasterio.open(path, "w", **profile) as mosaic:
        for window, tile in places:
            if tile not in pictures:
                with rasterio.open(tile / "image.tif") as file:
                    pictures[tile] = file.read(out_shape=window.shape, resampling=Resampling.cubic)
            part = window.clipped(Window(0, 0, rows, columns))
            mosaic.write(pictures[tile][:, *part.within(window)], window=part.ranges)


def _layout(data: Path, columns: int, rows: int) -> tuple[dict[str, object], list[tuple[Window, Path]]]:
    with rasterio.open(tiles_of(data)[-1] / "image.tif") as first:
        profile = first.profile | {"width": columns, "height": rows, "jpeg_quality": 90, "bigtiff": "if_safer"}
        step = first.width
    corners = product(range(0, rows, step), range(0, columns, step))
    return profile, list(
        zip((Window(top, left, top + step, left + step) for top, left in corners), cycle(tiles_of(data)))
    )


def write_mosaic_traces(data: Path, path: Path, columns: int, rows: int, count: int) -> None:
    """So many fixes, shared equally among the images of `write_mosaic`, from trips simulated on their true roads."""
    (profile, places), rng, fleets, parts = _layout(data, columns, rows), np.random.default_rng(0), {}, []
    for tile in tiles_of(data):
        with rasterio.open(tile / "image.tif") as file:
            to_pixels = Affine.scale(places[0][0].shape[0] / file.width) @ ~file.transform
            roads = gpd.read_file(tile / "truth.geojson").to_crs(file.crs).affine_transform(to_pixels.to_shapely())
        fleets[tile], _ = simulate(Streets.from_lines(roads.to_numpy()), Fleet(2000, 2000, interval_s=INTERVAL_S), rng)
    to_degrees = Transformer.from_crs(profile["crs"], 4326, always_xy=True)
    for number, (window, tile) in enumerate(places):
        fixes, xy = fleets[tile], fleets[tile].xy + np.array([window.left, window.top])
        inside = np.flatnonzero((xy < (columns, rows)).all(1))
        order = np.argsort(rng.permutation(fixes.trip.max() + 1)[fixes.trip[inside]], kind="stable")
        taken = inside[order[: (count - sum(map(len, parts))) // (len(places) - number)]]
        lon, lat = np.round(to_degrees.transform(*apply_affine(profile["transform"], xy[taken]).T), 6)
        trip, time_s = fixes.trip[taken] + 10_000 * number, (1.7e9 + fixes.time_s[taken]).astype("datetime64[s]")
        parts.append(pa.table({"trip_id": trip, "time": time_s, "lon": lon, "lat": lat}))
    pyarrow.csv.write_csv(pa.concat_tables(parts), path)


def write_in_degrees(image: Path, path: Path) -> None:
    """The same ground as a cloud-optimised GeoTIFF in WGS 84."""
    with rasterio.open(image) as scene, WarpedVRT(scene, crs="EPSG:4326", resampling=Resampling.cubic) as view:
        rasterio.shutil.copy(view, path, "COG", compress="jpeg", quality=90)


def write_fleet(path: Path, count: int) -> None:
    """Taxis on a street grid, with vehicle ids and ISO times, in order of time as a feed is."""
    rng = np.random.default_rng(0)
    fleet = Fleet(count // 30, 4000, hubs=100, calls=1, interval_s=INTERVAL_S, depots=5, max_fixes=count)
    fixes, _ = simulate(street_grid(CITY_M, rng), fleet, rng)
    vehicle, shift = np.divmod(fixes.trip[:count], 50)
    time_s = (1.7e9 + shift * 20_000 + vehicle + fixes.time_s[:count]).astype("datetime64[s]")
    lon, lat = ((12.4, 41.8) + fixes.xy[:count] / (83_000, 111_100)).round(6).T
    table = pa.table({"taxi_id": vehicle, "timestamp": time_s, "lon": lon, "lat": lat})
    pyarrow.csv.write_csv(table.sort_by("timestamp"), path)


def write_streets(path: Path, km: int) -> None:
    """A simulated city of winding streets, 100 m apart, with a tenth of its grid's links left out."""
    side = round((km / 0.18) ** 0.5)
    rng, corners = np.random.default_rng(0), np.indices((side, side)).reshape(2, -1).T * 100.0
    xy = np.vstack([corners[:, None] + np.linspace(0, 100, 5)[:, None] * step for step in np.eye(2)])
    xy += 25 * np.sin(xy[..., ::-1] / 170) + (500_000, 4_650_000)
    gpd.GeoSeries(shapely.linestrings(xy[rng.random(len(xy)) > 0.1]), crs=32619).to_crs(4326).to_file(path)


def write_found(streets: Path, path: Path) -> None:
    """The streets as a result; and beside it a map that lacks a tenth of them and lies 4 m off, and a 5 m grid."""
    lines = gpd.read_file(streets).to_crs(32619)
    lines.sample(frac=0.9, random_state=0).translate(4).to_file(path.with_suffix(".map.gpkg"))
    west, south, east, north = lines.total_bounds
    transform, size = Affine(5, 0, west, 0, -5, north), int(max(east - west, north - south) / 5)
    rasterio.open(
        path.with_suffix(".tif"), "w", "GTiff", size, size, 1, lines.crs, transform, "uint8", sparse_ok=True
    ).close()
    network = roadweave.read_map(lines)
    replace(network, edges=network.edges.assign(confidence=np.linspace(0.3, 1, len(network.edges)).round(3))).write(
        path
    )


def write_disaster(streets: Path, folder: Path) -> None:
    """Over some streets: a simulated flood as depths and as their outline, places, and hubs."""
    rng, roads = np.random.default_rng(0), gpd.read_file(streets)
    roads = roads.to_crs(crs := roads.estimate_utm_crs())
    west, south, east, north = roads.total_bounds
    transform, size = (
        Affine(DEPTH_CELL_M, 0, west, 0, -DEPTH_CELL_M, north),
        int(max(east - west, north - south) / DEPTH_CELL_M) + 1,
    )
    depth = np.maximum(smooth_noise(size, 200, rng) + 0.3 * smooth_noise(size, 15, rng) - 0.6, 0)
    with rasterio.open(folder / "depth.tif", "w", "COG", size, size, 1, crs, transform, "float32") as file:
        file.write(depth, 1)
    flooded = rasterio.features.shapes((depth >= 0.3).view(np.uint8), depth >= 0.3, transform=transform)
    gpd.GeoSeries([shapely.geometry.shape(shape) for shape, _ in flooded], crs=crs).to_file(folder / "flood.gpkg")
    for name, count in (("hubs.csv", 20), ("places.csv", 10_000)):
        spots = roads.sample(count, replace=True, random_state=count).centroid.translate(15, 15).to_crs(4326)
        pd.DataFrame({"lon": spots.x, "lat": spots.y, "people": rng.integers(1, 900, count)}).to_csv(
            folder / name, index=False
        )


def write_later(image: Path, path: Path) -> None:
    """The same ground in other colours, some metres off."""
    with rasterio.open(image) as earlier:
        profile = earlier.profile | {"transform": Affine.translation(6, -4) @ earlier.transform}
        with rasterio.open(path, "w", **profile) as later:
            later.write((earlier.read() * np.float32([0.9, 0.8, 0.7])[:, None, None] + 20).astype(np.uint8))


def write_large_city(city: Path, folder: Path) -> None:
    """Mirror the city's tile 72 times, so that roads meet across the edges."""
    area = gpd.read_file(city / "area.geojson")
    crs = area.estimate_utm_crs()
    west, south, east, north = area.to_crs(crs).buffer(-30, join_style="mitre").total_bounds
    for name in ("proposal.parquet", "truth.parquet"):
        tile = gpd.read_parquet(city / name).to_crs(crs).clip_by_rect(west, south, east, north).translate(-west, -south)
        copies = [
            tile.scale((-1) ** column, (-1) ** row, origin=(0, 0)).translate(
                west + (column + column % 2) * (east - west), south + (row + row % 2) * (north - south)
            )
            for row, column in product(*map(range, MIRRORED_TILES))
        ]
        lines = gpd.GeoDataFrame(geometry=pd.concat(copies, ignore_index=True))
        lines[~lines.is_empty].to_crs(4326).to_parquet(folder / name)


def write_districts(folder: Path, size_px: int, zone_count: int) -> None:
    """A simulated city of ten bands, with all that `landuse` takes."""
    folder.mkdir()
    draw_districts(size_px, zone_count).write_inputs(folder, band_count=10)
