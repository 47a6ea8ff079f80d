import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import statewise as sw

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FORMULA = "y ~ f(a[t], b[t]) * y[t-1] + f(c[t]) * u[t]"
OF_DATA = "hydrograph record overlay duration autocorrelation reliability events annual_maxima drivers weights gates"


def drawn(figure):
    """The figure's texts, once it has been rendered."""
    assert isinstance(figure, Figure)
    figure.savefig(io.BytesIO(), dpi=30)
    return " | ".join(text.get_text() for text in figure.findobj(Text))


@pytest.fixture(scope="module")
def fit(signals):
    return sw.ESDP(FORMULA).fit(signals)


@pytest.mark.parametrize(
    "name", [*OF_DATA.split(), "errors", "parameters", "mechanism", "posterior", "tree", "stores", "members"]
)
def test_a_pool_draws_each_picture_on_the_users_subplot(catchment, name):
    figure = Figure()
    other, ax = figure.subplots(1, 2)
    data = [catchment.data[0]] * (name in [*OF_DATA.split(), "errors"])
    assert getattr(catchment.model.plot, name)(*data, ax=ax) is figure
    assert not other.has_data()
    assert any(panel.has_data() or panel.texts for panel in figure.axes)


def test_the_hydrograph_is_simulate_in_the_files_unit(catchment, gauged):
    for data in (gauged, catchment.data[0]):
        figure = catchment.esdp.plot(data)
        observed, mean = (line.get_ydata() for line in figure.axes[0].lines)
        assert observed == pytest.approx(gauged["flow (m3/s)"].to_numpy())
        assert mean == pytest.approx(10 * catchment.esdp.simulate(catchment.data[0])["mean"].to_numpy())
    assert "flow (m³/s)" in drawn(figure) and "rain (mm/day)" in drawn(figure)


def test_a_hydrograph_needs_no_observations_and_a_forecast_does(catchment):
    data, fit = catchment.data[0].iloc[:200], catchment.esdp
    assert "observed" not in drawn(fit.plot.hydrograph(data.drop(columns="flow"), level=0.95, noise=False))
    mean = fit.plot.hydrograph(data, horizon="3D").axes[0].lines[1].get_ydata()
    assert mean == pytest.approx(10 * fit.forecast(data, horizon=3)["mean"].to_numpy())
    with pytest.raises(sw.StatewiseError, match="needs the observed flow"):
        fit.plot.hydrograph(data.drop(columns="flow"), horizon=1)


def test_a_curve_is_the_parameter_and_is_blank_where_no_data_lie(signals):
    data = signals.assign(c=signals["c"] + (signals["c"] > 0.5))
    fit, axes = sw.ESDP(FORMULA).fit(data), Figure().subplots(1, 3)
    fit.plot.parameters(ax=axes)
    state, values = axes[2].lines[-1].get_data()
    assert np.isnan(values[(state > 0.7) & (state < 1.3)]).all()
    assert values[state < 0.5] == pytest.approx(1 + state[state < 0.5], abs=0.03)
    filled = np.concatenate([path.vertices for path in axes[0].collections[0].get_paths()])
    assert np.abs(filled[:, 1] - 0.7 * filled[:, 0] - 0.15).max() < 0.25  # the data lie within 0.15 of this line


def test_surfaces_of_two_and_three_states(fit, signals):
    assert "coloured by b[t]" in drawn(fit.plot.surface())
    solid = (figure := Figure()).add_subplot(131, projection="3d")
    fit.plot.surface(ax=[solid, figure.add_subplot(132), figure.add_subplot(133)])
    assert solid.collections
    three = sw.ESDP("y ~ f(a[t], b[t], c[t]) * y[t-1] + u[t]").fit(signals)
    assert drawn(three.plot.parameters()).count("y[t-1] at c[t] =") == 3


