"""Choosing an NVR."""

from collections.abc import Callable

import numpy as np

from statewise.esdp.kalman.recursion import Walk

_HIGHEST = 6.0  # log10 of an NVR that all but interpolates
_GRID = 14


def log_likelihood(squares: float, log_determinant: float, freedom: int) -> float:
    """The Gaussian log likelihood of `freedom` innovations, with the noise variance at its best value."""
    return -(freedom * (np.log(2 * np.pi * max(squares, 1e-300) / freedom) + 1) + log_determinant) / 2


def best_nvr(loss: Callable[[float], float], walk: Walk, near: float | None = None) -> float:
    """Minimise over log NVR: on a grid, unless there is a good guess, and then by Brent's method."""
    from scipy.optimize import minimize_scalar

    # Below this a walk is a polynomial over the whole path, however many steps share each point.
    weight = max(float(np.mean(walk.rows**2)), 1.0)
    lowest = -2 * (walk.order + 1) * np.log10(10 * len(walk.rows)) - np.log10(weight)
    grid, width = np.linspace(lowest, _HIGHEST, _GRID, retstep=True)
    centre = np.log10(near) if near else grid[np.argmin([loss(10**power) for power in grid])]
    bounds = max(centre - width, lowest), min(centre + width, _HIGHEST)
    return float(10 ** minimize_scalar(lambda power: loss(10**power), bounds=bounds, options={"xatol": 0.03}).x)
