"""`train`: labelled imagery in, a model folder out."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from roadweave.errors import InputError, MissingExtraError, require_between, require_choice
from roadweave.inference.model import Model, is_replaceable
from roadweave.outputs import StrPath, check_target

if TYPE_CHECKING:
    from torch import nn

    from roadweave.maps.reading import MapSource
    from roadweave.traces.files import TraceSource

TRAINING_MODULES = ("torch", "timm", "safetensors", "onnx", "onnxscript", "matplotlib", "segmentation_models_pytorch")
MODEL_PIXEL_SIZE_M = 1.0
# For each preset: its trace maps and sources, where there are traces. `learning/presets.py` holds the rest.
PRESET_TRACES = {
    "default": (None, None),
    "tr2rm": ("tr2rm-driving", "both"),
    "tr2rm-walking": ("tr2rm-walking", "both"),
    "unet": (None, None),
}


def _paths(named: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(path) for path in ([named] if isinstance(named, str | os.PathLike) else named)]


def train(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    roads: "MapSource | None" = None,
    gps: "TraceSource | None" = None,
    columns: Mapping[str, str | int | None] | None = None,
    gps_crs: str | None = None,
    gps_roads: "MapSource | None" = None,
    simulate_traces: bool = False,
    trace_maps: str | None = None,
    sources: str | None = None,
    arch: "str | nn.Module | None" = None,
    preset: str = "default",
    start_from: StrPath | Model | None = None,
    minutes: float = 10,
    pixel_size_m: float | None = None,
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    layouts: StrPath | None = None,
    surfaces: StrPath | Sequence[StrPath] = (),
    hold_out: str | Sequence[str] = (),
    shares: Sequence[float] | None = None,
    rate: float | None = None,
    terms: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Model:
    """Train a segmenter on folders that each hold `images/` and `masks/`, or on imagery and road lines.

    A tenth of each folder's tiles is held out for validation. An interrupted run leaves
    `OUTPUT.checkpoint`, and the same call goes on from it.

    Args:
        data: One folder or several. An image and its mask share a name. With `roads`: images or folders of them.
        output: The model folder to write.
        roads: Road lines in any vector or OSM file, to learn from in place of masks.
        gps: Traces over the images, so that the model also learns to map from traces.
        columns: Their columns, as in `extract`.
        gps_crs: Their CRS, as in `extract`.
        gps_roads: The map that `gps` drove on. The traces are then matched to it, and learned from without imagery.
        simulate_traces: Learn from traces simulated on the labelled roads and on `layouts`.
        trace_maps: "relative", "tr2rm", or that with a speed limit as "tr2rm-driving" or "tr2rm-walking";
            by default those of `start_from`, or else "relative".
        sources: With traces: "both" learns only to fuse, and "traces" only to map from traces. By default it learns
            those and imagery alone.
        arch: The network's name; by default that of `start_from`, or else the shipped model's. Or a module of your
            own, from (batch, 3, rows, columns), or 6 channels with traces, to road logits as (batch, 1, rows, columns).
        preset: A paper's loss, optimiser and augmentation: "tr2rm", "tr2rm-walking" or "unet". TR2RM's also choose its
            trace maps with their speed limit, and `sources="both"`.
        start_from: A model folder to fine-tune, or "default".
        minutes: Time spent training, without reading and export.
        pixel_size_m: The ground size of a pixel, for images that have no georeference.
        bands: The numbers of the red, green and blue bands, from 1.
        crs: The CRS of images that have a world file but no CRS.
        layouts: A folder of road masks that adds simulated landscapes to the crops, and lends them and the simulated
            traces its roads.
        surfaces: Those folders of `data` whose masks cover the roads' true surfaces, so that widths can be learned.
        hold_out: The images to validate on, by name, with * for any text.
        shares: Each folder's share of the crops; by default it follows their area and amount of road.
        rate: The peak learning rate; by default 0.002, or 0.0005 when fine-tuning.
        terms: The data's makers and licence, to record in `model.json`.
        seed: Seeds the initial weights and the crops.
        overwrite: Write into a folder that holds more than a roadweave model, and discard another run's checkpoint.
    """
    folders = _paths(data)
    if not folders:
        raise InputError("No training data was given; name a folder that holds images/ and masks/.")
    require_between("--minutes", minutes, 0.001, 100_000)
    require_between("--rate", rate if rate is not None else 1e-3, 1e-6, 0.1)
    resolved = {folder.resolve(): folder for folder in folders if roads is None}
    for folder in _paths(surfaces):
        if folder.resolve() not in resolved:
            raise InputError(f"--surfaces {folder} is not one of the folders of masks to train on; name one of them.")
    require_between("--seed", seed, 0, 2**32)
    if shares is not None and (len(shares) != len(folders) or not all(0 < share < 1e9 for share in shares)):
        raise InputError(
            f"--shares does not fit the data; give {len(folders)} positive number(s), one for each folder."
        )
    require_choice("--preset", preset, tuple(PRESET_TRACES))
    require_choice("--sources", sources or "both", ("both", "traces"))
    if (trace_maps or sources) and gps is None and not simulate_traces:
        option = "--trace-maps" if trace_maps else "--sources"
        raise InputError(f"{option} has no traces to draw; add --gps or --simulate-traces.")
    trace_maps, sources = trace_maps or PRESET_TRACES[preset][0], sources or PRESET_TRACES[preset][1]
    if gps_roads is not None and (gps is None or not simulate_traces):
        raise InputError("--gps-roads teaches mapping from traces alone; add --gps, and --simulate-traces for fusion.")
    start = None if start_from is None else Model.open(start_from)

    from roadweave.traces.feature_sets import choose_feature_set
    from roadweave.traces.files import find_files

    features = choose_feature_set(trace_maps, start) if gps is not None or simulate_traces else None
    files = [] if gps is None else find_files(gps)
    layout_folder = None if layouts is None else Path(layouts)
    inputs = [path for path in (*folders, layout_folder, start.folder if start else None) if path]
    inputs += [folder / part for folder in folders for part in ("images", "masks")]
    inputs += [Path(source) for source in (roads, gps_roads) if isinstance(source, str | os.PathLike)]
    inputs += [file for file in files if isinstance(file, Path)]
    check_target(Path(output), is_ours=is_replaceable, overwrite=overwrite, inputs=inputs, folder=True)
    if missing := [name for name in TRAINING_MODULES if not find_spec(name)]:
        raise MissingExtraError(f"Training needs {missing[0]}; install roadweave with its extra, as in '.[train]'.")

    from roadweave.learning.plan import Plan, TracePlan
    from roadweave.learning.run import run
    from roadweave.learning.tiles import Reading
    from roadweave.maps.reading import read_map

    reading = Reading(start.manifest.pixel_size_m if start else MODEL_PIXEL_SIZE_M, pixel_size_m, bands, crs)
    lines, driven = (None if source is None else read_map(source) for source in (roads, gps_roads))
    traces = TracePlan(features, simulate_traces, files, columns, gps_crs, driven, sources) if features else None
    return run(
        Plan(
            folders,
            Path(output),
            arch,
            preset,
            start,
            minutes,
            reading,
            lines,
            layout_folder,
            [resolved[folder.resolve()] for folder in _paths(surfaces)],
            [hold_out] if isinstance(hold_out, str) else hold_out,
            rate,
            shares,
            terms,
            seed,
            overwrite,
            traces,
        )
    )
