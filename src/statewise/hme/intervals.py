"""Parameter intervals that allow for persistent errors.

The likelihood takes errors to be independent. They are not, so the posterior is too narrow. The sandwich
C J C, with C the posterior covariance and J the long-run covariance of the scores, says by how much.
"""

import numpy as np

from statewise.compute import Array
from statewise.hme.climb import block_scores
from statewise.hme.posterior import Posterior
from statewise.hme.priors import NORMAL

_BLOCK = 4
_FAR = 9.0  # median absolute deviations, or six standard deviations
_FEWEST_WAVES, _MOST_WAVES = 12, 40
_WAVES_A_YEAR = 2


def widening(posterior: Posterior, points: Array) -> Array:
    """For each free coordinate, the factor by which a 90% posterior interval must be stretched. It is at least 1.

    J is the mean outer product of the scores' slowest cosine waves (Lazarus, Lewis, Stock and Watson, 2018). That
    catches memory of up to about a year, and Student's t then allows for how few such waves a record holds.
    """
    from scipy.special import logit, ndtri, stdtrit

    draws = points.reshape(-1, posterior.size)
    # The sandwich describes one mode, and a few draws from another would swell C many times over.
    offsets = np.abs(draws - np.median(draws, axis=0))
    distances = (offsets / (np.median(offsets, axis=0) + 1e-300)).max(axis=1)
    central = draws[distances <= max(_FAR, np.median(distances))]
    variances, axes = np.linalg.eigh(np.cov(central.T).reshape(posterior.size, -1))
    root = axes * np.sqrt(variances.clip(1e-30))
    # Slopes are averaged over draws, since those at the mode alone say little about a curved or kinked posterior.
    anchors = central[np.linspace(0, len(central) - 1, 16).astype(int)]
    scores = np.mean([block_scores(posterior, point, root / 4, _BLOCK) for point in anchors], axis=0) * 4
    scores = scores[:, scores.any(axis=0)]
    years = posterior.observations * posterior.layout.design.days / 365
    waves = int(np.clip(_WAVES_A_YEAR * years, _FEWEST_WAVES, _MOST_WAVES))
    times = (np.arange(scores.shape[1]) + 0.5) / max(scores.shape[1], 1)
    swings = root @ scores @ (np.sqrt(2) * np.cos(np.pi * np.outer(times, np.arange(1, waves + 1))))
    ratio = np.sqrt(np.mean(swings**2, axis=1) / np.sum(root**2, axis=1))
    # However little the record is worth, it leaves no parameter less certain than its prior did.
    prior = np.where(posterior.layout.mixture.priors[:, 0] >= NORMAL, ndtri(0.95), logit(0.95))
    widest = 2 * prior / np.maximum(np.diff(np.quantile(draws, [0.05, 0.95], axis=0), axis=0)[0], 1e-300)
    return np.maximum(np.minimum(ratio * stdtrit(waves, 0.95) / ndtri(0.95), widest), 1)
