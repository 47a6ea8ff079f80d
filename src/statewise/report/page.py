"""The report: one HTML page that needs nothing but a browser."""

import base64
import platform
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from statewise import __version__
from statewise.compute import serial_blas
from statewise.pooling import Average
from statewise.records import describe_step
from statewise.records.files import PathLike, atomic
from statewise.report import findings, mechanism, tables, words
from statewise.report.behaviour import behaviour
from statewise.report.canvas import panels, png
from statewise.report.draw import diagnostics, experts, parameters, search, series
from statewise.report.evidence import Evidence
from statewise.report.hydrograph import hydrograph_data
from statewise.report.outcome import Outcome

_DPI = 150
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "matplotlib")
_WEIGHTS_SHOWN = 1100  # steps: more would be finer than the picture's pixels
_STATES_SHOWN = 10


def write_report(outcome: Outcome, path: PathLike) -> None:
    """Write the page, whole or not at all."""
    with serial_blas():
        page = _template().render(_content(Evidence(outcome)))
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("statewise.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    formats = {"number": words.number, "fixed": words.fixed, "percent": words.percent, "score": words.score}
    environment.filters |= formats | {"table": tables.of}
    environment.globals |= formats
    return environment.get_template("report.html")


def _content(evidence: Evidence) -> dict[str, Any]:
    outcome, timeline, step = evidence.outcome, evidence.timeline, evidence.timeline.step
    return {
        "outcome": outcome,
        "evidence": evidence,
        "scores": outcome.validation.to_dict("index"),
        "extent": f"{timeline.when(0)} to {timeline.when(len(timeline.times) - 1)}",
        "steps": f"{sum(map(len, outcome.data)):,} steps" + (f" of {describe_step(step)}" if step else ""),
        "behaviour": list(behaviour(evidence)),
        "skill": list(findings.skill(evidence)),
        "cautions": list(findings.cautions(evidence)),
        "hydrograph": hydrograph_data(evidence),
        "pool": outcome.model if isinstance(outcome.model, Average) else None,
        "equation": words.equation(outcome.esdp.equation),
        "esdp": (esdp := outcome.esdp.summary()),
        "esdp_facts": [fact for fact in esdp.facts.items() if not fact[0].startswith(("formula", "where "))],
        "expert_parameters": words.EXPERT_PARAMETERS,
        "hme": outcome.hme and outcome.hme.summary(),
        "predictors": {name: words.meaning(name) for name in (evidence.gates[0] if evidence.gates else ())},
        "tables": {
            make.__name__: make(evidence)
            for make in (
                tables.validation,
                tables.floods,
                tables.ranking,
                tables.parameters,
                tables.names,
                tables.record,
            )
        },
        "pictures": {name: _embedded(figure) for name, figure in _pictures(evidence)},
        "versions": {"statewise": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    }


def _pictures(evidence: Evidence) -> Iterator[tuple[str, Figure]]:
    """Those that apply, one at a time, so that only one is ever in memory."""
    outcome, runs, esdp, hme = evidence.outcome, evidence.runs, evidence.outcome.esdp, evidence.outcome.hme
    if outcome.truth is not None:
        yield "truth", parameters.truth(outcome.truth)
    if len(evidence.events):
        yield "events", series.events(runs, evidence.events.head(4), None)
    if evidence.maxima:
        yield "maxima", diagnostics.annual_maxima(runs, evidence.maxima, None)
    drawers: list[Callable[[Any], Figure]] = [lambda ax: search.scores(outcome.identification.table, ax)]
    if len(states := outcome.identification.state_probabilities.head(_STATES_SHOWN)):
        drawers.insert(0, lambda ax: experts.bars(states, "probability of driving a parameter", "States", ax))
    yield "search", _side_by_side(drawers)
    if varying := [regressor for regressor, own in esdp.structure.items() if own]:
        yield "parameters", parameters.curves(esdp, varying, {}, None)
    for name, curves in {"mechanism": evidence.readings, "delay": mechanism.delays(esdp)}.items():
        if curves:
            yield name, parameters.readings(curves, None)
    if hme and len(hme.experts) > 1:
        end = evidence.held_out[-1, 1] + 1
        yield "weights", series.weights(runs, hme, slice(max(end - _WEIGHTS_SHOWN, 0), end), None)
    if evidence.gates:
        yield "gates", experts.gates(*evidence.gates, None)
    if hme and hme.sampled:
        yield "posterior", experts.posterior(hme, None)
    if hme:
        yield "errors", experts.errors(pd.concat(hme.errors(runs.tables)), None)
    checks = [
        lambda ax: diagnostics.duration(runs, ax),
        lambda ax: diagnostics.autocorrelation(runs, 30, ax),
        lambda ax: diagnostics.reliability(runs, ax),
    ]
    yield "checks", _side_by_side(checks)


def _side_by_side(drawers: list[Callable[[Any], Figure]]) -> Figure:
    figure, axes = panels(None, len(drawers), len(drawers), height=3)
    for draw, panel in zip(drawers, axes, strict=True):
        draw(panel)
    return figure


def _embedded(figure: Figure) -> dict[str, Any]:
    data = base64.b64encode(png(figure, _DPI)).decode()
    return {"source": f"data:image/png;base64,{data}", "width": round(100 * figure.get_figwidth())}
