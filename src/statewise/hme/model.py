"""The specification of a mixture of experts."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from statewise.compute import Progress, serial_blas
from statewise.evaluation import Data, Fit, Length, Seed, Training, frames_of, seed_of, step_in, training
from statewise.evaluation.rows import check_flags, check_progress
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.hme.design import leaves
from statewise.hme.drivers import program_of
from statewise.hme.experts import BUILT_IN, Expert
from statewise.hme.fit import HMEFit
from statewise.hme.inference import Problem, Sampling
from statewise.hme.predictors import GATES, MODELLED
from statewise.hydrology.snow import snowfall
from statewise.records import Balance, numeric
from statewise.states import parse, refuse_leak

DEFAULT_EXPERTS = ("gr4j", "gr4j")
DEFAULT_PREDICTORS = ("simulated_flow", "flow_rise", "soil_moisture", "water_input", 'ema(pet, "10D")')
_DRY_SHARE = 0.7  # of the fitted steps
_SNOWY_SHARE = 0.02  # of the precipitation
_KNOWN_SHARE = 0.8  # of the temperatures: with fewer, their gaps would cost more of the record than snow could repay


@dataclass(frozen=True)
class HME:
    """A hierarchical mixture of rainfall-runoff experts (Marshall, Sharma and Nott).

    `HME()` is the default design: two GR4J experts, or one on a river that is mostly dry, with snow where it falls.
    Once `experts` are named, there is no snow unless asked for.

    Parameters
    ----------
    experts
        Each is "awbm", "full_awbm", "gr4j", an `Expert`, a fitted model, or a list of these under a gate of its own.
    gate
        "constant", "linear", "polynomial" or "spline".
    predictors
        What the gates follow: expressions of the state language, or the modelled "base_storage", "soil_moisture",
        "simulated_flow", "flow_rise", "snow_storage" and "water_input".
    errors
        "boxcox", with zero flows censored, or the paper's "gaussian".
    power
        The Box-Cox lambda, from 0 to 1.
    sigma_predictors
        What each expert's log sigma is linear in.
    snow
        Whether CemaNeige feeds the experts: True, False, or "auto" for where the record has snow.
    shared
        Whether experts of one kind share their stores.
    """

    experts: Any = None
    _: KW_ONLY
    gate: str = "linear"
    predictors: Sequence[str] = DEFAULT_PREDICTORS
    errors: str = "boxcox"
    power: float = 0.5
    sigma_predictors: Sequence[str] = ()
    snow: bool | str | None = None
    shared: bool = False
    _adapts: bool = field(init=False, repr=False, default=False)

    def __post_init__(self) -> None:
        default = self.experts is None
        experts = _tree(
            DEFAULT_EXPERTS if default else self.experts if isinstance(self.experts, list | tuple) else [self.experts]
        )
        predictors, gated = _predictors(self.predictors), len(leaves(experts)) > 1 and self.gate != "constant"
        settled = {
            "_adapts": default and (self.gate, predictors, self.shared) == ("linear", DEFAULT_PREDICTORS, False),
            "experts": experts,
            "predictors": predictors * gated,
            "sigma_predictors": _predictors(self.sigma_predictors),
            "snow": ("auto" if default else False) if self.snow is None else self.snow,
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        for name, choices in {"gate": GATES, "errors": ("boxcox", "gaussian"), "snow": (True, False, "auto")}.items():
            _choose(name, getattr(self, name), choices)
        if not (isinstance(self.power, Real) and 0 <= self.power <= 1):
            raise StatewiseError(f"power, the Box-Cox lambda, must be from 0 to 1, not {self.power!r}.")
        check_flags(shared=self.shared)
        self._check_experts()

    def fit(
        self,
        data: Data,
        *,
        rng: Seed = None,
        min_ess: int = 400,
        max_evaluations: int | None = None,
        warmup: Length | None = None,
        start: HMEFit | None = None,
        sample: bool = True,
        sampler: str = "lanes",
        progress: Progress | None = None,
    ) -> HMEFit:
        """Fit to a table of `rain`, `pet`, `flow` and perhaps `temp`, in mm per step, or to a list of them.

        Sampling goes on until R-hat is at most 1.01 and every bulk ESS at least `min_ess`, or warns that it gave up
        after about `max_evaluations` of the likelihood. `sample=False` stops at the posterior mode. `start`, an earlier
        fit of this model, takes the place of the global search. `sampler="gibbs"` is the paper's scheme.
        """
        _choose("sampler", sampler, ("lanes", "gibbs"))
        check_flags(sample=sample)
        check_progress(progress)
        if not (isinstance(min_ess, Real) and 1 <= min_ess <= 1_000_000):
            raise StatewiseError(f"min_ess must be a number from 1 to 1,000,000, not {min_ess!r}.")
        if max_evaluations is not None and not (isinstance(max_evaluations, Real) and 1 <= max_evaluations <= 10**9):
            raise StatewiseError(f"max_evaluations must be a number from 1 to a billion, not {max_evaluations!r}.")
        if start is not None and not isinstance(start, HMEFit):
            raise StatewiseError("start must be an earlier fit of an HME.")
        generator = np.random.default_rng(seed_of(rng))
        records, snowy = self.training(data, warmup), self._snowy(data)
        _doubt_units(data)
        with serial_blas():
            sampling = Sampling(int(min_ess), sampler, max_evaluations and int(max_evaluations)) if sample else None
            return Problem(self._adapted(records, start), records, snowy).solve(generator, start, sampling, progress)

    def training(self, data: Data, warmup: Length | None = None) -> Training:
        """The records as this model is fitted on them."""
        step, fits = step_in(data), [leaf for leaf in leaves(self.experts) if isinstance(leaf, Fit)]
        for fit in fits:
            if (fit.signature.output, fit.signature.step) != ("flow", step):
                raise StatewiseError("A fitted model can be an expert only if it predicts flow at the record's step.")
        program = program_of([*self.predictors, *self.sigma_predictors], step)
        read = [
            "rain",
            "pet",
            *["temp"] * self._snowy(data),
            *program.columns,
            *(name for fit in fits for name in fit.signature.inputs),
        ]
        lag = max([program.longest_lag, *(fit.signature.longest_lag for fit in fits)])
        inputs = [name for name in dict.fromkeys(read) if name != "flow"]
        return training(data, "flow", inputs, warmup=warmup, longest_lag=lag)

    def _adapted(self, records: Training, start: HMEFit | None) -> "HME":
        """The default drops to one expert on a mostly dry river, whose few flowing seasons a mixture would overfit."""
        flow = np.concatenate(records.targets)
        alone = len(start.experts) == 1 if start else np.mean(flow[np.isfinite(flow)] <= 0) > _DRY_SHARE
        return replace(self, experts=DEFAULT_EXPERTS[:1]) if self._adapts and alone else self

    def _snowy(self, data: Data) -> bool:
        return _is_snowy(data) if self.snow == "auto" else bool(self.snow)

    def _check_experts(self) -> None:
        experts = leaves(self.experts)
        own = {expert for expert in experts if isinstance(expert, Expert)}
        if len({expert.name for expert in own}) < len(own):
            raise StatewiseError("Two different experts have the same name. Rename one.")
        if self.shared and (isinstance(experts[0], Fit) or any(expert != experts[0] for expert in experts)):
            raise StatewiseError("Stores can be shared only among conceptual experts of one kind.")
        if stores := {"base_storage", "soil_moisture"} & {*self.predictors, *self.sigma_predictors}:
            if self.predictors == DEFAULT_PREDICTORS and not any(isinstance(expert, str) for expert in experts):
                object.__setattr__(self, "predictors", tuple(name for name in self.predictors if name not in stores))
            elif not any(isinstance(expert, str) for expert in experts):
                raise StatewiseError(f"The predictor {min(stores)} needs a built-in expert, whose stores it reads.")


def _choose(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise StatewiseError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _tree(branches: Sequence[Any]) -> tuple[Any, ...]:
    if not branches:
        raise StatewiseError("A list of experts cannot be empty.")
    for branch in branches:
        if not (isinstance(branch, list | tuple | Expert | Fit) or (isinstance(branch, str) and branch in BUILT_IN)):
            raise StatewiseError(f"An expert is {', '.join(map(repr, BUILT_IN))}, an Expert or a fit, not {branch!r}.")
    return tuple(_tree(branch) if isinstance(branch, list | tuple) else branch for branch in branches)


def _predictors(texts: Any) -> tuple[str, ...]:
    """Predictors checked, and spelt in one way."""
    expressions = [parse(text) for text in (texts if isinstance(texts, list | tuple) else [texts])]
    for expression in expressions:
        refuse_leak(expression, ["flow"])
        if str(expression) not in MODELLED and (inside := MODELLED.keys() & set(expression.columns)):
            raise StatewiseError(f"{min(inside)} is modelled, so it must stand alone, not inside {expression}.")
    return tuple(dict.fromkeys(map(str, expressions)))


def _doubt_units(data: Data) -> None:
    """Warn of a table that cannot be in mm per step. One that `prepare` made has been checked already."""
    for frame in frames_of(data):
        if "recipe" not in frame.attrs and (balance := Balance.of(frame)) and (balance.mistake() or balance.pet < 0):
            message = f"The experts need mm per step, and this balance is implausible: {balance}. See sw.prepare."
            warnings.warn(message, StatewiseWarning, stacklevel=3)
            return


def _is_snowy(data: Data) -> bool:
    frames = frames_of(data)
    if not all("temp" in frame for frame in frames):
        return False
    rain, temp = (np.concatenate([numeric(frame, [name])[name] for frame in frames]) for name in ("rain", "temp"))
    return bool(
        np.isfinite(temp).mean() >= _KNOWN_SHARE and np.nansum(snowfall(rain, temp)) > _SNOWY_SHARE * np.nansum(rain)
    )
