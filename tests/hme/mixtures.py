"""Records with a known truth, written from the equations and sharing no code with statewise."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import statewise as sw
from statewise.hme.inference import Problem

WETNESS = "log1p(sum(rain, 7))"
TABLE_2 = {"awbm_1": (175.8, 0.929, 0.506), "awbm_2": (37.7, 0.974, 0.293)}
SIGMAS = (0.15, 0.6)


def weather(days, seed=0):
    rng, season = np.random.default_rng(seed), np.cos(2 * np.pi * np.arange(days) / 365.25)
    columns = {
        "rain": (rng.random(days) < 0.45) * rng.gamma(0.8, 16, days),
        "pet": 2.5 - 1.5 * season,
        "temp": 6 - 11 * season + rng.normal(0, 3, days),
    }
    return pd.DataFrame(columns, pd.date_range("2001-01-01", periods=days))


def awbm_flow(data, capacity, recession, index):
    soil, excess = 0.0, []
    for net in (data["rain"] - data["pet"]).tolist():
        wet = max(soil + net, 0)
        soil = min(wet, capacity)
        excess.append(wet - soil)
    return (1 - index) * np.array(excess) + lfilter([(1 - recession) * index], [1, -recession], excess)


def wetness(data):
    return np.log1p(data["rain"].rolling(7, min_periods=1).sum().clip(lower=0).to_numpy())


def table_2_record(days=2200, seed=0):
    """Flows from the paper's two components, and the probability of the first at each step."""
    data, rng = weather(days, seed).drop(columns="temp"), np.random.default_rng(seed + 1)
    # Only a drought that empties the larger store shows its capacity.
    data.loc[np.arange(days) % 700 // 20 == 20, ["rain", "pet"]] = 0.0, 11.0
    first = expit(6 - 1.7 * wetness(data))
    flows = [
        awbm_flow(data, *truth) + sigma * rng.normal(size=days)
        for truth, sigma in zip(TABLE_2.values(), SIGMAS, strict=True)
    ]
    return data.assign(flow=np.where(rng.random(days) < first, *flows).clip(0)), first


def persistent_noise(days, coefficient, rng):
    """AR(1) noise of unit variance."""
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=days + 100))[100:]


def paper_model(gate="linear", predictor=WETNESS, **options):
    return sw.HME(["awbm", "awbm"], gate=gate, predictors=[predictor], errors="gaussian", **options)


def posterior_of(model, data, warmup=None):
    return Problem(model, model.training(data, warmup), model.snow is True).posterior(None)[0]
