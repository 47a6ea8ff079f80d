"""The members that the main job fits to a system that is not a catchment."""

from collections.abc import Sequence
from typing import Any

from statewise.esdp.identification import identify
from statewise.evaluation import Training
from statewise.states import quote
from statewise.workflow.members import Frames, Member


def system_members(records: Training, inputs: Sequence[str], states: Sequence[str], dated: bool, transform: Any) -> list[Member]:
    output = records.signature.output

    def search(frames: Frames, _: Any = None) -> Any:
        offered = [f"{quote(output)}[t-1]", f"{quote(output)}[t-2]", *inputs, *states]
        return identify(frames, output=output, inputs=inputs, states=offered, output_lags=range(1, 5), input_lags=range(1, 5), delays=range(3), max_states=1, reach=1, transform=transform, warmup=records.signature.warmup)

    return [Member("ESDP", search, lambda frames, found: found.best, search)]
