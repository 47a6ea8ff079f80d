from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import statewise as sw


def written(path):
    return pd.read_csv(path, index_col=0, parse_dates=True)


def test_simulate_reads_the_original_forcing_and_answers_in_the_gauges_unit(command, model, river):
    ran = command("simulate model.nc weather.csv --level 0.5 --out s.csv")
    columns = ["mean", "lower", "upper"]
    expected = 2 * model.simulate(sw.prepare(river), level=0.5)[columns]
    np.testing.assert_allclose(written("s.csv")[columns], expected, atol=1e-9)
    assert set(written("s.csv")["unit"]) == {"m3/s"}
    assert "m3/s" in ran.out


def test_simulate_is_the_same_with_the_gauge_or_from_a_prepared_file(command, model):
    command("prepare weather.csv gauge.csv --area 172.8 --out clean.csv")
    Path("gauge.csv").write_text(Path("gauge.csv").read_text() + "2030-01-01,-999\n")
    for number, files in enumerate(["weather.csv", "weather.csv gauge.csv --area 172.8", "clean.csv"]):
        command(f"simulate model.nc {files} --out {number}.csv")
        pd.testing.assert_frame_equal(written(f"{number}.csv"), written("0.csv"))


def test_reading_options_overrule_the_models(command, model, river):
    other = pd.DataFrame({"wet": river["rain"] / 10, "dry": river["pet"]})
    other.iloc[100, 0] = -5
    other.to_csv("other.csv")
    ran = command("simulate model.nc other.csv --rain 'wet [cm]' --pet dry --missing -5 --out other_s.csv")
    command("simulate model.nc weather.csv --out s.csv")
    np.testing.assert_allclose(written("other_s.csv")["mean"][:100], written("s.csv")["mean"][:100])
    assert written("other_s.csv")["gap"].iloc[100]
    assert "Warning: rain is missing at 1 step" in ran.err


def test_a_column_of_unknown_unit_is_not_guessed_to_be_in_inches(command, model, river):
    river.rename(columns={"rain": "wet"}).to_csv("other.csv")
    assert "--rain 'wet [in]'" in command("simulate model.nc other.csv --rain wet --out s.csv", check=False).err


def test_finer_forcing_is_refused_unless_it_is_resampled(command, model, river):
    hours = pd.date_range(river.index[0], periods=24 * 30, freq="h")
    (river[["rain", "pet"]].reindex(hours).ffill() / 24).add_suffix(" (mm)").to_csv("hourly.csv")
    assert "step" in command("simulate model.nc hourly.csv --out s.csv", check=False).err
    command("simulate model.nc hourly.csv --step 1D --out s.csv")
    np.testing.assert_allclose(written("s.csv")["mean"], 2 * model.simulate(sw.prepare(river))["mean"][:30])


def test_ensembles_follow_the_seed(command, model):
    for name, seed in {"a": "", "b": "--seed 0", "c": "--rng 1"}.items():
        command(f"simulate model.nc weather.csv --members 3 {seed} --out {name}.csv")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes() != Path("c.csv").read_bytes()
    assert list(written("a.csv")) == ["member_0", "member_1", "member_2", "unit"]


def test_separate_undated_records_keep_their_names_as_text(command, system):
    system.assign(trial=["=1+1"] * 150 + ["b"] * 150).to_csv("trials.csv", index=False)
    command("fit trials.csv --record trial --step 4s --formula 'y ~ y[t-1] + u[t-2]' --out m.nc")
    command("simulate m.nc trials.csv --initial 2 --no-noise --out s.csv")
    result = pd.read_csv("s.csv")
    assert list(result["record"].unique()) == ["'=1+1", "b"]
    assert list(result["row"]) == 2 * list(range(150))
    np.testing.assert_allclose(result["mean"][152:], system["y"][152:], atol=0.3)
    command("simulate m.nc system.csv --out whole.csv")
    assert len(pd.read_csv("whole.csv")) == 300


def test_a_model_from_python_runs_on_columns_with_other_names(command, system):
    fit = sw.ESDP("y ~ y[t-1] + u[t-2]").fit(system)
    fit.save("m.nc")
    system.rename(columns={"u": "uVal", "y": "yVal"}).to_csv("new.csv", index=False)
    command("validate m.nc new.csv --inputs uVal --output yVal --out scores.csv")
    np.testing.assert_allclose(pd.read_csv("scores.csv")["nse"], fit.validate(system)["nse"])


def test_validate_scores_a_period_in_the_gauges_unit(command, model, river):
    command("validate model.nc weather.csv gauge.csv --test 2002 --exclude 2002-12 --out scores.csv")
    errors = 2 * (model.simulate(sw.prepare(river))["mean"] - river["flow"])["2002-01":"2002-11"]
    row = pd.read_csv("scores.csv", index_col=0).loc["free run"]
    assert (row["rmse"], row["steps"]) == (pytest.approx(np.sqrt((errors**2).mean())), len(errors))


