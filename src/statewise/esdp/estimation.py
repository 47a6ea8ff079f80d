"""Estimating one candidate from its one-step errors, with a model of their size and persistence."""

from dataclasses import replace

import numpy as np

from statewise.compute import Array
from statewise.esdp.equation import Equation, blend
from statewise.esdp.evidence import Smoothing, Solution, solve
from statewise.esdp.gram import Candidate
from statewise.esdp.maps import ParameterMap
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.regression import Regression
from statewise.evaluation.errors import ErrorModel

_ROUNDS = 4
_HINDSIGHTS = (0.0, 0.5, 1.0)
_BANDS = np.array([0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.93, 0.98])  # quantiles of the level
_LARGEST_WEIGHT = 30  # times the median: a few quiet steps must not decide everything


def one_step_regression(problem: Problem) -> Regression:
    """The regression of each output on the observed ones before it, with no weights yet."""
    regression = problem.regression(problem.values, problem.targets, problem.complete.astype(float))
    return replace(regression, correlated=problem.settings.orders != ((0, 0),))


def whitened(problem: Problem, estimate: Estimate) -> Regression:
    """The one-step regression, weighted and filtered by an estimate's noise model."""
    errors, weights = estimate.equation.errors, problem.complete.astype(float)
    if errors.varies:
        scales = errors.scale(estimate.equation.level(fitted_by(problem, estimate), problem.previous))
        weights = np.where(problem.complete, 1 / scales.clip(np.nanmedian(scales) / _LARGEST_WEIGHT), 0)
    regression = problem.regression(problem.values, problem.targets, weights)
    if errors.varies and not problem.settings.refine:
        regression = replace(regression, inflation=_inflation(problem, estimate, weights))
    if problem.settings.arma:
        ar, ma = (tuple(-value for value in part) for part in (errors.persistence.ar, errors.persistence.ma))
        return replace(regression, prefilter=(ar, ma))
    return replace(regression, correlated=problem.settings.orders != ((0, 0),))


def one_step(problem: Problem, solution: Solution) -> Array:
    """Predictions from the observed past, NaN at steps that are not fitted."""
    chunks = one_step_regression(problem).chunks(solution.columns)
    fitted = problem.scale * np.concatenate([solution.coefficients @ values for _, values in chunks])
    return np.where(problem.complete, fitted, np.nan)


def fitted_by(problem: Problem, estimate: Estimate) -> Array:
    """`one_step`, unless it is already known."""
    return one_step(problem, estimate.solution) if estimate.fitted is None else estimate.fitted


def estimate(problem: Problem, candidate: Candidate, start: Smoothing | None = None) -> Estimate:
    """Fit at full rank, then fit the noise, and go round again for as long as that changes the weights."""
    regression, smoothing = one_step_regression(problem), start or Smoothing()
    for round_ in range(_ROUNDS):
        solution = solve(problem.gram(regression), candidate, smoothing)
        found, smoothing = with_noise(problem, problem.estimate(candidate, solution)), solution.smoothing
        if not (problem.settings.arma or (found.equation.errors.varies and round_ < 2)):
            break
        regression = whitened(problem, found)
    return found


def with_noise(problem: Problem, found: Estimate) -> Estimate:
    """The estimate, with a model of the errors that enter its equation."""
    settings, fitted, seen = problem.settings, fitted_by(problem, found), problem.complete
    residuals, hindsight, varying = problem.targets - fitted, 0.0, settings.varying
    if varying and not settings.refine:
        sizes = np.abs(residuals[seen])
        gains = {share: _gain(blend(fitted, problem.previous, share)[seen], sizes) for share in _HINDSIGHTS}
        hindsight = max(gains, key=lambda share: gains[share] - bool(share))
        varying = gains[hindsight] > min(len(sizes) / 60, 9)  # short of what the error model will ask
    level = blend(fitted, problem.previous, hindsight)
    errors = ErrorModel.fit(level + residuals, level, orders=settings.orders, varying=varying)
    # Residuals are smaller than errors by what the fit has absorbed.
    absorbed = min(found.solution.edf.sum() / seen.sum(), 0.8)
    errors = replace(errors, log_scales=errors.log_scales - np.log1p(-absorbed) / 2)
    equation = found.equation.with_errors(errors, feeds_back=True, hindsight=hindsight * errors.varies)
    return found._replace(equation=equation, fitted=fitted)


def linear_baseline(problem: Problem, candidate: Candidate) -> Equation:
    """A candidate's regressors with constant parameters, by ordinary least squares."""
    numbers = [regressor for regressor, _ in candidate]
    design = problem.values[numbers][:, problem.complete] / problem.scales[numbers, None]
    target, units = problem.targets[problem.complete] / problem.scale, problem.scale / problem.scales[numbers]
    inverse = np.linalg.pinv(design @ design.T, rcond=1e-14, hermitian=True)
    coefficients = inverse @ (design @ target)
    variance = max(np.sum((target - coefficients @ design) ** 2) / max(len(target) - len(numbers), 1), 1e-28)
    covariance, none = variance * inverse * np.outer(units, units), np.zeros((1, 0), dtype=np.int64)
    maps = tuple(
        ParameterMap((), none, np.array([value]), covariance[i : i + 1, i : i + 1], 1.0, np.zeros((0, 1)))
        for i, value in enumerate(units * coefficients)
    )
    return problem.equation(problem.formula(candidate).linear(), maps, covariance, variance)


def _inflation(problem: Problem, estimate: Estimate, weights: Array) -> float:
    """How much larger the weighted errors still are where some regressor is large, as they are in storms."""
    residuals = weights * (problem.targets - fitted_by(problem, estimate))
    squares = estimate.equation.errors.persistence.whiten(residuals)[problem.complete] ** 2
    numbers = [regressor for regressor, _ in estimate.candidate]
    columns = weights * problem.scale * problem.values[numbers] / problem.scales[numbers, None]
    leverages = columns[:, problem.complete] ** 2
    ratios = leverages @ squares / (leverages.sum(axis=1) * squares.mean() + 1e-300)
    return float(np.clip(ratios.max(), 1, max(len(squares) / 100, 1)))


def _gain(level: Array, sizes: Array) -> float:
    """Roughly the log likelihood that errors of these sizes gain from having a scale for each band of levels."""
    firsts = np.unique((_BANDS * len(level)).astype(int))
    counts = np.append(firsts[1:], len(level)) - firsts
    totals = np.add.reduceat(sizes[np.argsort(level)], firsts) + 1e-300
    return float(counts @ np.log(totals.sum() / len(level) * counts / totals))
