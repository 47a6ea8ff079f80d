"""The kernel that runs a mixture. The mixture is data to it, so it is compiled once and kept on disk.

All that varies lives in the rows of one `memory` array. With float32 memory, each column is another parameter set and
all advance together in SIMD lanes. With one column of float64, the same code runs one set in full precision.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from statewise.compute import Array, Function, kernel
from statewise.hme.distributions import box_cox, log_normal_cdf
from statewise.hme.priors import constrain
from statewise.hydrology import gr4j
from statewise.hydrology.awbm import awbm, full_awbm
from statewise.hydrology.lanes import Real, load, load_rows, step, store, where
from statewise.hydrology.snow import snow

# Columns of the forcing. Features of the predictors and the flows of fitted experts follow.
RAIN, PET, TEMP, TARGET, FORCING_COLUMNS = range(5)

# The first rows of memory: what experts are fed, the modelled predictors, and the snowpack.
WATER, DEMAND, ONE, RECENT_FLOW = range(4)
BASE_STORAGE, SOIL_MOISTURE, SIMULATED_FLOW, FLOW_RISE, SNOWPACK, WATER_INPUT = range(4, 10)
SNOW_PARAMETERS, SNOW_STORES, BANDS = 10, 16, 5
SHARED_ROWS = SNOW_STORES + 2 * BANDS

# The rows of one expert. Its parameters start at OWN, and its stores follow them.
FLOW, WEIGHT, LOCATION, LOG_SIGMA, PRECISION, LOSS, OWN = range(7)

# Columns of `Mixture.experts`. SOURCE is a column of the forcing, or the address of a user's compiled step.
KIND, ROW, SOURCE, STORES, STORE_COUNT, SOIL, CAPACITY, BASE, SIGMA = range(9)
AWBM, FULL_AWBM, GR4J, SERIES, CUSTOM = range(5)

# How a parameter, stated per day, becomes what a step needs.
AS_IS, LOGARITHM, RATE, RETENTION, DRAIN, DURATION = range(6)

_TAPS, _QUEUES = 6, 7  # GR4J's rows after four parameters and two stores
_LARGEST_LOGIT = 25.0


class Mixture(NamedTuple):
    """A model as the kernel reads it."""

    priors: Array
    places: Array
    """For each parameter, its row of memory and its conversion."""
    template: Array
    """Each row of memory before the parameters are written."""
    experts: Array
    gates: Array
    """From the root down: the row of the gate's own weight, its first branch, and its last."""
    branches: Array
    """The row of each branch's weight, and of its first coefficient."""
    features: Array
    """Features of modelled predictors: source row, own row, lower and upper limits, centre, scale, and power."""
    gate_terms: tuple[int, int, int, int]
    """The columns of the forcing, then the rows of memory, that a gate's coefficients multiply: two ranges."""
    sigma_terms: tuple[int, int, int, int]
    sigma_limits: tuple[float, float]
    """Of log sigma."""
    days: float
    percolation: float
    hydrograph_exponent: float
    snow_cover: float
    """Zero where there is no snow."""
    mean_flow: float
    power: float
    offset: float
    censored: bool
    shared: bool


def lane_kernel(function: Function) -> Function:
    """As `kernel`, for a function that allocates nothing: counting references would cost more than its arithmetic."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)


@intrinsic
def _call(typing: Any, address: Any, memory: Any, row: Any) -> Any:
    """Call a C function with the start of memory and a row. By address, it leaves this kernel cacheable."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(memory)(context, builder, values[1]).data
        function = ir.FunctionType(ir.VoidType(), [start.type, values[2].type])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), [start, values[2]])
        return context.get_dummy_value()

    return numba.types.none(address, memory, row), emit


@step
def _melt(memory: Array, rain: float, temp: float, cover: float) -> None:
    inertia, melt_rate, shift, spread = load_rows(memory, SNOW_PARAMETERS, 4)
    water = held = 0 * shift
    for band in range(BANDS):
        row = SNOW_STORES + 2 * band
        local = temp + shift + spread * (2 * band / (BANDS - 1) - 1)
        pack, thermal, liquid = snow(load(memory, row), load(memory, row + 1), rain, local, inertia, melt_rate, cover)
        store(memory, row, max(pack, 1e-12))  # a pack that melted into subnormal numbers would be slow
        store(memory, row + 1, thermal)
        water, held = water + liquid, held + pack
    store(memory, WATER, water * (1 / BANDS))
    store(memory, SNOWPACK, held * (1 / BANDS))


@step
def _delay(memory: Array, row: int, taps: int, inflow: Real) -> Real:
    """Pass water through a unit hydrograph, whose ordinates and queue alternate in every fourth row."""
    for at in range(row, row + 4 * taps, 4):
        store(memory, at + 1, load(memory, at + 5) + load(memory, at) * inflow)
    return load(memory, row + 1)


