"""A fitted ESDP model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from statewise import storage
from statewise.compute import Array, serial_blas
from statewise.esdp import reading
from statewise.esdp.description import describe
from statewise.esdp.dynamics import Dynamics, Stage
from statewise.esdp.equation import Equation
from statewise.esdp.maps import ParameterMap
from statewise.evaluation import Data, Draws, Fit, Memory, Prediction, Rows, Signature, Summary, frames_of
from statewise.evaluation.guard import Guard
from statewise.evaluation.scores import scorecard
from statewise.states import Program
from statewise.storage import Tree

_DISTINCT_DRAWS = 32  # with errors on top, more sets of parameters than this change no band
_WILDEST_DRAW = 4  # times the estimate's flow: a draw of the parameters can be unstable where the estimate is not
_PARAMETERS = 1  # stream of draws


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
        dynamics, feeds_back = self._dynamics, self.equation.noise_feeds_back
        runs = 1 + self._distinct(draws)
        return {
            "tape": dynamics.program.start(),
            "runs": dynamics.at_rest(runs),
            "filter": dynamics.at_rest(int(feeds_back)),
            "errors": [
                equation.errors.persistence.start(self._paths(draws, number) if feeds_back else draws)
                for number, equation in enumerate(self.equations)
            ],
            "guard": self.guard.start(runs) if self.guard else None,
        }

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        memory = dict(memory)
        if self.guard:
            rows, memory["guard"] = self.guard.trim(memory["guard"], rows)
        stage = self._dynamics.stage(rows, memory["tape"])
        observed = np.full((len(rows), len(self.equations)), np.nan)
        if rows.observed and (rows.initial or self.equation.noise_feeds_back):
            observed = np.column_stack([one.forward(rows.observed[one.formula.output]) for one in self.equations])
        run = self._with_noise_inside if self.equation.noise_feeds_back else self._with_noise_added
        mean, members = run(memory, stage, rows, observed, draws)
        memory["tape"] = stage.tape[:, -self._dynamics.program.history :].copy()
        return Prediction(mean, members, self._dynamics.outside(stage)), memory

    def _with_noise_added(
        self, memory: Memory, stage: Stage, rows: Rows, observed: Array, draws: Draws
    ) -> tuple[Array, Array]:
        equation = self.equation
        results, memory["runs"] = self._dynamics.run(stage, self._tables(draws), memory["runs"], observed)
        runs = self._floored(equation.back(results[:, :, 0].T))
        if self.guard:
            runs = np.minimum(runs, _WILDEST_DRAW * runs[:, :1] + equation.errors.transform.shift)
            runs, memory["guard"] = self.guard.recede(memory["guard"], rows, runs)
        runs = runs[:, np.r_[0, 1 + np.arange(draws.members) % max(self._distinct(draws), 1)]]
        seen = rows.observed.get(self.signature.output)
        mean, members, errors = equation.errors.add(memory["errors"][0], runs, rows, seen, draws)
        memory["errors"] = [errors]
        return mean + (equation.smearing - 1) * runs[:, 0], members

    def _with_noise_inside(
        self, memory: Memory, stage: Stage, rows: Rows, observed: Array, draws: Draws
    ) -> tuple[Array, Array]:
        dynamics, tables, before = self._dynamics, self._tables(draws), dict(memory)
        one_step, memory["filter"] = dynamics.run(stage, tables[:1], memory["filter"], observed)
        shocks, filtered, memory["errors"] = np.zeros((len(tables), *observed.shape)), [], []
        for number, (equation, last) in enumerate(zip(self.equations, before["errors"], strict=True)):
            scores = equation.errors.scores(observed[:, number], one_step[0, :, number])
            process, paths = equation.errors.persistence, self._paths(draws, number)
            errors, latest = process.advance(last, paths, rows.position, len(rows), scores)
            shocks[:, :, number] = errors.expected
            shocks[1 : 1 + paths.members, :, number] = errors.members.T
            filtered.append(np.concatenate([last["state"][:1], errors.filtered[:-1]]))
            memory["errors"].append(latest)
        if rows.horizon == 1:
            results, memory["runs"] = dynamics.run(stage, tables, memory["runs"], observed, shocks)
        else:
            results, memory["runs"] = np.empty(shocks.shape), memory["runs"].copy()
            expected, deviations = self._shocks_ahead(filtered, min(rows.horizon, len(rows)), draws)
            for run in reversed(range(len(tables))):
                own = slice(run, run + 1)
                memory["runs"][own] = dynamics.run(stage, tables[own], memory["runs"][own], observed, shocks[own])[1]
                results[run] = dynamics.ahead(stage, tables[run], expected, deviations[run])
        runs = results[:, :, self.outputs.index(self.signature.output)].T
        mean, members = self.equation.back(runs[:, 0]), self.equation.back(runs[:, 1:])
        if self.equation.log:
            informed = rows.observed and draws.members and draws.noise
            mean = mean * (np.exp(runs[:, 1:].var(axis=1).clip(max=10) / 2) if informed else self.equation.smearing)
        return self._floored(mean), self._floored(members)

    def _shocks_ahead(self, filtered: Sequence[Array], horizon: int, draws: Draws) -> tuple[Array, Array]:
        """The shocks that each origin expects at each lead, and each run's own departures from them."""
        expected, deviations = [], np.zeros((1 + draws.members, horizon, len(self.equations)))
        for number, (equation, states) in enumerate(zip(self.equations, filtered, strict=True)):
            process, paths = equation.errors.persistence, self._paths(draws, number)
            expected.append(states @ process.leads(horizon).T)
            if paths.members > 1:
                known = {name: np.zeros_like(part) for name, part in process.start(paths).items()}
                errors = process.advance(known, paths, 0, horizon)[0]
                # The same few draws serve every origin, so their sampling error would never average out.
                centred = errors.members.T - errors.members.mean(axis=1)
                deviations[1:, :, number] = centred / centred.std(axis=0) * errors.spread
        return np.stack(expected, axis=2), deviations

    @cached_property
    def _dynamics(self) -> Dynamics:
        return Dynamics(self.equations, self.signature.step)

    @cached_property
    def _drawn(self) -> dict[tuple[int, int], Array]:
        return {}

    def _distinct(self, draws: Draws) -> int:
        shared = draws.noise and not self.equation.noise_feeds_back
        return min(draws.members, _DISTINCT_DRAWS) if shared else draws.members

    @staticmethod
    def _paths(draws: Draws, equation: int) -> Draws:
        """Errors that pass through the dynamics must be drawn as paths."""
        return replace(draws.part(equation, draws.members * draws.noise), marginal=False)

    def _tables(self, draws: Draws) -> Array:
        """Tables for the estimate and then for each draw of the parameters, in pairs on opposite sides of it."""
        key = (draws.seed, count := self._distinct(draws))
        tables = self._drawn.get(key)
        if tables is None:
            coefficients = []
            with serial_blas():
                for number, equation in enumerate(self.equations):
                    normals = draws.part(number, (count + 1) // 2).normal(_PARAMETERS, 0, len(equation.covariance))
                    offsets = (_root(equation.covariance) @ normals if count else normals).T
                    pairs = np.stack([offsets, -offsets], axis=1).reshape(-1, len(normals))[:count]
                    coefficients.append(equation.coefficients + np.concatenate([np.zeros((1, len(normals))), pairs]))
                tables = self._dynamics.tables(coefficients)
            if len(self._drawn) > 3:
                self._drawn.clear()
            self._drawn[key] = tables
        return tables

    def _floored(self, values: Array) -> Array:
        return np.maximum(values, 0) if self.signature.output == "flow" else values

    def _reader(self, read: Callable[..., Array]) -> Callable[[dict[str, Array], int], dict[str, Array]]:
        return lambda states, steps: {
            regressor: np.broadcast_to(read(self.maps[regressor], *(states[name] for name in names)), steps)
            for regressor, names in self.structure.items()
        }

    def _by_step(self, data: Data, columns: Callable[[dict[str, Array], int], dict[str, Array]]) -> Any:
        states, tables = self.equation.formula.states, []
        program = Program(states, self.signature.step, self.outputs)
        for frame in frames_of(data):
            rows = self.rows(frame, observed=set(self.outputs) <= set(self.table(frame)[0].columns))
            outputs = np.full((len(rows), len(self.equations)), np.nan)
            if rows.observed:
                outputs = np.column_stack([one.forward(rows.observed[one.formula.output]) for one in self.equations])
            if np.isnan(outputs).any():  # the run's own output stands in where none was seen
                stage = self._dynamics.stage(rows)
                self._dynamics.run(stage, self._tables(Draws()), self._dynamics.at_rest(1), outputs)
                outputs = stage.tape[: len(self.equations), -len(rows) :].T
            values = program.evaluate({**rows.columns, **dict(zip(self.outputs, outputs.T, strict=True))}, rows.index)[
                0
            ]
            table = pd.DataFrame(columns(dict(zip(map(str, states), values, strict=True)), len(rows)), rows.index)
            tables.append(table.reindex(frame.index) if frame.index.isin(rows.index).all() else table)
        return tables[0] if isinstance(data, pd.DataFrame) else tables


def in_sample_scores(observed: Array, fitted: Array) -> dict[str, float]:
    """The scores that `ESDPFit.in_sample` holds, from series that are NaN where nothing was fitted."""
    card = scorecard(np.where(np.isfinite(fitted), observed, np.nan), fitted)
    return {name: card[name] for name in ("nse", "kge", "steps")}


def _root(covariance: Array) -> Array:
    """A lower factor that exists even when rounding has left the covariance slightly indefinite."""
    spread = np.sqrt(np.diag(covariance).clip(1e-300))
    correlation = covariance / np.outer(spread, spread)
    try:
        return spread[:, None] * np.linalg.cholesky(correlation + 1e-12 * np.eye(len(spread)))
    except np.linalg.LinAlgError:
        variances, directions = np.linalg.eigh(correlation)
        return spread[:, None] * directions * np.sqrt(variances.clip(0))
