"""The time axis of a record: its step, and the gap-free grid that its rows lie on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from statewise.exceptions import StatewiseError

MAX_ROWS = 20_000_000
"""The longest axis that a record may have: 38 years of minutes."""

DAY = pd.Timedelta(days=1)
MONTH = pd.Timedelta(days=365.25 / 12)
"""The nominal length of a calendar month. A year is twelve of them."""

_SPANS = {"year": 12 * MONTH, "month": MONTH, "day": DAY, "hour": DAY / 24, "minute": DAY / 1440}


@dataclass(frozen=True)
class _Clock:
    """Sorted stamps as whole numbers of a tick, on the clock by which they are evenly spaced."""

    ticks: NDArray[np.int64]
    tick: Any
    """A Timedelta, or None for an index of whole numbers."""
    wall: bool = False


def regular(frame: pd.DataFrame, step: pd.Timedelta | None = None) -> pd.DataFrame:
    """Sort a table and insert a row of NaN for each absent step. A regular table is returned as it is.

    `step` is the step that the caller needs. A dated record at any other step is refused.
    """
    if not isinstance(frame, pd.DataFrame):
        raise StatewiseError(f"A record must be a pandas DataFrame, not {type(frame).__name__}. sw.read makes one.")
    where = source_of(frame)
    frame = in_order(frame)
    if len(frame) == 1:
        return frame
    clock = _clock(frame.index)
    if step is None or clock.tick is None:
        stride = _stride(frame.index, clock, where)
    else:
        stride = _required_stride(frame.index, clock, pd.Timedelta(step), where)
    rows = (int(clock.ticks[-1]) - int(clock.ticks[0])) // stride + 1
    if rows == len(frame) <= MAX_ROWS:
        return frame
    check_span(frame.index, rows, where)
    return frame.reindex(_grid(frame.index, clock, stride, rows))


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort a table by its index, which must hold distinct dates or whole numbers."""
    index, where = frame.index, source_of(frame)
    if not len(index):
        raise StatewiseError(f"{where} has no rows.")
    if not isinstance(index, pd.DatetimeIndex) and not pd.api.types.is_integer_dtype(index.dtype):
        raise StatewiseError(
            f"{where} is indexed by {type(index).__name__} values such as {index[0]!r}, not by dates or whole numbers. "
            "Use sw.prepare, or reset_index(drop=True) to take the rows in order."
        )
    if index.hasnans:
        raise StatewiseError(f"{where}: row {int(np.argmax(index.isna())) + 1} has no date. Give it one, or drop it.")
    if not index.is_monotonic_increasing:
        frame = frame.sort_index(kind="stable")
    if not frame.index.is_unique:
        doubled = frame.index[frame.index.duplicated()]
        more = f" (and {len(doubled) - 1:,} more)" if len(doubled) > 1 else ""
        clocks = (
            "If the clocks went back then, name the zone, as in --timezone Europe/London (timezone= in sw.read). "
            if isinstance(index, pd.DatetimeIndex) and index.tz is None and (index != index.normalize()).any()
            else ""
        )
        raise StatewiseError(
            f"{where}: {label(doubled[0], index)} appears more than once{more}. {clocks}"
            "If the table holds several records, name the column that tells them apart with --record (record=). "
            "Otherwise remove the repeated rows."
        )
    return frame


def step_of(index: pd.Index) -> pd.Timedelta | None:
    """The step of a dated index, nominal for months and years. None for whole numbers or a lone stamp."""
    if not isinstance(index, pd.DatetimeIndex):
        return None
    if not (index.is_monotonic_increasing and index.is_unique):
        index = index.dropna().unique().sort_values()
    if len(index) < 2:
        return step_of(pd.date_range(index[0], periods=3, freq=index.freq)) if len(index) and index.freq else None
    clock = _clock(index)
    return clock.tick * _usual(np.diff(clock.ticks))


def describe_step(step: pd.Timedelta) -> str:
    """A step in words, such as "15 minutes"."""
    for name, span in _SPANS.items():
        if not step % span:
            return f"{step // span} {name}{'s' if step != span else ''}"
    seconds = step / pd.Timedelta(seconds=1)
    return f"{seconds:g} second{'s' if seconds != 1 else ''}"


def label(stamp: Any, index: pd.Index | None = None) -> str:
    """A stamp as a message shows it. Midnight is left unsaid, unless `index` holds other times of day."""
    if not isinstance(stamp, pd.Timestamp):
        return f"row {stamp}"
    timed = isinstance(index, pd.DatetimeIndex) and (index.hour.to_numpy().any() or index.minute.to_numpy().any())
    text = stamp.tz_localize(None).isoformat(" ")
    return text.removesuffix(":00") if timed or not text.endswith(" 00:00:00") else text[:-9]


def source_of(frame: pd.DataFrame) -> str:
    """What a message calls this table."""
    return str(frame.attrs.get("source", "The table"))


