"""A model folder: ONNX graphs, weights for fine-tuning, and `model.json`."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from roadweave.errors import InputError
from roadweave.inference.channels import CHANNELS, STRIDE_PX
from roadweave.inference.covers import CHANGE_CHANNELS
from roadweave.outputs import StrPath

FORMAT_VERSION = 1
MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
SHIPPED = Path(__file__).parents[1] / "models"
# For each kind of model: its shipped folder, the role of its graphs, and its input channels.
KINDS = {"segmenter": ("default", "road", CHANNELS), "change": ("change", "change", CHANGE_CHANNELS)}
NORMALISATION = (
    "bytes in (batch, rows, columns, channels); the graph subtracts ImageNet's mean and divides by its spread"
)

Sources = Literal["imagery", "both", "traces"]
SOURCES: tuple[Sources, ...] = get_args(Sources)
# The evidence that an edge's confidence is a weighted sum of; `network/confidence.py` defines it.
EVIDENCE = ("constant", "mean", "weakest", "length", "dead_end")
OPTIONAL_FIELDS: dict[str, Any] = {"calibration": {}, "window_px": None, "sources": list(SOURCES)}


@dataclass(frozen=True)
class Manifest:
    """The contents of `model.json`; docs/formats.md describes each field."""

    architecture: str
    pixel_size_m: float
    halo_px: int
    thresholds: dict[str, float]
    graphs: dict[str, dict[str, str]]
    training: dict[str, Any]
    sha256: dict[str, str]
    release: str
    format_version: int = FORMAT_VERSION
    kind: str = "segmenter"
    input_channels: list[str] = field(default_factory=lambda: list(CHANNELS))
    outputs: list[str] = field(default_factory=lambda: ["road"])
    normalisation: str = NORMALISATION
    trace_feature_version: int | None = None
    # Sources that it lacks are uncalibrated.
    calibration: dict[Sources, dict[str, float]] = field(default_factory=dict)
    # The side of the windows that it must be run on, if its results depend on them.
    window_px: int | None = None
    # What it has learned to map from. Those with traces count only if it has a `trace_feature_version`.
    sources: list[Sources] = field(default_factory=lambda: list(SOURCES))

    def write(self, folder: Path) -> None:
        """Save as `model.json`."""
        (folder / MANIFEST).write_text(json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n", "utf-8")


@dataclass(frozen=True)
class Model:
    """A model folder that has been checked."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, source: "StrPath | Model" = "default", kind: str = "segmenter") -> "Model":
        """Open a folder, or the shipped model of a kind by the name `default`."""
        if isinstance(source, Model):
            return source
        shipped, role, channels = KINDS[kind]
        folder = SHIPPED / shipped if source == "default" else Path(source)
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} holds no {MANIFEST}; name a folder that `roadweave train` wrote.")
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a newer release; upgrade roadweave.")
            if fields["kind"] in KINDS.keys() - {kind}:
                raise InputError(f"{folder} is a {fields['kind']} model, not a {kind} model; name another folder.")
            known = {name: (OPTIONAL_FIELDS | fields)[name] for name in Manifest.__annotations__}
            manifest = replace(Manifest(**known), halo_px=int(known["halo_px"]))
            files = [manifest.graphs[role]["float"], *manifest.graphs[role].values()]
            usable = (
                0.05 <= manifest.pixel_size_m <= 10
                and manifest.halo_px in range(0, 2049, STRIDE_PX)
                and manifest.window_px in (None, *range(STRIDE_PX, 8193, STRIDE_PX))
                and {*manifest.sources} & {*SOURCES}
                and (kind != "segmenter" or 0 < manifest.thresholds["road"] < 1)
                and (manifest.trace_feature_version is None or 0 < manifest.thresholds["road_from_traces"] < 1)
                and all(
                    abs(weights[name]) < 1000 for weights in dict(manifest.calibration).values() for name in EVIDENCE
                )
                and manifest.kind == kind
                and tuple(manifest.input_channels) == channels
                and all((folder / name).is_file() for name in files)
            )
        except (ValueError, KeyError, TypeError, OverflowError):
            usable = False
        if not usable:
            raise InputError(f"{folder} has a damaged {MANIFEST} or lacks a graph; copy the whole folder again.")
        return cls(folder, manifest)

    @property
    def name(self) -> str:
        """The folder's name alone."""
        return self.folder.resolve().name

    @property
    def graphs(self) -> dict[str, Path]:
        """Its graph's files by precision."""
        role = KINDS[self.manifest.kind][1]
        return {precision: self.folder / name for precision, name in self.manifest.graphs[role].items()}

    def require_sources(self, sources: Sources) -> None:
        """Refuse inputs that it has not learned to map from. `feature_set_of` refuses traces that it cannot take."""
        known = self.manifest.sources
        if sources in known or known == ["imagery"]:
            return
        if "traces" in known:
            raise InputError(f"{self.folder} was trained on traces alone; give it --gps and no imagery.")
        raise InputError(f"{self.folder} was trained only on imagery with traces; give it both, the traces with --gps.")

    def summary(self) -> str:
        """Training time and held-out scores, in a line."""
        training = self.manifest.training
        line = f"{training['minutes']:g} minutes, held-out pixel F1 {describe_scores(training['pixel_f1']['float'])}"
        before, after = training["pixel_f1_before"], training["pixel_f1"]["float"]
        if not before:
            return line
        line = f"{line} (before fine-tuning: {describe_scores(before)})"
        worse = [folder for folder, f1 in before.items() if round(after.get(folder, 0), 3) < round(f1, 3)]
        return f"{line}. It is worse than the starting model on {', '.join(worse)}." if worse else line


def describe_scores(scores: dict[str, float]) -> str:
    """Each folder's score, as part of a sentence."""
    return ", ".join(f"{f1:.3f} on {folder}" for folder, f1 in scores.items()) or "unknown (no road was held out)"


def hash_files(folder: Path) -> dict[str, str]:
    """The SHA-256 of everything in a model folder but its manifest."""
    paths = [path for path in sorted(folder.iterdir()) if path.name != MANIFEST]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "" for path in paths}


def own_files(folder: Path) -> set[str]:
    """The files of the model in a folder that are as `train` wrote them; none if there is no model."""
    try:
        return {name for name, _ in Model.open(folder).manifest.sha256.items() & hash_files(folder).items()}
    except InputError:
        return set()


def is_replaceable(folder: Path) -> bool:
    """Whether a folder is empty, or holds just what `train` wrote."""
    try:
        return not any(folder.iterdir()) or Model.open(folder).manifest.sha256 == hash_files(folder)
    except InputError:
        return False
