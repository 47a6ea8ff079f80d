"""Training records laid out for a set of regressors and states, from which any candidate can be estimated."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.esdp.basis import Axis
from statewise.esdp.equation import DIVERGED, Equation
from statewise.esdp.evidence import Solution
from statewise.esdp.formula import Formula, Term
from statewise.esdp.gram import Candidate, Gram
from statewise.esdp.maps import ParameterMap
from statewise.esdp.regression import Regression
from statewise.evaluation import Data, Length, Rows, Training, joined, step_in, training
from statewise.evaluation.errors import ErrorModel
from statewise.exceptions import StatewiseError
from statewise.states import Expression, Program

_SUPPORT = 1500


@dataclass(frozen=True)
class Settings:
    """How an equation is estimated."""

    orders: tuple[tuple[int, int], ...] = ((1, 0),)
    """The (AR, MA) orders of the noise to choose from."""
    varying: bool = True
    """Whether the size of the noise may depend on the level of the output."""
    refine: bool | None = None
    log: bool = False
    reach: float = 0.0
    longest_growth: int = 0
    """If not 0, a stable free run must decay, on the whole, over any stretch of this many steps."""
    ranks: tuple[int, int, int] = (14, 56, 90)
    """The most columns in a main effect, a pair and a triple of a final fit."""
    stiff_tails: bool = False
    """See `Axis.over`."""
    cautious: bool = True
    """Whether persistent errors of a free run count as the model's own faults, which teach less than noise would."""

    @property
    def arma(self) -> bool:
        """Whether the noise needs more than the AR(1) coefficient that every candidate can fit for itself."""
        return not set(self.orders) <= {(0, 0), (1, 0)}


class Estimate(NamedTuple):
    """A candidate, its posterior in the regression's scaled units, and the equation that it amounts to."""

    candidate: Candidate
    solution: Solution
    equation: Equation
    fitted: Array | None = None
    """Its one-step predictions, where they have been worked out."""


def gather(
    data: Data, output: str, expressions: Iterable[Expression], warmup: Length | None, others: Collection[str] = ()
) -> Training:
    """The checked records that these expressions need. `others` are the other outputs of a coupled system."""
    program = Program(list(expressions), step_in(data), [output, *others])
    return training(
        data,
        output,
        program.columns,
        warmup=warmup,
        settling=max(program.settling, program.longest_lag),
        longest_lag=program.longest_lag,
        other_outputs=others,
    )


