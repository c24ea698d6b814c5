"""Axes, colours and the marks that several plots share. Matplotlib loads only when something is drawn."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.display.numbers import from_log, share_shown, with_interval
from exactbayes.display.sheet import MOST_ROWS
from exactbayes.display.view import Plot, view_of
from exactbayes.errors import Error
from exactbayes.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

    from exactbayes.laws import Region

# The Okabe-Ito palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00")
BLUE, ORANGE = COLOURS[:2]
GREY = "#6b6b6b"
_SIZE, _PANEL = (7.0, 4.2), (2.1, 1.8)
# The smaller the figure, the larger its words once it is fitted to a phone.
PAGE_SIZE = (5.6, 3.6)
# In inches: the least that labels may leave to the axes, and the least and the most height of a named row.
_LEAST_AXES, _ROW, _LOOSE_ROW = (3.2, 2.2), 0.22, 0.55
# In letters: a line of a row's name, of a column's, and the names of all columns side by side.
_ROW_NAME, _COLUMN_NAME, _ALL_COLUMNS = 44, 24, 60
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
                panel.locator_params(nbins=3)
                panel.tick_params(labelsize="small")
                draw(panel)
                _plain(panel)
                if panel.get_ylabel().startswith("density"):
                    panel.set_yticks([])
                for label in (panel.xaxis.label, panel.yaxis.label):
                    label.set(text=wrapped(label.get_text(), _COLUMN_NAME), fontsize="small")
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
    if ax is not None:
        return _drawn(draw, ax, may_resize=False)
    from matplotlib import pyplot

    ax = pyplot.subplots(figsize=_size_for(draw, _SIZE), layout="constrained")[1]
    ax.set_prop_cycle(color=COLOURS)
    return _drawn(draw, ax, may_resize=True)


def picture(result: Result, kind: str | None, file_format: str, size: tuple[float, float] = _SIZE) -> bytes:
    """A plot as the bytes of a file. It needs no screen and leaves pyplot alone."""
    from matplotlib.figure import Figure

    if file_format not in _FORMATS:
        raise Error(f"A plot is saved as {', '.join(_FORMATS)}; end the file's name in one of those.")
    draw = _chosen(result, kind)
    figure = Figure(figsize=_size_for(draw, size), layout="constrained")
    ax = figure.add_subplot()
    ax.set_prop_cycle(color=COLOURS)
    _drawn(draw, ax, may_resize=True)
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


def wrapped(name: str, letters: int = _ROW_NAME) -> str:
    """A name on as many lines as it needs. A very long one loses its middle, as its end may tell it apart."""
    if len(name) <= letters:
        return name
    lines = [
        piece
        for line in textwrap.wrap(name, letters, break_long_words=False)
        # A word that is too long breaks after an underscore, if it has one.
        for piece in re.findall(rf".{{1,{letters}}}$|.{{1,{letters - 1}}}_|.{{{letters}}}", line)
    ]
    return "\n".join(lines if len(lines) <= 4 else [*lines[:2], f"{lines[2]} …", lines[-1]])


def name_rows(ax: Axes, names: Iterable[str], places: Sequence[float] | None = None) -> None:
    """Label the y axis from the top down."""
    labels = list(map(wrapped, names))
    places = places or range(len(labels))
    is_large = len(labels) <= 12 and max(map(len, labels), default=0) <= _COLUMN_NAME
    ax.set_yticks(places, labels, fontsize="medium" if is_large else "small")
    ax.set_ylim(max(places, default=0) + 0.6, -0.6)


def name_columns(ax: Axes, names: Sequence[str]) -> None:
    """Label the x axis. Names that would touch are turned."""
    style: dict[str, Any] = {}
    if len(names) * (max(map(len, names)) + 1) > _ALL_COLUMNS:
        style = {"rotation": 90, "fontsize": "small", "multialignment": "right"}
        names = [wrapped(name, _COLUMN_NAME) for name in names]
    ax.set_xticks(range(len(names)), names, **style)
    ax.set_xlim(-0.5, len(names) - 0.5)


def beside(ax: Axes, row: float, text: str, **style: Any) -> None:
    ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small", **style)


def draw_intervals(
    ax: Axes, what: str, labels: Sequence[str], total: int, *marks: Any, has_units: bool = False
) -> None:
    """A point and a line for each of the first rows of `total`. `marks` are the points, low ends and high ends.

    Where each row has its own units, one scale shrinks some lines to dots, so the numbers stand beside them.
    """
    rows = np.arange(min(len(labels), MOST_ROWS))
    points, lows, highs = (np.asarray(each)[rows] for each in marks)
    ax.hlines(rows, lows, highs, color=BLUE)
    ax.plot(points, rows, "o", color=BLUE, markersize=6 if rows.size < 20 else 4)
    name_rows(ax, labels[: rows.size])
    ax.set_xlabel(what + share_shown(rows.size, total))
    # With no layout, nothing would make room for them.
    if has_units and ax.figure.get_constrained_layout():
        for row, (point, low, high) in enumerate(zip(points, lows, highs, strict=True)):
            beside(ax, row, with_interval(point, low, high, is_positive=0 < low < 0.01))


def bayes_factor_axis(ax: Axes, along: str = "y") -> None:
    """Label an axis that holds natural logs as Bayes factors. Call it after the curves."""
    axis = ax.yaxis if along == "y" else ax.xaxis
    low, high = axis.get_data_interval()
    low, high = min(low, -np.log(3)), max(high, np.log(3))
    low, high = low - 0.07 * (high - low), high + 0.07 * (high - low)
    if high - low < (12 if along == "y" else 8):
        grades = np.array([3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000])
        logs, labels = (
            [0, *np.log(grades), *-np.log(grades)],
            ["1", *map(str, grades), *(f"1/{g}" for g in grades)],
        )
    else:
        from matplotlib.ticker import MaxNLocator

        decades: Any = MaxNLocator(6, integer=True).tick_values(low / np.log(10), high / np.log(10))
        logs = list(decades * np.log(10))
        labels = [from_log(log) for log in logs]
    seen = [k for k, log in enumerate(logs) if low <= log <= high]
    axis.set_ticks(np.take(logs, seen), [labels[k] for k in seen])
    (ax.axhline if along == "y" else ax.axvline)(0, color=GREY, linewidth=0.8)
    axis.grid(color=GREY, alpha=0.2)
    ax.set(**{f"{along}lim": (low, high), f"{along}label": "BF10"})


def _chosen(result: Result, kind: str | None) -> Plot:
    view = view_of(result)
    if not (plots := view.plots()):
        raise Error(view.why_no_plot)
    return view.plot_named(kind) if kind else next(iter(plots.values()))


def _legend_outside(ax: Axes, labels: list[str], inches: float) -> None:
    """Where it covers no curve: between the title and the axes or, if it is long, beside them."""
    room, widths = inches * _LEGEND_LETTERS_AN_INCH, [len(label) + _HANDLE_LETTERS for label in labels]
    rows = 1 if sum(widths) <= room else -(-len(labels) // max(int(room // max(widths)), 1))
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


def _drawn(draw: Plot, ax: Axes, may_resize: bool) -> Axes:
    if isinstance(draw, Panels):
        return draw(ax)
    draw(ax)
    if ax.get_legend() is None and (labels := ax.get_legend_handles_labels()[1]):
        _legend_outside(ax, labels, ax.bbox.width / ax.figure.dpi)
    _plain(ax)
    width, height = _resized(ax) if may_resize else ax.bbox.size
    for label, room in ((ax.title, width), (ax.xaxis.label, width), (ax.yaxis.label, height)):
        _wrap_within(label, room)
    _thin_numbers(ax, width)
    if ax.yaxis_inverted() and (crowding := _height_of_rows(ax) / height) > 1:
        for label in ax.get_yticklabels():
            label.set_fontsize(max(5, float(label.get_fontsize()) / crowding))
    return ax


def _plain(ax: Axes) -> None:
    """No box, and no mathematics: labels hold users' text, in which a $ is only a dollar sign."""
    ax.spines[["top", "right"]].set_visible(False)
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *_names_on(ax.xaxis), *_names_on(ax.yaxis)]
    if legend := ax.get_legend():
        texts += [*legend.get_texts(), legend.get_title()]
    for label in texts:
        label.set_parse_math(False)


