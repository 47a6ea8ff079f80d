"""What every fit promises about indexes, pieces and arguments."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import statewise as sw

FORMULA = "y ~ f(s[t-1]) * y[t-1] + u[t-1]"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["u", "s"])
    table["y"] = table["u"].shift(fill_value=0).ewm(alpha=0.4).mean() + 0.05 * rng.normal(size=300)
    table["z"] = table["y"].shift(fill_value=0).ewm(alpha=0.5).mean() + 0.05 * rng.normal(size=300)
    return table


@pytest.fixture(scope="module")
def fit(data):
    return sw.ESDP(FORMULA).fit(data)


@pytest.fixture(scope="module")
def river():
    table = sw.synthetic_catchment(years=2, rng=0)
    table.attrs = {}
    return table


def test_rows_skipped_between_numbered_pieces_are_a_gap(fit, data, tmp_path):
    fit.advance(fit.start(), data[:100])[1].save(tmp_path / "state.nc")
    second = fit.advance(sw.load_state(tmp_path / "state.nc"), data[105:])[0]
    assert second["gap"].iloc[0]
    pd.testing.assert_frame_equal(second, fit.simulate(data.drop(range(100, 105)))[100:])


def test_numbered_rows_are_not_run_twice(fit, data):
    state = fit.advance(fit.start(), data[:100])[1]
    with pytest.raises(sw.StatewiseError, match="already reached row 99"):
        fit.advance(state, data[50:])
    afresh = fit.advance(state, data[100:].reset_index(drop=True))[0]
    pd.testing.assert_frame_equal(afresh, fit.simulate(data)[100:].reset_index(drop=True))


@pytest.mark.parametrize("dtype", ["int32", "uint16", "Int64"])
def test_results_keep_any_integer_index_with_holes(fit, data, dtype):
    holed = data.set_axis(data.index.astype(dtype)).drop([5, 6])
    for result in (fit.simulate(holed), fit.ensemble(holed, members=2), fit.parameters(holed)):
        pd.testing.assert_index_equal(result.index, holed.index)


@pytest.mark.parametrize(
    "horizon", [timedelta(days=2), np.timedelta64(2, "D"), np.timedelta64(2 * 86_400 * 10**9, "ns")]
)
def test_any_kind_of_duration_is_a_length(data, horizon):
    dated = data[:80].set_axis(pd.date_range("2001", periods=80))
    fit = sw.ESDP(FORMULA).fit(dated)
    pd.testing.assert_frame_equal(fit.forecast(dated, horizon=horizon), fit.forecast(dated, horizon=2))


def test_coupled_outputs_run_in_pieces(fit, data, tmp_path):
    pair = sw.identify(data, output=["y", "z"], inputs=["u"], states=["s"]).best
    pair.save(tmp_path / "pair.nc")
    again = sw.load(tmp_path / "pair.nc")
    for method, options, whole in (
        ("advance", {}, pair.simulate(data)),
        ("advance", {"members": 4, "rng": 1}, pair.ensemble(data, members=4, rng=1)),
        ("update", {}, pair.forecast(data)),
    ):
        first, state = getattr(pair, method)(pair.start(**options), data[:70])
        state.save(tmp_path / "state.nc")
        second = getattr(again, method)(sw.load_state(tmp_path / "state.nc"), data[70:])[0]
        pd.testing.assert_frame_equal(pd.concat([first, second]), whole)
    with pytest.raises(sw.StatewiseError, match="does not belong"):
        pair.advance(fit.start(), data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, data: fit.simulate(data, level=None), "level must"),
        (lambda fit, data: fit.start(level=90), "level must"),
        (lambda fit, data: fit.simulate(data, noise="no"), "noise must"),
        (lambda fit, data: fit.ensemble(data, members=None), "members must"),
        (lambda fit, data: fit.advance(fit.start(), [data]), "one record"),
        (lambda fit, data: sw.ESDP(FORMULA, where={"y": "log(y)"}), "redefine the output"),
        (lambda fit, data: sw.identify(data, output="y", where={"y": "u"}), "redefine the output"),
        (lambda fit, data: sw.identify(data, output="y", time_varying="no"), "time_varying must"),
        (lambda fit, data: sw.identify(data, output="y", progress=True), "progress must"),
        (lambda fit, data: sw.identify(data, output="y", method="kalman", exhaustive=False), "every candidate"),
        (lambda fit, data: sw.HME(shared="no"), "shared must"),
        (lambda fit, data: sw.HME().fit(data, sample="no"), "sample must"),
        (lambda fit, data: sw.HME().fit(data, progress=True), "progress must"),
    ],
)
def test_a_bad_argument_is_named(fit, data, call, message):
    with pytest.raises(sw.StatewiseError, match=message):
        call(fit, data)


@pytest.mark.parametrize(("name", "factor"), [("flow", 1000), ("pet", -1)])
def test_experts_warn_of_a_table_in_other_units(river, name, factor):
    with pytest.warns(sw.StatewiseWarning, match="mm per step"):
        sw.HME("awbm").fit(river.assign(**{name: factor * river[name]}), rng=0, sample=False)


def test_a_predictor_that_never_changes_is_named(river):
    fit = sw.HME(["awbm", "awbm"], predictors=["level", "pet"]).fit(river.assign(level=3), rng=0, sample=False)
    assert "predictor level changes by under" in fit.summary()
    assert "predictor pet" not in fit.summary()


@pytest.mark.parametrize(("step", "zone"), [("h", None), ("D", "Europe/Paris"), ("MS", None), ("ME", None)])
def test_a_lone_row_may_follow_missed_steps(data, step, zone):
    dated = data[:90].set_axis(pd.date_range("2001", periods=90, freq=step, tz=zone))
    fit, holed = sw.ESDP(FORMULA).fit(dated), dated[:88].drop(dated.index[85:87])
    state = fit.update(fit.start(), holed[:-1])[1]
    pd.testing.assert_frame_equal(fit.update(state, holed[-1:])[0], fit.forecast(holed)[-1:], check_freq=False)


def test_a_short_record_cannot_take_away_the_warm_up(river):
    with pytest.warns(sw.StatewiseWarning, match="1 of the records end within the warm-up"):
        both = sw.HME("awbm").fit([river[:700], river[710:720]], rng=0, sample=False)
    assert both.bic == pytest.approx(sw.HME("awbm").fit(river[:700], rng=0, sample=False).bic)
