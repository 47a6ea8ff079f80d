import warnings

import numpy as np
import pandas as pd
import pytest

from statewise import StatewiseError, StatewiseWarning
from statewise.records import check_balance, check_values, numeric


def test_integers_booleans_and_nullable_columns_are_numbers():
    frame = pd.DataFrame({"a": [1, 2], "b": [True, False], "c": pd.array([1, None], dtype="Int64"), "d": ["1.5", None]})
    np.testing.assert_array_equal(list(numeric(frame, "abcd").values()), [[1, 2], [1, 0], [1, np.nan], [1.5, np.nan]])


@pytest.mark.parametrize(
    ("name", "message"), [("flwo", "Did you mean 'flow'"), ("flow", "'high' in row 1"), ("rain", "infinite in row 0")]
)
def test_what_is_not_a_number_is_named(name, message):
    with pytest.raises(StatewiseError, match=message):
        numeric(pd.DataFrame({"flow": [1, "high"], "rain": [np.inf, 0]}), [name])


@pytest.mark.parametrize(
    ("name", "code"), [("flow", -999), ("rain", 9999), ("temp", -99), ("pet", -99.9), ("rain", -1)]
)
def test_codes_are_refused_by_date(river, name, code):
    river.loc["2001-03-02", name] = code
    with pytest.raises(StatewiseError, match=f"{name} is {code} on 2001-03-02.*--missing {code}"):
        check_values(river, nonnegative=["rain", "flow"], others=["pet", "temp"])


def test_data_that_resembles_a_code_is_kept():
    frame = pd.DataFrame({"y": [-120, -99, 40, 999, 800], "pet": [-0.1, 0, 1, 2, 3]})
    assert check_values(frame, others=["y", "pet"]) is None


@pytest.mark.parametrize(
    ("name", "factor", "cause"),
    [("rain", 1e-3, "metres"), ("rain", 1 / 25.4, "inches"), ("flow", 35.3, "ft³/s"), ("flow", 1e-3, "too small")],
)
def test_unit_mistakes_are_refused_with_a_cause_and_an_override(river, name, factor, cause):
    river[name] *= factor
    with pytest.raises(StatewiseError, match=f"impossible water balance.*{cause}.*--ignore-balance"):
        check_balance(river)
    with pytest.warns(StatewiseWarning, match="impossible"):
        check_balance(river, override=True)


@pytest.mark.parametrize(("name", "factor"), [("flow", 3), ("pet", 10), ("pet", 0.01)])
def test_lesser_oddities_only_warn(river, name, factor):
    river[name] *= factor
    with pytest.warns(StatewiseWarning, match="odd water balance"):
        check_balance(river)


def test_a_thaw_and_a_dry_river_are_not_refused(river):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_balance(river)
        check_balance(river.iloc[:25].assign(rain=0.0, flow=9.0))
    with pytest.warns(StatewiseWarning, match="ephemeral"):
        check_balance(river.assign(pet=4.0, flow=np.where(river["rain"] > 30, 0.01, 0)))
