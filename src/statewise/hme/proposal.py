"""A mixture of multivariate t distributions that approximates a posterior."""

import math
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, kernel

DEGREES = 20.0
_CHUNK = 64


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


@kernel
def densities(proposal: Proposal, points: Array) -> tuple[Array, Array, Array]:
    """At each point: the log density, each component's share of it, and the squared distance to each component."""
    count, (components, size) = len(points), proposal.means.shape
    totals, shares, distances = np.empty(count), np.empty((count, components)), np.empty((count, components))
    offsets, white, squares = np.empty((size, _CHUNK)), np.empty(_CHUNK), np.empty(_CHUNK)
    for first in range(0, count, _CHUNK):  # points run along the inner loops, which then fill SIMD registers
        chunk = min(_CHUNK, count - first)
        for k in range(components):
            for n in range(chunk):
                squares[n] = 0.0
            for i in range(size):
                for n in range(chunk):
                    offsets[i, n], white[n] = points[first + n, i] - proposal.means[k, i], 0.0
                for j in range(i + 1):
                    entry = proposal.inverses[k, i, j]
                    for n in range(chunk):
                        white[n] += entry * offsets[j, n]
                for n in range(chunk):
                    squares[n] += white[n] * white[n]
            for n in range(chunk):
                distances[first + n, k] = squares[n]
    for n in range(count):
        top, total = -np.inf, 0.0
        for k in range(components):
            shares[n, k] = proposal.log_constants[k] - (DEGREES + size) / 2 * math.log(1 + distances[n, k] / DEGREES)
            top = max(top, shares[n, k])
        for k in range(components):
            shares[n, k] = math.exp(shares[n, k] - top)
            total += shares[n, k]
        for k in range(components):
            shares[n, k] /= total
        totals[n] = top + math.log(total)
    return totals, shares, distances
