from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from esdp.laws import CURVED, SADDLE, curved, linear, saddle, simulate
from scipy.signal import lfilter

import statewise as sw

WINDOWED = "y ~ f(mean(y, 5)[t-1], ema(s1, 3)) * y[t-1] + f(max(y[t-1], 3)) * u[t-1] + y[t-3] + 1"
same = pd.testing.assert_frame_equal


@pytest.fixture(scope="module")
def data():
    table = simulate(curved, 406, ar=[0.6], size=lambda level, last: 0.3 + abs(last))
    return table.set_axis(pd.date_range("2020", periods=400, tz="Europe/London", freq="h"))


@pytest.fixture(scope="module", params=[False, True], ids=["errors inside", "errors added"])
def fit(request, data):
    return sw.ESDP(WINDOWED, refine=request.param).fit(data)


def test_a_free_run_is_the_equation_applied_to_its_own_outputs():
    data = simulate(saddle, 300)
    fit, u, y = sw.ESDP(SADDLE).fit(data), np.append([0, 0], data["u"]), np.zeros(len(data) + 2)
    for t in range(2, len(y)):
        y[t] = fit.maps["y[t-1]"](y[t - 2], u[t - 1]) * y[t - 1] + fit.maps["u[t]"]() * u[t]
    np.testing.assert_allclose(fit.simulate(data)["mean"], y[2:], atol=1e-10)


def test_a_free_run_never_reads_the_output(fit, data):
    for other in (data.assign(y=data["y"].to_numpy()[::-1] * 1000), data.drop(columns="y")):
        same(fit.simulate(other), fit.simulate(data), check_exact=True)
        same(fit.ensemble(other, members=5, rng=0), fit.ensemble(data, members=5, rng=0), check_exact=True)


def test_initial_reads_only_the_first_outputs(fit, data):
    started = fit.simulate(data[50:], initial=5)
    same(fit.simulate(data[50:].assign(y=data["y"][50:55]), initial=5), started, check_exact=True)
    assert not started[5:8].equals(fit.simulate(data[50:])[5:8])


@pytest.mark.parametrize("horizon", [1, 4])
def test_a_forecast_knows_the_outputs_up_to_its_origin_and_no_more(fit, data, horizon):
    changed = data.assign(y=data["y"] + 50 * (np.arange(len(data)) >= 200))
    before, after = (fit.forecast(one, horizon=horizon) for one in (data, changed))
    same(before[: 200 + horizon], after[: 200 + horizon], check_exact=True)
    assert before["mean"].iloc[200 + horizon] != after["mean"].iloc[200 + horizon]


def test_forecasts_match_the_closed_form_of_an_autoregression():
    data = simulate(linear, 4000, noise=0.5)
    fit = sw.ESDP("y ~ y[t-1] + u[t-1]", noise="white").fit(data)
    a, b = fit.parameters(data).iloc[0]
    for horizon in (1, 2, 5, 20):
        forecast = fit.forecast(data[:300], horizon=horizon)[30:]
        mean = a**horizon * data["y"].shift(horizon) + sum(a**k * b * data["u"].shift(k + 1) for k in range(horizon))
        np.testing.assert_allclose(forecast["mean"], mean[30:300], atol=1e-9)
        spread = 0.5 * np.sqrt((1 - 0.7 ** (2 * horizon)) / (1 - 0.7**2))
        assert (forecast["upper"] - forecast["lower"]).mean() == pytest.approx(2 * 1.645 * spread, rel=0.05)


def test_a_distant_forecast_is_the_free_run(fit, data):
    np.testing.assert_allclose(
        fit.forecast(data[:60], horizon=1000)["mean"], fit.simulate(data[:60])["mean"], atol=1e-9
    )


@pytest.mark.parametrize("members", [None, 7])
@pytest.mark.parametrize("method", ["advance", "update"])
def test_a_run_in_pieces_equals_a_run_in_one(fit, data, members, method, tmp_path):
    data = data.assign(u=data["u"].mask(np.arange(len(data)) == 149), y=data["y"].mask(np.arange(len(data)) % 9 == 2))
    state, step, pieces = fit.start(members=members, rng=4), getattr(fit, method), []
    whole = step(state, data)[0]
    for first, last in pairwise([0, 1, 3, 150, 400]):
        piece, state = step(state, data[first:last])
        pieces.append(piece)
        state.save(tmp_path / "state.nc")
        state = sw.load_state(tmp_path / "state.nc")
    same(pd.concat(pieces), whole, atol=1e-10, check_freq=False)


