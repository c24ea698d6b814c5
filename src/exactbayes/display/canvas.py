"""Axes, colours and the marks that several plots share. Matplotlib loads only when something is drawn."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display.numbers import from_log
from exactbayes.display.view import Plot, view_of
from exactbayes.errors import Error
from exactbayes.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from exactbayes.laws import Region

# The Okabe-Ito palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00")
BLUE, ORANGE = COLOURS[:2]
GREY = "#6b6b6b"
_SIZE, _PANEL = (7.0, 4.2), (2.1, 1.8)
# The smaller the figure, the larger its words once it is fitted to a phone.
PAGE_SIZE = (5.6, 3.6)
_TITLE_LETTERS_AN_INCH = 9
_LEGEND_LETTERS_AN_INCH = 16
# The room that a legend's line, and the gap after its label, take up.
_HANDLE_LETTERS = 9
_MOST_LEGEND_ROWS = 4
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


@dataclass
class Panels:
    """Several plots on a grid, row by row. None leaves a gap. They divide the room of the axes that they are given."""

    plots: Sequence[Plot | None]
    columns: int
    note: str = ""

    @classmethod
    def of(cls, plots: Sequence[Plot], note: str = "") -> Plot:
        return plots[0] if len(plots) == 1 else cls(plots, 2 if len(plots) in (2, 4) else 3, note)

    @property
    def rows(self) -> int:
        return -(-len(self.plots) // self.columns)

    def __call__(self, ax: Axes) -> Axes:
        figure, room, box = ax.figure, ax.get_subplotspec(), ax.get_position()
        edges: dict[str, Any] = {"left": box.x0, "right": box.x1, "bottom": box.y0, "top": box.y1}
        grid = (
            room.subgridspec(self.rows, self.columns)
            if room
            else figure.add_gridspec(self.rows, self.columns, **edges)
        )
        # The axes that were given become the first panel.
        ax.set_subplotspec(grid[0])
        legend: dict[str, Any] = {}
        for place, draw in enumerate(self.plots):
            if draw is not None:
                panel = figure.add_subplot(grid[place]) if place else ax
                panel.locator_params(nbins=4)
                panel.tick_params(labelsize="small")
                _drawn(draw, panel, has_legend=False)
                legend |= dict(zip(*panel.get_legend_handles_labels()[::-1], strict=True))
        if legend or self.note:
            style: dict[str, Any] = {"frameon": False, "fontsize": "small", "title_fontsize": "small"}
            place_of: Any = "outside upper center" if figure.get_constrained_layout() else "upper center"
            figure.legend(
                list(legend.values()), list(legend), loc=place_of, ncols=4, title=self.note or None, **style
            )
        return ax


def _size_for(draw: Plot, size: tuple[float, float]) -> tuple[float, float]:
    if not isinstance(draw, Panels):
        return size
    return max(size[0], _PANEL[0] * draw.columns), max(size[1] * 0.8, _PANEL[1] * draw.rows + 0.4)


def plot(result: Result, ax: Axes | None = None, kind: str | None = None) -> Axes:
    draw = _chosen(result, kind)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=_size_for(draw, _SIZE), layout="constrained")[1]
        ax.set_prop_cycle(color=COLOURS)
    return _drawn(draw, ax)


def picture(result: Result, kind: str | None, file_format: str, size: tuple[float, float] = _SIZE) -> bytes:
    """A plot as the bytes of a file. It needs no screen and leaves pyplot alone."""
    from matplotlib.figure import Figure

    if file_format not in _FORMATS:
        raise Error(f"A plot is saved as {', '.join(_FORMATS)}; end the file's name in one of those.")
    draw = _chosen(result, kind)
    figure = Figure(figsize=_size_for(draw, size), layout="constrained")
    ax = figure.add_subplot()
    ax.set_prop_cycle(color=COLOURS)
    _drawn(draw, ax)
    figure.savefig(buffer := BytesIO(), format=file_format, dpi=130)
    return buffer.getvalue()


def shade(ax: Axes, region: Region, label: str) -> None:
    """Mark a region of the x axis, such as the null. Call it after the curves, whose range it keeps."""
    left, right = ax.get_xlim()
    for piece in region.intervals:
        if piece.high < left or piece.low > right:
            continue
        if piece.is_point:
            ax.axvline(piece.low, color=GREY, linestyle=":", label=label)
        else:
            ax.axvspan(
                max(piece.low, left), min(piece.high, right), color=GREY, alpha=0.15, linewidth=0, label=label
            )
        label = ""
    ax.set_xlim(left, right)


def bayes_factor_axis(ax: Axes, label: str = "BF10") -> None:
    """Label a y axis that holds natural logs as Bayes factors. Call it after the curves."""
    low, high = ax.get_ylim()
    low, high = min(low, -1.3), max(high, 1.3)
    if high - low < 12:
        grades = np.array([3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000])
        logs, labels = (
            [0, *np.log(grades), *-np.log(grades)],
            ["1", *map(str, grades), *(f"1/{g}" for g in grades)],
        )
    else:
        from matplotlib.ticker import MaxNLocator

        decades: Any = MaxNLocator(7, integer=True).tick_values(low / np.log(10), high / np.log(10))
        logs = list(decades * np.log(10))
        labels = [from_log(log) for log in logs]
    ax.set_yticks(logs, labels)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.grid(axis="y", color=GREY, alpha=0.2)
    ax.set(ylim=(low, high), ylabel=label)


def _chosen(result: Result, kind: str | None) -> Plot:
    view = view_of(result)
    if not (plots := view.plots()):
        raise Error(view.why_no_plot)
    return view.plot_named(kind) if kind else next(iter(plots.values()))


def _legend_outside(ax: Axes, labels: list[str], inches: float) -> None:
    """Where it covers no curve: between the title and the axes or, if it is long, beside them."""
    fitting = inches * _LEGEND_LETTERS_AN_INCH // (max(map(len, labels)) + _HANDLE_LETTERS)
    rows = -(-len(labels) // max(int(fitting), 1))
    if rows > _MOST_LEGEND_ROWS:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        return
    legend = ax.legend(
        frameon=False,
        fontsize="small",
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=-(-len(labels) // rows),
        borderaxespad=0,
    )
    points = legend.get_texts()[0].get_fontproperties().get_size_in_points()
    ax.set_title(ax.get_title(), pad=points * (rows * (1 + legend.labelspacing) + 1))


def _drawn(draw: Plot, ax: Axes, has_legend: bool = True) -> Axes:
    from matplotlib.category import StrCategoryLocator
    from matplotlib.ticker import FixedLocator

    if isinstance(draw, Panels):
        return draw(ax)
    draw(ax)
    ax.spines[["top", "right"]].set_visible(False)
    inches = ax.figure.bbox.width / ax.figure.dpi
    ax.title.set_text(textwrap.fill(ax.get_title(), max(20, int(_TITLE_LETTERS_AN_INCH * inches))))
    if has_legend and ax.get_legend() is None and (labels := ax.get_legend_handles_labels()[1]):
        _legend_outside(ax, labels, inches * ax.get_position().width)
    # Labels hold users' text, in which a $ is only a dollar sign.
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
    if legend := ax.get_legend():
        texts += [*legend.get_texts(), legend.get_title()]
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
            texts += axis.get_ticklabels()
    for label in texts:
        label.set_parse_math(False)
    return ax
