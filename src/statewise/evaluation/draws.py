"""Random draws keyed by seed, member and step, so that a run in pieces equals a run in one."""

from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from statewise.compute import Array, kernel
from statewise.exceptions import StatewiseError

Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None


def seed_of(rng: Seed) -> int:
    """A whole number that stands for `rng`. None gives a fresh one."""
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**63:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError):
        raise StatewiseError(f"rng must be a whole number from 0 up, or a NumPy generator, not {rng!r}.") from None


@dataclass(frozen=True)
class Draws:
    """What a run should draw."""

    members: int = 0
    """Zero asks for the mean alone."""
    seed: int = 0
    noise: bool = True
    """Whether members carry errors, or only the uncertainty of the parameters."""
    marginal: bool = False
    """Only each row's distribution is wanted, so errors may be spread evenly instead of drawn as paths."""

    def normal(self, stream: int, position: int, rows: int) -> Array:
        """Standard normal draws, as step by member, for the steps from `position` on. Streams are independent."""
        return _keyed(np.uint64(self.seed), stream, position, rows, self.members, True)

    def uniform(self, stream: int, position: int, rows: int) -> Array:
        """As `normal`, on 0 to 1."""
        return _keyed(np.uint64(self.seed), stream, position, rows, self.members, False)

    def part(self, number: int, members: int) -> "Draws":
        """Independent draws for one part of a larger model."""
        seed = np.random.SeedSequence([self.seed, number]).generate_state(1, np.uint64)[0] >> np.uint64(1)
        return replace(self, members=members, seed=int(seed))


@cache
def even_normals(count: int) -> Array:
    """`count` values, in rising order, whose sample quantiles are those of the standard normal."""
    shares = np.clip(np.linspace(0, 1, count), 0.25 / count, 1 - 0.25 / count) if count > 1 else [0.5] * count
    return np.array([NormalDist().inv_cdf(share) for share in shares])


@kernel
def _mix(key: np.uint64) -> np.uint64:
    """The SplitMix64 output function."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def _unit(key: np.uint64) -> float:
    return ((key >> np.uint64(12)) + 0.5) / 2.0**52


@kernel
def _keyed(seed: np.uint64, stream: int, position: int, rows: int, members: int, normal: bool) -> Array:
    values = np.empty((rows, members))
    root = _mix(_mix(seed) ^ np.uint64(stream))
    for t in range(rows):
        row = _mix(root ^ np.uint64(position + t))
        for member in range(0, members, 2):
            key = _mix(row ^ np.uint64(member))
            first, second = _unit(key), _unit(_mix(key))
            while normal:  # Marsaglia's polar method
                x, y = 2 * first - 1, 2 * second - 1
                radius = x * x + y * y
                if radius < 1:
                    stretch = np.sqrt(-2 * np.log(radius) / radius)
                    first, second = x * stretch, y * stretch
                    break
                key = _mix(_mix(key))
                first, second = _unit(key), _unit(_mix(key))
            values[t, member] = first
            if member + 1 < members:
                values[t, member + 1] = second
    return values
