"""A score as plain text."""

from collections.abc import Sequence
from dataclasses import fields

from roadweave.metrics.results import Score

TILE_COLUMNS = ("apls_spacenet", "apls_sat2graph", "topo_f1", "pixel_f1", "pixel_iou")


def score_table(score: Score) -> str:
    """A row for each tile, if there are any, and then every figure under its protocol."""
    rows = [("Protocol", "Figure", f"Mean of {len(score.tiles)} tiles" if score.tiles else "Value")]
    for group in score.figures:
        rows += [
            (one.metadata["protocol"], one.metadata["name"], _share(getattr(group, one.name))) for one in fields(group)
        ]
    if not score.tiles:
        return _aligned(rows)
    columns = [name for name in TILE_COLUMNS if name in score.to_dict()]
    tiles = [
        (name, *(_share(tile.to_dict().get(column)) for column in columns), tile.problem or "")
        for name, tile in score.tiles.items()
    ]
    return _aligned([("Tile", *columns, ""), *tiles]) + "\n\n" + _aligned(rows)


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
