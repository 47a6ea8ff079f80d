"""Model files back into fits."""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from typing import Any

from statewise import storage
from statewise.exceptions import StatewiseError
from statewise.storage import Tree

# A file names only a kind from this table, and only the modules that it needs are imported.
_KINDS = {
    "esdp": ("esdp.fit", "ESDPFit"),
    "esdp-kalman": ("esdp.kalman", "KalmanFit"),
    "coupled": ("esdp.coupled", "Coupled"),
    "hme": ("hme", "HMEFit"),
    "pool": ("pooling", "Pool"),
    "committee": ("pooling", "Committee"),
    "average": ("pooling", "Average"),
}


def load(path: str | PathLike[str], *, experts: Sequence[Any] = ()) -> Any:
    """Open a model file. A model with experts of your own needs them again, as `experts`."""

    def revive(tree: Tree) -> Any:
        if tree["kind"] not in _KINDS:
            raise StatewiseError(
                f"{path} holds a model of the kind {tree['kind']!r}, and needs a newer version of statewise."
            )
        module, name = _KINDS[tree["kind"]]
        return getattr(import_module(f"statewise.{module}"), name).from_tree(tree, revive, experts)

    return revive(storage.load(path))
