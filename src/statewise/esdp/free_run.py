"""A candidate's free run over the training records, and the regression that stands for a small change in it.

Passing each column through the run's own feedback turns the free-run error into another regression, so the same
smoothing and the same search serve both kinds of error.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.esdp.dynamics import Dynamics
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.regression import Regression, fed_back
from statewise.evaluation import Persistence, joined
from statewise.evaluation.errors import ErrorModel

_RUNAWAY = 5.0  # times the output's own size
_WEIGHTING = 0.75  # maximum likelihood would use 1, and all but ignore the peaks
_LEAST_WORTH = 50  # independent observations that a record always counts for


class Loss(NamedTuple):
    """How free-run errors are weighed."""

    weights: Array
    inflation: float


class FreeRun:
    """Runs one candidate with any coefficients."""

    def __init__(self, problem: Problem, estimate: Estimate) -> None:
        self.problem, self.candidate = problem, estimate.candidate
        self.dynamics = Dynamics([estimate.equation], problem.training.signature.step)
        parts = (*estimate.equation.formula.regressors, *estimate.equation.formula.states)
        self.lags = max((lag for part in parts for lag in part.lags_of([problem.output])), default=0)
        self._units = problem.units(estimate.solution.columns)
        self._stages = [self.dynamics.stage(rows) for rows in problem.forcing]
        first = problem.training.signature.longest_lag
        self._initial = [np.where(np.arange(len(output)) < first, output, np.nan) for output in problem.observed]
        self._table = np.zeros((0, 0))
        self._responses: list[Array] = []

    def __call__(self, coefficients: Array) -> Array:
        """The run, from each record's first observed outputs."""
        table = self.dynamics.tables([self._units * coefficients[None, :]])
        if not np.array_equal(table, self._table):
            self._table, self._responses = table, []
            for stage, initial in zip(self._stages, self._initial, strict=True):
                self.dynamics.run(stage, table, self.dynamics.at_rest(1), initial[:, None])
        return joined(self._outputs())

    def errors(self, simulated: Array) -> Array:
        """Observed less simulated. A run that is below zero while the river is dry has made no error."""
        targets = self.problem.targets
        return np.where(self.problem.has_floor & (targets <= 0) & (simulated <= 0), 0.0, targets - simulated)

    def is_bounded(self, coefficients: Array) -> bool:
        """Whether the run stays near the record, and never grows for longer than the settings allow."""
        problem, simulated = self.problem, self(coefficients)
        error = np.sqrt(np.mean(self.errors(simulated)[problem.judged] ** 2))
        if not (np.nanmax(np.abs(simulated)) < problem.limit and error < _RUNAWAY * problem.scale):
            return False
        if not (span := problem.settings.longest_growth):
            return True
        growth = [np.cumsum(np.abs(responses.sum(axis=1)) - 1) for responses in self._feedback()]
        return not any(np.any(totals[span:] - totals[:-span] > -0.02) for totals in growth)

    def is_stable(self, coefficients: Array) -> bool:
        """Whether it is also bounded on forcing that it has not seen: the same played backwards, and from rest.

        Where growth is limited, it must also come down from twice the largest output.
        """
        if not self.is_bounded(coefficients):
            return False
        largest = np.nanmax(np.abs(self.problem.targets))
        trials = [self._from_rest(1), self._from_rest(-1)]
        if self.problem.settings.longest_growth:
            trials.append(self._from_rest(1, first=2 * largest))
        return all(np.abs(run).max() < _RUNAWAY * largest for runs in trials for run in runs)

    def forgets_start(self, coefficients: Array) -> bool:
        """Whether a run from rest ends nearer to this run than this run is to the record."""
        error = np.nanmean(self.errors(self(coefficients)) ** 2)
        pairs = zip(self._from_rest(1), self._outputs(), strict=True)
        return all(np.mean((cold - warm)[len(warm) // 2 :] ** 2) <= error for cold, warm in pairs)

    def misfit(self, coefficients: Array, weights: Array) -> float:
        """The weighted sum of squared errors, which is infinite for a run that is not bounded."""
        if not self.is_bounded(coefficients):
            return np.inf
        return float(np.sum((weights * self.errors(self(coefficients)))[weights > 0] ** 2))

    def loss(self, coefficients: Array, *, cautious: bool = False) -> Loss:
        """Weights and an effective sample size that suit this run's errors."""
        problem, simulated = self.problem, self(coefficients)
        weights = problem.judged.astype(float)
        if not problem.settings.varying:
            return Loss(weights, 1.0)
        scales = ErrorModel.fit(problem.targets, simulated).scale(np.nan_to_num(simulated))
        weights /= (scales / np.mean(scales[problem.judged])).clip(0.1) ** _WEIGHTING
        errors = np.where(problem.judged, weights * self.errors(simulated) / problem.scale, np.nan)
        seen = errors[problem.judged]
        # Errors tell less than their number when they persist, and when a few large ones make up most of their sum.
        memory = _correlation(seen if problem.sparse else errors)
        if not (cautious or problem.settings.cautious):
            # Noise blurs a coefficient only as far as its column persists too.
            swings = (simulated - np.mean(simulated[problem.judged])) * np.where(problem.judged, 1, np.nan)
            memory *= max(_correlation(swings[problem.judged] if problem.sparse else swings), 0)
        persistence = max((1 + memory) / (1 - memory), 1)
        tails = max(np.mean(seen**4) / (3 * np.mean(seen**2) ** 2 + 1e-300), 1)
        return Loss(weights, float(min(persistence * np.sqrt(tails), max(len(seen) / _LEAST_WORTH, 1))))

    def linearised(self, coefficients: Array, loss: Loss, share: float = 1.0) -> Regression | None:
        """The regression whose solution is a Gauss-Newton step, or None where the run is too sensitive to have one.

        `share` is how much of the present error the step should try to remove.
        """
        problem, simulated = self.problem, self(coefficients)
        feedback = np.concatenate([part for own in self._feedback() for part in (own, np.zeros((1, self.lags)))])
        free = joined([np.isnan(initial) for initial in self._initial]) == 1
        feedback[~free] = 0
        explained = fed_back(np.where(free, simulated, 0.0), feedback)
        if not np.abs(explained).max() < 1e6 * problem.scale:
            return None
        values = problem.evaluate(self._outputs())
        values[: len(problem.regressors), ~free] = 0
        regression = problem.regression(values, explained + share * self.errors(simulated), loss.weights)
        return replace(regression, feedback=feedback, inflation=loss.inflation)

    def _from_rest(self, order: int, first: float = np.nan) -> Iterator[Array]:
        """Runs on each record's forcing, forwards or backwards. `first`, if known, is imposed as the first output."""
        for rows in self.problem.forcing:
            columns = {name: values[::order] for name, values in rows.columns.items()}
            stage, unknown = self.dynamics.stage(replace(rows, columns=columns)), np.full((len(rows), 1), np.nan)
            unknown[0] = first
            yield self.dynamics.run(stage, self._table, self.dynamics.at_rest(1), unknown)[0].ravel()

    def _outputs(self) -> list[Array]:
        return [stage.tape[0, self.dynamics.program.history :] for stage in self._stages]

    def _feedback(self) -> list[Array]:
        if not self._responses:
            self._responses = [self.dynamics.responses(stage, self._table[0], self.lags) for stage in self._stages]
        return self._responses


def _correlation(series: Array) -> float:
    return sum(Persistence.fit(series).ar)
