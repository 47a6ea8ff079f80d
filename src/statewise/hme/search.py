"""Find the main mode from cold: a race among many starts, then rounds of hops that redraw part of the leader."""

import numpy as np

from statewise.compute import Array, in_parallel
from statewise.hme.climb import Peak, climb, scout
from statewise.hme.memory import DURATION
from statewise.hme.posterior import Posterior

_SCREENED = 256
_REDRAWS = 16
_HEATS = ((40, 5), (16, 7), (6, 10))  # in each heat: how many scouts, and how many steps each takes
_SINGLE_HEATS = ((8, 6), (4, 4))
_FINALISTS, _FINAL_STEPS = 2, 60
_PATIENCE, _MOST_ROUNDS = 2, 7
_SHARP, _SHARP_EFFORT = -1.5, 3  # a sigma, in its free coordinate, within six times its floor


def search_single(posterior: Posterior, rng: np.random.Generator) -> list[Peak]:
    """The modes of one expert alone, highest first."""
    points = np.zeros((_SCREENED, posterior.size))
    points[:, posterior.layout.indices("sigma")] = -0.35  # half the flow's spread
    points = np.where(_blocks(posterior).any(axis=0), _from_prior(rng, points.shape), points)
    return _race(posterior, points[np.argsort(-posterior(points))], _SINGLE_HEATS, [])


