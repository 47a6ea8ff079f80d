"""The commands that fit one kind of model."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import statewise as sw
from statewise.cli import values, writing
from statewise.cli.options import DESIGN, ESDP, KALMAN, SAMPLING, given
from statewise.cli.reading import own_experts, read
from statewise.cli.terminal import progress, say
from statewise.exceptions import StatewiseError
from statewise.records import atomic
from statewise.workflow.operation import original_unit

_SEARCH = ("states", "max_states", "varying_delay", "time_varying", "exhaustive", "warmup")
_ORDERS = ("output_lags", "input_lags", "delays", "state_delays")
_ONE_MIXTURE = ("start", "posterior", "weights")


def identify(args: Namespace) -> None:
    writing.check(args, args.out, args.table)
    options = given(args, _SEARCH) | _esdp_options(args)
    options |= {name: _orders(args, name, entries) for name, entries in given(args, _ORDERS).items()}
    outputs = args.output or ["flow"]
    if args.output:
        records = read(args, output=outputs[0], inputs=[*outputs[1:], *(args.inputs or ())])
    else:
        records = read(args, inputs=None)
        if "flow" not in records[0]:
            columns = ", ".join(records[0].columns)
            raise StatewiseError(
                f"No column holds flow. Name it with --flow, or give --output and --inputs, from: {columns}."
            )
    inputs = args.inputs or ([] if args.output else ["rain"])
    with progress("Searching") as report:
        found = sw.identify(
            records, output=outputs if len(outputs) > 1 else outputs[0], inputs=inputs, progress=report, **options
        )
    if args.out:
        found.best.save(args.out)
    if args.table:
        ranking = found.table if len(outputs) == 1 else pd.concat(found[name].table for name in outputs)
        writing.write_table(ranking, args.table, "rank")
    say(f"{found}\n\n{found.best}")


def fit(args: Namespace) -> None:
    if args.formula:
        _refuse(args, ("experts", "average", "sampler", *DESIGN, *SAMPLING, *_ONE_MIXTURE), "a --formula")
    else:
        _refuse(args, (*ESDP, *KALMAN, "output", "inputs"), "a mixture of experts. Give a --formula to fit ESDP")
    if args.average:
        _refuse(args, (*_ONE_MIXTURE, "sample"), "--average")
    if args.posterior:
        _refuse(args, ["sample"], "--posterior")
    writing.check(args, args.out, args.table, args.posterior, args.weights)
    fitted = _fit_formula(args) if args.formula else _fit_experts(args)
    summary = fitted.summary()
    if args.table:
        writing.write_table(next(iter(summary.tables.values())), args.table, "parameter")
    say(summary)


def _fit_formula(args: Namespace) -> Any:
    model = sw.ESDP(args.formula, **_esdp_options(args))
    formula = model.parsed
    columns = [name for part in (*formula.regressors, *formula.states) for name in part.columns]
    is_catchment = formula.output == "flow" and "rain" in columns
    records = read(args) if is_catchment else read(args, output=formula.output, inputs=columns)
    with progress("Fitting"):
        fitted = model.fit(records, **given(args, ["warmup"]))
    if args.out:
        fitted.save(args.out)
    return fitted


def _fit_experts(args: Namespace) -> Any:
    own = own_experts(args)
    experts = values.tree(args.experts, lambda name: _expert(name, own)) if args.experts else None
    if args.average and len(set(args.experts or ())) < 2:
        args.parser.error("--average needs two or more different --experts, such as awbm gr4j '[gr4j,gr4j]'")
    designs = dict(zip(args.experts, experts or (), strict=True)) if args.average else {"": experts}
    models = {name: sw.HME(design, **given(args, DESIGN)) for name, design in designs.items()}
    options = given(args, (*SAMPLING, "sampler", "warmup"))
    if args.start:
        options["start"] = sw.load(args.start, experts=list(own.values()))
    records = read(args)
    with progress("Fitting") as report:
        fits = {name: model.fit(records, rng=args.seed, progress=report, **options) for name, model in models.items()}
    fitted: Any = sw.average(fits) if args.average else fits[""]
    if args.out:
        fitted.save(args.out)
    if args.weights:
        writing.write_steps(fitted.weights(records), records, args.weights)
    if args.posterior:
        with atomic(args.posterior) as temporary:
            fitted.posterior.to_netcdf(temporary, engine="h5netcdf")
    return fitted


def compare(args: Namespace) -> None:
    writing.check(args, args.out, args.best)
    options = given(args, ("predictors", "gates", "errors", "test", "warmup", *SAMPLING))
    if args.experts:
        options["experts"] = _expert(args.experts, own_experts(args))
    records = read(args)
    with progress("Comparing") as report:
        comparison = sw.compare(records, rng=args.seed, progress=report, **options)
    if comparison.held_out:
        scale, unit = original_unit(comparison.best)
        table = comparison.table.assign(crps=scale * comparison.table["crps"])
        comparison = replace(comparison, table=table, notes=(*comparison.notes, f"CRPS is in {unit}."))
    if args.out:
        writing.write_table(comparison.table, args.out, "model")
    if args.best:
        comparison.best.save(args.best)
    say(comparison)


def _expert(name: str, own: dict[str, Any]) -> Any:
    return sw.load(name, experts=list(own.values())) if Path(name).suffix == ".nc" else own.get(name, name)


def _esdp_options(args: Namespace) -> dict[str, Any]:
    options = given(args, ESDP) | {"where": dict(args.where or ())}
    if args.method == "kalman":
        settings = {name.replace("nvr_steps", "steps"): value for name, value in given(args, KALMAN).items()}
        return options | {"kalman": sw.Kalman(**settings)}
    _refuse(args, KALMAN, "the spline method. Add --method kalman")
    return options


def _orders(args: Namespace, name: str, entries: Sequence[Any]) -> Any:
    named = [entry for entry in entries if isinstance(entry, tuple)]
    if named and (len(named) < len(entries) or name not in ("input_lags", "delays")):
        args.parser.error("--input-lags and --delays take NAME=ORDERS for every input or for none, and no other does")
    return dict(named) if named else [order for entry in entries for order in entry]


def _refuse(args: Namespace, names: Iterable[str], context: str) -> None:
    """An option that would have no effect is a mistake."""
    for name in given(args, names):
        option = "mode-only" if name == "sample" else name.replace("_", "-")
        args.parser.error(f"--{option} does not go with {context}")
