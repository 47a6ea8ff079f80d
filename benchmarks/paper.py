"""The ESDP paper's figures beside ours, and the accuracy, speed and scaling of the Kalman estimator.

Usage: python benchmarks/paper.py [--seeds N] [--longest ROWS]     (needs statsmodels)
"""

import argparse
import timeit
from functools import partial

import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother
from systems import bell, logistic, saddle

import statewise as sw

# The generator, the formula, and the true parameter of y[t-1].
EQUATIONS = {
    4: (logistic, "y ~ f(y[t-1]) * y[t-1] + u[t]", lambda d: 2 - 2 * d["y"].shift()),
    5: (
        saddle,
        "y ~ f(y[t-2], u[t-1]) * y[t-1] + u[t]",
        lambda d: 0.5 * np.arctan(d["y"].shift(2) * d["u"].shift()),
    ),
    14: (
        bell,
        "y ~ f(s2[t-1], s3[t-1]) * y[t-1] + u[t-1]",
        lambda d: np.exp(-(d["s2"] ** 2) - d["s3"] ** 2).shift(),
    ),
}
ESTIMATORS = {
    "Kalman, equidistant": {"method": "kalman", "kalman": sw.Kalman(spacing="equidistant")},
    "Kalman, by distance": {"method": "kalman"},
    "Spline": {},
}
PAPER = {
    (4, "parameter"): "1.000 (equidistant 0.9985)",
    (4, "output"): "0.9943",
    (5, "parameter"): "0.9810 (equidistant 0.9775)",
    (5, "output"): "0.9959",
    (5, "one step ahead"): "0.9973",
    (5, "free run"): "0.9950",
    (5, "parameter, held out"): "0.9787",
    (5, "one step ahead, held out"): "0.9908",
    (5, "free run, held out"): "0.9869",
    (14, "parameter"): "not given",
    (14, "output"): "0.999",
}
SEARCH = {"output": "y", "inputs": ["u"], "states": ["s1", "s2", "s3", "s4"], "delays": range(1, 5)}
TRUE_BELL = "y ~ f(s2[t-1], s3[t-1]) * y[t-1] + u[t-1] + 1"


def show(header: list[str], rows: list[list[str]]) -> None:
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), end="\n\n")


def seconds(job, repeats: int = 3) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeats))


def r2(truth: pd.Series, estimate: pd.Series) -> float:
    return 1 - ((truth - estimate) ** 2).mean() / truth.var(ddof=0)


def figures(equation: int, seed: int, options: dict) -> dict[str, float]:
    """R² on 1,000 fitted steps, where Kalman parameters are the raw estimates, and on the next 1,000."""
    generate, formula, parameter = EQUATIONS[equation]
    data = generate(2000, seed)
    fit, truth = sw.ESDP(formula, **options).fit(data[:1000]), parameter(data)
    pairs = {
        "parameter": (truth, fit.parameters(data)["y[t-1]"]),
        "one step ahead": (data["y"], fit.forecast(data)["mean"]),
        "free run": (data["y"], fit.simulate(data, initial=2)["mean"]),
    }
    found = {name: r2(known[3:1000], estimate) for name, (known, estimate) in pairs.items()}
    found |= {f"{name}, held out": r2(known[1000:], estimate) for name, (known, estimate) in pairs.items()}
    if not options:
        return found | {"output": fit.in_sample["nse"]}
    return found | {"parameter": r2(truth[3:1000], fit.raw("y[t-1]")["estimate"]), "output": fit.raw_r2}


def estimation(seeds: range) -> None:
    results = {
        (equation, name): pd.DataFrame([figures(equation, seed, options) for seed in seeds])
        for equation in EQUATIONS
        for name, options in ESTIMATORS.items()
    }
    rows = [
        [str(equation), figure, paper, *(f"{results[equation, name][figure].median():.4f}" for name in ESTIMATORS)]
        for (equation, figure), paper in PAPER.items()
    ]
    show(["Equation", f"R², median of {len(seeds)} records", "Paper", *ESTIMATORS], rows)
    rows = []
    for equation in EQUATIONS:
        equal, distance = (results[equation, name]["parameter"] for name in list(ESTIMATORS)[:2])
        rows.append([str(equation), f"{(distance > equal).sum()} of {len(seeds)}"])
    show(["Equation", "Records on which distance gives a better parameter than equal steps"], rows)


