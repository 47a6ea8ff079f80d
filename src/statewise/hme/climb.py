"""Climb to the nearest mode, with lanes giving a whole gradient, or a whole line search, in one pass.

The metric is the outer product of the scores of short blocks of steps (Berndt, Hall, Hall and Hausman), corrected by
L-BFGS. Differences are taken about a posterior standard deviation wide, which rides over the kinks that stores make
as they fill.
"""

from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.hme.posterior import Posterior

_LENGTHS = 2.0 ** np.arange(-4, 8)
_DAMPINGS = np.array([0, 1e1, 1e2, 1e3, 1e4])
_DAMPED_LENGTHS = np.array([0.25, 1, 3, 10])
_LONGEST_MOVE = 2.0  # in any free coordinate: further, and a parameter sticks to its limit, where the slope is nil
_BLOCKS = 1000
_REMEMBERED = 12


class Peak(NamedTuple):
    """Where a climb has got to."""

    point: Array
    height: float
    scale: Array
    """A matrix whose columns are steps of about one standard deviation."""


def block_scores(posterior: Posterior, point: Array, scale: Array, block: int) -> Array:
    """The slope of each block's log likelihood along each column of `scale`, as column by block."""
    terms = posterior.parts(point + np.r_[scale.T, -scale.T], block)[2]
    return np.nan_to_num(terms[: len(point)] - terms[len(point) :], posinf=0, neginf=0).astype(float) / 2


def climb(posterior: Posterior, start: Peak | Array, steps: int, tolerance: float = 0.02, prior: float = 1.0) -> Peak:
    """Take at most `steps` steps, stopping once two in a row gain under `tolerance`. `prior` weighs the log prior."""
    size = posterior.size
    point, _, scale = start if isinstance(start, Peak) else (start, 0.0, 0.02 * np.eye(size))
    block = int(2 ** np.clip(np.ceil(np.log2(len(posterior.forcing) / _BLOCKS)), 0, 6))
    height, width, stalls = -np.inf, 1.0, 0
    pairs: list[tuple[Array, Array]] = []
    last: tuple[Array, Array] | None = None
    for _ in range(steps):
        probes = point + width * np.r_[scale.T, -scale.T, np.zeros((1, size))]
        log_likelihood, log_prior, terms = posterior.parts(probes, block)
        heights = log_likelihood + prior * log_prior
        if not np.isfinite(heights).all():
            height, width = heights[-1], width / 4
            continue
        inverse = np.linalg.inv(scale) / (2 * width)
        slope = (heights[:size] - heights[size:-1]) @ inverse
        scores = (terms[:size] - terms[size:-1]).astype(float)
        curvatures, axes = np.linalg.eigh(inverse.T @ (scores @ scores.T) @ inverse)
        curvatures = np.maximum(curvatures, 1e-12 * curvatures[-1]) + 1  # the prior's is about 1
        scale = axes / np.sqrt(curvatures)
        if last is not None and (point - last[0]) @ (last[1] - slope) > 0:
            pairs = [*pairs[1 - _REMEMBERED :], (point - last[0], last[1] - slope)]
        last = point, slope
        damped = (slope @ axes / (curvatures + _DAMPINGS[:, None])) @ axes.T
        moves = np.r_[np.outer(_LENGTHS, _corrected(slope, scale, pairs)), np.kron(damped, _DAMPED_LENGTHS[:, None])]
        moves /= np.maximum(np.abs(moves).max(axis=1, keepdims=True) / _LONGEST_MOVE, 1)
        log_likelihood, log_prior, _ = posterior.parts(point + moves)
        tried, found = np.r_[probes, point + moves], np.r_[heights, log_likelihood + prior * log_prior]
        best = int(found.argmax())
        gain, point, height = found[best] - heights[-1], tried[best], found[best]
        stalls = stalls + 1 if gain < tolerance else 0
        if stalls == 2:
            break
        width = width / 4 if stalls else float(np.clip(np.sqrt(gain) / 2, 0.5, 4))
    return Peak(point, float(height), scale)


def _corrected(slope: Array, scale: Array, pairs: list[tuple[Array, Array]]) -> Array:
    """The L-BFGS direction, from pairs of a move and the fall in slope over it."""
    shares = []
    for move, fall in reversed(pairs):
        shares.append(move @ slope / (move @ fall))
        slope = slope - shares[-1] * fall
    direction = scale @ (slope @ scale)
    if pairs:
        move, fall = pairs[-1]
        direction *= move @ fall / np.sum((fall @ scale) ** 2)
    for (move, fall), share in zip(pairs, reversed(shares), strict=True):
        direction = direction + move * (share - fall @ direction / (move @ fall))
    return direction
