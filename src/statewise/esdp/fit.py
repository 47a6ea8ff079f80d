"""A fitted ESDP model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from statewise import storage
from statewise.compute import Array
from statewise.esdp import reading
from statewise.esdp.description import describe
from statewise.esdp.equation import Equation
from statewise.esdp.maps import ParameterMap
from statewise.esdp.simulation import Simulator
from statewise.evaluation import Data, Draws, Fit, Memory, Prediction, Rows, Signature, Summary, frames_of
from statewise.evaluation.guard import Guard
from statewise.evaluation.rows import on_index
from statewise.evaluation.scores import kge, nse
from statewise.states import Program
from statewise.storage import Tree


@dataclass(frozen=True, repr=False, eq=False)
class ESDPFit(Fit):
    """An ARX model whose parameters are functions of states."""

    kind: ClassVar[str] = "esdp"

    signature: Signature
    equations: tuple[Equation, ...]
    """More than one where outputs drive each other."""
    linear: tuple[Equation, ...] = ()
    """The same regressors with constant parameters, as a baseline."""
    in_sample: dict[str, float] | None = None
    """Scores of the one-step fit to the training record."""
    guard: Guard | None = None
    sample: dict[str, Array] | None = None
    """For the mechanistic reading of a model with stores: its series at some of the fitted steps."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(equation.formula.output for equation in self.equations)

    @property
    def equation(self) -> Equation:
        """The equation of this fit's output."""
        return self.equations[self.outputs.index(self.signature.output)]

    @property
    def formula(self) -> str:
        return str(self.equation.formula)

    @property
    def structure(self) -> dict[str, tuple[str, ...]]:
        """The states that drive each regressor's parameter."""
        return self.equation.formula.structure

    @property
    def maps(self) -> dict[str, ParameterMap]:
        """Each regressor's parameter, as a function of its states."""
        return dict(zip(self.structure, self.equation.maps, strict=True))

    @property
    def where(self) -> dict[str, str]:
        """The definitions of the named expressions in the formula."""
        formula = self.equation.formula
        parts = [part for expression in (*formula.regressors, *formula.states) for part in expression.walk()]
        return {str(part): str(part.arguments[0]) for part in parts if part.kind == "named"}

    @property
    def refined(self) -> bool:
        """Whether the parameters minimise the error of the free run, and not that of one step."""
        return not self.equation.noise_feeds_back

    def states(self, data: Data) -> Any:
        """Each state at each step. Those built from the output use the observed one, or a free run if it is absent."""
        return self._by_step(data, lambda states, steps: states)

    def parameters(self, data: Data) -> Any:
        """Each regressor's parameter at each step of any record."""
        return self._by_step(data, self._reader(ParameterMap.__call__))

    def standard_errors(self, data: Data) -> Any:
        """The standard errors of `parameters`."""
        return self._by_step(data, self._reader(ParameterMap.standard_error))

    def mechanism(self, data: Data) -> Any:
        """Time constants, gains and shares at each step of any record. NaN marks what is undefined."""
        return reading.mechanism(self, data)

    def mechanism_by_state(self, state: str) -> pd.DataFrame:
        """As `mechanism`, along one state."""
        return reading.mechanism_by_state(self, state)

    def delay(self) -> dict[str, pd.DataFrame]:
        """For each input whose delay depends on a state, the delay along that state."""
        return reading.delay(self)

    def summary(self) -> Summary:
        return describe(self)

    def baselines(self) -> dict[str, Fit]:
        return {"linear ARX": ESDPFit(self.signature, self.linear)} if self.linear else {}

    def score(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        table = super().score(*arguments, **options)
        if self.in_sample is None:
            return table
        fitted = pd.DataFrame([self.in_sample], ["in-sample fit"]).reindex(columns=table.columns)
        return pd.concat([fitted, table])

    def to_tree(self) -> Tree:
        return {"kind": self.kind, "fit": self}

    @classmethod
    def from_tree(cls, tree: Tree, revive: Callable[[Tree], Fit], experts: Sequence[Any]) -> Self:
        return storage.restore(cls, tree["fit"])

    def begin(self, draws: Draws) -> Memory:
        return self._simulator.begin(draws)

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        return self._simulator.predict(memory, rows, draws)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.equations, self.signature, self.guard)

    def _reader(self, read: Callable[..., Array]) -> Callable[[dict[str, Array], int], dict[str, Array]]:
        return lambda states, steps: {
            regressor: np.broadcast_to(read(self.maps[regressor], *(states[name] for name in names)), steps)
            for regressor, names in self.structure.items()
        }

    def _by_step(self, data: Data, columns: Callable[[dict[str, Array], int], dict[str, Array]]) -> Any:
        states, tables = self.equation.formula.states, []
        program = Program(states, self.signature.step, self.outputs)
        fed_back = any(state.lags_of(self.outputs) for state in states)
        for frame in frames_of(data):
            if fed_back:
                rows = self.rows(frame, observed=set(self.outputs) <= set(self.table(frame)[0].columns))
                outputs = self._simulator.filled(rows)
            else:  # no run is needed, and so no column but those of the states
                rows = replace(self, signature=self.signature.reading(program.columns)).rows(frame)
                outputs = self._simulator.observed(rows)
            series = {**rows.columns, **dict(zip(self.outputs, outputs.T, strict=True))}
            values = program.evaluate(series, rows.index)[0]
            table = pd.DataFrame(columns(dict(zip(map(str, states), values, strict=True)), len(rows)), rows.index)
            tables.append(on_index(table, frame.index))
        return tables[0] if isinstance(data, pd.DataFrame) else tables


def in_sample_scores(observed: Array, fitted: Array) -> dict[str, float]:
    """The scores that `ESDPFit.in_sample` holds, from series that are NaN where nothing was fitted."""
    seen = np.isfinite(fitted) & np.isfinite(observed)
    observed, fitted = observed[seen], fitted[seen]
    return {"nse": nse(observed, fitted), "kge": kge(observed, fitted), "steps": len(fitted)}
