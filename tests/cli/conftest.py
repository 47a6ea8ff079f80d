import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import statewise as sw
from statewise.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and by default insists that it succeeds."""
    monkeypatch.chdir(tmp_path)

    def run(line, *, check=True):
        try:
            status = main(shlex.split(line))
        except SystemExit as end:
            status = end.code
        ran = Ran(status, *capsys.readouterr())
        assert not (check and status), ran.err
        return ran

    return run


@pytest.fixture
def system(tmp_path):
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=300), np.zeros(300)
    for t in range(2, 300):
        y[t] = 0.7 * y[t - 1] + u[t - 2] + 0.05 * rng.normal()
    table = pd.DataFrame({"u": u, "y": y, "other": rng.normal(size=300)})
    table.to_csv(tmp_path / "system.csv", index=False)
    return table


@pytest.fixture
def river(tmp_path):
    """Two agencies' files, in inches and in m³/s. On 172.8 km², a millimetre a day is 2 m³/s."""
    data = sw.synthetic_catchment(years=2, rng=0)
    weather = pd.DataFrame({"Precipitation (in)": data["rain"] / 25.4, "PET (mm)": data["pet"]})
    weather.to_csv(tmp_path / "weather.csv", sep=";", decimal=",")
    (2 * data["flow"]).rename("Q (m3/s)").to_csv(tmp_path / "gauge.csv")
    return data


@pytest.fixture
def model(command, river):
    formula = "flow ~ flow[t-1] + f(soil(rain, pet, 100)) * rain"
    command(f"fit weather.csv gauge.csv --area 172.8 --formula '{formula}' --out model.nc")
    return sw.load("model.nc")
