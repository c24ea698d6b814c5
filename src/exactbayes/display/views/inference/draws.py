"""How simulated draws look: a summary and a histogram."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display.sheet import Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.inference.draws import Draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADINGS = {"mean_error": "its standard error", "std": "sd", "low": "2.5%", "high": "97.5%"}
_BINS = 60
_MOST_PLOTS = 6


@shows(Draws)
class DrawsView(View[Draws]):
    def sheet(self) -> Sheet:
        draws = self.result
        summary = {_HEADINGS.get(name, name): value for name, value in draws.summary().items()}
        summary = ({"variable": draws.names} if draws.names else {}) | summary
        seed = "" if draws.seed is None else f", with seed {draws.seed}"
        return Sheet(
            "Simulation",
            "What do the draws look like?",
            [("Drawn from", draws.expression), ("Draws", f"{len(draws.values):,}{seed}")],
            tables=[Grid.of(summary)],
            sentence="These figures are those of a sample. The exact ones are those of the law itself.",
        )

    def plots(self) -> dict[str, Plot]:
        columns = self.result.table()
        if not self.result.names:
            return {"histogram": partial(self._histogram, columns)}
        return {
            name: partial(self._histogram, {name: columns[name]}) for name in self.result.names[:_MOST_PLOTS]
        }

    def _histogram(self, columns: dict[str, Any], ax: Axes) -> None:
        draw_histograms(ax, columns, is_labelled=len(columns) > 1)
        ax.set(
            title=self.result.expression[:80], xlabel=next(iter(columns)) if len(columns) == 1 else "value"
        )


def draw_histograms(ax: Axes, columns: dict[str, Any], is_labelled: bool) -> None:
    values = np.clip(list(columns.values()), -1e300, 1e300)
    low, first, third, high = np.quantile(values, [0.001, 0.25, 0.75, 0.999], method="inverted_cdf")
    if first < third:
        # A heavy tail would squeeze the bulk into one bar.
        low, high = max(low, first - 6 * (third - first)), min(high, third + 6 * (third - first))
    is_whole = bool(np.all(values % 1 == 0))
    step = np.ceil((high - low + 1) / _BINS) if is_whole else (high - low) / _BINS or 1.0
    edges = low - is_whole / 2 + step * np.arange(min(_BINS, np.ceil((high - low) / step) + 1) + 1)
    for name, column in columns.items():
        counts = np.histogram(column, edges)[0]
        ax.stairs(
            counts / (len(column) * step),
            edges,
            fill=True,
            alpha=0.6,
            label=name if is_labelled else None,
        )
    ax.set_ylabel("density")
