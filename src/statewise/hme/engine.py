"""The kernels that start a mixture, run it over a record, and give its likelihood."""

import math
from typing import Any

import numpy as np

from statewise.compute import Array, kernel
from statewise.hme.memory import (
    DRAIN,
    DURATION,
    GR4J,
    KIND,
    LOG_SIGMA,
    LOGARITHM,
    OWN,
    PRECISION,
    RAIN,
    RATE,
    RETENTION,
    ROW,
    SIGMA,
    TARGET,
    TEMP,
    WATER,
    Mixture,
    lane_kernel,
)
from statewise.hme.mixing import describe, log_density, place_errors, share_stores, weigh
from statewise.hme.priors import constrain
from statewise.hme.runoff import melt, run_experts, start_gr4j
from statewise.hydrology.lanes import load, step, store

_LINE = 64  # bytes


@lane_kernel
def advance(
    model: Mixture, memory: Array, forcing: Array, block: int, sums: Array, watched: Array, trace: Array
) -> None:
    """Run over the forcing, changing `memory`.

    The log densities of each `block` of steps are added to a row of `sums`. At every step, the `watched` rows of
    memory are copied to `trace`.
    """
    gate_always = len(watched) > 0 or model.shared or len(model.features) > 0
    for first in range(0, len(forcing), block):
        for t in range(first, min(first + block, len(forcing))):
            at: Any = np.uintp(t)  # unsigned, so that indexing need not allow for negatives
            target = forcing[at, TARGET]
            scored = not math.isnan(target)
            if model.snow_cover > 0:
                melt(memory, forcing[at, RAIN], forcing[at, TEMP], model.snow_cover)
            else:
                store(memory, WATER, forcing[at, RAIN])
            run_experts(memory, model.experts, forcing, at, model.percolation)
            if len(model.features) or len(watched):
                describe(memory, model.experts, model.features, model.days, model.mean_flow)
            if scored or gate_always:
                weigh(memory, model.gates, model.branches, forcing, at, model.gate_terms)
            if model.shared:
                share_stores(memory, model.experts)
            if scored or len(watched):
                place_errors(memory, model, forcing, at)
            if scored:
                density = log_density(memory, model.experts, target, model.censored and target <= 0)
                store(sums, first // block, load(sums, first // block) + density)
            for j in range(len(watched)):
                store(trace, t * len(watched) + j, load(memory, watched[j]))


@step
def _convert(value: float, conversion: int, days: float) -> float:
    if conversion == LOGARITHM:
        return math.log(value)
    if conversion in (RETENTION, DRAIN):
        return value**days if conversion == RETENTION else 1 - value**days
    return value * days if conversion == RATE else value / days if conversion == DURATION else value


@lane_kernel
def begin(model: Mixture, values: Array, memory: Array) -> None:
    """Write memory as it is before a record, with a parameter set in each column. Spare columns repeat the last."""
    for row in range(len(memory)):
        store(memory, row, model.template[row])
    for lane in range(memory.shape[1]):
        for i in range(len(model.places)):
            value = values[min(lane, len(values) - 1), i]
            memory[model.places[i, 0], lane] = _convert(value, model.places[i, 1], model.days)
        for k in range(len(model.experts)):
            row = model.experts[k, ROW]
            memory[row + LOG_SIGMA, lane] = memory[model.experts[k, SIGMA], lane]
            memory[row + PRECISION, lane] = math.exp(-memory[row + LOG_SIGMA, lane])
            if model.experts[k, KIND] == GR4J:
                start_gr4j(memory, row + OWN, lane, model.hydrograph_exponent)


@kernel
def evaluate(
    model: Mixture, points: Array, forcing: Array, edges: Array, block: int, sums: Array
) -> tuple[Array, Array]:
    """The log likelihood, but for a constant, and the log prior, at each point.

    Separate records lie between `edges`, each a whole number of blocks long. `sums` starts at zero, and receives the
    log likelihood as group of lanes by block by lane.
    """
    values, log_prior = constrain(model.priors, points)
    width = sums.shape[2]
    size, totals = len(model.template) * width, np.zeros(len(sums) * width)
    space = np.empty(size + _LINE, sums.dtype)
    skip = -np.int64(space.ctypes.data) % _LINE // space.itemsize  # a row that straddles cache lines loads slowly
    memory = space[skip : skip + size].reshape(-1, width)
    unwatched = np.empty(0, np.int64)
    for group in range(len(sums)):
        for record in range(len(edges) - 1):
            first, end = edges[record], edges[record + 1]
            begin(model, values[group * width :], memory)
            advance(model, memory, forcing[first:end], block, sums[group, first // block :], unwatched, memory)
        for row in range(sums.shape[1]):
            for lane in range(width):
                totals[group * width + lane] += sums[group, row, lane]
    return totals[: len(points)], log_prior
