"""A run's losses, as a table and a picture."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from roadweave.viewer.themes import BLUE, VERMILION

COLUMNS = ("minutes", "crops", "training_loss", "held_out_loss")


def write_curves(rows: Sequence[Sequence[float | None]], title: str, folder: Path) -> None:
    """Write losses.csv and losses.png."""
    table = pd.DataFrame(rows, columns=COLUMNS, dtype=float).astype({"crops": int})
    table.round(4).to_csv(folder / "losses.csv", index=False)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for column, colour, marker in (("training_loss", BLUE, "."), ("held_out_loss", VERMILION, "o")):
        known = table.dropna(subset=column)
        axes.plot(known.minutes, known[column], color=colour, marker=marker, label=column.replace("_", " "))
    axes.set(xlabel="minutes", ylabel="loss", title=title, xlim=(0, None))
    axes.legend()
    figure.savefig(folder / "losses.png", dpi=120, metadata={"Software": None})
