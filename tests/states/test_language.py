from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from statewise.exceptions import StatewiseError
from statewise.states import Program, definitions, parse

STEPS = np.arange(600)
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "rain": RNG.exponential(8, len(STEPS)) * (RNG.random(len(STEPS)) < 0.3),
        "pet": 2 - np.cos(STEPS / 58),
        "temp": 4 - 10 * np.cos(STEPS / 58) + RNG.normal(size=len(STEPS)),
    },
    pd.date_range("2001", periods=len(STEPS)),
)
RAIN, PET, TEMP = (DATA[name] for name in DATA)
PEERS = {
    "rain[t-2]": RAIN.shift(2, fill_value=0),
    "-(rain - 2 * temp) / pet ** 1.5": -(RAIN - 2 * TEMP) / PET**1.5,
    "log(pet) + log1p(rain) * sqrt(abs(temp))": np.log(PET) + np.log1p(RAIN) * np.sqrt(abs(TEMP)),
    "exp(-pet) + tanh(temp) * sin(rain) - cos(pet)": np.exp(-PET) + np.tanh(TEMP) * np.sin(RAIN) - np.cos(PET),
    "minimum(rain, 3) - maximum(temp, pet)": np.minimum(RAIN, 3) - np.maximum(TEMP, PET),
    "sum(rain, 7)": RAIN.rolling(7, min_periods=1).sum(),
    'mean(temp, "30D")': TEMP.rolling("30D").mean(),
    "mean(temp[t-3], 5)": TEMP.rolling(5, min_periods=1).mean().shift(3, fill_value=0),
    "min(temp, 9)[t-1]": TEMP.rolling(9, min_periods=1).min().shift(fill_value=0),
    "max(rain, length=4)": RAIN.rolling(4, min_periods=1).max(),
    "ema(temp, 10)": TEMP.ewm(alpha=1 - np.exp(-0.1)).mean(),
    'route(rain, "48h")': np.convolve(RAIN, (1 - np.exp(-0.5)) * np.exp(-0.5 * STEPS))[: len(STEPS)],
}
STORES = ["soil(rain, pet, 200)", "runoff(liquid(rain, temp, spread=2), pet, 200)", "drain(rain, 50)"]
STORES += ["snowpack(rain, temp)", "snowmelt(rain, temp)", "season(30)", "daytime()", "time()"]


def values(text, data=DATA, step="1D"):
    program = Program([parse(text)], pd.Timedelta(step) if step else None)
    return program.evaluate({name: data[name].to_numpy() for name in data}, data.index)[0][0]


@pytest.mark.parametrize("text", PEERS)
def test_values_match_pandas_and_numpy(text):
    np.testing.assert_allclose(values(text), PEERS[text], atol=1e-9)
    assert parse(str(parse(text))) == parse(text)


def test_every_expression_is_causal_and_can_be_carried_on():
    program = Program([parse(text) for text in [*PEERS, *STORES]], pd.Timedelta("1D"), outputs=["temp"])
    whole = program.evaluate({name: DATA[name].to_numpy() for name in DATA}, DATA.index)[0]
    memory = None
    for first, last in pairwise([0, 1, 2, 40, 600]):
        part = DATA[first:last]
        piece, memory = program.evaluate({name: part[name].to_numpy() for name in part}, part.index, memory, first)
        np.testing.assert_array_equal(piece, whole[:, first:last])


def test_windows_pass_over_missing_values_and_a_dry_one_is_exactly_zero():
    gappy = DATA.assign(temp=TEMP.mask(STEPS % 20 < 6))
    for name in ("sum", "mean", "min", "max"):
        np.testing.assert_allclose(values(f"{name}(temp, 4)", gappy), gappy["temp"].rolling(4, 1).agg(name), atol=1e-9)
    np.testing.assert_array_equal(values("sum(rain, 3)") == 0, RAIN.rolling(3, 1).max() == 0)


def test_a_duration_is_counted_in_the_records_steps():
    np.testing.assert_array_equal(values('sum(rain, "7D")', step="1h"), values("sum(rain, 168)"))
    for step, message in ((None, "no dates"), ("30D", "from 1 to")):
        with pytest.raises(StatewiseError, match=message):
            values('sum(rain, "7D")', step=step)


def test_snow_and_soil_conserve_water():
    pack = values("snowpack(rain, temp, spread=2)")
    assert pack.max() > 50
    np.testing.assert_allclose(np.cumsum(RAIN - values("liquid(rain, temp, spread=2)")), pack, atol=1e-8)
    stored = 200 * (values("soil(rain, 0, 200)") - 0.5)
    np.testing.assert_allclose(np.cumsum(RAIN - values("runoff(rain, 0, 200)")), stored, atol=1e-8)
    assert 0 < values("soil(rain, pet, 200)").min() < values("soil(rain, pet, 200)").max() < 1


def test_the_calendar_peaks_when_it_is_told_to():
    assert DATA.index[values("season(100)")[:365].argmax()].day_of_year == pytest.approx(101, abs=1)
    hourly = DATA[:24].set_axis(pd.date_range("2001-07-01", periods=24, freq="h", tz="Asia/Tokyo"))
    assert values("daytime(15)", hourly, "1h").argmax() == 15
    assert values("time()")[365] == pytest.approx(2002, abs=0.005)


def test_an_expression_knows_at_which_lags_it_reads_the_output():
    named = definitions({"recent": "mean(flow[t-1], 7)", "change": "recent - recent[t-2]"})
    assert parse("change[t-1] * rain", named).lags_of(["flow"]) == [2, 4]
    assert parse("sum(rain, 7)").lags_of(["flow"]) == []


def test_names_are_kept_exactly():
    assert parse("`Q (m³/s)` * µ + `a``b` + lambda").columns == ("Q (m³/s)", "µ", "a`b", "lambda")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rain.sum()", "only columns"),
        ("open('file')", "no function 'open'"),
        ("sqr(rain)", "Did you mean sqrt"),
        ("rain ^ 2", r"x \*\* 2"),
        ("sum(rain)", r"sum\(x, length\)"),
        ("sum(rain, 0)", "above zero"),
        ("sum(rain, 2.5)", "whole number"),
        ("sum(rain, 'week')", "not a duration"),
        ("sum('rain', 7)", "backticks"),
        ("air temp", "backticks"),
        ("rain[1]", "write a lag"),
        ("rain[t-100001]", "at most 100,000"),
        ("rain" + "[t-100000]" * 2, "at most 100,000"),
        ("abs(" * 61 + "rain" + ")" * 61, "more than 60 deep"),
        ("rain + " * 2000, "limit is 10,000"),
    ],
    ids=lambda value: value[:24],
)
def test_slips_and_limits_are_named(text, message):
    with pytest.raises(StatewiseError, match=message):
        parse(text)


@pytest.mark.parametrize(("template", "message"), [("x{0} + x{0}", "10,000 parts"), ("abs(x{0})", "deep")])
def test_definitions_cannot_grow_without_limit(template, message):
    with pytest.raises(StatewiseError, match=message):
        definitions({f"x{n + 1}": template.format(n) for n in range(1000)})
