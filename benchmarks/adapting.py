"""Fine-tune on half of a map, and score the other half: python benchmarks/adapting.py FOLDER.

FOLDER is the one that travel.py wrote. Its busiest Massachusetts tile is recoloured, and the map is moved 5 m.
"""

import argparse
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely

import roadweave

SHIFT_M = (4, -3)


def write_recoloured(source: Path, target: Path) -> None:
    """Dark roads on red ground: the bands are swapped, and the brightest tones are folded back down."""
    with rasterio.open(source) as file, rasterio.open(target, "w", **file.profile) as copy:
        tones = file.read([2, 3, 1]) / 255
        copy.write((255 * np.sin(tones * np.reshape([2.6, 2.9, 2.3], (3, 1, 1))) ** 2).astype(np.uint8))
        copy.write_mask(file.dataset_mask())


def main(folder: Path, minutes: float, model: str, *, scattered: bool) -> None:
    """Print the withheld half's scores before and after."""
    scene = max(
        (folder / "massachusetts").iterdir(), key=lambda scene: roadweave.read_map(scene / "truth.gpkg").length_km
    )
    truth = roadweave.RoadNetwork.read(scene / "truth.gpkg").edges
    middle_y = truth.centroid.y.median()
    given = truth[truth.centroid.y > middle_y]
    west, south, east, _ = truth.total_bounds
    with tempfile.TemporaryDirectory() as scratch:
        image = Path(scratch, "recoloured.tif")
        write_recoloured(scene / "image.tif", image)
        roads = (given.sample(frac=0.5, random_state=0) if scattered else given).translate(*SHIFT_M)
        adapted = roadweave.train(image, Path(scratch, "model"), roads=roads, start_from=model, minutes=minutes)
        print(adapted.summary())
        withheld = gpd.GeoSeries([shapely.box(west, south, east, middle_y)], crs=truth.crs)
        for name, chosen in (("before", model), ("after", adapted)):
            graph = roadweave.score(roadweave.extract(image, model=chosen), truth, area=withheld).graph
            assert graph is not None
            print(f"{name}: TOPO F1 {graph.topo_f1:.3f}, APLS {graph.apls_spacenet:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--model", default="default")
    parser.add_argument("--scattered", action="store_true", help="also drop half of the given roads, at random")
    main(**vars(parser.parse_args()))
