"""Time ESDP fits and searches beside mgcv's `bam(discrete=TRUE)`, with compiled code warm and final fits included.

Usage: python benchmarks/mgcv.py [--rows N]. It needs Rscript with mgcv, and takes about a minute.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import systems

import statewise as sw
from statewise.compute import threads
from statewise.evaluation.scores import nse

SADDLE = "y ~ f(y[t-2], u[t-1]) * y[t-1] + u[t]"
SMALL = {"output": "y", "inputs": ["u"], "states": ["s1", "s2", "s3", "s4"], "delays": range(1, 5), "max_states": 2}
LARGE = SMALL | {"states": [*SMALL["states"], "s5"], "output_lags": 3, "input_lags": 3, "delays": 1, "max_states": 3}
REPEATS = 7


def timed(job, repeats=REPEATS):
    """A job's result, and its best time once warm."""
    return job(), min(timeit.repeat(job, number=1, repeat=repeats))


def mgcv(**tables):
    """mgcv's fit of equation 5 and its search of equation 14."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder) / f"{name}.csv", index=False)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder, str(REPEATS)], check=True)
        return pd.read_csv(Path(folder) / "fit.csv"), pd.read_csv(Path(folder) / "search.csv")


def long_search(rows):
    """Seconds, peak GiB and the winner. It runs in a new process, so that the peak is its own."""
    data = systems.bell(rows, 0)
    sw.identify(data[:1000], **SMALL)
    start = timeit.default_timer()
    found = sw.identify(data, **SMALL)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return timeit.default_timer() - start, peak, found.best.formula


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="of the longest record")
    longest = parser.parse_args().rows
    saddle, bell, third = systems.saddle(2000, 0), systems.bell(1000, 0), systems.third_order(2000, 0)
    train, test = saddle[:1000], saddle[1000:]
    their_fit, their_search = mgcv(saddle=train, saddle_test=test, bell=bell)
    fit, fit_time = timed(lambda: sw.ESDP(SADDLE).fit(train))
    small, small_time = timed(lambda: sw.identify(bell, **SMALL))
    large, large_time = timed(lambda: sw.identify(third, **LARGE), 3)
    one, loop = their_fit["seconds"][0], their_search["seconds"][0]

    print(f"| Job, on {threads()} threads | statewise | mgcv | Times faster | Target |\n|---|---|---|---|---|")
    for job, ours, theirs, target in [
        (f"Equation 14: {small.n_scored} candidates, 1,000 rows", small_time, loop, 200),
        ("Equation 5: one fit, 1,000 rows", fit_time, one, 10),
        (f"{large.n_candidates:,} candidates, 2,000 rows, beside mgcv's {len(their_search)}", large_time, loop, 10),
    ]:
        print(f"| {job} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.0f} | {target} |")

    truth = (0.5 * np.arctan(test["y"].shift(2) * test["u"].shift(1)))[2:]
    ours, theirs = nse(truth, fit.parameters(test)["y[t-1]"][2:]), nse(truth, their_fit["parameter"])
    print("\n| Answer | statewise | mgcv |\n|---|---|---|")
    print(f"| Equation 5: held-out R² of the map | {ours:.4f} | {theirs:.4f} |")
    winner = their_search.iloc[0]
    print(f"| Equation 14: winner | `{small.best.formula}` | `{winner['model']}` at delay {winner['delay']} |")
    print(f"| Large search: winner, of {large.n_scored} scored | `{large.best.formula}` | |")

    print("\n| Rows, 484 candidates | Seconds | µs a row | Peak GiB (target: 1) | Winner |\n|---|---|---|---|---|")
    for rows in (longest // 10, longest // 2, longest):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, peak, formula = pool.apply(long_search, (rows,))
        print(f"| {rows:,} | {seconds:.2f} | {1e6 * seconds / rows:.1f} | {peak:.2f} | `{formula}` |")


if __name__ == "__main__":
    main()
