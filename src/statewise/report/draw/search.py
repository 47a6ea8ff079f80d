"""Pictures of a search among structures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from statewise.esdp.formula import parse_formula
from statewise.report.canvas import BLUE, INK, TEXT, Where, colour, label, legend, panels, short

_MOST_GROUPS = 7


def scores(table: pd.DataFrame, ax: Where) -> Figure:
    """Every finite score, with structures from the simplest on, and a colour for each delay."""
    table = table[np.isfinite(table["score"])]
    delays = table["delay"].astype(str)
    delays = delays.where(delays.isin(delays.unique()[: _MOST_GROUPS - 1]), "other")
    ordered = table.assign(group=delays).sort_values(["group", "output_lags", "states", "formula"])
    ordered["number"] = np.arange(1, len(ordered) + 1)
    figure, (panel,) = panels(ax, height=3, width=4.6 if len(table) < 500 else 9)
    entries = {
        f"delay {name}": panel.plot(part["number"], part["score"], ".", color=colour(number), markersize=3)[0]
        for number, (name, part) in enumerate(ordered.groupby("group"))
    }
    entries = entries if len(entries) > 1 else {}
    best = ordered.loc[table.index[:1]]
    (entries["best"],) = panel.plot(best["number"], best["score"], "o", color=INK, mfc="none", markersize=8)
    label(panel, f"structure, by {'delay and then by ' * (len(entries) > 1)}size", "score", "Score of each structure")
    low, high = panel.get_ylim()
    panel.set_ylim(low - 0.15 * (high - low), high)
    legend(panel, entries, loc="lower right", ncols=4)
    return figure


def ranking(table: pd.DataFrame, ax: Where) -> Figure:
    figure, (panel,) = panels(ax, height=0.9 + 0.36 * len(table))
    places = np.arange(len(table))
    panel.bar_label(panel.barh(places, table["probability"], color=BLUE, height=0.6), fmt="%.2f", padding=3, fontsize=8)
    names = [short(text, 70) for text in differences(list(table["formula"]))]
    panel.set_yticks(places, names, **TEXT | {"fontsize": 8})
    panel.set(xlim=(0, 1.1), ylim=(len(table) - 0.4, -0.6))
    label(panel, "probability", title="The best structures")
    return figure


def differences(formulas: list[str]) -> list[str]:
    """Each formula's right side. In long ones, "…" stands for the constant terms in regressors that all have."""
    parsed = [parse_formula(formula) for formula in formulas]
    shared = set(parsed[0].regressors).intersection(*(formula.regressors for formula in parsed))
    shared = shared if len(shared) > 3 else set()
    kept = ([str(term) for term in one.terms if term.states or term.regressor not in shared] for one in parsed)
    return [" + ".join(terms + ["…"] * (len(terms) < len(one.terms))) for terms, one in zip(kept, parsed, strict=True)]
