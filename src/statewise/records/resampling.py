"""Bringing tables to one step and one clock, and joining them on time."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from statewise.exceptions import StatewiseError
from statewise.records.axis import DAY, MONTH, check_span, describe_step, label, regular, source_of, step_of
from statewise.records.names import ROLES, suggests

_COVERAGE = 0.8
"""The share of a step that must be observed for a mean to stand for it."""

_SPANS = {"ns|nanoseconds?": "1ns", "us|microseconds?": "1us", "ms|milliseconds?": "1ms", "s|secs?|seconds?": "1s"}
_SPANS |= {"t|mins?|minutes?": "1min", "h|hrs?|hours?|hourly": "1h", "d|days?|daily": "1D", "w|weeks?|weekly": "7D"}
_SPANS |= {"mo|months?|monthly": "730.5h", "y|ys|yr|years?|yearly|annual": "8766h"}


def parse_step(step: str | timedelta) -> pd.Timedelta:
    """A step from "15min", "1h", "1D", "1month", "610.35Hz" or a Timedelta."""
    span = pd.Timedelta(step) if isinstance(step, timedelta | np.timedelta64) else pd.Timedelta(0)
    text = re.sub(r"(?<![A-Za-z])M[SE]?$", "month", str(step).strip()).lower()
    if (found := re.fullmatch(r"(\d{1,7}(?:\.\d+)?)? ?([a-z]+)", text)) and (count := float(found[1] or 1)):
        lengths = [
            pd.Timedelta(length).value * count for words, length in _SPANS.items() if re.fullmatch(words, found[2])
        ]
        nanoseconds = round(1e9 / count if found[2] == "hz" else sum(lengths))
        span = pd.Timedelta(nanoseconds if nanoseconds < 2**62 else 0)
    if not span > pd.Timedelta(0):
        raise StatewiseError(f"{step!r} is not a step. Give a length and a unit, such as 4s, 15min, 1h, 1D or 1month.")
    return span


def with_nominal_dates(frame: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """Give an undated table physical time, counted from the start of 1970."""
    frame = regular(frame)
    try:
        unit = "ns" if step.value % 1000 else "us"
        stamps = pd.date_range("1970-01-01", periods=len(frame), freq=_spacing(step), unit=unit, name="date")
    except (ValueError, OverflowError):
        raise StatewiseError(f"{source_of(frame)} has too many rows for a step of {describe_step(step)}.") from None
    frame = frame.set_axis(stamps)
    frame.attrs["undated"] = True
    return frame


def _spacing(step: pd.Timedelta) -> pd.Timedelta | pd.DateOffset:
    return step if step % MONTH else pd.DateOffset(months=step // MONTH)


def is_total(name: str) -> bool:
    """Whether a column adds up over time, as a depth per step does. Others are averaged."""
    return name == "flow" or any(suggests(name, role) for role in ("rain", "pet"))


def joined(parts: list[pd.DataFrame], step: pd.Timedelta | None, stamps: str, notes: list[str]) -> pd.DataFrame:
    """One regular table from sorted tables with different columns. Their depths are in mm per their own step.

    Without a `step`, it is the longest among the tables that hold rain or flow.
    """
    dated = [part for part in parts if isinstance(part.index, pd.DatetimeIndex)]
    if len(dated) < len(parts):
        return _side_by_side(parts)
    steps = [step_of(part.index) or step for part in parts]
    leading = [at for name in ("rain", "flow") for at, part in enumerate(parts) if name in part] or range(len(parts))
    target = step or max((own for at in leading if (own := steps[at])), default=None)
    if target is None:
        return pd.concat(parts, axis=1, sort=True)
    parts = [
        _regular_if_possible(part, insist=step is None and own == target)
        for part, own in zip(parts, steps, strict=True)
    ]
    even = [own == target and part.attrs.pop("even") for part, own in zip(parts, steps, strict=True)]
    if len(parts) == 1 and even[0]:
        return parts[0]
    anchor = next((parts[at].index[0] for at in [*leading, *range(len(parts))] if even[at]), None)
    if target >= DAY:
        parts = _by_day(parts, even, anchor, target, stamps, notes)
        anchor = next((parts[at].index[0] for at in leading if even[at]), None)
    else:
        parts = _in_one_zone(parts)
    origin = anchor or min(part.index[0] for part in parts)
    pieces = []
    for part, own, ready in zip(parts, steps, even, strict=True):
        if len(parts) > 1 and own and own > target and not set(ROLES) & set(part.columns):
            notes.append(f"{source_of(part)} has fewer rows than steps, and the steps between them are gaps.")
        elif not ready:
            part = _resampled(part, own or target, target, origin, anchor is not None, stamps, notes)
        elif target % MONTH and (part.index[0] - origin) % target:
            raise StatewiseError(
                f"{source_of(part)} has stamps such as {label(part.index[0], part.index)}, which fall between those of "
                f"the other table, such as {label(origin)}. Shift one of them, or join them at a longer --step."
            )
        pieces.append(part)
    _check_overlap(pieces)
    frame = pd.concat(pieces, axis=1, sort=True).rename_axis("date")
    frame.attrs = {"source": " and ".join(map(source_of, parts))}
    return regular(frame, target)


def _regular_if_possible(part: pd.DataFrame, insist: bool) -> pd.DataFrame:
    """A table that is to be resampled may have uneven stamps."""
    try:
        part, even = regular(part).copy(deep=False), True
    except StatewiseError:
        if insist:
            raise
        part, even = part.copy(deep=False), False
    part.attrs["even"] = even
    return part


def _side_by_side(parts: list[pd.DataFrame]) -> pd.DataFrame:
    for part in parts[1:]:
        if not part.index.equals(parts[0].index):
            raise StatewiseError(
                f"{source_of(parts[0])} ({len(parts[0]):,} rows) and {source_of(part)} ({len(part):,} rows) cannot be "
                "joined: without dates in both, they need the same rows. Add dates to each."
            )
    return regular(pd.concat(parts, axis=1) if len(parts) > 1 else parts[0])


def _by_day(
    parts: list[pd.DataFrame],
    even: list[bool],
    anchor: pd.Timestamp | None,
    target: pd.Timedelta,
    stamps: str,
    notes: list[str],
) -> list[pd.DataFrame]:
    """Label daily tables by their date, and move finer ones so that their days are those of the `anchor`."""
    hours = {source_of(part): f"{part.index[0]:%H:%M}" for part, ready in zip(parts, even, strict=True) if ready}
    if len(set(hours.values())) > 1:
        listed = " and ".join(f"{source} at {hour}" for source, hour in hours.items())
        notes.append(f"The stamps differ ({listed}), so the tables are joined by day.")
    wall = pd.Timestamp(0) if anchor is None else anchor.tz_localize(None)
    late = wall - wall.normalize()
    if late and not all(even):
        notes.append(f"Each day {stamps}s at {wall:%H:%M}, as in the daily table.")
    moved = []
    for part, ready in zip(parts, even, strict=True):
        own = step_of(part.index) or target
        if ready or own >= DAY:
            days = part.index.tz_localize(None).normalize()
            months = days.to_period("Y" if own == 12 * MONTH and ready else "M").to_timestamp()
            moved.append(part.set_axis(days if own % MONTH else months))
        else:
            moved.append(part.shift(freq=DAY - late if late and stamps == "end" else -late))
    return moved


def _in_one_zone(parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    zoned = [part for part in parts if part.index.tz is not None]
    moved = []
    for part in parts:
        if zoned and part.index.tz is None and (step_of(part.index) or DAY) < DAY:
            raise StatewiseError(
                f"{source_of(zoned[0])} is in {zoned[0].index.tz} time, but {source_of(part)} names no zone, so their "
                "hours cannot be matched. Give its zone with --timezone (timezone=)."
            )
        moved.append(part if part.index.tz is None else part.tz_convert(zoned[0].index.tz))
    if zoned:
        zone = zoned[0].index.tz
        moved = [part if part.index.tz else part.tz_localize(zone, nonexistent="shift_forward") for part in moved]
    return moved


def _check_overlap(parts: list[pd.DataFrame]) -> None:
    last, first = min(parts, key=lambda part: part.index[-1]), max(parts, key=lambda part: part.index[0])
    if last.index[-1] < first.index[0]:
        raise StatewiseError(
            f"{source_of(last)} ends on {label(last.index[-1])}, before {source_of(first)} starts on "
            f"{label(first.index[0])}. Give files that cover the same period."
        )


def _ticks(index: pd.DatetimeIndex) -> NDArray[np.int64]:
    return index.as_unit("us").asi8


def _edges(start: pd.Timestamp, end: pd.Timestamp, step: pd.Timedelta, origin: pd.Timestamp) -> pd.DatetimeIndex:
    """The bounds of the steps from `origin` that hold `start` to `end`, by the calendar for days and longer."""
    zone = start.tz if step >= DAY else None
    if zone:
        start, end = start.tz_localize(None), end.tz_localize(None)
    if step % MONTH:
        first = start - (start - origin) % step
    else:
        months = (start.month - 1) // (step // MONTH) * (step // MONTH)
        first = pd.Timestamp(start.year, months + 1, 1)
    edges = pd.date_range(first, periods=(end - first) // step + 3, freq=_spacing(step))
    edges = edges[: edges.searchsorted(end, side="right") + 1]
    return edges.tz_localize(zone, ambiguous=np.ones(len(edges), bool), nonexistent="shift_forward") if zone else edges


def _resampled(
    part: pd.DataFrame,
    own: pd.Timedelta,
    step: pd.Timedelta,
    origin: pd.Timestamp,
    anchored: bool,
    stamps: str,
    notes: list[str],
) -> pd.DataFrame:
    where = source_of(part)
    part = part.select_dtypes(["number", "bool"]).astype(float)
    change = f"{where} goes from a step of {describe_step(own)} to {describe_step(step)}"
    if own > step and ("rain" in part or "flow" in part or not {"pet", "temp"} & set(part.columns)):
        raise StatewiseError(
            f"{where} has a step of {describe_step(own)}, which cannot be divided into steps of {describe_step(step)}. "
            "Give a record at that step, or use a longer one."
        )
    if step % own and step % MONTH and own <= step and any(map(is_total, part.columns.drop("flow", errors="ignore"))):
        raise StatewiseError(f"{change}, which would split its totals. Choose a --step that is a multiple of its own.")
    # A date names its day, whichever end of a shorter interval a stamp marks.
    starts = part.index - own if stamps == "end" and own < DAY else part.index
    if step >= DAY:
        origin = origin.tz_localize(None)
    check_span(starts, (starts[-1] - starts[0]) // step + 1, where)
    origin = origin if anchored else origin.normalize()
    if own > step:
        starts = starts.normalize() if own >= DAY else starts
        starts = starts if own % MONTH else starts - pd.to_timedelta(starts.day - 1, unit="D")
        bounds = starts.append(starts[-1:] + _spacing(own))
        edges = _edges(bounds[0], bounds[-1] - step, step, origin)
        columns = _spread(part, _ticks(bounds), _ticks(edges))
        notes.append(f"{change}: each total is spread evenly over its interval, and other values are held.")
    else:
        edges = _edges(starts[0], starts[-1], step, origin)
        columns = _gathered(part, _ticks(starts), _ticks(edges), own, step)
        marks = f" Its stamps are taken to {stamps} their intervals (--stamps changes that)." if own < DAY else ""
        notes.append(f"{change}: rain and PET as totals, missing if incomplete, and the rest as means.{marks}")
    labels = edges[1:] if stamps == "end" and step < DAY else edges[:-1]
    result = pd.DataFrame(columns, index=labels.tz_localize(None).normalize() if step >= DAY else labels)
    result.attrs["source"] = where
    return result


def _spread(part: pd.DataFrame, bounds: NDArray[np.int64], edges: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    rows = np.searchsorted(bounds, edges[:-1], side="right") - 1
    inside = np.where(rows >= 0, 1.0, np.nan)
    share = np.diff(edges) / np.diff(bounds)[rows]
    return {name: column.to_numpy()[rows] * inside * (share if is_total(name) else 1) for name, column in part.items()}


def _gathered(
    part: pd.DataFrame, starts: NDArray[np.int64], edges: NDArray[np.int64], own: pd.Timedelta, step: pd.Timedelta
) -> dict[str, NDArray[np.float64]]:
    bins, lengths = np.searchsorted(edges, starts, side="right") - 1, np.diff(edges)
    usual = own / pd.Timedelta(1, "us")

    def add(weights: NDArray[np.float64], rows: NDArray[np.int64] | slice = slice(None)) -> NDArray[np.float64]:
        return np.bincount(bins[rows], weights, len(lengths)).astype(float)

    def held(rows: NDArray[np.int64], longest: float) -> NDArray[np.float64]:
        """For how long each of these rows stands: until the next of them, unless that is a gap."""
        gaps = np.diff(starts[rows], append=starts[rows][-1:] + int(usual))
        return np.where(gaps <= longest, gaps, usual)

    columns = {}
    for name, column in part.items():
        values = column.to_numpy()
        rows = np.flatnonzero(~np.isnan(values))
        if is_total(name) and name != "flow":
            complete = (add(held(rows, 1.4 * usual), rows) >= lengths - usual / 2) & (add(np.isnan(values)) == 0)
            columns[name] = np.where(complete, add(values[rows], rows), np.nan)
            continue
        longest = max(2 * usual, step / pd.Timedelta(1, "us") / 4)
        weights = held(np.arange(len(values)), longest)[rows]
        enough = add(held(rows, longest), rows) >= _COVERAGE * lengths
        mean = add(values[rows] * weights, rows) / np.where(enough, add(weights, rows), np.nan)
        columns[name] = mean * (step / own) if name == "flow" else mean
    return columns
