import warnings
from contextlib import suppress

import pandas as pd
import pytest
from esdp.laws import curved, simulate
from hypothesis import given, settings
from hypothesis import strategies as st

import statewise as sw
from statewise.esdp.formula import parse_formula

DATA = simulate(curved, 66).set_axis(pd.date_range("2020", periods=60))
WORDS = [
    "y",
    "u",
    "f(",
    "sum(",
    "ema(",
    "log(",
    "season(",
    "[t-1]",
    "[t",
    "`",
    '"7D"',
    "1",
    "1e999",
    "0x",
    "lambda",
    "µ",
]
SOUP = st.lists(st.sampled_from([*WORDS, *"()[]+-*/^,.=~#'\\\n\0 "]), max_size=14).map("".join)
SERIES = st.recursive(
    st.sampled_from(["u", "s1", "y[t-1]", "0", "2.5", "1e200", "season()", "daytime(6)", "time()"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner),
        st.builds("{}({})".format, st.sampled_from(["-", "log", "sqrt", "exp", "abs"]), inner),
        st.builds("({})[t-{}]".format, inner, st.sampled_from([0, 2, 100])),
        st.builds(
            "{}({}, {})".format, st.sampled_from(["sum", "max", "ema", "drain"]), inner, st.sampled_from([1, 3, '"2D"'])
        ),
        st.builds("{}({}, {}, 50)".format, st.sampled_from(["soil", "liquid"]), inner, inner),
    ),
    max_leaves=4,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(st.one_of(st.text(), SOUP, SOUP.map("y ~ {}".format), st.text().map("y ~ {}".format)))
def test_any_text_parses_or_gets_our_own_error(text):
    with suppress(sw.StatewiseError):
        formula = parse_formula(text)
        assert parse_formula(str(formula)) == formula


@seeded
@given(SERIES, SERIES)
def test_any_valid_formula_prints_as_it_parses_and_runs_or_gets_our_own_error(state, regressor):
    with suppress(sw.StatewiseError), warnings.catch_warnings(action="error", category=RuntimeWarning):
        model = sw.ESDP(f"y ~ f({state}) * ({regressor}) + u[t-1]")
        assert parse_formula(str(model.parsed)) == model.parsed
        assert model.fit(DATA).simulate(DATA).notna().all(axis=None)


def test_there_is_a_baseline_only_if_the_formula_says_so():
    assert parse_formula("y ~ u").structure == {"u": ()}
    assert parse_formula("y[t] ~ u[t-2] * f(s) + f(s, v)").structure == {"u[t-2]": ("s",), "1": ("s", "v")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = u", "looks like"),
        ("log(y) ~ u", "transform='log'"),
        ("y ~ u - v", r"join terms with \+"),
        ("y ~ u + f(s) * u", "twice"),
        ("y ~ f(a, b, c, d) * u", "up to 3 states"),
        ("y ~ f(a) * f(b) * u", "one parameter"),
        ("y ~ u + 2", "baseline"),
        ("y ~ f(mean(y, 7)) * u", "leak"),
        ("y ~ y", "leak"),
        ("y ~ u[t+1]", "look ahead"),
        ("y ~ " + " + ".join(f"u[t-{lag}]" for lag in range(201)), "at most 200 terms"),
        ("y ~ " + " * ".join("u" * 2000), "deep"),
        ("y ~ f(" + "-" * 100 + "s) * u", "deep"),
        ("y ~ " + "(" * 4000 + "u" + ")" * 4000, "brackets"),
    ],
    ids=lambda value: value[:24],
)
def test_slips_and_limits_are_named(text, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.ESDP(text)
