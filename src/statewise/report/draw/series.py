"""Pictures of series through time."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from statewise.compute import Array
from statewise.evaluation import Data, frames_of
from statewise.hme import HMEFit
from statewise.report.canvas import BLUE, GREY, INK, RAIN, Where, colour, label, legend, panels, time_axis
from statewise.report.draw.parameters import curve, name_of
from statewise.report.runs import Runs
from statewise.report.timeline import Timeline


def hydrograph(runs: Runs, horizon: int, level: float, noise: bool, ax: Where) -> Figure:
    trace, times = runs.trace(horizon, level, noise), runs.timeline.times
    figure, (panel,) = panels(ax, height=3.6)
    band, mean, observed = _run(panel, times, runs.observed, trace.clip(*runs.limits))
    entries = {"observed": observed} if np.isfinite(runs.observed).any() else {}
    entries[f"{runs.timeline.length(horizon)} ahead" if horizon else "free run"] = mean
    entries[f"{level:.0%} band" + ", parameters only" * (not noise)] = band
    if runs.driver == "rain":
        rain, above = runs.column("rain"), panel.twinx()
        entries["rain"] = above.fill_between(times, rain, step="mid", color=RAIN, linewidth=0.4)
        wettest = np.nan_to_num(rain).max() or 1
        above.set(yticks=MaxNLocator(2).tick_values(0, wettest), ylim=(4 * wettest, 0))
        above.tick_params(labelsize=8, colors=GREY, length=2.5)
        above.spines[:].set_visible(False)
        label(above, y=runs.units.label("rain"))
        low, high = panel.get_ylim()
        panel.set_ylim(low, high + (high - low) / 4)
    time_axis(panel, times, runs.timeline.name)
    label(panel, y=runs.label, title="Forecast" if horizon else "Simulation")
    legend(panel, entries, ncols=4, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure


def events(runs: Runs, table: pd.DataFrame, ax: Where) -> Figure:
    figure, axes = panels(ax, len(table), min(len(table), 4), height=2.2)
    for number, (panel, (first, at, last)) in enumerate(zip(axes, table[["first", "at", "last"]].values, strict=True)):
        steps = np.arange(max(2 * first - at, 0), min(2 * last - at + 1, len(runs.observed)))
        steps = steps[runs.timeline.record[steps] == runs.timeline.record[at]]
        size, unit = _clock(runs.timeline, len(steps))
        _run(panel, (steps - at) * size, runs.observed[steps], runs.trace().iloc[steps].clip(*runs.limits), weight=1.4)
        label(panel, f"{unit} from the peak", runs.label * (number % 4 == 0), runs.timeline.when(at))
        panel.margins(x=0)
    return figure


def record(runs: Runs, names: Sequence[str], ax: Where) -> Figure:
    columns = [runs.column(name) for name in names]
    figure, axes = panels(ax, len(names), height=1.5)
    for panel, name, values in zip(axes, names, columns, strict=True):
        panel.plot(runs.timeline.times, values, color=INK if name == runs.output else BLUE, linewidth=0.7)
        time_axis(panel, runs.timeline.times, runs.timeline.name * (panel is axes[-1]))
        label(panel, y=runs.units.label(name), wrap=18)
    return figure


def standardised(timeline: Timeline, groups: Sequence[Mapping[str, Array]], ax: Where) -> Figure:
    """A panel for each group, with its series on one scale."""
    figure, axes = panels(ax, len(groups), height=2.3)
    for panel, group in zip(axes, groups, strict=True):
        entries = {}
        for number, (name, values) in enumerate(group.items()):
            scores = (values - np.nanmean(values)) / (np.nanstd(values) or 1)
            (entries[name],) = panel.plot(timeline.times, scores, color=colour(number), linewidth=0.8)
        time_axis(panel, timeline.times, timeline.name)
        label(panel, y="standardised")
        legend(panel, entries, ncols=4)
    return figure


def varying(parameters: Data, errors: Data, ax: Where) -> Figure:
    timeline = Timeline.of(frames_of(parameters))
    values, spreads = (timeline.table(frames_of(tables)) for tables in (parameters, errors))
    figure, axes = panels(ax, values.shape[1], height=1.9)
    for panel, name in zip(axes, values, strict=True):
        curve(panel, timeline.times, values[name], spreads[name], weight=1)
        time_axis(panel, timeline.times, timeline.name * (panel is axes[-1]))
        label(panel, title=name_of(name))
    return figure


def weights(runs: Runs, fit: HMEFit, shown: slice, ax: Where) -> Figure:
    times, titles = runs.timeline.times[shown], ["Weight that the gate predicts", "Weight given the observed flow"]
    tables = {
        title: runs.timeline.table(fit.weights(runs.tables, observed=bool(given)))
        for given, title in enumerate(titles[: 1 + runs.seen])
    }
    figure, axes = panels(ax, 2 * len(tables) - 1, height=1.45 if runs.seen else 2.4)
    for panel, (title, table) in zip(axes[-len(tables) :], tables.items(), strict=True):
        colours = [colour(number) for number in range(table.shape[1])]
        layers = panel.stackplot(times, table.to_numpy()[shown].T, colors=colours, alpha=0.75, linewidth=0)
        panel.set(ylim=(0, 1), yticks=[0, 0.5, 1])
        label(panel, title=title)
        entries = dict(zip(table.columns, layers, strict=True))
        legend(panel, entries, ncols=6, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    if runs.seen:
        axes[0].plot(times, runs.observed[shown], color=INK, linewidth=0.7)
        label(axes[0], title=f"Observed {runs.label}")
    for panel in axes:
        time_axis(panel, times, runs.timeline.name * (panel is axes[-1]))
    return figure


def _run(panel: Axes, times: Array, observed: Array, trace: pd.DataFrame, weight: float = 0.8) -> tuple[object, ...]:
    band = panel.fill_between(times, trace["lower"], trace["upper"], color=BLUE, alpha=0.2, linewidth=0)
    seen = panel.plot(times, observed, color=INK, linewidth=weight)[0]
    return band, panel.plot(times, trace["mean"], color=BLUE, linewidth=weight)[0], seen


def _clock(timeline: Timeline, steps: int) -> tuple[float, str]:
    """The size of a step, in a unit that suits a stretch of this length."""
    if timeline.step is None:
        return 1, "steps"
    units = ("days", "hours", "minutes", "seconds")
    unit = next((unit for unit in units if steps * timeline.step > pd.Timedelta(3, unit)), "seconds")
    return timeline.step / pd.Timedelta(1, unit), unit
