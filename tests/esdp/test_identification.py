import numpy as np
import pandas as pd
import pytest
from esdp.laws import STATES, bell, curved, decay, drivers, linear, simulate

import statewise as sw
from statewise.compute import limit_threads

BELL = {"y[t-1]": {"s2[t-1]", "s3[t-1]"}, "u[t-1]": set()}


def identify(data, **options):
    return sw.identify(data, **{"output": "y", "inputs": ["u"], "states": STATES} | options)


def test_equation_14_wins_among_the_papers_484_candidates():
    messages = []
    found = identify(simulate(bell), states=[*STATES, "v"], delays=range(1, 5), progress=messages.append)
    assert found.n_candidates == found.n_scored == len(found.table) == 484
    assert drivers(found.best) == BELL and found.best.structure["1"] == ()
    assert found.table["formula"].iloc[0] == found.best.formula
    assert found.table["score"].is_monotonic_decreasing and found.table["probability"].sum() == pytest.approx(1)
    assert found.state_probabilities[["s2", "s3"]].min() > 0.99 > 0.3 > found.state_probabilities[["s1", "v"]].max()
    assert "scored 484 of 484 structures" in messages
    assert "484" in str(found)


@pytest.mark.parametrize(("law", "seed"), [(bell, 0), (bell, 1), (curved, 2), (linear, 3)])
def test_search_and_enumeration_agree(law, seed):
    data, space = simulate(law, seed=seed, noise=0.3), {"output_lags": range(1, 3), "delays": range(1, 4)}
    searched, enumerated = (identify(data, exhaustive=exhaustive, **space) for exhaustive in (False, True))
    assert searched.n_scored < enumerated.n_scored / 4 and enumerated.n_scored == 3 * (7**2 + 7**3)
    assert searched.best.formula == enumerated.best.formula
    assert "linear" in set(searched.table["type"])


def test_unequal_orders_and_the_delay_are_found_in_a_large_space():
    def law(y, u, v, s, t):
        return (
            decay(s[t - 2, 0]) * y[t - 1] - 0.3 * y[t - 2] + u[t - 2] + 0.5 * u[t - 3] + decay(s[t - 2, 1]) * u[t - 4]
        )

    found = identify(simulate(law), output_lags=range(1, 4), input_lags=range(1, 5), delays=range(4), max_states=3)
    assert found.n_candidates == 4 * sum(8 ** (n + m) for n in range(1, 4) for m in range(1, 5)) > 100 * found.n_scored
    constant = {name: set() for name in ("y[t-2]", "u[t-2]", "u[t-3]")}
    assert drivers(found.best) == constant | {"y[t-1]": {"s1[t-2]"}, "u[t-4]": {"s2[t-2]"}}


def test_a_state_with_its_own_lag_keeps_it_and_a_bare_output_takes_the_delay():
    data = simulate(lambda y, u, v, s, t: decay(s[t, 0]) * y[t - 1] + decay(y[t - 2]) * u[t - 2])
    found = identify(data, states=["s1[t]", "y"], delays=range(3))
    assert drivers(found.best) == {"y[t-1]": {"s1[t]"}, "u[t-2]": {"y[t-2]"}}


def test_the_winner_needs_only_the_columns_that_it_reads():
    data = simulate(curved)
    best = identify(data).best
    pd.testing.assert_frame_equal(best.simulate(data[["u", "s1"]]), best.simulate(data))
    pd.testing.assert_frame_equal(best.parameters(data[["s1"]]), best.parameters(data))


def test_a_long_record_brings_no_false_state():
    assert drivers(identify(simulate(bell, 50_000, noise=0.05)).best) == BELL


def test_the_number_of_threads_changes_nothing():
    data, results = simulate(bell, 3000), []
    for threads in (1, 2):
        with limit_threads(threads):
            found = identify(data, output_lags=2, max_states=3)
            results.append((found.table, found.best.ensemble(data, members=40, rng=3)))
    for one, two in zip(*results, strict=True):
        pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert np.unique(results[0][1].iloc[-1]).size == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": ["s9"]}, "no column 's9'"),
        ({"states": ["mean(y, 7)"]}, "leak"),
        ({"states": ["y[t]"]}, "leak"),
        ({"inputs": ["y"]}, "cannot be an input"),
        ({"output": 0}, "must be text"),
        ({"output": []}, "must name a column"),
        ({"inputs": None, "output_lags": 0}, "nothing to model"),
        ({"max_states": 4}, "from 0 to 3"),
        ({"delays": 1.5}, "whole number"),
        ({"delays": range(10**12)}, "whole number"),
        ({"delays": {"v": 1}}, "one entry for each input"),
        ({"output_lags": range(100), "input_lags": range(100), "delays": range(100)}, "200,000"),
        ({"output_lags": 5, "input_lags": 5, "exhaustive": True}, "at most 1,000,000"),
        ({"state_delays": range(100)}, "limit is 200"),
        ({"varying_delay": True}, "needs a range"),
        ({"noise": "red"}, "noise must be"),
        ({"reach": "far"}, "reach is"),
        ({"refine": "yes"}, "refine must be"),
        ({"where": ["u"]}, "where must be"),
        ({"method": "magic"}, "method must be"),
        ({"kalman": sw.Kalman()}, "needs method="),
    ],
)
def test_bad_options_and_limits_are_refused_by_name(options, message):
    with pytest.raises(sw.StatewiseError, match=message):
        identify(simulate(curved, 100), **options)
