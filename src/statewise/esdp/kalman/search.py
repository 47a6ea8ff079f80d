"""The paper's identification (section 3): every candidate at a fixed NVR, ranked by its criterion or by AIC."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from statewise.compute import Progress, in_parallel
from statewise.esdp.gram import Candidate
from statewise.esdp.kalman.backfitting import Smoother
from statewise.esdp.kalman.estimation import Sample, fit_kalman
from statewise.esdp.kalman.options import PAPER_NVR, Kalman, options_of, ratio
from statewise.esdp.problem import Problem
from statewise.esdp.ranking import Identification
from statewise.esdp.search import Entry
from statewise.esdp.space import Frame, Space
from statewise.evaluation import Data
from statewise.exceptions import StatewiseError

MAX_CANDIDATES = 100_000
SWEPT = tuple(10.0**power for power in range(-10, 1))
_BATCH = 256
_TOLERANCE = 0.1  # divided by the root of the number of steps, this leaves a log likelihood within about 0.01


def identify_kalman(
    space: Space, problem: Problem, options: Kalman | None = None, progress: Progress | None = None
) -> Identification:
    """Score every candidate, and fit the winner.

    A score is the criterion on the scale of a log likelihood: N times equation 13, or minus half of equation 10.
    """
    options = options_of(options)
    if space.size > MAX_CANDIDATES:
        raise StatewiseError(
            f"There are {space.size:,} candidates. The Kalman method fits every one, and takes at most "
            f"{MAX_CANDIDATES:,}. Offer fewer states or lags, lower max_states, or use method='spline'."
        )
    problem.require(max(len(space.linear(frame)) for frame in space.frames))
    names = [str(regressor) for regressor in space.regressors]
    rules = dict(zip(names, options.rules(names), strict=True))
    fixed = [PAPER_NVR if isinstance(rule, str) else rule for rule in rules.values()]
    nvrs = fixed if options.search_nvr is None else [options.search_nvr] * len(names)
    sample, entries = Sample(problem), dict[Candidate, Entry]()
    for frame in space.frames:
        for scored in _score_frame(space, frame, sample, options, nvrs):
            entries |= scored
            if progress:
                progress(f"scored {len(entries):,} of {space.size:,} structures")
    best = max(entries, key=lambda candidate: entries[candidate].score)
    if progress:
        progress("fitting the best structure")
    own = {names[regressor]: rules[names[regressor]] for regressor, _ in best}
    final = replace(options, nvr=own) if isinstance(options.nvr, dict) else options
    return Identification(fit_kalman(problem, best, final), space, entries)


def _score_frame(
    space: Space, frame: Frame, sample: Sample, options: Kalman, nvrs: list[float]
) -> Iterable[dict[Candidate, Entry]]:
    sets, steps = [states for states in space.options(frame) if states], len(sample.target)
    smoothers = {
        (regressor, states): Smoother(sample.regressors[regressor], path, options.order)
        for states, path in zip(sets, in_parallel(lambda states: sample.path(states, options), sets), strict=True)
        for regressor in space.roles(frame).values()
    }

    def score(candidate: Candidate) -> Entry:
        model = sample.model(candidate, smoothers, [nvrs[regressor] for regressor, _ in candidate])
        model.converge(_TOLERANCE / math.sqrt(steps))
        edf, states = float(model.edf.sum()), sum(len(states) for _, states in candidate)
        penalty = edf if options.criterion == "aic" else steps * math.log10(1 + states) / 2
        total = float(model.log_likelihood - sample.log_scale - penalty)
        return Entry(total if np.isfinite(total) else -np.inf, edf, frame)

    candidates = list(space.candidates(frame))
    for first in range(0, len(candidates), _BATCH):
        batch = candidates[first : first + _BATCH]
        yield dict(zip(batch, in_parallel(score, batch), strict=True))


def nvr_sweep(
    data: Data, nvrs: Iterable[float] = SWEPT, *, kalman: Kalman | None = None, **search: Any
) -> pd.DataFrame:
    """How the winner of the paper's identification changes with the NVR (section 3.3).

    The other arguments are those of `identify`. There is a row for each NVR, with the winner, its score, its lead
    over the runner-up, and whether it differs from the winner in the row above.
    """
    from statewise.esdp.identification import identify

    if search.pop("method", "kalman") != "kalman":
        raise StatewiseError("Only method='kalman' has an NVR to sweep.")
    values = [ratio(nvr, "each of nvrs") for nvr in (nvrs if isinstance(nvrs, Iterable) else [nvrs])]
    if not values:
        raise StatewiseError("nvrs is empty. Give some, as in nvrs=[1e-6, 1e-4, 1e-2].")
    rows = []
    for nvr in values:
        options = replace(options_of(kalman), nvr=nvr, search_nvr=None)
        ranking = identify(data, method="kalman", kalman=options, **search).table
        lead = ranking["score"].iloc[0] - ranking["score"].iloc[1:].max()
        rows.append({**ranking.iloc[0][["formula", "states", "delay", "edf", "score"]], "lead": lead})
    table = pd.DataFrame(rows, pd.Index(values, name="nvr"))
    formulas = table["formula"].to_numpy()
    return table.assign(changed=np.r_[False, formulas[1:] != formulas[:-1]])
