"""Find the main mode from cold: a race among many starts, then hops that redraw part of the leader."""

from collections.abc import Sequence

import numpy as np

from statewise.compute import Array, in_parallel
from statewise.hme.climb import Peak, climb
from statewise.hme.posterior import Posterior

_SCREENED = 256
_SINGLE_RACE = ((6, 8), (2, 60))  # in each heat: how many climbers, and how many steps each takes
_MIXTURE_RACE = ((12, 10), (4, 20), (2, 60))
_HOP_RACE = ((8, 10), (2, 40))
_MOST_HOPS = 3


def search_single(posterior: Posterior, rng: np.random.Generator) -> list[Peak]:
    """The modes of one expert alone, highest first."""
    points = _plain(posterior, _SCREENED)
    drawn = posterior.layout.indices("model", "snow")
    points[:, drawn] = rng.logistic(scale=0.7, size=(_SCREENED, len(drawn)))
    return _race(posterior, list(points[np.argsort(-posterior(points))]), _SINGLE_RACE)


def search_mixture(posterior: Posterior, alone: dict[str, float], rng: np.random.Generator) -> list[Peak]:
    """The modes of a mixture, highest first. `alone` holds the coordinates that its experts took by themselves."""
    layout = posterior.layout
    points = _plain(posterior, _MIXTURE_RACE[0][0])
    for i, parameter in enumerate(layout.parameters):
        points[:, i] = alone.get(str(parameter), points[0, i])
    model, sigma = layout.indices("model"), layout.indices("sigma")
    for point, boldness in zip(points, np.geomspace(0.2, 1.5, len(points)), strict=True):
        point[model] = point[model].clip(-3, 3) + rng.normal(0, boldness, len(model))
        point[sigma] += rng.permutation(np.linspace(-0.4, 0.2, len(sigma)))
    peaks = _race(posterior, list(points), _MIXTURE_RACE)
    for _ in range(_MOST_HOPS):
        leader = peaks[0]
        hops = [_hop(posterior, leader.point, turn, rng) for turn in range(_HOP_RACE[0][0])]
        peaks = sorted(peaks + _race(posterior, hops, _HOP_RACE), key=lambda peak: -peak.height)
        if peaks[0].height < leader.height + 1:
            break
    return peaks


def _plain(posterior: Posterior, count: int) -> Array:
    """Points with even gates, and sigmas at half the flow's spread."""
    points = np.zeros((count, posterior.size))
    points[:, posterior.layout.indices("sigma")] = -0.35
    return points


def _hop(posterior: Posterior, leader: Array, turn: int, rng: np.random.Generator) -> Array:
    """The best of some redraws of one expert's parameters, each far enough from the leader to lie in another basin."""
    layout = posterior.layout
    drawn = layout.indices("model", owner=layout.names[turn % len(layout.names)]) or layout.indices("gate")
    points = np.tile(leader, (32, 1))
    if turn // len(layout.names) % 2:
        points[:, drawn] = rng.logistic(size=(len(points), len(drawn)))
    else:
        drawn = [*drawn, *layout.indices("snow")]
        moves = rng.normal(size=(len(points), len(drawn)))
        points[:, drawn] += rng.uniform(0.7, 2) * moves / np.linalg.norm(moves, axis=1, keepdims=True)
    return points[posterior(points).argmax()]


def _race(posterior: Posterior, starts: Sequence[Array], heats: Sequence[tuple[int, int]]) -> list[Peak]:
    field: list[Peak | Array] = list(starts[: heats[0][0]])
    peaks: list[Peak] = []
    for climbers, steps in heats:
        climbed = in_parallel(lambda start, steps=steps: climb(posterior, start, steps), field[:climbers])  # type: ignore[misc]
        peaks = sorted(climbed + peaks[climbers:], key=lambda peak: -peak.height)
        field = list(peaks)
    return peaks
