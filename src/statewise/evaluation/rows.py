"""Users' tables into the checked arrays that models are fitted on and run on."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.exceptions import StatewiseError, StatewiseWarning, quiet_parsing
from statewise.records import check_values, numeric, regular, step_of

Data: TypeAlias = pd.DataFrame | Sequence[pd.DataFrame]
Length: TypeAlias = int | str | pd.Timedelta
"""A number of steps, or a duration such as "365D"."""

NEVER_NEGATIVE = ("rain", "flow")
SETTLING_PER_GAP_STEP = 5  # a short gap disturbs the stores a little, and a long one as much as a cold start


@dataclass(frozen=True)
class Signature:
    """What a fit asks of a table, and what it remembers of the one it was fitted on."""

    output: str
    inputs: tuple[str, ...]
    """Every column that a free run reads."""
    step: pd.Timedelta | None
    """None for a record without dates."""
    warmup: int
    """Steps at the start of a record that are left out of fits and scores."""
    longest_lag: int
    fill: Mapping[str, tuple[float, ...]]
    """For each input, the value that stands in for a gap in each calendar month."""
    recipe: dict[str, Any] | None = None
    """How the original files became the table: roles, units and area."""

    @property
    def days(self) -> float:
        """The step in days. A record without dates counts as daily."""
        return 1.0 if self.step is None else self.step / pd.Timedelta(days=1)

    def reading(self, columns: Collection[str]) -> "Signature":
        """The same, with only those inputs that are among `columns`."""
        inputs = tuple(name for name in self.inputs if name in columns)
        return replace(self, inputs=inputs, fill={name: self.fill[name] for name in inputs})


@dataclass(frozen=True)
class Rows:
    """A stretch of one record, on a regular axis, with the gaps in its forcing filled."""

    index: pd.Index
    columns: Mapping[str, Array]
    gap: Array
    """Steps in a gap of the forcing, or still settling after one."""
    position: int = 0
    """How many steps of the record came before."""
    observed: Mapping[str, Array] = field(default_factory=dict)
    """Observed outputs, NaN where missing. Empty in a free run."""
    horizon: int = 1
    """The prediction for step t may use what was observed up to t - horizon."""
    initial: bool = False
    """Whether the observations are there to set the starting state."""

    def __len__(self) -> int:
        return len(self.index)

    def free(self) -> "Rows":
        """The same steps, with nothing observed."""
        return replace(self, observed={}, horizon=1, initial=False)

    def between(self, first: int, last: int) -> "Rows":
        """The steps from `first` up to `last`."""
        columns, observed = ({name: held[name][first:last] for name in held} for held in (self.columns, self.observed))
        index, gap = self.index[first:last], self.gap[first:last]
        return replace(self, index=index, columns=columns, gap=gap, position=self.position + first, observed=observed)

    def pieces(self, longest: int) -> Iterator["Rows"]:
        """The same steps in consecutive stretches."""
        return (self.between(first, first + longest) for first in range(0, len(self), longest))

    def scored(self, output: str, warmup: int) -> Array:
        """The observed output, with NaN at the steps that fits and scores leave out."""
        return np.where(self.gap | (np.arange(len(self)) < warmup), np.nan, self.observed[output])


@dataclass(frozen=True)
class Training:
    """Records ready to be fitted."""

    signature: Signature
    records: tuple[Rows, ...]
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> list[Array]:
        """Each record's output, with NaN in the warm-up, in gaps and while settling."""
        return [rows.scored(self.signature.output, self.signature.warmup) for rows in self.records]


def frames_of(data: Data) -> list[pd.DataFrame]:
    """`data` as a list of separate records."""
    frames = list(data) if isinstance(data, list | tuple) else [data]
    if not frames or not all(isinstance(frame, pd.DataFrame) for frame in frames):
        raise StatewiseError("data must be a pandas DataFrame, or a list of them. statewise.read opens a file.")
    return frames


def check_flags(**flags: Any) -> None:
    """Refuse anything but True and False, since text such as "no" would count as true."""
    for name, flag in flags.items():
        if not (isinstance(flag, int | np.bool_) and flag in (0, 1)):
            raise StatewiseError(f"{name} must be True or False, not {flag!r}.")


def check_progress(progress: Any) -> None:
    """Refuse a `progress` that cannot be called."""
    if progress and not callable(progress):
        raise StatewiseError(f"progress must be a function that takes a line of text, such as print, not {progress!r}.")


