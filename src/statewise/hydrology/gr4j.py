"""GR4J, and GR4H on shorter steps. Depths are in mm per step."""

import math

from statewise.hydrology.lanes import Real, step, where

ROUTED_SHARE = 0.9
"""The share of effective rain that passes through the routing store."""


def _hourliness(step_days: float) -> float:
    """0 for a daily step and 1 for an hourly one, on a log scale."""
    return math.log(step_days) / math.log(1 / 24)


def percolation_constant(step_days: float) -> float:
    """9/4 for a day and 21/4 for an hour. Other steps follow the power law through those two."""
    return 9 / 4 * (21 / 9) ** _hourliness(step_days)


def hydrograph_exponent(step_days: float) -> float:
    """2.5 for a day or more, 1.25 for an hour or less, and a power law between."""
    return 2.5 * 0.5 ** min(max(_hourliness(step_days), 0.0), 1.0)


@step
def _drained_share(level: Real) -> Real:
    """1 - (1 + level^4)^(-1/4), arranged so that no digits cancel when the level is low."""
    fourth = (level * level) * (level * level)
    half = math.sqrt(1 + fourth)
    quarter = math.sqrt(half)
    return min(fourth / (quarter * (quarter + 1) * (half + 1)), 1.0)


@step
def production(store: Real, rain: Real, pet: Real, capacity: Real, percolation: Real) -> tuple[Real, Real]:
    """Advance the soil store by one step, and return it with the effective rain."""
    net, per_capacity = rain - pet, 1 / capacity
    held = min(store, capacity)  # a store shared with a larger expert can arrive overfull
    # Wetting and drying are one formula, measured from the empty and from the full store.
    level = held * per_capacity - where(net > 0, 0.0, 1.0)
    demand = math.tanh(net * per_capacity)
    gain = capacity * demand * (1 - level * level) / (1 + level * demand)
    wetted = max(held + gain, 0.0)
    leak = wetted * _drained_share(wetted * per_capacity * (1 / percolation))
    return wetted - leak, leak + max(net - gain, 0.0) + (store - held)


@step
def routing(store: Real, routed: Real, direct: Real, exchange: Real, capacity: Real) -> tuple[Real, Real, Real]:
    """Advance the routing store, given what the two unit hydrographs deliver.

    Returns the store, the flow, and the water actually gained from outside the catchment.
    """
    per_capacity = 1 / capacity
    level = store * per_capacity
    offered = exchange * level * level * level * math.sqrt(level)
    filled = max(store + routed + offered, 0.0)
    released = filled * _drained_share(filled * per_capacity)
    bypass = max(direct + offered, 0.0)
    return filled - released, released + bypass, (filled - store - routed) + (bypass - direct)


@step
def routed_curve(time: float, base: float, exponent: float) -> float:
    """The share of a pulse that the first unit hydrograph has delivered by `time`. It ends at `base`."""
    return min(time / base, 1.0) ** exponent


@step
def direct_curve(time: float, base: float, exponent: float) -> float:
    """As `routed_curve`, for the second unit hydrograph, which ends at twice `base`."""
    if time <= base:
        return 0.5 * (time / base) ** exponent
    return 1 - 0.5 * max(2 - time / base, 0.0) ** exponent
