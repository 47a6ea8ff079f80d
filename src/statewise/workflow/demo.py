"""The main job on a generated catchment, with the estimate set beside the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd

from statewise.compute import Progress
from statewise.evaluation import Fit, Seed, seed_of
from statewise.evaluation.scores import band
from statewise.workflow.job import run
from statewise.workflow.study import Study
from statewise.workflow.synthetic import SAME_DAY, runoff_coefficient, synthetic_catchment, wetness

_SPACING = 40  # days between the storms that one trial removes
_LEAST_STORM = 4  # mm
_CLASSES = 10


def demo(rng: Seed = 0, progress: Progress | None = None) -> Study:
    """Run the main job on `synthetic_catchment`, which is not told how the flow was made."""
    seed = seed_of(rng)
    data = synthetic_catchment(rng=seed)
    study = run(data, rng=seed, progress=progress)
    truth = _same_day_runoff(study.esdp, data)
    return replace(study, truth=truth, title="Synthetic catchment", command=f"statewise.demo(rng={seed})")


def _same_day_runoff(fit: Fit, data: pd.DataFrame) -> pd.DataFrame:
    """Take single storms out of the record, and see how much flow the fit loses on the day."""
    rain, days = data["rain"].to_numpy(), np.arange(len(data))
    storms = (rain >= _LEAST_STORM) & (days >= fit.signature.warmup)

    def traces(forcing: pd.DataFrame) -> np.ndarray:
        return fit.ensemble(forcing, members=60, rng=0, noise=False).to_numpy()

    whole = traces(data)
    lost = np.zeros_like(whole)
    for offset in range(_SPACING):
        removed = storms & (days % _SPACING == offset)
        change = whole - traces(data.assign(rain=np.where(removed, 0, rain)))
        lost[removed] = np.diff(change, axis=0, prepend=0)[removed]
    state = wetness(rain, data["pet"].to_numpy())[storms]
    shares = np.column_stack([state, SAME_DAY * runoff_coefficient(state), lost[storms] / rain[storms, None]])
    means = pd.DataFrame(shares).groupby(pd.qcut(state, _CLASSES, labels=False)).mean().to_numpy()
    lower, upper = band(means[:, 2:])
    table = {"truth": means[:, 1], "estimate": means[:, 2:].mean(axis=1), "lower": lower, "upper": upper}
    index = pd.Index(means[:, 0], name="true soil wetness")
    return pd.DataFrame(table, index).rename_axis(columns="share of rain that runs off the same day")
