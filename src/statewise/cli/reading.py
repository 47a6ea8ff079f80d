"""From the files and reading options on a command line to records, and the commands that do no more than that."""

import runpy
import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from statewise import records
from statewise.cli import writing
from statewise.cli.options import FILES, READING, ROLES, TABLES, given
from statewise.cli.terminal import say
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records import Recipe
from statewise.records.assigning import by_choice, by_recipe
from statewise.records.axis import source_of
from statewise.records.preparing import loaded
from statewise.records.resampling import parse_step
from statewise.records.roles import Source

if TYPE_CHECKING:
    from statewise.evaluation import Signature


def inspect(args: Namespace) -> None:
    say(records.inspect(*args.files, **reading_options(args)))


def prepare(args: Namespace) -> None:
    writing.check(args, args.out)
    frames = read(args)
    records.write_prepared(frames, args.out)
    say(f"Wrote {sum(map(len, frames)):,} rows to {args.out}.")


def reading_options(args: Namespace) -> dict[str, Any]:
    """The arguments for `prepare`."""
    options = given(args, READING)
    if "output" in options:
        if len(args.output) != 1:
            raise StatewiseError(f"{args.command} takes one --output. Only identify takes several.")
        options["output"] = args.output[0]
    return options


def read(args: Namespace, **named: Any) -> list[pd.DataFrame]:
    """Prepare the command's files. `named` stands in for --output and --inputs."""
    options = given(args, READING) | named if named else reading_options(args)
    return _listed(records.prepare(*args.files, **options))


def read_for(signature: "Signature", args: Namespace, files: Sequence[str], *, observed: bool) -> list[pd.DataFrame]:
    """Prepare files as the model's own were prepared, except where an option says otherwise."""
    recipe = _overruled(Recipe.from_dict(signature.recipe or {}), args)
    tables = [table.rename(columns=_renames(signature, args, table)) for table in loaded(files, recipe)]
    choices = {role: choice for role, choice in given(args, ROLES).items() if observed or role != "flow"}
    if signature.recipe is None:
        output = signature.output if observed else None
        return _listed(
            records.prepare(*tables, output=output, inputs=signature.inputs, **choices, **given(args, TABLES))
        )
    roles = {role: source for role, source in recipe.roles.items() if role not in choices}
    assigned = by_choice(tables, choices, ())
    for _, sources in assigned:
        roles |= {role: _with_unit(role, new, recipe.roles.get(role, new)) for role, new in sources.items()}
    tables, overruled = [table for table, _ in assigned], replace(recipe, roles=roles)
    prepared = _listed(overruled.apply(*tables, observed=observed))
    for table, sources in by_recipe(tables, overruled, observed) if "flow" in recipe.roles else ():
        unit = replace(recipe, roles=sources).flow_unit
        if "flow" in sources and sources["flow"].unit and unit != recipe.flow_unit:
            message = f"{source_of(table)} gives flow in {unit}, but results and thresholds are in {recipe.flow_unit}."
            warnings.warn(message, StatewiseWarning, stacklevel=1)
    return prepared


def _overruled(recipe: Recipe, args: Namespace) -> Recipe:
    changes = given(args, (*FILES, *TABLES))
    changes["missing"] = [*recipe.missing, *(args.missing or ())]
    if step := changes.pop("step", None):
        changes |= {"step_ns": parse_step(step).value, "resampled": True, "undated": True}
    if args.latitude is not None:
        changes["oudin"] = True
    return replace(recipe, **changes)


def _with_unit(role: str, new: Source, old: Source) -> Source:
    """A column that states no unit has the model's, unless that would be a guess."""
    if not new.unit and old.unit not in (None, "mm", "degC") and new.expression != old.expression:
        raise StatewiseError(
            f"The model took {role} in {old.unit}, and nothing says what {new.expression} is in. "
            f"State it, as in --{role} '{new.expression} [{old.unit}]'."
        )
    return replace(new, unit=new.unit or old.unit)


def _renames(signature: "Signature", args: Namespace, table: pd.DataFrame) -> dict[str, str]:
    """--output and --inputs name the columns that stand for the model's, where a new file calls them otherwise."""
    others = [name for name in args.inputs or () if name not in signature.inputs]
    unnamed = [name for name in signature.inputs if name not in (args.inputs or ())]
    if others and not len(others) == len(unnamed) == 1:
        raise StatewiseError(
            f"The model reads {', '.join(signature.inputs)}. --inputs may name them all, with another name for one."
        )
    names = dict(zip(others, unnamed, strict=False)) | dict.fromkeys(args.output or (), signature.output)
    names = {old: new for old, new in names.items() if old in table and old != new}
    return {new: f"{new} (as read)" for new in names.values()} | names


def _listed(prepared: pd.DataFrame | list[pd.DataFrame]) -> list[pd.DataFrame]:
    return prepared if isinstance(prepared, list) else [prepared]


def own_experts(args: Namespace) -> dict[str, Any]:
    """The experts that --expert-file defines, by name."""
    if args.expert_file is None:
        return {}
    from statewise.hme import Expert

    try:
        defined = runpy.run_path(args.expert_file)
    except Exception as error:
        raise StatewiseError(f"Running {args.expert_file} gave {type(error).__name__}: {error}") from error
    experts = {value.name: value for value in defined.values() if isinstance(value, Expert)}
    if not experts:
        raise StatewiseError(f"{args.expert_file} defines no expert. Give it a line `mine = statewise.Expert(...)`.")
    return experts
