"""A design laid out as the tables, rows of memory and columns of forcing that the kernel reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from statewise.compute import Array
from statewise.hme import engine
from statewise.hme.design import SIGMA_CEILING, SIGMA_FLOOR, Design, leaves
from statewise.hme.experts import SNOW, Expert, Structure, compiled, structure
from statewise.hme.memory import (
    AS_IS,
    FORCING_COLUMNS,
    LOGARITHM,
    LOSS,
    ONE,
    OWN,
    ROW,
    SERIES,
    SHARED_ROWS,
    SNOW_PARAMETERS,
    WEIGHT,
    Mixture,
)
from statewise.hme.predictors import MODELLED, Feature
from statewise.hme.priors import LOG_NORMAL, Prior, branch_prior, constrain, normal
from statewise.hydrology import gr4j
from statewise.hydrology.lanes import WIDTH

GATE_SD = 5.0
SIGMA_SD = 2.0
SIGMA_SLOPE_SD = 0.5


class Parameter(NamedTuple):
    owner: str
    """An expert, a gate's branch, or "snow"."""
    name: str
    role: str
    """One of "model", "snow", "sigma", "error" and "gate"."""

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}"


class Node(NamedTuple):
    """An expert or a gate, with all that lies under it."""

    shape: Any
    """Equal for nodes that could change places."""
    span: range
    """Its parameters."""
    weight_row: int
    branches: tuple["Node", ...] = ()
    """For a gate. Its own coefficients end its span, branch by branch."""


