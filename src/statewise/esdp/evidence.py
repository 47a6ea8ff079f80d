"""The marginal likelihood of candidates, with the smoothness of each block and the noise chosen to maximise it.

Coefficients have independent normal priors: a block's strength times each column's own variance. Strengths are updated
by the Fellner-Schall step, strength = Σ coefficient² / variance ÷ effective degrees of freedom.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statewise.compute import Array, in_parallel, kernel, threads
from statewise.esdp.gram import Candidate, Gram

# Regressors and target have a mean square of 1, so these suit any units.
_FIRST_STRENGTH = 1e-3
_FAINT = 10.0
_CONSTANT_STRENGTH = 4.0
_LEAST_VARIANCE = 1e-14  # below this a sum of squares taken from cross-products is rounding error
_PANEL = 16  # rows that one BLAS call brings up to date
_TRIAL = 2  # iterations that show whether a candidate is in the race


class Smoothing(NamedTuple):
    """Where the iterations begin, or where they ended."""

    strengths: Mapping[Any, float] = {}
    """By the key of the block."""
    variance: float = 1e-2
    correlation: float = 0.0


class Race(NamedTuple):
    """Candidates compete on evidence less `costs`, with each other and with a known `leader`'s total."""

    costs: Array
    leader: float
    margin: float
    """How far behind a candidate may end and still need an accurate score."""


class Scored(NamedTuple):
    evidence: float
    edf: float
    blocks: Array
    strengths: Array
    variance: float
    correlation: float

    def smoothing(self, gram: Gram) -> Smoothing:
        strengths = {gram.keys[number]: strength for number, strength in zip(self.blocks, self.strengths, strict=True)}
        return Smoothing(strengths, self.variance, self.correlation)


class Solution(NamedTuple):
    """The posterior of one candidate's coefficients."""

    columns: Array
    coefficients: Array
    covariance: Array
    precisions: Array
    """Of each coefficient's prior."""
    edf: Array
    """Each coefficient's share of the effective degrees of freedom."""
    smoothing: Smoothing


