"""Time zones: from a file's offsets or the user's zone to stamps that are each one instant."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records.axis import label

_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2}
_HOURS |= {"EET": 2, "EEST": 3, "AST": -4, "ADT": -3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_HOURS |= {"PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10, "AWST": 8, "AEST": 10, "AEDT": 11}
_HOURS |= {"NZST": 12, "NZDT": 13}
_MINUTES = {name: 60 * hours for name, hours in _HOURS.items()} | {"ACST": 570, "ACDT": 630, "NST": -210, "NDT": -150}

# Tried first, so that a record is labelled with a familiar zone and not an equivalent obscure one.
_FAMILIAR = ["America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "Europe/London"]
_FAMILIAR += ["Europe/Paris", "Australia/Sydney", "Pacific/Auckland"]


def offset_minutes(text: str) -> int | None:
    """Minutes east of Greenwich, for "CDT", "+01:00" or "UTC-5"."""
    if found := re.fullmatch(r"(?:UTC|GMT)? ?([-+])(\d{1,2}):?(\d\d)?", text.upper()):
        minutes = int(found[2]) * 60 + int(found[3] or 0)
        return int(f"{found[1]}{minutes}") if minutes <= 14 * 60 else None
    return _MINUTES.get(text.upper())


def zone_named(name: str) -> tzinfo:
    """The zone for a name such as "Europe/London" or "+10:00"."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        if (minutes := offset_minutes(name)) is None:
            raise StatewiseError(
                f"{name!r} is not a time zone. Give a name such as Europe/London, or an offset such as +10:00."
            ) from None
        return timezone(timedelta(minutes=minutes))


def with_offsets(wall: pd.DatetimeIndex, zones: pd.Series, where: str) -> pd.DatetimeIndex:
    """Fix each stamp by its own zone or offset, in a zone that shows the file's clock."""
    codes, names = pd.factorize(zones.fillna("").astype(str))
    offsets = [offset_minutes(name) for name in names]
    if len(names) == 1 and offsets[0] is None:
        return localized(wall, names[0], where) if "/" in names[0] and names[0] in available_timezones() else wall
    if None in offsets:
        row = int(np.argmax(codes == offsets.index(None)))
        raise StatewiseError(
            f"{where}: the time zone of {label(wall[row], wall)} is {names[codes[row]]!r}, while other rows have "
            "another. Write every zone as an offset, such as +01:00."
        )
    minutes = np.array(offsets)[codes]
    instants = (wall - pd.to_timedelta(minutes, unit="min")).tz_localize("UTC")
    if np.ptp(minutes):
        changes = np.flatnonzero(np.diff(minutes))[:200]
        telling = np.concatenate([changes, changes + 1])
        for zone in [*_FAMILIAR, *sorted(available_timezones())]:
            if all(instants[rows].tz_convert(zone).tz_localize(None).equals(wall[rows]) for rows in (telling, ...)):
                return instants.tz_convert(zone)
    return instants.tz_convert(timezone(timedelta(minutes=int(minutes.min()))))


def localized(index: pd.DatetimeIndex, name: str, where: str) -> pd.DatetimeIndex:
    """Put stamps in a zone. Of a time that the clocks showed twice, the earlier row is the summer one."""
    zone = zone_named(name)
    if index.tz is not None:
        return index.tz_convert(zone)
    order = slice(None, None, -1 if index[0] > index[-1] else 1)
    summer = (pd.Series(0, index=index[order]).groupby(level=0, dropna=False).cumcount() % 2 == 0).to_numpy()[order]
    zoned = index.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward" if index.is_normalized else "NaT")
    if (skipped := zoned.isna() & index.notna()).any():
        raise StatewiseError(
            f"{where}: {label(index[skipped][0], index)} never happened in {name}, because the clocks went forward. "
            "If the logger stayed on winter time, give its offset instead, as in --timezone +00:00."
        )
    return zoned
