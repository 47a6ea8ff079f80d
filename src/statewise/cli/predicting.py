"""The commands that use a model file."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from statewise.cli import writing
from statewise.cli.options import given
from statewise.cli.reading import own_experts, read_for
from statewise.cli.terminal import say
from statewise.evaluation import Summary
from statewise.evaluation.restart import load_state
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.loading import load
from statewise.records import Recipe
from statewise.workflow import operation


class _Model:
    """A model file, with the way from a command's files to its records and from its results to the user's unit."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.fit = args, load(args.model, experts=list(own_experts(args).values()))
        if isinstance(self.fit, Mapping) and args.output:
            if len(args.output) > 1 or args.output[0] not in self.fit:
                raise StatewiseError(f"--output may choose one of the model's outputs: {', '.join(self.fit)}.")
            self.fit = self.fit[args.output[0]]
        one = next(iter(self.fit.values())) if isinstance(self.fit, Mapping) else self.fit
        self.signature = one.signature
        self.scale, self.unit = operation.original_unit(one)
        recipe = Recipe.from_dict(self.signature.recipe or {})
        self.stated_unit = self.unit if self.unit and recipe.roles["flow"].unit else None
        if args.area and recipe.area and args.area != recipe.area:
            raise StatewiseError(f"The model keeps its area of {recipe.area:g} km². Leave out --area {args.area:g}.")

    def read(self, files: Sequence[str], *, observed: bool) -> list[pd.DataFrame]:
        return read_for(self.signature, self.args, files, observed=observed)

    def read_one(self, files: Sequence[str], *, observed: bool) -> pd.DataFrame:
        records = self.read(files, observed=observed)
        if len(records) > 1:
            raise StatewiseError(f"{', '.join(files)}: there are {len(records)} separate records here. Give one.")
        return records[0]

    def write(self, results: list[pd.DataFrame], records: list[pd.DataFrame]) -> None:
        """Write runs that are in the model's unit, and say what marks they carry."""
        scaled = [
            result.apply(lambda column: column * self.scale if column.dtype.kind == "f" else column)
            for result in results
        ]
        writing.write_steps(scaled, records, self.args.out, self.stated_unit)
        steps = sum(map(len, results))
        say(f"Wrote {steps:,} steps{f' in {self.unit}' if self.unit else ''} to {self.args.out}.")
        if outside := sum(int(result["outside"].sum()) for result in results if "outside" in result):
            say(f"{outside:,} of them ({outside / steps:.1%}) lie beyond the fitted states, and are marked `outside`.")
        for name in self.signature.inputs:
            if missing := sum(int(record[name].isna().sum()) for record in records):
                message = f"{name} is missing at {missing:,} step{'s' * (missing > 1)}. Typical values fill the gap."
                warnings.warn(message, StatewiseWarning, stacklevel=1)


def simulate(args: Namespace) -> None:
    writing.check(args, args.out)
    model = _Model(args)
    records, options = model.read(args.files, observed=bool(args.initial)), given(args, ("noise", "initial"))
    if args.members is None:
        results = model.fit.simulate(records, **options, **given(args, ["level"]))
    elif len(records) == 1:
        results = [model.fit.ensemble(records[0], members=args.members, rng=args.seed, **options)]
    else:
        results = model.fit.ensemble(records, members=args.members, rng=args.seed, **options)
    model.write(results, records)


def validate(args: Namespace) -> None:
    from statewise.workflow.splits import blanked, within

    writing.check(args, args.out)
    model = _Model(args)
    records, output = model.read(args.files, observed=True), model.signature.output
    for number, record in enumerate(records):
        for period in (args.exclude or ()) if output in record else ():
            records[number] = blanked(records[number], output, within(record, period, "--exclude"))
        if args.test and output in record:
            records[number] = blanked(records[number], output, ~within(record, args.test, "--test"))
    scores = model.fit.validate(records, **given(args, ("warmup", "level")))
    scores[["rmse", "crps"]] *= model.scale
    if args.out:
        writing.write_table(scores.assign(unit=model.stated_unit) if model.stated_unit else scores, args.out, "run")
    say(
        Summary(
            f"Validation of {args.model}",
            {"unit of RMSE and CRPS": model.unit} if model.unit else {},
            {"Scores": scores},
        )
    )


def forecast(args: Namespace) -> None:
    if args.hindcast:
        return _hindcast(args)
    writing.check(args, args.out, args.traces, args.save_state)
    model = _Model(args)
    recent = model.read_one(args.files, observed=True) if args.files else None
    future = model.read(args.future, observed=False) if args.future else None
    options: dict[str, Any] = given(args, ("quantiles", "horizon", "members"))
    if args.level:
        options["quantiles"] = sorted({(1 - args.level) / 2, 0.5, (1 + args.level) / 2, *(args.quantiles or ())})
    state = load_state(args.state) if args.state else None
    if args.save_state and recent is not None and not (future or args.out or args.traces or args.threshold):
        # Rows after the last observation may be expected forcing, which the state must not take for fact.
        last = recent[model.signature.output].last_valid_index() if model.signature.output in recent else None
        if last is None:
            raise StatewiseError(
                f"{' and '.join(args.files)}: no {model.signature.output} is observed, so the state cannot move on."
            )
        state = operation.take_in(model.fit, recent.loc[:last], state=state, members=args.members, rng=args.seed)
        state.save(args.save_state)
        return say(f"Wrote the state at {state.stamp or f'step {state.position:,}'} to {args.save_state}.")
    result = operation.forecast(
        model.fit, future, recent=recent, state=state, thresholds=args.threshold or (), rng=args.seed, **options
    )
    for table, path in ((result.table, args.out), (result.members, args.traces)):
        if path:
            writing.write_steps([table], [table], path, model.stated_unit)
    if args.save_state:
        result.state.save(args.save_state)
    return say(result)


def _hindcast(args: Namespace) -> None:
    live = given(args, ("future", "state", "save_state", "threshold", "quantiles", "members", "traces"))
    if live or not (args.files and args.out):
        args.parser.error("--hindcast needs FILE and --out, and of the forecast's options takes --horizon and --level")
    writing.check(args, args.out)
    model = _Model(args)
    records = model.read(args.files, observed=True)
    model.write(model.fit.forecast(records, **given(args, ("horizon", "level"))), records)


def scenario(args: Namespace) -> None:
    from statewise.workflow import scenarios

    names = [name for name, _ in args.change or ()]
    if twice := [name for name in names if names.count(name) > 1]:
        args.parser.error(f"--change sets {twice[0]} twice. Put both changes in one expression")
    writing.check(args, args.out, args.table)
    model = _Model(args)
    baseline = model.read_one(args.files, observed=False)
    changed = model.read_one(args.changed, observed=False) if args.changed else dict(args.change)
    result = scenarios.scenario(
        model.fit, baseline, changed, rng=args.seed, **given(args, ("level", "members", "warmup"))
    )
    if args.out:
        writing.write_steps([result.series], [baseline], args.out, model.stated_unit)
    if args.table:
        table = result.table.assign(outside=result.outside)
        writing.write_table(
            table.assign(unit=model.stated_unit) if model.stated_unit else table, args.table, "statistic"
        )
    say(result)
