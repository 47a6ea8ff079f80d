"""A batch at a glance: summary.csv, and a page that compares the records and links their reports."""

import os
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

from statewise import __version__
from statewise.records import atomic, write_csv

_MODELS = {
    "nse": "Recommended",
    "nse_esdp": "ESDP",
    "nse_hme": "HME",
    "nse_gr4j": "GR4J",
    "nse_linear_arx": "Linear ARX",
}
_SCORES = {"nse": "NSE", "kge": "KGE", "coverage": "Coverage", "nse_one_step": "NSE, one step"} | {
    column: f"NSE, {name}" for column, name in _MODELS.items() if column != "nse"
}
_COLUMNS = ("status", "reason", "steps", *_SCORES, "crps", "unit", "states", "formula", "converged", "notes")
_POINTS = 200  # on a curve, however many records there are


class _Curve(NamedTuple):
    """The distribution of one model's NSE over the records, in a box of 100 by 100."""

    column: str
    name: str
    median: float
    points: str


def write_overview(rows: dict[str, dict[str, Any]], out: Path) -> pd.DataFrame:
    """Write summary.csv and index.html, and return the summary."""
    from jinja2 import Environment

    # A file's name may hold bytes that are no text.
    shown = {name: name.encode(errors="backslashreplace").decode() for name in rows}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(shown.values()), name="record"), list(_COLUMNS))
    table = table.astype({"steps": "Int64", "converged": "boolean"} | dict.fromkeys([*_SCORES, "crps"], float))
    write_csv(table, out / "summary.csv")

    done = {name: row for name, row in rows.items() if row["status"] == "ok"}
    states = Counter(state for row in done.values() for state in (row["states"] or "none").split("; "))
    template = Environment(autoescape=True, trim_blocks=True).from_string(
        files(__package__).joinpath("index.html.jinja").read_text(encoding="utf-8")
    )
    page = template.render(
        done=[(shown[name], f"{quote(os.fsencode(name))}/report.html", row) for name, row in done.items()],
        failed=[(shown[name], row["reason"]) for name, row in rows.items() if name not in done],
        scores={column: heading for column, heading in _SCORES.items() if table[column].notna().any()},
        curves=[_curve(table[column].dropna(), name) for column, name in _MODELS.items() if table[column].count()],
        states=states.most_common(10),
        version=__version__,
    )
    with atomic(out / "index.html") as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return table


def _curve(scores: pd.Series, name: str) -> _Curve:
    shares = np.linspace(0, 1, min(len(scores), _POINTS) + 1)
    across = 100 * np.quantile(scores, (shares[:-1] + shares[1:]) / 2, method="inverted_cdf").clip(0, 1)
    down = 100 * (1 - shares)
    steps = (f"{x:.1f},{low:.1f} {x:.1f},{high:.1f}" for x, low, high in zip(across, down, down[1:], strict=False))
    return _Curve(str(scores.name), name, scores.median(), " ".join(steps))
