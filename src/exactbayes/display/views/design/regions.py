"""Stopping boundaries, as a table and as a picture."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.design import Boundaries
from exactbayes.display.canvas import BLUE, ORANGE
from exactbayes.display.sheet import Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.design.words import setup_of, size_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OUTCOME_COLOURS = {"reject": ORANGE, "accept": BLUE}
_FEW = 25


@shows(Boundaries)
class BoundariesView(View[Boundaries]):
    def sheet(self) -> Sheet:
        result = self.result
        given = f", for each value of {result.given}" if result.given else ""
        return Sheet(
            "Boundaries",
            question="Which data lead to which decision?",
            setup=setup_of(result.plan),
            tables=[Grid.of(result.table())],
            sentence=f"The decision depends on the data through {result.statistic}{given}.",
        )

    def full_sheet(self) -> Sheet:
        return replace(self.sheet(), tables=[Grid.of(self.result.table(), most=len(self.result.rows))])

    def plots(self) -> dict[str, Plot]:
        looks = range(len(self.result.schedule) - 1) if self.result.given else ()
        earlier = {
            f"look {look + 1}": partial(draw_boundaries, boundaries=self.result, look=look) for look in looks
        }
        return {"boundaries": partial(draw_boundaries, boundaries=self.result), **earlier}


def draw_boundaries(ax: Axes, boundaries: Boundaries, look: int = -1) -> None:
    """Against n; with two arms, against the first arm's statistic at one look."""
    rows, sizes = boundaries.rows, boundaries.schedule.sizes[0]
    if boundaries.given:
        rows = [row for row in rows if row.look == look % len(sizes)]
        ax.set_title(f"At n = {boundaries.schedule.describe(rows[-1].look)}")
    x = np.array([sizes[row.look] if row.given is None else row.given for row in rows])
    edges = [edge for row in rows for region in (row.reject, row.accept) for edge in region.edges] or [0.0]
    pad = 0.25 * (np.ptp(edges) or abs(edges[0]) or 1) * (not boundaries.counts)
    half = 0.5 * boundaries.counts
    low, high = min(edges) - pad - half, max(edges) + pad + half
    least, most = boundaries.plan.sampling.bounds(tuple(boundaries.schedule.sizes))[-1]
    low, high = max(low, np.min(least) - half), min(high, np.max(most) + half)
    spacing = np.diff(x).min() if len(x) > 1 else x[0] / 4
    width = spacing * (1 if len(x) > _FEW or boundaries.given else 0.3)
    for outcome, colour in OUTCOME_COLOURS.items():
        # With no edge, a browser shows seams between bars that touch.
        edge: dict[str, Any] = {"edgecolor": colour, "linewidth": 0.6}
        pieces = [
            (place, max(piece.low - half, low), min(piece.high + half, high))
            for place, row in zip(x, rows, strict=True)
            for piece in getattr(row, outcome).intervals
        ]
        if pieces:
            places, bottoms, tops = np.array(pieces).T
            ax.bar(places, tops - bottoms, width, bottoms, color=colour, label=outcome, **edge)
    if len(x) <= 12 and not boundaries.given:
        ax.set_xticks(x)
        ax.set_xlim(x[0] - spacing, x[-1] + spacing)
    if boundaries.counts:
        ax.locator_params(axis="y", integer=True)
    ax.set(
        xlabel=boundaries.given or size_label(boundaries.schedule),
        ylabel=boundaries.statistic,
        ylim=(low, high),
    )
