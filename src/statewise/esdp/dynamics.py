"""Running equations through time. States that are built from an output are rebuilt from the run's own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from statewise.compute import Array, in_parallel, kernel, threads
from statewise.esdp.basis import Packed, locate
from statewise.esdp.equation import Equation
from statewise.evaluation import Rows
from statewise.states import Program
from statewise.states.interpreter import execute

_WORTH_A_THREAD = 200_000  # terms evaluated
_MARGIN = 0.4  # of the range


class Model(NamedTuple):
    """Equations as arrays, for one cached kernel to interpret."""

    terms: Array
    """Equation, the regressor's row and lag, where its table begins, how many axes it has, and those axes."""
    axes: Array
    """The state's row and lag, whether it depends on an output, and the number of B-splines."""
    edges: Array
    polynomials: Array
    cells: Array
    code: Array
    constants: Array
    knots: Array
    log_scales: Array
    hindsights: Array
    history: int


class Stage(NamedTuple):
    """A tape, with the B-splines of each state at each step. Those of forced states are found once for all runs."""

    tape: Array
    firsts: Array
    weights: Array
    origin: int
    fence: Array
    """The least and the most that a run may reach, as (low, high) by step by equation."""

    def copy(self) -> "Stage":
        return Stage(self.tape.copy(), self.firsts.copy(), self.weights.copy(), self.origin, self.fence)


class Outlook(NamedTuple):
    """The standardised errors that follow each origin of a forecast."""

    expected: Array
    """From what was observed, as origin by lead by equation."""
    ar: Array
    ma: Array
    """With `ar`, the filter that carries later shocks on, as equation by lag. Its lags begin at 0, and ar's at 1."""


