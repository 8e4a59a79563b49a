"""How well a map agrees with labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.land.legend import NO_CLASS, Classes, Legend


@dataclass(frozen=True, eq=False)
class Accuracy:
    """From counts whose rows are the true classes and whose columns are the mapped ones."""

    confusion: pd.DataFrame

    @classmethod
    def of(cls, counts: NDArray[np.integer], names: Sequence[str]) -> "Accuracy":
        """Less the classes that are neither true nor mapped anywhere."""
        occurs = counts.any(0) | counts.any(1)
        return cls(
            pd.DataFrame(counts, pd.Index(names, name="true"), pd.Index(names, name="mapped")).loc[occurs, occurs]
        )

    @property
    def producers(self) -> pd.Series:
        """The share of each true class that was found."""
        return np.diag(self.confusion) / self.confusion.sum(axis=1)

    @property
    def users(self) -> pd.Series:
        """The share of each mapped class that is right."""
        return np.diag(self.confusion) / self.confusion.sum(axis=0)

    @property
    def overall(self) -> float:
        """The share that is right."""
        return float(np.trace(self.confusion) / self.confusion.to_numpy().sum())

    @property
    def average(self) -> float:
        """The mean of the producer's accuracies."""
        return float(self.producers.mean())

    @property
    def kappa(self) -> float:
        """Cohen's; NaN where there is only one class."""
        shares = self.confusion / self.confusion.to_numpy().sum()
        chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        return (self.overall - chance) / (1 - chance) if chance < 1 else np.nan

    def table(self) -> str:
        """The matrix with every figure, as plain text."""
        cells = self.confusion.map("{:,}".format).rename_axis(index=None, columns="true \\ mapped")
        cells["producer's"] = self.producers.map("{:.3f}".format)
        cells.loc["user's"] = [*self.users.map("{:.3f}".format), ""]
        figures = f"overall {self.overall:.3f}, average {self.average:.3f}, kappa {self.kappa:.3f}"
        return f"{cells.replace('nan', 'n/a').to_string()}\n{figures}"


def as_specific_as(truth: Classes, mapped: Classes, legend: Legend) -> Classes:
    """Where the truth is only that ground is urban, any use is right."""
    return np.where((truth == legend.urban) & (mapped < len(legend.uses)), np.int8(legend.urban), mapped)


def confusion(truth: Classes, mapped: Classes, legend: Legend) -> NDArray[np.intp]:
    """Over the pixels that have both."""
    both, count = (truth != NO_CLASS) & (mapped != NO_CLASS), len(legend.names)
    pairs = truth[both].astype(int) * count + as_specific_as(truth[both], mapped[both], legend)
    return np.bincount(pairs, minlength=count**2).reshape(count, count)
