import numpy as np
import pandas as pd
import pytest

from statewise import StatewiseError, StatewiseWarning
from statewise.records import inspect, prepare, read, with_pet

pytestmark = pytest.mark.filterwarnings("ignore::statewise.StatewiseWarning")


def series(start, freq, **columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.date_range(start, periods=len(frame), freq=freq))


@pytest.mark.filterwarnings("error")
def test_a_clean_file_passes_through_unchanged(river, file):
    river = river.assign(radiation=100.0, modelled_discharge=3.0)
    prepared = prepare(file(river.assign(empty=np.nan).to_csv()))
    pd.testing.assert_frame_equal(prepared, river, check_exact=True, check_freq=False)
    pd.testing.assert_frame_equal(prepare(pd.read_csv(file(river.to_csv()))), prepared)


@pytest.mark.parametrize(
    ("heading", "value", "role", "expected"),
    [
        ("Q (m³/s)", 1, "flow", 1),
        ("Q (L/s)", 1000, "flow", 1),
        ("Q (cfs)", 35.314667, "flow", 1),
        ("Q (ML/day)", 86.4, "flow", 1),
        ("Rain (inches)", 1, "rain", 25.4),
        ("Rain (mm/h)", 1, "rain", 24),
        ("Temp (°F)", 50, "temp", 10),
        ("Temp (K)", 283.15, "temp", 10),
    ],
)
def test_units(heading, value, role, expected):
    prepared = prepare(series("2001-01-01", "D", **{heading: [value] * 2}), area=86.4)
    assert list(prepared[role]) == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    "choice", ["b [m3/s]", "B:m3/s", "3 [cumecs]", "b (m3/s)", "column3 [m3/s]", "(a + b) / 2 - 1 [m3/s]"]
)
def test_ways_to_name_a_role(file, choice):
    path = file("date,a,b\n2001-01-01,4,2\n2001-01-02,4,2\n")
    assert list(prepare(path, flow=choice, area=86.4)["flow"]) == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (["rain_north", "rain_south"], {}, "could be rain: 'rain_north', 'rain_south'"),
        (["Q (m3/s)"], {}, "--area"),
        (["Q"], {"area": 5}, "discharge or a depth"),
        (["Q (gal/min)"], {}, "gal/min"),
        (["rain"], {"rain": "rian"}, "Did you mean 'rain'"),
        (["rain"], {"rain": "[degC]"}, "not a unit of rain"),
        (["a (mm)", "b (in)"], {"rain": "a + b"}, "different units"),
        (["temp"], {}, "air does not"),
        (["rain"], {"step": "1h"}, "cannot be divided"),
        (["rain"], {"step": "soon"}, "not a step"),
        (["rain"], {"area": -1}, "area"),
        (["rain"], {"drop_flags": "E"}, "no column of quality flags"),
        (["rain"], {"record": "site"}, "no column 'site'"),
    ],
)
def test_nothing_is_guessed(columns, options, message):
    with pytest.raises(StatewiseError, match=message):
        prepare(series("2001-01-01", "D", **{name: [80.0, 81.0] for name in columns}), **options)


def test_rain_in_metres_is_refused(river):
    river["rain"] /= 1000
    with pytest.raises(StatewiseError, match=r"water balance.*metres"):
        prepare(river)
    assert prepare(river, rain="[m]")["rain"].sum() == pytest.approx(1000 * river["rain"].sum())
    assert len(prepare(prepare(river, ignore_balance=True))) == len(river)


def test_a_blank_is_missing_and_a_code_is_never_data(file):
    path = file("date,flow\n1987-03-01,\n1987-03-02,-999\n1987-03-03,2\n")
    with pytest.raises(StatewiseError, match=r"river.csv, line 3: flow is -999 on 1987-03-02.*--missing -999"):
        prepare(read(path))
    for prepared in (prepare(read(path, missing=-999)), prepare(path, missing=[-999])):
        np.testing.assert_array_equal(prepared["flow"], [np.nan, np.nan, 2])


def test_a_code_does_not_hide_in_a_sum():
    with pytest.raises(StatewiseError, match="tmin is -99 on"):
        prepare(series("2001-01-01", "D", tmax=[20, 21, 22], tmin=[5, -99, 6]))


