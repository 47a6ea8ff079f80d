"""What every fit offers. A model says how to start and how to advance, and all the rest is written here, once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from statewise import storage
from statewise.compute import Array
from statewise.evaluation.draws import Draws, Seed, seed_of
from statewise.evaluation.restart import RunState, check_state
from statewise.evaluation.rows import (
    Data,
    Length,
    Rows,
    Signature,
    check_flags,
    frames_of,
    on_index,
    require_observations,
    rows_of,
    steps_in,
)
from statewise.evaluation.scores import band, check_level, scorecard
from statewise.evaluation.summary import Summary
from statewise.exceptions import StatewiseError
from statewise.records import Recipe, regular
from statewise.storage import Tree

Memory: TypeAlias = dict[str, Any]
"""Arrays and plain values, nested in dicts and lists, so that `storage` can keep it."""

BAND_MEMBERS = 200
MAX_CELLS = 500_000_000
_PIECE_CELLS = 1_000_000  # a long run goes in pieces, so that its memory does not grow with steps times members


class Prediction(NamedTuple):
    """What a model gives for a stretch of steps."""

    mean: Array
    """It must not depend on the draws."""
    members: Array
    """Step by member."""
    outside: Array
    """Steps at which a state lay beyond the range that was fitted."""


class Fit(ABC):
    """A fitted model.

    Methods take a table, or a list of separate records, and give results on the index that they were given. Results
    are in the units of that table: mm per step for one from `prepare`, the file's own unit for one from `read`.
    """

    kind: ClassVar[str]
    """The name of the class in a model file."""
    signature: Signature

    @abstractmethod
    def begin(self, draws: Draws) -> Memory:
        """The model's memory before a record begins."""

    @abstractmethod
    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        """Run over some rows, and return new memory that has taken in all that they observed."""

    @abstractmethod
    def summary(self) -> Summary:
        """The model, its parameters and any reason for distrust."""

    @abstractmethod
    def to_tree(self) -> Tree:
        """All that a model file must hold, "kind" included."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns that a forecast observes."""
        return (self.signature.output,)

    def baselines(self) -> dict[str, "Fit"]:
        """Simpler fits that `validate` shows beside this one."""
        return {}

    def simulate(self, data: Data, *, level: float = 0.9, noise: bool = True, initial: int = 0) -> Any:
        """Run freely on the forcing, never reading the observed output, which may be absent.

        Gives the columns `mean`, `lower` and `upper`, with `gap` and `outside` marking steps in or just after a gap in
        the forcing, and beyond the fitted states. `noise=False` leaves only the parameters' uncertainty in the band.
        `initial=k` lets the first k observed outputs set the starting state.
        """
        return _each(data, lambda frame: self._run(self.start(level=level, noise=noise), frame, initial=initial)[0])

    def ensemble(
        self, data: Data, *, members: int = 200, rng: Seed = None, noise: bool = True, initial: int = 0
    ) -> Any:
        """Possible traces of the output, as step by member, with errors that persist as the real ones did."""
        _check_members(members)
        generator = None if isinstance(data, pd.DataFrame) else np.random.default_rng(seed_of(rng))

        def run(frame: pd.DataFrame) -> pd.DataFrame:
            state = self.start(members=members, rng=generator or rng, noise=noise)
            return self._run(state, frame, initial=initial)[0]

        return _each(data, run)

    def forecast(self, data: Data, *, horizon: Length = 1, level: float = 0.9) -> Any:
        """As `simulate`, but row t knows the outputs observed up to t - `horizon`."""
        steps = steps_in(horizon, self.signature.step, "horizon")
        if steps < 1:
            raise StatewiseError(f"horizon must be at least one step, not {horizon!r}.")
        return _each(data, lambda frame: self._run(self.start(level=level), frame, horizon=steps)[0])

    def start(
        self, *, members: int | None = None, rng: Seed = None, level: float = 0.9, noise: bool = True
    ) -> RunState:
        """The state before a record begins. It advances as `simulate` does or, given `members`, as `ensemble` does."""
        check_level(level)
        check_flags(noise=noise)
        if members is None:
            draws = Draws(BAND_MEMBERS, noise=noise, marginal=True)
        else:
            _check_members(members)
            draws = Draws(int(members), seed_of(rng), noise)
        return RunState(self._fingerprint, draws, level, self.begin(draws))

    def advance(self, state: RunState, forcing: pd.DataFrame) -> tuple[pd.DataFrame, RunState]:
        """Run freely on from `state`, and return the output and the new state."""
        return self._run(state, forcing)

    def update(self, state: RunState, data: pd.DataFrame) -> tuple[pd.DataFrame, RunState]:
        """Carry on from `state`, taking in the observed output. Returns one-step forecasts and the new state."""
        return self._run(state, data, horizon=1)

    def validate(self, data: Data, *, warmup: Length | None = None, level: float = 0.9) -> pd.DataFrame:
        """Score the fit one step ahead and in a free run, beside its baselines and persistence.

        Steps without an observed output only drive the model, so blank those that should not be scored.
        """
        tables = [self.table(frame, self.outputs) for frame in frames_of(data)]
        records = [rows_of(table, self.signature, self.outputs)[0] for table, _ in tables]
        skip = self.signature.warmup if warmup is None else steps_in(warmup, self.signature.step, "warmup")
        require_observations(records, self.signature.output, skip)
        return self.score(records, [rows.scored(self.signature.output, skip) for rows in records], level, tables[0][1])

    def score(
        self, records: Sequence[Rows], targets: Sequence[Array], level: float = 0.9, factor: float = 1
    ) -> pd.DataFrame:
        """The table of `validate`, over the steps at which `targets` are not NaN."""
        judged = np.isfinite(truth := factor * np.concatenate(targets))

        def card(fit: Fit, *, free: bool, noise: bool = True) -> dict[str, float]:
            draws = Draws(BAND_MEMBERS, noise=noise, marginal=True)
            runs = [fit.predict(fit.begin(draws), rows.free() if free else rows, draws)[0] for rows in records]
            mean, members = (factor * np.concatenate([run[part] for run in runs])[judged] for part in (0, 1))
            return scorecard(truth[judged], mean, members, level)

        cards = {"one step ahead": card(self, free=False), "free run": card(self, free=True)}
        cards["free run, parameters only"] = card(self, free=True, noise=False)
        for name, fit in self.baselines().items():
            cards |= {f"{name}, one step ahead": card(fit, free=False), f"{name}, free run": card(fit, free=True)}
        last = factor * np.concatenate(
            [pd.Series(rows.observed[self.signature.output]).ffill().shift() for rows in records]
        )
        if (judged & np.isfinite(last)).any():
            cards["persistence"] = scorecard(np.where(np.isfinite(last), truth, np.nan), last)
        return pd.DataFrame(cards).T.astype({"steps": int})

    def mean(self, rows: Rows, initial: int = 0) -> Array:
        """The mean that `simulate` gives over a whole record, without the cost of a band."""
        memory, means = self.begin(Draws()), []
        for part in (replace(rows.between(0, initial), initial=True), rows.between(initial, len(rows)).free()):
            if len(part):
                prediction, memory = self.predict(memory, part, Draws())
                means.append(prediction.mean)
        return np.concatenate(means)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF model file, which `statewise.load` reads."""
        storage.save(path, self.to_tree())

    @property
    def plot(self) -> Any:
        """The report's pictures, as matplotlib figures."""
        from statewise.report.plots import Plots

        return Plots(self)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def rows(self, data: pd.DataFrame, *, observed: bool = False) -> Rows:
        """A user's table as the model sees it."""
        outputs = self.outputs if observed else ()
        return rows_of(self.table(data, outputs)[0], self.signature, outputs)[0]

    def table(self, frame: pd.DataFrame, outputs: Sequence[str] = ()) -> tuple[pd.DataFrame, float]:
        """A user's table in the model's units and on its axis, and the factor that turns outputs into the user's."""
        frame, factor, signature = frames_of(frame)[0], 1.0, self.signature
        as_read = "source" in frame.attrs or not {*signature.inputs, *outputs} <= set(frame.columns)
        if signature.recipe and "recipe" not in frame.attrs and as_read:
            frame = frames_of(Recipe.from_dict(signature.recipe).apply(frame, observed=bool(outputs)))[0]
            factor = Recipe.from_dict(frame.attrs["recipe"]).flow_factor if signature.output == "flow" else 1.0
        return regular(frame, step=signature.step), factor

    @cached_property
    def _fingerprint(self) -> str:
        return storage.fingerprint(self.to_tree())

    def _run(
        self, state: RunState, frame: pd.DataFrame, *, horizon: int = 0, initial: int = 0
    ) -> tuple[pd.DataFrame, RunState]:
        """Advance over a table. With no horizon, outputs beyond the first `initial` are never looked at."""
        check_state(state, self._fingerprint)
        if not isinstance(frame, pd.DataFrame):
            raise StatewiseError("A state advances over one record, so give it one pandas DataFrame.")
        initial = steps_in(initial, self.signature.step, "initial")
        table, factor = self.table(frame, self.outputs if horizon or initial else ())
        first, table = table.index[0], state.following(table, self.signature.step)
        if not state.draws.marginal and len(table) * state.draws.members > MAX_CELLS:
            raise StatewiseError(f"An ensemble may hold at most {MAX_CELLS:,} values. Ask for fewer members.")
        results = []
        longest = len(table) if horizon > 1 else max(_PIECE_CELLS // state.draws.members, 1)
        for part, setting in ((table.iloc[:initial], True), (table.iloc[initial:], False)):
            if not len(part):
                continue
            outputs = self.outputs if horizon or setting else ()
            rows, unsettled = rows_of(part, self.signature, outputs, state.position, state.unsettled)
            memory = state.memory
            for piece in replace(rows, horizon=max(horizon, 1), initial=setting).pieces(longest):
                prediction, memory = self.predict(memory, piece, state.draws)
                results.append(_labelled(prediction, piece, state, factor))
            state = replace(state, memory=memory, position=state.position + len(rows), unsettled=unsettled)
        if isinstance(table.index, pd.DatetimeIndex):
            state = replace(state, stamp=table.index[-1].isoformat())
        else:
            state = replace(state, row=int(table.index[-1]))
        result = pd.concat(results) if len(results) > 1 else results[0]
        return on_index(result.iloc[result.index.searchsorted(first) :], frame.index), state


def _check_members(members: Any) -> None:
    if not (isinstance(members, int | np.integer) and 1 <= members <= 100_000):
        raise StatewiseError(f"members must be a whole number from 1 to 100,000, not {members!r}.")


def _labelled(prediction: Prediction, rows: Rows, state: RunState, factor: float) -> pd.DataFrame:
    if not state.draws.marginal:
        return pd.DataFrame(factor * prediction.members, rows.index, copy=False).rename_axis(columns="member")
    lower, upper = band(prediction.members, state.level)
    values = {"mean": factor * prediction.mean, "lower": factor * lower, "upper": factor * upper}
    return pd.DataFrame(values | {"gap": rows.gap, "outside": prediction.outside}, rows.index)


def _each(data: Data, job: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame | list[pd.DataFrame]:
    results = [job(frame) for frame in frames_of(data)]
    return results[0] if isinstance(data, pd.DataFrame) else results