@step
def _gr4j(memory: Array, own: int, rain: Real, pet: Real, percolation: float) -> Real:
    x1, x2, x3, _, soil, routing = load_rows(memory, own, 6)
    soil, effective = gr4j.production(soil, rain, pet, x1, percolation)
    taps = int(memory[own + _TAPS, 0])
    routed = _delay(memory, own + _QUEUES, (taps + 1) // 2, effective)
    direct = _delay(memory, own + _QUEUES + 2, taps, effective)
    routing, flow, _ = gr4j.routing(routing, routed, direct, x2, x3)
    store(memory, own + 4, soil)
    store(memory, own + 5, routing)
    return flow


@step
def _run_experts(memory: Array, experts: Array, forcing: Array, t: int, percolation: float) -> None:
    for k in range(len(experts)):
        kind, row = experts[k, KIND], experts[k, ROW]
        own, rain, pet = row + OWN, load(memory, WATER), forcing[t, PET]
        if kind == AWBM:
            capacity, drain, baseflow_index, soil, base = load_rows(memory, own, 5)
            soil, base, flow = awbm(soil, base, rain, pet, capacity, drain, baseflow_index)
            store(memory, own + 3, soil)
            store(memory, own + 4, base)
            store(memory, row + FLOW, flow)
        elif kind == GR4J:
            store(memory, row + FLOW, _gr4j(memory, own, rain, pet, percolation))
        elif kind == FULL_AWBM:
            stores, flow = full_awbm(load_rows(memory, own + 8, 5), rain, pet, load_rows(memory, own, 8))
            for i in range(5):
                store(memory, own + 8 + i, stores[i])
            store(memory, row + FLOW, flow)
        elif kind == SERIES:
            store(memory, row + FLOW, forcing[t, experts[k, SOURCE]])
        else:
            store(memory, DEMAND, pet)
            _call(experts[k, SOURCE], memory, row)


@step
def _describe(memory: Array, experts: Array, features: Array, days: float, mean_flow: float) -> None:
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
def _weigh(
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
def _share_stores(memory: Array, experts: Array) -> None:
    """Give every expert the gate-weighted mean of each store."""
    for i in range(experts[0, STORE_COUNT]):
        blend = 0 * load(memory, ONE)
        for k in range(len(experts)):
            blend = blend + load(memory, experts[k, ROW] + WEIGHT) * load(memory, experts[k, STORES] + i)
        for k in range(len(experts)):
            store(memory, experts[k, STORES] + i, blend)


@step
def _place_errors(memory: Array, model: Mixture, forcing: Array, t: int) -> None:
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
def _log_density(memory: Array, experts: Array, target: float, censored: bool) -> Real:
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
            at = np.uintp(t)  # unsigned, so that indexing need not allow for negatives
            target = forcing[at, TARGET]
            scored = not math.isnan(target)
            if model.snow_cover > 0:
                _melt(memory, forcing[at, RAIN], forcing[at, TEMP], model.snow_cover)
            else:
                store(memory, WATER, forcing[at, RAIN])
            _run_experts(memory, model.experts, forcing, at, model.percolation)
            if len(model.features) or len(watched):
                _describe(memory, model.experts, model.features, model.days, model.mean_flow)
            if scored or gate_always:
                _weigh(memory, model.gates, model.branches, forcing, at, model.gate_terms)
            if model.shared:
                _share_stores(memory, model.experts)
            if scored or len(watched):
                _place_errors(memory, model, forcing, at)
            if scored:
                density = _log_density(memory, model.experts, target, model.censored and target <= 0)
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


@step
def _start_gr4j(memory: Array, own: int, lane: int, exponent: float) -> None:
    """Fill the stores to their customary levels, and work out the unit hydrographs."""
    memory[own + 4, lane], memory[own + 5, lane] = 0.3 * memory[own, lane], 0.5 * memory[own + 2, lane]
    base = float(memory[own + 3, lane])
    taps = math.ceil(2 * base) if base > 0 else 1
    memory[own + _TAPS, 0] = max(memory[own + _TAPS, 0], taps)
    routed = direct = 0.0
    for tap in range(taps):
        routed_now, direct_now = gr4j.routed_curve(tap + 1, base, exponent), gr4j.direct_curve(tap + 1, base, exponent)
        memory[own + _QUEUES + 4 * tap, lane] = gr4j.ROUTED_SHARE * (routed_now - routed)
        memory[own + _QUEUES + 4 * tap + 2, lane] = (1 - gr4j.ROUTED_SHARE) * (direct_now - direct)
        routed, direct = routed_now, direct_now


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
                _start_gr4j(memory, row + OWN, lane, model.hydrograph_exponent)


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
    memory, totals = np.empty((len(model.template), width), sums.dtype), np.zeros(len(sums) * width)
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
