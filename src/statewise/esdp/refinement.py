"""Refining an estimate for simulation, by Gauss-Newton steps on the error of its free run.

A model that predicts one step well can drift badly in a free run, above all when the observed output is itself noisy.
"""

from dataclasses import replace

import numpy as np

from statewise.compute import Array
from statewise.esdp.estimation import estimate, fitted_by
from statewise.esdp.evidence import Smoothing, Solution, solve
from statewise.esdp.free_run import FreeRun, Loss
from statewise.esdp.gram import Candidate
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.regression import Regression
from statewise.evaluation.errors import BoxCox, ErrorModel

_OUTPUT_ORDERS = ((0, 0), (1, 0), (2, 0), (2, 1))
_STEP_SIZES = (1.0, 0.5, 0.25, 0.1, 0.03, 0.01)
_TAMING = ((1, 1), (0.7, 1), (0.3, 1), (0, 1), (0, 0.9), (0, 0))  # shares kept of state dependence and of feedback


def refine(problem: Problem, first: Estimate) -> Estimate:
    """Refine a one-step estimate: always if asked, and otherwise where that gains on steps that were held back."""
    run = FreeRun(problem, first)
    first = _smeared(problem, first, simulated := run(first.solution.coefficients))
    if problem.settings.refine or problem.sparse:
        return finish(run, _best_start(run, first.solution))
    # Without inputs a free run soon forgets the record, and without feedback it is the one-step prediction.
    pointless = first.solution.smoothing.variance < 1e-12 or not (run.lags and run.dynamics.program.columns)
    if problem.settings.refine is False or pointless:
        return first
    bounded = run.is_bounded(first.solution.coefficients)
    if bounded and not (first.equation.errors.varies or _drift_tells(problem, fitted_by(problem, first), simulated)):
        return first
    start = _tamed(run, first.solution)
    loss = run.loss(start.coefficients)
    noisy_output = bounded and _output_noise_is_likelier(problem, first, run(start.coefficients))
    held = _held_back(problem)
    start = descend(run, start, loss._replace(weights=loss.weights * ~held), steps=12)
    old, new = (run.misfit(one.coefficients, loss.weights * held) for one in (first.solution, start))
    # The one-step estimate has seen those steps. Where the output is noisy it is biased, and must win clearly.
    if not new < (1.25 if noisy_output else 0.92) * old:
        return first
    polished = polish(run, start)
    # A refined model never sets its state from an observation, so it must find the record's level for itself.
    sound = run.is_stable(polished.coefficients) and run.forgets_start(polished.coefficients)
    return finish(run, polished) if sound else first


def descend(
    run: FreeRun, solution: Solution, loss: Loss, steps: int, tolerance: float = 0.5, *, stable: bool = False
) -> Solution:
    """Take Gauss-Newton steps, each shortened until it helps, retuning the smoothness on the way."""
    for _ in range(steps):
        start = solution.coefficients
        if (regression := run.linearised(start, loss)) is None:
            break
        proposal = solve(run.problem.gram(regression), run.candidate, solution.smoothing, most=3)
        before = _cost(run, start, proposal, regression)
        for size in _STEP_SIZES:
            trial = start + size * (proposal.coefficients - start)
            gain = before - _cost(run, trial, proposal, regression)
            if gain > 0 and (not stable or run.is_stable(trial)):
                break
        else:
            trial, gain = start, 0.0
        solution = proposal._replace(coefficients=trial)
        if not gain > tolerance:
            break
    return solution


def polish(run: FreeRun, solution: Solution) -> Solution:
    """Descend on all steps, with the weights renewed once the run has improved."""
    for steps in (5, 15):
        solution = descend(run, solution, run.loss(solution.coefficients), steps)
    return solution


def moved(
    run: FreeRun, solution: Solution, loss: Loss, candidate: Candidate, smoothing: Smoothing
) -> tuple[FreeRun, Solution] | None:
    """The best start for another structure, between a copy of the present run and a full step from it."""
    problem, step, copy = run.problem, *(run.linearised(solution.coefficients, loss, share) for share in (1.0, 0.0))
    if step is None or copy is None:
        return None
    bold = solve(problem.gram(step), candidate, smoothing, most=5)
    timid = solve(problem.gram(copy), candidate, bold.smoothing, most=0)
    rival = FreeRun(problem, problem.estimate(candidate, bold))
    trials = [share * bold.coefficients + (1 - share) * timid.coefficients for share in (1, 0.6, 0.3, 0)]
    errors = [rival.misfit(trial, loss.weights) for trial in trials]
    return (rival, bold._replace(coefficients=trials[np.argmin(errors)])) if np.isfinite(min(errors)) else None


def finish(run: FreeRun, solution: Solution) -> Estimate:
    """A refined solution, with errors added to its output and a covariance that allows for their persistence."""
    problem, simulated, loss = run.problem, run(solution.coefficients), run.loss(solution.coefficients)
    settings = problem.settings
    orders = _OUTPUT_ORDERS if settings.orders == ((1, 0),) else settings.orders
    if (regression := run.linearised(solution.coefficients, loss)) is not None:
        plain = ErrorModel.fit(problem.targets, simulated, orders=orders, varying=settings.varying)
        solved = solve(problem.gram(regression), run.candidate, solution.smoothing, most=0)
        covariance = _sandwich(solved, regression, plain, plain.scale(np.nan_to_num(simulated)) / problem.scale)
        solution = solved._replace(coefficients=solution.coefficients, covariance=covariance)
    found = _smeared(problem, problem.estimate(run.candidate, solution), simulated)
    observed, central = found.equation.back(problem.targets), found.equation.back(simulated)
    transform = BoxCox(0.0 if settings.log else 1.0)
    if problem.has_floor:
        transform, central = BoxCox(0.5, 0.01 * problem.scale, 0.0), central.clip(0)
    gaussian = problem.judged.sum() < 500 * (1 + loss.inflation / 30)
    errors = ErrorModel.fit(
        observed, central, orders=orders, transform=transform, varying=settings.varying, gaussian=gaussian
    )
    return found._replace(equation=found.equation.with_errors(errors, feeds_back=False))


