"""Finding the table in a text file: its separator, its first and last rows, and its header.

Nothing here knows an agency. Data rows are those shaped like most of the file, and the header is the best row of
names just above them.
"""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, zip_longest

import numpy as np
import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records.cells import MISSING_WORDS, NUMBER, TEXT
from statewise.records.dates import DAY_PATTERN, STAMP, TIME_PATTERN
from statewise.records.names import is_flag, time_part
from statewise.records.units import parse_unit

SPACES = " "
MAX_COLUMNS = 10_000
_HEAD_LINES = 2000
# A spreadsheet's errors start with # too, and are cells.
_COMMENT = re.compile(r'(?i)[ \t"]*(?:#(?!N/A|NV\b|DIV/0|(?:VALUE|REF|NUM|NULL)!|NAME\?)|%|//|!)')
_SUMMARY = re.compile(r"(?i)\W*(?:(?:grand )?totals?|sum(?:me)?|mean|average|count|max(?:imum)?|min(?:imum)?)\W*")
_TOKEN = re.compile(rf'(?i)"[^"]*"|{DAY_PATTERN}(?: {TIME_PATTERN})?(?!\S)|\S+')
_PADDED_DATE = re.compile(r"(?m)^(\d{4})([ \d]\d)([ \d]\d)(?=  )")
_NUMBER = re.compile(NUMBER)


@dataclass(frozen=True)
class Layout:
    """A table's cells as text, indexed by line, with its header rows (names first) and the prose around it."""

    cells: pd.DataFrame
    header: list[list[str]]
    prose: list[str]
    separator: str
    padded_dates: bool


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if _NUMBER.fullmatch(cell) and cell.count(".") < 2:
        return "number"
    if STAMP.match(cell):
        return "date"
    if _NUMBER.fullmatch(cell):
        return "number"
    return "blank" if cell.lower() in MISSING_WORDS else "time" if re.fullmatch(TIME_PATTERN, cell) else "text"


def _split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [token.strip('"') for token in _TOKEN.findall(line)]
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))]


def _is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def _is_silent(line: str) -> bool:
    return _is_comment(line) or not line.strip(' \t,;|"\x1a')


def _digits(cells: list[str]) -> int:
    return sum(sum(map(str.isdigit, cell)) for cell in cells if _kind(cell) != "text")


def _separator(lines: list[str]) -> str:
    """The separator that leaves the most digits in cells that are whole numbers or dates."""
    rows = {mark: [row for line in lines if len(row := _split(line, mark)) > 1] for mark in "\t;|,"}
    score = {mark: sum(map(_digits, found)) for mark, found in rows.items()}
    best = max(score, key=score.__getitem__)
    spaced = sum(_digits(_split(line, SPACES)) for line in lines)

    def crowded(cell: str) -> bool:
        whole = _kind(cell) != "text" and not (best == "\t" and cell.count(SPACES) > 1 and ":" not in cell)
        return not whole and SPACES in cell and all(_kind(part) != "text" for part in cell.split())

    lumped = 2 * sum(any(map(crowded, row)) for row in rows[best]) > len(rows[best])
    return SPACES if spaced > 2 * score[best] or (lumped and spaced >= score[best]) else best


