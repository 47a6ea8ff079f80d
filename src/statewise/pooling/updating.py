"""Correcting a simulated flow by its latest error, whose persistence depends on the state of the river.

An error made on a rising limb is soon gone, and one made in a recession lasts. So the correction is a regression on the
last error, with coefficients that follow the level and the shape of the simulated hydrograph. Once the level is known,
the members that best follow its changes deserve more weight, so their departures from the pool are terms too.

`runs` are laid out as series by step: the pool's free run, and then each member's.
"""

from dataclasses import dataclass

import numpy as np

from statewise.compute import Array
from statewise.evaluation import Memory

_LOW = 0.1  # of the mean flow: keeps ratios finite in a dry river
_RIDGE = 0.15
_WEIGHTING = 0.6


@dataclass(frozen=True)
class Updater:
    """One regression for each of several leads, and straight lines between them."""

    typical: float
    """The mean flow."""
    leads: Array
    coefficients: Array
    """Lead by term. Those of the last lead leave the correction to the error model."""

    @classmethod
    def fit(cls, observed: Array, runs: Array, corrections: dict[int, Array]) -> "Updater":
        """`corrections` holds, for each lead, what the error model alone would add to the simulation."""
        typical = float(np.nanmean(observed)) or 1.0
        errors, runs, fitted = (observed - runs[0]) / typical, runs / typical, []
        for lead, correction in corrections.items():
            origins, _ = _origins(cls.start(len(runs) - 1), errors, runs, lead)
            used = np.isfinite(errors) & (origins[0] == lead)
            weights = (np.maximum(runs[0], origins[1] + origins[4]) + 3 * _LOW)[used] ** -_WEIGHTING
            terms, target = _terms(origins, runs, correction / typical)[:, used] * weights, errors[used] * weights
            # The prior gives half the say to the error model, and half to a plain autoregression.
            memory = np.clip(terms[1] @ target / (terms[1] @ terms[1] + 1e-300), 0, 1)
            prior = np.r_[1 - memory / 2, memory / 2, np.zeros(len(terms) - 2)]
            left = target - prior @ terms
            ridge = (_RIDGE * left @ left + 1e-12) * np.eye(len(terms))
            fitted.append(prior + np.linalg.solve(terms @ terms.T + ridge, terms @ left))
        leads = np.array([*corrections, 2 * max(corrections)])
        return cls(typical, leads, np.array([*fitted, np.eye(len(fitted[0]))[0]]))

    @staticmethod
    def start(members: int) -> Memory:
        return {"origin": np.r_[np.inf, np.zeros(4 + members)], "last": np.full(2, np.nan)}

    def correct(
        self, memory: Memory, observed: Array, runs: Array, correction: Array, horizon: int
    ) -> tuple[Array, Memory]:
        """What to add to the simulation at each step, knowing the flow up to `horizon` steps before."""
        runs = runs / self.typical
        origins, memory = _origins(memory, observed / self.typical - runs[0], runs, horizon)
        coefficients = np.array([np.interp(origins[0], self.leads, column) for column in self.coefficients.T])
        return self.typical * np.sum(coefficients * _terms(origins, runs, correction / self.typical), axis=0), memory


def _origins(memory: Memory, errors: Array, runs: Array, horizon: int) -> tuple[Array, Memory]:
    """For each step, the last observed one that it may know: its age, error, change of error, rise and runs."""
    (last_error, last_flow), flow = memory["last"], runs[0]
    steps, seen = np.arange(len(flow) + 1), np.flatnonzero(np.isfinite(errors))
    changes = np.nan_to_num(
        [np.diff(errors, prepend=last_error), np.diff(np.log(flow + _LOW), prepend=np.log(last_flow + _LOW))]
    )
    known = np.column_stack([memory["origin"], np.array([-steps[:-1], errors, *changes, *runs])[:, seen]])
    origins = known[:, np.searchsorted(seen, np.r_[steps[:-1] - horizon, len(flow)], side="right")]
    origins[0] += steps
    return origins[:, :-1], {"origin": origins[:, -1].copy(), "last": np.array([errors[-1], flow[-1]])}


def _terms(origins: Array, runs: Array, correction: Array) -> Array:
    (_, error, change, rise, then), flow = origins[:5], runs[0]
    growth = np.tanh(np.log((flow + _LOW) / (then + _LOW)))
    states = (growth.clip(0), growth.clip(max=0), np.tanh(rise.clip(0)), np.tanh(np.log(then + _LOW) / 3))
    in_proportion = (flow + _LOW) * np.tanh(np.log1p(error / (then + _LOW)))
    of_error = [correction, error, change, in_proportion - error, *(error * state for state in states)]
    return np.array(
        [*of_error, (flow - then).clip(0), (flow - then).clip(max=0), *runs[1:] - flow, *origins[5:] - then]
    )
