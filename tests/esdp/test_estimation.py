import numpy as np
import pandas as pd
import pytest
from esdp.laws import CURVED, SADDLE, curved, decay, linear, saddle, simulate
from scipy.interpolate import BSpline
from scipy.stats import multivariate_normal

import statewise as sw
from statewise.esdp.basis import Axis
from statewise.esdp.estimation import estimate
from statewise.esdp.evidence import Smoothing, score, solve
from statewise.esdp.formula import parse_formula
from statewise.esdp.free_run import FreeRun, Loss
from statewise.esdp.gram import Gram
from statewise.esdp.problem import Problem, Settings, gather
from statewise.esdp.regression import Regression
from statewise.evaluation.scores import nse


def test_constant_parameters_are_those_of_least_squares():
    data = simulate(linear)
    fit = sw.ESDP("y ~ y[t-1] + u[t-1] + 1", noise="white").fit(data)
    design = data[["y", "u"]].assign(one=1).to_numpy()[:-1]
    coefficients, (squares,), *_ = np.linalg.lstsq(design, data["y"][1:])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / (len(design) - 3))
    for one in (fit, fit.baselines()["linear ARX"]):
        np.testing.assert_allclose(one.parameters(data).iloc[-1], coefficients, atol=1e-5)
        np.testing.assert_allclose(one.standard_errors(data).iloc[-1], errors, rtol=1e-3)


def test_the_basis_is_a_cubic_spline_with_a_diagonal_penalty():
    axis = Axis.over(np.random.default_rng(0).normal(size=500))
    splines = BSpline(np.pad(axis.knots, 3, mode="edge"), axis.functions, 3)
    grid = np.linspace(axis.knots[0], axis.knots[-1], 20_001)
    np.testing.assert_allclose(axis.values(grid), splines(grid), atol=1e-9)
    bends = splines(grid, 2)[:, 2:] * np.sqrt(axis.variances[2:])
    penalty = np.trapezoid(bends[:, :, None] * bends[:, None, :], grid, axis=0)
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(len(penalty)), atol=1e-3)


@pytest.mark.parametrize("correlated", [False, True])
def test_posterior_and_evidence_match_a_dense_gaussian_model(correlated):
    rng, steps = np.random.default_rng(1), np.arange(300)
    states, regressors = rng.normal(size=(2, 2, len(steps)))
    noise = np.convolve(rng.normal(size=len(steps)), 0.2 * 0.6 ** np.arange(20), "same")
    target = np.sin(states[0]) * states[1] * regressors[0] + regressors[1] + noise
    weights = rng.uniform(0.7, 1.4, len(steps)) * (steps % 70 != 69)
    axes = tuple(map(Axis.over, states))
    gram = Gram(Regression(regressors, states, axes, target, weights, correlated=correlated), (14, 30, 0), split=True)
    candidate = ((0, (0, 1)), (1, ()))
    solution = solve(gram, candidate, Smoothing())
    _, variance, correlation = solution.smoothing
    assert (correlation > 0.4) if correlated else (correlation == 0)

    def series(column):
        splines = [axes[s].values(states[s])[:, k] for s, k in column[1:].reshape(3, 2) if s >= 0]
        return np.prod([regressors[column[0]], *splines], axis=0)

    used = steps[weights > 0]
    design, observed = (weights * np.array([series(one) for one in solution.columns])).T[used], (weights * target)[used]
    same_run = used[:, None] // 70 == used // 70
    errors = same_run * correlation ** np.abs(used[:, None] - used) / (1 - correlation**2)
    covariance = np.linalg.inv(design.T @ np.linalg.solve(variance * errors, design) + np.diag(solution.precisions))
    mean = covariance @ design.T @ np.linalg.solve(variance * errors, observed)
    np.testing.assert_allclose(solution.covariance, covariance, atol=1e-10)
    np.testing.assert_allclose(solution.coefficients, mean, atol=1e-8)

    marginal = errors + design / (variance * solution.precisions) @ design.T
    likeliest = observed @ np.linalg.solve(marginal, observed) / len(used)
    dense = multivariate_normal(cov=likeliest * marginal).logpdf(observed) + len(used) * (1 + np.log(2 * np.pi)) / 2
    assert score(gram, [candidate], solution.smoothing, most=1)[0].evidence == pytest.approx(dense, abs=1e-5)


def test_equation_5_is_recovered_on_rows_that_were_held_out():
    data = simulate(saddle, 2000, noise=0.05)
    fit = sw.ESDP(SADDLE).fit(data[:1000])
    assert fit.structure == {"y[t-1]": ("y[t-2]", "u[t-1]"), "u[t]": ()}
    truth = 0.5 * np.arctan(data["y"].shift(2) * data["u"].shift(1))
    assert nse(truth[1000:], fit.parameters(data)["y[t-1]"][1000:]) > 0.995
    assert nse(data["y"][1000:], fit.simulate(data[["u"]])["mean"][1000:]) > 0.99


def test_smoothness_follows_the_data():
    bent, flat = (sw.ESDP(CURVED).fit(simulate(law)).maps["y[t-1]"].edf for law in (curved, linear))
    assert flat < 3 < 5 < bent


@pytest.mark.parametrize("reach", [0, 0.5])
def test_beyond_the_fitted_range_a_parameter_goes_straight_and_then_level(reach):
    data = simulate(lambda y, u, v, s, t: (0.4 + 0.1 * s[t - 1, 0]) * y[t - 1] + u[t - 1], noise=0.001)
    fit = sw.ESDP(CURVED, reach=reach).fit(data)
    far = data["s1"].max() + reach * np.ptp(data["s1"])
    np.testing.assert_allclose(fit.maps["y[t-1]"]([far, far + 1, 1e9]), 0.4 + 0.1 * far, atol=0.003)
    new = data.assign(s1=data["s1"].mask(data.index.isin([100, 200]), 50))
    assert list(new.index[fit.simulate(new)["outside"]]) == [101, 201]