class Dynamics:
    """Equations that may drive each other, compiled for one time step."""

    def __init__(self, equations: Sequence[Equation], step: pd.Timedelta | None) -> None:
        self.equations, self._limits = equations, np.array([equation.limit for equation in equations])
        self._rests = np.array([[equation.rest] for equation in equations])
        pairs = [
            (number, term, parameter)
            for number, equation in enumerate(equations)
            for term, parameter in zip(equation.formula.terms, equation.maps, strict=True)
        ]
        keys = [
            [(state, axis.knots.tobytes(), axis.reach) for state, axis in zip(term.states, parameter.axes, strict=True)]
            for _, term, parameter in pairs
        ]
        axes = dict(
            zip((key for own in keys for key in own), (axis for *_, map_ in pairs for axis in map_.axes), strict=True)
        )
        self._axes, places = list(axes.values()), {key: place for place, key in enumerate(axes)}
        self._splines = [parameter.splines() for *_, parameter in pairs]
        expressions = [*(key[0] for key in axes), *(term.regressor for _, term, _ in pairs)]
        self.program = program = Program(expressions, step, [equation.formula.output for equation in equations])
        terms, offset = np.zeros((len(pairs), 8), dtype=np.int64), 0
        for row, slot, own, (number, _, parameter) in zip(terms, program.slots[len(axes) :], keys, pairs, strict=True):
            row[: 5 + len(own)] = (number, *slot, offset, len(own), *(places[key] for key in own))
            offset += math.prod(len(axis.functions) for axis in parameter.axes)
        slots = program.slots[: len(axes)]
        sizes = np.array([len(axis.functions) for axis in self._axes], dtype=np.int64)
        longest = max(len(equation.errors.knots) for equation in equations)
        curves = [(equation.errors.knots, equation.errors.log_scales) for equation in equations]
        knots, log_scales = (
            np.array([part.take(range(longest), mode="clip") for part in parts]) for parts in zip(*curves, strict=True)
        )
        self.model = Model(
            terms,
            np.ascontiguousarray(np.column_stack([slots, np.isin(slots[:, 0], program.feedback_rows), sizes])),
            *Packed.of(self._axes)[:3],
            *program.feedback,
            knots,
            log_scales,
            np.array([float(equation.hindsight) for equation in equations]),
            program.history,
        )

    def tables(self, coefficients: Sequence[Array]) -> Array:
        """Each equation's coefficients, as draw by coefficient, turned into one flat table for each draw."""
        joined, tables, first = np.concatenate(coefficients, axis=1), [], 0
        for splines in self._splines:
            tables.append(joined[:, first : first + len(splines)] @ splines)
            first += len(splines)
        return np.concatenate(tables, axis=1)

    def at_rest(self, runs: int) -> Array:
        """The memory of `runs` runs before a record begins."""
        memory = np.zeros((runs, len(self.program.feedback_rows), self.program.history))
        memory[:, : len(self.equations)] = self._rests
        return memory

    def stage(self, rows: Rows, memory: Array | None = None) -> Stage:
        tape = self.program.tape(
            rows.columns, rows.index, self.program.start() if memory is None else memory, rows.position
        )
        firsts = np.zeros((len(self._axes), len(rows)), dtype=np.int64)
        fence = np.repeat([[-self._limits], [self._limits]], len(rows), axis=1)
        stage = Stage(tape, firsts, np.zeros((*firsts.shape, 4)), self.program.history - rows.position, fence)
        _locate_forced(self.model, stage)
        return stage

    def fenced(self, stage: Stage, central: Array) -> Stage:
        """The same stage, for runs that must stay near the fitted outputs, or near a central run that has left them.

        Errors and drawn parameters can throw a run where no data constrain the equation, never to return.
        """
        lowest, highest = np.array([one.span or (-one.limit, one.limit) for one in self.equations]).T
        low, high = np.minimum(central, lowest), np.maximum(central, highest)
        return stage._replace(fence=np.stack([low - _MARGIN * (high - low), high + _MARGIN * (high - low)]))

    def run(
        self, stage: Stage, tables: Array, memory: Array, observed: Array, shocks: Array | None = None
    ) -> tuple[Array, Array]:
        """One run for each table: predictions as run by step by equation, and the new memory.

        Where `observed` (step by equation) is not NaN, it replaces the run's own output after that is predicted.
        `shocks` are standardised errors that enter the equation. The first run is left on the stage's tape.
        """
        results, memory = np.empty((len(tables), *observed.shape)), memory.copy()
        quiet, history, kept = np.zeros((0, observed.shape[1])), self.program.history, self.program.feedback_rows

        def work(runs: Array) -> None:
            own = stage if runs[0] == 0 else stage.copy()
            for run in runs[::-1]:
                own.tape[kept, :history] = memory[run]
                noise = quiet if shocks is None else shocks[run]
                _steps(self.model, own, tables[run], 0, len(observed), observed, noise, results[run])
                memory[run] = own.tape[kept, -history:]

        shares = int(np.clip(results.size * len(self.model.terms) // _WORTH_A_THREAD, 1, min(threads(), len(tables))))
        in_parallel(work, np.array_split(np.arange(len(tables)), shares))
        return results, memory

    def ahead(self, stage: Stage, table: Array, outlook: Outlook, news: Array) -> Array:
        """After a run, predict each step again from what that run knew a fixed number of steps earlier.

        `news` (step by equation) holds the run's independent shocks, of which those after the origin count.
        """
        return _ahead(self.model, stage, table, outlook, news)

    def responses(self, stage: Stage, table: Array, lags: int) -> Array:
        """After a run, how each prediction responds to the output 1, 2, ... `lags` steps before it.

        Every `lags`-th output is nudged at once. The longer memory of a filter of the output is shared among the lags.
        """
        outputs, nudge = stage.tape[0, self.program.history :, None], 1e-9 * self._limits[0]
        own, steps = stage.copy(), np.arange(len(outputs))

        def predicted(observed: Array) -> Array:
            results = np.empty_like(observed)
            _steps(self.model, own, table, 0, len(steps), observed, np.zeros((0, 1)), results)
            return results[:, 0]

        responses, unnudged = np.zeros((len(steps), lags)), predicted(outputs.copy())
        for phase in range(lags):
            nudged = predicted(outputs + nudge * (steps[:, None] % lags == phase))
            responses[steps, (steps - phase - 1) % lags] = (nudged - unnudged) / nudge
        return responses

    def outside(self, stage: Stage) -> Array:
        """After a run, the steps at which a state lay beyond its fitted range, or the run was held at its limit."""
        beyond = np.any(np.abs(stage.tape[: len(self.equations), self.program.history :].T) >= self._limits, axis=1)
        for axis, values in zip(self._axes, self.program.read(stage.tape), strict=False):
            beyond |= axis.outside(values)
        return beyond


@kernel
def _locate_forced(model: Model, stage: Stage) -> None:
    for axis in range(len(model.axes)):
        states = stage.tape[model.axes[axis, 0], model.history - model.axes[axis, 1] :]
        edges, polynomials = model.edges[axis], model.polynomials[axis]
        for t in range(0 if model.axes[axis, 2] else stage.firsts.shape[1]):
            stage.firsts[axis, t] = locate(edges, polynomials, model.cells[axis], states[t], stage.weights[axis, t])


@kernel
def _steps(
    model: Model, stage: Stage, table: Array, first: int, last: int, observed: Array, shocks: Array, results: Array
) -> None:
    terms, axes, tape, firsts, weights = model.terms, model.axes, stage.tape, stage.firsts, stage.weights
    for t in range(first, last):
        now = model.history + t
        if len(model.code):
            execute(model.code, model.constants, tape, now, now + 1, stage.origin)
        for a in range(len(axes)):
            if axes[a, 2]:
                state = tape[axes[a, 0], now - axes[a, 1]]
                firsts[a, t] = locate(model.edges[a], model.polynomials[a], model.cells[a], state, weights[a, t])
        for equation in range(results.shape[1]):
            results[t, equation] = 0.0
        for term in range(len(terms)):
            regressor, at, count = tape[terms[term, 1], now - terms[term, 2]], terms[term, 3], terms[term, 4]
            if regressor == 0 or not np.isfinite(regressor):
                continue
            a, b, c = terms[term, 5], terms[term, 6], terms[term, 7]
            parameter = 0.0 if count else table[at]
            for i in range(4 if count else 0):
                along_a = firsts[a, t] + i
                outer = 0.0 if count > 1 else table[at + along_a]
                for j in range(4 if count > 1 else 0):
                    along_b = along_a * axes[b, 3] + firsts[b, t] + j
                    inner = 0.0 if count > 2 else table[at + along_b]
                    for k in range(4 if count > 2 else 0):
                        inner += weights[c, t, k] * table[at + along_b * axes[c, 3] + firsts[c, t] + k]
                    outer += weights[b, t, j] * inner
                parameter += weights[a, t, i] * outer
            results[t, terms[term, 0]] += parameter * regressor
        for equation in range(results.shape[1]):
            value = results[t, equation]
            if len(shocks) and shocks[t, equation] != 0:
                level = value + model.hindsights[equation] * (tape[equation, now - 1] - value)
                log_scale = model.log_scales[equation, 0]
                for k in range(1, model.knots.shape[1]):
                    low, high = model.knots[equation, k - 1], model.knots[equation, k]
                    if level > low and high > low:
                        rise = model.log_scales[equation, k] - model.log_scales[equation, k - 1]
                        log_scale += rise * min((level - low) / (high - low), 1.0)
                value += np.exp(log_scale) * shocks[t, equation]
            value = results[t, equation] = min(max(value, stage.fence[0, t, equation]), stage.fence[1, t, equation])
            tape[equation, now] = value if np.isnan(observed[t, equation]) else observed[t, equation]
        if len(model.code):  # again, for the filters that take in this step's output
            execute(model.code, model.constants, tape, now, now + 1, stage.origin)


@kernel
def _ahead(model: Model, stage: Stage, table: Array, outlook: Outlook, news: Array) -> Array:
    (steps, horizon, count), fresh = outlook.expected.shape, np.zeros(news.shape)
    results, scratch, shocks = np.empty((steps, count)), np.empty((steps, count)), np.empty((steps, count))
    unknown = np.full((steps, count), np.nan)
    # Last step first, so that each finds the tape before its origin as the run left it.
    for t in range(steps - 1, -1, -1):
        origin = max(t + 1 - horizon, 0)
        for lead in range(t + 1 - origin):
            for equation in range(count):
                now, total = origin + lead, 0.0
                for lag in range(min(outlook.ma.shape[1], lead + 1)):
                    total += outlook.ma[equation, lag] * news[now - lag, equation]
                    total += outlook.ar[equation, lag] * fresh[now - lag - 1, equation] if lag < lead else 0.0
                fresh[now, equation], shocks[now, equation] = total, outlook.expected[origin, lead, equation] + total
        _steps(model, stage, table, origin, t + 1, unknown, shocks, scratch)
        for equation in range(count):
            results[t, equation] = scratch[t, equation]
    return results
