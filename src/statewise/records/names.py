"""What a column's heading says that it holds."""

import re

from statewise.records.units import plain, split_unit

ROLES = ("rain", "pet", "flow", "temp")

# Words that give a role wherever they stand in a heading.
_WORDS = {
    "rain": r"rain(fall)?|precip\w*|prcp|prec|ppt|ptot|niederschlag\w*|pluie|padavin\w*|lluvia|neerslag|pioggia",
    "pet": r"pet|etp|etpot|epot|et0|eto|pev|potevap|evap\w*|verdunstung|turc|penman|oudin|hargreaves|makkink",
    "flow": r"(stream)?flow|discharge|runoff|q(obs|mm|ls)|abfluss|durchfluss|debit"
    r"|pretok|vattenforing|caudal|afvoer|portata|00060",
    "temp": r"(air|luft)?temp(eratur[ea]?)?|airt[cfk]?|t(air|as|2m)|t(as)?(mean|avg|max|min)|(max|min)t(emp)?",
}
# Abbreviations that give one only when they are the whole heading.
_LETTERS = {"rain": r"p|pr|rr|tp", "pet": r"e|et|ep|pe", "flow": r"q", "temp": r"t|ta|t[gxn]"}
_STATISTICS = r"mean|avg|average|daily|hourly|total|tot|sum|obs|observed|max\w*|min\w*|povp|dnevna"
_OTHER_THINGS = {
    "rain": r"period|days|duration|probability|type|cum\w*",
    "pet": r"actual|aet|cum\w*",
    "flow": r"q?sim\w*|model\w*|pred\w*|forecast\w*|base|quick|level|stage|height|velocity|direction|temp\w*",
    "temp": r"dew\w*|water|wasser\w*|vode|eau|soil|ground|panel|logger|wet|days|skin|sea|chill|range",
}
_FLAG = r"flags?|quality|qual\w*|q?codes?|qc|qa|qf|cd|sym|symbole?|grade|status|approval|attributes|kvalitet"
_IDENTIFIER = r"id|station|site|gauge|agency|product|number|no|record|param\w*|type"

_TIME_PARTS = {
    "year": r"year|yr|yyyy|yy|jahr|annee|an|ano|leto",
    "month": r"month|mnth|mon|mo|mm|monat|mois|mes|mesec",
    "day": r"day|dd|dy|da|tag|jour|jj|dia|dan",
    "day of year": r"doy|yday|jday|day of year|julian day",
    "hour": r"hour|hr|hh|hhmm|stunde|heure|hora|ura",
    "minute": r"minute|min|mi|mn",
    "second": r"second|sec|ss",
    "zone": r"tz|tz cd|time ?zone|zone|utc offset",
    "date": r"(.* )?(dates?|datum|fecha|datetime|timestamp)( .*)?|yyyy ?mm ?dd.*",
    "time": r"time( \w+)?|zeit|uhrzeit|hh mm( ss)?|cas|valid",
}


def words(name: object) -> list[str]:
    """The words of a heading, in plain lower case."""
    return re.findall(r"[a-z0-9]+", plain(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", str(name))))


def _has(pattern: str, found: list[str]) -> bool:
    return any(re.fullmatch(pattern, word) or re.fullmatch(pattern, word.rstrip("0123456789")) for word in found)


def roles_in(text: str) -> list[str]:
    """The roles that a piece of prose mentions."""
    found = words(text)
    return [role for role in ROLES if _has(_WORDS[role], found)]


def suggests(name: str, role: str) -> bool:
    """Whether a heading reads as that of an observed series with this role."""
    found = words(split_unit(name)[0])
    if is_flag(name) or ruled_out(name, role):
        return False
    core = [word for word in found if not re.fullmatch(_STATISTICS, word)]
    return _has(_WORDS[role], found) or (len(core) == 1 and re.fullmatch(_LETTERS[role], core[0]) is not None)


def ruled_out(name: str, role: str) -> bool:
    """Whether a heading names a look-alike, such as a modelled flow or a water temperature."""
    return _has(_OTHER_THINGS[role], words(split_unit(name)[0]))


def extreme(name: str) -> str | None:
    """ "max" or "min", if the heading is that of a maximum or a minimum."""
    found = words(split_unit(name)[0])
    for end, letter in (("max", "x"), ("min", "n")):
        if any(re.fullmatch(rf"(t|tas|temp)?{end}(im\w+|t|temp)?|t{letter}", word) for word in found):
            return end
    return None


def is_flag(name: object) -> bool:
    """Whether a heading is that of quality codes."""
    return _has(_FLAG, words(name)) and not re.match(r"(agency|product|station|site|tz) ", " ".join(words(name)))


def is_identifier(name: object) -> bool:
    """Whether a heading is that of a station number or the like."""
    return _has(_IDENTIFIER, words(name))


def is_generic(name: str) -> bool:
    """Whether a heading leaves it to the rest of the file to say what is measured."""
    pattern = r"column\d+|(mean |daily )?(values?|valeur|werte?|vrednost)( valeur)?|original|calculated|data|\d+"
    return re.fullmatch(pattern, " ".join(words(split_unit(name)[0]))) is not None


def time_part(name: object) -> str | None:
    """Which part of a stamp a heading names: "date", "time", "zone", "year" and so on."""
    spelled = " ".join(words(re.sub(r"\(.*\)|\[.*\]", "", str(name))))
    return next((part for part, pattern in _TIME_PARTS.items() if re.fullmatch(pattern, spelled)), None)
