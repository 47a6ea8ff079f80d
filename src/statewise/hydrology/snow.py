"""CemaNeige, for one band of temperature. Depths are in mm per step."""

import numpy as np

from statewise.compute import Array
from statewise.hydrology.lanes import Real, step, where

_ALL_SNOW, _ALL_RAIN = -1.0, 3.0  # °C


@step
def solid_share(temp: Real) -> Real:
    """The share of precipitation that falls as snow."""
    return min(max((_ALL_RAIN - temp) * (1 / (_ALL_RAIN - _ALL_SNOW)), 0.0), 1.0)


@step
def snow(
    pack: Real, thermal: Real, rain: Real, temp: Real, inertia: Real, melt_rate: Real, threshold: Real
) -> tuple[Real, Real, Real]:
    """Advance the pack and its temperature by one step, and return them with the rain and melt that leave.

    `inertia` (CTG) and `melt_rate` (Kf) are per step. Above `threshold` (Gth) the pack covers the whole band.
    """
    solid = solid_share(temp) * rain
    pack = pack + solid
    thermal = min(inertia * thermal + (1 - inertia) * temp, 0.0)
    potential = where(thermal < 0, 0.0, min(pack, melt_rate * max(temp, 0.0)))
    cover = min(pack * (1 / max(threshold, 1e-9)), 1.0)
    melt = (0.9 * cover + 0.1) * potential
    return pack - melt, thermal, rain - solid + melt


def snowfall(rain: Array, temp: Array) -> Array:
    """The solid part of a series of precipitation."""
    return np.interp(temp, [_ALL_SNOW, _ALL_RAIN], [1, 0]) * rain


def cover_threshold(rain: Array, temp: Array, step_days: float) -> float:
    """Gth: nine tenths of the mean annual snowfall."""
    return float(0.9 * np.nanmean(snowfall(rain, temp)) * 365.25 / step_days)
