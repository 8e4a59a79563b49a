"""`score`: a predicted network or mask against the truth, in the field's metrics."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from roadweave.errors import InputError, OutputError
from roadweave.formats.by_suffix import check_network_target
from roadweave.geo.area import Area, AreaSource, read_area
from roadweave.geo.crs import WGS84
from roadweave.maps.reading import MapSource, name_of, read_map
from roadweave.metrics.folders import is_raster, pair_tiles
from roadweave.metrics.graph import Comparison
from roadweave.metrics.results import GraphFigures, PixelFigures, Score
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath
from roadweave.work import progress_bar

if TYPE_CHECKING:
    from rasterio.io import DatasetReaderBase

log = logging.getLogger(__name__)

Scorable: TypeAlias = "MapSource | DatasetReaderBase"


def score(
    predicted: Scorable,
    truth: Scorable,
    *,
    area: "AreaSource | None" = None,
    pixel_size_m: float | None = None,
    differences: StrPath | None = None,
    overwrite: bool = False,
) -> Score:
    """Score roads against the truth. Direction of travel is ignored, and an empty prediction scores 0.

    A mask is vectorised without repair, and two masks also get pixel metrics. In two folders, files are matched by
    name; a true tile that is empty, unreadable or has no prediction counts as 0 in the mean.

    Args:
        predicted: Lines in any vector or OSM file, a mask, a folder of them, or a network, table or dataset.
        truth: The same.
        area: Polygons to clip both to. Their outline is also the tile's edge for Sat2Graph's APLS.
        pixel_size_m: The ground size of a pixel, for masks that have no georeference.
        differences: Where to write matched, missed and spurious stretches: `.gpkg`, `.geojson` or `.parquet`.
        overwrite: Replace a `differences` file that holds more than roadweave's own work.
    """
    outline = None if area is None else read_area(area)
    paths = [Path(source) for source in (predicted, truth) if isinstance(source, str | os.PathLike)]
    folders = [path for path in paths if path.is_dir() and path.suffix.lower() != ".gdb"]
    if len(folders) == 1:
        raise InputError(f"{folders[0]} is a folder but the other side is not; give two files or two folders.")
    tiles = pair_tiles(*folders) if folders else {}
    if differences is not None:
        inputs = [
            *paths,
            *(path for pair in tiles.values() for path in pair if path),
            outline.path if outline else None,
        ]
        check_network_target(Path(differences), has_crs=True, overwrite=overwrite, inputs=filter(None, inputs))
    stretches: list[RoadNetwork] | None = None if differences is None else []
    if folders:
        result = _score_tiles(tiles, outline, pixel_size_m, stretches)
    else:
        result = _score_pair(predicted, truth, outline, pixel_size_m, stretches)
    if differences is not None:
        _merged(stretches or [], Path(differences)).write(differences, overwrite=overwrite)
    if result.sampled:
        log.info(
            "Estimated from a sample with a fixed seed, since all pairs are too many: %s.", ", ".join(result.sampled)
        )
    return result


def _score_pair(
    predicted: Scorable,
    truth: Scorable,
    area: Area | None,
    pixel_size_m: float | None,
    stretches: list[RoadNetwork] | None,
) -> Score:
    names = name_of(predicted, "The prediction"), name_of(truth, "The truth")
    pixels = None
    if is_raster(predicted) or is_raster(truth):
        from roadweave.metrics.rasters import read_with_rasters  # GDAL's raster side is slow to import

        networks, pixels = read_with_rasters(predicted, truth, area, pixel_size_m)
        if networks is None:
            return Score(pixels=pixels)
    else:
        networks = read_map(predicted), read_map(truth)
    comparison = Comparison.of(*networks, names, area)
    if stretches is not None:
        part = comparison.differences()
        part = replace(part, edges=part.edges.assign(tile=names[1]))
        stretches.append(part.to_crs(networks[1].crs) if part.crs else part)
    return replace(comparison.score(), pixels=pixels)


def _score_tiles(
    pairs: dict[str, tuple[Path | None, Path]],
    area: Area | None,
    pixel_size_m: float | None,
    stretches: list[RoadNetwork] | None,
) -> Score:
    tiles = {}
    with progress_bar("Scoring tiles", len(pairs)) as bar:
        for name, (predicted, truth) in pairs.items():
            try:
                if predicted is None:
                    raise InputError(f"{truth.name} has no prediction of the same name.")
                tiles[name] = _score_pair(predicted, truth, area, pixel_size_m, stretches)
            except InputError as error:
                tiles[name] = Score(problem=str(error))
            bar.update()
    scored = [tile for tile in tiles.values() if not tile.problem]
    if not scored:
        raise InputError(f"No tile could be scored: {next(iter(tiles.values())).problem}")
    zeros = Score(
        GraphFigures() if any(tile.graph for tile in scored) else None,
        PixelFigures() if any(tile.pixels for tile in scored) else None,
    )
    tiles = {name: replace(zeros, problem=tile.problem) if tile.problem else tile for name, tile in tiles.items()}
    return Score(
        zeros.graph and GraphFigures.mean([tile.graph for tile in tiles.values() if tile.graph]),
        zeros.pixels and PixelFigures.mean([tile.pixels for tile in tiles.values() if tile.pixels]),
        tuple(sorted({name for tile in scored for name in tile.sampled})),
        tiles,
    )


def _merged(parts: list[RoadNetwork], path: Path) -> RoadNetwork:
    if not parts or (len(parts) > 1 and not all(part.crs for part in parts)):
        raise OutputError(
            f"{path} needs tiles with a georeference, or one pair with --pixel-size; leave out --differences."
        )
    shared = all(part.crs == parts[0].crs for part in parts)
    return RoadNetwork.concat(parts if shared else [part.to_crs(WGS84) for part in parts])
