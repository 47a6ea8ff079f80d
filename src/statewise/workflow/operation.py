"""The live forecast: take in what was observed, then run on under the forcing that is expected."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Data, Fit, Length, Seed, Signature, Summary, frames_of, steps_in
from statewise.evaluation.fit import MAX_CELLS
from statewise.evaluation.restart import RunState
from statewise.evaluation.rows import rows_of
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records import Recipe, numeric, regular

MEMBERS = 1000
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    """What `forecast` expects, in the output's original unit."""

    table: pd.DataFrame
    """By step: `mean`, quantiles such as `q05`, and for a threshold T the chance of being above it at that step
    (`p_above_T`) and at any step so far (`p_above_T_so_far`). `gap` and `outside` are shares of the forcing traces."""
    members: pd.DataFrame
    """Step by member. Every trace of the forcing has the same number of members."""
    state: RunState
    """After the observations and before the future, so that the next forecast can start from it."""
    unit: str | None

    def summary(self) -> Summary:
        facts = {"from": self.state.stamp or f"step {self.state.position:,}", "members": f"{self.members.shape[1]:,}"}
        shown = self.table if len(self.table) <= 30 else self.table.iloc[np.r_[:25, -5:0]]
        return Summary(f"Forecast{f' in {self.unit}' if self.unit else ''}", facts, {"Steps": shown})

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def forecast(
    fit: Fit,
    future: Data | None = None,
    *,
    recent: pd.DataFrame | None = None,
    state: RunState | None = None,
    thresholds: float | Sequence[float] = (),
    quantiles: Sequence[float] = QUANTILES,
    horizon: Length | None = None,
    members: int | None = None,
    rng: Seed = None,
) -> Forecast:
    """Give quantiles of the coming output, and its chance of passing thresholds, in the output's original unit.

    Parameters
    ----------
    future
        The expected forcing: one trace, or a list of equally likely ones. By default, the rows of `recent` that follow
        its last observed output.
    recent, state
        Forcing and observed output up to now, the state that an earlier forecast left, or both. Dated rows that the
        state has already taken in are passed over.
    horizon
        How far to look. By default, to the end of the forcing.
    members, rng
        The runs for each trace, 1,000 by default, and their seed. A state keeps those with which it began.
    """
    scale, unit = original_unit(fit)
    limits, shares = (pd.to_numeric(np.ravel(values), errors="coerce") for values in (thresholds, quantiles))
    if not (np.isfinite(limits).all() and ((shares > 0) & (shares < 1)).all()):
        raise StatewiseError("Thresholds must be numbers, and quantiles must lie between 0 and 1, such as 0.05.")
    traces = [] if future is None else [_table(fit, frame) for frame in frames_of(future)]
    past = None
    if recent is not None:
        past, traces = _divided(fit, _table(fit, recent, fit.outputs), traces)
    if state is None and (past is None or past.empty):
        raise StatewiseError(f"A forecast needs recent observations of {fit.signature.output}, a saved state, or both.")
    if not traces:
        raise StatewiseError(
            "There is no future forcing. Give it with --future (future=), "
            f"or as rows after the last observed {fit.signature.output}."
        )
    state = take_in(fit, past, state=state, members=members, rng=rng)
    traces = _ahead(fit.signature, state, traces, horizon)
    if (owed := fit.signature.warmup - state.position) > 0:
        message = f"The model has had {state.position:,} steps to forget its start, and its warm-up is {owed:,} longer."
        warnings.warn(f"{message} Give more recent rows, or a saved state.", StatewiseWarning, stacklevel=2)

    records = [rows_of(trace, fit.signature, (), state.position, state.unsettled)[0] for trace in traces]
    runs = [fit.predict(state.memory, rows, state.draws)[0] for rows in records]
    paths = scale * np.hstack([run.members for run in runs])
    columns = {"mean": scale * np.mean([run.mean for run in runs], axis=0)} | _chances(paths, shares, limits)
    columns["gap"] = np.mean([rows.gap for rows in records], axis=0)
    columns["outside"] = np.mean([run.outside for run in runs], axis=0)
    if columns["gap"].any():
        message = (
            "Forcing is missing in or just before the forecast. Typical values stand in, and `gap` marks the steps."
        )
        warnings.warn(message, StatewiseWarning, stacklevel=2)
    index = traces[0].index
    return Forecast(pd.DataFrame(columns, index), pd.DataFrame(paths, index).rename_axis(columns="member"), state, unit)


