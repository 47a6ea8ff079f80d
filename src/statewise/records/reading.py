"""Reading a file as it is: its own values, units and clock."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from statewise.exceptions import StatewiseError
from statewise.records.axis import MAX_ROWS
from statewise.records.cells import typed, without_codes
from statewise.records.facts import annotate, by_convention
from statewise.records.files import PathLike
from statewise.records.layout import Layout, find_table
from statewise.records.names import is_flag
from statewise.records.reshaping import one_column_each, one_row_each
from statewise.records.stamps import with_dates
from statewise.records.units import parse_unit

Codes = float | str | Iterable[float | str] | None

MAX_BYTES = 2_000_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def listed(codes: Codes) -> list[str]:
    """One value or several, as a list of text."""
    return [] if codes is None else [str(code) for code in ([codes] if np.isscalar(codes) else codes)]  # type: ignore[union-attr]


def read(
    path: PathLike,
    *,
    missing: Codes = None,
    dayfirst: bool | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read delimited text, Excel, Parquet or netCDF into a table, oldest row first, converting nothing.

    Parameters
    ----------
    missing
        Numbers or words that mark a missing value, besides blanks, "NA" and those that the file declares.
    dayfirst
        Whether 01/02/2003 is in February. Needed only if the whole column leaves it open.
    timezone
        The zone of the file's clock, such as "Europe/London" or "+10:00".
    decimal
        "." or ",". Needed only if every telling number is like 1,234.
    sheet
        A workbook's sheet, by name or counting from 1. Needed only if several hold tables.

    Returns
    -------
    A table on a DatetimeIndex or, if the file has no dates, a RangeIndex. Its `attrs` hold "source", "units" by
    column, and "area" (km²) and "latitude" if the file gives them.
    """
    path = Path(path)
    where = path.name
    with _reading(path, "a file"), path.open("rb") as file:
        start = file.read(8)
    layout = None
    if start.startswith(b"PAR1"):
        frame, prose, units = _parquet(path)
    elif start.startswith((b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05")):
        frame, prose, units = _netcdf(path)
    else:
        workbook = start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
        layout = _workbook(path, sheet) if workbook else find_table(_text(path), where)
        frame, units = _named(layout, decimal, where)
        frame, prose = one_row_each(frame), layout.prose
    if not 0 < len(frame) <= MAX_ROWS:
        raise StatewiseError(f"{where} has {len(frame):,} rows. A table needs between 1 and {MAX_ROWS:,}.")
    lines, columns = frame.index, list(frame.columns)
    frame = with_dates(frame, dayfirst, timezone, where)
    frame.attrs["source"] = where
    if not isinstance(lines, pd.DatetimeIndex):
        frame.attrs["columns"] = columns
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = _oldest_first(frame, lines if layout else None)
    elif layout:
        frame = _in_row_order(frame)
    frame = annotate(one_column_each(frame, prose), prose, {name: units[name] for name in frame if name in units})
    if layout:
        frame = by_convention(frame, prose, layout.padded_dates)
    return without_codes(frame, listed(missing))


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    """Each library has its own errors for a damaged file, and none is of use to the reader of a traceback."""
    try:
        yield
    except StatewiseError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise StatewiseError(f"Cannot read {path}: {error.strerror}. Give the path of a readable file.") from error
    except Exception as error:
        raise StatewiseError(
            f"Cannot read {path} as {kind}: {str(error).partition(chr(10))[0][:200]}. "
            "It may be damaged or cut short. Fetch it again, or save it as CSV."
        ) from error


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    if path.stat().st_size > MAX_BYTES:
        raise StatewiseError(f"{path.name} is over the limit of {MAX_BYTES / 1e9:g} GB for text. Save it as Parquet.")
    with _reading(path, "text"):
        match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None or "\x00" in (text := str(match)):
        raise StatewiseError(f"{path.name} is not text, Excel, Parquet or netCDF. Unpack it, or save it as UTF-8 CSV.")
    return text


def _workbook(path: Path, sheet: str | int | None) -> Layout:
    with _reading(path, "an Excel workbook (.xlsx)"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl remarks on styles and extensions, which hold no data
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    names = list(sheets)
    if sheet is not None:
        chosen = [name for name in names if name == str(sheet)]
        names = chosen or [name for number, name in enumerate(names, 1) if str(number) == str(sheet)]
        if not names:
            raise StatewiseError(f"{path.name} has no sheet {sheet!r}. Its sheets are: {', '.join(sheets)}.")
    tables, failures = {}, []
    for name in names:
        text = sheets[name].map(lambda cell: " ".join(str(cell).split())).to_csv(index=False, header=False)
        try:
            tables[name] = find_table(text, path.name, separator=",")
        except StatewiseError as error:
            failures.append(error)
    if not tables:
        raise failures[0]
    # A few numbers on a sheet of notes do not make it a rival to the data.
    enough = min(max(len(table.cells) for table in tables.values()) / 2, 10)
    tables = {name: table for name, table in tables.items() if len(table.cells) > enough}
    if len(tables) > 1:
        raise StatewiseError(f"{path.name} has tables on several sheets: {', '.join(tables)}. Choose one with --sheet.")
    return next(iter(tables.values()))


def _named(layout: Layout, decimal: str | None, where: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table under distinct names, and the units in the rows under its header."""
    header, *below = layout.header or [[]]
    names: dict[str, int] = {}
    for position, column in layout.cells.items():
        name = " ".join(header[position].split()) if position < len(header) else ""
        name = name[1:] if name.startswith(("'=", "'+", "'-", "'@")) else name
        if name or (column != "").any() or not header:
            name = name or f"column{position + 1}"
            names[f"{name} (column{position + 1})" if name in names else name] = position
    units = {}
    for row in below[:1]:
        if any(map(parse_unit, row)) or any("/" in cell for cell in row[1:]):
            units = {name: row[at].strip("()[]") for name, at in names.items() if at < len(row) and row[at] != "-"}
    cells = layout.cells[list(names.values())].set_axis(list(names), axis=1)
    return typed(cells, layout.separator, decimal, where), units


def _parquet(path: Path) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    with _reading(path, "Parquet"):
        frame = pd.read_parquet(path)
    frame = frame.reset_index() if frame.index.nlevels > 1 else frame
    frame.attrs.pop("lines", None)
    return frame.rename(columns=str), [], frame.attrs.get("units", {})


def _netcdf(path: Path) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    import xarray as xr

    with _reading(path, "netCDF"), xr.open_dataset(path, decode_timedelta=False) as opened:
        dataset = opened.squeeze(
            [name for name, size in opened.sizes.items() if size == 1 and name not in ("time", "date")]
        )
        timed = [array.dims[0] for array in dataset.variables.values() if array.dtype.kind == "M" and array.ndim == 1]
        time = timed[0] if timed else max(dataset.sizes, key=dataset.sizes.__getitem__, default=None)
        bounds = {array.attrs.get("bounds") for array in dataset.variables.values()}
        names = [name for name, array in dataset.data_vars.items() if time in array.dims and name not in bounds]
        series = dataset[names]
        if not names or len(series.sizes) > 2 or np.prod(list(series.sizes.values()), dtype=float) > MAX_ROWS:
            raise StatewiseError(
                f"{path.name} holds no plain time series (its dimensions are {dict(opened.sizes)}). "
                "Select a station, or average a grid over the catchment, first."
            )
        others = [name for name in series.sizes if name != time]
        frame = series.to_dataframe([*others, time]).reset_index()
        scalars = {name: array for name, array in dataset.variables.items() if array.ndim == 0}
        prose = [f"{name}: {array.values} {array.attrs.get('units', '')}" for name, array in scalars.items()]
    prose += [line for key, value in dataset.attrs.items() for line in f"{key}: {value}".split("\n")]
    frame = frame.drop(columns=[*scalars, *([] if time in dataset.variables else [time])], errors="ignore")
    frame = frame.astype({name: float for name, kind in frame.dtypes.items() if kind == np.float32})
    described = {name: series[name].attrs.get("standard_name") or series[name].attrs.get("long_name") for name in names}
    frame.attrs["meanings"] = {name: str(text) for name, text in described.items() if text and not is_flag(name)}
    return frame, prose, {str(name): str(series[name].attrs.get("units", "")) for name in names}


def _oldest_first(frame: pd.DataFrame, lines: pd.Index | None) -> pd.DataFrame:
    if frame.index.is_monotonic_increasing:
        return frame if lines is None else _with_lines(frame, lines)
    # Repeated stamps keep their order, which is all that tells the two sides of a clock change apart.
    return frame.sort_index() if frame.index.is_unique else frame.iloc[:: -1 if frame.index[0] > frame.index[-1] else 1]


def _in_row_order(frame: pd.DataFrame) -> pd.DataFrame:
    lines = frame.index
    if frame.columns[0] == "row" and frame["row"].dtype.kind == "f" and (frame["row"] % 1 == 0).all():
        frame = frame.drop(columns="row").set_axis(pd.Index(frame["row"].to_numpy(np.int64)))
    else:
        frame = frame.reset_index(drop=True)
    return _with_lines(frame, lines)


def _with_lines(frame: pd.DataFrame, lines: pd.Index) -> pd.DataFrame:
    """Let later messages name a row's line, if the rows are one unbroken run of them."""
    if lines[-1] - lines[0] + 1 == len(frame):
        frame.attrs["lines"] = [int(lines[0]), len(frame), str(frame.index[0])]
    return frame
