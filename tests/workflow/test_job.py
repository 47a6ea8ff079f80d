import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import statewise as sw
from statewise.evaluation.scores import nse

pytestmark = pytest.mark.filterwarnings("ignore::statewise.StatewiseWarning")


@pytest.fixture(scope="module")
def record():
    return sw.synthetic_catchment(years=8, rng=1)


@pytest.fixture(scope="module")
def study(record):
    training = record.iloc[:1461]
    return sw.run(training.assign(stage=training["flow"] ** 0.6), rng=0)


@pytest.fixture(params=["model", "esdp"])
def fit(request, study):
    return getattr(study, request.param)


def system(steps=600, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.uniform(0, 2, steps)
    return pd.DataFrame({"u": u, "y": lfilter([0, 0, 0, 1], [1, -0.7], u**2 + rng.normal(0, 0.02, steps))})


def test_later_years_are_predicted_with_honest_bands(study, record):
    later = record.iloc[1461:]
    run = study.model.simulate(record.drop(columns="flow")).iloc[1461:]
    assert nse(later["flow"], run["mean"]) > 0.9
    assert 0.8 < later["flow"].between(run["lower"], run["upper"]).mean() < 0.99


def test_the_pool_beats_gr4j_on_the_held_out_steps(study):
    assert study.validation.loc["free run", "crps"] < study.validation.loc["GR4J, free run", "crps"]
    assert study.model.weights.sum() == pytest.approx(1)
    assert {"ESDP", "HME", "GR4J"} <= set(study.model.members)


def test_a_column_that_would_leak_the_answer_is_ignored(study):
    assert study.ignored == ("stage",)
    assert "stage" not in study.model.signature.inputs


def test_a_free_run_never_reads_the_observed_flow(fit, record):
    scrambled = record.assign(flow=np.random.default_rng(0).permutation(record["flow"]))
    pd.testing.assert_frame_equal(fit.simulate(scrambled), fit.simulate(record.drop(columns="flow")))


def test_flow_recedes_without_rain(fit, record):
    dry = record.assign(rain=record["rain"].where(np.arange(len(record)) < 400, 0))
    flow = fit.simulate(dry)["mean"].to_numpy()
    assert (flow >= 0).all()
    assert (np.diff(flow[406:]) <= 1e-12).all()
    assert flow[-1] < 0.02 * record["flow"].mean()


@pytest.mark.parametrize("depth", [300, 3000, 1e5])
@pytest.mark.parametrize("day", [400, 560])
def test_a_vast_storm_yields_no_more_than_fell(fit, record, depth, day):
    stormy = record.assign(rain=record["rain"] + depth * (np.arange(len(record)) == day))
    run = fit.simulate(stormy)
    assert np.isfinite(run[["mean", "lower", "upper"]]).all(axis=None)
    assert 0 < (run["mean"] - fit.simulate(record)["mean"]).sum() <= depth


def test_forecasts_lose_skill_and_widen_with_the_horizon(study, record):
    flow = record["flow"].iloc[1461:]
    runs = [study.model.forecast(record, horizon=h).iloc[1461:] for h in (1, 3, 30)]
    errors = [(run["mean"] - flow).abs().mean() for run in runs]
    widths = [(run["upper"] - run["lower"]).mean() for run in runs]
    assert errors == sorted(errors)
    assert widths == sorted(widths)
    assert all(0.8 < flow.between(run["lower"], run["upper"]).mean() < 0.99 for run in runs)


def test_a_forecast_knows_nothing_within_its_horizon(study, record):
    changed = record.assign(flow=record["flow"].where(np.arange(len(record)) < 2000, 9.0))
    one, other = (study.model.forecast(data, horizon=3) for data in (record, changed))
    pd.testing.assert_frame_equal(one.iloc[:2003], other.iloc[:2003])
    assert one["mean"].iloc[2003] != other["mean"].iloc[2003]


@pytest.mark.parametrize("members", [None, 7])
def test_stepping_in_pieces_through_files_equals_one_run(study, record, tmp_path, members):
    data = record.iloc[:500].assign(flow=record["flow"].mask(np.arange(len(record)) // 10 == 30))
    whole, _ = study.model.update(study.model.start(members=members, rng=3), data)
    study.model.save(tmp_path / "model.nc")
    model, parts = sw.load(tmp_path / "model.nc"), []
    state = model.start(members=members, rng=3)
    for piece in (data[:1], data[1:250], data[250:305], data[305:]):
        part, state = model.update(state, piece)
        state.save(tmp_path / "state.nc")
        state = sw.load_state(tmp_path / "state.nc")
        parts.append(part)
    pd.testing.assert_frame_equal(pd.concat(parts), whole, check_freq=False, rtol=1e-9)


def test_saving_writes_every_result(study, record, tmp_path):
    study.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "report.html",
        "summary.json",
        "model.nc",
        "esdp.nc",
        "hme.nc",
    }
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["validation"]["free run"]["nse"] == pytest.approx(study.validation.loc["free run", "nse"])
    pd.testing.assert_frame_equal(sw.load(tmp_path / "model.nc").simulate(record), study.model.simulate(record))


def test_a_failed_save_leaves_the_earlier_results(study, tmp_path, monkeypatch):
    (tmp_path / "model.nc").write_text("earlier")
    monkeypatch.setattr(type(study), "report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        study.save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.nc", "earlier")]


def test_the_trial_never_sees_the_held_out_flow_and_threads_change_nothing(record, monkeypatch):
    data = record.iloc[:500].drop(columns="pet")
    monkeypatch.setenv("STATEWISE_THREADS", "1")
    first = sw.run(data, rng=0)
    monkeypatch.setenv("STATEWISE_THREADS", "2")
    second = sw.run(data.assign(flow=data["flow"].mask(first.held_out[0], data["flow"] / 2)), rng=0)
    pd.testing.assert_frame_equal(first.trial.simulate(data), second.trial.simulate(data))
    assert not first.model.simulate(data).equals(second.model.simulate(data))
    assert first.hme is None
    assert "need PET" in first.notes[-1]


def test_pet_comes_from_temperature_and_latitude(record):
    data = record.iloc[:140].drop(columns="pet")
    study = sw.run(data, latitude=50, rng=0)
    assert "pet" in study.esdp.where["demand"]
    assert np.isfinite(study.model.simulate(data.drop(columns="flow"))["mean"]).all()


def test_a_gap_in_the_rain_is_reported_and_left_out(record):
    data = record.iloc[:160].copy()
    data.iloc[140:143, 0] = np.nan
    with pytest.warns(sw.StatewiseWarning, match="rain at 3 steps") as caught:
        study = sw.run(data, rng=0)
    assert sum("Forcing is missing" in str(warning.message) for warning in caught) == 1
    assert not study.held_out[0][140:146].any()


def test_another_system_gets_its_delay_and_its_state():
    study = sw.run(system(), output="y", inputs=["u"], rng=0)
    assert study.hme is None
    assert study.model is study.esdp
    assert study.esdp.structure["u[t-3]"] == ("u[t-3]",)
    assert nse(system(seed=1)["y"], study.model.simulate(system(seed=1)[["u"]])["mean"]) > 0.99


def test_a_hidden_store_is_followed_by_filtered_inputs():
    def tanks(seed):
        rng = np.random.default_rng(seed)
        u, upper, lower, y = np.repeat(rng.uniform(0.5, 4, 30), 25), 4.0, 4.0, []
        for inflow in u:
            y.append(lower)
            upper, lower = upper + 0.2 * (inflow - upper**0.5), lower + 0.2 * (upper**0.5 - lower**0.5)
        return pd.DataFrame({"u": u, "y": y + rng.normal(0, 0.05, len(u))})

    model, test = sw.run(tanks(0), output="y", inputs=["u"], rng=0).model, tanks(1)
    assert nse(test["y"][50:], model.simulate(test, initial=50)["mean"][50:]) > 0.98


def test_a_log_model_answers_in_the_outputs_own_units():
    data = system(190).assign(y=lambda table: 50 * np.exp(table["y"] / 4))
    study = sw.run(data, output="y", inputs=["u"], transform="log", rng=0)
    assert nse(data["y"][20:], study.model.simulate(data)["mean"][20:]) > 0.98


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: data.drop(columns="flow"), {}, "has no flow"),
        (lambda data: data.assign(rain=np.nan), {}, "has no rain"),
        (lambda data: data.assign(flow=1.0), {}, "nothing to fit"),
        (lambda data: data[:12], {}, "too short"),
        (lambda data: data, {"output": "level"}, "no column 'level'"),
        (lambda data: data, {"states": ["mean(flow, 7)"]}, "leak"),
        (lambda data: data, {"warmup": 9000}, "warm-up is 9,000"),
        (lambda data: data, {"test": 0.999}, "holds out"),
        (lambda data: data, {"exclude": ["spring"]}, "exclude must be a period"),
        (lambda data: data, {"transform": "sqrt"}, "transform must be"),
    ],
)
def test_bad_requests_are_refused_by_name(record, change, options, message):
    with pytest.raises(sw.StatewiseError, match=message):
        sw.run(change(record), **options)


def test_the_demo_recovers_the_true_response():
    truth = sw.demo().truth
    assert np.abs(truth["estimate"] - truth["truth"]).max() < 0.1 * truth["truth"].max()
    assert truth["truth"].iloc[-1] > 5 * truth["truth"].iloc[0]
