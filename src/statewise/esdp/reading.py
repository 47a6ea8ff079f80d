"""The mechanistic reading of a fit: time constants, gains, shares of flow, oscillation and delay.

At any one state the parameters form a linear transfer function, and each quantity is that function's. NaN means
undefined, as where a pole reaches 1 and the frozen model would never settle.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.esdp.routes import RECESSION, Route, route_of, store_series
from statewise.evaluation import Data, frames_of
from statewise.exceptions import StatewiseError
from statewise.states import Expression

if TYPE_CHECKING:
    from statewise.esdp.fit import ESDPFit

_SLOW_DAYS = 7
_HIGHEST_ORDER = 50
_UNIT_POLE = 1 - 1e-9
_POINTS, _BINS = 101, 15


def mechanism(fit: "ESDPFit", data: Data) -> Any:
    """The reading at each step of a record: a column for each quantity, with their units in `attrs["units"]`."""
    tables = []
    for frame in frames_of(data):
        states, rows = fit.states(frame), fit.rows(frame)
        asked = rows.index.get_indexer(states.index)
        values = {name: series[asked] for name, series in store_series(fit, rows).items()}
        values |= {name: states[name].to_numpy() for name in states}
        tables.append(_read(fit, values, states.index))
    return tables[0] if isinstance(data, pd.DataFrame) else tables


def mechanism_states(fit: "ESDPFit") -> list[str]:
    """What `mechanism_by_state` accepts: the fit's states and, if it has stores, its output and its soil's wetness."""
    return [name for name in _sample(fit) if name != RECESSION]


def mechanism_by_state(fit: "ESDPFit", state: str) -> pd.DataFrame:
    """The reading along the central 98% of one state. Other states follow the values that usually go with it."""
    sample = _sample(fit)
    if state not in (names := mechanism_states(fit)):
        raise StatewiseError(f"{state!r} is not a state of this fit. Its states are: {', '.join(names) or 'none'}.")
    grid = np.linspace(np.quantile(sample[state], 0.01), np.quantile(sample[state], 0.99), _POINTS)
    bins = np.unique(np.quantile(sample[state], np.linspace(0, 1, _BINS + 1))).searchsorted(sample[state])
    usual = pd.DataFrame(sample).groupby(bins).median()
    values = {name: np.interp(grid, usual[state], usual[name]) for name in sample}
    return _read(fit, values | {state: grid}, pd.Index(grid, name=state))


def mechanism_table(fit: "ESDPFit") -> pd.DataFrame:
    """Each quantity over the fitted states: its median and central 90%, and the share of steps without a value."""
    sample = _sample(fit)
    table = _read(fit, sample, pd.RangeIndex(max(map(len, sample.values()), default=1)))
    rows = {
        name: {
            "unit": table.attrs["units"][name],
            **dict(zip(("median", "5%", "95%"), values.quantile([0.5, 0.05, 0.95]), strict=True)),
            "undefined": values.isna().mean(),
        }
        for name, values in table.items()
    }
    if RECESSION in sample:  # a rising river has no recession, which is no fault of the model
        rows[RECESSION]["undefined"] = float(table[RECESSION].isna().all())
    return pd.DataFrame.from_dict(rows, orient="index", columns=["unit", "median", "5%", "95%", "undefined"])


def mechanism_notes(table: pd.DataFrame) -> tuple[str, ...]:
    """What a summary should say below `mechanism_table`."""
    share = table["undefined"].filter(regex=f"^({RECESSION}|runoff coefficient|steady-state gain)").max()
    if not share > 0:
        return ()
    where = "everywhere" if share == 1 else f"at {max(share, 0.001):.1%} of the fitted steps"
    return (f"A pole reaches 1 {where}. There the output grows, and time constants and gains are undefined.",)


def delay(fit: "ESDPFit") -> dict[str, pd.DataFrame]:
    """For each input whose delay depends on a state, its `delay` along that state (the first, if there are several)."""
    delays = {}
    for series, lags in _spread(fit).items():
        table = mechanism_by_state(fit, fit.structure[next(iter(lags.values()))][0])
        name = f"delay of {series.label}"
        delays[series.label] = table[[name]].set_axis(["delay"], axis=1)
        delays[series.label].attrs = {"units": {"delay": table.attrs["units"][name]}}
    return delays


def _sample(fit: "ESDPFit") -> dict[str, Array]:
    """The states at some of the fitted steps."""
    pairs = zip(fit.structure.values(), fit.maps.values(), strict=True)
    return fit.sample or {name: row for names, one in pairs for name, row in zip(names, one.support, strict=True)}


def _read(fit: "ESDPFit", states: Mapping[str, Array], index: pd.Index) -> pd.DataFrame:
    """The reading at these states."""
    output, (length, unit) = fit.signature.output, _clock(fit.signature.step)
    parameters = {
        regressor: np.broadcast_to(fit.maps[regressor](*(states[name] for name in names)), len(index))
        for regressor, names in fit.structure.items()
    }
    feedback: dict[int, Array] = {}
    inputs: dict[Expression, list[tuple[Route, Array]]] = {}
    for regressor in fit.equation.formula.regressors:
        series, lag = _unlagged(regressor)
        if series.kind == "column" and series.label == output and lag <= _HIGHEST_ORDER:
            feedback[lag] = feedback.get(lag, 0) + parameters[str(regressor)]
        elif output in regressor.columns:  # the model is not linear in its past even at one state, so it has no poles
            return _table({}, index)
        elif regressor.columns:
            route = route_of(regressor, states, fit.signature.step)
            inputs.setdefault(route.source, []).append((route, route.share * parameters[str(regressor)]))
    with np.errstate(all="ignore"):
        poles = _poles(feedback, len(index))
        stable = np.where(np.all(np.abs(poles) < _UNIT_POLE, axis=1), 1.0, np.nan)
        columns = _modes(poles * stable[:, None], length, unit)
        if RECESSION in states:  # the stores outlast the poles, which are then only the quick part
            quick = {"quick time constant": columns.pop(RECESSION)} if columns else {}
            columns = {RECESSION: (length * states[RECESSION], unit)} | columns | quick
        for source, routes in inputs.items():
            own = f" of {source.label}" * (len(inputs) > 1)
            total = sum(weight for _, weight in routes)
            gain, ratio = stable * total / (1 - sum(feedback.values())), f"{'log ' * fit.equation.log}{output} per "
            if ratio + source.label == "flow per rain" and sum("rain" in other.columns for other in inputs) == 1:
                columns["runoff coefficient"] = gain, "steady-state gain, flow per rain"
            else:
                columns[f"steady-state gain{own}"] = gain, ratio + source.label
            slow = _slow_share(routes, poles, _SLOW_DAYS / fit.signature.days)
            if slow is not None and np.isfinite(slow := stable * slow).any():
                columns |= {f"quick share{own}": (1 - slow, ""), f"slow share{own}": (slow, "")}
        for series, lags in _spread(fit).items():
            weights = np.array([parameters[regressor] for regressor in lags.values()])
            weights = (weights * np.sign(weights.sum(axis=0))).clip(0)
            columns[f"delay of {series.label}"] = length * (np.array(list(lags)) @ weights) / weights.sum(axis=0), unit
    return _table(columns, index)


def _table(columns: Mapping[str, tuple[Array, str]], index: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame({name: values for name, (values, _) in columns.items()}, index)
    table.attrs = {"units": {name: unit for name, (_, unit) in columns.items()}}
    return table


def _poles(feedback: Mapping[int, Array], steps: int) -> Array:
    """Step by pole, slowest first."""
    order = max(feedback, default=0)
    poles, coefficients = np.full((steps, order), np.nan, dtype=complex), np.zeros((steps, order))
    for lag, values in feedback.items():
        coefficients[:, lag - 1] = values
    known = np.flatnonzero(np.isfinite(coefficients).all(axis=1))
    for part in np.array_split(known, len(known) // 4096 + 1) if order else ():
        companions = np.tile(np.eye(order, k=-1), (len(part), 1, 1))
        companions[:, 0] = coefficients[part]
        poles[part] = np.linalg.eigvals(companions)
    return np.take_along_axis(poles, np.argsort(-np.abs(poles), axis=1), axis=1)


def _modes(poles: Array, length: float, unit: str) -> dict[str, tuple[Array, str]]:
    """Time constants, and the natural frequency and damping ratio of the slowest oscillation."""
    if not poles.shape[1]:
        return {}
    times, ringing = -length / np.log(np.abs(poles)), np.abs(poles.imag) > 0
    columns = {RECESSION: (times[:, 0], unit)}
    if poles.shape[1] == 2 and (real := ~ringing[:, 1] & np.isfinite(times[:, 1])).any():
        columns["quick time constant"] = np.where(real, times[:, 1], np.nan), unit
    if ringing.any():
        rate = np.log(np.where(ringing, poles, np.nan)[np.arange(len(poles)), ringing.argmax(axis=1)]) / length
        columns["natural frequency"] = np.abs(rate) / (2 * np.pi), f"cycles per {unit[:-1]}"
        columns["damping ratio"] = -rate.real / np.abs(rate), ""
    return columns


def _slow_share(routes: list[tuple[Route, Array]], poles: Array, slow_steps: float) -> Array | None:
    """The share of an input's gain that passes a slow store: one among the regressors, or the slower of two poles."""
    total = sum(weight for _, weight in routes)
    stored = [weight for route, weight in routes if route.storage >= slow_steps]
    if 0 < len(stored) < len(routes):
        return np.clip(sum(stored) / total, 0, 1)
    if poles.shape[1] != 2:
        return None
    slow, quick = np.where((poles.imag == 0) & (poles.real > 0), poles.real, np.nan).T
    first = min(route.lag for route, _ in routes)
    residue = sum(weight * slow ** (first - route.lag) for route, weight in routes) * slow / (slow - quick)
    share = residue * (1 - quick) / total
    # Outside these bounds the stores lie in series, and do not divide the input between them.
    return np.where((share >= 0) & (share <= 1), share, np.nan)


