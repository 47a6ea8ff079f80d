"""Figures and axes in the report's style, made without pyplot, so that no backend or rcParams is touched."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from statewise.compute import Array
from statewise.exceptions import StatewiseError

Where: TypeAlias = Axes | Sequence[Axes] | Array | None
"""The user's axes: one for each panel, or one that is divided among them. None makes a new figure."""

INK, GREY = "#1c2733", "#66727f"
BLUE, ORANGE, RAIN = "#1668b3", "#d9730d", "#5aa9b8"
COLOURS = (BLUE, ORANGE, "#2a9471", "#9a5bb5", "#c2415c", "#8a7a2e", GREY)
TEXT: dict[str, Any] = {"fontsize": 8.5, "color": INK, "parse_math": False, "usetex": False}
"""For any text that may hold a user's names, in which a dollar sign or an underscore is not mathematics."""

WIDTH = 9.0
_LEGEND: dict[str, Any] = {"loc": "upper left", "fontsize": 8, "facecolor": "white", "edgecolor": "none"}
_LEGEND |= {"handlelength": 1.4, "columnspacing": 1.2}


class Picture(Figure):
    """A figure that shows in a notebook even though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def png(figure: Figure, dpi: int) -> bytes:
    """The figure with a palette of 256 colours, which is quicker to write and a third of the size."""
    figure.set_dpi(dpi)
    canvas, file = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image = image.quantize(method=Image.Quantize.FASTOCTREE)
    image.putpalette([255 if level > 250 else level for level in image.getpalette() or ()])  # white had been dulled
    image.save(file, "png", compress_level=4)
    return file.getvalue()


def panels(
    ax: Where, count: int = 1, columns: int = 1, height: float = 2.7, width: float = WIDTH
) -> tuple[Figure, list[Any]]:
    """A figure and `count` axes. `height` is that of one row, in inches."""
    rows = math.ceil(count / columns)
    if ax is None:
        figure: Any = Picture((width, height * rows), layout="constrained", facecolor="white")
        grid = figure.add_gridspec(rows, columns)
    else:
        given = list(np.ravel(np.array(ax, dtype=object)))
        if not given or not all(isinstance(one, Axes) for one in given):
            raise StatewiseError(f"ax must be matplotlib axes, or a list of them, not {ax!r}.")
        figure = given[0].figure.figure
        if len(given) >= count:
            return figure, given[:count]
        if len(given) > 1 or given[0].get_subplotspec() is None:
            raise StatewiseError(f"This picture has {count} panels. Give that many axes, or one subplot to divide.")
        grid = given[0].get_subplotspec().subgridspec(rows, columns)
        given[0].set_axis_off()
    return figure, [_styled(figure.add_subplot(grid[divmod(i, columns)])) for i in range(count)]


def row_of(ax: Where, count: int, columns: int = 3, height: float = 2.5) -> tuple[Figure, list[Any]]:
    """Like panels, side by side in even rows, and no wider than they need be."""
    columns = min(count, 2 if count == 4 else columns)
    return panels(ax, count, columns, height + 0.4 * (columns < 3), min(WIDTH, 4.6 * columns))


def _styled(ax: Axes) -> Axes:
    ax.set_facecolor("white")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=8, colors=GREY, length=2.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.get_offset_text().set_fontsize(8)
    return ax


def label(ax: Axes, x: str = "", y: str = "", title: str = "", wrap: int = 44) -> None:
    """Name a panel and its axes."""
    if x:
        ax.set_xlabel(short(x, wrap), **TEXT)
    if y:
        ax.set_ylabel(short(y, min(wrap, 30)), **TEXT)
    if title:  # a fixed height spares matplotlib a costly search for it
        ax.set_title(short(title, wrap), loc="left", y=1, fontweight="bold", **TEXT)


def short(text: str, width: int) -> str:
    """Text on at most two lines."""
    return textwrap.fill(text, width, max_lines=2, placeholder=" …")


def legend(ax: Axes, entries: dict[str, Any], **options: Any) -> None:
    """A legend of names and their artists."""
    key = ax.legend(list(entries.values()), list(entries), **_LEGEND | options)
    key.set_in_layout(False)
    for text in key.get_texts():
        text.update(TEXT | {"fontsize": 8})


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def logarithmic(ax: Axes, which: str = "y") -> None:
    """A log scale with plain numbers. Call it once the data are drawn."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.yaxis if which == "y" else ax.xaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))


def time_axis(ax: Axes, times: Array, name: str) -> None:
    """Fit the horizontal axis to some times, which are dates or numbers."""
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator("UTC", minticks=3, maxticks=9))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC", usetex=False))
    if len(times) > 1:
        ax.set_xlim(times[0], times[-1])
    label(ax, x=name)
