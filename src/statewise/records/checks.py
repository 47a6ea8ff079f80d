"""Checks that a table's values are numbers, are data, and close a water balance."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records.axis import DAY, label, source_of, step_of

_LOW_CODES = [-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -999.999, -9999, -9999.9, -9999.99, -99999, -999999]
_LOW_CODES += [-888, -6999, -7999, -8888, -32767, -32768]
_HIGH_CODES = [999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 32767, 1e20, 1e30, 9.96921e36]

# The factor by which each confusion inflates a depth.
_MISTAKES = {
    1000: "metres and millimetres, or L/s and m³/s",
    86.4: "ML/day and m³/s",
    35.3: "ft³/s and m³/s",
    25: "inches and millimetres, or mm/h and mm/day",
    10: "centimetres or tenths and millimetres",
}


def no_such_column(name: object, present: Iterable[object], where: str) -> StatewiseError:
    """The error for an absent column, with those present and the nearest of them."""
    names = {str(column).casefold(): str(column) for column in present}
    near = get_close_matches(str(name).casefold(), names, n=1)
    hint = f" Did you mean {names[near[0]]!r}?" if near else ""
    listed = ", ".join(list(names.values())[:60]) or "none"
    return StatewiseError(f"{where} has no column {name!r}.{hint} Its columns are: {listed}.")


def numeric(frame: pd.DataFrame, columns: Iterable[str]) -> dict[str, NDArray[np.float64]]:
    """The named columns as contiguous float arrays, with NaN for what is missing. They may be read-only views."""
    return {name: _numbers(frame, name) for name in columns}


def _numbers(frame: pd.DataFrame, name: str) -> NDArray[np.float64]:
    where = source_of(frame)
    if name not in frame.columns:
        raise no_such_column(name, frame.columns, where)
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise StatewiseError(f"{where} has {column.shape[1]} columns called {name!r}. Rename or drop all but one.")
    if column.dtype.kind in "mMc":
        raise StatewiseError(f"{where}: {name} holds {column.dtype} values, not real numbers.")
    if column.dtype.kind not in "fiub":
        cells = column.astype(object)
        column = pd.to_numeric(cells, errors="coerce")
        text = (column.isna() & cells.notna() & (cells.astype(str).str.strip() != "")).to_numpy()
        if text.any():
            row = int(text.argmax())
            raise StatewiseError(
                f"{_place(frame, row)}: {name} is {cells.iloc[row]!r} {_when(frame, row)}, which is not a number. "
                f"Correct it or, if it marks a missing value, pass --missing {cells.iloc[row]!r} (missing= in sw.read)."
            )
    values = np.ascontiguousarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise StatewiseError(f"{_place(frame, row)}: {name} is infinite {_when(frame, row)}. Correct it, or blank it.")
    return values


def check_values(frame: pd.DataFrame, nonnegative: Iterable[str] = (), others: Iterable[str] = ()) -> None:
    """Refuse negative values in the `nonnegative` columns, and missing-value codes in those and the `others`."""
    nonnegative = list(nonnegative)
    for name, values in numeric(frame, [*nonnegative, *others]).items():
        wrong, cause = codes(values), "which is far from every other value and looks like a code"
        if name in nonnegative and (values < 0).any():
            wrong, cause = values < 0, f"and {name} cannot be negative"
        if wrong.any():
            row, count = int(wrong.argmax()), int(wrong.sum())
            more = f" ({count:,} such values in all)" if count > 1 else ""
            raise StatewiseError(
                f"{_place(frame, row)}: {name} is {values[row]:.10g} {_when(frame, row)}, {cause}{more}. "
                f"If that marks a missing value, pass --missing {values[row]:.10g} (missing= in sw.read or sw.prepare)."
            )


def codes(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Where the values are customary missing-value codes that stand well apart from the data."""
    found = np.zeros(len(values), bool)
    rows = np.flatnonzero((values <= -99) | (values >= 999))
    with np.errstate(over="ignore"):
        # Single precision, because that is how netCDF files hold -99.9.
        found[rows] = np.isin(values[rows].astype(np.float32), np.array(_LOW_CODES + _HIGH_CODES, np.float32))
    if not found.any():
        return found
    rest = values[~found & ~np.isnan(values)]
    if not len(rest):
        return found & (values < 0)
    spread = np.ptp(rest)
    # Floods have a long upper tail, so a high code must stand much further off than a low one.
    return found & ((values < rest.min() - spread / 4) | (values > rest.max() + 3 * max(spread, abs(rest.max()))))


def _place(frame: pd.DataFrame, row: int) -> str:
    """The file, and the line if the table still has the rows that were read."""
    first, rows, start = frame.attrs.get("lines", (0, 0, ""))
    intact = rows == len(frame) and start == str(frame.index[0])
    return f"{source_of(frame)}, line {first + row}" if intact else source_of(frame)


def _when(frame: pd.DataFrame, row: int) -> str:
    return f"{'on' if isinstance(frame.index, pd.DatetimeIndex) else 'in'} {label(frame.index[row], frame.index)}"


