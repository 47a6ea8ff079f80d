import numpy as np
import pandas as pd
import pytest

from statewise.evaluation import training
from statewise.exceptions import StatewiseError, StatewiseWarning

DATA = pd.DataFrame({"rain": np.arange(2000.0) % 7, "flow": 1.0}, pd.date_range("2001", periods=2000))


@pytest.mark.parametrize(("days", "settling"), [(1, 5), (150, 365)])
def test_a_gap_in_the_forcing_and_a_time_after_it_are_left_out(days, settling):
    data = DATA.drop(DATA.index[400 : 400 + days])
    with pytest.warns(StatewiseWarning, match=f"rain at {days} steps"):
        records = training(data, "flow", ["rain"])
    (rows,), (target,) = records.records, records.targets
    np.testing.assert_array_equal(np.flatnonzero(rows.gap), 400 + np.arange(days + settling))
    np.testing.assert_array_equal(np.isnan(target), rows.gap | (np.arange(2000) < 365))
    np.testing.assert_allclose(rows.columns["rain"][400 : 400 + days], 3, atol=0.3)


@pytest.mark.parametrize(("rows", "warmup", "steps"), [(2000, None, 365), (25, None, 5), (99, 0, 0), (99, "7D", 7)])
def test_warm_up_scales_to_the_record_unless_it_is_given(rows, warmup, steps):
    assert training(DATA[:rows], "flow", ["rain"], warmup=warmup).signature.warmup == steps


@pytest.mark.parametrize(
    ("data", "warmup", "message"),
    [
        (DATA, 2000, "Shorten it"),
        (DATA, -1, "cannot be negative"),
        (DATA, "a year", "duration"),
        (DATA.assign(flow=np.nan), 0, "no observation"),
        (DATA.assign(flow=DATA["flow"].mask(DATA.index == "2001-03-02", -999)), 0, "2001-03-02.*--missing -999"),
        ([DATA, DATA[::2]], 0, "different time steps"),
    ],
)
def test_unusable_records_are_named(data, warmup, message):
    with pytest.raises(StatewiseError, match=message):
        training(data, "flow", ["rain"], warmup=warmup)
