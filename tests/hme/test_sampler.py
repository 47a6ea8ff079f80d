from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hme.mixtures import paper_model, posterior_of, weather
from scipy import stats
from scipy.special import logsumexp

import statewise as sw
from statewise.compute import limit_threads
from statewise.hme.climb import Peak
from statewise.hme.convergence import Convergence
from statewise.hme.labels import Labels
from statewise.hme.sampler import sample

LOG_HEIGHT = 7.0


def awkward(points):
    """A narrow spike beside a broad mode, a curve, and a skewed tail. Its integral is exp(LOG_HEIGHT)."""
    a, b, c, d = points.T
    spike = np.logaddexp(np.log(0.7) + stats.norm.logpdf(a), np.log(0.3) + stats.norm.logpdf(a, 4, 0.1))
    return LOG_HEIGHT + spike - (b**2 + ((c - b**2 / 2) / 0.5) ** 2) / 2 - np.log(np.pi) + d - np.exp(d.clip(max=50))


def is_drawn_from(draws, distribution):
    return stats.kstest(draws.ravel()[::20], distribution).pvalue > 1e-3


@pytest.fixture(scope="module")
def drawn():
    peaks = [Peak(point, awkward(point[None])[0], 0.3 * np.eye(4)) for point in np.array([[4.0, 0, 0, 0], [0] * 4])]
    return sample(awkward, peaks, 15_000, np.random.default_rng(0))


def test_a_known_distribution_is_recovered(drawn):
    a, b, c, d = np.moveaxis(drawn.points, 2, 0)
    assert drawn.convergence.converged
    assert is_drawn_from(a, lambda x: 0.7 * stats.norm.cdf(x) + 0.3 * stats.norm.cdf(x, 4, 0.1))
    assert is_drawn_from(b, stats.norm.cdf)
    assert is_drawn_from(c - b**2 / 2, stats.norm(0, 0.5).cdf)
    assert is_drawn_from(np.exp(d), stats.expon.cdf)
    assert drawn.points[..., 1].var() == pytest.approx(1, abs=0.04)


def test_the_same_check_rejects_a_wrong_distribution(drawn):
    a, b, *_ = np.moveaxis(drawn.points, 2, 0)
    assert not is_drawn_from(a, lambda x: 0.6 * stats.norm.cdf(x) + 0.4 * stats.norm.cdf(x, 4, 0.1))
    assert not is_drawn_from(b, stats.norm(0, 1.4).cdf)


def test_the_evidence_of_a_known_integral(drawn):
    assert drawn.log_evidence == pytest.approx(LOG_HEIGHT, abs=0.03)


def line(stores, rain, pet, parameters):
    return stores, parameters[0] + parameters[1] * rain


def test_the_evidence_of_a_regression_matches_its_closed_form():
    data = weather(60)
    data["flow"] = 10 + 0.3 * data["rain"] + np.random.default_rng(0).normal(size=60)
    expert = sw.Expert("line", line, {"level": sw.normal(10, 1), "slope": sw.normal(0.3, 0.1)}, {"unused": 0})
    fit = sw.HME(expert, errors="gaussian").fit(data, warmup=0, rng=0)
    # The coefficients integrate out exactly, which leaves a sum over sigma's prior.
    design, free = np.c_[np.ones(60), 0.1 * data["rain"]], np.linspace(-3, 1, 200)
    heights = [
        stats.multivariate_normal(10 + 0.3 * data["rain"], design @ design.T + sigma**2 * np.eye(60)).logpdf(
            data["flow"]
        )
        for sigma in data["flow"].std(ddof=0) * (0.01 + np.exp(2 * free))
    ]
    expected = logsumexp(heights + stats.norm.logpdf(free), b=free[1] - free[0])
    assert fit.log_evidence == pytest.approx(expected, abs=0.05)


