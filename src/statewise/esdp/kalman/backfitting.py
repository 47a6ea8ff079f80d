"""Backfitting: each parameter is smoothed along its own path, against what the others leave unexplained."""

from collections.abc import Sequence

import numpy as np

from statewise.compute import Array, kernel
from statewise.esdp.kalman.path import Path
from statewise.esdp.kalman.recursion import Walk
from statewise.esdp.kalman.tuning import best_nvr, log_likelihood

_MOST_SWEEPS = 200
_REMEMBERED_CELLS = 10_000_000
_TUNING_ROUNDS = 8
_ROUNDING = 1e-24  # a mean square this small, of a target whose own is 1, is no error at all


class Smoother:
    """One regressor's parameter along one path. Steps with tied states make one observation, and share its estimate."""

    def __init__(self, regressor: Array, path: Path, order: int) -> None:
        self.regressor, self.places = regressor, path.places
        sizes = np.sqrt(np.bincount(path.places, regressor**2))
        self._shares = np.divide(regressor, sizes[path.places], out=np.zeros(len(regressor)), where=regressor**2 > 0)
        self.walk = Walk(path.before, path.after, sizes[:, None], min(order, max(int(np.sum(sizes > 0)) - 1, 0)))

    def pooled(self, partial: Array) -> tuple[Array, float]:
        """The observation at each point, and the sum of squares that no parameter could explain."""
        return _pooled(partial, self._shares, self.places, len(self.walk.rows))


@kernel
def _pooled(partial: Array, shares: Array, places: Array, count: int) -> tuple[Array, float]:
    values, scatter = np.zeros(count), 0.0
    for step in range(len(partial)):
        values[places[step]] += shares[step] * partial[step]
    for step in range(len(partial)):
        scatter += (partial[step] - shares[step] * values[places[step]]) ** 2
    return values, scatter


