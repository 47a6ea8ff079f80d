"""How errors persist: a Gaussian ARMA process of unit variance, which is drawn from and updated by observations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, kernel
from statewise.evaluation.draws import Draws, even_normals

_LARGEST_PARTIAL = 0.9995  # keeps the process stationary, and so its variance finite
_START, _SHOCKS = 901, 902  # streams of draws


class Errors(NamedTuple):
    """Standardised errors over a stretch of steps."""

    members: Array
    """Step by member."""
    expected: Array
    """The mean of the central run's error, given what was observed."""
    spread: Array
    """Its standard deviation: 1 where nothing is known."""
    filtered: Array
    """The central run's state after each step, for use with `Persistence.leads`."""


@dataclass(frozen=True)
class Persistence:
    """z[t] = ar · z[t-1...] + shock[t] + ma · shock[t-1...], scaled so that z has variance 1."""

    ar: tuple[float, ...] = ()
    ma: tuple[float, ...] = ()

    @classmethod
    def fit(cls, errors: Array, orders: Iterable[tuple[int, int]] = ((1, 0),)) -> "Persistence":
        """Fit by conditional least squares, taking the (AR, MA) orders with the lowest BIC. NaN marks a break."""
        choices = list(orders)
        # Every order is judged on the same steps: those with enough unbroken history for the longest.
        known = np.isfinite(errors)
        judged = known.copy()
        for lag in range(1, max(ar for ar, _ in choices) + 1):
            judged &= np.concatenate([np.zeros(lag, dtype=bool), known])[: len(known)]
        count = int(judged.sum())
        if count < 10 or not np.any(errors[judged]):
            return cls()

        def bic(process: "Persistence") -> float:
            variance = np.mean(process.whiten(errors)[judged] ** 2) + 1e-300
            return count * np.log(variance) + (len(process.ar) + len(process.ma)) * np.log(count)

        return min((cls._fit_orders(errors, judged, ar, ma) for ar, ma in choices), key=bic)

    @classmethod
    def _fit_orders(cls, errors: Array, judged: Array, ar: int, ma: int) -> "Persistence":
        steps = np.flatnonzero(judged)
        past = errors[steps[:, None] - np.arange(1, ar + 1)]
        partials = _partials(np.linalg.lstsq(past.T @ past, past.T @ errors[steps])[0]) if ar else np.zeros(0)
        if not ma:
            return cls(_coefficients(partials))
        from scipy.optimize import least_squares

        def process(free: Array) -> "Persistence":
            return cls(_coefficients(free[:ar]), tuple(-value for value in _coefficients(free[ar:])))

        # The second start finds a slow, faint memory beside a quick one, which shows as nearly cancelling roots.
        starts = [np.r_[partials, np.zeros(ma)], np.r_[[0.99, -0.6, *[0.0] * ar][:ar], 0.9, np.zeros(ma - 1)]]
        scale, limit = np.sqrt(np.mean(errors[judged] ** 2)), (-_LARGEST_PARTIAL, _LARGEST_PARTIAL)

        def shocks(free: Array) -> Array:
            return process(free).whiten(errors)[judged] / scale

        found = [least_squares(shocks, start, bounds=limit, ftol=0.05 / len(steps), max_nfev=40) for start in starts]
        return process(min(found, key=lambda result: result.cost).x)

    def whiten(self, errors: Array) -> Array:
        """The shocks behind a series. The filter starts afresh after each NaN."""
        return _whiten(errors, np.array(self.ar, dtype=float), np.array(self.ma, dtype=float))

    @cached_property
    def system(self) -> tuple[Array, Array, Array]:
        """The state-space form: transition matrix, loading of a unit shock, and stationary covariance."""
        size = max(len(self.ar), len(self.ma) + 1)
        transition, loading = np.eye(size, k=1), np.zeros(size)
        transition[: len(self.ar), 0] = self.ar
        loading[: len(self.ma) + 1] = (1, *self.ma)
        lyapunov = np.eye(size**2) - np.kron(transition, transition)
        covariance = np.linalg.solve(lyapunov, np.outer(loading, loading).ravel()).reshape(size, size)
        return transition, loading / np.sqrt(covariance[0, 0]), covariance / covariance[0, 0]

    @property
    def inflation(self) -> float:
        """How many steps it takes to learn as much about a mean as one independent step would give."""
        return float((self.system[1][0] * (1 + sum(self.ma)) / (1 - sum(self.ar))) ** 2)

    def leads(self, count: int) -> Array:
        """Rows that turn a filtered state into the expected error 1, 2, ... `count` steps later."""
        rows = [self.system[0][0]]
        for _ in range(count - 1):
            rows.append(rows[-1] @ self.system[0])
        return np.array(rows)

    def start(self, draws: Draws) -> dict[str, Array]:
        """The memory before anything is observed. Row 0 of the state is the central run, and the rest are members."""
        covariance = self.system[2]
        state = np.zeros((draws.members + 1, len(covariance)))
        if not draws.marginal:
            variances, directions = np.linalg.eigh(covariance)
            state[1:] = draws.normal(_START, 0, len(covariance)).T @ (directions * np.sqrt(variances.clip(0))).T
        return {"state": state, "covariance": covariance.copy()}

    def advance(
        self,
        memory: dict[str, Array],
        draws: Draws,
        position: int,
        steps: int,
        observed: Array | None = None,
        horizon: int = 1,
    ) -> tuple[Errors, dict[str, Array]]:
        """Errors for the next `steps` steps, each knowing those observed up to `horizon` steps before it.

        `observed` holds standardised errors, NaN where unknown: one a step, or step by (1 + members) where each member
        has its own, with the central run's first. A horizon above 1 needs `draws.marginal`.
        """
        transition, loading, _ = self.system
        state, covariance = memory["state"].copy(), memory["covariance"].copy()
        shocks = np.zeros((0, 0)) if draws.marginal else draws.normal(_SHOCKS, position, steps)
        seen = np.full((steps, 1), np.nan) if observed is None else np.ascontiguousarray(observed).reshape(steps, -1)
        leads = self.leads(max(min(horizon, steps), 1))
        unseen = np.cumsum(np.r_[loading[0], leads[:-1] @ loading] ** 2)
        errors, variance, filtered = _filter(transition, loading, state, covariance, shocks, seen, leads, unseen)
        spread = np.sqrt(variance.clip(0))
        members = errors[:, 1:] + spread[:, None] * even_normals(draws.members) if draws.marginal else errors[:, 1:]
        return Errors(members, errors[:, 0], spread, filtered), {"state": state, "covariance": covariance}


