"""ARX models whose parameters walk in time (section 1.4 of the paper), which show whether a parameter moves at all."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from statewise.compute import Array, serial_blas
from statewise.esdp.formula import parse_formula
from statewise.esdp.kalman.options import Kalman, options_of
from statewise.esdp.kalman.path import chain
from statewise.esdp.kalman.recursion import Walk
from statewise.esdp.kalman.tuning import best_nvr, log_likelihood
from statewise.esdp.problem import Problem, Settings, gather
from statewise.evaluation import Data, Length, Summary, frames_of
from statewise.evaluation.errors import ErrorModel
from statewise.exceptions import StatewiseError
from statewise.states import definitions

MAX_TERMS = 12
_ROUNDS = 5
_LARGEST_WEIGHT = 30  # times the median: a few quiet steps must not decide everything


@dataclass(frozen=True, repr=False, eq=False)
class TimeVarying:
    """What `time_varying` found. With a list of records, `parameters` and `standard_errors` are lists."""

    formula: str
    parameters: Any
    """A column for each regressor, and a row for each step."""
    standard_errors: Any
    table: pd.DataFrame
    """For each regressor: whether its parameter moves, the evidence for that, its NVR and its range."""
    log_likelihood: float

    @property
    def moves(self) -> dict[str, bool]:
        return {regressor: bool(moves) for regressor, moves in self.table["moves"].items()}

    def summary(self) -> Summary:
        notes = [
            f"The parameter of {name} moves, from {row['5%']:.3g} to {row['95%']:.3g} for 90% of the time."
            if row["moves"]
            else f"The parameter of {name} shows no sign of moving in time."
            for name, row in self.table.iterrows()
        ]
        facts = {"formula": self.formula, "log likelihood": f"{self.log_likelihood:.1f}"}
        return Summary("Time-varying ARX model", facts, {"Parameters": self.table}, tuple(notes))

    def plot(self, ax: Any = None) -> Any:
        """Each parameter through time, with its uncertainty, as a matplotlib figure."""
        from statewise.report.plots import time_varying

        return time_varying(self, ax)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class _Model:
    """All the parameters in one filter, so that its likelihood and standard errors are exact."""

    def __init__(self, problem: Problem, order: int, coloured: bool) -> None:
        used = problem.complete
        rows = np.where(used, problem.values / problem.scales[:, None], 0.0).T
        target, weights = np.where(used, problem.targets / problem.scale, 0.0), used.astype(float)
        constants, _, rank, _ = np.linalg.lstsq(rows, target, rcond=1e-9)
        if rank < rows.shape[1]:
            raise StatewiseError(
                f"The regressors {', '.join(map(str, problem.regressors))} cannot be told apart in this record: one "
                "is zero throughout, or a sum of the others. Drop it."
            )
        if coloured:
            # Errors that grow with the output would otherwise pass for movement in its parameters.
            level = rows @ constants
            scales = ErrorModel.fit(np.where(used, target, np.nan), level).scale(level)
            weights /= scales.clip(np.median(scales[used]) / _LARGEST_WEIGHT)
            weights /= np.exp(np.mean(np.log(weights[used])))
        self._series, self._order, self._coloured = np.column_stack([rows, target]) * weights[:, None], order, coloured
        self._follows = used & np.r_[False, used[:-1]]
        self._links = chain(np.ones(len(used) - 1))
        self._starts, self.freedom = int(np.sum(used & ~self._follows)), int(used.sum()) - rows.shape[1] * (order + 1)
        self.whiten(0.0)

    def whiten(self, persistence: float) -> None:
        """Filter both sides of the equation, so that errors of this lag-one correlation become independent."""
        self.persistence, series = persistence, self._series
        filtered = series - persistence * np.roll(series, 1, axis=0)
        filtered = np.where(self._follows[:, None], filtered, np.sqrt(1 - persistence**2) * series)
        self.walk, self.values = Walk(*self._links, filtered[:, :-1].copy(), self._order), filtered[:, -1].copy()

    def likelihood(self, nvrs: Array) -> float:
        _, squares, log_determinant = self.walk.filter(self.values, nvrs)
        log_determinant -= self._starts * np.log(1 - self.persistence**2)
        return log_likelihood(squares + 1e-20 * self.freedom, log_determinant, self.freedom)

    def tuned(self, nvrs: Array, rules: Mapping[int, str], steps: int) -> Array:
        """These NVRs, with those that have a rule at their best. It leaves the whitening at its best too.

        Persistent errors and drifting parameters can stand in for each other, so each in turn gets the first word.
        """
        found = []
        for whiten_from in (0, 1) if self._coloured else (_ROUNDS,):
            self.whiten(0.0)
            best = self._climbed(nvrs.copy(), rules, steps, whiten_from)
            found.append((self.likelihood(best), self.persistence, best))
        _, persistence, best = max(found, key=lambda entry: entry[0])
        self.whiten(persistence)
        return best

    def _climbed(self, nvrs: Array, rules: Mapping[int, str], steps: int, whiten_from: int) -> Array:
        for round_ in range(_ROUNDS):
            before = self.likelihood(nvrs)
            if round_ >= whiten_from:
                self._whiten_best(nvrs)
            for term, rule in rules.items():

                def loss(nvr: float, term: int = term, rule: str = rule) -> float:
                    nvrs[term] = nvr
                    if rule == "prediction":
                        return self.walk.prediction_error(self.values, nvrs, steps)
                    return -self.likelihood(nvrs)

                nvrs[term] = best_nvr(loss, self.walk, nvrs[term] if round_ > 1 else None)
            if abs(self.likelihood(nvrs) - before) < 0.05:
                break
        return nvrs

    def _whiten_best(self, nvrs: Array) -> None:
        from scipy.optimize import minimize_scalar

        def loss(persistence: float) -> float:
            self.whiten(persistence)
            return -self.likelihood(nvrs)

        # A grid first, because the errors' pole and the system's can swap places.
        centre = min(np.linspace(-0.8, 0.8, 9), key=loss)
        bounds = max(centre - 0.2, -0.98), min(centre + 0.2, 0.98)
        self.whiten(minimize_scalar(loss, bounds=bounds, options={"xatol": 2e-3}).x)


def time_varying(
    data: Data,
    formula: str,
    *,
    kalman: Kalman | None = None,
    noise: Literal["ar", "white"] = "ar",
    where: Mapping[str, str] | None = None,
    warmup: Length | None = None,
) -> TimeVarying:
    """Let every parameter of a linear formula, such as ``"y ~ y[t-1] + u[t]"``, take a random walk in time.

    A parameter moves if that raises the log likelihood by more than BIC asks of one more parameter. `kalman` sets the
    order and the NVRs, and is by default ``Kalman(order=0)``.
    Errors are AR(1), of a size that may depend on the level, unless `noise` is "white".
    """
    options, parsed = options_of(kalman or Kalman(order=0)), parse_formula(formula, definitions(where))
    names, order = list(parsed.structure), options.order
    if parsed.states:
        raise StatewiseError(f"Every parameter varies in time here, so write the formula as '{parsed.linear()}'.")
    if len(names) > MAX_TERMS:
        raise StatewiseError(f"A time-varying model may have at most {MAX_TERMS} terms, and this has {len(names)}.")
    if noise not in ("ar", "white"):
        raise StatewiseError(f"noise must be 'ar' or 'white', not {noise!r}.")
    rules = options.rules(names)
    with serial_blas():
        problem = Problem(gather(data, parsed.output, parsed.regressors, warmup), parsed.regressors, (), Settings())
        if problem.sparse:
            raise StatewiseError(f"{parsed.output} is too seldom observed for its own past to be a regressor.")
        problem.require(len(names) * (order + 1))
        model = _Model(problem, order, noise == "ar")
        free = {term: rule for term, rule in enumerate(rules) if isinstance(rule, str)}
        given = np.array([0.0 if isinstance(rule, str) else rule for rule in rules])
        nvrs = model.tuned(given, free, options.steps)
        likelihood, threshold = model.likelihood(nvrs), np.log(model.freedom) / 2
        evidence, persistence = np.empty(len(names)), model.persistence
        for term in range(len(names)):
            held = np.where(np.arange(len(names)) == term, 0.0, nvrs)
            if likelihood - model.likelihood(held) > threshold:  # the others may be able to stand in for it
                held = model.tuned(held, {other: rule for other, rule in free.items() if other != term}, options.steps)
            evidence[term] = likelihood - model.likelihood(held)
            model.whiten(persistence)
        levels, variances, filtered = model.walk.smooth(model.values, nvrs)
    units = problem.scale / problem.scales
    levels, errors = units * levels, units * np.sqrt(variances * filtered.squares / model.freedom)
    moves = evidence > threshold
    if order:  # with no noise at all, such a walk is still a line or a parabola
        fitted = np.flatnonzero(problem.complete)
        middle, ends = fitted[len(fitted) // 2], fitted[[0, -1]]
        moves |= np.any(np.abs(levels[ends] - levels[middle]) > 4 * np.hypot(errors[ends], errors[middle]), axis=0)
    low, median, high = np.quantile(levels[problem.complete], [0.05, 0.5, 0.95], axis=0)
    columns = {"moves": moves, "evidence": evidence, "NVR": nvrs, "median": median, "5%": low, "95%": high}
    tables = (_by_record(data, problem, values, names) for values in (levels, errors))
    likelihood -= model.freedom * np.log(problem.scale)
    return TimeVarying(str(parsed), next(tables), next(tables), pd.DataFrame(columns, names), float(likelihood))


def _by_record(data: Data, problem: Problem, values: Array, names: list[str]) -> Any:
    tables, first = [], 0
    for frame, rows in zip(frames_of(data), problem.training.records, strict=True):
        tables.append(pd.DataFrame(values[first : first + len(rows)], rows.index, names).reindex(frame.index))
        first += len(rows) + 1
    return tables[0] if isinstance(data, pd.DataFrame) else tables
