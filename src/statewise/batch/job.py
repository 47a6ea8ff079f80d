"""The main job on one record's files. As a `Job` it is bytes in and bytes out, so a worker needs no shared disk."""

import hashlib
import json
import os
import shlex
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from statewise import __version__
from statewise.exceptions import StatewiseError, StatewiseWarning

if TYPE_CHECKING:
    from statewise.workflow.study import Study

RESULTS = ("model.nc", "esdp.nc", "hme.nc", "report.html", "summary.json")

# Warning filters, BLAS limits and matplotlib's settings belong to the process, so jobs in it must take turns.
_TURN = threading.Lock()


@dataclass(frozen=True)
class Options:
    """The arguments of `prepare` and of `run`."""

    reading: dict[str, Any] = field(default_factory=dict)
    modelling: dict[str, Any] = field(default_factory=dict)
    seed: int = 0

    def command(self, files: Sequence[str]) -> str:
        """The command line that runs the main job on `files` with these options."""
        words = ["statewise", "run", *files]
        for name, value in (self.reading | self.modelling | {"seed": self.seed}).items():
            flag = "--monthfirst" if (name, value) == ("dayfirst", False) else f"--{name.replace('_', '-')}"
            for item in value if isinstance(value, list) else [value]:
                words += [flag] if isinstance(item, bool) else [flag, str(item)]
        return shlex.join([*words, "--out", "out"])


@dataclass(frozen=True, repr=False)
class Job:
    """All that decides one record's results."""

    name: str
    files: dict[str, bytes]
    options: Options
    version: str = __version__

    @property
    def key(self) -> str:
        contents = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        described = json.dumps([contents, asdict(self.options), self.version], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()


@dataclass(frozen=True, repr=False)
class Result:
    """A record's row of the summary and, unless it failed, its files."""

    row: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def failure(cls, reason: str) -> "Result":
        return cls({"status": "failed", "reason": " ".join(reason.split())})


def study_of(files: Sequence[str], options: Options, progress: Callable[[str], None] | None = None) -> "Study":
    """Prepare the files and run the main job, keeping what was said of the data among the study's notes."""
    from statewise.records import prepare
    from statewise.workflow.job import run

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StatewiseWarning)
        data = prepare(*files, **options.reading)
    said = [str(warning.message) for warning in caught if warning.category is StatewiseWarning]
    for text in said:
        warnings.warn(text, StatewiseWarning, stacklevel=2)
    columns = {name: value for name, value in options.reading.items() if name in ("output", "inputs")}
    study = run(data, **columns, **options.modelling, rng=options.seed, progress=progress)
    title = study.title or " and ".join(Path(file).name for file in files)
    return replace(
        study, title=title, command=options.command(files), notes=tuple(dict.fromkeys([*said, *study.notes]))
    )


def work(job: Job, threads: int) -> Result:
    """Do one job in this process. Whatever goes wrong with the record is its result."""
    if job.version != __version__:
        return Result.failure(f"A worker has statewise {__version__}, not {job.version}. Install the same everywhere.")
    from statewise.compute import limit_threads, serial_blas

    with _TURN, limit_threads(threads), serial_blas(), warnings.catch_warnings(action="ignore"):
        try:
            return _result_of(job)
        except StatewiseError as error:
            return Result.failure(str(error))
        except Exception as error:
            return Result.failure(f"{type(error).__name__}: {error}")


def _result_of(job: Job) -> Result:
    with tempfile.TemporaryDirectory(prefix="statewise-") as scratch:
        given, made = Path(scratch, "given"), Path(scratch, "made")
        given.mkdir()
        for name, content in job.files.items():
            (given / name).write_bytes(content)
        try:
            study = study_of([str(given / name) for name in job.files], job.options)
        except StatewiseError as error:
            raise StatewiseError(str(error).replace(f"{given}{os.sep}", "")) from None
        study = replace(study, title=job.name, command=job.options.command(list(job.files)))
        study.save(made)
        return Result(_row(study), {name: (made / name).read_bytes() for name in RESULTS if (made / name).exists()})


def _row(study: "Study") -> dict[str, Any]:
    summary = study.to_dict()
    scores, esdp = summary["validation"], summary["esdp"]
    row = {"status": "ok", "steps": summary["steps"], "unit": summary["unit"]}
    row |= {name: scores["free run"][name] for name in ("nse", "kge", "crps", "coverage")}
    row["nse_one_step"] = scores["one step ahead"]["nse"]
    for name in ("ESDP", "HME", "GR4J", "linear ARX"):
        row[f"nse_{name.lower().replace(' ', '_')}"] = scores.get(f"{name}, free run", {}).get("nse")
    states = dict.fromkeys(state for states in esdp["structure"].values() for state in states)
    row |= {"states": "; ".join(states), "formula": esdp["formula"]}
    return row | {"converged": summary["hme"] and summary["hme"]["converged"], "notes": " ".join(summary["notes"])}
