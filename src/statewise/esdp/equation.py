"""One estimated equation: its formula, a map for each parameter, and its errors."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.compute import Array
from statewise.esdp.formula import Formula
from statewise.esdp.maps import ParameterMap
from statewise.evaluation.errors import ErrorModel
from statewise.states import column

DIVERGED = 1e3  # times the largest output
_HIGHEST_ORDER = 100


@dataclass(frozen=True)
class Equation:
    """All that it takes to run one output."""

    formula: Formula
    maps: tuple[ParameterMap, ...]
    """One for each term."""
    covariance: Array
    """Of all the maps' coefficients together."""
    limit: float
    """A run that diverges is held at this size, so that it stays finite."""
    errors: ErrorModel
    noise_feeds_back: bool = True
    """Whether errors enter the equation, and so pass through its dynamics, or are added to its free run."""
    log: bool = False
    """Whether the equation is in the log of its output."""
    smearing: float = 1.0
    """The mean of the output over that of the free run brought back from logs."""
    hindsight: float = 0.0
    """The share of the previous output, beside the prediction, in the level that sets the size of an error."""
    span: tuple[float, float] | None = None
    """The least and the greatest output that it was fitted to."""

    @property
    def coefficients(self) -> Array:
        return np.concatenate([parameter.coefficients for parameter in self.maps])

    @property
    def transient(self) -> int:
        """Steps until a start from rest is lost in the errors, going by the mean parameters. 0 if it never is."""
        past, feedback = column(self.formula.output), np.zeros(_HIGHEST_ORDER)
        for regressor, parameter in zip(self.formula.regressors, self.maps, strict=True):
            if regressor.kind == "lag" and regressor.arguments[0] == past and regressor.lags_of()[0] <= _HIGHEST_ORDER:
                feedback[regressor.lags_of()[0] - 1] = parameter.coefficients[0]
        pole = np.abs(np.roots([1, *-feedback])).max()
        noise = np.exp(self.errors.log_scales.min()) * DIVERGED / self.limit
        return int(np.log(np.clip(noise, 1e-6, 0.05)) / np.log(pole)) + 1 if 0 < pole < 1 else 0

    @property
    def rest(self) -> float:
        """The output before a record begins: zero, unless the equation cannot be trusted to find its way from there."""
        low, high = self.span or (0.0, 0.0)
        distance, output = max(low, -high), self.formula.output
        nonlinear = any(state.lags_of([output]) for state in self.formula.states)
        far = distance > (0 if nonlinear else 2 * (high - low))
        return (low + high) / 2 if far and (self.log or output != "flow") else 0.0

    def with_errors(self, errors: ErrorModel, *, feeds_back: bool, hindsight: float = 0.0) -> "Equation":
        return replace(self, errors=errors, noise_feeds_back=feeds_back, hindsight=hindsight)

    def level(self, predicted: Array, previous: Array) -> Array:
        """The level that sets the size of each error."""
        return blend(predicted, previous, self.hindsight)

    def forward(self, output: Array) -> Array:
        """The output, in the equation's terms. What has no log counts as missing."""
        return np.log(np.where(output > 0, output, np.nan)) if self.log else output

    def back(self, values: Array) -> Array:
        """The reverse of `forward`."""
        return np.exp(np.minimum(values, 600)) if self.log else values


def blend(predicted: Array, previous: Array, hindsight: float) -> Array:
    """A weighted mean of the prediction and, where it is known, the previous output."""
    return predicted + hindsight * np.nan_to_num(previous - predicted) if hindsight else predicted
