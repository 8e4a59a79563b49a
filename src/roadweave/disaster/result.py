"""What `damage` returns, and its files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd

from roadweave.disaster.stretches import Status
from roadweave.errors import InputError, OutputError
from roadweave.formats import geopackage, summary_csv
from roadweave.formats.by_suffix import check_network_target, write_network
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged

CLASSES = ("newly_isolated", "uncertain", "detour", "unchanged", "already_isolated")
# The types of our own columns that hold nulls, which a GeoPackage does not give back.
PLACE_COLUMNS = {"access": "string", "far_from_road": "boolean", "group": "Int64", "repair_rank": "Int64"}
SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Damage:
    """A network whose edges have a `status`, and what that means for some places; docs/damage.md has the columns.

    Attributes:
        network: The roads, split where their status changes.
        places: The user's places with their distances and `access`; None if none were given.
        repairs: The cuts to reopen, a row for each step.
        pairs: Whether each two places still connect; None if there are hubs, or over 100 places.
    """

    network: RoadNetwork
    places: gpd.GeoDataFrame | None = None
    repairs: gpd.GeoDataFrame | None = None
    pairs: pd.DataFrame | None = None

    @classmethod
    def read(cls, path: StrPath) -> "Damage":
        """Read a file that `damage` wrote."""
        network = RoadNetwork.read(path)
        if "status" not in network.edges:
            raise InputError(f"{path} has no status on its edges; name a file that `roadweave damage` wrote.")
        tables = geopackage.read_tables(Path(path)) if Path(path).suffix.lower() == ".gpkg" else {}
        if "places" in tables:
            tables["places"] = tables["places"].astype(PLACE_COLUMNS)
        return cls(network, **tables)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the layers, and beside them the summary as `NAME-summary.csv`."""
        path, tables = Path(path), {name: getattr(self, name) for name in ("places", "repairs", "pairs")}
        check_targets(path, self.network.crs is not None, self.places is not None, overwrite)
        with staged(summary_path(path)) as draft:
            summary_csv.write(self.summary_table(), draft)
            tables = {name: table for name, table in tables.items() if table is not None}
            write_network(self.network, path, overwrite=overwrite, tables=tables)

    @property
    def km(self) -> dict[str, float]:
        """The length of road with each status."""
        return self.network.km_by("status", Status.__members__)

    @property
    def place_counts(self) -> dict[str, int]:
        """The places of each `access` class. Those `far_from_road` are counted apart from the `already_isolated`."""
        if self.places is None:
            return {}
        access = self.places.access.mask(self.places.far_from_road.fillna(False), "far_from_road").fillna(
            "not_measured"
        )
        return {name: int((access == name).sum()) for name in (*CLASSES, "far_from_road", "not_measured")}

    def summary_table(self) -> pd.DataFrame:
        """The totals, and a row for each place that is or may be newly isolated, as `measure`, `value` and `place`."""
        rows = [(f"{status}_km", round(km, 3), "") for status, km in self.km.items()]
        rows += [(f"places_{name}", count, "") for name, count in self.place_counts.items()]
        if self.repairs is not None and self.repairs.population.notna().any():
            rows.append(("population_newly_isolated", round(self.repairs.population.sum(), 3), ""))
        rows += [(name, 1, label) for name in CLASSES[:2] for label in self._named(name)]
        return pd.DataFrame(rows, columns=["measure", "value", "place"], dtype=object)

    def summary(self) -> str:
        """Kilometres, isolated places and the first repairs, in a few lines."""
        lines = [", ".join(f"{km:,.2f} km {status}" for status, km in self.km.items())]
        if counts := _counted(self.place_counts):
            lines.append(f"Places: {counts}")
        for name in CLASSES[:2]:
            if labels := self._named(name):
                lines.append(f"{name.replace('_', ' ').capitalize()}: {_some(labels)}")
        if self.pairs is not None and len(self.pairs):
            connected = self.pairs.access.replace(dict.fromkeys(("detour", "unchanged"), "still_connected"))
            lines.append(f"Pairs of places: {_counted(connected.value_counts().to_dict())}")
        for step in () if self.repairs is None else self.repairs.head(SHOWN).itertuples():
            people = "" if pd.isna(step.population) else f", {step.population:,.0f} people"
            lines.append(
                f"Repair {step.rank}: {step.length_m:,.0f} m in {step.stretches} stretch{'es' * (step.stretches != 1)}"
                f" reconnects {step.places:,} place{'s' * (step.places != 1)}{people}"
            )
        return "\n".join(lines)

    def _named(self, access: str) -> list[str]:
        """In the order of repair."""
        if self.places is None:
            return []
        from roadweave.disaster.places import labels_of  # its readers are slow to import

        chosen = self.places[(self.places.access == access).fillna(False)].repair_rank.sort_values(kind="stable")
        return list(labels_of(self.places).loc[chosen.index])

    def _repr_html_(self) -> str:
        from roadweave.viewing import view  # the viewer builds on this module

        return view(self)._repr_html_()

    def __repr__(self) -> str:
        return f"<Damage: {self.summary().splitlines()[0]}>"


def summary_path(output: Path) -> Path:
    """Where the summary of a result goes."""
    return output.with_name(f"{output.stem}-summary.csv")


def check_targets(output: Path, has_crs: bool, has_places: bool, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before the long work, any output that could not or must not be written."""
    if has_places and output.suffix.lower() != ".gpkg":
        raise OutputError(f"{output} cannot hold both roads and places; end its name in .gpkg.")
    check_network_target(output, has_crs=has_crs, overwrite=overwrite, inputs=inputs)
    check_target(summary_path(output), is_ours=summary_csv.SEAL.is_intact, overwrite=overwrite, inputs=inputs)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)


def _some(labels: list[str]) -> str:
    """A name must not move the terminal's cursor."""
    shown = ("".join(filter(str.isprintable, label))[:40] for label in labels[:SHOWN])
    return ", ".join(shown) + (f" and {len(labels) - SHOWN:,} more" if labels[SHOWN:] else "")
