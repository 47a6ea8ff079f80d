"""Cross-products between blocks of columns, each worked out once and only when some candidate needs it.

A candidate is then a sub-matrix, and scoring it costs nothing that grows with the record. Three sums are kept for each
pair of columns: over the steps, over their differences, and over the two ends of each unbroken run. From them the
product under AR(1) noise of any coefficient r is (1 - r)² steps + r differences + r (1 - r) ends.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from statewise.compute import Array, in_parallel, kernel, threads, vector_kernel
from statewise.esdp.basis import block
from statewise.esdp.regression import TARGET, Regression
from statewise.exceptions import StatewiseError

Choice: TypeAlias = tuple[int, tuple[int, ...]]
"""The number of a regressor, and the numbers of the states that drive its parameter."""
Candidate: TypeAlias = tuple[Choice, ...]

MAX_BLOCKS = 12_000
_TILE = 500  # steps of a few blocks fit the fastest caches
_WORTH_A_THREAD = 20_000_000  # multiplications


class Listing(NamedTuple):
    """Candidates as lists of blocks, end to end. Block 0, the target, is last in each."""

    blocks: Array
    bounds: Array


class Gram:
    """The blocks of one regression, with at most `ranks` columns in a main effect, a pair and a triple."""

    def __init__(self, regression: Regression, ranks: tuple[int, int, int], *, split: bool = False) -> None:
        """With `split`, a block's purely linear column is a block of its own, and so is smoothed on its own."""
        self.regression, self._ranks, self._split = regression, (1, *ranks), split
        self.columns = [np.array([[TARGET, -1, -1, -1, -1, -1, -1]])]
        self.variances = [np.ones(1)]
        self.keys: list[tuple[int, tuple[int, ...], int]] = [(TARGET, (), 0)]
        """Each block's regressor, its states, and which part of a split it is."""
        self._subsets: dict[Choice, list[int]] = {}
        self._choices: dict[Choice, list[int]] = {}
        self._shapes: dict[tuple[int, ...], tuple[Array, Array]] = {}
        self.places = np.zeros((0, 0), dtype=np.int64)
        """One more than where each pair's products begin in `pool`, or 0 until they are needed."""
        self.pool, self._used = np.zeros((3, 0)), 0
        self.sizes = np.ones(1, dtype=np.int64)
        used = regression.weights > 0
        self.count = int(used.sum())
        self._follows = used & np.append(False, used[:-1])
        self._ends = (used & ~self._follows).astype(float) + (used & ~np.append(used[1:], False))
        self.runs = int(self._ends.sum()) // 2

    def blocks(self, choice: Choice) -> list[int]:
        """The blocks of one term: its constant, then each main effect and interaction."""
        if choice not in self._choices:
            regressor, states = choice
            subsets = (subset for size in range(len(states) + 1) for subset in combinations(sorted(states), size))
            self._choices[choice] = [number for subset in subsets for number in self._subset(regressor, subset)]
        return self._choices[choice]

    def require(self, candidates: Sequence[Candidate]) -> Listing:
        """Work out every product that these candidates need and that is not yet known."""
        numbers, bounds = [], [0]
        for candidate in candidates:
            for choice in candidate:
                numbers += self.blocks(choice)
            numbers.append(0)
            bounds.append(len(numbers))
        listing = Listing(np.array(numbers, dtype=np.int64), np.array(bounds))
        if len(self.keys) > MAX_BLOCKS:
            raise StatewiseError(f"The search needs over {MAX_BLOCKS:,} blocks of splines. Offer fewer states or lags.")
        self.sizes = np.array([len(columns) for columns in self.columns])
        if len(self.keys) > len(self.places):
            known, self.places = self.places, np.zeros((len(self.keys) * 5 // 4,) * 2, dtype=np.int64)
            self.places[: len(known), : len(known)] = known
        pairs, needed = _claim(*listing, self.sizes, self.places, self._used)
        if needed > self.pool.shape[1]:
            grown = np.zeros((3, needed * 3 // 2))
            grown[:, : self._used] = self.pool[:, : self._used]
            self.pool = grown
        if len(pairs):
            self._accumulate(pairs[np.lexsort(pairs.T[::-1])], needed - self._used)
        self._used = needed
        return listing

    def _subset(self, regressor: int, states: tuple[int, ...]) -> list[int]:
        if states not in self._shapes:
            self._shapes[states] = block([self.regression.axes[state] for state in states], self._ranks[len(states)])
        if (regressor, states) not in self._subsets:
            indices, variances = self._shapes[states]
            columns = np.full((len(indices), 7), -1)
            columns[:, 0], columns[:, 1 : 2 * len(states) : 2] = regressor, states
            columns[:, 2 : 2 * len(states) + 1 : 2] = indices
            numbers = self._subsets[regressor, states] = []
            for position, part in enumerate([slice(1), slice(1, None)] if self._split else [slice(None)]):
                if len(columns[part]):
                    numbers.append(len(self.keys))
                    self.keys.append((regressor, states, position))
                    self.columns.append(columns[part])
                    self.variances.append(variances[part])
        return self._subsets[regressor, states]

    def _accumulate(self, pairs: Array, products: int) -> None:
        involved = np.unique(pairs)
        starts = np.zeros(len(self.keys), dtype=np.int64)
        starts[involved] = np.cumsum(self.sizes[involved]) - self.sizes[involved]
        columns = np.concatenate([self.columns[number] for number in involved])
        work = np.cumsum(self.sizes[pairs[:, 0]] * self.sizes[pairs[:, 1]])
        last = np.zeros(len(columns))
        for part, values in self.regression.chunks(columns):
            if self.regression.prefilter:
                values *= self.regression.weights[part] > 0
            layers = [values]
            if self.regression.correlated:
                ends = np.flatnonzero(self._ends[part])
                layers.append(_differences(values, last, self._follows[part]))
                layers.append(np.ascontiguousarray(values[:, ends] * np.sqrt(self._ends[part][ends])))

            def multiply(share: Array, layers: list[Array] = layers) -> None:
                for layer, totals in zip(layers, self.pool, strict=False):
                    _multiply(layer, share, starts, self.sizes, self.places, totals)

            # Each pair is summed by one thread in one order, so the split cannot change a result.
            shares = max(min(products * values.shape[1] * len(layers) // _WORTH_A_THREAD, threads()), 1)
            in_parallel(multiply, np.split(pairs, np.searchsorted(work, work[-1] * np.arange(1, shares) / shares)))


@kernel
def _claim(blocks: Array, bounds: Array, sizes: Array, places: Array, used: int) -> tuple[Array, int]:
    """Give room in the pool to each pair of blocks that has none, and list those pairs."""
    pairs, count = np.empty((1024, 2), dtype=np.int64), 0
    for candidate in range(len(bounds) - 1):
        for i in range(bounds[candidate], bounds[candidate + 1]):
            for j in range(i, bounds[candidate + 1]):
                low, high = min(blocks[i], blocks[j]), max(blocks[i], blocks[j])
                if places[low, high]:
                    continue
                if count == len(pairs):
                    pairs = np.concatenate((pairs, pairs))
                pairs[count, 0], pairs[count, 1], places[low, high] = low, high, used + 1
                count, used = count + 1, used + sizes[low] * sizes[high]
    return pairs[:count], used


@vector_kernel
def _differences(values: Array, last: Array, follows: Array) -> Array:
    differences = np.empty_like(values)
    for i in range(len(values)):
        row, out = values[i], differences[i]
        out[0] = (row[0] - last[i]) * follows[0]
        for t in range(len(row) - 1):
            out[t + 1] = (row[t + 1] - row[t]) * follows[t + 1]
        last[i] = row[-1]
    return differences


@vector_kernel
def _multiply(values: Array, pairs: Array, starts: Array, sizes: Array, places: Array, totals: Array) -> None:
    """Add each pair's products to the totals, three columns by three at a time, which fills the SIMD registers."""
    for first in range(0, values.shape[1], _TILE):
        begin, end = np.uint64(first), np.uint64(min(first + _TILE, values.shape[1]))
        for pair in range(len(pairs)):
            low, high = pairs[pair, 0], pairs[pair, 1]
            height, width, place = sizes[low], sizes[high], places[low, high] - 1
            for i in range(0, height, 3):
                a0 = starts[low] + i
                a1, a2 = a0 + (i + 1 < height), a0 + 2 * (i + 2 < height)
                for j in range(0, width, 3):
                    b0 = starts[high] + j
                    b1, b2 = b0 + (j + 1 < width), b0 + 2 * (j + 2 < width)
                    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                    for t in range(begin, end):
                        x0, x1, x2 = values[a0, t], values[a1, t], values[a2, t]
                        y0, y1, y2 = values[b0, t], values[b1, t], values[b2, t]
                        s00, s01, s02 = s00 + x0 * y0, s01 + x0 * y1, s02 + x0 * y2
                        s10, s11, s12 = s10 + x1 * y0, s11 + x1 * y1, s12 + x1 * y2
                        s20, s21, s22 = s20 + x2 * y0, s21 + x2 * y1, s22 + x2 * y2
                    sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
                    for row in range(min(3, height - i)):
                        for column in range(min(3, width - j)):
                            totals[place + (i + row) * width + j + column] += sums[3 * row + column]
