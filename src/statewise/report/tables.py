"""The report's tables, as rows of text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statewise.esdp.description import parameter_table
from statewise.report.draw.search import differences
from statewise.report.evidence import FREE, ONE_STEP, PARAMETERS, Evidence
from statewise.report.words import fixed, meaning, number, percent, score

_RANKED = 8


class Table(NamedTuple):
    """The first `labels` columns are text, and the rest numbers. A row of one cell heads a group of rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


def of(frame: pd.DataFrame, formats: Mapping[str, Callable[[Any], str]] | None = None) -> Table:
    """Any table, with its index and then its text on the left."""
    words = [name for name in frame if frame[name].dtype.kind not in "fiu"]
    frame = frame[[*words, *frame.columns.drop(words)]]
    keys = [list(map(str, key)) if isinstance(key, tuple) else [str(key)] for key in frame.index]
    cells = zip(*(map((formats or {}).get(name, number), frame[name].tolist()) for name in frame), strict=True)
    rows = [[*key, *row] for key, row in zip(keys, cells, strict=True)]
    return Table([*(name or "" for name in frame.index.names), *frame.columns], rows, frame.index.nlevels + len(words))


def validation(evidence: Evidence) -> Table:
    """The four levels of validation, each with the recommended model above its members and baselines."""
    table, fitted = evidence.outcome.validation, evidence.outcome.esdp.in_sample
    own = {level: table.loc[[level]].set_axis(["Recommended model"]) for level in (FREE, ONE_STEP, PARAMETERS)}
    levels = {
        "Free run: driven by the inputs alone, with bands from parameters and errors": [
            own[FREE],
            evidence.rivals(FREE),
        ],
        "Free run, with bands from the uncertainty of the parameters alone": [own[PARAMETERS]],
        "One step ahead: knowing the observations so far": [
            *(own[ONE_STEP], evidence.rivals(ONE_STEP)),
            table[table.index == "persistence"].rename({"persistence": "persistence (no change)"}),
        ],
    }
    if fitted:
        levels["In-sample fit: one step ahead on the steps that were fitted, so not a test"] = [
            pd.DataFrame([fitted], ["ESDP"])
        ]
    unit = f" ({unit})" if (unit := evidence.runs.units.of(evidence.runs.output)) else ""
    formats: dict[str, Callable[[Any], str]] = dict.fromkeys(("nse", "kge"), lambda value: score(value, 3))
    formats |= {"rmse": number, "crps": number, "coverage": percent, "steps": lambda steps: f"{steps:,.0f}"}
    rows: list[Sequence[str]] = []
    for level, parts in levels.items():
        rows.append([level])
        rows += [row for part in parts for row in of(part.reindex(columns=list(formats)).astype(float), formats).rows]
    return Table(["", "NSE", "KGE", f"RMSE{unit}", f"CRPS{unit}", "In 90% band", "Steps"], rows)


def floods(evidence: Evidence) -> Table:
    timeline = evidence.timeline
    rows = [
        [
            timeline.when(event["at"]),
            *(number(event["observed"]), number(event["simulated"]), percent(event["peak error"], signed=True)),
            f"{timeline.length(abs(shift))} {'late' if shift > 0 else 'early'}"
            if (shift := event["timing"])
            else "on time",
            percent(event["volume error"], signed=True),
            f"{number(event['lower'])} to {number(event['upper'])}",
            "yes" if event["held"] else "no",
        ]
        for event in evidence.events.to_dict("records")
    ]
    header = ["Peak at", "Observed", "Simulated", "Peak error", "Timing", "Volume error", "90% band", "Held"]
    return Table(header, rows)


def ranking(evidence: Evidence) -> Table:
    best = evidence.outcome.identification.table.head(_RANKED)
    shown = {
        "structure": [
            "constant parameters only" if text == "…" else text for text in differences(list(best["formula"]))
        ],
        "score, less the best": best["score"] - best["score"].iloc[0],
        "probability": best["probability"],
        "edf": best["edf"],
    }
    formats = {"score, less the best": lambda gap: fixed(gap, 1) if np.isfinite(gap) else "unstable"}
    return of(pd.DataFrame(shown), formats | {"probability": fixed, "edf": lambda edf: fixed(edf, 1)})


def parameters(evidence: Evidence) -> Table:
    table = parameter_table(evidence.outcome.esdp).rename_axis("term")
    table.loc[table["states"] == "none", ["5%", "95%"]] = np.nan  # they would be taken for an interval
    return of(table, {"edf": lambda edf: fixed(edf, 1)})


def names(evidence: Evidence) -> Table:
    """What each name in the equation or among the offered states stands for."""
    outcome = evidence.outcome
    formula, offered = outcome.esdp.equation.formula, outcome.identification.space.offered_as.values()
    parts = [part for whole in (*formula.regressors, *formula.states, *offered) for part in whole.walk()]
    named = {str(part): part for part in reversed(parts) if part.kind == "named"}
    order = dict.fromkeys(str(part) for part in parts if part.kind == "named")
    rows = [[name, meaning(named[name]), str(named[name].arguments[0])] for name in order]
    return Table(["Name", "Meaning", "Definition"], rows, 3)


def record(evidence: Evidence) -> Table:
    """The columns that the model reads."""
    runs, inside = evidence.runs, evidence.timeline.record >= 0
    columns = pd.DataFrame({runs.units.label(name): runs.column(name)[inside] for name in runs.columns})
    shown = {"mean": columns.mean(), "least": columns.min(), "greatest": columns.max(), "missing": columns.isna().sum()}
    return of(pd.DataFrame(shown).rename_axis("column"))
