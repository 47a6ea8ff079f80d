"""Priors, and the map from the sampler's free coordinates to parameters.

Every parameter has one coordinate on the whole real line: standard logistic under a bounded prior, and standard
normal otherwise. So no move ever leaves the support, and every prior is proper, as the evidence needs.
"""

import math
from dataclasses import dataclass

import numpy as np

from statewise.compute import Array, kernel
from statewise.exceptions import StatewiseError

UNIFORM, LOG_UNIFORM, ASINH_UNIFORM, ABOVE_PREVIOUS, REST_OF_PREVIOUS, NORMAL, LOG_NORMAL = range(7)


@dataclass(frozen=True)
class Prior:
    """A parameter's prior. Make one with `uniform`, `log_uniform` or `normal`."""

    kind: int
    first: float
    """The lower limit, or the mean."""
    second: float
    """The upper limit, or the standard deviation."""
    floor: float = 0.0
    """What is added to a log-normal value."""
    siblings: int = 0
    """For a gate coefficient, how many branches before this one have the same coefficient."""
    stride: int = 0
    """How far apart those coefficients lie."""

    def __post_init__(self) -> None:
        least = self.first if self.kind < NORMAL else 0
        if not (math.isfinite(self.first) and least < self.second < math.inf):
            raise StatewiseError(
                f"A prior needs finite limits in rising order, or a spread above zero, not {self.first}, {self.second}."
            )


def uniform(low: float, high: float) -> Prior:
    """Equally likely anywhere from `low` to `high`."""
    return Prior(UNIFORM, float(low), float(high))


def log_uniform(low: float, high: float) -> Prior:
    """Equally likely in each factor of ten from `low` to `high`."""
    if not low > 0:
        raise StatewiseError(f"A log-uniform prior needs a lower limit above zero, not {low}.")
    return Prior(LOG_UNIFORM, float(low), float(high))


def normal(mean: float, sd: float) -> Prior:
    """Gaussian."""
    return Prior(NORMAL, float(mean), float(sd))


def branch_prior(sd: float, branch: int, stride: int) -> Prior:
    """The prior of a gate coefficient, measured against the gate's last branch.

    Each is N(0, sd²), correlated by a half with its siblings, so that it matters not which branch comes last.
    """
    return Prior(NORMAL, 0.0, sd * math.sqrt((branch + 2) / (2 * branch + 2)), siblings=branch, stride=stride)


@kernel
def constrain(priors: Array, points: Array) -> tuple[Array, Array]:
    """The parameters at some points, and the log prior density of the points. `priors` has a `Prior` in each row."""
    values, densities = np.empty(points.shape), np.zeros(len(points))
    for n in range(len(points)):
        slopes = 1.0
        for i in range(len(priors)):
            kind, first, second, free = priors[i, 0], priors[i, 1], priors[i, 2], points[n, i]
            if kind >= NORMAL:
                densities[n] -= 0.5 * (free * free + math.log(2 * math.pi))
                value = first + second * free
                for sibling in range(1, int(priors[i, 4]) + 1):
                    value += values[n, i - sibling * int(priors[i, 5])] / (priors[i, 4] + 1)
                values[n, i] = priors[i, 3] + math.exp(min(value, 50.0)) if kind == LOG_NORMAL else value
                continue
            tail = math.exp(-abs(free))
            share = (1.0 if free > 0 else tail) / (1 + tail)
            densities[n] -= abs(free)
            slopes *= (1 + tail) * (1 + tail)
            if kind == LOG_UNIFORM:
                values[n, i] = first * math.exp(share * math.log(second / first))
            elif kind == ASINH_UNIFORM:
                values[n, i] = math.sinh(math.asinh(first) + share * (math.asinh(second) - math.asinh(first)))
            else:
                low = values[n, i - 1] if kind == ABOVE_PREVIOUS else first
                high = second - values[n, i - 1] if kind == REST_OF_PREVIOUS else second
                values[n, i] = low + share * (high - low)
        densities[n] -= math.log(slopes)
    return values, densities
