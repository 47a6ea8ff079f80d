"""What an expert is: its parameters, their priors, and its stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import MappingProxyType
from typing import Any

import numba
import numpy as np
from numba import literal_unroll
from numba.core.errors import NumbaError
from numba.np.unsafe.ndarray import to_fixed_tuple

from statewise.exceptions import StatewiseError
from statewise.hme.memory import (
    AS_IS,
    AWBM,
    CUSTOM,
    DEMAND,
    DRAIN,
    DURATION,
    FLOW,
    FULL_AWBM,
    GR4J,
    OWN,
    RATE,
    RETENTION,
    WATER,
)
from statewise.hme.priors import ABOVE_PREVIOUS, ASINH_UNIFORM, REST_OF_PREVIOUS, Prior, log_uniform, uniform
from statewise.hydrology.lanes import WIDTH, load, load_rows, store, where

BUILT_IN = ("awbm", "full_awbm", "gr4j")


@dataclass(frozen=True, eq=False)
class Expert:
    """A user's own rainfall-runoff model.

    `step(stores, rain, pet, parameters)` returns `(stores, flow)`, in mm per step. `stores` and `parameters` are
    tuples in the order given here, and `stores` maps each store to its starting level. numba compiles `step`.
    """

    name: str
    step: Callable[..., Any]
    parameters: Mapping[str, Prior]
    stores: Mapping[str, float]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isidentifier() or self.name in (*BUILT_IN, "fit"):
            raise StatewiseError(f"An expert's name must be one word, other than a built-in's, not {self.name!r}.")
        priors = self.parameters.values() if isinstance(self.parameters, Mapping) else ()
        if not (priors and all(isinstance(prior, Prior) for prior in priors)):
            raise StatewiseError(f"Give {self.name}'s parameters as names and priors, such as {{'k': uniform(0, 1)}}.")
        if taken := {"sigma", "loss"} & set(self.parameters):
            raise StatewiseError(f"{self.name}'s parameter {taken.pop()!r} is named as the errors' is. Rename it.")
        if not (isinstance(self.stores, Mapping) and self.stores):
            raise StatewiseError(f"Give {self.name}'s stores as names and starting levels, such as {{'soil': 0}}.")
        for name in ("parameters", "stores"):
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name))))

    def __repr__(self) -> str:
        return f"<Expert {self.name}>"


@dataclass(frozen=True)
class Structure:
    """An expert as the kernel needs it."""

    kind: int
    parameters: dict[str, tuple[Prior, int]] = field(default_factory=dict)
    """Each with its conversion from a day to a step."""
    stores: tuple[float, ...] = ()
    scratch: int = 0
    """Further rows of memory."""
    described: tuple[int, int, int] | None = None
    """Among its parameters and stores, the places of a soil store, that store's capacity, and a base store."""


SNOW = {
    "CTG": (uniform(0, 1), RETENTION),
    "Kf": (log_uniform(0.5, 20), RATE),
    "shift": (uniform(-6, 6), AS_IS),
    "spread": (uniform(0, 12), AS_IS),
}


