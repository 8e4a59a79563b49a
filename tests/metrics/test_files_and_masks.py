import json
from dataclasses import astuple

import geopandas as gpd
import numpy as np
import pytest
import shapely
from drawing import SOUTH, UTM, WEST, draw, line, north_up, reproject_raster, write_raster

import roadweave

ROAD = line((0, 200), (400, 200))


def write_lines(path, *lines):
    path.parent.mkdir(exist_ok=True)
    gpd.GeoSeries(lines, crs=UTM).translate(WEST, SOUTH).to_crs(4326).to_file(path)
    return path


def band(top, bottom, value=255):
    mask = np.zeros((100, 100), "uint8")
    mask[top:bottom] = value
    return mask


@pytest.mark.parametrize("profile", [{}, {"crs": None}], ids=["georeferenced", "bare"])
def test_pixel_metrics_of_two_offset_bands(tmp_path, profile):
    truth = write_raster(tmp_path / "truth.tif", band(40, 50))
    result = roadweave.score(write_raster(tmp_path / "predicted.tif", band(45, 53, 1), **profile), truth)
    # Five of eight predicted rows are among ten true ones; within 3 px, eight of each are.
    assert astuple(result.pixels) == pytest.approx((0.92, 5 / 8, 5 / 10, 10 / 18, 5 / 13, 8 / 8, 8 / 10))
    assert result.graph.geometric_correctness == 1


def test_bare_masks_get_graph_metrics_only_with_a_pixel_size(tmp_path):
    masks = [write_raster(tmp_path / name, band(40, 47), crs=None, driver="PNG") for name in ("a.png", "b.png")]
    assert (roadweave.score(*masks).graph, roadweave.score(*masks).pixels.pixel_iou) == (None, 1)
    assert roadweave.score(*masks, pixel_size_m=2).graph.apls_spacenet == pytest.approx(1)
    with pytest.raises(roadweave.InputError, match="differ in size"):
        roadweave.score(masks[0], write_raster(tmp_path / "c.png", band(40, 47)[:90], crs=None, driver="PNG"))


def test_masks_on_other_grids_are_compared_on_the_ground(tmp_path):
    truth = write_raster(tmp_path / "truth.tif", draw(ROAD, width_m=10))
    fine = write_raster(tmp_path / "fine.tif", draw(ROAD, width_m=10, pixel_m=0.5), transform=north_up(800, 0.5))
    assert roadweave.score(fine, truth).pixels.pixel_iou == 1
    assert roadweave.score(fine, reproject_raster(truth, tmp_path / "degrees.tif", "EPSG:4326")).pixels.pixel_iou > 0.85
    with pytest.raises(roadweave.InputError, match="do not overlap"):
        roadweave.score(write_raster(tmp_path / "far.tif", draw(ROAD), transform=north_up(400, west=0)), truth)


def test_pixels_outside_the_area_or_the_truth_are_not_judged(tmp_path):
    predicted = write_raster(tmp_path / "predicted.tif", band(40, 50) + band(80, 90))
    masked = write_raster(tmp_path / "masked.tif", band(40, 50), mask=band(0, 70) > 0)
    assert roadweave.score(predicted, masked).pixels.pixel_precision == 1
    area = gpd.GeoSeries([shapely.box(WEST, SOUTH + 30, WEST + 100, SOUTH + 100)], crs=UTM)
    assert (
        roadweave.score(predicted, write_raster(tmp_path / "t.tif", band(40, 50)), area=area).pixels.pixel_precision
        == 1
    )


def test_mask_against_lines_has_no_gap_closed(tmp_path):
    truth = write_lines(tmp_path / "truth.geojson", ROAD)
    whole = roadweave.score(write_raster(tmp_path / "a.tif", draw(ROAD)), truth)
    assert (whole.pixels, whole.graph.apls_spacenet) == (None, pytest.approx(1, abs=0.01))
    broken = draw(line((0, 200), (195, 200)), line((205, 200), (400, 200)))
    assert roadweave.score(write_raster(tmp_path / "b.tif", broken), truth).graph.apls_spacenet < 0.7


def test_mean_of_two_folders_drops_no_tile(command, tmp_path):
    for name in ("good", "empty", "missing", "broken"):
        write_lines(tmp_path / f"truth/{name}.geojson", ROAD)
    write_lines(tmp_path / "truth/roadless.geojson")
    for name in ("GOOD.shp", "roadless.gpkg", "extra.gpkg"):
        write_lines(tmp_path / "predicted" / name, ROAD)
    write_lines(tmp_path / "predicted/empty.geojson")
    (tmp_path / "predicted/broken.geojson").write_text("{")
    status, out, err = command("score", "predicted", "truth", "--json")
    result = json.loads(out)
    assert (status, "extra.gpkg" in err) == (0, True)
    assert (result["apls_spacenet"], result["apls_sat2graph"]) == pytest.approx((1 / 5, 1 / 5))
    assert [name for name, tile in result["tiles"].items() if tile["problem"]] == ["broken", "missing", "roadless"]
    table = command("score", "predicted", "truth")[1]
    assert all(
        words in table for words in ("Mean of 5 tiles", "APLS, SpaceNet", "APLS, Sat2Graph", "has no prediction")
    )


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_differences_show_why(command, tmp_path, suffix):
    write_lines(tmp_path / "truth.geojson", ROAD)
    write_lines(tmp_path / "predicted.gpkg", line((0, 200), (250, 200), (250, 300)))
    for _ in range(2):
        assert command("score", "predicted.gpkg", "truth.geojson", "--differences", f"why{suffix}")[0] == 0
    lengths_m = roadweave.RoadNetwork.read(f"why{suffix}").edges.groupby("match").length_m.sum().to_dict()
    assert lengths_m == pytest.approx({"matched": 260, "spurious": 90, "missed": 140}, abs=2)
    assert (
        "input"
        in command("score", "predicted.gpkg", "truth.geojson", "--differences", "truth.geojson", "--overwrite")[2]
    )


def test_own_output_is_read_with_its_own_nodes(town, town_network, tmp_path):
    town_network.write(tmp_path / "roads.gpkg")
    result = roadweave.score(tmp_path / "roads.gpkg", gpd.GeoSeries([town.roads], crs=town_network.crs)).graph
    assert min(result.apls_sat2graph, result.topo_f1, result.true_junctions_found) > 0.9
