import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statewise import StatewiseError
from statewise.records.arithmetic import columns_in, evaluate


def test_names_with_spaces_are_quoted():
    columns = {"north gauge": np.array([1.0, np.nan]), "b": np.array([3.0, 1.0])}
    np.testing.assert_array_equal(evaluate("(`north gauge` + 'b') / -2 ** 2", columns), [-1, np.nan])


@pytest.mark.parametrize("text", ["open('x')", "a.real", "a[0]", "a if b else c", "a" + "+a" * 500, "(" * 999, "1"])
def test_anything_but_arithmetic_on_columns_is_refused(text):
    with pytest.raises(StatewiseError):
        columns_in(text)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"ab+-*/()'`.,09 \\\0é[", "**", "1e999"]), max_size=9).map("".join))
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_any_text_gives_values_or_our_own_error(text):
    try:
        names = columns_in(text)
    except StatewiseError:
        return
    assert evaluate(text, dict.fromkeys(names, np.ones(3))).shape == (3,)
