"""Pictures that compare a fit's predictions with what was observed."""

import calendar

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statewise.compute import Array
from statewise.report import floods
from statewise.report.canvas import BLUE, GREY, INK, ORANGE, Where, label, legend, logarithmic, panels
from statewise.report.runs import Runs

_MODES = {"free run": (0, BLUE), "one step ahead": (1, ORANGE)}


def duration(runs: Runs, ax: Where) -> Figure:
    judged, shares = runs.judged, (1 - np.cos(np.linspace(0, np.pi, 200))) / 2
    places = np.round((1 - shares) * (judged.sum() - 1)).astype(int)
    observed, mean, members = (
        np.sort(values[judged], axis=0)[places].clip(*runs.limits)
        for values in (runs.observed, runs.trace()["mean"].to_numpy(), runs.ensemble)
    )
    figure, (panel,) = panels(ax, height=3.4, width=4.6)
    lower, upper = np.quantile(members, [0.05, 0.95], axis=1)
    entries = {
        "observed": panel.plot(100 * shares, observed, color=INK, linewidth=1.4, zorder=3)[0],
        "mean trace": panel.plot(100 * shares, mean, color=BLUE, linewidth=1.2)[0],
        "ensemble, 90%": panel.fill_between(100 * shares, lower, upper, color=BLUE, alpha=0.2, linewidth=0),
    }
    flowing = observed[observed > 0]
    if observed.min() >= 0 and len(flowing) and flowing.max() > 20 * flowing.min():
        panel.set_ylim(max(flowing.min() / 2, flowing.max() / 1e4), 1.3 * max(flowing.max(), upper.max()))
        logarithmic(panel)
    panel.set_xlim(0, 100)
    title = "Flow-duration curve" if runs.output == "flow" else "Duration curve"
    label(panel, "% of the time exceeded", runs.label, title)
    legend(panel, entries, loc="upper right")
    return figure


def autocorrelation(runs: Runs, lags: int, ax: Where) -> Figure:
    count = int(runs.judged.sum())
    steps, entries = np.arange(1, max(min(lags, count // 3), 1) + 1), {}
    figure, (panel,) = panels(ax, height=3.4, width=4.6)
    for name, (horizon, colour) in _MODES.items():
        errors = np.where(runs.judged, runs.observed - runs.trace(horizon)["mean"], np.nan)
        values = floods.autocorrelation(errors, runs.timeline.record, steps)
        (entries[name],) = panel.plot(steps, values, "o-", color=colour, linewidth=1, markersize=2.5)
    entries["if independent"] = panel.axhspan(-1.96 / count**0.5, 1.96 / count**0.5, color=GREY, alpha=0.2, linewidth=0)
    panel.axhline(0, color=GREY, linewidth=0.6)
    panel.set(xlim=(0, steps[-1] + 0.5), ylim=(min(panel.get_ylim()[0], -0.2), 1.05))
    label(panel, "lag (steps)", "autocorrelation", "Residual autocorrelation")
    legend(panel, entries, loc="best")
    return figure


def reliability(runs: Runs, ax: Where) -> Figure:
    shares, entries = np.linspace(0.01, 0.99, 99), {}
    figure, (panel,) = panels(ax, height=3.4, width=4.6)
    for name, (horizon, colour) in _MODES.items():
        ranks = np.sort(runs.trace(horizon)["rank"].to_numpy()[runs.judged])
        below = np.searchsorted(ranks, shares, side="right") / len(ranks)
        (entries[name],) = panel.plot(100 * shares, 100 * below, color=colour, linewidth=1.4)
    (entries["perfect"],) = panel.plot([0, 100], [0, 100], "--", color=GREY, linewidth=0.8)
    panel.set(xlim=(0, 100), ylim=(0, 100))
    label(panel, "predicted quantile (%)", "observations below it (%)", "Reliability")
    legend(panel, entries, loc="best")
    return figure


def annual_maxima(runs: Runs, maxima: floods.Maxima, ax: Where) -> Figure:
    figure, (by_year, by_rank) = panels(ax, 2, 2, height=3.1)
    lower, median, upper = np.quantile(maxima.members, [0.05, 0.5, 0.95], axis=1)
    width = min(220 / len(maxima.years) * 0.6, 9)
    by_year.vlines(maxima.years, lower, upper, color=BLUE, alpha=0.25, linewidth=width)
    by_year.plot(maxima.years, median, "_", color=BLUE, markersize=width, markeredgewidth=1.5)
    by_year.plot(maxima.years, maxima.mean, "x", color=ORANGE, markersize=3.5)
    _observed(by_year, maxima.years, maxima.observed, maxima.judged)
    by_year.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    by_year.ticklabel_format(axis="x", useOffset=False)
    label(by_year, f"year from {calendar.month_name[maxima.month]}", runs.label, "Each year's maximum")

    count, order = len(maxima.years), np.argsort(maxima.observed)
    periods = (count + 0.12) / (np.arange(count, 0, -1) - 0.44)  # Gringorten's plotting positions
    lower, median, upper = np.quantile(np.sort(maxima.members, axis=0), [0.05, 0.5, 0.95], axis=1)
    entries = _observed(by_rank, periods, maxima.observed[order], maxima.judged[order])
    entries["ensemble, median"] = by_rank.plot(periods, median, color=BLUE, linewidth=1.3)[0]
    entries["ensemble, 90%"] = by_rank.fill_between(periods, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
    entries["mean trace"] = by_rank.plot(periods, np.sort(maxima.mean), "x--", color=ORANGE, lw=0.8, ms=3.5)[0]
    logarithmic(by_rank, "x")
    label(by_rank, "return period (years)", title="The same maxima, ranked")
    legend(by_rank, entries)
    return figure


def _observed(panel: Axes, places: Array, values: Array, judged: Array) -> dict[str, object]:
    kinds = {"observed": judged} if judged.all() else {"observed, held out": judged, "observed, fitted": ~judged}
    return {
        name: panel.plot(places[chosen], values[chosen], "o", color=INK, mfc=face, markersize=4, zorder=3)[0]
        for (name, chosen), face in zip(kinds.items(), (INK, "white"), strict=False)
    }