def check_span(index: pd.Index, rows: int, where: str) -> None:
    """Refuse an axis of `rows` steps over a sorted index, if it is vast or hangs on a stray stamp."""
    gaps = np.diff(_integers(index).astype(float))
    if not len(gaps):
        return
    widest = int(gaps.argmax())
    empty = rows * gaps[widest] / gaps.sum()
    stray = min(widest + 1, len(gaps) - widest) <= 2 and len(index) > 10 and empty > max(rows / 2, 360)
    if stray or (rows > 1_000_000 and rows > 100 * len(index)) or (rows > MAX_ROWS and empty > rows / 10):
        raise StatewiseError(
            f"{where} jumps from {label(index[widest])} to {label(index[widest + 1])}, so its {len(index):,} rows "
            f"would need an axis of {rows:,} steps (the limit is {MAX_ROWS:,}). Is a year mistyped? "
            "Correct or remove that row, or give the parts as separate records."
        )
    if rows > MAX_ROWS:
        raise StatewiseError(
            f"{where} needs {rows:,} steps, and the limit is {MAX_ROWS:,}. Use a longer --step or a shorter period."
        )


def _integers(index: pd.Index) -> NDArray[np.int64]:
    return index.asi8 if isinstance(index, pd.DatetimeIndex) else index.to_numpy(dtype=np.int64)


def _clock(index: pd.Index) -> _Clock:
    ticks = _integers(index)
    if not isinstance(index, pd.DatetimeIndex):
        return _Clock(ticks, None)
    tick = pd.Timedelta(1, index.unit)
    gaps = np.diff(ticks)
    shortest = tick * int(gaps.min())
    if shortest < DAY * 23 / 24:
        return _Clock(ticks, tick)
    wall = index.tz_localize(None)
    on_one_day = np.ptp(wall.day.to_numpy()) == 0 or wall.is_month_end.all() or wall.day.isin([14, 15, 16, 17]).all()
    if shortest >= 27 * DAY and on_one_day:
        return _Clock(wall.year.to_numpy(dtype=np.int64) * 12 + wall.month.to_numpy(), MONTH, wall=True)
    if index.tz is not None and (gaps % (DAY // tick)).any():
        # Days of 23 and 25 hours are even on the wall clock. Where a change skips midnight, so is the date alone.
        even = wall if (wall.hour > 1).any() else wall.normalize()
        return _Clock(even.asi8, tick, wall=True)
    return _Clock(ticks, tick)


def _usual(gaps: NDArray[np.int64]) -> int:
    """The shortest common gap. A rare short one comes from a stray stamp, and must not set the step."""
    if gaps.min() == gaps.max():
        return int(gaps[0])
    sizes, counts = np.unique(gaps, return_counts=True)
    return int(sizes[np.argmax(counts >= 0.2 * counts.max())])


def _stride(index: pd.Index, clock: _Clock, where: str) -> int:
    gaps = np.diff(clock.ticks)
    stride = _usual(gaps)
    if gaps.min() == gaps.max() or not (gaps % stride).any():
        return stride
    if clock.tick is None:
        return int(np.gcd.reduce(gaps))
    first = int(np.argmax(gaps % stride != 0))
    raise StatewiseError(
        f"{where}: the stamps are irregular. The usual step is {describe_step(clock.tick * stride)}, but "
        f"{label(index[first], index)} is followed by {label(index[first + 1], index)}. "
        "Correct that stamp, or resample with --step (step= in sw.prepare)."
    )


def _required_stride(index: pd.Index, clock: _Clock, step: pd.Timedelta, where: str) -> int:
    gaps = np.diff(clock.ticks)
    if clock.tick * int(np.gcd.reduce(gaps)) == step:
        return int(step // clock.tick)
    own = clock.tick * _stride(index, clock, where)
    remedy = "Resample it with --step (step= in sw.prepare)" if own < step else "Give it a record at its own step"
    raise StatewiseError(
        f"{where} has a step of {describe_step(own)}, but the model needs a step of {describe_step(step)}. "
        f"{remedy}, or fit a model at this step."
    )


def _grid(index: pd.Index, clock: _Clock, stride: int, rows: int) -> pd.Index:
    if clock.tick is None:
        return pd.RangeIndex(int(index[0]), int(index[-1]) + 1, stride, name=index.name)
    if not clock.wall:
        grid = pd.DatetimeIndex((clock.ticks[0] + stride * np.arange(rows)).view(f"M8[{index.unit}]"), name=index.name)
        return grid if index.tz is None else grid.tz_localize("UTC").tz_convert(index.tz)
    wall = index.tz_localize(None)
    if clock.tick != MONTH:
        spacing = clock.tick * stride
    elif wall.is_month_end.all():
        spacing = pd.offsets.MonthEnd(stride)
    else:
        spacing = pd.DateOffset(months=stride)
    grid = pd.date_range(wall[0], periods=rows, freq=spacing, unit=index.unit)
    absent = grid.delete((clock.ticks - clock.ticks[0]) // stride)
    absent = absent.tz_localize(index.tz, ambiguous=np.ones(len(absent), bool), nonexistent="shift_forward")
    return index.union(absent).rename(index.name)
