from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import statewise as sw
from statewise.evaluation import Fit, Prediction, Signature, Summary
from statewise.pooling import Average, Committee, Pool
from statewise.pooling.stacking import contributions, shrunk, stack
from statewise.pooling.updating import Updater

DATA = pd.DataFrame({"rain": np.linspace(1, 2, 20)})


@dataclass(frozen=True)
class Gain(Fit):
    """flow = gain * rain, with unit errors."""

    gain: float
    signature = Signature("flow", ("rain",), None, 0, 0, {"rain": (0.0,) * 12})

    def begin(self, draws):
        return {}

    def predict(self, memory, rows, draws):
        mean = self.gain * rows.columns["rain"]
        return Prediction(mean, mean[:, None] + draws.normal(0, rows.position, len(rows)), mean < 0), memory

    def summary(self):
        return Summary("gain")

    def to_tree(self):
        return {"gain": self.gain}


def weighted(kind, gains, weights):
    return kind({str(g): Gain(g) for g in gains}, {str(g): {"weight": w} for g, w in zip(gains, weights, strict=True)})


def test_stacking_finds_the_mixture_that_made_the_data():
    predicted = np.random.default_rng(0).normal(size=(3, 500))
    observed = np.array([0.7, 0.3, 0]) @ predicted + np.random.default_rng(1).normal(0, 0.01, 500)
    observed[::9] = np.nan
    weights = stack(observed, predicted)
    assert weights == pytest.approx([0.7, 0.3, 0], abs=0.01)
    added = [row["NSE added"] for row in contributions(list("abc"), observed, predicted, weights).values()]
    assert added[0] > added[1] > 0.1 > abs(added[2])


def test_an_average_is_the_mixture_of_its_members():
    fit = weighted(Average, [10, 100], [0.25, 0.75])
    assert fit.simulate(DATA)["mean"].to_numpy() == pytest.approx(77.5 * DATA["rain"])
    assert ((fit.ensemble(DATA, members=200, rng=0) < 50).sum(axis=1) == 50).all()


def test_a_committee_holds_back_a_member_that_runs_away():
    run = weighted(Committee, [9, 10, 11, 1e9], [0.25] * 4).simulate(DATA)
    assert run["mean"].to_numpy() == pytest.approx(10.5 * DATA["rain"])
    assert (run["upper"] < 11 * DATA["rain"] + 5).all()


def test_bayesian_averaging_weighs_by_evidence_and_survives_a_file(tmp_path):
    data = sw.synthetic_catchment(years=2, rng=0)
    fits = {name: sw.HME(name).fit(data, rng=0) for name in ("gr4j", "awbm")}
    averaged = sw.average(fits)
    odds = fits["gr4j"].log_evidence - fits["awbm"].log_evidence
    assert averaged.weights["gr4j"] == pytest.approx(np.exp(-np.logaddexp(0, -odds)))
    averaged.save(tmp_path / "average.nc")
    pd.testing.assert_frame_equal(sw.load(tmp_path / "average.nc").simulate(data), averaged.simulate(data))
    with pytest.raises(sw.StatewiseError, match="same flows"):
        sw.average([fits["gr4j"], sw.HME("gr4j").fit(data[:500], rng=0)])


@pytest.fixture(scope="module")
def pooled():
    """A pool of exact members, whose record has AR(1) errors of 0.9 that grow with the flow."""
    rng = np.random.default_rng(0)
    rain = np.exp(lfilter([0.3], [1, -0.9], rng.normal(size=12_000)))
    errors = lfilter([np.sqrt(1 - 0.81)], [1, -0.9], rng.normal(size=len(rain)))
    data = pd.DataFrame({"rain": rain, "flow": rain * (1 + 0.1 * errors)})
    unseen = np.array([0.9 * rain, 1.1 * rain])[:, :6000]
    return Pool.fit({"low": Gain(0.9), "high": Gain(1.1)}, data["flow"].to_numpy()[:6000], unseen, np.ones(2)), data[
        6000:
    ]


@pytest.mark.parametrize("horizon", [1, 2, 5, 40])
def test_forecast_errors_and_bands_match_the_closed_form(pooled, horizon):
    pool, data = pooled
    run = pool.forecast(data, horizon=horizon)
    relative = (run["mean"] - data["flow"]) / data["rain"]
    assert relative.std() == pytest.approx(0.1 * np.sqrt(1 - 0.81**horizon), rel=0.12)
    assert 0.87 < data["flow"].between(run["lower"], run["upper"]).mean() < 0.96


def test_ensembles_persist_as_the_errors_did(pooled):
    pool, data = pooled
    relative = pool.ensemble(data, members=4, rng=0).div(data["rain"], axis=0)
    assert relative.apply(pd.Series.autocorr).mean() == pytest.approx(0.9, abs=0.03)


def test_without_noise_the_band_spans_the_members(pooled):
    pool, data = pooled
    assert (
        (pool.ensemble(data, members=100, rng=0, noise=False).mean() / data["rain"].mean())
        .round(1)
        .isin([0.9, 1.1])
        .all()
    )


def test_a_member_that_ran_away_loses_its_prior_weight():
    rng = np.random.default_rng(0)
    observed = rng.gamma(2, size=500)
    predicted = observed + rng.normal(0, 0.3, (3, 500))
    predicted[2, :20] = 1000
    assert shrunk(observed, predicted, np.array([1, 1, 5])) == pytest.approx([0.5, 0.5, 0], abs=0.03)


def test_a_dry_rivers_trifling_errors_do_not_bias_its_floods():
    rng = np.random.default_rng(0)
    simulated = np.where(rng.random(4000) < 0.8, rng.uniform(1e-4, 1e-3, 4000), rng.uniform(1, 5, 4000))
    observed = np.where(simulated < 1, 0, simulated * rng.lognormal(0, 0.3, 4000))
    pool = Pool.fit({"a": Gain(1), "b": Gain(1)}, observed, np.array([simulated, simulated]), np.ones(2))
    lower, upper = pool.errors.values(simulated[:, None], np.array([[-1.645, 1.645]])).T
    assert np.mean(((lower <= observed) & (observed <= upper))[simulated >= 1]) > 0.8


def test_forecasts_lean_on_the_member_that_follows_changes():
    rng = np.random.default_rng(0)
    truth = 10 + rng.normal(size=3000)
    drift = lfilter([0.1], [1, -0.995], rng.normal(size=3000))
    runs = np.array([truth + drift, truth + drift + rng.normal(size=3000)])
    pooled = np.vstack([runs.mean(axis=0), runs])
    updater = Updater.fit(truth, pooled, {1: np.zeros(3000)})
    change, _ = updater.correct(updater.start(2), truth, pooled, np.zeros(3000), 1)
    assert np.std(pooled[0] + change - truth) < 0.35  # without the members' terms, 0.5 is the least possible
