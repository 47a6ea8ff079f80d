"""Label switching. Like experts can change places, with their gate, and leave the posterior as it was.

In the free coordinates each such swap is an orthogonal matrix.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from statewise.compute import Array
from statewise.hme.layout import Layout, Node


class Labels:
    """The swaps of a mixture, and the choice of one labelling."""

    def __init__(self, layout: Layout) -> None:
        size = len(layout.parameters)
        self.swaps = [
            _swap(gate, i, j, size)
            for gate in _gates(layout.root)
            for i, j in combinations(range(len(gate.branches)), 2)
            if gate.branches[i].shape == gate.branches[j].shape
        ]
        counts = [count for gate in _gates(layout.root) for count in Counter(gate.shape).values()]
        self.log_count = sum(math.lgamma(count + 1) for count in counts)
        """The log of the number of labellings."""
        self._rank = np.zeros(size)
        self._rank[layout.indices("sigma")] = np.arange(len(layout.names))

    def by_sigma(self, point: Array) -> Array:
        """The labelling in which like experts come in rising order of sigma."""
        return self.towards(point, self._rank)

    def towards(self, point: Array, direction: Array) -> Array:
        """The labelling of a point that lies furthest along a direction."""
        while self.swaps:
            best = max((swap @ point for swap in self.swaps), key=lambda other: other @ direction)
            if best @ direction <= point @ direction + 1e-9:
                break
            point = best
        return point

    def pivot(self, mode: Array, sd: Array) -> Array:
        """The direction along which the labellings of a mode are told apart, given each coordinate's spread."""
        variance = sd**2
        for _ in self.swaps:  # like parameters must be weighed alike, or the mode might not be nearest itself
            for swap in self.swaps:
                variance = np.maximum(variance, ((np.abs(swap) > 1e-9) * variance).max(axis=1))
        return mode / variance

    def walls(self, direction: Array) -> Array:
        """Rows whose products with a point are all positive when no swap takes it further along `direction`."""
        return np.array([direction - swap.T @ direction for swap in self.swaps]).reshape(-1, len(direction))


def _gates(node: Node) -> Iterator[Node]:
    if node.branches:
        yield node
    for branch in node.branches:
        yield from _gates(branch)


def _swap(gate: Node, i: int, j: int, size: int) -> Array:
    order, count = np.arange(size), len(gate.branches)
    order[gate.branches[i].span], order[gate.branches[j].span] = gate.branches[j].span, gate.branches[i].span
    swap = np.eye(size)[order]
    logits = np.eye(count, count - 1)
    logits[[i, j]] = logits[[j, i]]
    root = np.linalg.cholesky((np.eye(count - 1) + 1) / 2)  # of the correlation that `branch_prior` gives
    turned = np.linalg.solve(root, (logits[:-1] - logits[-1]) @ root)
    own = slice(gate.branches[-1].span.stop, gate.span.stop)
    swap[own, own] = np.kron(turned, np.eye((own.stop - own.start) // (count - 1)))
    return swap
