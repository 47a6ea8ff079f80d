import numpy as np
import pandas as pd
import pytest

from statewise import StatewiseError
from statewise.records import with_pet


def weather(start, periods, freq, temp=15.0):
    return pd.DataFrame({"temp": temp}, index=pd.date_range(start, periods=periods, freq=freq))


def test_against_the_worked_example_of_fao_56():
    # Example 8: 32.2 MJ/m² on 3 September at 20°S.
    assert with_pet(weather("2001-09-03", 3, "D"), -20)["pet"].iloc[0] == pytest.approx(32.2 / 2.45 * 0.2, rel=2e-3)


def test_hours_add_up_to_their_day_and_nights_are_dry():
    hourly = with_pet(weather("2001-06-01", 72, "h"), 52)["pet"]
    np.testing.assert_allclose(hourly.resample("D").sum(), with_pet(weather("2001-06-01", 3, "D"), 52)["pet"])
    assert hourly.iloc[0] == 0


def test_none_in_deep_cold_or_polar_night():
    assert not with_pet(weather("2001-06-01", 3, "D", temp=-6.0), 45)["pet"].any()
    assert not with_pet(weather("2001-12-20", 3, "D"), 80)["pet"].any()


def test_dates_are_needed():
    with pytest.raises(StatewiseError, match="dates"):
        with_pet(pd.DataFrame({"temp": [1.0, 2.0]}), 45)
