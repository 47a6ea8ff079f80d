"""Refining an estimate for simulation, by Gauss-Newton steps on the error of its free run.

A model that predicts one step well can drift badly in a free run, above all when the observed output is itself noisy.
Passing each column through the run's own feedback turns the free-run error into another regression, so the same
smoothing and the same search serve both.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.esdp.dynamics import Dynamics
from statewise.esdp.estimation import one_step
from statewise.esdp.evidence import Solution, solve
from statewise.esdp.gram import Gram
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.regression import Regression, fed_back
from statewise.evaluation import Persistence, joined
from statewise.evaluation.errors import BoxCox, ErrorModel

OUTPUT_ORDERS = ((0, 0), (1, 0), (2, 0), (2, 1))
_STEP_SIZES = (1.0, 0.5, 0.25, 0.1, 0.03, 0.01)
_RUNAWAY = 5.0  # a free run whose error is this many times the output's own size has diverged


class Loss(NamedTuple):
    """How free-run errors are weighed."""

    weights: Array
    inflation: float


class FreeRun:
    """One candidate's free run over the training records, for any coefficients."""

    def __init__(self, problem: Problem, estimate: Estimate) -> None:
        self.problem, self.candidate = problem, estimate.candidate
        self.dynamics = Dynamics([estimate.equation], problem.training.signature.step)
        self._units = problem.units(estimate.solution.columns)
        self._stages = [self.dynamics.stage(rows) for rows in problem.training.records]
        formula = estimate.equation.formula
        self.lags = max(
            (lag for part in (*formula.regressors, *formula.states) for lag in part.lags_of([problem.output])),
            default=0,
        )
        first = problem.training.signature.longest_lag
        self._initial = [np.where(np.arange(len(output)) < first, output, np.nan) for output in problem.observed]

    def __call__(self, coefficients: Array) -> Array:
        """The run, from each record's first observed outputs."""
        self._table = self.dynamics.tables([self._units * coefficients[None, :]])
        for stage, initial in zip(self._stages, self._initial, strict=True):
            self.dynamics.run(stage, self._table, self.dynamics.at_rest(1), initial[:, None])
        return joined(self._outputs())

    def errors(self, simulated: Array) -> Array:
        """Observed less simulated. A run that is below zero while the river is dry has made no error."""
        targets = self.problem.targets
        return np.where(has_floor(self.problem) & (targets <= 0) & (simulated <= 0), 0.0, targets - simulated)

    def is_bounded(self, simulated: Array) -> bool:
        problem = self.problem
        error = np.sqrt(np.mean(self.errors(simulated)[problem.judged] ** 2))
        return bool(np.nanmax(np.abs(simulated)) < problem.limit and error < _RUNAWAY * problem.scale)

    def misfit(self, coefficients: Array, weights: Array) -> float:
        """The weighted sum of squared errors of a run, which is infinite if it diverges."""
        simulated = self(coefficients)
        return (
            float(np.sum((weights * self.errors(simulated))[weights > 0] ** 2))
            if self.is_bounded(simulated)
            else np.inf
        )

    def linearised(self, coefficients: Array, loss: Loss, share: float = 1.0) -> Regression | None:
        """The regression whose solution is a Gauss-Newton step, or None where the run is too sensitive to have one.

        `share` is how much of the present error the step should try to remove.
        """
        simulated, problem = self(coefficients), self.problem
        responses = [self.dynamics.responses(stage, self._table[0], self.lags) for stage in self._stages]
        feedback = np.concatenate([part for own in responses for part in (own, np.zeros((1, self.lags)))])
        free = joined([np.isnan(initial) for initial in self._initial]) == 1
        feedback[~free] = 0
        explained = fed_back(np.where(free, simulated, 0.0), feedback)
        if not np.abs(explained).max() < 1e6 * problem.scale:
            return None
        values = problem.evaluate(self._outputs())
        values[: len(problem.regressors), ~free] = 0
        regression = problem.regression(values, explained + share * self.errors(simulated), loss.weights)
        return replace(regression, feedback=feedback, inflation=loss.inflation)

    def _outputs(self) -> list[Array]:
        return [stage.tape[0, self.dynamics.program.history :] for stage in self._stages]


def has_floor(problem: Problem) -> bool:
    return problem.output == "flow" and not problem.settings.log


