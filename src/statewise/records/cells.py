"""From cells of text to numbers, whichever mark is the decimal one and whichever word means missing."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records.files import FORMULA
from statewise.records.names import is_identifier

TEXT = "string[pyarrow]"
_GROUP_MARKS = "'’ \xa0\u202f"
NUMBER = rf"[-+−]?(?:[0-9]+(?:[.,{_GROUP_MARKS}][0-9]{{3}})*(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eEdD][-+]?[0-9]+)?"

# Those from "ice" on are what the USGS writes in place of a value.
MISSING_WORDS = {"", "na", "nan", "-nan", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>", "null", "none", "nil", "nd"}
MISSING_WORDS |= {"-", "--", "---", "–", "—", ".", "?", "*", "m", "missing", "no data", "nodata", "lücke", "luecke"}
MISSING_WORDS |= {"ice", "eqp", "ssn", "bkw", "dis", "rat", "mnt", "fld", "***"}

_GROUPED = {mark: rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in ".,"}
_OTHER = {".": ",", ",": "."}


def typed(cells: pd.DataFrame, separator: str, decimal: str | None, where: str) -> pd.DataFrame:
    """Turn columns of numbers into floats. One with a few words among its numbers keeps both, to be named later."""
    if decimal not in (None, ".", ","):
        raise StatewiseError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    columns: dict[str, pd.Series] = {}
    numerals: dict[str, pd.Series] = {}
    for name, column in cells.items():
        first = column.iloc[0]
        if re.fullmatch(r"0\d{3,}", first) and (is_identifier(name) or (column == first).all()):
            columns[name] = column
        elif (values := _floats(column)) is not None:
            columns[name], numerals[name] = values, column
        elif (found := _numerals(column)) is not None:
            numerals[name] = found
        else:
            columns[name] = _text(column)
    if decimal == "," or not numerals.keys() <= columns.keys():
        marks = {name: _decimal_mark(column) for name, column in numerals.items()}
        shown = set(marks.values()) - {None}
        usual = shown.pop() if len(shown) == 1 else None
        for name, column in numerals.items():
            mark = decimal or marks[name] or usual or _likely_mark(column, separator, f"{where}, line {{}}: {name}")
            columns[name] = _convert(cells[name], column, mark)
    return pd.DataFrame({name: columns[name] for name in cells}, copy=False)


def _floats(column: pd.Series) -> pd.Series | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pa.array(column)
    try:
        # A failed cast costs as much as a whole one, so try the first rows alone.
        for part in (text[:100], text):
            values = pc.if_else(pc.equal(part, ""), None, part).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return pd.Series(values.to_numpy(zero_copy_only=False), index=column.index, copy=True)


def _numerals(column: pd.Series) -> pd.Series | None:
    """The cells that are numbers, tidied, with the rest blank. None if the column is mostly text."""
    sample = column.iloc[:: len(column) // 500 + 1]
    sample = sample[~sample.str.lower().isin(MISSING_WORDS)]
    if len(sample) and sample.str.fullmatch(NUMBER).mean() < 0.5:
        return None
    numerals = column.where(column.str.fullmatch(NUMBER), "")
    if (numerals == "").all() and column.str.fullmatch("[A-Za-z*]").any():
        return None
    return (
        numerals.str.replace(f"[{_GROUP_MARKS}]", "", regex=True)
        .str.replace("−", "-")
        .str.replace("[dD]", "e", regex=True)
    )


def _decimal_mark(numerals: pd.Series) -> str | None:
    """The mark that most of the telling cells use. "1,234" tells nothing."""
    votes = {
        mark: (numerals.str.contains(rf"[{mark}][^.,]*$") & ~numerals.str.fullmatch(_GROUPED[mark])).sum()
        for mark in ".,"
    }
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _likely_mark(numerals: pd.Series, separator: str, place: str) -> str:
    commas = numerals[numerals.str.contains(",", regex=False)]
    if commas.empty or (commas.str.count(",") > 1).any():
        return "."
    if separator == ";":
        return ","
    raise StatewiseError(
        f"{place.replace('{}', str(commas.index[0]))} is {commas.iloc[0]}, and nothing in the file shows whether that "
        "comma marks decimals or thousands. Pass --decimal , or --decimal . (decimal= in sw.read)."
    )


def _convert(cells: pd.Series, numerals: pd.Series, mark: str) -> pd.Series:
    other = _OTHER[mark]
    fits = ~numerals.str.contains(other, regex=False) | numerals.str.fullmatch(rf"{_GROUPED[other]}(?:[{mark}]\d*)?")
    fits &= (numerals != "") & ~numerals.str.contains(rf"[{mark}].*[{mark}]")
    values = _floats(numerals.where(fits, "").str.replace(other, "", regex=False).str.replace(",", ".", regex=False))
    assert values is not None
    stray = (~fits & ~cells.str.lower().isin(MISSING_WORDS)).to_numpy(bool)
    return values.astype(object).mask(stray, cells.astype(object)) if stray.any() else values


def _text(column: pd.Series) -> pd.Series:
    if column.iloc[0].lower() in ("true", "false") and column.str.lower().isin(["true", "false"]).all():
        return (column.str.lower() == "true").astype(bool)
    if column.str.startswith("'").any():
        column = column.str.replace(f"^'('*(?:{FORMULA}))", r"\1", regex=True)
    return column.mask(column == "")


def without_codes(frame: pd.DataFrame, missing: Iterable[float | str]) -> pd.DataFrame:
    """Blank every cell that holds one of the `missing` numbers or words."""
    spelled = [str(code).strip() for code in missing]
    if not spelled:
        return frame
    numbers = pd.to_numeric(pd.Series(spelled).str.replace(",", "."), errors="coerce").dropna().to_numpy(float)
    # A code such as -99.9 changes when a file keeps it in single precision.
    numbers = np.concatenate([numbers, numbers.astype(np.float32)])
    frame = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind in "fiu":
            frame[name] = column.mask(column.isin(numbers))
        elif column.dtype.kind == "O":
            kept = column.astype(object).mask(column.isin([*spelled, *numbers.tolist()]))
            values = pd.to_numeric(kept, errors="coerce")
            if kept.count() < column.count():
                frame[name] = values if values.count() == kept.count() else kept
    return frame
