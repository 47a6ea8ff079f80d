"""The main job: identify, fit, validate on steps that were held out, and fit again to the whole record."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np

from statewise.compute import Array, Progress, serial_blas
from statewise.esdp.ranking import Identification
from statewise.evaluation import Data, Fit, Length, Seed, joined, seed_of
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.pooling import Committee
from statewise.records import Recipe
from statewise.workflow.catchment import Catchment
from statewise.workflow.intake import take_in
from statewise.workflow.members import Frames, Plan, Tried, fit_of, try_members
from statewise.workflow.splits import Period, Split
from statewise.workflow.study import Study
from statewise.workflow.system import System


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
    """Find a model of a record, score it on steps that it has not seen, and fit it again to the whole record.

    Parameters
    ----------
    data
        A table as from `read` or `prepare`, or a list of separate records. A catchment's has `rain` and `flow`, and
        perhaps `pet`, `temp` and `radiation`.
    output, inputs
        The columns of any other system, which gets ESDP alone.
    states
        Columns or expressions to try as states, besides those that are built here. No other column is read.
    transform
        "log" models the log of the output. Results come back in its own units.
    warmup
        Steps at the start that are neither fitted nor scored. By default up to a year where rain is an input.
    test
        What to hold out: a share of the usable steps (a quarter by default) or a length, both at the end of the
        record, or a period such as "2001-01-01/2004-12-31".
    exclude
        Periods whose output is neither fitted nor scored.
    latitude
        In degrees north. With it, absent PET is computed from temperature.
    """
    if transform not in (None, "log"):
        raise StatewiseError(f"transform must be 'log' or None, not {transform!r}.")
    options = {"output": output, "inputs": inputs, "states": states, "transform": transform, "warmup": warmup}
    options |= {"test": test, "exclude": exclude, "latitude": latitude, "rng": (seed := seed_of(rng))}
    given = ", ".join(f"{name}={value!r}" for name, value in options.items() if not (value is None or value == ()))
    inputs, states, exclude = ([part] if isinstance(part, str) else part for part in (inputs, states, exclude))  # type: ignore[assignment]
    taken = take_in(
        data, output, inputs, states, log=bool(transform), warmup=warmup, exclude=exclude, latitude=latitude
    )
    records, split = taken.records, Split.of(taken.frames, taken.records, test)
    plan: Plan = System(records, taken.inputs, states, taken.dated, bool(transform))
    if taken.is_catchment:
        plan = Catchment(records, states, taken.dated, seed)
    progress = progress or (lambda line: None)
    with serial_blas():
        tried, failures = try_members(plan.members(), split, records, progress)
        progress("weighing the members and scoring the held-out steps")
        before = np.where(split.held_out, np.nan, observed := np.concatenate(records.targets))
        # The trial is weighed on the blocks alone, so that nothing about it has seen the held-out steps.
        trial = _joined(plan, tried, "trial", before, split, split.without(split.held_out))
        model = _joined(plan, tried, "final", observed, split, split.frames)
        factor = Recipe.from_dict(taken.frames[0].attrs["recipe"]).flow_factor if split.output == "flow" else 1.0
        validation = trial.score(
            records.records, split.by_record(np.where(split.held_out, observed, np.nan)), factor=factor
        )
    for note in (notes := [*plan.notes(), *failures]):
        warnings.warn(note, StatewiseWarning, stacklevel=2)
    weights = model.weights if isinstance(model, Committee) else {}
    searches = [name for name, one in tried.items() if isinstance(one.final, Identification)]
    found = tried[max(searches, key=lambda name: weights.get(name, 0))].final
    return Study(
        model=model,
        esdp=found.best,
        hme=tried["HME"].final if "HME" in tried else None,
        identification=found,
        trial=trial,
        data=taken.frames,
        held_out=tuple(split.by_record(split.held_out)),
        validation=validation,
        seed=seed,
        ignored=taken.ignored,
        notes=(*taken.notes, *notes),
        command=f"statewise.run(data, {given})",
    )


def _joined(plan: Plan, tried: dict[str, Tried], stage: str, observed: Array, split: Split, frames: Frames) -> Fit:
    fits = {name: fit_of(getattr(one, stage)) for name, one in tried.items()}
    if len(fits) == 1:
        return fits["ESDP"]
    unseen = np.array([joined(split.by_record(one.unseen)) for one in tried.values()])
    return plan.join(fits, joined(split.by_record(observed)), unseen, frames)
