import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import statewise as sw

RIVER = "weather.csv gauge.csv --area 172.8"
BUCKET = """
import statewise as sw

def step(stores, rain, pet, parameters):
    water = max(stores[0] + rain - pet, 0.0)
    return (water * parameters[0],), water * (1 - parameters[0])

bucket = sw.Expert("bucket", step, {"keep": sw.uniform(0, 1)}, {"water": 0})
"""


def test_run_writes_a_command_that_reproduces_it(command, system):
    ran = command("run system.csv --output y --inputs u --test 0.3 --exclude 50/60 --rng 3 --out first")
    first = json.loads(Path("first/summary.json").read_text())
    assert "report.html" in ran.out
    assert first["validation"]["free run"]["nse"] > 0.99
    assert (first["seed"], first["ignored"]) == (3, ["other"])

    command(shlex.join(shlex.split(first["command"])[1:]))
    assert json.loads(Path("out/summary.json").read_text()) == first


def test_inspect_and_prepare(command, river):
    assert "m3/s" in command("inspect weather.csv gauge.csv").out
    command("prepare weather.csv --area 172.8 --out clean.csv gauge.csv")
    np.testing.assert_allclose(sw.read("clean.csv")[["rain", "flow"]], river[["rain", "flow"]])


def test_values_that_begin_with_a_minus(command):
    Path("log.csv").write_text("time,rain\n2001-01-01 00:00,1\n2001-01-01 01:00,-1e9\n2001-01-01 02:00,2\n")
    command("prepare log.csv --timezone -05:00 --missing -1e9 --out clean.csv")
    assert "2001-01-01 01:00:00-05:00,\n" in Path("clean.csv").read_text()


def test_identify_searches_ranges_with_both_their_ends(command, system):
    ran = command("identify system.csv --output y --inputs u --states other --delays 0-2 --out m.nc --table t.csv")
    assert sw.load("m.nc").structure == {"y[t-1]": (), "u[t-2]": (), "1": ()}
    assert set(pd.read_csv("t.csv")["delay"]) == {0, 1, 2}
    assert "12, of which 12" in ran.out


def test_identify_gives_each_input_its_own_orders(command, system):
    command(
        "identify system.csv --output y --inputs u,other --delays u=2 other=1 --input-lags u=1 other=0-1 --out m.nc"
    )
    assert list(sw.load("m.nc").structure) == ["y[t-1]", "u[t-2]", "1"]


def test_identify_takes_a_catchment_by_default(command, river):
    command(f"identify {RIVER} --states 'soil(rain, pet, 100)' --delays 0 --out m.nc")
    assert sw.load("m.nc").structure["rain[t]"] == ("soil(rain, pet, 100)[t]",)


def test_several_outputs_are_identified_and_simulated_together(command, system):
    command("identify system.csv --output y other --inputs u --delays 2 --out m.nc --table t.csv")
    command("simulate m.nc system.csv --out both.csv")
    command("simulate m.nc system.csv --output y --out one.csv")
    command("validate m.nc system.csv --out scores.csv")
    np.testing.assert_allclose(pd.read_csv("both.csv")["y_mean"], pd.read_csv("one.csv")["mean"])


@pytest.mark.parametrize("method", ["spline", "kalman --nvr 0.001 --spacing equidistant"])
def test_a_formula_is_fitted_by_either_method(command, system, method):
    command(
        f"fit system.csv --formula 'y ~ f(s[t-1]) * y[t-1] + u[t-2]' --where s=2*other --method {method} --out m.nc"
    )
    assert sw.load("m.nc").parameters(system).median().tolist() == pytest.approx([0.7, 1], abs=0.02)


def test_fit_gives_the_mixture_that_the_library_does(command, river):
    design = "--experts awbm '[awbm, awbm]' --shared --gate linear --predictors 'sum(rain, 7)' --errors gaussian"
    command(f"fit {RIVER} {design} --no-snow --mode-only --out m.nc --weights w.csv --table t.csv")
    model = sw.HME(["awbm", ["awbm", "awbm"]], shared=True, predictors=["sum(rain, 7)"], errors="gaussian")
    assert sw.load("m.nc").bic == model.fit(sw.prepare("weather.csv", "gauge.csv", area=172.8), rng=0, sample=False).bic
    np.testing.assert_allclose(pd.read_csv("w.csv", index_col=0).sum(axis=1), 1)
    assert list(pd.read_csv("t.csv"))[:2] == ["part", "parameter"]


def test_fit_writes_the_posterior_and_averages_models(command, river):
    command(f"fit {RIVER} --experts awbm --min-ess 100 --out one.nc --posterior draws.nc")
    with xr.open_datatree("draws.nc", engine="h5netcdf") as draws:
        assert draws["posterior"].to_dataset().equals(sw.load("one.nc").posterior["posterior"].to_dataset())
    command(f"fit {RIVER} --experts awbm gr4j --average --min-ess 100 --out both.nc")
    both = sw.load("both.nc")
    assert list(both.members) == ["awbm", "gr4j"]
    assert both.members["awbm"].log_evidence == sw.load("one.nc").log_evidence


def test_a_model_file_and_a_users_step_function_are_experts(command, model):
    Path("mine.py").write_text(BUCKET)
    command(f"fit {RIVER} --expert-file mine.py --experts bucket model.nc --gate constant --mode-only --out m.nc")
    assert "--expert-file" in command("simulate m.nc weather.csv --out s.csv", check=False).err
    command("simulate m.nc weather.csv --expert-file mine.py --out s.csv")
    assert pd.read_csv("s.csv")["mean"].mean() == pytest.approx(pd.read_csv("gauge.csv").iloc[:, 1].mean(), rel=0.2)


def test_compare_gives_crps_in_the_gauges_unit(command, river):
    river.to_csv("depths.csv")
    options = "--experts gr4j --predictors 'season()' --gates linear --mode-only"
    assert "CRPS is in m3/s" in command(f"compare {RIVER} {options} --out volumes.csv").out
    command(f"compare depths.csv {options} --out t.csv")
    volumes, depths = (pd.read_csv(name, index_col=0).loc["gr4j", "crps"] for name in ("volumes.csv", "t.csv"))
    assert volumes == pytest.approx(2 * depths, rel=0.01)


def test_compare_ranks_by_bic(command, river):
    command(f"compare {RIVER} --predictors base_storage --gates linear --mode-only --out t.csv --best best.nc")
    table = pd.read_csv("t.csv")
    assert table["bic"].is_monotonic_increasing
    assert sw.load("best.nc").bic == pytest.approx(table["bic"][0])