def test_separate_records_share_no_lag():
    def run(start, seed):
        u, y = np.random.default_rng(seed).normal(size=200), np.full(200, start, dtype=float)
        for t in range(1, 200):
            y[t] = 0.8 * y[t - 1] + u[t - 1]
        return pd.DataFrame({"y": y, "u": u})

    records = [run(0, 0), run(100, 1)]
    fit = sw.ESDP("y ~ y[t-1] + u[t-1]").fit(records)
    np.testing.assert_allclose(fit.parameters(records)[1].iloc[-1], [0.8, 1], atol=1e-9)
    for simulated, record in zip(fit.simulate(records, initial=1), records, strict=True):
        np.testing.assert_allclose(simulated["mean"][1:], record["y"][1:], atol=1e-6)


@pytest.mark.parametrize("kept", [lambda t: t % 50 > 9, lambda t: t % 7 == 0], ids=["gaps", "weekly"])
def test_gaps_in_the_output_are_passed_over(kept):
    data = simulate(curved, 2000)
    fit = sw.ESDP(CURVED).fit(data.assign(y=data["y"].where(kept(data.index))))
    np.testing.assert_allclose(fit.maps["y[t-1]"]([-1, 0, 1]), decay(np.array([-1, 0, 1])), atol=0.04)


def test_a_gap_in_the_forcing_is_left_out_of_the_fit_and_marked():
    data = simulate(curved)
    gappy = data.assign(u=data["u"].mask(data.index == 40))
    with pytest.warns(sw.StatewiseWarning, match="u at 1 steps"):
        fit, other = (sw.ESDP(CURVED).fit(one) for one in (gappy, gappy.assign(y=data["y"].mask(data.index == 40))))
    simulated = fit.simulate(gappy)
    assert simulated.loc[40:43, "gap"].all() and simulated["gap"].sum() <= 6
    assert np.isfinite(simulated["mean"]).all()
    assert fit.in_sample["steps"] == len(data) - 3 == other.in_sample["steps"]


def test_warm_up_is_honoured_in_fits_and_scores():
    data = simulate(curved, 306)
    for warmup, steps in ((0, 300), (100, 200)):
        fit = sw.ESDP(CURVED).fit(data, warmup=warmup)
        assert fit.in_sample["steps"] == min(steps, 299)
        assert fit.validate(data).loc["free run", "steps"] == steps
    with pytest.raises(sw.StatewiseError, match="warm-up is 400 steps"):
        sw.ESDP(CURVED).fit(data, warmup=400)


def test_the_default_warm_up_outlasts_the_start_from_rest():
    data = simulate(lambda y, u, v, s, t: 0.9 * y[t - 1] + u[t - 1] + 2)[100:]
    table = sw.ESDP("y ~ y[t-1] + u[t-1] + 1").fit(data).validate(data)
    assert table.loc["free run", "nse"] > 0.98 and table.loc["free run", "steps"] > len(data) - 100


def test_the_sensitivities_of_a_free_run_match_finite_differences():
    formula = parse_formula(f"{SADDLE} + y[t-3]")
    records = gather(simulate(saddle, 200), "y", (*formula.regressors, *formula.states), 0)
    problem = Problem(records, formula.regressors, formula.states, Settings())
    found = estimate(problem, problem.candidate(formula))
    run, coefficients = FreeRun(problem, found), found.solution.coefficients
    regression = run.linearised(coefficients, Loss(problem.judged.astype(float), 1.0))
    ((_, columns),) = regression.chunks(found.solution.columns)
    change = 1e-7 * np.random.default_rng(0).normal(size=len(coefficients))
    moved = (run(coefficients + change) - run(coefficients)) / problem.scale
    np.testing.assert_allclose((change @ columns)[problem.judged], moved[problem.judged], rtol=1e-2, atol=1e-9)


def test_a_duration_follows_the_step_of_the_record():
    data = simulate(curved).set_axis(pd.date_range("2020", periods=994, freq="h"))
    by_time, by_rows = (sw.ESDP(f"y ~ f(sum(u, {size})) * y[t-1] + u[t-1]").fit(data) for size in ('"7D"', 168))
    pd.testing.assert_frame_equal(by_time.simulate(data), by_rows.simulate(data))
    with pytest.raises(sw.StatewiseError, match="step"):
        by_time.simulate(data.resample("D").mean())


def test_a_log_transform_fits_the_log_and_answers_in_the_original_units():
    logs = simulate(curved, 3000, noise=0.3)
    data = logs.assign(y=np.exp(logs["y"]))
    fit, plain = sw.ESDP(CURVED, transform="log").fit(data), sw.ESDP(CURVED).fit(logs)
    np.testing.assert_allclose(fit.parameters(data), plain.parameters(logs), atol=1e-8)
    for result in (fit.simulate(data), fit.forecast(data), fit.forecast(data, horizon=2)):
        assert result["lower"].min() > 0
        assert (data["y"] / result["mean"]).mean() == pytest.approx(1, abs=0.02)
        assert 0.85 < data["y"].between(result["lower"], result["upper"]).mean() < 0.95
    with pytest.raises(sw.StatewiseError, match="above zero"):
        sw.ESDP(CURVED, transform="log").fit(logs)
