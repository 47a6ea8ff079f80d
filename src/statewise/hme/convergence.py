"""Whether chains have converged, by the rank-normalised R-hat and bulk ESS of Vehtari and others (2021)."""

import math
from dataclasses import dataclass

import numpy as np

from statewise.compute import Array, in_parallel

LARGEST_R_HAT = 1.01


@dataclass(frozen=True)
class Convergence:
    """Diagnostics of each parameter, and the work that was done."""

    r_hat: Array
    ess: Array
    min_ess: int
    evaluations: int

    @classmethod
    def of(cls, draws: Array, min_ess: int, evaluations: int) -> "Convergence":
        """From draws laid out as chain by draw by parameter."""
        from arviz_stats.base import array_stats

        def judge(chains: Array) -> tuple[float, float]:
            if np.any(chains.min(axis=1) == chains.max(axis=1)):  # a stuck chain, for which ArviZ may give NaN
                return math.inf, 0.0
            return float(array_stats.rhat(chains, method="rank")), float(array_stats.ess(chains, method="bulk"))

        r_hat, ess = np.transpose(in_parallel(judge, np.ascontiguousarray(np.moveaxis(draws, 2, 0))))
        return cls(np.nan_to_num(r_hat, nan=math.inf, posinf=math.inf), np.nan_to_num(ess), min_ess, evaluations)

    @property
    def converged(self) -> bool:
        return bool(self.r_hat.max() <= LARGEST_R_HAT and self.ess.min() >= self.min_ess)

    def __str__(self) -> str:
        return (
            f"{'converged' if self.converged else 'NOT converged'} after {self.evaluations:,} evaluations: "
            f"R-hat up to {self.r_hat.max():.3f} (limit {LARGEST_R_HAT}), "
            f"bulk ESS from {self.ess.min():,.0f} (needed {self.min_ess:,})"
        )


def rough_ess(draws: Array, batches: int = 16) -> float:
    """The least ESS of any parameter by batch means: a cheap guide to how much longer chains must run."""
    chains, length, size = draws.shape
    batches = min(batches, length)
    means = draws[:, : length - length % batches].reshape(chains * batches, -1, size).mean(axis=1)
    ratios = draws.reshape(-1, size).var(axis=0) / np.maximum(means.var(axis=0, ddof=1), 1e-300)
    return float(max(chains * batches * ratios.min(), 1))
