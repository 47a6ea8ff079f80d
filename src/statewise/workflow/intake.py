"""What the main job reads of a record: its output, the columns that may drive it, and the warm-up."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from statewise.esdp.identification import expressions
from statewise.evaluation import Data, Length, Training, frames_of, step_in, training
from statewise.exceptions import StatewiseError
from statewise.records import numeric, prepare
from statewise.states import refuse_leak
from statewise.workflow.splits import Period, blanked, scaled_warmup, within

_WEATHER = ("rain", "pet", "temp", "radiation")
_MOST_LOST = 0.04  # share of the steps; each gap costs several times its length in settling
_LEAST_PET = 0.3  # share of the steps
_SYSTEM_WARMUP = 200


@dataclass(frozen=True)
class Intake:
    """Clean records, and what was left out of them."""

    frames: tuple[pd.DataFrame, ...]
    records: Training
    inputs: tuple[str, ...]
    is_catchment: bool
    ignored: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def dated(self) -> bool:
        return self.records.signature.step is not None and not self.frames[0].attrs.get("undated")


def take_in(
    data: Data,
    output: str | None,
    inputs: Sequence[str] | None,
    states: Sequence[str],
    *,
    log: bool,
    warmup: Length | None,
    exclude: Sequence[Period],
    latitude: float | None,
) -> Intake:
    """A record is a catchment unless another output, an input that is not weather, or the log is asked for."""
    output, named = output or "flow", None if inputs is None else list(inputs)
    is_catchment = output == "flow" and not log and (named is None or ("rain" in named and {*named} <= {*_WEATHER}))
    roles = {} if is_catchment else {"output": output, "inputs": named}
    frames = frames_of(prepare(*frames_of(data), latitude=latitude, **roles))  # type: ignore[arg-type]
    for frame in frames:
        _require(frame, [output, *(named or ["rain"] * is_catchment)] if is_catchment else [output], is_catchment)
    for period in exclude:
        frames = [blanked(frame, output, within(frame, period, "exclude")) for frame in frames]
    present = [name for name in frames[0] if all(name in frame and frame[name].notna().any() for frame in frames)]
    notes = [note for frame in frames for note in frame.attrs["notes"]]
    if named is None and (is_catchment or output == "flow"):
        frames, named = _weather(frames, [name for name in _WEATHER if name in present], notes)
    elif named is None and (
        others := [name for name in present if name != output and frames[0][name].dtype.kind in "fi"]
    ):
        notes.append(f"No inputs were named, so {output} is modelled from its own past. {others[0]} could be one.")
    parts = expressions([*(named or ()), *states], {}, set(present))
    for part in expressions(states, {}, set(present)):
        refuse_leak(part, [output])
    read = list(dict.fromkeys(name for part in parts for name in part.columns if name != output))
    if warmup is None:
        year = round(pd.Timedelta(days=365) / (step_in(frames) or pd.Timedelta(days=1)))
        warmup = scaled_warmup(frames, output, *((year, 0.2) if "rain" in read else (_SYSTEM_WARMUP, 0.05)))
    records = training(frames, output, read, warmup=warmup)
    ignored = dict.fromkeys(name for frame in frames for name in frame if name not in (output, *read))
    return Intake(
        tuple(frames),
        records,
        tuple(named or ()),
        is_catchment,
        tuple(ignored),
        (*dict.fromkeys(notes), *records.notes),
    )


def _require(frame: pd.DataFrame, names: Sequence[str], is_catchment: bool) -> None:
    if is_catchment and (absent := [name for name in names if name not in frame]):
        raise StatewiseError(
            f"{frame.attrs['source']} has no {absent[0]}. Its columns are {', '.join(frame.columns)}. Choose one with "
            f"--{absent[0]}, or name the columns of another kind of system with --output and --inputs."
        )
    numeric(frame, names)


def _weather(frames: list[pd.DataFrame], names: list[str], notes: list[str]) -> tuple[list[pd.DataFrame], list[str]]:
    """The weather that is complete enough to use. PET is too important to drop, and too regular to need to."""
    whole, kept = pd.concat(frames), []
    wanted = whole.reindex(columns=["rain", "flow"]).notna().all(axis=1).to_numpy()
    for name in names:
        missing = whole[name].isna().to_numpy()[wanted].mean() if wanted.any() else 0
        if missing > _MOST_LOST and name == "pet" and missing < 1 - _LEAST_PET:
            notes.append(f"PET is missing at {missing:.0%} of the steps, where its mean for the month stands in.")
            frames = [frame.assign(pet=_by_month(frame["pet"])) for frame in frames]
        elif missing > _MOST_LOST:
            notes.append(f"{name} is not used, because it is missing at {missing:.0%} of the steps.")
            continue
        kept.append(name)
    return frames, kept


def _by_month(series: pd.Series) -> pd.Series:
    if isinstance(series.index, pd.DatetimeIndex):
        series = series.fillna(series.groupby([series.index.month, series.index.hour]).transform("mean"))
    return series.fillna(series.mean())
