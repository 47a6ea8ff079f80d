"""Parameter intervals that allow for persistent errors.

The likelihood takes errors to be independent. They are not, so the posterior is too narrow. The sandwich
C J C, with C the posterior covariance and J the long-run covariance of the scores, says by how much.
"""

import numpy as np

from statewise.compute import Array
from statewise.hme.climb import block_scores
from statewise.hme.posterior import Posterior

_BLOCK = 4
_FEWEST_WAVES, _MOST_WAVES = 12, 40
_WAVES_A_YEAR = 2


def widening(posterior: Posterior, points: Array) -> Array:
    """For each free coordinate, the factor by which a 90% posterior interval must be stretched. It is at least 1.

    J is the mean outer product of the scores' slowest cosine waves (Lazarus, Lewis, Stock and Watson, 2018). That
    catches memory of up to about a year, and Student's t then allows for how few such waves a record holds.
    """
    from scipy.special import ndtri, stdtrit

    draws = points.reshape(-1, posterior.size)
    variances, axes = np.linalg.eigh(np.cov(draws.T).reshape(posterior.size, -1))
    root = axes * np.sqrt(variances.clip(1e-30))
    # Slopes are averaged over draws, since those at the mode alone say little about a curved or kinked posterior.
    anchors = draws[np.linspace(0, len(draws) - 1, 16).astype(int)]
    scores = np.mean([block_scores(posterior, point, root / 4, _BLOCK) for point in anchors], axis=0) * 4
    scores = scores[:, scores.any(axis=0)]
    years = posterior.observations * posterior.layout.design.days / 365
    waves = int(np.clip(_WAVES_A_YEAR * years, _FEWEST_WAVES, _MOST_WAVES))
    times = (np.arange(scores.shape[1]) + 0.5) / max(scores.shape[1], 1)
    swings = root @ scores @ (np.sqrt(2) * np.cos(np.pi * np.outer(times, np.arange(1, waves + 1))))
    ratio = np.sqrt(np.mean(swings**2, axis=1) / np.sum(root**2, axis=1))
    return np.maximum(ratio * stdtrit(waves, 0.95) / ndtri(0.95), 1)
