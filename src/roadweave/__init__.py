"""Routable road networks from overhead imagery and GPS traces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from roadweave.errors import InputError, MissingExtraError, OutputError, RemoteError, RoadweaveError

if TYPE_CHECKING:
    from roadweave.assessment import damage
    from roadweave.comparison import Comparison, compare
    from roadweave.demonstration import demo
    from roadweave.disaster.result import Damage
    from roadweave.exporting import Export, export
    from roadweave.extraction import extract
    from roadweave.inference.model import Model
    from roadweave.land.result import LandUse
    from roadweave.land_mapping import landuse
    from roadweave.maps.reading import read_map
    from roadweave.metrics.results import Score
    from roadweave.network.road_network import RoadNetwork
    from roadweave.scoring import score
    from roadweave.training import train
    from roadweave.vectorization import vectorize
    from roadweave.viewing import View, view

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Damage",
    "Export",
    "InputError",
    "LandUse",
    "MissingExtraError",
    "Model",
    "OutputError",
    "RemoteError",
    "RoadNetwork",
    "RoadweaveError",
    "Score",
    "View",
    "compare",
    "damage",
    "demo",
    "export",
    "extract",
    "landuse",
    "read_map",
    "score",
    "train",
    "vectorize",
    "view",
]

# Imported on first use, so that `roadweave --help` does not wait for GDAL.
_MODULES = {
    "Comparison": "comparison",
    "compare": "comparison",
    "Export": "exporting",
    "export": "exporting",
    "View": "viewing",
    "view": "viewing",
    "Damage": "disaster.result",
    "damage": "assessment",
    "LandUse": "land.result",
    "landuse": "land_mapping",
    "Model": "inference.model",
    "RoadNetwork": "network.road_network",
    "Score": "metrics.results",
    "read_map": "maps.reading",
    "score": "scoring",
    "demo": "demonstration",
    "extract": "extraction",
    "train": "training",
    "vectorize": "vectorization",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'roadweave' has no attribute {name!r}")
    return getattr(import_module(f"roadweave.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
