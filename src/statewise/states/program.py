"""Expressions compiled into instructions, which are data that one cached kernel interprets."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.exceptions import StatewiseError
from statewise.hydrology.gr4j import percolation_constant
from statewise.states.expression import Expression
from statewise.states.interpreter import OPERATIONS, POINTWISE, WIDTH, execute
from statewise.states.parser import MAX_STEPS, duration

Slot = tuple[int, int]
"""Where a series lies on the tape: its row, and its lag."""

_DAY = pd.Timedelta(days=1)
_CALENDAR = ("season", "daytime", "time")
_SNOW_BANDS = (-1.28, -0.52, 0.0, 0.52, 1.28)  # middles of five equal shares of a normal spread
_SNOW_INERTIA = 0.25  # per day: the usual CemaNeige value


class Program:
    """Several expressions, compiled together for one time step, so that what they share is computed once.

    The first rows of the tape hold `outputs`. Instructions that depend on them are kept apart, as `feedback`, so that
    a simulation can run them step by step on its own outputs.

    >>> from statewise.states import parse
    >>> Program([parse("sum(rain, 2)")]).evaluate({"rain": np.array([1.0, 2.0, 4.0])}, pd.RangeIndex(3))[0]
    array([[1., 3., 6.]])
    """

    def __init__(
        self, expressions: Sequence[Expression], step: pd.Timedelta | None = None, outputs: Sequence[str] = ()
    ) -> None:
        self.step, self.outputs = step, tuple(outputs)
        self.height = max(len(outputs), 1)
        self.history = 1
        self.settling = 0
        """Steps until every window, filter and store has forgotten how the record began."""
        self._columns = {name: row for row, name in enumerate(outputs)}
        self._calendar: dict[Expression, int] = {}
        self._named: dict[int, Slot] = {}
        self._known: dict[tuple[object, ...], int] = {}
        self._instructions: list[tuple[tuple[int, ...], tuple[float, ...]]] = []
        self._fed_back = set(range(len(outputs)))
        self.slots = np.array([self._compile(part) for part in expressions], dtype=np.int64).reshape(-1, 2)
        self.longest_lag = max((lag for part in expressions for lag in part.lags_of()), default=0)
        self.history = max(self.history, int(self.slots[:, 1].max(initial=0)))
        self.columns = tuple(name for name in self._columns if name not in outputs)
        self.feedback_rows = np.array(sorted(self._fed_back), dtype=np.int64)
        self.forced, self.feedback = self._gather(fed_back=False), self._gather(fed_back=True)

    def start(self) -> Array:
        """The memory before a record begins: everything at rest."""
        return np.zeros((self.height, self.history))

    def tape(self, columns: Mapping[str, Array], index: pd.Index, memory: Array, position: int) -> Array:
        """A tape for these rows, with all that does not depend on an output worked out."""
        tape = np.zeros((self.height, self.history + len(index)))
        tape[:, : self.history] = memory
        for name in self.columns:
            tape[self._columns[name], self.history :] = columns[name]
        for expression, row in self._calendar.items():
            tape[row, self.history :] = _calendar(expression, index)
        execute(*self.forced, tape, self.history, tape.shape[1], self.history - position)
        return tape

    def evaluate(
        self, columns: Mapping[str, Array], index: pd.Index, memory: Array | None = None, position: int = 0
    ) -> tuple[Array, Array]:
        """Every expression's values, as expression by step, and the memory with which to carry on.

        `position` counts the steps that came before. Outputs are read from `columns` like anything else.
        """
        tape = self.tape(columns, index, self.start() if memory is None else memory, position)
        for row, name in enumerate(self.outputs):
            tape[row, self.history :] = columns[name]
        execute(*self.feedback, tape, self.history, tape.shape[1], self.history - position)
        return self.read(tape), tape[:, -self.history :].copy()

    def read(self, tape: Array) -> Array:
        """The expressions' values on a finished tape."""
        values = np.empty((len(self.slots), tape.shape[1] - self.history))
        for place, (row, lag) in zip(values, self.slots, strict=True):
            place[:] = tape[row, self.history - lag : tape.shape[1] - lag]
        return values

    def _gather(self, *, fed_back: bool) -> tuple[Array, Array]:
        chosen = [pair for pair in self._instructions if (pair[0][1] in self._fed_back) == fed_back]
        code = np.array([code for code, _ in chosen], dtype=np.int64).reshape(-1, 6)
        return code, np.array([constants for _, constants in chosen], dtype=float).reshape(-1, 4)

    def _new_rows(self, count: int = 1) -> int:
        self.height += count
        return self.height - count

    def _emit(self, operation: str, arguments: Sequence[Slot] = (), constants: Sequence[float] = ()) -> int:
        key = (operation, *arguments, *constants)
        if key not in self._known:
            width = WIDTH.get(operation, 1)
            row = self._known[key] = self._new_rows(width)
            x, y = (arguments[0], arguments[-1]) if arguments else ((row, 0), (row, 0))
            self._instructions.append(((OPERATIONS.index(operation), row, *x, *y), (*constants, 0, 0, 0, 0)[:4]))
            window = int(constants[0]) if operation in ("sum", "mean", "min", "max") else 0
            self.history = max(self.history, x[1] + window, y[1])
            if {x[0], y[0]} & self._fed_back:
                self._fed_back.update(range(row, row + width))
        return self._known[key]

    def _compile(self, expression: Expression) -> Slot:
        if expression.kind != "named":
            return self._translate(expression)
        if (key := id(expression.arguments[0])) not in self._named:  # hashing would walk the whole definition again
            self._named[key] = self._compile(expression.arguments[0])
        return self._named[key]

    def _translate(self, expression: Expression) -> Slot:
        kind, settings = expression.kind, expression.settings
        if kind == "column":
            if settings[0] not in self._columns:
                self._columns[str(settings[0])] = self._new_rows()
            return self._columns[str(settings[0])], 0
        if kind in _CALENDAR:
            if expression not in self._calendar:
                self._calendar[expression] = self._new_rows()
            return self._calendar[expression], 0
        arguments = [self._compile(argument) for argument in expression.arguments]
        if kind == "lag":
            return arguments[0][0], arguments[0][1] + int(settings[0])
        if kind in ("sum", "mean", "min", "max", "ema", "route"):
            return self._emit(kind, arguments, [self._window(expression)]), 0
        numbers = [float(setting) for setting in settings]
        if kind in POINTWISE:
            return self._emit(kind, arguments, numbers), 0
        days = 1.0 if self.step is None else self.step / _DAY
        self.settling = max(self.settling, round(365 / days))
        if kind == "drain":
            return self._emit(kind, arguments, numbers), 0
        if kind in ("soil", "runoff"):
            return self._emit("soil", arguments, [numbers[0], percolation_constant(days)]) + (kind == "runoff"), 0
        return self._snow(kind, arguments, days, *numbers), 0

    def _window(self, expression: Expression) -> float:
        """The length of a window in steps, or the share that a filter keeps at each step."""
        length = expression.settings[0]
        if isinstance(length, str):
            if self.step is None:
                raise StatewiseError(
                    f"{expression} needs a time step, and the record has no dates. Give the length in rows."
                )
            length = duration(length) / self.step
        if expression.kind in ("ema", "route"):
            self.settling = max(self.settling, int(min(3 * length, 1e9)))
            return float(np.exp(-1 / length))
        if not 1 <= round(length) <= MAX_STEPS:
            raise StatewiseError(
                f"The window of {expression} spans {length:.3g} steps. It must span from 1 to {MAX_STEPS:,}."
            )
        self.settling = max(self.settling, round(length) - 1)
        return round(length)

    def _snow(self, kind: str, arguments: list[Slot], days: float, melt: float, cover: float, spread: float) -> int:
        """The mean over temperature bands of the pack, its melt, or all the water that reaches the ground."""
        bands = []
        for offset in _SNOW_BANDS if spread else (0.0,):
            row = self._emit("snow", arguments, [melt * days, cover, _SNOW_INERTIA**days, offset * spread])
            if kind == "snowmelt":
                loss = self._emit("-", [(row, 1), (row, 0)])
                bands.append(self._emit("maximum", [(loss, 0), (self._emit("number", (), [0.0]), 0)]))
            else:
                bands.append(row + 2 * (kind == "liquid"))
        total = reduce(lambda left, right: self._emit("+", [(left, 0), (right, 0)]), bands)
        return self._emit("/", [(total, 0), (self._emit("number", (), [len(bands)]), 0)])


def _calendar(expression: Expression, index: pd.Index) -> Array:
    if not isinstance(index, pd.DatetimeIndex):
        if expression.kind == "time":
            return index.to_numpy(dtype=float)
        raise StatewiseError(f"{expression} needs dates, and the record has none.")
    days = index.tz_localize(None).as_unit("ms").asi8 / 86_400_000
    if expression.kind == "time":
        return 1970 + days / 365.2425
    peak = float(expression.settings[0])
    return np.cos(2 * np.pi * ((days - peak) / 365.2425 if expression.kind == "season" else days - peak / 24))