def _names_on(axis: Any) -> list[Text]:
    """The labels of ticks that were set by hand."""
    from matplotlib.ticker import FixedLocator

    return axis.get_ticklabels() if isinstance(axis.get_major_locator(), FixedLocator) else []


def _sizes(names: list[Text]) -> Floats:
    return np.reshape([name.get_window_extent().size for name in names], (-1, 2))


def _height_of_rows(ax: Axes) -> float:
    """In pixels, so that no two names touch."""
    heights = _sizes(_names_on(ax.yaxis))[:, 1]
    return float(1.25 * np.ptp(ax.get_ylim()) * np.max((heights[1:] + heights[:-1]) / 2, initial=0))


def _resized(ax: Axes) -> Floats:
    """Grow the figure by what its labels take from the axes, and fit it to its rows. Gives the axes' size."""
    figure: Any = ax.figure
    whole: Any = ax.get_tightbbox(for_layout_only=True)
    around = whole.size - ax.bbox.size + 0.1 * figure.dpi
    width, height = np.maximum(figure.bbox.size - around, np.multiply(_LEAST_AXES, figure.dpi))
    if columns := _names_on(ax.xaxis):
        width = max(width, 1.15 * len(columns) * _sizes(columns)[:, 0].max())
    if ax.yaxis_inverted() and _names_on(ax.yaxis):
        rows = np.ptp(ax.get_ylim()) * figure.dpi
        height = max(min(height, _LOOSE_ROW * rows + 0.4 * figure.dpi), _ROW * rows, _height_of_rows(ax))
    size = np.array([width, height])
    figure.set_size_inches((around + size) / figure.dpi)
    return size


def _thin_numbers(ax: Axes, pixels: float) -> None:
    """Matplotlib spaces the ticks of the x axis as if every number were short."""
    from matplotlib.ticker import MaxNLocator

    if isinstance(ax.xaxis.get_major_locator(), MaxNLocator):
        widths = _sizes(ax.get_xticklabels())[:, 0]
        if (fitting := int(pixels / (1.2 * widths.max(initial=1)))) < len(widths):
            ax.locator_params(axis="x", nbins=max(fitting, 2))


def _wrap_within(label: Text, pixels: float) -> None:
    if (length := max(label.get_window_extent().size)) > pixels:
        lines = label.get_text().splitlines()
        letters = max(_COLUMN_NAME, int(0.95 * max(map(len, lines)) * pixels / length))
        label.set_text("\n".join(textwrap.fill(line, letters) for line in lines))
