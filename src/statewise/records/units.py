"""Units of rain, flow and temperature: their spellings, and their worth in millimetres and degrees Celsius."""

import re
import unicodedata
from dataclasses import dataclass

from statewise.exceptions import StatewiseError

# Label: spellings, kind, and size in mm or m³.
_AMOUNTS = {
    "mm": (r"mm|millimet(?:re|er)s?|kg/?m-?2|l/?m-?2", "depth", 1.0),
    "0.1 mm": (r"0[.,]1mm|1/10mm|tenthsof(?:a)?mm", "depth", 0.1),
    "cm": (r"cm|centimet(?:re|er)s?", "depth", 10.0),
    "m": (r"m|met(?:re|er)s?|mofwaterequivalent", "depth", 1000.0),
    "in": (r"in|inch(?:es)?", "depth", 25.4),
    "m3": (r"m3|cubicmet(?:re|er)s?", "volume", 1.0),
    "l": (r"l|lit(?:re|er)s?", "volume", 1e-3),
    "ML": (r"ml|megalit(?:re|er)s?", "volume", 1e3),
    "GL": (r"gl|gigalit(?:re|er)s?|hm3", "volume", 1e6),
    "ft3": (r"ft3|cubicf(?:ee|oo)?t|cuft", "volume", 0.3048**3),
    "acre-ft": (r"ac(?:re)?-?f(?:ee|oo)?t", "volume", 43560 * 0.3048**3),
}
_TIMES = {
    "s": (r"s|secs?|seconds?", 1.0),
    "min": (r"mins?|minutes?", 60.0),
    "h": (r"h|hrs?|hours?", 3600.0),
    "day": (r"d|days?|j|jour|tag|dan|dia", 86400.0),
    "month": (r"mon|months?", 86400 * 365.25 / 12),
    "year": (r"a|y|yr|years?", 86400 * 365.25),
}
_TEMPERATURES = {
    "degC": (r"c|celsius|centigrade", 1.0, 0.0),
    "0.1 degC": (r"c|celsius", 0.1, 0.0),
    "degF": (r"f|fahrenheit", 5 / 9, 32.0),
    "K": (r"k|kelvin", 1.0, 273.15),
}
_NICKNAMES = {"cms": "m3/s", "cumec": "m3/s", "cumecs": "m3/s", "cfs": "ft3/s", "cusecs": "ft3/s", "lps": "l/s"}
_FILLER = {"in", "m", "l", "a", "j"}


@dataclass(frozen=True)
class Unit:
    """A depth, volume or temperature. `seconds` makes it a rate, and without it an amount is per step."""

    label: str
    kind: str
    size: float
    seconds: float | None = None
    zero: float = 0.0

    def suits(self, role: str) -> bool:
        """Whether a column with this role can be in this unit."""
        return self.kind in {"temp": ("temperature",), "flow": ("depth", "volume")}.get(role, ("depth",))


def plain(text: str) -> str:
    """Lower case, with no accents or raised digits."""
    letters = unicodedata.normalize("NFKD", text.replace("º", "°")).replace("−", "-")
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).casefold()


def parse_unit(text: str) -> Unit | None:
    """The unit that the whole of `text` spells, if any."""
    spelled = re.sub(r"[\s_]per[\s_]", "/", plain(text))
    spelled = re.sub(r"[\s^*·_{}()\[\]]|(?<!\d)\.|\.(?!\d)|/(?:time ?)?step", "", spelled)
    spelled = _NICKNAMES.get(spelled, spelled)
    if re.fullmatch(r"l/?s(?:-1)?/?km-?2", spelled):
        return Unit("l/s/km2", "depth", 1e-6, 1.0)
    for name, (spellings, size, zero) in _TEMPERATURES.items():
        if re.fullmatch(rf"{'0[.,]1' * (size == 0.1)}(?:°|o|deg(?:rees?)?)?(?:{spellings})", spelled):
            return Unit(name, "temperature", size, zero=zero)
    for name, (spellings, kind, size) in _AMOUNTS.items():
        if re.fullmatch(spellings, spelled):
            return Unit(name, kind, size)
    for name, (spellings, kind, size) in _AMOUNTS.items():
        # Bare "ms", "min" and "ma" are not metres in a second, and so on.
        joint = "/" if name in ("m", "in") else "/?"
        for time, (words, seconds) in _TIMES.items():
            rate = rf"(?:{spellings})(?:{joint}([1-9]\d*)?(?:{words})|(?:{words})-?1)"
            if found := re.fullmatch(rate, spelled):
                return Unit(f"{name}/{found[1] or ''}{time}", kind, size, seconds * int(found[1] or 1))
    return None


def known_unit(text: str, role: str, place: str) -> Unit:
    """The unit that `text` spells, which must suit the role."""
    unit = parse_unit(text)
    if unit is None or not unit.suits(role):
        known = {"temp": "degC, degF or K", "flow": "m3/s, l/s, ft3/s, ML/day, mm/day or mm"}
        raise StatewiseError(
            f"{place}: {text!r} is not a unit of {role} that statewise knows. Say --{role} 'NAME [UNIT]' with a unit "
            f"such as {known.get(role, 'mm, mm/day, mm/h, in or m')}, and arithmetic if need be: 'NAME * 10 [UNIT]'."
        )
    return unit


def split_unit(name: str) -> tuple[str, str | None]:
    """Part a heading such as "Flow (m³/s)", "Temp, °C" or "rain_mm" into what is measured and its unit."""
    brackets = list(re.finditer(r"\(([^()]*)\)|\[([^\[\]]*)\]", name))
    for found in brackets:
        if unit := parse_unit(found[0][1:-1]):
            return name[: found.start()] + name[found.end() :], unit.label
    for found in brackets:
        if re.fullmatch(r"\s*[^\s/]+ ?/ ?[^\s/]+\s*", found[0][1:-1]):
            return name[: found.start()] + name[found.end() :], found[0][1:-1].strip()
    bare = re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", name).strip()
    for gap in list(re.finditer(r"[\s_,:./]+", bare))[-6:]:
        head, tail = bare[: gap.start()], bare[gap.end() :]
        # "flow_in" is an inflow, whereas "rain_in" is in inches.
        doubtful = plain(tail) in _FILLER and not re.search("rain|prec|prcp|evap|pet", plain(head))
        if not doubtful and (unit := parse_unit(tail)):
            return re.sub(r"[\s_]in$", "", head), unit.label
    return name, None
