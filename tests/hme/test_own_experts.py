import math
from fractions import Fraction

import pytest
from hme.mixtures import WETNESS

import statewise as sw

PRIORS = {"S": sw.uniform(0, 1500), "K": sw.uniform(0, 1), "BFI": sw.uniform(0, 1)}


def in_lanes(stores, rain, pet, parameters):
    (soil, base), (capacity, recession, index) = stores, parameters
    wet = max(soil + rain - pet, 0.0)
    excess = max(wet - capacity, 0.0)
    filled = base + index * excess
    return (wet - excess, recession * filled), (1 - index) * excess + (1 - recession) * filled


def with_branches(stores, rain, pet, parameters):
    (soil, base), (capacity, recession, index) = stores, parameters
    soil, excess = max(soil + rain - pet, 0.0), 0
    if soil > capacity:
        soil, excess = capacity, math.fabs(soil - capacity)
    filled = base + index * excess
    return (soil, recession * filled), (1 - index) * excess + (1 - recession) * filled


def expert(step, priors=PRIORS):
    return sw.Expert("mine", step, priors, {"soil": 0, "base": 0})


@pytest.fixture(scope="module", params=[in_lanes, with_branches])
def own(request, record):
    mine = expert(request.param)
    model = sw.HME([mine, "awbm"], predictors=[WETNESS], errors="gaussian")
    return mine, model.fit(record, rng=0, sample=False)


def test_a_copy_of_the_awbm_fits_as_the_built_in_does(own, paper_fit):
    assert own[1].bic == pytest.approx(paper_fit.bic, abs=0.5)


def test_a_model_file_needs_the_expert_handed_back(own, record, tmp_path):
    (mine, fit), path = own, tmp_path / "own.nc"
    fit.save(path)
    assert sw.load(path, experts=[mine]).simulate(record).equals(fit.simulate(record))
    with pytest.raises(sw.StatewiseError, match=r"'mine'.*experts="):
        sw.load(path)
    with pytest.raises(sw.StatewiseError, match="other parameters"):
        sw.load(path, experts=[expert(mine.step, PRIORS | {"S": sw.uniform(0, 900)})])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda stores, rain, pet: (stores, rain), "must be step"),
        (lambda stores, rain, pet, parameters: rain, "must be step"),
        (lambda stores, rain, pet, parameters: (stores, float(Fraction(rain))), "compile"),
        (lambda stores, rain, pet, parameters: (stores, math.nan), "finite"),
    ],
)
def test_a_faulty_step_is_named(record, step, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.HME(expert(step)).fit(record, sample=False)


def test_a_faulty_prior_is_refused():
    for make in (lambda: sw.uniform(1, 0), lambda: sw.log_uniform(0, 1), lambda: sw.normal(0, 0)):
        with pytest.raises(sw.StatewiseError, match="prior"):
            make()
