"""Tables that are not yet a row for each step and a column for each quantity."""

import calendar
import re

import pandas as pd

from statewise.records.dates import from_parts
from statewise.records.facts import holds_numbers
from statewise.records.names import is_flag, is_generic, time_part, words
from statewise.records.units import split_unit

_YMD = ("year", "month", "day")


def one_row_each(frame: pd.DataFrame) -> pd.DataFrame:
    """Unfold a yearbook's table, which has a column for each month of the year or for each day of the month."""
    parts = {time_part(name): name for name in frame}
    if "year" not in parts or ("month" in parts) == ("day" in parts):
        return frame
    names, plain = list(frame.columns), {name: "".join(words(name)) for name in frame if not is_flag(name)}
    if "day" in parts:
        across, stem = "month", "value"
        patterns = [f"{name[:3]}({name[3:]})?" for name in map(str.lower, calendar.month_name[1:])]
    else:
        across, stem = "day", next((text[:-2] for text in plain.values() if re.fullmatch(r"[a-z]*31", text)), "")
        patterns = [f"{stem}0?{day}" for day in range(1, 32)]
    series = [next((name for name in plain if re.fullmatch(pattern, plain[name])), None) for pattern in patterns]
    if None in series:
        return frame
    pieces, shared = [], frame[names[: names.index(series[0])]]
    for number, name in enumerate(series, 1):
        beside = next(iter(names[names.index(name) + 1 :]), "")
        flags = {"flag": frame[beside]} if is_flag(beside) else {}
        pieces.append(shared.assign(**{across: number, stem if len(stem) > 3 else "value": frame[name]}, **flags))
    table = pd.concat(pieces)
    year, month, day = (pd.to_numeric(table[parts.get(part, part)], errors="coerce") for part in _YMD)
    # The grid has a cell for 30 February. A value in one is kept, to be refused by its line.
    return table[from_parts(year, month, day).notna() | table.iloc[:, shared.shape[1] + 1].notna().to_numpy()]


def one_column_each(frame: pd.DataFrame, prose: list[str]) -> pd.DataFrame:
    """Spread a table with one column of values, and another that says what each is, into a column per quantity."""
    keys = [name for name in frame if re.fullmatch("param(eter)?( parametre)?|variable|element", " ".join(words(name)))]
    values = [name for name in frame if is_generic(name) and holds_numbers(frame[name])]
    if len(keys) != 1 or len(values) != 1 or not isinstance(frame.index, pd.DatetimeIndex):
        return frame
    flags, pieces = [name for name in frame if is_flag(name)], []
    for key, rows in frame.groupby(keys[0], sort=False):
        code = str(key).removesuffix(".0")
        legend = rf"(?:^|and |, )\W*((?:(?! and ).)+?)\s*\({re.escape(keys[0])}\s*=\s*{re.escape(code)}\)"
        name = next((found[1] for line in prose if (found := re.search(legend, line[:500]))), None)
        name = name or (f"{keys[0]} {code}" if code.isdigit() else code)
        stated = [rows[unit].iloc[0] for unit in frame if words(unit)[:1] in (["unit"], ["units"])]
        unit = next(iter(stated), split_unit(values[0])[1])
        name = f"{name} ({unit})" if unit else name
        pieces.append(rows[[*values, *flags]].set_axis([name, *(f"{name} {flag}" for flag in flags)], axis=1))
    if not pieces or not all(piece.index.is_unique for piece in pieces):
        return frame
    wide = pd.concat(pieces, axis=1, sort=True)
    wide.attrs = {"source": frame.attrs["source"]}
    return wide
