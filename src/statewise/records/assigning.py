"""Giving each table its roles, from the user's choices, from a recipe, or from its own headings."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records import roles
from statewise.records.arithmetic import columns_in, quoted, with_names
from statewise.records.axis import in_order, source_of, step_of
from statewise.records.names import ROLES
from statewise.records.recipe import Recipe, millimetres
from statewise.records.roles import NONE, Source
from statewise.records.units import known_unit, parse_unit

Assigned = list[tuple[pd.DataFrame, dict[str, Source]]]


def by_choice(tables: list[pd.DataFrame], choices: dict[str, str | int], wanted: Collection[str]) -> Assigned:
    """Follow the user's `choices`, and look for the other `wanted` roles among the columns that are left."""
    declined = [role for role, choice in choices.items() if str(choice).strip().lower() == NONE]
    choices = {role: choice for role, choice in choices.items() if role not in declined}
    for role in ROLES:
        if role in choices:
            source, scope = roles.interpret(choices[role], tables)
            if source.expression:
                tables = _gathered(tables, columns_in(source.expression), scope)
        elif role == "temp" and role in wanted and role not in declined:
            tables = _with_extremes_together(tables)
    found: list[dict[str, Source]] = [{} for _ in tables]
    for role, choice in choices.items():
        source, scope = roles.interpret(choice, tables)
        for at in scope:
            expression = source.expression or roles.detect(tables[at], role)
            if expression and (names := roles.columns_for(tables[at], expression)):
                expression = with_names(expression, names)
                found[at][role] = _with_unit(tables[at], role, replace(source, expression=expression), names)
        if not any(role in sources for sources in found):
            raise StatewiseError(f"--{role} {choice} matches no column. Name one, as in --{role} 'NAME [UNIT]'.")
    for table, sources in zip(tables, found, strict=True):
        for role in (role for role in wanted if role not in choices and role not in declined):
            taken = [name for s in sources.values() for name in (roles.columns_for(table, s.expression) or {}).values()]
            if expression := roles.detect(table.drop(columns=taken), role):
                sources[role] = _with_unit(table, role, Source(expression), roles.columns_for(table, expression) or {})
    for table, sources in zip(tables, found, strict=True):
        for role, source in sources.items():
            if any(role not in has and _holds(other, source) for other, has in zip(tables, found, strict=True)):
                sources[role] = replace(source, file=table.attrs.get("file", source_of(table)))
    tables = [table.rename(columns={role: f"{role} (as read)" for role in declined}) for table in tables]
    return [(table, {r: s[r] for r in ROLES if r in s}) for table, s in zip(tables, found, strict=True)]


def _holds(table: pd.DataFrame, source: Source) -> bool:
    return all(name in table for name in columns_in(source.expression))


def _with_unit(table: pd.DataFrame, role: str, source: Source, names: dict[str, str]) -> Source:
    place = f"{source_of(table)}, {source.expression}"
    if source.unit:
        # The user's word stands, whatever muddle the headings are in.
        stated = roles.stated_unit(table, list(names.values())[:1], role)
        return Source(source.expression, known_unit(source.unit, role, place).label, stated)
    stated = roles.stated_unit(table, list(names.values()), role)
    return Source(source.expression, stated and known_unit(stated, role, place).label, stated)


def by_recipe(tables: list[pd.DataFrame], recipe: Recipe, observed: bool) -> Assigned:
    """Find the recipe's roles in new tables, by its expressions or else by their own headings."""
    wanted = {role: source for role, source in recipe.roles.items() if observed or role != "flow"}
    for source in wanted.values():
        tables = _gathered(tables, columns_in(source.expression), range(len(tables)))
    found: list[dict[str, Source]] = [{} for _ in tables]
    for role, source in wanted.items():
        scope = _scope(tables, role, recipe)
        exact = [_holds(tables[at], source) for at in scope]
        for at, matches in zip(scope, exact, strict=True):
            table, sources = tables[at], found[at]
            if roles.is_prepared(table) or (not matches and any(exact)):
                expression = role if role in table else None
            else:
                expression = source.expression if matches else _elsewhere(table, role, source)
            names = roles.columns_for(table, expression) if expression else None
            if expression and names and all(table[name].count() for name in names.values()):
                sources[role] = _replayed(table, role, source, expression, list(names.values()), recipe)
    if "rain" in wanted and not any("rain" in sources for sources in found):
        present = ", ".join(name for table in tables for name in table)
        raise StatewiseError(
            f"{' and '.join(map(source_of, tables))}: no column holds rain, which the model took from "
            f"{wanted['rain'].expression}. The columns are: {present}. Add the rain file, or name its column rain."
        )
    assigned = list(zip(tables, found, strict=True))
    if "flow" in recipe.roles and not observed:
        assigned = [(table.drop(columns="flow", errors="ignore"), sources) for table, sources in assigned]
    # A gauge's file with no flow to give is no part of the record.
    gauge = "flow" in recipe.roles and any(found)
    return [(table, sources) for table, sources in assigned if sources or not gauge or not _is_gauge(table, recipe)]


