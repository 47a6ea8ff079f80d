"""The text of an argument into the value that the library takes."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Orders: TypeAlias = int | list[int]

_PIECE = re.compile(r"`[^`]*`|\"[^\"]*\"|.", re.DOTALL)


def whole(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) < least:
            raise ArgumentTypeError(f"give a whole number from {least} up, not {text!r}")
        return int(text)

    return convert


def number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"give a number, not {text!r}")


def share(text: str) -> float:
    if not 0 < (value := number(text)) < 1:
        raise ArgumentTypeError(f"give a share between 0 and 1, such as 0.9, not {text!r}")
    return value


def number_or_text(text: str) -> int | float | str:
    """A count, a share, or text such as a duration or a period, which the library checks."""
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    try:
        return number(text)
    except ArgumentTypeError:
        return text


def split(text: str) -> list[str]:
    """The items between the commas that stand outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def assignment(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"(?s)\s*(`[^`]+`|[^=()]+?)\s*=(.+)", text)
    if not found:
        raise ArgumentTypeError(f"give NAME=VALUE, not {text!r}")
    return found[1].strip("`"), found[2].strip()


def orders(text: str) -> Orders | tuple[str, Orders]:
    """ "2", a range "1-4" with both its ends, a list "1,3", or any of those for one input, as in "rain=0-2"."""
    name, _, listed = text.rpartition("=")
    values: list[int] = []
    for part in listed.split(","):
        ends = re.fullmatch(r"([0-9]{1,5})(?:(?:-|:|\.\.)([0-9]{1,5}))?", part.strip())
        if not ends or int(ends[1]) > int(ends[2] or ends[1]):
            raise ArgumentTypeError(f"give a whole number, a range such as 1-4, or a list such as 1,3, not {text!r}")
        values += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return (name, values) if name else values


def tree(items: Iterable[str], leaf: Callable[[str], Any]) -> list[Any]:
    """Nested lists from items such as "gr4j" and "[awbm, awbm]"."""
    return [tree(split(item[1:-1]), leaf) if item[0] + item[-1] == "[]" else leaf(item) for item in items]


def noise(text: str) -> str | tuple[int, int]:
    if pair := re.fullmatch(r"([0-9]{1,2}),([0-9]{1,2})", text):
        return int(pair[1]), int(pair[2])
    if text not in ("ar", "arma", "white"):
        raise ArgumentTypeError(f"give ar, arma, white, or AR and MA orders such as 2,1, not {text!r}")
    return text


def netcdf(text: str) -> str:
    if text.lower().endswith((".csv", ".txt", ".json", ".html")):
        raise ArgumentTypeError(f"this file will be netCDF, so give a name such as model.nc, not {text!r}")
    return text


def csv(text: str) -> str:
    if text.lower().endswith((".nc", ".xlsx", ".parquet", ".json", ".html")):
        raise ArgumentTypeError(f"this file will be CSV, so give a name such as result.csv, not {text!r}")
    return text
