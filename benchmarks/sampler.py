"""The HME sampler against emcee and NumPyro, on the paper's model: two AWBMs under a spline gate, over ten years.

The rivals start inside the posterior, and their tuning and compiling are not counted. statewise starts cold, and all
of its time but compiling is. Every ESS is the least bulk ESS of any parameter.

usage: python sampler.py FOLDER [--catchments NAME ...] [--numpyro PYTHON]
"""

import argparse
import math
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import emcee
import numba
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import statewise as sw
from statewise.compute import limit_threads
from statewise.hme.posterior import Posterior

PAPER = sw.HME(["awbm", "awbm"], gate="spline", predictors=["log1p(sum(rain, 7))"], errors="gaussian")
DAYS, WARM_UP, WALKERS = 3652, 365, 32


@numba.njit(cache=True)
def log_posterior(x, rain, pet, flow, basis, spread):
    """The plain scalar loop, in statewise's free coordinates: (S, K, BFI, sigma) twice, then the gate."""
    share = 1 / (1 + np.exp(-x))
    s1, k1, f1, s2, k2, f2 = 1500 * share[0], share[1], share[2], 1500 * share[4], share[5], share[6]
    sigma1, sigma2 = spread * (0.01 + math.exp(2 * x[3])), spread * (0.01 + math.exp(2 * x[7]))
    log1, log2, total = math.log(sigma1), math.log(sigma2), 0.0
    for i in range(len(x)):
        bounded = i in (0, 1, 2, 4, 5, 6)
        total += -abs(x[i]) - 2 * math.log1p(math.exp(-abs(x[i]))) if bounded else -(x[i] ** 2 + math.log(math.tau)) / 2
    soil1 = soil2 = base1 = base2 = 0.0
    for t in range(len(rain)):
        wet1, wet2 = max(soil1 + rain[t] - pet[t], 0.0), max(soil2 + rain[t] - pet[t], 0.0)
        soil1, soil2 = min(wet1, s1), min(wet2, s2)
        filled1, filled2 = base1 + f1 * (wet1 - soil1), base2 + f2 * (wet2 - soil2)
        base1, base2 = k1 * filled1, k2 * filled2
        if math.isnan(flow[t]):
            continue
        logit = 0.0
        for j in range(basis.shape[1]):
            logit += 5 * x[8 + j] * basis[t, j]
        first = logit - log1 - ((flow[t] - (1 - f1) * (wet1 - soil1) - (1 - k1) * filled1) / sigma1) ** 2 / 2
        second = -log2 - ((flow[t] - (1 - f2) * (wet2 - soil2) - (1 - k2) * filled2) / sigma2) ** 2 / 2
        total += np.logaddexp(first, second) - np.logaddexp(logit, 0.0) - math.log(math.tau) / 2
    return total if math.isfinite(total) else -np.inf