def identification(seeds: range) -> None:
    searches = {
        "Kalman, equation 13": {"method": "kalman"},
        "Kalman, AIC": {"method": "kalman", "kalman": sw.Kalman(criterion="aic")},
        "Spline": {},
    }
    rows = []
    for name, options in searches.items():
        jobs = [partial(sw.identify, bell(1000, seed), **SEARCH, **options) for seed in seeds]
        right = sum(job().best.formula == TRUE_BELL for job in jobs)
        rows.append([name, f"{right} of {len(seeds)}", f"{seconds(jobs[0]):.2f}"])
    show(["Equation 14, 484 candidates", "Right", "Seconds"], rows)


def statsmodels_irw(values: np.ndarray, nvr: float, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Equation 3 on statsmodels' bare smoother, asked for nothing but the states and their variances."""
    model = KalmanSmoother(1, 2, 1, initialization="diffuse", smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)
    model.bind(values)
    model["design"], model["transition"], model["selection"] = [[1, 0]], [[1, 1], [0, 1]], [[0.5], [1]]
    model["obs_cov"], model["state_cov"] = [[1]], [[nvr]]
    if exact:  # by default it stops updating variances early, which is quicker and costs digits at a low NVR
        model.tolerance = 0
    result = model.smooth()
    noise = np.nanmean(result.forecasts_error[0, 2:] ** 2 / result.forecasts_error_cov[0, 0, 2:])
    return result.smoothed_state[0], np.sqrt(noise * result.smoothed_state_cov[0, 0])


def smoothing(length: int = 200_000) -> None:
    rng, rows = np.random.default_rng(0), []
    whole = np.cumsum(np.cumsum(rng.normal(0, 1e-3, length))) + rng.normal(size=length)
    for nvr, gaps in ((1e-1, 0), (1e-3, 0), (1e-5, 0), (1e-8, 0), (1e-3, 20), (1e-3, 2000)):
        values = whole.copy()
        values[rng.choice(np.arange(2, length), gaps, replace=False)] = np.nan
        jobs = partial(sw.irw, values, nvr), partial(statsmodels_irw, values, nvr)
        difference = np.abs(jobs[0]().to_numpy().T - jobs[1](exact=True)).max()
        ours, theirs = seconds(jobs[0], 10), seconds(jobs[1])
        rows.append(
            [f"{nvr:g}", str(gaps), f"{ours:.4f}", f"{theirs:.3f}", f"{theirs / ours:.0f}", f"{difference:.0e}"]
        )
    header = [f"IRW with standard errors on {length:,} points, NVR", "Gaps", "statewise, s", "statsmodels, s"]
    show([*header, "Times faster (target 20)", "Largest difference (target 1e-6)"], rows)


def scaling(longest: int) -> None:
    rows = []
    for length in (longest // 100, longest // 10, longest):
        row = [f"{length:,}"]
        for generate, formula, _ in (EQUATIONS[4], EQUATIONS[5]):
            taken = seconds(partial(sw.ESDP(formula, "kalman", refine=False).fit, generate(length, 0)), 2)
            row += [f"{taken:.3f}", f"{1e9 * taken / (length * np.log2(length)):.0f}"]
        rows.append(row)
    show(
        ["Kalman fit without refinement, rows", "One state, s", "ns per N log₂ N", "Two states, s", "ns per N log₂ N"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--longest", type=int, default=500_000)
    arguments = parser.parse_args()
    estimation(range(arguments.seeds))
    identification(range(arguments.seeds))
    smoothing()
    scaling(arguments.longest)


if __name__ == "__main__":
    main()
