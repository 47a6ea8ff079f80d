"""The kernel against the equations, written out again here."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hme.mixtures import WETNESS, awbm_flow, paper_model, posterior_of, weather, wetness
from scipy.special import expit, logit
from scipy.stats import norm

import statewise as sw
from statewise.hme import engine
from statewise.hme.layout import Layout
from statewise.hme.memory import FLOW, WEIGHT
from statewise.hme.posterior import Posterior


def precise(posterior):
    layout = Layout(posterior.layout.design, posterior.layout.custom, precise=True)
    forcings, flows = zip(*posterior.records, strict=True)
    return Posterior(layout, [forcing.astype(float) for forcing in forcings], flows)


def rows_at(posterior, point, row):
    layout = posterior.layout
    return layout.trace(layout.begin(point[None]), posterior.records[0][0], layout.rows(row))[..., 0]


def near_centre(posterior, count=1):
    points = np.random.default_rng(0).normal(0, 0.3, (count, posterior.size))
    points[:, [each.name in ("S", "C1", "C2", "C3") for each in posterior.layout.parameters]] -= 2.5
    return points


@pytest.mark.parametrize(
    ("expert", "values", "rain", "pet", "flows"),
    [
        ("awbm", [10, 0.9, 0.4], [20, 0, 5, 0], [2, 3, 1, 4], [5.12, 0.288, 0.8992, 0.26928]),
        (
            "gr4j",
            [350, -0.5, 90, 1.7],
            [30, 0, 10, 0, 0, 50],
            [2, 3, 1, 4, 3, 1],
            [0.730899, 0.975351, 0.857207, 0.827555, 0.730281, 0.935007],
        ),
    ],
)
def test_the_lanes_give_the_worked_examples(record, expert, values, rain, pet, flows):
    layout = posterior_of(sw.HME(expert, errors="gaussian"), record).layout
    memory = layout.begin(np.zeros((1, len(values) + 1)))
    engine.begin(layout.mixture, np.array([[*values, 1.0]]), memory)
    forcing = layout.forcing({"rain": np.array(rain), "pet": np.array(pet)}, {}, [])
    assert layout.trace(memory, forcing, layout.rows(FLOW))[:, 0, 0] == pytest.approx(flows, rel=2e-5)


@pytest.mark.parametrize("gate", ["constant", "linear", "polynomial", "spline"])
def test_the_likelihood_is_the_papers(record, gate):
    data = record.assign(flow=record["flow"].mask(record.index.day == 9))
    posterior = precise(posterior_of(paper_model(gate), data, warmup=100))
    point, seen = near_centre(posterior)[0], data["flow"].notna().to_numpy() & (np.arange(len(data)) >= 100)
    values, x, flow = posterior.layout.values(point), wetness(data)[seen], data["flow"].to_numpy()[seen]
    z, knots = (x - x.mean()) / x.std(), np.quantile(x, [0, 0.25, 0.5, 0.75, 1])
    ramps = [np.interp(x, knots[i : i + 2], [0, 1]) for i in range(4)]
    basis = {"constant": [], "linear": [z], "polynomial": [z, z**2], "spline": ramps}[gate]
    first = expit(values[8:] @ np.array([np.ones(len(x)), *basis]))
    one, two = (norm.pdf(flow, awbm_flow(data, *values[i : i + 3])[seen], values[i + 3]) for i in (0, 4))
    assert posterior.parts(point[None])[0][0] == pytest.approx(np.log(first * one + (1 - first) * two).sum(), rel=1e-6)


@pytest.mark.parametrize("power", [0, 0.2, 0.5, 1])
def test_box_cox_errors_censor_zero_flows(record, power):
    data = record.assign(flow=record["flow"].clip(0.01).mask(np.arange(len(record)) % 200 == 0, 0))
    posterior = precise(posterior_of(sw.HME("awbm", power=power), data, warmup=0))
    point, flow = near_centre(posterior)[0], data["flow"].to_numpy()
    *parameters, sigma = posterior.layout.values(point)
    offset = 0.02 * flow.mean()
    forward = lambda q: ((1 + q / offset) ** power - 1) / power if power else np.log1p(q / offset)  # noqa: E731
    errors = norm(forward(awbm_flow(data, *parameters)), sigma)
    flowing = errors.logpdf(forward(flow)) + (power - 1) * np.log1p(flow / offset) - np.log(offset)
    expected = np.where(flow > 0, flowing, errors.logcdf(0)).sum()
    assert posterior.parts(point[None])[0][0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        paper_model("spline"),
        paper_model("polynomial", "base_storage", shared=True),
        sw.HME(snow=True, sigma_predictors=["flow_rise"]),
        sw.HME([["gr4j", "awbm"], "full_awbm"], power=0.2),
    ],
    ids=["paper", "shared", "default", "tree"],
)
def test_the_lanes_agree_with_float64(river, model):
    posterior = posterior_of(model, river.assign(temp=weather(len(river))["temp"]))
    points = near_centre(posterior, 70)
    np.testing.assert_allclose(posterior(points), precise(posterior)(points), atol=0.03)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is an x86 extension")
def test_the_lanes_run_on_a_processor_without_avx2(river, tmp_path):
    posterior = posterior_of(sw.HME(["gr4j", "awbm"], predictors=[WETNESS]), river)
    np.save(tmp_path / "points.npy", points := near_centre(posterior, 5))
    river.to_parquet(tmp_path / "river.parquet")
    script = (
        "import numpy, pandas, statewise; from hme.mixtures import *; "
        "model = statewise.HME(['gr4j', 'awbm'], predictors=[WETNESS]); "
        "print(*posterior_of(model, pandas.read_parquet('river.parquet'))(numpy.load('points.npy')))"
    )
    paths = os.pathsep.join(str(Path(file).parents[1]) for file in (__file__, sw.__file__))
    plain = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2", "PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=plain, text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), precise(posterior)(points), atol=0.03)


def test_a_tree_multiplies_its_gates(record):
    model = sw.HME([["awbm", "awbm"], "awbm"], predictors=[WETNESS], errors="gaussian")
    posterior = posterior_of(model, record, warmup=0)
    point = near_centre(posterior)[0]
    value = dict(zip(map(str, posterior.layout.parameters), posterior.layout.values(point), strict=True))
    z = (wetness(record) - wetness(record).mean()) / wetness(record).std()
    root, inner = (
        expit(value[f"{name}.gate[intercept]"] + value[f"{name}.gate[{WETNESS}]"] * z)
        for name in ("awbm_1+awbm_2", "awbm_1")
    )
    expected = np.c_[root * inner, root * (1 - inner), 1 - root]
    np.testing.assert_allclose(rows_at(posterior, point, WEIGHT), expected, atol=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_the_gate_follows_weighted_base_storage_and_stores_can_be_shared(record, shared):
    posterior = precise(posterior_of(paper_model("linear", "base_storage", shared=shared), record))
    point, spread = near_centre(posterior)[0], posterior.layout.design.spreads["base_storage"]
    values, ((*_, low, high, _, _, _),) = posterior.layout.values(point), posterior.layout.mixture.features
    capacity, recession, index, _ = values[:8].reshape(2, 4).T
    soil, base, weights, expected = np.zeros(2), np.zeros(2), np.full(2, 0.5), []
    for net in record["rain"] - record["pet"]:
        wet = np.maximum(soil + net, 0)
        soil = np.minimum(wet, capacity)
        filled = base + index * (wet - soil)
        base, flows = recession * filled, (1 - index) * (wet - soil) + (1 - recession) * filled
        first = expit(values[8] + values[9] * (np.clip(weights @ base, low, high) - spread.mean) / spread.sd)
        weights = np.array([first, 1 - first])
        if shared:
            soil, base = np.full(2, weights @ soil), np.full(2, weights @ base)
        expected.append([*flows, first])
    found = np.c_[rows_at(posterior, point, FLOW), rows_at(posterior, point, WEIGHT)[:, 0]]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_snow_in_front_of_an_expert_is_cemaneige(record):
    data = record.assign(temp=weather(len(record))["temp"])
    posterior = precise(posterior_of(sw.HME("awbm", snow=True, errors="gaussian"), data))
    point = np.array([logit(0.3), 0, 0, -40, -2.5, 2, 0, 0])  # one band, at the record's own temperature
    inertia, melt_rate, _, _, *parameters = posterior.layout.values(point)[:7]
    solid = ((3 - data["temp"]) / 4).clip(0, 1) * data["rain"]
    pack, thermal, liquid = 0.0, 0.0, []
    for rain, snow, temp in zip(data["rain"], solid, data["temp"], strict=True):
        pack, thermal = pack + snow, min(0, inertia * thermal + (1 - inertia) * temp)
        potential = min(pack, melt_rate * temp) if thermal == 0 and temp > 0 else 0
        melt = (0.9 * min(pack / (0.9 * 365.25 * solid.mean()), 1) + 0.1) * potential
        pack -= melt
        liquid.append(rain - snow + melt)
    expected = awbm_flow(data.assign(rain=liquid), *parameters)
    np.testing.assert_allclose(rows_at(posterior, point, FLOW)[:, 0], expected, atol=1e-3)


def test_separate_records_each_start_from_rest(record):
    first, second, model = record.iloc[:900], record.iloc[900:], sw.HME("awbm", errors="gaussian")
    posterior = posterior_of(model, [first, second], warmup=0)
    point = near_centre(posterior)[0]
    *parameters, sigma = posterior.layout.values(point)
    expected = sum(norm.logpdf(part["flow"], awbm_flow(part, *parameters), sigma).sum() for part in (first, second))
    assert posterior.parts(point[None])[0][0] == pytest.approx(expected, abs=0.02)
