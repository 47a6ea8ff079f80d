"""Using a fitted mixture."""

import numpy as np
import pandas as pd
import pytest
from hme.mixtures import WETNESS, awbm_flow, paper_model, persistent_noise, weather

import statewise as sw
from statewise.evaluation.scores import coverage, nse


@pytest.fixture(scope="module")
def guided(river):
    """A gate that reads the flow, which a free run must rebuild."""
    return sw.HME(["awbm", "gr4j"], predictors=["log1p(flow[t-1])", 'sum(rain, "5D")']).fit(river, rng=0, sample=False)


@pytest.fixture(scope="module")
def stacked(river, guided):
    return sw.HME([guided, "awbm"], predictors=[WETNESS]).fit(river, rng=0, sample=False)


@pytest.fixture(params=["default_fit", "guided", "stacked"])
def fit(request):
    return request.getfixturevalue(request.param)


def test_a_run_in_pieces_equals_a_run_in_one(fit, river):
    for options, run, whole in (
        ({}, fit.advance, fit.simulate(river)),
        ({"members": 70, "rng": 1}, fit.advance, fit.ensemble(river, members=70, rng=1)),
        ({}, fit.update, fit.forecast(river)),
    ):
        state, parts = fit.start(**options), []
        for piece in (river.iloc[:1], river.iloc[1:400], river.iloc[400:]):
            part, state = run(state, piece)
            parts.append(part)
        pd.testing.assert_frame_equal(pd.concat(parts), whole, check_exact=True, check_freq=False)


def test_a_free_run_never_reads_the_observed_flow(fit, river):
    scrambled = river.assign(flow=np.random.default_rng(0).permutation(river["flow"]))
    for job in (fit.simulate, fit.weights, lambda data: fit.ensemble(data, members=5, rng=0)):
        assert np.isfinite(expected := job(river)).all(axis=None)
        assert expected.equals(job(scrambled)) and expected.equals(job(river.drop(columns="flow")))


def test_a_saved_fit_predicts_the_same(fit, river, tmp_path):
    fit.save(tmp_path / "hme.nc")
    loaded = sw.load(tmp_path / "hme.nc")
    assert loaded.forecast(river).equals(fit.forecast(river))
    assert repr(loaded) == repr(fit)


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_forecast_knows_flows_up_to_its_horizon_and_no_later(default_fit, river, horizon):
    altered = river.assign(flow=river["flow"] * np.where(np.arange(len(river)) >= 700, 1.5, 1))
    before, after = (default_fit.forecast(data, horizon=horizon)["mean"] for data in (river, altered))
    assert np.flatnonzero(before != after)[0] == 700 + horizon


def test_forecasts_gain_from_persistent_errors_and_fade_to_the_free_run(default_fit, river):
    flow, free = river["flow"][220:], default_fit.simulate(river)[220:]
    near, far = (default_fit.forecast(river, horizon=horizon)[220:] for horizon in (1, 100))
    assert 1 - nse(flow, near["mean"]) < 0.8 * (1 - nse(flow, free["mean"]))
    for band in (near, free):
        assert coverage(flow, band["lower"], band["upper"]) == pytest.approx(0.9, abs=0.05)
    np.testing.assert_allclose(far["mean"], free["mean"], rtol=1e-3)


def test_ensembles_persist_as_the_errors_did():
    data = weather(1500)
    clean = awbm_flow(data, 100, 0.98, 0.7)
    noise = 0.2 * persistent_noise(1500, 0.8, np.random.default_rng(0))
    fit = sw.HME("awbm", errors="gaussian").fit(data.assign(flow=(clean + noise).clip(0)), rng=0, sample=False)
    errors = fit.ensemble(data, members=30, rng=0).sub(clean, axis=0)[300:]
    assert fit.persistence == pytest.approx(0.8, abs=0.04)
    assert errors.apply(pd.Series.autocorr).mean() == pytest.approx(0.8, abs=0.04)
    assert errors.std().mean() == pytest.approx(0.2, rel=0.1)


def test_the_mean_and_band_are_those_of_the_ensemble(default_fit, river):
    band, members = default_fit.simulate(river[:400]), default_fit.ensemble(river[:400], members=2000, rng=0)
    assert members.mean(axis=None) == pytest.approx(band["mean"].mean(), rel=0.01)
    assert members.gt(band["upper"], axis=0).mean(axis=None) == pytest.approx(0.05, abs=0.01)
    narrow = default_fit.simulate(river[:400], noise=False)
    assert (narrow["upper"] - narrow["lower"]).mean() < 0.5 * (band["upper"] - band["lower"]).mean()


