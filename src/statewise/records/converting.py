"""One table's columns under their roles, screened, and in mm per step and °C."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from statewise.exceptions import StatewiseError
from statewise.records.arithmetic import evaluate
from statewise.records.axis import DAY, MONTH, in_order, source_of, step_of
from statewise.records.checks import check_values, numeric
from statewise.records.flags import accumulated, flag_columns, flagged, period_column
from statewise.records.recipe import Recipe, millimetres
from statewise.records.roles import Source, columns_for, unit_columns
from statewise.records.units import Unit, known_unit


def converted(table: pd.DataFrame, sources: dict[str, Source], recipe: Recipe, notes: list[str]) -> pd.DataFrame:
    """The table sorted, with a column for each role and then the other columns that hold anything."""
    where = source_of(table)
    flags = flag_columns(table) if sources or recipe.drop_flags else {}
    table = _screened(table, flags, recipe.drop_flags, notes)
    step = step_of(table.index) or recipe.step
    columns, spent = {}, [*flags, *unit_columns(table), period_column(table)]
    for role, source in sources.items():
        names = columns_for(table, source.expression) or {}
        values = _values(table, role, source.expression, names)
        if role == "rain" and (covered := accumulated(table)).any():
            values = np.where(covered, np.nan, values)
            notes.append(
                f"{where}: {covered.sum():,} days of rain are known only as totals of several, and become gaps."
            )
        columns[role] = _standard(table, values, role, source, step, recipe.area)
        spent += names.values() if len(names) == 1 or role == "flow" else []
    for name, column in table.items():
        if name not in spent and column.count():
            columns[f"{name} (as read)" if name in sources else name] = column
    result = pd.DataFrame(columns, index=table.index, copy=False)
    result.attrs = {key: table.attrs[key] for key in ("source", "undated") if key in table.attrs}
    return in_order(_without_copies(result, step))


def _screened(table: pd.DataFrame, flags: dict[str, list[str]], unwanted: list[str], notes: list[str]) -> pd.DataFrame:
    for flag, series in flags.items() if unwanted else ():
        if (rows := flagged(table[flag], unwanted)).any():
            table = table.assign(**{name: table[name].mask(rows) for name in series})
            notes.append(f"{source_of(table)}: {rows.sum():,} values of {', '.join(series)} are dropped by {flag}.")
    return table


def _without_copies(table: pd.DataFrame, step: pd.Timedelta | None) -> pd.DataFrame:
    """Drop a day that is there twice with the same values. A doubled hour may be a clock change, and stays."""
    if table.index.is_unique or step is None or step < DAY:
        return table
    return table[~table.assign(**{" stamp": table.index}).duplicated().to_numpy()]


def _values(table: pd.DataFrame, role: str, expression: str, names: dict[str, str]) -> NDArray[np.float64]:
    used = list(names.values())
    # Arithmetic could hide a code, so the columns are checked first. A difference may have negative terms.
    signed = role in ("pet", "temp") or ("-" in re.sub(r"'.*?'|\".*?\"|`.*?`", "", expression))
    check_values(table, nonnegative=[] if signed else used, others=used)
    arrays = numeric(table, used)
    result = pd.DataFrame(
        {role: evaluate(expression, {name: arrays[column] for name, column in names.items()})}, table.index
    )
    result.attrs = table.attrs
    check_values(result, nonnegative=[role] if role in ("rain", "flow") else [], others=[role])
    return result[role].to_numpy()


def _standard(
    table: pd.DataFrame,
    values: NDArray[np.float64],
    role: str,
    source: Source,
    step: pd.Timedelta | None,
    area: float | None,
) -> NDArray[np.float64]:
    place = f"{source_of(table)}, {source.expression}"
    unit = known_unit(source.unit or ("degC" if role == "temp" else "mm"), role, place)
    if role == "temp":
        celsius = (values - unit.zero) * unit.size
        _check_air(celsius, unit, place)
        return celsius
    if unit.kind == "volume" and area is None:
        raise StatewiseError(
            f"{place}: flow is in {unit.label}, and a depth needs the catchment's area. "
            "Give it in km² with --area (area= in sw.prepare)."
        )
    if unit.seconds and step is None:
        raise StatewiseError(
            f"{place}: {role} is in {unit.label}, but the table has no step. Give it with --step (step=), as in 1D."
        )
    depths = values * millimetres(unit, step, area)
    if role != "flow" and unit.seconds and unit.seconds <= 86400 and step == MONTH:
        return depths * table.index.days_in_month.to_numpy() * (DAY / MONTH)
    return depths


def _check_air(celsius: NDArray[np.float64], unit: Unit, place: str) -> None:
    known = celsius[~np.isnan(celsius)]
    if len(known) and (np.quantile(known, 0.95) > 52 or np.median(known) < -70):
        raise StatewiseError(
            f"{place}: taken as {unit.label}, the temperature runs from {known.min():.4g} to {known.max():.4g} °C, "
            "which air does not. State its unit, as in --temp 'NAME [degF]' or '[K]', or leave it out with --temp none."
        )
