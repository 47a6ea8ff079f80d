"""Sizing the conceptual stores that a catchment's states are built from.

ESDP estimates how parameters depend on states, but not the constants inside a state. Those are chosen first, by how
well a few linear reservoirs, fed by the stores, can match the flow.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from statewise.compute import Array
from statewise.evaluation import Training
from statewise.hydrology.snow import snowfall
from statewise.states import Program, definitions, parse

_LEAST_SNOW = 0.02  # share of the precipitation
_PULL = 0.004  # towards typical values, so that what the flow cannot tell stays typical


class Constant(NamedTuple):
    """A constant to be sized, in steps from its typical value: multiplicative ones, unless that value is 0."""

    typical: float
    low: float
    high: float
    first_step: float
    unit: float = 1.0

    def at(self, free: float) -> float:
        return float(self.typical * np.exp(free) if self.typical else self.unit * free)


@dataclass(frozen=True)
class Stores:
    """A soil store, behind a snowpack where there is snow."""

    constants: dict[str, float]
    has_pet: bool
    span: float
    """The days that the record covers, which limit how slow a path it can tell from a constant."""

    @property
    def paths(self) -> dict[str, float]:
        """The time constants, in days, of the reservoirs that feed the baseflow."""
        return {"slow": min(20, self.span / 25), "deep": min(150, self.span / 6)}

    def where(self) -> dict[str, str]:
        """Definitions of `water`, which reaches the ground, `demand` for it, and the `surplus` that the soil sheds."""
        named = {"water": "rain", "demand": "{evaporation}" + " * pet" * self.has_pet}
        if "melt" in self.constants:
            arguments = "rain, temp + {offset}, {melt}, {cover}, {spread}"
            named |= {"water": f"liquid({arguments})", "snow": f"log1p(snowpack({arguments}))"}
        if "january" in self.constants:
            named["demand"] += " * exp({january} * season(15) + {april} * season(105))"
        named["surplus"] = "route(route(runoff(water, demand, {capacity}), {travel}), {travel})"
        named["drainage"] = "drain(surplus, {routing})"
        numbers = {name: f"{float(f'{value:.3g}'):g}" for name, value in self.constants.items()}
        return {name: text.format(**numbers).replace("+ -", "- ") for name, text in named.items()}


def size_stores(records: Training, *, seasons: bool) -> Stores:
    """The stores under which linear reservoirs best match the flow. With `seasons`, a cycle may stand for PET."""
    signature, constants = records.signature, _constants(records, seasons)
    flow = np.concatenate(records.targets)
    seen = np.isfinite(flow)
    weights = (flow[seen] + 0.5 * flow[seen].mean() + 1e-9) ** -0.25

    def stores_at(free: Array) -> Stores:
        values = {name: constant.at(x) for (name, constant), x in zip(constants.items(), free, strict=True)}
        return Stores(values, "pet" in signature.inputs, max(map(len, records.records)) * signature.days)

    def cost(free: Array) -> float:
        stores = stores_at(free)
        paths = [f"{series}[t-{lag}]" for series in ("surplus", "drainage") for lag in range(3)]
        paths += [f"route(surplus, {days / signature.days:.4g})" for days in stores.paths.values()]
        named = definitions(stores.where())
        program = Program([parse(path, named) for path in paths], signature.step)
        parts = [program.evaluate(rows.columns, rows.index)[0] for rows in records.records]
        misfit = _log_misfit(np.concatenate(parts, axis=1)[:, seen] * weights, flow[seen] * weights)
        return misfit + _PULL * float(free @ free)

    _, lows, highs, steps, _ = zip(*constants.values(), strict=True)
    simplex = np.vstack([np.zeros(len(steps)), np.diag(steps)])
    options = {"initial_simplex": simplex, "maxfev": 35 * len(steps), "xatol": 0.03, "fatol": 1e-3}
    return stores_at(minimize(cost, simplex[0], method="Nelder-Mead", bounds=np.c_[lows, highs], options=options).x)


def _log_misfit(paths: Array, flow: Array) -> float:
    """The log mean square error of the best sum of paths in which none counts negatively."""
    products = paths @ paths.T
    root = np.linalg.cholesky(products + (1e-9 * np.trace(products) + 1e-300) * np.eye(len(products)))
    gains = nnls(root.T, np.linalg.solve(root, paths @ flow))[0]
    return float(np.log(np.mean((flow - gains @ paths) ** 2) + 1e-300))


def _constants(records: Training, seasons: bool) -> dict[str, Constant]:
    days, names = records.signature.days, records.signature.inputs
    columns = {name: np.concatenate([rows.columns[name] for rows in records.records]) for name in names}
    rain = columns["rain"]
    loss = max(rain.mean() - np.nanmean(np.concatenate(records.targets)), 0.1 * rain.mean(), 1e-6)
    constants = {
        "capacity": Constant(300, -2.5, 2.5, 0.7),
        "evaporation": Constant(1 if "pet" in names else loss, -0.7, 1.4, 0.3),
        "travel": Constant(0.5 * days**-0.6, -2.5, 2.5, 0.6),
        "routing": Constant(80 * days**-0.25, -3, 3, -0.7),
    }
    if seasons and "pet" not in names:
        constants |= {"january": Constant(0, -2, 2, -0.6), "april": Constant(0, -1.5, 1.5, 0.3)}
    if "temp" in names and (snow := snowfall(rain, columns["temp"]).mean()) > _LEAST_SNOW * rain.mean():
        constants |= {
            "offset": Constant(0, -2, 2, 0.4, unit=3),
            "melt": Constant(3.5, -1.5, 1.5, 0.4),
            "cover": Constant(0.5 * snow * 365.25 / days + 1, -3, 2, -0.8),
            "spread": Constant(2, -3, 1.1, 0.45),
        }
    return constants
