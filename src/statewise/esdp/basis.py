"""The spline basis of one state, and the ANOVA blocks that functions of several states are built from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, kernel

CELLS = 14
_SAMPLE = 400
_UNIFORM_SHARE = 0.02  # a little weight everywhere keeps the basis well defined across holes in the data


@dataclass(frozen=True)
class Axis:
    """Cubic splines of one state, orthonormal over its fitted values and in order of roughness.

    Function 0 is constant and function 1 is linear. A cubic smoothing spline, which is an integrated random walk along
    the state, gives them independent coefficients with the prior `variances`.
    """

    knots: Array
    functions: Array
    """B-spline coefficients, as B-spline by function."""
    variances: Array
    reach: float = 0.0
    """Beyond the fitted range a function goes straight on for this share of that range, and then stays level."""

    @classmethod
    def over(cls, values: Array, reach: float = 0.0, *, stiff_tails: bool = False) -> "Axis":
        """The basis for a state that took these values.

        With `stiff_tails`, roughness counts every cell as equally wide, so that a curve bends less where data are few.
        """
        ordered = np.sort(values[np.isfinite(values)])
        distinct = ordered[np.append(True, ordered[1:] - ordered[:-1] > 1e-9 * (ordered[-1] - ordered[0]))]
        if len(distinct) < 2 or distinct[-1] - distinct[0] < 1e-12 * np.abs(distinct).max():
            width = max(abs(ordered[0]), 1.0) * 1e-9
            return cls(ordered[0] + np.array([-width, width]), np.ones((4, 1)), np.ones(1))
        # Quantiles of the distinct values stay apart even when a state is mostly zero, and the even share
        # leaves some knots for the tails.
        shares, span = np.linspace(0, 1, min(CELLS, len(distinct) - 1) + 1), ordered[-1] - ordered[0]
        quantiles = (np.interp(shares * (len(distinct) - 1), np.arange(len(distinct)), distinct) - ordered[0]) / span
        unit = 0.5 * quantiles + 0.5 * shares
        widths = np.diff(shares if stiff_tails else unit)
        if len(distinct) > 3 * CELLS and np.bincount(np.searchsorted(unit, quantiles)).max() > len(unit) / 2:
            unit, widths = _stretched(quantiles, shares)
        unit[0], unit[-1] = 0, 1
        sample = (ordered[((np.arange(_SAMPLE) + 0.5) * len(ordered) / _SAMPLE).astype(int)] - ordered[0]) / span
        functions, variances = _eigenfunctions(unit, widths, sample)
        knots = np.append(ordered[0] + span * unit[:-1], ordered[-1])
        return cls(knots, functions[:, : len(distinct)], variances[: len(distinct)], reach)

    @cached_property
    def pieces(self) -> tuple[Array, Array]:
        """The edges of the cells, outer ones included, and the polynomial of each cell's four B-splines."""
        return _pieces(self.knots, self.reach)

    def values(self, state: Array) -> Array:
        """Every function at each value of the state, as value by function."""
        return _splines(*self.pieces, np.ascontiguousarray(state, dtype=float)) @ self.functions

    def outside(self, state: Array) -> Array:
        """Which values lie beyond the fitted range."""
        return ~((self.knots[0] <= state) & (state <= self.knots[-1]))


class Packed(NamedTuple):
    """Several axes in arrays of one shape, for kernels."""

    edges: Array
    polynomials: Array
    cells: Array
    functions: Array

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> "Packed":
        count, most = len(axes), max((len(axis.knots) for axis in axes), default=2)
        edges, polynomials = np.zeros((count, most + 2)), np.zeros((count, most + 1, 4, 4))
        functions = np.zeros((count, most + 2, most + 2))
        for i, axis in enumerate(axes):
            edges[i, : len(axis.knots) + 2], polynomials[i, : len(axis.knots) + 1] = axis.pieces
            functions[i, : axis.functions.shape[0], : axis.functions.shape[1]] = axis.functions
        return cls(edges, polynomials, np.array([len(axis.knots) + 1 for axis in axes], dtype=np.int64), functions)


def block(axes: Sequence[Axis], rank: int) -> tuple[Array, Array]:
    """The `rank` likeliest products of one varying function from each axis: their indices and prior variances."""
    variances = np.ones(())
    for axis in axes:
        variances = np.multiply.outer(variances, axis.variances[1:])
    order = np.argsort(-variances.ravel(), kind="stable")[:rank]
    indices = np.stack(np.unravel_index(order, variances.shape), axis=1) + 1 if axes and variances.size else None
    return np.zeros((len(order), len(axes)), dtype=np.int64) if indices is None else indices, variances.ravel()[order]


