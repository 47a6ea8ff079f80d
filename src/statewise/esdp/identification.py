"""Identification: from a record to the structure that it supports."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from statewise.compute import Progress, serial_blas
from statewise.esdp.coupled import CoupledIdentification
from statewise.esdp.model import Noise, check_method, fit_of, settings_of, tailored
from statewise.esdp.problem import Problem, gather
from statewise.esdp.ranking import Identification
from statewise.esdp.selection import Selection
from statewise.esdp.space import TIME, Orders, Space, values_of
from statewise.evaluation import Data, Length, Seed, frames_of
from statewise.evaluation.rows import check_flags, check_progress
from statewise.exceptions import StatewiseError
from statewise.states import Expression, column, definitions, parse, refuse_leak, refuse_shadow


def identify(
    data: Data,
    *,
    output: str | Sequence[str],
    inputs: Sequence[str] = (),
    states: Sequence[str] = (),
    output_lags: Orders = 1,
    input_lags: Orders | Mapping[str, Orders] = 1,
    delays: Orders | Mapping[str, Orders] = 1,
    max_states: int = 2,
    method: Literal["spline", "kalman"] = "spline",
    state_delays: Orders | None = None,
    varying_delay: bool = False,
    time_varying: bool = False,
    noise: Noise = "ar",
    refine: bool | None = None,
    transform: Literal["log"] | None = None,
    reach: float = 0.0,
    where: Mapping[str, str] | None = None,
    kalman: Any = None,
    exhaustive: bool | None = None,
    warmup: Length | None = None,
    progress: Progress | None = None,
    rng: Seed = None,
) -> Any:
    """Find the orders, the delay, and which states drive which parameter. The linear model is always a candidate.

    Parameters
    ----------
    output
        A column. With a list, each output may depend on the others' past, and they are simulated together.
    inputs, states
        Columns or expressions. A bare state takes the delay, and one with a lag of its own keeps it.
    output_lags, input_lags, delays
        An integer is fixed and a range is searched. A dict by input gives each its own, and an order of 0 drops it.
    max_states
        The most states that may drive one parameter.
    state_delays
        Offer each bare state at each of these lags, in place of the delay.
    varying_delay
        Also try a delay that depends on a state, within the range of `delays`.
    time_varying
        Also offer time as a state, so that linear, time-varying and state-dependent models compete.
    exhaustive
        Whether to score every candidate. By default, only where there are at most 2,000.

    The other options are those of `ESDP`. Nothing here is random.
    """
    check_method(method, kalman)
    check_flags(varying_delay=varying_delay, time_varying=time_varying, exhaustive=exhaustive or False)
    check_progress(progress)
    outputs, named, columns = _texts(output, "output"), definitions(where), set(frames_of(data)[0].columns)
    if not outputs:
        raise StatewiseError("output must name a column.")
    for name in outputs:
        refuse_shadow(named, name)
    forcing = expressions(_texts(inputs, "inputs"), named, columns)
    offered = expressions(_texts(states, "states"), named, columns)
    offered += [TIME] * (time_varying and TIME not in offered)
    for expression in offered:
        if expression.kind != "column":  # a bare output takes a delay
            refuse_leak(expression, outputs)
    if leaks := [str(series) for series in forcing if 0 in series.lags_of(outputs)]:
        raise StatewiseError(f"{leaks[0]} reads the output, so it cannot be an input. Use output_lags for its past.")
    if len(outputs) > 1 and (refine or method != "spline"):
        raise StatewiseError("Several outputs are fitted to their one-step errors, by the spline method.")
    if varying_delay and method != "spline":
        raise StatewiseError("varying_delay needs the spline method.")
    if exhaustive is False and method != "spline":
        raise StatewiseError("The Kalman method scores every candidate. exhaustive=False needs the spline method.")
    settings = settings_of(noise, refine if len(outputs) == 1 else False, transform, reach)
    searches = {}
    for name in outputs:
        others = [other for other in outputs if other != name]
        orders, lags = (
            _with_others(given, forcing, name, others, own)
            for given, own in ((input_lags, range(max(1, *values_of(output_lags, "output_lags")) + 1)), (delays, 1))
        )
        series = [*forcing, *map(column, others)]
        options: dict[str, Any] = {"state_delays": state_delays, "varying_delay": varying_delay, "others": others}
        space = Space(name, series, offered, output_lags, orders, lags, max_states, **options)
        with serial_blas():
            records = gather(data, name, (*space.regressors, *space.states), warmup, others)
            problem = Problem(records, space.regressors, space.states, settings)
            if others and problem.sparse:
                raise StatewiseError("The outputs are too seldom observed together. Identify each on its own.")
            if method == "kalman":
                from statewise.esdp.kalman import Kalman, identify_kalman

                found = identify_kalman(space, problem, kalman or Kalman(), progress)
            else:
                found = search(space, problem, exhaustive=exhaustive, progress=progress)
        searches[name] = replace(found, best=tailored(found.best, data, warmup))
    if isinstance(output, str):
        return searches[output]
    return CoupledIdentification.of(searches)


def search(space: Space, problem: Problem, **options: Any) -> Identification:
    """Identify within a space that is already laid out. The options are those of `Selection`."""
    problem.require(len(space.linear(space.frames[-1])))
    winner, entries = Selection(space, problem, **options).run()
    return Identification(fit_of(problem, winner), space, entries)


def expressions(texts: Sequence[str], named: Mapping[str, Expression], columns: set[str]) -> list[Expression]:
    """Each text as an expression. The exact name of a column is that column, whatever characters it has."""
    listed = [texts] if isinstance(texts, str) else texts
    return list(dict.fromkeys(column(text) if text in columns - set(named) else parse(text, named) for text in listed))


def _texts(given: Any, what: str) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)
    if not all(isinstance(text, str) for text in texts):
        raise StatewiseError(
            f"{what} must be text or a list of texts, not {given!r}. Give columns names that are text."
        )
    return list(dict.fromkeys(texts))


def _with_others(
    given: Orders | Mapping[str, Orders], forcing: Sequence[Expression], output: str, others: Sequence[str], own: Orders
) -> Orders | Mapping[str, Orders]:
    """Orders or delays for the inputs, extended to the other outputs."""
    if not others:
        return given
    each = given if isinstance(given, Mapping) else {series.label: given for series in forcing}
    return dict.fromkeys(others, own) | {name: orders for name, orders in each.items() if name != output}
