"""An ESDP fit that keeps the Kalman smoother's raw estimates beside the maps made from them."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.kalman.options import Kalman
from statewise.evaluation import Summary, Training
from statewise.exceptions import StatewiseError


@dataclass(frozen=True)
class Steps:
    """The labels of the fitted steps, in a form that a model file can hold."""

    records: Array
    labels: Array
    unit: str | None
    """Of the stamps, or None for a record without dates."""
    zone: str | None

    @classmethod
    def of(cls, training: Training, fitted: Array) -> "Steps":
        """`fitted` marks steps of the records laid end to end, with an empty step after each."""
        indexes, unit, zone = [rows.index for rows in training.records], None, None
        if isinstance(first := indexes[0], pd.DatetimeIndex):
            unit, indexes = first.unit, [index.as_unit(first.unit).asi8 for index in indexes]
            zone = None if first.tz is None else "UTC" if "(" in str(first.tz) else str(first.tz)
        labels = np.concatenate([np.r_[np.asarray(index, dtype=np.int64), 0] for index in indexes])
        records = np.repeat(np.arange(len(indexes), dtype=np.int32), [len(index) + 1 for index in indexes])
        return cls(records[fitted] if len(indexes) > 1 else records[:0], labels[fitted], unit, zone)

    @property
    def index(self) -> pd.Index:
        index = pd.Index(self.labels.view(f"M8[{self.unit}]") if self.unit else self.labels)
        index = index.tz_localize("UTC").tz_convert(self.zone) if self.zone else index
        return pd.MultiIndex.from_arrays([self.records, index], names=["record", None]) if len(self.records) else index


@dataclass(frozen=True)
class RawParameter:
    """The smoother's result for one parameter, at each fitted step in time order."""

    estimates: Array
    standard_errors: Array
    states: Array
    """State by step."""
    places: Array
    """Where each step lies on the path through the states."""
    order: int
    nvr: float
    edf: float


@dataclass(frozen=True, repr=False, eq=False)
class KalmanFit(ESDPFit):
    """An ESDP model estimated by the paper's recursion. It runs on maps that are smoothed from the raw estimates."""

    kind: ClassVar[str] = "esdp-kalman"

    options: Kalman = field(kw_only=True)
    steps: Steps = field(kw_only=True)
    raw_parameters: tuple[RawParameter, ...] = field(kw_only=True)
    log_likelihood: float = field(kw_only=True)
    raw_r2: float = field(kw_only=True)
    """The share of the output's variance that the raw estimates explain."""
    converged: bool = field(kw_only=True)

    @property
    def nvrs(self) -> dict[str, float]:
        """Each regressor's noise variance ratio, which is 0 for a constant parameter."""
        return {regressor: raw.nvr for regressor, raw in zip(self.structure, self.raw_parameters, strict=True)}

    def raw(self, regressor: str, order: Literal["time", "state"] = "time") -> pd.DataFrame:
        """A parameter's states, raw `estimate` and `standard error` at each fitted step, in time or in state order."""
        if regressor not in self.structure:
            raise StatewiseError(f"{regressor!r} is not a regressor of this fit. They are {', '.join(self.structure)}.")
        if order not in ("time", "state"):
            raise StatewiseError(f"order must be 'time' or 'state', not {order!r}.")
        raw = self.raw_parameters[list(self.structure).index(regressor)]
        names = [*self.structure[regressor], "estimate", "standard error"]
        table = pd.DataFrame(np.vstack([raw.states, raw.estimates, raw.standard_errors]).T, self.steps.index, names)
        return table.iloc[np.argsort(raw.places, kind="stable")] if order == "state" else table

    def summary(self) -> Summary:
        shared = super().summary()
        facts = {
            "estimator": f"Kalman smoother, {'by distance' if self.options.spacing == 'distance' else 'equidistant'}",
            "raw estimates": f"R² {self.raw_r2:.4f} in sample, log likelihood {self.log_likelihood:.1f}",
        }
        if not self.refined:
            facts["fitted to"] = "the raw estimates, by smoothing splines"
        walks = {
            regressor: {"order": raw.order, "NVR": raw.nvr, "edf": raw.edf}
            for regressor, raw in zip(self.structure, self.raw_parameters, strict=True)
            if len(raw.states)
        }
        tables = {"Random walks": pd.DataFrame.from_dict(walks, orient="index")} if walks else {}
        notes = shared.notes + (() if self.converged else (UNSETTLED,))
        return replace(shared, facts=shared.facts | facts, tables=shared.tables | tables, notes=notes)


UNSETTLED = (
    "Backfitting did not settle: the record cannot tell some parameters apart. Lower the NVR, or use fewer states."
)
