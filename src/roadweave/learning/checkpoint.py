"""An interrupted run's weights, optimiser state and clock, in one safetensors file."""

import json
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from roadweave.errors import OutputError
from roadweave.learning.optimiser import Optimiser
from roadweave.outputs import staged

log = logging.getLogger(__name__)


@dataclass
class Clock:
    """How far training has come."""

    crops: int = 0
    seconds: float = 0.0
    # Rows of minutes, crops, the mean loss since the last row, and at times the loss on held-out crops.
    losses: list[list[float | None]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """A file that belongs to one run: the same data, starting model and options."""

    path: Path
    run_id: str

    def save(self, network: nn.Module, optimiser: Optimiser, clock: Clock) -> None:
        """Write the state, replacing the last one only when it is whole."""
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for number, part in enumerate(optimiser.parts):
            for index, state in part.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
        metadata = {"roadweave_run": self.run_id, "clock": json.dumps(asdict(clock))}
        with staged(self.path) as draft:
            save_file({name: value.contiguous() for name, value in tensors.items()}, draft, metadata)

    def restore(self, network: nn.Module, optimiser: Optimiser) -> Clock:
        """Load this run's state, if there is any."""
        metadata = _metadata(self.path)
        if metadata.get("roadweave_run") != self.run_id:
            return Clock()
        tensors = load_file(self.path)
        network.load_state_dict(_under("network/", tensors))
        for number, part in enumerate(optimiser.parts):
            state = {}
            for index, parameter in enumerate(part.param_groups[0]["params"]):
                saved = _under(f"{number}/{index}/", tensors)
                # The fused optimiser needs its state laid out in memory as the parameter is.
                state[index] = {
                    name: parameter.detach().clone().copy_(value) if value.shape == parameter.shape else value
                    for name, value in saved.items()
                }
            part.load_state_dict(part.state_dict() | {"state": state})
        clock = Clock(**json.loads(metadata["clock"]))
        log.info("Resuming after %.1f minutes of training.", clock.seconds / 60)
        return clock

    def check(self, *, overwrite: bool) -> None:
        """Refuse to lose another run's progress, or any other file of this name."""
        if self.path.exists() and not overwrite and _metadata(self.path).get("roadweave_run") != self.run_id:
            raise OutputError(
                f"{self.path} is from another run, with other data or options;"
                " repeat that command, or pass --overwrite."
            )


def _metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError):
        return {}


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
