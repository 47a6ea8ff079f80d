"""What the report works out from an outcome, once, for both its sentences and its sections."""

from functools import cached_property

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.esdp import reading
from statewise.report import floods, mechanism
from statewise.report.draw.experts import gate_tables
from statewise.report.outcome import Outcome
from statewise.report.runs import Runs, stretches

FREE, ONE_STEP, PARAMETERS = "free run", "one step ahead", "free run, parameters only"


class Evidence:
    """`runs` are those of the trial fit, and are judged on the steps that it had not seen."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.runs = Runs(outcome.trial, list(outcome.data), outcome.held_out, outcome.seed)
        self.timeline, self.steps = self.runs.timeline, int(self.runs.judged.sum())
        self.is_flow = self.runs.output == "flow"

    @cached_property
    def held_out(self) -> Array:
        """The first and last position of each held-out stretch. A gap in the observations does not break one."""
        judged, record = self.runs.judged, self.timeline.record
        marks = pd.Series(np.where(judged, 1.0, np.where(np.isfinite(self.runs.scored) | (record < 0), 0.0, np.nan)))
        return stretches((marks.ffill() * marks.bfill()).to_numpy() == 1)

    @property
    def periods(self) -> list[str]:
        return [f"{self.timeline.when(first)} to {self.timeline.when(last)}" for first, last in self.held_out]

    def rivals(self, level: str) -> pd.DataFrame:
        """The held-out scores of the members and baselines at one level of validation, by their names."""
        table = self.outcome.validation
        chosen = table[[name.endswith(f", {level}") for name in table.index]]
        return chosen.rename(lambda name: name.removesuffix(f", {level}"))

    @cached_property
    def events(self) -> pd.DataFrame:
        """Empty for an output that goes below zero, since a peak's error is a share of its size."""
        return floods.events(self.runs) if np.nanmin(self.runs.observed) >= 0 else pd.DataFrame()

    @cached_property
    def maxima(self) -> floods.Maxima | None:
        return floods.annual_maxima(self.runs) if self.is_flow or len(self.events) else None

    @cached_property
    def outside(self) -> int:
        """How many held-out steps had a state beyond the range that the trial fit had seen."""
        return int(self.runs.trace()["outside"][self.runs.judged].sum())

    @cached_property
    def diverges(self) -> bool:
        """Whether the free run's band leaves the limits of the pictures."""
        trace, (low, high) = self.runs.trace(), self.runs.limits
        return bool(trace["lower"].min() < low or trace["upper"].max() > high)

    @cached_property
    def mechanism(self) -> pd.DataFrame:
        return reading.mechanism_table(self.outcome.esdp)

    @property
    def implausible(self) -> bool:
        """Whether the ESDP model's usual runoff coefficient is negative, or too far above 1 to be believed."""
        return bool((share := self.mechanism["median"].get("runoff coefficient", 0)) < 0 or share > 1.3)

    @cached_property
    def bias(self) -> float:
        """The free run's held-out total over the observed one, less 1."""
        judged = self.runs.judged
        total = self.runs.observed[judged].sum()
        return float(self.runs.trace()["mean"][judged].sum() / total - 1) if total > 0 else np.nan

    @cached_property
    def readings(self) -> list[pd.DataFrame]:
        return mechanism.curves(self.outcome.esdp)

    @cached_property
    def gates(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The HME's predictors and weights, if it has a gate that follows any."""
        hme = self.outcome.hme
        return gate_tables(hme, self.runs) if hme and len(hme.experts) > 1 and hme.design.predictors else None
