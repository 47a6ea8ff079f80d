"""The sampler: a population learns the posterior's shape, and then a few long chains run until they converge."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, Progress
from statewise.hme.chains import LogDensity, Walk, walk
from statewise.hme.climb import Peak
from statewise.hme.convergence import LARGEST_R_HAT, Convergence, rough_ess
from statewise.hme.evidence import FRESH_DRAWS, bridge
from statewise.hme.fitting import fit_proposal, separate
from statewise.hme.proposal import Proposal

CHAINS = 8
_WALKERS = 256
_HEATS = (4.0, 2.3, 1.4, 1.0)
_ESS_FOR_R_HAT = 150 * CHAINS  # with less, R-hat exceeds its limit by chance alone
_LOCAL_ACCEPTANCE, _GOOD_ACCEPTANCE = 0.2, 0.45
_LONGEST_WALK = 8192  # steps: bounds the memory that their random numbers take
_CYCLE = 256
_LEARNED_EVERY = 4  # steps


class Sample(NamedTuple):
    """Draws as chain by draw, with their log densities."""

    points: Array
    heights: Array
    log_evidence: float
    convergence: Convergence


class Tuning:
    """The moves in use, which learn from each walk."""

    def __init__(self, peaks: Sequence[Peak], rng: np.random.Generator) -> None:
        self.rng, self.evaluations = rng, 0
        near = [peak for peak in peaks if peak.height > peaks[0].height - 5 * _HEATS[0]]
        scales = np.array([peak.scale @ peak.scale.T for peak in near])
        weights = np.exp([(peak.height - peaks[0].height) / _HEATS[0] for peak in near])
        self.proposal = Proposal.of(weights, np.array([peak.point for peak in near]), _HEATS[0] * scales)
        self._basins = separate(near)
        self._reach, self._independent_share = 0.5, 0.25

    def walk(self, target: LogDensity, starts: Array, steps: int, thin: int = 1, heat: float = 1.0) -> Walk:
        """Walk with the moves as they are, and then adjust how far, and how often, the local ones reach."""
        cycle = min(_CYCLE, steps)
        local = np.arange(steps) % cycle >= min(max(self._independent_share * cycle, 1), cycle - 1)
        reaches = np.where(local, self._reach * self.rng.choice([0.25, 0.6, 1, 1.4], steps), 1).clip(max=1)
        walked = walk(target, self.proposal, starts, reaches, thin, self.rng, heat)
        self.evaluations += walked.accepted.size
        local_rate, independent_rate = walked.accepted[:, local].mean(), walked.accepted[:, ~local].mean()
        self._reach = min(self._reach * np.clip(local_rate / _LOCAL_ACCEPTANCE, 0.2, 3) ** 0.5, 0.7)
        self._independent_share = float(np.clip(4 * independent_rate, 0.25, 0.9))
        return walked

    def refit(self, points: Array, ess: float, widen: float = 1.0) -> None:
        """Fit the proposal to draws."""
        self.proposal = fit_proposal(points.reshape(-1, points.shape[-1]), ess, self._basins, self.rng, widen)

    def warm_up(self, target: LogDensity) -> Array:
        """Walker by draw from the posterior, or nearly, by cooling it from a flattened one."""
        points = self.proposal.draw(4 * _WALKERS, self.rng)
        log_weights = np.where(np.isfinite(target(points)), 0, -1e9)
        for heat, cooler in zip(_HEATS, [*_HEATS[1:], 1.0], strict=True):
            starts = points[_resample(log_weights, _WALKERS, self.rng)]
            walked = self.walk(target, starts, 18, 3, heat)
            points, heights = walked.points[:, 2:].reshape(-1, points.shape[1]), walked.heights[:, 2:].ravel()
            self.refit(points, 2.5 * _WALKERS, cooler / heat)
            log_weights = heights * (1 / cooler - 1 / heat)
        return walked.points[:, 2:]


def sample(
    target: LogDensity,
    peaks: Sequence[Peak],
    min_ess: int,
    rng: np.random.Generator,
    values: Callable[[Array], Array] = np.asarray,
    progress: Progress | None = None,
    budget: int | None = None,
) -> Sample:
    """Sample a target from its known modes, highest first, and give up after about `budget` evaluations.

    Convergence is judged on `values` of the points.
    """
    tuning = Tuning(peaks, rng)
    population = tuning.warm_up(target)
    starts, seen = rng.permutation(population[:, -1])[:CHAINS], [population.reshape(-1, population.shape[2])]
    budget, wanted = budget or 400_000 + 200 * min_ess, max(1.05 * min_ess, _ESS_FOR_R_HAT)
    steps, thin = 2 * _CYCLE, 2
    stages: list[Walk] = []
    while True:
        stages.append(tuning.walk(target, starts, steps, thin))
        starts, left = stages[-1].points[:, -1], (budget - tuning.evaluations) // CHAINS
        stages, ess = _settled(stages)
        run, shortfall = _joined(stages), wanted / ess
        if progress:
            progress(f"sampling: {tuning.evaluations:,} evaluations, effective sample about {ess:,.0f}")
        if shortfall < (1.1 if wanted > 2 * _ESS_FOR_R_HAT else 1.6) or left < _CYCLE:
            convergence = Convergence.of(values(run.points), min_ess, tuning.evaluations + FRESH_DRAWS)
            if convergence.converged or left < _CYCLE:
                evidence = bridge(target, tuning.proposal, stages[-1].points, stages[-1].heights, rng)
                return Sample(run.points, run.heights, evidence, convergence)
            excess = (convergence.r_hat.max() - 1) / (LARGEST_R_HAT - 1)
            shortfall = max(1.05 * min_ess / max(convergence.ess.min(), 1), 1.2 * excess, 1.1)
        # The proposal learns from dropped stages too, as they show where chains get stuck.
        seen.append(stages[-1].points[:, :: max(_LEARNED_EVERY // thin, 1)].reshape(-1, starts.shape[1]))
        tuning.refit(np.concatenate(seen), 2 * _WALKERS + 2 * ess + tuning.evaluations / 100)
        taken = thin * run.heights.shape[1]
        # Draws much closer than the correlation time only slow the diagnostics and swell the file.
        while 2 * thin < min(CHAINS * taken / ess / 1.5, taken / 256, _CYCLE / 4):
            stages, thin = [Walk(*(part[:, 1::2] for part in stage)) for stage in stages], 2 * thin
        growth = 1 if stages[-1].accepted.mean() > _GOOD_ACCEPTANCE else 0.25  # a good proposal has little to learn
        longest = min(growth * tuning.evaluations / CHAINS, _LONGEST_WALK, left)
        steps = _CYCLE * int(np.ceil(np.clip((shortfall - 1) * taken, 2 * _CYCLE, longest) / _CYCLE))


def _settled(stages: list[Walk]) -> tuple[list[Walk], float]:
    """Drop early stages as warm-up if the rest are worth clearly more without them, and give the rest's rough ESS."""
    best = stages, rough_ess(_joined(stages).points)
    if len(stages) > 1:
        for first in sorted({1, len(stages) // 2, len(stages) - 1}):
            if (ess := rough_ess(_joined(stages[first:]).points)) > 1.25 * best[1]:
                best = stages[first:], ess
    return best


def _joined(walks: Sequence[Walk]) -> Walk:
    return Walk(*(np.concatenate(parts, axis=1) for parts in zip(*walks, strict=True)))


def _resample(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling."""
    shares = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(shares, (np.arange(count) + rng.random()) / count * shares[-1])
