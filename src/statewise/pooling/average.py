"""A mixture of fits, each of which predicts with its own errors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from statewise import storage
from statewise.evaluation import Draws, Fit, Memory, Prediction, Rows, Signature, Summary
from statewise.exceptions import StatewiseError
from statewise.storage import Tree


@dataclass(frozen=True, repr=False, eq=False)
class Average(Fit):
    """Each trace of an ensemble follows one member, and each member has traces in proportion to its weight."""

    kind: ClassVar[str] = "average"

    members: dict[str, Fit]
    scores: dict[str, dict[str, float]]
    """For each member, its "weight" and the reasons for it."""

    @cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        each = [member.signature for member in self.members.values()]
        return replace(
            each[0],
            inputs=tuple(dict.fromkeys(name for signature in each for name in signature.inputs)),
            warmup=max(signature.warmup for signature in each),
            longest_lag=max(signature.longest_lag for signature in each),
            fill={name: values for signature in each for name, values in signature.fill.items()},
        )

    @property
    def contributions(self) -> pd.DataFrame:
        """What each member adds."""
        return pd.DataFrame.from_dict(self.scores, orient="index").rename_axis("member")

    @cached_property
    def weights(self) -> pd.Series:
        return self.contributions["weight"][list(self.members)]

    def baselines(self) -> dict[str, Fit]:
        shared = {name: fit for member in self.members.values() for name, fit in member.baselines().items()}
        return self.members | shared

    def summary(self) -> Summary:
        return Summary("Average of models", tables={"Members": self.contributions})

    def begin(self, draws: Draws) -> Memory:
        return {name: self.members[name].begin(own) for name, own in self._shares(draws).items()}

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        parts, memory = self._each(memory, rows, draws)
        return self._mixed(parts), memory

    def _mixed(self, parts: list[Prediction]) -> Prediction:
        mean = np.sum([weight * part.mean for weight, part in zip(self.weights, parts, strict=True)], axis=0)
        outside = np.any([part.outside for part in parts], axis=0)
        return Prediction(mean, np.hstack([part.members for part in parts]), outside)

    def to_tree(self) -> Tree:
        tree = {field.name: getattr(self, field.name) for field in fields(self)}
        return tree | {"kind": self.kind, "members": {name: fit.to_tree() for name, fit in self.members.items()}}

    @classmethod
    def from_tree(cls, tree: Tree, revive: Callable[[Tree], Fit], experts: Sequence[Any]) -> Self:
        parts = {name: part for name, part in tree.items() if name != "kind"}
        return storage.restore(cls, parts | {"members": {name: revive(fit) for name, fit in tree["members"].items()}})

    def _each(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[list[Prediction], Memory]:
        runs = {name: self.members[name].predict(memory[name], rows, own) for name, own in self._shares(draws).items()}
        return [prediction for prediction, _ in runs.values()], {name: held for name, (_, held) in runs.items()}

    def _shares(self, draws: Draws) -> dict[str, Draws]:
        edges = np.round(draws.members * np.cumsum(self.weights.to_numpy()) / self.weights.sum())
        counts = np.diff(edges, prepend=0).astype(int).tolist()
        return {name: draws.part(number, counts[number]) for number, name in enumerate(self.members)}


def average(fits: Mapping[str, Any] | Sequence[Any]) -> Average:
    """Bayesian model averaging: weigh mixtures of experts, fitted to the same flows, by their evidence."""
    named = dict(fits) if isinstance(fits, Mapping) else {f"model {n}": fit for n, fit in enumerate(fits, 1)}
    if not named or not all(hasattr(type(fit), "log_evidence") for fit in named.values()):
        raise StatewiseError("average needs one or more fits of an HME, which have an evidence to be weighed by.")
    if len({(fit.observations, fit.signature.step, fit.signature.warmup) for fit in named.values()}) > 1:
        raise StatewiseError("Evidence compares only fits to the same flows. Fit each to one record and warm-up.")
    evidence = np.array([fit.log_evidence for fit in named.values()])
    weights = np.exp(evidence - np.logaddexp.reduce(evidence))
    scores = [{"weight": w, "log evidence": e} for w, e in zip(weights.tolist(), evidence.tolist(), strict=True)]
    return Average({str(name): fit for name, fit in named.items()}, dict(zip(map(str, named), scores, strict=True)))
