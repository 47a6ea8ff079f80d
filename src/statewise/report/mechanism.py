"""Which parts of an ESDP model's mechanistic reading are worth a picture or a sentence."""

import numpy as np
import pandas as pd

from statewise.esdp import reading
from statewise.esdp.fit import ESDPFit

_LEAST_CHANGE = 0.02  # of a quantity's size


def curves(fit: ESDPFit, state: str | None = None) -> list[pd.DataFrame]:
    """A one-column table for each quantity that varies, along `state` or along the state that moves it most."""
    states = [state] if state else [str(own) for own in fit.equation.formula.states]
    best: dict[str, tuple[float, pd.DataFrame]] = {}
    for table in (reading.mechanism_by_state(fit, name) for name in states):
        for name, values in table.items():
            known = values[np.isfinite(values)]
            change = (known.max() - known.min()) / max(known.abs().max(), 1e-300) if len(known) > 1 else 0
            # The quick share mirrors the slow one, and delays have a picture of their own.
            if change > best.get(name, (_LEAST_CHANGE,))[0] and not name.startswith(("quick share", "delay of")):
                best[name] = change, _with_unit(values.to_frame(), table.attrs["units"][name])
    return [table for _, table in best.values()]


def delays(fit: ESDPFit) -> list[pd.DataFrame]:
    """A table for each input whose delay depends on a state."""
    return [
        _with_unit(
            table.rename(columns={"delay": f"delay of {name}"}), table.attrs.get("units", {}).get("delay", "steps")
        )
        for name, table in fit.delays.items()
    ]


def _with_unit(table: pd.DataFrame, unit: str) -> pd.DataFrame:
    table.attrs = {"unit": unit}
    return table
