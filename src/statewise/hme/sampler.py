"""The sampler: a population learns the posterior's shape, and then a few long chains run until they converge."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from statewise.compute import Array, Progress
from statewise.hme.chains import LogDensity, Walk, walk
from statewise.hme.climb import Peak
from statewise.hme.convergence import LARGEST_R_HAT, Convergence, rough_ess
from statewise.hme.evidence import FRESH_DRAWS, bridge
from statewise.hme.proposal import Proposal

CHAINS = 8
_WALKERS = 256
_HEATS = (4.0, 2.5, 1.6, 1.0, 1.0)
_ESS_FOR_R_HAT = 150 * CHAINS  # with less, R-hat exceeds its limit by chance alone
_LOCAL_ACCEPTANCE = 0.2
_LONGEST_WALK = 8192  # steps: bounds the memory that their random numbers take
_CYCLE = 256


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
        self._covariance, self._reach, self._independent_share = scales[0], 0.5, 0.25

    def walk(self, target: LogDensity, starts: Array, steps: int, thin: int = 1, heat: float = 1.0) -> Walk:
        """Walk with the moves as they are, and then adjust how far, and how often, the local ones reach."""
        cycle = min(_CYCLE, steps)
        local = np.arange(steps) % cycle >= min(max(self._independent_share * cycle, 1), cycle - 1)
        reaches = np.where(local, self._reach * self.rng.choice([0.5, 1, 1, 1.4], steps), 1).clip(max=1)
        walked = walk(target, self.proposal, starts, reaches, thin, self.rng, heat)
        self.evaluations += walked.accepted.size
        local_rate, independent_rate = walked.accepted[:, local].mean(), walked.accepted[:, ~local].mean()
        self._reach = min(self._reach * np.clip(local_rate / _LOCAL_ACCEPTANCE, 0.2, 3) ** 0.5, 0.7)
        self._independent_share = float(np.clip(4 * independent_rate, 0.15, 0.8))
        return walked

    def refit(self, points: Array, ess: float, widen: float = 1.0) -> None:
        """Fit the proposal to draws, with as many components as their effective number can support."""
        size = points.shape[-1]
        points = points.reshape(-1, size)
        components = int(np.clip(ess / (12 * size), 1, 8))
        fitted = Proposal.fit(points, components, self.rng, self._covariance)
        self.proposal = Proposal.of(
            fitted.weights, fitted.means, widen * fitted.roots.transpose(0, 2, 1) @ fitted.roots
        )

    def warm_up(self, target: LogDensity) -> Array:
        """A population drawn from the posterior, or nearly, by cooling it from a flattened one."""
        points = self.proposal.draw(4 * _WALKERS, self.rng)
        log_weights = np.where(np.isfinite(target(points)), 0, -1e9)
        for heat, cooler in zip(_HEATS, [*_HEATS[1:], 1.0], strict=True):
            starts = points[_resample(log_weights, _WALKERS, self.rng)]
            walked = self.walk(target, starts, 24, 3, heat)
            points, heights = walked.points[:, 3:].reshape(-1, points.shape[1]), walked.heights[:, 3:].ravel()
            self.refit(points, 2 * _WALKERS, cooler / heat)
            log_weights = heights * (1 / cooler - 1 / heat)
        return walked.points[:, -1]


def sample(
    target: LogDensity,
    peaks: Sequence[Peak],
    min_ess: int,
    rng: np.random.Generator,
    values: Callable[[Array], Array] = np.asarray,
    progress: Progress | None = None,
) -> Sample:
    """Sample a target from its known modes, highest first. Convergence is judged on `values` of the points."""
    tuning = Tuning(peaks, rng)
    starts = rng.permutation(tuning.warm_up(target))[:CHAINS]
    budget, wanted = 300_000 + 250 * min_ess, max(1.1 * min_ess, _ESS_FOR_R_HAT)
    steps, thin = 1024, 2
    kept: list[Walk] = []
    while True:
        proposal, stage = tuning.proposal, []
        for _ in range(pieces := -(-steps // _LONGEST_WALK)):
            stage.append(tuning.walk(target, starts, thin * -(-steps // (pieces * thin)), thin))
            starts = stage[-1].points[:, -1]
        kept += stage
        run = _joined(kept)
        ess, left = rough_ess(run.points), (budget - tuning.evaluations) // CHAINS
        taken = thin * run.heights.shape[1]
        if progress:
            progress(f"sampling: {tuning.evaluations:,} evaluations, effective sample about {ess:,.0f}")
        shortfall = wanted / ess
        if shortfall < 1.6 or left < 256:
            convergence = Convergence.of(values(run.points), min_ess, tuning.evaluations + FRESH_DRAWS)
            if convergence.converged or left < 256:
                last = _joined(stage)
                return Sample(
                    run.points, run.heights, bridge(target, proposal, last.points, last.heights, rng), convergence
                )
            excess = (convergence.r_hat.max() - 1) / (LARGEST_R_HAT - 1)
            shortfall = max(1.05 * min_ess / max(convergence.ess.min(), 1), 1.3 * excess, 1.15)
        tuning.refit(run.points, ess * 3)
        if ess < 20 * CHAINS and left > 4 * taken:
            # The chains disagree, so all this was still warm-up.
            kept, steps = [], 2 * taken
        else:
            steps = int(min(max(min(shortfall - 1, 3) * taken, 256), left))
        # Draws much closer than the correlation time only slow the diagnostics and swell the file.
        while 2 * thin < CHAINS * taken / ess / 3 and 2 * thin <= min(steps, _LONGEST_WALK) // 64:
            kept, thin = [Walk(*(part[:, 1::2] for part in _joined(kept)))] if kept else [], 2 * thin


def _joined(walks: Sequence[Walk]) -> Walk:
    return Walk(*(np.concatenate(parts, axis=1) for parts in zip(*walks, strict=True)))


def _resample(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling."""
    shares = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(shares, (np.arange(count) + rng.random()) / count * shares[-1])
