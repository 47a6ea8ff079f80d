import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import statewise as sw
from statewise.compute import limit_threads

SEARCH = {"output": "y", "inputs": ["u"], "states": ["s1", "s2", "s3"]}


@pytest.mark.parametrize("criterion", ["paper", "aic"])
def test_the_true_structure_comes_first(bell, system, criterion):
    options = {"method": "kalman", "kalman": sw.Kalman(criterion=criterion), "delays": range(1, 3), **SEARCH}
    found = sw.identify(bell, **options)
    assert found.n_candidates == found.n_scored == 2 * 7**2
    assert found.best.structure == {"y[t-1]": ("s2[t-1]", "s3[t-1]"), "u[t-1]": (), "1": ()}
    assert found.table["formula"].iloc[0] == found.best.formula
    assert sw.identify(system(lambda s: 0.7), **options).best.formula == "y ~ y[t-1] + u[t-1] + 1"


def test_the_two_criteria_differ_by_their_penalties(bell):
    paper, aic = (
        sw.identify(bell[:200], method="kalman", kalman=sw.Kalman(criterion=name), **SEARCH).table.set_index("formula")
        for name in ("paper", "aic")
    )
    likelihood = (aic["score"] + aic["edf"])[paper.index]
    np.testing.assert_allclose(paper["score"], likelihood - 199 * np.log10(1 + paper["states"]) / 2)


def test_threads_do_not_change_the_ranking(bell):
    tables = []
    for count in (1, 3):
        with limit_threads(count):
            tables.append(sw.identify(bell[:200], method="kalman", **SEARCH).table)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_space_too_large_to_enumerate_is_refused(bell):
    with pytest.raises(sw.StatewiseError, match="117,649 candidates"):
        sw.identify(bell, method="kalman", output_lags=3, input_lags=3, **SEARCH)


def test_a_stiff_walk_cannot_see_a_bell(bell):
    sweep = sw.nvr_sweep(bell, [1e-12, 1e-2, 1e-1], **SEARCH)
    assert sweep["states"].tolist() == [0, 2, 2]
    assert sweep["changed"].tolist() == [False, True, False]


def test_only_the_parameter_that_drifts_is_found_to_move(system):
    data = system(lambda s: 0.5 + 0.3 * np.sin(s.index / 80), rows=800)
    found = sw.time_varying(data, "y ~ y[t-1] + u[t-1]")
    assert found.moves == {"y[t-1]": True, "u[t-1]": False}
    errors = (found.parameters["y[t-1]"] - data["a"]).abs()
    assert errors.mean() < 0.015
    assert (errors < 2 * found.standard_errors["y[t-1]"]).mean() > 0.9
    assert "The parameter of y[t-1] moves" in found.summary()


@pytest.mark.parametrize("order", [0, 1])
def test_steady_parameters_seldom_seem_to_move(system, order):
    records = [system(lambda s: 0.7, seed=seed) for seed in range(10)]
    found = [sw.time_varying(data, "y ~ y[t-1] + u[t-1]", kalman=sw.Kalman(order=order)) for data in records]
    assert np.mean([list(one.moves.values()) for one in found]) <= 0.05


@pytest.mark.parametrize("seed", range(3))
def test_errors_that_persist_do_not_pass_for_movement(seed):
    u, shocks = np.random.default_rng(seed).normal(size=(2, 800))
    data = pd.DataFrame({"u": u, "y": lfilter([1], [1, -0.7], u + lfilter([0.3], [1, -0.8], shocks))})
    found = sw.time_varying(data, "y ~ y[t-1] + u[t]")
    assert not any(found.moves.values())
    np.testing.assert_allclose(found.table["median"], [0.7, 1], atol=0.04)


def test_without_noise_in_the_walk_a_time_varying_model_is_least_squares(bell):
    found = sw.time_varying(bell, "y ~ y[t-1] + u[t-1]", kalman=sw.Kalman(order=0, nvr=0), noise="white")
    expected = np.linalg.lstsq(bell[["y", "u"]][:-1], bell["y"][1:])[0]
    np.testing.assert_allclose(found.parameters, np.tile(expected, (len(bell), 1)), atol=1e-9)
