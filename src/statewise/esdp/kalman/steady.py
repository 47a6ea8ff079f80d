"""A short cut for long series in time. Far from any gap or end, the smoother is one fixed moving average."""

import numpy as np

from statewise.compute import Array
from statewise.esdp.kalman.path import chain
from statewise.esdp.kalman.recursion import Walk

_NEGLIGIBLE = 1e-14
_CACHED = 16_384  # values transformed at a time
_PRECISE = 1e-14  # a smaller share of the sum of squares would be lost in rounding


def walk_in_time(seen: Array, order: int) -> Walk:
    """A walk over equal steps, observed at those that are `seen`."""
    return Walk(*chain(np.ones(len(seen) - 1)), seen[:, None].astype(float), order)


def smooth_in_time(values: Array, seen: Array, nvr: float, order: int) -> tuple[Array, Array, float]:
    """Levels, their variances over the noise's, and the sum of squared innovations. Unseen values are zero."""
    edges = np.r_[0, np.flatnonzero(~seen), len(values) - 1]
    weights = _weights(nvr, order, min(len(values) // 40, int(np.diff(edges).max()) // 8))
    if weights is None:
        return _recursion(values, seen, nvr, order)
    reach = len(weights) // 2
    spans = _near(edges, 2 * reach, len(values))
    if 2 * sum(map(len, spans)) > len(values):
        return _recursion(values, seen, nvr, order)
    # Residuals come from second differences, so that they keep their digits however far the series wanders.
    half = -np.cumsum(np.cumsum(weights[:reach]))
    bends = np.convolve(values, [1, -2, 1], "same")
    bends[np.concatenate(_near(edges, 1, len(values)))] = 0
    residuals = _averaged(bends, np.r_[0, half, half[-2::-1], 0])
    # The stretches near edges are run end to end. Their false joins are out of reach of the steps that are kept.
    stretch, kept = np.concatenate(spans), np.concatenate(_near(edges, reach, len(values)))
    centres = np.repeat([values[span].sum() / seen[span].sum() for span in spans], list(map(len, spans)))
    local, places = values[stretch] - centres, stretch.searchsorted(kept)
    exact, variances = _recursion(local, seen[stretch], nvr, order), np.full(len(values), weights[reach])
    residuals[kept], variances[kept] = (local - exact[0])[places], exact[1][places]
    squares = float(values @ residuals - values.sum() / seen.sum() * residuals.sum(where=seen))
    if squares < _PRECISE * (values @ values):
        return _recursion(values, seen, nvr, order)
    return np.subtract(values, residuals, out=residuals), variances, squares


def _recursion(values: Array, seen: Array, nvr: float, order: int) -> tuple[Array, Array, float]:
    levels, variances, filtered = walk_in_time(seen, order).smooth(values, np.array([nvr]))
    return levels[:, 0], variances[:, 0], filtered.squares


def _weights(nvr: float, order: int, longest: int) -> Array | None:
    """The smoother's response to one spike, if that dies out within `longest` steps."""
    reach = 64
    while reach <= longest:
        spike = 1.0 * (np.arange(-2 * reach, 2 * reach + 1) == 0)
        response = _recursion(spike, np.ones(len(spike), bool), nvr, order)[0]
        if np.abs(response[:reach]).max() < _NEGLIGIBLE * response[2 * reach]:
            return response[reach:-reach]
        reach *= 2
    return None


def _near(edges: Array, reach: int, length: int) -> list[Array]:
    """The runs of steps within `reach` of any of these sorted ones."""
    breaks = np.flatnonzero(np.diff(edges) > 2 * reach)
    spans = zip(edges[np.r_[0, breaks + 1]], edges[np.r_[breaks, -1]], strict=True)
    return [np.arange(max(first - reach, 0), min(last + reach + 1, length)) for first, last in spans]


def _averaged(values: Array, weights: Array) -> Array:
    """A centred moving average, by FFT in overlapping blocks. SciPy's would take longer to import than to run."""
    overlap = len(weights) - 1
    size = 8 * overlap
    padded = np.pad(values, (overlap // 2, size))
    blocks = np.lib.stride_tricks.sliding_window_view(padded, size)[:: size - overlap]
    gains, averaged = np.fft.rfft(weights, size), np.empty((len(blocks), size - overlap))
    for first in range(0, len(blocks), count := max(_CACHED // size, 1)):
        averaged[first : first + count] = np.fft.irfft(np.fft.rfft(blocks[first : first + count]) * gains)[:, overlap:]
    return averaged.ravel()[: len(values)]
