"""Simulated truths, and whether a fit finds them."""

import numpy as np
import pytest
from hme.mixtures import SIGMAS, TABLE_2, WETNESS, awbm_flow, paper_model, persistent_noise, table_2_record, weather

import statewise as sw
from statewise.evaluation.scores import nse


def test_table_2s_components_and_their_gate_are_recovered(record, paper_fit):
    table = paper_fit.estimates()
    assert paper_fit.converged
    for (name, parameters), sigma in zip(TABLE_2.items(), SIGMAS, strict=True):
        found = table.loc[name].loc[["S", "K", "BFI", "sigma"]]
        assert (abs(found["mean"] - [*parameters, sigma]) < 1.2 * (found["upper"] - found["lower"])).all()
        np.testing.assert_allclose(found["mean"][:3], parameters, rtol=0.02)
    assert np.abs(paper_fit.weights(record)["awbm_1"] - table_2_record()[1]).mean() < 0.03


def test_the_observed_flow_sharpens_the_weights(record, paper_fit):
    predicted, given = (paper_fit.weights(record, observed=observed) for observed in (False, True))
    np.testing.assert_allclose(given.sum(axis=1), 1)
    assert given.max(axis=1).mean() > predicted.max(axis=1).mean() + 0.1
    assert given["awbm_1"].mean() == pytest.approx(predicted["awbm_1"].mean(), abs=0.02)


def test_each_experts_errors_are_standard_under_the_true_model(record, paper_fit):
    errors = paper_fit.errors(record)
    assert errors.iloc[: paper_fit.signature.warmup].isna().all(axis=None)
    np.testing.assert_allclose(errors.groupby("expert", observed=True)["error"].std(), SIGMAS, rtol=0.15)
    assert errors["score"].std() == pytest.approx(1, abs=0.05)


def test_bic_picks_the_true_predictor(record):
    data = record.assign(noise=np.random.default_rng(9).normal(size=len(record)))
    found = sw.compare(data, predictors=["pet", "noise", WETNESS], gates="linear", sample=False, rng=0)
    assert found.table.index[0] == f"awbm + awbm, linear in {WETNESS}"
    assert found.table.index[-1] == "awbm"
    assert sorted(found.table["parameters"]) == [4, 9, 10, 10, 10, 16, 22, 22]
    assert list(found.fits) == list(found.table.index) and found.best is found.fits[found.table.index[0]]
    assert found.table["crps"].iloc[0] < found.table.loc["awbm + awbm, constant", "crps"]


def test_evidence_and_bic_agree_on_the_true_model(record):
    found = sw.compare(record, {"wrong": paper_model(predictor="pet"), "true": paper_model()}, test="365D", rng=0)
    table, true = found.table, found.fits["true"]
    assert list(table.index) == ["true", "wrong"] and table["converged"].all()
    assert table["weight"].tolist() == pytest.approx([1, 0], abs=1e-6)
    assert (found.held_out, true.observations) == (365, len(record) - 2 * 365)
    assert true.bic == pytest.approx(-2 * true.log_likelihood + 10 * np.log(true.observations))
    assert table.loc["true", "nse"] == pytest.approx(nse(record["flow"][-365:], true.simulate(record)["mean"][-365:]))
    assert "lowest BIC" in repr(found) and "<table" in found._repr_html_()


def test_compared_models_are_fitted_to_the_same_steps_and_never_to_held_out_ones(record):
    data, models = record.assign(extra=record["pet"].mask(record.index.day == 1)), [sw.HME("awbm", errors="gaussian")]
    models.append(paper_model(predictor="extra"))
    altered = data.assign(flow=data["flow"] * np.where(np.arange(len(data)) < 1650, 1, 3))
    with pytest.warns(sw.StatewiseWarning, match="Forcing is missing"):
        first, second = (sw.compare(each, models, sample=False, rng=0) for each in (data, altered))
    assert len({fit.observations for fit in first.fits.values()}) == 1
    assert first.table["bic"].equals(second.table["bic"])
    assert (first.table["crps"] < second.table["crps"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 5000}, "leaves nothing"),
        ({"test": 1.5}, "share"),
        ({"models": ["awbm"]}, "specifications"),
        ({"gates": ["cubic"]}, "gate must be one of"),
        ({"models": [sw.HME("awbm"), sw.HME("awbm", errors="gaussian")]}, "zero flows"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(record, options, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.compare(record, **options)


def test_intervals_allow_for_persistent_errors():
    truth, honest, plain = [120, 0.98, 0.7, 0.25], [], []
    for seed in range(25):
        data = weather(1500, seed)
        noise = truth[3] * persistent_noise(len(data), 0.8, np.random.default_rng(seed + 100))
        fit = sw.HME("awbm", errors="gaussian").fit(
            data.assign(flow=(awbm_flow(data, *truth[:3]) + noise).clip(0)), rng=0
        )
        table, draws = fit.summary()["parameters"], fit.posterior["posterior"].to_dataset().to_dataframe()
        honest.append((table["lower"] < truth) & (table["upper"] > truth))
        plain.append((draws.quantile(0.05) < truth) & (draws.quantile(0.95) > truth))
    assert np.mean(honest) >= 0.8
    assert np.mean(plain) < 0.75


def test_on_a_mostly_dry_river_no_sigma_collapses_and_the_default_is_one_expert():
    data = weather(1500).drop(columns="temp")
    data["rain"] *= 0.45
    noise = np.exp(0.3 * np.random.default_rng(0).normal(size=len(data)))
    data["flow"] = (awbm_flow(data, 150, 0.7, 0.7) * noise - 0.1).clip(0)
    assert (data["flow"] == 0).mean() > 0.7
    models = sw.HME(["gr4j", "gr4j"]), sw.HME("gr4j"), sw.HME()
    mixture, single, default = (model.fit(data, rng=0, sample=False) for model in models)
    assert np.isfinite(mixture.bic)
    assert (mixture.estimates().xs("sigma", level=1)["mode"] > 0.02 * mixture.design.errors.spread).all()
    assert mixture.simulate(data)["lower"].min() == 0 == mixture.ensemble(data, members=20, rng=0).min(axis=None)
    assert default.simulate(data).equals(single.simulate(data))
    assert sw.HME().fit(data.assign(flow=data["flow"] + 0.01), start=default, sample=False).experts == ["gr4j_1"]


def test_gaussian_sigma_stops_at_its_floor(record):
    dry = record.assign(flow=record["flow"].where(record["flow"] > 8, 0))
    fit = paper_model().fit(dry, rng=0, sample=False)
    assert np.isfinite(fit.bic)
    assert fit.estimates().xs("sigma", level=1)["mode"].min() >= 0.01 * fit.design.errors.spread
