"""The sentences that open the report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from statewise.esdp import reading
from statewise.esdp.formula import ONE, Term
from statewise.esdp.maps import ParameterMap
from statewise.pooling import Average
from statewise.report.draw.experts import by_class
from statewise.report.evidence import FREE, ONE_STEP, Evidence
from statewise.report.words import capital, fixed, listed, meaning, number, percent
from statewise.states import Expression

_MOST_TERMS = 5
_RIVALS = {"GR4J": "a calibrated GR4J", "linear ARX": "a linear ARX model"}
_QUANTITIES = {
    "runoff coefficient": "the share of rain that becomes flow",
    "recession time constant": "the time that {output} takes to fall to 37%, once nothing drives it,",
    "slow share": "the share that takes the slow path",
}


def behaviour(evidence: Evidence) -> Iterator[str]:
    """Which states drive what."""
    outcome = evidence.outcome
    equation, found = outcome.esdp.equation, outcome.identification
    varying = [(term, own) for term, own in zip(equation.formula.terms, equation.maps, strict=True) if term.states]
    if not varying:
        stores = " beyond what its soil and routing stores already describe" * ("surplus" in outcome.esdp.where)
        yield f"The search found no state that changes the response of {evidence.runs.output}{stores}."
    for term, parameter in varying[:_MOST_TERMS]:
        yield _dependence(term, parameter, evidence.runs.output)
    if len(varying) > _MOST_TERMS:
        yield f"{len(varying) - _MOST_TERMS} more parameters depend on a state: see the fitted equation."
    if varying and len(likely := found.state_probabilities[found.state_probabilities >= 0.2].head(4)):
        meanings = state_meanings(evidence)
        odds = listed(f"{percent(min(share, 0.99))} for {meanings[name]}" for name, share in likely.items())
        yield f"The probability that a state matters is {odds}."
    yield from _mechanism(evidence)
    if evidence.gates:
        yield _regimes(*evidence.gates)


def skill(evidence: Evidence) -> Iterator[str]:
    """How well the held-out steps were predicted."""
    table, runs, rivals = evidence.outcome.validation, evidence.runs, evidence.rivals(FREE)
    free, ahead = table.loc[FREE], table.loc[ONE_STEP]
    baselines = {name: words for name, words in _RIVALS.items() if name in rivals.index}
    scores = [f"{fixed(rivals['nse'][name], 2)} for {words}" for name, words in baselines.items()]
    yield (
        f"The model was tested on {evidence.timeline.length(evidence.steps)} that it had not seen. Without any observed"
        f" {runs.output} it scored a Nash–Sutcliffe efficiency (NSE) of {fixed(free['nse'], 2)}"
        + (f", against {listed(scores)}" if scores else "")
        + ". An NSE of 1 is perfect, and 0 is no better than the mean."
    )
    for name, words in list(baselines.items())[:1]:
        change = free["crps"] / max(rivals["crps"][name], 1e-300) - 1
        size = f"{percent(abs(change))} {'smaller' if change < 0 else 'larger'} than"
        size = "about the same as" if abs(change) < 0.005 else size
        yield f"Judged on its whole range of outcomes (CRPS), its error was {size} that of {words}."
    yield f"Its 90% band held {percent(free['coverage'])} of the observations." + (
        f" The total flow was out by {percent(evidence.bias, signed=True)}." if evidence.is_flow else ""
    )
    naive = table["nse"].get("persistence", np.nan)
    yield (
        f"Forecasting {evidence.timeline.length(1)} ahead from the latest {runs.output}, it scored"
        f" {fixed(ahead['nse'], 2)}"
        + (f", against {fixed(naive, 2)} for assuming no change." if np.isfinite(naive) else ".")
    )
    if len(events := evidence.events) > 1:
        yield (
            f"Over the {len(events)} largest held-out {'floods' if evidence.is_flow else 'peaks'}, the median error in"
            f" the peak was {percent(events['peak error'].median(), signed=True)}, and the band held"
            f" {events['held'].sum()} of them."
        )
    if isinstance(model := evidence.outcome.model, Average):
        shares = model.weights.sort_values(ascending=False)
        yield f"The model is a blend of {listed(f'{name} ({percent(share)})' for name, share in shares.items())}."


def cautions(evidence: Evidence) -> Iterator[str]:
    """Any reason for distrust."""
    outcome, timeline, rivals = evidence.outcome, evidence.timeline, evidence.rivals(FREE)
    free, ahead = outcome.validation.loc[FREE], outcome.validation.loc[ONE_STEP]
    if not np.isfinite(free["nse"]):
        yield f"The held-out {evidence.runs.output} never changes, so it cannot test the model."
    elif free["nse"] < 0.5:
        yield f"The free run explains little of the held-out record (NSE {fixed(free['nse'], 2)})." + (
            " With no input to drive it, only its forecasts are of use." * (not outcome.model.signature.inputs)
        )
    for name, words in _RIVALS.items():
        if rivals["nse"].get(name, -np.inf) > free["nse"] + 0.02:
            yield f"On the held-out steps, {words} had a higher NSE than the recommended model."
    if outcome.validation["nse"].get("persistence", -np.inf) > ahead["nse"] + 0.005:
        yield "One step ahead, assuming no change did better than the model."
    if not 0.8 <= free["coverage"] <= 0.98:
        verdict = "narrow" if free["coverage"] < 0.8 else "wide"
        yield f"The 90% band was too {verdict}: it held {percent(free['coverage'])} of the held-out observations."
    if evidence.is_flow and abs(evidence.bias) > 0.15:
        yield f"The held-out total flow was out by {percent(evidence.bias, signed=True)}."
    if len(events := evidence.events) > 2 and (events["observed"] > events["upper"]).mean() > 0.5:
        yield "Most of the largest held-out peaks rose above the band. Do not size floods from this model alone."
    if evidence.outside > 0.02 * evidence.steps:
        yield (
            f"At {evidence.outside:,} held-out steps ({percent(evidence.outside / evidence.steps)}) a state lay beyond"
            " the range that had been fitted, so the model was extrapolating."
        )
    days = evidence.steps * outcome.model.signature.days
    if evidence.steps < 100 or (evidence.is_flow and days < 300):
        span = timeline.length(evidence.steps)
        yield f"The test covers only {span}, so its scores may not hold in other conditions."
    if (share := evidence.runs.gap.mean()) > 0.1:
        yield f"Gaps in the forcing, and the time to settle after them, take {percent(share)} of the record."
    if outcome.hme and outcome.hme.sampled and not outcome.hme.converged:
        yield "The sampler for the mixture of experts did not converge, so distrust its parameters' intervals."


def state_meanings(evidence: Evidence) -> dict[str, str]:
    """The meaning of each state that the search was offered, by its name there."""
    return {str(state): meaning(state) for state in evidence.outcome.identification.space.offered_as.values()}


def _dependence(term: Term, parameter: ParameterMap, output: str) -> str:
    trends = [_trend(parameter, number, state) for number, state in enumerate(term.states)]
    if term.regressor == ONE:
        subject = f"the baseline of {output}"
    elif term.regressor.columns == (output,):
        subject = f"the share carried over from {meaning(term.regressor)}"
    else:
        subject = f"the response of {output} to {meaning(term.regressor)}"
    low, high = np.quantile(parameter(*parameter.support), [0.05, 0.95])
    comma = "," * ("," in subject)
    return f"{capital(subject)}{comma} {listed(trends)} (its parameter spans {number(low, 2)} to {number(high, 2)})."


def _trend(parameter: ParameterMap, position: int, state: Expression) -> str:
    """How a parameter moves along the central 90% of one state, on average over its other states."""
    points = list(parameter.support[:, :: parameter.support.shape[1] // 100 + 1])
    points[position] = np.quantile(parameter.support[position], np.linspace(0.05, 0.95, 9))[:, None]
    values = parameter(*points).mean(axis=1)
    change, words = values[-1] - values[0], meaning(state)
    if state.kind in ("season", "daytime", "time") or not np.ptp(values):
        return f"changes with {words}"
    if abs(change) > 0.7 * np.ptp(values):
        return f"{'rises' if change > 0 else 'falls'} with {words}"
    return f"is {'highest' if values[2:-2].mean() > values[[0, -1]].mean() else 'lowest'} at middling values of {words}"


def _mechanism(evidence: Evidence) -> Iterator[str]:
    esdp = evidence.outcome.esdp
    along = {table.columns[0]: table.iloc[:, 0].dropna() for table in evidence.readings}
    states = {str(state): meaning(state) for state in esdp.equation.formula.states}
    for name, row in reading.mechanism_table(esdp).iterrows():
        if name not in _QUANTITIES or not np.isfinite(row["median"]):
            continue

        def say(value: float, name: str = name, unit: str = row["unit"]) -> str:
            return f"{number(value, 2)} {unit}" if "time" in name else percent(value)

        sentence = f"{capital(_QUANTITIES[name].format(output=evidence.runs.output))} is typically {say(row['median'])}"
        if name in along and say((values := along[name]).iloc[0]) != say(values.iloc[-1]):
            state = states.get(values.index.name, values.index.name)
            sentence += f": {say(values.iloc[0])} when {state} is low, and {say(values.iloc[-1])} when it is high"
        yield f"{sentence}."


def _regimes(predictors: pd.DataFrame, weights: pd.DataFrame) -> str:
    """Describe the expert that is used least, since it marks the catchment's special regime."""
    expert, opening = weights.mean().idxmin(), f"The mixture of experts blends {weights.shape[1]} conceptual models"
    classes = {name: by_class(values, weights, 5)[expert] for name, values in predictors.items()}
    changes = {name: means.iloc[-1] - means.iloc[0] for name, means in classes.items() if len(means)}
    name = max(changes, key=lambda name: abs(changes[name]), default=None)
    if name is None or abs(changes[name]) < 0.15:
        return f"{opening}, whose weights hardly change with the catchment's state."
    return (
        f"{opening}. The weight of {expert} goes from {percent(classes[name].iloc[0])} when {meaning(name)} is low to"
        f" {percent(classes[name].iloc[-1])} when it is high."
    )
