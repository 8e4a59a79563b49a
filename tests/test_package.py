import os
import subprocess
import sys
import zipfile
from pathlib import Path


def test_wheel_holds_the_model_and_type_hints_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site/roadweave/py.typed").exists()
    script = "import roadweave; print(roadweave.Model.open().folder); print(roadweave.demo().part_count)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert printed.splitlines() == [str(tmp_path / "site/roadweave/models/default"), "1"]
