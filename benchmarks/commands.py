"""Time whole `statewise` processes against their budgets, and count what later ones compile.

The package is copied to where it cannot write, and given an empty cache, as after a read-only install.

Usage: python benchmarks/commands.py [DATA]
DATA is a folder with subdaily/*_1h.csv, of which the longest gives the 7 hourly years.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import statewise as sw

STATEWISE = [sys.executable, "-m", "statewise"]
COUNTED = """
import sys
from numba.core import event
from statewise.cli import main
with event.install_recorder("numba:compile") as recorder:
    assert main(sys.argv[1:]) == 0
print("compiled:", *{entry.data["dispatcher"].__qualname__ for _, entry in recorder.buffer
                     if entry.data["dispatcher"].__module__.startswith("statewise")})
"""
ON_DASK = """
import sys
from distributed import Client, LocalCluster
from numba.core import event
from statewise.cli import main
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
def listen(dask_worker):
    dask_worker.recorder = event.RecordingListener()
    event.register("numba:compile", dask_worker.recorder)
def heard(dask_worker):
    kernels = [entry.data["dispatcher"] for _, entry in dask_worker.recorder.buffer]
    return {kernel.__qualname__ for kernel in kernels if kernel.__module__.startswith("statewise")}
with LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
    client.run(listen)
    assert main([*sys.argv[1:], "--scheduler", cluster.scheduler_address]) == 0
    print("compiled:", *set().union(*client.run(heard).values()))
"""


def timed(command: list[str], **options) -> tuple[float, float]:
    """Seconds and peak GiB of a process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def compiled(script: str, line: str, **options) -> str:
    """Which of our kernels a command compiles."""
    done = subprocess.run([sys.executable, "-c", script, *line.split()], stdout=subprocess.PIPE, check=True, **options)
    names = sorted(done.stdout.decode().rpartition("compiled:")[2].split())
    return f"{len(names)} kernels{': ' * bool(names)}{', '.join(names)}"


def read_only_install(folder: Path) -> dict[str, str]:
    """A file in the place of each __pycache__ stops even root from writing there."""
    copy = shutil.copytree(
        Path(sw.__file__).parent, folder / "site/statewise", ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in list(copy.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (folder / "tmp").mkdir()
    places = {
        "PYTHONPATH": "site",
        "HOME": "home",
        "XDG_CACHE_HOME": "home",
        "TMPDIR": "tmp",
        "PYTHONPYCACHEPREFIX": "pyc",
    }
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return kept | {name: str(folder / place) for name, place in places.items()}


def write_inputs(folder: Path) -> None:
    sw.synthetic_catchment(years=20, rng=1).drop(columns="flow").to_csv(folder / "forcing.csv")
    (folder / "records").mkdir()
    other = sw.synthetic_catchment(years=4, rng=2)
    other.assign(flow=other["flow"].mask(other.index.day == 9)).to_csv(folder / "records/other.csv")
    other.assign(flow=other["flow"][:-5]).to_csv(folder / "live.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    data = parser.parse_args().data
    print("| Whole process | Measured | Budget |\n|---|---|---|", flush=True)

    def row(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder)
        place = {"cwd": folder, "env": read_only_install(folder)}
        # Installing compiles Python's own bytecode, so that is no part of the first run.
        timed(
            [sys.executable, "-c", "import statewise.workflow.job, statewise.report.page, h5netcdf, scipy.stats"],
            **place,
        )
        row(
            "The first `statewise demo`, compiling included", f"{timed([*STATEWISE, 'demo'], **place)[0]:.0f} s", "90 s"
        )

        simulate = "simulate statewise-demo/model.nc forcing.csv --out flows.csv"
        for name, script, line in [
            ("`simulate`", COUNTED, simulate),
            ("`forecast`", COUNTED, "forecast statewise-demo/model.nc live.csv --threshold 1"),
            ("a Dask worker, on another record", ON_DASK, "batch records --out batch"),
        ]:
            row(f"Compiled afterwards by {name}", compiled(script, line, **place), "none")

        commands = [[sys.executable, "-c", "import pandas"], [*STATEWISE, "--help"], [*STATEWISE, *simulate.split()]]
        # Taking turns spreads any other load on the machine over all three.
        pandas, usage, run = pd.DataFrame([timed(line, **place)[0] for line in commands] for _ in range(7)).median()
        row("`import pandas`, median of 7", f"{pandas:.2f} s", "")
        row("`statewise --help`", f"{usage:.3f} s, {usage / pandas:.2f} imports", "0.25 imports")
        row("`statewise simulate`, 20 daily years", f"{run:.2f} s, {run / pandas:.1f} imports", "5 imports")

        if data:
            source = max(data.glob("subdaily/*_1h.csv"), key=lambda path: len(path.read_bytes().splitlines()))
            hourly = sw.read(source)[: 7 * 8766]
            hourly.to_csv(folder / "hourly.csv")
            seconds, memory = timed([*STATEWISE, "run", "hourly.csv", "--out", "hourly"], **place)
            name = f"`statewise run`, {len(hourly) / 8766:.1f} hourly years ({source.stem})"
            row(name, f"{seconds:.0f} s, {memory:.2f} GiB", "300 s, 2 GiB")

        shutil.rmtree(folder / "home")
        (folder / "home").touch()
        assert not compiled(COUNTED, simulate, **place).startswith("0 "), "the count must see an empty cache"
        row(
            "Compiled by a second `simulate`, the home folder read-only too",
            compiled(COUNTED, simulate, **place),
            "none",
        )


if __name__ == "__main__":
    main()