@dataclass(frozen=True)
class Balance:
    """Mean rain, flow and PET in mm a year, over the `days` with both rain and flow. Undated rows count as days."""

    rain: float
    flow: float
    pet: float
    days: float
    wet_days: int
    flowing: float
    dated: bool

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Balance | None":
        """The balance of a table in mm per step, or None if no step has both rain and flow."""
        if "rain" not in frame or "flow" not in frame:
            return None
        rain, flow = numeric(frame, ["rain", "flow"]).values()
        both = ~np.isnan(rain + flow)
        if not both.any():
            return None
        step = step_of(frame.index)
        days = 1.0 if step is None else step / DAY
        pet = _numbers(frame, "pet")[both] if "pet" in frame else np.array([])
        pet = pet[~np.isnan(pet)]
        return cls(
            rain=float(rain[both].mean() * 365.25 / days),
            flow=float(flow[both].mean() * 365.25 / days),
            pet=float(pet.mean() * 365.25 / days) if len(pet) else np.nan,
            days=float(both.sum() * days),
            wet_days=len(np.unique((np.flatnonzero(both & (rain > 0)) * days).astype(int))),
            flowing=float((flow[both] > 0).mean()),
            dated=step is not None,
        )

    @property
    def ratio(self) -> float:
        """The share of the rain that leaves as flow."""
        return self.flow / self.rain if self.rain else np.inf if self.flow else 0.0

    @property
    def annual(self) -> bool:
        """Whether the record is long enough for snow and groundwater to have given back what they stored."""
        return self.dated and self.days >= 330

    def __str__(self) -> str:
        if not self.dated:
            return f"flow is {self.ratio:.3g} times the rain"
        scale, period = (1.0, "a year") if self.annual else (self.days / 365.25, f"in {self.days:.3g} days")
        depths: dict[str, float] = {"rain": self.rain, "flow": self.flow, "PET": self.pet}
        listed = ", ".join(f"{name} {_figure(depth * scale)}" for name, depth in depths.items() if not np.isnan(depth))
        return f"{listed} mm {period}; flow is {_figure(self.ratio)} times the rain"

    def mistake(self) -> str | None:
        """The likely cause, if the record is out by the size of a unit mistake."""
        if self.annual and 0 < self.rain < 10:
            return "Rain is probably in metres. If so, say --rain 'NAME [m]'"
        if self.annual and self.rain > 15_000:
            return "No catchment is that wet. Rain may be in tenths of a mm, a running total, or a daily rate"
        torrent = self.dated and self.days >= 10 and self.flow > 30_000 and self.ratio > 5
        # A dry spell has a vast ratio too, so a short record must show that it rained often.
        often = self.wet_days >= max(12, self.days / 3)
        most = (5 if self.rain > 100 else 3) if self.annual else 100 if often else np.inf
        if self.annual and self.rain <= 100 and self.ratio > most:
            return "Rain is probably in inches. If so, say --rain 'NAME [in]'"
        if torrent or self.ratio > most:
            return f"Flow is too large, or rain too small. {_confusion(self.ratio / 0.4)}"
        surplus = self.rain - self.pet if self.pet > 250 else 0
        # A dry river that seldom flows can yield almost nothing. A perennial one, or one in a wet climate, cannot.
        trickle = self.ratio < 0.001 and self.flowing > 0.9 and self.rain > 400
        if self.annual and self.flow > 0 and (trickle or (surplus > 300 and self.flow < surplus / 15)):
            return f"Flow is too small, or rain too large. {_confusion(0.5 / self.ratio)}"
        return None

    def oddities(self) -> list[str]:
        """What is unusual, but can be real."""
        found = []
        if self.annual and self.ratio > 1.1:
            found.append("More water leaves than falls. Check the area, and whether the gauges miss rain or snow")
        elif self.ratio > 20 and self.flow > 365 and self.wet_days >= 5:
            found.append("Far more water leaves than falls. Unless this is a thaw or a recession, check the units")
        if self.annual and self.ratio < 0.02:
            found.append("Very little of the rain becomes flow. Unless the river is ephemeral, check units and area")
        least = 150 if self.annual else -np.inf
        if self.dated and (self.pet < least or self.pet > (2800 if self.annual else 5500)):
            found.append(f"PET of {self.pet:,.0f} mm a year is implausible (300 to 2,500 is usual). Check its unit")
        return found


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _confusion(factor: float) -> str:
    nearest = min(_MISTAKES, key=lambda known: abs(np.log(known / min(factor, 1e9))))
    return (
        f"A mix-up of {_MISTAKES[nearest]} would do that, as would a wrong area or a discharge taken for a depth. "
        "State the units, as in --flow 'NAME [m3/s]' --area KM2 or --rain 'NAME [m]'"
    )


def check_balance(frame: pd.DataFrame, override: bool = False) -> None:
    """Refuse a water balance that is out by the size of a unit mistake, and warn of a lesser oddity.

    The table holds rain, flow and perhaps pet, in mm per step. `override` turns the refusal into a warning.
    """
    balance = Balance.of(frame)
    if balance is None:
        return
    if mistake := balance.mistake():
        message = f"{source_of(frame)} has an impossible water balance: {balance}. {mistake}."
        if not override:
            raise StatewiseError(f"{message} If the record is right, pass --ignore-balance (ignore_balance=True).")
        warnings.warn(message, StatewiseWarning, stacklevel=2)
        return
    for oddity in balance.oddities():
        warnings.warn(f"{source_of(frame)} has an odd water balance: {balance}. {oddity}.", StatewiseWarning, 2)