@pytest.mark.parametrize("order", [1, -1])
def test_clock_changes(file, order):
    stamps = pd.date_range("2021-10-30 22:00", periods=8, freq="h", tz="Europe/London")
    path = file("date,rain\n" + "".join([f"{stamp:%Y-%m-%d %H:%M},{n}\n" for n, stamp in enumerate(stamps)][::order]))
    with pytest.raises(StatewiseError, match=r"2021-10-31 01:00 appears more than once.*--timezone"):
        prepare(read(path))
    for prepared in (prepare(read(path, timezone="Europe/London")), prepare(path, timezone="Europe/London")):
        assert list(prepared.index) == list(stamps)
        assert list(prepared["rain"]) == list(range(8))


def test_different_stamps_are_joined_by_day():
    with pytest.warns(StatewiseWarning, match=r"09:00.*00:00.*joined by day"):
        prepared = prepare(series("2001-01-01 09:00", "D", rain=[1, 2]), series("2001-01-01", "D", pet=[3, 4]))
    assert prepared.to_numpy().tolist() == [[1, 3], [2, 4]]


def test_rain_is_a_total_if_complete_and_flow_a_mean_rate():
    hourly = series("2001-01-01", "h", rain=[1.0] * 80, **{"Q (m3/s)": [1.0, 3.0] * 40}, temp=5.0)
    hourly.iloc[30:32] = np.nan
    daily = prepare(hourly, area=86.4, step="1D")
    np.testing.assert_allclose(daily, [[24, 2, 5], [np.nan, 2, 5], [24, 2, 5], [np.nan] * 3])


def test_stamps_that_end_their_intervals():
    hourly = series("2001-01-01 01:00", "h", rain=[1.0] * 24 + [2.0] * 24)
    assert prepare(hourly, step="1D", stamps="end")["rain"].to_dict() == {
        pd.Timestamp("2001-01-01"): 24,
        pd.Timestamp("2001-01-02"): 48,
    }
    np.testing.assert_array_equal(prepare(hourly, step="1D")["rain"], [np.nan, 47, np.nan])
    assert prepare(hourly, step="6h", stamps="end").index[0] == pd.Timestamp("2001-01-01 06:00")


@pytest.mark.parametrize(("stamps", "first"), [("start", "2001-01-01"), ("end", "2001-01-02")])
def test_fine_flow_takes_the_days_of_the_rain_gauge(stamps, first):
    flow = series("2001-01-01 09:00" if stamps == "start" else "2001-01-01 10:00", "h", flow=[1.0] * 24 + [2.0] * 24)
    prepared = prepare(series(f"{first} 09:00", "D", rain=[5, 6]), flow, stamps=stamps)
    assert prepared.to_numpy().tolist() == [[5, 24], [6, 48]]


def test_a_day_of_25_hours_is_whole():
    hourly = series(pd.Timestamp("2021-10-30", tz="Europe/London"), "h", rain=[1.0] * 73)
    assert list(prepare(hourly, step="1D")["rain"]) == [24, 25, 24]


def test_months_keep_their_totals():
    assert list(prepare(series("2001-01-01", "D", rain=[1.0] * 59), step="1month")["rain"]) == [31, 28]
    prepared = prepare(series("2001-01-01", "D", rain=[1.0] * 59), series("2001-01-01", "MS", pet=[31.0, 56.0]))
    assert list(prepared["pet"]) == pytest.approx([1] * 31 + [2] * 28)


def test_daily_pet_is_spread_over_hourly_rain():
    prepared = prepare(series("2001-01-01", "h", rain=[1.0] * 48), series("2001-01-01", "D", pet=[2.4, 4.8]))
    assert list(prepared["pet"]) == pytest.approx([0.1] * 24 + [0.2] * 24)


