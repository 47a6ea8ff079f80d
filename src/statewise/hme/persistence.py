"""How errors persist: an AR(1) process in their normal scores, fitted after the mixture.

A score stands for more water when the predictive distribution is wide. Carried whole into a flood, a small error at
low flow would become a large one, so the coefficient is damped at each step at which the distribution widens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, kernel
from statewise.evaluation import Draws, Memory, Rows
from statewise.evaluation.draws import even_normals

_LARGEST = 0.9995
_SHOCKS = 902  # a stream of draws


class Scores(NamedTuple):
    """Normal scores over a stretch of steps."""

    members: Array
    """Step by member."""
    expected: Array
    """The mean of the central run's score, given what was observed."""
    spread: Array
    """Its standard deviation: 1 where nothing is known."""


def _damping(widths: Array, before: float) -> Array:
    return np.sqrt(np.minimum(np.append(before, widths[:-1]) / widths, 1))


def fit_persistence(records: Sequence[Array]) -> float:
    """The coefficient by maximum likelihood, from two rows for each record: its scores and their widths."""
    from scipy.optimize import minimize_scalar

    steps = np.hstack([[z[1:], z[:-1], _damping(width, 0)[1:]] for z, width in records])
    now, before, damping = steps[:, np.isfinite(steps).all(axis=0)]

    def deviance(coefficient: float) -> float:
        kept = coefficient * damping
        return np.sum((now - kept * before) ** 2 / (1 - kept**2) + np.log(1 - kept**2))

    return float(minimize_scalar(deviance, bounds=(0, _LARGEST)).x) if len(now) >= 10 else 0.0


def start_scores(draws: Draws) -> Memory:
    """The memory before a record: each run's last score, its correlation with what was observed, and the last width."""
    return {"scores": np.zeros(1 + draws.members), "known": 0.0, "width": 0.0}


def advance_scores(
    coefficient: float, memory: Memory, draws: Draws, rows: Rows, widths: Array, observed: Array | None
) -> tuple[Scores, Memory]:
    """The scores of the next steps, each knowing those observed up to `rows.horizon` steps before it.

    `observed` is laid out as step by (1 + members), with the central run first. A horizon above 1 needs marginal draws.
    """
    shocks = np.zeros((0, 0)) if draws.marginal else draws.normal(_SHOCKS, rows.position, len(rows))
    seen = np.full((len(rows), 1), np.nan) if observed is None else np.ascontiguousarray(observed)
    last = np.append(memory["scores"], memory["known"])
    ahead = _carry(coefficient * _damping(widths, memory["width"]), last, shocks, seen, rows.horizon)
    members, spread = ahead[:, 1:-1], np.sqrt(1 - ahead[:, -1] ** 2)
    if draws.marginal:
        members = members + spread[:, None] * even_normals(draws.members)
    return Scores(members, ahead[:, 0], spread), {
        "scores": last[:-1],
        "known": float(last[-1]),
        "width": float(widths[-1]),
    }


@kernel
def _carry(kept: Array, last: Array, shocks: Array, observed: Array, horizon: int) -> Array:
    """Each run's score at each step, updating `last`. A final column follows a score of 1 from each observation."""
    steps, runs = len(kept), len(last) - 1
    ahead = np.empty((steps, runs + 1))
    for t in range(steps):
        share = 1.0
        for later in range(t, min(t + horizon, steps)):
            share *= kept[later]
            if t == 0 or later == t + horizon - 1:
                for run in range(runs + 1):
                    ahead[later, run] = share * last[run]
        for run in range(runs + 1):
            last[run] *= kept[t]
        for member in range(shocks.shape[1]):
            last[1 + member] += np.sqrt(1 - kept[t] ** 2) * shocks[t, member]
            ahead[t, 1 + member] = last[1 + member]
        if not np.isnan(observed[t, 0]):
            for run in range(runs):
                last[run] = observed[t, run]
            last[runs] = 1.0
    return ahead
