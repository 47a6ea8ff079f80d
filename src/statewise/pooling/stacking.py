"""Weights for models, from their predictions of steps that they were not fitted on."""

import numpy as np
from scipy.optimize import nnls

from statewise.compute import Array
from statewise.evaluation.scores import nse


def stack(observed: Array, predicted: Array, shrinkage: float) -> Array:
    """Weights that sum to 1 and minimise the squared error of predictions laid out as member by step.

    Errors persist, so a record tells little about weights. `shrinkage` is the share that is divided equally.
    """
    errors = (predicted - observed) / (np.abs(observed).max() or 1)
    errors /= np.sqrt(np.sum(errors**2, axis=1).min()) or 1
    weights = nnls(np.vstack([errors.T, np.ones(len(errors))]), np.r_[np.zeros(len(observed)), 1])[0]
    return (1 - shrinkage) * weights / weights.sum() + shrinkage / len(weights)


def contributions(names: list[str], observed: Array, predicted: Array, weights: Array) -> dict[str, dict[str, float]]:
    """Each member's weight, its NSE alone, and the NSE that the others lose without it."""
    together, table = nse(observed, weights @ predicted), {}
    for number, name in enumerate(names):
        others = np.where(np.arange(len(names)) == number, 0, weights)
        added = together - nse(observed, others @ predicted / others.sum()) if others.sum() else np.nan
        table[name] = {"weight": float(weights[number]), "NSE alone": nse(observed, predicted[number]), "NSE added": added}
    return table
