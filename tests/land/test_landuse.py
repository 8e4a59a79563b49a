"""The whole command, on a simulated city whose truth is known."""

import logging
import shutil
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from drawing import write_raster
from rasterio.features import rasterize

import roadweave
from roadweave.land import mapping

NAMES = {1: "residential", 2: "mixed", 3: "working", 4: "vegetation", 5: "water", 6: "urban_unknown"}


@pytest.fixture(scope="module")
def truth(districts):
    uses = zip(
        districts.zones.geometry, districts.zones.label.map({name: code for code, name in NAMES.items()}), strict=True
    )
    use = rasterize(uses, districts.cover.shape, 6, transform=districts.transform)
    return np.where(districts.cover == 0, use, districts.cover + 3)


@pytest.fixture(scope="module")
def result(city, districts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    tests = {"test_zone_labels": districts.zones, "test_cover_labels": districts.cover_labels(60, seed=9)}
    return roadweave.landuse(**city, output=folder / "map.tif", probability=folder / "p.tif", **tests), folder


@pytest.fixture(scope="module")
def pixelwise(city):
    return roadweave.landuse(**city, method="pixelwise")


def words(city):
    return [city["images"], *(word for name in list(city)[1:] for word in (f"--{name.replace('_', '-')}", city[name]))]


def test_the_default_is_the_field_which_beats_pixelwise_fusion(result, pixelwise, truth):
    assert result[0].provenance["method"] == "mrf"
    assert len(result[0].provenance["cross_validation"]) == 6
    assert 0.8 < (pixelwise.codes == truth).mean() < (result[0].codes == truth).mean() - 0.04


@pytest.mark.parametrize("method", ["spectral", "texture", "spectral-vote", "texture-vote"])
def test_a_baseline_finds_the_covers_but_not_the_uses(method, city, districts, truth):
    found = roadweave.landuse(**city, method=method)
    assert (found.codes[truth == 5] == 5).mean() > 0.95
    assert (found.codes[truth < 4] == truth[truth < 4]).mean() < 0.7
    assert not np.isin(found.codes[truth == 6], [1, 2, 3]).any()
    uses_in_a_zone = (found.zones[["share_residential", "share_mixed", "share_working"]] > 0).sum(axis=1)
    assert (uses_in_a_zone.max() == 1) == method.endswith("vote")
    assert set(found.zones.basis) == {"image"}


def test_the_geotiff_has_the_images_grid_a_colour_table_and_class_names(result, city):
    found, folder = result
    with rasterio.open(folder / "map.tif") as file, rasterio.open(city["images"]) as image:
        assert (file.crs, file.transform, file.shape, file.nodata) == (image.crs, image.transform, image.shape, 0)
        assert np.array_equal(file.read(1), found.codes)
        assert file.colormap(1)[5] == (0, 114, 178, 255)
        assert file.tags(1)["CLASS_2"] == "mixed"
    assert [one.text for one in ElementTree.parse(folder / "map.tif.aux.xml").iter("Category")] == [
        None,
        *NAMES.values(),
    ]
    again = roadweave.LandUse.read(folder / "map.tif")
    assert again.classes == NAMES
    pd.testing.assert_frame_equal(again.demand, found.demand, check_dtype=False)


def test_probabilities_sum_to_one_and_agree_with_the_map(result):
    with rasterio.open(result[1] / "p.tif") as file:
        assert file.descriptions == tuple(NAMES.values())
        probabilities = file.read()
    assert np.allclose(probabilities.sum(0), 1, atol=0.002)
    assert np.array_equal(np.take_along_axis(probabilities, result[0].codes[None] - 1, 0)[0], probabilities.max(0))


def test_the_table_gives_each_zones_use_and_shares(result, districts):
    found, table = result[0], pd.read_csv(result[1] / "map-zones.csv")
    assert table.zone_id.tolist() == districts.zones.zone_id.tolist()
    assert (table.use == districts.zones.label).mean() > 0.9
    assert table.probability.isna().equals(table.basis == "label")
    for zone, share in zip(districts.zones.geometry, table.share_water, strict=True):
        inside = rasterize([zone], found.codes.shape, transform=districts.transform) > 0
        assert share == pytest.approx((found.codes[inside] == 5).mean(), abs=1e-4)


def test_a_test_leaves_out_what_was_learned_from(result, city, districts):
    found = result[0]
    assert found.zone_accuracy.confusion.to_numpy().sum() == 12
    tested, taught = (
        rasterize(shapes.geometry[shapes.label == "water"], found.codes.shape, transform=districts.transform) > 0
        for shapes in (districts.cover_labels(60, seed=9), gpd.read_file(city["cover_labels"]))
    )
    assert found.accuracy.confusion.loc["water", "water"] == (found.codes[tested & ~taught] == 5).sum()
    assert "kappa" in found.summary()


def test_without_zone_labels_the_balance_decides_and_the_output_says_so(city, districts, command):
    status, out, _ = command("landuse", *words({k: v for k, v in city.items() if k != "zone_labels"}), "-o", "a.tif")
    assert status == 0
    assert "morning and evening balance" in out
    table = pd.read_csv("a-zones.csv")
    assert (table.use == districts.zones.label).mean() > 0.75
    assert set(table.basis) == {"balance"}


def test_further_labels_get_the_next_codes_and_stay_text(city, districts, tmp_path):
    zones, cover = districts.zones.replace({"label": {"mixed": " =Cmd<1>"}}), gpd.read_file(city["cover_labels"])
    labels = {"zone_labels": zones, "cover_labels": cover.replace({"label": {"water": "Lake"}}).to_crs(4326)}
    found = roadweave.landuse(**city | labels, output=tmp_path / "a.tif", method="pixelwise")
    assert found.classes == {
        1: "residential",
        3: "working",
        4: "vegetation",
        6: "urban_unknown",
        7: "=cmd<1>",
        8: "lake",
    }
    assert (found.codes[districts.cover == 2] == 8).mean() > 0.95
    assert "'=cmd<1>" in set(pd.read_csv(tmp_path / "a-zones.csv").use)
    assert [*ElementTree.parse(tmp_path / "a.tif.aux.xml").iter("Category")][7].text == "=cmd<1>"


def test_a_folder_of_bands_at_two_sizes_is_one_image(city, districts, pixelwise, tmp_path, caplog):
    with rasterio.open(city["images"]) as file:
        bands, place = file.read(), {"crs": file.crs, "transform": file.transform}
    bands[:, :20, :20] = 0
    for name, band in zip(("B02", "B03", "B04", "B08", "SCL"), [*bands, bands[0] * 0 + 4], strict=True):
        write_raster(tmp_path / f"T19_{name}.tif", band, **place)
    place["transform"] @= Affine.scale(2)
    write_raster(tmp_path / "T19_B01.tif", bands[0, ::2, ::2], **place)
    with caplog.at_level(logging.INFO):
        found = roadweave.landuse(**city | {"images": tmp_path}, method="pixelwise")
    assert "5 bands at 10 m; red is 4, near-infrared 5" in caplog.text
    assert np.array_equal(found.codes == 0, bands[0] == 0)
    assert (found.codes == pixelwise.codes)[20:].mean() > 0.9


def test_zero_is_a_value_in_bytes_and_one_band_is_enough(city, districts, tmp_path):
    band = np.array([200, 100, 0], np.uint8)[districts.cover]
    image = write_raster(tmp_path / "a.tif", band, crs=districts.zones.crs, transform=districts.transform)
    assert (roadweave.landuse(**city | {"images": image}, method="mrf").codes[band == 0] == 5).mean() > 0.98


def test_windows_leave_no_seam(city, pixelwise, monkeypatch):
    monkeypatch.setattr(mapping, "WINDOW_PX", 50)
    assert np.array_equal(roadweave.landuse(**city, method="pixelwise", workers=1).codes, pixelwise.codes)


def test_odd_zones_and_labels_are_each_named(city, districts, caplog):
    far = districts.zones.geometry[:1].translate(10**5)
    zones = pd.concat([districts.zones, gpd.GeoDataFrame({"zone_id": [500]}, geometry=far)])
    labels = pd.read_csv(city["zone_labels"])
    idle = districts.zones[~districts.zones.zone_id.isin(labels.zone_id)].iloc[0]
    trips = districts.trips().query(f"origin != {idle.zone_id} and destination != {idle.zone_id}")
    labels.loc[len(labels)] = 777, "mixed"
    found = roadweave.landuse(**city | {"zones": zones, "zone_labels": labels, "demand": trips}, method="pixelwise")
    for message in ("('500') miss the image", "'777' name no zone", f"('{idle.zone_id}', '500') have no trips"):
        assert message in caplog.text
    row = found.zones.set_index("zone_id").loc[idle.zone_id]
    assert (pd.isna(row.use), row.basis, row.share_residential + row.share_mixed + row.share_working) == (
        True,
        "none",
        0,
    )
    assert row.share_urban_unknown > 0


@pytest.mark.parametrize(
    ("option", "changed", "message"),
    [
        (
            "zone_labels",
            lambda zones, _: zones.assign(label=["typo", *zones.label[1:]]),
            r"1 zone\(s\) with trips as 'typo'",
        ),
        ("zone_labels", lambda zones, _: zones.assign(label="mixed"), "only the label 'mixed'"),
        ("zone_labels", lambda zones, _: zones.assign(zone_id=zones.zone_id + 100), "labels no zone"),
        ("zone_labels", lambda zones, _: zones.assign(zone_id=1), "labels zone '1' both"),
        ("zone_labels", lambda zones, _: zones.replace({"label": {"mixed": "water"}}), "both zones and cover"),
        ("zones", lambda zones, _: zones.set_geometry(zones.translate(10**5)), "no zone on image.tif"),
        ("zones", lambda zones, _: zones.rename(columns={"zone_id": "number"}), "--zone-column"),
        ("zones", lambda zones, _: zones.assign(zone_id=["02", *map(str, zones.zone_id[1:])]), "cannot tell apart"),
        ("cover_labels", lambda _, cover: cover[cover.label != "urban"], "0 pixels of the picture as 'urban'"),
        ("cover_labels", lambda _, cover: cover[cover.label == "urban"], "only the label 'urban'"),
        (
            "cover_labels",
            lambda _, cover: cover.set_geometry(cover.centroid).groupby("label").head(3),
            "a class needs 10",
        ),
        ("cover_labels", lambda _, cover: cover.set_geometry(cover.translate(10**5)), "no labelled shape on the image"),
        ("test_cover_labels", lambda _, cover: cover.assign(label="sand"), "'sand', and the map has only"),
        ("timezone", lambda *_: "Boston", "--timezone cannot be 'Boston'"),
    ],
)
def test_inputs_that_cannot_give_a_map_are_refused(option, changed, message, city, districts):
    with pytest.raises(roadweave.InputError, match=message):
        roadweave.landuse(**city | {option: changed(districts.zones, gpd.read_file(city["cover_labels"]))})


def test_a_zone_in_parts_is_one_and_a_small_zone_lies_over_a_large_one(city, districts, pixelwise):
    zones, first = districts.zones, districts.zones.geometry[0]
    west = first.intersection(shapely.box(0, 0, first.centroid.x, 1e7))
    parts = gpd.GeoDataFrame({"zone_id": [1, 1]}, geometry=[west, first.difference(west)], crs=zones.crs)
    county = gpd.GeoDataFrame({"zone_id": [900]}, geometry=[zones.union_all()], crs=zones.crs)
    found = roadweave.landuse(**city | {"zones": pd.concat([zones[1:], parts, county])}, method="pixelwise")
    assert (found.codes == pixelwise.codes).mean() > 0.999


@pytest.mark.parametrize("edited", ["map.tif", "map-zones.csv", "map-zones.gpkg"])
def test_our_own_files_are_replaced_but_not_once_edited(edited, result, tmp_path):
    shutil.copytree(result[1], tmp_path, dirs_exist_ok=True)
    result[0].write(tmp_path / "map.tif")
    if edited.endswith(".tif"):
        with rasterio.open(tmp_path / edited, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
            file.write(np.full((1, 4, 4), 9, np.uint8), window=((0, 4), (0, 4)))
    elif edited.endswith(".csv"):
        pd.read_csv(tmp_path / edited).assign(note="checked").to_csv(tmp_path / edited)
    else:
        result[0].zones.assign(use="mixed").to_file(tmp_path / edited, layer="zones")
    with pytest.raises(roadweave.OutputError, match=f"{edited} holds work"):
        result[0].write(tmp_path / "map.tif")
    result[0].write(tmp_path / "map.tif", overwrite=True)


def test_an_input_is_never_replaced(city, command):
    status, _, err = command("landuse", *words(city), "-o", city["images"], "--overwrite")
    assert (status, "holds an input" in err) == (2, True)


def test_in_floats_zero_is_a_value_and_an_untagged_fill_is_not(city, districts, tmp_path):
    band = np.array([0.5, 1, 0], np.float32)[districts.cover]
    band[:10] = -9999
    image = write_raster(tmp_path / "a.tif", band, crs=districts.zones.crs, transform=districts.transform)
    assert np.array_equal(roadweave.landuse(**city | {"images": image}, method="pixelwise").codes == 0, band < 0)


def test_no_output_names_a_file_of_demand(city, tmp_path):
    demand, folder = shutil.copy(city["demand"], tmp_path / "van-KX07ABC.csv"), tmp_path / "out"
    found = roadweave.landuse(**city | {"demand": demand}, output=folder / "map.tif", method="pixelwise")
    assert b"zone-labels.csv" in (folder / "map.tif").read_bytes()
    assert not [path for path in folder.iterdir() if b"KX07ABC" in path.read_bytes()]
    assert demand in found.inputs


def test_another_command_does_not_replace_a_map(result, town_image):
    with pytest.raises(roadweave.OutputError, match="--overwrite"):
        roadweave.extract(town_image, probability=result[1] / "map.tif")