def _stretched(quantiles: Array, shares: Array) -> tuple[Array, Array]:
    """Knots for a state whose long tail would leave most values in one cell, and the cells' widths for smoothing.

    Both follow a scale that is linear among the usual values and logarithmic far from them.
    """
    middle = quantiles[len(quantiles) // 2]
    usual = max(min(middle - quantiles[1], quantiles[-2] - middle), 1e-7)
    scale = np.arcsinh((quantiles - middle) / usual)
    knots = 0.5 * scale + 0.5 * (scale[0] + shares * (scale[-1] - scale[0]))
    return middle + usual * np.sinh(knots), np.diff(knots)


def _eigenfunctions(knots: Array, widths: Array, sample: Array) -> tuple[Array, Array]:
    """The Demmler-Reinsch basis on 0 to 1: it makes both the data's inner product and the roughness diagonal."""
    edges, polynomials = _pieces(knots, 0.0)
    even = np.interp(np.linspace(0, widths.sum(), 4 * len(knots)), np.append(0, np.cumsum(widths)), knots)
    at_data, at_even = _splines(edges, polynomials, sample), _splines(edges, polynomials, even)
    mass = (1 - _UNIFORM_SHARE) * at_data.T @ at_data / len(sample) + _UNIFORM_SHARE * at_even.T @ at_even / len(even)
    root = np.linalg.inv(np.linalg.cholesky(mass + 1e-12 * np.eye(len(mass))))
    roughness, directions = np.linalg.eigh(root @ _roughness(widths, polynomials) @ root.T)
    functions = root.T @ directions
    padded = np.concatenate([(0, 0), knots, (1, 1)])
    line = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    line -= mass.sum(axis=0) @ line
    functions[:, 0], functions[:, 1] = 1, line / np.sqrt(line @ mass @ line)
    return functions, np.append((1, 2), roughness[2] / roughness[2:])


@kernel
def _pieces(knots: Array, reach: float) -> tuple[Array, Array]:
    """The Cox-de Boor recursion, on polynomials in each cell's own coordinate from 0 to 1."""
    cells, margin = len(knots) - 1, max(reach, 1e-12) * (knots[-1] - knots[0])
    edges, polynomials = np.empty(cells + 3), np.zeros((cells + 2, 4, 4))
    for i in range(cells + 1):
        edges[i + 1] = knots[i]
    edges[0], edges[-1] = knots[0] - margin, knots[-1] + margin
    for cell in range(cells):
        left, width, splines = knots[cell], knots[cell + 1] - knots[cell], polynomials[cell + 1]
        splines[0, 0] = 1
        for degree in range(1, 4):
            for j in range(degree - 1, -1, -1):
                low, high = knots[max(cell - degree + j + 1, 0)], knots[min(cell + j + 1, cells)]
                for power in range(3, -1, -1):
                    rising = (left - low) * splines[j, power] + (width * splines[j, power - 1] if power else 0.0)
                    splines[j + 1, power] += rising / (high - low)
                    splines[j, power] -= rising / (high - low)
    for j in range(4):
        first, last = polynomials[1, j], polynomials[cells, j]
        slope = first[1] * margin / (knots[1] - knots[0])
        polynomials[0, j, 0], polynomials[0, j, 1] = first[0] - slope, slope
        polynomials[-1, j, 0] = last[0] + last[1] + last[2] + last[3]
        polynomials[-1, j, 1] = (last[1] + 2 * last[2] + 3 * last[3]) * margin / (knots[-1] - knots[-2])
    return edges, polynomials


@kernel
def _roughness(widths: Array, polynomials: Array) -> Array:
    """The integral of the product of second derivatives, for each pair of B-splines."""
    penalty = np.zeros((len(widths) + 3, len(widths) + 3))
    for cell in range(len(widths)):
        width, splines = widths[cell], polynomials[cell + 1]
        for i in range(4):
            for j in range(4):
                a, b, c, d = 2 * splines[i, 2], 6 * splines[i, 3], 2 * splines[j, 2], 6 * splines[j, 3]
                penalty[cell + i, cell + j] += (a * c + (a * d + b * c) / 2 + b * d / 3) / width**3
    return penalty


@kernel
def locate(edges: Array, polynomials: Array, cells: int, state: float, weights: Array) -> int:
    """Put the four B-splines that are not zero at `state` in `weights`, and return the index of the first."""
    cell = 0
    for edge in range(1, cells):
        cell += state >= edges[edge]
    place = (state - edges[cell]) / (edges[cell + 1] - edges[cell])
    place = min(place, 1.0) if place > 0 else 0.0  # an undefined state counts as the lowest
    for j in range(4):
        high = polynomials[cell, j, 2] + place * polynomials[cell, j, 3]
        weights[j] = polynomials[cell, j, 0] + place * (polynomials[cell, j, 1] + place * high)
    return min(max(cell - 1, 0), cells - 3)


@kernel
def _splines(edges: Array, polynomials: Array, states: Array) -> Array:
    values, weights = np.zeros((len(states), len(edges))), np.zeros(4)
    for i in range(len(states)):
        first = locate(edges, polynomials, len(polynomials), states[i], weights)
        for j in range(4):
            values[i, first + j] = weights[j]
    return values
