"""What a file says about itself outside its values: units, missing codes, catchment area and latitude."""

import re
from pathlib import PurePath
from typing import Any

import pandas as pd

from statewise.records.cells import without_codes
from statewise.records.names import is_flag, is_generic, is_identifier, roles_in, words
from statewise.records.units import parse_unit, plain, split_unit

_AREAS = {r"km\^?2|sq\.? ?km|square kilomet": 1.0, r"mi\^?2|sq\.? ?mi|square mile": 2.589988110336, r"\bha\b": 0.01}
_AREAS |= {r"\bm\^?2": 1e-6}
_UNIT_LINE = (
    r"\b(?:units?(?: of measure(?:ment)?| symbol| name)?|einheit|unite|enota)\b[\s\"]*[:=,;\t][\s\",;]*([^\"\t;,]+)"
)
_SUBJECT_LINE = r"\W*(?:\w+\W+)?(?:parameter|variable|content|quantity|element)\b"
_MISSING_LINE = (
    r"(?:missing|no[ _-]?data|fill[ _]?value|fehlwert|manquant|lacune)\D{0,40}?(-\d+(?:\.\d+)?|9{3,}(?:\.9+)?)"
)


def annotate(frame: pd.DataFrame, prose: list[str], units: dict[str, str]) -> pd.DataFrame:
    """Keep in `attrs` what the headings and the `prose` around a table say, and blank the codes they declare."""
    lines = [plain(line[:500]) for line in prose[:1000]]
    frame = without_codes(frame, [found[1] for line in lines if (found := re.search(_MISSING_LINE, line))])
    meanings = dict(frame.attrs.get("meanings", {}))
    units = {name: unit.label if (unit := parse_unit(text)) else text for name, text in units.items() if text}
    general = [
        unit.label for line in lines if (found := re.search(_UNIT_LINE, line)) and (unit := parse_unit(found[1]))
    ]
    values = [name for name, column in frame.items() if holds_numbers(column) and not is_flag(name)]
    for name in values:
        legend = _legend(name, lines)
        if legend and not roles_in(name):
            meanings.setdefault(name, legend)
        if stated := units.get(name) or split_unit(name)[1] or (legend and _unit_in(legend)):
            units[name] = stated
    unnamed = [name for name in values if is_generic(name)]
    if unnamed and not any(roles_in(name) for name in values):
        # A station's description may speak of rain and flow alike, so a line that names the parameter comes first.
        telling = [line for line in lines if re.match(_SUBJECT_LINE, line) and roles_in(line)] or lines
        subjects = {role for line in telling for role in roles_in(line)}
        subjects = subjects or set(roles_in(PurePath(frame.attrs["source"]).stem))
        titled = [label for line in lines if roles_in(line) and (label := _unit_in(line))]
        series = [name for name in values if not is_identifier(name)]
        # Whole numbers after the only quantity that the prose speaks of are a code for it.
        if len(series) == 2 and series[1].startswith("column") and _is_whole(frame[series[1]]):
            series = series[:1]
        for name in (name for name in unnamed if name in series):
            if len(set(general or titled)) == 1:
                units.setdefault(name, (general or titled)[0])
            if len(subjects) == len(series) == 1:
                meanings[name] = next(iter(subjects))
    facts = {"meanings": meanings, "general_units": general, "area": _area(lines), "latitude": _latitude(lines, frame)}
    frame.attrs |= {"units": units} | {key: fact for key, fact in facts.items() if fact or fact == 0}
    return frame


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is a series of numbers, if need be with a few stray words."""
    if column.dtype.kind != "O":
        return column.dtype.kind in "fiu"
    sample = column.dropna().iloc[:200].astype(object)
    return bool(pd.to_numeric(sample, errors="coerce").notna().sum() * 2 > len(sample))


def _is_whole(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and not (column % 1).any()


def _legend(name: str, lines: list[str]) -> str | None:
    """What the prose says after a column's name, as in "79623  00060  Discharge, cubic feet per second"."""
    parts = [re.escape(word) for word in words(name)]
    if len(parts) > 1 and parts[-1] in ("mean", "sum", "min", "max"):
        parts[-1] = f"(?:{parts[-1]})?"
    pattern = re.compile(r"(?:^|[,;:.] )[\W_]*" + r"[\s_]*".join(parts) + r"(?![a-z0-9_])[\s:=-]*(.*)")
    for line in lines if parts else []:
        if found := pattern.search(line):
            clauses = re.split(r"[,;] ", found[1].strip('", ;'))
            return ", ".join(clauses[: 2 if name[0].isdigit() else 1])
    return None


