import numpy as np
import pytest
from esdp.laws import CURVED, STATES, curved, decay, drivers, linear, simulate
from scipy.signal import lfilter

import statewise as sw


def on_the_output(law, seed):
    data = simulate(law, 1500, seed, noise=0)
    errors = lfilter([0.6], [1, -0.8], np.random.default_rng([seed, 1]).normal(size=len(data)))
    return data.assign(y=data["y"] + (0.1 + 0.18 * data["y"].abs()) * errors)


NOISES = {
    "autocorrelated": lambda law, seed: simulate(law, 1500, seed, 0.2, ar=[0.8]),
    "both, by level": lambda law, seed: simulate(law, 1500, seed, 0.1, ar=[0.8], size=lambda now, _: 0.5 + abs(now)),
    "by last output": lambda law, seed: simulate(law, 1500, seed, 0.15, ar=[0.3], size=lambda _, last: 0.2 + abs(last)),
    "both, on the output": on_the_output,
}


@pytest.mark.parametrize("make", NOISES.values(), ids=NOISES)
def test_bands_hold_the_true_curve_and_new_outputs(make):
    new, curve, outputs = make(curved, 1000), [], []
    states = new["s1"].to_numpy()
    for seed in range(80):
        fit = sw.ESDP(CURVED).fit(make(curved, seed))
        parameter = fit.maps["y[t-1]"]
        curve.append(np.mean(abs(parameter(states) - decay(states)) < 1.645 * parameter.standard_error(states)))
        if seed < 4:
            new = make(curved, 1000 + seed)
            outputs.append(
                [new["y"].between(b["lower"], b["upper"]).mean() for b in (fit.simulate(new), fit.forecast(new))]
            )
    for coverage in (np.mean(curve), *np.mean(outputs, axis=0)):
        assert 0.85 <= coverage <= 0.95


@pytest.mark.parametrize("make", NOISES.values(), ids=NOISES)
@pytest.mark.parametrize(("law", "states"), [(linear, set()), (curved, {"s1[t-1]"})])
def test_errors_do_not_pose_as_states(make, law, states):
    found = [sw.identify(make(law, seed), output="y", inputs=["u"], states=[*STATES, "y[t-1]"]) for seed in range(6)]
    assert sum(drivers(one.best) == {"y[t-1]": states, "u[t-1]": set()} for one in found) >= 5


def test_without_the_noise_model_the_same_errors_mislead():
    data = NOISES["autocorrelated"](linear, 0)
    white, default = (sw.ESDP("y ~ y[t-1] + u[t-1]", noise=noise, refine=False).fit(data) for noise in ("white", "ar"))
    misses = [abs(fit.maps["y[t-1]"]() - 0.7) / fit.maps["y[t-1]"].standard_error() for fit in (white, default)]
    assert misses[0] > 5 and misses[1] < 3


def test_refinement_removes_the_bias_of_a_noisy_output_and_is_otherwise_left_out():
    clean = simulate(linear, 2000, noise=0)
    noisy = clean.assign(y=clean["y"] + 0.6 * np.random.default_rng(5).normal(size=len(clean)))
    refined, plain = (sw.ESDP("y ~ y[t-1] + u[t-1]", refine=refine).fit(noisy) for refine in (None, False))
    assert refined.refined and refined.maps["y[t-1]"]() == pytest.approx(0.7, abs=0.015)
    assert not plain.refined and abs(plain.maps["y[t-1]"]() - 0.7) > 0.02
    assert not sw.ESDP("y ~ y[t-1] + u[t-1]").fit(simulate(linear, noise=0.6)).refined
