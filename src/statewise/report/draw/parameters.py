"""Pictures of an ESDP model's parameters against the states that drive them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from statewise.compute import Array
from statewise.esdp.fit import ESDPFit
from statewise.esdp.kalman import KalmanFit
from statewise.esdp.kalman.path import path_through
from statewise.esdp.maps import ParameterMap
from statewise.report.canvas import BLUE, GREY, INK, ORANGE, TEXT, Where, label, legend, panels, row_of

_Z90 = 1.645
_NEAR = 0.07  # of a state's range: a place further than this from every fitted step is left blank
_MOST_DOTS = 4000


def name_of(regressor: str) -> str:
    return "baseline" if regressor == "1" else f"parameter of {regressor}"


def curve(panel: Axes, x: Array, values: Any, errors: Any, weight: float = 1.6) -> object:
    """A line, with the 90% band of its standard errors."""
    panel.fill_between(x, values - _Z90 * errors, values + _Z90 * errors, color=BLUE, alpha=0.2, linewidth=0)
    return panel.plot(x, values, color=BLUE, linewidth=weight)[0]


def curves(fit: ESDPFit, regressors: Sequence[str], truth: Mapping[str, Callable[..., Any]], ax: Where) -> Figure:
    """A panel for each parameter with one state or none, and more for one with several."""
    counts = [max(len(fit.structure[regressor]), 1) for regressor in regressors]
    figure, axes = row_of(ax, sum(counts), columns=2 if set(counts) == {2} or sorted(counts) == [1, 1, 2] else 3)
    # The widest first, so that the panels of one parameter share a row where they can.
    for count, regressor in sorted(zip(counts, regressors, strict=True), key=lambda pair: -pair[0]):
        own, axes = axes[:count], axes[count:]
        if count == 1:
            _one_state(own[0], fit, regressor, truth.get(regressor))
        else:
            (_pair if count == 2 else _slices)(own, fit.maps[regressor], regressor, fit.structure[regressor])
    return figure


def surface(fit: ESDPFit, regressor: str, ax: Where) -> Figure:
    """A parameter of two states in perspective, beside its projection on each."""
    parameter, states = fit.maps[regressor], fit.structure[regressor]
    figure, (first, *sides) = panels(ax, 3, 3, height=3.2)
    solid = first
    if first.name != "3d":
        first.set_axis_off()
        solid = first.inset_axes((0.02, -0.08, 0.98, 1.1), projection="3d")
        solid.set_in_layout(False)
    x, y, near = _grid(parameter, parameter.support[:2], 40)
    heights = np.where(near, parameter(x, y), np.nan)
    limits = {"vmin": np.nanmin(heights), "vmax": np.nanmax(heights)}
    solid.plot_surface(x, y, heights, cmap="viridis", linewidth=0, **limits)
    solid.tick_params(labelsize=7, pad=-2)
    solid.locator_params(nbins=4)
    solid.set_xlabel(states[0], labelpad=-4, **TEXT)
    solid.set_ylabel(states[1], labelpad=-4, **TEXT)
    label(first, title=name_of(regressor))
    for number, panel in enumerate(sides):
        own, other = parameter.support[number], parameter.support[1 - number]
        dots = panel.scatter(own, parameter(*parameter.support), c=other, s=5, cmap="cividis", linewidths=0)
        _colour_bar(panel, dots)
        label(panel, states[number], title=f"coloured by {states[1 - number]}", wrap=30)
    return figure


def path(fit: KalmanFit, regressor: str, points: int, ax: Where) -> Figure:
    """The order in which the smoother would visit a few of the fitted states, and one point's neighbours."""
    support = fit.maps[regressor].support
    sample = np.unique(support[:, np.linspace(0, support.shape[1] - 1, points).astype(int)], axis=1)
    walk = path_through(sample, equidistant=False, neighbours=fit.options.neighbours)
    unit = (sample - sample.min(axis=1, keepdims=True)) / np.ptp(sample, axis=1, keepdims=True).clip(1e-300)
    ordered = unit[:2, np.unique(walk.places, return_index=True)[1]]
    figure, (panel,) = panels(ax, height=4.4, width=4.8)
    panel.plot(*ordered, ".", color=GREY)
    for number, place in enumerate(ordered.T, 1):
        panel.annotate(str(number), place, xytext=(4, 2), textcoords="offset points", fontsize=6.5, color=GREY)
    chosen = 2 * ordered.shape[1] // 3
    entries = {f"point {chosen + 1}": panel.plot(*ordered[:, chosen], "o", color=INK)[0]}
    for name, links, marker, colour in (
        ("predecessors", walk.before, "^", BLUE),
        ("successors", walk.after, "v", ORANGE),
    ):
        near = links.points[chosen]
        (entries[name],) = panel.plot(*ordered[:, near[near >= 0]], marker, color=colour)
    first, second, *_ = fit.structure[regressor]
    label(panel, f"{first}, scaled", f"{second}, scaled", "Path through the states")
    legend(panel, entries)
    return figure


