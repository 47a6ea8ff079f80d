"""The result of the main job, and the files that it leaves."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from statewise import __version__
from statewise.evaluation import Summary
from statewise.pooling import Average
from statewise.records import Recipe, atomic
from statewise.report.outcome import Outcome


@dataclass(frozen=True, repr=False, eq=False)
class Study(Outcome):
    """What `run` found: `model` to predict with, `esdp` and `hme` to learn from, and their held-out `validation`."""

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from statewise.report.page import write_report

        write_report(self, path)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, summary.json and the model files. None replaces an earlier one until all are complete."""
        with ExitStack() as pending:

            def staged(name: str) -> Path:
                return pending.enter_context(atomic(Path(folder, name)))

            staged("summary.json").write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")
            for name, fit in {"model.nc": self.model, "esdp.nc": self.esdp, "hme.nc": self.hme}.items():
                if fit is not None:
                    fit.save(staged(name))
            self.report(staged("report.html"))
        if self.hme is None:
            Path(folder, "hme.nc").unlink(missing_ok=True)  # an earlier run's would pass for this one's

    def summary(self) -> Summary:
        facts = {"ESDP": self.esdp.formula, "held out": ", ".join(" to ".join(ends) for ends in self._periods())}
        facts |= {"ignored columns": ", ".join(self.ignored)} if self.ignored else {}
        tables = {"Held-out scores": self.validation}
        if isinstance(self.model, Average):
            tables["Members"] = self.model.contributions
        if self.truth is not None:
            tables[f"Estimate and truth: {self.truth.columns.name}"] = self.truth.rename_axis(columns=None)
        return Summary(self.title or "Study", facts, tables, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The content of summary.json."""
        signature, found = self.model.signature, self.identification
        is_flow = signature.recipe and signature.output == "flow"
        return {
            "title": self.title,
            "output": signature.output,
            "inputs": list(signature.inputs),
            "ignored": list(self.ignored),
            "unit": Recipe.from_dict(signature.recipe).flow_unit if signature.recipe and is_flow else None,
            "steps": sum(map(len, self.data)),
            "warmup": signature.warmup,
            "held_out": self._periods(),
            "validation": _plain(self.validation),
            "members": _plain(self.model.contributions) if isinstance(self.model, Average) else None,
            "esdp": {
                "formula": self.esdp.formula,
                "structure": {name: list(states) for name, states in self.esdp.structure.items()},
                "where": self.esdp.where,
                "candidates": found.n_candidates,
                "scored": found.n_scored,
                "state_probabilities": found.state_probabilities.to_dict(),
            },
            "hme": self.hme and {"experts": self.hme.experts, "bic": self.hme.bic, "converged": self.hme.converged},
            "notes": list(self.notes),
            "command": self.command,
            "seed": self.seed,
            "version": __version__,
        }

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _periods(self) -> list[list[str]]:
        spans = [frame.index[steps] for frame, steps in zip(self.data, self.held_out, strict=True)]
        return [list(span[[0, -1]].astype(str)) for span in spans if len(span)]


def _plain(table: pd.DataFrame) -> dict[str, Any]:
    """Rows as dicts, with None for what is not a finite number."""
    return json.loads(table.to_json(orient="index", double_precision=15))
