"""Time `sw.read` on a clean million-row CSV, beside `pandas.read_csv` with date parsing.

Usage: python benchmarks/reading.py [--rows N]
"""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from statewise.records import prepare, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    rng = np.random.default_rng(0)
    rain = rng.exponential(0.3, rows) * (rng.random(rows) < 0.1)
    columns = {"rain": rain.round(2), "pet": (rng.random(rows) / 25).round(4), "flow": (rng.random(rows) / 30).round(6)}
    table = pd.DataFrame(columns, index=pd.date_range("1990-01-01", periods=rows, freq="15min", name="date"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "river.csv"
        table.to_csv(path)
        jobs = {
            "`pandas.read_csv(parse_dates=True)`": partial(pd.read_csv, path, index_col=0, parse_dates=True),
            "`sw.read`": partial(read, path),
            "`sw.prepare`, reading included": partial(prepare, path),
        }
        for job in jobs.values():
            result = job()
            assert (result.index == table.index).all()
            np.testing.assert_allclose(result, table)
        # Taking turns spreads any other load on the machine over all the jobs.
        best = np.min([[timeit.timeit(job, number=1) for job in jobs.values()] for _ in range(5)], axis=0)
    print(f"| {rows:,} rows | Seconds, best of 5 | Over pandas (target for `sw.read`: 2) |\n|---|---|---|")
    for name, seconds in zip(jobs, best, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / best[0]:.2f} |")


if __name__ == "__main__":
    main()
