"""Fit a proposal to draws.

A posterior here is close to Gaussian but for a few coordinates: a store's capacity has narrow spikes, and snow
parameters trade off along curves. So many components are fitted to those few coordinates alone, which takes few
draws, and the others follow them by regression.
"""

from collections.abc import Sequence

import numpy as np

from statewise.compute import Array
from statewise.hme.climb import Peak
from statewise.hme.proposal import DEGREES, Proposal

_IRREGULAR = 4
_SWEEPS = 12
_MOST_POINTS = 6000
_MOST_COMPONENTS = 14
_MOST_BASINS, _LEAST_SHARE = 5, 0.02
_BINS = 16
_BROAD_SHARE, _BROAD_WIDENING = 0.04, 1.7  # of one further component, which covers what the draws have missed


def separate(peaks: Sequence[Peak]) -> list[Peak]:
    """The highest few modes that differ in most coordinates, and so can share nothing of their shape."""
    kept: list[Peak] = []
    for peak in peaks:
        spreads = (np.linalg.norm(np.hstack([peak.scale, other.scale]), axis=1) for other in kept)
        if all(np.median(abs(peak.point - other.point) / sd) > 2 for other, sd in zip(kept, spreads, strict=True)):
            kept.append(peak)
    return kept[:_MOST_BASINS]


def fit_proposal(points: Array, ess: float, basins: Sequence[Peak], rng: np.random.Generator, widen: float) -> Proposal:
    """Fit the points that lie nearest to each of `basins` by themselves. `ess` is what all of them are worth."""
    distances = [np.sum(((points - peak.point) @ np.linalg.inv(peak.scale).T) ** 2, axis=1) for peak in basins]
    nearest, parts = np.argmin(distances, axis=0), []
    for number, peak in enumerate(basins):
        own, covariance = points[nearest == number], peak.scale @ peak.scale.T
        share = len(own) / len(points)
        if share * ess > 3 * len(covariance) or share > 0.5:
            weights, means, scales = _fit_basin(own, share * ess, rng, covariance)
        else:
            weights, means, scales = np.ones(1), peak.point[None], covariance[None]
        parts.append((weights * (share + _LEAST_SHARE), means, widen * scales))
    return Proposal.of(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_basin(points: Array, ess: float, rng: np.random.Generator, fallback: Array) -> tuple[Array, Array, Array]:
    """Weights, means and scale matrices. A trace of the covariance `fallback` keeps them proper if no point varies."""
    points = points[rng.permutation(len(points))[: int(np.clip(2 * ess, 2000, _MOST_POINTS))]]
    size, centre, worth = points.shape[1], points.mean(axis=0), min(ess / len(points), 1.0)
    overall = np.cov(points.T).reshape(size, size) + 1e-6 * fallback
    order = np.argsort(-_irregularity(points - centre, overall))
    # Whitening in this order leaves the leading coordinates to themselves, and the rest as residuals.
    root = np.empty((size, size))
    root[order] = np.linalg.cholesky(overall[np.ix_(order, order)])
    white = (points - centre) @ np.linalg.inv(root).T
    lead = np.ascontiguousarray(white[:, :_IRREGULAR])
    shares, means, scales = _cluster(lead, int(np.clip(worth * len(points) / 40, 2, _MOST_COMPONENTS)), rng)
    means, scales = _regress(white, shares, means, scales, worth)
    weights = shares.sum(axis=1) ** 0.9  # a rare component is where a chain would stick, so it is tried more often
    return (
        np.append(weights / weights.sum(), _BROAD_SHARE),
        np.vstack([centre + means @ root.T, centre]),
        np.concatenate([root @ scales @ root.T * (DEGREES - 1) / DEGREES, [_BROAD_WIDENING * overall]]),
    )


def _irregularity(offsets: Array, covariance: Array) -> Array:
    """How far each coordinate's entropy lies below a Gaussian's: by itself, or given the others, which shows curves."""
    both = np.sort(np.hstack([offsets, offsets @ np.linalg.inv(covariance)]).T, axis=1)
    edges = both[:, np.linspace(0.005 * len(offsets), 0.995 * len(offsets) - 1, _BINS + 1).astype(int)]
    widths = np.diff(edges, axis=1) / (both.std(axis=1, keepdims=True) + 1e-300)
    return -np.log(widths + 1e-3).mean(axis=1).reshape(2, -1).min(axis=0)


def _cluster(points: Array, components: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A mixture by EM: its shares as component by point, its means and its covariances."""
    size = points.shape[1]
    products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    distances = [np.sum((points - points[0]) ** 2, axis=1)]
    for _ in range(components - 1):  # k-means++, which gives outlying points a centre of their own
        odds = np.cumsum(np.min(distances, axis=0))
        distances.append(np.sum((points - points[np.searchsorted(odds, rng.random() * odds[-1])]) ** 2, axis=1))
    shares = (np.argmin(distances, axis=0) == np.arange(components)[:, None]).astype(float)
    for sweep in range(_SWEEPS):
        shares = shares[shares.sum(axis=1) >= 1]
        counts = shares.sum(axis=1)
        means = shares @ points / counts[:, None]
        own = (shares @ products / counts[:, None]).reshape(-1, size, size) - means[:, :, None] * means[:, None]
        # Each borrows a few points' worth of the others' shape, so that one on a repeated point stays of full rank.
        pooled = np.tensordot(counts / counts.sum(), own, 1) + 1e-6 * np.eye(size)
        scales = own + (pooled - own) * (5 / (counts + 5))[:, None, None]
        if sweep < _SWEEPS - 1:
            shares = Proposal.of(counts, means, scales).shares(points).T
    return shares, means, scales


def _regress(points: Array, shares: Array, means: Array, scales: Array, worth: float) -> tuple[Array, Array]:
    """Extend components from the leading coordinates to all. One with few effective points is shrunk to the whole."""
    lead, size, counts = means.shape[1], points.shape[1], shares.sum(axis=1)[:, None, None]
    roots, rest = np.linalg.cholesky(scales), points[:, lead:]
    local = (points[:, :lead] - means[:, None]) @ np.linalg.inv(roots).transpose(0, 2, 1)
    design = np.concatenate([np.ones((*shares.shape, 1)), local], axis=2)
    moments = (design * shares[:, :, None]).transpose(0, 2, 1) @ rest
    coefficients = moments / (counts + 15 / worth)
    explained = coefficients.transpose(0, 2, 1) @ (2 * moments - counts * coefficients)
    scatter = (rest.T * shares[:, None]) @ rest - explained
    pooled, borrowed = scatter.sum(axis=0) / counts.sum() + 1e-6 * np.eye(size - lead), 15 * size / worth
    loadings = np.concatenate([roots, coefficients[:, 1:].transpose(0, 2, 1)], axis=1)
    full = loadings @ loadings.transpose(0, 2, 1)
    full[:, lead:, lead:] += (scatter + borrowed * pooled) / (counts + borrowed)
    return np.hstack([means, coefficients[:, 0]]), full