def test_uneven_readings_need_a_step_and_are_weighted_by_time():
    minutes = [*range(0, 30, 10), *range(30, 60, 3), *range(60, 120, 10)]
    flow = pd.DataFrame(
        {"Q (mm/h)": [1.0] * 3 + [3.0] * 16}, pd.Timestamp("2001-01-01") + pd.to_timedelta(minutes, "min")
    )
    with pytest.raises(StatewiseError, match=r"irregular.*--step"):
        prepare(flow)
    assert list(prepare(flow, step="1h")["flow"]) == pytest.approx([2, 3])


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("2001-01-01 00:30", "fall between"),
        (pd.Timestamp("2001-01-01", tz="UTC"), "--timezone"),
        ("2002", "same period"),
    ],
)
def test_tables_that_cannot_be_joined(start, message):
    with pytest.raises(StatewiseError, match=message):
        prepare(series("2001-01-01", "h", rain=[1, 2, 3]), series(start, "h", flow=[1, 2, 3]))


def test_totals_of_several_days_become_reported_gaps():
    period = {"Period over which rainfall was measured (days)": [1, np.nan, 2, 1]}
    with pytest.warns(StatewiseWarning, match="2 days of rain"):
        prepared = prepare(series("2001-01-01", "D", rain=[1, 0, 9, 2], **period))
    np.testing.assert_array_equal(prepared["rain"], [1, np.nan, np.nan, 2])


def test_flags_mask_their_own_column():
    table = series(
        "2001-01-01", "D", rain=[1, 2, 3], flow=[4, 5, 6], flow_cd=["A", "A:e", "P"], rain_flag=[130, 10, 10]
    )
    np.testing.assert_array_equal(prepare(table, drop_flags=["e", 130]), [[np.nan, 4], [2, np.nan], [3, 6]])


def test_roles_spread_over_files_and_pet_from_their_temperature():
    columns = {"north": 1.0, "south": 3.0, "Maximum temperature (Degree C)": 20.0, "Minimum temperature (°C)": 10.0}
    tables = [series("2001-06-01", "D", **{name: [value] * 3}) for name, value in columns.items()]
    prepared = prepare(*tables, rain="(north + south) / 2", latitude=45)
    assert prepared[["rain", "temp"]].to_numpy().tolist() == [[2, 15]] * 3
    assert prepared["pet"].equals(with_pet(prepared[["temp"]], 45)["pet"])


def test_the_same_roles_are_separate_records(river, file):
    assert [len(record) for record in prepare(river.iloc[:400], river.iloc[:500].drop(columns="temp"))] == [400, 500]
    stacked = pd.concat([river.iloc[:30].assign(station="a"), river.iloc[:20].assign(station="b")])
    with pytest.raises(StatewiseError, match="--record"):
        prepare(file(stacked.to_csv()))
    assert [len(record) for record in prepare(file(stacked.to_csv()), record="station")] == [30, 20]


def test_other_systems_pass_through(file):
    path = file("p,temp,run\n-1,200,a\n2,210,a\n3,220,b\n4,230,b\n")
    assert prepare(path, output="temp", inputs=["p"]).to_dict() == read(path).to_dict()
    first, second = prepare(path, output="temp", inputs=["p"], record="run", step="4s")
    assert (list(first["p"]), list(second["p"])) == ([-1, 2], [3, 4])
    assert second.index[1] - second.index[0] == pd.Timedelta(seconds=4)
    assert second.attrs["undated"]


def test_inspect_shows_a_sound_record(river, file):
    river.iloc[10:13, 2] = np.nan
    shown = str(inspect(file(river.assign(quality="A").to_csv())))
    for expected in ("2001-01-01 to 2004-01-01, step 1 day", "3 from 2001-01-11", "A (1,096)", "Water balance: rain"):
        assert expected in shown


@pytest.mark.parametrize(
    ("names", "factor", "problem"),
    [({"flow": "Q (m3/s)"}, 1, "--area"), ({"rain": "rain1", "pet": "rain2"}, 1, "several"), ({}, 1000, "impossible")],
)
def test_inspect_shows_what_prepare_refuses(river, names, factor, problem):
    found = inspect(river.assign(flow=river["flow"] * factor).rename(columns=names))
    assert problem in found.problem
    assert "1,096 rows" in str(found)


def test_occasional_samples_are_not_filled_in():
    prepared = prepare(series("2001-01-01", "D", flow=[1.0] * 8), series("2001-01-01 10:00", "7D", nitrate=[3, 4]))
    np.testing.assert_array_equal(prepared["nitrate"], [3, *[np.nan] * 6, 4])