class Problem:
    """Series run over all records end to end, with one empty step after each so that nothing crosses a join."""

    def __init__(
        self, records: Training, regressors: Sequence[Expression], states: Sequence[Expression], settings: Settings
    ) -> None:
        self.training, self.settings, self.output = records, settings, records.signature.output
        self.regressors, self.states = tuple(regressors), tuple(states)
        self.outputs = tuple(records.records[0].observed)
        self._program = Program([*regressors, *states], records.signature.step, self.outputs)
        self.has_floor = self.output == "flow" and not settings.log
        self.observed = [self._forward(rows.observed[self.output]) for rows in records.records]
        self._others = [
            {name: self._forward(values, name) for name, values in rows.observed.items() if name != self.output}
            for rows in records.records
        ]
        self.targets = joined([self._forward(target) for target in records.targets])
        self.targets[joined([np.arange(len(rows)) for rows in records.records]) < self._program.longest_lag] = np.nan
        self.judged = np.isfinite(self.targets)
        self.values = self.evaluate(self.observed)
        self._refuse_undefined()
        self.complete = self.judged & np.isfinite(self.values).all(axis=0)
        self.sparse = bool(self.complete.sum() < self.judged.sum() / 4)
        """Whether the output is too seldom observed for its own lags to be used, except as a first guess."""
        if self.sparse:
            self.values = self.evaluate([_bridged(output) for output in self.observed])
            self.complete = self.judged & np.isfinite(self.values).all(axis=0)
        self.scale = _size(self.targets[self.judged])
        self.scales = np.array([_size(values[self.complete]) for values in self.values[: len(regressors)]])
        self.limit = DIVERGED * max(np.abs(self.targets[self.judged]).max(initial=0), 1e-150)
        self.axes = self._axes() if self.complete.any() else ()

    @cached_property
    def forcing(self) -> list[Rows]:
        """What drives a free run of this output alone: the inputs, and any other outputs as they were observed."""
        return [
            replace(rows, columns={**rows.columns, **{name: _bridged(values) for name, values in others.items()}})
            for rows, others in zip(self.training.records, self._others, strict=True)
        ]

    @cached_property
    def previous(self) -> Array:
        """The observed output one step earlier."""
        return np.roll(joined(self.observed), 1)

    def require(self, terms: int) -> None:
        """Refuse a record that is too short for a model of this many terms."""
        if (count := int(self.complete.sum())) < (least := 2 * terms + 3):
            raise StatewiseError(
                f"The record is too short for this model: {count} steps are usable after its lags, warm-up and gaps, "
                f"and it needs at least {least}."
            )

    def evaluate(self, outputs: Sequence[Array]) -> Array:
        """The regressors and then the states, as series by step, with these as each record's output."""
        parts = [
            self._program.evaluate({**rows.columns, **others, self.output: output}, rows.index)[0]
            for rows, others, output in zip(self.training.records, self._others, outputs, strict=True)
        ]
        gap = np.full((len(parts[0]), 1), np.nan)
        return np.concatenate([piece for part in parts for piece in (part, gap)], axis=1)

    def regression(self, values: Array, target: Array, weights: Array) -> Regression:
        """The regression on `values`, scaled so that its priors suit any units."""
        count, used = len(self.regressors), weights > 0
        regressors = values[:count] / self.scales[:, None]
        regressors[~np.isfinite(regressors)] = 0
        weights = np.where(used, weights, 0) / _size(weights[used])
        return Regression(regressors, values[count:], self.axes, np.where(used, target / self.scale, 0), weights)

    def gram(self, regression: Regression) -> Gram:
        """The cross-products for a final fit."""
        return Gram(regression, self.settings.ranks, split=True)

    def formula(self, candidate: Candidate) -> Formula:
        terms = (Term(self.regressors[number], tuple(self.states[s] for s in states)) for number, states in candidate)
        return Formula(self.output, tuple(terms))

    def candidate(self, formula: Formula) -> Candidate:
        """The reverse of `formula`."""
        return tuple(
            (self.regressors.index(term.regressor), tuple(map(self.states.index, term.states)))
            for term in formula.terms
        )

    def units(self, columns: Array) -> Array:
        """What each column's coefficient is multiplied by to leave the regression's scaled units."""
        return self.scale / self.scales[columns[:, 0]]

    def estimate(self, candidate: Candidate, solution: Solution) -> Estimate:
        """A solution as an equation in the record's own units, so far with independent errors."""
        columns, units = solution.columns, self.units(solution.columns)
        coefficients, covariance = units * solution.coefficients, solution.covariance * np.outer(units, units)
        steps = np.flatnonzero(self.complete)
        steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _SUPPORT)).astype(int)]
        maps, edf = [], solution.edf
        for regressor, states in candidate:
            own = np.flatnonzero(columns[:, 0] == regressor)
            part = slice(own[0], own[-1] + 1)
            indices = np.zeros((len(own), len(states)), dtype=np.int64)
            for place, state in enumerate(states):
                indices[:, place] = np.sum((columns[part, 1::2] == state) * columns[part, 2::2], axis=1)
            support = self.values[len(self.regressors) + np.array(states, dtype=int)[:, None], steps]
            axes = tuple(self.axes[state] for state in states)
            maps.append(
                ParameterMap(axes, indices, coefficients[part], covariance[part, part], float(edf[part].sum()), support)
            )
        equation = self.equation(self.formula(candidate), tuple(maps), covariance, solution.smoothing.variance)
        return Estimate(candidate, solution, equation)

    def equation(
        self, formula: Formula, maps: tuple[ParameterMap, ...], covariance: Array, variance: float
    ) -> Equation:
        """An equation for this output, with independent errors whose `variance` is in scaled units."""
        errors, seen = ErrorModel(np.zeros(1), np.log([self.scale * np.sqrt(variance)])), self.targets[self.judged]
        span = (float(seen.min()), float(seen.max()))
        return Equation(formula, maps, covariance, self.limit, errors, log=self.settings.log, span=span)

    def with_settings(self, **changes: object) -> "Problem":
        """The same layout, estimated another way."""
        other = object.__new__(Problem)
        other.__dict__ = self.__dict__ | {"settings": replace(self.settings, **changes)}  # type: ignore[arg-type]
        return other

    def _forward(self, output: Array, name: str = "") -> Array:
        if not self.settings.log:
            return output
        if (count := int(np.sum(output <= 0))) > 0:
            raise StatewiseError(
                f"transform='log' needs {name or self.output} above zero, and it is zero or less at {count:,} steps."
                " Blank them, or replace them with half the detection limit."
            )
        return np.log(output)

    def _axes(self) -> tuple[Axis, ...]:
        """Lags of one series share an axis, which spans them all."""
        families: dict[Expression, list[int]] = {}
        for number, state in enumerate(self.states):
            families.setdefault(state.arguments[0] if state.kind == "lag" else state, []).append(number)
        axes: dict[int, Axis] = {}
        for numbers in families.values():
            values = self.values[len(self.regressors) + np.array(numbers)][:, self.complete]
            axis = Axis.over(
                np.append(values[0], [values.min(), values.max()]),
                self.settings.reach,
                stiff_tails=self.settings.stiff_tails,
            )
            axes |= dict.fromkeys(numbers, axis)
        return tuple(axes[number] for number in range(len(self.states)))

    def _refuse_undefined(self) -> None:
        for expression, values in zip((*self.regressors, *self.states), self.values, strict=True):
            bad = self.judged & (np.isinf(values) if expression.lags_of(self.outputs) else ~np.isfinite(values))
            if bad.any():
                stamps = [stamp for rows in self.training.records for stamp in (*rows.index, None)]
                raise StatewiseError(
                    f"{expression} is not a finite number at {stamps[int(bad.argmax())]} ({bad.sum():,} steps in all). "
                    "Where a series can be zero, use log1p in place of log, and add something before dividing by it."
                )


def _size(values: Array) -> float:
    largest = np.abs(values).max(initial=0)
    return float(largest * np.sqrt(np.mean((values / largest) ** 2))) if largest else 1.0


def _bridged(output: Array) -> Array:
    known = np.flatnonzero(np.isfinite(output))
    return np.interp(np.arange(len(output)), known, output[known]) if len(known) else output
