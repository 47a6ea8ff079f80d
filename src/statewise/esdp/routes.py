"""The way from an input to a regressor, through any stores, and what those stores add to the mechanistic reading."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Rows, Training
from statewise.states import Expression, Program
from statewise.states.parser import duration

if TYPE_CHECKING:
    from statewise.esdp.fit import ESDPFit

RECESSION = "recession time constant"
WETNESS = "soil wetness"

_CONSERVING = ("named", "route", "ema", "mean", "drain", "liquid")  # all that goes in comes out in the end
_DRY = 0.1  # of the usual rain
_SAMPLE = 1500


class Route(NamedTuple):
    """How a regressor descends from an input."""

    source: Expression
    lag: int = 0
    share: Any = 1.0
    """How much of a unit of the input arrives."""
    storage: float = 0.0
    """The time constant of its slowest linear store, in steps."""


def route_of(expression: Expression, states: Mapping[str, Array], step: pd.Timedelta | None) -> Route:
    """Follow a regressor back through lags and stores, for as long as it is known what share passes."""
    kind = expression.kind
    if not (kind == "lag" or kind in _CONSERVING or (kind == "runoff" and WETNESS in states)):
        return Route(expression)
    route = route_of(expression.arguments[0], states, step)
    if kind == "named" and route.source == expression.arguments[0] and route.source.kind != "column":
        return Route(expression)
    if kind == "lag":
        return route._replace(lag=route.lag + int(expression.settings[0]))
    if kind == "runoff":  # the soil store sheds the square of its wetness from a light rain
        return route._replace(share=route.share * states[WETNESS] ** 2)
    if kind in ("route", "ema"):
        length = expression.settings[0]
        steps = duration(length) / step if isinstance(length, str) else length
        return route._replace(storage=max(route.storage, steps))
    return route


def store_series(fit: "ESDPFit", rows: Rows) -> dict[str, Array]:
    """Series of a free run, where rain reaches the output through stores. Otherwise nothing.

    No pole describes the recession of such a model, so its time constant, in steps, is measured where the run falls
    after a dry day. The others are the output, the states and, if there is one soil store, its wetness.
    """
    formula, signature = fit.equation.formula, fit.signature
    parts = {part for regressor in formula.regressors for part in regressor.walk() if "rain" in part.columns}
    if len(fit.outputs) > 1 or not any(part.kind in ("runoff", "drain", "route") for part in parts):
        return {}
    named = {str(state): state for state in formula.states}
    if len(soils := [part for part in parts if part.kind == "runoff"]) == 1:
        named = {WETNESS: Expression("soil", soils[0].arguments, soils[0].settings).lagged(1)} | named
    run, rain = fit.mean(rows), pd.Series(rows.columns["rain"])
    program = Program(list(named.values()), signature.step, fit.outputs)
    values = program.evaluate({**rows.columns, signature.output: fit.equation.forward(run)}, rows.index)[0]
    recent = rain.rolling(1 + max(round(1 / signature.days), 1)).mean().to_numpy()
    with np.errstate(all="ignore"):
        kept = run / np.r_[np.nan, run[:-1]]
        receding = (recent <= _DRY * np.mean(signature.fill["rain"])) & (run > 0) & (kept > 0) & (kept < 1)
        recession = np.where(receding, -1 / np.log(kept), np.nan)
    return dict(zip(named, values, strict=True)) | {signature.output: run, RECESSION: recession}


def store_sample(fit: "ESDPFit", training: Training) -> dict[str, Array]:
    """`store_series` at some of the fitted steps, for the fit to keep."""
    series = [store_series(fit, rows) for rows in training.records]
    steps = np.flatnonzero(np.isfinite(np.concatenate(training.targets)))
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _SAMPLE)).astype(int)]
    return {name: np.concatenate([own[name] for own in series])[steps] for name in series[0]}
