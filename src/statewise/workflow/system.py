"""The ESDP searches that the main job makes for a system that is not a catchment, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.identification import expressions, identify
from statewise.esdp.model import fit_formula, settings_of
from statewise.esdp.ranking import Identification
from statewise.evaluation import Fit, Training
from statewise.pooling import Average
from statewise.pooling.stacking import contributions
from statewise.states import quote
from statewise.workflow.members import Frames, Member, Plan

_LONGEST_DELAY = 24
_LONG_RECORD = 20_000  # steps, beyond which a search is slow, and sure enough to need few rivals
_WORTH_IT = 0.9  # of the squared error: what it takes to displace a simpler model
_LEAST_WEIGHT = 0.25  # of the best member's
_REACHES = (1.0, 0.25, 0.0)  # each is the fallback for the one before
_STRONGER = 1.3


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
        members = [self._member("ESDP", max_states=1)]
        if self.inputs and steps > 200:
            members.append(self._member("ESDP on filters", max_states=1, filters="inputs"))
        if self.inputs and 200 < steps < _LONG_RECORD:
            members.append(self._member("ESDP on filters, in pairs", max_states=2, filters="inputs"))
            members.append(
                self._member("ESDP with filtered states", max_states=2 + (len(self.inputs) == 1), filters="states")
            )
        return members

    def join(self, fits: dict[str, Fit], observed: Array, unseen: Array, frames: Frames) -> Fit:
        """The first model if it will do. Otherwise an average, since a short record cannot tell which is the best."""

        def error(predicted: Array) -> Array:
            return np.nanmean(((predicted - observed) / (np.nanmax(np.abs(observed)) or 1)) ** 2, axis=-1) + 1e-20

        errors = error(unseen)
        weights = errors.min() / errors
        kept = np.flatnonzero(weights > _LEAST_WEIGHT)
        weights, names = weights[kept] / weights[kept].sum(), [list(fits)[number] for number in kept]
        if not min(error(weights @ unseen[kept]), errors.min()) < _WORTH_IT * errors[0]:
            return fits["ESDP"]
        if len(names) == 1:
            return fits[names[0]]
        return Average({name: fits[name] for name in names}, contributions(names, observed, unseen[kept], weights))

    def _member(self, name: str, *, max_states: int, filters: str = "") -> Member:
        """`filters` says whether filtered inputs serve as "states" alone, or as "inputs" too."""
        signature = self.records.signature
        past = [f"{quote(signature.output)}[t-{lag}]" for lag in ((1,) if filters else (1, 2))]
        inputs = [part.label for part in expressions(self.inputs, {}, set(signature.inputs))]

        def search(frames: Frames, _: Any = None) -> Identification:
            delays = {series: self._delay(frames, series) for series in inputs}
            filtered = {text: min(delays[series], 1) for series in inputs if filters for text in self._filters(series)}
            options: dict[str, Any] = {
                "inputs": inputs,
                "output_lags": range(1, {"": 5, "states": 4, "inputs": 3}[filters]),
                "input_lags": range(1, 4 if filters else 6),
                "delays": {series: _around(delay, len(inputs)) for series, delay in delays.items()} or 1,
            }
            if filters == "inputs":
                options["inputs"], options["delays"] = [*inputs, *filtered], options["delays"] | filtered
                options["input_lags"] = dict.fromkeys(options["inputs"], 1)
            states = [*past, *inputs, *filtered, *self._surroundings(), *self.states]
            found = self._identify(frames, states=states, max_states=max_states, reach=_REACHES[0], **options)
            for reach in _REACHES[1:]:
                if not _withstands_more(found.best, frames):
                    found = replace(found, best=self._refit(frames, found.best, reach))
            return found

        return Member(name, search, lambda frames, found: self._refit(frames, found.best), search)

    def _refit(self, frames: Frames, fit: ESDPFit, reach: float | None = None) -> ESDPFit:
        own = max((axis.reach for parameter in fit.equation.maps for axis in parameter.axes), default=0.0)
        settings = settings_of("ar", None, "log" if self.log else None, own if reach is None else reach)
        return fit_formula(fit.equation.formula, frames, settings, self.records.signature.warmup)

    def _identify(self, frames: Frames, **options: Any) -> Identification:
        signature = self.records.signature
        return identify(
            frames, output=signature.output, transform="log" if self.log else None, warmup=signature.warmup, **options
        )

    def _delay(self, frames: Frames, series: str) -> int:
        """The delay that suits a linear model with this input alone."""
        delays = range(min(_LONGEST_DELAY, max(map(len, frames)) // 20) + 1)
        orders = {"output_lags": range(1, 5), "input_lags": range(1, 4)}
        return int(
            self._identify(frames, inputs=[series], delays=delays, max_states=0, refine=False, **orders)
            .table["delay"]
            .iloc[0]
        )

    def _filters(self, series: str) -> list[str]:
        """Exponential filters, from quick to as slow as the record can show."""
        slowest = np.clip(max(map(len, self.records.records)) / 20, 6, 200)
        lengths = np.unique(np.geomspace(3, slowest, 4 if len(self.inputs) <= 2 else 2).round())
        written = quote(series) if series in self.records.signature.inputs else series
        return [f"ema({written}, {length:.0f})" for length in lengths]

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
    rows = fit.rows(max(frames, key=len), observed=True)
    observed = fit.equation.forward(rows.observed[fit.signature.output])
    low, high, start = np.nanmin(observed), np.nanmax(observed), fit.signature.warmup
    for order in (1, -1):
        wider = {name: x.mean() + _STRONGER * (x - x.mean()) for name, x in rows.columns.items()}
        columns = {
            name: np.maximum(x, 0 if rows.columns[name].min() >= 0 else -np.inf)[::order] for name, x in wider.items()
        }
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
