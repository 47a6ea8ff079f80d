"""The state that a fit hands over, so that a run can carry on later or elsewhere."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import pandas as pd

from statewise import storage
from statewise.evaluation.draws import Draws
from statewise.exceptions import StatewiseError
from statewise.records import regular
from statewise.records.axis import DAY, MONTH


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

    def following(self, table: pd.DataFrame, step: pd.Timedelta | None) -> pd.DataFrame:
        """The table, with empty rows for any steps between the state's last and its first."""
        if not isinstance(table.index, pd.DatetimeIndex):
            if self.row is None or table.index[0] in (0, 1):  # rows that are numbered afresh follow straight on
                return table
            if table.index[0] <= self.row:
                raise StatewiseError(
                    f"The state has already reached row {self.row}, and the new rows begin at {table.index[0]}. "
                    "If they do follow it, number them afresh with reset_index(drop=True)."
                )
            return regular(table.reindex(table.index.insert(0, self.row))).iloc[1:]
        if self.stamp is None:
            return table
        last = pd.Timestamp(self.stamp)
        if (last.tz is None) != (table.index.tz is None):
            raise StatewiseError("Either both the state and the new rows have a time zone, or neither does.")
        if table.index[0] <= last:
            raise StatewiseError(f"The state has already reached {last}, and the new rows begin at {table.index[0]}.")
        last = last if last.tz is None else last.tz_convert(table.index.tz)
        index = table.index.insert(0, last)
        if len(table) == 1 and step is not None and index[1] - last > 1.5 * step:
            index = index.insert(0, _before(last, step))  # or the gap before a lone row would pass for its step
        return regular(table.reindex(index), step=step).iloc[len(index) - len(table) :]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the state to a netCDF file, which `statewise.load_state` reads."""
        storage.save(path, {"state": self}, holds="run state")

    def __repr__(self) -> str:
        return f"<RunState after {self.position:,} steps{f', at {self.stamp}' if self.stamp else ''}>"


def load_state(path: str | PathLike[str]) -> RunState:
    """Read a state that `RunState.save` wrote."""
    return storage.restore(RunState, storage.load(path, holds="run state")["state"])


def check_state(state: Any, fingerprint: str) -> None:
    """Refuse anything but a state of the fit with this fingerprint."""
    if not isinstance(state, RunState) or state.model != fingerprint:
        raise StatewiseError("That state does not belong to this fit. Make one with its start().")


def _before(stamp: pd.Timestamp, step: pd.Timedelta) -> pd.Timestamp:
    """The stamp one step earlier. Days and months go by the calendar."""
    if not step % MONTH:
        return stamp - (
            pd.offsets.MonthEnd(step // MONTH) if stamp.is_month_end else pd.DateOffset(months=step // MONTH)
        )
    if step % DAY:
        return stamp - step
    return (stamp.tz_localize(None) - step).tz_localize(stamp.tz, ambiguous=True, nonexistent="shift_forward")
