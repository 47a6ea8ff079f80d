"""Which columns are rain, PET, flow and temperature, and in what unit."""

import re
from dataclasses import dataclass
from pathlib import PurePath

import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records.arithmetic import columns_in, quoted
from statewise.records.axis import source_of
from statewise.records.checks import no_such_column
from statewise.records.facts import holds_numbers
from statewise.records.names import extreme, is_flag, ruled_out, suggests, words
from statewise.records.units import parse_unit, split_unit

PER_STEP = "mm per step"
NONE = "none"
"""Given in place of a column, to leave a role out."""


@dataclass(frozen=True)
class Source:
    """Where a role comes from: an expression in columns, the unit it is taken in, and the unit its file stated."""

    expression: str
    unit: str | None = None
    stated: str | None = None
    file: str | None = None
    """The file that it came from, if another had columns of the same names."""


def is_from(table: pd.DataFrame, file: str) -> bool:
    """Whether `file` is the table's path, or the end of it."""
    parts = PurePath(file).parts
    return bool(parts) and PurePath(table.attrs.get("path", source_of(table))).parts[-len(parts) :] == parts


def candidates(table: pd.DataFrame, role: str) -> list[str]:
    """The columns that may hold a role. A column with the role's own name has no rivals."""
    if role in table and table[role].count():
        return [role]
    if is_prepared(table):
        return []
    series = [name for name, column in table.items() if not is_flag(name) and _is_series(column)]
    found = [name for name in series if suggests(name, role)]
    if not isinstance(table.index, pd.DatetimeIndex):
        found = [name for name in found if words(split_unit(name)[0]) != ["t"]]
    series = [name for name in series if not ruled_out(name, role)]
    meanings = table.attrs.get("meanings", {})
    found = found or [name for name in series if suggests(meanings.get(name, ""), role)]
    if role == "flow" and not found:
        units = {name: parse_unit(_own_unit(table, name) or "") for name in series}
        found = [name for name, unit in units.items() if unit and unit.kind == "volume" and unit.seconds]
    return found


def _is_series(column: pd.Series) -> bool:
    """Cells such as "3.2 mm" count, so that they are reported and the role is not quietly left out."""
    if column.dtype.kind != "O":
        return holds_numbers(column) and bool(column.count())
    return bool(column.dropna().iloc[:200].astype(str).str.contains(r"\d").mean() > 0.5) if column.count() else False


def is_written(table: pd.DataFrame) -> bool:
    """Whether a table has the column of units by which `write_prepared` marks its files."""
    return "unit" in table and str(table["unit"].iloc[0]).startswith(PER_STEP)


def is_prepared(table: pd.DataFrame) -> bool:
    """Whether `prepare` made this table, or the file that it was read from."""
    return "recipe" in table.attrs or is_written(table)


def extreme_of(table: pd.DataFrame, name: str) -> str | None:
    """Whether a column holds a maximum or a minimum, by its name or by what its file says of it."""
    return extreme(name) or extreme(table.attrs.get("meanings", {}).get(name, ""))


def detect(table: pd.DataFrame, role: str) -> str | None:
    """The expression for a role, if the table has it. Several candidates are refused."""
    found = candidates(table, role)
    means = [name for name in found if not extreme_of(table, name)]
    if role == "temp" and not means:
        if sorted(str(extreme_of(table, name)) for name in found) == ["max", "min"]:
            return f"({quoted(found[0])} + {quoted(found[1])}) / 2"
        found = found if len(found) > 2 else []
    found = means or found
    if len(found) > 1:
        raise several(role, [repr(name) for name in found], source_of(table))
    return quoted(found[0]) if found else None


def several(role: str, listed: list[str], where: str) -> StatewiseError:
    """The error that lists the candidates for a role."""
    return StatewiseError(
        f"{where}: several columns could be {role}: {', '.join(listed)}. Choose one with --{role} NAME ({role}= in "
        f"sw.prepare), combine them as in --{role} '(a + b) / 2', or leave it out with --{role} {NONE}."
    )