def test_a_kalman_fit_shows_its_raw_estimates_and_its_path(signals):
    fit = sw.ESDP(FORMULA, method="kalman").fit(signals)
    texts = drawn(fit.plot.parameters("u[t]", truth={"u[t]": lambda c: 1 + c}))
    assert "raw estimates" in texts and "truth" in texts
    _, point, before, after = (np.hypot(*line.get_data()) for line in fit.plot.path().axes[0].lines)
    assert len(before) == len(after) == 4 and before.max() <= point[0] <= after.min()


def test_a_delay_that_lengthens_with_its_state(signals):
    u, c = signals["u"], signals["c"]
    data = signals.assign(y=(1 - c) * u.shift(1) + c * u.shift(2) + 0.01 * signals["a"]).dropna()
    state, delay = sw.ESDP("y ~ f(c[t]) * u[t-1] + f(c[t]) * u[t-2]").fit(data).plot.delay().axes[0].lines[0].get_data()
    assert delay == pytest.approx(1 + state, abs=0.03)


def test_coupled_outputs_get_a_row_each(signals):
    data = signals.assign(z=signals["y"].shift(1).fillna(0) + signals["a"])
    fit = sw.identify(data, output=["y", "z"], inputs=["u"], delays=0).best
    assert [panel.get_ylabel() for panel in fit.plot.hydrograph(data).axes] == ["y", "z"]


def test_parameters_that_walk_in_time(signals):
    assert "parameter of u[t]" in drawn(sw.time_varying(signals, "y ~ y[t-1] + u[t]").plot())


def test_names_with_dollars_are_not_mathematics(hostile):
    found, data = hostile.identification, hostile.data[0]
    for figure in (
        found.plot.states(),
        found.plot.ranking(),
        found.best.plot.parameters(),
        found.best.plot.overlay(data),
    ):
        assert "$x_{1$" in drawn(figure)


def test_the_search_marks_its_winner(hostile):
    found = hostile.identification
    every, best = (line.get_ydata() for line in found.plot().axes[0].lines)
    assert len(every) == found.n_scored and list(best) == [found.table["score"].max()]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot, data: plot.weights(data), "needs an HME fit"),
        (lambda plot, data: plot.path(), "method='kalman'"),
        (lambda plot, data: plot.members(), "needs a pool"),
        (lambda plot, data: plot.delay(), "No delay"),
        (lambda plot, data: plot.annual_maxima(data), "need dates"),
        (lambda plot, data: plot.surface("u[t]"), r"Choose a regressor from y\[t-1\]"),
        (lambda plot, data: plot.record(data, "absent"), "no column of numbers named 'absent'"),
        (lambda plot, data: plot.reliability(data.drop(columns="y")), "needs observations of y"),
        (lambda plot, data: plot.parameters(ax=Figure().subplots(1, 2)), "has 3 panels"),
        (lambda plot, data: plot.parameters(ax=Figure()), "must be matplotlib axes"),
    ],
)
def test_a_picture_that_does_not_apply_says_why(fit, signals, draw, message):
    with pytest.raises(sw.StatewiseError, match=message):
        draw(fit.plot, signals)


def test_figures_show_in_a_notebook_and_leave_matplotlib_as_it_was(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    script = f"""
import sys, matplotlib, statewise
before = list(dict.items(matplotlib.rcParams))
assert statewise.load({str(path)!r}).plot.parameters()._repr_png_().startswith(b"\\x89PNG")
assert list(dict.items(matplotlib.rcParams)) == before and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_record_without_dates_but_with_a_step_is_drawn_in_elapsed_time(signals):
    data = signals.set_axis(pd.date_range("1970", periods=len(signals), freq="4s"))
    data.attrs["undated"] = True
    panel = sw.ESDP("y ~ y[t-1] + u[t]").fit(data).plot(data).axes[0]
    assert (panel.get_xlabel(), panel.get_xlim()[1]) == ("minutes", pytest.approx(799 * 4 / 60))