def test_arviz_reads_the_posterior(default_fit):
    from arviz_stats.base import array_stats

    posterior, table = default_fit.posterior["posterior"], default_fit.estimates()
    assert default_fit.converged
    assert list(posterior.data_vars) == [".".join(name) for name in table.index]
    assert default_fit.posterior["sample_stats"]["lp"].dims == posterior["gr4j_1.x1"].dims == ("chain", "draw")
    assert array_stats.ess(posterior["gr4j_1.x1"].values, method="bulk") == table.loc[("gr4j_1", "x1"), "ess"]
    assert max(array_stats.rhat(draws.values) for draws in posterior.data_vars.values()) <= 1.01


def test_a_fitted_model_is_an_expert(river, guided, stacked):
    assert stacked.experts == ["fit_1", "awbm_2"]
    np.testing.assert_allclose(stacked.flows(river)["fit_1"], guided.simulate(river)["mean"], rtol=1e-5)
    assert stacked.weights(river)["fit_1"].mean() > 0.5


def test_an_esdp_fit_is_an_expert(river, tmp_path):
    esdp = sw.ESDP("flow ~ flow[t-1] + f(sum(rain, 30)) * rain[t] + rain[t-1]").fit(river)
    fit = sw.HME([esdp, "gr4j"]).fit(river, rng=0, sample=False)
    np.testing.assert_allclose(fit.flows(river)["fit_1"], esdp.simulate(river)["mean"].clip(0), rtol=1e-5, atol=1e-6)
    fit.save(tmp_path / "hme.nc")
    assert sw.load(tmp_path / "hme.nc").simulate(river).equals(fit.simulate(river))


def test_a_warm_start_on_blanked_flows_finds_the_mode_of_a_cold_one(record, paper_fit):
    blanked = record.assign(flow=record["flow"].mask(record.index.year == 2003))
    warm, cold = (paper_model().fit(blanked, rng=0, sample=False, start=start) for start in (paper_fit, None))
    assert warm.bic == pytest.approx(cold.bic, abs=0.5)
    with pytest.raises(sw.StatewiseError, match="sample=True"):
        _ = warm.log_evidence
    with pytest.raises(sw.StatewiseError, match="same experts"):
        sw.HME().fit(record, start=paper_fit)


def test_the_default_takes_snow_only_where_it_falls(river):
    cold = weather(len(river))["temp"]
    assert "temp" in sw.HME().training(river.assign(temp=cold)).signature.inputs
    assert "temp" not in sw.HME().training(river.assign(temp=cold + 25)).signature.inputs


def test_hourly_parameters_are_stated_per_day():
    data = weather(3000).set_axis(pd.date_range("2001-01-01", periods=3000, freq="h"))
    data = data.assign(rain=data["rain"] / 24, pet=data["pet"] / 24)
    flow = awbm_flow(data, 40, 0.9 ** (1 / 24), 0.6) * np.random.default_rng(0).lognormal(0, 0.05, 3000)
    fit = sw.HME("awbm").fit(data.assign(flow=flow), rng=0, sample=False)
    np.testing.assert_allclose(fit.estimates()["mode"][:3], [40, 0.9, 0.6], rtol=0.02)
    with pytest.raises(sw.StatewiseError, match="step"):
        fit.simulate(weather(100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"experts": ["hbv"]}, "An expert is"),
        ({"experts": []}, "cannot be empty"),
        ({"gate": "cubic"}, "gate must be"),
        ({"power": 2}, "from 0 to 1"),
        ({"predictors": ["mean(flow, 7)"]}, "flow"),
        ({"predictors": ["log(base_storage)"]}, "stand alone"),
        ({"experts": ["awbm", "gr4j"], "shared": True}, "one kind"),
    ],
)
def test_a_bad_specification_is_refused(options, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.HME(**options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.assign(flow=1.0), "nothing to fit"),
        (lambda data: data.iloc[:20], "longer record"),
        (lambda data: data.drop(columns="pet"), "pet"),
    ],
)
def test_a_record_that_cannot_be_fitted_is_refused(record, change, message):
    with pytest.raises(sw.StatewiseError, match=message):
        paper_model().fit(change(record))


def test_the_log_of_a_dry_week_is_refused_with_a_way_out(record):
    with pytest.raises(sw.StatewiseError, match="log1p"):
        paper_model(predictor="log(sum(rain, 2))").fit(record)
