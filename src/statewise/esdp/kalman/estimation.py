"""From one candidate to raw estimates, and from those to parameter maps."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields

import numpy as np

from statewise.compute import Array
from statewise.esdp.estimation import estimate, one_step, whitened
from statewise.esdp.evidence import Smoothing, solve
from statewise.esdp.free_run import FreeRun
from statewise.esdp.gram import Candidate, Choice, Gram
from statewise.esdp.kalman.backfitting import Backfit, Smoother
from statewise.esdp.kalman.fit import UNSETTLED, KalmanFit, RawParameter, Steps
from statewise.esdp.kalman.options import Kalman, options_of
from statewise.esdp.kalman.path import Path, path_through
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.refinement import refine
from statewise.esdp.regression import Regression
from statewise.evaluation.errors import ErrorModel
from statewise.exceptions import StatewiseWarning

_TOLERANCE = 1e-7
_SETTLED = 1e-3
_LEAST_WORTH = 100  # independent values. Raw estimates with less freedom are smooth, and a map should follow them


class Sample:
    """The complete steps of a problem, weighted, and with each regressor scaled to a mean square of 1."""

    def __init__(self, problem: Problem, weights: Array | None = None) -> None:
        values = problem.values.compress(problem.complete, axis=1)
        self.weights = np.ones(values.shape[1]) if weights is None else weights[problem.complete]
        self.target = self.weights * problem.targets[problem.complete] / problem.scale
        regressors = self.weights * values[: len(problem.regressors)] / problem.scales[:, None]
        sizes = np.sqrt(np.mean(regressors**2, axis=1))
        self.sizes = np.where(sizes > 0, sizes, 1.0)
        """Parameters are this many times those in the problem's own scaled units."""
        self.regressors, self.states = regressors / self.sizes[:, None], values[len(problem.regressors) :]
        self.log_scale = np.sum(np.log(problem.scale / self.weights))
        """What a log likelihood loses on the way back to the output's own units."""

    def path(self, states: tuple[int, ...], options: Kalman) -> Path:
        equidistant = options.spacing == "equidistant"
        return path_through(self.states[list(states)], equidistant=equidistant, neighbours=options.neighbours)

    def model(self, candidate: Candidate, smoothers: Mapping[Choice, Smoother], nvrs: Sequence[float]) -> Backfit:
        """A candidate, ready to be backfitted. A regressor that is zero throughout has nothing to smooth."""
        regressors = self.regressors[[regressor for regressor, _ in candidate]]
        own = {term: smoothers[choice] for term, choice in enumerate(candidate) if choice[1] and regressors[term].any()}
        return Backfit(self.target, regressors, own, np.array([nvr * (term in own) for term, nvr in enumerate(nvrs)]))


def fit_kalman(problem: Problem, candidate: Candidate, options: Kalman | None = None) -> KalmanFit:
    """Estimate a candidate by the paper's recursion."""
    from statewise.esdp.model import fit_of

    options = options_of(options)
    rules = options.rules([str(problem.regressors[regressor]) for regressor, _ in candidate])
    direct = estimate(problem, candidate)
    # Errors that grow with the output would otherwise pass for a rough parameter.
    sample = Sample(problem, whitened(problem, direct).weights)
    model = _backfitted(sample, candidate, options, rules)
    if model.change > _SETTLED:
        warnings.warn(UNSETTLED, StatewiseWarning, stacklevel=3)
    errors, edf = model.standard_errors(), model.edf
    shared = fit_of(problem, _runnable(problem, _mapped(problem, direct, sample, model, errors)))
    raw = []
    for term, (regressor, states) in enumerate(candidate):
        unit, smoother = problem.scale / problem.scales[regressor] / sample.sizes[regressor], model.smoothers.get(term)
        places, order = (smoother.places, smoother.walk.order) if smoother else (np.zeros(len(errors[0]), np.int8), 0)
        series = (unit * model.parameters[term], unit * errors[term], sample.states[list(states)], places)
        raw.append(RawParameter(*series, order, float(model.nvrs[term]), float(edf[term])))
    unexplained = np.mean((model.residuals / sample.weights) ** 2) / max(np.var(sample.target / sample.weights), 1e-20)
    return KalmanFit(
        **{field.name: getattr(shared, field.name) for field in fields(shared)},
        options=options,
        steps=Steps.of(problem.training, problem.complete),
        raw_parameters=tuple(raw),
        log_likelihood=float(model.log_likelihood - sample.log_scale),
        raw_r2=float(1 - unexplained),
        converged=model.change <= _SETTLED,
    )


def _backfitted(sample: Sample, candidate: Candidate, options: Kalman, rules: Sequence[float | str]) -> Backfit:
    paths = {states: sample.path(states, options) for states in {states for _, states in candidate if states}}
    smoothers = {
        (regressor, states): Smoother(sample.regressors[regressor], paths[states], options.order)
        for regressor, states in candidate
        if states
    }
    model = sample.model(candidate, smoothers, [0.0 if isinstance(rule, str) else rule for rule in rules])
    model.converge(1e-2)
    model.tune(rules, options.steps)
    model.converge(_TOLERANCE)
    return model


def _runnable(problem: Problem, mapped: Estimate) -> Estimate:
    """Refinement moves the maps away from the raw estimates, so by default it only rescues a run that diverges."""
    run = FreeRun(problem, mapped)
    if problem.settings.refine is None and run.is_bounded(mapped.solution.coefficients):
        problem = problem.with_settings(refine=False)
    return refine(problem, mapped)


def _mapped(problem: Problem, spline: Estimate, sample: Sample, model: Backfit, errors: Array) -> Estimate:
    """Smooth each parameter's raw estimates over its states, by smoothing-spline ANOVA.

    Neighbouring raw estimates share their errors, so their scatter around a map says little of its uncertainty. That
    comes from the posterior of the same splines given the record itself: its covariance, plus the square of the map's
    departure from its mean, is the map's mean squared error.
    """
    candidate, direct = spline.candidate, spline.solution
    parts, ones = [], np.ones((1, len(sample.target)))
    for term, (_, states) in enumerate(candidate):
        raw = model.parameters[term]
        weights = 1 / errors[term] if term in model.smoothers else ones[0]
        level, worth = raw.mean(), max(model.edf[term], min(len(raw), _LEAST_WORTH))
        weights = weights / np.sqrt(np.mean(weights**2))
        regression = Regression(ones, sample.states, problem.axes, raw - level, weights, inflation=len(raw) / worth)
        coefficients = solve(
            Gram(regression, problem.settings.ranks, split=True), ((0, states),), Smoothing()
        ).coefficients
        coefficients[0] += level
        parts.append(coefficients)
    coefficients = np.concatenate(parts) / sample.sizes[direct.columns[:, 0]]
    # Smoothing leaves each map slightly off level, which a slow system would pile up in a free run.
    fitted = one_step(problem, direct._replace(coefficients=coefficients))[problem.complete] / problem.scale
    constants = direct.columns[:, 1] < 0
    shifts = np.linalg.lstsq(model.regressors.T, sample.target - sample.weights * fitted)[0]
    coefficients[constants] += shifts / sample.sizes[direct.columns[constants, 0]]
    departure = coefficients - direct.coefficients
    solution = direct._replace(coefficients=coefficients, covariance=direct.covariance + np.outer(departure, departure))
    found, settings = problem.estimate(candidate, solution), problem.settings
    noise = ErrorModel.fit(
        problem.targets, one_step(problem, solution), orders=settings.orders, varying=settings.varying
    )
    return found._replace(equation=found.equation.with_errors(noise, feeds_back=True))