def take_in(
    fit: Fit,
    recent: pd.DataFrame | None,
    *,
    state: RunState | None = None,
    members: int | None = None,
    rng: Seed = None,
) -> RunState:
    """The state after the rows of `recent` that are new to it, ready for `forecast`."""
    fresh = fit.start(members=MEMBERS if members is None else members, rng=rng)
    if state is None:
        state = fresh
    elif not isinstance(state, RunState) or state.model != fresh.model:
        raise StatewiseError("That state belongs to another model. Start again from recent observations alone.")
    elif state.draws.marginal:
        raise StatewiseError("That state carries no traces, which a forecast needs. Begin with start(members=1000).")
    elif members not in (None, state.draws.members):
        raise StatewiseError(f"The state carries {state.draws.members:,} members, and that number cannot change.")
    if recent is None or not len(recent):
        return state
    new = _after(state, _table(fit, recent, fit.outputs), fit.signature)
    return fit.update(state, new)[1] if len(new) else state


def original_unit(fit: Fit) -> tuple[float, str | None]:
    """What turns a model's output into the unit that it was read in, and that unit if it is known."""
    if not isinstance(fit, Fit):
        raise StatewiseError(
            "This needs a fitted model of one output. Of several, choose one with --output, or fit[name]."
        )
    recipe = Recipe.from_dict(fit.signature.recipe or {})
    is_flow = fit.signature.output == "flow" and "flow" in recipe.roles
    return (recipe.flow_factor, recipe.flow_unit) if is_flow else (1.0, None)


def _table(fit: Fit, frame: pd.DataFrame, outputs: Sequence[str] = ()) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise StatewiseError("The recent observations must be one record, in one table.")
    table = fit.table(frame, outputs)[0]
    if absent := [name for name in outputs if name not in table]:
        message = f"The recent rows hold no {absent[0]}, so the model runs through them on their forcing alone."
        warnings.warn(message, StatewiseWarning, stacklevel=3)
        table = table.assign(**dict.fromkeys(absent, np.nan))
    # Nominal dates begin in 1970 in every file, so they cannot say which rows are new.
    return table.reset_index(drop=True) if table.attrs.get("undated") else table


def _divided(fit: Fit, recent: pd.DataFrame, traces: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The past and the future. After the last observation, forcing that was given as the future prevails."""
    seen = np.flatnonzero(np.isfinite(numeric(recent, [fit.signature.output])[fit.signature.output]))
    now = seen[-1] + 1 if len(seen) else 0
    if not traces:
        return recent.iloc[:now], [recent.iloc[now:]] * int(now < len(recent))
    if len({_clock(table.index) for table in (recent, *traces)}) > 1:
        raise StatewiseError(
            "The recent rows and the future need the same clock: dates in both or neither, and likewise a time zone."
        )
    if isinstance(recent.index, pd.DatetimeIndex):
        recent = recent.iloc[: max(now, int((recent.index < min(trace.index[0] for trace in traces)).sum()))]
    return recent, traces


def _clock(index: pd.Index) -> str:
    if not isinstance(index, pd.DatetimeIndex):
        return "no dates"
    return "dates with no time zone" if index.tz is None else "dates with a time zone"


def _after(state: RunState, table: pd.DataFrame, signature: Signature) -> pd.DataFrame:
    """The steps that follow the state's last, with empty rows for any that the table lacks."""
    if state.stamp is None:
        return table
    last = pd.DatetimeIndex([state.stamp])
    if _clock(last) != _clock(table.index):
        raise StatewiseError(f"The state has {_clock(last)}, and the new rows have {_clock(table.index)}.")
    new = table.index[table.index > last[0]]
    index = new.insert(0, last[0] if last.tz is None else last[0].tz_convert(new.tz))
    return regular(table.reindex(index), step=signature.step).iloc[1:]


def _ahead(
    signature: Signature, state: RunState, traces: list[pd.DataFrame], horizon: Length | None
) -> list[pd.DataFrame]:
    """The traces over the steps of the forecast."""
    traces = [_after(state, trace, signature) for trace in traces]
    lengths = sorted(map(len, traces))
    steps = lengths[-1] if horizon is None else steps_in(horizon, signature.step, "horizon")
    if not lengths[0]:
        raise StatewiseError(f"The future forcing ends by {state.stamp}, which the observations have already reached.")
    if not 1 <= steps <= lengths[0]:
        raise StatewiseError(
            f"The forecast is of {steps:,} steps, and the shortest trace of forcing has {lengths[0]:,}. "
            f"Give a --horizon (horizon=) from 1 to {lengths[0]:,}."
        )
    if steps * len(traces) * state.draws.members > MAX_CELLS // 4:
        raise StatewiseError(f"A forecast may hold {MAX_CELLS // 4:,} values. Ask for fewer members or steps.")
    return [trace.iloc[:steps] for trace in traces]


def _chances(paths: Array, quantiles: Array, thresholds: Array) -> dict[str, Array]:
    names = (f"q{'0' * int(share < 0.1)}{100 * share:g}" for share in quantiles)
    columns = dict(zip(names, np.quantile(paths, quantiles, axis=1), strict=True))
    for threshold in thresholds:
        above, name = paths > threshold, f"p_above_{threshold:.12g}"
        columns |= {name: above.mean(axis=1), f"{name}_so_far": np.maximum.accumulate(above).mean(axis=1)}
    return columns
