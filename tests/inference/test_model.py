import json
import shutil

import pytest

import roadweave
from roadweave.inference.model import hash_files


@pytest.mark.parametrize("kind", ["segmenter", "change"])
def test_shipped_model_is_small_whole_and_names_no_path(kind):
    model = roadweave.Model.open(kind=kind)
    files = list(model.folder.iterdir())
    assert sum(path.stat().st_size for path in files) < 25e6
    assert model.manifest.sha256 == hash_files(model.folder)
    assert not any(b"site-packages" in path.read_bytes() or b".py" + b'", line' in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"calibration": {"imagery": {"mean": 1}}}, "damaged"),
        ({"halo_px": 7}, "damaged"),
        ({"pixel_size_m": "1"}, "damaged"),
        ({"graphs": {"road": {"float": "gone.onnx"}}}, "lacks a graph"),
        ({"graphs": {"road": {"float": "weights.safetensors"}}}, "not a readable ONNX graph"),
    ],
)
def test_damaged_or_later_model_is_refused(town_image, tmp_path, change, message):
    manifest = shutil.copytree(roadweave.Model.open().folder, tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(roadweave.InputError, match=message):
        roadweave.extract(town_image, model=tmp_path / "model")
