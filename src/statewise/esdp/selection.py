"""From a space of structures to one fitted winner: search, fit the noise, search again, and refine."""

from dataclasses import dataclass

import numpy as np

from statewise.compute import Progress
from statewise.esdp.estimation import estimate, one_step_regression, whitened
from statewise.esdp.evidence import Solution, score
from statewise.esdp.free_run import FreeRun, Loss
from statewise.esdp.gram import Candidate, Gram
from statewise.esdp.problem import Estimate, Problem
from statewise.esdp.refinement import descend, finish, moved, polish, refine
from statewise.esdp.regression import Regression
from statewise.esdp.search import RANKS, Entry, Search
from statewise.esdp.space import Space

_TRIES = 4


@dataclass(frozen=True)
class Selection:
    """How hard to look."""

    space: Space
    problem: Problem
    exhaustive: bool | None = None
    progress: Progress | None = None
    rounds: int = 3

    def run(self) -> tuple[Estimate, dict[Candidate, Entry]]:
        """The winner, and the scores of the last search, in which a candidate that failed in a free run has -inf."""
        problem = self.problem
        if problem.settings.refine or problem.sparse:
            search = Search(self.space, one_step_regression(problem))
            search.consider({self.space.linear(frame): frame for frame in self.space.frames})
        else:
            search = self._search(one_step_regression(problem))
        first = self._estimate(search)
        if not (problem.settings.refine or problem.sparse) and (first.equation.errors.varies or problem.settings.arma):
            search = self._search(whitened(problem, first), search, first.candidate)
            first = first if search.ranked()[0] == first.candidate else self._estimate(search)
        final = self._first_bounded(search, first)
        if final.equation.noise_feeds_back or self.space.size == 1:
            return final, search.entries
        return self._by_free_run(search, final)

    def _search(self, regression: Regression, earlier: Search | None = None, known: Candidate = ()) -> Search:
        search = Search(self.space, regression, self.progress)
        if earlier is None:
            search.run(exhaustive=self.exhaustive)
        else:
            search.run(exhaustive=self.exhaustive, known=(known, earlier.entries[known].frame), thorough=False)
        if regression.feedback is None:
            search.confirm(self.problem.settings.ranks)
        search.vary_delays()
        return search

    def _estimate(self, search: Search) -> Estimate:
        best = search.ranked()[0]
        self._say("fitting the best structure")
        return estimate(self.problem, best, search.smoothing(best))

    def _first_bounded(self, search: Search, first: Estimate) -> Estimate:
        """Go down the ranking, and then to the linear model, until a free run stays bounded."""
        ranked = search.ranked()
        linear = self.space.linear(search.entries[ranked[0]].frame)
        failed: list[Candidate] = []
        for candidate in dict.fromkeys([*ranked[:_TRIES], linear]):
            found = refine(self.problem, estimate(self.problem, candidate) if failed else first)
            if FreeRun(self.problem, found).is_bounded(found.solution.coefficients):
                for loser in ranked[: ranked.index(candidate)]:
                    _disqualify(search, loser)
                return found
            failed.append(candidate)
        return first  # the system itself is unstable, as a plant under feedback control may be

    def _by_free_run(self, search: Search, found: Estimate) -> tuple[Estimate, dict[Candidate, Entry]]:
        """Search around the refined run, where noise in the observed output can no longer pose as a state."""
        run, solution = FreeRun(self.problem, found), found.solution
        for _ in range(self.rounds):
            loss = run.loss(solution.coefficients, cautious=True)
            if (regression := run.linearised(solution.coefficients, loss)) is None:
                break
            search = self._search(regression, search, run.candidate)
            self._say("refining the free run")
            if (better := self._challenge(search, run, solution, loss)) is None:
                break
            run, solution = better
        for candidate in search.ranked():
            if candidate == run.candidate:
                break
            _disqualify(search, candidate)
        if run.candidate != found.candidate:
            polished = polish(run, solution)
            found = finish(run, polished if run.is_stable(polished.coefficients) else solution)
        return found, search.entries

    def _challenge(
        self, search: Search, run: FreeRun, solution: Solution, loss: Loss
    ) -> tuple[FreeRun, Solution] | None:
        """The first of the leading candidates whose own free run bears out the promise of the linearised one."""
        for candidate in search.ranked()[:2]:
            if candidate == run.candidate:
                break
            start = moved(run, solution, loss, candidate, search.smoothing(candidate))
            if start is not None:
                rival, refined = start[0], descend(*start, loss, steps=6, tolerance=1.0)
                regression = rival.linearised(refined.coefficients, loss)
                if regression is not None and rival.is_stable(refined.coefficients):
                    (own,) = score(Gram(regression, RANKS), [candidate], search.smoothing(candidate))
                    if own.evidence - search.cost(candidate) > search.entries[run.candidate].score:
                        return rival, refined
        return None

    def _say(self, message: str) -> None:
        if self.progress:
            self.progress(message)


def _disqualify(search: Search, candidate: Candidate) -> None:
    search.entries[candidate] = search.entries[candidate]._replace(score=-np.inf)
