"""The Kalman filter and fixed-interval smoother of a generalised random walk (equations 3 and 7 of the paper).

What is known of a walk at a point is kept in information form, as a triangle of weighted equations: row i says that
x[i] + Σ triangle[i, j] x[j] = triangle[i, -1], with the weight triangle[i, i]. Equations are merged by Givens rotations
without square roots. No weight at all is then an exactly diffuse start, and no precision is lost over a wide gap.

Kernels take the number of derivatives as the length of a tuple, so that each order is compiled with its loops unrolled.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from statewise.compute import Array, kernel

_inline = numba.njit(inline="always", error_model="numpy")


class Links(NamedTuple):
    """The points that each point learns from, as point by neighbour with -1 for none, and how far away they are."""

    points: Array
    gaps: Array


class Filtered(NamedTuple):
    """The result of a forward pass, in units of the noise variance."""

    triangles: Array
    squares: float
    """The sum of squared innovations, each over its variance."""
    log_determinant: float
    """The sum of the logs of those variances."""


class Walk(NamedTuple):
    """Random walks of one order along a path, seen through `values = rows · levels + noise`.

    A row of zeros is a point without an observation.
    """

    before: Links
    after: Links
    rows: Array
    """Point by walk."""
    order: int

    def filter(self, values: Array, nvrs: Array) -> Filtered:
        return Filtered(*_forward(*self.before, self.rows, values, *self._settings(nvrs)))

    def smooth(self, values: Array, nvrs: Array) -> tuple[Array, Array, Filtered]:
        """The levels and their variances, as point by walk, and the forward pass, whose triangles are used up."""
        filtered = self.filter(values, nvrs)
        return *_backward(filtered.triangles, *self.after, self.rows, values, *self._settings(nvrs)), filtered

    def prediction_error(self, values: Array, nvrs: Array, steps: int) -> float:
        """The sum of squared errors in predicting each point from those at least `steps` links before it."""
        predicted = _ahead(self.filter(values, nvrs).triangles, *self.before, steps, *self._settings(nvrs))
        errors = (values - np.sum(self.rows * predicted, axis=1))[self.rows.any(axis=1)]
        # The first predictions rest on barely enough points, and their wild errors say nothing of the NVR.
        return float(np.nansum(errors[min(3 * len(nvrs) * (self.order + 1) + steps, len(errors) // 2) :] ** 2))

    def _settings(self, nvrs: Array) -> tuple[Any, tuple[int, ...]]:
        return (float(nvrs[0]),) if len(nvrs) == 1 else np.asarray(nvrs, dtype=float), (0,) * (self.order + 1)


@_inline
def _absorb(triangle: Array, row: Array, weight: float, size: int) -> tuple[float, float]:
    """Merge one weighted equation. Returns its squared innovation over its variance, and that variance."""
    variance = 1.0
    for i in range(size):
        lead, old = row[i], triangle[i, i]
        gain = weight * lead * lead
        if gain > 1e-280:
            share = 1 / (old + gain)
            keep, take = old * share, weight * lead * share
            variance *= 1 / keep if old > 0 else gain
            weight, triangle[i, i] = weight * keep, old + gain
            for j in range(i + 1, size + 1):
                value = row[j]
                row[j] = value - lead * triangle[i, j]
                triangle[i, j] = keep * triangle[i, j] + take * value
    return weight * row[size] ** 2, variance


@_inline
def _merge(triangle: Array, other: Array, share: float, row: Array, size: int) -> None:
    for i in range(size):
        for j in range(size + 1):
            row[j] = other[i, j] if j > i else 1.0 if j == i else 0.0
        _absorb(triangle, row, share * other[i, i], size)


@_inline
def _copy(target: Array, source: Array, size: int) -> None:
    for i in range(size):
        for j in range(size + 1):
            target[i, j] = source[i, j]


@_inline
def _move(triangle: Array, gap: float, nvrs: Any, depth: int, shock: Array) -> None:
    """Put x = F(-gap) x' + G(-gap) η into the equations, and eliminate each walk's η, whose own equation is `shock`."""
    size = depth * len(nvrs)
    for walk in range(len(nvrs)):
        first, variance = walk * depth, nvrs[walk]
        for j in range(size + 1):
            shock[j] = 0.0
        for i in range(first + depth - 1, -1, -1):
            weight, loading = triangle[i, i], 0.0
            triangle[i, i] = 1.0
            for j in range(depth, 0, -1):
                taylor = 0.0  # by Horner's rule. G is what the next column of F would be
                for k in range(j):
                    taylor = (taylor + triangle[i, first + k]) * (-gap * (1 / (j - k)))
                if j == depth:
                    loading = taylor
                else:
                    triangle[i, first + j] += taylor
            keep = 1 / (1 + variance * weight * loading**2)
            take = variance * weight * loading * keep
            for j in range(i, size + 1):
                value = triangle[i, j]
                triangle[i, j] = value - loading * shock[j]
                shock[j] = keep * shock[j] + take * value
            triangle[i, i], variance = weight * keep, variance * keep


@_inline
def _predict(
    known: Array,
    triangles: Array,
    point: int,
    links: Array,
    gaps: Array,
    nvrs: Any,
    depth: int,
    other: Array,
    row: Array,
) -> None:
    """Carry each neighbour's estimate to the point, and average them in proportion to their precision."""
    size, count = depth * len(nvrs), 0
    for link in range(links.shape[1]):
        if links[point, link] >= 0:
            for i in range(size):
                for j in range(size + 1):
                    other[i, j] = triangles[links[point, link], i, j]
            _move(other, gaps[point, link], nvrs, depth, row)
            if count:
                _merge(known, other, 1.0, row, size)
            else:
                _copy(known, other, size)
            count += 1
    if count != 1:
        for i in range(size):
            known[i, i] = known[i, i] / count if count else 0.0


