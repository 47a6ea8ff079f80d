import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def file(tmp_path):
    """Write text to a file, and give its path."""

    def write(text, name="river.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def river():
    """Three daily years of a humid catchment, in mm a day."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2001-01-01", periods=1096, name="date", unit="us")
    rain = pd.Series(rng.exponential(7, len(days)) * (rng.random(len(days)) < 0.5), days).round(1)
    season = -np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365)
    flow = (0.05 + 0.5 * rain.ewm(span=9).mean()).round(4)
    return pd.DataFrame(
        {"rain": rain, "pet": (1.7 + season).round(2), "flow": flow, "temp": (9 + 12 * season).round(1)}
    )
