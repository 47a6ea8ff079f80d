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
_SIZES = np.array([1.0, 2, 5, 30])  # of storms, in multiples of the largest on record
_DATES = 8
_LARGEST_YIELD = 0.92  # short of 1, because only some dates are tried
_LEAST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Guard:
    """Two rules. Of the rain beyond the largest storm on record, a model is given only a share, set so that no vast
    storm yields more water than fell. And after five days in which no water reached the ground, flow may not rise from
    one day to the next. Neither rule touches ordinary weather.
    """

    water: Expression
    """Rain and melt."""
    step: pd.Timedelta | None
    largest: float
    shares: Array
    """Of the rain that takes a storm from each of `_SIZES` to the next. Beyond the last, the model is given none."""

    @classmethod
    def fit(cls, water: Expression, records: Training, guarded: Callable[["Guard"], Fit]) -> "Guard":
        """Find the shares by adding storms to the longest record. `guarded` puts a guard on the model."""
        guard = cls(water, records.signature.step, np.inf, np.ones(len(_SIZES) - 1))
        largest = max(_totals(rows.columns["rain"], 0.0, guard._keep).max() for rows in records.records)
        guard = replace(guard, largest=float(largest))
        rows = max(records.records, key=len).free()
        follow = min(round(_FOLLOW_DAYS / guard._days), len(rows))
        fit, trials = guarded(guard), []
        wettest = int(np.argmax(fit.mean(rows)[: len(rows) - follow // 2]))
        memory, done = fit.begin(Draws()), 0
        for start in sorted({wettest, *np.linspace(0, len(rows) - follow // 2, _DATES)[:-1].astype(int).tolist()}):
            if start > done:
                memory, done = fit.predict(memory, rows.between(done, start), Draws())[1], start
            after = rows.between(start, start + follow)
            trials.append((memory, after, fit.predict(memory, after, Draws())[0].mean.sum()))
        for number, depth in enumerate(largest * _SIZES[1:]):
            # Cutting this share reaches only the part of the storm that lies above the last size.
            reach = 1 - _SIZES[number] / _SIZES[number + 1]
            for _ in range(4):
                worst = max(_yield(guarded(guard), *trial, depth) for trial in trials)
                if not worst > _LARGEST_YIELD + 0.02 or guard.shares[number] == _LEAST_SHARE:
                    break
                shares = guard.shares.copy()
                shares[number] = max(shares[number] * (_LARGEST_YIELD / worst) ** (1.2 / reach), _LEAST_SHARE)
                guard = replace(guard, shares=shares)
        return guard

    def start(self, runs: int) -> Memory:
        recent = np.full((max(round(1 / self._days), 1), runs), np.inf)
        return {"storm": 0.0, "dry": 0, "recent": recent, "water": Program([self.water], self.step).start()}

    def trim(self, memory: Memory, rows: Rows) -> tuple[Rows, Memory]:
        """The rows as the model should see them."""
        rain = rows.columns["rain"]
        totals = _totals(rain, memory["storm"], self._keep)
        if totals.max() > self.largest:
            sizes = self.largest * _SIZES
            kept = sizes[0] + np.r_[0, np.cumsum(self.shares * np.diff(sizes))]
            given = np.diff(np.interp([totals - rain, totals], np.r_[0, sizes], np.r_[0, kept]), axis=0)[0]
            rain = np.where(totals > self.largest, given, rain)
        return replace(rows, columns={**rows.columns, "rain": rain}), memory | {"storm": float(totals[-1])}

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
def _totals(rain: Array, storm: float, keep: float) -> Array:
    """The running total by which storms are measured, from `storm` on."""
    totals = np.empty(len(rain))
    for t in range(len(rain)):
        storm = totals[t] = keep * storm + rain[t]
    return totals


@kernel
def _recede(flows: Array, is_dry: Array, dry: int, patience: float) -> int:
    day = len(flows) - len(is_dry)
    for t in range(len(is_dry)):
        dry = dry + 1 if is_dry[t] else 0
        for run in range(flows.shape[1] if dry > patience else 0):
            flows[day + t, run] = min(flows[day + t, run], flows[t, run])
    return dry
