"""The paper's sampler: Gibbs draws of the allocations, and Metropolis updates of each expert and of the gates.

It is far slower than the main sampler, and serves to check it. Each lane is one chain.
"""

from collections.abc import Sequence

import numpy as np

from statewise.compute import Array, Progress
from statewise.hme.chains import LogDensity
from statewise.hme.convergence import Convergence
from statewise.hme.evidence import bridge
from statewise.hme.posterior import Posterior
from statewise.hme.predictive import ROWS, Predictive
from statewise.hme.priors import constrain
from statewise.hme.sampler import Sample, Tuning

_TUNING_SWEEPS = 100
_THIN = 5
_ROUND = 500


def gibbs(
    posterior: Posterior,
    target: LogDensity,
    walls: Array,
    tuning: Tuning,
    min_ess: int,
    progress: Progress | None = None,
    budget: int | None = None,
) -> Sample:
    """Sample with proposals pre-tuned on the warm-up population. `walls` keep the chains to one labelling."""
    layout, rng = posterior.layout, tuning.rng
    population = tuning.warm_up(target)[:, -1]
    precision = np.linalg.inv(np.cov(population.T))
    blocks = [layout.indices("model", "sigma", "error", owner=name) for name in layout.names]
    blocks += [block for block in (layout.indices("gate"), layout.indices("snow")) if block]
    roots = [np.linalg.cholesky(np.linalg.inv(precision[np.ix_(block, block)]) * 4 / len(block)) for block in blocks]
    points = population[: layout.width].copy()
    for _ in range(_TUNING_SWEEPS):
        rates = _sweep(posterior, points, blocks, roots, walls, rng)
        roots = [root * np.exp(0.3 * (rate - 0.3)) for root, rate in zip(roots, rates, strict=True)]
    draws: list[Array] = []
    while True:
        for sweep in range(_ROUND):
            _sweep(posterior, points, blocks, roots, walls, rng)
            if sweep % _THIN == 0:
                draws.append(points.copy())
        chains, sweeps = np.stack(draws, axis=1), _THIN * len(draws)
        convergence = Convergence.of(layout.values(chains), min_ess, sweeps * len(points) * (len(blocks) + 1))
        if progress:
            progress(f"Gibbs sampling: {sweeps:,} sweeps, effective sample {convergence.ess.min():,.0f}")
        if convergence.converged or (convergence.evaluations >= budget if budget else sweeps >= 10_000 + min_ess):
            heights = target(chains.reshape(-1, posterior.size)).reshape(chains.shape[:2])
            return Sample(chains, heights, bridge(target, tuning.proposal, chains, heights, rng), convergence)


def _log_joint(posterior: Posterior, points: Array) -> Array:
    """Each expert's log weight plus log density, as fitted step by expert by chain."""
    layout, joints = posterior.layout, []
    for forcing, flow in posterior.records:
        trace, seen = layout.trace(layout.begin(points), forcing, layout.rows(*ROWS)), np.isfinite(flow)
        joints.append(Predictive(trace[seen], len(layout.names), layout.design.errors).log_joint(flow[seen]))
    return np.concatenate(joints)


def _sweep(
    posterior: Posterior,
    points: Array,
    blocks: Sequence[list[int]],
    roots: Sequence[Array],
    walls: Array,
    rng: np.random.Generator,
) -> list[float]:
    """Update `points` in place, and return each block's acceptance rate."""
    joint = _log_joint(posterior, points)
    shares = np.exp(joint - joint.max(axis=1, keepdims=True)).cumsum(axis=1)
    passed = shares >= rng.random((len(joint), 1, len(points)), dtype=np.float32) * shares[:, -1:]
    allocated = np.diff(passed, axis=1, prepend=False)

    def height(joint: Array, at: Array) -> Array:
        log_prior = constrain(posterior.layout.mixture.priors, at)[1]
        return (joint * allocated).sum(axis=(0, 1), dtype=float) + log_prior

    heights, rates = height(joint, points), []
    for block, root in zip(blocks, roots, strict=True):
        tried = points.copy()
        tried[:, block] += rng.normal(size=(len(points), len(block))) @ root.T
        found = height(_log_joint(posterior, tried), tried)
        accepted = (found - heights > -rng.standard_exponential(len(points))) & (tried @ walls.T >= 0).all(axis=1)
        points[accepted], heights[accepted] = tried[accepted], found[accepted]
        rates.append(float(accepted.mean()))
    return rates
