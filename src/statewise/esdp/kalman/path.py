"""The path through the states along which a parameter walks (sections 1.5, 1.6 and 2 of the paper)."""

from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.esdp.kalman.neighbours import nearest
from statewise.esdp.kalman.recursion import Links

_TIED = 2.0**-40  # of a state's range: values closer than this differ only by rounding


class Path(NamedTuple):
    """The distinct states in the order visited. Gaps have a mean of 1, so one NVR suits either spacing."""

    places: Array
    """The point of the path at which each step lies."""
    before: Links
    after: Links


def chain(gaps: Array) -> tuple[Links, Links]:
    """Links between points on a line, with these gaps between them."""
    numbers = np.arange(-1, len(gaps) + 2, dtype=np.int32)[:, None]
    numbers[-1] = -1
    padded = np.concatenate([[0.0], gaps, [0.0]])[:, None]
    return Links(numbers[:-2], padded[:-1]), Links(numbers[2:], -padded[1:])


def path_through(states: Array, *, equidistant: bool, neighbours: int) -> Path:
    """Order steps by their distance from the corner of the unit hypercube. `states` is state by step."""
    spans = np.ptp(states, axis=1)
    moving = spans > 1e-12 * np.abs(states).max(axis=1)
    if not moving.any():
        return Path(np.zeros(states.shape[1], dtype=np.int64), *chain(np.zeros(0)))
    unit = (states[moving] - states[moving].min(axis=1, keepdims=True)) / spans[moving, None]
    unit = np.round(unit / _TIED) * _TIED
    order = np.argsort(unit[0]) if len(unit) == 1 else np.lexsort([*unit, np.sum(unit**2, axis=0)])
    ordered = unit[:, order]
    new = np.r_[True, np.diff(ordered, axis=1).any(axis=0)]
    places = np.empty(len(order), dtype=np.int64)
    places[order] = np.cumsum(new) - 1
    points = np.ascontiguousarray(ordered[:, new].T)
    if len(unit) == 1:
        gaps = np.ones(len(points) - 1) if equidistant else np.diff(points[:, 0]) * (len(points) - 1)
        return Path(places, *chain(gaps))
    before, after = nearest(points, neighbours)
    mean = before.gaps[before.points >= 0].mean()
    onward, back = (np.ones_like(links.gaps) if equidistant else links.gaps / mean for links in (before, after))
    return Path(places, Links(before.points, onward), Links(after.points, -back))
