"""The hydrologist's standard model: GR4J (GR4H below a day) behind CemaNeige, with Box-Cox AR(1) errors.

It shares no code with statewise, so that it is a fair rival and a check on the equations.

usage: python gr4j_baseline.py FOLDER
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution

POWER = 0.2
MEMBERS = 200


class Baseline(NamedTuple):
    """Predictions for every row of the table."""

    mean: np.ndarray
    ensemble: np.ndarray
    forecast: np.ndarray


@numba.njit(cache=True)
def cemaneige(rain, temp, inertia, melt_rate, threshold):
    """Rain and melt that leave one band."""
    liquid = np.empty(len(rain))
    pack = thermal = 0.0
    for t in range(len(rain)):
        solid = min(max((3 - temp[t]) / 4, 0.0), 1.0)
        pack += solid * rain[t]
        thermal = min(0.0, inertia * thermal + (1 - inertia) * temp[t])
        potential = min(pack, melt_rate * temp[t]) if thermal == 0 and temp[t] > 0 else 0.0
        melt = (0.9 * min(pack / threshold, 1.0) + 0.1) * potential
        pack -= melt
        liquid[t] = (1 - solid) * rain[t] + melt
    return liquid


@numba.njit(cache=True)
def gr4j(rain, pet, x1, x2, x3, x4, percolation=2.25, exponent=2.5):
    """Flow, with x2 in mm per step and x4 in steps."""
    times = np.arange(int(2 * x4) + 2) / x4
    first = np.diff(np.minimum(times, 1.0) ** exponent)
    second = np.diff(np.where(times <= 1, 0.5 * times**exponent, 1 - 0.5 * np.maximum(2 - times, 0.0) ** exponent))
    routed, direct = np.zeros(len(first) + 1), np.zeros(len(first) + 1)
    soil, routing = 0.3 * x1, 0.5 * x3
    flow = np.empty(len(rain))
    for t in range(len(rain)):
        net, level = rain[t] - pet[t], soil / x1
        demand = np.tanh(abs(net) / x1)
        if net > 0:
            stored = x1 * (1 - level**2) * demand / (1 + level * demand)
            soil, effective = soil + stored, net - stored
        else:
            soil, effective = soil - soil * (2 - level) * demand / (1 + (1 - level) * demand), 0.0
        leak = soil * (1 - 1 / np.sqrt(np.sqrt(1 + (soil / (percolation * x1)) ** 4)))
        soil, effective = soil - leak, effective + leak
        for j in range(len(first)):
            routed[j] = routed[j + 1] + 0.9 * effective * first[j]
            direct[j] = direct[j + 1] + 0.1 * effective * second[j]
        exchange = x2 * (routing / x3) ** 3 * np.sqrt(routing / x3)
        routing = max(0.0, routing + routed[0] + exchange)
        released = routing * (1 - 1 / np.sqrt(np.sqrt(1 + (routing / x3) ** 4)))
        routing -= released
        flow[t] = released + max(0.0, direct[0] + exchange)
    return flow


def baseline(table: pd.DataFrame, split: int, *, warmup: int | None = None, rng: int = 0) -> Baseline:
    """Calibrate on the rows before `split`, after `warmup` rows (a year, or a quarter of them), and predict all rows.

    The mean is calibrated by least squares, which suits NSE, and the one-step forecast adds an AR(1) of its errors.
    The ensemble comes from a second calibration on Box-Cox flows, which suits CRPS.
    """
    days = (table.index[1] - table.index[0]) / pd.Timedelta(days=1)
    warmup = min(round(365 / days), split // 4) if warmup is None else warmup
    rain, pet = (table[name].fillna(0).to_numpy(float, copy=True) for name in ("rain", "pet"))
    flow = table["flow"].to_numpy(float)
    scored = warmup + np.flatnonzero(np.isfinite(flow[warmup:split]))
    constants = (9 / 4, 2.5) if days >= 1 else (21 / 4, 1.25)
    bounds = [np.log([10, 5000]), np.arcsinh([-20, 20]), np.log([1, 3000]), np.log([0.5, min(15 / days, 240)])]
    threshold = 0.0
    if "temp" in table:
        temp = table["temp"].interpolate(limit_direction="both").to_numpy(float, copy=True)
        threshold = 0.9 * np.mean((np.clip((3 - temp) / 4, 0, 1) * rain)[:split]) * 365.25 / days
    if threshold > 0:
        bounds += [(0, 1), (0, 15)]

    def simulate(x, end=None):
        liquid = cemaneige(rain[:end], temp, x[4] ** days, x[5] * days, threshold) if threshold > 0 else rain[:end]
        return gr4j(liquid, pet, np.exp(x[0]), np.sinh(x[1]), np.exp(x[2]), np.exp(x[3]), *constants)

    def calibrate(transform):
        target = transform(flow[scored])
        loss = lambda x: np.mean((transform(simulate(x, split)[scored]) - target) ** 2)  # noqa: E731
        return simulate(differential_evolution(loss, bounds, popsize=8, tol=1e-3, maxiter=80, seed=rng).x)

    offset = 0.01 * flow[scored].mean()

    def forward(q):
        return ((q + offset) ** POWER - 1) / POWER

    def backward(z):
        return np.maximum(np.maximum(1 + POWER * z, 0) ** (1 / POWER) - offset, 0)

    def persistence(error):
        return pd.Series(error[warmup:split]).dropna().autocorr()

    centre = forward(calibrate(forward))
    error = forward(flow) - centre
    memory = persistence(error)
    noise = np.random.default_rng(rng).normal(0, np.sqrt(np.mean(error[scored] ** 2)), (len(flow), MEMBERS))
    for t in range(1, len(flow)):
        noise[t] = memory * noise[t - 1] + np.sqrt(1 - memory**2) * noise[t]
    mean = calibrate(lambda q: q)
    update = persistence(flow - mean) * np.nan_to_num(np.r_[0, (flow - mean)[:-1]])
    return Baseline(mean, backward(centre[:, None] + noise), np.maximum(mean + update, 0))


if __name__ == "__main__":
    print("| Record | NSE on the second half | One step ahead |\n|---|---|---|")
    for path in sorted(Path(sys.argv[1]).glob("*.csv")):
        record = pd.read_csv(path, index_col=0, parse_dates=True)
        half = len(record) // 2
        found, seen = baseline(record, half), record["flow"].iloc[half:]
        nse = [1 - ((seen - series[half:]) ** 2).mean() / seen.var(ddof=0) for series in (found.mean, found.forecast)]
        print(f"| {path.stem} | {nse[0]:.3f} | {nse[1]:.3f} |")
