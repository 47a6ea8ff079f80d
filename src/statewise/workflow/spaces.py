"""The candidate structures that the main job searches, for a catchment and for any other system."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from statewise.compute import Progress
from statewise.esdp.identification import expressions, search
from statewise.esdp.problem import Problem, Settings, gather
from statewise.esdp.ranking import Identification
from statewise.esdp.space import Space
from statewise.evaluation import Signature
from statewise.states import definitions, parse, quote, refuse_leak
from statewise.workflow.stores import Stores

WEATHER = ("rain", "pet", "temp", "radiation")
_SLOW_DAYS, _DEEP_DAYS = 20, 150


@dataclass(frozen=True)
class Plan:
    """A space to search, and how its candidates are estimated."""

    space: Space
    settings: Settings

    def search(self, frames: Sequence[pd.DataFrame], warmup: int, progress: Progress | None) -> Identification:
        space = self.space
        records = gather(frames, space.output.label, (*space.regressors, *space.states), warmup)
        return search(space, Problem(records, space.regressors, space.states, self.settings), progress=progress)


def catchment_plan(
    signature: Signature, stores: Stores, extra: Sequence[str], dated: bool, max_states: int = 1
) -> Plan:
    """Flow from its own past and from water that arrives by quick and slow paths.

    There is no constant baseline. The slow paths take its place, so that flow recedes when the rain stops.
    """
    columns, days = signature.inputs, signature.days

    def steps(length: float) -> str:
        return f'"{length:g}D"' if signature.step is not None else f"{length:g}"

    states = {
        "topsoil": f"soil(water, demand, {stores.capacity / 4:.0f})[t-1]",
        "wetness": f"soil(water, demand, {stores.capacity:.0f})[t-1]",
        "subsoil": f"soil(water, demand, {stores.capacity * 4:.0f})[t-1]",
        "storm": f"sqrt(route(water, {steps(2 * days**0.5)}))",
        "wet_week": f"sqrt(route(surplus, {steps(5)}))",
        "wet_month": "sqrt(slow)",
        "wet_year": "sqrt(deep)",
        "level": "sqrt(maximum(flow[t-1], 0))",
    }
    states |= {"evaporation": f"ema(pet, {steps(15)})"} if "pet" in columns else {}
    states |= {"warmth": f"ema(temp, {steps(5)})"} if "temp" in columns else {}
    states |= {"spring": "season(105)"} | ({} if "pet" in columns else {"winter": "season(15)"}) if dated else {}
    where = stores.where(columns) | {
        "slow": f"route(surplus, {steps(_SLOW_DAYS)})",
        "deep": f"route(surplus, {steps(_DEEP_DAYS)})",
    }
    offered = [*states, *(["snow"] if stores.snow else []), *(["radiation"] if "radiation" in columns else [])]
    if days < 1:
        offered += [name for name in ("rain", "pet", "temp") if name in columns] + ["daytime(12)", "daytime(6)"] * dated
    orders = {"drainage": 3, "surplus": 3, "water": 2, "slow": 1, "deep": 1}
    named = definitions(where | states)
    candidates = [*(parse(text, named) for text in offered), *expressions(extra, {}, set(columns))]
    for candidate in candidates:
        refuse_leak(candidate, ["flow"])
    inputs = [parse(name, named) for name in orders]
    space = Space("flow", inputs, candidates, 1, orders, dict.fromkeys(orders, 0), max_states, constant=False)
    return Plan(space, Settings(refine=True, ranks=(5, 12, 0), longest_growth=max(round(7 / days), 1)))
