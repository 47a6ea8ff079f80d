"""All that drives a mixture from outside: the record, its predictors, and the flows of fitted models."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Draws, Fit, Memory, Rows
from statewise.hme.predictors import MODELLED
from statewise.states import Program, parse


class Driven(NamedTuple):
    """The arguments of `Layout.forcing`."""

    columns: dict[str, Array]
    predictors: dict[str, Array]
    fitted: list[Array]


def program_of(predictors: Sequence[str], step: pd.Timedelta | None) -> Program:
    """The predictors that the state language works out. A record without dates counts as daily."""
    return Program([parse(name) for name in predictors if name not in MODELLED], step or pd.Timedelta(days=1))


class Drivers:
    """`fits` are the experts that are fitted models. `guide` simulates the flow that predictors may read."""

    def __init__(
        self, predictors: Sequence[str], step: pd.Timedelta | None, fits: Sequence[Fit], guide: Fit | None
    ) -> None:
        self._names = [name for name in dict.fromkeys(predictors) if name not in MODELLED]
        self._program, self._guided = program_of(self._names, step), guide is not None
        self._fits = [*fits, *([] if guide is None else [guide])]

    def begin(self) -> Memory:
        return {"states": self._program.start(), "fits": [fit.begin(Draws()) for fit in self._fits]}

    def advance(self, memory: Memory, rows: Rows) -> tuple[Driven, Memory]:
        """Run freely over some rows."""
        runs = [fit.predict(held, rows.free(), Draws()) for fit, held in zip(self._fits, memory["fits"], strict=True)]
        flows, columns = [prediction.mean.clip(0) for prediction, _ in runs], dict(rows.columns)
        if self._guided:
            columns["flow"] = flows.pop()
        values, states = self._program.evaluate(columns, rows.index, memory["states"], rows.position)
        driven = Driven(columns, dict(zip(self._names, values, strict=True)), flows)
        return driven, {"states": states, "fits": [held for _, held in runs]}

    def over(self, rows: Rows) -> Driven:
        """Run over a whole record."""
        return self.advance(self.begin(), rows)[0]
