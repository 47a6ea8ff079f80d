"""The result of a search: the winner, the ranked structures, and the weight of evidence for each state."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.formula import Term
from statewise.esdp.gram import Candidate
from statewise.esdp.search import Entry
from statewise.esdp.space import TIME, Space
from statewise.evaluation import Summary
from statewise.states import Expression

MODEL_TYPES = ("linear", "time-varying", "state-dependent")


@dataclass(frozen=True, repr=False, eq=False)
class Identification:
    """What `identify` found."""

    best: ESDPFit
    space: Space
    entries: Mapping[Candidate, Entry]

    @property
    def n_candidates(self) -> int:
        """How many structures there are."""
        return self.space.size

    @property
    def n_scored(self) -> int:
        return len(self.entries)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The scored structures, best first. A score of -inf marks one that failed in a free run."""
        space, entries = self.space, [self.entries[candidate] for candidate in self._ranked]
        choices = {choice for candidate in self._ranked for choice in candidate}
        terms = {
            (r, states): str(Term(space.regressors[r], tuple(space.states[s] for s in states))) for r, states in choices
        }
        columns = {
            "formula": [f"{space.output} ~ {' + '.join(terms[choice] for choice in one)}" for one in self._ranked],
            "score": [entry.score for entry in entries],
            "probability": self._probabilities,
            "type": [self._type(candidate) for candidate in self._ranked],
            "states": [sum(len(states) for _, states in candidate) for candidate in self._ranked],
            "edf": [entry.edf for entry in entries],
            "output_lags": [entry.frame.output_lags for entry in entries],
            "input_lags": [_brief(entry.frame.input_lags) for entry in entries],
            "delay": [_brief(entry.frame.delays) for entry in entries],
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(entries) + 1, name="rank"))

    @cached_property
    def state_probabilities(self) -> pd.Series:
        """For each state as it was offered, the probability that it drives some parameter."""
        offered = self.space.offered_as
        totals = dict.fromkeys(offered.values(), 0.0)
        for candidate, probability in zip(self._ranked, self._probabilities, strict=True):
            for state in {offered[state] for _, states in candidate for state in states}:
                totals[state] += probability
        table = pd.Series(
            {str(state): min(total, 1.0) for state, total in totals.items()}, dtype=float, name="probability"
        )
        return table.sort_values(ascending=False, kind="stable").rename_axis("state")

    @property
    def model_type(self) -> str:
        """Whether the winner is linear, time-varying or state-dependent."""
        return self._type(self._ranked[0])

    @property
    def type_probabilities(self) -> pd.Series:
        return self.table.groupby("type")["probability"].sum().reindex(MODEL_TYPES, fill_value=0.0)

    @property
    def plot(self) -> Any:
        """Pictures of the ranking, as matplotlib figures."""
        from statewise.report.plots import SearchPlots

        return SearchPlots(self)

    def summary(self) -> Summary:
        facts = {
            "best": self.best.formula,
            "type": self.model_type,
            "candidates": f"{self.n_candidates:,}, of which {self.n_scored:,} were scored",
        }
        tables = {"Ranking": self.table[["formula", "score", "probability", "edf"]].head(8)}
        if len(self.state_probabilities):
            tables["States"] = self.state_probabilities.to_frame()
        return Summary("ESDP identification", facts, tables)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def _ranked(self) -> list[Candidate]:
        return sorted(self.entries, key=lambda candidate: -self.entries[candidate].score)

    @cached_property
    def _probabilities(self) -> Array:
        scores = np.array([self.entries[candidate].score for candidate in self._ranked])
        return np.exp(scores - np.logaddexp.reduce(scores))

    def _type(self, candidate: Candidate) -> str:
        used: set[Expression] = {self.space.states[state] for _, states in candidate for state in states}
        return MODEL_TYPES[bool(used) + bool(used - {TIME})]


def _brief(values: tuple[int, ...]) -> int | tuple[int, ...]:
    return values[0] if len(set(values)) == 1 else values or 0
