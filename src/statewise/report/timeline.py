"""Records laid on one horizontal axis, with an empty step between each and the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.records import describe_step, step_of

_ELAPSED = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class Timeline:
    """Where each step is drawn, and what it is called."""

    indexes: Sequence[pd.Index]
    undated: bool = False
    """Whether the stamps only count time from a nominal start."""

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame]) -> "Timeline":
        attrs = tables[0].attrs
        return cls([table.index for table in tables], bool((attrs.get("recipe") or attrs).get("undated")))

    @cached_property
    def step(self) -> pd.Timedelta | None:
        return step_of(max(self.indexes, key=len))

    @property
    def dated(self) -> bool:
        return isinstance(self.indexes[0], pd.DatetimeIndex) and not self.undated

    @cached_property
    def record(self) -> Array:
        """The number of the record that each step belongs to, or -1 between two."""
        return self.join([np.full(len(index), number) for number, index in enumerate(self.indexes)], -1)

    @cached_property
    def stamps(self) -> pd.Index:
        """Each step's own label. Dates are those on the record's clock."""
        clocks = [index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index for index in self.indexes]
        return pd.Index(np.concatenate([np.r_[clock.to_numpy(), clock.to_numpy()[-1:]] for clock in clocks])[:-1])

    @property
    def times(self) -> Array:
        """Dates where the records follow one another in time, and otherwise numbers. They never decrease."""
        return self._axis[0]

    @property
    def name(self) -> str:
        """What `times` count. It is empty for dates."""
        return self._axis[1]

    @cached_property
    def _axis(self) -> tuple[Array, str]:
        if not self.undated and all(one[-1] < other[0] for one, other in pairwise(self.indexes)):
            return np.maximum.accumulate(self.stamps.to_numpy()), "" if self.dated else "step"
        count, name = np.arange(len(self.record), dtype=float), "step"
        if self.step is not None:
            seconds = count * (self.step / pd.Timedelta(seconds=1))
            name = next((unit for unit, size in _ELAPSED.items() if seconds[-1] > 5 * size), "seconds")
            count = seconds / _ELAPSED[name]
        return count, name + ", with the records end to end" * (len(self.indexes) > 1)

    def join(self, parts: Sequence[Array], between: float = np.nan) -> Array:
        """One array from an array for each record."""
        arrays = [np.asarray(part) for part in parts]
        spacer = np.full((1, *arrays[0].shape[1:]), between, dtype=np.result_type(arrays[0], between))
        return np.concatenate([piece for array in arrays for piece in (spacer, array)][1:])

    def table(self, parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """One table of numbers from a table for each record."""
        return pd.DataFrame(self.join([part.to_numpy(dtype=float) for part in parts]), columns=parts[0].columns)

    def when(self, position: int) -> str:
        """A step in words."""
        if not self.dated:
            unit, value = self.name.partition(",")[0], self.times[position]
            return f"step {value:,.0f}" if unit == "step" else f"{value:,.6g} {unit}"
        timed = self.step is not None and self.step < pd.Timedelta(days=1)
        return self.stamps[position].strftime("%Y-%m-%d %H:%M" if timed else "%Y-%m-%d")

    def length(self, steps: float) -> str:
        """A number of steps as a rounded length of time."""
        if self.step is None:
            return f"{steps:,.0f} step{'s' * (round(steps) != 1)}"
        seconds = steps * (self.step / pd.Timedelta(seconds=1))
        for unit, size in ({"years": 365.25 * 86400} | _ELAPSED).items():
            if seconds >= 1.95 * size and steps != 1:
                return f"{round(seconds / size, 1):,g} {unit}"
        if seconds < 1.95 and steps != 1:
            return f"{seconds:.2g} seconds"
        return describe_step(round(steps) * self.step)
