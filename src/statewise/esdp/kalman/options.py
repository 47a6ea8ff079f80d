"""The options of the Kalman estimator."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from statewise.exceptions import StatewiseError

PAPER_NVR = 1e-2
LARGEST_NVR = 1e12
_TUNED = ("likelihood", "prediction")


@dataclass(frozen=True, kw_only=True)
class Kalman:
    """How `method="kalman"` estimates and identifies.

    Parameters
    ----------
    order
        0 for a random walk, 1 for an integrated one, 2 for a doubly integrated one.
    spacing
        ``"distance"`` is ESDP. ``"equidistant"`` is classic SDP and MSDP.
    nvr
        The noise variance ratio: a number, ``"likelihood"``, ``"prediction"``, or a dict of those by regressor, in
        which any left out are found by likelihood. It refers to a regressor of mean square 1 and to gaps of mean 1.
    steps
        How far ahead ``"prediction"`` looks.
    neighbours
        How many predecessors and successors are averaged where a parameter has several states.
    criterion
        What a search ranks by: ``"paper"`` is equation 13, and ``"aic"`` is equation 10.
    search_nvr
        The fixed NVR of a search. By default `nvr` where that is a number, and otherwise the paper's 0.01.
    """

    order: int = 1
    spacing: Literal["distance", "equidistant"] = "distance"
    nvr: float | str | Mapping[str, float | str] = "likelihood"
    steps: int = 1
    neighbours: int = 4
    criterion: Literal["paper", "aic"] = "paper"
    search_nvr: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", whole(self.order, "order", 0, 2))
        object.__setattr__(self, "steps", whole(self.steps, "steps", 1, 1000))
        object.__setattr__(self, "neighbours", whole(self.neighbours, "neighbours", 1, 50))
        for name, choices in (("spacing", ("distance", "equidistant")), ("criterion", ("paper", "aic"))):
            if getattr(self, name) not in choices:
                raise StatewiseError(f"{name} must be {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}.")
        if isinstance(self.nvr, Mapping):
            object.__setattr__(self, "nvr", {str(name): _rule(rule) for name, rule in self.nvr.items()})
        else:
            object.__setattr__(self, "nvr", _rule(self.nvr))
        if self.search_nvr is not None:
            object.__setattr__(self, "search_nvr", ratio(self.search_nvr, "search_nvr"))

    def rules(self, regressors: list[str]) -> list[float | str]:
        """Each regressor's NVR, or the way to find it."""
        if not isinstance(self.nvr, Mapping):
            return [self.nvr] * len(regressors)
        if unknown := [name for name in self.nvr if name not in regressors]:
            raise StatewiseError(
                f"nvr names {unknown[0]!r}, which is not a regressor. They are {', '.join(regressors)}."
            )
        return [self.nvr.get(name, "likelihood") for name in regressors]


def options_of(kalman: Any) -> Kalman:
    """The options that a user passed, if any."""
    if kalman is not None and not isinstance(kalman, Kalman):
        raise StatewiseError(f"kalman must be a statewise.Kalman, such as sw.Kalman(order=1), not {kalman!r}.")
    return kalman or Kalman()


def whole(value: Any, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise StatewiseError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def ratio(value: Any, name: str, others: str = "") -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not 0 <= number <= LARGEST_NVR:
        raise StatewiseError(f"{name} must be a number from 0 to {LARGEST_NVR:g}{others}, not {value!r}.")
    return number


def _rule(value: Any) -> float | str:
    return (
        value if isinstance(value, str) and value in _TUNED else ratio(value, "nvr", ", 'likelihood' or 'prediction'")
    )
