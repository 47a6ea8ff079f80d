"""CemaNeige, for one band of temperature. Depths are in mm per step."""

import numpy as np

from statewise.compute import Array
from statewise.hydrology.lanes import Real, step, where


@step
def solid_share(temp: Real) -> Real:
    """All snow at -1 °C, and all rain at 3 °C."""
    return min(max((3 - temp) * 0.25, 0.0), 1.0)


@step
def snow(
    pack: Real, thermal: Real, rain: Real, temp: Real, inertia: Real, melt_rate: Real, threshold: Real
) -> tuple[Real, Real, Real]:
    """Advance the pack and its temperature by one step, and return them with the rain and melt that leave.

    `inertia` (CTG) and `melt_rate` (Kf) are per step. Above `threshold` (Gth) the pack covers the whole band.
    """
    snowfall = solid_share(temp) * rain
    pack = pack + snowfall
    thermal = min(inertia * thermal + (1 - inertia) * temp, 0.0)
    potential = where(thermal < 0, 0.0, min(pack, melt_rate * max(temp, 0.0)))
    cover = min(pack * (1 / max(threshold, 1e-9)), 1.0)
    melt = (0.9 * cover + 0.1) * potential
    return pack - melt, thermal, rain - snowfall + melt


def cover_threshold(rain: Array, temp: Array, step_days: float) -> float:
    """Gth: nine tenths of the mean annual snowfall."""
    snowfall = np.interp(temp, [-1, 3], [1, 0]) * rain
    return float(0.9 * np.nanmean(snowfall) * 365.25 / step_days)
