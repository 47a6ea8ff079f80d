"""The Australian Water Balance Model. Depths are in mm per step, and a drain is one minus a recession constant."""

from statewise.hydrology.lanes import Real, step


@step
def bucket(soil: Real, rain: Real, pet: Real, capacity: Real) -> tuple[Real, Real]:
    """Advance a surface store by one step, and return it with its overflow."""
    wet = max(soil + (rain - pet), 0.0)
    kept = min(wet, capacity)
    return kept, wet - kept


@step
def reservoir(store: Real, inflow: Real, drain: Real) -> tuple[Real, Real]:
    """Advance a linear store by one step, and return it with its outflow."""
    filled = max(store + inflow, 1e-20)  # a store that decayed into subnormal numbers would be slow
    outflow = drain * filled
    return filled - outflow, outflow


@step
def awbm(
    soil: Real, base: Real, rain: Real, pet: Real, capacity: Real, drain: Real, baseflow_index: Real
) -> tuple[Real, Real, Real]:
    """Advance the three-parameter model's two stores by one step, and return them with the flow."""
    soil, excess = bucket(soil, rain, pet, capacity)
    recharge = baseflow_index * excess
    base, baseflow = reservoir(base, recharge, drain)
    return soil, base, excess - recharge + baseflow


@step
def full_awbm(
    stores: tuple[Real, ...], rain: Real, pet: Real, parameters: tuple[Real, ...]
) -> tuple[tuple[Real, ...], Real]:
    """Advance three surface stores, the base store and the surface routing store, and return them with the flow.

    The parameters are C1, C2, C3, A1, A2, BFI, 1 - Kb and 1 - Ks.
    """
    small, middle, large, area_small, area_middle, baseflow_index, base_drain, surface_drain = parameters
    first, from_first = bucket(stores[0], rain, pet, small)
    second, from_second = bucket(stores[1], rain, pet, middle)
    third, from_third = bucket(stores[2], rain, pet, large)
    excess = area_small * from_first + area_middle * from_second + (1 - area_small - area_middle) * from_third
    base, baseflow = reservoir(stores[3], baseflow_index * excess, base_drain)
    surface, quickflow = reservoir(stores[4], (1 - baseflow_index) * excess, surface_drain)
    return (first, second, third, base, surface), baseflow + quickflow
