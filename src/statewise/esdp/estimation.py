"""Estimating one candidate from its one-step errors, with a model of their size and persistence."""

from dataclasses import replace

import numpy as np

from statewise.compute import Array
from statewise.esdp.evidence import Smoothing, Solution, solve
from statewise.esdp.gram import Candidate
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.regression import Regression
from statewise.evaluation.errors import ErrorModel

_ROUNDS = 4
_LARGEST_WEIGHT = 30  # times the median: a few quiet steps must not decide everything


def one_step_regression(problem: Problem) -> Regression:
    """The regression of each output on the observed ones before it, with no weights yet."""
    regression = problem.regression(problem.values, problem.targets, problem.complete.astype(float))
    return replace(regression, correlated=problem.settings.orders != ((0, 0),))


def whitened(problem: Problem, estimate: Estimate) -> Regression:
    """The one-step regression, weighted and filtered by an estimate's noise model."""
    errors, weights = estimate.equation.errors, problem.complete.astype(float)
    if errors.varies:
        scales = errors.scale(one_step(problem, estimate.solution))
        weights = np.where(problem.complete, 1 / scales.clip(np.nanmedian(scales) / _LARGEST_WEIGHT), 0)
    regression = problem.regression(problem.values, problem.targets, weights)
    if problem.settings.arma:
        process = errors.persistence
        return replace(
            regression, prefilter=(tuple(-value for value in process.ar), tuple(-value for value in process.ma))
        )
    return replace(regression, correlated=problem.settings.orders != ((0, 0),))


def one_step(problem: Problem, solution: Solution) -> Array:
    """Predictions from the observed past, NaN at steps that are not fitted."""
    chunks = one_step_regression(problem).chunks(solution.columns)
    fitted = problem.scale * np.concatenate([solution.coefficients @ values for _, values in chunks])
    return np.where(problem.complete, fitted, np.nan)


def estimate(problem: Problem, candidate: Candidate, start: Smoothing | None = None) -> Estimate:
    """Fit at full rank, then fit the noise, and go round again for as long as that changes the weights."""
    settings, regression, smoothing = problem.settings, one_step_regression(problem), start or Smoothing()
    for round_ in range(_ROUNDS):
        solution = solve(problem.gram(regression), candidate, smoothing)
        found, smoothing = problem.estimate(candidate, solution), solution.smoothing
        fitted = one_step(problem, solution)
        errors = ErrorModel.fit(problem.targets, fitted, orders=settings.orders, varying=settings.varying)
        # Residuals are smaller than errors by what the fit has absorbed.
        absorbed = min(solution.edf.sum() / problem.complete.sum(), 0.8)
        errors = replace(errors, log_scales=errors.log_scales - np.log1p(-absorbed) / 2)
        found = found._replace(equation=found.equation.with_errors(errors, feeds_back=True))
        if not (settings.arma or (errors.varies and round_ < 2)):
            break
        regression = whitened(problem, found)
    return found
