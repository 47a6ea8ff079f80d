"""Dates and times in their ordinary spellings, read a whole column at a time."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from statewise.exceptions import StatewiseError
from statewise.records.axis import step_of
from statewise.records.cells import TEXT
from statewise.records.units import plain
from statewise.records.zones import with_offsets

_MONTHS = ["jan|ene", "feb|fev", "mar|mrz|maer", "apr|avr|abr", "may|mai|maj", "jun|juin", "jul|juil"]
_MONTHS += ["aug|aou|ago|avg", "sep", "oct|okt", "nov", "dec|dez|dic"]
_NAME = (
    r"(?:jan|ene|f[eé][bv]|m[aä]r|mrz|a[pvb]r|ma[yij]|ju[nli]|a[uv]g|ao[uû]|ago|sep|o[ck]t|nov|d[eéi][cz])[a-zéû]*\.?"
)
_ORDINAL = r"\d{1,2}(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY_PATTERN = (
    rf"{_WEEKDAY}(?:\d{{1,4}}[-/]\d\d?[-/]\d{{1,4}}|\d\d?\. ?\d\d?\. ?(?:\d{{4}}|\d\d)|\d{{4}}\.\d\d?\.\d\d?"
    rf"|{_ORDINAL}\.?[-/ ]?{_NAME}[-/, ]{{0,2}}(?:\d{{4}}|\d\d)|{_NAME}[- ]{_ORDINAL},?[- ]\d{{4}}"
    rf"|\d{{4}}[-/ ]{_NAME}[-/ ]\d\d?)"
)
TIME_PATTERN = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
_MONTH_PATTERN = rf"\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|{_NAME}[- ]\d{{4}}"
_STAMP = (
    rf"(?i)^(?P<day>{DAY_PATTERN}|\d{{4}} \d\d? \d\d?|(?:1[6-9]|2[01])\d{{6}}|{_MONTH_PATTERN})"
    rf"(?:(?:[t_:]|,? +)(?P<time>{TIME_PATTERN}|\d\d(?:\.?\d\d){{0,2}}|\d\d? ?[ap]m)"
    r" ?(?P<zone>[a-z]{1,4}|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)?|z)?$"
)
STAMP = re.compile(_STAMP)


def refuse_date(column: pd.Series, wrong: ArrayLike, where: str, cause: str = "is not a date") -> NoReturn:
    """Name the first wrong cell of a column whose index gives its place."""
    row = int(np.argmax(wrong))
    cell = column.iloc[row]
    shown = "a blank" if pd.isna(cell) else f"{cell:.15g}" if isinstance(cell, float) else repr(cell)
    raise StatewiseError(
        f"{where}, {column.index.name or 'row'} {column.index[row]}: {shown} in {column.name} {cause}. "
        "Correct or remove that row, or start it with # if it is a comment."
    )


def from_parts(year: ArrayLike, month: ArrayLike, day: ArrayLike) -> pd.DatetimeIndex:
    """Dates from their numbers, with NaT where there is no such date."""
    year, month, day = np.broadcast_arrays(*(np.asarray(part, float) for part in (year, month, day)))
    valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    valid &= (np.floor(year) == year) & (np.floor(month) == month) & (np.floor(day) == day)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("M8[M]")
    days = months.astype("M8[D]") + np.where(valid, day - 1, 0).astype(np.int64)
    return pd.DatetimeIndex(days.astype("M8[us]")).where(valid & (days.astype("M8[M]") == months))


def full_years(years: ArrayLike) -> ArrayLike:
    """Give two-digit years the centuries that make them one run, ending no later than next year."""
    years = np.asarray(years, float)
    short = np.unique(years[years < 100])
    if not len(short):
        return years
    last = short[np.diff(short, append=short[0] + 100).argmax()]
    limit = pd.Timestamp.now().year + 1
    return np.where(years < 100, limit - (limit - last) % 100 - (last - years) % 100, years)


def from_digits(column: pd.Series) -> pd.DatetimeIndex | None:
    """Stamps from numbers such as 20110131 or 2011013123, if nearly all of them are that."""
    values = column.to_numpy(float, na_value=np.nan)
    middle = values[len(values) // 2] if np.isfinite(values[len(values) // 2]) else values[0]
    digits = len(f"{middle:.0f}")
    if digits not in (8, 10, 12, 14) or not 1700 <= middle / 10 ** (digits - 4) < 2200:
        return None
    day, clock = np.divmod(values * 10.0 ** (14 - digits), 1e6)
    hour, minute, second = clock // 1e4, clock // 100 % 100, clock % 100
    valid = (hour <= 24) & (minute < 60) & (second < 60) & (values % 1 == 0)
    stamps = from_parts(day // 1e4, day // 100 % 100, day % 100).where(valid)
    return stamps + seconds(hour * 3600 + minute * 60 + second) if stamps.notna().mean() > 0.9 else None


def seconds(count: ArrayLike) -> pd.TimedeltaIndex:
    """Spans from seconds, to the microsecond."""
    count = np.asarray(count, float)
    valid = np.abs(count) < 1e11
    return pd.TimedeltaIndex((np.where(valid, count, 0) * 1e6).round().astype(np.int64).view("m8[us]")).where(valid)


def times_of_day(column: pd.Series) -> pd.TimedeltaIndex:
    """The time since midnight, with NaT for a cell that is no time. A blank is midnight, and 24:00 the next one."""
    codes, spellings = pd.factorize(column.astype(TEXT).fillna(""))
    return seconds(np.array([_time_of_day(spelling) for spelling in spellings])[codes])


def _time_of_day(text: str) -> float:
    if not text.strip("-: "):
        return 0.0
    found = re.fullmatch(r"(\d\d?)(?:[:.]?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?)? ?(?:([ap])\.?m\.?)?", text.lower())
    if not found:
        return np.nan
    hour, minute, second = int(found[1]), int(found[2] or 0), float((found[3] or "0").replace(",", "."))
    if hour > (12 if found[4] else 24) or minute > 59 or second >= 60:
        return np.nan
    return (hour % 12 + 12 * (found[4] == "p") if found[4] else hour) * 3600 + minute * 60 + second


def from_text(column: pd.Series, clock: pd.Series | None, dayfirst: bool | None, where: str) -> pd.DatetimeIndex:
    """Stamps from a column of text, and perhaps a second one that holds the time of day."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pa.array(column.astype(TEXT).fillna(""))
    if clock is None:
        try:
            text[:100].cast(pa.timestamp("us"))
            return pd.DatetimeIndex(text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            pass
    pieces = pc.extract_regex(pc.utf8_trim_whitespace(text), _STAMP)
    if pieces.null_count:
        refuse_date(column, pieces.is_null().to_numpy(zero_copy_only=False), where)
    days, times, zones = (pd.Series(pc.struct_field(pieces, part), dtype=TEXT) for part in ("day", "time", "zone"))
    since_midnight = times_of_day(times if clock is None else clock)
    if since_midnight.hasnans:
        refuse_date(column if clock is None else clock, since_midnight.isna(), where, "is not a time of day")
    codes, spellings = pd.factorize(days)
    readings = {order: dates[codes] + since_midnight for order, dates in _readings(spellings.tolist()).items()}
    if dayfirst is not None and "dmy" in readings:
        readings = {order: readings[order] for order in ["dmy" if dayfirst else "mdy"]}
    wall = choose_reading(readings, column, where)
    return with_offsets(wall, zones, where) if (zones != "").any() else wall


def _readings(spellings: list[str]) -> dict[str, pd.DatetimeIndex]:
    """The dates under each order of day, month and year that the spellings leave open."""
    parts = np.array([_numbers(spelling) for spelling in spellings], float)
    unsure = parts[:, 3] > 0
    orders = {"ymd": (0, 1, 2)}
    if unsure.any():
        orders = {"dmy": (2, 1, 0), "mdy": (2, 0, 1)} | (orders if parts[unsure, 2].max() <= 31 else {})
    readings = {}
    for name, order in orders.items():
        year, month, day = np.where(unsure[:, None], parts[:, order], parts[:, :3]).T
        readings[name] = from_parts(full_years(year), month, day)
    return readings


def _numbers(spelling: str) -> tuple[float, float, float, bool]:
    """Year, month and day, or else the three numbers as written and True."""
    digits = re.findall(r"\d+", spelling)
    numbers = [int(part) for part in digits]
    if named := re.search(_NAME, re.sub(f"^{_WEEKDAY}", "", spelling.lower())):
        month = next((n for n, starts in enumerate(_MONTHS, 1) if re.match(starts, plain(named[0]))), np.nan)
        year, day = numbers[:: 1 if len(digits[0]) == 4 else -1] if len(numbers) == 2 else (numbers[0], 1)
        return year, month, day, False
    if len(numbers) == 1:
        return numbers[0] // 10000, numbers[0] // 100 % 100, numbers[0] % 100, False
    if len(numbers) == 2:
        return max(numbers), min(numbers), 1, False
    if 3 in (len(digits[0]), len(digits[2])):
        return np.nan, np.nan, np.nan, False
    return numbers[0], numbers[1], numbers[2], len(digits[0]) <= 2


def choose_reading(readings: dict[str, pd.DatetimeIndex], column: pd.Series, where: str) -> pd.DatetimeIndex:
    """The one reading that is a real date in every row or, failing that, the one that makes an unbroken record."""
    fewest = min(stamps.isna().sum() for stamps in readings.values())
    fill = {order: _fill(stamps) if len(readings) > 1 else 1.0 for order, stamps in readings.items()}
    # A year first in two digits is so rare that it must be plainly the best reading.
    if "dmy" in fill and fill.get("ymd", 1.0) < 3 * max(fill["dmy"], fill.get("mdy", 0)) and len(fill) == 3:
        usual = min(readings[order].isna().sum() for order in ("dmy", "mdy"))
        readings = {order: stamps for order, stamps in readings.items() if order != "ymd" or usual > fewest}
    ranked = sorted((order for order in readings if readings[order].isna().sum() == fewest), key=lambda o: -fill[o])
    best = readings[ranked[0]]
    if fewest:
        refuse_date(column, best.isna(), where, "is not a date, read as the other rows are")
    rivals = [order for order in ranked[1:] if not readings[order].equals(best)]
    if not rivals or (fill[ranked[0]] > 0.6 and fill[ranked[0]] > 3 * fill[rivals[0]]):
        return best
    if "dmy" in ranked and re.match(r"\d+\. ?\d+\.", str(column.iloc[0])):
        return readings["dmy"]
    row = int(np.argmax(best != readings[rivals[0]]))
    raise StatewiseError(
        f"{where}, {column.index.name or 'row'} {column.index[row]}: {column.iloc[row]} may be {best[row]:%d %B %Y} or "
        f"{readings[rivals[0]][row]:%d %B %Y}, and no other row tells day from month. "
        "Pass --dayfirst or --monthfirst (dayfirst=True or False in sw.read)."
    )


def _fill(stamps: pd.DatetimeIndex) -> float:
    """The share of its own axis that a record fills."""
    stamps = stamps.dropna().unique()
    step = step_of(stamps)
    return 0.0 if step is None else min(1.0, len(stamps) / ((stamps.max() - stamps.min()) / step + 1))
