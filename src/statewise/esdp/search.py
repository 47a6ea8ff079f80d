"""Finding the likeliest structure: every candidate of a small space, and one term at a time in a large one."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from statewise.compute import Progress
from statewise.esdp.evidence import Race, Scored, Smoothing, score
from statewise.esdp.formula import MAX_STATES
from statewise.esdp.gram import Candidate, Gram
from statewise.esdp.regression import Regression
from statewise.esdp.space import Frame, Space
from statewise.exceptions import StatewiseError

ENUMERATE_UP_TO = 2_000
MAX_SCORED = 1_000_000
RANKS = (6, 15, 21)
_BATCH = 5_000
_DOUBTFUL = 0.03  # nats an observation
_LEAST_GAIN = 0.001  # of the error variance: on a long record even the basis's own limits are significant
_ALL_OPTIONS_UP_TO = 150


class Entry(NamedTuple):
    """A scored candidate."""

    score: float
    """Log evidence plus log prior."""
    edf: float
    frame: Frame


class Search:
    """The candidates scored so far on one regression."""

    def __init__(self, space: Space, regression: Regression, progress: Progress | None = None) -> None:
        self.space, self.gram, self._progress = space, Gram(regression, RANKS), progress
        self.entries: dict[Candidate, Entry] = {}
        self._scored: dict[Candidate, Scored] = {}
        # A state must earn what BIC asks of one parameter, and more the more states there were to pick from.
        # Each interaction that it brings costs one nat more.
        self._worth = worth = max(self.gram.count / regression.inflation, 3)
        choice = math.log(max(len(set(space.offered(space.frames[0]))), 1))
        cost = max(math.log(worth), _LEAST_GAIN * worth) / 2 + choice
        self._costs = [cost * count + 2**count - count - 1 for count in range(MAX_STATES + 1)]

    def ranked(self) -> list[Candidate]:
        return sorted(self.entries, key=lambda candidate: -self.entries[candidate].score)

    def smoothing(self, candidate: Candidate) -> Smoothing:
        return self._scored[candidate].smoothing(self.gram)

    def run(
        self, *, exhaustive: bool | None = None, known: tuple[Candidate, Frame] | None = None, thorough: bool = True
    ) -> None:
        """Score the linear models, climb from the best starts, and then score all the rest if there are few enough.

        `known` is a good candidate to start from. Unless `thorough`, it is the only start.
        """
        space = self.space
        exhaustive = space.size <= ENUMERATE_UP_TO if exhaustive is None else exhaustive
        if exhaustive and space.size > MAX_SCORED:
            raise StatewiseError(
                f"There are {space.size:,} candidates, and at most {MAX_SCORED:,} can be enumerated. Let it search."
            )
        everything = {one: frame for frame in space.frames for one in space.candidates(frame)} if exhaustive else {}
        if 0 < len(everything) <= _BATCH:
            self.gram.require(list(everything))  # one pass over the record serves them all
        self.consider({space.linear(frame): frame for frame in space.frames})
        linear = self.ranked()
        if known:
            self.consider(dict([known]))
            self.climb(known[0], thorough=thorough)
        if thorough or not known:
            # A parameter that averages zero hides its delay from the linear models, so several frames get a start.
            starts = list({self.entries[one].frame.delays: one for one in reversed(linear)}.values())
            for start in sorted(starts, key=linear.index)[: 4 if thorough and not exhaustive else 1]:
                self.climb(start, thorough=thorough and not exhaustive)
        if thorough and not exhaustive:
            self.climb(space.linear(self.entries[self.ranked()[0]].frame), thorough=True, backwards=True)
        self.consider(everything, self.ranked()[0])

    def consider(self, candidates: dict[Candidate, Frame], near: Candidate | None = None) -> None:
        """Score the new ones, starting from the smoothing of one `near` them."""
        new = [candidate for candidate in candidates if candidate not in self.entries]
        start = Smoothing() if near is None else self.smoothing(near)
        leader = -np.inf if near is None else self._scored[near].evidence - self.cost(near)
        # A small space gets accurate probabilities far down its table. In a large one only the next step matters.
        margin, tolerance = (15.0, 0.1) if self.space.size <= ENUMERATE_UP_TO else (1.0, 0.5)
        for first in range(0, len(new), _BATCH):
            batch = new[first : first + _BATCH]
            costs = list(map(self.cost, batch))
            race = None if near is None else Race(np.array(costs), leader, margin)
            results = score(self.gram, batch, start, race=race, tolerance=tolerance)
            for candidate, cost, scored in zip(batch, costs, results, strict=True):
                total = scored.evidence - cost if math.isfinite(scored.evidence) else -np.inf
                self._scored[candidate] = scored
                self.entries[candidate] = Entry(total, scored.edf, candidates[candidate])
            if self._progress:
                self._progress(f"scored {len(self.entries):,} of {self.space.size:,} structures")

    def cost(self, candidate: Candidate) -> float:
        """Minus the log prior."""
        return sum([self._costs[len(states)] for states in self.space.choices(candidate)])

    def climb(self, current: Candidate, *, thorough: bool, backwards: bool = False) -> None:
        """Change one term, or the frame, for as long as that helps. If `thorough`, end by trying every option."""
        wide = False
        while len(self.entries) < MAX_SCORED:
            before, frame = current, self.entries[current].frame
            terms = range(len(current) - self.space.constant)
            for term in reversed(terms) if backwards else terms:
                nearby = self._nearby(current[term][1], self.space.offered(frame))
                current = self._changed(current, term, self.space.options(frame) if wide else nearby)
            if len(self.space.frames) > 1 and current == self.space.moved(current, frame, frame):
                moves = {self.space.moved(current, frame, other): other for other in self.space.neighbours(frame)}
                current = self._best_of(moves, current)
            leading = self.entries[current].score >= max(entry.score for entry in self.entries.values())
            if current == before and (
                wide or not (thorough and leading) or self.space.n_options(frame) > _ALL_OPTIONS_UP_TO
            ):
                return
            wide = current == before

    def confirm(self, ranks: tuple[int, int, int]) -> None:
        """Test the leader's weaker states again at full rank, since they may only be making up for a coarse basis."""
        gram = Gram(self.gram.regression, ranks)
        while True:
            leader = self.ranked()[0]
            top = self.entries[leader].score
            simpler = [
                (*leader[:term], (regressor, fewer), *leader[term + 1 :])
                for term, (regressor, states) in enumerate(leader)
                for size in range(len(states))
                for fewer in combinations(states, size)
            ]
            self.consider(dict.fromkeys(simpler, self.entries[leader].frame), leader)
            bar = top - _DOUBTFUL * max(self._worth, 1000)
            close = [leader, *(one for one in simpler if self.entries[one].score > bar)]
            if len(close) == 1:
                return
            race = Race(np.array([self.cost(one) for one in close]), -np.inf, 1.0)
            fine = score(gram, close, self.smoothing(leader), race=race, most=4)
            totals = np.array([scored.evidence for scored in fine]) - race.costs
            if (best := int(np.argmax(totals))) == 0:
                return
            self.entries[close[best]] = self.entries[close[best]]._replace(score=top + totals[best] - totals[0])

    def vary_delays(self) -> None:
        """Let each input's delay depend on each state in turn, and choose the other terms' states again.

        There is then no one delay for bare states to take, so they are offered at all of them.
        """
        space, offered = self.space, range(len(self.space.states))
        for number in space.spreads:
            best = self.ranked()[0]
            frame = space.spread(self.entries[best].frame, number)
            roles, held = space.roles(frame), dict(best)
            own = {regressor for (series, _), regressor in roles.items() if series == number + 1}
            current = space.linear(frame)
            self.consider({current: frame}, best)
            for _ in range(2):
                spread = (
                    space.candidate((one, states if one in own else held.get(one, ())) for one in roles.values())
                    for states in [(), *((state,) for state in offered)]
                )
                current = self._best_of(dict.fromkeys(spread, frame), current)
                for term in (term for term, regressor in enumerate(roles.values()) if regressor not in own):
                    current = self._changed(current, term, self._nearby(current[term][1], offered))
                held = dict(current)

    def _nearby(self, states: tuple[int, ...], offered: Sequence[int]) -> Iterable[tuple[int, ...]]:
        """One state fewer, one more, or one exchanged."""
        fewer = [tuple(state for state in states if state != dropped) for dropped in states]
        bases = [*fewer, states] if len(states) < self.space.max_states else fewer
        return [*fewer, *(tuple(sorted({*base, state})) for base in bases for state in offered)]

    def _changed(self, current: Candidate, term: int, options: Iterable[tuple[int, ...]]) -> Candidate:
        """The best candidate that gives one term one of these sets of states."""
        changed = ((*current[:term], (current[term][0], states), *current[term + 1 :]) for states in options)
        return self._best_of(dict.fromkeys(changed, self.entries[current].frame), current)

    def _best_of(self, candidates: dict[Candidate, Frame], current: Candidate) -> Candidate:
        self.consider(candidates, current)
        return max([current, *candidates], key=lambda candidate: self.entries[candidate].score)
