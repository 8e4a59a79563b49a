"""Routable road networks from overhead imagery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from roadweave.errors import InputError, MissingExtraError, OutputError, RoadweaveError

if TYPE_CHECKING:
    from roadweave.demonstration import demo
    from roadweave.extraction import extract
    from roadweave.inference.model import Model
    from roadweave.network.road_network import RoadNetwork
    from roadweave.training import train
    from roadweave.vectorization import vectorize

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "MissingExtraError",
    "Model",
    "OutputError",
    "RoadNetwork",
    "RoadweaveError",
    "demo",
    "extract",
    "train",
    "vectorize",
]

# Imported on first use, so that `roadweave --help` does not wait for GDAL.
_MODULES = {
    "Model": "inference.model",
    "RoadNetwork": "network.road_network",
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
