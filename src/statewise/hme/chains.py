"""Metropolis-Hastings chains that keep the lanes full.

Every move leaves the proposal mixture invariant, so it is accepted on the ratio of posterior to proposal alone. A
move of reach 1 is an independent draw. A shorter one is a Crank-Nicolson step within a component, which explores
where the mixture fits badly.

A few long chains would leave most lanes idle, so each chain's next steps are evaluated together, on the guess that it
stays where it is. Steps that a wrong guess has spoilt are proposed again. The random numbers belong to the step, so
the chain is exactly the one that would come from going step by step, however many lanes or threads there are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from statewise.compute import Array, in_parallel, kernel, threads
from statewise.hme.proposal import DEGREES, Proposal, densities
from statewise.hydrology.lanes import WIDTH

LogDensity: TypeAlias = Callable[[Array], Array]


class Walk(NamedTuple):
    """Draws as chain by draw, and which moves were accepted as chain by step."""

    points: Array
    heights: Array
    accepted: Array


class _Luck(NamedTuple):
    """The random numbers of each chain and step."""

    noise: Array
    component: Array
    chi_square: Array
    threshold: Array


def walk(
    target: LogDensity,
    proposal: Proposal,
    starts: Array,
    reaches: Array,
    thin: int,
    rng: np.random.Generator,
    heat: float = 1.0,
) -> Walk:
    """Take a step of each of `reaches` from each start, keeping every `thin`th. The target is flattened by `heat`."""
    (chains, size), steps = starts.shape, len(reaches)
    luck = _Luck(
        rng.standard_normal((chains, steps, size), dtype=np.float32),
        rng.random((chains, steps)),
        rng.chisquare(DEGREES + size * (reaches < 1), (chains, steps)),
        -rng.standard_exponential((chains, steps)),
    )
    kept = Walk(
        np.empty((chains, steps // thin, size)), np.empty((chains, steps // thin)), np.zeros((chains, steps), bool)
    )

    def run(group: slice) -> None:
        points, own, record = (
            starts[group].copy(),
            _Luck(*(part[group] for part in luck)),
            Walk(*(part[group] for part in kept)),
        )
        heights, done = target(points), np.zeros(len(points), np.int64)
        ratios = heights / heat - proposal.log_density(points)
        while True:
            tried, counts, proposed = _propose(proposal, points, done, reaches, own)
            if not len(tried):
                return
            _accept(
                points,
                heights,
                ratios,
                done,
                tried,
                counts,
                target(tried),
                proposed,
                reaches,
                own.threshold,
                heat,
                thin,
                record,
            )

    share = -(-chains // threads())
    in_parallel(run, [slice(first, first + share) for first in range(0, chains, share)])
    return kept


@kernel
def _propose(proposal: Proposal, points: Array, done: Array, reaches: Array, luck: _Luck) -> tuple[Array, Array, Array]:
    """The next proposals of every unfinished chain, how many each has, and their log densities under the mixture."""
    (chains, size), steps = points.shape, len(reaches)
    active = independent = 0
    for chain in range(chains):
        active += done[chain] < steps
        independent += done[chain] + WIDTH < steps and reaches[done[chain] + WIDTH] == reaches[done[chain]] == 1
    # Independent draws cannot be spoilt, so a long run of them may as well go in one call.
    depth = WIDTH if independent == active else max(WIDTH // active, 1)
    tried, counts, n = np.empty((active * depth, size)), np.zeros(chains, np.int64), 0
    _, shares, distances = densities(proposal, points)
    for chain in range(chains):
        counts[chain] = min(depth, steps - done[chain])
        for step in range(done[chain], done[chain] + counts[chain]):
            reach, left, k = reaches[step], luck.component[chain, step], -1
            while left >= 0 and k + 1 < len(proposal.weights):
                k += 1
                left -= proposal.weights[k] if reach == 1 else shares[chain, k]
            spread = reach * math.sqrt((DEGREES + (reach < 1) * distances[chain, k]) / luck.chi_square[chain, step])
            for i in range(size):
                mean = proposal.means[k, i]
                tried[n, i] = mean + math.sqrt(1 - reach * reach) * (points[chain, i] - mean)
            for j in range(size):
                noise = spread * luck.noise[chain, step, j]
                for i in range(size):
                    tried[n, i] += noise * proposal.roots[k, j, i]
            n += 1
    return tried[:n], counts, densities(proposal, tried[:n])[0]


@kernel
def _accept(
    points: Array,
    heights: Array,
    ratios: Array,
    done: Array,
    tried: Array,
    counts: Array,
    found: Array,
    proposed: Array,
    reaches: Array,
    thresholds: Array,
    heat: float,
    thin: int,
    kept: Walk,
) -> None:
    """Go through each chain's proposals, as far as the first that was made from a point it has since left."""
    first = 0
    for chain in range(len(points)):
        moved = False
        for n in range(first, first + counts[chain]):
            step = done[chain]
            if moved and reaches[step] < 1:
                break
            ratio = found[n] / heat - proposed[n]
            if ratio - ratios[chain] > thresholds[chain, step]:
                heights[chain], ratios[chain], moved = found[n], ratio, True
                kept.accepted[chain, step] = True
                for i in range(points.shape[1]):
                    points[chain, i] = tried[n, i]
            done[chain] += 1
            if done[chain] % thin == 0:
                kept.heights[chain, step // thin] = heights[chain]
                for i in range(points.shape[1]):
                    kept.points[chain, step // thin, i] = points[chain, i]
        first += counts[chain]
