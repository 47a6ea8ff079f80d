"""The part of a step that turns rain into each expert's flow."""

import math
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from statewise.compute import Array
from statewise.hme.memory import (
    AWBM,
    BANDS,
    DEMAND,
    FLOW,
    FULL_AWBM,
    GR4J,
    KIND,
    OWN,
    PET,
    ROW,
    SERIES,
    SNOW_PARAMETERS,
    SNOW_STORES,
    SNOWPACK,
    SOURCE,
    WATER,
)
from statewise.hydrology import gr4j
from statewise.hydrology.awbm import awbm, full_awbm
from statewise.hydrology.lanes import Real, load, load_rows, step, store
from statewise.hydrology.snow import snow

_TAPS, _QUEUES = 6, 7  # GR4J's rows after four parameters and two stores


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
def melt(memory: Array, rain: float, temp: float, cover: float) -> None:
    """Run CemaNeige on bands of equal area, evenly spread in temperature, and leave what they yield in WATER."""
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
def run_experts(memory: Array, experts: Array, forcing: Array, t: int, percolation: float) -> None:
    """Advance every expert by one step, and leave its flow in its FLOW row."""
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
def start_gr4j(memory: Array, own: int, lane: int, exponent: float) -> None:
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
