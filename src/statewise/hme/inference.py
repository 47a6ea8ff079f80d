"""From a specification and its records to a fit: each expert alone, then the mixture's mode, then its posterior."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from statewise.compute import Array, Progress
from statewise.evaluation import Fit, Rows, Training
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.hme.climb import Peak, climb
from statewise.hme.design import Design, Errors, leaves
from statewise.hme.drivers import Drivers, program_of
from statewise.hme.experts import Expert
from statewise.hme.fit import HMEFit
from statewise.hme.gibbs import gibbs
from statewise.hme.intervals import widening
from statewise.hme.labels import Labels
from statewise.hme.layout import Layout
from statewise.hme.persistence import fit_persistence
from statewise.hme.posterior import Posterior
from statewise.hme.predictors import MODELLED, Spread
from statewise.hme.results import Sampled
from statewise.hme.sampler import Tuning, sample
from statewise.hme.search import search_mixture, search_single
from statewise.hydrology.snow import cover_threshold

if TYPE_CHECKING:
    from statewise.hme.model import HME

_LEAST_COVER = 1.0  # mm: lets a model that was asked for snow run on a record that has next to none
_OBSERVATIONS_A_PARAMETER = 3


class Sampling(NamedTuple):
    min_ess: int
    sampler: str
    budget: int | None


class Problem:
    """A model and the records that it is to be fitted on."""

    def __init__(self, model: "HME", records: Training, snowy: bool) -> None:
        self.model, self.training, self.flows = model, records, records.targets
        self.scored = np.isfinite(np.concatenate(self.flows))
        flow, experts = np.concatenate(self.flows)[self.scored], leaves(model.experts)
        if flow.min() == flow.max():
            raise StatewiseError(f"flow is {flow[0]:g} at every fitted step, so there is nothing to fit.")
        self.fits = tuple(expert for expert in experts if isinstance(expert, Fit))
        self.custom = {expert.name: expert for expert in experts if isinstance(expert, Expert)}
        self.predictors = list(dict.fromkeys([*model.predictors, *model.sigma_predictors]))
        days, cover = records.signature.days, 0.0
        if snowy:
            rain, temp = (np.concatenate([rows.columns[name] for rows in records.records]) for name in ("rain", "temp"))
            cover = max(cover_threshold(rain, temp, days), _LEAST_COVER)
        errors = Errors.of(flow, float(model.power) if model.errors == "boxcox" else None)
        self.design = Design(
            names_of(model.experts),
            model.gate,
            tuple(model.predictors),
            tuple(model.sigma_predictors),
            bool(model.shared),
            days,
            cover,
            errors,
            {},
        )
        self._alone: dict[str, HMEFit] = {}

    def solve(
        self, rng: np.random.Generator, start: HMEFit | None, sampling: Sampling | None, progress: Progress | None
    ) -> HMEFit:
        """Find the mode, from `start` if its parameters are this model's, and sample if asked."""
        if progress:
            progress("searching for the mode")
        if start is not None and not self._continues(start.design):
            start = None
        posterior, guide = self.posterior(start)
        if start is not None and start.layout.parameters == posterior.layout.parameters:
            peaks = [climb(posterior, Peak(start.mode, 0.0, start.scale), 60)]
        elif len(posterior.layout.names) == 1 and not self.predictors:
            peaks = search_single(posterior, rng)
        else:
            peaks = search_mixture(posterior, self._coordinates_alone(posterior.layout), rng)
        if not np.isfinite(peaks[0].height):
            raise StatewiseError("No parameters gave a finite likelihood. Check that each expert's flow is finite.")
        labels = Labels(posterior.layout)
        mode, sampled = climb(posterior, labels.by_sigma(peaks[0].point), 4) if labels.swaps else peaks[0], None
        if sampling:
            mode, sampled = _sample(posterior, labels, mode, peaks[1:], sampling, rng, progress)
        return self._fit(posterior, mode, sampled, guide)

    def _continues(self, earlier: Design) -> bool:
        """Whether an earlier fit is of this model. It may not be, if only one of the records has snow."""
        now = self.design
        if (earlier.tree, earlier.gate, earlier.predictors, earlier.sigma_predictors) != (
            now.tree,
            now.gate,
            now.predictors,
            now.sigma_predictors,
        ):
            raise StatewiseError("start must be a fit of the same experts, gate and predictors.")
        return bool(earlier.snow_cover) == bool(now.snow_cover)

    def posterior(self, start: HMEFit | None) -> tuple[Posterior, Fit | None]:
        """The posterior, once each predictor's spread is known, and the model that simulates flow for predictors."""
        signature, names = self.training.signature, leaves(self.design.tree)
        reads_flow = "flow" in program_of(self.predictors, signature.step).columns
        first = min(names, key=lambda name: (name == "fit", name in self.custom))
        guide = None if not reads_flow else self.fits[0] if first == "fit" else self.alone(first)
        drivers = Drivers(self.predictors, signature.step, self.fits, guide)
        driven = [drivers.over(rows) for rows in self.training.records]
        values = {name: np.concatenate([each.predictors[name] for each in driven]) for name in driven[0].predictors}
        if start is None and (modelled := [name for name in self.predictors if name in MODELLED]):
            lone = self.alone(first)
            traces = [
                lone.layout.trace(
                    lone.layout.begin(lone.mode[None]),
                    lone.layout.forcing(*each),
                    np.array([MODELLED[name] for name in modelled]),
                )
                for each in driven
            ]
            values |= dict(zip(modelled, np.concatenate(traces)[..., 0].T.astype(float), strict=True))
        spreads = {
            name: start.design.spreads[name] if start and name in MODELLED else self._spread(name, values[name])
            for name in self.predictors
        }
        layout = Layout(replace(self.design, spreads=spreads), self.custom)
        posterior = Posterior(layout, [layout.forcing(*each) for each in driven], self.flows)
        if posterior.observations < (needed := _OBSERVATIONS_A_PARAMETER * posterior.size):
            raise StatewiseError(
                f"Only {posterior.observations} observed flows are left after the warm-up, and this model needs at "
                f"least {needed}. Give a longer record, or a simpler model."
            )
        return posterior, guide

    def _spread(self, name: str, values: Array) -> Spread:
        values = values[self.scored]
        if not np.isfinite(values).all():
            raise StatewiseError(f"The predictor {name} is not finite at every step. For a log of rain, use log1p.")
        return Spread.of(values)

    def alone(self, name: str) -> HMEFit:
        """One kind of expert fitted by itself. It scales the modelled predictors, so its seed is fixed."""
        if name not in self._alone:
            expert = self.fits[0] if name == "fit" else self.custom.get(name, name)
            model = replace(self.model, experts=[expert], predictors=(), sigma_predictors=(), shared=False)
            problem = Problem(model, self.training, bool(self.design.snow_cover))
            self._alone[name] = problem.solve(np.random.default_rng(0), None, None, None)
        return self._alone[name]

    def _coordinates_alone(self, layout: Layout) -> dict[str, float]:
        found: dict[str, float] = {}
        for owner, name in zip(layout.names, leaves(self.design.tree), strict=True):
            lone = self.alone(name)
            for parameter, free in zip(lone.layout.parameters, lone.mode, strict=True):
                found.setdefault(str(parameter if parameter.role == "snow" else parameter._replace(owner=owner)), free)
        return found

    def _fit(self, posterior: Posterior, mode: Peak, sampled: Sampled | None, guide: Fit | None) -> HMEFit:
        layout, likeliest = posterior.layout, climb(posterior, mode, 4, prior=0)
        custom = tuple(self.custom.values())
        bare = HMEFit(
            self.training.signature,
            layout.design,
            mode.point,
            mode.scale,
            likeliest.height,
            posterior.observations,
            0.0,
            {},
            sampled,
            self.fits,
            guide,
            custom,
        )
        records = [_errors_and_predictors(bare, *pair) for pair in zip(self.training.records, self.flows, strict=True)]
        values = np.hstack(records)[2:, self.scored]
        ranges: dict[str, tuple[float, ...]] = {
            name: (float(series.min()), float(series.max()))
            for name, series in zip(self.predictors, values, strict=True)
        }
        return replace(bare, persistence=fit_persistence([record[:2] for record in records]), ranges=ranges)


