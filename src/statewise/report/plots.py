"""What `fit.plot` and `found.plot` offer: the report's pictures, and the papers', as matplotlib figures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from statewise.esdp.fit import ESDPFit
from statewise.esdp.kalman import KalmanFit
from statewise.esdp.ranking import Identification
from statewise.evaluation import Data, Fit, Length, Seed, seed_of, steps_in
from statewise.exceptions import StatewiseError
from statewise.hme import HMEFit
from statewise.hme.design import leaves
from statewise.pooling import Average
from statewise.report import floods, mechanism
from statewise.report.canvas import Where, panels
from statewise.report.draw import diagnostics, diagrams, experts, parameters, search, series
from statewise.report.runs import Runs

Part = TypeVar("Part", bound=Fit)
_FAMILIES = {ESDPFit: "an ESDP fit", KalmanFit: "an ESDP fit made with method='kalman'", HMEFit: "an HME fit"}


class Plots:
    """Pictures of a fit. Each method returns a matplotlib figure, and flow is in the unit that it came in.

    `ax` is a list of axes, one for each panel, or one subplot, which is divided if there are several panels.
    A pool shows its ESDP or HME member where a picture needs one.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def __call__(self, data: Data, **options: Any) -> Figure:
        """The same as `hydrograph`."""
        return self.hydrograph(data, **options)

    def __repr__(self) -> str:
        return f"<pictures: {', '.join(name for name in vars(type(self)) if not name.startswith('_'))}>"

    def hydrograph(
        self, data: Data, *, horizon: Length = 0, level: float = 0.9, noise: bool = True, ax: Where = None
    ) -> Figure:
        """Rain, observations and a free run with its band or, given a `horizon`, a forecast."""
        steps = steps_in(horizon, self._fit.signature.step, "horizon")
        return series.hydrograph(Runs(self._fit, data), steps, level, noise, ax)

    def record(self, data: Data, columns: Sequence[str] = (), *, ax: Where = None) -> Figure:
        """A panel for each column. By default, those that the fit reads."""
        runs = Runs(self._fit, data)
        return series.record(runs, _listed(columns) or runs.columns, ax)

    def overlay(self, data: Data, columns: Sequence[str] = (), *, ax: Where = None) -> Figure:
        """Columns standardised and drawn over each other, to compare their timing."""
        runs = Runs(self._fit, data)
        group = {name: runs.column(name) for name in _listed(columns) or runs.columns}
        return series.standardised(runs.timeline, [group], ax)

    def duration(self, data: Data, *, rng: Seed = 0, ax: Where = None) -> Figure:
        """The flow-duration curve: observed, of the mean trace, and of the ensemble."""
        return diagnostics.duration(Runs(self._fit, data, seed=seed_of(rng)), ax)

    def autocorrelation(self, data: Data, *, lags: int = 30, ax: Where = None) -> Figure:
        """The autocorrelation of the errors, in a free run and one step ahead."""
        return diagnostics.autocorrelation(Runs(self._fit, data), lags, ax)

    def reliability(self, data: Data, *, ax: Where = None) -> Figure:
        """How often observations fall below each predicted quantile."""
        return diagnostics.reliability(Runs(self._fit, data), ax)

    def events(self, data: Data, *, count: int = 4, ax: Where = None) -> Figure:
        """The free run through the largest events."""
        runs = Runs(self._fit, data)
        if (table := floods.events(runs, count)).empty:
            raise StatewiseError(f"{runs.output} has no peak above its mean and above zero, so there is no event.")
        return series.events(runs, table, ax)

    def annual_maxima(self, data: Data, *, rng: Seed = 0, ax: Where = None) -> Figure:
        """Each year's observed maximum against the ensemble's, by year and by return period."""
        runs = Runs(self._fit, data, seed=seed_of(rng))
        if (maxima := floods.annual_maxima(runs)) is None:
            raise StatewiseError("Annual maxima need dates, and two years of observations after the warm-up.")
        return diagnostics.annual_maxima(runs, maxima, ax)

    def parameters(
        self, regressors: Sequence[str] = (), *, truth: Mapping[str, Callable[..., Any]] | None = None, ax: Where = None
    ) -> Figure:
        """Parameters against their states, with uncertainty, blank where no data lie. By default, those that vary.

        `truth` gives, by regressor, a function of the state to draw beside a curve.
        """
        fit = self._part(ESDPFit)
        chosen = [_regressor(fit, name, range(4)) for name in _listed(regressors)]
        varying = [name for name, states in fit.structure.items() if states]
        return parameters.curves(fit, chosen or varying or list(fit.structure), truth or {}, ax)

    def surface(self, regressor: str | None = None, *, ax: Where = None) -> Figure:
        """A parameter of two states in perspective, and projected on each state."""
        fit = self._part(ESDPFit)
        return parameters.surface(fit, _regressor(fit, regressor, (2,)), ax)

    def drivers(self, data: Data, regressor: str | None = None, *, ax: Where = None) -> Figure:
        """A parameter through time beside each of its states, all standardised."""
        fit = self._part(ESDPFit)
        name, runs = _regressor(fit, regressor, (1, 2, 3)), Runs(fit, data)
        values, states = (runs.timeline.table(read(runs.tables)) for read in (fit.parameters, fit.states))
        groups = [{parameters.name_of(name): values[name], state: states[state]} for state in fit.structure[name]]
        return series.standardised(runs.timeline, groups, ax)

    def path(self, regressor: str | None = None, *, points: int = 50, ax: Where = None) -> Figure:
        """How the Kalman smoother orders a sample of states, and the neighbours of one of them."""
        fit = self._part(KalmanFit)
        return parameters.path(fit, _regressor(fit, regressor, (2, 3)), max(points, 3), ax)

    def mechanism(self, state: str | None = None, *, ax: Where = None) -> Figure:
        """Time constants, gains and shares of flow, each against the state that moves it most, or against `state`."""
        if not (tables := mechanism.curves(self._part(ESDPFit), state)):
            raise StatewiseError("No time constant or gain of this fit changes with a state. summary() gives them.")
        return parameters.readings(tables, ax)

    def delay(self, *, ax: Where = None) -> Figure:
        """Each input's delay against the state that drives it."""
        if not (tables := mechanism.delays(self._part(ESDPFit))):
            raise StatewiseError("No delay of this fit depends on a state. identify(varying_delay=True) looks for one.")
        return parameters.readings(tables, ax)

    def weights(self, data: Data, *, ax: Where = None) -> Figure:
        """Each expert's weight through time: as the gate predicts it and, if flow is observed, given that."""
        fit = self._mixture()
        return series.weights(Runs(fit, data), fit, slice(None), ax)

    def gates(self, data: Data, *, ax: Where = None) -> Figure:
        """Each expert's weight against each predictor."""
        fit = self._mixture()
        if not fit.design.predictors:
            raise StatewiseError("This fit's gate is constant, so its weights follow no predictor.")
        return experts.gates(*experts.gate_tables(fit, Runs(fit, data)), ax)

    def posterior(self, *, ax: Where = None) -> Figure:
        """Each parameter's posterior, over its 90% interval for persistent errors."""
        return experts.posterior(self._part(HMEFit), ax)

    def errors(self, data: Data, *, ax: Where = None) -> Figure:
        """The distribution of each expert's errors, and a normal quantile plot for the whole mixture."""
        fit = self._part(HMEFit)
        return experts.errors(pd.concat(fit.errors(Runs(fit, data).tables)), ax)

    def tree(self, *, ax: Where = None) -> Figure:
        """A diagram of the experts and their gates."""
        return diagrams.tree(self._part(HMEFit), ax)

    def stores(self, expert: str | None = None, *, ax: Where = None) -> Figure:
        """A diagram of one built-in expert's stores, with its parameters at their mode."""
        fit = self._part(HMEFit)
        pairs = zip(fit.experts, leaves(fit.design.tree), strict=True)
        kinds = {name: kind for name, kind in pairs if kind in diagrams.STORES}
        if (name := expert or next(iter(kinds), "")) not in kinds:
            raise StatewiseError(f"Only built-in experts have a diagram. In this fit: {', '.join(kinds) or 'none'}.")
        return diagrams.stores(name, kinds[name], fit.estimates()["mode"][name].to_dict(), ax)

    def members(self, *, ax: Where = None) -> Figure:
        """The weight of each member of a pool or an average."""
        if not isinstance(self._fit, Average):
            raise StatewiseError("This picture needs a pool or an average, and this fit is a single model.")
        return experts.bars(self._fit.weights, "weight", "Members", ax)

    def _part(self, family: type[Part]) -> Part:
        fits = list(self._fit.members.values()) if isinstance(self._fit, Average) else [self._fit]
        if not (found := [fit for fit in fits if isinstance(fit, family)]):
            raise StatewiseError(f"This picture needs {_FAMILIES[family]}, or a pool that holds one.")
        return max(found, key=lambda fit: len(getattr(fit, "experts", ())))

    def _mixture(self) -> HMEFit:
        if len((fit := self._part(HMEFit)).experts) < 2:
            raise StatewiseError("This fit has one expert, whose weight is always 1. Weights need two or more.")
        return fit


