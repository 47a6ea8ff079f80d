"""Weights for models, from their predictions of steps that they were not fitted on.

Predictions are laid out as member by step, and steps at which `observed` is NaN are passed over.
"""

import numpy as np

from statewise.compute import Array
from statewise.evaluation.scores import nse

_SHRINKAGE = 0.7
_DOUBTED, _DROPPED = 3, 5  # squared error, in multiples of the least


def stack(observed: Array, predicted: Array) -> Array:
    """The weights, none negative and summing to 1, that minimise the squared error."""
    from scipy.optimize import nnls

    errors = (predicted - observed)[:, np.isfinite(observed)] / (np.nanmax(np.abs(observed)) or 1)
    errors /= np.sqrt(np.sum(errors**2, axis=1).min()) or 1
    weights = nnls(np.vstack([errors.T, np.ones(len(errors))]), np.r_[np.zeros(errors.shape[1]), 1])[0]
    return weights / weights.sum()


def shrunk(observed: Array, predicted: Array, prior: Array) -> Array:
    """Stacking weights drawn towards `prior` ones. A member that is far worse than the best gets neither."""
    errors = np.nanmean((predicted - observed) ** 2, axis=1) + 1e-300
    prior = prior * np.interp(errors / errors.min(), [_DOUBTED, _DROPPED], [1, 0])
    weights = _SHRINKAGE * prior / prior.sum()
    weights[prior > 0] += (1 - _SHRINKAGE) * stack(observed, predicted[prior > 0])
    return weights


def contributions(names: list[str], observed: Array, predicted: Array, weights: Array) -> dict[str, dict[str, float]]:
    """Each member's weight, its NSE alone, and the NSE that the others lose without it."""
    together, table = nse(observed, weights @ predicted), {}
    for number, name in enumerate(names):
        others = np.where(np.arange(len(names)) == number, 0, weights)
        table[name] = {
            "weight": float(weights[number]),
            "NSE alone": nse(observed, predicted[number]),
            "NSE added": together - nse(observed, others @ predicted / others.sum()) if others.sum() else np.nan,
        }
    return table
