"""The ESDP models that the main job fits to a system that is not a catchment, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.formula import ONE, Formula, Term
from statewise.esdp.identification import expressions, identify
from statewise.esdp.model import fit_formula, settings_of
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit, Training
from statewise.pooling import Committee
from statewise.pooling.stacking import contributions
from statewise.states import Expression, column, parse, quote
from statewise.workflow.members import Frames, Member, Plan

_LONGEST_DELAY = 24
_SHORT, _LONG = 200, 8000  # steps: a short record supports only lags, and a long one needs few rivals
_WORTH_IT = 0.9  # of the squared error: what it takes to displace the simplest model
_LEAST_WEIGHT = 0.2  # of the best member's
_REACHES = (1.0, 0.25, 0.0)  # each is the fallback for the one before
_WIDER = 1.3


@dataclass(frozen=True)
class System(Plan):
    """Lags of the output can stand for any hidden state, but noise blurs them. Filtered inputs are their rivals."""

    records: Training
    inputs: Sequence[str]
    states: Sequence[str]
    dated: bool
    log: bool

    def members(self) -> list[Member]:
        steps = int(np.isfinite(np.concatenate(self.records.targets)).sum())
        members = [self._searched("ESDP", "", orders=4, max_states=1)]
        if not self.inputs or steps < _SHORT:
            return members
        members.append(self._searched("ESDP on filters", "inputs", orders=2, max_states=1 + (steps < _LONG)))
        if steps < _LONG:
            members += [
                self._searched("ESDP with filtered states", "states", orders=3, max_states=2 + (len(self.inputs) == 1)),
                self._searched("ESDP of first order", "inputs", orders=1, max_states=2, refine=True),
                self._fixed("linear filters", lambda series, past: ()),
                self._fixed("curved filters", lambda series, past: (series,)),
                self._fixed("filters and output", lambda series, past: tuple(dict.fromkeys((series, past)))),
            ]
        return members

    def join(self, fits: dict[str, Fit], observed: Array, unseen: Array, frames: Frames) -> Fit:
        """The simplest model if it will do. Otherwise a committee, since a short record cannot tell the best."""

        def error(predicted: Array) -> Array:
            return np.nanmean(((predicted - observed) / (np.nanmax(np.abs(observed)) or 1)) ** 2, axis=-1) + 1e-20

        errors = error(unseen)
        kept = np.flatnonzero(errors.min() / errors > _LEAST_WEIGHT)
        weights, names = errors[kept] ** -1 / np.sum(errors[kept] ** -1), [list(fits)[number] for number in kept]
        if not min(error(np.median(unseen[kept], axis=0)), errors.min()) < _WORTH_IT * errors[0]:
            return fits["ESDP"]
        return Committee({name: fits[name] for name in names}, contributions(names, observed, unseen[kept], weights))

    def _searched(self, name: str, filters: str, *, orders: int, max_states: int, refine: bool | None = None) -> Member:
        """`filters` says whether filtered inputs serve as "states" alone, or as "inputs" too."""
        past = [f"{quote(self.records.signature.output)}[t-{lag}]" for lag in ((1,) if filters else (1, 2))]

        def first(frames: Frames, _: Any = None) -> Identification:
            delays = self._delays(frames)
            filtered = self._filters(delays) if filters else {}
            options: dict[str, Any] = {
                "inputs": list(delays),
                "output_lags": range(1, orders + 1),
                "input_lags": range(1, orders + 2),
                "delays": {series: _around(delay, len(delays)) for series, delay in delays.items()} or 1,
            }
            if filters == "inputs":
                options |= {"inputs": [*delays, *filtered], "delays": options["delays"] | filtered, "input_lags": 1}
            states = [*past, *delays, *filtered, *self._surroundings, *self.states]
            found = self._identify(frames, states=states, max_states=max_states, reach=_REACHES[0], **options)
            return replace(
                found, best=self._steady(frames, found.best.equation.formula, refine, None if refine else found.best)
            )

        return Member(name, first, lambda frames, found: self._again(frames, found.best, refine), first)

    def _fixed(self, name: str, states: Callable[[Expression, Expression], tuple[Expression, ...]]) -> Member:
        """The last output and every filter, each with the `states` that follow from it and from the last output."""
        output = self.records.signature.output
        past = column(output).lagged(1)

        def first(frames: Frames, _: Any = None) -> Fit:
            delays = self._delays(frames)
            direct, filtered = (
                [part.lagged(lags[part.label]) for part in self._parsed(list(lags))]
                for lags in (delays, self._filters(delays))
            )
            terms = [Term(series, states(series, past)) for series in (past, *filtered)]
            return self._steady(
                frames, Formula(output, (*terms, *(Term(series, ()) for series in (*direct, ONE)))), True
            )

        return Member(name, first, lambda frames, fit: self._again(frames, fit, True), first)

    def _steady(self, frames: Frames, formula: Formula, refine: bool | None, fit: ESDPFit | None = None) -> ESDPFit:
        """The fit whose parameters go straight on furthest beyond their range without letting it run away."""
        fit = fit or self._fit(frames, formula, refine, _REACHES[0])
        for reach in _REACHES[1:]:
            if _withstands_more(fit, frames):
                break
            fit = self._fit(frames, formula, refine, reach)
        return fit

    def _again(self, frames: Frames, fit: ESDPFit, refine: bool | None) -> ESDPFit:
        reach = max((axis.reach for parameter in fit.equation.maps for axis in parameter.axes), default=0.0)
        return self._fit(frames, fit.equation.formula, refine, reach)

    def _fit(self, frames: Frames, formula: Formula, refine: bool | None, reach: float) -> ESDPFit:
        settings = settings_of("ar", refine, "log" if self.log else None, reach)
        return fit_formula(
            formula, frames, replace(settings, ranks=(6, 10, 0)) if refine else settings, self.records.signature.warmup
        )

    def _identify(self, frames: Frames, **options: Any) -> Identification:
        signature = self.records.signature
        return identify(
            frames, output=signature.output, transform="log" if self.log else None, warmup=signature.warmup, **options
        )

    def _parsed(self, texts: Sequence[str]) -> list[Expression]:
        return expressions(texts, {}, set(self.records.signature.inputs))

    def _delays(self, frames: Frames) -> dict[str, int]:
        """For each input, the delay that suits a linear model with that input alone."""
        delays = range(min(_LONGEST_DELAY, max(map(len, frames)) // 20) + 1)
        options = {
            "output_lags": range(1, 5),
            "input_lags": range(1, 4),
            "delays": delays,
            "max_states": 0,
            "refine": False,
        }
        labels = [part.label for part in self._parsed(self.inputs)]
        return {
            label: int(self._identify(frames, inputs=[label], **options).table["delay"].iloc[0]) for label in labels
        }

    def _filters(self, delays: dict[str, int]) -> dict[str, int]:
        """Exponential filters of each input, from quick to as slow as the record can show, and their delays."""
        slowest = np.clip(max(map(len, self.records.records)) / 20, 6, 200)
        lengths = np.unique(np.geomspace(3, slowest, 4 if len(delays) <= 2 else 2).round())
        written = {
            quote(label) if label in self.records.signature.inputs else label: lag for label, lag in delays.items()
        }
        return {parse(f"ema({text}, {n:.0f})").label: min(lag, 1) for text, lag in written.items() for n in lengths}

    @cached_property
    def _surroundings(self) -> list[str]:
        """Wetness where rain is an input, and the season and time of day where there are dates."""
        signature, states = self.records.signature, []
        days = signature.days * max(map(len, self.records.records))
        if "rain" in self.inputs:
            lengths = [length / signature.days for length in (3, 15, 75) if signature.days < length < days / 5]
            states += [f"sqrt(route(rain, {length:.4g}))" for length in lengths]
        if self.dated and days > 500 and signature.days < 100:
            states += ["season(15)", "season(105)"]
        if self.dated and days > 5 and signature.days < 0.3:
            states += ["daytime(12)", "daytime(6)"]
        return states


def _withstands_more(fit: ESDPFit, frames: Frames) -> bool:
    """Whether the output stays near its range when the inputs swing wider than they did, or run backwards."""
    rows, start = fit.rows(max(frames, key=len), observed=True), fit.signature.warmup
    observed = fit.equation.forward(rows.observed[fit.signature.output])
    low, high = np.nanmin(observed), np.nanmax(observed)

    def wider(values: Array) -> Array:
        floor = values.min() if values.min() >= 0 else -np.inf
        return np.maximum(values.mean() + _WIDER * (values - values.mean()), floor / 2)

    for order in (1, -1):
        columns = {name: wider(values)[::order] for name, values in rows.columns.items()}
        run = fit.equation.forward(fit.mean(replace(rows, columns=columns), initial=start)[start:] + 1e-300)
        if not np.all(np.abs(run - (low + high) / 2) < 1.5 * (high - low)):
            return False
    return True


def _around(delay: int, inputs: int) -> list[int]:
    """Delays to search. Those of several inputs multiply, so each has fewer.

    The shortest are always tried, because a linear model takes a hidden store for a long delay.
    """
    choices = (delay, delay - 1, 1, delay - 2, delay + 1, 0)[: 6 if inputs <= 2 else 2 if inputs <= 5 else 1]
    return sorted({max(choice, 0) for choice in choices})
