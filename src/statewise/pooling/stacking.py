"""Weights for models, from their predictions of steps that they were not fitted on.

Predictions are laid out as member by step, and steps at which `observed` is NaN are passed over.
"""

import numpy as np

from statewise.compute import Array
from statewise.evaluation.scores import nse


def stack(observed: Array, predicted: Array) -> Array:
    """The weights, none negative and summing to 1, that minimise the squared error."""
    from scipy.optimize import nnls

    errors = (predicted - observed)[:, np.isfinite(observed)] / (np.nanmax(np.abs(observed)) or 1)
    errors /= np.sqrt(np.sum(errors**2, axis=1).min()) or 1
    weights = nnls(np.vstack([errors.T, np.ones(len(errors))]), np.r_[np.zeros(errors.shape[1]), 1])[0]
    return weights / weights.sum()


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