def structure(expert: str | Expert, days: float) -> Structure:
    """The structure of a built-in or a user's expert, at a time step of `days`."""
    share = uniform(0, 1)
    if isinstance(expert, Expert):
        parameters = {name: (prior, AS_IS) for name, prior in expert.parameters.items()}
        return Structure(CUSTOM, parameters, tuple(map(float, expert.stores.values())))
    if expert == "awbm":
        parameters = {"S": (uniform(0, 1500), AS_IS), "K": (share, DRAIN), "BFI": (share, AS_IS)}
        return Structure(AWBM, parameters, (0, 0), described=(3, 0, 4))
    if expert == "full_awbm":
        # Capacities in rising order, or the three stores could swap labels among themselves.
        priors = {"C1": uniform(0, 200), "C2": Prior(ABOVE_PREVIOUS, 0, 600), "C3": Prior(ABOVE_PREVIOUS, 0, 1500)}
        priors |= {"A1": share, "A2": Prior(REST_OF_PREVIOUS, 0, 1), "BFI": share}
        parameters = {name: (prior, AS_IS) for name, prior in priors.items()}
        parameters |= {"Kb": (share, DRAIN), "Ks": (share, DRAIN)}
        return Structure(FULL_AWBM, parameters, (0,) * 5, described=(10, 2, 11))
    longest = min(max(15 / days, 2), 240)  # steps: the cost of a unit hydrograph grows with its length
    parameters = {
        "x1": (log_uniform(10, 5000), AS_IS),
        "x2": (Prior(ASINH_UNIFORM, -30, 30), AS_IS),
        "x3": (log_uniform(1, 3000), AS_IS),
        "x4": (log_uniform(0.5 * days, longest * days), DURATION),
    }
    return Structure(GR4J, parameters, (0, 0), 1 + 4 * (int(2 * longest) + 2), (4, 0, 5))


@cache
def compiled(expert: Expert, precise: bool) -> Any:
    """A user's step as a C function on the kernel's memory: in lanes if its operations allow, else lane by lane."""
    step = numba.njit(error_model="numpy", forceinline=True)(getattr(expert.step, "py_func", expert.step))
    parameter_count, store_count = len(expert.parameters), len(expert.stores)
    size, width = parameter_count + store_count, 1 if precise else WIDTH

    def together(start: Any, row: int) -> None:
        memory, stores = numba.carray(start, (row + OWN + size, width)), row + OWN + parameter_count
        parameters, before = load_rows(memory, row + OWN, parameter_count), load_rows(memory, stores, store_count)
        after, flow = step(before, load(memory, WATER), load(memory, DEMAND), parameters)
        for i in range(store_count):
            store(memory, stores + i, after[i])
        store(memory, row + FLOW, where(flow < 0, 0.0, flow))

    def in_turn(start: Any, row: int) -> None:
        memory, stores = numba.carray(start, (row + OWN + size, width)), row + OWN + parameter_count
        for lane in range(width):
            parameters = to_fixed_tuple(memory[row + OWN :, lane], parameter_count)
            before = to_fixed_tuple(memory[stores:, lane], store_count)
            after, flow = step(before, memory[WATER, lane], memory[DEMAND, lane], parameters)
            at = stores
            for level in literal_unroll(after):
                memory[at, lane] = level
                at += 1  # numba cannot enumerate a tuple of mixed types
            memory[row + FLOW, lane] = 0.0 if flow < 0 else flow

    _try_out(expert)
    signature = numba.void(numba.types.CPointer(numba.float64 if precise else numba.float32), numba.int64)
    for runner in (together, in_turn):
        try:
            return numba.cfunc(signature, error_model="numpy")(runner)
        except NumbaError as error:
            cause = error
    raise StatewiseError(
        f"numba cannot compile the step of {expert.name}. Keep it to arithmetic, `if`, min, max and `math`."
    ) from cause


def _try_out(expert: Expert) -> None:
    """Call the step once in Python, where a mistake in its shape can be named."""
    parameters = tuple(np.float64((prior.first + prior.second) / 2) for prior in expert.parameters.values())
    usage = f"{expert.name}'s step must be step(stores, rain, pet, parameters) -> (tuple of {len(expert.stores)}, flow)"
    try:
        with np.errstate(all="ignore"):
            stores, flow = expert.step(tuple(map(np.float64, expert.stores.values())), 5.0, 2.0, parameters)
        proper = isinstance(stores, tuple) and len(stores) == len(expert.stores) and np.ndim(flow) == 0
    except (TypeError, ValueError, IndexError, NameError, NumbaError) as error:
        raise StatewiseError(f"{usage}, but calling it so gave: {error}.") from error
    if not proper:
        raise StatewiseError(f"{usage}.")
