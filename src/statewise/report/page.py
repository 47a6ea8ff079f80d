"""The report: one HTML page that needs nothing but a browser."""

from statewise.records.files import PathLike, atomic
from statewise.report.outcome import Outcome


def write_report(outcome: Outcome, path: PathLike) -> None:
    """Write the page, whole or not at all."""
    page = f"<!doctype html><meta charset=utf-8>{outcome.model._repr_html_()}{outcome.validation.to_html()}"
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
