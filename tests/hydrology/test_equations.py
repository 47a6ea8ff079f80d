import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statewise.hydrology import gr4j
from statewise.hydrology.awbm import awbm, full_awbm
from statewise.hydrology.snow import cover_threshold, snow

weather = st.lists(st.tuples(st.floats(0, 300), st.floats(0, 12)), min_size=1, max_size=40)
share = st.floats(0, 1)
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def run_gr4j(forcing, x1, x2, x3, x4):
    """The flows, and the water that the balance leaves unexplained."""
    times = range(int(2 * x4) + 2)
    first, second = (np.diff([curve(t, x4, 2.5) for t in times]) for curve in (gr4j.routed_curve, gr4j.direct_curve))
    soil, store, queues, flows = 0.3 * x1, 0.5 * x3, np.zeros((2, len(first) + 1)), []
    water = soil + store
    for rain, pet in forcing:
        level, demand = soil / x1, np.tanh(max(pet - rain, 0) / x1)
        evaporated = min(rain, pet) + soil * (2 - level) * demand / (1 + (1 - level) * demand)
        soil, effective = gr4j.production(soil, rain, pet, x1, 9 / 4)
        queues[:, :-1] = queues[:, 1:] + effective * np.array([0.9 * first, 0.1 * second])
        store, flow, gained = gr4j.routing(store, *queues[:, 0], x2, x3)
        flows.append(flow)
        water += rain - evaporated + gained - flow
    return np.array(flows), water - soil - store - queues[:, 1:].sum()


def test_awbm_matches_the_worked_example():
    soil, base, flows = 0.0, 0.0, []
    for rain, pet in zip([20, 0, 5, 0], [2, 3, 1, 4], strict=True):
        soil, base, flow = awbm(soil, base, rain, pet, 10, 1 - 0.9, 0.4)
        flows.append(flow)
    assert flows == pytest.approx([5.12, 0.288, 0.8992, 0.26928], abs=1e-12)


def test_gr4j_matches_the_worked_example():
    flows, _ = run_gr4j(zip([30, 0, 10, 0, 0, 50], [2, 3, 1, 4, 3, 1], strict=True), 350, -0.5, 90, 1.7)
    assert flows == pytest.approx([0.730899, 0.975351, 0.857207, 0.827555, 0.730281, 0.935007], abs=1e-6)


def test_full_awbm_matches_a_step_by_hand():
    stores, flow = full_awbm((0.0,) * 5, 102, 2, (7, 70, 150, 0.134, 0.433, 0.35, 0.05, 0.65))
    excess = 0.134 * 93 + 0.433 * 30
    assert stores[:3] == (7, 70, 100)
    assert flow == pytest.approx(excess * (0.35 * 0.05 + 0.65 * 0.65))


def test_snow_matches_two_steps_by_hand():
    assert snow(0.0, 0.0, 40, -5, 0.25, 3, 100) == (40, -3.75, 0)
    pack, thermal, liquid = snow(40, -3.75, 8, 2, 0.25, 3, 100)
    melt = (0.9 * 0.42 + 0.1) * 6
    assert (pack, thermal, liquid) == pytest.approx((42 - melt, 0, 6 + melt))


def test_cover_threshold_is_nine_tenths_of_the_annual_snowfall():
    assert cover_threshold(np.full(48, 0.1), np.full(48, 1.0), 1 / 24) == pytest.approx(0.9 * 1.2 * 365.25)
    assert cover_threshold(np.ones(9), np.full(9, 10.0), 1) == 0


@quick
@given(weather, st.floats(0, 1500), share, share)
def test_awbm_keeps_its_water(forcing, capacity, drain, index):
    soil = base = water = 0.0
    for rain, pet in forcing:
        water += rain - min(pet, soil + rain)
        soil, base, flow = awbm(soil, base, rain, pet, capacity, drain, index)
        water -= flow
        assert flow >= 0
    assert water == pytest.approx(soil + base, abs=1e-9)


@quick
@given(weather, st.floats(0, 0.5), st.floats(0, 0.5), share, share, share)
def test_full_awbm_keeps_its_water(forcing, small, middle, index, base_drain, surface_drain):
    stores, water, areas = (0.0,) * 5, 0.0, np.array([small, middle, 1 - small - middle, 1, 1])
    for rain, pet in forcing:
        water += rain - areas[:3] @ np.minimum(pet, np.add(stores[:3], rain))
        stores, flow = full_awbm(stores, rain, pet, (7, 70, 150, small, middle, index, base_drain, surface_drain))
        water -= flow
    assert water == pytest.approx(areas @ stores, abs=1e-9)


@quick
@given(weather, st.floats(10, 5000), st.floats(-30, 30), st.floats(1, 3000), st.floats(0.5, 15))
def test_gr4j_keeps_its_water(forcing, x1, x2, x3, x4):
    flows, unexplained = run_gr4j(forcing, x1, x2, x3, x4)
    assert abs(unexplained) < 1e-9
    assert (flows >= 0).all()


def test_gr4j_keeps_its_water_when_the_exchange_empties_the_store():
    flows, unexplained = run_gr4j([(200, 0)] + [(0, 4)] * 1000, 350, -10, 5, 1.7)
    assert abs(unexplained) < 1e-9
    assert np.isfinite(flows).all() and (flows >= 0).all()


@quick
@given(st.lists(st.tuples(st.floats(0, 100), st.floats(-20, 20)), max_size=40), share, st.floats(0, 20), share)
def test_snow_keeps_its_water(forcing, inertia, melt_rate, cover):
    pack = thermal = water = 0.0
    for rain, temp in forcing:
        pack, thermal, liquid = snow(pack, thermal, rain, temp, inertia, melt_rate, 500 * cover)
        water += rain - liquid
        assert pack >= 0 and liquid >= 0
    assert water == pytest.approx(pack, abs=1e-9)


@pytest.mark.parametrize("x4", [1, 2, 3])
def test_gr4j_is_continuous_in_x4_at_whole_numbers(x4):
    forcing = [(60, 1), (0, 3), (20, 1), (0, 2), (0, 2), (0, 2), (0, 2)]
    below, above = (run_gr4j(forcing, 100, 0, 50, x4 + change)[0] for change in (-1e-9, 1e-9))
    assert below == pytest.approx(above, abs=1e-6)


def test_hourly_steps_take_the_constants_of_gr4h():
    assert (gr4j.percolation_constant(1), gr4j.hydrograph_exponent(1)) == (9 / 4, 2.5)
    assert (gr4j.percolation_constant(1 / 24), gr4j.hydrograph_exponent(1 / 24)) == pytest.approx((21 / 4, 1.25))
