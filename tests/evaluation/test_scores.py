import numpy as np
import pytest
from scipy.stats import norm

from statewise.evaluation.scores import band, coverage, crps, kge, nse, rmse
from statewise.exceptions import StatewiseError


def test_steps_without_an_observation_are_passed_over():
    observed, simulated = [1, 2, np.nan, 4], [1, 2, 100, 5]
    assert nse(observed, simulated) == pytest.approx(0.785714, abs=1e-6)
    assert rmse(observed, simulated) == pytest.approx(np.sqrt(1 / 3))
    assert coverage(observed, [0, 0, 0, 0], [3, 3, 3, 3]) == pytest.approx(2 / 3)
    with pytest.raises(StatewiseError, match="no observation"):
        nse([np.nan], [1])


def test_kge_measures_bias_and_spread():
    observed = np.array([1.0, 2, 4, 9])
    assert kge(observed, 1.5 * observed) == pytest.approx(1 - np.hypot(0.5, 0.5))
    assert kge(observed, observed + 1) == pytest.approx(0.75)


def test_crps_matches_the_closed_form_for_a_normal_forecast():
    members, z = norm.ppf((np.arange(2000) + 0.5) / 2000), 0.7
    exact = z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert crps([z], members[None, ::-1]) == pytest.approx(exact, abs=1e-4)


def test_a_band_is_a_pair_of_quantiles():
    members = np.random.default_rng(0).exponential(size=(5, 37))
    np.testing.assert_allclose(band(members, 0.8), np.quantile(members, [0.1, 0.9], axis=1))
    with pytest.raises(StatewiseError, match="between 0 and 1"):
        band(members, 90)