def score(
    gram: Gram,
    candidates: Sequence[Candidate],
    start: Smoothing,
    *,
    race: Race | None = None,
    tolerance: float = 0.1,
    most: int = 12,
) -> list[Scored]:
    """Score candidates on every core. In a `race`, those that fall behind are not polished."""
    blocks, bounds = gram.require(candidates)
    variances, offsets = np.concatenate(gram.variances), np.cumsum(gram.sizes) - gram.sizes
    # A block that was smoothed away for one candidate must get a fresh chance in the next.
    least = 0.0 if len(candidates) == 1 else 1e-2 * start.variance / gram.count
    # Strengths rise quickly and fall slowly, so in a race a new block starts faint.
    new = _FIRST_STRENGTH if race is None else min(_FAINT * start.variance / gram.count, _FIRST_STRENGTH)
    first = [max(start.strengths.get(key, new), least) if key[1] else -1.0 for key in gram.keys]
    strengths = np.array(first)[blocks]
    # Evidence, degrees of freedom, variance, correlation, and the last iteration's gain.
    first_results = [-np.inf, 0.0, start.variance, start.correlation * gram.regression.correlated, np.inf]
    results = np.array([first_results] * len(candidates))
    noise = (float(gram.count), float(gram.runs), gram.regression.inflation, gram.regression.correlated)
    tables = (blocks, bounds, gram.sizes, gram.places, gram.pool, variances, offsets)
    effort = np.add.reduceat(gram.sizes[blocks], bounds[:-1]) ** 3.0

    def iterate(chosen: Array, most: int) -> None:
        shares = max(min(int(effort[chosen].sum() // 3e6), threads(), len(chosen)), 1)
        jobs = [chosen[share::shares].copy() for share in range(shares)]
        in_parallel(lambda job: _optimise(job, *tables, *noise, tolerance, most, strengths, results), jobs)

    iterate(np.arange(len(candidates)), most if race is None else _TRIAL)
    if race is not None:
        totals, gains = results[:, 0] - race.costs, np.abs(results[:, 4])
        hopeful = totals + gains + race.margin > np.fmax.reduce(totals, initial=race.leader)
        iterate(np.flatnonzero(hopeful & (gains >= tolerance)), most - _TRIAL)
    return [
        Scored(evidence, edf, blocks[low : high - 1], strengths[low : high - 1], variance, correlation)
        for (evidence, edf, variance, correlation, _), (low, high) in zip(
            results.tolist(), pairwise(bounds.tolist()), strict=True
        )
    ]


def solve(gram: Gram, candidate: Candidate, start: Smoothing, *, most: int = 30) -> Solution:
    """Fit one candidate. With `most=0` the smoothing stays as it is given."""
    (scored,) = score(gram, [candidate], start, tolerance=0.02, most=most)
    blocks = np.append(scored.blocks, 0)
    layers = _gather(blocks, gram.sizes, gram.places, gram.pool, gram.regression.correlated)
    strengths = np.where(scored.strengths < 0, _CONSTANT_STRENGTH, scored.strengths)
    precisions = 1 / np.concatenate([gram.variances[n] * s for n, s in zip(scored.blocks, strengths, strict=True)])
    matrix, noise = np.empty(layers.shape[1:]), scored.variance * gram.regression.inflation
    _eliminate(layers, scored.correlation, noise * precisions, matrix)
    root, projection = matrix[:-1, :-1], matrix[:-1, -1]
    columns = np.concatenate([gram.columns[number] for number in scored.blocks])
    covariance = noise * root.T @ root
    edf = 1 - precisions * np.diag(covariance)
    return Solution(columns, projection @ root, covariance, precisions, edf, scored.smoothing(gram))


@kernel
def _gather(blocks: Array, sizes: Array, places: Array, pool: Array, correlated: bool) -> Array:
    """The upper triangles of a candidate's three matrices of products. The target is the last column."""
    total = 0
    for block in blocks:
        total += sizes[block]
    layers, top = np.zeros((3 if correlated else 1, total, total)), 0
    for i in range(len(blocks)):
        a, left = blocks[i], top
        for b in blocks[i:]:
            place = places[min(a, b), max(a, b)] - 1
            down, across = (sizes[b], 1) if a <= b else (1, sizes[a])
            for layer in range(len(layers)):
                for row in range(sizes[a]):
                    for column in range(row if a == b else 0, sizes[b]):
                        layers[layer, top + row, left + column] = pool[layer, place + row * down + column * across]
            left += sizes[b]
        top += sizes[a]
    return layers


@kernel
def _eliminate(layers: Array, correlation: float, penalty: Array, matrix: Array) -> tuple[float, float]:
    """A Cholesky factorisation and its inversion in one sweep: Gaussian elimination, with the identity folded in.

    It leaves the inverse of the lower factor in `matrix`, with that inverse times the target's products as the last
    column. Returns the log determinant and the penalised sum of squares.
    """
    size, log_determinant, squares = len(matrix), 0.0, 0.0
    row, factors = np.empty(size), np.zeros(_PANEL + 3)
    for first in range(0, size, _PANEL):
        last = min(first + _PANEL, size)
        above = np.empty((last - first, first))
        for k in range(first):
            for j in range(first, last):
                above[j - first, k] = matrix[k, j]
        done = np.dot(above, matrix[:first]) if first else np.zeros((last, size))
        for j in range(first, last):
            for c in range(size):
                row[c] = (1 - correlation) ** 2 * layers[0, j, c] - done[j - first, c]
            if len(layers) > 1:
                for c in range(size):
                    row[c] += correlation * (layers[1, j, c] + (1 - correlation) * layers[2, j, c])
            pivot = row[j]
            for k in range(first, j):
                factors[k - first], row[k] = matrix[k, j], 0.0
                pivot -= factors[k - first] ** 2
            if j == size - 1:
                squares = pivot
                break
            for k in range(first, j, 4):
                k1, k2, k3, at = min(k + 1, j - 1), min(k + 2, j - 1), min(k + 3, j - 1), k - first
                f0, f1, f2, f3 = (
                    factors[at],
                    factors[at + 1] * (k1 > k),
                    factors[at + 2] * (k2 > k1),
                    factors[at + 3] * (k3 > k2),
                )
                for c in range(size):
                    row[c] -= f0 * matrix[k, c] + f1 * matrix[k1, c] + f2 * matrix[k2, c] + f3 * matrix[k3, c]
            for k in range(first, j):
                matrix[k, j] = 0.0
            pivot = max(pivot, 1e-15 * done[j - first, j], 0.0) + penalty[j]
            row[j], scale = 1.0, 1 / np.sqrt(pivot)
            for c in range(size):
                matrix[j, c] = row[c] * scale
            log_determinant += np.log(pivot)
        for k in range(first):
            for j in range(first, min(last, size - 1)):
                matrix[k, j] = 0.0
    return log_determinant, squares


@kernel
def _quadratic(upper: Array, vector: Array) -> float:
    return 2 * np.dot(vector, np.dot(upper, vector)) - np.dot(np.diag(upper), vector * vector)


@kernel
def _optimise(
    chosen: Array,
    all_blocks: Array,
    bounds: Array,
    sizes: Array,
    places: Array,
    pool: Array,
    variances: Array,
    offsets: Array,
    count: float,
    runs: float,
    inflation: float,
    correlated: bool,
    tolerance: float,
    most: int,
    all_strengths: Array,
    results: Array,
) -> None:
    """Raise each chosen candidate's evidence, updating its strengths (negative for a constant) and its results."""
    worth = count / inflation
    for candidate in chosen:
        blocks = all_blocks[bounds[candidate] : bounds[candidate + 1]]
        strengths = all_strengths[bounds[candidate] : bounds[candidate + 1]]
        layers = _gather(blocks, sizes, places, pool, correlated)
        size = layers.shape[1] - 1
        matrix, penalty = np.empty((size + 1, size + 1)), np.empty(size)
        coefficients, spreads = np.empty(size + 1), np.empty(size + 1)
        variance, correlation, previous = results[candidate, 2], results[candidate, 3], results[candidate, 0]
        for _ in range(most):
            column, log_penalty = 0, 0.0
            for i in range(len(blocks) - 1):
                strength = _CONSTANT_STRENGTH if strengths[i] < 0 else strengths[i]
                for k in range(sizes[blocks[i]]):
                    penalty[column] = variance * inflation / (strength * variances[offsets[blocks[i]] + k])
                    log_penalty += np.log(penalty[column])
                    column += 1
            log_determinant, squares = _eliminate(layers, correlation, penalty, matrix)
            squares = max(squares, _LEAST_VARIANCE * count)
            evidence = log_penalty - log_determinant - worth * np.log(squares / count)
            evidence = (evidence + runs * np.log(1 - correlation**2)) / 2
            for c in range(size + 1):
                coefficients[c], spreads[c] = 0.0, 0.0
            for j in range(size):
                projection = matrix[j, size]
                for c in range(j + 1):
                    coefficients[c] += projection * matrix[j, c]
                    spreads[c] += matrix[j, c] ** 2
            column, edf = 0, 0.0
            for i in range(len(blocks) - 1):
                freedom, energy = 0.0, 0.0
                for k in range(sizes[blocks[i]]):
                    freedom += 1 - penalty[column] * spreads[column]
                    energy += coefficients[column] ** 2 / variances[offsets[blocks[i]] + k]
                    squares -= penalty[column] * coefficients[column] ** 2
                    column += 1
                edf += freedom
                if strengths[i] >= 0:
                    strengths[i] = min(max(energy / max(freedom, 1e-9), 1e-6 * variance / count), 1e3)
            variance = max(squares / (count * max(1 - edf / worth, 0.05)), _LEAST_VARIANCE)
            if correlated and variance > 100 * _LEAST_VARIANCE and count > 2 * runs:
                coefficients[size] = -1.0
                steps, ends = _quadratic(layers[0], coefficients), _quadratic(layers[2], coefficients)
                lagged = steps - (_quadratic(layers[1], coefficients) + ends) / 2
                correlation = min(max(lagged / max(steps - ends / 2, 1e-300), -0.98), 0.98)
            results[candidate, 0], results[candidate, 1] = evidence, edf
            results[candidate, 2], results[candidate, 3] = variance, correlation
            results[candidate, 4], previous = evidence - previous, evidence
            if abs(results[candidate, 4]) < tolerance:
                break