def _scope(tables: list[pd.DataFrame], role: str, recipe: Recipe) -> list[int]:
    """The tables that may hold a role. Where files share a heading such as "Value", their names tell them apart."""
    source = recipe.roles[role]
    owners = [
        {name for name, old in recipe.roles.items() if old.file and roles.is_from(table, old.file)} for table in tables
    ]
    if named := [at for at, owner in enumerate(owners) if role in owner]:
        return named
    scope = [
        at
        for at, owner in enumerate(owners)
        if not any(recipe.roles[other].expression == source.expression for other in owner)
    ]
    for table in (tables[at] for at in scope if source.file and _holds(tables[at], source)):
        if not (roles.is_prepared(table) or {*columns_in(source.expression)} <= {*roles.candidates(table, role)}):
            raise StatewiseError(
                f"{source_of(table)}: nothing says what {source.expression} holds. The model took {role} from that "
                f"column of {source.file}, and other files had one too. Keep the files' names, put the role and unit "
                f"in the heading, or choose with --{role} FILE:COLUMN."
            )
    return scope


def _elsewhere(table: pd.DataFrame, role: str, source: Source) -> str | None:
    # A position in a file without headings says nothing of another file.
    is_position = re.search(r"\bcolumn\d+\b", source.expression)
    if not is_position and roles.columns_for(table, source.expression) and role not in table:
        return source.expression
    return roles.detect(table, role)


def _is_gauge(table: pd.DataFrame, recipe: Recipe) -> bool:
    return _holds(table, recipe.roles["flow"]) or bool(roles.candidates(table, "flow")) or table.shape[1] == 0


def _replayed(table: pd.DataFrame, role: str, old: Source, expression: str, names: list[str], recipe: Recipe) -> Source:
    stated = roles.stated_unit(table, names[:1], role)
    if roles.is_prepared(table):
        return Source(role)
    if expression == old.expression and stated in (None, old.stated):
        return old
    if stated and (expression != old.expression or expression in map(quoted, columns_in(expression))):
        return Source(expression, stated, stated)
    unit = parse_unit(old.unit or "")
    if stated or (unit and (unit.zero or unit.kind == "volume" or millimetres(unit, recipe.step, None) != 1)):
        raise StatewiseError(
            f"{source_of(table)}: {role} is in {expression} ({stated or 'no unit'}), whereas the model took it from "
            f"{old.expression} ({old.unit or 'mm'}). Give one column, with the unit that it is in: "
            f"as a heading '{role} (UNIT)', or with --{role} 'COLUMN [UNIT]'."
        )
    return Source(expression)


def _with_extremes_together(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Some agencies put maximum and minimum temperatures in separate files."""
    found = [(at, name) for at, table in enumerate(tables) for name in roles.candidates(table, "temp")]
    if sorted(str(roles.extreme_of(tables[at], name)) for at, name in found) != ["max", "min"]:
        return tables
    return _gathered(tables, [name for _, name in found], [at for at, _ in found])


def _gathered(tables: list[pd.DataFrame], names: list[str], scope: Collection[int]) -> list[pd.DataFrame]:
    """Put side by side the tables over which the columns of one expression are spread."""
    held = {at: {name for name in names if roles.column_for(tables[at], name)} for at in scope}
    holders = [at for at in held if held[at]]
    if set().union(*held.values()) != set(names) or set(names) in held.values():
        return tables
    parts = [in_order(tables[at]) for at in holders]
    where = " and ".join(map(source_of, parts))
    if len({(step_of(part.index), getattr(part.index, "tz", None) is None) for part in parts}) > 1:
        raise StatewiseError(f"{where} differ in step or clock, so {', '.join(names)} cannot be combined row by row.")
    merged = pd.concat(parts, axis=1, sort=True)
    merged = merged.loc[:, ~merged.columns.duplicated()]
    merged.attrs = {key: value for part in parts for key, value in part.attrs.items() if key in ("area", "latitude")}
    for key in ("units", "meanings"):
        merged.attrs[key] = {name: text for part in parts for name, text in part.attrs.get(key, {}).items()}
    merged.attrs["source"] = where
    return [merged if at == holders[0] else table for at, table in enumerate(tables) if at not in holders[1:]]
