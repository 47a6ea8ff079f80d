"""Outcomes made from small, quick fits."""

import numpy as np
import pandas as pd
import pytest

import statewise as sw
from statewise.pooling import Average
from statewise.report.outcome import Outcome
from statewise.report.page import write_report

AREA = 864.0  # km², on which 1 mm a day is 10 m³/s
MARKED_UP, DOLLARS, SCRIPT = "<b>flow</b>", "$x_{1$", "</script><img src=x onerror=alert(1)>"


def outcome_of(found, data, model=None, hme=None, **fields):
    """The last quarter of each record counts as held out, though these fits saw it."""
    model, frames = model or found.best, data if isinstance(data, list) else [data]
    held_out = tuple(np.arange(len(frame)) >= 0.75 * len(frame) for frame in frames)
    records = [model.rows(frame, observed=True) for frame in frames]
    targets = [
        np.where(held, rows.scored(model.signature.output, 0), np.nan)
        for held, rows in zip(held_out, records, strict=True)
    ]
    factor = AREA / 86.4 if model.signature.recipe else 1
    validation = model.score(records, targets, factor=factor)
    return Outcome(model, found.best, hme, found, model, tuple(frames), held_out, validation, 7, **fields)


@pytest.fixture(scope="session")
def make_outcome():
    return outcome_of


@pytest.fixture(scope="session")
def gauged():
    """A catchment as its file has it, with flow in m³/s."""
    data = sw.synthetic_catchment(years=5, rng=0).drop(columns="temp")
    return data.assign(flow=data["flow"] * AREA / 86.4).rename(columns={"flow": "flow (m3/s)"})


@pytest.fixture(scope="session")
def catchment(gauged):
    data = sw.prepare(gauged, area=AREA)
    where = {"wetness": "soil(rain, pet, 150)[t-1]"}
    found = sw.identify(data, output="flow", inputs=["rain"], states=["wetness", "pet"], delays=0, max_states=1,
                        where=where, warmup=100)  # fmt: skip
    hme = sw.HME(["awbm", "awbm"], predictors=["log1p(sum(rain, 7))"]).fit(data, rng=0, warmup=100, min_ess=50)
    pool = Average({"ESDP": found.best, "HME": hme}, {"ESDP": {"weight": 0.7}, "HME": {"weight": 0.3}})
    truth = pd.DataFrame({"truth": [1.0, 2], "estimate": [1.1, 1.9], "lower": [0.9, 1.7], "upper": [1.3, 2.1]})
    return outcome_of(found, data, pool, hme, ignored=("stage",), command="statewise run river.csv", truth=truth)


@pytest.fixture(scope="session")
def signals():
    """No dates. `a` and `b` drive the decay and never lie far apart, and `c` drives the gain."""
    generator, steps = np.random.default_rng(0), 800
    u, (a, spread, c) = generator.normal(size=steps), generator.uniform(size=(3, steps))
    b, y = 0.7 * a + 0.3 * spread, 0.05 * generator.normal(size=steps)
    for t in range(1, steps):
        y[t] += 0.8 * a[t] * b[t] * y[t - 1] + (1 + c[t]) * u[t]
    return pd.DataFrame({"y": y, "u": u, "a": a, "b": b, "c": c})


@pytest.fixture(scope="session")
def hostile(signals):
    """Names that HTML, JavaScript or matplotlib would read as instructions."""
    data = signals.rename(columns={"y": MARKED_UP, "c": DOLLARS, "u": SCRIPT})
    found = sw.identify(data, output=MARKED_UP, inputs=[SCRIPT], states=[f"`{DOLLARS}`", "a"], delays=0, max_states=1)
    return outcome_of(found, data, ignored=("<b>stage</b>",), title=MARKED_UP, notes=(SCRIPT,), command=SCRIPT)


@pytest.fixture(scope="session")
def catchment_page(catchment, tmp_path_factory):
    write_report(catchment, path := tmp_path_factory.mktemp("report") / "catchment.html")
    return path


@pytest.fixture(scope="session")
def hostile_page(hostile, tmp_path_factory):
    write_report(hostile, path := tmp_path_factory.mktemp("report") / "hostile.html")
    return path
