"""States, predictors and numbers in a hydrologist's words."""

import math
from collections.abc import Iterable

import pandas as pd

from statewise.esdp.equation import Equation
from statewise.esdp.formula import ONE
from statewise.states import Expression, parse, quote

GLOSSARY = {
    "water": "the water that reaches the ground",
    "demand": "the evaporative demand",
    "surplus": "the water that the soil sheds",
    "drainage": "the outflow of a routing store",
    "slow": "the outflow of a slow store",
    "deep": "the outflow of a deep store",
    "topsoil": "the wetness of a shallow soil",
    "wetness": "the wetness of the soil",
    "subsoil": "the wetness of a deep soil",
    "storm": "the size of the current storm",
    "wet_week": "the wetness of the past week",
    "wet_month": "the wetness of the past weeks",
    "wet_year": "the long-term wetness",
    "level": "the level of flow",
    "evaporation": "recent potential evaporation",
    "warmth": "recent temperature",
    "spring": "the season, from October to April",
    "winter": "the season, from July to January",
    "snow": "the size of the snowpack",
}
"""The names that the main job gives to a catchment's regressors and states."""

EXPERT_PARAMETERS = {
    "x1": "capacity of the soil store, in mm",
    "x2": "water gained from outside the catchment, in mm",
    "x3": "capacity of the routing store, in mm",
    "x4": "base of the unit hydrograph, in days",
    "S": "capacity of the surface store, in mm",
    "K": "recession constant of baseflow",
    "BFI": "share of runoff that becomes baseflow",
    "loss": "what a river that runs dry loses before the gauge",
    "sigma": "spread of the expert's errors",
}

_COLUMNS = {
    "pet": "potential evaporation",
    "temp": "temperature",
    "base_storage": "the modelled base storage",
    "soil_moisture": "the modelled soil moisture",
    "simulated_flow": "the simulated flow",
    "flow_rise": "the rate at which the simulated flow is rising",
    "snow_storage": "the modelled snowpack",
    "water_input": "the water that reaches the ground",
}
_PHRASES = {
    "sum": "the total of {x} over {span}",
    "mean": "the mean of {x} over {span}",
    "min": "the lowest value of {x} in {span}",
    "max": "the highest value of {x} in {span}",
    "ema": "{x} averaged over about {span}",
    "route": "{x} averaged over about {span}",
    "soil": "the wetness of the soil",
    "runoff": "the water that the soil sheds",
    "snowpack": "the size of the snowpack",
    "snowmelt": "snowmelt",
    "season": "the time of year",
    "daytime": "the time of day",
    "time": "time",
}
_RISING = ("sqrt", "log", "log1p", "tanh")  # these change a state's scale, and not what high and low mean


def meaning(expression: Expression | str) -> str:
    """What a state or regressor is, or else its own text.

    >>> meaning("log1p(sum(rain, 7))[t-1]")
    'the total of rain over 7 steps, a step earlier'
    """
    part = parse(expression) if isinstance(expression, str) else expression
    if part.kind == "named":
        return GLOSSARY.get(str(part.settings[0])) or meaning(part.arguments[0])
    if part.kind == "column":
        return _COLUMNS.get(part.label, part.label)
    if part.kind == "lag":
        inner, lag = meaning(part.arguments[0]), part.settings[0]
        if not lag or " " not in inner:
            return str(part) if lag else inner
        return f"{inner}, {'a step' if lag == 1 else f'{lag} steps'} earlier"
    if part.kind in _RISING:
        return meaning(part.arguments[0])
    if part.kind in _PHRASES:
        length = part.settings[0] if part.settings else 0
        span = f"{length:g} steps" if not isinstance(length, str) else length.replace("D", " days")
        return _PHRASES[part.kind].format(x=meaning(part.arguments[0]) if part.arguments else "", span=span)
    return str(part)


def equation(fitted: Equation) -> list[str]:
    """An equation in pieces that should not be broken, with the value of each constant parameter."""
    output, pieces = quote(fitted.formula.output), []
    for term, parameter in zip(fitted.formula.terms, fitted.maps, strict=True):
        value = 1.0 if term.states else float(parameter())
        factor = f"f({', '.join(map(str, term.states))})" if term.states else number(abs(value), 4)
        regressor = "" if term.regressor == ONE else f" × {term.regressor.bracketed(2)}"
        pieces.append(f"{'−' if value < 0 else '+'} {factor}{regressor}")
    scale = [f", where {output} stands for its log"] if fitted.log else []
    return [f"{output}[t] =", pieces[0].removeprefix("+ "), *pieces[1:], *scale]


def listed(items: Iterable[str]) -> str:
    """Items as they are listed in a sentence."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def capital(text: str) -> str:
    """Start a sentence. What may be a user's name for a column keeps its case."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "recent ", "potential ")) else text


def number(value: object, digits: int = 3) -> str:
    """A value for a sentence or a table: some significant digits, and a true minus sign."""
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else "–" if value is pd.NA or value is None else str(value)
    if not math.isfinite(value):
        return "–"
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}" if value else "0"
    return text.replace("-", "−")


def fixed(value: float, places: int = 3) -> str:
    """A value with a set number of decimal places, unless it is large."""
    return f"{value:z.{places}f}".replace("-", "−") if abs(value) < 100 else number(float(value))


def score(value: float, places: int = 2) -> str:
    """An efficiency, with as many more places as it takes to tell it from 1."""
    needed = math.ceil(-math.log10(1 - value)) + places - 2 if 0 < value < 1 else 0
    return fixed(value, min(max(places, needed), 7))


def percent(share: float, *, signed: bool = False) -> str:
    return f"{share:{'+' * signed}z,.0%}".replace("-", "−") if abs(share) < 1e4 else number(100.0 * share)
