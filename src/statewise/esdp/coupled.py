"""Several outputs that drive each other, and are simulated together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import pandas as pd

from statewise import storage
from statewise.esdp.fit import ESDPFit
from statewise.esdp.ranking import Identification
from statewise.evaluation import Data, Fit, Seed, Summary, seed_of
from statewise.evaluation.restart import RunState, check_state
from statewise.storage import Tree


@dataclass(frozen=True, repr=False, eq=False)
class Coupled(Mapping[str, ESDPFit]):
    """One fit for each output, every one of which runs the whole system.

    Its methods take the options of any fit's, and their results have the output as a first level of columns.
    """

    kind: ClassVar[str] = "coupled"

    fits: tuple[ESDPFit, ...]

    @classmethod
    def of(cls, separate: Sequence[ESDPFit]) -> Self:
        """Join fits that were each estimated with the other outputs as observed."""
        fill = {name: values for fit in separate for name, values in fit.signature.fill.items()}
        equations, linear = tuple(fit.equations[0] for fit in separate), tuple(fit.linear[0] for fit in separate)
        warmup, lag = (max(getattr(fit.signature, name) for fit in separate) for name in ("warmup", "longest_lag"))
        shared: dict[str, Any] = {"inputs": tuple(fill), "fill": fill, "warmup": warmup, "longest_lag": lag}
        signatures = [replace(fit.signature, **shared) for fit in separate]
        return cls(
            tuple(ESDPFit(one, equations, linear, fit.in_sample) for one, fit in zip(signatures, separate, strict=True))
        )

    def __getitem__(self, output: str) -> ESDPFit:
        return {fit.signature.output: fit for fit in self.fits}[output]

    def __iter__(self) -> Iterator[str]:
        return (fit.signature.output for fit in self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def structure(self) -> dict[str, dict[str, tuple[str, ...]]]:
        return {output: fit.structure for output, fit in self.items()}

    def simulate(self, data: Data, **options: Any) -> Any:
        return self._together(lambda fit: fit.simulate(data, **options))

    def ensemble(self, data: Data, *, rng: Seed = None, **options: Any) -> Any:
        """Member k of each output comes from the same run."""
        seed = seed_of(rng)
        return self._together(lambda fit: fit.ensemble(data, rng=seed, **options))

    def forecast(self, data: Data, **options: Any) -> Any:
        return self._together(lambda fit: fit.forecast(data, **options))

    def start(self, *, rng: Seed = None, **options: Any) -> RunState:
        """The state of the whole system before a record begins."""
        seed = seed_of(rng)
        states = [fit.start(rng=seed, **options) for fit in self.fits]
        return replace(states[0], model=self._fingerprint, memory={"outputs": [state.memory for state in states]})

    def advance(self, state: RunState, forcing: pd.DataFrame) -> tuple[pd.DataFrame, RunState]:
        return self._carry_on(ESDPFit.advance, state, forcing)

    def update(self, state: RunState, data: pd.DataFrame) -> tuple[pd.DataFrame, RunState]:
        return self._carry_on(ESDPFit.update, state, data)

    def parameters(self, data: Data) -> Any:
        return self._together(lambda fit: fit.parameters(data))

    def validate(self, data: Data, **options: Any) -> pd.DataFrame:
        return pd.concat({output: fit.validate(data, **options) for output, fit in self.items()})

    def summary(self) -> Summary:
        tables = {f"Parameters of {output}": fit.summary().tables["Parameters"] for output, fit in self.items()}
        return Summary("Coupled ESDP model", {output: fit.formula for output, fit in self.items()}, tables)

    def save(self, path: str | PathLike[str]) -> None:
        # Every fit holds all the equations, so each is stored with its own alone.
        own = [replace(fit, equations=(fit.equation,), linear=(fit.linear[n],)) for n, fit in enumerate(self.fits)]
        storage.save(path, {"kind": self.kind, "fits": own})

    @classmethod
    def from_tree(cls, tree: Tree, revive: Callable[[Tree], Fit], experts: Sequence[Any]) -> Self:
        return cls.of([storage.restore(ESDPFit, fit) for fit in tree["fits"]])

    @property
    def plot(self) -> Any:
        """Pictures of every output, as matplotlib figures."""
        from statewise.report.plots import CoupledPlots

        return CoupledPlots(self)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def _fingerprint(self) -> str:
        return storage.fingerprint({"fits": [fit._fingerprint for fit in self.fits]})

    def _carry_on(self, run: Callable[..., Any], state: RunState, frame: pd.DataFrame) -> tuple[pd.DataFrame, RunState]:
        check_state(state, self._fingerprint)
        own = zip(self.fits, state.memory["outputs"], strict=True)
        runs = [run(fit, replace(state, model=fit._fingerprint, memory=memory), frame) for fit, memory in own]
        results, states = zip(*runs, strict=True)
        state = replace(states[0], model=state.model, memory={"outputs": [one.memory for one in states]})
        return pd.concat(results, axis=1, keys=list(self)), state

    def _together(self, job: Callable[[ESDPFit], Any]) -> Any:
        results = [job(fit) for fit in self.fits]
        if isinstance(results[0], pd.DataFrame):
            return pd.concat(results, axis=1, keys=list(self))
        return [pd.concat(record, axis=1, keys=list(self)) for record in zip(*results, strict=True)]


@dataclass(frozen=True, repr=False)
class CoupledIdentification:
    """What `identify` found for several outputs. `found[output]` is the search for one of them."""

    best: Coupled
    searches: Mapping[str, Identification]

    @classmethod
    def of(cls, searches: Mapping[str, Identification]) -> Self:
        """Join the winners. Each search's own then runs the whole system too."""
        best = Coupled.of([found.best for found in searches.values()])
        return cls(best, {output: replace(found, best=best[output]) for output, found in searches.items()})

    def __getitem__(self, output: str) -> Identification:
        return self.searches[output]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.searches.values()))
