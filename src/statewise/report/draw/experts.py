"""Pictures of a mixture of experts, and of a pool of models."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure
from scipy.special import ndtri

from statewise.compute import Array
from statewise.exceptions import StatewiseError
from statewise.hme import HMEFit
from statewise.report.canvas import BLUE, GREY, INK, TEXT, Where, colour, label, legend, panels, row_of, short
from statewise.report.runs import Runs

_CLASSES = 15
_MOST_DOTS = 2500


def by_class(predictor: pd.Series, weights: pd.DataFrame, classes: int = _CLASSES) -> pd.DataFrame:
    """Mean weights in classes of a predictor that hold about as many steps each, against its mean in each."""
    values = predictor[np.isfinite(predictor)]
    groups = np.ceil(classes * values.rank(method="max", pct=True))
    return weights.groupby(groups).mean().set_axis(values.groupby(groups).mean().to_numpy())


def gate_tables(fit: HMEFit, runs: Runs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The gates' predictors and the experts' weights, at each step after the warm-up."""
    predictors, weights = (
        pd.concat([table.iloc[min(fit.signature.warmup, len(table) // 2) :] for table in read(runs.tables)])
        for read in (fit.predictors, fit.weights)
    )
    return predictors[list(fit.design.predictors)].reset_index(drop=True), weights.reset_index(drop=True)


def gates(predictors: pd.DataFrame, weights: pd.DataFrame, ax: Where) -> Figure:
    figure, axes = row_of(ax, predictors.shape[1], height=2.1)
    dots = slice(None, None, len(weights) // _MOST_DOTS + 1)
    for panel, (name, values) in zip(axes, predictors.items(), strict=True):
        means, entries = by_class(values, weights), {}
        for number, expert in enumerate(weights):
            panel.plot(values[dots], weights[expert][dots], ".", color=colour(number), markersize=1.5, alpha=0.15)
            (entries[expert],) = panel.plot(means.index, means[expert], color=colour(number), linewidth=1.8, zorder=3)
        panel.set(ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
        label(panel, name, "weight" * (panel is axes[0]), wrap=34)
    legend(axes[0], entries, loc="best")
    return figure


def posterior(fit: HMEFit, ax: Where) -> Figure:
    if fit.sampled is None:
        raise StatewiseError("This fit stopped at the mode, so it has no posterior. Fit it with sample=True.")
    table = fit.estimates()
    draws = fit.layout.values(fit.sampled.points.reshape(-1, len(table)))
    own = sum(part == fit.experts[0] and "gate[" not in name for part, name in table.index)
    columns = own if 4 <= own <= 6 else 5  # a row for each expert, where that fits
    figure, axes = panels(ax, len(table), columns, height=1.2)
    for number, panel in enumerate(axes):
        (part, name), row = table.index[number], table.iloc[number]
        shade = colour(fit.experts.index(part)) if part in fit.experts and "gate[" not in name else GREY
        heights, edges = np.histogram(draws[:, number], 30, tuple(np.quantile(draws[:, number], [0.002, 0.998])))
        panel.stairs(heights / heights.max(), edges, fill=True, color=shade, alpha=0.55, linewidth=0)
        panel.plot([row["lower"], row["upper"]], [-0.1, -0.1], color=INK, linewidth=1.5)
        panel.plot(row["mean"], -0.1, "o", color=INK, markersize=3.5)
        panel.set_ylim(-0.22, 1.05)
        panel.yaxis.set_visible(False)
        panel.spines["left"].set_visible(False)
        panel.xaxis.set_major_locator(ticker.MaxNLocator(3))
        panel.set_title(
            short(name if "gate[" in name and len(fit.experts) == 2 else f"{part} {name}", 24),
            y=1,
            **TEXT | {"fontsize": 8},
        )
    return figure


def errors(table: pd.DataFrame, ax: Where) -> Figure:
    """The errors of each expert over the steps that it most likely gave, and then the whole mixture's."""
    table = table.dropna(subset="score")
    groups = {name: part["standardised"] for name, part in table.groupby("expert", observed=True)}
    figure, axes = row_of(ax, len(groups) + 1, height=2.3)
    edges = np.linspace(-4, 4, 41)
    for panel, (name, values) in zip(axes, groups.items(), strict=False):
        heights = np.histogram(values.clip(-4, 4), edges, density=True)[0]
        shade = colour(list(table["expert"].cat.categories).index(name))
        panel.stairs(heights, edges, fill=True, color=shade, alpha=0.55, linewidth=0)
        panel.plot(edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), "--", color=INK, linewidth=1)
        panel.set_yticks([])
        label(panel, "error over its sigma", title=f"{name}: {len(values) / len(table):.0%} of steps")
    scores: Array = np.sort(table["score"].to_numpy())
    axes[-1].plot(ndtri((np.arange(len(scores)) + 0.5) / len(scores)), scores, ".", color=INK, markersize=2)
    axes[-1].axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=0.8)
    label(axes[-1], "normal quantile", "score of the observed flow", "Whole mixture")
    return figure


def bars(values: pd.Series, name: str, title: str, ax: Where) -> Figure:
    """Shares from 0 to 1, with the first at the top."""
    figure, (panel,) = panels(ax, height=0.9 + 0.24 * len(values), width=4.6)
    drawn = panel.barh(np.arange(len(values)), values, color=BLUE, height=0.65)
    panel.bar_label(drawn, fmt="%.2f", padding=3, fontsize=8, color=GREY)
    panel.set_yticks(np.arange(len(values)), [short(str(key), 30) for key in values.index], **TEXT)
    panel.set(xlim=(0, 1.12), ylim=(len(values) - 0.4, -0.6), xticks=[0, 0.5, 1])
    label(panel, name, title=title)
    return figure
