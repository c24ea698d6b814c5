"""How simulated draws look: a summary and a histogram."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.display.sheet import Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.inference.draws import Draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADINGS = {"mean_error": "its standard error", "std": "sd", "low": "2.5%", "high": "97.5%"}
_BINS = 60


@shows(Draws)
class DrawsView(View[Draws]):
    def sheet(self) -> Sheet:
        draws = self.result
        summary = {_HEADINGS.get(name, name): value for name, value in draws.summary().items()}
        seed = "" if draws.seed is None else f", with seed {draws.seed}"
        return Sheet(
            "Simulation",
            "What do draws of this expression look like?",
            [("Expression", draws.expression), ("Draws", f"{len(draws.values):,}{seed}")],
            tables=[Grid.of(summary)],
            sentence="These figures are those of a sample. For exact ones, use the law command.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"histogram": self._histogram}

    def _histogram(self, ax: Axes) -> None:
        values = np.clip(self.result.values, -1e300, 1e300)
        low, first, third, high = np.quantile(values, [0.001, 0.25, 0.75, 0.999], method="inverted_cdf")
        if first < third:
            # A heavy tail would squeeze the bulk into one bar.
            low, high = max(low, first - 6 * (third - first)), min(high, third + 6 * (third - first))
        is_whole = bool(np.all(values % 1 == 0))
        step = np.ceil((high - low + 1) / _BINS) if is_whole else (high - low) / _BINS or 1.0
        edges = low - is_whole / 2 + step * np.arange(min(_BINS, np.ceil((high - low) / step) + 1) + 1)
        for name, column in self.result.table().items():
            counts = np.histogram(column, edges)[0]
            ax.stairs(
                counts / (len(column) * step),
                edges,
                fill=True,
                alpha=0.6,
                label=name if values.ndim > 1 else None,
            )
        ax.set(title=self.result.expression[:80], xlabel="value", ylabel="density")
