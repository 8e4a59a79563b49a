"""Fixtures made by code, and measures that do not use the product."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from geopandas.testing import assert_geodataframe_equal
from rasterio.enums import Resampling
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT

import roadweave

UTM = "EPSG:32619"
WEST, SOUTH = 500_000, 4_650_000
SIZE_M = 400


def line(*points):
    return shapely.LineString(points)


def north_up(rows, pixel_m=1.0, west=WEST, south=SOUTH):
    return Affine(pixel_m, 0, west, 0, -pixel_m, south + rows * pixel_m)


def write_raster(path, values, *, transform=None, crs=UTM, driver="GTiff", mask=None, attributes=None, **profile):
    values = values[None] if values.ndim == 2 else values
    count, rows, columns = values.shape
    if transform is None and "gcps" not in profile and crs:
        transform = north_up(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", driver, columns, rows, count, crs, transform, values.dtype, **profile) as file:
        for name, value in (attributes or {}).items():
            setattr(file, name, value)
        file.write(values)
        if mask is not None:
            file.write_mask(mask)
    return path


def reproject_raster(source, target, crs):
    with rasterio.open(source) as plain, WarpedVRT(plain, crs=crs, resampling=Resampling.cubic, add_alpha=True) as view:
        values = view.read()
        return write_raster(target, values[:-1], transform=view.transform, crs=crs, mask=values[-1] > 0)


def draw(*roads, width_m=7, size_m=SIZE_M, pixel_m=1.0, cap="round"):
    """Lines in metres from the south-west corner, as a raster of 0 and 1."""
    size_px = round(size_m / pixel_m)
    surfaces = [road.buffer(width_m / 2, cap_style=cap) for road in roads]
    return rasterize(surfaces, (size_px, size_px), transform=north_up(size_px, pixel_m, 0, 0), dtype="float32")


def vectorize(folder, probability, pixel_m=1.0, **options):
    path = write_raster(folder / "mask.tif", probability, transform=north_up(len(probability), pixel_m))
    return roadweave.vectorize(path, **options)


def local(table):
    """All of a table's geometry, in metres from the south-west corner."""
    return shapely.transform(shapely.union_all(table.geometry.to_numpy()), lambda xy: xy - (WEST, SOUTH))


def kinds(network):
    return network.nodes.kind.value_counts().to_dict()


def degrees(network):
    return sorted(degree for _, degree in network.to_networkx().degree if degree != 2)


def agreement(a, b, radius_m=3):
    """The smaller of the shares of each set of lines that lie near the other."""
    return min(one.intersection(other.buffer(radius_m)).length / one.length for one, other in ((a, b), (b, a)))


def assert_routable(network):
    places = network.nodes.set_index("id").geometry
    for end, position in (("u", 0), ("v", -1)):
        tips = shapely.get_point(network.edges.geometry.to_numpy(), position)
        assert shapely.equals_exact(tips, places.loc[network.edges[end]].to_numpy(), 0).all()
    assert network.edges.id.is_unique
    assert network.nodes.id.is_unique
    assert (network.edges.length_m > 0).all()
    assert network.edges.confidence.between(0, 1).all()
    degree = dict(network.to_networkx().degree)
    expected = {"junction": range(3, 99), "joint": [2], "dead_end": [1], "boundary": [1]}
    assert all(degree[node.id] in expected[node.kind] for node in network.nodes.itertuples())


def ramp_picture(rows=240, columns=300):
    """Smooth bands, each different, so that a wrong place or band order shows."""
    y, x = np.indices((rows, columns))
    return (128 + 100 * np.array([np.sin(x / 17), np.sin(y / 13), np.sin((x + y) / 29)])).astype("uint8")


def assert_same(network, other):
    assert len(network.edges)
    for table in ("edges", "nodes"):
        assert_geodataframe_equal(getattr(network, table), getattr(other, table))
    assert network.coverage.geom_equals(other.coverage).all()


def on_earth(*shapes, **columns):
    """Shapes in metres from the south-west corner, as a table in UTM."""
    shapes = [shapely.Point(shape) if isinstance(shape, tuple) else shape for shape in shapes]
    return gpd.GeoDataFrame(
        columns, geometry=list(shapely.transform(shapes, lambda xy: xy + np.array([WEST, SOUTH]))), crs=UTM
    )