def test_forecast_from_a_state_equals_forecast_from_the_whole_record(command, model, river):
    future = river[["rain", "pet"]][:4].set_axis(pd.date_range(river.index[-1], periods=5, name="date")[1:])
    pd.concat(future.assign(rain=rain, trace=rain) for rain in (0, 40)).add_suffix(" (mm)").to_csv("future.csv")
    Path("early.csv").write_text("".join(Path("gauge.csv").read_text().splitlines(keepends=True)[:-10]))
    live = "--future future.csv --record 'trace (mm)' --threshold 8,1000 --level 0.8"

    command(f"forecast model.nc weather.csv gauge.csv {live} --out whole.csv --traces members.csv")
    command("forecast model.nc weather.csv early.csv --horizon 3 --save-state state.nc --out three.csv")
    command(f"forecast model.nc weather.csv gauge.csv {live} --state state.nc --out carried.csv")

    whole, members = written("whole.csv"), written("members.csv").drop(columns="unit")
    pd.testing.assert_frame_equal(written("carried.csv"), whole)
    assert written("three.csv").index.equals(river.index[-10:-7])
    np.testing.assert_allclose(whole["p_above_8"], (members > 8).mean(axis=1))
    np.testing.assert_allclose(whole["q90"], members.quantile(0.9, axis=1))
    assert 0.3 < whole["p_above_8"].iloc[-1] < 0.7


def test_a_state_alone_stops_at_the_last_observation(command, model, river):
    written("gauge.csv")[:-3].to_csv("gauge.csv")
    command("forecast model.nc weather.csv gauge.csv --save-state state.nc")
    assert pd.Timestamp(sw.load_state("state.nc").stamp) == river.index[-4]


def test_a_forecast_goes_on_while_the_gauge_is_down(command, model, river):
    weather = river[["rain", "pet"]].add_suffix(" (mm)")
    weather[:-3].assign(flow=np.nan).to_csv("recent.csv")
    weather[-3:].to_csv("future.csv")
    ran = command("forecast model.nc recent.csv --future future.csv --out f.csv")
    assert "forcing alone" in ran.err
    np.testing.assert_allclose(written("f.csv")["mean"], 2 * model.simulate(sw.prepare(river))["mean"][-3:])


def test_a_role_that_is_left_out_is_not_read(command, model, river):
    river.to_csv("plain.csv")
    assert "'pet'" in command("simulate model.nc plain.csv --rain '[mm]' --pet none --out s.csv", check=False).err


def test_hindcast(command, model, river):
    command("forecast model.nc weather.csv gauge.csv --hindcast --horizon 2D --out h.csv")
    expected = 2 * model.forecast(sw.prepare(river), horizon=2)["mean"]
    np.testing.assert_allclose(written("h.csv")["mean"], expected, atol=1e-9)


def test_a_scenario_by_rule_equals_one_by_file(command, model, river):
    river.assign(rain=1.2 * river["rain"])[["rain", "pet"]].add_suffix(" (mm)").to_csv("wetter.csv")
    ran = command("scenario model.nc weather.csv --change 'rain = 1.2 * rain' --table rule.csv --out steps.csv")
    command("scenario model.nc weather.csv --changed wetter.csv --table file.csv")
    pd.testing.assert_frame_equal(pd.read_csv("rule.csv"), pd.read_csv("file.csv"))
    assert pd.read_csv("rule.csv", index_col=0).loc["mean", "lower"] > 0
    assert "outside the fitted states" in ran.out
    assert len(written("steps.csv")) == len(river)


def test_a_renamed_file_with_a_shared_heading_is_chosen_by_an_option(command, river):
    for role in ("rain", "pet", "flow"):
        river[role].rename("Value").to_csv(f"{role}.csv")
    roles = "--rain rain.csv:Value --pet pet.csv:Value --flow flow.csv:Value"
    command(f"fit rain.csv pet.csv flow.csv {roles} --formula 'flow ~ flow[t-1] + rain + pet' --out model.nc")
    command("simulate model.nc rain.csv pet.csv flow.csv --out s.csv")
    np.testing.assert_allclose(written("s.csv")["mean"], sw.load("model.nc").simulate(sw.prepare(river))["mean"])
    Path("rain.csv").rename("new.csv")
    command("simulate model.nc pet.csv new.csv --rain new.csv:Value --out again.csv")
    pd.testing.assert_frame_equal(written("again.csv"), written("s.csv"))


def test_a_state_does_not_move_on_without_an_observation(command, model):
    assert "no flow is observed" in command("forecast model.nc weather.csv --save-state state.nc", check=False).err
    assert not Path("state.nc").exists()


def test_a_column_changed_twice_is_refused(command, model):
    ran = command("scenario model.nc weather.csv --change 'rain = 2 * rain' --change 'rain = rain + 1'", check=False)
    assert "sets rain twice" in ran.err


@pytest.mark.parametrize(("heading", "option"), [("Q (l/s)", ""), ("gauged", "--flow 'gauged [l/s]'")])
def test_a_gauge_in_another_unit_is_told_that_thresholds_keep_the_models(command, model, river, heading, option):
    (2000 * river["flow"][:-2]).rename(heading).to_csv("litres.csv")
    ran = command(f"forecast model.nc weather.csv litres.csv {option} --threshold 3 --members 20")
    assert "results and thresholds are in m3/s" in ran.err
    assert "thresholds" not in command("validate model.nc weather.csv gauge.csv").err
