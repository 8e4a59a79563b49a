"""The shipped model, end to end, on a simulated town whose roads are known."""

import json
from itertools import product

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from drawing import agreement, assert_routable, assert_same, degrees, kinds, reproject_raster, write_raster

import roadweave
from roadweave.simulation.town import CRS, SIZE_M, SOUTH, WEST

TRANSFORM = Affine(0.5, 0, WEST, 0, -0.5, SOUTH + SIZE_M)


def lines(network):
    return network.edges.to_crs(CRS).union_all()


def write_town(path, rgb, **profile):
    return write_raster(path, np.moveaxis(rgb, -1, 0), **{"crs": CRS, "transform": TRANSFORM} | profile)


def true_degrees(town):
    ends = shapely.get_coordinates(shapely.boundary(shapely.get_parts(shapely.line_merge(town.roads))))
    counts = np.unique(ends.round(2), axis=0, return_counts=True)[1]
    return sorted(counts[counts != 2])


def test_town_comes_out_whole(town, town_network):
    assert_routable(town_network)
    assert agreement(lines(town_network), town.roads) > 0.98
    assert degrees(town_network) == true_degrees(town)
    assert town_network.crs == CRS
    assert town_network.edges[["oneway", "speed_kph", "trips", "bridge", "map_id"]].isna().all(axis=None)


def test_town_streets_have_their_drawn_width(town_network):
    width_m = town_network.edges.width_m
    assert width_m.notna().mean() > 0.8
    assert width_m.median() == pytest.approx(7.6, rel=0.15)


def test_width_follows_the_pixel_size(town, tmp_path):
    enlarged = write_town(tmp_path / "a.tif", town.rgb, transform=TRANSFORM @ TRANSFORM.scale(1.6))
    assert roadweave.extract(enlarged).edges.width_m.median() == pytest.approx(1.6 * 7.6, rel=0.15)


@pytest.mark.parametrize("mirror", [np.flipud, np.fliplr])
def test_mirrored_image_has_the_same_topology(town, tmp_path, mirror):
    assert degrees(roadweave.extract(write_town(tmp_path / "a.tif", mirror(town.rgb)))) == true_degrees(town)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "+proj=utm +zone=25 +datum=WGS84 +units=us-ft"])
def test_any_crs_gives_the_same_roads_in_ground_metres(town, town_image, tmp_path, crs):
    network = roadweave.extract(reproject_raster(town_image, tmp_path / "a.tif", crs))
    assert_routable(network)
    assert network.crs.equals(crs, ignore_axis_order=True)
    assert agreement(lines(network), town.roads) > 0.97
    geodesic_m = [pyproj.Geod(ellps="WGS84").geometry_length(line) for line in network.edges.to_crs(4326).geometry]
    assert network.edges.length_m.tolist() == pytest.approx(geodesic_m, abs=0.01)


@pytest.mark.parametrize("options", [{"precision": "float"}, {"precision": "int8"}, {"quality": "best"}])
def test_windows_and_workers_change_nothing(town, town_image, tmp_path, options):
    networks, rasters = [], []
    for window_px, workers in ((1024, 1), (256, 3)):
        path = tmp_path / f"{window_px}.tif"
        networks.append(
            roadweave.extract(town_image, window_px=window_px, workers=workers, probability=path, **options)
        )
        with rasterio.open(path) as file:
            rasters.append(file.read(1))
    assert np.abs(rasters[0] - rasters[1]).max() < 0.01  # one step of a stored byte
    assert (rasters[0] != rasters[1]).mean() < 1e-4
    assert networks[0].edges.geom_equals_exact(networks[1].edges, 0.01).all()
    assert agreement(lines(networks[0]), town.roads) > 0.98


def test_a_hundred_files_give_the_same_network_as_one(town, tmp_path):
    for top, left in product(range(0, 1440, 144), repeat=2):
        part, transform = town.rgb[top : top + 144, left : left + 144], TRANSFORM @ Affine.translation(left, top)
        write_town(tmp_path / f"parts/{top}_{left}.tif", part, transform=transform)
    assert_same(roadweave.extract(tmp_path / "parts"), roadweave.extract(write_town(tmp_path / "a.tif", town.rgb)))


