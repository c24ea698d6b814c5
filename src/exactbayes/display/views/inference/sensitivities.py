"""An answer across the prior's constants."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.display.canvas import BLUE, GREY, ORANGE, bayes_factor_axis
from exactbayes.display.numbers import from_log, number
from exactbayes.display.sheet import Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.inference import Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@shows(Sensitivity)
class SensitivityView(View[Sensitivity]):
    def __init__(self, result: Sensitivity) -> None:
        super().__init__(result)
        self.name, self.grid = next(iter(result.constants.items()))
        self.log_bf10 = result.log_bf10 if result.quantity in ("bf10", "bf01", "log_bf10") else None

    def sheet(self) -> Sheet:
        result = self.result
        question = f"How does {result.quantity} depend on {' and '.join(result.constants)} in the prior?"
        table = result.table()
        if result.log_bf10 is not None:
            table["bf10"] = list(map(from_log, result.log_bf10))
        sheet = Sheet("Sensitivity to the prior", question, data=result.data, tables=[Grid.of(table)])
        sheet.setup = [
            ("As analysed", ", ".join(f"{name} = {number(each)}" for name, each in result.current.items()))
        ]
        sheet.sentence = self.span_words() + self.flip_words()
        return sheet

    def span_words(self) -> str:
        if self.log_bf10 is None:
            name, low, high = (
                self.result.quantity,
                number(self.result.values.min()),
                number(self.result.values.max()),
            )
        else:
            name, low, high = "BF10", from_log(self.log_bf10.min()), from_log(self.log_bf10.max())
        if self.result.models:
            name = "the Bayes factor of {} against {}".format(*self.result.models)
        ends = f"from {number(self.grid.min())} to {number(self.grid.max())}"
        span = f"stays at {low}" if low == high else f"lies between {low} and {high}"
        return f"As {self.name} runs {ends}, {name} {span}."

    def flip_words(self) -> str:
        result = self.result
        if result.rule is None:
            return ""
        if result.flips:
            return f" The rule {result.rule} flips at {self.name} = {', '.join(map(number, result.flips))}."
        return f" The rule {result.rule} {'holds' if result.reject[0] else 'fails'} throughout."

    def plots(self) -> dict[str, Plot]:
        return {"curve": self.curve}

    def curve(self, ax: Axes) -> None:
        result, order = self.result, np.argsort(self.grid)
        values = result.values if self.log_bf10 is None else self.log_bf10
        ax.plot(self.grid[order], values[order], marker="." if order.size < 30 else "", color=BLUE)
        if self.grid.min() <= (current := result.current[self.name]) <= self.grid.max():
            ax.axvline(current, color=GREY, linestyle=":", label=f"as analysed: {number(current)}")
        for flip in result.flips:
            ax.axvline(flip, color=ORANGE, linestyle="--", label=f"{result.rule} flips at {number(flip)}")
        ax.set(xlabel=f"{self.name} in the prior", ylabel=result.quantity)
        if self.grid.min() > 0 and self.grid.max() > 100 * self.grid.min():
            ax.set_xscale("log")
        if self.log_bf10 is not None:
            bayes_factor_axis(ax)
