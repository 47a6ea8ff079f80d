import pandas as pd
import pytest

from statewise import StatewiseError
from statewise.records import regular, step_of


def table(index):
    return pd.DataFrame({"y": [float(n) for n in range(len(index))]}, index=index)


def dated(*stamps):
    return table(pd.DatetimeIndex(stamps))


@pytest.mark.parametrize("zone", [None, "Europe/London", "Australia/Sydney"])
@pytest.mark.parametrize("freq", ["15min", "h", "D", "7D", "MS", "ME", "QS", "YS"])
def test_absent_rows_come_back_as_gaps(freq, zone):
    whole = table(pd.date_range("2021-10-01", periods=40, freq=freq, tz=zone))
    assert regular(whole) is whole
    holed = whole.drop(whole.index[[3, 4, 30]]).iloc[::-1]
    holed.attrs["source"] = "a.csv"
    filled = regular(holed)
    assert list(filled.index) == list(whole.index)
    assert list(filled["y"].isna().to_numpy().nonzero()[0]) == [3, 4, 30]
    assert filled.attrs == {"source": "a.csv"}


@pytest.mark.parametrize(
    ("index", "expected"), [([1821, 1822, 1825], range(1821, 1826)), ([10, 12, 14, 18], range(10, 19, 2))]
)
def test_whole_numbers_keep_their_stride(index, expected):
    assert list(regular(table(index)).index) == list(expected)
    assert step_of(pd.Index(index)) is None


def test_calendar_steps_are_nominal():
    assert step_of(pd.date_range("2000-01-01", periods=9, freq="YS")) == pd.Timedelta(days=365.25)
    assert step_of(pd.date_range("2021-10-30", periods=3, tz="Europe/London")) == pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (dated(), "no rows"),
        (dated("2000-01-01", None), "row 2 has no date"),
        (dated("2000-01-01", "2000-01-02", "2000-01-02"), "2000-01-02 appears more than once"),
        (dated(*pd.date_range("2000-01-01", periods=30, freq="h"), "2000-01-01 12:30"), "irregular.*12:30"),
        (dated(*pd.date_range("2000-01-01", periods=900), "2200-01-01"), "2200-01-01.*mistyped"),
        (dated("2000-01-01 00:00:00", "2000-01-01 00:00:01", "2020-01-01 00:00:00"), "limit is 20,000,000"),
        (table([0, 1, 10**15]), "limit"),
        (table([0.5, 1.5]), "not by dates or whole numbers"),
    ],
)
def test_unusable_axes_are_named(frame, message):
    with pytest.raises(StatewiseError, match=message):
        regular(frame)


def test_a_daily_record_is_refused_by_an_hourly_model():
    hour = pd.Timedelta(hours=1)
    with pytest.raises(StatewiseError, match=r"step of 1 day.*step of 1 hour"):
        regular(table(pd.date_range("2000-01-01", periods=9)), step=hour)
    assert len(regular(dated("2000-01-01"), step=hour)) == 1
    assert len(regular(dated("2000-01-01 00:00", "2000-01-01 02:00", "2000-01-01 05:00"), step=hour)) == 6
