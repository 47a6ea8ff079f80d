"""Quality flags and multi-day totals: the columns that say when a value should not be used."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from statewise.records.axis import DAY
from statewise.records.facts import holds_numbers
from statewise.records.names import is_flag, is_identifier, words


def period_column(table: pd.DataFrame) -> str | None:
    """The column that says over how many days each total was gathered."""
    pattern = r"period over which.*|(days|period) of accumulation.*|accumulation (days|period).*|days (of )?accum\w*"
    return next((name for name in table if re.fullmatch(pattern, " ".join(words(name)))), None)


def accumulated(table: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows covered by a total of several days, whose daily amounts nobody knows."""
    covered = np.zeros(len(table), bool)
    name = period_column(table)
    if name is not None and isinstance(table.index, pd.DatetimeIndex):
        days = pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan)
        for row in np.flatnonzero((days > 1) & (days < 400)):
            end = table.index[row]
            covered |= (table.index > end - DAY * (days[row] - 0.5)) & (table.index <= end)
    return covered


def flag_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """Each column of flags, and the series it speaks of: the one it is named after, or else the one on its left."""
    flags = [
        name
        for name, column in table.items()
        if is_flag(name)
        or (re.fullmatch(r"column\d+", name) and column.dtype.kind == "O" and not holds_numbers(column))
    ]
    others = [*flags, period_column(table)]
    series = [name for name in table if name not in others and holds_numbers(table[name]) and not is_identifier(name)]
    order = list(table.columns)
    found = {}
    for flag in flags:
        stem = {word for word in words(flag) if not is_flag(word)}
        namesakes = [name for name in series if stem and stem <= set(words(name))]
        left = [name for name in series if order.index(name) < order.index(flag)]
        if namesakes or left or is_flag(flag):
            found[flag] = namesakes or left[-1:] or series
    return found


def spelled(flags: pd.Series) -> pd.Series:
    """Flags as text, so that the number 130 reads "130"."""
    return flags.astype("string").str.removesuffix(".0")


def flagged(flags: pd.Series, unwanted: list[str]) -> NDArray[np.bool_]:
    """The rows with an unwanted flag, in either case, alone or as one of several such as "A:e"."""
    text, wanted = spelled(flags), {flag.casefold().removesuffix(".0") for flag in unwanted}
    hits = [
        cell for cell in text.dropna().unique() if wanted & {cell.casefold(), *re.split(r"[:;,| ]+", cell.casefold())}
    ]
    return text.isin(hits).to_numpy(bool)
