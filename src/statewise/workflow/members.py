"""Models that the main job fits several times over: to learn what each is worth, and then to the whole record."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from statewise.compute import Array, Progress, in_parallel
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit, Training
from statewise.exceptions import StatewiseError
from statewise.workflow.splits import Split

Frames: TypeAlias = Sequence[pd.DataFrame]

_BLOCKS = 3


@dataclass(frozen=True)
class Member:
    """Each step gives a fit, or a search whose winner is the fit."""

    name: str
    first: Callable[[Frames], Any]
    """Fit from nothing."""
    again: Callable[[Frames, Any], Fit]
    """Fit to other steps, quickly, keeping the structure that `first` found."""
    last: Callable[[Frames, Any], Any]
    """Fit for keeps, given what `first` found."""


class Plan(ABC):
    """What to fit to one kind of record."""

    @abstractmethod
    def members(self) -> list[Member]:
        """The one named "ESDP" is a search. Any other is left out if the record cannot support it."""

    @abstractmethod
    def join(self, fits: dict[str, Fit], observed: Array, unseen: Array, frames: Frames) -> Fit:
        """The recommended model, from the members' fits to `frames` and their runs over steps they had not seen."""

    def notes(self) -> list[str]:
        return []


class Tried(NamedTuple):
    """What became of a member."""

    trial: Any
    """Fitted without the held-out steps."""
    final: Any
    unseen: Array
    """The free run at each usable step, by a fit that had not seen it."""


def try_members(
    members: Sequence[Member], split: Split, records: Training, progress: Progress
) -> tuple[dict[str, Tried], list[str]]:
    """Fit each member without the held-out steps, without each block of the rest as well, and to all steps.

    Also returns the reason why any was left out.
    """
    failures: dict[str, str] = {}

    def attempt(job: tuple[Any, ...]) -> Any:
        step, member, *found = job
        try:
            return None if member.name in failures else step(member, *found)
        except StatewiseError as error:
            if member.name == "ESDP":
                raise
            failures.setdefault(member.name, f"{member.name} was left out. {error}")

    def first(member: Member) -> Any:
        progress(f"{member.name}: fitting without the held-out steps")
        return member.first(split.without(split.held_out))

    def last(member: Member, found: Any) -> Any:
        progress(f"{member.name}: fitting to the whole record")
        return member.last(split.frames, found)

    def run(fit: Fit) -> Array:
        return np.concatenate([fit.mean(rows, initial=records.signature.warmup) for rows in records.records])

    def unseen(member: Member, found: Any) -> Array:
        progress(f"{member.name}: predicting blocks that it has not seen")
        values = np.where(split.held_out, run(fit_of(found)), np.nan)
        for block in split.blocks(_BLOCKS) if len(members) > 1 else ():
            values[block] = run(member.again(split.without(split.held_out | block), found))[block]
        return values

    trials = in_parallel(attempt, [(first, member) for member in members])
    later = in_parallel(
        attempt, [(step, *pair) for step in (last, unseen) for pair in zip(members, trials, strict=True)]
    )
    results = zip(members, trials, later, later[len(members) :], strict=False)
    tried = {member.name: Tried(*parts) for member, *parts in results if member.name not in failures}
    return tried, sorted(failures.values())


def fit_of(found: Any) -> Fit:
    return found.best if isinstance(found, Identification) else found
