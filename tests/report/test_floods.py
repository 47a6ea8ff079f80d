"""Flood statistics and diagnostics, for a model whose errors are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from statewise.evaluation import Fit, Prediction, Signature, Summary
from statewise.evaluation.draws import even_normals
from statewise.report import floods
from statewise.report.runs import Runs


@dataclass(frozen=True, repr=False)
class Echo(Fit):
    """Predicts the column `guess`, with independent errors of standard deviation 1."""

    signature = Signature("flow", ("guess",), pd.Timedelta("1D"), 0, 0, {"guess": (0.0,) * 12})

    def begin(self, draws):
        return {}

    def predict(self, memory, rows, draws):
        mean = rows.columns["guess"]
        errors = even_normals(draws.members) if draws.marginal else draws.normal(0, rows.position, len(rows))
        return Prediction(mean, mean[:, None] + errors, np.zeros(len(rows), bool)), memory

    def summary(self):
        return Summary("Echo")

    def to_tree(self):
        return {}


def record(days):
    return pd.DataFrame({"flow": 10.0, "guess": 10.0}, pd.date_range("2001-01-01", periods=days))


def test_events_have_their_peak_error_timing_volume_and_band():
    data = record(400)
    data.iloc[[50, 51, 200, 300], 0] = [100, 90, 50, 500]
    data.iloc[[51, 200], 1] = [80, 51]
    data.iloc[8:12, 0] = [90, 70, 60, 30]
    table = floods.events(Runs(Echo(), data, [np.isin(np.arange(400), range(10, 280))]))
    assert table["at"].tolist() == [50, 200]  # 10 is a recession, 51 belongs to 50, and 300 is not judged
    assert table["peak error"].tolist() == pytest.approx([-0.2, 0.02])
    assert table["timing"].tolist() == [1, 0]
    assert table["volume error"].tolist() == pytest.approx([140 / 240 - 1, 111 / 110 - 1])
    assert table["held"].tolist() == [False, True]


def test_annual_maxima_keep_a_wet_season_whole_and_exceed_the_mean_traces():
    data = record(1650)
    data.loc[data.index.month == 7, "flow"] = 9
    data.loc[["2001-12-31", "2002-01-01", "2003-03-01", "2004-03-01", "2005-03-01"], "flow"] = [20, 21, 22, 23, 24]
    data.loc["2003-09-01":"2004-01-31", "flow"] = np.nan
    maxima = floods.annual_maxima(Runs(Echo(), data))
    assert (maxima.month, maxima.years.tolist(), maxima.observed.tolist()) == (7, [2001, 2002, 2004], [21, 22, 24])
    assert maxima.mean.tolist() == [10] * 3
    assert maxima.members.mean() == pytest.approx(10 + 2.94, abs=0.1)  # the expected largest of 365 normal values


def test_autocorrelation_matches_statsmodels_across_gaps_and_stops_at_a_join():
    from statsmodels.tsa.stattools import acf

    values = pd.Series(np.random.default_rng(0).normal(size=500)).ewm(alpha=0.3).mean().mask(lambda x: x.index % 7 == 0)
    ours = floods.autocorrelation(values.to_numpy(), np.zeros(500), np.arange(1, 6))
    assert ours == pytest.approx(acf(values, nlags=5, missing="conservative")[1:])
    assert floods.autocorrelation(np.array([1.0, 1, -1, -1]), np.array([0, 0, 1, 1]), [1, 2]).tolist() == [0.5, 0]


@pytest.mark.parametrize(("spread", "below_the_tenth"), [(1, 10), (2, 26)])
def test_reliability_is_on_the_diagonal_only_when_the_band_is_right(spread, below_the_tenth):
    data = record(6000)
    data["flow"] += spread * np.random.default_rng(0).normal(size=6000)
    curve = Echo().plot.reliability(data).axes[0].lines[0]
    assert np.interp(10, *curve.get_data()) == pytest.approx(below_the_tenth, abs=1.5)
