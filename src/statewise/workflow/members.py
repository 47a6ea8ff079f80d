"""A model that the main job fits several times over: to learn what it is worth, and then to the whole record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from statewise.compute import Array, Progress, in_parallel
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit, Training
from statewise.workflow.splits import Split

Frames: TypeAlias = Sequence[pd.DataFrame]


@dataclass(frozen=True)
class Member:
    """Each step gives a fit, or a search whose winner is the fit."""

    name: str
    first: Callable[[Frames], Any]
    """Fit from nothing."""
    again: Callable[[Frames, Any], Any]
    """Fit to other steps, quickly, keeping the structure that `first` found."""
    last: Callable[[Frames, Any], Any]
    """Fit for keeps, given what `first` found."""


class Tried(NamedTuple):
    """What became of a member."""

    trial: Fit
    """Fitted without the held-out steps."""
    final: Any
    unseen: Array
    """The free run at each usable step, by a fit that had not seen it."""


def try_members(
    members: Sequence[Member], split: Split, records: Training, blocks: int, progress: Progress
) -> dict[str, Tried]:
    """Fit each member without the held-out steps, then without each block of the rest as well, and then to all."""

    def run(fit: Fit) -> Array:
        return np.concatenate([fit.mean(rows, initial=records.signature.warmup) for rows in records.records])

    def first(member: Member) -> Any:
        progress(f"{member.name}: fitting without the held-out steps")
        return member.first(split.without(split.held_out))

    def last(member: Member, found: Any) -> Any:
        progress(f"{member.name}: fitting to the whole record")
        return member.last(split.frames, found)

    def unseen(member: Member, found: Any) -> Array:
        values = np.where(split.held_out, run(fit_of(found)), np.nan)
        for block in split.blocks(blocks):
            values[block] = run(member.again(split.without(split.held_out | block), found))[block]
        return values

    firsts = in_parallel(first, members)
    jobs = [(step, member, found) for step in (last, unseen) for member, found in zip(members, firsts, strict=True)]
    results = in_parallel(lambda job: job[0](*job[1:]), jobs)
    return {
        member.name: Tried(fit_of(found), results[number], results[len(members) + number])
        for number, (member, found) in enumerate(zip(members, firsts, strict=True))
    }


def fit_of(found: Any) -> Fit:
    return found.best if isinstance(found, Identification) else found