@_inline
def _observe(known: Array, rows: Array, values: Array, point: int, walks: int, depth: int, row: Array) -> Any:
    for walk in range(walks):
        for j in range(depth):
            row[walk * depth + j] = 0.0 if j else rows[point, walk]
    row[walks * depth] = values[point]
    return _absorb(known, row, 1.0, walks * depth)


@_inline
def _level(triangle: Array, first: int, size: int, row: Array) -> tuple[float, float]:
    """The estimate of x[first] and its variance, which is infinite where the equations do not fix it."""
    level, variance = 0.0, 0.0
    for j in range(first, size):
        part = 1.0 if j == first else 0.0
        for k in range(first, j):
            part -= row[k] * triangle[k, j]
        row[j] = part
        if part != 0:
            level, variance = level + part * triangle[j, size], variance + part * part / triangle[j, j]
    return level, variance


@_inline
def _store(triangles: Array, point: int, known: Array, size: int) -> None:
    for i in range(size):
        for j in range(size + 1):
            triangles[point, i, j] = known[i, j]


@kernel
def _forward(
    links: Array, gaps: Array, rows: Array, values: Array, nvrs: Any, derivatives: tuple[int, ...]
) -> tuple[Array, float, float]:
    depth, size = len(derivatives), len(derivatives) * len(nvrs)
    triangles, row = np.empty((len(values), size, size + 1)), np.zeros(size + 1)
    known, other = np.zeros((size, size + 1)), np.zeros((size, size + 1))
    squares, log_determinant, product = 0.0, 0.0, 1.0
    for point in range(len(values)):
        _predict(known, triangles, point, links, gaps, nvrs, depth, other, row)
        square, variance = _observe(known, rows, values, point, len(nvrs), depth, row)
        _store(triangles, point, known, size)
        squares, product = squares + square, product * variance
        if not 1e-30 < product < 1e30:  # a log at every point would cost as much as the filter
            log_determinant, product = log_determinant + np.log(product), 1.0
    return triangles, squares, log_determinant + np.log(product)


@kernel
def _backward(
    triangles: Array, links: Array, gaps: Array, rows: Array, values: Array, nvrs: Any, derivatives: tuple[int, ...]
) -> tuple[Array, Array]:
    """Filter from the far end and combine with the forward pass, whose place each point's own result then takes."""
    depth, size = len(derivatives), len(derivatives) * len(nvrs)
    levels, variances, row = np.empty(rows.shape), np.empty(rows.shape), np.zeros(size + 1)
    known, other = np.zeros((size, size + 1)), np.zeros((size, size + 1))
    for point in range(len(values) - 1, -1, -1):
        _predict(known, triangles, point, links, gaps, nvrs, depth, other, row)
        for i in range(size):
            for j in range(size + 1):
                other[i, j] = triangles[point, i, j]
        _merge(other, known, 1.0, row, size)
        for walk in range(len(nvrs)):
            levels[point, walk], variances[point, walk] = _level(other, walk * depth, size, row)
        _observe(known, rows, values, point, len(nvrs), depth, row)
        _store(triangles, point, known, size)
    return levels, variances


@kernel
def _ahead(triangles: Array, links: Array, gaps: Array, steps: int, nvrs: Any, derivatives: tuple[int, ...]) -> Array:
    """Move every filtered estimate on by `steps` links with no observation. NaN where nothing came before."""
    depth, size = len(derivatives), len(derivatives) * len(nvrs)
    levels, row = np.empty((len(links), len(nvrs))), np.zeros(size + 1)
    known, other = np.zeros((size, size + 1)), np.zeros((size, size + 1))
    for _ in range(steps):
        for point in range(len(links) - 1, -1, -1):
            _predict(known, triangles, point, links, gaps, nvrs, depth, other, row)
            _store(triangles, point, known, size)
            for walk in range(len(nvrs)):
                level, variance = _level(known, walk * depth, size, row)
                levels[point, walk] = level if variance < np.inf else np.nan
    return levels
