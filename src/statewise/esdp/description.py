"""An ESDP fit in words and tables."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from statewise.esdp.reading import mechanism_notes, mechanism_table
from statewise.evaluation import Summary

if TYPE_CHECKING:
    from statewise.esdp.fit import ESDPFit


def parameter_table(fit: "ESDPFit") -> pd.DataFrame:
    """Each parameter over the fitted states: its median, the range of its central 90%, and its uncertainty."""
    rows = {}
    for (regressor, states), parameter in zip(fit.structure.items(), fit.maps.values(), strict=True):
        low, median, high = np.quantile(parameter(*parameter.support), [0.05, 0.5, 0.95])
        rows[regressor] = {
            "states": ", ".join(states) or "none",
            "median": median,
            "5%": low,
            "95%": high,
            "standard error": float(np.median(parameter.standard_error(*parameter.support))),
            "edf": parameter.edf,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def describe(fit: "ESDPFit") -> Summary:
    equation = fit.equation
    facts = {"formula": fit.formula + (f", in the log of {equation.formula.output}" if equation.log else "")}
    facts |= {f"where {name}": definition for name, definition in fit.where.items()}
    facts["fitted to"] = "the error of its free run" if fit.refined else "its one-step errors"
    facts["errors"] = f"{'added to the output' if fit.refined else 'in the equation'}: {equation.errors.describe()}"
    if equation.hindsight:
        facts["errors"] += " of the previous output" + (" and the prediction" if equation.hindsight < 1 else "")
    axes = {
        state: axis
        for states, parameter in zip(fit.structure.values(), equation.maps, strict=True)
        for state, axis in zip(states, parameter.axes, strict=True)
    }
    if axes:
        reach = max(axis.reach for axis in axes.values())
        straight = f"go straight on for {reach:.0%} of the range, then " if reach else ""
        facts["beyond the fitted states"] = f"parameters {straight}stay level"
    if fit.in_sample:
        facts["in-sample NSE"] = f"{fit.in_sample['nse']:.4f} one step ahead, on {fit.in_sample['steps']:,} steps"
    notes = [
        f"{state} never changes in the training record, so it cannot drive anything."
        for state, axis in axes.items()
        if len(axis.variances) == 1
    ]
    tables = {"Parameters": parameter_table(fit)}
    if len(mechanism := mechanism_table(fit)):
        tables["Mechanism"] = mechanism
        notes += mechanism_notes(mechanism)
    return Summary("ESDP model", facts, tables, tuple(notes))
