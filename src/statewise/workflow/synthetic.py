"""A generated catchment whose state dependence is known."""

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Seed, seed_of
from statewise.exceptions import StatewiseError

_CAPACITY = 150.0  # mm
_PATHS = ((0.7, 0.6), (0.3, 0.97))  # the share and the daily recession of the quick and the slow reservoir
SAME_DAY = sum(share * (1 - recession) for share, recession in _PATHS)
"""The share of a day's runoff that reaches the gauge on that day."""


def synthetic_catchment(years: float = 8, rng: Seed = None) -> pd.DataFrame:
    """Daily `rain`, `pet`, `temp` and `flow` of a catchment in which wetter soil sheds more of the rain.

    The flow has persistent errors of about 10%.
    """
    if not 0 < years <= 200:
        raise StatewiseError(f"years must be above 0 and at most 200, not {years!r}.")
    generator = np.random.default_rng(seed_of(rng))
    index = pd.date_range("2001-01-01", periods=max(round(365.25 * years), 2), name="date")
    summer = np.cos(2 * np.pi * (index.day_of_year.to_numpy() - 196) / 365.25)
    clouds, warmth, error = (_persistent(generator, len(index), memory) for memory in (0.5, 0.7, 0.8))
    rain = np.round((clouds > 0.15 + 0.2 * summer) * generator.gamma(0.8, 8, len(index)), 1)
    pet = np.round((1.9 + 1.5 * summer) * np.exp(-0.15 * clouds), 2)
    runoff = rain * runoff_coefficient(wetness(rain, pet))
    flow = sum(share * _reservoir(runoff, recession, runoff.mean()) for share, recession in _PATHS)
    columns = {"rain": rain, "pet": pet, "temp": np.round(14 + 6 * summer + 2 * warmth, 1)}
    return pd.DataFrame(columns | {"flow": np.round(flow * np.exp(0.1 * error), 4)}, index)


def runoff_coefficient(wetness: Array) -> Array:
    """The true share of rain that runs off."""
    return 0.05 + 0.85 / (1 + np.exp((0.6 - wetness) / 0.05))


def wetness(rain: Array, pet: Array) -> Array:
    """How full the soil is at the start of each day."""
    levels, level = np.empty(len(rain)), 0.6
    for day, (fall, demand) in enumerate(zip(rain, pet, strict=True)):
        levels[day] = level
        level += (fall * (1 - runoff_coefficient(levels[day])) - demand * min(1.5 * level, 1)) / _CAPACITY
    return levels


def _reservoir(inflow: Array, recession: float, first: float) -> Array:
    return pd.Series(np.r_[first, inflow]).ewm(alpha=1 - recession, adjust=False).mean().to_numpy()[1:]


def _persistent(generator: np.random.Generator, days: int, memory: float) -> Array:
    """A standard normal AR(1) series."""
    return _reservoir(generator.normal(0, np.sqrt((1 + memory) / (1 - memory)), days), memory, generator.normal())
