"""A catchment's models joined into one, with errors learnt from steps that they were not fitted on."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Draws, Fit, Memory, Prediction, Rows, Summary
from statewise.evaluation.errors import BoxCox, ErrorModel
from statewise.evaluation.guard import Guard
from statewise.pooling.average import Average
from statewise.pooling.stacking import contributions, shrunk
from statewise.pooling.updating import Updater

_WIDENING = 1.07  # the blocks helped to choose the members' structure, and new years bring errors of new kinds
_ORDERS = ((1, 0), (2, 1))
_LONGEST_LEAD_DAYS = 8


@dataclass(frozen=True, repr=False, eq=False)
class Pool(Average):
    """The weighted mean of its members' free runs, with one model of errors around it.

    With `noise=False` each trace follows one member, so the band shows how far the models and their parameters differ.
    """

    kind: ClassVar[str] = "pool"

    errors: ErrorModel
    updater: Updater
    guard: Guard | None = None

    @classmethod
    def fit(cls, members: dict[str, Fit], observed: Array, unseen: Array, prior: Array) -> "Pool":
        """Stack members on their free runs over steps that they had not seen, which are laid out as member by step."""
        typical, days = np.nanmean(observed), next(iter(members.values())).signature.days
        emphasis = (np.median(unseen, axis=0) + 0.3 * typical + 1e-300) ** -0.35  # or one flood would decide
        weights = shrunk(observed * emphasis, unseen * emphasis, prior)
        simulated, transform = np.nan_to_num(weights @ unseen), BoxCox(0.5, 0.02 * typical, 0.0)
        errors = ErrorModel.fit(observed, simulated, orders=_ORDERS, transform=transform, gaussian=False)
        errors = replace(errors, log_scales=errors.log_scales + np.log(_WIDENING))

        def correction(lead: int) -> Array:
            rows = Rows(pd.RangeIndex(len(observed)), {}, np.isnan(observed), horizon=lead)
            memory = errors.persistence.start(draws := Draws(marginal=True))
            return errors.add(memory, simulated[:, None], rows, observed, draws)[0] - simulated

        leads = np.unique(np.geomspace(1, max(_LONGEST_LEAD_DAYS / days, 1), 7).round().astype(int)).tolist()
        runs = _with_members(simulated, np.nan_to_num(unseen), weights)
        updater = Updater.fit(observed, runs, {lead: correction(lead) for lead in leads})
        return cls(members, contributions(list(members), observed, unseen, weights), errors, updater)

    def summary(self) -> Summary:
        note = "NSE is on steps that the member was not fitted on. NSE added is what the pool loses without it."
        return Summary("Pool of models", {"errors": self.errors.describe()}, {"Members": self.contributions}, (note,))

    def begin(self, draws: Draws) -> Memory:
        own = Draws() if draws.noise else draws
        return {
            "members": super().begin(own),
            "guard": self.guard and self.guard.start(1 + own.members),
            "errors": self.errors.persistence.start(draws),
            "updater": self.updater.start(len(self.members)),
        }

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        memory, observed = dict(memory), rows.observed.get("flow")
        runs, means, outside = self._runs(memory, rows.free(), Draws() if draws.noise else draws)
        simulated = runs[:, 0]
        mean, members, memory["errors"] = self.errors.add(memory["errors"], runs, rows, observed, draws)
        seen = np.full(len(rows), np.nan) if observed is None else observed
        change, memory["updater"] = self.updater.correct(
            memory["updater"],
            seen,
            _with_members(simulated, means, self.weights.to_numpy()),
            mean - simulated,
            rows.horizon,
        )
        if change.any():
            shift, before = self.errors.transform.shift, mean if draws.noise else simulated
            mean = np.maximum(simulated + change, 0)
            members = members * ((mean + shift) / (before + shift))[:, None]
        return Prediction(mean, members, outside), memory

    def _runs(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Array, Array, Array]:
        """The pooled run and its traces as step by run, the members' runs, and what is outside. It updates `memory`."""
        if self.guard:
            rows, memory["guard"] = self.guard.trim(memory["guard"], rows)
        parts, memory["members"] = self._each(memory["members"], rows, draws)
        mixed = self._mixed(parts)
        runs = np.column_stack([mixed.mean, mixed.members])
        if self.guard:
            runs, memory["guard"] = self.guard.recede(memory["guard"], rows, runs)
        return runs, np.array([part.mean for part in parts]), mixed.outside


def _with_members(pooled: Array, members: Array, weights: Array) -> Array:
    """The runs that the updater reads. A member that has lost its weight has no say in forecasts either."""
    return np.vstack([pooled, np.where(weights[:, None] > 0, members, pooled)])
