"""An average that a member which goes astray cannot drag with it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from statewise.evaluation import Draws, Memory, Prediction, Rows, Summary
from statewise.pooling.average import Average


@dataclass(frozen=True, repr=False, eq=False)
class Committee(Average):
    """At each step, a member outside the middle half of them all is drawn in to its edge before they are averaged.

    A nonlinear model can run away on inputs unlike those it was fitted on, and different models seldom do so together.
    """

    kind: ClassVar[str] = "committee"

    def summary(self) -> Summary:
        return replace(super().summary(), title="Committee of models")

    def _each(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[list[Prediction], Memory]:
        parts, memory = super()._each(memory, rows, draws)
        ordered, astray = np.sort([part.mean for part in parts], axis=0), (len(parts) + 1) // 4
        held = []
        for part in parts:
            mean = part.mean.clip(ordered[astray], ordered[-1 - astray])
            # A trace moves with its mean, but never beyond the traces of the members that stayed.
            held.append(Prediction(mean, part.members + (mean - part.mean)[:, None], part.outside))
        traces = [
            np.where((new.mean == old.mean)[:, None], old.members, np.nan) for new, old in zip(held, parts, strict=True)
        ]
        known = np.hstack([*traces, ordered[astray, :, None], ordered[-1 - astray, :, None]])
        low, high = np.nanmin(known, axis=1, keepdims=True), np.nanmax(known, axis=1, keepdims=True)
        return [part._replace(members=part.members.clip(low, high)) for part in held], memory