def arrays(data):
    """The arguments of `log_posterior` after the first."""
    flow = np.where(np.arange(len(data)) < WARM_UP, np.nan, data["flow"])
    wetness = np.log1p(data["rain"].rolling(7, min_periods=1).sum().clip(lower=0).to_numpy())
    knots = np.unique(np.quantile(wetness[np.isfinite(flow)], np.linspace(0, 1, 5)).round(9))
    ramps = ((wetness[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    forcing = (data[name].to_numpy(float, copy=True) for name in ("rain", "pet"))
    return *forcing, flow, np.c_[np.ones(len(data)), ramps], np.nanstd(flow)


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def least_ess(chains):
    """Of draws laid out as chain by draw by parameter."""
    return min(float(array_stats.ess(chains[..., i], method="bulk")) for i in range(chains.shape[2]))


def likelihood_gain(fit, data, points):
    """How many times faster the lanes are than the scalar loop, each on one core, once they are seen to agree."""
    inputs, rows = arrays(data), fit.rows(data)
    lanes = Posterior(fit.layout, [fit.layout.forcing(*fit.drivers.over(rows))], [inputs[2]])
    with limit_threads(1):
        ours, our_time = min((timed(lambda: lanes(points)) for _ in range(3)), key=lambda run: run[1])
    plain, plain_time = timed(lambda: [log_posterior(point, *inputs) for point in points])
    np.testing.assert_allclose(ours, plain, atol=0.1, rtol=1e-5)
    return plain_time / our_time


def emcee_rate(data, points, steps):
    moves = [(emcee.moves.DEMove(), 0.8), (emcee.moves.DESnookerMove(), 0.2)]
    sampler = emcee.EnsembleSampler(WALKERS, points.shape[1], log_posterior, args=arrays(data), moves=moves)
    start = emcee.State(points[:WALKERS], random_state=np.random.RandomState(0).get_state())
    _, seconds = timed(lambda: sampler.run_mcmc(start, steps))
    return least_ess(sampler.get_chain().transpose(1, 0, 2)) / seconds


def nuts_rate(python, data, points):
    with tempfile.TemporaryDirectory() as folder:
        given, drawn = Path(folder, "given.npz"), Path(folder, "drawn.npz")
        np.savez(given, *arrays(data), points, log_posterior(points[0], *arrays(data)))
        subprocess.run([python, Path(__file__).with_name("sampler_nuts.py"), given, drawn], check=True)
        with np.load(drawn) as result:
            return least_ess(result["draws"]) / float(result["seconds"])


def measure(data, options, with_nuts):
    fit, seconds = timed(lambda: PAPER.fit(data, rng=0, min_ess=10_000))
    fits = [fit, *(PAPER.fit(data, rng=seed) for seed in (1, 2))]
    default, default_seconds = timed(lambda: sw.HME().fit(data, rng=0))
    points = np.random.default_rng(0).permutation(np.unique(np.concatenate(fit.sampled.points), axis=0))[:1024]
    rate, rival = fit.sampled.convergence.ess.min() / seconds, emcee_rate(data, points, options.emcee_steps)
    evidences = [each.log_evidence for each in fits if each.converged]
    return {
        "likelihood gain": likelihood_gain(fit, data, points),
        "ESS/s": rate,
        "emcee ESS/s": rival,
        "times emcee": rate / rival,
        "times NUTS": rate / nuts_rate(options.numpyro, data, points) if with_nuts else np.nan,
        "converged, of 3 seeds": len(evidences),
        "evidence range": np.ptp(evidences) if len(evidences) > 1 else np.nan,
        "default converged": int(default.converged),
        "default seconds": default_seconds,
    }


def markdown(table):
    cell = lambda value: f"{value:,.{0 if value >= 100 or value % 1 == 0 else 2}f}" if value == value else ""  # noqa: E731
    lines = [[table.index.name, *table.columns], ["---"] * (1 + table.shape[1])]
    lines += [
        [name, *(value if isinstance(value, str) else cell(value) for value in row)] for name, row in table.iterrows()
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="daily CSV files with date, rain, pet, flow and perhaps temp")
    parser.add_argument("--catchments", nargs="+", help="file names without .csv (default: all)")
    parser.add_argument("--featured", default="au_cotter", help="the catchment that has targets of its own")
    parser.add_argument("--numpyro", help="a Python interpreter that has NumPyro (default: leave NUTS out)")
    parser.add_argument("--emcee-steps", type=int, default=2000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sw.StatewiseWarning)
    names = options.catchments or sorted(path.stem for path in options.folder.glob("*.csv"))
    read = lambda name: pd.read_csv(options.folder / f"{name}.csv", index_col=0, parse_dates=True)  # noqa: E731
    records = {name: read(name).iloc[:DAYS].fillna({"rain": 0}) for name in names}
    compiled = PAPER.fit(records[names[0]], rng=0)
    log_posterior(compiled.mode, *arrays(records[names[0]]))
    rows = {
        name: measure(data, options, options.numpyro and name == options.featured) for name, data in records.items()
    }
    table = pd.DataFrame(rows).T.rename_axis("Catchment")
    featured, ranges = table.reindex([options.featured]).iloc[0], table["evidence range"].dropna()
    results = {
        "Likelihood, times the scalar loop (median)": (table["likelihood gain"].median(), "15"),
        "ESS per second, times emcee (median)": (table["times emcee"].median(), "50"),
        f"On {options.featured}, times emcee": (featured["times emcee"], "100"),
        f"On {options.featured}, times NumPyro NUTS": (featured["times NUTS"], "20"),
        "Runs converged, the paper's model (%)": (100 * table["converged, of 3 seeds"].mean() / 3, "90"),
        "Catchments converged, the default (%)": (100 * table["default converged"].mean(), "90"),
        "Log evidence across seeds, median range": (ranges.median(), "0.2"),
        "Log evidence across seeds, widest range": (ranges.max(), "0.2"),
    }
    summary = pd.DataFrame(results, ["Measured", "Target"]).T.rename_axis("Measure")
    print(markdown(table), markdown(summary), sep="\n\n")


if __name__ == "__main__":
    main()
