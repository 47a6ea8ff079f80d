import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import kstest
from statsmodels.tsa.arima_process import arma_acf

from statewise.evaluation import Draws, Persistence

PROCESS = Persistence((0.9, -0.3), (0.4,))
CORRELATIONS = arma_acf([1, -0.9, 0.3], [1, 0.4], 30)


def test_draws_are_standard_and_keyed_by_seed_stream_step_and_member():
    values = Draws(50, seed=3).normal(0, 0, 400)
    assert kstest(values.ravel(), "norm").pvalue > 0.01
    assert kstest(Draws(50, seed=3).uniform(0, 0, 400).ravel(), "uniform").pvalue > 0.01
    np.testing.assert_array_equal(Draws(7, seed=3).normal(0, 100, 20), values[100:120, :7])
    for other in (Draws(50, seed=4).normal(0, 0, 400), Draws(50, seed=3).normal(1, 0, 400)):
        assert abs(np.corrcoef(values.ravel(), other.ravel())[0, 1]) < 0.03


def test_orders_and_coefficients_are_recovered_across_gaps():
    errors = lfilter([1, 0.5], [1, -0.7], np.random.default_rng(0).normal(size=5000))
    errors[::200] = np.nan
    process = Persistence.fit(errors, [(0, 0), (1, 0), (1, 1), (2, 1)])
    assert (*process.ar, *process.ma) == pytest.approx((0.7, 0.5), abs=0.04)


def test_drawn_paths_have_the_process_correlations_from_the_first_step():
    draws = Draws(20_000)
    members = PROCESS.advance(PROCESS.start(draws), draws, 0, 6)[0].members
    np.testing.assert_allclose(np.cov(members), toeplitz(CORRELATIONS[:6]), atol=0.04)


@pytest.mark.parametrize("horizon", [1, 3])
def test_the_filter_matches_dense_gaussian_conditioning(horizon):
    observed, draws, covariance = np.random.default_rng(0).normal(size=30), Draws(marginal=True), toeplitz(CORRELATIONS)
    observed[[4, 5, 20]] = np.nan
    errors = PROCESS.advance(PROCESS.start(draws), draws, 0, 30, observed, horizon)[0]
    for t in range(30):
        known = np.flatnonzero(np.isfinite(observed) & (np.arange(30) <= t - horizon))
        weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, t])
        assert errors.expected[t] == pytest.approx(weights @ observed[known], abs=1e-9)
        assert errors.spread[t] ** 2 == pytest.approx(1 - weights @ covariance[known, t], abs=1e-9)
