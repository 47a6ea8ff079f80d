"""Finding the likeliest structure: every candidate of a small space, and one term at a time in a large one."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from statewise.compute import Progress
from statewise.esdp.evidence import Scored, Smoothing, score
from statewise.esdp.gram import Candidate, Gram
from statewise.esdp.regression import Regression
from statewise.esdp.space import Frame, Space
from statewise.exceptions import StatewiseError

ENUMERATE_UP_TO = 2_000
MAX_SCORED = 1_000_000
RANKS = (6, 15, 21)
_BATCH = 5_000
_DOUBTFUL = 25.0  # nats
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
        worth = max(self.gram.count / regression.inflation, 3)
        self._cost = math.log(worth) / 2 + math.log(max(len(set(space.offered(space.frames[0]))), 1))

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

    def consider(self, candidates: dict[Candidate, Frame], near: Candidate | None = None, *, tied: int = 1) -> None:
        """Score the new ones, starting from the smoothing of one `near` them. `tied` terms share a choice of state."""
        new = [candidate for candidate in candidates if candidate not in self.entries]
        start = Smoothing() if near is None else self.smoothing(near)
        bar = -np.inf if near is None else self._scored[near].evidence
        for first in range(0, len(new), _BATCH):
            batch = new[first : first + _BATCH]
            for candidate, scored in zip(batch, score(self.gram, batch, start, bar=bar), strict=True):
                total = scored.evidence - self.cost(candidate) + (tied - 1) * self._cost
                self._scored[candidate] = scored
                self.entries[candidate] = Entry(
                    total if np.isfinite(total) else -np.inf, scored.edf, candidates[candidate]
                )
            if self._progress:
                self._progress(f"scored {len(self.entries):,} of {self.space.size:,} structures")

    def cost(self, candidate: Candidate) -> float:
        """Minus the log prior: a cost for each state, and one nat for each interaction that it brings."""
        return sum(self._cost * len(states) + 2 ** len(states) - len(states) - 1 for _, states in candidate)

    def climb(self, current: Candidate, *, thorough: bool, backwards: bool = False) -> None:
        """Change one term, or the frame, for as long as that helps. If `thorough`, end by trying every option."""
        wide = False
        while len(self.entries) < MAX_SCORED:
            before, frame = current, self.entries[current].frame
            terms = range(len(current) - self.space.constant)
            for term in reversed(terms) if backwards else terms:
                options = self.space.options(frame) if wide else self._nearby(current[term][1], frame)
                changed = ((*current[:term], (current[term][0], states), *current[term + 1 :]) for states in options)
                current = self._best_of(dict.fromkeys(changed, frame), current)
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
            close = [leader, *(one for one in simpler if self.entries[one].score > top - _DOUBTFUL)]
            if len(close) == 1:
                return
            fine = score(gram, close, self.smoothing(leader), most=4)
            totals = [scored.evidence - self.cost(one) for one, scored in zip(close, fine, strict=True)]
            if (best := int(np.argmax(totals))) == 0:
                return
            self.entries[close[best]] = self.entries[close[best]]._replace(score=top + totals[best] - totals[0])

    def vary_delays(self) -> None:
        """Let each input's delay depend on each state in turn, beside the same spread of lags with no state."""
        for number in range(len(self.space.inputs)):
            best = self.ranked()[0]
            frame, lags = self.entries[best].frame, len(self.space.lags_of(number))
            for plain in (best, self.space.linear(frame)):
                self.consider({self.space.spread(plain, number, ()): frame}, best)
                spread = (self.space.spread(plain, number, (state,)) for state in self.space.offered(frame))
                self.consider(dict.fromkeys(spread, frame), best, tied=lags)

    def _nearby(self, states: tuple[int, ...], frame: Frame) -> Iterable[tuple[int, ...]]:
        """One state fewer, one more, or one exchanged."""
        fewer = [tuple(state for state in states if state != dropped) for dropped in states]
        bases = [*fewer, states] if len(states) < self.space.max_states else fewer
        more = (tuple(sorted({*base, state})) for base in bases for state in self.space.offered(frame))
        return [*fewer, *more]

    def _best_of(self, candidates: dict[Candidate, Frame], current: Candidate) -> Candidate:
        self.consider(candidates, current)
        return max([current, *candidates], key=lambda candidate: self.entries[candidate].score)
