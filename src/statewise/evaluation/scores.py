"""Scores of a prediction. Each takes the observations first, and passes over the steps where they are missing."""

import numpy as np
from numpy.typing import ArrayLike

from statewise.compute import Array
from statewise.exceptions import StatewiseError


def _seen(observed: ArrayLike, *others: ArrayLike) -> list[Array]:
    arrays = [np.asarray(values, dtype=float) for values in (observed, *others)]
    if any(len(values) != len(arrays[0]) for values in arrays):
        raise StatewiseError("Observations and predictions must have the same number of steps.")
    seen = np.isfinite(arrays[0])
    if not seen.any():
        raise StatewiseError("There is no observation to score against.")
    return [values[seen] for values in arrays]


def rmse(observed: ArrayLike, simulated: ArrayLike) -> float:
    """Root mean square error."""
    truth, prediction = _seen(observed, simulated)
    return float(np.sqrt(np.mean((truth - prediction) ** 2)))


def nse(observed: ArrayLike, simulated: ArrayLike) -> float:
    """Nash-Sutcliffe efficiency: 1 - mean square error / variance. It is NaN for a constant record.

    >>> round(nse([1, 2, float("nan"), 4], [1, 2, 100, 5]), 6)
    0.785714
    """
    truth, prediction = _seen(observed, simulated)
    return float(1 - np.mean((truth - prediction) ** 2) / truth.var()) if np.ptp(truth) else np.nan


def kge(observed: ArrayLike, simulated: ArrayLike) -> float:
    """Kling-Gupta efficiency: 1 - the distance of (correlation, ratio of spreads, ratio of means) from (1, 1, 1)."""
    truth, prediction = _seen(observed, simulated)
    if not (np.ptp(truth) and truth.mean()):
        return np.nan
    correlation = np.corrcoef(truth, prediction)[0, 1] if np.ptp(prediction) else 0.0
    parts = np.array([correlation, prediction.std() / truth.std(), prediction.mean() / truth.mean()])
    return float(1 - np.linalg.norm(parts - 1))


def crps(observed: ArrayLike, members: ArrayLike) -> float:
    """Mean continuous ranked probability score, E|X - y| - E|X - X'| / 2, of members laid out as step by member."""
    truth, ensemble = _seen(observed, members)
    ensemble = np.sort(ensemble.reshape(len(truth), -1), axis=1)
    size = ensemble.shape[1]
    half_spread = ensemble @ (2 * np.arange(1, size + 1) - size - 1) / size**2
    return float(np.mean(np.abs(ensemble - truth[:, None]).mean(axis=1) - half_spread))


def coverage(observed: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """The share of observations that lie within a band."""
    truth, low, high = _seen(observed, lower, upper)
    return float(np.mean((low <= truth) & (truth <= high)))


def check_level(level: float) -> None:
    """Refuse what cannot be the level of a band."""
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise StatewiseError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")


def band(members: Array, level: float = 0.9) -> tuple[Array, Array]:
    """The limits of the central `level` of members laid out as step by member."""
    check_level(level)
    ordered = np.sort(members, axis=1)  # NumPy sorts in SIMD, which is quicker than np.quantile's selection
    place = (1 - level) / 2 * (ordered.shape[1] - 1)
    low, high, share = int(place), int(np.ceil(place)), place % 1
    lower = ordered[:, low] + share * (ordered[:, high] - ordered[:, low])
    return lower, ordered[:, -1 - low] + share * (ordered[:, -1 - high] - ordered[:, -1 - low])


def scorecard(observed: Array, mean: Array, members: Array | None = None, level: float = 0.9) -> dict[str, float]:
    """Every score of one prediction. Without members, CRPS is the mean absolute error and there is no coverage."""
    return {
        "nse": nse(observed, mean),
        "kge": kge(observed, mean),
        "rmse": rmse(observed, mean),
        "crps": crps(observed, mean if members is None else members),
        "coverage": np.nan if members is None else coverage(observed, *band(members, level)),
        "steps": int(np.isfinite(observed).sum()),
    }
