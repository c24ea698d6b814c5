"""The correlations of every pair of columns, set as a matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.display.canvas import name_columns, name_rows
from exactbayes.display.numbers import cell, from_log
from exactbayes.display.sheet import Grid, Sheet
from exactbayes.display.view import Plot, shows
from exactbayes.display.views.procedures.tests import StandardTestView
from exactbayes.procedures.correlations import CorrelationMatrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SET, _MOST_WRITTEN, _MOST_NAMED = 8, 8, 40


@shows(CorrelationMatrix)
class CorrelationMatrixView(StandardTestView):
    result: CorrelationMatrix

    @property
    def _is_one_matrix(self) -> bool:
        return len(self.result.keys) == 2

    def sheet(self) -> Sheet:
        sheet, test = super().sheet(), self.result
        sheet.title += ", for every pair"
        if self._is_one_matrix and len(names := test.columns) <= _MOST_SET:
            values, logs = test.matrix(), test.matrix("log_bf10")
            rows = [
                [
                    names[i],
                    *(
                        f"{values[i, j]:.3f} ({from_log(logs[i, j], 3)})" if j < i else None
                        for j in range(len(names) - 1)
                    ),
                ]
                for i in range(1, len(names))
            ]
            sheet.tables = [Grid(["", *names[:-1]], rows, f"{next(iter(test.statistics))} (BF10)")]
        return sheet

    def plots(self) -> dict[str, Plot]:
        return ({"matrix": self.heat_map} if self._is_one_matrix else {}) | super().plots()

    def heat_map(self, ax: Axes) -> None:
        test = self.result
        names, values, logs = (
            list(map(cell, test.columns)),
            test.matrix(),
            test.matrix("log_bf10"),
        )
        below = np.where(np.tri(len(names), k=-1, dtype=bool), values, np.nan)[1:, :-1]
        edges = np.arange(len(names)) - 0.5
        image = ax.pcolormesh(
            edges, edges, below, cmap="RdBu", vmin=-1, vmax=1, rasterized=len(names) > _MOST_NAMED
        )
        ax.invert_yaxis()
        ax.set_xlabel("columns, in the order given")
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=next(iter(test.statistics)))
        if len(names) <= _MOST_NAMED:
            name_columns(ax, names[:-1])
            name_rows(ax, names[1:])
        if len(names) <= _MOST_WRITTEN:
            ax.set_xlabel("the correlation, and under it BF10")
            size = "small" if len(names) <= 6 else "x-small"
            for i, j in np.argwhere(~np.isnan(below)):
                words = f"{below[i, j]:z.2f}\n{from_log(logs[i + 1, j], 2)}"
                colour = "white" if abs(below[i, j]) > 0.6 else "black"
                ax.text(j, i, words, ha="center", va="center", color=colour, fontsize=size)