class Layout:
    """Where each parameter, store and feature of a design lies. `precise` asks for float64 in place of lanes."""

    def __init__(self, design: Design, custom: Mapping[str, Expert], *, precise: bool = False) -> None:
        self.design, self.custom = design, custom
        self.dtype: Any = np.float64 if precise else np.float32
        self.width = 1 if precise else WIDTH
        self.parameters: list[Parameter] = []
        self.names = [f"{name}_{number}" for number, name in enumerate(leaves(design.tree), 1)]
        self._memory = [0.0] * SHARED_ROWS
        self._memory[ONE] = 1.0
        self._priors: list[Prior] = []
        self._places: list[tuple[int, int]] = []
        self._experts: list[list[int]] = []
        self._gates: list[tuple[int, int, int]] = []
        self._branches: list[tuple[int, int]] = []
        self._forced: list[Feature] = []
        self._modelled: list[tuple[float, ...]] = []
        self.gate_labels, gate_terms = self._add_features(design.predictors, design.gate)
        self._sigma_labels, sigma_terms = self._add_features(design.sigma_predictors, "linear")
        if design.snow_cover:
            for i, (name, (prior, conversion)) in enumerate(SNOW.items()):
                self._add(Parameter("snow", name, "snow"), prior, SNOW_PARAMETERS + i, conversion)
        self.root = self._add_gate(design.tree)
        self._memory[self.root.weight_row] = 1.0
        errors = design.errors
        self.mixture = Mixture(
            priors=np.array([astuple(prior) for prior in self._priors], dtype=float),
            places=np.array(self._places, dtype=np.int64),
            template=np.array(self._memory, dtype=float),
            experts=np.array(self._experts, dtype=np.int64),
            gates=np.array(self._gates[::-1], dtype=np.int64).reshape(-1, 3),
            branches=np.array(self._branches, dtype=np.int64).reshape(-1, 2),
            features=np.array(self._modelled, dtype=np.float64).reshape(-1, 7),
            gate_terms=gate_terms,
            sigma_terms=sigma_terms,
            sigma_limits=(math.log(SIGMA_FLOOR * errors.spread), math.log(SIGMA_CEILING * errors.spread)),
            days=float(design.days),
            percolation=gr4j.percolation_constant(design.days),
            hydrograph_exponent=gr4j.hydrograph_exponent(design.days),
            snow_cover=float(design.snow_cover),
            mean_flow=errors.mean_flow,
            power=float(errors.power),
            offset=errors.offset,
            censored=errors.censored,
            shared=design.shared,
        )

    def values(self, points: Array) -> Array:
        """The parameters at points in the free coordinates."""
        flat = np.ascontiguousarray(points, dtype=float).reshape(-1, len(self.parameters))
        return constrain(self.mixture.priors, flat)[0].reshape(points.shape)

    def indices(self, *roles: str, owner: str | None = None) -> list[int]:
        """The places of the parameters with one of these roles."""
        return [i for i, each in enumerate(self.parameters) if each.role in roles and owner in (None, each.owner)]

    def rows(self, *offsets: int) -> Array:
        """Some rows of every expert, expert by expert."""
        return (self.mixture.experts[:, [ROW]] + offsets).ravel()

    def forcing(self, columns: Mapping[str, Array], predictors: Mapping[str, Array], fitted: Sequence[Array]) -> Array:
        """The kernel's forcing, with no target. `fitted` holds the flow of each expert that is a fitted model."""
        rain = columns["rain"]
        temp = columns["temp"] if self.design.snow_cover else np.zeros(len(rain))
        features = [feature.of(predictors[feature.predictor]) for feature in self._forced]
        table = [rain, columns["pet"], temp, np.full(len(rain), np.nan), *features, *fitted]
        return np.stack(table, axis=1, dtype=self.dtype)

    def begin(self, points: Array) -> Array:
        """Memory before a record, for at most `width` points."""
        memory = np.empty((len(self._memory), self.width), self.dtype)
        engine.begin(self.mixture, self.values(points), memory)
        return memory

    def trace(self, memory: Array, forcing: Array, rows: Array) -> Array:
        """Advance `memory`, and return some of its rows as step by row by lane."""
        trace, sums = (
            np.empty((len(forcing) * len(rows), self.width), self.dtype),
            np.zeros((1, self.width), self.dtype),
        )
        engine.advance(self.mixture, memory, forcing, max(len(forcing), 1), sums, rows, trace)
        return trace.reshape(len(forcing), len(rows), self.width)

    def _new_rows(self, levels: Sequence[float]) -> int:
        self._memory += levels
        return len(self._memory) - len(levels)

    def _add(self, parameter: Parameter, prior: Prior, row: int, conversion: int = AS_IS) -> None:
        self.parameters.append(parameter)
        self._priors.append(prior)
        self._places.append((row, conversion))

    def _add_features(self, predictors: Sequence[str], gate: str) -> tuple[list[str], tuple[int, int, int, int]]:
        features = [feature for name in predictors for feature in self.design.spreads[name].features(name, gate)]
        forced = [feature for feature in features if feature.predictor not in MODELLED]
        modelled = [feature for feature in features if feature.predictor in MODELLED]
        column, row = FORCING_COLUMNS + len(self._forced), self._new_rows([0.0] * len(modelled))
        self._forced += forced
        self._modelled += [(MODELLED[feature.predictor], row + i, *feature[2:]) for i, feature in enumerate(modelled)]
        labels = [feature.label for feature in forced + modelled]
        return labels, (column, column + len(forced), row, row + len(modelled))

    def _add_expert(self, name: str) -> Node:
        number, first, errors = len(self._experts), len(self.parameters), self.design.errors
        owner, source = self.names[number], 0
        if name == "fit":
            form = Structure(SERIES)
            source = FORCING_COLUMNS + len(self._forced) + leaves(self.design.tree)[:number].count("fit")
        else:
            form = structure(self.custom.get(name, name), self.design.days)
        if name in self.custom:
            source = compiled(self.custom[name], self.width == 1).address
        row = self._new_rows([0.0] * (OWN + len(form.parameters)) + [*form.stores] + [0.0] * form.scratch)
        own, sigma = row + OWN, self._new_rows([0.0] * (1 + len(self._sigma_labels)))
        self._memory[row + WEIGHT] = 1 / len(self.names)
        for i, (label, (prior, conversion)) in enumerate(form.parameters.items()):
            self._add(Parameter(owner, label, "model"), prior, own + i, conversion)
        spread = Prior(LOG_NORMAL, math.log(errors.spread), SIGMA_SD, SIGMA_FLOOR * errors.spread)
        self._add(Parameter(owner, "sigma", "sigma"), spread, sigma, LOGARITHM)
        for i, label in enumerate(self._sigma_labels, 1):
            self._add(Parameter(owner, f"sigma[{label}]", "error"), normal(0, SIGMA_SLOPE_SD), sigma + i)
        if errors.ephemeral:
            self._add(Parameter(owner, "loss", "error"), Prior(LOG_NORMAL, math.log(errors.spread / 2), 1), row + LOSS)
        described = [own + place for place in form.described] if form.described else [0, 0, 0]
        self._experts.append([form.kind, row, source, own + len(form.parameters), len(form.stores), *described, sigma])
        return Node(owner if name == "fit" else name, range(first, len(self.parameters)), row + WEIGHT)

    def _add_gate(self, tree: Sequence[Any]) -> Node:
        first, owners, branches = len(self.parameters), [], []
        for branch in tree:
            before = len(self._experts)
            branches.append(self._add_expert(branch) if isinstance(branch, str) else self._add_gate(branch))
            owners.append("+".join(self.names[before : len(self._experts)]))
        if len(branches) == 1:
            return branches[0]
        labels, weight_row = ["intercept", *self.gate_labels], self._new_rows([0.0])
        self._gates.append((weight_row, len(self._branches), len(self._branches) + len(branches) - 1))
        for place, (owner, node) in enumerate(zip(owners[:-1], branches, strict=False)):
            row, prior = self._new_rows([0.0] * len(labels)), branch_prior(GATE_SD, place, len(labels))
            self._branches.append((node.weight_row, row))
            for i, label in enumerate(labels):
                self._add(Parameter(owner, f"gate[{label}]", "gate"), prior, row + i)
        self._branches.append((branches[-1].weight_row, 0))
        shape = tuple(node.shape for node in branches)
        return Node(shape, range(first, len(self.parameters)), weight_row, tuple(branches))
