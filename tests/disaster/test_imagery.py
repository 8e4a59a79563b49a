"""The town's disasters are painted here, by other means than those that the change model was trained on."""

import logging
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from drawing import reproject_raster, write_raster
from scipy.ndimage import gaussian_filter

import roadweave
from roadweave import InputError
from roadweave.simulation.town import CRS, PIXEL_M, SIZE_M, SIZE_PX, SOUTH, WEST

# On the town's two main streets, in metres from its south-west corner.
EAST_STREET, SOUTH_STREET, NORTH_STREET = (600, 360), (450, 90), (450, 560)


def save(path, rgb, east_m=0, north_m=0, **profile):
    transform = Affine(PIXEL_M, 0, WEST + east_m, 0, -PIXEL_M, SOUTH + SIZE_M + north_m)
    values = np.moveaxis(np.clip(rgb, 0, 255).astype("uint8"), -1, 0)
    return write_raster(path, values, transform=transform, crs=CRS, **profile)


def noise(grain_m, seed):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(SIZE_PX, SIZE_PX)), grain_m / PIXEL_M)
    return field / field.std()


def blot(centre, radius_m, soft_m=1):
    rows, columns = (np.indices((SIZE_PX, SIZE_PX)) + 0.5) * PIXEL_M
    inside_m = radius_m + 2 * noise(5, 0) - np.hypot(columns - centre[0], SIZE_M - rows - centre[1])
    return np.clip(inside_m / soft_m + 0.5, 0, 1)[..., None]


def covered(rgb, opacity, colour, texture):
    return rgb * (1 - opacity) + opacity * np.multiply.outer(1 + texture, colour)


def point(xy):
    return shapely.Point(WEST + xy[0], SOUTH + xy[1])


def edge_at(result, xy):
    edges = result.network.edges.to_crs(CRS)
    return edges.loc[edges.distance(point(xy)).idxmin()]


@pytest.fixture(scope="module")
def stricken(town):
    rgb = covered(town.rgb, blot(EAST_STREET, 22), (150, 118, 88), 0.08 * noise(0.8, 1) + 0.06 * noise(3, 2))
    is_low = (gaussian_filter(town.rgb[..., 0], 2) > 85)[..., None]  # the trees stand out of the water
    rgb = covered(rgb, blot(SOUTH_STREET, 60) * is_low, (122, 104, 76), 0.01 * noise(15, 3))
    return covered(rgb, blot(NORTH_STREET, 65, soft_m=30), (238, 238, 240), 0.015 * noise(10, 4))


@pytest.fixture(scope="module")
def stricken_image(stricken, tmp_path_factory):
    return save(tmp_path_factory.mktemp("after") / "after.tif", stricken, 7, -5)


def assert_disasters_found(result):
    slide, flood, cloud = (edge_at(result, xy) for xy in (EAST_STREET, SOUTH_STREET, NORTH_STREET))
    assert (slide.status, slide.reason) == ("cut", "debris")
    assert (flood.status, flood.reason) == ("cut", "water")
    assert (cloud.status, cloud.reason) == ("unknown", "cloud")
    cuts = result.network.edges.to_crs(CRS).query("status == 'cut'")
    assert np.ptp(cuts[cuts.distance(point(EAST_STREET)) < 30].total_bounds[::2]) == pytest.approx(44, abs=12)
    assert edge_at(result, (660, 360)).status == edge_at(result, (540, 360)).status == "open"
    struck = shapely.union(point(EAST_STREET).buffer(32), point(SOUTH_STREET).buffer(70))
    assert cuts.within(struck).all()


def test_a_slide_and_a_flood_are_cut_and_a_cloud_unknown(town_image, stricken_image, town_network):
    places = gpd.GeoSeries([point(xy) for xy in ((690, 360), (450, 30), (200, 360))], crs=CRS)
    result = roadweave.damage(town_image, stricken_image, places=places, hubs=places[2:])
    assert_disasters_found(result)
    assert result.network.length_km == pytest.approx(town_network.length_km, abs=0.001)
    assert result.network.edges.status_confidence.between(0, 1).all()
    assert list(result.places.access) == ["newly_isolated", "newly_isolated", "unchanged"]


