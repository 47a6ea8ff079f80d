import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import statewise as sw
from statewise.esdp.reading import delay, mechanism, mechanism_by_state, mechanism_states, mechanism_table

SECOND_ORDER = "y ~ y[t-1] + y[t-2] + u[t-1] + u[t-2]"


def linear(numerator, denominator, freq="6h"):
    u = np.random.default_rng(0).normal(size=300)
    data = pd.DataFrame({"u": u, "y": lfilter(numerator, denominator, u)})
    return data.set_axis(pd.date_range("2001-01-01", periods=300, freq=freq)) if freq else data


def medians(formula, data):
    return mechanism_table(sw.ESDP(formula).fit(data))["median"].to_dict()


def driven(decay, rows=1500):
    rng = np.random.default_rng(0)
    s, u, y = rng.uniform(0, 1, rows), rng.normal(size=rows), np.zeros(rows)
    for t in range(1, rows):
        y[t] = decay(s[t]) * y[t - 1] + 0.5 * u[t] + 0.002 * rng.normal()
    data = pd.DataFrame({"y": y, "u": u, "s": s})
    return sw.ESDP("y ~ f(s) * y[t-1] + u[t]").fit(data), data


@pytest.mark.parametrize(("freq", "length", "unit"), [("6h", 6, "hours"), ("2D", 2, "days"), (None, 1, "steps")])
def test_a_first_order_model_in_the_units_of_its_record(freq, length, unit):
    table = mechanism_table(sw.ESDP("y ~ y[t-1] + u[t]").fit(linear([0.6], [1, -0.8], freq)))
    expected = {"recession time constant": -length / np.log(0.8), "steady-state gain": 3}
    assert table["median"].to_dict() == pytest.approx(expected, rel=1e-5)
    assert table["unit"].tolist() == [unit, "y per u"]


def test_two_stores_side_by_side():
    quick, slow = linear([0, 1.4 * 0.5], [1, -0.5]), linear([0, 0.6 * 0.05], [1, -0.95])
    expected = {"recession time constant": -6 / np.log(0.95), "quick time constant": -6 / np.log(0.5)}
    expected |= {"steady-state gain": 2, "quick share": 0.7, "slow share": 0.3}
    assert medians(SECOND_ORDER, quick.assign(y=quick["y"] + slow["y"])) == pytest.approx(expected, rel=1e-4)


def test_two_stores_in_series_have_no_shares():
    found = medians("y ~ y[t-1] + y[t-2] + u[t-1]", linear([0, 1], np.poly([0.5, 0.9])))
    assert list(found) == ["recession time constant", "quick time constant", "steady-state gain"]


def test_complex_poles_give_frequency_and_damping():
    pole = np.exp(6 * 2 * np.pi * 0.02 * complex(-0.3, np.sqrt(1 - 0.3**2)))
    found = medians(SECOND_ORDER, linear([0, 1, 0.5], np.poly([pole, pole.conjugate()])))
    assert (found["natural frequency"], found["damping ratio"]) == pytest.approx((0.02, 0.3), rel=1e-4)
    assert "quick share" not in found


def test_each_input_has_its_gain():
    data = linear([1], [1, -0.5]).assign(v=np.random.default_rng(1).normal(size=300))
    data["y"] += lfilter([0, -2], [1, -0.5], data["v"])
    found = medians("y ~ y[t-1] + u[t] + v[t-1] + 1", data)
    assert (found["steady-state gain of u"], found["steady-state gain of v"]) == pytest.approx((2, -4), rel=1e-5)


def test_a_regressor_that_is_not_linear_in_the_output_leaves_nothing_to_read():
    assert medians("y ~ y[t-1] + y[t-1] ** 2 + u[t]", linear([0.6], [1, -0.8])) == {}


def test_the_reading_follows_the_state_by_step_and_as_a_function():
    fit, data = driven(lambda s: 0.5 + 0.4 * s)
    curve = mechanism_by_state(fit, *mechanism_states(fit))
    for table, s in ((mechanism(fit, data), data["s"]), (curve, curve.index)):
        np.testing.assert_allclose(table["recession time constant"], -1 / np.log(0.5 + 0.4 * s), rtol=0.01)
        np.testing.assert_allclose(table["steady-state gain"], 0.5 / (0.5 - 0.4 * s), rtol=0.01)
    with pytest.raises(sw.StatewiseError, match="Its states are: s"):
        mechanism_by_state(fit, "rain")


def test_where_the_pole_reaches_one_the_reading_is_undefined():
    fit, data = driven(lambda s: 0.6 + 0.5 * s)
    table = mechanism(fit, data)
    assert table[data["s"] > 0.81].isna().all(axis=None)
    assert table[data["s"] < 0.79].notna().all(axis=None)
    np.testing.assert_allclose(mechanism_table(fit)["undefined"], 0.2, atol=0.03)
    assert "A pole reaches 1" in fit.summary()


def test_a_delay_that_shortens_with_the_state():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"u": rng.normal(size=900), "s": rng.uniform(0, 1, 900)})
    data["y"] = data["s"] * data["u"].shift(1) + (1 - data["s"]) * data["u"].shift(3) + 0.01 * rng.normal(size=900)
    data.index = pd.date_range("2001-01-01", periods=900, freq="30min")
    curve = delay(sw.ESDP("y ~ f(s) * u[t-1] + f(s) * u[t-2] + f(s) * u[t-3]").fit(data))["u"]
    np.testing.assert_allclose(curve["delay"], (3 - 2 * curve.index) / 2, atol=0.01)
    assert delay(sw.ESDP("y ~ u[t-1] + u[t-3]").fit(data)) == {}


@pytest.fixture(scope="module")
def catchment():
    """A soil store whose surplus leaves by a quick path and by a reservoir of 30 days."""
    rng, where = np.random.default_rng(0), {"surplus": "runoff(rain, pet, 200)", "slow": 'route(surplus, "30D")'}
    days = pd.date_range("2001-01-01", periods=1500)
    data = pd.DataFrame({"rain": rng.exponential(9, 1500) * (rng.random(1500) < 0.3), "pet": 1.5}, days)
    probe = sw.ESDP("flow ~ f(surplus, slow)", where=where).fit(data.assign(flow=rng.random(1500)))
    data["flow"] = lfilter([0.9], [1, -0.1], probe.states(data) @ [0.5, 0.3])
    return sw.ESDP("flow ~ flow[t-1] + surplus + slow", where=where).fit(data), data


def test_the_recession_of_a_catchment_is_that_of_its_stores_and_not_of_its_pole(catchment):
    fit, data = catchment
    table, by_step = mechanism_table(fit)["median"], mechanism(fit, data)["recession time constant"].dropna()
    assert table["quick time constant"] == pytest.approx(-1 / np.log(0.1), rel=1e-3)
    assert table["slow share"] == pytest.approx(0.3 / 0.8, rel=1e-3)
    assert 15 < table["recession time constant"] < 45
    np.testing.assert_allclose(by_step, (-1 / np.log(data["flow"]).diff())[by_step.index], rtol=1e-3)


def test_the_runoff_coefficient_is_the_share_of_a_light_rain_that_the_soil_sheds(catchment, tmp_path):
    catchment[0].save(tmp_path / "model.nc")
    curve = mechanism_by_state(sw.load(tmp_path / "model.nc"), "soil wetness")
    np.testing.assert_allclose(curve["runoff coefficient"], 0.8 * curve.index**2, rtol=1e-3)
    assert "runoff coefficient" in catchment[0].summary()