class CoupledPlots:
    """The methods of `Plots` for coupled outputs, with a row for each. `fit[output].plot` draws one alone."""

    def __init__(self, fits: Mapping[str, Fit]) -> None:
        self._fits = fits

    def __call__(self, data: Data, **options: Any) -> Figure:
        return self.hydrograph(data, **options)

    def __dir__(self) -> list[str]:
        return dir(Plots)

    def __getattr__(self, name: str) -> Callable[..., Figure]:
        method = getattr(Plots, name)

        def draw(*arguments: Any, ax: Where = None, **options: Any) -> Figure:
            figure, axes = panels(ax, len(self._fits), height=3.2)
            for panel, fit in zip(axes, self._fits.values(), strict=True):
                method(Plots(fit), *arguments, ax=panel, **options)
            return figure

        return draw


class SearchPlots:
    """Pictures of what `identify` found. Each method takes `ax`, and returns a matplotlib figure."""

    def __init__(self, identification: Identification) -> None:
        self._found = identification

    def __call__(self, *, ax: Where = None) -> Figure:
        """The same as `scores`."""
        return self.scores(ax=ax)

    def __repr__(self) -> str:
        return "<pictures: scores, ranking, states>"

    def scores(self, *, ax: Where = None) -> Figure:
        """The score of every structure that was tried, by delay."""
        return search.scores(self._found.table, ax)

    def ranking(self, count: int = 10, *, ax: Where = None) -> Figure:
        """The probabilities of the best structures."""
        return search.ranking(self._found.table.head(max(count, 1)), ax)

    def states(self, *, ax: Where = None) -> Figure:
        """For each state, the probability that it drives some parameter."""
        if self._found.state_probabilities.empty:
            raise StatewiseError("This search was offered no states. Pass some to identify as states=[...].")
        return experts.bars(self._found.state_probabilities, "probability of driving a parameter", "States", ax)


def time_varying(result: Any, ax: Where = None) -> Figure:
    """The parameters of `statewise.time_varying` through time, with 90% bands."""
    return series.varying(result.parameters, result.standard_errors, ax)


def _listed(names: Sequence[str]) -> list[str]:
    if not (isinstance(names, str | list | tuple) and all(isinstance(name, str) for name in names)):
        raise StatewiseError(f"Give a name or a list of names here, not a {type(names).__name__}.")
    return [names] if isinstance(names, str) else list(names)


def _regressor(fit: ESDPFit, name: str | None, counts: Sequence[int]) -> str:
    """The named regressor, or the first, among those whose parameter has one of these numbers of states."""
    suited = [regressor for regressor, states in fit.structure.items() if len(states) in counts]
    if not suited:
        raise StatewiseError(
            f"This picture needs a parameter with {' or '.join(map(str, counts))} states, and {fit.formula} has none."
        )
    if name is not None and name not in suited:
        raise StatewiseError(f"This picture cannot show {name!r}. Choose a regressor from {', '.join(suited)}.")
    return name or suited[0]
