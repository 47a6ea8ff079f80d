import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import statewise as sw
from statewise.esdp.kalman.neighbours import nearest
from statewise.esdp.kalman.path import path_through
from statewise.esdp.kalman.steady import walk_in_time


def noisy_wave(rows=120):
    return np.sin(np.arange(rows) / 9) + 0.2 * np.random.default_rng(0).normal(size=rows)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_irw_agrees_with_a_dense_solve_through_gaps(dense, order):
    values = noisy_wave()
    values[[0, 30, 31, 32, 119]] = np.nan
    seen = np.isfinite(values) * 1.0
    levels, errors = dense(np.ones(119), np.arange(120), seen, np.nan_to_num(values), 0.01, order)
    smooth = sw.irw(values, 0.01, order=order)
    np.testing.assert_allclose(smooth["estimate"], levels, atol=1e-7)
    np.testing.assert_allclose(smooth["standard error"], errors, atol=1e-7)


@pytest.mark.parametrize("slope", [0, 1e4])
@pytest.mark.parametrize("nvr", [0, 1e-3, 1.0, 1e4])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_long_series_gets_the_result_of_the_full_recursion(order, nvr, slope):
    values = 1000 + noisy_wave(50_000) + slope * np.arange(50_000)
    values[np.r_[:3, 9000, 9300:9700, 30_000]] = np.nan
    seen = np.isfinite(values)
    levels, variances, filtered = walk_in_time(seen, order).smooth(np.nan_to_num(values), np.array([nvr], float))
    smooth = sw.irw(values, nvr, order=order)
    np.testing.assert_allclose(smooth["estimate"], levels[:, 0], rtol=1e-9)
    noise = filtered.squares / (seen.sum() - order - 1)
    np.testing.assert_allclose(smooth["standard error"] ** 2, noise * variances[:, 0], rtol=1e-7)


def test_irw_agrees_with_statsmodels_on_the_likeliest_nvr():
    api = pytest.importorskip("statsmodels.api")
    values = np.cumsum(0.3 * np.random.default_rng(1).normal(size=300)) + noisy_wave(300)
    ours = sw.irw(values, order=0)
    model = api.tsa.UnobservedComponents(values, "local level", use_exact_diffuse=True)
    noise, walk = model.fit(disp=False).params
    assert ours.attrs["nvr"] == pytest.approx(walk / noise, rel=0.08)
    theirs = model.smooth(ours.attrs["sigma"] ** 2 * np.array([1, ours.attrs["nvr"]]))
    np.testing.assert_allclose(ours["estimate"], theirs.smoothed_state[0], atol=1e-7)
    np.testing.assert_allclose(ours["standard error"] ** 2, theirs.smoothed_state_cov[0, 0], atol=1e-7)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_cycle_of_the_given_period_is_halved(order):
    wave = pd.Series(np.cos(2 * np.pi * np.arange(960) / 24), pd.date_range("2001-01-01", periods=960, freq="h"))
    smooth = sw.irw(wave, period="1D", order=order)["estimate"]
    np.testing.assert_allclose(smooth[300:600], wave[300:600] / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        ([1.0, 2.0], {}, "needs at least 3"),
        ([1.0] * 9, {"nvr": -1}, "nvr must be"),
        ([1.0] * 9, {"nvr": 1, "period": 5}, "not both"),
        ([1.0] * 9, {"period": 2}, "longer than two steps"),
        (np.ones((9, 2)), {}, "one series"),
    ],
)
def test_irw_names_what_is_wrong(series, options, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.irw(series, **options)


def test_decimation_totals_rain_and_removes_what_would_alias():
    stamps, steps = pd.date_range("2001-01-01 00:30", periods=962, freq="15min"), np.arange(962)
    slow, quick = np.sin(2 * np.pi * steps / 96), np.cos(2 * np.pi * steps / 4.2)
    data = pd.DataFrame({"rain": np.where(steps == 10, np.nan, 0.5), "temp": slow + quick}, stamps)
    hourly = sw.decimate(data, "1h")
    assert hourly.index.equals(pd.date_range("2001-01-01", periods=241, freq="h"))
    assert hourly["rain"].isna().tolist()[:5] == [True, False, False, True, False]
    assert (hourly["rain"].dropna() == 2).all()
    middles = 4 * np.arange(241) - 0.5
    np.testing.assert_allclose(hourly["temp"][5:-5], np.sin(2 * np.pi * middles / 96)[5:-5], atol=0.05)
    with pytest.raises(sw.StatewiseError, match="whole number of the record's steps"):
        sw.decimate(data, "40min")


@pytest.mark.parametrize("shape", [(3, 2), (40, 2), (700, 2), (700, 3)])
def test_neighbours_are_those_of_a_search_of_every_pair(shape):
    points = np.random.default_rng(0).random(shape) ** 3
    distances, earlier = cdist(points, points), np.tri(len(points), k=-1, dtype=bool)
    for links, allowed in zip(nearest(points, 4), (earlier, earlier.T), strict=True):
        table = np.pad(np.where(allowed, distances, np.inf), ((0, 0), (0, 4)), constant_values=np.inf)
        best = np.argsort(table, axis=1)[:, :4]
        gaps = np.take_along_axis(table, best, axis=1)
        np.testing.assert_array_equal(links.points, np.where(np.isfinite(gaps), best, -1))
        np.testing.assert_allclose(links.gaps, np.where(np.isfinite(gaps), gaps, 0))


def test_several_states_are_visited_by_their_norm_in_the_unit_square():
    states = np.array([[10, 0, 6, 0, 6], [-1, 0, -2, -5, -2]], dtype=float)
    assert path_through(states, equidistant=False, neighbours=4).places.tolist() == [3, 2, 1, 0, 1]
