"""Climb to the nearest mode, with lanes giving a whole gradient, or a whole line search, in one pass.

The metric is the outer product of the scores of short blocks of steps (Berndt, Hall, Hall and Hausman), corrected by
L-BFGS. Differences are taken about a posterior standard deviation wide, which rides over the kinks that stores make
as they fill.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.hme.posterior import Posterior

_LENGTHS = 2.0 ** np.arange(-4, 8)
_DAMPINGS = np.array([0, 1e1, 1e2, 1e3, 1e4])
_DAMPED_LENGTHS = np.array([0.25, 1, 3, 10])
_SCOUTED = np.array([(0.35, 0), (1, 0), (3, 0), (1, 3e1), (3, 3e1), (1, 1e3), (4, 1e3), (3, 3e4)])  # length, damping
_LONGEST_MOVE = 2.0  # in any free coordinate: further, and a parameter sticks to its limit, where the slope is nil
_BLOCKS = 1000
_REMEMBERED = 12


class Peak(NamedTuple):
    """Where a climb has got to."""

    point: Array
    height: float
    scale: Array
    """A matrix whose columns are steps of about one standard deviation."""

    @classmethod
    def at(cls, point: Array) -> "Peak":
        """Where a climb starts, with nothing yet known."""
        return cls(point, -np.inf, 0.02 * np.eye(len(point)))


def block_scores(posterior: Posterior, point: Array, scale: Array, block: int) -> Array:
    """The slope of each block's log likelihood along each column of `scale`, as column by block."""
    terms = posterior.parts(point + np.r_[scale.T, -scale.T], block)[2]
    return np.nan_to_num(terms[: len(point)] - terms[len(point) :], posinf=0, neginf=0).astype(float) / 2


def climb(posterior: Posterior, start: Peak | Array, steps: int, tolerance: float = 0.02, prior: float = 1.0) -> Peak:
    """Take at most `steps` steps, stopping once two in a row gain under `tolerance`. `prior` weighs the log prior."""
    size = posterior.size
    point, _, scale = start if isinstance(start, Peak) else Peak.at(start)
    block = _block(posterior, _BLOCKS)
    height, width, stalls = -np.inf, 1.0, 0
    pairs: list[tuple[Array, Array]] = []
    last: tuple[Array, Array] | None = None
    for _ in range(steps):
        probes = point + width * np.concatenate([scale.T, -scale.T, np.zeros((1, size))])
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
        damped = (damped[:, None] * _DAMPED_LENGTHS[:, None]).reshape(-1, size)
        moves = np.concatenate([_LENGTHS[:, None] * _corrected(slope, scale, pairs), damped])
        moves /= np.maximum(np.abs(moves).max(axis=1, keepdims=True) / _LONGEST_MOVE, 1)
        log_likelihood, log_prior, _ = posterior.parts(point + moves)
        tried = np.concatenate([probes, point + moves])
        found = np.concatenate([heights, log_likelihood + prior * log_prior])
        best = int(found.argmax())
        gain, point, height = found[best] - heights[-1], tried[best], found[best]
        stalls = stalls + 1 if gain < tolerance else 0
        if stalls == 2:
            break
        width = width / 4 if stalls else min(max(gain**0.5 / 2, 0.5), 4)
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


def scout(posterior: Posterior, field: Sequence[Peak], steps: int) -> list[Peak]:
    """Take rough steps from many points at once, at a third of the cost: one-sided slopes and a short line search."""
    points, heights, scales = map(np.array, zip(*field, strict=True))
    (count, size), block = points.shape, _block(posterior, _BLOCKS // 4)
    each, widths, lengths = np.arange(count), np.ones((count, 1, 1)), np.ones((count, 1, 1))
    for turn in range(steps):
        # Alternate sides, so that the bias of a one-sided slope does not build up.
        offsets = (-1) ** turn * widths * scales.transpose(0, 2, 1)
        probes = points[:, None] + np.concatenate([offsets, np.zeros((count, 1, size))], axis=1)
        log_likelihood, log_prior, terms = posterior.parts(probes.reshape(-1, size), block)
        found, terms = (log_likelihood + log_prior).reshape(count, -1), terms.reshape(count, size + 1, -1)
        sound, inverse = np.isfinite(found).all(axis=1), np.linalg.inv(offsets)
        scores, rises = np.zeros((count, size, terms.shape[2])), np.zeros((count, size, 1))
        scores[sound], rises[sound, :, 0] = terms[sound, :-1] - terms[sound, -1:], found[sound, :-1] - found[sound, -1:]
        curvatures, axes = np.linalg.eigh(inverse @ (scores @ scores.transpose(0, 2, 1)) @ inverse.transpose(0, 2, 1))
        curvatures = np.maximum(curvatures, 1e-12 * curvatures[:, -1:])[:, None] + 1
        scales, slopes = axes / np.sqrt(curvatures), (inverse @ rises).transpose(0, 2, 1) @ axes
        moves = (lengths * _SCOUTED[:, :1] * slopes / (curvatures + _SCOUTED[:, 1:])) @ axes.transpose(0, 2, 1)
        tried = points[:, None] + moves / np.maximum(np.abs(moves).max(axis=2, keepdims=True) / _LONGEST_MOVE, 1)
        found = np.concatenate([posterior(tried.reshape(-1, size)).reshape(count, -1), found], axis=1)
        best = found.argmax(axis=1)
        points, heights = np.concatenate([tried, probes], axis=1)[each, best], found[each, best]
        gains = np.where(sound, heights - np.where(sound, found[:, -1], 0), 0)
        lengths = (lengths * np.append(_SCOUTED[:, 0], 0.2)[best.clip(max=len(_SCOUTED)), None, None] ** 0.7).clip(
            0.2, 30
        )
        widths = (np.sqrt(gains) / 4).clip(0.2, 3)[:, None, None]
    return [Peak(*parts) for parts in zip(points, heights, scales, strict=True)]


def _block(posterior: Posterior, blocks: int) -> int:
    """The length of block, a power of two, that cuts the record into at most about so many."""
    return int(2 ** np.clip(np.ceil(np.log2(len(posterior.forcing) / blocks)), 0, 6))
