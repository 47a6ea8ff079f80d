"""A weighted regression whose columns are regressors times splines of states, built a chunk of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from statewise.compute import Array, kernel
from statewise.esdp.basis import Axis, Packed, locate

TARGET = -1
"""In place of a regressor's number, this makes a column of the target."""
_CHUNK_CELLS = 1_500_000


@dataclass(frozen=True)
class Regression:
    """Series over the steps of all records, end to end.

    A column is described by seven numbers: its regressor, then up to three pairs of (state, function), padded with -1.
    """

    regressors: Array
    states: Array
    axes: tuple[Axis, ...]
    target: Array
    weights: Array
    """The inverse of each step's error scale, and 0 at steps that are left out."""
    feedback: Array | None = None
    """How each output responds to those before it, as step by lag. With it, the columns are those of a free run."""
    prefilter: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """Coefficients on past values and on past results, of a filter that is applied after the weights."""
    inflation: float = 1.0
    """How many steps are worth one independent observation."""
    correlated: bool = False
    """Whether each candidate fits an AR(1) coefficient of its own."""

    def chunks(self, columns: Array) -> Iterator[tuple[slice, Array]]:
        """Stretches of steps, each with its weighted columns as column by step."""
        packed, steps = Packed.of(self.axes), len(self.target)
        length = int(np.clip(_CHUNK_CELLS // len(columns), 250, 4000)) // 250 * 250
        on_values, on_results = (np.array(part, dtype=float) for part in self.prefilter or ((), ()))
        carried = np.zeros((len(columns), 2, 0 if self.feedback is None else self.feedback.shape[1]))
        filtered = np.zeros((len(columns), 2, max(len(on_values), len(on_results))))
        varying = columns[:, 0] != TARGET
        for first in range(0, steps, length):
            part = slice(first, min(first + length, steps))
            values = _columns(columns, self.regressors, self.states, self.target, *packed, first, part.stop)
            if self.feedback is not None:
                _filter(values, varying, np.zeros(0), self.feedback[part], carried)
            values *= self.weights[part]
            if self.prefilter:
                _filter(values, np.ones_like(varying), on_values, on_results[None, :], filtered)
            yield part, values


def fed_back(series: Array, feedback: Array) -> Array:
    """What a free run makes of a series that is added to its equation at each step."""
    values = series[None, :].copy()
    _filter(values, np.ones(1, dtype=bool), np.zeros(0), feedback, np.zeros((1, 2, feedback.shape[1])))
    return values[0]


@kernel
def _columns(
    columns: Array,
    regressors: Array,
    states: Array,
    target: Array,
    edges: Array,
    polynomials: Array,
    cells: Array,
    functions: Array,
    first: int,
    last: int,
) -> Array:
    steps, needed = last - first, np.zeros(len(states) + 1, dtype=np.int64)
    for column in columns:
        for place in (1, 3, 5):
            if column[place] >= 0:
                needed[column[place] + 1] = max(needed[column[place] + 1], column[place + 1] + 1)
    for state in range(len(states)):
        needed[state + 1] += needed[state]
    splines, weights = np.empty((needed[-1], steps)), np.empty(4)
    for state in range(len(states)):
        count, table = needed[state + 1] - needed[state], functions[state]
        own_edges, own_polynomials = edges[state], polynomials[state]
        for t in range(steps if count else 0):
            at = locate(own_edges, own_polynomials, cells[state], states[state, first + t], weights)
            for function in range(1, count):
                low = weights[0] * table[at, function] + weights[1] * table[at + 1, function]
                high = weights[2] * table[at + 2, function] + weights[3] * table[at + 3, function]
                splines[needed[state] + function, t] = low + high
    values = np.empty((len(columns), steps))
    for i in range(len(columns)):
        row, source = (
            values[i],
            target[first:last] if columns[i, 0] == TARGET else regressors[columns[i, 0], first:last],
        )
        for t in range(steps):
            row[t] = source[t]
        for place in (1, 3, 5):
            if columns[i, place] >= 0:
                spline = splines[needed[columns[i, place]] + columns[i, place + 1]]
                for t in range(steps):
                    row[t] *= spline[t]
    return values


@kernel
def _filter(values: Array, chosen: Array, on_values: Array, on_results: Array, carried: Array) -> None:
    """Filter the chosen rows in place. `on_results` has a row for each step, or one for all of them."""
    steps, order, varies = values.shape[1], carried.shape[2], len(on_results) > 1
    given, results = np.empty(order + steps), np.empty(order + steps)
    for row in range(len(values)):
        if not chosen[row]:
            continue
        for lag in range(order):
            given[lag], results[lag] = carried[row, 0, lag], carried[row, 1, lag]
        for t in range(steps):
            total = given[order + t] = values[row, t]
            for lag in range(len(on_values)):
                total += on_values[lag] * given[order + t - 1 - lag]
            for lag in range(on_results.shape[1] - 1, -1, -1):
                total += on_results[t if varies else 0, lag] * results[order + t - 1 - lag]
            # A decaying tail would pass through subnormal numbers, which are very slow.
            values[row, t] = results[order + t] = total if abs(total) > 1e-100 else 0.0
        for lag in range(order):
            carried[row, 0, lag], carried[row, 1, lag] = given[steps + lag], results[steps + lag]
