"""What the main job found, which is all that the report is made from."""

from dataclasses import dataclass

import pandas as pd

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit
from statewise.hme import HMEFit


@dataclass(frozen=True, repr=False, eq=False)
class Outcome:
    """The fits to a whole record, and how the same recipe did on steps that it had not seen."""

    model: Fit
    """The recommended fit."""
    esdp: ESDPFit
    hme: HMEFit | None
    identification: Identification
    """The search that chose the structure of `esdp`."""
    trial: Fit
    """`model` as it was fitted without the held-out steps."""
    data: tuple[pd.DataFrame, ...]
    """The records on a regular axis, in the models' units."""
    held_out: tuple[Array, ...]
    """For each record, the steps on which `trial` was scored."""
    validation: pd.DataFrame
    """Held-out scores in the user's units, laid out as by `Fit.validate`."""
    seed: int
    ignored: tuple[str, ...] = ()
    """Columns that no model reads."""
    notes: tuple[str, ...] = ()
    """What was done to the data, and any warning that was raised."""
    title: str = ""
    command: str = ""
    """The call or command line that reproduces this."""
    truth: pd.DataFrame | None = None
    """For a synthetic record: `truth`, `estimate`, `lower` and `upper` against a state. The axes carry their names."""
