import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import statewise as sw
from statewise.report import findings, hydrograph
from statewise.report.behaviour import behaviour
from statewise.report.evidence import Evidence
from statewise.report.page import write_report
from statewise.report.words import meaning, score

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning:matplotlib")


def text_of(path):
    page = re.sub(r"<(script|style).*?</\1>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
    assert not re.search(r"\b(nan|inf)\b", text)
    return text


def chart_of(path):
    return json.loads(re.search(r'id="series">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def test_a_catchments_page_has_every_part_in_order(catchment, catchment_page):
    parts = [
        *("Synthetic data", "What drives flow", "Reasons for distrust", "The estimate beside the truth", "90% band"),
        *("a state lay beyond", "RMSE (m³/s)", "linear ARX", "the parameters alone", "persistence", "In-sample fit"),
        *("What each member adds", "Peak error", "Annual maxima", "possible structures", "flow[t] =", "× rain[t]"),
        *("Parameters against their states", "runoff coefficient", "the wetness of the soil", "weights through time"),
        *("against their predictors", "BFI", "Posteriors", "Errors by expert", "reliability", "Ignored columns: stage"),
        *("statewise run river.csv", "seed 7", f"statewise {sw.__version__}"),
    ]
    rest = text_of(catchment_page)
    assert f"(NSE) of {catchment.validation.loc['free run', 'nse']:.2f}" in rest
    for part in parts:
        assert part in rest
        rest = rest[rest.index(part) :]


def test_the_findings_tell_the_true_direction_of_a_dependence(catchment, hostile):
    sentences = " ".join(behaviour(Evidence(catchment)))
    assert re.search(r"The wetness of the soil matters \(probability over 99%\)\. [^.]*rain\[t\] rises", sentences)
    gain = re.search(r"\$x_\{1\$.*?rises from (\S+) to ([\d.]+\d)", " ".join(behaviour(Evidence(hostile))))
    assert [float(end) for end in gain.groups()] == pytest.approx([1.05, 1.95], abs=0.05)


def test_a_good_model_draws_no_caution_and_a_bad_one_does(hostile, make_outcome):
    assert list(findings.cautions(Evidence(hostile))) == []
    data, found = hostile.data[0], hostile.identification
    changed = make_outcome(found, data.assign(**{"<b>flow</b>": -data["<b>flow</b>"], "a": data["a"] + 0.3}))
    cautions = " ".join(findings.cautions(Evidence(changed)))
    assert all(reason in cautions for reason in ("explains little", "too narrow", "extrapolating"))


def test_the_count_beyond_the_fitted_states_is_that_of_simulate(hostile, make_outcome):
    data = hostile.data[0].assign(a=hostile.data[0]["a"] + 0.3)
    outside = hostile.model.simulate(data)["outside"][hostile.held_out[0]].sum()
    assert Evidence(make_outcome(hostile.identification, data)).outside == outside > 0


def test_the_same_outcome_gives_the_same_bytes(hostile, hostile_page, tmp_path):
    write_report(hostile, tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == hostile_page.read_bytes()


def test_a_failure_leaves_the_earlier_page_whole(hostile, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(KeyError):
        write_report(replace(hostile, validation=hostile.validation.iloc[:1]), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_a_series_with_no_input_and_no_state(signals, make_outcome, tmp_path):
    data = signals[["y"]].iloc[:60]
    write_report(make_outcome(sw.identify(data, output="y"), data), path := tmp_path / "report.html")
    text = text_of(path)
    assert "found no state" in text and "only its forecasts are of use" in text and "Floods" not in text


@pytest.mark.parametrize(("second", "axis"), [("2020-11-20", ""), ("2020-10-10", "days, with the records end to end")])
def test_two_short_hourly_records_of_a_stream_that_dries(second, axis, make_outcome, tmp_path):
    generator, records = np.random.default_rng(0), []
    for start in ("2020-10-10", second):  # the first crosses a change of the clocks
        rain = pd.Series(generator.exponential(3, 600) * (generator.random(600) < 0.03))
        flow = (rain.ewm(alpha=0.2).mean() * generator.uniform(0.4, 0.6, 600) - 0.02).clip(0)
        index = pd.date_range(start, periods=600, freq="h", tz="Europe/London")
        records.append(pd.DataFrame({"rain": rain, "flow": flow.mask(flow.index == 500)}).set_axis(index))
    outcome = make_outcome(sw.identify(records, output="flow", inputs=["rain"], delays=0, warmup=24), records)
    write_report(outcome, path := tmp_path / "report.html")
    text, chart = text_of(path), chart_of(path)
    assert "1,200 steps of 1 hour in 2 records" in text and "The test covers only 12.4 days" in text
    assert "Held out: 2020-10-28 17:00 to 2020-11-03 22:00;" in text
    assert (chart["axis"], len(chart["heldOut"])) == (axis, 2)
    times = np.concatenate([first + step * np.arange(count) for first, step, count in chart["times"]])
    assert len(times) == 1201 and np.all(np.diff(times) >= 0)


def test_seven_hourly_years_stay_under_five_megabytes(catchment_page, make_outcome, tmp_path):
    generator, index = np.random.default_rng(0), pd.date_range("2001", "2008", freq="h")
    rain = pd.Series(generator.exponential(2, len(index)) * (generator.random(len(index)) < 0.1), index)
    data = pd.DataFrame({"rain": rain, "flow": rain.ewm(alpha=0.05).mean() * generator.uniform(0.4, 0.5, len(index))})
    found = sw.identify(data.iloc[:2000], output="flow", inputs=["rain"], delays=0, warmup=24)
    write_report(make_outcome(found, data), path := tmp_path / "report.html")
    assert chart_of(path)["block"] == 1
    assert path.stat().st_size + catchment_page.stat().st_size < 5e6  # the second has every kind of picture


def test_a_longer_record_is_averaged_in_blocks(hostile, monkeypatch):
    monkeypatch.setattr(hydrograph, "MOST_POINTS", 300)
    chart = hydrograph.hydrograph_data(Evidence(hostile))
    assert (chart["block"], sum(count for *_, count in chart["times"])) == (3, 267)


def test_words():
    assert meaning("log1p(sum(rain, 7))[t-1]") == "the total of rain over 7 steps, a step earlier"
    assert meaning('ema(pet, "10D")') == "potential evaporation averaged over about 10 days"
    assert [score(value) for value in (0.834, 0.9996, -0.001, -3.2e7)] == ["0.83", "0.9996", "0.00", "−32,000,000"]