def column_for(table: pd.DataFrame, name: str) -> str | None:
    """The column that a name stands for: itself, "column4" for the file's fourth, or itself less case and unit."""
    if name in table:
        return name
    if found := re.fullmatch(r"column([1-9]\d{0,5})", name):
        dated = isinstance(table.index, pd.DatetimeIndex)
        order = table.attrs.get("columns") or [*["date"] * dated, *table.columns]
        return next((column for column in order[int(found[1]) - 1 :][:1] if column in table), None)
    for spell in (str.casefold, lambda column: split_unit(column)[0].strip().casefold()):
        if len(alike := [column for column in table if spell(column) == name.casefold()]) == 1:
            return alike[0]
    return None


def columns_for(table: pd.DataFrame, expression: str) -> dict[str, str] | None:
    """The table's column for each name in an expression, or None if it lacks one."""
    found = {name: column for name in columns_in(expression) if (column := column_for(table, name))}
    return found if len(found) == len(columns_in(expression)) else None


def interpret(choice: str | int, tables: list[pd.DataFrame]) -> tuple[Source, list[int]]:
    """Read "FILE:EXPRESSION [UNIT]", of which any part will do, and say which tables it speaks of.

    The expression is empty if only a unit or a file is given.
    """
    text, scope, unit = str(choice).strip(), list(range(len(tables))), None
    for colon in re.finditer(r":|$", text):
        if named := [at for at in scope if is_from(tables[at], text[: colon.start()])]:
            text, scope = text[colon.end() :].strip(), named
            break

    def is_column(name: str) -> bool:
        return any(column_for(tables[at], name) for at in scope)

    if not is_column(text):
        marked = re.fullmatch(r"(?s)(.*)\[([^\[\]]+)\]", text) or re.fullmatch(r"(?s)(.*):([^:'\"`]+)", text)
        head, tail = split_unit(text[:200])
        if marked:
            text, unit = marked[1].strip(), marked[2].strip()
        elif parse_unit(text):
            text, unit = "", text
        elif tail and (is_column(head.strip()) or head.strip().isdigit()):
            text, unit = head.strip(), tail
    if not text or is_column(text):
        return Source(text and quoted(text), unit), scope
    text = f"column{text}" if text.isdigit() else text
    simple = not re.search(r"[-+*/'\"`]", text)
    for name in [text] if simple else columns_in(text):
        if not is_column(name):
            present = [column for at in scope for column in tables[at]]
            raise no_such_column(name, present, " and ".join(source_of(tables[at]) for at in scope))
    # A position means most in a file whose columns have no names.
    return Source(text, unit), [at for at in scope if all(n in tables[at] for n in columns_in(text))] or scope


def _own_unit(table: pd.DataFrame, name: str) -> str | None:
    return table.attrs.get("units", {}).get(name) or split_unit(name)[1]


def stated_unit(table: pd.DataFrame, columns: list[str], role: str) -> str | None:
    """The unit that a table gives its columns: in their headings, in a column of units, or for the whole file."""
    general = table.attrs.get("general_units", [])
    for name in unit_columns(table):
        if len(spelled := table[name].dropna().unique()) > 1:
            raise StatewiseError(
                f"{source_of(table)}: the unit changes from {spelled[0]} to {spelled[1]} in the column {name!r}. "
                "Convert the values to one unit, or put each part in its own file."
            )
        general = [part for text in spelled for part in text.split(" and ")]
    fitting = [unit for text in general if (unit := parse_unit(text)) and unit.suits(role)]
    fallback = min(fitting, key=lambda unit: unit.kind != "volume").label if fitting else None
    units = {_own_unit(table, name) or fallback for name in columns} - {None}
    if len(units) > 1:
        raise StatewiseError(
            f"{source_of(table)}: {', '.join(columns)} are in different units ({', '.join(sorted(map(str, units)))}). "
            f"Convert in the expression and state the unit of the result, as in --{role} '(a + 25.4 * b) / 2 [mm]'."
        )
    return units.pop() if units else None


def unit_columns(table: pd.DataFrame) -> list[str]:
    """The columns that name a unit in each row."""
    named = [
        name for name, column in table.items() if words(name) in (["unit"], ["units"]) and column.dtype.kind == "O"
    ]
    return [
        name
        for name in named
        if table[name].count() and parse_unit(str(table[name].dropna().iloc[0]).split(" and ")[0])
    ]
