from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from statewise import storage
from statewise.exceptions import StatewiseError


@dataclass(frozen=True)
class Part:
    name: str
    step: pd.Timedelta | None
    lags: tuple[tuple[int, float], ...]


ARRAYS = {"a/b": np.arange(6.0).reshape(2, 3), "a b": np.array([True, False]), "none": np.zeros((0, 4), dtype=int)}
PART = Part("débit `m³`", pd.Timedelta("15min"), ((1, np.inf),))


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "model.nc", {"arrays": ARRAYS, "part": PART})
    return tmp_path / "model.nc"


def test_a_tree_comes_back_as_it_was_from_a_file_that_xarray_opens(path):
    tree = storage.load(path)
    assert storage.restore(Part, tree["part"]) == PART
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(tree["arrays"][name], array, strict=True)
    assert storage.fingerprint(tree) == storage.fingerprint({"arrays": ARRAYS, "part": PART})
    assert xr.load_dataset(path, engine="h5netcdf").attrs["format_version"] == 1


def test_a_later_format_asks_for_a_newer_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(StatewiseError, match="needs a newer version"):
        storage.load(path)


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.99])
def test_a_file_cut_short_is_called_damaged(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(StatewiseError, match="damaged"):
        storage.load(path)


def test_a_changed_value_is_noticed(path):
    path.write_bytes(path.read_bytes().replace(np.float64(5).tobytes(), np.float64(6).tobytes()))
    with pytest.raises(StatewiseError, match="damaged"):
        storage.load(path)


def test_a_missing_file_and_one_of_another_kind_are_named(path):
    with pytest.raises(StatewiseError, match="no such file"):
        storage.load(path.with_name("other.nc"))
    with pytest.raises(StatewiseError, match="not a run state"):
        storage.load(path, holds="run state")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(path, monkeypatch, failure):
    def write_half(self, content):
        self.write_text("half")
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with suppress(StatewiseError, type(failure)):
        storage.save(path, {"other": 1})
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
