"""How a free run did on the largest events, and on each year's maximum."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.report.runs import Runs

_LONGEST_RISE = pd.Timedelta(days=4)
_LEAST_OF_A_YEAR = 0.8


def autocorrelation(values: Array, record: Array, lags: Array) -> Array:
    """The autocorrelation of a series with gaps. No pair of steps spans two records."""
    centred = np.nan_to_num(values - np.nanmean(values))
    sums = [np.sum(centred[lag:] * centred[:-lag], where=record[lag:] == record[:-lag]) for lag in lags]
    return np.array(sums) / max(float(centred @ centred), 1e-300)


def events(runs: Runs, count: int = 8) -> pd.DataFrame:
    """The largest separate peaks among the judged steps, largest first. `first`, `at` and `last` are positions.

    An event runs from one rise time before its peak to two after it. The rise time is the lag at which the output's
    autocorrelation falls to a half, kept between two steps and four days. The simulated peak is sought within one
    rise time, so that the next event is not taken for a late one.
    """
    record, trace, step = runs.timeline.record, runs.trace(), runs.timeline.step
    observed, mean = np.where(runs.judged, runs.observed, np.nan), trace["mean"].to_numpy()
    longest = min(runs.judged.sum() // 20, 20 if step is None else _LONGEST_RISE // step, 400)
    lags = np.arange(2, max(longest, 2) + 1)
    rise = int(np.r_[lags[autocorrelation(observed, record, lags) < 0.5], lags[-1]][0])
    # Steps that are not judged count here, or a recession at the start of those that are would pass for a peak.
    ceiling = pd.Series(runs.observed).rolling(4 * rise + 1, center=True, min_periods=1).max().to_numpy()
    peaks = np.flatnonzero((observed == ceiling) & (observed > max(np.nanmean(observed), 0)))
    rows: list[dict[str, float]] = []
    for at in peaks[np.argsort(-observed[peaks], kind="stable")]:
        if len(rows) == count:
            break
        if any(abs(at - row["at"]) <= 3 * rise for row in rows):
            continue
        near = np.arange(max(at - rise, 0), min(at + 2 * rise + 1, len(observed)))
        near = near[runs.judged[near] & (record[near] == record[at])]
        close = near[near <= at + rise]
        top, lower, upper = close[np.argmax(mean[close])], trace["lower"][at], trace["upper"][at]
        rows.append(
            {"first": near[0], "at": at, "last": near[-1], "observed": observed[at], "simulated": mean[top]}
            | {"peak error": mean[top] / observed[at] - 1, "timing": top - at, "lower": lower, "upper": upper}
            | {"volume error": mean[near].sum() / observed[near].sum() - 1, "held": lower <= observed[at] <= upper}
        )
    return pd.DataFrame(rows)


class Maxima(NamedTuple):
    """Each year's largest value, over the steps at which the output was observed."""

    years: Array
    """The calendar year in which each one starts."""
    month: int
    """With which the years start."""
    observed: Array
    mean: Array
    members: Array
    """Year by member."""
    judged: Array
    """Whether the observed maximum fell on a judged step."""


def annual_maxima(runs: Runs) -> Maxima | None:
    """Years start in the month of lowest mean, so that no wet season is cut in two. None for under two whole years."""
    timeline, observed = runs.timeline, runs.scored
    if not timeline.dated or timeline.step is None:
        return None
    seen = np.flatnonzero(np.isfinite(observed))
    stamps = timeline.stamps[seen]
    month = int(pd.Series(observed[seen]).groupby(stamps.month).mean().idxmin())
    groups = pd.Series(seen).groupby([np.asarray(stamps.year - (stamps.month < month)), timeline.record[seen]])
    enough = _LEAST_OF_A_YEAR * (pd.Timedelta(days=365) / timeline.step)
    whole = [(year, steps.to_numpy()) for (year, _), steps in groups if len(steps) >= enough]
    if len(whole) < 2:
        return None
    seen_most, mean, members = (
        np.array([values[steps].max(axis=0) for _, steps in whole]).clip(*runs.limits)
        for values in (observed, runs.trace()["mean"].to_numpy(), runs.ensemble)
    )
    judged = np.array([runs.judged[steps[np.argmax(observed[steps])]] for _, steps in whole])
    return Maxima(np.array([year for year, _ in whole]), month, seen_most, mean, members, judged)
