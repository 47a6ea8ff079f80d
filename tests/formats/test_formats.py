"""Files of every released format still open, and predict what they did when they were saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formats.write import BUCKET, predictions

import statewise as sw
from statewise.loading import _KINDS
from statewise.storage import FORMAT_VERSION

HERE = Path(__file__).parent
FOLDERS = [HERE / f"version_{number}" for number in range(1, FORMAT_VERSION + 1)]


def record_in(folder):
    return pd.read_csv(folder / "record.csv", index_col=0, parse_dates=True)


def test_the_current_format_has_a_file_of_every_kind():
    assert {path.stem for path in FOLDERS[-1].glob("*.nc")} == set(_KINDS)


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_model_opens_whole(path):
    fit = sw.load(path, experts=[BUCKET])

    assert fit.kind == path.stem
    assert str(fit.summary())
    expected = pd.read_csv(path.with_suffix(".csv"))
    np.testing.assert_allclose(predictions(fit, record_in(path.parent)), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_saved_state_carries_on(folder):
    run, _ = sw.load(folder / "pool.nc").advance(sw.load_state(folder / "pool.state"), record_in(folder)[40:])

    expected = pd.read_csv(folder / "pool.state.csv")
    np.testing.assert_allclose(run[["mean", "lower", "upper"]], expected[["mean", "lower", "upper"]], rtol=1e-3)
