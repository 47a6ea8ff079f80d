"""From raw tables to clean records: joined on time, on a regular axis, in mm per step."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from os import PathLike as OsPath
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records.assigning import Assigned, by_choice, by_recipe
from statewise.records.axis import regular, source_of, step_of
from statewise.records.cells import without_codes
from statewise.records.checks import check_balance, check_values, no_such_column
from statewise.records.converting import converted
from statewise.records.files import PathLike, write_csv
from statewise.records.flags import flag_columns, spelled
from statewise.records.names import ROLES, is_flag, is_identifier
from statewise.records.pet import oudin
from statewise.records.reading import Codes, listed, read
from statewise.records.recipe import Recipe
from statewise.records.resampling import joined, parse_step, with_nominal_dates
from statewise.records.roles import PER_STEP, column_for, is_written, several
from statewise.records.stamps import with_dates

Table: TypeAlias = pd.DataFrame | PathLike
MAX_RECORDS = 10_000


def prepare(
    *tables: Table | Sequence[Table],
    rain: str | int | None = None,
    flow: str | int | None = None,
    pet: str | int | None = None,
    temp: str | int | None = None,
    area: float | None = None,
    latitude: float | None = None,
    step: str | timedelta | None = None,
    stamps: str | None = None,
    drop_flags: Codes = None,
    record: str | None = None,
    output: str | None = None,
    inputs: Sequence[str] | None = None,
    ignore_balance: bool = False,
    missing: Codes = None,
    dayfirst: bool | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame | list[pd.DataFrame]:
    """Make one clean table from tables or files: rain, pet and flow in mm per step, and temp in °C.

    Tables with different roles are joined on time. Tables with the same roles are separate records, and give a list.
    Other columns are carried along.

    Parameters
    ----------
    rain, flow, pet, temp
        A column's name, its position in the file from 1, or arithmetic on columns, with or without a unit:
        "Q [m3/s]", 4, "(north + south) / 2 [in]". "none" leaves the role out. By default the headings decide.
    area, latitude
        In km² and degrees north. A discharge needs the area. With a latitude, absent PET comes from temperature.
    step
        A longer step to resample to, such as "1D", or the step of a table with no dates.
    stamps
        Whether a time of day marks the "start" (the default) or the "end" of its interval.
    drop_flags
        Quality flags whose values become gaps.
    record
        A column that tells separate records apart.
    output, inputs
        The columns of a system that is not a catchment. No other column is then given a role.
    ignore_balance
        Warn of an impossible water balance, and do not refuse it.
    missing, dayfirst, timezone, decimal, sheet
        As in `read`.

    Returns
    -------
    A table or a list of them. `attrs["recipe"]` holds the `Recipe`, and `attrs["notes"]` says what was done.
    """
    for name, value, valid in (("area", area, lambda x: 0 < x < 1e7), ("latitude", latitude, lambda x: abs(x) <= 90)):
        if value is not None and not (isinstance(value, Real) and valid(value)):
            raise StatewiseError(
                f"The {name} is {value!r}. Give an area in km², and a latitude from -90 to 90 degrees."
            )
    if stamps not in (None, "start", "end"):
        raise StatewiseError(f"Stamps mark the 'start' or the 'end' of their intervals, not {stamps!r}.")
    request = Recipe(
        area=None if area is None else float(area),
        latitude=None if latitude is None else float(latitude),
        step_ns=None if step is None else parse_step(step).value,
        stamps=stamps or "start",
        drop_flags=[flag.strip() for flags in listed(drop_flags) for flag in flags.split(",")],
        record=record,
        missing=listed(missing),
        dayfirst=dayfirst,
        timezone=timezone,
        decimal=decimal,
        sheet=sheet,
        ignore_balance=ignore_balance,
    )
    raw = loaded(tables, request)
    if record is not None and not any(column_for(table, record) for table in raw):
        raise no_such_column(record, [name for table in raw for name in table], _sources(raw))
    if request.drop_flags and not any(map(flag_columns, raw)):
        raise StatewiseError(f"{_sources(raw)} has no column of quality flags for --drop-flags to act on.")
    choices = {role: choice for role, choice in zip(ROLES, (rain, pet, flow, temp), strict=True) if choice is not None}
    named = [name for name in [output, *listed(inputs)] if name is not None]
    wanted = [role for role in ROLES if not named or (role in named and not any(role in table for table in raw))]
    for table in raw:
        check_values(table, others=[name for name in named if name in table])
    records = _records(raw, request, lambda group: by_choice(group, choices, wanted), replaying=False)
    for frame in records:
        if "flow" in wanted or "flow" in choices:
            check_balance(frame, override=frame.attrs["recipe"]["ignore_balance"])
    return _one_or_list(records, tables)


def replay(recipe: Recipe, tables: Sequence[Any], observed: bool) -> pd.DataFrame | list[pd.DataFrame]:
    """The work of `Recipe.apply`."""
    raw = loaded(tables, recipe)
    return _one_or_list(_records(raw, recipe, lambda group: by_recipe(group, recipe, observed), replaying=True), tables)


def write_prepared(records: pd.DataFrame | Sequence[pd.DataFrame], path: PathLike) -> None:
    """Write prepared records as one CSV file, which a model fitted on the original files also accepts."""
    frames = [records] if isinstance(records, pd.DataFrame) else list(records)
    recipes = [Recipe.from_dict(frame.attrs.get("recipe", {})) for frame in frames]
    roles = [entry for recipe in recipes for entry in recipe.roles.items()]
    if len(frames) > 1:
        column = "record" if roles else recipes[0].record or "record"
        frames = [frame.assign(**{column: frame.attrs.get("record", n)}) for n, frame in enumerate(frames, 1)]
    table = pd.concat(frames)
    # Without this, a model that remembers m³/s could convert the flow a second time.
    if any(len(frames) > 1 or source.unit or source.expression != role for role, source in roles):
        table = table.assign(unit=f"{PER_STEP} and degC" if "temp" in table else PER_STEP)
    write_csv(table, path)


def loaded(tables: Iterable[Any], recipe: Recipe) -> list[pd.DataFrame]:
    """Each file read, and each table given its dates and relieved of missing-value codes."""
    items = [item for entry in tables for item in (entry if isinstance(entry, list | tuple) else [entry])]
    if not items:
        raise StatewiseError("There is nothing to prepare. Give at least one file or table.")
    raw, paths = [], {Path(item) for item in items if isinstance(item, str | OsPath)}
    names = Counter(path.name for path in paths)
    for number, item in enumerate(items, 1):
        if isinstance(item, str | OsPath):
            options = {key: getattr(recipe, key) for key in ("dayfirst", "decimal", "sheet")}
            table, path = read(item, **options), Path(item)
            name = path.as_posix() if names[path.name] > 1 else path.name
            table.attrs |= {"source": name, "file": name, "path": str(path)}
        elif isinstance(item, pd.DataFrame | pd.Series):
            table = pd.DataFrame(item).rename(columns=str)
            table.attrs = {"source": f"Table {number}" if len(items) > 1 else "The table"} | item.attrs
        else:
            raise StatewiseError(f"Give a DataFrame or the path of a file, not {type(item).__name__}.")
        where = source_of(table)
        if table.empty:
            raise StatewiseError(f"{where} has no rows, or no columns of values.")
        if not table.columns.is_unique:
            raise StatewiseError(f"{where} has two columns called {table.columns[table.columns.duplicated()][0]!r}.")
        raw.append(without_codes(with_dates(table, recipe.dayfirst, recipe.timezone, where), recipe.missing))
    return raw


def _sources(tables: Iterable[pd.DataFrame]) -> str:
    return " and ".join(dict.fromkeys(map(source_of, tables)))


def _one_or_list(records: list[pd.DataFrame], given: Sequence[Any]) -> pd.DataFrame | list[pd.DataFrame]:
    known = {note for table in given if isinstance(table, pd.DataFrame) for note in table.attrs.get("notes", [])}
    for note in dict.fromkeys(note for frame in records for note in frame.attrs["notes"] if note not in known):
        warnings.warn(note, StatewiseWarning, stacklevel=3)
    return records[0] if len(records) == 1 else records


def _records(
    raw: list[pd.DataFrame], recipe: Recipe, assign: Callable[[list[pd.DataFrame]], Assigned], replaying: bool
) -> list[pd.DataFrame]:
    records = []
    written = any("record" in table and is_written(table) for table in raw)
    for name, tables in _split(raw, "record" if written else recipe.record).items():
        groups = _groups(assign(tables))
        for group in groups:
            frame = _record(group, recipe, replaying)
            if name is not None:
                frame.attrs["record"] = name if len(groups) == 1 else f"{name} in {source_of(frame)}"
            records.append(frame)
    return records


def _split(raw: list[pd.DataFrame], record: str | None) -> dict[str | None, list[pd.DataFrame]]:
    """The tables of each record. One without the `record` column, such as shared weather, serves them all."""
    groups: dict[str | None, list[pd.DataFrame]] = {}
    shared = []
    for table in raw:
        if record is None or (column := column_for(table, record)) is None:
            shared.append(table)
            continue
        keys = spelled(table[column])
        if keys.hasnans or keys.nunique() > MAX_RECORDS:
            raise StatewiseError(
                f"{source_of(table)}: {column} has {keys.nunique():,} values and {keys.isna().sum():,} blanks. "
                f"Every row needs the name of its record, and the limit is {MAX_RECORDS:,} records."
            )
        for key, rows in table.drop(columns=column).groupby(keys.to_numpy(object), sort=False):
            # An undated record is its rows in order, wherever in the file they stand.
            rows = rows.reset_index(drop=True) if isinstance(table.index, pd.RangeIndex) else rows
            rows.attrs = table.attrs | {"source": f"{source_of(table)} ({column} {key})"}
            groups.setdefault(key, []).append(rows)
    return {key: tables + shared for key, tables in groups.items()} or {None: shared}


def _groups(assigned: Assigned) -> list[Assigned]:
    """Tables with the same roles are separate records, and tables with different ones make a record together."""
    roles = [set(sources) for _, sources in assigned]
    if any(roles):
        cores = [found & {"rain", "flow"} or found for found in roles]
        separate = all(core == cores[0] for core in cores) or all(found >= {"rain", "pet"} for found in roles)
    else:
        shared = set.intersection(*(set(table.select_dtypes("number").columns) for table, _ in assigned))
        separate = any(not is_flag(name) and not is_identifier(name) for name in shared)
    if separate:
        return [[entry] for entry in assigned]
    for role in ROLES:
        rivals = [f"{source_of(table)}:{sources[role].expression}" for table, sources in assigned if role in sources]
        if len(rivals) > 1:
            raise several(role, rivals, _sources(table for table, _ in assigned))
    return [assigned]


def _record(group: Assigned, request: Recipe, replaying: bool) -> pd.DataFrame:
    group = sorted(group, key=lambda entry: min(map(ROLES.index, entry[1]), default=len(ROLES)))
    tables = [table for table, _ in group]
    sources = {role: found[role] for role in ROLES for _, found in group if role in found}
    recipe = request if replaying else _with_facts(group, replace(request, roles=sources))
    dated = all(isinstance(table.index, pd.DatetimeIndex) for table in tables)
    undated = not dated and request.step is not None
    if undated and replaying and not request.undated:
        raise StatewiseError(f"{_sources(tables)} has no dates, but the model was fitted on dated records. Add them.")
    notes = [note for table in tables for note in table.attrs.get("notes", [])]
    parts, taken = [], set(sources)
    for table, found in group:
        if request.step is not None and not any(isinstance(other.index, pd.DatetimeIndex) for other in tables):
            table = with_nominal_dates(table, request.step)
        part = converted(table, found, recipe, notes)
        clashes = {name: f"{name} ({source_of(table)})" for name in part if name in taken and name not in found}
        parts.append(part.rename(columns=clashes))
        taken |= set(part.columns)
    frame = joined(parts, request.step if request.resampled or not replaying else None, recipe.stamps, notes)
    frame = regular(frame, request.step).copy(deep=False)
    step = step_of(frame.index) or request.step
    undated = any(part.attrs.get("undated") for part in parts)
    frame.attrs = {"source": _sources(tables)} | ({"undated": True} if undated else {})
    if not replaying:
        resampled = dated and (request.step is not None or any(step_of(table.index) != step for table in tables))
        computed = "temp" in sources and "pet" not in frame and recipe.latitude is not None and dated and not undated
        recipe = replace(recipe, step_ns=step and step.value, resampled=resampled, undated=undated, oudin=computed)
    if recipe.oudin and recipe.latitude is not None and "temp" in frame and "pet" not in frame:
        frame["pet"] = oudin(frame, recipe.latitude, step, recipe.stamps)
        if not replaying:
            notes.append(f"PET is computed from temperature by Oudin's formula, at latitude {recipe.latitude:g}.")
    order = [*(role for role in ROLES if role in frame), *(name for name in frame if name not in ROLES)]
    # A table that needed no renaming comes through as it is.
    frame = frame[list(tables[0].columns) if set(order) == set(tables[0].columns) else order]
    recipe = recipe if replaying else _inherited(group, recipe)
    known = {*recipe.roles, "pet"} if recipe.oudin else recipe.roles
    units = {role: "degC" if role == "temp" else "mm" for role in ROLES if role in frame and role in known}
    frame.attrs |= {"recipe": recipe.to_dict(), "units": units, "notes": list(dict.fromkeys(notes))}
    return frame


def _with_facts(group: Assigned, recipe: Recipe) -> Recipe:
    """Fill in the area and latitude from the files' headers, the gauge's first."""
    tables = [table for table, sources in sorted(group, key=lambda entry: "flow" not in entry[1])]
    flow = recipe.roles.get("flow")
    if recipe.area is not None and flow is not None and flow.unit is None:
        raise StatewiseError(
            f"{source_of(tables[0])}: an area is given, but nothing says whether {flow.expression} is a discharge or a "
            "depth. State its unit, as in --flow '[m3/s]', --flow '[ft3/s]' or --flow '[mm]' (flow= in sw.prepare)."
        )
    facts = {key: table.attrs[key] for table in reversed(tables) for key in ("area", "latitude") if key in table.attrs}
    return replace(recipe, **{key: fact for key, fact in facts.items() if getattr(recipe, key) is None})


def _inherited(group: Assigned, recipe: Recipe) -> Recipe:
    """A table that is prepared again keeps the memory of its original files."""
    for table, sources in group:
        if "recipe" not in table.attrs:
            continue
        old, blank = Recipe.from_dict(table.attrs["recipe"]), Recipe()
        unset = [key for key, value in vars(recipe).items() if value == getattr(blank, key) and key != "roles"]
        changed = [role for role, new in sources.items() if new.expression != role or new.unit != new.stated]
        same = [role for role in ROLES if role in table and role not in changed]
        roles = recipe.roles | {role: source for role, source in old.roles.items() if role in same}
        if old.oudin and "pet" in same:
            roles.pop("pet", None)
        area = old.area if "flow" in same and old.area else recipe.area or old.area
        recipe = replace(replace(recipe, **{key: getattr(old, key) for key in unset}), roles=roles, area=area)
    return recipe