def _unit_in(prose: str) -> str | None:
    """A unit that prose gives in brackets, or at its end after "in" or a comma. "A gauge at 120 m" gives none."""
    ending = re.split(r"\bin |[,:] ", re.sub(r"\(.*\)", "", prose).strip('#",;. '))[-1]
    units = map(parse_unit, [*re.findall(r"[(\[](?:in )?([^()\[\]]*)[)\]]", prose), ending])
    return next((unit.label for unit in units if unit), None)


def _area(lines: list[str]) -> float | None:
    for line in lines:
        about = re.search(
            r"(?:(?:catchment|drainage|basin|watershed)[ _-]?|^\W*)area|einzugsgebiet|bassin versant", line
        )
        for pattern, size in _AREAS.items():
            # An area deep in a sentence may be that of a tributary or a lake.
            if about and len(re.sub(r"\W", "", line[: about.start()])) <= 20 and re.search(pattern, line):
                rest = re.sub(pattern, " ", line[about.end() :])
                rest = re.sub(r"(?<=\d)[, ](?=\d{3}\.\d)", "", rest)
                found = re.search(r"-?\d+(?:[.,]\d+)?( \d{3})?", rest)
                # "1,234" may be either of two areas a thousandfold apart, so the user is asked instead.
                if found and not found[1] and not re.fullmatch(r"\d{1,3},\d{3}|-.*|[0.,]+", found[0]):
                    return float(found[0].replace(",", ".")) * size
                break
    return None


def _latitude(lines: list[str], frame: pd.DataFrame) -> float | None:
    for line in lines:
        found = re.search(r"(-?\d+\.\d+)[\s,\"]*(?:°|degrees) ?([ns])(?:orth|outh)?\b", line)
        found = found or re.search(r"\blat(?:itude)?\b[^\d-]{0,25}(-?\d+[.,]\d+)[\s°]*([ns]\b)?", line)
        if found and abs(degrees := float(found[1].replace(",", "."))) <= 90:
            return -abs(degrees) if found[2] == "s" else degrees
    for name, column in frame.items():
        named = words(name)[:1] in (["lat"], ["latitude"]) and column.dtype.kind == "f"
        if named and column.nunique() == 1 and abs(column.max()) <= 90:
            return float(column.max())
    return None


def by_convention(frame: pd.DataFrame, prose: list[str], padded_dates: bool) -> pd.DataFrame:
    """Fill in what MOPEX and CAMELS-US files leave to their documentation."""
    source, unnamed = frame.attrs["source"].lower(), all(map(is_generic, frame.columns))
    known: dict[str, Any] = {}
    if unnamed and frame.shape[1] == 5 and (padded_dates or source.endswith(".dly")):
        known = {"rain": "mm/day", "pet": "mm/day", "flow": "mm/day", "tmax": "degC", "tmin": "degC"}
        frame, names = without_codes(frame, [-99]), dict(zip(frame.columns, known, strict=True))
    elif unnamed and "streamflow_qc" in source and "column5" in frame:
        known = {"flow": "ft3/s"}
        frame, names = without_codes(frame, [-999]), {"column5": "flow"}
    if known:
        frame = frame.rename(columns=names)
        frame.attrs |= {"units": known, "meanings": {}, "columns": [names.get(n, n) for n in frame.attrs["columns"]]}
    numbers = pd.to_numeric(pd.Series([line.strip(" \t,;") for line in prose], dtype=object), errors="coerce")
    if (
        len(prose) == 3
        and numbers.notna().all()
        and abs(numbers[0]) <= 90
        and "dayl(s)" in map(str.lower, frame.columns)
    ):
        frame.attrs |= {"latitude": float(numbers[0]), "area": float(numbers[2]) / 1e6}
    return frame
