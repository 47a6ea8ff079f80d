"""A mixture of multivariate t distributions that approximates a posterior."""

import math
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, vector_kernel

DEGREES = 12.0
_SWEEPS = 6
_MOST_POINTS = 4000


class Proposal(NamedTuple):
    """Arrays whose first axis is the component."""

    weights: Array
    means: Array
    roots: Array
    """Upper-triangular Cholesky factors of the scale matrices."""
    inverses: Array
    log_constants: Array

    @classmethod
    def of(cls, weights: Array, means: Array, scales: Array) -> "Proposal":
        size, weights = means.shape[1], weights / weights.sum()
        roots = np.ascontiguousarray(np.linalg.cholesky(scales, upper=True))
        constant = math.lgamma((DEGREES + size) / 2) - math.lgamma(DEGREES / 2) - size / 2 * math.log(DEGREES * math.pi)
        log_constants = constant + np.log(weights) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        inverses = np.ascontiguousarray(np.linalg.inv(roots).transpose(0, 2, 1))
        return cls(weights, np.ascontiguousarray(means), roots, inverses, log_constants)

    @classmethod
    def fit(cls, points: Array, components: int, rng: np.random.Generator, fallback: Array) -> "Proposal":
        """Fit by EM. `fallback` is a covariance, a trace of which keeps the fit proper if the points hardly vary."""
        points = points[:: -(-len(points) // _MOST_POINTS)]
        size = points.shape[1]
        overall = np.cov(points.T).reshape(size, size) + 1e-6 * fallback
        white = np.linalg.solve(np.linalg.cholesky(overall), points.T).T
        centres = white[rng.choice(len(points), components, replace=False)]
        shares = np.eye(components)[(white @ centres.T - 0.5 * np.sum(centres**2, axis=1)).argmax(axis=1)].T
        for _ in range(_SWEEPS if components > 1 else 1):
            shares = shares[shares.sum(axis=1) >= min(2, len(points) / components)]
            counts = shares.sum(axis=1)
            means = shares @ points / counts[:, None]
            offsets = points - means[:, None]
            scatter = (offsets * shares[:, :, None]).transpose(0, 2, 1) @ offsets
            # Each component borrows a few points' worth of the others' shape, so that a small one stays of full rank.
            pooled = scatter.sum(axis=0) / counts.sum() + 1e-6 * fallback
            scales = (scatter + 2 * size * pooled) / (counts + 2 * size)[:, None, None]
            fitted = cls.of(counts, means, scales * (DEGREES - 1) / DEGREES)
            shares = fitted.shares(points).T
        return fitted

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        noise = rng.normal(size=(count, self.means.shape[1])) * np.sqrt(DEGREES / rng.chisquare(DEGREES, (count, 1)))
        for k, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            noise[chosen == k] = mean + noise[chosen == k] @ root
        return noise

    def log_density(self, points: Array) -> Array:
        return densities(self, np.ascontiguousarray(points))[0]

    def shares(self, points: Array) -> Array:
        """The probability that each point came from each component."""
        return densities(self, np.ascontiguousarray(points))[1]


@vector_kernel
def densities(proposal: Proposal, points: Array) -> tuple[Array, Array, Array]:
    """At each point: the log density, each component's share of it, and the squared distance to each component."""
    count, (components, size) = len(points), proposal.means.shape
    totals, shares, distances = np.empty(count), np.empty((count, components)), np.empty((count, components))
    offset = np.empty(size)
    for n in range(count):
        top = -np.inf
        for k in range(components):
            distance = 0.0
            for i in range(size):
                offset[i] = points[n, i] - proposal.means[k, i]
            for i in range(size):
                white = 0.0
                for j in range(i + 1):
                    white += proposal.inverses[k, i, j] * offset[j]
                distance += white * white
            distances[n, k] = distance
            shares[n, k] = proposal.log_constants[k] - (DEGREES + size) / 2 * math.log(1 + distance / DEGREES)
            top = max(top, shares[n, k])
        total = 0.0
        for k in range(components):
            shares[n, k] = math.exp(shares[n, k] - top)
            total += shares[n, k]
        for k in range(components):
            shares[n, k] /= total
        totals[n] = top + math.log(total)
    return totals, shares, distances
