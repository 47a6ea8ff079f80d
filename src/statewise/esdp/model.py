"""The specification of an ESDP model."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, TypeAlias

from statewise.compute import serial_blas
from statewise.esdp.estimation import estimate, fitted_by, linear_baseline
from statewise.esdp.fit import ESDPFit, in_sample_scores
from statewise.esdp.formula import Formula, parse_formula
from statewise.esdp.problem import Estimate, Problem, Settings, gather
from statewise.esdp.refinement import refine
from statewise.esdp.routes import store_sample
from statewise.evaluation import Data, Length, Seed
from statewise.evaluation.rows import longest_warmup
from statewise.exceptions import StatewiseError
from statewise.states import definitions, refuse_shadow

Noise: TypeAlias = Literal["ar", "arma", "white"] | tuple[int, int]

_ARMA_ORDERS = tuple((ar, ma) for ar in range(4) for ma in range(3))
_LONGEST_NOISE = 10


@dataclass(frozen=True)
class ESDP:
    """An ARX model whose parameters are smooth functions of up to three states each.

    Parameters
    ----------
    formula
        Such as ``"y ~ f(y[t-2], u[t-1]) * y[t-1] + u[t]"``. There is no baseline unless it says ``+ 1``.
    method
        ``"spline"``, or ``"kalman"`` for the paper's recursion.
    noise
        ``"ar"``: AR(1) errors whose size may depend on the level. ``"arma"`` chooses the orders as well, and a pair
        fixes them. ``"white"``: independent errors of one size.
    refine
        Whether to minimise the error of the free run. By default, only where that helps on steps held back.
    transform
        ``"log"`` models the log of the output, lags included. Results come back in the output's own units.
    reach
        Beyond its fitted range a parameter goes straight on for this share of the range, and then stays level.
    where
        Names for expressions, which the formula may then use as columns.
    kalman
        Options of the Kalman estimator.
    """

    formula: str
    method: Literal["spline", "kalman"] = "spline"
    _: KW_ONLY
    noise: Noise = "ar"
    refine: bool | None = None
    transform: Literal["log"] | None = None
    reach: float = 0.0
    where: Mapping[str, str] | None = None
    kalman: Any = None
    parsed: Formula = field(init=False, repr=False, compare=False)
    settings: Settings = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_method(self.method, self.kalman)
        object.__setattr__(self, "parsed", parse_formula(self.formula, definitions(self.where)))
        refuse_shadow(self.where or (), self.parsed.output)
        object.__setattr__(self, "settings", settings_of(self.noise, self.refine, self.transform, self.reach))

    def fit(self, data: Data, *, warmup: Length | None = None, rng: Seed = None) -> ESDPFit:
        """Estimate the parameters from one record, or from a list of separate ones. Nothing here is random."""
        with serial_blas():
            if self.method == "spline":
                return tailored(fit_formula(self.parsed, data, self.settings, warmup), data, warmup)
            from statewise.esdp.kalman import Kalman, fit_kalman

            problem = _problem(self.parsed, data, self.settings, warmup)
            return tailored(fit_kalman(problem, problem.candidate(self.parsed), self.kalman or Kalman()), data, warmup)


def fit_formula(formula: Formula, data: Data, settings: Settings, warmup: Length | None) -> ESDPFit:
    """Fit one structure by the spline method."""
    problem = _problem(formula, data, settings, warmup)
    return fit_of(problem, refine(problem, estimate(problem, problem.candidate(formula))))


def tailored(fit: ESDPFit, data: Data, warmup: Length | None) -> ESDPFit:
    """The fit, asking only for the columns that it reads. Unless given, its warm-up outlasts a start from rest."""
    parts = [part for one in fit.equations for part in (*one.formula.regressors, *one.formula.states)]
    signature = fit.signature.reading({name for part in parts for name in part.columns})
    if warmup is None:
        transient = min(fit.equation.transient, longest_warmup(data))
        signature = replace(signature, warmup=max(signature.warmup, transient))
    return replace(fit, signature=signature)


def _problem(formula: Formula, data: Data, settings: Settings, warmup: Length | None) -> Problem:
    records = gather(data, formula.output, (*formula.regressors, *formula.states), warmup)
    problem = Problem(records, formula.regressors, formula.states, settings)
    problem.require(len(formula.terms))
    return problem


def check_method(method: str, kalman: Any) -> None:
    if method not in ("spline", "kalman"):
        raise StatewiseError(f"method must be 'spline' or 'kalman', not {method!r}.")
    if kalman is not None:
        from statewise.esdp.kalman import Kalman

        if method != "kalman" or not isinstance(kalman, Kalman):
            raise StatewiseError("kalman= takes a statewise.Kalman(...), and needs method='kalman' beside it.")


def settings_of(noise: Noise, refine: bool | None, transform: str | None, reach: float) -> Settings:
    """Check the options that `ESDP` and `identify` share."""
    if transform not in (None, "log"):
        raise StatewiseError(f"transform must be 'log' or None, not {transform!r}.")
    if refine not in (None, True, False):
        raise StatewiseError(f"refine must be True, False or None, not {refine!r}.")
    if not (isinstance(reach, int | float) and 0 <= reach <= 10):
        raise StatewiseError(f"reach is a share of the fitted range, from 0 to 10, not {reach!r}.")
    named = {"ar": ((1, 0),), "arma": _ARMA_ORDERS, "white": ((0, 0),)}
    if isinstance(noise, str) and noise in named:
        orders = named[noise]
    elif isinstance(noise, tuple | list) and len(noise) == 2 and all(n in range(_LONGEST_NOISE + 1) for n in noise):
        orders = ((int(noise[0]), int(noise[1])),)
    else:
        raise StatewiseError(f"noise must be 'ar', 'arma', 'white' or a pair of AR and MA orders, not {noise!r}.")
    return Settings(
        orders, noise != "white", refine, transform == "log", float(reach), stiff_tails=True, cautious=False
    )


def fit_of(problem: Problem, final: Estimate) -> ESDPFit:
    """An estimate as a fit, with its linear baseline."""
    linear, fitted = linear_baseline(problem, final.candidate), final.equation.back(fitted_by(problem, final))
    scores = in_sample_scores(final.equation.back(problem.targets), fitted)
    fit = ESDPFit(problem.training.signature, (final.equation,), (linear,), scores)
    return replace(fit, sample=store_sample(fit, problem.training) or None)
