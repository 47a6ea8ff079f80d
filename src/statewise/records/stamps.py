"""Finding which columns of a table hold its time, and making them its index."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from statewise.records import dates
from statewise.records.names import time_part, words
from statewise.records.zones import localized, with_offsets

Found = tuple[pd.DatetimeIndex, list[Hashable]]


def with_dates(frame: pd.DataFrame, dayfirst: bool | None, timezone: str | None, where: str) -> pd.DataFrame:
    """Index a table by the stamps in its columns, in the same row order. One with no dates keeps its index."""
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.set_axis(frame.index.to_timestamp())
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1 and _holds_dates(frame.index.to_series()):
        frame = frame.set_axis(dates.from_text(frame.index.to_series(name="the index"), None, dayfirst, where))
    if not isinstance(frame.index, pd.DatetimeIndex):
        parts = {part: name for name in reversed(frame.columns) if (part := time_part(name))}
        found = _in_one_column(frame, parts, dayfirst, where) or _in_parts(frame, parts, where)
        found = found or _in_unnamed_parts(frame, dayfirst, where)
        if found is None:
            return frame
        stamps, used = found
        stated = re.search(r"\b(?:UTC|GMT)(?: ?[-+]\d[\d:]*)?", str(used[0]).upper().replace("_", " "))
        if stamps.tz is None and "zone" in parts and frame[parts["zone"]].dtype.kind == "O":
            stamps, used = with_offsets(stamps, frame[parts["zone"]], where), [*used, parts["zone"]]
        elif stamps.tz is None and stated:
            stamps = with_offsets(stamps, pd.Series([stated[0]] * len(stamps)), where)
        frame = frame.drop(columns=used).set_axis(stamps.rename("date"))
    return frame if timezone is None else frame.set_axis(localized(frame.index, timezone, where))


def _holds_dates(column: pd.Series) -> bool:
    sample = column.iloc[:: len(column) // 20 + 1].dropna()
    return 2 * sum(dates.STAMP.match(str(cell).strip()) is not None for cell in sample) >= max(len(sample), 1)


def _in_one_column(frame: pd.DataFrame, parts: dict[str, Hashable], dayfirst: bool | None, where: str) -> Found | None:
    for name in sorted(frame.columns, key=lambda name: time_part(name) != "date"):
        column = frame[name]
        if column.dtype.kind == "O" and _holds_dates(column):
            clock = _clock_column(frame, name)
            if clock is not None:
                return dates.from_text(column, frame[clock], dayfirst, where), [name, clock]
            stamps = dates.from_text(column, None, dayfirst, where)
        elif column.dtype.kind == "M":
            stamps = pd.DatetimeIndex(column)
        elif column.dtype.kind in "fiu" and (numbered := _from_numbers(column, name == frame.columns[0])) is not None:
            stamps = numbered
        elif column.dtype.kind == "O" and re.fullmatch("date|datum|datetime", "".join(words(name))) and column.count():
            dates.refuse_date(column, column.notna(), where, "is not a date in a known spelling, such as 2001-12-31")
        else:
            continue
        if stamps.hasnans:
            dates.refuse_date(column, stamps.isna(), where)
        return _with_hours(frame, stamps, [name], parts, where) if stamps.is_normalized else (stamps, [name])
    return None


def _clock_column(frame: pd.DataFrame, day: Hashable) -> Hashable | None:
    """The column of times of day beside a column of bare dates."""
    if frame[day].iloc[:50].astype(str).str.contains(r"[1-9]\d?:|:\d?[1-9]").any():
        return None
    after = frame.columns.get_loc(day) + 1
    for position, (name, column) in enumerate(frame.items()):
        beside = position == after or time_part(name) in ("time", "hour")
        sample = column.iloc[:50].dropna() if beside and name != day else []
        if any(re.fullmatch(f"(?i){dates.TIME_PATTERN}|--:--", str(cell)) for cell in sample):
            return name
    return None


def _from_numbers(column: pd.Series, first: bool) -> pd.DatetimeIndex | None:
    part = time_part(column.name)
    if not (part or first or re.fullmatch(r"column\d", str(column.name))) or not column.count():
        return None
    low, high = column.min(), column.max()
    if (part or low < high) and (stamps := dates.from_digits(column)) is not None:
        return stamps
    values = column.to_numpy(float, na_value=np.nan)
    if part in ("date", "month") and low >= 170001 and high <= 220012:
        return dates.from_parts(values // 100, values % 100, 1)
    if part == "date" and "timestamp" not in words(column.name) and low > 3000 and high < 80_000:
        # A spreadsheet's count of days.
        return pd.Timestamp("1899-12-30") + dates.seconds((values * 86400).round())
    for per_second in (1, 1000):
        if part in ("date", "time") and low > 1e8 * per_second and high < 4e9 * per_second:
            return (pd.Timestamp("1970-01-01") + dates.seconds(values / per_second)).tz_localize("UTC")
    return None


def _values(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _in_parts(frame: pd.DataFrame, parts: dict[str, Hashable], where: str) -> Found | None:
    if "year" not in parts or not parts.keys() & {"month", "day", "day of year"}:
        return None
    year = dates.full_years(_values(frame[parts["year"]]))
    if "month" in parts:
        used = [parts[part] for part in ("year", "month", "day") if part in parts]
        month = _values(frame[parts["month"]])
        if np.isnan(month).all():
            month = dates.from_text(frame[parts["month"]].astype(str) + " 2000", None, None, where).month
        stamps = dates.from_parts(year, month, _values(frame[parts["day"]]) if "day" in parts else 1)
    else:
        used = [parts["year"], parts.get("day of year", parts.get("day"))]
        stamps = dates.from_parts(year, 1, 1) + dates.seconds((_values(frame[used[1]]) - 1) * 86400)
        stamps = stamps.where(stamps.year == year)
    if stamps.hasnans:
        dates.refuse_date(_as_written(frame[stamps.isna()].iloc[:1], used), [True], where)
    return _with_hours(frame, stamps, used, parts, where)


def _as_written(frame: pd.DataFrame, used: list[Hashable]) -> pd.Series:
    cells = [" ".join(str(cell).removesuffix(".0") for cell in row) for row in frame[used].itertuples(index=False)]
    return pd.Series(cells, index=frame.index, name=", ".join(map(str, used)))


def _with_hours(
    frame: pd.DataFrame, days: pd.DatetimeIndex, used: list[Hashable], parts: dict[str, Hashable], where: str
) -> Found:
    """Add the time of day from columns of its own. One fixed hour on a daily record says nothing, and is dropped."""
    name = parts.get("hour", parts.get("time"))
    if name is None or name in used:
        return days, used
    column = frame[name]
    if days.is_unique:
        return days, [*used, name] if column.nunique() == 1 else used
    used = [*used, name]
    if column.dtype.kind not in "fiu":
        clock = dates.times_of_day(column)
    elif column.max() >= 100:
        clock = dates.seconds(_values(column) // 100 * 3600 + _values(column) % 100 * 60)
    else:
        clock = dates.seconds(_values(column) * 3600)
        for part, length in (("minute", 60), ("second", 1)):
            if part in parts and (counts := _values(frame[parts[part]]))[0] in range(60):
                clock, used = clock + dates.seconds(counts * length), [*used, parts[part]]
    if (wrong := ~(clock <= pd.Timedelta(days=1))).any():
        dates.refuse_date(column, wrong, where, "is not a time of day")
    return days + clock, used


def _in_unnamed_parts(frame: pd.DataFrame, dayfirst: bool | None, where: str) -> Found | None:
    """Three neighbouring columns of whole numbers that start or end with a year, in a table with no header."""
    names = [name for name in frame.columns[:8] if re.fullmatch(r"column\d", str(name))]
    for start in range(min(len(names) - 2, 3)):
        used = names[start : start + 3]
        a, b, c = (_values(frame[name]) for name in used)
        readings = {"ymd": (a, b, c), "dmy": (c, b, a), "mdy": (c, a, b)}
        if dayfirst is not None:
            del readings["mdy" if dayfirst else "dmy"]
        stamps = {
            order: dates.from_parts(*ymd) for order, ymd in readings.items() if 1700 <= np.median(ymd[0][:9]) < 2200
        }
        if any(days.notna().mean() > 0.9 for days in stamps.values()):
            days = dates.choose_reading(stamps, _as_written(frame, used), where)
            parts: dict[str, Hashable] = {}
            for part, name, count in zip(("hour", "minute"), names[start + 3 :], (25, 60), strict=False):
                repeated = pd.DataFrame({"day": days, **{key: _values(frame[n]) for key, n in parts.items()}})
                if repeated.duplicated().mean() < 0.3 or not frame[name].isin(range(count)).all():
                    break
                parts[part] = name
            return _with_hours(frame, days, used, parts, where)
    return None
