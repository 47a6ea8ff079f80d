"""A fit's runs over some records, in the unit that the output came in: what most pictures are drawn from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Data, Draws, Fit, Prediction, Rows, frames_of
from statewise.evaluation.fit import BAND_MEMBERS
from statewise.evaluation.scores import band
from statewise.exceptions import StatewiseError
from statewise.report.timeline import Timeline
from statewise.report.units import Units

_PIECE = 4096  # steps at a time, so that memory does not grow with steps times members
_ENSEMBLE_CELLS = 6_000_000
_MARGIN = 3  # times the range of the observations
_VAST = 1e30  # a run that diverges must still fit in single precision


class Runs:
    """Arrays here have a row for each step of the `timeline`. Nothing is run until it is asked for."""

    def __init__(self, fit: Fit, data: Data, judged: Sequence[Array] | None = None, seed: int = 0) -> None:
        """`judged` marks the steps of each record that scores and diagnostics look at. By default they all are."""
        self.fit, self.seed, self.output = fit, seed, fit.signature.output
        self.tables = [fit.table(frame, fit.outputs)[0] for frame in frames_of(data)]
        self.timeline = Timeline.of(self.tables)
        self.seen = all(set(fit.outputs) <= set(table.columns) for table in self.tables)
        self._records = [fit.rows(table, observed=self.seen) for table in self.tables]
        self._judged = judged
        self._traces: dict[tuple[int, float, bool], pd.DataFrame] = {}
        self.units = Units(fit.signature, self.tables[0].attrs)
        self.factor, self.label = self.units.factor(self.output), self.units.label(self.output)

    def column(self, name: str) -> Array:
        """A column as it was observed."""
        if not all(name in table and table[name].dtype.kind in "fiub" for table in self.tables):
            listed = ", ".join(map(str, self.tables[0].columns))
            raise StatewiseError(f"The data have no column of numbers named {name!r}. They have {listed}.")
        values = self.timeline.join([table[name].to_numpy(dtype=float, na_value=np.nan) for table in self.tables])
        return values * self.units.factor(name)

    @property
    def columns(self) -> list[str]:
        """The columns that the fit reads and the data hold."""
        return [*self.fit.signature.inputs, *(self.fit.outputs if self.seen else ())]

    @property
    def driver(self) -> str | None:
        """The input that is drawn above a hydrograph."""
        inputs = self.fit.signature.inputs
        return "rain" if "rain" in inputs else next(iter(inputs), None)

    @cached_property
    def observed(self) -> Array:
        return self.column(self.output) if self.seen else np.full(len(self.timeline.record), np.nan)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Where pictures cut off a run that has diverged, which would otherwise flatten all the rest."""
        seen = self.observed[np.isfinite(self.observed)]
        margin = _MARGIN * np.ptp(seen) if len(seen) else 0
        return (seen.min() - margin, seen.max() + margin) if margin else (-_VAST, _VAST)

    @cached_property
    def scored(self) -> Array:
        """The observed output, with NaN in the warm-up and in and after gaps in the forcing."""
        if self.seen:
            parts = [rows.scored(self.output, self.fit.signature.warmup) for rows in self._records]
            if np.isfinite(values := self.factor * self.timeline.join(parts)).any():
                return values
        raise StatewiseError(f"This picture needs observations of {self.output} after the warm-up, and there are none.")

    @cached_property
    def judged(self) -> Array:
        """Which steps are compared with their observations."""
        if self._judged is None:
            return np.isfinite(self.scored)
        return self.timeline.join([np.asarray(part, bool) for part in self._judged], False) & np.isfinite(self.observed)

    @cached_property
    def gap(self) -> Array:
        return self.timeline.join([rows.gap for rows in self._records], False)

    def trace(self, horizon: int = 0, level: float = 0.9, noise: bool = True) -> pd.DataFrame:
        """A free run or, given a horizon, a forecast: its `mean`, `lower`, `upper` and `outside` at each step.

        `rank` is the share of the predictive distribution that lies below the observation.
        """
        if horizon and not self.seen:
            raise StatewiseError(f"A forecast needs the observed {self.output}. Leave out horizon for a free run.")
        if (key := (horizon, level, noise)) not in self._traces:
            draws, ties = Draws(BAND_MEMBERS, noise=noise, marginal=True), np.random.default_rng(0)

            def columns(rows: Rows, prediction: Prediction) -> Array:
                seen, members = rows.observed.get(self.output, np.full(len(rows), np.nan))[:, None], prediction.members
                # A dry day ties with every dry member, and is given a place among them at random.
                rank = np.mean(members < seen, axis=1) + ties.random(len(rows)) * np.mean(members == seen, axis=1)
                flows = self.factor * np.column_stack([prediction.mean, *band(members, level)])
                return np.column_stack([flows, prediction.outside, rank])

            parts = [
                np.concatenate([columns(*piece) for piece in self._run(rows, draws, horizon)]) for rows in self._records
            ]
            names = ["mean", "lower", "upper", "outside", "rank"]
            self._traces[key] = pd.DataFrame(self.timeline.join(parts), columns=names)
        return self._traces[key]

    @cached_property
    def ensemble(self) -> Array:
        """Free runs with persistent errors, as step by member."""
        count = int(np.clip(_ENSEMBLE_CELLS // len(self.timeline.record), 20, 100))
        members, first = np.full((len(self.timeline.record), count), np.nan, dtype=np.float32), 0
        for number, rows in enumerate(self._records):
            for piece, prediction in self._run(rows, Draws(count, self.seed).part(number, count), 0):
                members[first : first + len(piece)] = (self.factor * prediction.members).clip(-_VAST, _VAST)
                first += len(piece)
            first += 1
        return members

    def _run(self, rows: Rows, draws: Draws, horizon: int) -> Iterator[tuple[Rows, Prediction]]:
        memory = self.fit.begin(draws)
        for piece in rows.pieces(len(rows) if horizon > 1 else _PIECE):
            asked = replace(piece, horizon=horizon) if horizon else piece.free()
            prediction, memory = self.fit.predict(memory, asked, draws)
            yield piece, prediction


def stretches(marked: Array) -> Array:
    """The first and last position of each unbroken stretch of marked steps."""
    edges = np.flatnonzero(np.diff(np.r_[False, marked, False]))
    return edges.reshape(-1, 2) - [0, 1]
