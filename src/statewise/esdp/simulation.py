"""Monte Carlo runs of fitted equations: draws of their parameters, with errors inside them or added to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statewise.compute import Array, serial_blas
from statewise.esdp.dynamics import Dynamics, Outlook, Stage
from statewise.esdp.equation import Equation
from statewise.evaluation import Draws, Memory, Prediction, Rows, Signature
from statewise.evaluation.guard import Guard
from statewise.exceptions import StatewiseError

_DISTINCT_DRAWS = 32  # with errors on top, more sets of parameters than this change no band
_WILDEST_DRAW = 4  # times the estimate's flow
_MAX_LEADS = 100_000_000  # steps times horizon
_NUDGE = 0.05  # of a draw
_PARAMETERS, _NEWS = 1, 2  # streams of draws


class Simulator:
    """`begin` and `predict` for one output of a system of equations."""

    def __init__(self, equations: Sequence[Equation], signature: Signature, guard: Guard | None) -> None:
        self.equations, self.guard, self.output = equations, guard, signature.output
        self.number = [equation.formula.output for equation in equations].index(self.output)
        self.equation, self.dynamics = equations[self.number], Dynamics(equations, signature.step)
        self._drawn: dict[tuple[int, int], Array] = {}

    def begin(self, draws: Draws) -> Memory:
        feeds_back, runs = self.equation.noise_feeds_back, 1 + self._distinct(draws)
        return {
            "tape": self.dynamics.program.start(),
            "runs": self.dynamics.at_rest(runs),
            "filter": self.dynamics.at_rest(int(feeds_back)),
            "errors": [
                equation.errors.persistence.start(_paths(draws, number) if feeds_back else draws)
                for number, equation in enumerate(self.equations)
            ],
            "guard": self.guard.start(runs) if self.guard else None,
        }

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        memory = dict(memory)
        if self.guard:
            rows, memory["guard"] = self.guard.trim(memory["guard"], rows)
        stage = self.dynamics.stage(rows, memory["tape"])
        run = self._with_noise_inside if self.equation.noise_feeds_back else self._with_noise_added
        mean, members = run(memory, stage, rows, draws)
        memory["tape"] = stage.tape[:, -self.dynamics.program.history :].copy()
        return Prediction(mean, members, self.dynamics.outside(stage)), memory

    def observed(self, rows: Rows) -> Array:
        """The outputs in their equations' terms, as step by equation, and NaN where they were not seen."""
        if not rows.observed:
            return np.full((len(rows), len(self.equations)), np.nan)
        return np.column_stack([one.forward(rows.observed[one.formula.output]) for one in self.equations])

    def filled(self, rows: Rows) -> Array:
        """As `observed`, with the run's own outputs where none was seen."""
        stage = self.dynamics.stage(rows)
        self.dynamics.run(stage, self._tables(Draws()), self.dynamics.at_rest(1), self.observed(rows))
        return stage.tape[: len(self.equations), -len(rows) :].T

    def _with_noise_added(self, memory: Memory, stage: Stage, rows: Rows, draws: Draws) -> tuple[Array, Array]:
        equation, observed = self.equation, self.observed(rows if rows.initial else rows.free())
        results, memory["runs"] = self.dynamics.run(stage, self._tables(draws), memory["runs"], observed)
        # The covariance holds for the linearised run, and a whole draw from it can be unstable. So each run takes a
        # small part of its draw, and its departure is scaled up.
        results[1:] = results[0] + (results[1:] - results[0]) / _NUDGE
        results[1:] = results[1:].clip(*self.dynamics.fenced(stage, results[0]).fence)
        runs = self._floored(equation.back(results[:, :, 0].T))
        if self.guard:
            runs = np.minimum(runs, _WILDEST_DRAW * runs[:, :1] + equation.errors.transform.shift)
            runs, memory["guard"] = self.guard.recede(memory["guard"], rows, runs)
        runs = runs[:, np.append(0, 1 + np.arange(draws.members) % max(self._distinct(draws), 1))]
        seen = rows.observed.get(self.output)
        mean, members, errors = equation.errors.add(memory["errors"][0], runs, rows, seen, draws)
        memory["errors"] = [errors]
        return mean + (equation.smearing - 1) * runs[:, 0], members

    def _with_noise_inside(self, memory: Memory, stage: Stage, rows: Rows, draws: Draws) -> tuple[Array, Array]:
        dynamics, tables, observed, before = self.dynamics, self._tables(draws), self.observed(rows), memory["errors"]
        one_step, memory["filter"] = dynamics.run(stage, tables[:1], memory["filter"], observed)
        shocks, filtered, memory["errors"] = np.zeros((len(tables), *observed.shape)), [], []
        for number, (equation, last) in enumerate(zip(self.equations, before, strict=True)):
            predicted = one_step[0, :, number]
            level = equation.level(predicted, stage.tape[number, -len(rows) - 1 : -1])
            scores = equation.errors.scores(observed[:, number] - predicted + level, level)
            process, paths = equation.errors.persistence, _paths(draws, number)
            errors, latest = process.advance(last, paths, rows.position, len(rows), scores)
            shocks[:, :, number] = errors.expected
            shocks[1 : 1 + paths.members, :, number] = errors.members.T
            filtered.append(np.concatenate([last["state"][:1], errors.filtered[:-1]]))
            memory["errors"].append(latest)
        fenced = dynamics.fenced(stage, one_step[0])
        if rows.horizon == 1:
            results, memory["runs"] = dynamics.run(fenced, tables, memory["runs"], observed, shocks)
        else:
            results, memory["runs"], onward = np.empty(shocks.shape), memory["runs"].copy(), stage
            outlook, news = self._outlook(filtered, min(rows.horizon, len(rows))), np.zeros(shocks.shape)
            for number in range(len(self.equations) * draws.noise):
                news[1:, :, number] = _paths(draws, number).normal(_NEWS, rows.position, len(rows)).T
            for run in range(len(tables)):
                own = slice(run, run + 1)
                memory["runs"][own] = dynamics.run(fenced, tables[own], memory["runs"][own], observed, shocks[own])[1]
                results[run] = dynamics.ahead(onward, tables[run], outlook, news[run])
                if run == 0:  # the central run stays on the stage, and the rest are fenced by what it knew
                    fenced = fenced.copy()
                    onward = dynamics.fenced(fenced, results[0])
        runs = results[:, :, self.number].T
        mean, members = self.equation.back(runs[:, 0]), self.equation.back(runs[:, 1:])
        if self.equation.log:
            informed = rows.observed and draws.members and draws.noise
            mean = mean * (np.exp(runs[:, 1:].var(axis=1).clip(max=10) / 2) if informed else self.equation.smearing)
        return self._floored(mean), self._floored(members)

    def _outlook(self, filtered: Sequence[Array], horizon: int) -> Outlook:
        if len(filtered[0]) * horizon > _MAX_LEADS:
            raise StatewiseError(
                f"A forecast's rows times its horizon may be at most {_MAX_LEADS:,}. So far ahead, use simulate."
            )
        processes = [equation.errors.persistence for equation in self.equations]
        expected = [states @ process.leads(horizon).T for process, states in zip(processes, filtered, strict=True)]
        weights = np.zeros((2, len(processes), max(len(process.system[1]) for process in processes)))
        for (transition, loading, _), ar, ma in zip((process.system for process in processes), *weights, strict=True):
            ar[: len(loading)], ma[: len(loading)] = transition[:, 0], loading
        return Outlook(np.stack(expected, axis=2), *weights)

    def _distinct(self, draws: Draws) -> int:
        shared = draws.noise and not self.equation.noise_feeds_back
        return min(draws.members, _DISTINCT_DRAWS) if shared else draws.members

    def _tables(self, draws: Draws) -> Array:
        """Tables for the estimate and then for each draw of the parameters, in pairs on opposite sides of it."""
        key = (draws.seed, count := self._distinct(draws))
        tables = self._drawn.get(key)
        if tables is None:
            coefficients, share = [], 1.0 if self.equation.noise_feeds_back else _NUDGE
            with serial_blas():
                for number, equation in enumerate(self.equations):
                    normals = draws.part(number, (count + 1) // 2).normal(_PARAMETERS, 0, len(equation.covariance))
                    offsets = share * (_root(equation.covariance) @ normals if count else normals).T
                    pairs = np.stack([offsets, -offsets], axis=1).reshape(-1, len(normals))[:count]
                    coefficients.append(equation.coefficients + np.concatenate([np.zeros((1, len(normals))), pairs]))
                tables = self.dynamics.tables(coefficients)
            if len(self._drawn) > 3:
                self._drawn.clear()
            self._drawn[key] = tables
        return tables

    def _floored(self, values: Array) -> Array:
        return np.maximum(values, 0) if self.output == "flow" else values


def _paths(draws: Draws, equation: int) -> Draws:
    """Errors that pass through the dynamics must be drawn as paths."""
    return replace(draws.part(equation, draws.members * draws.noise), marginal=False)


def _root(covariance: Array) -> Array:
    """A lower factor that exists even when rounding has left the covariance slightly indefinite."""
    spread = np.sqrt(np.diag(covariance).clip(1e-300))
    correlation = covariance / np.outer(spread, spread)
    try:
        return spread[:, None] * np.linalg.cholesky(correlation + 1e-12 * np.eye(len(spread)))
    except np.linalg.LinAlgError:
        variances, directions = np.linalg.eigh(correlation)
        return spread[:, None] * directions * np.sqrt(variances.clip(0))