def readings(tables: Sequence[pd.DataFrame], ax: Where) -> Figure:
    """A panel for each table: its first column against its index."""
    figure, axes = row_of(ax, len(tables))
    for panel, table in zip(axes, tables, strict=True):
        name, state = table.columns[0], table.index.to_numpy()
        curve(panel, state, table[name], 0)
        if (undefined := table[name].isna()).sum() > 1:
            across = {"transform": panel.get_xaxis_transform(), "color": GREY, "alpha": 0.15, "linewidth": 0}
            legend(panel, {"undefined": panel.fill_between(state, 0, 1, where=undefined, **across)}, loc="best")
        label(panel, table.index.name, table.attrs["unit"].rpartition(", ")[2], name, wrap=34)
    return figure


def truth(table: pd.DataFrame, ax: Where = None) -> Figure:
    figure, (panel,) = panels(ax, height=3.0, width=6)
    entries = {
        "truth": panel.plot(table.index, table["truth"], "--", color=INK, linewidth=1.4)[0],
        "estimate": panel.plot(table.index, table["estimate"], "o-", color=BLUE, linewidth=1.4, markersize=3.5)[0],
        "90% band": panel.fill_between(table.index, table["lower"], table["upper"], color=BLUE, alpha=0.2, lw=0),
    }
    label(panel, str(table.index.name), title=str(table.columns.name), wrap=70)
    legend(panel, entries)
    return figure


def _one_state(panel: Axes, fit: ESDPFit, regressor: str, truth: Callable[..., Any] | None) -> None:
    parameter, states, entries = fit.maps[regressor], fit.structure[regressor], {}
    if states:
        x, near = _grid(parameter, parameter.support, 200)
        values, errors = np.where(near, parameter(x), np.nan), parameter.standard_error(x)
        rug = np.unique(parameter.support[0])
        panel.plot(rug, np.full(len(rug), 0.02), "|", transform=panel.get_xaxis_transform(), c=INK, alpha=0.2, ms=5)
    else:
        x = np.array([0.0, 1.0])
        values, errors = np.full(2, parameter()), parameter.standard_error()
        panel.set_xticks([])
    if isinstance(fit, KalmanFit) and states:
        raw = fit.raw(regressor).to_numpy()
        raw = raw[:: len(raw) // _MOST_DOTS + 1]
        (entries["raw estimates"],) = panel.plot(raw[:, 0], raw[:, 1], ".", color=ORANGE, markersize=2)
    if truth is not None:
        true = np.broadcast_to(truth(*[x][: len(states)]), x.shape)
        (entries["truth"],) = panel.plot(x, true, "--", color=INK, linewidth=1.1, zorder=3)
    line = curve(panel, x, values, errors)
    panel.margins(y=0.1)
    label(panel, states[0] if states else "constant", title=name_of(regressor), wrap=34)
    if entries:
        legend(panel, {"estimate": line} | entries, loc="best")


def _pair(axes: Sequence[Axes], parameter: ParameterMap, regressor: str, states: Sequence[str]) -> None:
    x, y, near = _grid(parameter, parameter.support, 70)
    _filled(axes[0], x, y, np.where(near, parameter(x, y), np.nan), "viridis")
    _filled(axes[1], x, y, np.where(near, parameter.standard_error(x, y), np.nan), "Oranges")
    label(axes[0], states[0], states[1], name_of(regressor), wrap=34)
    label(axes[1], states[0], states[1], "its standard error", wrap=34)
    axes[1].plot(*parameter.support, ".", color=INK, markersize=0.8, alpha=0.4)


def _slices(axes: Sequence[Axes], parameter: ParameterMap, regressor: str, states: Sequence[str]) -> None:
    """A surface at the median of each third of the last state's values, with contours of its standard error."""
    thirds = np.array_split(parameter.support[:, np.argsort(parameter.support[2])], 3, axis=1)
    values = parameter(*parameter.support)
    for panel, points in zip(axes, thirds, strict=True):
        (x, y, near), level = _grid(parameter, points[:2], 50), np.median(points[2])
        heights = np.where(near, parameter(x, y, level).clip(values.min(), values.max()), np.nan)
        _filled(panel, x, y, heights, "viridis", vmin=values.min(), vmax=values.max())
        errors = np.where(near, parameter.standard_error(x, y, level), np.nan)
        panel.contour(x, y, errors, 3, colors="white", linewidths=0.5).clabel(fmt="±%.2g", fontsize=6.5)
        label(panel, states[0], states[1], f"{regressor} at {states[2]} = {level:.3g}", wrap=34)


def _grid(parameter: ParameterMap, points: Array, size: int) -> tuple[Array, ...]:
    """A grid over the fitted range of the first states, and last which of its nodes have one of `points` nearby."""
    ends = np.array([axis.knots[[0, -1]] for axis in parameter.axes[: len(points)]])
    nodes = np.meshgrid(*(np.linspace(low, high, size) for low, high in ends))
    spans = np.ptp(ends, axis=1)
    distances = KDTree(points.T / spans).query(np.stack(nodes, axis=-1) / spans)[0]
    return *nodes, distances <= _NEAR


def _filled(panel: Axes, x: Array, y: Array, values: Array, colours: str, **limits: Any) -> None:
    _colour_bar(panel, panel.contourf(x, y, values, 12, cmap=colours, **limits))


def _colour_bar(panel: Any, drawn: Any) -> None:
    bar = panel.figure.colorbar(drawn, cax=panel.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=7.5, colors=GREY, length=2)
    bar.outline.set_visible(False)
