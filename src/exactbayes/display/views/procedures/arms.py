"""An A/B test: a row for each arm."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data import listing
from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, COLOURS, GREY, draw_intervals, name_rows, shade
from exactbayes.display.numbers import centre, digits_to_tell_apart, interval, number, probability
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.inference.posteriors import PosteriorView, median_and_interval
from exactbayes.display.views.laws import draw_law, plot_range
from exactbayes.laws import Law, Region
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures.ab.posterior import LIFT_COLUMNS, ABExperiment, ABTest
from exactbayes.procedures.ab.split import MISMATCH
from exactbayes.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 6


def _best(test: ABTest) -> str:
    return "lowest" if test.lower_is_better else "highest"


def _side(test: ABTest) -> str:
    return "<" if test.lower_is_better else ">"


def lift_name(test: ABTest) -> str:
    return f"lift: arm/{test.labels[0]} - 1" if test.outcomes.is_ratio else f"lift: arm - {test.labels[0]}"


def lift_caption(test: ABTest) -> str:
    return "L" + lift_name(test)[1:]


def lift_grid(table: Mapping[str, Any], caption: str) -> Grid:
    """Of a table that ends in each lift's median, interval and chance to be an improvement."""
    grid = Grid.of(table)
    header = [{"label": "arm", "control_mean": "control"}.get(name, name) for name in grid.header[:-3]]
    rows = [
        [*row, centre(median, low, high), interval(low, high), _chance(chance)]
        for *row, median, low, high, chance in grid.rows
    ]
    return Grid([*header, "95% interval", "P(better)"], rows, caption, grid.total)


def _chance(value: float) -> str:
    return probability(np.log(min(value, 1 - EPSILON))) if value > 1e-300 else "< 1e-300"


def lift_labels(table: Mapping[str, Any]) -> list[str]:
    keys = [column for key, column in table.items() if key not in (*LIFT_COLUMNS, "unshrunk")]
    return [", ".join(map(str, row)) for row in zip(*keys, strict=True)]


def draw_lifts(ax: Axes, table: Mapping[str, Any], name: str) -> None:
    labels = lift_labels(table)
    draw_intervals(
        ax,
        f"{name}\nmedian and 95% interval",
        labels,
        len(labels),
        table["lift"],
        table["low"],
        table["high"],
    )
    ax.axvline(0, color=GREY, linestyle=":")


def split_facts(test: ABTest) -> list[Fact]:
    """A line only where the arms' sizes are far from the plan. In a batch it is about the furthest."""
    if (split := test.split) is None or not np.any(split.is_mismatched):
        return []
    worst = int(np.argmin(split.p_value))
    sizes = split.sizes.reshape(-1, len(test.labels))[worst]
    seen, planned = (
        " : ".join(f"{100 * each:.4g}%" for each in shares) for shares in (sizes / sizes.sum(), split.planned)
    )
    where = ", ".join(f"{key} = {levels[worst]}" for key, levels in test.keys.items()) or f"row {worst + 1}"
    among = f"{np.sum(split.is_mismatched):,} of the tests miss the plan, most of all {where}.\n" * bool(
        test.shape
    )
    plan = f"the planned {planned}" if split.is_stated else "an even split"
    advice = "Check how the arms were assigned and logged" + ", or give the plan as split=" * (
        not split.is_stated
    )
    return [("Split", f"{among}The arms' sizes are {seen}, far from {plan} (p < {MISMATCH}).\n{advice}.")]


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
            f"Which arm has the {_best(test)} {test.outcomes.quantity}, and by how much?",
            test.data,
        )
        sheet.setup += [("Better", "lower")] * test.lower_is_better
        sheet.facts = split_facts(test)
        if test.shape:
            most = max(rows_shown() // len(test.labels), 1)
            caption = lift_caption(test) + f", in the first {most} tests" * bool(most < np.prod(test.shape))
            sheet.tables = [Grid.of(test.table()), lift_grid(test.lift_table(most), caption)]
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
        rows, side = [], _side(test)
        for letter, label in zip(test.parameters[1:], test.labels[1:], strict=True):
            median, low, high = median_and_interval(test.lifts[letter])
            rows.append(
                [label, median, interval(low, high), probability(test.log_prob(f"{letter} {side} a"))]
            )
        return Grid(["arm", "median", "95% interval", f"P(lift {side} 0)"], rows, lift_caption(test))

    def _sentence(self) -> str:
        test = self.result
        best = int(test.log_prob_best.argmax())
        return (
            f"Arm {test.labels[best]} has the {_best(test)} {test.outcomes.quantity} with probability "
            f"{probability(test.log_prob_best[best])}; choosing it has an expected loss of "
            f"{number(test.expected_loss[best])}."
        )

    def apa(self) -> str:
        test = self.result
        if test.shape:
            return super().apa()
        control, *arms = test.labels
        clauses = (
            f"{label} was {'lower' if test.lower_is_better else 'higher'} than {control} with a probability "
            f"{apa.probability(test.prob(f'{letter} {_side(test)} a'))}, and for "
            f"{label}{f'/{control} - 1' if test.outcomes.is_ratio else f' - {control}'}, "
            f"{apa.estimate(*median_and_interval(test.lifts[letter]))}"
            for letter, label in zip(test.parameters[1:], arms, strict=True)
        )
        held = getattr(test.outcomes, "adjustment", None)
        adjusted = f", adjusted for {listing(held.covariates)}" if held else ""
        return f"In a Bayesian A/B test of the {test.outcomes.quantity}{adjusted}, {'; '.join(clauses)}."

    def plots(self) -> dict[str, Plot]:
        if self.result.shape or len(self.result.labels) > _MOST_CURVES:
            return {"intervals": self.intervals, "lift": self.lift_intervals}
        return {"posterior": self.arms, "lift": self.lifts, "best": self.chances}

    def intervals(self, ax: Axes) -> None:
        test = self.result
        if test.shape:
            super().intervals(ax)
            return
        marks = np.transpose([median_and_interval(test[letter]) for letter in test.parameters])
        what = f"{test.outcomes.quantity}: median and 95% interval"
        draw_intervals(ax, what, test.labels, len(test.labels), *marks)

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
        ax.set_xlabel(lift_name(self.result))

    def lift_intervals(self, ax: Axes) -> None:
        test = self.result
        draw_lifts(ax, test.lift_table(max(MOST_ROWS // len(test.labels), 1)), lift_name(test))

    def chances(self, ax: Axes) -> None:
        test = self.result
        bars = ax.barh(range(len(test.labels)), test.prob_best, color=BLUE, height=0.6)
        ax.bar_label(bars, [probability(log) for log in test.log_prob_best], padding=3)
        ax.set(xlim=(0, 1.2), xticks=np.linspace(0, 1, 6), xlabel="chance to be best")
        name_rows(ax, test.labels)

    def sensitivity(self) -> Result:
        return self.result.sensitivity(f"P(b {_side(self.result)} a)")


def _draw_together(ax: Axes, laws: dict[str, Law], first_colour: int = 0) -> None:
    lows, highs = zip(*map(plot_range, laws.values()), strict=True)
    for colour, (label, law) in zip(COLOURS[first_colour:], laws.items(), strict=False):
        # Matplotlib leaves out of the legend any label that starts with an underscore.
        draw_law(ax, law, label=f" {label}", limits=(min(lows), max(highs)), color=colour)
    ax.set_ylim(bottom=0)
