"""An A/B test of several metrics, or of segments that are shrunk: a row for each lift."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display.canvas import BLUE, GREY, ORANGE, beside, name_rows
from exactbayes.display.numbers import interval, number
from exactbayes.display.sheet import MOST_ROWS, Fact, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.inference.posteriors import median_and_interval
from exactbayes.display.views.procedures.arms import (
    ABTestView,
    draw_lifts,
    lift_caption,
    lift_grid,
    lift_labels,
    lift_name,
    split_facts,
)
from exactbayes.procedures.ab.metrics import ABMetrics
from exactbayes.procedures.ab.segments import RATIO_PRIOR, SegmentLifts
from exactbayes.results import Derivation, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _sure(table: dict[str, Any]) -> str:
    chances = table["prob_better"]
    return (
        f"Of {len(chances):,} lifts, P(better) > 0.95 in {np.sum(chances > 0.95):,} "
        f"and P(worse) > 0.95 in {np.sum(chances < 0.05):,}."
    )


@shows(ABMetrics)
class ABMetricsView(View[ABMetrics]):
    def __init__(self, result: ABMetrics) -> None:
        super().__init__(result)
        self.tests = dict(zip(result.metrics, result.members, strict=True))
        self.most = max(rows_shown() // (len(self.tests) * (len(result.labels) - 1)), 1)

    def sheet(self) -> Sheet:
        setup: list[Fact] = [("Control", self.result.labels[0])]
        for name, test in self.tests.items():
            better, outcomes = "lower" if test.lower_is_better else "higher", test.outcomes
            notes = outcomes.model_text.removeprefix(outcomes.model)
            lines = f"{outcomes.quantity}, {better} is better; {lift_name(test)}\nPrior: {outcomes.prior_text}{notes}"
            setup.append((name, lines))
        table = self.result.table(self.most)
        is_cut = self.most < np.prod(self.result.shape[1:])
        grid = lift_grid(table, f"The first {self.most} tests of each metric" if is_cut else "")
        mismatches = [fact for test in self.tests.values() for fact in split_facts(test)]
        question = "How does each arm differ from the control, in each metric?"
        return Sheet(
            "A/B test of several metrics",
            question,
            setup,
            self.result.data,
            mismatches[:1],
            [grid],
            _sure(table),
        )

    def plots(self) -> dict[str, Plot]:
        return {"better": self.chances}

    def plot_named(self, kind: str) -> Plot:
        """A metric's name gives its own first plot."""
        if kind in self.tests:
            return next(iter(ABTestView(self.tests[kind]).plots().values()))
        return super().plot_named(kind)

    def chances(self, ax: Axes) -> None:
        """The lifts are in different units, so what they share an axis for is their chance to be an improvement."""
        table = self.result.table(self.most)
        medians, chances = table["lift"], table["prob_better"]
        ax.barh(np.arange(len(chances)), chances, color=BLUE, height=0.6)
        name_rows(ax, lift_labels(table))
        for row, median in enumerate(medians):
            beside(ax, row, f"lift {number(median, 3)}")
        ax.axvline(0.5, color=GREY, linestyle=":")
        ax.set(xlim=(0, 1), xlabel=f"chance to be better than {self.result.labels[0]}")

    def sensitivity(self) -> Result | None:
        return None

    def derivation(self) -> Derivation | None:
        if self.result.shape[1:]:
            return None
        steps = [
            step._replace(title=f"{name}: {step.title}")
            for name, test in self.tests.items()
            for step in test.explain().steps
        ]
        return Derivation(tuple(steps))


@shows(SegmentLifts)
class SegmentLiftsView(View[SegmentLifts]):
    def sheet(self) -> Sheet:
        result, test = self.result, self.result.test
        effect, likelihood, mu = (
            ("log ratio to", "binomial", f"~ {RATIO_PRIOR}")
            if test.outcomes.is_ratio
            else ("difference from", "normal", "is flat")
        )
        model = (
            f"In each segment, an arm's {effect} {test.labels[0]} in its {test.outcomes.quantity} is N(mu, tau^2).\n"
            f"Each segment's data give a {likelihood} likelihood for it. The arms' own priors are not used."
        )
        priors = "\n".join(
            f"{label}: mu {mu}, tau ~ {str(law).partition(' = ')[0]}" for label, law in result.spreads.items()
        )
        setup: list[Fact] = [
            ("Model", model),
            ("Prior", priors),
            *[("Better", "lower")] * test.lower_is_better,
        ]
        facts = split_facts(test)
        for label, posterior in result.posteriors.items():
            mean, spread = (
                result.as_lift(median_and_interval(posterior["mu"])),
                median_and_interval(posterior["tau"]),
            )
            words = (f"{number(median)} {interval(low, high)}" for median, low, high in (mean, spread))
            facts.append((label, "a typical segment's lift is {}; tau is {}".format(*words)))
        grid = lift_grid(result.table(), lift_caption(test))
        question = "How much does the lift differ between the segments?"
        return Sheet(
            "A/B test, with segments shrunk",
            question,
            setup,
            result.data,
            facts,
            [grid],
            _sure(result.table()),
        )

    def plots(self) -> dict[str, Plot]:
        return {"lift": self.lifts}

    def lifts(self, ax: Axes) -> None:
        table = self.result.table()
        draw_lifts(ax, table, lift_name(self.result.test))
        alone = table["unshrunk"][:MOST_ROWS]
        ax.plot(alone, np.arange(len(alone)), "x", color=ORANGE, label="the segment alone")
