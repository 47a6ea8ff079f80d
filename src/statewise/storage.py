"""Versioned netCDF files, written atomically.

What is stored is a tree: dicts, lists, dataclasses, arrays and plain values, nested freely. Arrays become netCDF
variables named by their place in the tree, and the rest becomes one JSON document. Nothing in a file is ever run.
"""

import dataclasses
import hashlib
import io
import json
import re
import types
import typing
from collections.abc import Iterable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from statewise.compute import Array
from statewise.exceptions import StatewiseError
from statewise.records.files import atomic

FORMAT_VERSION = 1

Tree: TypeAlias = dict[str, Any]
Stored = TypeVar("Stored")


def save(path: str | PathLike[str], tree: Tree, *, holds: str = "model") -> None:
    """Write a tree. An earlier file of that name stays whole until the new one is complete."""
    import h5netcdf

    arrays: dict[str, Array] = {}
    document = json.dumps(_flatten(tree, "", arrays)).encode()
    # HDF5 does not recover from a failed write, so it builds the file in memory and never meets a full disk.
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.attrs["format_version"] = np.int32(FORMAT_VERSION)
        file.attrs["statewise"] = np.bytes_(holds)
        file.attrs["tree"] = np.bytes_(document)
        file.attrs["sha256"] = np.bytes_(_digest(document, arrays.values()))
        for name, array in arrays.items():
            axes = [f"axis{axis}_{size}" for axis, size in enumerate(array.shape)]
            file.dimensions.update(
                {a: size for a, size in zip(axes, array.shape, strict=True) if a not in file.dimensions}
            )
            file.create_variable(name, axes, data=array)
    with atomic(Path(path)) as temporary:
        temporary.write_bytes(image.getbuffer())


def load(path: str | PathLike[str], *, holds: str = "model") -> Tree:
    """Read a tree back, with dicts in place of dataclasses and lists in place of tuples."""
    import h5py  # several times quicker to import and to read with than the netCDF layers above it

    if not Path(path).is_file():
        raise StatewiseError(f"{path}: there is no such file.")
    arrays: dict[str, Array] = {}

    def revive(item: dict[str, Any]) -> Any:
        if item.keys() != {"$array", "dtype", "shape"}:
            return item
        stored = np.empty(0)
        if item["$array"]:
            stored = arrays[item["$array"]] = file[item["$array"]][()]
        return np.asarray(stored, dtype=item["dtype"]).reshape(item["shape"])

    try:
        with h5py.File(path, "r", locking=False) as file:
            version = int(np.ravel(file.attrs["format_version"])[0])
            if version > FORMAT_VERSION:
                raise StatewiseError(
                    f"{path} has format version {version}, and needs a newer version of statewise. "
                    f"This one reads up to format {FORMAT_VERSION}."
                )
            content, document, digest = (_bytes(file.attrs[name]) for name in ("statewise", "tree", "sha256"))
            if content != holds.encode():
                raise StatewiseError(f"{path} holds a statewise {content.decode()}, not a {holds}.")
            tree = json.loads(document, object_hook=revive)
            if digest != _digest(document, arrays.values()).encode():
                raise ValueError("checksum")
    except StatewiseError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError):
        raise StatewiseError(
            f"{path} is damaged, or is not a statewise {holds} file. Restore it from a copy, or make it again."
        ) from None
    return tree


def fingerprint(tree: Tree) -> str:
    """A checksum of a tree, which is the same after saving and loading."""
    arrays: dict[str, Array] = {}
    return _digest(json.dumps(_flatten(tree, "", arrays)).encode(), arrays.values())


def restore(kind: type[Stored], tree: Any) -> Stored:
    """Rebuild a dataclass, and the dataclasses and tuples inside it, from what `load` returned."""
    return _restore(kind, tree)


def _restore(kind: Any, value: Any) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if value is None or kind is Any or (isinstance(kind, type) and isinstance(value, kind) and origin is None):
        return value
    if origin in (types.UnionType, typing.Union):
        options = [part for part in parts if part is not type(None)]
        return _restore(options[0], value) if len(options) == 1 else value
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _restore(_hints(kind)[name], item) for name, item in value.items()})
    if origin is tuple:
        kinds = [parts[0]] * len(value) if parts[-1] is ... else parts
        return tuple(map(_restore, kinds, value))
    if origin is list:
        return [_restore(parts[0], item) for item in value]
    if origin in (dict, Mapping):
        return {name: _restore(parts[1], item) for name, item in value.items()}
    return pd.Timedelta(value) if kind is pd.Timedelta else value


@cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _flatten(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = re.sub(r"[^A-Za-z0-9_.]", "_", place.lstrip("."))[:200] if value.size else ""
        name += f"_{len(arrays)}" if name in arrays else ""
        if name:
            arrays[name] = np.ascontiguousarray(value, dtype=np.uint8 if value.dtype == bool else None)
        return {"$array": name, "dtype": value.dtype.name, "shape": value.shape}
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, Mapping):
        return {name: _flatten(item, f"{place}.{name}", arrays) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_flatten(item, f"{place}.{position}", arrays) for position, item in enumerate(value)]
    if isinstance(value, pd.Timedelta):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def _bytes(attribute: str | bytes) -> bytes:
    return attribute.encode() if isinstance(attribute, str) else bytes(attribute)


def _digest(document: bytes, arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256(document)
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