def test_another_crs_and_bit_depth_give_the_same_verdicts(town_image, stricken, tmp_path):
    transform = Affine(PIXEL_M, 0, WEST - 4, 0, -PIXEL_M, SOUTH + SIZE_M + 6)
    deep = write_raster(
        tmp_path / "deep.tif",
        np.moveaxis(stricken * 7 + 90, -1, 0).astype("uint16")[::-1],
        transform=transform,
        crs=CRS,
    )
    after = reproject_raster(deep, tmp_path / "after.tif", "EPSG:4326")
    assert_disasters_found(roadweave.damage(town_image, after, after_bands=[3, 2, 1]))


def test_a_map_that_is_some_metres_off_is_judged_where_its_roads_are(town, town_image, stricken_image):
    lines = gpd.GeoSeries([town.roads], crs=CRS).explode().translate(-7, 8)
    outside = gpd.GeoSeries([shapely.LineString([point((-300, 100)), point((-100, 100))])], crs=CRS)
    result = roadweave.damage(town_image, stricken_image, roads=pd.concat([lines, outside]).to_crs(4326))
    assert result.network.crs.to_epsg() == 4326
    assert edge_at(result, (-200, 100)).reason == "outside_image"
    assert [edge_at(result, (x, 368)).status for x in (540, 593, 650)] == ["open", "cut", "open"]
    assert result.km["open"] > 0.7 * town.roads.length / 1000


def test_a_shifted_recoloured_copy_has_no_cut(town, town_image, tmp_path, caplog):
    caplog.set_level(logging.INFO, "roadweave")
    after = save(tmp_path / "after.tif", 255 * (town.rgb / 255) ** 1.3 * (1.15, 0.95, 0.8) + 12, 13, -9)
    km = roadweave.damage(town_image, after).km
    assert km["cut"] == 0
    assert km["open"] > 0.9 * sum(km.values())
    east_m, south_m = re.search(r"lies ([\d.]+) m east and ([\d.]+) m south", caplog.text).groups()
    assert (float(east_m), float(south_m)) == pytest.approx((13, 9), abs=0.5)


def test_ground_that_the_later_image_lacks_is_unknown(town, town_image, tmp_path):
    mask = blot(SOUTH_STREET, 40)[:, :1100, 0] < 0.5
    places = gpd.GeoSeries([point((200, 360))], crs=CRS)
    result = roadweave.damage(town_image, save(tmp_path / "after.tif", town.rgb[:, :1100], mask=mask), places=places)
    assert edge_at(result, EAST_STREET).reason == edge_at(result, SOUTH_STREET).reason == "outside_image"
    assert result.km["cut"] == 0
    assert result.places.before_m[0] == pytest.approx(200, abs=5)


def test_a_drowned_town_cannot_be_aligned_and_none_of_it_is_open(town_image, tmp_path, command):
    water = np.multiply.outer(1 + 0.02 * noise(20, 5) + 0.01 * noise(0.6, 6), (150, 126, 90))
    status, out, err = command("damage", town_image, save(tmp_path / "after.tif", water), "-o", "damage.gpkg")
    assert status == 0
    assert "georeference is trusted" in err
    km = roadweave.Damage.read("damage.gpkg").km
    assert out.startswith("damage.gpkg: 0.00 km open")
    assert km["cut"] > 0.8 * sum(km.values())


def test_a_scene_wholly_under_cloud_is_unknown(town_image, tmp_path):
    cloud = np.multiply.outer(1 + 0.03 * noise(25, 7), (228, 229, 232))
    km = roadweave.damage(town_image, save(tmp_path / "after.tif", cloud)).km
    assert km["open"] == km["cut"] == 0 < km["unknown"]


def test_a_scene_without_roads_gives_empty_layers(tmp_path, command):
    field = save(tmp_path / "field.tif", np.multiply.outer(1 + 0.1 * noise(1, 8)[:301, :77], (90, 120, 70)))
    status, out, err = command("damage", field, field, "-o", "damage.gpkg")
    assert (status, out) == (0, "damage.gpkg: 0.00 km open, 0.00 km cut, 0.00 km unknown\n")
    assert "No road was found" in err


def test_images_or_a_map_that_do_not_overlap_are_refused(town, town_image, tmp_path):
    with pytest.raises(InputError, match=r"town\.tif and far\.tif do not overlap"):
        roadweave.damage(town_image, save(tmp_path / "far.tif", town.rgb[:200, :200], 5000))
    with pytest.raises(InputError, match="has no road in the imagery"):
        roadweave.damage(town_image, town_image, roads=gpd.GeoSeries([town.roads], crs=CRS).translate(5000))
    with pytest.raises(InputError, match="is a change model"):
        roadweave.damage(town_image, town_image, model=roadweave.Model.open(kind="change").folder)
