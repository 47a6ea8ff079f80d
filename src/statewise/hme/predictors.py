"""Predictors, and the features that gates and sigmas are linear in (equations 3 to 5)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.hme.memory import BASE_STORAGE, FLOW_RISE, SIMULATED_FLOW, SNOWPACK, SOIL_MOISTURE, WATER_INPUT

GATES = ("constant", "linear", "polynomial", "spline")
MODELLED = {
    "base_storage": BASE_STORAGE,
    "soil_moisture": SOIL_MOISTURE,
    "simulated_flow": SIMULATED_FLOW,
    "flow_rise": FLOW_RISE,
    "snow_storage": SNOWPACK,
    "water_input": WATER_INPUT,
}
"""The predictors that the model itself works out, and their rows of memory."""


class Feature(NamedTuple):
    """((predictor held within low and high) - centre) * scale, to a power."""

    predictor: str
    label: str
    low: float
    high: float
    centre: float
    scale: float
    power: int = 1

    def of(self, values: Array) -> Array:
        """Its value. Where the predictor is undefined, as the log of zero is, it takes the nearest limit or centre."""
        bounded = np.clip(np.where(np.isnan(values), self.centre, values), self.low, self.high)
        return ((bounded - self.centre) * self.scale) ** self.power


@dataclass(frozen=True)
class Spread:
    """How a predictor was distributed over the fitted steps."""

    quartiles: tuple[float, ...]
    """With the least and the greatest value."""
    mean: float
    sd: float

    @classmethod
    def of(cls, values: Array) -> "Spread":
        return cls(tuple(np.quantile(values, np.linspace(0, 1, 5)).tolist()), float(values.mean()), float(values.std()))

    def features(self, name: str, gate: str) -> list[Feature]:
        """The features of a predictor under a kind of gate. One that never varied has none."""
        low, high = self.quartiles[0], self.quartiles[-1]
        least = 1e-6 * max(abs(low), abs(high))
        if gate == "constant" or high - low <= least:
            return []
        if name == "base_storage":
            high += 2 * (high - low)  # its spread was taken from one expert alone, and a mixture's can be wider
        if gate == "spline":
            # Each ramp rises from 0 to 1 between two knots. Tied knots, as with rain, leave no ramp between them.
            ramps = [(left, right) for left, right in pairwise(self.quartiles) if right - left > 1e-3 * self.sd]
            return [
                Feature(
                    name,
                    f"{name}, piece {i + 1}",
                    left,
                    right if i + 1 < len(ramps) else high,
                    left,
                    1 / (right - left),
                )
                for i, (left, right) in enumerate(ramps)
            ]
        linear = Feature(name, name, low, high, self.mean, 1 / self.sd)
        return [linear] if gate == "linear" else [linear, linear._replace(label=f"{name}, squared", power=2)]
