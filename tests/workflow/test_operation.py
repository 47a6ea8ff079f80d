"""Forecasts and scenarios, against the closed forms of a linear reservoir."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import statewise as sw

KEEP, GAIN, SIGMA = 0.8, 0.1, 0.05
PER_MM = 2  # m3/s, on 172.8 km²


@pytest.fixture(scope="module")
def raw():
    rng = np.random.default_rng(0)
    rain, flow = 5 + rng.exponential(2, 3000), np.full(3000, 3.5)
    for t in range(1, 3000):
        flow[t] = KEEP * flow[t - 1] + GAIN * rain[t] + SIGMA * rng.normal()
    table = pd.DataFrame({"rain": rain, "Q (m3/s)": PER_MM * flow}, pd.date_range("2001-01-01", periods=3000))
    table.attrs["source"] = "river.csv"
    return table


@pytest.fixture(scope="module")
def data(raw):
    return sw.prepare(raw, area=172.8)


@pytest.fixture(scope="module")
def fit(data):
    return sw.ESDP("flow ~ flow[t-1] + rain", noise="white", refine=False).fit(data)


def ahead(data, rain, steps=5):
    return pd.DataFrame({"rain": float(rain)}, pd.date_range(data.index[-1], periods=steps + 1)[1:])


def test_a_forecast_has_the_distribution_of_the_closed_form_in_the_original_unit(fit, data):
    leads = np.arange(1, 6)
    mean = PER_MM * (KEEP**leads * data["flow"].iloc[-1] + GAIN * 8 * (1 - KEEP**leads) / (1 - KEEP))
    spread = PER_MM * SIGMA * np.sqrt((1 - KEEP ** (2 * leads)) / (1 - KEEP**2))
    threshold = round(mean[2] + spread[2], 2)

    result = sw.forecast(fit, ahead(data, 8), recent=data[-400:], thresholds=threshold, members=4000, rng=0)

    table = result.table
    assert result.unit == "m3/s"
    np.testing.assert_allclose(table["mean"], mean, atol=0.03)
    np.testing.assert_allclose(table["q95"] - table["q05"], 2 * 1.645 * spread, rtol=0.08)
    chance = [1 - NormalDist(*moments).cdf(threshold) for moments in zip(mean, spread, strict=True)]
    np.testing.assert_allclose(table[f"p_above_{threshold:g}"], chance, atol=0.05)
    assert table[f"p_above_{threshold:g}_so_far"].iloc[-1] == (result.members.max() > threshold).mean()


def test_tables_as_read_and_as_prepared_give_one_forecast(fit, raw, data):
    first, second = (sw.forecast(fit, ahead(data, 8), recent=table[-400:], rng=0).table for table in (raw, data))
    pd.testing.assert_frame_equal(first, second)


def test_traces_of_forcing_are_mixed_equally(fit, data):
    traces = [ahead(data, rain) for rain in (5, 5, 5, 15)]
    result = sw.forecast(fit, traces, recent=data[-400:], thresholds=10, members=100, rng=0)
    assert result.members.shape == (5, 400)
    assert result.table["p_above_10"].iloc[-1] == 0.25


def test_a_saved_state_and_overlapping_rows_equal_one_run(fit, data, tmp_path):
    future = ahead(data, 8)
    whole = sw.forecast(fit, future, recent=data[-400:], members=50, rng=1)
    sw.forecast(fit, data[-20:], recent=data[-400:-20], members=50, rng=1).state.save(tmp_path / "state.nc")
    carried = sw.forecast(fit, future, recent=data[-30:], state=sw.load_state(tmp_path / "state.nc"))
    alone = sw.forecast(fit, future, state=carried.state)
    np.testing.assert_allclose(carried.members, whole.members, rtol=1e-12)
    np.testing.assert_allclose(alone.members, whole.members, rtol=1e-12)


def test_rows_after_the_last_observation_are_the_future_unless_another_is_given(fit, data):
    past = data[-400:]
    both = pd.concat([past, ahead(data, 8)])
    both.attrs = past.attrs

    def table(future, recent):
        return sw.forecast(fit, future, recent=recent, members=20, rng=0).table

    pd.testing.assert_frame_equal(table(None, both), table(ahead(data, 8), past), check_freq=False)
    pd.testing.assert_frame_equal(table(ahead(data, 6), both), table(ahead(data, 6), past), check_freq=False)


def test_flow_in_the_future_table_is_never_read(fit, data):
    runs = [sw.forecast(fit, data[-5:].assign(flow=flow), recent=data[-400:-5], members=20, rng=0) for flow in (1, 99)]
    pd.testing.assert_frame_equal(runs[0].table, runs[1].table)


def test_steps_between_the_observations_and_the_forcing_are_marked(fit, data):
    with pytest.warns(sw.StatewiseWarning, match="Forcing is missing"):
        table = sw.forecast(fit, ahead(data, 8)[2:], recent=data[-400:], members=20, rng=0).table
    assert table.index.equals(ahead(data, 8).index)
    assert table["gap"].iloc[:2].all()


def test_a_short_history_is_named(fit, data):
    with pytest.warns(sw.StatewiseWarning, match="warm-up"):
        sw.forecast(sw.ESDP(fit.formula).fit(data, warmup=50), ahead(data, 8), recent=data[-3:], members=20)


def test_undated_rows_follow_on(data):
    rows = data.reset_index(drop=True).set_axis(["u", "y"], axis=1)
    rows.attrs = {}
    timed = sw.prepare(rows, output="y", step="4s")
    fit = sw.ESDP("y ~ y[t-1] + u", noise="white", refine=False).fit(timed)
    result = sw.forecast(fit, timed[["u"]][:3], recent=timed, members=20, rng=0)
    assert result.table["mean"].iloc[0] == pytest.approx(KEEP * rows["y"].iloc[-1] + GAIN * rows["u"][0], abs=0.02)
    assert (result.unit, len(result.table)) == (None, 3)


def test_what_cannot_be_forecast_is_named(fit, data):
    future, recent = ahead(data, 8), data[-400:]
    other = sw.ESDP("flow ~ rain").fit(data).start(members=5)
    for options, message in [
        ({"future": future}, "needs recent observations"),
        ({"recent": recent}, "no future forcing"),
        ({"future": data[-9:], "recent": recent}, "already reached"),
        ({"future": [future, future[:3]], "recent": recent}, "from 1 to 3"),
        ({"future": future, "recent": recent, "horizon": "9D"}, "from 1 to 5"),
        ({"future": future.tz_localize("UTC"), "recent": recent}, "same clock"),
        ({"future": future, "recent": recent, "quantiles": [5, 95]}, "between 0 and 1"),
        ({"future": future, "recent": recent, "thresholds": "high"}, "numbers"),
        ({"future": future, "state": other}, "another model"),
        ({"future": future, "state": fit.start()}, "members=1000"),
    ]:
        with pytest.raises(sw.StatewiseError, match=message):
            sw.forecast(fit, **options, members=5)


def test_a_scenario_finds_the_steady_gain(fit, data):
    result = sw.scenario(fit, data, {"rain": "rain + 1"}, warmup=100, rng=0)
    mean, truth = result.table.loc["mean"], PER_MM * GAIN / (1 - KEEP)
    assert mean["lower"] < mean["change"] < mean["upper"] < mean["lower"] + 0.02
    assert mean["change"] == pytest.approx(truth, abs=0.005)
    assert result.series["change"].iloc[-1] == pytest.approx(truth, abs=0.005)
    assert "mean annual maximum" in result.table.index
    same = sw.scenario(fit, data, data.assign(rain=data["rain"] + 1), warmup=100, rng=0)
    pd.testing.assert_frame_equal(same.table, result.table)


def test_no_change_in_forcing_is_no_change_at_all(fit, data):
    result = sw.scenario(fit, data, data, members=20)
    assert not result.table[["change", "lower", "upper"]].any(axis=None)


def test_a_scenario_counts_the_steps_beyond_the_fitted_states(data):
    fit = sw.ESDP("flow ~ flow[t-1] + f(rain) * rain").fit(data, warmup=0)
    result = sw.scenario(fit, data, {"rain": "3 * rain"}, members=20)
    assert result.outside == pytest.approx((3 * data["rain"] > data["rain"].max()).mean(), abs=0.01)
    assert result.baseline_outside < 0.01


def test_another_period_is_compared_by_its_statistics(fit, data):
    result = sw.scenario(fit, data[:1500], data[1500:], members=20, rng=0)
    assert list(result.series) == ["scenario", "gap", "outside"]
    assert abs(result.table.loc["mean", "percent"]) < 3


@pytest.mark.filterwarnings("ignore:PET is computed")
def test_warming_changes_pet_that_came_from_temperature(raw):
    data = sw.prepare(raw.assign(temp=10.0), area=172.8, latitude=50)
    fit = sw.ESDP("flow ~ flow[t-1] + rain + pet").fit(data)
    warmer = sw.prepare(raw.assign(temp=13.0), area=172.8, latitude=50)
    by_rule, by_table = (sw.scenario(fit, data, one, members=20, rng=0) for one in ({"temp": "temp + 3"}, warmer))
    assert by_rule.table["change"].any()
    pd.testing.assert_frame_equal(by_rule.table, by_table.table)


def test_changes_that_make_no_sense_are_named(fit, data):
    for changes, message in [
        ({"rain": "flow"}, "neither set nor read"),
        ({"rian": "rain"}, "rian"),
        ({"rain": "rain - 10"}, "negative"),
        ({"rain": 1.1}, "text"),
    ]:
        with pytest.raises(sw.StatewiseError, match=message):
            sw.scenario(fit, data, changes, members=5)
    with pytest.warns(sw.StatewiseWarning, match="no effect"):
        sw.scenario(fit, data.assign(wind=1.0), {"wind": "2 * wind"}, members=5)
