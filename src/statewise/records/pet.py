"""Potential evapotranspiration from temperature and latitude."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from statewise.exceptions import StatewiseError
from statewise.records.axis import DAY, source_of, step_of
from statewise.records.checks import numeric

_SOLAR_CONSTANT = 0.0820 * 24 * 60  # MJ/m² a day
_LATENT_HEAT = 2.45  # MJ/kg


def with_pet(frame: pd.DataFrame, latitude: float) -> pd.DataFrame:
    """Add `pet` in mm per step, by Oudin's formula, to a dated table with `temp` in °C.

    PET = Ra (T + 5) / (100 λ), where Ra is the radiation at the top of the atmosphere (FAO paper 56, equation 21)
    and T the day's mean temperature. A shorter step takes its share of the day's Ra, with noon at 12:00.
    """
    step = step_of(frame.index)
    result = frame.assign(pet=oudin(frame, latitude, step, frame.attrs.get("recipe", {}).get("stamps")))
    if "recipe" in frame.attrs:
        result.attrs["recipe"] = frame.attrs["recipe"] | {"latitude": float(latitude), "oudin": True}
    return result


def oudin(frame: pd.DataFrame, latitude: float, step: pd.Timedelta | None, stamps: str | None) -> NDArray[np.float64]:
    """The values that `with_pet` adds."""
    if not -90 <= latitude <= 90:
        raise StatewiseError(f"The latitude is {latitude}. Give it in degrees, from -90 (south) to 90 (north).")
    if step is None or not isinstance(frame.index, pd.DatetimeIndex) or frame.attrs.get("undated"):
        raise StatewiseError(f"{source_of(frame)} needs a run of dates for PET to be computed. Add them, or give PET.")
    temp, days = pd.Series(numeric(frame, ["temp"])["temp"]), step / DAY
    start = frame.index.tz_localize(None) - (step if stamps == "end" and days < 1 else 0 * DAY)
    season = 2 * np.pi * (start.day_of_year.to_numpy() + max(days - 1, 0) / 2) / 365
    declination, place = 0.409 * np.sin(season - 1.39), np.radians(latitude)
    sunset = np.arccos(np.clip(-np.tan(place) * np.tan(declination), -1, 1))

    def sunshine_until(hour_angle: NDArray[np.float64] | float) -> NDArray[np.float64]:
        angle = np.clip(hour_angle, -sunset, sunset)
        return angle * np.sin(place) * np.sin(declination) + np.cos(place) * np.cos(declination) * np.sin(angle)

    if days < 1:
        temp = temp.groupby(start.normalize()).transform("mean")
        first = 2 * np.pi * (((start - start.normalize()) / DAY).to_numpy() - 0.5)
        sunshine = sunshine_until(first + 2 * np.pi * days) - sunshine_until(first)
    else:
        sunshine = 2 * sunshine_until(np.pi) * days
    radiation = _SOLAR_CONSTANT / (2 * np.pi) * (1 + 0.033 * np.cos(season)) * np.maximum(sunshine, 0)
    return radiation / _LATENT_HEAT * np.maximum(temp.to_numpy() + 5, 0) / 100
