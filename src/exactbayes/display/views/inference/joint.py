"""Two parameters at a time: the smallest regions that hold given shares of their posterior."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.display.canvas import BLUE, Panels
from exactbayes.display.numbers import percent
from exactbayes.display.view import Plot
from exactbayes.errors import Error
from exactbayes.inference import Posterior
from exactbayes.inference.draws import draws_of
from exactbayes.notation import Items, parse_expression

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = (0.95, 0.8, 0.5)
_DRAWS, _DOTS, _MOST_PAIRED = 40_000, 1500, 8
# The grid spans all but this share of the draws at each end.
_CELLS, _OUTSIDE = 120, 0.002
# Scott's bandwidth, in interquartile ranges.
_BLUR = _DRAWS ** (-1 / 6) / 1.349
# A value that this share of the draws have is an atom, which no contour can show.
_ATOM = 0.01


def joint_plot(posterior: Posterior, kind: str) -> Plot | None:
    """The plot that "pairs" or "a, b" names; None for any other kind."""
    if kind == "pairs":
        names = list(posterior.headline)
    elif (
        "," in kind and isinstance(items := parse_expression(f"[{kind}]"), Items) and len(items.children) > 1
    ):
        names = list(map(str, items.children))
    else:
        return None
    if posterior.batch_keys:
        raise Error("A joint plot is of one posterior, and this is a batch. Fit one group to see it.")
    if not 2 <= len(names) <= _MOST_PAIRED:
        raise Error(
            f'A joint plot is of 2 to {_MOST_PAIRED} parameters, not {len(names):,}. Name some, as in kind="a, b, c".'
        )
    draws = cache(partial(draws_of, posterior, names, _DRAWS, 0))
    if len(names) == 2 and kind != "pairs":
        return partial(_pair, draws, names, 0, 1, (True, True))
    last, plots = len(names) - 1, list[Plot | None]()
    for row, column in np.ndindex(len(names), len(names)):
        plots.append(
            None if column > row else partial(_pair, draws, names, column, row, (row == last, not column))
        )
    return Panels(plots, len(names))


def _pair(
    draws: Callable[[], Sequence[Floats]],
    names: Sequence[str],
    j: int,
    k: int,
    labelled: tuple[bool, bool],
    ax: Axes,
) -> None:
    x, y = draws()[j], draws()[k]
    if j == k:
        counts, edges = np.histogram(x, 40, _limits(x))
        ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.5)
        ax.set_yticks([])
    elif any(np.unique(each, return_counts=True)[1].max() > _ATOM * len(each) for each in (x, y)):
        ax.plot(x[:_DOTS], y[:_DOTS], ".", color=BLUE, alpha=0.15, label="draws")
    else:
        xs, ys, heights, levels = regions(x, y)
        for level, height, alpha in zip(LEVELS, levels, (0.18, 0.3, 0.5), strict=True):
            style: dict[str, Any] = {"alpha": alpha}
            ax.contourf(xs, ys, heights, [height, np.inf], colors=[BLUE], **style)
            ax.fill_between([], [], color=BLUE, linewidth=0, label=percent(level), alpha=1.4 * alpha)
    ax.set(xlim=_limits(x), xlabel=names[j] * labelled[0], ylabel=names[k] * labelled[1])
    if j != k:
        ax.set_ylim(_limits(y))


def _limits(values: Floats) -> tuple[float, float]:
    low, first, third, high = np.quantile(values, [_OUTSIDE, 0.25, 0.75, 1 - _OUTSIDE])
    if first < third:
        # A heavy tail would squeeze the bulk into one cell.
        low, high = max(low, first - 12 * (third - first)), min(high, third + 12 * (third - first))
    margin = (high - low) / 20 or 0.5
    return float(low - margin), float(high + margin)


def regions(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """A grid, the smoothed density of the draws on it, and the heights above which `LEVELS` of the draws lie.

    The grid is sheared along the draws' trend, so that a thin ridge is not blurred across.
    """
    from scipy import ndimage

    (left, right), (bottom, top) = _limits(x), _limits(y)
    inside = (x > left) & (x < right) & (y > bottom) & (y < top)
    (spread, together), (_, other) = np.cov(x[inside], y[inside])
    slope = together / spread if together**2 > spread * other / 2 else 0.0
    across = y - slope * x
    # The grid ends where the draws do, so that a density which stops at a bound is reflected there.
    spans = [np.clip(_limits(each), each.min(), each.max()) for each in (x, across)]
    counts, *edges = np.histogram2d(x, across, _CELLS, spans)
    centres = [(each[1:] + each[:-1]) / 2 for each in edges]
    places = [(each - own[0]) / (own[1] - own[0]) for each, own in zip((x, across), centres, strict=True)]
    widths = _BLUR * np.diff(np.quantile(places, [0.25, 0.75], axis=1), axis=0)[0]
    heights = ndimage.gaussian_filter(counts, widths)
    levels = np.quantile(ndimage.map_coordinates(heights, places, order=1), 1 - np.array(LEVELS))
    xs, rest = np.meshgrid(*centres, indexing="ij")
    return xs, rest + slope * xs, heights, levels
