"""The opening sentences on which states drive what."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.esdp.formula import ONE
from statewise.esdp.maps import ParameterMap
from statewise.report.draw.experts import by_class
from statewise.report.evidence import Evidence
from statewise.report.words import capital, listed, meaning, number, percent
from statewise.states import Expression

_MOST_STATES, _MOST_EFFECTS = 5, 3
_QUANTITIES = {
    "runoff coefficient": "The share of rain that becomes flow",
    "steady-state gain": "The steady-state gain",
    "recession time constant": "The time constant of {recession}",
    "slow share": "The share that takes the slow path",
}
_PATHS = {
    "water": "{more} of the rain reaches the river directly",
    "surplus": "{more} of the soil's runoff reaches the river quickly",
    "drainage": "the routing store gives {more} flow",
    "slow": "the slow store gives {more} baseflow",
    "deep": "the deep store gives {more} baseflow",
}
"""What a larger or smaller parameter means, for each of the main job's regressors for a catchment."""


def behaviour(evidence: Evidence) -> Iterator[str]:
    """The mechanistic reading, then each state of the ESDP model, then the regimes of the experts."""
    if not evidence.implausible:
        yield from _mechanism(evidence)
    yield from _states(evidence)
    if evidence.gates:
        yield _regimes(*evidence.gates)


def _mechanism(evidence: Evidence) -> Iterator[str]:
    esdp, output = evidence.outcome.esdp, evidence.runs.output
    table, along = evidence.mechanism, {own.columns[0]: own.iloc[:, 0] for own in evidence.readings}
    states = {str(state): meaning(state) for state in esdp.equation.formula.states} | {evidence.runs.label: output}
    for name, subject in _QUANTITIES.items():
        if name not in table.index or not table["undefined"][name] < 0.5:
            continue

        def say(value: float, name: str = name) -> str:
            if "share" in _QUANTITIES[name]:
                return percent(value) if abs(value) >= 0.01 else "under 1%"
            if table["unit"][name] == "hours" and value > 72:
                return f"{number(value / 24, 2)} days"
            return f"{number(value, 2)} {table['unit'][name]}"

        subject = subject.format(recession="recessions" if evidence.is_flow else "the slowest response")
        sentence = f"{subject} is typically {say(table['median'][name])}"
        if name in along and say((values := along[name].dropna()).iloc[0]) != say(values.iloc[-1]):
            state = states.get(values.index.name, values.index.name)
            sentence += f". It is {say(values.iloc[0])} when {state} is low, and {say(values.iloc[-1])} when it is high"
        yield f"{sentence}."


def _states(evidence: Evidence) -> Iterator[str]:
    """A sentence or two for each state, likeliest first."""
    esdp, found = evidence.outcome.esdp, evidence.outcome.identification
    offered = {found.space.states[number]: str(state) for number, state in found.space.offered_as.items()}
    chances = found.state_probabilities
    effects: dict[Expression, list[str]] = {}
    for term, parameter in zip(esdp.equation.formula.terms, esdp.equation.maps, strict=True):
        for position, state in enumerate(term.states):
            effects.setdefault(state, []).append(_effect(evidence, term.regressor, _along(parameter, position)))
    if not effects:
        stores = ", beyond what its soil and routing stores describe" * ("surplus" in esdp.where)
        yield f"The search found no state that changes the response of {evidence.runs.output}{stores}." + "".join(
            f" The likeliest was {meaning(state)} (probability {percent(chances[str(state)])})."
            for state in dict.fromkeys(found.space.offered_as.values())
            if str(state) == chances.index[0]
        )
    odds = {state: chances.get(offered.get(state, ""), np.nan) for state in effects}
    for state in sorted(effects, key=lambda state: -odds[state])[:_MOST_STATES]:
        verdict = "matters" if odds[state] >= 0.9 else "probably matters" if odds[state] >= 0.6 else "may matter"
        chance = "over 99%" if odds[state] > 0.99 else percent(odds[state])
        shown, hidden = effects[state][:_MOST_EFFECTS], len(effects[state]) - _MOST_EFFECTS
        shown += [f"{hidden} more parameter{'s change' if hidden > 1 else ' changes'}"] * (hidden > 0)
        name = capital(name) if " " in (name := meaning(state)) else f"The state {name}"
        yield f"{name}{',' * (',' in name)} {verdict} (probability {chance}). As {_rising(state)}, {listed(shown)}."
    if len(effects) > _MOST_STATES:
        yield "The fitted equation has further states."


def _along(parameter: ParameterMap, position: int) -> Array:
    """A parameter along the central 90% of one state's distinct values, on average over its other states."""
    points = list(parameter.support[:, :: parameter.support.shape[1] // 100 + 1])
    points[position] = np.quantile(np.unique(parameter.support[position]), np.linspace(0.05, 0.95, 9))[:, None]
    return parameter(*points).mean(axis=1)


def _effect(evidence: Evidence, regressor: Expression, values: Array) -> str:
    output, change = evidence.runs.output, values[-1] - values[0]
    series, lag = (regressor.arguments[0], regressor.settings[0]) if regressor.kind == "lag" else (regressor, 0)
    steady, rises = abs(change) >= 0.7 * np.ptp(values), change > 0
    if not steady:
        rises = np.mean(values[2:-2]) > (values[0] + values[-1]) / 2
    if series.kind == "named" and series.label in _PATHS:
        more = ("more" if rises else "less") if steady else "more, then less," if rises else "less, then more,"
        later = f" ({evidence.timeline.length(float(lag))} later)" if lag else ""
        return _PATHS[series.label].format(more=more) + later
    if evidence.is_flow and steady and (series.label, lag) == (output, 1):
        return f"flow recedes more {'slowly' if rises else 'quickly'}"
    subject = "the baseline" if regressor == ONE else f"the weight on {regressor}"
    if steady:
        return f"{subject} {'rises' if rises else 'falls'} from {number(values[0])} to {number(values[-1])}"
    return f"{subject} {'passes through a peak' if rises else 'passes through a dip'}"


def _rising(state: Expression) -> str:
    """What it is for a state to grow."""
    for part in state.walk():
        if part.kind == "time":
            return "time passes"
        if part.kind == "season":
            peak = pd.Timestamp("2001-01-01") + pd.Timedelta(days=float(part.settings[0]))
            return f"{peak.month_name()} nears"
        if part.kind == "daytime":
            return f"{float(part.settings[0]):02.0f}:00 nears"
    return "it rises"


def _regimes(predictors: pd.DataFrame, weights: pd.DataFrame) -> str:
    """Describe the expert that is used least, since it marks the catchment's special regime."""
    expert, opening = (
        weights.mean().idxmin(),
        f"The mixture of experts (HME) blends {weights.shape[1]} conceptual models",
    )
    classes = {name: by_class(values, weights, 5)[expert] for name, values in predictors.items()}
    changes = {name: means.iloc[-1] - means.iloc[0] for name, means in classes.items() if len(means)}
    name = max(changes, key=lambda name: abs(changes[name]), default=None)
    if name is None or abs(changes[name]) < 0.15:
        return f"{opening}, whose weights hardly change with the catchment's state."
    return (
        f"{opening}. The weight of {expert} goes from {percent(classes[name].iloc[0])} when {meaning(name)} is low to"
        f" {percent(classes[name].iloc[-1])} when it is high."
    )
