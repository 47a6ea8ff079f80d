"""A fit's draws, as tables for people and as a tree for ArviZ."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.evaluation import Summary
from statewise.hme.convergence import Convergence
from statewise.hme.design import describe
from statewise.hme.layout import Layout

if TYPE_CHECKING:
    import xarray

    from statewise.hme.fit import HMEFit


@dataclass(frozen=True)
class Sampled:
    """What sampling adds to the mode."""

    points: Array
    """Chain by draw by free coordinate."""
    heights: Array
    log_evidence: float
    convergence: Convergence
    widening: Array
    """Of each coordinate's interval, to allow for persistent errors."""

    def to_arviz(self, layout: Layout) -> "xarray.DataTree":
        import xarray

        axes = ("chain", "draw")
        places = dict(zip(axes, map(np.arange, self.heights.shape), strict=True))
        # A slash would start a new group of the tree.
        names = [str(parameter).replace("/", "÷") for parameter in layout.parameters]
        values = layout.values(self.points)
        posterior = xarray.Dataset({name: (axes, values[..., i]) for i, name in enumerate(names)}, places)
        stats = xarray.Dataset({"lp": (axes, self.heights.copy())}, places)
        return xarray.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})


def estimates(layout: Layout, mode: Array, sampled: Sampled | None) -> pd.DataFrame:
    """The table of `HMEFit.estimates`."""
    index = pd.MultiIndex.from_tuples([each[:2] for each in layout.parameters], names=["part", "parameter"])
    table = {"mode": layout.values(mode)}
    if sampled is None:
        return pd.DataFrame(table, index)
    points = sampled.points.reshape(-1, len(mode))
    centre = np.median(points, axis=0)
    lower, upper = np.quantile(layout.values(centre + sampled.widening * (points - centre)), [0.05, 0.95], axis=0)
    table = {"mean": layout.values(points).mean(axis=0), "lower": lower, "upper": upper} | table
    return pd.DataFrame(table | {"r_hat": sampled.convergence.r_hat, "ess": sampled.convergence.ess}, index)


def summarise(fit: "HMEFit") -> Summary:
    design, notes = fit.design, []
    options = ", sharing stores" * design.shared + ", behind snow" * bool(design.snow_cover)
    facts = {"experts": describe(design.tree) + options}
    if len(fit.experts) > 1:
        facts["gate"] = f"{design.gate} in {', '.join(design.predictors)}" if design.predictors else "constant"
    facts["errors"] = f"Box-Cox {design.errors.power:g}, zeros censored" if design.errors.censored else "Gaussian"
    if design.sigma_predictors:
        facts["errors"] += f"; sigma follows {', '.join(design.sigma_predictors)}"
    facts |= {"error memory": f"AR {fit.persistence:.3f}", "fitted steps": f"{fit.observations:,}"}
    facts["BIC"] = f"{fit.bic:,.1f}"
    for name, spread in design.spreads.items():
        if not spread.features(name, "linear"):
            notes.append(f"The predictor {name} changes by under a millionth of its size, so it has no effect.")
    if fit.sampled is None:
        facts["sampler"] = "not run: the parameters are the posterior mode"
    else:
        facts |= {"log evidence": f"{fit.log_evidence:,.1f}", "sampler": str(fit.sampled.convergence)}
        notes.append("lower and upper bound 90% intervals that allow for persistent errors. The posterior's do not.")
        if not fit.converged:
            notes.append("The chains did not converge, so distrust the intervals and the evidence.")
    return Summary("Mixture of experts", facts, {"parameters": fit.estimates()}, tuple(notes))
