"""What `score` returns."""

from dataclasses import asdict, dataclass, field, fields
from statistics import fmean
from typing import Any, Self


def harmonic_mean(a: float, b: float) -> float:
    """Zero if either value is."""
    return 2 * a * b / (a + b) if a and b else 0.0


def _figure(protocol: str, name: str) -> Any:
    return field(default=0.0, metadata={"protocol": protocol, "name": name})


@dataclass(frozen=True)
class Figures:
    """Shares from 0 to 1. None means that the metric has nothing to judge; the defaults are a failed tile's."""

    @classmethod
    def mean(cls, tiles: list[Self]) -> Self:
        """Each figure's mean over the tiles that have it."""
        columns = {one.name: [getattr(tile, one.name) for tile in tiles] for one in fields(cls)}
        known = {name: [value for value in column if value is not None] for name, column in columns.items()}
        return cls(**{name: fmean(values) if values else None for name, values in known.items()})


@dataclass(frozen=True)
class GraphFigures(Figures):
    """Scores of lines; docs/score.md defines them."""

    apls_spacenet: float | None = _figure("APLS, SpaceNet", "harmonic mean")
    apls_spacenet_truth_to_predicted: float | None = _figure("APLS, SpaceNet", "truth onto predicted")
    apls_spacenet_predicted_to_truth: float | None = _figure("APLS, SpaceNet", "predicted onto truth")
    apls_sat2graph: float | None = _figure("APLS, Sat2Graph", "arithmetic mean")
    apls_sat2graph_truth_to_predicted: float | None = _figure("APLS, Sat2Graph", "truth onto predicted")
    apls_sat2graph_predicted_to_truth: float | None = _figure("APLS, Sat2Graph", "predicted onto truth")
    topo_precision: float = _figure("TOPO, Sat2Graph", "precision")
    topo_recall: float = _figure("TOPO, Sat2Graph", "recall")
    topo_f1: float = _figure("TOPO, Sat2Graph", "F1")
    geometric_correctness: float = _figure("Geometric, TR2RM", "correctness")
    geometric_completeness: float = _figure("Geometric, TR2RM", "completeness")
    topological_correctness: float | None = _figure("Topological, TR2RM", "correctness")
    true_junctions_found: float | None = _figure("Topological, TR2RM", "true junctions found")
    vertex_precision: float = _figure("Vertices, RoadTracer", "precision")
    vertex_recall: float = _figure("Vertices, RoadTracer", "recall")


@dataclass(frozen=True)
class PixelFigures(Figures):
    """Scores of two rasters."""

    pixel_accuracy: float = _figure("Pixels", "accuracy")
    pixel_precision: float = _figure("Pixels", "precision")
    pixel_recall: float = _figure("Pixels", "recall")
    pixel_f1: float = _figure("Pixels", "F1")
    pixel_iou: float = _figure("Pixels", "road IoU")
    relaxed_precision: float = _figure("Pixels, within 3", "precision")
    relaxed_recall: float = _figure("Pixels, within 3", "recall")


@dataclass(frozen=True)
class Score:
    """The figures for a pair of files, or for two folders their mean, with a score for each tile.

    Attributes:
        graph: None for rasters that have neither a georeference nor a pixel size.
        pixels: None unless both sides are rasters.
        sampled: The metrics that were estimated from a fixed sample.
        tiles: For folders, each tile's score by name.
        problem: Why a tile was given zeros.
    """

    graph: GraphFigures | None = None
    pixels: PixelFigures | None = None
    sampled: tuple[str, ...] = ()
    tiles: dict[str, "Score"] = field(default_factory=dict)
    problem: str | None = None

    @property
    def figures(self) -> list[Figures]:
        """The groups of figures that were measured."""
        return [group for group in (self.graph, self.pixels) if group]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: every figure at the top level."""
        flat = {name: value for group in self.figures for name, value in asdict(group).items()}
        tiles = {name: tile.to_dict() for name, tile in self.tiles.items()}
        return flat | {"sampled": list(self.sampled), "problem": self.problem} | ({"tiles": tiles} if tiles else {})
