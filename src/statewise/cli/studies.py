"""The commands that run the main job."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import statewise as sw
from statewise.batch.job import RESULTS, Options, study_of
from statewise.cli import writing
from statewise.cli.options import MAIN_JOB, given
from statewise.cli.reading import reading_options
from statewise.cli.terminal import counter, note, progress, say
from statewise.exceptions import StatewiseError

if TYPE_CHECKING:
    from collections.abc import Callable

    from statewise.workflow.study import Study

_FAILURES_SHOWN = 10


def demo(args: Namespace) -> None:
    command = f"statewise demo --seed {args.seed}"
    _study(args, lambda report: replace(sw.demo(rng=args.seed, progress=report), command=command))


def run(args: Namespace) -> None:
    options = _options(args)
    _study(args, lambda report: study_of(args.files, options, progress=report))


def _study(args: Namespace, make: "Callable[[Callable[[str], None]], Study]") -> None:
    folder = Path(args.out)
    writing.check(args, *(folder / name for name in RESULTS))
    with progress("Starting. The first run after installing also compiles.") as report:
        study = make(report)
        report("Writing the report")
        study.save(folder)
    say(f"{study}\n\nOpen {folder / 'report.html'}. The model is {folder / 'model.nc'}.")


def batch(args: Namespace) -> None:
    from statewise.batch.coordinator import run_batch

    folder = Path(args.out)
    writing.check(args, folder / "summary.csv", folder / "index.html")
    with counter() as count:
        where = given(args, ("pattern", "catalog", "workers", "scheduler"))
        summary = run_batch(Path(args.folder), folder, _options(args), progress=count, **where)
    failed = summary.loc[summary["status"] != "ok", "reason"]
    for name, reason in failed.head(_FAILURES_SHOWN).items():
        note(f"Warning: {name} failed. {reason}")
    if len(failed) == len(summary):
        raise StatewiseError(f"No record could be modelled. {folder / 'summary.csv'} gives the reasons.")
    say(f"{len(summary) - len(failed):,} of {len(summary):,} records are modelled. Open {folder / 'index.html'}.")


def _options(args: Namespace) -> Options:
    return Options(reading_options(args), given(args, MAIN_JOB), args.seed)
