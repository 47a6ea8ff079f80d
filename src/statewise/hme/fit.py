"""A fitted mixture of experts."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from statewise import storage
from statewise.compute import Array
from statewise.evaluation import Data, Draws, Fit, Memory, Prediction, Rows, Signature, Summary, frames_of
from statewise.evaluation.rows import on_index
from statewise.exceptions import StatewiseError
from statewise.hme.design import Design, leaves
from statewise.hme.drivers import Drivers
from statewise.hme.experts import BUILT_IN, Expert
from statewise.hme.layout import Layout
from statewise.hme.memory import FLOW
from statewise.hme.persistence import advance_scores, start_scores
from statewise.hme.predictive import ROWS, Predictive
from statewise.hme.predictors import MODELLED
from statewise.hme.results import Sampled, estimates, summarise
from statewise.hydrology.lanes import WIDTH
from statewise.storage import Tree

if TYPE_CHECKING:
    import xarray

_MOST_GROUPS = 4  # of lanes, in an ensemble: beyond them, members share parameters
_PIECE = 4096  # steps at a time, which keeps the traces small
_SCORES = np.linspace(-4, 4, WIDTH)
_SCORE_WEIGHTS = np.exp(-0.5 * _SCORES**2) / np.exp(-0.5 * _SCORES**2).sum()


class Piece(NamedTuple):
    """A stretch of a free run."""

    rows: Rows
    predictive: Predictive
    predictors: dict[str, Array]


@dataclass(frozen=True, repr=False, eq=False)
class HMEFit(Fit):
    """A fitted mixture of experts. `HME.fit` makes one."""

    kind = "hme"

    signature: Signature
    design: Design
    mode: Array
    """In the free coordinates."""
    scale: Array
    """Steps of about one standard deviation there, as columns."""
    log_likelihood: float
    """At its maximum."""
    observations: int
    persistence: float
    """The AR(1) coefficient of the errors' normal scores."""
    ranges: dict[str, tuple[float, ...]]
    """Each predictor's least and greatest value in the fitted steps."""
    sampled: Sampled | None
    fits: tuple[Fit, ...] = ()
    """The experts that are fitted models."""
    guide: Fit | None = None
    """What simulates the flow that predictors read."""
    custom: tuple[Expert, ...] = ()

    @property
    def experts(self) -> list[str]:
        """The experts' names, from left to right."""
        return list(self.layout.names)

    @property
    def bic(self) -> float:
        """Equation 6. Lower is better. An expert that is a fitted model counts only for its error model."""
        return -2 * self.log_likelihood + math.log(self.observations) * len(self.mode)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the flows, by bridge sampling."""
        return self._sampled("evidence").log_evidence

    @property
    def converged(self) -> bool:
        """Whether it was sampled until R-hat and the bulk ESS met their limits."""
        return self.sampled is not None and self.sampled.convergence.converged

    @property
    def posterior(self) -> "xarray.DataTree":
        """The plain posterior, in ArviZ's layout, with a variable for each parameter."""
        return self._sampled("posterior").to_arviz(self.layout)

    def estimates(self) -> pd.DataFrame:
        """The paper's Table 2: each parameter's mean and 90% interval, widened to allow for persistent errors.

        Also its mode, R-hat and bulk ESS. A fit that was not sampled has only the mode.
        """
        return estimates(self.layout, self.mode, self.sampled)

    def weights(self, data: Data, *, observed: bool = False) -> Any:
        """The probability of each expert at each step: as the gate predicts it, or given the `observed` flow."""

        def table(rows: Rows, predictive: Predictive, _: Any) -> pd.DataFrame:
            shares = predictive.allocations(rows.observed["flow"]) if observed else predictive.weights
            shares = shares.mean(axis=2, dtype=float)
            return pd.DataFrame(shares / shares.sum(axis=1, keepdims=True), rows.index, self.experts)

        return self._tables(data, table, observed)

    def predictors(self, data: Data) -> Any:
        """The value of each predictor at each step, with the modelled ones at the posterior mode."""
        return self._tables(data, lambda rows, _, predictors: pd.DataFrame(predictors, rows.index), False)

    def flows(self, data: Data) -> Any:
        """Each expert's own simulated flow, in mm per step, without errors."""

        def table(rows: Rows, predictive: Predictive, _: Any) -> pd.DataFrame:
            flows = predictive.trace[:, len(ROWS) * predictive.experts :][:, : predictive.experts]
            return pd.DataFrame(flows.mean(axis=2, dtype=float), rows.index, self.experts)

        return self._tables(data, table, False)

    def errors(self, data: Data) -> Any:
        """The errors at the posterior mode, for the paper's Figure 3. Steps that a fit would leave out are empty.

        `expert` is the one most likely to have given the observed flow. `error` is its error on the transformed scale,
        and `standardised` is that over its sigma. `score` is the flow's normal score under the whole mixture. Under a
        true model, the scores are standard normal.
        """

        def table(rows: Rows, predictive: Predictive, _: Any) -> pd.DataFrame:
            flow = rows.scored("flow", self.signature.warmup - rows.position)
            steps, chosen = np.arange(len(rows)), predictive.allocations(flow)[..., 0].argmax(axis=1)
            standardised = predictive.standardised(flow, slice(1))[steps, chosen, 0].astype(float)
            columns = {
                "expert": pd.Categorical.from_codes(np.where(np.isnan(flow), -1, chosen), self.experts),
                "error": standardised * np.exp(predictive.log_sigmas[steps, chosen, 0]),
                "standardised": standardised,
                "score": predictive.scores(flow, slice(1))[:, 0],
            }
            return pd.DataFrame(columns, rows.index)

        return self._tables(data, table, True)

    def summary(self) -> Summary:
        return summarise(self)

    def begin(self, draws: Draws) -> Memory:
        groups = self._points[: max(-(-draws.members // WIDTH), 1)]
        stores = np.stack([self.layout.begin(points) for points in groups])
        return {"stores": stores, "drivers": self.drivers.begin(), "errors": start_scores(draws)}

    def predict(self, memory: Memory, rows: Rows, draws: Draws) -> tuple[Prediction, Memory]:
        if rows.horizon == 1 and len(rows) > _PIECE:
            parts = []
            for piece in rows.pieces(_PIECE):
                prediction, memory = self.predict(memory, piece, draws)
                parts.append(prediction)
            return Prediction(*map(np.concatenate, zip(*parts, strict=True))), memory
        stores = memory["stores"].copy()
        groups, predictors, drivers = self._advance(stores, memory["drivers"], rows)
        lanes = [
            (groups[first // WIDTH % len(groups)], min(draws.members - first, WIDTH))
            for first in range(0, draws.members, WIDTH)
        ]
        scores = None
        if "flow" in rows.observed:
            own = {group: group.scores(rows.observed["flow"], slice(None if draws.members else 1)) for group in groups}
            scores = np.hstack([own[groups[0]][:, :1], *(own[group][:, :count] for group, count in lanes)])
        errors, held = advance_scores(self.persistence, memory["errors"], draws, rows, groups[0].widths(), scores)
        mean, members = groups[0].mean().mean(axis=1, dtype=float), np.empty((len(rows), draws.members))
        if (informed := errors.spread < 0.9995).any():
            flows = groups[0].first_lane().quantiles(errors.expected[:, None] + errors.spread[:, None] * _SCORES)
            mean = np.where(informed, np.sum(flows * _SCORE_WEIGHTS, axis=1), mean)
        for i, (group, count) in enumerate(lanes):
            place = np.s_[:, i * WIDTH : i * WIDTH + count]
            members[place] = group.quantiles(errors.members[place]) if draws.noise else group.mean()[:, :count]
        outside = np.zeros(len(rows), dtype=bool)
        for name, (low, high) in self.ranges.items():
            outside |= (predictors[name] < low) | (predictors[name] > high)
        return Prediction(mean, members, outside), {"stores": stores, "drivers": drivers, "errors": held}

    def to_tree(self) -> Tree:
        tree = {field.name: getattr(self, field.name) for field in fields(self)}
        return tree | {
            "kind": self.kind,
            "fits": [fit.to_tree() for fit in self.fits],
            "guide": None if self.guide is None else self.guide.to_tree(),
            "custom": {
                expert.name: [list(expert.parameters), list(expert.stores), list(expert.parameters.values())]
                for expert in self.custom
            },
        }

    @classmethod
    def from_tree(cls, tree: Tree, load: Callable[[Tree], Fit], experts: Sequence[Expert] = ()) -> "HMEFit":
        """Rebuild a fit. `load` rebuilds any fit nested in it, and `experts` hands back the user's own."""
        given = {expert.name: expert for expert in experts if isinstance(expert, Expert)}
        names = [name for name in dict.fromkeys(leaves(tree["design"]["tree"])) if name not in (*BUILT_IN, "fit")]
        for name in names:
            if name not in given:
                raise StatewiseError(
                    f"The model uses the expert {name!r}, and a model file holds no code. "
                    "Hand it back: statewise.load(path, experts=[...]), or --expert-file FILE.py with the command."
                )
            now = [list(given[name].parameters), list(given[name].stores), list(given[name].parameters.values())]
            if storage.fingerprint({name: now}) != storage.fingerprint({name: tree["custom"][name]}):
                raise StatewiseError(
                    f"The expert {name!r} has other parameters, priors or stores than when it was fitted."
                )
        rebuilt = {
            "fits": tuple(map(load, tree["fits"])),
            "guide": None if tree["guide"] is None else load(tree["guide"]),
            "custom": tuple(given[name] for name in names),
        }
        return storage.restore(cls, {name: part for name, part in tree.items() if name != "kind"} | rebuilt)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.design, {expert.name: expert for expert in self.custom})

    @cached_property
    def drivers(self) -> Drivers:
        return Drivers(list(self.design.spreads), self.signature.step, self.fits, self.guide)

    @cached_property
    def _points(self) -> Array:
        """The parameter sets that predict, as group by lane. The first is the mode, and each group spans the chains."""
        if self.sampled is None:
            return self.mode[None, None]
        draws = self.sampled.points.reshape(-1, len(self.mode))
        chosen = draws[np.linspace(0, len(draws) - 1, _MOST_GROUPS * WIDTH).astype(int)]
        chosen[0] = self.mode
        return chosen.reshape(WIDTH, _MOST_GROUPS, -1).transpose(1, 0, 2)

    def _sampled(self, wanted: str) -> Sampled:
        if self.sampled is None:
            raise StatewiseError(f"This fit stopped at the mode, so it has no {wanted}. Fit it with sample=True.")
        return self.sampled

    def _advance(self, stores: Array, drivers: Memory, rows: Rows) -> tuple[list[Predictive], dict[str, Array], Memory]:
        """Advance each group's `stores` in place. Returns their distributions, the predictors and new `drivers`."""
        layout, modelled = self.layout, [name for name in self.design.spreads if name in MODELLED]
        driven, drivers = self.drivers.advance(drivers, rows)
        forcing, watched = layout.forcing(*driven), np.append(layout.rows(*ROWS), layout.rows(FLOW))
        traces = [layout.trace(stores[0], forcing, np.array([*watched, *map(MODELLED.get, modelled)]))]
        traces += [layout.trace(memory, forcing, watched) for memory in stores[1:]]
        values = driven.predictors | dict(zip(modelled, traces[0][:, len(watched) :, 0].T.astype(float), strict=True))
        groups = [Predictive(trace, len(layout.names), self.design.errors) for trace in traces]
        return groups, {name: values[name] for name in self.design.spreads}, drivers

    def pieces(self, rows: Rows) -> Iterator[Piece]:
        """A free run over a whole record, a stretch at a time."""
        memory = self.begin(Draws())
        for piece in rows.pieces(_PIECE):
            groups, predictors, memory["drivers"] = self._advance(memory["stores"], memory["drivers"], piece)
            yield Piece(piece, groups[0], predictors)

    def _tables(self, data: Data, table: Callable[..., pd.DataFrame], observed: bool) -> Any:
        results = []
        for frame in frames_of(data):
            result = pd.concat([table(*piece) for piece in self.pieces(self.rows(frame, observed=observed))])
            results.append(on_index(result, frame.index))
        return results[0] if isinstance(data, pd.DataFrame) else results