def test_the_evidence_counts_every_labelling():
    data = weather(44)
    data["flow"] = 3 + np.random.default_rng(0).normal(size=44) * np.tile([0.2, 1], 22)
    model = sw.HME(["awbm"] * 3, gate="constant", errors="gaussian")
    dry = data.assign(rain=0.0, flow=data["flow"].abs())  # with no rain, only the sigmas and the gate matter
    posterior, rng = posterior_of(model, dry, warmup=0), np.random.default_rng(1)
    brute = logsumexp(posterior.parts(rng.normal(size=(100_000, posterior.size)))[0]) - np.log(100_000)
    assert model.fit(dry, warmup=0, rng=0).log_evidence == pytest.approx(brute, abs=0.15)


def test_the_papers_gibbs_sampler_agrees(record):
    data, model = record.iloc[:450], paper_model()
    lanes = model.fit(data, rng=0, min_ess=2000)
    gibbs = model.fit(data, rng=1, sampler="gibbs", start=lanes)
    ours, theirs = (fit.posterior["posterior"].to_dataset().to_dataframe() for fit in (lanes, gibbs))
    assert gibbs.converged
    assert ((ours.mean() - theirs.mean()).abs() < 0.12 * ours.std()).all()
    np.testing.assert_allclose(theirs.std(), ours.std(), rtol=0.1)
    assert gibbs.log_evidence == pytest.approx(lanes.log_evidence, abs=0.15)


def test_a_stuck_chain_is_not_converged():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    assert Convergence.of(draws, 400, 0).converged
    for stuck in (np.s_[0, :, 1], np.s_[:]):
        draws[stuck] = 0.0
        found = Convergence.of(draws, 400, 0)
        assert not found.converged
        assert "NOT converged" in str(found) and "nan" not in str(found)


def test_a_fit_that_gives_up_says_so(record):
    with pytest.warns(sw.StatewiseWarning, match="NOT converged"):
        fit = paper_model().fit(record, rng=0, min_ess=50_000, max_evaluations=1)
    assert not fit.converged
    assert "did not converge" in fit.summary()


def test_a_seed_gives_the_same_draws_on_one_thread_and_on_two(record):
    fits = []
    for count, seed in ((1, 5), (2, 5), (2, 6)):
        with limit_threads(count):
            fits.append(paper_model().fit(record, rng=seed))
    one, two, other = (fit.sampled.points for fit in fits)
    np.testing.assert_array_equal(one, two)
    assert len(np.unique(one[:, -1], axis=0)) == len(one)
    assert not np.array_equal(one[:, 0], other[:, 0])
    assert fits[2].log_evidence == pytest.approx(fits[0].log_evidence, abs=0.2)


@pytest.mark.parametrize(("tree", "labellings"), [(["awbm"] * 3, 6), ([["awbm"] * 2] * 2, 8), (["awbm", "gr4j"], 1)])
def test_swapping_like_experts_with_their_gate_changes_nothing(record, tree, labellings):
    posterior = posterior_of(sw.HME(tree, predictors=["pet", "rain"], errors="gaussian"), record)
    labels, point = Labels(posterior.layout), np.random.default_rng(0).normal(0, 0.5, posterior.size)
    assert np.exp(labels.log_count) == pytest.approx(labellings)
    for swap in labels.swaps:
        assert not np.allclose(swap @ point, point)
        assert posterior(np.array([swap @ point])) == pytest.approx(posterior(point[None]), abs=0.02)


def test_a_fit_started_with_its_experts_swapped_ends_the_same(record, paper_fit):
    (swap,) = Labels(paper_fit.layout).swaps
    swapped = replace(paper_fit, mode=swap @ paper_fit.mode, scale=swap @ paper_fit.scale)
    again = paper_model().fit(record, rng=1, start=swapped)
    table = paper_fit.estimates()
    assert ((again.estimates()["mean"] - table["mean"]).abs() < 0.1 * (table["upper"] - table["lower"])).all()
    pd.testing.assert_frame_equal(again.weights(record), paper_fit.weights(record), atol=0.02)
    np.testing.assert_allclose(again.simulate(record)["mean"], paper_fit.simulate(record)["mean"], rtol=0.03, atol=0.02)
