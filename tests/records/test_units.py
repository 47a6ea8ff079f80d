import pytest

from statewise.records.units import split_unit


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        ("Q (m³/s)", "m3/s"),
        ("Q [m^3 s^-1]", "m3/s"),
        ("flow_m3s", "m3/s"),
        ("flow_cumecs", "m3/s"),
        ("Discharge[ls-1]", "l/s"),
        ("Discharge, cubic feet per second (Mean)", "ft3/s"),
        ("flow_ML_per_day", "ML/day"),
        ("pr (kg m-2 s-1)", "mm/s"),
        ("rain (mm/15min)", "mm/15min"),
        ("rain_in", "in"),
        ("Temp, °F (LGR S/N: 1)", "degF"),
        ("flow (gal/min)", "gal/min"),
        ("flow_in", None),
        ("temp_min", None),
        ("flow (observed)", None),
    ],
)
def test_the_unit_in_a_heading(heading, unit):
    assert split_unit(heading)[1] == unit
