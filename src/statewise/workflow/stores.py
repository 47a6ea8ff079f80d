"""Sizing the conceptual stores that a catchment's states are built from.

ESDP estimates how parameters depend on states, but not the constants inside a state. Those are chosen first, by how
well a few linear reservoirs, fed by the stores, can match the flow.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, nnls

from statewise.compute import Array
from statewise.evaluation import Training
from statewise.states import Program, definitions, parse

_LEAST_SNOW = 0.02  # share of the precipitation


@dataclass(frozen=True)
class Stores:
    """A soil store, behind a snowpack where there is snow."""

    capacity: float = 300.0
    evaporation: float = 1.0
    """What PET is multiplied by. Without PET, it is a steady loss in mm a step."""
    travel: float = 0.3
    """Steps spent in each of the two reservoirs that delay the soil's surplus."""
    routing: float = 80.0
    snow: tuple[float, float, float, float] | None = None
    """Offset of the temperature, melt rate, depth of full cover, and spread of the temperature."""
    span: float = 3650.0
    """The days that the record covers, which limit how slow a path it can tell from a constant."""

    @property
    def paths(self) -> dict[str, float]:
        """The time constants, in days, of the reservoirs that feed the baseflow."""
        return {"slow": min(20, self.span / 25), "deep": min(150, self.span / 6)}

    @property
    def seasons(self) -> bool:
        """Whether the record is long enough to tell the season from the passing of time."""
        return self.span > 500

    def where(self, columns: tuple[str, ...]) -> dict[str, str]:
        """Definitions of `water`, which reaches the ground, `demand` for it, and the `surplus` that the soil sheds."""
        named = {"water": "rain"}
        if self.snow:
            offset, melt, cover, spread = self.snow
            arguments = (
                f"rain, temp {'-' if offset < 0 else '+'} {abs(offset):.2f}, {melt:.3g}, {cover:.0f}, {spread:.2f}"
            )
            named = {"water": f"liquid({arguments})", "snow": f"log1p(snowpack({arguments}))"}
        named["demand"] = f"{self.evaporation:.3g}" + " * pet" * ("pet" in columns)
        named["surplus"] = (
            f"route(route(runoff(water, demand, {self.capacity:.0f}), {self.travel:.3g}), {self.travel:.3g})"
        )
        return named | {"drainage": f"drain(surplus, {self.routing:.3g})"}


def size_stores(records: Training) -> Stores:
    """The stores under which linear reservoirs best match the flow."""
    signature = records.signature
    flow = np.concatenate(records.targets)
    seen = np.isfinite(flow)
    weights = (flow[seen] + 0.5 * flow[seen].mean() + 1e-9) ** -0.25
    paths = [f"{series}[t-{lag}]" for series in ("surplus", "drainage") for lag in range(3)]
    first = replace(_first_guess(records), span=max(map(len, records.records)) * signature.days)
    paths += [f"route(surplus, {days / signature.days:.4g})" for days in first.paths.values()]

    def misfit(stores: Stores) -> float:
        named = definitions(stores.where(signature.inputs))
        program = Program([parse(path, named) for path in paths], signature.step)
        parts = [program.evaluate(rows.columns, rows.index)[0] for rows in records.records]
        design = np.concatenate(parts, axis=1)[:, seen] * weights
        products = design @ design.T
        root = np.linalg.cholesky(products + (1e-9 * np.trace(products) + 1e-300) * np.eye(len(products)))
        gains = nnls(root.T, np.linalg.solve(root, design @ (weights * flow[seen])))[0]
        return float(np.log(np.mean((weights * flow[seen] - gains @ design) ** 2) + 1e-300))

    def stores_at(free: Array) -> Stores:
        typical = (300, first.evaporation, 0.5 * signature.days**-0.6, 80 * signature.days**-0.25)
        capacity, evaporation, travel, routing = map(float, np.exp(free[:4]) * typical)
        stores = Stores(capacity, evaporation, travel, routing, span=first.span)
        if first.snow is None:
            return stores
        return replace(
            stores, snow=(3 * free[4], 3.5 * np.exp(free[5]), first.snow[2] * np.exp(free[6]) + 1, 2 + 2 * free[7])
        )

    def cost(free: Array) -> float:
        return misfit(stores_at(free)) + 0.004 * float(free @ free)  # what the flow cannot tell stays typical

    bounds = [(-2.5, 2.5), (-0.7, 1.4), (-2.5, 2.5), (-3, 3), (-2, 2), (-1.5, 1.5), (-3, 2), (-0.99, 2)][
        : 8 if first.snow else 4
    ]
    simplex = np.vstack([np.zeros(len(bounds)), np.diag([0.7, 0.3, 0.6, -0.7, 0.4, 0.4, -0.8, 0.5][: len(bounds)])])
    options = {"initial_simplex": simplex, "maxfev": 35 * len(bounds), "xatol": 0.03, "fatol": 1e-3}
    return stores_at(minimize(cost, simplex[0], method="Nelder-Mead", bounds=bounds, options=options).x)


def _first_guess(records: Training) -> Stores:
    columns = {
        name: np.concatenate([rows.columns[name] for rows in records.records]) for name in records.signature.inputs
    }
    rain, loss = columns["rain"], 1.0
    if "pet" not in columns:
        loss = max(rain.mean() - np.nanmean(np.concatenate(records.targets)), 0.1 * rain.mean(), 1e-6)
    if (
        "temp" not in columns
        or (snowfall := rain @ np.clip((3 - columns["temp"]) / 4, 0, 1)) <= _LEAST_SNOW * rain.sum()
    ):
        return Stores(evaporation=loss)
    yearly = snowfall / len(rain) / records.signature.days * 365.25
    return Stores(evaporation=loss, snow=(0.0, 3.5, 0.5 * yearly, 2.0))
