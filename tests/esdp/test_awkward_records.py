import numpy as np
import pytest
from esdp.laws import CURVED, STATES, curved, decay, drivers, simulate

import statewise as sw

pytestmark = pytest.mark.filterwarnings("error")
DATA = simulate(curved, 400)


def identify(data):
    return sw.identify(data, output="y", inputs=["u"], states=STATES).best


def free_run(fit, data):
    return fit.simulate(data, noise=False)["mean"]


@pytest.mark.parametrize(
    ("y", "u", "s"), [(1e12, 1e12, 1e12), (1e-12, 1e-12, 1e-12), (1e-9, 1e9, 1), (1e100, 1, 1e-100)]
)
def test_units_change_nothing(y, u, s):
    scaled = DATA.assign(y=DATA["y"] * y, u=DATA["u"] * u, s1=(DATA["s1"] + 1000) * s)
    np.testing.assert_allclose(
        free_run(identify(scaled), scaled)[20:] / y, free_run(identify(DATA), DATA)[20:], atol=1e-4
    )


@pytest.mark.parametrize("dtype", ["int64", "Int32", "float32"])
def test_any_numeric_type_gives_the_same_fit(dtype):
    whole = (DATA * 100).round()
    np.testing.assert_array_equal(free_run(identify(whole.astype(dtype)), whole), free_run(identify(whole), whole))


@pytest.mark.parametrize("value", [0, 3.5])
def test_a_constant_state_is_named_and_never_chosen(value):
    data = DATA.assign(s1=value)
    assert "s1[t-1] never changes" in sw.ESDP(CURVED).fit(data).summary()
    assert "s1" not in identify(data).formula


def test_of_two_equal_states_one_is_chosen_and_they_share_the_probability():
    found = sw.identify(DATA.assign(s2=DATA["s1"]), output="y", inputs=["u"], states=STATES)
    assert len(found.best.structure["y[t-1]"]) == 1
    assert found.state_probabilities["s1"] == pytest.approx(found.state_probabilities["s2"], abs=0.1)


def test_two_equal_inputs_share_their_parameter():
    data = DATA.assign(v=DATA["u"])
    fit = sw.ESDP(f"{CURVED} + v[t-1]").fit(data)
    np.testing.assert_allclose(fit.parameters(data).iloc[-1, 1:], 0.5, atol=0.02)
    assert fit.validate(data).loc[["free run", "linear ARX, free run"], "coverage"].between(0.8, 0.97).all()


@pytest.mark.parametrize("levels", [[-1, 1], [-1, 0, 1], [0] * 18 + [1, 2]])
def test_a_state_with_few_values_gets_a_parameter_for_each(levels):
    def level(state):
        return np.take(levels, (abs(state) * 1000).astype(int), mode="wrap")

    data = simulate(lambda y, u, v, s, t: decay(level(s[t - 1, 0])) * y[t - 1] + u[t - 1])
    best = identify(data.assign(s1=level(data["s1"].to_numpy())))
    np.testing.assert_allclose(best.maps["y[t-1]"](levels), decay(levels), atol=0.03)


@pytest.mark.parametrize(
    "state", [np.exp(3 * DATA["s1"]), DATA["s1"].mask(DATA.index == 50, 1e6)], ids=["tail", "spike"]
)
def test_a_skewed_state_is_resolved_where_its_values_lie(state):
    data = DATA.assign(s1=state)
    best = identify(data)
    assert drivers(best) == {"y[t-1]": {"s1[t-1]"}, "u[t-1]": set()}
    assert (best.parameters(data)["y[t-1]"] - decay(DATA["s1"].shift())).abs().mean() < 0.015


@pytest.mark.parametrize(
    "change", [{"y": 0.0}, {"y": 2.0}, {"u": 0.0}, {"u": 1.0}, {"y": DATA["u"].shift(fill_value=0)}]
)
def test_constant_and_exact_series_give_finite_results(change):
    data = DATA.assign(**change)
    best = identify(data)
    for result in (best.simulate(data), best.forecast(data)):
        assert np.isfinite(result[["mean", "lower", "upper"]]).all(axis=None)
    if "y" in change:
        np.testing.assert_allclose(best.forecast(data)["mean"][5:], data["y"][5:], atol=1e-5)


def test_a_short_record_fits_or_is_refused_with_the_number_needed():
    assert identify(DATA[:25]).in_sample["nse"] > 0.9
    for rows in (1, 3, 8):
        with pytest.raises(sw.StatewiseError, match=r"too short.*at least 9"):
            identify(DATA[:rows])


@pytest.mark.parametrize(
    ("data", "formula", "message"),
    [
        (DATA.assign(y=np.nan), CURVED, "no observation"),
        (DATA.assign(s1=np.nan), CURVED, "'s1' is empty"),
        (DATA.assign(u=DATA["u"].mask(DATA.index == 50, -999)), CURVED, "-999"),
        (DATA, "y ~ f(log(u)) * y[t-1]", r"log\(u\) is not a finite number"),
        (DATA, "y ~ f(season()) * y[t-1]", "needs dates"),
        (DATA.to_numpy(), CURVED, "DataFrame"),
    ],
)
def test_unusable_data_is_named(data, formula, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.ESDP(formula).fit(data)


def test_any_column_name_can_be_used(tmp_path):
    data = DATA.rename(columns={"y": "Q (m³/s)", "u": "lambda", "s1": "µ ~ `wet`"})
    best = sw.identify(data, output="Q (m³/s)", inputs=["lambda"], states=["µ ~ `wet`"]).best
    sw.ESDP(best.formula).fit(data).save(tmp_path / "model.nc")
    np.testing.assert_allclose(
        free_run(sw.load(tmp_path / "model.nc"), data), free_run(identify(DATA), DATA), atol=0.01
    )
