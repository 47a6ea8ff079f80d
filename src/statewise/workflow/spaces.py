"""The ESDP structures that the main job tries on a catchment.

Flow comes from its own past and from water that arrives by quick and slow paths. There is no constant baseline: the
slow paths take its place, so that flow recedes when the rain stops.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from statewise.esdp.formula import Formula, Term
from statewise.esdp.identification import expressions
from statewise.esdp.space import Space
from statewise.evaluation import Signature
from statewise.states import Expression, definitions, parse, refuse_leak
from statewise.workflow.stores import Stores

# A search keeps only the dependences that the record proves. These keep every plausible one, shrunk by its evidence,
# which predicts better. The first adjusts the conceptual stores, and the second works from the rain itself.
ON_STORES = {
    "flow[t-1]": "level subsoil",
    "drainage[t]": "spring evaporation",
    "drainage[t-1]": "wet_year",
    "drainage[t-2]": "",
    "surplus[t]": "storm wetness",
    "surplus[t-1]": "storm wetness",
    "surplus[t-2]": "storm",
    "water[t]": "topsoil storm",
    "water[t-1]": "topsoil storm",
    "slow[t]": "spring evaporation",
    "deep[t]": "spring evaporation",
}
ON_RAIN = {
    "flow[t-1]": "level",
    "water[t]": "wetness topsoil storm",
    "water[t-1]": "wetness topsoil storm",
    "water[t-2]": "wetness storm",
    "surplus[t]": "spring evaporation",
    "slow[t]": "spring evaporation",
    "deep[t]": "spring evaporation",
}
_ORDERS = {"drainage": 3, "surplus": 3, "water": 2, "slow": 1, "deep": 1}
_FEW_ORDERS = {"drainage": 1, "surplus": 2, "slow": 1}


@dataclass(frozen=True)
class Vocabulary:
    """The named series and states of one catchment."""

    signature: Signature
    stores: Stores
    dated: bool
    seasons: bool
    """Whether the record is long enough to tell the season from the passing of time."""

    @cached_property
    def named(self) -> dict[str, Expression]:
        paths = {name: f"route(surplus, {self._steps(days)})" for name, days in self.stores.paths.items()}
        return definitions(self.stores.where() | paths | self._states)

    def space(self, extra: Sequence[str], *, short: bool) -> Space:
        """What the search looks through. A `short` record gets fewer terms."""
        columns, offered = self.signature.inputs, list(self._states)
        offered += ["snow"] * ("snow" in self.named) + ["radiation"] * ("radiation" in columns)
        if self.signature.days < 1:
            offered += [name for name in ("rain", "pet", "temp") if name in columns]
            offered += ["daytime(12)", "daytime(6)"] * self.dated
        states = [*(parse(text, self.named) for text in offered), *expressions(extra, {}, set(columns))]
        for state in states:
            refuse_leak(state, ["flow"])
        orders = _FEW_ORDERS if short else _ORDERS
        inputs = [parse(name, self.named) for name in orders]
        return Space(
            "flow", inputs, list(dict.fromkeys(states)), 1, orders, dict.fromkeys(orders, 0), 1, constant=False
        )

    def formula(self, structure: dict[str, str]) -> Formula:
        """A fixed structure, with those of its states that this record has."""

        def term(regressor: str, states: str) -> Term:
            names = [name if name in self._states else "winter" for name in states.split()]
            known = [parse(f"{name}[t]", self.named) for name in dict.fromkeys(names) if name in self._states]
            return Term(parse(regressor, self.named), tuple(known))

        return Formula("flow", tuple(term(*entry) for entry in structure.items()))

    @cached_property
    def _states(self) -> dict[str, str]:
        columns, capacity = self.signature.inputs, self.stores.constants["capacity"]
        states = {
            "topsoil": f"soil(water, demand, {capacity / 4:.0f})[t-1]",
            "wetness": f"soil(water, demand, {capacity:.0f})[t-1]",
            "subsoil": f"soil(water, demand, {capacity * 4:.0f})[t-1]",
            "storm": f"sqrt(route(water, {self._steps(2 * self.signature.days**0.5)}))",
            "wet_week": f"sqrt(route(surplus, {self._steps(5)}))",
            "wet_month": "sqrt(slow)",
            "wet_year": "sqrt(deep)",
            "level": "sqrt(maximum(flow[t-1], 0))",
        }
        states |= {"evaporation": f"ema(pet, {self._steps(15)})"} if "pet" in columns else {}
        states |= {"warmth": f"ema(temp, {self._steps(5)})"} if "temp" in columns else {}
        if self.seasons:
            states |= {"spring": "season(105)"} | ({} if "pet" in columns else {"winter": "season(15)"})
        return states

    def _steps(self, days: float) -> str:
        return f'"{days:.3g}D"' if self.signature.step is not None else f"{days:.3g}"
