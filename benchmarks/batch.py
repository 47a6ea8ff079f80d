"""The throughput of `statewise batch` on one and two workers, and its coordinator's memory over many records.

Usage: python benchmarks/batch.py [--catchments 12] [--short 200]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import LocalCluster
from scipy.signal import lfilter

import statewise as sw

SYSTEM = ["--output", "y", "--inputs", "u"]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def batch(folder: Path, out: Path, *options: str) -> tuple[float, list[float]]:
    """The whole command's seconds, and its own MiB as each record finished."""
    command = [sys.executable, "-m", "statewise", "batch", str(folder), "--out", str(out), *options]
    start, memory = time.perf_counter(), []
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            with suppress(psutil.NoSuchProcess):
                memory += [process.memory_info().rss / 2**20] * line.endswith(": ok\n")
    seconds = time.perf_counter() - start
    assert (pd.read_csv(out / "summary.csv")["status"] == "ok").all()
    return seconds, memory


def on(workers: int, dask: bool, folder: Path, *options: str) -> tuple[float, list[float], bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        if dask:
            with LocalCluster(n_workers=workers, threads_per_worker=1, **LOOPBACK) as cluster:
                figures = batch(folder, out, "--scheduler", cluster.scheduler_address, *options)
        else:
            figures = batch(folder, out, "--workers", str(workers), *options)
        return *figures, (out / "summary.csv").read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catchments", type=int, default=12, help="of three years each, for the throughput")
    parser.add_argument("--short", type=int, default=200, help="records of 120 rows, for the memory")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        first, rivers, short = folders = [Path(scratch, name) for name in ("first", "rivers", "short")]
        for folder in folders:
            folder.mkdir()
        for seed in range(args.catchments):
            sw.synthetic_catchment(years=3, rng=seed).to_csv(rivers / f"{seed}.csv")
        for seed in range(args.short):
            u, noise = np.random.default_rng(seed).normal(size=(2, 120))
            y = lfilter([0, 1], [1, -0.7], u + 0.05 * noise)
            pd.DataFrame({"u": u, "y": y}).to_csv(short / f"{seed}.csv", index=False)

        if args.catchments:
            sw.synthetic_catchment(years=3, rng=0).to_csv(first / "0.csv")
            on(1, False, first)  # compiles
            print(f"| {args.catchments} catchments | One worker | Two workers | Gain (target 1.7) |\n|---|---|---|---|")
            summaries = set()
            for name, dask in (("Local cores", False), ("Dask", True)):
                one, two = (on(workers, dask, rivers) for workers in (1, 2))
                summaries |= {one[2], two[2]}
                print(f"| {name} | {one[0]:.0f} s | {two[0]:.0f} s | {one[0] / two[0]:.2f} |", flush=True)
            print(f"\nThe four summaries are {'identical' if len(summaries) == 1 else 'DIFFERENT'}.\n")

        if args.short:
            print(
                f"| Coordinator's MiB, {args.short} records | After a tenth | Half | Nine tenths |\n|---|---|---|---|"
            )
            for name, dask in (("Local cores", False), ("Dask", True)):
                memory = on(2, dask, short, *SYSTEM)[1]
                cells = (f"{memory[int(share * len(memory))]:.1f}" for share in (0.1, 0.5, 0.9))
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