def test_probability_is_a_cog_that_vectorize_turns_into_the_same_roads(town_image, town_network, tmp_path):
    roadweave.extract(town_image, probability=tmp_path / "p.tif")
    with rasterio.open(tmp_path / "p.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        (on_road,), (in_woods,) = file.sample([(WEST + 50, SOUTH + 360), (WEST + 50, SOUTH + 50)])
    assert 0 <= in_woods < 0.1 < 0.7 < on_road <= 1
    assert agreement(lines(roadweave.vectorize(tmp_path / "p.tif")), lines(town_network)) > 0.95


@pytest.mark.parametrize("fill", [0, 255])
def test_roads_end_at_an_untagged_collar_and_none_runs_along_it(town, tmp_path, fill):
    rgb = town.rgb.copy()
    rgb[np.add(*np.indices(rgb.shape[:2])) > 1900] = fill
    seen = shapely.Polygon([TRANSFORM @ xy for xy in [(0, 0), (1440, 0), (1440, 460), (460, 1440), (0, 1440)]])
    network = roadweave.extract(write_town(tmp_path / "a.tif", rgb))
    assert agreement(lines(network), town.roads.intersection(seen)) > 0.97
    assert "dead_end" not in kinds(network)
    assert network.coverage.area.sum() == pytest.approx(seen.area, rel=0.01)


def test_image_with_no_georeference_is_mapped_in_local_metres(town, tmp_path):
    path = write_town(tmp_path / "a.png", town.rgb, crs=None, transform=None, driver="PNG")
    roadweave.extract(path, tmp_path / "roads.gpkg", pixel_size_m=0.5)
    network = roadweave.RoadNetwork.read(tmp_path / "roads.gpkg")
    assert network.crs is None
    assert agreement(network.edges.translate(WEST, SOUTH).union_all(), town.roads) > 0.98
    with pytest.raises(roadweave.OutputError, match="no CRS"):
        roadweave.extract(path, tmp_path / "roads.geojson", pixel_size_m=0.5)


def test_pixel_size_that_agrees_keeps_the_georeference(town_image):
    assert roadweave.extract(town_image, pixel_size_m=0.5).crs == CRS


def test_far_apart_images_and_one_across_180_degrees_share_a_network(town, town_image, tmp_path):
    degree_m = 111_320
    across = Affine(0.5 / degree_m, 0, 180 - 360 / degree_m, 0, -0.5 / 110_574, 0.1)
    pacific = write_town(tmp_path / "a.tif", town.rgb, crs="EPSG:4326", transform=across)
    network = roadweave.extract([town_image, pacific])
    assert_routable(network)
    assert (network.crs, network.part_count, len(network.coverage)) == ("EPSG:4326", 2, 2)
    assert network.length_km == pytest.approx(2 * town.roads.length / 1000, rel=0.02)
    assert shapely.length(network.edges.geometry.to_numpy()).max() < 0.01


@pytest.mark.parametrize("suffix", [".geojson", ".shp", ".parquet"])
def test_area_limits_the_network(town, town_image, tmp_path, suffix):
    box = shapely.box(WEST + 150, SOUTH + 300, WEST + 380, SOUTH + 560)
    area, path = gpd.GeoDataFrame(geometry=[box], crs=CRS).to_crs(4326), tmp_path / f"area{suffix}"
    area.to_parquet(path) if suffix == ".parquet" else area.to_file(path)
    network = roadweave.extract(town_image, area=path)
    assert agreement(lines(network), town.roads.intersection(box)) > 0.97
    assert kinds(network) == {"junction": 4, "boundary": 7}


def test_area_elsewhere_is_refused(town_image):
    with pytest.raises(roadweave.InputError, match="does not overlap"):
        roadweave.extract(town_image, area=gpd.GeoSeries([shapely.box(10, 10, 11, 11)], crs=4326))


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (33, 47)])
@pytest.mark.parametrize("value", [0, 90])
def test_tiny_or_blank_image_gives_valid_empty_layers(tmp_path, shape, value):
    roadweave.extract(write_raster(tmp_path / "a.tif", np.full((3, *shape), value, "uint8")), tmp_path / "roads.gpkg")
    edges = gpd.read_file(tmp_path / "roads.gpkg", layer="edges")
    assert edges.empty
    assert {"id", "u", "v", "length_m", "source"} <= set(edges)
    assert len(gpd.read_file(tmp_path / "roads.gpkg", layer="coverage")) == bool(value)


def test_provenance_names_inputs_without_their_folder(town_image, town_network):
    assert town_network.provenance["inputs"] == ["town.tif"]
    assert town_network.provenance["release"] == roadweave.__version__
    assert town_image.parent.name + "/" not in json.dumps(town_network.provenance)