def test_a_state_is_refused_by_another_fit_and_for_earlier_rows(fit, data):
    state = fit.advance(fit.start(), data[:10])[1]
    with pytest.raises(sw.StatewiseError, match="does not belong"):
        sw.ESDP(CURVED).fit(data).advance(state, data[10:])
    with pytest.raises(sw.StatewiseError, match="already reached"):
        fit.advance(state, data[5:])


def test_a_model_file_gives_the_same_answers(fit, data, tmp_path):
    fit.save(tmp_path / "model.nc")
    loaded = sw.load(tmp_path / "model.nc")
    for method in ("simulate", "forecast", "parameters", "standard_errors", "validate"):
        same(getattr(loaded, method)(data), getattr(fit, method)(data), check_exact=True)
    assert str(loaded) == str(fit)


def test_validation_has_all_four_levels_beside_the_baselines():
    data = simulate(curved)
    table = sw.ESDP(CURVED).fit(data[:600]).validate(data[600:])
    nse = table["nse"]
    assert nse["one step ahead"] > nse["free run"] > nse["linear ARX, one step ahead"] > nse["persistence"]
    assert nse["in-sample fit"] > 0.99
    assert table.loc["free run", "coverage"] > 0.8 > 0.4 > table.loc["free run, parameters only", "coverage"]


@pytest.mark.parametrize("refine", [False, True])
def test_bands_stay_near_the_data_when_drawn_parameters_are_unstable(refine):
    logs = simulate(lambda y, u, v, s, t: 0.97 * y[t - 1] + 0.1 * u[t - 1], 2000, noise=0.1)
    data = logs.assign(y=np.exp(logs["y"]))
    fit = sw.ESDP("y ~ f(y[t-1]) * y[t-1] + u[t-1] + 1", transform="log", refine=refine).fit(data[:80])
    central = fit.simulate(data)["mean"].max()
    assert fit.ensemble(data, rng=0).max(axis=None) < 100 * max(central, data["y"].max())


def test_a_run_that_diverges_stays_finite_and_is_marked():
    data = simulate(linear)
    result = sw.ESDP("y ~ y[t-1] + u[t-1]").fit(data).simulate(data * 1e200)
    assert np.isfinite(result[["mean", "lower", "upper"]]).all(axis=None) and result["outside"][1:].all()


def test_forecast_bands_widen_as_persistent_errors_make_them():
    data = simulate(linear, 3000, ar=[0.8], ma=[0.5])
    fit = sw.ESDP("y ~ y[t-1] + u[t-1]", noise=(1, 1), refine=False).fit(data)
    response = lfilter([1, 0.5], np.convolve([1, -0.8], [1, -0.7]), np.eye(12)[0])
    for horizon in (1, 3, 12):
        forecast = fit.forecast(data[:400], horizon=horizon)[20:]
        spread = 0.1 * np.linalg.norm(response[:horizon])
        assert (forecast["upper"] - forecast["lower"]).mean() == pytest.approx(2 * 1.645 * spread, rel=0.07)


def test_a_run_starts_among_the_fitted_outputs_where_zero_would_lose_it():
    u, y = np.random.default_rng(0).uniform(-0.1, 0.1, 500), np.full(500, 0.5)
    u[0] = -0.05  # from zero, this leaves the map's basin
    for t in range(1, 500):
        y[t] = (2 - 2 * y[t - 1]) * y[t - 1] + u[t]
    data = pd.DataFrame({"y": y, "u": u})
    fit = sw.ESDP("y ~ f(y[t-1]) * y[t-1] + u[t]").fit(data)
    np.testing.assert_allclose(fit.simulate(data[["u"]])["mean"][5:], y[5:], atol=1e-4)


def test_a_forecast_too_far_ahead_is_refused():
    data = simulate(linear, 10_100)
    with pytest.raises(sw.StatewiseError, match="use simulate"):
        sw.ESDP("y ~ y[t-1] + u[t-1]").fit(data).forecast(data, horizon=10**6)


def test_a_version_1_file_still_gives_the_predictions_of_its_equation():
    """The file holds a fit to noise-free runs of `curved`."""
    data = simulate(curved, 200, seed=1, noise=0)
    fit = sw.load(Path(__file__).with_name("version_1.nc"))
    np.testing.assert_allclose(fit.simulate(data)["mean"][10:], data["y"][10:], atol=0.005)
