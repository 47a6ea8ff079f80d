"""Where results go: paths checked before any work, and tables written in the user's terms."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from statewise.cli.options import given
from statewise.exceptions import StatewiseError
from statewise.records import refuse_overwrite, write_csv

_INPUTS = ("files", "future", "changed", "model", "state", "start", "experts", "expert_file", "catalog")


def check(args: Namespace, *outputs: str | Path | None) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other. Nothing is created."""
    paths = [path for path in outputs if path is not None]
    refuse_overwrite(paths, _inputs(args))
    targets = [Path(os.path.realpath(path)) for path in paths]
    for path, target in zip(paths, targets, strict=True):
        if targets.count(target) > 1:
            raise StatewiseError(f"Two results would both be written to {path}. Give each its own name.")
        if str(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise StatewiseError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        folder = next(parent for parent in target.parents if parent.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise StatewiseError(f"Cannot write {path} in {folder}: {error.strerror}. Choose another place.") from None


def _inputs(args: Namespace) -> Iterable[str]:
    for value in given(args, _INPUTS).values():
        for item in [value] if isinstance(value, str) else value:
            # A model file may stand inside a tree of experts.
            yield from filter(os.path.exists, {item, *(part.strip("[] ") for part in item.split(","))})


def write_steps(
    results: Sequence[pd.DataFrame], records: Sequence[pd.DataFrame], path: str, unit: str | None = None
) -> None:
    """Write each record's results in one CSV file, with the record's name if there are several, and the unit."""
    tables = []
    for number, (result, record) in enumerate(zip(results, records, strict=True), 1):
        table = result.rename_axis(columns=[None] * result.columns.nlevels)
        table.columns = list(map(_heading, result.columns))
        if record.attrs.get("undated"):
            table = table.reset_index(drop=True)
        if len(records) > 1:
            table = table.assign(record=record.attrs.get("record", f"{number}: {record.attrs['source']}"))
        tables.append(table.assign(unit=unit) if unit else table)
    if len({str(getattr(table.index, "tz", table.index.dtype.kind)) for table in tables}) > 1:
        tables = [table.set_axis(table.index.astype(str)) for table in tables]
    write_csv(pd.concat(tables), path)


def _heading(column: object) -> str:
    if isinstance(column, tuple):
        return "_".join(map(_heading, column))
    return column if isinstance(column, str) else f"member_{column}"


def write_table(table: pd.DataFrame, path: str, first: str) -> None:
    """Write a table whose rows have names. `first` heads them if nothing else does."""
    if table.index.nlevels > 1:
        table = table.reset_index(list(range(1, table.index.nlevels)))
    write_csv(table.rename_axis(table.index.name or first), path)