def _coefficients(partials: Array) -> tuple[float, ...]:
    """AR coefficients from partial autocorrelations, by the Durbin-Levinson recursion."""
    coefficients = np.zeros(0)
    for partial in partials:
        coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
    return tuple(map(float, coefficients))


def _partials(coefficients: Array) -> Array:
    """The reverse of `_coefficients`, pulled inside the stationary region."""
    partials = np.zeros(len(coefficients))
    for order in reversed(range(len(coefficients))):
        last = partials[order] = np.clip(coefficients[-1], -0.999, 0.999)
        coefficients = (coefficients[:-1] + last * coefficients[:-1][::-1]) / (1 - last**2)
    return partials


def joined(series: Sequence[Array]) -> Array:
    """Several records' series end to end, each followed by a NaN so that nothing carries across."""
    return np.concatenate([np.append(values, np.nan) for values in series])


@kernel
def _whiten(errors: Array, ar: Array, ma: Array) -> Array:
    shocks = errors.copy()
    unbroken = 0
    for t in range(len(errors)):
        for lag in range(min(len(ar), unbroken)):
            shocks[t] -= ar[lag] * errors[t - 1 - lag]
        for lag in range(min(len(ma), unbroken)):
            shocks[t] -= ma[lag] * shocks[t - 1 - lag]
        unbroken = 0 if np.isnan(errors[t]) else unbroken + 1
    return shocks


@kernel
def _filter(
    transition: Array,
    loading: Array,
    state: Array,
    covariance: Array,
    shocks: Array,
    observed: Array,
    leads: Array,
    unseen: Array,
) -> tuple[Array, Array, Array]:
    """A Kalman filter with no observation noise, run on every member at once. It updates `state` and `covariance`."""
    steps, (runs, size), horizon = len(observed), state.shape, len(leads)
    errors, variance, filtered = np.zeros((steps, runs)), np.zeros(steps), np.zeros((steps, size))
    half, gain = np.zeros((size, size)), np.zeros(size)
    for t in range(steps):
        for lead in range(horizon - 1 if t else 0, min(horizon, steps - t)):
            variance[t + lead] = unseen[lead]
            for i in range(size):
                for j in range(size):
                    variance[t + lead] += leads[lead, i] * covariance[i, j] * leads[lead, j]
                for run in range(runs):
                    errors[t + lead, run] += leads[lead, i] * state[run, i]
        for run in range(runs):
            shock, first = (shocks[t, run - 1] if run and len(shocks) else 0.0), state[run, 0]
            errors[t, run] += loading[0] * shock
            for i in range(size):
                state[run, i] = transition[i, 0] * first + loading[i] * shock
                if i + 1 < size:
                    state[run, i] += state[run, i + 1]
        for i in range(size):
            for j in range(size):
                half[i, j] = transition[i, 0] * covariance[0, j] + (covariance[i + 1, j] if i + 1 < size else 0.0)
        for i in range(size):
            for j in range(size):
                covariance[i, j] = half[i, 0] * transition[j, 0] + (half[i, j + 1] if j + 1 < size else 0.0)
                covariance[i, j] += loading[i] * loading[j]
        if not np.isnan(observed[t, 0]):
            total = covariance[0, 0]
            for i in range(size):
                gain[i] = covariance[i, 0] / total
            for run in range(runs):
                surprise = observed[t, min(run, observed.shape[1] - 1)] - state[run, 0]
                for i in range(size):
                    state[run, i] += gain[i] * surprise
            for i in range(size):
                for j in range(size):
                    covariance[i, j] -= gain[i] * gain[j] * total
        for i in range(size):
            filtered[t, i] = state[0, i]
    return errors, variance, filtered
