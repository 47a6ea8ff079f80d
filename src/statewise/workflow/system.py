"""The members that the main job fits to a system that is not a catchment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from statewise.compute import Array
from statewise.esdp.identification import identify
from statewise.evaluation import Fit, Training
from statewise.states import quote
from statewise.workflow.members import Frames, Member, Plan


@dataclass(frozen=True)
class System(Plan):
    records: Training
    inputs: Sequence[str]
    states: Sequence[str]
    dated: bool
    log: bool

    def members(self) -> list[Member]:
        output = self.records.signature.output

        def search(frames: Frames, _: Any = None) -> Any:
            offered = [f"{quote(output)}[t-1]", f"{quote(output)}[t-2]", *self.inputs, *self.states]
            return identify(
                frames,
                output=output,
                inputs=self.inputs,
                states=offered,
                output_lags=range(1, 5),
                input_lags=range(1, 5),
                delays=range(3),
                max_states=1,
                reach=1,
                transform="log" if self.log else None,
                warmup=self.records.signature.warmup,
            )

        return [Member("ESDP", search, lambda frames, found: found.best, search)]

    def join(self, fits: dict[str, Fit], observed: Array, unseen: Array, frames: Frames) -> Fit:
        return fits["ESDP"]