def _errors_and_predictors(fit: HMEFit, rows: Rows, flow: Array) -> Array:
    """Rows that hold, at each step, the flow's normal score, the width of its distribution, and each predictor."""
    parts = [
        [run.scores(flow[piece.position :][: len(piece)], slice(1))[:, 0], run.widths(), *predictors.values()]
        for piece, run, predictors in fit.pieces(rows)
    ]
    return np.hstack(parts)


def names_of(tree: Sequence[Any]) -> list[Any]:
    """A tree of experts as a tree of their names."""

    def name(branch: Any) -> Any:
        if isinstance(branch, tuple):
            return names_of(branch)
        return "fit" if isinstance(branch, Fit) else branch.name if isinstance(branch, Expert) else branch

    return [name(branch) for branch in tree]


def _sample(
    posterior: Posterior,
    labels: Labels,
    mode: Peak,
    others: Sequence[Peak],
    sampling: Sampling,
    rng: np.random.Generator,
    progress: Progress | None,
) -> tuple[Peak, Sampled]:
    """Sample the labelling that `mode` has, and return the highest mode that is then known with the draws."""
    direction = labels.pivot(mode.point, np.linalg.norm(mode.scale, axis=1))
    walls = labels.walls(direction)

    def target(points: Array) -> Array:
        heights = posterior(points)
        if len(walls):
            heights[(points @ walls.T).min(axis=1) < 0] = -np.inf
        return heights

    peaks = [mode]
    for peak in others:
        point = labels.towards(peak.point, direction)
        if peak.height > mode.height - 20 and all(
            np.linalg.norm(np.linalg.solve(known.scale, point - known.point)) > 3 for known in peaks
        ):
            peaks.append(peak if point is peak.point else climb(posterior, point, 2))
    if sampling.sampler == "gibbs":
        drawn = gibbs(posterior, target, walls, Tuning(peaks, rng), sampling.min_ess, progress, sampling.budget)
    else:
        drawn = sample(target, peaks, sampling.min_ess, rng, posterior.layout.values, progress, sampling.budget)
    if not drawn.convergence.converged:
        advice = "Its parameters' intervals are rough. Fit the mixture with a larger max_evaluations, or a simpler one."
        warnings.warn(f"The sampler has {drawn.convergence}. {advice}", StatewiseWarning, stacklevel=4)
    best = drawn.points.reshape(-1, posterior.size)[drawn.heights.argmax()]
    rival = climb(posterior, mode._replace(point=best), 10)
    if rival.height > mode.height:
        mode = rival._replace(point=labels.towards(rival.point, direction))
    evidence = drawn.log_evidence + labels.log_count
    return mode, Sampled(drawn.points, drawn.heights, evidence, drawn.convergence, widening(posterior, drawn.points))
