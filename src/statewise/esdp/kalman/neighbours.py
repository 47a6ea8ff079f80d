"""Each point's nearest predecessors and successors in a sequence, from a k-d tree."""

import numpy as np

from statewise.compute import Array, in_parallel, kernel
from statewise.esdp.kalman.recursion import Links

_LEAF = 12


def nearest(points: Array, count: int) -> tuple[Links, Links]:
    """For each row of `points`, the `count` nearest among the rows before it, and among those after it."""
    total = len(points)
    levels = max(int(np.ceil(np.log2(total / _LEAF))), 0)
    members = _halved(points, levels)
    placed = points[np.minimum(members, total - 1)]
    low, high = _by_node(placed, levels, np.minimum), _by_node(placed, levels, np.maximum)

    def search(backwards: bool) -> Links:
        ranks = np.where(members < total, total - 1 - members, total) if backwards else members
        return Links(*_search(placed, members, ranks, low, high, _by_node(ranks, levels, np.minimum), total, count))

    before, after = in_parallel(search, (False, True))
    return before, after


def _halved(points: Array, levels: int) -> Array:
    """Numbers of points, arranged so that each node of the tree holds one stretch. Those past the last are padding."""
    members = np.arange(-(-len(points) // 2**levels) * 2**levels)
    values = np.ascontiguousarray(points[np.minimum(members, len(points) - 1)].T)
    for level in range(levels):
        nodes = values.reshape(len(values), 2**level, -1)
        widest = nodes[np.ptp(nodes, axis=2).argmax(axis=0), np.arange(2**level)]
        size = widest.shape[1]
        order = (np.argpartition(widest, size // 2, axis=1) + size * np.arange(2**level)[:, None]).ravel()
        members, values = members[order], values.take(order, axis=1)
    return members


def _by_node(values: Array, levels: int, extreme: np.ufunc) -> Array:
    """The extreme within each node. Node n has the children 2n + 1 and 2n + 2."""
    layers = [extreme.reduce(values.reshape(2**levels, -1, *values.shape[1:]), axis=1)]
    for _ in range(levels):
        layers.append(extreme(layers[-1][::2], layers[-1][1::2]))
    return np.concatenate(layers[::-1])


@kernel
def _search(
    placed: Array, members: Array, ranks: Array, low: Array, high: Array, earliest: Array, total: int, count: int
) -> tuple[Array, Array]:
    """Descend the tree for each point, passing over nodes that are too far or hold nothing of a lower rank."""
    links, gaps = np.empty((total, count), dtype=np.int32), np.empty((total, count))
    first_leaf = len(low) // 2
    size = len(placed) // (first_leaf + 1)
    nodes, bounds = np.empty(128, dtype=np.int64), np.empty(128)
    found, squares = np.empty(count, dtype=np.int64), np.empty(count)
    for here in range(len(placed)):
        if members[here] >= total:
            continue
        for slot in range(count):
            found[slot], squares[slot] = -1, np.inf
        nodes[0], bounds[0], waiting = 0, 0.0, 1
        while waiting:
            waiting -= 1
            node = nodes[waiting]
            if bounds[waiting] >= squares[count - 1] or earliest[node] >= ranks[here]:
                continue
            if node < first_leaf:
                left = right = 0.0
                for axis in range(placed.shape[1]):
                    value = placed[here, axis]
                    left += max(low[2 * node + 1, axis] - value, value - high[2 * node + 1, axis], 0.0) ** 2
                    right += max(low[2 * node + 2, axis] - value, value - high[2 * node + 2, axis], 0.0) ** 2
                nodes[waiting], bounds[waiting] = 2 * node + 1 + (left <= right), max(left, right)
                nodes[waiting + 1], bounds[waiting + 1] = 2 * node + 1 + (left > right), min(left, right)
                waiting += 2
                continue
            for there in range((node - first_leaf) * size, (node - first_leaf + 1) * size):
                square = 0.0
                for axis in range(placed.shape[1]):
                    square += (placed[here, axis] - placed[there, axis]) ** 2
                if square < squares[count - 1] and ranks[there] < ranks[here]:
                    slot = count - 1
                    while slot and squares[slot - 1] > square:
                        found[slot], squares[slot], slot = found[slot - 1], squares[slot - 1], slot - 1
                    found[slot], squares[slot] = members[there], square
        for slot in range(count):
            links[members[here], slot] = found[slot]
            gaps[members[here], slot] = np.sqrt(squares[slot]) if found[slot] >= 0 else 0.0
    return links, gaps
