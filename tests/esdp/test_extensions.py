"""Each extension of the search, on a system that has the feature and on one that lacks it."""

import numpy as np
import pandas as pd
import pytest
from esdp.laws import STATES, curved, decay, drivers, linear, simulate

import statewise as sw
from statewise.evaluation.scores import nse

CURVED = {"y[t-1]": {"s1[t-1]"}, "u[t-1]": set()}


def identify(data, **options):
    return sw.identify(data, **{"output": "y", "inputs": ["u"], "states": STATES} | options)


@pytest.mark.parametrize("second", [True, False])
def test_each_input_has_its_own_order_and_delay(second):
    data = simulate(lambda y, u, v, s, t: curved(y, u, v, s, t) + second * (0.8 * v[t - 3] - 0.5 * v[t - 4]))
    orders, delays = {"u": range(3), "v": range(3)}, {"u": range(3), "v": range(5)}
    found = identify(data, inputs=["u", "v"], input_lags=orders, delays=delays, max_states=1)
    assert drivers(found.best) == CURVED | ({"v[t-3]": set(), "v[t-4]": set()} if second else {})


def test_each_state_has_its_own_delay():
    data = simulate(lambda y, u, v, s, t: decay(s[t - 3, 0]) * y[t - 1] + decay(s[t, 1]) * u[t - 1])
    assert drivers(identify(data, state_delays=range(5)).best) == {"y[t-1]": {"s1[t-3]"}, "u[t-1]": {"s2[t]"}}
    assert drivers(identify(simulate(curved), state_delays=range(5)).best) == CURVED


@pytest.mark.parametrize(("ar", "ma"), [((), ()), ((), (0.7,)), ((1.2, -0.6), ()), ((0.8,), (0.6,))])
def test_the_orders_of_arma_noise_are_chosen(ar, ma):
    best = identify(simulate(curved, 2000, seed=1, ar=ar, ma=ma), noise="arma").best
    assert drivers(best) == CURVED
    assert best.equation.errors.persistence.ar == pytest.approx(ar, abs=0.06)
    assert best.equation.errors.persistence.ma == pytest.approx(ma, abs=0.06)


def test_a_delay_that_depends_on_a_state_is_estimated():
    data = simulate(lambda y, u, v, s, t: decay(s[t - 1, 1]) * y[t - 1] + u[t - (2 if s[t - 1, 0] > 0 else 4)], 2000)
    best = identify(data, delays=range(1, 5), varying_delay=True).best
    assert drivers(best) == {"y[t-1]": {"s2[t-1]"}} | {f"u[t-{lag}]": {"s1[t-1]"} for lag in range(1, 5)}
    delay = best.delay()["u"]["delay"]
    np.testing.assert_allclose(np.interp([-1, 1], delay.index, delay), [4, 2], atol=0.25)


@pytest.mark.parametrize("law", [linear, curved, lambda y, u, v, s, t: 0.6 * y[t - 1] + decay(s[t - 2, 0]) * u[t - 2]])
def test_a_fixed_delay_stays_fixed(law):
    data = simulate(law)
    fixed, free = (identify(data, delays=range(1, 5), varying_delay=varying) for varying in (False, True))
    assert free.best.formula == fixed.best.formula and free.best.delay() == {}
    assert free.n_candidates == fixed.n_candidates


@pytest.mark.parametrize(
    ("law", "kind"),
    [
        (linear, "linear"),
        (lambda y, u, v, s, t: (0.5 + 0.3 * np.sin(t / 150)) * y[t - 1] + u[t - 1], "time-varying"),
        (curved, "state-dependent"),
    ],
)
def test_the_type_of_model_is_chosen(law, kind):
    found = identify(simulate(law), time_varying=True)
    assert found.model_type == found.type_probabilities.idxmax() == kind


def pair(coupling, rows=1000):
    u, s, *errors = np.random.default_rng(0).normal(size=(4, rows))
    a, b = np.zeros((2, rows))
    for t in range(1, rows):
        a[t] = decay(s[t - 1]) * a[t - 1] - coupling * b[t - 1] + u[t - 1] + 0.05 * errors[0][t]
        b[t] = 0.6 * b[t - 1] + coupling * a[t - 1] + 0.5 * u[t - 1] + 0.05 * errors[1][t]
    return pd.DataFrame({"a": a, "b": b, "u": u, "s": s})


@pytest.mark.parametrize("coupling", [0.3, 0])
@pytest.mark.parametrize("transform", [None, "log"])
def test_outputs_that_drive_each_other_are_simulated_together(coupling, transform, tmp_path):
    data = pair(coupling)
    data[["a", "b"]] = np.exp(data[["a", "b"]] / 4) if transform else data[["a", "b"]]
    found = sw.identify(data[:700], output=["a", "b"], inputs=["u"], states=["s"], transform=transform)
    coupled = {"a": {"b[t-1]": set()}, "b": {"a[t-1]": set()}} if coupling else {"a": {}, "b": {}}
    assert drivers(found.best["a"]) == {"a[t-1]": {"s[t-1]"}, "u[t-1]": set()} | coupled["a"]
    assert drivers(found.best["b"]) == {"b[t-1]": set(), "u[t-1]": set()} | coupled["b"]
    simulated, forecast = found.best.simulate(data[["u", "s"]]), found.best.forecast(data, horizon=2)
    for name in "ab":
        assert nse(data[name][700:], simulated[name, "mean"][700:]) > 0.98
        assert 0.83 < data[name].between(forecast[name, "lower"], forecast[name, "upper"]).mean() < 0.95
        pd.testing.assert_frame_equal(found[name].best.simulate(data[["u", "s"]]), simulated[name])
    found.best.save(tmp_path / "pair.nc")
    pd.testing.assert_frame_equal(sw.load(tmp_path / "pair.nc").simulate(data), simulated, check_exact=True)


def test_outputs_cannot_drive_each_other_within_a_step():
    with pytest.raises(sw.StatewiseError, match="delay of 1"):
        sw.identify(pair(0.3, 100), output=["a", "b"], inputs=["u"], delays={"u": 1, "a": 0, "b": 0})
