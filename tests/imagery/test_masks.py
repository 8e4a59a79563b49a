import numpy as np
import pytest
from drawing import draw, kinds, line, write_raster

import roadweave

ROAD = draw(line((0, 200), (400, 200)))
OTHER = draw(line((100, 0), (100, 150)))
RAMP = np.linspace(0, 0.2, 400)[:, None] * (ROAD == 0) + 0.9 * ROAD


@pytest.mark.parametrize(
    ("values", "profile", "options"),
    [
        (ROAD.astype("uint8"), {}, {}),
        (ROAD.astype("uint8"), {"nbits": 1}, {}),
        (ROAD.astype("int64") * 7, {}, {}),
        (ROAD.astype("uint8") * 255, {"nodata": 0}, {}),
        (np.where(ROAD, 1, -9999).astype("int16"), {"nodata": -9999}, {}),
        (np.where(ROAD, 1, np.nan).astype("float32"), {"nodata": np.nan}, {}),
        (ROAD.astype("uint8") * 255, {"compress": "jpeg"}, {}),
        (np.array([0 * ROAD, 0 * ROAD, 255 * ROAD], "uint8"), {}, {}),
        (RAMP, {}, {}),
        ((255 * RAMP).astype("uint8"), {}, {}),
        ((100 * RAMP).astype("uint8"), {}, {"max_value": 100}),
        ((3 * ROAD + 5 * OTHER).astype("uint8"), {}, {"road_value": 3}),
        ((255 - 255 * ROAD).astype("uint8"), {}, {"road_value": 0}),
    ],
)
def test_every_usual_coding_gives_the_one_road(tmp_path, values, profile, options):
    network = roadweave.vectorize(write_raster(tmp_path / "mask.tif", values, **profile), **options)
    assert kinds(network) == {"boundary": 2}
    assert network.length_km == pytest.approx(0.4, rel=0.01)
    assert network.coverage.area.sum() == pytest.approx(400**2)


@pytest.mark.parametrize(
    "values",
    [
        (3 * ROAD + 5 * OTHER).astype("uint8"),
        (255 * ROAD + 128 * OTHER).astype("uint8"),
        (100 * RAMP).astype("uint8"),
        20 * RAMP - 10,
        (255 - 255 * ROAD).astype("uint8"),
    ],
    ids=["classes", "grey classes", "percent", "logits", "inverted"],
)
def test_ambiguous_coding_is_refused_with_the_option_that_settles_it(tmp_path, values):
    with pytest.raises(roadweave.InputError, match=r"mask\.tif.*--road-value"):
        roadweave.vectorize(write_raster(tmp_path / "mask.tif", values))
