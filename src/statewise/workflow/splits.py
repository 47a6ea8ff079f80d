"""Which steps warm a model up, which are held out, and the blocks on which its members are weighed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Length, Training, steps_in
from statewise.exceptions import StatewiseError

Period: TypeAlias = str | tuple[object, object]
"""Such as "2001-01-01/2004-12-31", both ends included, with row numbers for a record without dates."""

_HELD_OUT_SHARE = 0.25
_LEAST_FITTED, _LEAST_HELD_OUT = 15, 3


@dataclass(frozen=True)
class Split:
    """Masks over all the records' steps, end to end."""

    frames: tuple[pd.DataFrame, ...]
    output: str
    usable: Array
    held_out: Array

    @classmethod
    def of(cls, frames: Sequence[pd.DataFrame], records: Training, test: float | Length | Period | None) -> "Split":
        """Hold out a share or a length at the end of the usable steps, or a period."""
        usable = np.isfinite(targets := np.concatenate(records.targets))
        count, output = int(usable.sum()), records.signature.output
        if count < _LEAST_FITTED + 2 * _LEAST_HELD_OUT:
            raise StatewiseError(
                f"The record is too short: {count} steps are usable after its warm-up and gaps, "
                f"and it needs at least {_LEAST_FITTED + 2 * _LEAST_HELD_OUT}."
            )
        if np.nanmin(targets) == np.nanmax(targets):
            raise StatewiseError(f"{output} is {np.nanmin(targets):g} at every usable step: there is nothing to fit.")
        test = _HELD_OUT_SHARE if test is None else test
        if isinstance(test, tuple) or (isinstance(test, str) and "/" in test):
            held_out = usable & np.concatenate([within(frame, test, "test") for frame in frames])
        else:
            length = round(test * count) if isinstance(test, float) else steps_in(test, records.signature.step, "test")
            held_out = usable & (np.cumsum(usable) > count - length)
        if not _LEAST_HELD_OUT <= held_out.sum() <= count - _LEAST_FITTED:
            raise StatewiseError(
                f"test={test!r} holds out {held_out.sum():,} of the {count:,} usable steps. It must take at least "
                f'{_LEAST_HELD_OUT} and leave {_LEAST_FITTED}. Give a share, a length, or a period "START/END".'
            )
        frames = [frame.copy(deep=False) for frame in frames]
        for frame in frames:
            frame.attrs["gaps reported"] = True
        return cls(tuple(frames), output, usable, held_out)

    def blocks(self, count: int) -> list[Array]:
        """The steps that are not held out, in consecutive blocks of equal size."""
        fitted = self.usable & ~self.held_out
        place = count * (np.cumsum(fitted) - 1) // fitted.sum()
        return [fitted & (place == number) for number in range(count)]

    def by_record(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum([len(frame) for frame in self.frames])[:-1])

    def without(self, hidden: Array) -> list[pd.DataFrame]:
        """The records with the output blanked at some steps, and cut off after their last usable one."""
        parts = zip(self.frames, self.by_record(hidden), self.by_record(self.usable & ~hidden), strict=True)
        return [
            blanked(frame, self.output, steps).iloc[: np.flatnonzero(kept)[-1] + 1]
            for frame, steps, kept in parts
            if kept.any()
        ]


def blanked(frame: pd.DataFrame, output: str, steps: Array) -> pd.DataFrame:
    return frame.assign(**{output: frame[output].mask(steps)})


def scaled_warmup(frames: Sequence[pd.DataFrame], output: str, longest: int, share: float) -> int:
    """`longest` steps, or fewer if they would cost more than `share` of the observations."""
    places = np.concatenate([np.flatnonzero(frame[output].notna()) for frame in frames])
    return min(longest, int(np.quantile(places, share))) if len(places) else 0


def within(frame: pd.DataFrame, period: Period, what: str) -> Array:
    """The steps of a period. Either end may be left open, and a year or a month counts whole."""
    dated = isinstance(frame.index, pd.DatetimeIndex)
    ends = period.split("/") if isinstance(period, str) else period
    steps = np.zeros(len(frame), dtype=bool)
    try:
        first, last = (str(end or "").strip() or None for end in (ends * 2 if len(ends) == 1 else ends))
        limits = (end if dated or end is None else int(end) for end in (first, last))
        steps[frame.index.slice_indexer(*limits)] = True
    except (ValueError, TypeError, KeyError, OverflowError):
        example = "2001-01-01/2004-12-31" if dated else "100/250"
        raise StatewiseError(f'{what} must be a period such as "{example}", not {period!r}.') from None
    return steps