def search_mixture(posterior: Posterior, alone: dict[str, float], rng: np.random.Generator) -> list[Peak]:
    """The modes of a mixture, highest first. `alone` holds the coordinates that its experts took by themselves."""
    layout, count = posterior.layout, _HEATS[0][0]
    even = np.array([alone.get(str(parameter), 0.0) for parameter in layout.parameters])
    peaks = _race(posterior, _starts(posterior, even, count, rng), _HEATS, [])
    # An expert with next to no error, as on a dry river, gives the posterior many narrow modes.
    effort = _SHARP_EFFORT if peaks[0].point[layout.indices("sigma")].min() < _SHARP else 1
    rounds, planned = 0, 2 * effort - 1
    while rounds < min(planned, effort * _MOST_ROUNDS):
        leader, rounds = peaks[0], rounds + 1
        fresh, hops = _starts(posterior, even, count // 2, rng), _hops(posterior, leader.point, count // 2, rng)
        peaks = _race(posterior, np.concatenate([fresh, hops]), _HEATS, peaks)
        if peaks[0].height > leader.height + 2:  # one mode was missed, so others may have been
            planned = rounds + effort * _PATIENCE
    return peaks


def _from_prior(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Draws from bounded priors, some drawn in and some pushed out: a good capacity can be 1% of its limit."""
    return rng.logistic(size=shape) * rng.uniform(0.5, 1.7, (*shape[:-1], 1))


def _blocks(posterior: Posterior) -> Array:
    """Masks of the parameters that are redrawn together: each expert's, and the snow's."""
    layout = posterior.layout
    blocks = [*(layout.indices("model", owner=name) for name in layout.names), layout.indices("snow")]
    blocks = [block for block in blocks if block] or [layout.indices("sigma")]
    # A unit hydrograph's length has one optimum, and a long one is slow to run on short steps.
    timing = layout.mixture.places[:, 1] == DURATION
    return np.array([np.isin(np.arange(posterior.size), block) & ~timing for block in blocks])


def _redrawn(
    posterior: Posterior, points: Array, masks: Array, rng: np.random.Generator, reach: Array | None = None
) -> Array:
    """For each point, the best of some redraws of its masked parameters: from the prior, or at a distance `reach`."""
    shape = (len(points), _REDRAWS, posterior.size)
    if reach is None:
        drawn = _from_prior(rng, shape)
    else:
        moves = rng.normal(size=shape) * masks[:, None]
        drawn = points[:, None] + reach * moves / np.linalg.norm(moves, axis=2, keepdims=True)
    tried = np.where(masks[:, None], drawn, points[:, None])
    heights = posterior(tried.reshape(-1, shape[2])).reshape(shape[:2])
    # Some points choose among only a few, or all would be led into the widest basin.
    heights[np.arange(_REDRAWS) >= rng.choice([4, _REDRAWS, _REDRAWS], (len(points), 1))] = -np.inf
    return tried[np.arange(len(points)), heights.argmax(axis=1)]


def _starts(posterior: Posterior, even: Array, count: int, rng: np.random.Generator) -> Array:
    """Points with even gates and unequal sigmas, whose experts are redrawn one after another, each to suit the rest."""
    layout, points, blocks = posterior.layout, np.tile(even, (count, 1)), _blocks(posterior)
    model, sigma = layout.indices("model"), layout.indices("sigma")
    points[:, model] = points[:, model].clip(-3, 3) + rng.normal(0, 0.3, (count, len(model)))
    points[:, sigma] += rng.permuted(np.linspace(rng.uniform(-0.9, -0.3, count), 0.2, len(sigma), axis=1), axis=1)
    for turn in range(len(blocks) + 1):
        going = round(0.75 * count * (1 - turn / (len(blocks) + 3)))  # the rest stay as they are
        points[:going] = _redrawn(posterior, points[:going], blocks[(np.arange(going) + turn) % len(blocks)], rng)
    return points


def _hops(posterior: Posterior, leader: Array, count: int, rng: np.random.Generator) -> Array:
    """Points like the leader, but with one part far enough away to lie in another basin."""
    layout, blocks = posterior.layout, _blocks(posterior)
    points, masks = np.tile(leader, (count, 1)), blocks[np.arange(count) % len(blocks)]
    # The leader's gate would pull a redrawn expert back to its old role.
    snowy = masks[:, layout.indices("snow")].any(axis=1)
    points[:, layout.indices("gate")] *= np.where(snowy, 1, rng.choice([1, 0.3, 0, -0.3], count))[:, None]
    near, far, traded = np.split(np.arange(count), [count // 3, 3 * count // 4])
    points[near] = _redrawn(posterior, points[near], masks[near], rng, rng.uniform(0.3, 2.5, (len(near), 1, 1)))
    points[far] = _redrawn(posterior, points[far], masks[far], rng)
    names = np.array([parameter.name for parameter in layout.parameters])
    for row in traded:  # like experts trade some of their parameters
        for name in dict.fromkeys(names[layout.indices("model")]):
            if rng.random() < 0.6:
                points[row, names == name] = np.roll(leader[names == name], 1)
    for reach in (0.8, 0.4) if snowy.any() else ():  # snow has many narrow modes, which a redraw seldom hits
        points[snowy] = _redrawn(posterior, points[snowy], masks[snowy], rng, np.array(reach))
    return points


def _race(posterior: Posterior, starts: Array, heats: tuple[tuple[int, int], ...], known: list[Peak]) -> list[Peak]:
    """The `known` modes and those that the best of the starts lead to, highest first."""
    field = [Peak.at(point) for point in starts]
    for scouts, steps in heats:
        field = _distinct(scout(posterior, field[:scouts], steps), known) if field else []
    finalists = [peak for peak in field[:_FINALISTS] if not known or peak.height > known[0].height - 100]
    climbed = in_parallel(lambda peak: climb(posterior, peak, _FINAL_STEPS), finalists)
    return sorted([*known, *climbed, *field[_FINALISTS:]], key=lambda peak: -peak.height)


def _distinct(field: list[Peak], known: list[Peak]) -> list[Peak]:
    """The field, highest first, without those that are on their way up to a higher one or to a known mode."""
    kept: list[Peak] = []
    for peak in sorted(field, key=lambda peak: -peak.height):
        if not any(_on_slope(peak, other) for other in [*known[:4], *kept]):
            kept.append(peak)
    return kept


def _on_slope(peak: Peak, top: Peak) -> bool:
    """Whether a point lies so near a higher one, for how far it lies below, that it is in the same basin."""
    drop = 0.5 * np.sum((top.scale.T @ (peak.point - top.point) / np.sum(top.scale**2, axis=0)) ** 2)
    return bool(top.height > peak.height and 2 * drop < top.height - peak.height + 1)
