"""Integrated random walk (IRW) smoothing of a series in time, and decimation (section 4 of the paper)."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from statewise.compute import Array
from statewise.esdp.kalman.options import LARGEST_NVR, ratio, whole
from statewise.esdp.kalman.steady import smooth_in_time, walk_in_time
from statewise.esdp.kalman.tuning import best_nvr, log_likelihood
from statewise.evaluation import Length, steps_in
from statewise.evaluation.rows import NEVER_NEGATIVE
from statewise.exceptions import StatewiseError
from statewise.records import check_values, describe_step, numeric, regular, step_of


def irw(
    series: pd.Series | ArrayLike, nvr: float | None = None, *, period: Length | float | None = None, order: int = 1
) -> pd.DataFrame:
    """Smooth a series with a random walk, through any gaps.

    Parameters
    ----------
    nvr, period
        How smooth: a noise variance ratio, or the period (in steps, or as a duration) of the cycle whose amplitude is
        halved. With neither, the NVR of greatest likelihood.
    order
        0 for a random walk, 1 for an integrated one, 2 for a doubly integrated one.

    Returns
    -------
    The columns `estimate` and `standard error`. `attrs` holds the `nvr`, and the noise's standard deviation as `sigma`.

    >>> irw([1.0, 2.0, None, 4.0, 5.0], nvr=0.1)["estimate"].round(6).tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """
    order = whole(order, "order", 0, 2)
    if nvr is not None and period is not None:
        raise StatewiseError("Give nvr or period, not both: each says how smooth the result is.")
    if np.ndim(series) != 1:
        raise StatewiseError("irw smooths one series, such as data['flow']. Use decimate for a whole table.")
    series = series if isinstance(series, pd.Series) else pd.Series(series)
    name = "the series" if series.name is None else str(series.name)
    table = regular(series.to_frame(name))
    values = _checked(table, [name])[name]
    if (count := int(np.isfinite(values).sum())) < order + 2:
        raise StatewiseError(f"{name} has {count} values, and a walk of order {order} needs at least {order + 2}.")
    if period is not None:
        nvr = _halving(_period_in_steps(period, step_of(table.index)), order)
    levels, errors, nvr, sigma = _smoothed(values, None if nvr is None else ratio(nvr, "nvr"), order)
    result = pd.DataFrame({"estimate": levels, "standard error": errors}, table.index, copy=False)
    result = result if table.index.equals(series.index) else result.reindex(series.index)
    result.attrs = {"nvr": nvr, "sigma": sigma}
    return result


def decimate(data: pd.DataFrame, step: Length, *, totals: Sequence[str] | None = None) -> pd.DataFrame:
    """Move a table to a longer step without aliasing: IRW-smooth each column and sample it, but add up the `totals`.

    `step` is a duration, or how many rows make one. `totals` is by default rain and pet, and flow too in a table from
    `prepare`, where it is a depth per step. A new row covers the old rows from its own stamp up to the next new one,
    and a smoothed column is read at their middle. A total is missing if any of its rows is, and a smoothed value if
    all are.
    """
    table = regular(data)
    factor, offset, index = _blocks(table.index, step)
    if totals is None:
        totals = [name for name in ("rain", "pet", *["flow"] * ("recipe" in data.attrs)) if name in table.columns]
    totals = [totals] if isinstance(totals, str) else list(totals)
    result = {}
    for name, values in _checked(table, list(dict.fromkeys([*table.columns, *totals]))).items():
        padded = np.pad(values, (offset, len(index) * factor - offset - len(values)), constant_values=np.nan)
        blocks = padded.reshape(-1, factor)
        if name in totals or factor == 1 or np.isnan(values).all():
            result[name] = blocks.sum(axis=1)
            continue
        # Cycles shorter than two new steps are those that would alias.
        order = int(np.isfinite(values).sum() > 1)
        smooth = _smoothed(padded, _halving(2 * factor, order), order)[0].reshape(-1, factor)
        middle = (smooth[:, (factor - 1) // 2] + smooth[:, factor // 2]) / 2
        # A smoother overshoots beside a sharp rise, and radiation at night must not turn negative.
        middle = middle.clip(0) if np.nanmin(values) >= 0 else middle
        result[name] = np.where(np.isnan(blocks).all(axis=1), np.nan, middle)
    return pd.DataFrame(result, index)


def _halving(period: float, order: int) -> float:
    """The NVR at which the smoother halves a cycle of this many steps. For order 1 it is near 1605 / period⁴."""
    half = np.pi / period
    # The rank-one noise of equation 3 is a moving average of its shocks, and this is its gain.
    gain = (1.0, np.cos(half), (2 + np.cos(2 * half)) / 3)[order]
    return float(min((2 * np.sin(half)) ** (2 * order + 2) / gain**2, LARGEST_NVR))


def _smoothed(values: Array, nvr: float | None, order: int) -> tuple[Array, Array, float, float]:
    """Levels, their standard errors, the NVR, and the standard deviation of the noise."""
    seen = np.isfinite(values)
    values, freedom = np.where(seen, values, 0.0), seen.sum() - order - 1
    if nvr is None:
        walk = walk_in_time(seen, order)
        nvr = best_nvr(lambda trial: -log_likelihood(*walk.filter(values, np.array([trial]))[1:], freedom), walk)
    levels, variances, squares = smooth_in_time(values, seen, nvr, order)
    noise = squares / max(freedom, 1)
    variances *= noise
    return levels, np.sqrt(variances, out=variances), nvr, float(np.sqrt(noise))


def _checked(table: pd.DataFrame, names: list[str]) -> dict[str, Array]:
    values = numeric(table, names)
    positive = [name for name in names if name in NEVER_NEGATIVE]
    check_values(table, nonnegative=positive, others=[name for name in names if name not in positive])
    return values


def _period_in_steps(period: Length | float, step: pd.Timedelta | None) -> float:
    steps = float(period) if isinstance(period, Real) else steps_in(period, step, "period")  # type: ignore[arg-type]
    if not 2 < steps < np.inf:
        raise StatewiseError(f"period must be longer than two steps, the shortest cycle in a record, not {period!r}.")
    return steps


def _blocks(index: pd.Index, step: Length) -> tuple[int, int, pd.Index]:
    """How many rows make a new one, how many are absent from the first, and the new index."""
    old = step_of(index)
    factor = steps_in(step, old, "step")
    is_duration = isinstance(step, pd.Timedelta) or (isinstance(step, str) and not step.isdigit())
    if old is not None and is_duration and pd.Timedelta(step) != factor * old:
        raise StatewiseError(
            f"step must be a whole number of the record's steps of {describe_step(old)}, not {step!r}."
        )
    if not 1 <= factor <= len(index):
        raise StatewiseError(f"step must span from 1 to all {len(index):,} rows of the record, not {step!r}.")
    if old is None or pd.Timedelta(days=1) % (factor * old):
        return factor, 0, index[::factor]
    # Steps that divide a day begin on the clock, so that hours are whole hours wherever the record begins.
    wall = index[0].tz_localize(None)
    offset = (wall - wall.normalize()) // old % factor
    rows = -(-(offset + len(index)) // factor)
    first = index[0] - offset * old
    return (
        factor,
        offset,
        (first + pd.timedelta_range(0, periods=rows, freq=factor * old)).as_unit(index.unit).rename(index.name),
    )
