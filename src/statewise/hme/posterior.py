"""The posterior density of a mixture on some records, with the allocations summed out."""

from collections.abc import Sequence

import numpy as np

from statewise.compute import Array, in_parallel, threads
from statewise.hme import engine
from statewise.hme.layout import Layout
from statewise.hme.memory import TARGET

_BLOCK = 64  # steps summed in float32, before the sums are added up in float64
_WORTH_A_THREAD = 150_000  # steps times points


class Posterior:
    """A function of points in the free coordinates. `flows` are NaN at the steps that are not fitted."""

    def __init__(self, layout: Layout, forcings: Sequence[Array], flows: Sequence[Array]) -> None:
        self.layout, self.size = layout, len(layout.parameters)
        self.records = list(zip(forcings, flows, strict=True))
        errors, records = layout.design.errors, []
        for forcing, flow in self.records:
            if len(scored := np.flatnonzero(np.isfinite(flow))):
                end = scored[-1] + 1
                record = np.pad(forcing[:end], ((0, -end % _BLOCK), (0, 0)))
                record[:, TARGET] = np.r_[errors.transform(flow[:end]), np.full(-end % _BLOCK, np.nan)]
                records.append(record)
        self.forcing, self.edges = np.concatenate(records), np.cumsum([0, *map(len, records)])
        observed = np.concatenate([flow[np.isfinite(flow)] for flow in flows])
        self.observations, self._constant = len(observed), errors.log_constant(observed)

    def __call__(self, points: Array) -> Array:
        """The log density at each point, up to the evidence."""
        log_likelihood, log_prior, _ = self._evaluate(points, _BLOCK)
        return log_likelihood + log_prior

    def parts(self, points: Array, block: int = _BLOCK) -> tuple[Array, Array, Array]:
        """The log likelihood, the log prior, and the first's terms as point by `block` of steps (a power of two)."""
        log_likelihood, log_prior, sums = self._evaluate(points, block)
        return log_likelihood, log_prior, sums.transpose(0, 2, 1).reshape(-1, sums.shape[1])[: len(points)]

    def _evaluate(self, points: Array, block: int) -> tuple[Array, Array, Array]:
        layout, points = self.layout, np.ascontiguousarray(points, dtype=float)
        sums = np.zeros((-(-len(points) // layout.width), len(self.forcing) // block, layout.width), layout.dtype)

        def run(groups: slice) -> tuple[Array, Array]:
            chosen = points[groups.start * layout.width : groups.stop * layout.width]
            return engine.evaluate(layout.mixture, chosen, self.forcing, self.edges, block, sums[groups])

        if len(sums) == 1 or len(points) * len(self.forcing) < _WORTH_A_THREAD:
            log_likelihood, log_prior = run(slice(0, len(sums)))
        else:
            share = -(-len(sums) // threads())
            shares = [slice(first, first + share) for first in range(0, len(sums), share)]
            log_likelihood, log_prior = map(np.concatenate, zip(*in_parallel(run, shares), strict=True))
        log_likelihood[np.isnan(log_likelihood)] = -np.inf
        return log_likelihood + self._constant, log_prior, sums