def on_index(result: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """A result on the index that the user gave, unless their table had to be put on another clock."""
    comparable = index.dtype == result.index.dtype or {index.dtype.kind, result.index.dtype.kind} <= {"i", "u"}
    if not (comparable and index.isin(result.index).all()):
        return result
    return result.set_axis(index) if result.index.equals(index) else result.reindex(index)


def steps_in(length: Length, step: pd.Timedelta | None, what: str) -> int:
    """A number of steps or a duration, as steps."""
    if isinstance(length, timedelta | np.timedelta64):  # NumPy's duration would pass for an integer
        length = pd.Timedelta(length)
    if isinstance(length, int | np.integer) or (isinstance(length, str) and re.fullmatch(r"-?\d+", length)):
        steps = int(length)
    elif step is None or not isinstance(length, str | pd.Timedelta):
        raise StatewiseError(f"{what} must be a whole number of steps (or a duration, with dates), not {length!r}.")
    else:
        try:
            with quiet_parsing():
                steps = round(pd.Timedelta(length) / step)
        except (ValueError, OverflowError):
            raise StatewiseError(
                f'{what} must be a number of steps or a duration such as "365D", not {length!r}.'
            ) from None
    if steps < 0:
        raise StatewiseError(f"{what} cannot be negative, and is {length!r}.")
    return steps


def step_in(data: Data) -> pd.Timedelta | None:
    """The time step of the first record."""
    return step_of(regular(frames_of(data)[0]).index)


def training(
    data: Data,
    output: str,
    inputs: Sequence[str],
    *,
    warmup: Length | None = None,
    settling: int | None = None,
    longest_lag: int = 0,
    other_outputs: Collection[str] = (),
) -> Training:
    """Check records and lay them out for fitting.

    `settling` is how many steps the model takes to forget its start; None means a year, as for a catchment's stores.
    Unless `warmup` is given it is that long, up to `longest_warmup`.
    """
    frames = [regular(frame) for frame in frames_of(data)]
    steps = list(dict.fromkeys(step_of(frame.index) for frame in frames))
    if len(steps) > 1:
        raise StatewiseError(f"The records have different time steps: {', '.join(map(str, steps))}. Resample them.")
    fill = {name: _typical(frames, name) for name in inputs}
    signature = Signature(output, tuple(inputs), steps[0], 0, longest_lag, fill, frames[0].attrs.get("recipe"))
    if warmup is None:
        warmup = min(round(365 / signature.days) if settling is None else settling, longest_warmup(frames))
    signature = replace(signature, warmup=steps_in(warmup, signature.step, "warmup"))
    records = tuple(rows_of(frame, signature, [output, *other_outputs])[0] for frame in frames)
    require_observations(records, output, signature.warmup)
    notes = []
    if short := sum(len(rows) <= signature.warmup for rows in records):
        notes.append(
            f"{short} of the records end within the warm-up of {signature.warmup:,} steps, and are not fitted."
        )
    if unsettled := sum(int(rows.gap.sum()) for rows in records):
        missing = {name: sum(int(frame[name].isna().sum()) for frame in frames) for name in inputs}
        named = ", ".join(f"{name} at {count:,} steps" for name, count in missing.items() if count)
        notes.append(f"Forcing is missing ({named}). With the time to settle, {unsettled:,} steps are left out.")
    if not frames[0].attrs.get("gaps reported"):
        for note in notes:
            warnings.warn(note, StatewiseWarning, stacklevel=3)
    return Training(signature, records, tuple(notes))


def longest_warmup(data: Data) -> int:
    """The most that a default warm-up may take: a fifth of the record, or of the one that holds the median step."""
    lengths = np.sort([len(frame) for frame in frames_of(data)])
    return int(lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]) // 5


def require_observations(records: Sequence[Rows], output: str, warmup: int) -> None:
    """Refuse records that leave nothing to fit or to score, and say why."""
    if any(np.isfinite(rows.scored(output, warmup)).any() for rows in records):
        return
    longest = max(map(len, records))
    if warmup >= longest:
        raise StatewiseError(f"The warm-up is {warmup:,} steps, and the record has only {longest:,}. Shorten it.")
    if not any(np.isfinite(rows.observed[output][warmup:]).any() for rows in records):
        raise StatewiseError(f"{output} has no observation{' after the warm-up' if warmup else ''}.")
    raise StatewiseError(f"Every observation of {output} falls in or just after a gap in the forcing. Fill the gaps.")


def rows_of(
    frame: pd.DataFrame, signature: Signature, outputs: Sequence[str] = (), position: int = 0, unsettled: int = 0
) -> tuple[Rows, int]:
    """The rows of a regular table, and how many steps of settling are still owed at their end."""
    names = [*signature.inputs, *outputs]
    values = numeric(frame, names)
    positive = [name for name in names if name in NEVER_NEGATIVE]
    check_values(frame, nonnegative=positive, others=[name for name in names if name not in positive])
    missing = np.zeros(len(frame), dtype=bool)
    for name in signature.inputs:
        if (absent := np.isnan(values[name])).any():
            missing |= absent
            values[name] = np.where(absent, np.array(signature.fill[name])[_months(frame.index)], values[name])
    gap, unsettled = _settle(missing, unsettled, signature)
    observed = {name: values.pop(name) for name in outputs}
    return Rows(frame.index, values, gap, position, observed), unsettled


def _settle(missing: Array, owed: int, signature: Signature) -> tuple[Array, int]:
    """Mark each gap and a time after it, which grows with the gap from the longest lag up to the warm-up."""
    marked, least = missing.copy(), signature.longest_lag
    most, done = max(signature.warmup, least), 0
    for step in [*np.flatnonzero(missing).tolist(), len(missing)]:
        marked[done : min(done + owed, step)] = True
        owed = max(owed - (step - done), 0)
        if step < len(missing):
            owed, done = min(max(owed + SETTLING_PER_GAP_STEP, least), most), step + 1
    return marked, owed


def _months(index: pd.Index) -> Array:
    return index.month.to_numpy() - 1 if isinstance(index, pd.DatetimeIndex) else np.zeros(len(index), dtype=int)


def _typical(frames: Sequence[pd.DataFrame], name: str) -> tuple[float, ...]:
    values = np.concatenate([numeric(frame, [name])[name] for frame in frames])
    known = np.isfinite(values)
    if not known.any():
        raise StatewiseError(f"The column {name!r} is empty.")
    months = np.concatenate([_months(frame.index) for frame in frames])[known]
    counts, totals = np.bincount(months, minlength=12), np.bincount(months, values[known], minlength=12)
    return tuple(np.where(counts > 0, totals / counts.clip(1), values[known].mean()).tolist())