@dataclass(frozen=True)
class _Shape:
    """What the data rows look like: where their date is, if they have one, and where their numbers are."""

    key: int
    dated: bool
    numbers: list[int]
    width: int
    example: list[str]

    @classmethod
    def of(cls, rows: list[list[str]]) -> "_Shape | None":
        def key(row: list[str]) -> tuple[bool, int]:
            kinds = [_kind(cell) for cell in row]
            return "date" in kinds, kinds.index("date" if "date" in kinds else "number")

        rows = [row for row in rows if {"date", "number"} & set(map(_kind, row))]
        weight: Counter[tuple[bool, int]] = Counter()
        for row in rows:
            weight[key(row)] += _digits(row)
        if not rows:
            return None
        dated, position = weight.most_common(1)[0][0]
        rows = [row for row in rows if key(row) == (dated, position)]
        rows = rows[len(rows) // 3 :]
        columns = [Counter(map(_kind, column)) for column in zip_longest(*rows, fillvalue="")]
        numbers = [at for at, kinds in enumerate(columns) if kinds["number"] > kinds["text"]]
        return cls(position, dated, numbers, len(columns), rows[len(rows) // 2])

    def fits(self, row: list[str]) -> bool:
        """Whether a row is data. A mistyped date still counts, so that it is reported and not lost."""
        kinds = [_kind(cell) for cell in row] + ["blank"] * self.width
        found = Counter(kinds[at] for at in self.numbers)
        if self.dated:
            mistyped = len(row) > self.key and re.match(r"\d+[-/.]\S*\d|$", row[self.key]) is not None
            return kinds[self.key] == "date" or (mistyped and found["number"] > found["text"])
        if not found["number"]:
            return not found["text"] and any(row[at] for at in self.numbers if at < len(row)) and "-" not in row[0]
        if _SUMMARY.fullmatch(row[0]) and not _SUMMARY.fullmatch(self.example[0]):
            return False
        whole = len(row) == self.width and found["number"] >= found["text"]
        return whole or (2 * len(row) > len(self.numbers) and kinds[self.key] == "number")

    def matches(self, row: list[str]) -> bool:
        """Whether a row is just like the body, which a small table in the preamble is not."""
        if self.dated:
            return len(row) > self.key and (":" in row[self.key]) == (":" in self.example[self.key])
        return 2 * sum(_kind(cell) == "number" for cell in row) > len(self.numbers)


def find_table(text: str, where: str, separator: str | None = None) -> Layout:
    """Take a file's text apart into its table, its header and its prose."""
    text = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).lstrip("\ufeff")
    head = text[:2_000_000].split("\n", _HEAD_LINES)
    head = head[:-1] if len(head) > _HEAD_LINES or len(text) > 2_000_000 else head
    sample = [line for line in head if not _is_silent(line)][-120:]
    numbered = [line for line in sample if line[:4].isdigit()]
    if numbered and all(map(_PADDED_DATE.match, numbered)) and any(" " in line[:8] for line in numbered):
        whole = _PADDED_DATE.sub(lambda found: "-".join(found.groups()).replace(" ", "0"), text)
        table = find_table(whole, where, separator)
        return Layout(table.cells, table.header, table.prose, table.separator, padded_dates=True)
    separator = separator or _separator(sample)
    shape = _Shape.of([_split(line, separator) for line in sample])
    first = _first_row(head, separator, shape) if shape else None
    if shape is None or first is None:
        raise StatewiseError(
            f"{where} holds no table: no rows of numbers were found in its first {_HEAD_LINES:,} lines."
        )
    header, top = _header(head[:first], separator, shape)
    start, end = sum(map(len, head[:first])) + first, len(text)
    while (cut := text.rfind("\n", start, end)) >= 0:
        if not _is_silent(line := text[cut + 1 : end]) and shape.fits(_split(line, separator)):
            break
        end = cut
    cells = _cells(text[start:end], separator, shape, first + 1, header, where)
    prose = [line for line in [*head[:top], *text[end:].split("\n")[:100]] if line.strip()]
    return Layout(cells, header, prose, separator, padded_dates=False)


def _first_row(head: list[str], separator: str, shape: _Shape) -> int | None:
    rows = ((number, _split(line, separator)) for number, line in enumerate(head) if not _is_silent(line))
    first = None
    for fits, group in groupby(rows, key=lambda row: shape.fits(row[1])):
        if fits:
            run = [row for _, row in zip(range(30), group, strict=False)]
            first = run[0][0]
            if len(run) == 30 or any(shape.matches(row) for _, row in run):
                break
    return first


def _names(line: str, separator: str, shape: _Shape) -> list[str]:
    """A line's cells, lined up with the columns below as far as they can be."""
    names = _split(line, separator)
    if names[:1] != ["#"] or len(names) != shape.width or separator == SPACES:
        line = re.sub(r"^\s*(?:#+|%|//|!)\s*(?=[^\s,;])", "", line)
        names = _split(line, separator)
    if separator == SPACES:
        names = [name.strip('"') for name in re.findall(r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?', line)]
        for other in (re.split(r"\s{2,}|\t", line.strip()), line.split()):
            names = other if len(names) != shape.width == len(other) else names
        after = shape.key + 1
        if ":" in shape.example[shape.key] and after < len(names) and time_part(names[after]) in ("time", "hour"):
            del names[after]
    # R writes no name over its row numbers.
    if len(names) == shape.width - 1 and line.startswith('"') and shape.example[0].isdigit():
        names.insert(0, "")
    return names


def _header(above: list[str], separator: str, shape: _Shape) -> tuple[list[list[str]], int]:
    """The row of names and the rows under it, and the line on which they start."""
    rows: list[tuple[float, int, list[str]]] = []
    for number in [number for number, line in enumerate(above) if line.strip(' \t,;|"-=+_')][:-9:-1]:
        comment, row = _is_comment(above[number]), _names(above[number], separator, shape)
        filled = [cell for cell in row if cell]
        timed = any(map(time_part, filled))
        if separator == SPACES:
            lined_up = len(row) > max(shape.numbers, default=0) and all(map(is_flag, row[shape.width :]))
        else:
            lined_up = any(row[at] for at in shape.numbers or [0] if at < len(row))
            lined_up &= timed or not any(row[shape.width :]) or any(map(is_flag, row[shape.width :]))
        names = {cell for cell in filled if _kind(cell) != "number" and (len(cell) == 1 or not parse_unit(cell))}
        labelled = bool(filled) and filled[0].endswith(":") and not timed
        if lined_up and not labelled and "date" not in map(_kind, row) and (not comment or len(row) == shape.width):
            codes = all(re.fullmatch(r"\d+[sdn]|[(\[].*[)\]]", cell) for cell in filled)
            rows.append((0 if codes else len(names) + 2 * timed - 1.5 * comment, number, row))
        elif separator == SPACES and filled and all(map(parse_unit, filled)) and len(row) == len(shape.numbers):
            units = dict(zip(shape.numbers, row, strict=True))
            rows.append((0, number, [units.get(at, "") for at in range(shape.width)]))
        elif not comment and (rows or labelled or _digits(row)):
            break
    score, top, _ = max(rows, key=lambda row: row[0], default=(0, 0, []))
    if score <= 0:
        return [], len(above)
    return [
        row for _, number, row in reversed(rows) if number == top or (number > top and not _is_comment(above[number]))
    ], top


def _cells(body: str, separator: str, shape: _Shape, first: int, header: list[list[str]], where: str) -> pd.DataFrame:
    cells = _even_rows(body, separator) if separator != SPACES else None
    if cells is None:
        cells = _ragged_rows(body, separator, shape, first, where)
    cells = cells.set_axis(pd.RangeIndex(first, first + len(cells), name="line"))
    cells = pd.DataFrame({position: column.str.strip() for position, column in cells.items()})
    # Only a row that does not start with a digit can be blank, a comment or the header again.
    odd = cells[~cells[0].str.match(r"[-+]?\d").to_numpy(bool)]
    idle = (odd == "").all(axis=1) | odd[0].isin([cell for cell in odd[0].unique() if _is_comment(cell)])
    for row in header:
        idle |= (odd.iloc[:, : len(row)] == pd.Series(row[: odd.shape[1]])).all(axis=1)
    cells = cells.drop(index=odd.index[idle.to_numpy(bool)]) if idle.any() else cells
    for position in range(len(header[0]) if header else cells.shape[1], cells.shape[1]):
        if (extra := cells[position].str.fullmatch(NUMBER)).any():
            raise StatewiseError(
                f"{where}, line {extra.idxmax()} has more numbers than the header has names ({len(header[0])}). "
                "Name every column. If commas are decimal marks as well as separators, save the file with semicolons."
            )
    return cells


def _even_rows(body: str, separator: str) -> pd.DataFrame | None:
    """The fast way, for rows that all have the same number of cells."""
    import pyarrow as pa
    import pyarrow.csv

    names = [str(position) for position in range(len(_split(body[:1_000_000].partition("\n")[0], separator)))]
    if len(names) > MAX_COLUMNS or f'{separator} "' in body[:10_000]:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(f"{body}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values='"' in body),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    cells = pd.DataFrame({position: pd.array(column, dtype=TEXT) for position, column in enumerate(table.columns)})
    return cells if len(cells) == body.count("\n") + 1 or '"' not in body else None


def _ragged_rows(body: str, separator: str, shape: _Shape, first: int, where: str) -> pd.DataFrame:
    lines = body.split("\n")
    if separator == SPACES:
        rows = _spaced_rows(lines, shape, first, where)
    else:
        rows = []
        reader = csv.reader(
            io.StringIO("\n".join("" if line.startswith("#") and _is_comment(line) else line for line in lines)),
            delimiter=separator,
            skipinitialspace=True,
        )
        try:
            for row in reader:
                swallowed = lines[len(rows) + 1 : reader.line_num]
                if any(shape.fits(_split(line, separator)) for line in swallowed):
                    raise csv.Error
                rows += [row, *[[]] * len(swallowed)]
        except csv.Error:
            raise StatewiseError(f"{where}, line {first + len(rows)}: a quote is opened and never closed.") from None
    if (width := max(map(len, rows))) > MAX_COLUMNS:
        raise StatewiseError(
            f"{where} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Put time down the rows."
        )
    return pd.DataFrame({at: pd.array(cells, dtype=TEXT) for at, cells in enumerate(zip_longest(*rows, fillvalue=""))})


def _spaced_rows(lines: list[str], shape: _Shape, first: int, where: str) -> list[list[str]]:
    """Rows parted by spaces. A short one must not shift its numbers into the wrong columns."""
    lines = ["" if _is_silent(line) else line.partition(" #")[0] for line in lines]
    rows = [_split(line, SPACES) for line in lines]
    needed = max(shape.numbers, default=0) + 1
    short = [at for at, row in enumerate(rows) if shape.numbers and shape.numbers[0] < len(row) < needed]
    short = [at for at in short if shape.fits(rows[at])]
    if not short:
        return rows
    full = [line for line, row in zip(lines, rows, strict=True) if len(row) >= needed][:200]
    spans = np.array([[token.span() for token in _TOKEN.finditer(line)][:needed] for line in full])
    starts, ends = spans[..., 0].min(axis=0), spans[..., 1].max(axis=0)
    for at in short:
        tokens = list(_TOKEN.finditer(lines[at]))
        places = [np.flatnonzero((starts < token.end()) & (ends > token.start())) for token in tokens]
        if (starts[1:] >= ends[:-1]).all() and all(len(place) == 1 for place in places) and "  " in full[0].strip():
            placed = {int(place[0]): token[0] for place, token in zip(places, tokens, strict=True)}
            rows[at] = [placed.get(position, "") for position in range(needed)] if len(placed) == len(tokens) else []
        else:
            rows[at] = _split(lines[at].replace(SPACES, "\t"), "\t") if lines[at].count(SPACES) == needed - 1 else []
        if not rows[at]:
            raise StatewiseError(
                f"{where}, line {first + at} has {len(tokens)} values where other rows have {needed}, and spaces do "
                "not show which is missing. Write NA in its place."
            )
    return rows
