"""A model with all that a record settles before sampling: its step, its scales and its predictors' spreads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.compute import Array
from statewise.hme.predictors import Spread

OFFSET_SHARE = 0.02  # of the mean flow: keeps a gauge's rounding near zero from dominating the transformed errors
SIGMA_FLOOR = 0.01  # of the spread: without a floor, an expert's sigma collapses onto repeated flows
SIGMA_CEILING = 5.0  # of the spread: keeps a sigma that follows its predictors from blowing up the mean


@dataclass(frozen=True)
class Errors:
    """The scale on which errors are Gaussian."""

    power: float
    offset: float
    censored: bool
    spread: float
    """The standard deviation of the transformed flow."""
    mean_flow: float
    ephemeral: bool
    """Whether the river runs dry. Experts never do, so each is then given a loss."""

    @classmethod
    def of(cls, flow: Array, power: float | None) -> "Errors":
        """For these observed flows, with a Box-Cox power, or None for the paper's Gaussian errors."""
        mean = float(flow.mean())
        if power is None:
            return cls(1.0, 1.0, False, float(flow.std()), mean, False)
        unscaled = cls(power, OFFSET_SHARE * mean, True, 1.0, mean, False)
        return cls(
            power, unscaled.offset, True, float(unscaled.transform(flow).std()), mean, bool(np.mean(flow <= 0) > 0.01)
        )

    def transform(self, flow: Array) -> Array:
        logarithm = np.log1p(flow / self.offset)
        return np.expm1(self.power * logarithm) / self.power if self.power else logarithm

    def flow(self, transformed: Array) -> Array:
        """The reverse of `transform`, with no flow below zero."""
        transformed = transformed.clip(0)
        return self.offset * np.expm1(np.log1p(self.power * transformed) / self.power if self.power else transformed)

    def log_constant(self, flow: Array) -> float:
        """What the kernel leaves out of the log likelihood of these flows: the Jacobian, and the root of 2 pi."""
        flowing = flow[flow > 0] if self.censored else flow
        slopes = (self.power - 1) * np.log1p(flowing / self.offset) - np.log(self.offset)
        return float(np.sum(slopes - 0.5 * np.log(2 * np.pi)))


@dataclass(frozen=True)
class Design:
    """Plain data, from which a `Layout` is built."""

    tree: list
    """Names of experts in nested lists, each list a gate. A fitted model is "fit"."""
    gate: str
    predictors: tuple[str, ...]
    sigma_predictors: tuple[str, ...]
    shared: bool
    days: float
    snow_cover: float
    """CemaNeige's Gth, or zero for no snow."""
    errors: Errors
    spreads: dict[str, Spread]


def leaves(tree: Any) -> list[Any]:
    """The experts of a tree, from left to right."""
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list | tuple) else [tree]


def describe(tree: Any) -> str:
    """A tree of names as text, such as "(gr4j + gr4j) + awbm"."""
    return " + ".join(branch if isinstance(branch, str) else f"({describe(branch)})" for branch in tree)
