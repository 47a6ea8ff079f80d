"""Scenarios: one model under two forcings, with the same draws on both sides so that only the forcing differs."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Draws, Fit, Length, Seed, Summary, seed_of, steps_in
from statewise.evaluation.scores import band
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records import check_values, numeric, with_pet
from statewise.states import Program, parse
from statewise.workflow.operation import original_unit


@dataclass(frozen=True, repr=False, eq=False)
class Scenario:
    """What `scenario` found, in the output's original unit."""

    table: pd.DataFrame
    """By statistic: `baseline`, `scenario`, their `change` with its `lower` and `upper` limits, and the `percent`."""
    series: pd.DataFrame
    """By step of the scenario: both means, their `change` with its limits, `gap` and `outside`. The baseline and the
    change are there only if both forcings cover the same steps."""
    outside: float
    """The share of the scenario's compared steps that lie beyond the fitted states."""
    baseline_outside: float
    unit: str | None

    def summary(self) -> Summary:
        facts = {"outside the fitted states": f"{self.outside:.1%} of steps ({self.baseline_outside:.1%} as it was)"}
        return Summary(f"Scenario{f' in {self.unit}' if self.unit else ''}", facts, {"Changes": self.table})

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class _Run(NamedTuple):
    index: pd.Index
    mean: Array
    members: Array
    gap: Array
    outside: Array


def scenario(
    fit: Fit,
    data: pd.DataFrame,
    changed: pd.DataFrame | Mapping[str, str],
    *,
    level: float = 0.9,
    members: int = 200,
    warmup: Length | None = None,
    rng: Seed = None,
) -> Scenario:
    """Compare free runs on `data` and on changed forcing.

    `changed` is another table, or expressions for the columns that change, such as ``{"rain": "1.1 * rain"}``, in mm
    per step and °C. The statistics leave out the warm-up and gaps. The limits hold `level` of the paired members.
    """
    scale, unit = original_unit(fit)
    if not (isinstance(data, pd.DataFrame) and isinstance(changed, pd.DataFrame | Mapping)):
        raise StatewiseError(
            "A scenario sets one record beside one other, or beside changes such as rain='1.1 * rain'."
        )
    baseline, seed = fit.table(data)[0], seed_of(rng)
    other = fit.table(changed)[0] if isinstance(changed, pd.DataFrame) else _with_changes(fit, baseline, changed)
    before, after = runs = [_run(fit, table, members, seed, scale) for table in (baseline, other)]
    paired = before.index.equals(after.index)
    skip = fit.signature.warmup if warmup is None else steps_in(warmup, fit.signature.step, "warmup")
    counted = [~run.gap & (np.arange(len(run.gap)) >= skip) for run in runs]
    if paired:
        counted = [counted[0] & counted[1]] * 2
    if not all(steps.any() for steps in counted):
        raise StatewiseError(
            f"No step is left after the gaps and a warm-up of {skip:,}. Give more rows, or less --warmup."
        )

    was, becomes = (_statistics(run, steps, fit.signature.days) for run, steps in zip(runs, counted, strict=True))
    was, becomes = was.align(becomes, join="inner", axis=0)
    table = pd.DataFrame({"baseline": was.mean(axis=1), "scenario": becomes.mean(axis=1)})
    table["change"] = table["scenario"] - table["baseline"]
    table["lower"], table["upper"] = band((becomes - was).to_numpy(), level)
    table["percent"] = 100 * table["change"] / table["baseline"].abs().replace(0, np.nan)
    series = {"scenario": after.mean}
    if paired:
        lower, upper = band(after.members - before.members, level)
        series = {"baseline": before.mean, **series, "change": after.mean - before.mean, "lower": lower, "upper": upper}
    series |= {"gap": after.gap | before.gap if paired else after.gap, "outside": after.outside}
    outside = (float(after.outside[counted[1]].mean()), float(before.outside[counted[0]].mean()))
    return Scenario(table.rename_axis("statistic"), pd.DataFrame(series, after.index), *outside, unit)


def _with_changes(fit: Fit, table: pd.DataFrame, changes: Mapping[str, str]) -> pd.DataFrame:
    expressions, signature = [parse(text) for text in changes.values()], fit.signature
    read = [name for expression in expressions for name in expression.columns]
    if set(fit.outputs) & {*changes, *read}:
        raise StatewiseError(f"A scenario changes only the forcing, so it can neither set nor read {signature.output}.")
    columns = numeric(table, [*changes, *read])
    check_values(table, others=columns)
    values = Program(expressions, signature.step).evaluate(columns, table.index)[0]
    changed, felt = table.assign(**dict(zip(changes, values, strict=True))), set(signature.inputs)
    if "source" in table.attrs:
        changed.attrs["source"] = f"{table.attrs['source']}, as changed"
    recipe = table.attrs.get("recipe", {})
    if recipe.get("oudin") and "pet" in felt and "temp" in changes and "pet" not in changes:
        changed, felt = with_pet(changed, recipe["latitude"]), felt | {"temp"}
    if unfelt := [name for name in changes if name not in felt]:
        message = f"The model reads only {', '.join(signature.inputs)}, so a change of {unfelt[0]} has no effect."
        warnings.warn(message, StatewiseWarning, stacklevel=3)
    return changed


def _run(fit: Fit, table: pd.DataFrame, members: int, seed: int, scale: float) -> _Run:
    rows = fit.rows(table)
    central = fit.predict(fit.begin(Draws()), rows, Draws())[0]
    traces = fit.ensemble(table, members=members, rng=seed).to_numpy()
    return _Run(table.index, scale * central.mean, scale * traces, rows.gap, central.outside)


def _statistics(run: _Run, counted: Array, days: float) -> pd.DataFrame:
    """Statistic by member."""
    traces = run.members[counted]
    low, median, high = np.quantile(traces, [0.05, 0.5, 0.95], axis=0)
    rows = {"mean": traces.mean(axis=0), "5th percentile": low, "median": median, "95th percentile": high}
    if isinstance(run.index, pd.DatetimeIndex):
        years = pd.DataFrame(traces).groupby(run.index.year[counted])
        if (whole := years.size() * days >= 330).any():
            rows["mean annual maximum"] = years.max()[whole].mean().to_numpy()
    return pd.DataFrame(rows | {"maximum": traces.max(axis=0)}).T
