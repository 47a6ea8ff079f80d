"""The opening sentences on how well the held-out steps were predicted, and on any reason for distrust."""

from collections.abc import Iterator

import numpy as np

from statewise.pooling import Average
from statewise.report.evidence import FREE, ONE_STEP, Evidence
from statewise.report.words import listed, percent, score

_RIVALS = {"GR4J": "a calibrated GR4J", "linear ARX": "a linear ARX model"}


def skill(evidence: Evidence) -> Iterator[str]:
    """How well the held-out steps were predicted."""
    table, runs, rivals = evidence.outcome.validation, evidence.runs, evidence.rivals(FREE)
    free, ahead = table.loc[FREE], table.loc[ONE_STEP]
    baselines = {name: words for name, words in _RIVALS.items() if name in rivals.index}
    scores = [f"{score(rivals['nse'][name])} for {words}" for name, words in baselines.items()]
    yield (
        f"The model was tested on {evidence.timeline.length(evidence.steps)} that it had not seen. Without any observed"
        f" {runs.output} it scored a Nash–Sutcliffe efficiency (NSE) of {score(free['nse'])}"
        + (f", against {listed(scores)}" if scores else "")
        + ". An NSE of 1 is perfect, and 0 is no better than the mean."
    )
    for name, words in list(baselines.items())[:1]:
        change = free["crps"] / max(rivals["crps"][name], 1e-300) - 1
        size = f"{percent(abs(change))} {'smaller' if change < 0 else 'larger'} than"
        size = "about the same as" if abs(change) < 0.005 else "more than twice" if change > 1 else size
        yield f"Judged on its whole range of outcomes (CRPS), its error was {size} that of {words}."
    yield f"Its 90% band held {percent(free['coverage'])} of the observations." + (
        f" {_total(evidence.bias)}" if evidence.is_flow and np.isfinite(evidence.bias) else ""
    )
    naive = table["nse"].get("persistence", np.nan)
    yield (
        f"Forecasting {evidence.timeline.length(1)} ahead from the latest {runs.output}, it scored"
        f" {score(ahead['nse'])}" + (f", against {score(naive)} for assuming no change." if np.isfinite(naive) else ".")
    )
    if len(events := evidence.events) > 1:
        yield (
            f"Over the {len(events)} largest held-out {'floods' if evidence.is_flow else 'peaks'}, the median error in"
            f" the peak was {percent(events['peak error'].median(), signed=True)}, and the band held"
            f" {events['held'].sum() or 'none'} of them."
        )
    if isinstance(model := evidence.outcome.model, Average):
        shares = model.weights.sort_values(ascending=False)
        parts = [f"{name} ({percent(share)})" for name, share in shares.items() if share >= 0.005]
        yield f"The recommended model blends {listed(parts)}. ESDP is an equation whose parameters follow states" + (
            ", and HME a mixture of conceptual models." if "HME" in shares else "."
        )


def cautions(evidence: Evidence) -> Iterator[str]:
    """Any reason for distrust."""
    outcome, timeline, rivals = evidence.outcome, evidence.timeline, evidence.rivals(FREE)
    free, ahead = outcome.validation.loc[FREE], outcome.validation.loc[ONE_STEP]
    if not np.isfinite(free["nse"]):
        yield f"The held-out {evidence.runs.output} never changes, so it cannot test the model."
    elif free["nse"] < 0.5:
        yield f"The free run explains little of the held-out record (NSE {score(free['nse'])})." + (
            " With no input to drive it, only its forecasts are of use." * (not outcome.model.signature.inputs)
        )
    for name, words in _RIVALS.items():
        if rivals["nse"].get(name, -np.inf) > free["nse"] + 0.02:
            yield f"On the held-out steps, {words} had a higher NSE than the recommended model."
        elif 1.1 * rivals["crps"].get(name, np.inf) < free["crps"]:
            yield f"On the held-out steps, {words} had better bands (a lower CRPS) than the recommended model."
    if outcome.validation["nse"].get("persistence", -np.inf) > ahead["nse"] + 0.005:
        yield "One step ahead, assuming no change did better than the model."
    if not 0.8 <= free["coverage"] <= 0.98:
        verdict = "narrow" if free["coverage"] < 0.8 else "wide"
        yield f"The 90% band was too {verdict}: it held {percent(free['coverage'])} of the held-out observations."
    if evidence.diverges:
        yield "Some free runs go far beyond anything observed, so distrust the band. The pictures cut them off."
    if evidence.implausible:
        yield (
            "The ESDP equation has an impossible runoff coefficient, so distrust its time constants and shares. The"
            " record may be too short to size its slow stores, or the rain may be too low."
        )
    if evidence.is_flow and abs(evidence.bias) > 0.15:
        yield _total(evidence.bias)
    if len(events := evidence.events) > 2 and (events["observed"] > events["upper"]).mean() > 0.5:
        yield "Most of the largest held-out peaks rose above the band. Do not size floods from this model alone."
    if evidence.outside > 0.02 * evidence.steps:
        yield (
            f"At {evidence.outside:,} held-out steps ({percent(evidence.outside / evidence.steps)}) a state lay beyond"
            " the range that had been fitted, so the model was extrapolating."
        )
    if evidence.steps < (300 / outcome.model.signature.days if evidence.is_flow else 100):
        span = timeline.length(evidence.steps)
        yield f"The test covers only {span}, so its scores may not hold in other conditions."
    if (share := evidence.runs.gap.mean()) > 0.1:
        yield f"Gaps in the forcing, and the time to settle after them, take {percent(share)} of the record."
    if outcome.hme and outcome.hme.sampled and not outcome.hme.converged:
        yield "The sampler for the mixture of experts did not converge, so distrust its parameters' intervals."


def _total(bias: float) -> str:
    verdict = (
        f"{percent(abs(bias))} too {'high' if bias > 0 else 'low'}" if abs(bias) >= 0.005 else "right to within 1%"
    )
    return f"The simulated total of held-out flow was {verdict}."
