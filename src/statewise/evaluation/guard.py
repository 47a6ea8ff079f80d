"""Limits that keep a catchment model physical where no data could teach it: in vast storms and in long droughts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statewise.compute import Array, kernel
from statewise.evaluation.draws import Draws
from statewise.evaluation.fit import Fit, Memory
from statewise.evaluation.rows import Rows, Training
from statewise.states import Expression, Program

_STORM_DAYS = 5.0  # the memory of the running total by which storms are measured
_DRY_DAYS = 5.0
_DRIZZLE = 0.05  # mm a day
_FOLLOW_DAYS = 730
_LARGEST_YIELD = 0.92  # short of 1, because only some dates are tried
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Guard:
    """Two rules. Of the rain beyond the largest storm on record, a model is given only a `share`, set so that no storm
    yields more water than fell. And after five days in which no water reached the ground, flow may not rise from one
    day to the next. Neither rule touches ordinary weather.
    """

    water: Expression
    """Rain and melt."""
    step: pd.Timedelta | None
    largest: float
    share: float = 1.0

    @classmethod
    def fit(cls, water: Expression, records: Training, guarded: Callable[["Guard"], Fit]) -> "Guard":
        """Find the share by adding storms to the longest record. `guarded` puts a guard on the model."""
        guard = cls(water, records.signature.step, np.inf)
        largest = max(_trim(rows.columns["rain"], 0.0, guard._keep, np.inf, 1.0)[2] for rows in records.records)
        guard = replace(guard, largest=largest)
        rows = max(records.records, key=len).free()
        follow = min(round(_FOLLOW_DAYS / guard._days), len(rows))
        fit, trials = guarded(guard), []
        wettest = int(np.argmax(fit.mean(rows)[: len(rows) - follow // 2]))
        memory, done = fit.begin(Draws()), 0
        for start in sorted({wettest, *np.linspace(0, len(rows) - follow // 2, 6)[:-1].astype(int).tolist()}):
            if start > done:
                memory, done = fit.predict(memory, rows.between(done, start), Draws())[1], start
            after = rows.between(start, start + follow)
            trials.append((memory, after, fit.predict(memory, after, Draws())[0].mean.sum()))
        for _ in range(5):
            worst = max(_yield(guarded(guard), *trial, size * largest) for trial in trials for size in (3, 30))
            if not worst > _LARGEST_YIELD + 0.02 or guard.share == _LEAST_SHARE:
                break
            guard = replace(guard, share=max(guard.share * (_LARGEST_YIELD / worst) ** 1.2, _LEAST_SHARE))
        return guard

    def start(self, runs: int) -> Memory:
        recent = np.full((max(round(1 / self._days), 1), runs), np.inf)
        return {"storm": 0.0, "dry": 0, "recent": recent, "water": Program([self.water], self.step).start()}

    def trim(self, memory: Memory, rows: Rows) -> tuple[Rows, Memory]:
        """The rows as the model should see them."""
        rain, storm, _ = _trim(rows.columns["rain"], memory["storm"], self._keep, self.largest, self.share)
        return replace(rows, columns={**rows.columns, "rain": rain}), memory | {"storm": storm}

    def recede(self, memory: Memory, rows: Rows, flows: Array) -> tuple[Array, Memory]:
        """Simulated flows, as step by run, held down in dry spells."""
        water, tape = Program([self.water], self.step).evaluate(
            rows.columns, rows.index, memory["water"], rows.position
        )
        both = np.concatenate([memory["recent"], flows])
        dry = _recede(both, water[0] < _DRIZZLE * self._days, memory["dry"], _DRY_DAYS / self._days)
        return both[-len(rows) :], memory | {"dry": dry, "recent": both[len(rows) :].copy(), "water": tape}

    @property
    def _days(self) -> float:
        return 1.0 if self.step is None else self.step / pd.Timedelta(days=1)

    @property
    def _keep(self) -> float:
        return float(np.exp(-self._days / _STORM_DAYS))


def _yield(fit: Fit, memory: Any, rows: Rows, without: float, depth: float) -> float:
    """The share of an added storm that comes out as flow."""
    rain = rows.columns["rain"].copy()
    rain[0] += depth
    stormy = replace(rows, columns={**rows.columns, "rain": rain})
    return float(fit.predict(memory, stormy, Draws())[0].mean.sum() - without) / max(depth, 1e-300)


@kernel
def _trim(rain: Array, storm: float, keep: float, largest: float, share: float) -> tuple[Array, float, float]:
    given, peak = np.empty(len(rain)), 0.0
    for t in range(len(rain)):
        storm = keep * storm + rain[t]
        excess = max(storm - largest, 0.0)
        given[t], storm = rain[t] - (1 - share) * excess, storm - excess
        peak = max(peak, storm)
    return given, storm, peak


@kernel
def _recede(flows: Array, is_dry: Array, dry: int, patience: float) -> int:
    day = len(flows) - len(is_dry)
    for t in range(len(is_dry)):
        dry = dry + 1 if is_dry[t] else 0
        for run in range(flows.shape[1] if dry > patience else 0):
            flows[day + t, run] = min(flows[day + t, run], flows[t, run])
    return dry