def _best_start(run: FreeRun, solution: Solution) -> Solution:
    """Polish from the one-step estimate and from the refined linear model, and keep the best run that is stable."""
    problem, starts, reserves = run.problem, [_tamed(run, solution)], []
    if any(states for _, states in run.candidate):
        linear = estimate(problem, tuple((regressor, ()) for regressor, _ in run.candidate))
        plain = FreeRun(problem, linear)
        refined = polish(plain, _tamed(plain, linear.solution))
        if start := moved(plain, refined, plain.loss(refined.coefficients), run.candidate, Smoothing()):
            starts.append(start[1])
        level = np.zeros(len(solution.columns))
        level[solution.columns[:, 1] < 0] = refined.coefficients
        reserves.append(solution._replace(coefficients=level))
    ends = [polish(run, start) for start in starts]
    weights = run.loss(ends[-1].coefficients).weights
    for group in (ends, starts + reserves):
        for one in sorted(group, key=lambda one: run.misfit(one.coefficients, weights)):
            if run.is_stable(one.coefficients):
                return one if group is ends else _while_stable(run, one)
    return _while_stable(run, _tamed(run, ends[-1], stable=True))


def _while_stable(run: FreeRun, solution: Solution) -> Solution:
    """Descend from a stable solution by steps that keep it so."""
    return descend(run, solution, run.loss(solution.coefficients), steps=10, stable=True)


def _tamed(run: FreeRun, solution: Solution, *, stable: bool = False) -> Solution:
    """The solution if its free run is bounded, or else the nearest with weaker feedback whose run is."""
    varying = solution.columns[:, 1] >= 0
    feeds_back = np.array([bool(part.lags_of([run.problem.output])) for part in run.problem.regressors])
    for shrink, damp in _TAMING:
        kept = np.where(varying, shrink, 1) * np.where(feeds_back[solution.columns[:, 0]], damp, 1)
        if (run.is_stable if stable else run.is_bounded)(solution.coefficients * kept):
            break
    return solution._replace(coefficients=solution.coefficients * kept)


def _cost(run: FreeRun, coefficients: Array, solution: Solution, regression: Regression) -> float:
    """Minus the log posterior of some coefficients, under a solution's priors and noise."""
    squares = run.misfit(coefficients, regression.weights / run.problem.scale)
    noise = solution.smoothing.variance * regression.inflation
    return float(squares / noise + solution.precisions @ coefficients**2) / 2


def _sandwich(solved: Solution, regression: Regression, errors: ErrorModel, scales: Array) -> Array:
    """The covariance of a fit whose errors have these scales and persist, which its own weights ignore."""
    process = errors.persistence
    # The filling is J'W Σ W J. Filtering the columns as the errors are filtered gives it without forming Σ.
    weights = regression.weights**2 * scales * process.system[1][0]
    chunks = replace(regression, weights=weights, prefilter=(process.ma, process.ar)).chunks(solved.columns)
    filling = sum(values @ values.T for _, values in chunks) / (solved.smoothing.variance * regression.inflation) ** 2
    covariance = solved.covariance @ (filling + np.diag(solved.precisions)) @ solved.covariance
    return (covariance + covariance.T) / 2


def _smeared(problem: Problem, found: Estimate, simulated: Array) -> Estimate:
    if not problem.settings.log:
        return found
    ratio = np.mean(np.exp(np.clip(problem.targets - simulated, -5, 5))[problem.judged])
    return found._replace(equation=replace(found.equation, smearing=float(ratio)))


def _drift_tells(problem: Problem, fitted: Array, simulated: Array) -> bool:
    """Whether how far the free run has drifted from the record foretells the next one-step error.

    If the model is right and its errors enter the equation independently, nothing in the past does.
    """
    products = ((problem.targets - fitted) * (fitted - simulated))[problem.complete] / problem.scale**2
    return bool(products.sum() ** 2 > 2.5**2 * np.sum(products**2))


def _output_noise_is_likelier(problem: Problem, first: Estimate, simulated: Array) -> bool:
    """Compare the likelihood of errors that are added to the free run with that of errors that enter the equation."""

    def misfit(predicted: Array, level: Array, errors: ErrorModel) -> Array:
        scales = errors.scale(level)
        shocks = errors.persistence.whiten((problem.targets - predicted) / scales)
        return np.where(np.isnan(shocks), np.nan, np.log(scales) + np.log(np.nanmean(shocks**2)) / 2)

    added = ErrorModel.fit(problem.targets, simulated, orders=((2, 0),), varying=first.equation.errors.varies)
    fitted, inside = fitted_by(problem, first), first.equation
    advantage = misfit(fitted, inside.level(fitted, problem.previous), inside.errors) - misfit(
        simulated, simulated, added
    )
    return bool(np.nansum(advantage) > np.log(problem.judged.sum()))


def _held_back(problem: Problem) -> Array:
    """A quarter of the judged steps, in two long blocks."""
    eighth = 8 * (np.cumsum(problem.judged) - 1) // problem.judged.sum()
    return problem.judged & (eighth % 4 == 3)
