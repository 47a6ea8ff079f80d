"""The main job: identify, fit, validate on steps that were held out, and fit again to the whole record."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from statewise.compute import Progress, serial_blas
from statewise.esdp.identification import expressions
from statewise.evaluation import Data, Length, Seed, frames_of, seed_of, step_in, training
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.records import Recipe, prepare
from statewise.workflow.catchment import catchment_members, pooled
from statewise.workflow.members import fit_of, try_members
from statewise.workflow.spaces import WEATHER
from statewise.workflow.splits import Period, Split, blanked, scaled_warmup, within
from statewise.workflow.study import Study
from statewise.workflow.system import system_members


def run(
    data: Data,
    *,
    output: str | None = None,
    inputs: Sequence[str] | None = None,
    states: Sequence[str] = (),
    transform: Literal["log"] | None = None,
    warmup: Length | None = None,
    test: float | Length | Period | None = None,
    exclude: Sequence[Period] = (),
    latitude: float | None = None,
    rng: Seed = None,
    progress: Progress | None = None,
) -> Study:
    """Find, fit and validate a model of a record."""
    seed = seed_of(rng)
    is_catchment = output in (None, "flow") and inputs is None and transform is None
    output = output or "flow"
    frames = frames_of(prepare(*frames_of(data), latitude=latitude, output=None if is_catchment else output))
    for period in exclude:
        frames = [blanked(frame, output, within(frame, period, "exclude")) for frame in frames]
    columns = [name for name in frames[0] if all(name in frame for frame in frames)]
    inputs = [name for name in WEATHER if name in columns] if is_catchment else list(inputs or ())
    read = [name for part in expressions([*inputs, *states], {}, set(columns)) for name in part.columns if name != output]
    step = step_in(frames)
    year = round(pd.Timedelta(days=365) / step) if step else 365
    if warmup is None:
        warmup = scaled_warmup(frames, output, *((year, 0.2) if is_catchment else (200, 0.05)))
    records = training(frames, output, list(dict.fromkeys(read)), warmup=warmup)
    split, dated = Split.of(frames, records, test), step is not None
    members = catchment_members(records, states, dated, seed) if is_catchment else system_members(records, inputs, states, dated, transform)
    with serial_blas():
        tried = try_members(members, split, records, 3 * (len(members) > 1), progress or (lambda line: None))
        observed, unseen = np.concatenate(records.targets), np.array([one.unseen for one in tried.values()])
        trial, model = tried["ESDP"].trial, tried["ESDP"].final.best
        if len(members) > 1:
            trial = pooled({name: one.trial for name, one in tried.items()}, np.where(split.held_out, np.nan, observed), unseen, records)
            model = pooled({name: fit_of(one.final) for name, one in tried.items()}, observed, unseen, records)
        factor = Recipe.from_dict(frames[0].attrs["recipe"]).flow_factor if output == "flow" else 1.0
        validation = trial.score(records.records, split.by_record(np.where(split.held_out, observed, np.nan)), factor=factor)
    found = tried["ESDP"].final
    ignored = tuple(name for name in columns if name not in (output, *read))
    return Study(model, found.best, tried["HME"].final if "HME" in tried else None, found, trial, tuple(frames), tuple(split.by_record(split.held_out)), validation, seed, ignored, command=f"statewise.run(data, rng={seed})")
