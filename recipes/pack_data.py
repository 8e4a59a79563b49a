"""Copy what train_default.py reads into a smaller folder: python recipes/pack_data.py DATA PACK.

The images are recompressed as WebP, for carrying to a machine with a GPU. Give PACK to the recipe as its DATA.
"""

import argparse
import shutil
import warnings
from pathlib import Path

import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning

WEBP_QUALITY = 50


def pack(data: Path, output: Path) -> None:
    """Write a new folder."""
    shutil.copytree(
        data / "train", output / "train", ignore=shutil.ignore_patterns("images"), copy_function=shutil.copyfile
    )
    shutil.copytree(
        data / "gps/athens_large",
        output / "gps/athens_large",
        ignore=shutil.ignore_patterns("peers"),
        copy_function=shutil.copyfile,
    )
    for folder in output.rglob("*/"):
        folder.chmod(0o755)  # the source may be read-only
    for image in sorted(data.glob("train/*/images/*")):
        target = (output / image.relative_to(data)).with_suffix(".tif")
        target.parent.mkdir(exist_ok=True)
        rasterio.shutil.copy(image, target, "GTiff", compress="webp", webp_level=WEBP_QUALITY, tiled=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        pack(**vars(parser.parse_args()))