def loss_of(run: FreeRun, simulated: Array) -> Loss:
    """Weights halfway, in logs, between none and those of maximum likelihood, which would all but ignore the peaks."""
    problem = run.problem
    weights = problem.judged.astype(float)
    if problem.settings.varying:
        scales = ErrorModel.fit(problem.targets, simulated).scale(np.nan_to_num(simulated))
        weights /= np.sqrt(scales.clip(np.mean(scales[problem.judged]) / 10))
    errors = np.where(problem.judged, weights * run.errors(simulated), np.nan)
    seen = errors[problem.judged] if problem.sparse else errors
    inflation = Persistence.fit(seen).inflation if problem.settings.orders != ((0, 0),) else 1.0
    return Loss(weights, float(np.clip(inflation, 1, max(problem.judged.sum() / 50, 1))))


def descend(run: FreeRun, solution: Solution, loss: Loss, steps: int, tolerance: float = 0.5) -> Solution:
    """Take Gauss-Newton steps, each shortened until it helps, retuning the smoothness on the way."""
    problem = run.problem
    for _ in range(steps):
        regression = run.linearised(solution.coefficients, loss)
        if regression is None:
            break
        start = solution.coefficients
        proposal = solve(
            Gram(regression, problem.settings.ranks, split=True), run.candidate, solution.smoothing, most=3
        )
        before = _cost(run, start, proposal, regression)
        for size in _STEP_SIZES:
            trial = start + size * (proposal.coefficients - start)
            if (gain := before - _cost(run, trial, proposal, regression)) > 0:
                break
        solution = proposal._replace(coefficients=trial if gain > 0 else start)
        if not gain > tolerance:
            break
    return solution


def _cost(run: FreeRun, coefficients: Array, solution: Solution, regression: Regression) -> float:
    """Minus the log posterior of some coefficients, under a solution's priors and noise."""
    squares = run.misfit(coefficients, regression.weights / run.problem.scale)
    noise = solution.smoothing.variance * regression.inflation
    return float(squares / noise + solution.precisions @ coefficients**2) / 2


def tamed(run: FreeRun, solution: Solution) -> Solution | None:
    """The solution if its free run is bounded, or else the nearest with weaker state dependence whose run is."""
    varying = solution.columns[:, 1] >= 0
    feedback = np.array([bool(part.lags_of([run.problem.output])) for part in run.problem.regressors])[
        solution.columns[:, 0]
    ]
    for shrink, damp in ((1, 1), (0.7, 1), (0.3, 1), (0, 1), (0, 0.9), (0, 0)):
        coefficients = solution.coefficients * np.where(varying, shrink, 1) * np.where(feedback, damp, 1)
        if run.is_bounded(run(coefficients)):
            return solution._replace(coefficients=coefficients)
    return None


def refine(problem: Problem, first: Estimate) -> Estimate:
    """Refine a one-step estimate if its free run promises to gain, and then does gain on steps that were held back."""
    forced = problem.settings.refine or problem.sparse
    run = FreeRun(problem, first)
    simulated = run(first.solution.coefficients)
    first = _smeared(problem, first, simulated)
    exact = first.solution.smoothing.variance < 1e-12
    # Without inputs a free run soon forgets the record, and without feedback it is the one-step prediction.
    pointless = exact or not (run.lags and run.dynamics.program.columns)
    if not forced and (problem.settings.refine is False or pointless):
        return first
    start = tamed(run, first.solution)
    if start is None:
        return first
    bounded = run.is_bounded(simulated)
    loss = loss_of(run, run(start.coefficients))
    if not forced:
        noisy_output = bounded and _output_noise_is_likelier(problem, first, simulated)
        if bounded and not (noisy_output or _promises(run, start, loss)):
            return first
        held = _held_back(problem)
        start = descend(run, start, loss._replace(weights=loss.weights * ~held), steps=12)
        old, new = (run.misfit(one.coefficients, loss.weights * held) for one in (first.solution, start))
        # The one-step estimate has seen those steps. Where the output is known to be noisy, a draw is a win.
        if not new < (1.05 if noisy_output else 0.98) * old:
            return first
    return finish(run, polish(run, start))


