"""The evidence, p(y | M) in equation 1, by bridge sampling (Meng and Wong, 1996)."""

import numpy as np

from statewise.compute import Array
from statewise.hme.chains import LogDensity
from statewise.hme.proposal import Proposal

FRESH_DRAWS = 4096
_MOST_DRAWS = 8192


def bridge(target: LogDensity, proposal: Proposal, points: Array, heights: Array, rng: np.random.Generator) -> float:
    """The log of the integral of a target, from its draws and their log densities.

    The proposal must not have been fitted to these draws, or the estimate is biased low.
    """
    every = -(-heights.size // _MOST_DRAWS)
    inside = heights.ravel()[::every] - proposal.log_density(points.reshape(-1, points.shape[-1])[::every])
    fresh = proposal.draw(FRESH_DRAWS, rng)
    outside = target(fresh) - proposal.log_density(fresh)
    estimate = float(np.median(inside))
    for _ in range(100):
        above = np.mean(np.exp(-np.logaddexp(0, estimate - outside)))
        below = np.mean(np.exp(-np.logaddexp(0, inside - estimate)))
        change = float(np.log(above + 1e-300) - np.log(below + 1e-300))
        estimate += change
        if abs(change) < 1e-5:
            break
    return estimate
