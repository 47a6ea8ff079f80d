"""The records in a folder, and the results that each has left."""

import csv
import json
import os
from collections import Counter
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pandas as pd

from statewise.batch.job import RESULTS, Result
from statewise.exceptions import StatewiseError
from statewise.records import atomic

RECEIPT = "batch.json"
OVERVIEW = ("summary.csv", "index.html")
_NOT_DATA = (".*", "~$*", "readme*", "licen[cs]e*", "thumbs.db", "desktop.ini", "*.md", "*.pdf", "*.html", "*.png")


def find_records(folder: Path, out: Path, pattern: str | None, catalog: Path | None) -> dict[str, list[Path]]:
    """Each record's files, by the name of its folder of results. A file is a record, and so is a folder of files."""
    if not folder.is_dir():
        raise StatewiseError(f"{folder} is not a folder. Give one that holds the records, or use `statewise run`.")
    if out.resolve() == folder.resolve():
        raise StatewiseError(f"The results cannot go among the records in {folder}. Choose another --out.")
    others = {path.resolve() for path in (out, catalog) if path}

    def is_data(path: Path) -> bool:
        if path.is_dir() or path.resolve() in others:
            return False
        name = path.name.lower()
        return fnmatch(name, (pattern or "*").lower()) and not any(fnmatch(name, junk) for junk in _NOT_DATA)

    found = {}
    for entry in sorted(folder.iterdir()):
        if not entry.is_dir():
            found[entry] = [entry] * is_data(entry)
        elif not (entry.name.startswith(".") or entry.resolve() in others or _holds_results(entry)):
            found[entry] = _listing(entry, is_data)
    stems = {entry: entry.name if entry.is_dir() else entry.stem for entry, files in found.items() if files}
    if not stems:
        raise StatewiseError(f"{folder} holds no records{f' that match {pattern}' if pattern else ''}.")
    counts, taken, records = Counter(stem.lower() for stem in stems.values()), set(OVERVIEW), {}
    for entry, stem in stems.items():
        name = stem if counts[stem.lower()] == 1 else entry.name
        while name.lower() in taken:  # some disks ignore letter case
            name += "_"
        taken.add(name.lower())
        records[name] = found[entry]
    homes = {file.resolve().parent for files in records.values() for file in files}
    if clash := next((name for name in records if (out / name).resolve() in homes), None):
        raise StatewiseError(
            f"The results of {clash} would go among the records in {out / clash}. Choose another --out."
        )
    return records


def _listing(folder: Path, is_data: Any) -> list[Path]:
    try:
        return sorted(filter(is_data, folder.iterdir()))
    except OSError:
        return [folder]  # reading it fails in turn, as a row of the summary


def _holds_results(folder: Path) -> bool:
    marks = (OVERVIEW, ("summary.json", "model.nc"))
    return any(all(os.path.exists(folder / name) for name in names) for names in marks)  # noqa: PTH110


def read_catalog(path: Path) -> dict[str, dict[str, float]]:
    """The `area` and `latitude` of each record that the first column names."""
    try:
        table = pd.read_csv(path, dtype=str, sep=None, engine="python", encoding="utf-8-sig", encoding_errors="replace")
        table = table.set_index(table.columns[0]).rename(columns=lambda name: name.strip().lower())
        table.columns = table.columns.str.replace(r"^area[\W_]*km\^?[2²]\W*$", "area", regex=True)
        facts = table.filter(["area", "latitude"]).astype(float)
    except (OSError, ValueError, csv.Error) as error:
        raise StatewiseError(f"Cannot read the catalog {path}: {error}.") from error
    if facts.empty or not facts.index.is_unique:
        raise StatewiseError(f"{path} needs each record's name once in its first column, and `area` or `latitude`.")
    return {str(name).strip(): row.dropna().to_dict() for name, row in facts.iterrows()}


def kept_row(folder: Path, key: str) -> dict[str, Any] | None:
    """The row of an earlier result, if it came from the same job and its files are all there."""
    try:
        receipt = json.loads((folder / RECEIPT).read_bytes())
        whole = all((folder / name).stat().st_size == size for name, size in receipt["sizes"].items())
        return receipt["row"] if whole and receipt["key"] == key else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def keep(folder: Path, key: str, result: Result) -> None:
    """Write a result. No earlier file goes until all the new ones are on disk, and the receipt comes last."""
    sizes = {name: len(content) for name, content in result.files.items()}
    receipt = json.dumps({"key": key, "sizes": sizes, "row": result.row}).encode()
    for left_by_a_kill in folder.glob(".*.partial.*"):
        left_by_a_kill.unlink()
    with ExitStack() as staged:
        for name, content in {RECEIPT: receipt, **result.files}.items():
            staged.enter_context(atomic(folder / name)).write_bytes(content)
        for name in (RECEIPT, *(set(RESULTS) - set(result.files))):
            (folder / name).unlink(missing_ok=True)
