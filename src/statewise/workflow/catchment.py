"""The members that the main job fits to a catchment, and how they are joined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from statewise.esdp.fit import ESDPFit
from statewise.esdp.model import fit_formula
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit, Training, training
from statewise.evaluation.errors import BoxCox, ErrorModel
from statewise.evaluation.guard import Guard
from statewise.hme import HME
from statewise.pooling import Pool
from statewise.pooling.stacking import contributions, stack
from statewise.states import definitions, parse
from statewise.workflow.members import Frames, Member
from statewise.workflow.spaces import catchment_plan
from statewise.workflow.stores import size_stores


def catchment_members(records: Training, states: Sequence[str], dated: bool, seed: int) -> list[Member]:
    signature = records.signature
    warmup = signature.warmup

    def search(frames: Frames, _: Any = None) -> Identification:
        own = training(frames, "flow", signature.inputs, warmup=warmup)
        stores = size_stores(own)
        found = catchment_plan(signature, stores, states, dated).search(frames, warmup, None)
        water = parse("water", definitions(stores.where(signature.inputs)))
        guard = Guard.fit(water, own, lambda guard: replace(found.best, guard=guard))
        return replace(found, best=replace(found.best, guard=guard))

    def again(frames: Frames, found: Identification) -> ESDPFit:
        from statewise.esdp.problem import Settings
        settings = Settings(refine=True, ranks=(5, 12, 0), longest_growth=max(round(7 / signature.days), 1))
        return replace(fit_formula(found.best.equation.formula, frames, settings, warmup), guard=found.best.guard)

    def conceptual(name: str, model: HME, sample: bool) -> Member:
        def fit(frames: Frames, start: Any = None, sample: bool = False) -> Fit:
            return model.fit(frames, rng=seed, warmup=warmup, start=start, sample=sample)

        return Member(name, fit, fit, lambda frames, start: fit(frames, start, sample))

    esdp = Member("ESDP", search, again, search)
    if "pet" not in signature.inputs:
        return [esdp]
    return [conceptual("HME", HME(), True), esdp, conceptual("GR4J", HME("gr4j", snow="auto"), False)]


def pooled(fits: dict[str, Fit], observed: Any, unseen: Any, records: Training) -> Fit:
    seen = np.isfinite(observed)
    weights = stack(observed[seen], unseen[:, seen], 0.5)
    errors = ErrorModel.fit(observed, weights @ unseen, orders=((2, 1),), transform=BoxCox(0.3, 0.01 * np.nanmean(observed), 0.0), gaussian=False)
    return Pool(fits, contributions(list(fits), observed[seen], unseen[:, seen], weights), errors)
