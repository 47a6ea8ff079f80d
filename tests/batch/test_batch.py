"""Batches on real worker processes, and on a real Dask scheduler on loopback."""

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from statewise import StatewiseError
from statewise.batch import coordinator, folders, local
from statewise.batch.job import Job, Options, Result, work
from statewise.batch.overview import write_overview
from statewise.cli import main

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

SYSTEM = ["--output", "y", "--inputs", "u"]
OPTIONS = Options({"output": "y", "inputs": ["u"]})
GOOD = [f"r{number}" for number in range(5)]


def write_record(path, seed):
    rng = np.random.default_rng(seed)
    u, y = rng.normal(size=120), np.zeros(120)
    for t in range(1, 120):
        y[t] = 0.7 * y[t - 1] + u[t - 1] + 0.05 * rng.normal()
    pd.DataFrame({"u": u, "y": y}).to_csv(path, index=False)


def until(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def results(out):
    return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("summary.*")}


def stamps(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob(f"*/{folders.RECEIPT}")}


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def in_this_process(jobs, workers, threads):
    return ((job, work(job, threads)) for job in jobs)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    for seed, name in enumerate(GOOD):
        write_record(folder / f"{name}.csv", seed)
    (folder / "bad.csv").write_text("u,z\n1,2\n3,4\n")
    return folder


@pytest.fixture(scope="module")
def reference(records, tmp_path_factory):
    """The batch done in this process, one record after another."""
    out = tmp_path_factory.mktemp("reference")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coordinator, "on_cores", in_this_process)
        assert main(["batch", str(records), "--out", str(out), *SYSTEM]) == 0
    return out


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path_factory.mktemp("dask"),
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def test_a_bad_record_is_a_row_and_the_rest_go_on(reference):
    summary = pd.read_csv(reference / "summary.csv", index_col="record")
    assert summary["status"].to_dict() == {"bad": "failed"} | dict.fromkeys(GOOD, "ok")
    assert summary.loc["bad", "reason"].startswith("bad.csv")
    assert (summary.loc[GOOD, "nse"] > 0.98).all()
    for name in GOOD:
        assert f'href="{name}/report.html"' in (reference / "index.html").read_text(encoding="utf-8")
        assert (reference / name / "report.html").exists()


def test_a_record_has_the_result_that_run_gives(records, reference, tmp_path):
    assert main(["run", str(records / "r1.csv"), "--out", str(tmp_path), *SYSTEM]) == 0
    alone, batched = (json.loads((out / "summary.json").read_text()) for out in (tmp_path, reference / "r1"))
    assert (alone["validation"], alone["esdp"]) == (batched["validation"], batched["esdp"])


def test_a_rerun_does_only_what_is_missing_or_changed(records, reference, tmp_path, monkeypatch):
    folder, out = shutil.copytree(records, tmp_path / "records"), shutil.copytree(reference, tmp_path / "records/out")
    monkeypatch.setattr(coordinator, "on_cores", in_this_process)
    before = stamps(out)
    (folder / "r0.csv").touch()
    write_record(folder / "r1.csv", 99)
    (out / "r2/model.nc").unlink()
    (folder / "r4.csv").unlink()

    summary = coordinator.run_batch(folder, out, OPTIONS)

    assert {name for name, stamp in stamps(out).items() if stamp != before[name]} == {"r1", "r2"}
    assert list(summary.index) == ["bad", *GOOD[:4]]


def test_content_options_and_version_all_decide_what_is_changed():
    job = Job("r", {"r.csv": b"1"}, OPTIONS)
    options = [replace(OPTIONS, seed=1), replace(OPTIONS, modelling={"test": 0.5}), Options()]
    others = [
        replace(job, files={"r.csv": b"2"}),
        replace(job, version="0"),
        *(replace(job, options=o) for o in options),
    ]
    assert len({one.key for one in [job, replace(job), *others]}) == 6
    assert "Install the same" in work(replace(job, version="0"), 1).row["reason"]


def test_a_full_disk_leaves_all_of_an_earlier_result(tmp_path, monkeypatch):
    folders.keep(
        tmp_path, "old", Result({"status": "ok"}, {"model.nc": b"old", "hme.nc": b"old", "report.html": b"old"})
    )
    before, write = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.write_bytes

    def fill(path, content):
        if path.suffix == ".html":
            raise OSError(errno.ENOSPC, "full")
        write(path, content)

    new = Result({"status": "ok"}, {"model.nc": b"new", "report.html": b"new"})
    with monkeypatch.context() as patch, pytest.raises(StatewiseError, match="No space"):
        patch.setattr(Path, "write_bytes", fill)
        folders.keep(tmp_path, "new", new)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    folders.keep(tmp_path, "new", new)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["batch.json", "model.nc", "report.html"]