class Backfit:
    """An additive model in scaled units. `smoothers` holds the terms that have states, by their number."""

    def __init__(self, target: Array, regressors: Array, smoothers: dict[int, Smoother], nvrs: Array) -> None:
        self.target, self.regressors, self.smoothers, self.nvrs = target, regressors, smoothers, nvrs
        self._inverse = np.linalg.pinv(regressors @ regressors.T, hermitian=True, rcond=1e-13)
        self.parameters = np.repeat(self._inverse @ (regressors @ target), len(target)).reshape(regressors.shape)
        """Term by step."""
        self.residuals = self._residuals(self.parameters)
        self.change = 0.0
        """The size of the last sweep's change, over that of the residuals."""
        self._variances: dict[int, Array] = {}
        self._roughness = np.zeros(len(regressors))
        self._log_determinants = np.log(np.sum(regressors**2, axis=1).clip(1))
        unknowns = len(regressors) + sum(smoother.walk.order for smoother in smoothers.values())
        self._freedom = max(len(target) - unknowns, 1)

    @property
    def log_likelihood(self) -> float:
        """Exact for one term with one state. Otherwise each term's variances are those given the other terms."""
        return log_likelihood(self._squares, self._log_determinants.sum(), self._freedom)

    @property
    def noise_variance(self) -> float:
        return self._squares / self._freedom

    @property
    def edf(self) -> Array:
        """Each term's effective degrees of freedom: the trace of its smoother."""
        edf = np.ones(len(self.regressors))
        for term, variances in self._variances.items():
            weights = self.smoothers[term].walk.rows[:, 0] ** 2
            edf[term] = weights[weights > 0] @ variances[weights > 0]
        return edf

    def standard_errors(self) -> Array:
        """Term by step. A walk's are those given the other terms."""
        constant = np.where(self.regressors.any(axis=1), np.diag(self._inverse), np.inf)
        variances = np.repeat(constant, len(self.target)).reshape(self.regressors.shape)
        for term, own in self._variances.items():
            variances[term] = own[self.smoothers[term].places]
        return np.sqrt(self.noise_variance * variances)

    def converge(self, tolerance: float) -> None:
        """Sweep until no term changes by more than `tolerance` times the residuals.

        Plain sweeps crawl where regressors are alike, so each starts from the best mix of the last few (Anderson).
        """
        changes: list[Array] = []
        results: list[Array] = []
        start, last = self.parameters, None
        for _ in range(_MOST_SWEEPS if self.smoothers else 0):
            self._sweep(start)
            result, change = self.parameters, ((self.parameters - start) * self.regressors).ravel()
            self.change = float(np.sqrt(change @ change / self._squares))
            if self.change <= tolerance:
                return
            if len(changes) >= min(max(_REMEMBERED_CELLS // len(change), 6), 40):
                changes, results = [], []
            if last is not None:
                new, moved = change - last[0], result - last[1]
                for old, shift in zip(changes, results, strict=True):
                    overlap = old @ new
                    new, moved = new - overlap * old, moved - overlap * shift
                if (size := np.sqrt(new @ new)) > 1e-8 * np.sqrt(change @ change):
                    changes.append(new / size)
                    results.append(moved / size)
            start, last = result, (change, result)
            for old, shift in zip(changes, results, strict=True):
                start = start - (old @ change) * shift

    def tune(self, rules: Sequence[float | str], steps: int) -> None:
        """Choose in turn each NVR whose rule is not a number, until none of them changes."""
        tuned = [term for term in self.smoothers if isinstance(rules[term], str)]
        for round_ in range(_TUNING_ROUNDS if tuned else 0):
            before = self.edf
            for term in tuned:
                near = self.nvrs[term] if round_ > (len(self.smoothers) > 1) else None
                self.nvrs[term] = self._best_nvr(term, steps if rules[term] == "prediction" else 0, near)
                self._smooth(term)
            self.converge(1e-2)
            if round_ and np.allclose(self.edf, before, rtol=0.02, atol=0.1):
                return

    def _best_nvr(self, term: int, steps: int, near: float | None) -> float:
        smoother = self.smoothers[term]
        values, scatter = smoother.pooled(self.residuals + smoother.regressor * self.parameters[term])
        # Without the others' roughness, terms could reward each other for interpolating the noise.
        rest = scatter + self._roughness.sum() - self._roughness[term] + _ROUNDING * len(self.target)

        def loss(nvr: float) -> float:
            if steps:
                return smoother.walk.prediction_error(values, np.array([nvr]), steps)
            filtered = smoother.walk.filter(values, np.array([nvr]))
            return -log_likelihood(rest + filtered.squares, filtered.log_determinant, self._freedom)

        return best_nvr(loss, smoother.walk, near)

    def _sweep(self, start: Array) -> None:
        self.parameters, self.residuals = start.copy(), self._residuals(start)
        # Every term's constant is free, so moving them all at once costs nothing and saves many sweeps.
        shifts = self._inverse @ (self.regressors @ self.residuals)
        self.parameters += shifts[:, None]
        self.residuals -= shifts @ self.regressors
        for term in self.smoothers:
            self._smooth(term)

    def _smooth(self, term: int) -> None:
        smoother = self.smoothers[term]
        partial = self.residuals + smoother.regressor * self.parameters[term]
        values, scatter = smoother.pooled(partial)
        levels, variances, filtered = smoother.walk.smooth(values, self.nvrs[term : term + 1])
        self.parameters[term], self._variances[term] = levels[:, 0].take(smoother.places), variances[:, 0]
        self.residuals = partial - smoother.regressor * self.parameters[term]
        self._roughness[term] = max(scatter + filtered.squares - self.residuals @ self.residuals, 0)
        self._log_determinants[term] = filtered.log_determinant

    def _residuals(self, parameters: Array) -> Array:
        return self.target - np.einsum("ij,ij->j", parameters, self.regressors)

    @property
    def _squares(self) -> float:
        return float(self.residuals @ self.residuals + self._roughness.sum() + _ROUNDING * len(self.target))
