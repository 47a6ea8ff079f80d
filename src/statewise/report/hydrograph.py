"""The numbers behind the page's zoomable hydrograph, packed small."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.report.evidence import Evidence
from statewise.report.runs import stretches

MOST_POINTS = 150_000
_MISSING = 65535


def hydrograph_data(evidence: Evidence) -> dict[str, Any]:
    """What templates/hydrograph.js draws. A record of more than `MOST_POINTS` steps is averaged in blocks."""
    runs, timeline = evidence.runs, evidence.timeline
    series = {"observed": runs.observed} | ({"driver": runs.column(runs.driver)} if runs.driver else {})
    for mode, horizon in ("free", 0), ("ahead", 1):
        series |= {
            f"{mode} {part}": runs.trace(horizon)[part].clip(*runs.limits) for part in ("mean", "lower", "upper")
        }
    block, dated = -(-len(timeline.times) // MOST_POINTS), timeline.times.dtype.kind == "M"
    times = (timeline.times - np.datetime64(0, "ms")) / np.timedelta64(1, "ms") if dated else timeline.times
    points = pd.DataFrame(series).groupby(np.arange(len(times)) // block).mean()
    events = evidence.events[["first", "last"]].to_numpy() if len(evidence.events) else np.zeros((0, 2), int)
    return {
        "times": _even_stretches(times[::block].astype(float)),
        "dated": dated,
        "axis": timeline.name,
        "output": runs.label,
        "driver": runs.driver and runs.units.label(runs.driver),
        "bars": runs.driver == "rain",
        "positive": bool(np.nanmin(runs.observed) >= 0 < np.nanmax(runs.observed)),
        "block": block,
        "series": {name: _packed(values.to_numpy()) for name, values in points.items()},
        "heldOut": times[evidence.held_out].tolist(),
        "gaps": times[stretches(runs.gap)[:2000]].tolist(),
        "events": times[events].tolist(),
    }


def _even_stretches(times: Array) -> list[list[float]]:
    """The first time, the spacing and the count of each evenly spaced stretch."""
    spacing = np.diff(times, append=times[-1])
    firsts = np.flatnonzero(np.r_[True, ~np.isclose(spacing[1:], spacing[:-1], rtol=1e-3, atol=0)])
    counts = np.diff(firsts, append=len(times))
    return np.column_stack([times[firsts], np.add.reduceat(spacing, firsts) / counts, counts]).tolist()


def _packed(values: Array) -> dict[str, Any]:
    """Two bytes a value, on a square-root scale, which keeps three digits of even the low flows."""
    known = np.isfinite(values)
    low, span = (float(values[known].min()), float(np.ptp(values[known]))) if known.any() else (0.0, 0.0)
    codes = np.where(
        known, np.round((_MISSING - 1) * np.sqrt((np.where(known, values, low) - low) / (span or 1))), _MISSING
    )
    return {"low": low, "span": span, "codes": base64.b64encode(codes.astype("<u2").tobytes()).decode()}
