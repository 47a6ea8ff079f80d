"""Errors around a simulation: how large they are at each level of the output, their shape, and how they persist."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from statewise.compute import Array
from statewise.evaluation.draws import Draws, even_normals
from statewise.evaluation.persistence import Persistence
from statewise.evaluation.rows import Rows

SCORES = np.linspace(-6, 6, 49)
"""The normal scores at which the shape of the errors is tabulated."""
_KNOT_SHARES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1)
_NODES = even_normals(32)


@dataclass(frozen=True)
class BoxCox:
    """((y + shift) ** power - 1) / power, or the log at power 0. Power 1 leaves values as they are."""

    power: float = 1.0
    shift: float = 0.0
    floor: float | None = None
    """No value comes back below this."""

    def forward(self, values: Array) -> Array:
        if self.power == 1:
            return values
        shifted = np.maximum(values + self.shift, 1e-300)
        return np.log(shifted) if self.power == 0 else (shifted**self.power - 1) / self.power

    def back(self, values: Array) -> Array:
        if self.power == 0:
            values = np.exp(np.minimum(values, 600)) - self.shift
        elif self.power != 1:
            values = np.maximum(self.power * values + 1, 0) ** (1 / self.power) - self.shift
        return values if self.floor is None else np.maximum(values, self.floor)


@dataclass(frozen=True)
class ErrorModel:
    """transform(observed) = level + scale(level) * shape(z), where level = transform(simulated).

    z is a standard Gaussian ARMA process. The log of the scale is linear between knots and constant beyond them.
    """

    knots: Array
    log_scales: Array
    persistence: Persistence = field(default_factory=Persistence)
    transform: BoxCox = field(default_factory=BoxCox)
    shape: Array | None = None
    """Standardised errors at `SCORES`. None means Gaussian."""

    @classmethod
    def fit(
        cls,
        observed: Array,
        simulated: Array,
        *,
        orders: Iterable[tuple[int, int]] = ((1, 0),),
        transform: BoxCox | None = None,
        varying: bool = True,
        gaussian: bool = True,
    ) -> "ErrorModel":
        """Fit to series in which NaN marks what is unobserved. The scale varies only where BIC says that it does."""
        transform = transform or BoxCox()
        level = transform.forward(simulated)
        errors = transform.forward(observed) - level
        seen = np.isfinite(errors)
        size = max(np.sqrt(np.mean(errors[seen] ** 2)), 1e-14 * np.abs(level[seen]).max(), 1e-150)
        model = cls(np.zeros(1), np.log([size]), Persistence.fit(errors / size, orders), transform)
        if varying and (curve := _scale_curve(level[seen], errors[seen] / size, model.persistence)):
            model = replace(model, knots=curve[0], log_scales=curve[1] + np.log(size))
        if not gaussian:
            level, scales = level[seen], model.scale(level[seen])
            # Most steps of a dry river have trifling errors, which must not set the shape of a flood's.
            sizes = transform.back(level + scales) - transform.back(level)
            model = replace(model, shape=_shape(errors[seen] / scales, np.sqrt(sizes)))
        if model.varies or not gaussian:
            model = replace(model, persistence=Persistence.fit(model.scores(observed, simulated), orders))
        return model

    @property
    def varies(self) -> bool:
        """Whether the size of the errors depends on the level."""
        return len(self.knots) > 1

    def scale(self, level: Array) -> Array:
        """The standard deviation of the errors, in transformed units."""
        return np.exp(np.interp(level, self.knots, self.log_scales))

    def scores(self, observed: Array, simulated: Array) -> Array:
        """The z behind each observation, limited to the tabulated range so that one wild value cannot rule."""
        level = self.transform.forward(simulated)
        standard = (self.transform.forward(observed) - level) / self.scale(level)
        return np.interp(standard, SCORES if self.shape is None else self.shape, SCORES)

    def values(self, simulated: Array, scores: Array) -> Array:
        """The reverse of `scores`."""
        level = self.transform.forward(simulated)
        standard = scores if self.shape is None else np.interp(scores, SCORES, self.shape)
        return self.transform.back(level + self.scale(level) * standard)

    def add(
        self, memory: dict[str, Array], runs: Array, rows: Rows, observed: Array | None, draws: Draws
    ) -> tuple[Array, Array, dict[str, Array]]:
        """Put errors on simulations laid out as step by (1 + members), with the central run first.

        The central run may also come alone, and then serves every member.
        Returns the mean, the members and the new memory. Observations move the mean by what they tell of the error.
        """
        scores = None if observed is None else self.scores(observed[:, None], runs)
        errors, memory = self.persistence.advance(memory, draws, rows.position, len(rows), scores, rows.horizon)
        mean, informed = runs[:, 0].copy(), errors.expected != 0
        traces = runs if runs.shape[1] == 1 and draws.members else runs[:, 1:]
        if informed.any():
            central = runs[informed, :1]
            given = errors.expected[informed, None] + errors.spread[informed, None] * _NODES
            # A free run leaves out the errors' own mean. That omission fades as more is known of them.
            omitted = self.values(central, _NODES).mean(axis=1) - central[:, 0]
            mean[informed] = self.values(central, given).mean(axis=1) - omitted * errors.spread[informed] ** 2
            mean = mean if self.transform.floor is None else np.maximum(mean, self.transform.floor)
        return mean, self.values(traces, errors.members) if draws.noise else traces, memory

    def describe(self) -> str:
        """The model in a line."""
        ar, ma = (", ".join(f"{value:.3g}" for value in part) for part in (self.persistence.ar, self.persistence.ma))
        memory = f"ARMA, with AR [{ar}] and MA [{ma}]" if ma else f"AR [{ar}]" if ar else "independent"
        low, high = np.exp([self.log_scales.min(), self.log_scales.max()])
        spread = f"{low:.3g} to {high:.3g}, by level" if self.varies else f"{low:.3g}"
        power = "" if self.transform.power == 1 else f", after a Box-Cox transform of power {self.transform.power:g}"
        return f"{memory}; standard deviation {spread}{power}"


def hats(values: Array, knots: Array) -> Array:
    """The basis of linear interpolation between knots, as value by knot."""
    return np.stack([np.interp(values, knots, unit) for unit in np.eye(len(knots))], axis=1)


def _scale_curve(level: Array, errors: Array, persistence: Persistence) -> tuple[Array, Array] | None:
    """Knots and log scales, by Fisher scoring on the absolute errors, or None if a constant does as well."""
    stride = max(len(level) // 20_000, 1)
    level, size = level[::stride], np.abs(errors[::stride]) + 1e-6
    # Sizes of persistent errors persist too, so each step counts for less than one.
    memory = (persistence.leads(1) @ persistence.system[2][0]).item() ** (2 * stride)
    worth = (1 - memory) / (1 + memory)
    knots = np.unique(np.quantile(level, _KNOT_SHARES if worth * len(level) > 300 else (0, 0.25, 0.75, 1)))
    if len(knots) < 2 or len(level) < 40:
        return None
    basis, steps = hats(level, knots), np.diff(np.eye(len(knots)), axis=0)
    smoothing = 2 * steps.T @ steps / worth
    information = np.linalg.inv(basis.T @ basis + smoothing)
    curve = np.full(len(knots), np.log(size.mean()))
    for _ in range(30):
        change = information @ (basis.T @ (size * np.exp(-basis @ curve) - 1) - smoothing @ curve)
        curve += change.clip(-1, 1)
        if np.abs(change).max() < 0.02:
            break
    fitted = basis @ curve
    ratio = size * np.exp(-fitted)
    gain = worth * np.sum(np.log(size.mean()) + 1 - fitted - ratio) / max(ratio.var(), 0.3)
    if gain < (len(knots) - 1) / 2 * np.log(max(worth * len(level), 3)):
        return None
    return knots, curve + np.log(np.sqrt(np.mean(ratio**2)))


def _shape(standard: Array, weights: Array) -> Array:
    """Weighted quantiles at `SCORES` as far as the sample reaches, and straight lines beyond."""
    order = np.argsort(standard)
    weights = (weights[order] + 1e-300) / np.sum(weights + 1e-300)
    reach = max(-NormalDist().inv_cdf(min(5 * float(weights @ weights), 0.3)), 0.5)
    inner = SCORES[np.abs(SCORES) <= min(reach, 3)]
    shares = [NormalDist().cdf(score) for score in inner]
    quantiles = np.interp(shares, np.cumsum(weights) - weights / 2, standard[order])
    back = min(4, len(inner) - 1)
    low, high = ((quantiles[a] - quantiles[b]) / (inner[a] - inner[b]) for a, b in ((back, 0), (-1, -1 - back)))
    tails = low * np.minimum(SCORES - inner[0], 0) + high * np.maximum(SCORES - inner[-1], 0)
    return np.interp(SCORES, inner, quantiles) + tails + 1e-6 * SCORES
