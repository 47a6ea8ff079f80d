"""A description of a result that prints in a terminal and shows in a notebook."""

from dataclasses import dataclass, field
from html import escape

import pandas as pd


def _number(value: float) -> str:
    return f"{value:.4g}"


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, labelled facts, tables and notes. `summary["name"]` gives a table or a fact."""

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> pd.DataFrame | str:
        return self.tables[name] if name in self.tables else self.facts[name]

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        parts = ["\n".join([self.title, *(f"  {name:{width}}  {fact}" for name, fact in self.facts.items())])]
        parts += [f"{name}\n{table.to_string(float_format=_number, na_rep='-')}" for name, table in self.tables.items()]
        return "\n\n".join([*parts, *self.notes])

    def _repr_html_(self) -> str:
        facts = "".join(f"<tr><th>{escape(name)}</th><td>{escape(fact)}</td></tr>" for name, fact in self.facts.items())
        tables = (
            f"<p><b>{escape(name)}</b></p>{table.to_html(float_format=_number, na_rep='-')}"
            for name, table in self.tables.items()
        )
        notes = (f"<p>{escape(note)}</p>" for note in self.notes)
        return "".join([f"<p><b>{escape(self.title)}</b></p><table>{facts}</table>", *tables, *notes])
