"""The recipe: what was understood of some files, kept so that others like them can be prepared in the same way."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records.files import PathLike
from statewise.records.roles import Source
from statewise.records.units import Unit, parse_unit

_PER_STEP = {86400.0: "day", 3600.0: "h", 60.0: "min", 1.0: "s"}


@dataclass(frozen=True)
class Recipe:
    """Roles, units, area and reading options. `prepare` leaves one, as a dict, in `attrs["recipe"]`."""

    roles: dict[str, Source] = field(default_factory=dict)
    area: float | None = None
    latitude: float | None = None
    oudin: bool = False
    step_ns: int | None = None
    resampled: bool = False
    undated: bool = False
    stamps: str = "start"
    drop_flags: list[str] = field(default_factory=list)
    record: str | None = None
    missing: list[str] = field(default_factory=list)
    dayfirst: bool | None = None
    timezone: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    ignore_balance: bool = False

    def to_dict(self) -> dict[str, Any]:
        """The recipe as values that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Recipe":
        """The inverse of `to_dict`."""
        try:
            roles = {role: Source(**source) for role, source in stored.get("roles", {}).items()}
            known = {entry.name for entry in fields(cls)} - {"roles"}
            return cls(roles, **{name: value for name, value in stored.items() if name in known})
        except (TypeError, AttributeError) as error:
            raise StatewiseError("The stored roles and units are damaged. Fit the model again.") from error

    @property
    def step(self) -> pd.Timedelta | None:
        """The step of the prepared table, or None if it has no dates."""
        return None if self.step_ns is None else pd.Timedelta(self.step_ns)

    def _flow_unit(self) -> Unit:
        stated = self.roles["flow"].unit if "flow" in self.roles else None
        return parse_unit(stated or "") or Unit("mm", "depth", 1.0)

    @property
    def flow_unit(self) -> str:
        """The unit that flow came in, such as "m3/s" or "mm/day"."""
        unit, seconds = self._flow_unit(), (self.step_ns or 0) / 1e9
        if unit.seconds:
            return unit.label
        for length, name in _PER_STEP.items():
            if 0 < seconds < 27 * 86400 and not seconds % length:
                return f"{unit.label}/{'' if seconds == length else int(seconds // length)}{name}"
        return f"{unit.label}/step"

    @property
    def flow_factor(self) -> float:
        """What to multiply mm per step by, to have flow in `flow_unit`."""
        return 1 / millimetres(self._flow_unit(), self.step, self.area)

    def apply(self, *tables: pd.DataFrame | PathLike, observed: bool = True) -> pd.DataFrame | list[pd.DataFrame]:
        """Prepare new tables or files as the first were. Flow may be absent, and `observed=False` leaves it unread.

        A unit that a new file states overrules the recipe's. The water balance is not checked.
        """
        from statewise.records.preparing import replay

        return replay(self, tables, observed)


def millimetres(unit: Unit, step: pd.Timedelta | None, area: float | None) -> float:
    """The depth in one step that one of `unit` amounts to. A rate needs the step, and a volume the area in km²."""
    depth = unit.size / (1000 * area) if unit.kind == "volume" and area else unit.size
    return depth * (step / pd.Timedelta(seconds=unit.seconds)) if unit.seconds and step else depth