def test_which_files_are_records(tmp_path):
    names = ["a.csv", "a.xlsx", "b.1.txt", "pair/rain.txt", "pair/flow.rdb", "index.html.csv", "list.csv"]
    for name in [*names, ".DS_Store", "README.txt", "old/summary.csv", "old/index.html", "~$a.xlsx"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = folders.find_records(tmp_path, tmp_path / "out", None, tmp_path / "list.csv")
    assert list(found) == ["a.csv", "a.xlsx", "b.1", "index.html_", "pair"]
    assert [path.name for path in found["pair"]] == ["flow.rdb", "rain.txt"]
    assert list(folders.find_records(tmp_path, tmp_path / "out", "*.xlsx", None)) == ["a"]
    (tmp_path / "pair/pair.csv").touch()
    with pytest.raises(StatewiseError, match="among the records"):
        folders.find_records(tmp_path / "pair", tmp_path, None, None)


def test_a_catalog_gives_each_record_its_area(tmp_path, monkeypatch):
    for name in ("007.csv", "8.csv"):
        (tmp_path / name).write_text("any")
    (tmp_path / "list.csv").write_text("gauge;name;Area;latitude\n007;Upper;86.4;\n8;Lower;;51\n")
    seen = {}

    def note(jobs, workers, threads):
        for job in jobs:
            seen[job.name] = job.options.reading
            yield job, Result.failure("not run")

    monkeypatch.setattr(coordinator, "on_cores", note)
    coordinator.run_batch(tmp_path, tmp_path / "out", Options({"latitude": 40}), catalog=str(tmp_path / "list.csv"))
    assert seen == {"007": {"area": 86.4, "latitude": 40}, "8": {"latitude": 51}}


@pytest.mark.parametrize("heading", ["area_km2", "Area (km²)"])
def test_a_catalogs_area_may_carry_its_unit(tmp_path, heading):
    (tmp_path / "list.csv").write_text(f"gauge,{heading},latitude\nupper,86.4,51\n", encoding="utf-8")
    assert folders.read_catalog(tmp_path / "list.csv") == {"upper": {"area": 86.4, "latitude": 51}}


def test_names_stay_text(reference, tmp_path):
    row = json.loads((reference / "r0" / folders.RECEIPT).read_text())["row"]
    write_overview({"=<b>#1": row | {"states": "<i>"}, "b": Result.failure("<script>x").row}, tmp_path)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert 'href="%3D%3Cb%3E%231/report.html">=&lt;b&gt;#1<' in page
    assert "<i>" not in page and "<script>x" not in page
    assert pd.read_csv(tmp_path / "summary.csv")["record"][0] == "'=<b>#1"


class Fatal:
    """A job that ends whichever worker receives it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_record_that_kills_its_worker_fails_alone():
    quick = Job("quick", {}, OPTIONS, version="0")
    reasons = [result.row["reason"] for _, result in local.on_cores(iter([Fatal(), quick]), 1, 1)]
    assert reasons[0] == local.DIED and "Install the same" in reasons[1]


def test_on_local_cores_a_killed_worker_and_a_killed_command_lose_nothing(records, reference, tmp_path):
    line = ["batch", str(records), "--out", str(tmp_path), *SYSTEM, "--workers"]
    with psutil.Popen([sys.executable, "-m", "statewise", *line, "1"], stderr=subprocess.DEVNULL) as command:
        until(lambda: [child for child in command.children() if "spawn_main" in " ".join(child.cmdline())])[0].kill()
        until(lambda: stamps(tmp_path))
        children = command.children()
        command.kill()
    until(lambda: all(map(ended, children)))
    done = stamps(tmp_path)
    assert len(done) < len(GOOD)

    assert main([*line, "2"]) == 0
    assert done.items() <= stamps(tmp_path).items()
    assert results(tmp_path) == results(reference)


def test_on_dask_a_worker_killed_mid_run_loses_nothing(client, records, reference, tmp_path, monkeypatch):
    monkeypatch.chdir(records)  # which the workers do not, so they could not open these paths
    pids = client.run(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(
            main, ["batch", ".", "--out", str(tmp_path), *SYSTEM, "--scheduler", client.scheduler.address]
        )
        busy = until(lambda: [worker for worker, tasks in client.processing().items() if len(tasks) > 1])
        os.kill(pids[busy[0]], signal.SIGKILL)
        assert status.result() == 0
    assert results(tmp_path) == results(reference)


def test_on_dask_a_killed_command_resumes(client, records, reference, tmp_path):
    line = ["batch", str(records), "--out", str(tmp_path), *SYSTEM, "--scheduler", client.scheduler.address]
    with subprocess.Popen([sys.executable, "-m", "statewise", *line], stderr=subprocess.DEVNULL) as command:
        until(lambda: stamps(tmp_path))
        command.kill()
    done = stamps(tmp_path)
    assert len(done) < len(GOOD)

    assert main(line) == 0
    assert done.items() <= stamps(tmp_path).items()
    assert results(tmp_path) == results(reference)


def test_a_scheduler_that_is_not_there_is_named(records, tmp_path):
    import dask

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(StatewiseError, match="Cannot reach"):
            coordinator.run_batch(records, tmp_path, OPTIONS, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(StatewiseError, match="not a scheduler's address"):
        coordinator.run_batch(records, tmp_path, OPTIONS, scheduler="8786")


def test_a_lost_scheduler_ends_the_batch_with_a_message(records, tmp_path):
    import dask

    cluster = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}), ThreadPoolExecutor(1) as pool, cluster:
        batch = pool.submit(coordinator.run_batch, records, tmp_path, OPTIONS, scheduler=cluster.scheduler_address)
        until(lambda: cluster.scheduler.tasks or batch.done())
    assert "was lost" in str(batch.exception())
