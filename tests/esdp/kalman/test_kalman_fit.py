import numpy as np
import pandas as pd
import pytest

import statewise as sw

BELL = "y ~ f(s2[t-1], s3[t-1]) * y[t-1] + u[t-1]"


def fitted(formula, data, **options):
    return sw.ESDP(formula, "kalman", noise="white", kalman=sw.Kalman(**options)).fit(data)


def r2(truth, estimate):
    return 1 - ((truth - estimate) ** 2).mean() / truth.var()


@pytest.mark.parametrize("spacing", ["distance", "equidistant"])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_one_state_with_ties_agrees_with_a_dense_solve(dense, order, spacing):
    rng = np.random.default_rng(0)
    s, u = rng.normal(size=150).round(1), 3 * rng.normal(size=150)
    y = np.sin(2 * s) * u + rng.normal(size=150)
    raw = fitted("y ~ f(s) * u", pd.DataFrame({"y": y, "u": u, "s": s}), order=order, spacing=spacing, nvr=0.02).raw(
        "u"
    )
    points, places = np.unique(s, return_inverse=True)
    gaps = np.diff(points) / np.diff(points).mean() if spacing == "distance" else np.ones(len(points) - 1)
    levels, errors = dense(gaps, places, u, y, 0.02 / np.mean(u**2), order)
    np.testing.assert_allclose(raw["estimate"], levels, atol=1e-7)
    np.testing.assert_allclose(raw["standard error"], errors, atol=1e-7)


def test_backfitting_separates_two_parameters_with_states_of_their_own():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 4)), columns=["u", "v", "p", "q"])
    data["v"] += 2 * data["u"]
    data["y"] = np.sin(data["p"]) * data["u"] + np.tanh(data["q"]) * data["v"] + 0.1 * rng.normal(size=600)
    fit = fitted("y ~ f(p) * u + f(q) * v", data)
    assert fit.converged
    for regressor, truth in (("u", np.sin(data["p"])), ("v", np.tanh(data["q"]))):
        raw = fit.raw(regressor)
        assert r2(truth, raw["estimate"]) > 0.998
        assert ((raw["estimate"] - truth).abs() < 2 * raw["standard error"]).mean() > 0.8


@pytest.mark.parametrize("nvr", ["likelihood", "prediction", 1.0, {"y[t-1]": 1.0}])
def test_each_way_to_an_nvr_recovers_a_map_of_two_states(bell, nvr):
    fit = fitted(BELL, bell[:500], nvr=nvr, steps=2)
    assert r2(bell["a"][500:], fit.parameters(bell)["y[t-1]"][500:]) > 0.98
    assert r2(bell["y"][500:], fit.simulate(bell.drop(columns="y"))["mean"][500:]) > 0.99
    assert isinstance(nvr, str) or fit.nvrs == {"y[t-1]": 1, "u[t-1]": 0}


def test_the_likeliest_nvr_is_likelier_than_others(system):
    data, formula = system(lambda s: 0.5 * np.sin(2 * s["s1"])), "y ~ f(s1[t-1]) * y[t-1] + u[t-1]"
    best = fitted(formula, data)
    for factor in (0.1, 10):
        assert fitted(formula, data, nvr=factor * best.nvrs["y[t-1]"]).log_likelihood < best.log_likelihood


def test_distance_beats_equal_steps_where_states_thin_out(system):
    def error(seed, spacing):
        data = system(lambda s: 0.2 * s["s1"], seed=seed)
        raw = fitted("y ~ f(s1[t-1]) * y[t-1] + u[t-1]", data, spacing=spacing).raw("y[t-1]")
        return (raw["estimate"] - data["a"]).std()

    assert np.median([error(seed, "distance") / error(seed, "equidistant") for seed in range(7)]) < 0.5


def test_the_band_of_a_map_holds_the_truth(bell):
    fit = fitted(BELL, bell)
    scores = (fit.parameters(bell)["y[t-1]"] - bell["a"]) / fit.standard_errors(bell)["y[t-1]"]
    assert (scores.abs() < 1.96).mean() > 0.85
    assert scores.std() > 0.3


def test_raw_estimates_come_in_time_order_and_in_state_order(system):
    data = system(lambda s: 0.2 * s["s1"]).set_axis(
        pd.date_range("2021-10-20", periods=500, freq="h", tz="Europe/London")
    )
    fit = fitted("y ~ f(s1[t-1]) * y[t-1] + u[t-1]", data)
    in_time, in_state = fit.raw("y[t-1]"), fit.raw("y[t-1]", "state")
    pd.testing.assert_series_equal(in_time["s1[t-1]"], data["s1"].shift()[1:], check_names=False, check_freq=False)
    assert in_state["s1[t-1]"].is_monotonic_increasing
    assert in_state.sort_index().equals(in_time)


def test_a_saved_fit_keeps_its_runs_and_its_raw_estimates(bell, tmp_path):
    fit = fitted(BELL, [bell[:400], bell[400:]], order=0)
    fit.save(tmp_path / "model.nc")
    loaded = sw.load(tmp_path / "model.nc")
    assert loaded.simulate(bell).equals(fit.simulate(bell))
    assert loaded.raw("y[t-1]").equals(fit.raw("y[t-1]"))
    assert loaded.options == fit.options
    assert "Kalman smoother, by distance" in loaded.summary()


def test_no_lag_crosses_the_join_of_two_records():
    records = []
    for start in (0.0, 100.0):
        u, y = np.random.default_rng(int(start)).normal(size=60), [start]
        for value in u[:-1]:
            y.append(0.8 * y[-1] + value)
        records.append(pd.DataFrame({"y": y, "u": u}))
    parameters = fitted("y ~ f(u[t-1]) * y[t-1] + u[t-1]", records).parameters(records[1])[1:]
    np.testing.assert_allclose(parameters, np.tile([0.8, 1], (59, 1)), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_units_change_nothing(bell, scale):
    usual, scaled = (fitted(BELL, data).raw("y[t-1]")["estimate"] for data in (bell, bell * scale))
    np.testing.assert_allclose(scaled, usual, atol=1e-6)


@pytest.mark.parametrize("states", [{"s2": 1.0, "s3": 2.0}, {"s2": lambda d: d["s3"]}, {"s2": lambda d: d["s2"] > 0}])
def test_constant_twin_and_two_valued_states_do_no_worse_than_none(bell, states):
    data = bell.assign(**states)
    runs = [fitted(formula, data).simulate(data)["mean"] for formula in (BELL, "y ~ y[t-1] + u[t-1]")]
    assert r2(data["y"], runs[0]) > r2(data["y"], runs[1]) - 1e-3


@pytest.mark.parametrize("options", [{"order": 3}, {"spacing": "near"}, {"nvr": "best"}, {"nvr": {"x": 1}}])
def test_wrong_options_are_named(bell, options):
    with pytest.raises(sw.StatewiseError, match=next(iter(options))):
        fitted(BELL, bell, **options)
