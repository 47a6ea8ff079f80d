"""The part of a step that mixes the experts: modelled predictors, gates (equation 2), errors and the likelihood."""

import math

import numpy as np

from statewise.compute import Array
from statewise.hme.distributions import box_cox, log_normal_cdf
from statewise.hme.memory import (
    BASE,
    BASE_STORAGE,
    CAPACITY,
    FLOW,
    FLOW_RISE,
    LOCATION,
    LOG_SIGMA,
    LOSS,
    ONE,
    PRECISION,
    RECENT_FLOW,
    ROW,
    SIGMA,
    SIMULATED_FLOW,
    SOIL,
    SOIL_MOISTURE,
    STORE_COUNT,
    STORES,
    WATER,
    WATER_INPUT,
    WEIGHT,
    Mixture,
)
from statewise.hydrology.lanes import Real, load, step, store, where

_LARGEST_LOGIT = 25.0


@step
def describe(memory: Array, experts: Array, features: Array, days: float, mean_flow: float) -> None:
    """Work out the modelled predictors and their features. The weights are still those of the step before."""
    flow = base = soil = 0 * load(memory, ONE)
    soils = 0
    for k in range(len(experts)):
        flow = flow + load(memory, experts[k, ROW] + FLOW)
        if experts[k, BASE]:
            base = base + load(memory, experts[k, ROW] + WEIGHT) * load(memory, experts[k, BASE])
            soil, soils = soil + load(memory, experts[k, SOIL]) / load(memory, experts[k, CAPACITY]), soils + 1
    level = math.log(0.05 + flow * (1 / (len(experts) * mean_flow)))
    rise = level - load(memory, RECENT_FLOW)
    store(memory, RECENT_FLOW, level - rise * (1 - min(math.sqrt(days), 1.0)))
    store(memory, BASE_STORAGE, base)
    store(memory, SOIL_MOISTURE, soil * (1 / max(soils, 1)))
    store(memory, SIMULATED_FLOW, level)
    store(memory, FLOW_RISE, rise)
    store(memory, WATER_INPUT, math.sqrt(load(memory, WATER)))
    for j in range(len(features)):
        bounded = min(max(load(memory, int(features[j, 0])), features[j, 2]), features[j, 3])
        value = (bounded - features[j, 4]) * features[j, 5]
        store(memory, int(features[j, 1]), value * value if features[j, 6] == 2 else value)


@step
def _linear(memory: Array, row: int, forcing: Array, t: int, terms: tuple[int, int, int, int]) -> Real:
    """An intercept plus each feature times its coefficient."""
    total = load(memory, row)
    for j in range(terms[1] - terms[0]):
        total = total + load(memory, row + 1 + j) * forcing[t, np.uintp(terms[0] + j)]
    row += terms[1] - terms[0]
    for j in range(terms[3] - terms[2]):
        total = total + load(memory, row + 1 + j) * load(memory, terms[2] + j)
    return total


@step
def weigh(
    memory: Array, gates: Array, branches: Array, forcing: Array, t: int, terms: tuple[int, int, int, int]
) -> None:
    """Share each gate's weight among its branches by a softmax."""
    for gate in range(len(gates)):
        first, last = np.uintp(gates[gate, 1]), np.uintp(gates[gate, 2])
        total = load(memory, ONE)
        for branch in range(first, last):
            logit = _linear(memory, branches[branch, 1], forcing, t, terms)
            odds = math.exp(min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT))
            store(memory, branches[branch, 0], odds)
            total = total + odds
        share = load(memory, gates[gate, 0]) / total
        for branch in range(first, last):
            store(memory, branches[branch, 0], share * load(memory, branches[branch, 0]))
        store(memory, branches[last, 0], share)


@step
def share_stores(memory: Array, experts: Array) -> None:
    """Give every expert the gate-weighted mean of each store."""
    for i in range(experts[0, STORE_COUNT]):
        blend = 0 * load(memory, ONE)
        for k in range(len(experts)):
            blend = blend + load(memory, experts[k, ROW] + WEIGHT) * load(memory, experts[k, STORES] + i)
        for k in range(len(experts)):
            store(memory, experts[k, STORES] + i, blend)


@step
def place_errors(memory: Array, model: Mixture, forcing: Array, t: int) -> None:
    """Set the centre and spread of each expert's error distribution, on the transformed scale."""
    terms = model.sigma_terms
    for k in range(len(model.experts)):
        row = model.experts[k, ROW]
        transformed = box_cox(load(memory, row + FLOW), model.power, model.offset)
        store(memory, row + LOCATION, transformed - load(memory, row + LOSS))
        if terms[1] > terms[0] or terms[3] > terms[2]:
            free = _linear(memory, model.experts[k, SIGMA], forcing, t, terms)
            log_sigma = min(max(free, model.sigma_limits[0]), model.sigma_limits[1])
            store(memory, row + LOG_SIGMA, log_sigma)
            store(memory, row + PRECISION, math.exp(-log_sigma))


@step
def _expert_density(memory: Array, row: int, target: float, censored: bool) -> Real:
    error = (target - load(memory, row + LOCATION)) * load(memory, row + PRECISION)
    return log_normal_cdf(error) if censored else -0.5 * error * error - load(memory, row + LOG_SIGMA)


@step
def log_density(memory: Array, experts: Array, target: float, censored: bool) -> Real:
    """The log of the weighted sum of the experts' densities, but for a constant. This sums the allocations out."""
    top = _expert_density(memory, experts[0, ROW], target, censored)
    if len(experts) == 1:
        return top
    total = load(memory, experts[0, ROW] + WEIGHT)
    for k in range(1, len(experts)):
        density = _expert_density(memory, experts[k, ROW], target, censored)
        weight, ratio = load(memory, experts[k, ROW] + WEIGHT), math.exp(-abs(density - top))
        total = where(density > top, total * ratio + weight, total + weight * ratio)
        top = max(top, density)
    return top + math.log(total)
