import numpy as np
import pandas as pd
import pytest

from statewise.evaluation import training
from statewise.workflow.splits import Split, scaled_warmup, within

DAILY = pd.DataFrame({"u": 1.0, "y": np.arange(1000.0)}, pd.date_range("2001-01-01", periods=1000))


def split(frames, test=None, warmup=200):
    return Split.of(frames, training(frames, "y", ["u"], warmup=warmup), test)


@pytest.mark.parametrize(
    ("test", "first", "last"),
    [(None, 800, 999), (0.5, 600, 999), (30, 970, 999), ("30D", 970, 999), ("2002/2002-01", 365, 395)],
)
def test_what_is_held_out(test, first, last):
    assert np.flatnonzero(split([DAILY], test).held_out).tolist() == list(range(first, last + 1))


def test_blocks_share_out_the_other_usable_steps():
    found = split([DAILY[:500], DAILY[500:]], warmup=100)
    blocks = found.blocks(3)
    assert [block.sum() for block in blocks] == [200, 200, 200]
    assert (sum(blocks) + found.held_out == found.usable).all()


def test_hidden_outputs_are_gone_from_the_records():
    found = split([DAILY])
    (frame,) = found.without(found.held_out | found.blocks(3)[1])
    assert frame["y"].dropna().tolist() == [*range(400), *range(600, 800)]
    assert DAILY["y"].notna().all()


def test_the_warmup_spares_a_short_run_of_observations():
    early = DAILY.assign(y=DAILY["y"].where(DAILY["y"] <= 100))
    late = DAILY.assign(y=DAILY["y"].where(DAILY["y"] > 600))
    assert [scaled_warmup([frame], "y", 365, 0.2) for frame in (early, DAILY, late)] == [20, 199, 365]


@pytest.mark.parametrize(("period", "steps"), [("0/9", 10), ((0, 9), 10), ("990/", 10), ("/4", 5)])
def test_periods_of_an_undated_record_are_row_numbers(period, steps):
    assert within(DAILY.reset_index(drop=True), period, "exclude").sum() == steps
