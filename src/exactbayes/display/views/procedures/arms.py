"""An A/B test: a row for each arm."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.display.canvas import BLUE, COLOURS, shade
from exactbayes.display.numbers import digits_to_tell_apart, interval, number, probability
from exactbayes.display.sheet import Fact, Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.inference.posteriors import PosteriorView, median_and_interval
from exactbayes.display.views.laws import draw_law, plot_range
from exactbayes.laws import Law, Region
from exactbayes.procedures.ab.posterior import ABExperiment, ABTest
from exactbayes.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 6


@shows(ABExperiment)
class ABExperimentView(View[ABExperiment]):
    def sheet(self) -> Sheet:
        outcomes, arms = self.result.outcomes, zip(self.result.parameters, self.result.labels, strict=True)
        named = ", ".join(letter if letter == label else f"{letter} = {label}" for letter, label in arms)
        setup: list[Fact] = [
            ("Arms", f"{named}; each is a {outcomes.quantity}"),
            ("Model", outcomes.model_text),
        ]
        return Sheet("A/B test", setup=[*setup, ("Prior", outcomes.prior_text)])


@shows(ABTest)
class ABTestView(PosteriorView):
    result: ABTest

    def sheet(self) -> Sheet:
        test = self.result
        sheet = ABExperimentView(test.experiment).sheet()
        sheet.question, sheet.data = (
            f"Which arm has the highest {test.outcomes.quantity}, and by how much?",
            test.data,
        )
        if test.shape:
            sheet.tables = [Grid.of(test.table())]
            sure = np.sum(test.prob_best.max(axis=-1) > 0.95)
            sheet.sentence = f"Of {np.prod(test.shape):,} tests, {sure:,} have an arm with P(best) > 0.95."
        else:
            sheet.tables, sheet.sentence = [self._arms_grid(), self._lift_grid()], self._sentence()
        return sheet

    def _arms_grid(self) -> Grid:
        test, table = self.result, self.result.table()
        columns = (
            table["label"],
            table["mean"],
            table["low"],
            table["high"],
            test.log_prob_best,
            test.expected_loss,
        )
        rows = [
            [
                label,
                number(mean, digits_to_tell_apart(low, high)),
                interval(low, high),
                probability(log_best),
                loss,
            ]
            for label, mean, low, high, log_best, loss in zip(*columns, strict=True)
        ]
        return Grid(["arm", "mean", "95% interval", "P(best)", "expected loss"], rows)

    def _lift_grid(self) -> Grid:
        test = self.result
        rows = []
        for letter, label in zip(test.parameters[1:], test.labels[1:], strict=True):
            median, low, high = median_and_interval(test.lifts[letter])
            rows.append([label, median, interval(low, high), probability(test.log_prob(f"{letter} > a"))])
        return Grid(
            ["arm", "median", "95% interval", "P(lift > 0)"],
            rows,
            self._lift_name.capitalize()[0] + self._lift_name[1:],
        )

    @property
    def _lift_name(self) -> str:
        control = self.result.labels[0]
        return f"lift: arm/{control} - 1" if self.result.outcomes.is_ratio else f"lift: arm - {control}"

    def _sentence(self) -> str:
        test = self.result
        best = int(test.log_prob_best.argmax())
        return (
            f"Arm {test.labels[best]} has the highest {test.outcomes.quantity} with probability "
            f"{probability(test.log_prob_best[best])}; choosing it has an expected loss of "
            f"{number(test.expected_loss[best])}."
        )

    def plots(self) -> dict[str, Plot]:
        if self.result.shape or len(self.result.labels) > _MOST_CURVES:
            return {"intervals": self.intervals}
        return {"posterior": self.arms, "lift": self.lifts, "best": self.chances}

    def arms(self, ax: Axes) -> None:
        test = self.result
        _draw_together(
            ax, {label: test[letter] for letter, label in zip(test.parameters, test.labels, strict=True)}
        )
        ax.set_xlabel(test.outcomes.quantity)

    def lifts(self, ax: Axes) -> None:
        _draw_together(
            ax, dict(zip(self.result.labels[1:], self.result.lifts.values(), strict=True)), first_colour=1
        )
        shade(ax, Region.point(0), "no lift")
        ax.set_xlabel(self._lift_name)

    def chances(self, ax: Axes) -> None:
        test = self.result
        bars = ax.barh(list(test.labels), test.prob_best, color=BLUE, height=0.6)
        ax.bar_label(bars, [probability(log) for log in test.log_prob_best], padding=3)
        ax.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 6), xlabel="chance to be best")
        ax.invert_yaxis()

    def sensitivity(self) -> Result:
        return self.result.sensitivity("P(b > a)")


def _draw_together(ax: Axes, laws: dict[str, Law], first_colour: int = 0) -> None:
    lows, highs = zip(*map(plot_range, laws.values()), strict=True)
    for colour, (label, law) in zip(COLOURS[first_colour:], laws.items(), strict=False):
        # Matplotlib leaves out of the legend any label that starts with an underscore.
        draw_law(ax, law, label=f" {label}", limits=(min(lows), max(highs)), color=colour)
    ax.set_ylim(bottom=0)
