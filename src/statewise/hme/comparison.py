"""The paper's Table 1 for any record: mixtures against each other and against a single expert."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statewise.compute import Progress
from statewise.evaluation import Data, Length, Seed, Summary, frames_of, seed_of, step_in, steps_in
from statewise.exceptions import StatewiseError, StatewiseWarning
from statewise.hme.design import describe, leaves
from statewise.hme.fit import HMEFit
from statewise.hme.inference import names_of
from statewise.hme.model import HME
from statewise.records import regular

PAPER_PREDICTORS = ("base_storage", 'log1p(sum(rain, "7D"))')
PAPER_GATES = ("linear", "polynomial", "spline")
_FORMATS = {"bic": "{:,.1f}", "log_evidence": "{:,.1f}", "weight": "{:.3f}", "crps": "{:.4g}", "nse": "{:.3f}"}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Models fitted to the same steps of one record, with the lowest BIC first."""

    table: pd.DataFrame
    """A row per model. `weight` is equation 1, and `crps` and `nse` score a free run over the held-out steps."""
    fits: dict[str, HMEFit]
    held_out: int
    """How many observed steps were held out."""
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> HMEFit:
        """The fit with the lowest BIC."""
        return self.fits[self.table.index[0]]

    def summary(self) -> Summary:
        """The table without the columns that its row names repeat."""
        shown = self.table.drop(columns=["experts", "gate", "predictors"]).dropna(axis=1, how="all")
        shown = shown.assign(**{name: shown[name].map(form.format) for name, form in _FORMATS.items() if name in shown})
        facts = {"lowest BIC": self.table.index[0], "fitted steps": f"{self.best.observations:,}"}
        if self.held_out:
            facts |= {"lowest CRPS": self.table["crps"].idxmin(), "held-out steps": f"{self.held_out:,}"}
        return Summary("Comparison of mixtures", facts, {"models": shown.rename_axis(None)}, self.notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def compare(
    data: Data,
    models: Mapping[str, HME] | Sequence[HME] | None = None,
    *,
    experts: Any = "awbm",
    predictors: Sequence[str | Sequence[str]] = PAPER_PREDICTORS,
    gates: Sequence[str] = PAPER_GATES,
    errors: str = "gaussian",
    test: float | Length | None = 0.25,
    warmup: Length | None = None,
    rng: Seed = None,
    min_ess: int = 400,
    sample: bool = True,
    progress: Progress | None = None,
) -> Comparison:
    """Fit several mixtures, and rank them by BIC, with their evidence and their skill on held-out steps.

    The rows are each expert alone, a constant gate, and every predictor under every gate. The best of those gates is
    then tried with one more expert, with twice as many, and in a tree of two levels.

    Parameters
    ----------
    models
        Specifications to compare in place of those rows, as a list or by name.
    experts
        One kind of expert, of which the mixtures have two, or a list of experts.
    predictors
        Each is a predictor, or a list of predictors for one gate.
    test
        The end of each record that is held out: a share, or a length such as 500 or "730D". 0 holds out nothing.
    sample
        False stops each fit at its mode, which gives BIC but no evidence.
    """
    base = _listed(experts) if isinstance(experts, list | tuple) else [experts] * 2
    if models is None:
        singles = [HME([expert], errors=errors) for expert in dict.fromkeys(leaves(base))]
        gated = [HME(base, gate=g, predictors=p, errors=errors) for p in _listed(predictors) for g in _listed(gates)]
        named = _named([*singles, HME(base, gate="constant", errors=errors), *gated])
    else:
        named = _named(models)
    fitted, scored, warmup = _split(data, list(named.values()), test, warmup)
    if len({model.errors for model in named.values()}) > 1 and any((frame["flow"] <= 0).any() for frame in fitted):
        raise StatewiseError(
            "The record has zero flows, to which Box-Cox errors give a probability and Gaussian errors a density, "
            "so BIC cannot compare the two. Give every model the same errors."
        )
    seed, fits = seed_of(rng), dict[str, HMEFit]()

    def fit_each(specifications: Mapping[str, HME]) -> None:
        for name, model in specifications.items():
            if progress:
                progress(f"fitting {name}")
            fits[name] = model.fit(fitted, rng=seed, min_ess=min_ess, warmup=warmup, sample=sample)

    with warnings.catch_warnings():
        # Gaps have been warned of, and the table says which fits did not converge.
        warnings.simplefilter("ignore", StatewiseWarning)
        fit_each(named)
        if models is None:
            leader = min((name for name in named if len(fits[name].experts) > 1), key=lambda name: fits[name].bic)
            larger = ([*base, leaves(base)[0]], base * 2, [base, base])
            fit_each(_named([replace(named[leader], experts=tree) for tree in larger]))
    return _tabulate(fits, scored)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _named(models: Mapping[str, HME] | Sequence[HME]) -> dict[str, HME]:
    given = list(models.values()) if isinstance(models, Mapping) else _listed(models)
    if not given or not all(isinstance(model, HME) for model in given):
        raise StatewiseError("models must be a list or a dict of specifications, such as HME(['awbm', 'awbm']).")
    if isinstance(models, Mapping):
        return dict(models)
    given = list(dict.fromkeys(given))
    names = [_name(model) for model in given]
    return {
        f"{name} ({i + 1})" if names.count(name) > 1 else name: model
        for i, (name, model) in enumerate(zip(names, given, strict=True))
    }


def _name(model: HME) -> str:
    experts = describe(names_of(model.experts))
    if len(leaves(model.experts)) == 1:
        return experts
    return f"{experts}, {model.gate} in {', '.join(model.predictors)}" if model.predictors else f"{experts}, constant"


def _split(
    data: Data, models: Sequence[HME], test: float | Length | None, warmup: Length | None
) -> tuple[list[pd.DataFrame], list[pd.DataFrame], int]:
    """The records to fit, the records to score, and the warm-up.

    A step that one model must leave out is blanked for all, or their likelihoods could not be compared.
    """
    frames, step = [regular(frame) for frame in frames_of(data)], step_in(data)
    if isinstance(test, float) and 0 <= test < 1:
        ends = [len(frame) - round(test * len(frame)) for frame in frames]
    else:
        ends = [len(frame) - steps_in(test or 0, step, "test, unless it is a share below 1,") for frame in frames]  # type: ignore[arg-type]
    if min(ends) < 1:
        raise StatewiseError(f"test={test!r} leaves nothing of a record to fit. Hold out less.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StatewiseWarning)
        heads = [frame.iloc[:end] for frame, end in zip(frames, ends, strict=True)]
        warmup = models[0].training(heads, warmup).signature.warmup
    targets = zip(*(model.training(frames, warmup).targets for model in models), strict=True)
    flows = [np.where(np.isnan(each).any(axis=0), np.nan, each[0]) for each in targets]
    fitted, scored = [], []
    for frame, flow, end in zip(frames, flows, ends, strict=True):
        # Predictors that read the flow are given a simulated one, so blanking it hides nothing from them.
        fitted.append(frame.assign(flow=flow).iloc[:end])
        scored.append(frame.assign(flow=np.where(np.arange(len(flow)) < end, np.nan, flow)))
    if test and not any(frame["flow"].notna().any() for frame in scored):
        raise StatewiseError("No flow was observed in the held-out steps. Hold out more, or pass test=0.")
    return fitted, scored, warmup


def _tabulate(fits: dict[str, HMEFit], scored: list[pd.DataFrame]) -> Comparison:
    held_out, rows, notes = sum(int(frame["flow"].count()) for frame in scored), {}, []
    for name, fit in fits.items():
        design, skill = fit.design, fit.validate(scored).loc["free run"] if held_out else {}
        rows[name] = {
            "experts": describe(design.tree),
            "gate": "" if len(fit.experts) == 1 else design.gate if design.predictors else "constant",
            "predictors": ", ".join(design.predictors),
            "parameters": len(fit.mode),
            "bic": fit.bic,
            "log_evidence": fit.log_evidence if fit.sampled else np.nan,
            "weight": np.nan,
            "crps": skill.get("crps", np.nan),
            "nse": skill.get("nse", np.nan),
            "converged": fit.converged if fit.sampled else np.nan,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model").sort_values("bic", kind="stable")
    odds = np.exp(table["log_evidence"] - table["log_evidence"].max())
    table["weight"] = odds / odds.sum()
    if table["converged"].eq(False).any():
        notes.append("Where the chains did not converge, distrust the evidence.")
    return Comparison(table, {name: fits[name] for name in table.index}, held_out, tuple(notes))
