"""Writing files so that nothing is lost: whole or not at all, and never over an input."""

import csv
import io
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from statewise.exceptions import StatewiseError

PathLike: TypeAlias = str | os.PathLike[str]

FORMULA = r"\s*[=+\-@]|[\t\r]"
"""How a cell starts if a spreadsheet would run it. `write_csv` puts an apostrophe first, and `read` takes it off."""


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces it only if the block succeeds. The folder is created."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise StatewiseError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    temporary = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o777 | 0o200)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StatewiseError(
            f"Cannot write {path}: {cause}. Any earlier file is unchanged. Free some space, or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Refuse any output that is one of the inputs, under whatever name or link."""
    sources = [source for source in map(Path, inputs) if source.exists()]
    for output in outputs:
        target = Path(os.path.realpath(output))
        for source in sources:
            if target.exists() and target.samefile(source):
                raise StatewiseError(f"Writing {output} would overwrite the input {source}. Choose another --out.")


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table and its index at full precision, atomically, with no cell that a spreadsheet would run."""
    import pyarrow as pa
    import pyarrow.csv

    first = frame.index.name or ("date" if isinstance(frame.index, pd.DatetimeIndex) else "row")
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_inert(pd.Series([first, *frame.columns], dtype=object)))
    arrays = [_cells(column) for column in (frame.index.to_series(), *(column for _, column in frame.items()))]
    table = pa.table(arrays, names=[str(position) for position in range(len(arrays))])
    # Arrow quotes all text or none, and quoted dates would be text to a spreadsheet.
    awkward = any(
        array.to_pandas().str.contains('[",\r\n]').any() for array in arrays if pa.types.is_string(array.type)
    )
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if awkward else "none")
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(table, file, options)


def _inert(text: pd.Series) -> pd.Series:
    text = text.astype("string")
    return text.mask(text.str.match(f"'*(?:{FORMULA})", na=False), "'" + text)


def _cells(column: pd.Series) -> Any:
    import pyarrow as pa

    if column.dtype.kind in "fiub":
        return pa.array(column, from_pandas=True)
    if column.dtype.kind != "M":
        return pa.array(_inert(column), from_pandas=True).cast(pa.string())
    stamps = pd.DatetimeIndex(column)
    wall = stamps.tz_localize(None)
    if wall.is_normalized:
        return pa.array(wall).cast(pa.date32())
    if (wall == wall.floor("s")).all():
        wall = wall.as_unit("s")
    if stamps.tz is None:
        return pa.array(wall)
    minutes = pd.Series((wall - stamps.tz_convert(None)) // pd.Timedelta(minutes=1))
    offsets = {
        m: f"{'-' if m < 0 else '+'}{abs(int(m)) // 60:02}:{abs(int(m)) % 60:02}" for m in minutes.dropna().unique()
    }
    return pa.array(pa.array(wall).cast(pa.string()).to_pandas() + minutes.map(offsets)).cast(pa.string())
