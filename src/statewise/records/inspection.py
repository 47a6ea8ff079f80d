"""A printable account of what was understood of some files, whether or not they can be prepared."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records.axis import describe_step, label, source_of, step_of
from statewise.records.checks import Balance
from statewise.records.facts import holds_numbers
from statewise.records.flags import flag_columns, spelled
from statewise.records.names import ROLES, is_identifier
from statewise.records.preparing import Table, loaded, prepare
from statewise.records.reading import listed
from statewise.records.recipe import Recipe
from statewise.records.roles import candidates
from statewise.records.units import split_unit


@dataclass(frozen=True, repr=False)
class Inspection:
    """The tables as read, the records made of them, any warnings, and the `problem` that would stop `prepare`."""

    tables: list[pd.DataFrame]
    records: list[pd.DataFrame] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problem: str | None = None

    def __repr__(self) -> str:
        sections = [*map(_table_lines, self.tables), *map(_record_lines, self.records)]
        sections += [
            [f"Note: {warning}" for warning in self.warnings],
            [f"Problem: {self.problem}"] * bool(self.problem),
        ]
        # A heading could hold escape codes, which a terminal would obey.
        text = "\n\n".join("\n".join(lines) for lines in sections if lines)
        return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def inspect(*tables: Table, **options: Any) -> Inspection:
    """Show roles, units, step, period, gaps, flags and the water balance. The options are those of `prepare`.

    Only a file that cannot be read at all raises an error.
    """
    reading: dict[str, Any] = {key: options.get(key) for key in ("dayfirst", "timezone", "decimal", "sheet")}
    raw = loaded(tables, Recipe(missing=listed(options.get("missing")), **reading))
    overridden = options.pop("ignore_balance", False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StatewiseWarning)
        try:
            prepared = prepare(*raw, **options, ignore_balance=True)
        except StatewiseError as error:
            return Inspection(raw, problem=str(error))
    records = prepared if isinstance(prepared, list) else [prepared]
    said = [str(warning.message) for warning in caught if warning.category is StatewiseWarning]
    refusals = [text for text in said if "impossible water balance" in text and not overridden]
    return Inspection(raw, records, [text for text in said if text not in refusals], next(iter(refusals), None))


def _period(frame: pd.DataFrame) -> str:
    index = frame.index
    if not isinstance(index, pd.DatetimeIndex):
        return f"{len(index):,} rows, no dates"
    step = step_of(index)
    every = f", step {describe_step(step)}" if step else ""
    if frame.attrs.get("undated"):
        return f"{len(index):,} rows, no dates{every}"
    zone = f" ({index.tz})" if index.tz else ""
    return f"{len(index):,} rows, {label(index.min(), index)} to {label(index.max(), index)}{zone}{every}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _range(column: pd.Series) -> str:
    if not column.count():
        return "empty"
    if not holds_numbers(column) or (is_identifier(column.name) and column.nunique() == 1):
        return str(spelled(column.dropna()).iloc[0])[:40] if column.nunique() == 1 else "text"
    values = pd.to_numeric(column, errors="coerce")
    return f"{values.min():.7g} to {values.max():.7g}"


def _table_lines(table: pd.DataFrame) -> list[str]:
    facts = [
        f"{key} {table.attrs[key]:g}{unit}" for key, unit in (("area", " km²"), ("latitude", "°")) if key in table.attrs
    ]
    found, flags = {role: candidates(table, role) for role in ROLES}, flag_columns(table)
    rows = [["column", "looks like", "unit", "missing", "values"]]
    for name, column in table.items():
        kind, values = " or ".join(role for role in ROLES if name in found[role]), _range(column)
        if name in flags:
            counts = spelled(column).value_counts().head(8)
            kind, values = "flags", ", ".join(f"{flag} ({count:,})" for flag, count in counts.items()) or "empty"
        unit = table.attrs.get("units", {}).get(name) or split_unit(name)[1] or ""
        rows.append([name, kind, unit, "" if name in flags else f"{column.isna().sum():,}", values])
    return [f"{source_of(table)}: {', '.join([_period(table), *facts])}", *_aligned(rows)]


def _gaps(column: pd.Series) -> str:
    edges = np.flatnonzero(np.diff(column.isna().to_numpy(), prepend=False, append=False))
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    if not len(starts):
        return "none"
    longest = f"{lengths.max():,} from {label(column.index[starts[lengths.argmax()]], column.index)}"
    return longest if len(starts) == 1 else f"{lengths.sum():,} in {len(starts):,} gaps, the longest {longest}"


def _record_lines(frame: pd.DataFrame) -> list[str]:
    recipe = Recipe.from_dict(frame.attrs["recipe"])
    rows = [["role", "from", "unit", "missing steps"]]
    for role in ROLES:
        if source := recipe.roles.get(role):
            assumed = "degC (assumed)" if role == "temp" else "mm per step (assumed)"
            rows.append([role, source.expression, source.unit or assumed, _gaps(frame[role])])
        elif role == "pet" and recipe.oudin:
            rows.append([role, "Oudin's formula", "mm per step", _gaps(frame[role])])
    lines = [f"Record from {source_of(frame)}: {_period(frame)}"]
    lines += (
        _aligned(rows) if recipe.roles else ["  No column is rain or flow. Name them, or give --output and --inputs."]
    )
    if recipe.step and recipe.step < pd.Timedelta(days=1) and not recipe.undated:
        lines.append(f"  Stamps {recipe.stamps} their intervals.")
    if recipe.area:
        lines.append(f"  Area: {recipe.area:g} km²")
    if balance := Balance.of(frame):
        lines.append(f"  Water balance: {balance}")
    return lines