def _spread(fit: "ESDPFit") -> dict[Expression, dict[int, str]]:
    """The regressors, by lag, of each input whose parameters at several lags all follow the same states."""
    lags: dict[Expression, dict[int, str]] = {}
    for regressor in fit.equation.formula.regressors:
        series, lag = _unlagged(regressor)
        if regressor.columns and fit.signature.output not in regressor.columns:
            lags.setdefault(series, {})[lag] = str(regressor)
    drivers = {series: {fit.structure[regressor] for regressor in own.values()} for series, own in lags.items()}
    shared = [series for series, own in drivers.items() if len(own) == 1 and any(own)]
    return {series: lags[series] for series in shared if len(lags[series]) > 1}


def _unlagged(regressor: Expression) -> tuple[Expression, int]:
    return (regressor.arguments[0], int(regressor.settings[0])) if regressor.kind == "lag" else (regressor, 0)


def _clock(step: pd.Timedelta | None) -> tuple[float, str]:
    """The length of a step in the unit that suits it."""
    if step is None:
        return 1.0, "steps"
    seconds = step.total_seconds()
    for least, size, unit in ((86_400, 86_400, "days"), (300, 3600, "hours"), (60, 60, "minutes")):
        if seconds >= least:
            return seconds / size, unit
    return seconds, "seconds"
