"""The members that the main job fits to a catchment, and the pool that joins them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.identification import search
from statewise.esdp.model import fit_formula, tailored
from statewise.esdp.problem import Problem, Settings, gather
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit, Training, training
from statewise.evaluation.guard import Guard
from statewise.hme import HME
from statewise.pooling import Pool
from statewise.states import Expression
from statewise.workflow.members import Frames, Member, Plan
from statewise.workflow.spaces import ON_RAIN, ON_STORES, Vocabulary
from statewise.workflow.stores import size_stores

Guarded = TypeVar("Guarded", ESDPFit, Pool)

_PRIOR_WEIGHTS = {"HME": 2, "ESDP": 1, "ESDP on stores": 2, "ESDP on rain": 2, "GR4J": 1}
# The pool needs only the bulk of the posterior, so a sampler that is slow to converge may not hold up the job.
_MOST_EVALUATIONS, _MOST_SAMPLED_STEPS = 200_000, 5 * 10**9
_SHORT = 150  # usable steps, below which only a small ESDP model can be fitted


@dataclass(frozen=True)
class Catchment(Plan):
    """ESDP models, and with PET a mixture of experts and GR4J as well."""

    records: Training
    states: Sequence[str]
    dated: bool
    seed: int

    def members(self) -> list[Member]:
        members = [self._searched()]
        if not self._is_short:
            members += [
                self._fixed("ESDP on stores", ON_STORES, (4, 3, 0)),
                self._fixed("ESDP on rain", ON_RAIN, (5, 8, 0)),
            ]
            if "pet" in self.records.signature.inputs:
                mixture, single = (
                    self._experts("HME", HME(), True),
                    self._experts("GR4J", HME("gr4j", snow="auto"), False),
                )
                members = [mixture, *members, single]  # the longest job goes first
        return members

    def notes(self) -> list[str]:
        if "pet" not in self.records.signature.inputs:
            way = "a latitude, so that it is computed from the temperature"
            way = way if "temp" in self.records.signature.inputs else "PET, or temperature and a latitude"
            return [f"ESDP was fitted alone: conceptual experts need PET, and the record has none. Give {way}."]
        return ["ESDP was fitted alone: the record is too short for conceptual experts."] * self._is_short

    def join(self, fits: dict[str, Fit], observed: Array, unseen: Array, frames: Frames) -> Fit:
        pool = Pool.fit(fits, observed, unseen, np.array([_PRIOR_WEIGHTS[name] for name in fits]))
        return self._guarded(pool, fits["ESDP"].guard.water, frames)  # type: ignore[attr-defined]

    @property
    def _is_short(self) -> bool:
        return bool(np.isfinite(np.concatenate(self.records.targets)).sum() < _SHORT)

    def _searched(self) -> Member:
        settings = self._settings((5, 12, 0))

        def first(frames: Frames, _: Any = None) -> Identification:
            words = self._vocabulary(frames)
            space = words.space(self.states, short=self._is_short)
            records = gather(frames, "flow", (*space.regressors, *space.states), self.records.signature.warmup)
            found = search(space, Problem(records, space.regressors, space.states, settings))
            best = tailored(found.best, frames, self.records.signature.warmup)
            return replace(found, best=self._guarded(best, words.named["water"], frames))

        return Member("ESDP", first, lambda frames, found: self._again(frames, found.best, settings), first)

    def _fixed(self, name: str, structure: dict[str, str], ranks: tuple[int, int, int]) -> Member:
        settings = self._settings(ranks)

        def first(frames: Frames, _: Any = None) -> Fit:
            words = self._vocabulary(frames)
            fit = fit_formula(words.formula(structure), frames, settings, self.records.signature.warmup)
            return self._guarded(replace(fit, linear=()), words.named["water"], frames)

        return Member(name, first, lambda frames, fit: self._again(frames, fit, settings), first)

    def _experts(self, name: str, model: HME, sampled: bool) -> Member:
        budget = min(_MOST_EVALUATIONS, _MOST_SAMPLED_STEPS // sum(map(len, self.records.records)))
        options: dict[str, Any] = {"rng": self.seed, "warmup": self.records.signature.warmup, "max_evaluations": budget}

        def fit(frames: Frames, start: Any = None, sample: bool = False) -> Fit:
            return model.fit(frames, start=start, sample=sample, **options)

        return Member(name, fit, fit, lambda frames, start: fit(frames, start, sampled))

    def _again(self, frames: Frames, fit: ESDPFit, settings: Settings) -> Fit:
        return replace(fit_formula(fit.equation.formula, frames, settings, fit.signature.warmup), guard=fit.guard)

    def _guarded(self, fit: Guarded, water: Expression, frames: Frames) -> Guarded:
        guard = Guard.fit(water, self._training(frames), lambda guard: replace(fit, guard=guard))
        return replace(fit, guard=guard)

    def _vocabulary(self, frames: Frames) -> Vocabulary:
        days = self.records.signature.days
        seasons = self.dated and days < 100 and days * sum(map(len, frames)) > 500
        return Vocabulary(
            self.records.signature, size_stores(self._training(frames), seasons=seasons), self.dated, seasons
        )

    def _training(self, frames: Frames) -> Training:
        return training(frames, "flow", self.records.signature.inputs, warmup=self.records.signature.warmup)

    def _settings(self, ranks: tuple[int, int, int]) -> Settings:
        return Settings(refine=True, ranks=ranks, longest_growth=max(round(7 / self.records.signature.days), 1))