def polish(run: FreeRun, solution: Solution, steps: int = 15) -> Solution:
    """Descend on all steps, with the weights renewed once the run has improved."""
    for count in (steps // 3, steps):
        solution = descend(run, solution, loss_of(run, run(solution.coefficients)), count)
    return solution


def finish(run: FreeRun, solution: Solution) -> Estimate:
    """A refined solution, with errors added to its output and a covariance that allows for their persistence."""
    problem, simulated = run.problem, run(solution.coefficients)
    settings, loss = problem.settings, loss_of(run, simulated)
    orders = OUTPUT_ORDERS if settings.orders == ((1, 0),) else settings.orders
    plain = ErrorModel.fit(problem.targets, simulated, orders=orders, varying=settings.varying)
    if (regression := run.linearised(solution.coefficients, loss)) is not None:
        solved = solve(Gram(regression, settings.ranks, split=True), run.candidate, solution.smoothing, most=0)
        process = plain.persistence
        # The sandwich's filling is J'W Σ W J. Filtering columns as the errors are filtered gives it without forming Σ.
        weights = regression.weights**2 * plain.scale(np.nan_to_num(simulated)) / problem.scale * process.system[1][0]
        chunks = replace(regression, weights=weights, prefilter=(process.ma, process.ar)).chunks(solved.columns)
        filling = sum(values @ values.T for _, values in chunks) / (solved.smoothing.variance * loss.inflation) ** 2
        covariance = solved.covariance @ (filling + np.diag(solved.precisions)) @ solved.covariance
        solution = solved._replace(coefficients=solution.coefficients, covariance=(covariance + covariance.T) / 2)
    found = _smeared(problem, problem.estimate(run.candidate, solution), simulated)
    equation = found.equation
    observed, central = equation.back(problem.targets), equation.back(simulated)
    if has_floor(problem):
        transform, central = BoxCox(0.5, 0.01 * problem.scale, 0.0), central.clip(0)
    else:
        transform = BoxCox(0.0 if settings.log else 1.0)
    shaped = problem.judged.sum() > 500 * (1 + loss.inflation / 10)
    errors = ErrorModel.fit(
        observed, central, orders=orders, transform=transform, varying=settings.varying, gaussian=not shaped
    )
    return found._replace(equation=equation.with_errors(errors, feeds_back=False))


def _smeared(problem: Problem, estimate: Estimate, simulated: Array) -> Estimate:
    if not problem.settings.log:
        return estimate
    ratio = np.mean(np.exp(np.clip(problem.targets - simulated, -5, 5))[problem.judged])
    return estimate._replace(equation=replace(estimate.equation, smearing=float(ratio)))


def _promises(run: FreeRun, solution: Solution, loss: Loss) -> bool:
    """Whether one step would gain more than fitting noise could."""
    regression = run.linearised(solution.coefficients, loss)
    if regression is None:
        return False
    step = solve(Gram(regression, run.problem.settings.ranks, split=True), run.candidate, solution.smoothing, most=0)
    errors = (regression.weights * run.errors(run(solution.coefficients)) / run.problem.scale)[run.problem.judged]
    change = step.coefficients - solution.coefficients
    gain = change @ np.linalg.solve(step.covariance, change) * step.smoothing.variance / np.mean(errors**2)
    return bool(gain > 2 * step.edf.sum() + 10)


def _output_noise_is_likelier(problem: Problem, first: Estimate, simulated: Array) -> bool:
    """Compare the likelihood of errors that are added to the free run with that of errors that enter the equation."""

    def misfit(predicted: Array, errors: ErrorModel) -> Array:
        scales = errors.scale(predicted)
        shocks = errors.persistence.whiten((problem.targets - predicted) / scales)
        return np.log(scales) + np.log(np.nanmean(shocks**2)) / 2 + 0 * shocks

    added = ErrorModel.fit(problem.targets, simulated, orders=((2, 0),), varying=first.equation.errors.varies)
    advantage = misfit(one_step(problem, first.solution), first.equation.errors) - misfit(simulated, added)
    return bool(np.nansum(advantage) > np.log(problem.judged.sum()))


def _held_back(problem: Problem) -> Array:
    """A quarter of the judged steps, in two long blocks."""
    eighth = 8 * (np.cumsum(problem.judged) - 1) // problem.judged.sum()
    return problem.judged & (eighth % 4 == 3)
