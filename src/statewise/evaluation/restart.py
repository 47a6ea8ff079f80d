"""The state that a fit hands over, so that a run can carry on later or elsewhere."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from statewise import storage
from statewise.evaluation.draws import Draws


@dataclass(frozen=True, repr=False)
class RunState:
    """Where a run has got to. Its size does not grow with the run, and advancing never changes it in place."""

    model: str
    """The fingerprint of the fit that it belongs to."""
    draws: Draws
    level: float
    memory: dict[str, Any]
    """The fit's lags, windows, stores, unit hydrographs and last errors."""
    position: int = 0
    """Steps taken so far."""
    unsettled: int = 0
    """Steps still to be marked after a gap in the forcing."""
    stamp: str | None = None
    """The time of the last step, for a record with dates."""
    row: int | None = None
    """The number of the last step, for a record without them."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the state to a netCDF file, which `statewise.load_state` reads."""
        storage.save(path, {"state": self}, holds="run state")

    def __repr__(self) -> str:
        return f"<RunState after {self.position:,} steps{f', at {self.stamp}' if self.stamp else ''}>"


def load_state(path: str | PathLike[str]) -> RunState:
    """Read a state that `RunState.save` wrote."""
    return storage.restore(RunState, storage.load(path, holds="run state")["state"])
