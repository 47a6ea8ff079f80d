"""The space of model structures: orders, delays, and which states drive which parameter."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, islice, product
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from statewise.esdp.formula import MAX_STATES, ONE
from statewise.esdp.gram import Candidate, Choice
from statewise.exceptions import StatewiseError
from statewise.states import Expression, column

Orders: TypeAlias = int | Iterable[int]
"""A fixed value, or the values to search."""

MAX_FRAMES = 200_000
MAX_ORDER = 100
MAX_OFFERED_STATES = 200
TIME = Expression("time")


class Frame(NamedTuple):
    """The orders and delays of a structure. There is an input order and a delay for each input."""

    output_lags: int
    input_lags: tuple[int, ...]
    delays: tuple[int, ...]


def values_of(orders: Orders, what: str) -> tuple[int, ...]:
    """Check a fixed or searched order."""
    values: list[Any] = list(islice(orders, MAX_FRAMES)) if isinstance(orders, Iterable) else [orders]
    most = 10_000 if what.endswith("delays") else MAX_ORDER
    if not values or not all(isinstance(value, Integral) and 0 <= int(value) <= most for value in values):
        raise StatewiseError(f"{what} must be a whole number from 0 to {most:,}, or a range of them, not {orders!r}.")
    return tuple(sorted({int(value) for value in values}))


class Space:
    """Every candidate structure. Regressors and states are numbered once, for all frames."""

    def __init__(
        self,
        output: str,
        inputs: Sequence[Expression],
        states: Sequence[Expression],
        output_lags: Orders,
        input_lags: Orders | Mapping[str, Orders],
        delays: Orders | Mapping[str, Orders],
        max_states: int,
        *,
        state_delays: Orders | None = None,
        varying_delay: bool = False,
        others: Sequence[str] = (),
        constant: bool = True,
    ) -> None:
        """`others` are the other outputs of a coupled system, which are among the inputs."""
        if max_states not in range(MAX_STATES + 1):
            raise StatewiseError(f"max_states must be from 0 to {MAX_STATES}, not {max_states!r}.")
        self.output, self.inputs, self.max_states, self.constant = column(output), tuple(inputs), max_states, constant
        self._outputs = {column(name) for name in (output, *others)}
        own_orders = values_of(output_lags, "output_lags")
        orders, lags = self._per_input(input_lags, "input_lags"), self._per_input(delays, "delays")
        if len(own_orders) * len(orders) * len(lags) > MAX_FRAMES:
            raise StatewiseError(f"There are over {MAX_FRAMES:,} combinations of orders and delays. Narrow the ranges.")
        # The delay of an input that is left out means nothing, so only its first value is kept.
        self.frames = [
            Frame(*choice)
            for choice in product(own_orders, orders, lags)
            if not isinstance(delays, Mapping)
            or all(n or d == first for n, d, first in zip(*choice[1:], lags[0], strict=True))
        ]
        self.frames = [frame for frame in self.frames if frame.output_lags or any(frame.input_lags)]
        if not self.frames:
            raise StatewiseError("There is nothing to model the output with: give an input, or output_lags above 0.")
        if any(
            series in self._outputs and 0 in each for series, each in zip(inputs, zip(*lags, strict=True), strict=True)
        ):
            raise StatewiseError("One output can drive another only from a delay of 1 up.")
        self.spreads = {
            number: self.lags_of(number)
            for number in range(len(inputs) if varying_delay else 0)
            if len({frame.delays[number] for frame in self.frames}) > 1
        }
        """The lags of each input whose delay may depend on a state."""
        if varying_delay and not self.spreads:
            raise StatewiseError("varying_delay needs a range for the delay to vary in, such as delays=range(1, 5).")
        self._regressors = {ONE: 0}
        self._states: dict[Expression, int] = {}
        self.offered_as: dict[int, Expression] = {}
        """Each state as it was written, before it took a delay."""
        self._lagged = {
            (number, lag): self._regressors.setdefault(series.lagged(lag), len(self._regressors))
            for number, series in enumerate((self.output, *inputs))
            for lag in (self.lags_of(number - 1) if number else range(1, max(own_orders) + 1))
        }
        state_lags = None if state_delays is None else values_of(state_delays, "state_delays")
        self._offered = {
            delay: self._offer(states, state_lags or (delay,))
            for delay in sorted({self._delay(frame) for frame in self.frames})
        }
        self.regressors, self.states = tuple(self._regressors), tuple(self._states)
        if len(self.states) > MAX_OFFERED_STATES:
            raise StatewiseError(
                f"{len(self.states):,} states and delays are offered; the limit is {MAX_OFFERED_STATES}."
            )

    @cached_property
    def size(self) -> int:
        """How many candidates there are. The baseline has no states, and so does not add to the count."""
        return sum(self.n_options(frame) ** (frame.output_lags + sum(frame.input_lags)) for frame in self.frames)

    def lags_of(self, number: int) -> range:
        """Every lag at which some frame uses an input."""
        first = min(frame.delays[number] for frame in self.frames)
        return range(first, max(frame.delays[number] + frame.input_lags[number] for frame in self.frames))

    def offered(self, frame: Frame) -> tuple[int, ...]:
        """The states on offer, in the order given, so that a place means the same state in every frame."""
        return self._offered[self._delay(frame)]

    def n_options(self, frame: Frame) -> int:
        return sum(math.comb(len(set(self.offered(frame))), size) for size in range(self.max_states + 1))

    def options(self, frame: Frame) -> list[tuple[int, ...]]:
        """Every set of states that may drive one parameter."""
        offered = sorted(set(self.offered(frame)))
        return [states for size in range(self.max_states + 1) for states in combinations(offered, size)]

    def roles(self, frame: Frame) -> dict[tuple[int, int], int]:
        """The frame's regressors, by series (0 is the output) and by place among that series' lags."""
        firsts, counts = (1, *frame.delays), (frame.output_lags, *frame.input_lags)
        return {
            (series, place): self._lagged[series, first + place]
            for series, (first, count) in enumerate(zip(firsts, counts, strict=True))
            for place in range(count)
        }

    def candidate(self, choices: Iterable[Choice]) -> Candidate:
        """These terms, and the baseline."""
        return (*choices, (0, ())) if self.constant else tuple(choices)

    def linear(self, frame: Frame) -> Candidate:
        return self.candidate((regressor, ()) for regressor in self.roles(frame).values())

    def candidates(self, frame: Frame) -> Iterator[Candidate]:
        regressors = list(self.roles(frame).values())
        for states in product(self.options(frame), repeat=len(regressors)):
            yield self.candidate(zip(regressors, states, strict=True))

    def moved(self, candidate: Candidate, old: Frame, new: Frame) -> Candidate:
        """The same dependence on states, with other orders or delays."""
        held, same = dict(candidate), dict(zip(self.offered(old), self.offered(new), strict=True))
        states = {role: held.get(regressor, ()) for role, regressor in self.roles(old).items()}
        return self.candidate(
            (regressor, tuple(sorted({same[state] for state in states.get(role, ())})))
            for role, regressor in self.roles(new).items()
        )

    def neighbours(self, frame: Frame) -> list[Frame]:
        """Frames that differ in the output's order, or in one input's order and delay, or in those of all alike."""

        def near(other: Frame) -> bool:
            if other.output_lags != frame.output_lags:
                return other[1:] == frame[1:] or (other.delays == frame.delays and len(self.frames) <= 200)
            changed = sum(
                ours != theirs
                for ours, theirs in zip(zip(*frame[1:], strict=True), zip(*other[1:], strict=True), strict=True)
            )
            return changed == 1 or (changed > 1 and len(set(other.delays)) == len(set(other.input_lags)) == 1)

        return list(filter(near, self.frames))

    def spread(self, frame: Frame, number: int) -> Frame:
        """The frame with one input at all of its lags. If one state drives them all, the delay depends on it."""
        orders, delays, lags = list(frame.input_lags), list(frame.delays), self.spreads[number]
        orders[number], delays[number] = len(lags), lags[0]
        return Frame(frame.output_lags, tuple(orders), tuple(delays))

    def choices(self, candidate: Candidate) -> list[tuple[int, ...]]:
        """The sets of states that were chosen. The lags of a varying delay share one."""
        held = dict(candidate)
        for number, lags in self.spreads.items():
            own = [self._lagged[number + 1, lag] for lag in lags]
            if len({held.get(regressor) for regressor in own}) == 1:
                held |= dict.fromkeys(own[1:], ())
        return [states for states in held.values() if states]

    def _per_input(self, orders: Orders | Mapping[str, Orders], what: str) -> list[tuple[int, ...]]:
        if not isinstance(orders, Mapping):
            return list(dict.fromkeys((value,) * len(self.inputs) for value in values_of(orders, what)))
        names = [series.label for series in self.inputs]
        if set(orders) != set(names):
            raise StatewiseError(f"{what} must have one entry for each input: {', '.join(names)}.")
        ranges = [values_of(orders[name], what) for name in names]
        if math.prod(map(len, ranges)) > MAX_FRAMES:
            raise StatewiseError(f"{what} has over {MAX_FRAMES:,} combinations. Narrow the ranges.")
        return list(product(*ranges))

    @staticmethod
    def _delay(frame: Frame) -> int:
        """The delay that bare states take: the first input's."""
        return frame.delays[0] if frame.delays else 1

    def _offer(self, states: Sequence[Expression], lags: Sequence[int]) -> tuple[int, ...]:
        numbers = []
        for state, lag in product(states, lags):
            timed = state.lagged(max(lag, int(state in self._outputs))) if state.is_bare and state != TIME else state
            numbers.append(self._states.setdefault(timed, len(self._states)))
            self.offered_as.setdefault(numbers[-1], state)
        return tuple(numbers)
