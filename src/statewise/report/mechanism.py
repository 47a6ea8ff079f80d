"""Which parts of an ESDP model's mechanistic reading are worth a picture or a sentence."""

import numpy as np
import pandas as pd

from statewise.esdp import reading
from statewise.esdp.fit import ESDPFit
from statewise.report.units import Units

_LEAST_CHANGE = 0.02  # of a quantity's size
_CUSTOMARY = {"runoff coefficient": "soil wetness", "recession time constant": "flow"}


def curves(fit: ESDPFit, state: str | None = None) -> list[pd.DataFrame]:
    """A one-column table for each quantity that varies, with its unit in `attrs`.

    It lies along `state`, or along the one that hydrologists plot it against, or else the one that moves it most.
    """
    units, states = Units(fit.signature, {}), [state] if state else reading.mechanism_states(fit)
    best: dict[str, tuple[float, pd.DataFrame]] = {}
    for own in states:
        table = fit.mechanism_by_state(own)
        index = (table.index * units.factor(own)).rename(units.label(own))
        for name, values in table.items():
            # The quick share mirrors the slow one, and delays have a picture of their own.
            if name.startswith(("quick share", "delay of")) or len(known := values[np.isfinite(values)]) < 2:
                continue
            change = (known.max() - known.min()) / max(known.abs().max(), 1e-300)
            merit = np.inf if _CUSTOMARY.get(name) == own else change
            if change > _LEAST_CHANGE and merit > best.get(name, (0,))[0]:
                best[name] = merit, _curve(name, values.set_axis(index), table.attrs["units"][name])
    return [table for _, table in best.values()]


def delays(fit: ESDPFit) -> list[pd.DataFrame]:
    """As `curves`, for each input whose delay depends on a state."""
    return [_curve(f"delay of {name}", own["delay"], own.attrs["units"]["delay"]) for name, own in fit.delay().items()]


def _curve(name: str, values: pd.Series, unit: str) -> pd.DataFrame:
    table = values.to_frame(name)
    table.attrs = {"unit": unit}
    return table
