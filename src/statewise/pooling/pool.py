"""A catchment's models joined into one, with errors learnt from steps that they were not fitted on."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from statewise.evaluation import Draws, Memory, Prediction, Rows, Summary
from statewise.evaluation.errors import ErrorModel
from statewise.pooling.average import Average


@dataclass(frozen=True, repr=False, eq=False)
class Pool(Average):
    kind: ClassVar[str] = "pool"

    errors: ErrorModel

    def summary(self) -> Summary:
        return Summary("Pool of models", {"errors": self.errors.describe()}, {"Members": self.contributions})

    def begin(self, draws: Draws) -> Memory:
        return {"members": super().begin(Draws() if draws.noise else draws), "errors": self.errors.persistence.start(draws)}

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        mixed, held = super().predict(memory["members"], rows.free(), Draws() if draws.noise else draws)
        runs = np.repeat(mixed.mean[:, None], draws.members + 1, axis=1)
        mean, members, errors = self.errors.add(memory["errors"], runs, rows, rows.observed.get("flow"), draws)
        return Prediction(mean, members if draws.noise else mixed.members, mixed.outside), {"members": held, "errors": errors}
