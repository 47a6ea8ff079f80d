"""Boxes and arrows: the tree of a mixture of experts, and the stores of one expert."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statewise.hme import HMEFit
from statewise.report.canvas import GREY, TEXT, Where, colour, label, panels, short

_Box = tuple[float, float, str]
_SOURCE = (0, 1, "rain and\nevaporation")
STORES: dict[str, tuple[list[_Box], list[tuple[int, int, str]]]] = {
    "awbm": (
        [_SOURCE, (1, 1, "surface store\nS = {S} mm"), (2, 0, "base store\nK = {K}"), (3, 1, "flow")],
        [(0, 1, ""), (1, 3, "overflow × (1 − BFI)"), (1, 2, "BFI = {BFI}"), (2, 3, "baseflow")],
    ),
    "full_awbm": (
        [
            _SOURCE,
            (0.85, 1, "surface stores of\n{C1}, {C2}, {C3} mm\nA1 = {A1}, A2 = {A2}"),
            *[(2.2, 0, "base store\nKb = {Kb}"), (2.2, 2, "routing store\nKs = {Ks}"), (3, 1, "flow")],
        ],
        [(0, 1, ""), (1, 2, "BFI = {BFI}"), (1, 3, "1 − BFI"), (2, 4, "baseflow"), (3, 4, "quickflow")],
    ),
    "gr4j": (
        [
            *[_SOURCE, (0.9, 1, "soil store\nx1 = {x1} mm"), (1.8, 1, "unit hydrographs\nx4 = {x4} days")],
            *[(2.7, 0, "routing store\nx3 = {x3} mm"), (3.6, 1, "flow"), (1.3, 0, "groundwater")],
        ],
        [(0, 1, ""), (1, 2, ""), (2, 3, "90%"), (2, 4, "10%"), (3, 4, ""), (5, 3, "x2 = {x2}")],
    ),
}
"""For each built-in expert, its boxes, and its arrows from one box to another."""


def stores(name: str, kind: str, parameters: Mapping[str, float], ax: Where) -> Figure:
    values = {key: f"{value:.3g}" if abs(value) < 1000 else f"{value:.0f}" for key, value in parameters.items()}
    figure, (panel,) = panels(ax, height=2.6, width=7.5)
    boxes, arrows = STORES[kind]
    drawn = [_box(panel, x, y, text.format(**values), colour(0)) for x, y, text in boxes]
    for start, end, text in arrows:
        _arrow(panel, drawn[start], drawn[end], text.format(**values))
    _frame(panel, name)
    return figure


def tree(fit: HMEFit, ax: Where) -> Figure:
    figure, (panel,) = panels(ax, height=3, width=min(2.5 + 1.5 * len(fit.experts), 9))
    numbers: Iterator[int] = iter(range(len(fit.experts)))

    def branch(node: Any, depth: int) -> Any:
        if isinstance(node, str):
            number = next(numbers)
            return _box(panel, number, -depth, fit.experts[number], colour(number))
        children = [branch(child, depth + 1) for child in node]
        middle = sum(child.get_position()[0] for child in children) / len(children)
        box = _box(panel, middle, -depth, f"{fit.design.gate} gate" if len(node) > 1 else "flow", GREY)
        for child in children:
            _arrow(panel, child, box, "")
        return box

    root = branch(fit.design.tree, 0)
    if len(fit.experts) > 1:
        _arrow(panel, root, _box(panel, root.get_position()[0], 1, "flow", GREY), "")
    if fit.design.predictors:
        _arrow(
            panel, _box(panel, -0.7, 0.6, "\n".join(short(name, 24) for name in fit.design.predictors), GREY), root, ""
        )
    _frame(panel, "Mixture of experts")
    return figure


def _box(panel: Axes, x: float, y: float, text: str, edge: str) -> Any:
    panel.update_datalim([(x - 0.45, y - 0.45), (x + 0.45, y + 0.45)])
    outline = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": edge}
    return panel.text(x, y, text, ha="center", va="center", bbox=outline, zorder=2, **TEXT)


def _arrow(panel: Axes, start: Any, end: Any, text: str) -> None:
    (x0, y0), (x1, y1) = start.get_position(), end.get_position()
    style = {"arrowstyle": "-|>", "color": GREY, "patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    panel.annotate("", (x1, y1), (x0, y0), arrowprops=style, zorder=3)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    panel.text((x0 + x1) / 2, (y0 + y1) / 2, text, ha="center", va="center", bbox=backing, zorder=4, **TEXT)


def _frame(panel: Axes, title: str) -> None:
    panel.autoscale_view()
    panel.set_axis_off()
    label(panel, title=title)
