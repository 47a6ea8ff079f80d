"""Which records need doing, and what becomes of their results."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from statewise.batch.cluster import on_cluster
from statewise.batch.folders import find_records, keep, kept_row, read_catalog
from statewise.batch.job import Job, Options, Result
from statewise.batch.local import on_cores
from statewise.batch.overview import write_overview
from statewise.compute import threads
from statewise.exceptions import StatewiseError
from statewise.records.reading import MAX_BYTES


def run_batch(
    folder: Path,
    out: Path,
    options: Options,
    *,
    pattern: str | None = None,
    catalog: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int, str], None] = lambda done, total, line: None,
) -> pd.DataFrame:
    """Run the main job on each record that has no result for these files, options and version. Returns the summary."""
    records = find_records(folder, out, pattern, Path(catalog) if catalog else None)
    facts = read_catalog(Path(catalog)) if catalog else {}
    rows: dict[str, dict[str, Any]] = {}

    def job_of(name: str) -> Job | None:
        """None if the files cannot be read, which is then the record's result."""
        own = facts.get(name) or facts.get(records[name][0].name, {})
        try:
            return Job(name, _contents(records[name]), replace(options, reading=options.reading | own))
        except StatewiseError as error:
            rows[name] = Result.failure(str(error)).row
            return None

    for job in filter(None, map(job_of, records)):
        if row := kept_row(out / job.name, job.key):
            rows[job.name] = row
    missing = [name for name in records if name not in rows]
    progress(len(rows), len(records), f"{len(missing):,} to do")
    if missing:
        # Files are read again only as workers fall free, so that few are in memory at once.
        jobs: Iterator[Job] = filter(None, map(job_of, missing))
        if scheduler is None:
            cores = workers or threads()
            results = on_cores(jobs, cores, max(cores // len(missing), 1))
        else:
            results = on_cluster(jobs, scheduler, lambda line: progress(len(rows), len(records), line))
        with closing(results):
            for job, result in results:
                if result.files:
                    keep(out / job.name, job.key, result)
                rows[job.name] = result.row
                progress(len(rows), len(records), f"{job.name}: {result.row['status']}")
    return write_overview({name: rows[name] for name in records}, out)


def _contents(files: list[Path]) -> dict[str, bytes]:
    try:
        for file in files:
            if file.stat().st_size > MAX_BYTES or not file.is_file():
                raise StatewiseError(f"{file.name} is not a readable file of at most {MAX_BYTES / 1e9:g} GB.")
        return {file.name: file.read_bytes() for file in files}
    except OSError as error:
        raise StatewiseError(f"Cannot read {error.filename}: {error.strerror}.") from error
