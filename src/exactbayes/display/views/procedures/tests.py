"""A standard test: what it assumed, its statistics, and its evidence as the data came in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, bayes_factor_axis, shade
from exactbayes.display.numbers import cell, digits_to_tell_apart, evidence_words, from_log, number
from exactbayes.display.sheet import Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.inference.posteriors import PosteriorView, draw_against_prior
from exactbayes.display.views.inference.testing import TestView, bayes_factor_words
from exactbayes.laws import Law, Region
from exactbayes.procedures.standard.experiment import StandardExperiment
from exactbayes.procedures.standard.result import Descriptives, Fitted, SequentialTest, StandardTest
from exactbayes.procedures.tables.model import ContingencyModel, ContingencyPosterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SPELT = {"cohen_d": "Cohen's d", "cramers_v": "Cramér's V", "chi2": "χ²", "r2": "R²"}
_MOST_COLUMNS = 12
_LOOKS_SHOWN = 12


def _meaning(fitted: Fitted) -> list[Fact]:
    meaning = fitted.context.meaning
    return [("Effect", f"{fitted.parameters[0]} is {meaning}")] if meaning else []


@shows(StandardExperiment, ContingencyModel)
class StandardExperimentView(View[StandardExperiment | ContingencyModel]):
    def sheet(self) -> Sheet:
        return Sheet(self.result.title, setup=[("Prior", self.result.prior_statement)])


@shows(Fitted)
class FittedView(PosteriorView):
    result: Fitted

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        sheet.title, sheet.setup = f"{self.result.title}: posterior", [*_meaning(self.result), *sheet.setup]
        return sheet


@shows(StandardTest)
class StandardTestView(TestView):
    result: StandardTest

    def sheet(self) -> Sheet:
        sheet, fitted = super().sheet(), self.result.fitted
        sheet.title, sheet.setup = fitted.title, [*_meaning(fitted), *sheet.setup]
        if self.result.shape:
            return sheet
        quoted = ", ".join(
            f"{_SPELT.get(name, name)} = {cell(value)}" for name, value in fitted.statistics.items()
        )
        sheet.facts = [("Statistics", quoted), *sheet.facts]
        if samples := self.result.samples:
            sheet.tables = [_samples_grid(samples)]
            if len(samples.names) == 2:
                sheet.facts.insert(
                    0, ("Difference", f"{number(float(samples.difference))} ({' - '.join(samples.names)})")
                )
        if isinstance(fitted, ContingencyPosterior) and fitted.counts.shape[1] <= _MOST_COLUMNS:
            sheet.tables = [_counts_grid(fitted)]
        return sheet

    def apa(self) -> str:
        """Any standard test has this, from its title, its statistics, what its effect means and its prior."""
        fitted, samples = self.result.fitted, self.result.samples
        title = (
            fitted.title
            if fitted.title.split()[0].endswith("'s")
            else fitted.title[0].lower() + fitted.title[1:]
        )
        if self.result.shape:
            return super().apa()
        sizes = {used.variable: f"n = {np.sum(used.n):,.0f}" for used in fitted.data if np.any(used.n)}
        if samples:
            sizes = {
                name: f"n = {size:,}, {apa.mean_and_sd(mean, sd)}"
                for name, size, mean, sd in zip(*samples[:4], strict=True)
            }
        if samples or len(sizes) == 2:
            about = " of " + " against ".join(f"{name} ({words})" for name, words in sizes.items())
        else:
            about = "".join(f" ({'k' if of == 'studies' else 'N'}{words[1:]})" for of, words in sizes.items())
        name, meaning = apa.greek(fitted.parameters[0]), fitted.context.meaning
        sentences = [self.apa_of(f"A Bayesian {title}", apa.statistics(fitted.statistics), about)]
        sentences += [f"Here {name} is {meaning}."] * bool(meaning)
        if not (self.result.hypotheses.null.prior and self.result.hypotheses.alternative.prior):
            sentences.append(f"The prior was {apa.greek(fitted.prior_text)}.")
        return " ".join(sentences)

    @property
    def subject(self) -> tuple[str, Law] | None:
        test = self.result
        if test.hypotheses.null.event is None and test.fitted.has_effect:
            return test.fitted.parameters[0], test.effect
        return super().subject

    @property
    def given(self) -> str:
        return " under H1" if self.result.hypotheses.null.event is None else super().given

    def plots(self) -> dict[str, Plot]:
        can_replay = self.result.fitted.context.replay and not self.result.shape
        return super().plots() | ({"sequential": self.sequence} if can_replay else {})

    def against_prior(self, ax: Axes) -> None:
        test = self.result
        if test.hypotheses.null.event is not None:
            super().against_prior(ax)
            return
        name = test.fitted.parameters[0]
        draw_against_prior(ax, name, test.effect, test.fitted.experiment.prior_of(name), (0.0,))
        shade(ax, Region.point(0), "H0: independence")
        ax.set_title(bayes_factor_words(test))

    def sequence(self, ax: Axes) -> None:
        SequentialView(self.result.sequential()).path(ax)


def _samples_grid(samples: Descriptives) -> Grid:
    rows = []
    for name, size, mean, sd in zip(*samples[:4], strict=True):
        # Means far from zero beside their spread keep the digits in which they differ.
        digits = digits_to_tell_apart(float(mean - sd), float(mean + sd))
        rows.append([name, int(size), number(float(mean), digits), float(sd)])
    return Grid(list(samples.table()), rows)


def _counts_grid(fitted: ContingencyPosterior) -> Grid:
    rows, columns = fitted.levels
    grid = Grid.of(
        {"": np.array(rows, object), **dict(zip(columns, fitted.counts.T.astype(int), strict=True))}
    )
    grid.caption = "Counts"
    return grid


@shows(SequentialTest)
class SequentialView(StandardTestView):
    result: SequentialTest

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        sheet.title += ", as the data came in"
        return sheet

    def batch_grid(self, columns: dict[str, Any], rows: Any = None) -> Grid:
        count = len(self.result.n)
        looks = np.unique(np.linspace(0, count - 1, min(count, rows_shown(_LOOKS_SHOWN))).round().astype(int))
        return super().batch_grid(columns, looks if rows is None else rows)

    def batch_sentence(self) -> str:
        n, log_bf10 = self.result.n[-1], self.result.log_bf10[-1]
        return f"After all {n} observations, BF10 = {from_log(log_bf10)}: {evidence_words(log_bf10)}."

    def plots(self) -> dict[str, Plot]:
        return {"sequential": self.path}

    def path(self, ax: Axes) -> None:
        n, log_bf10 = self.result.n, self.result.log_bf10
        ax.plot(n, log_bf10, color=BLUE, marker="o" if len(n) <= 60 else None, markersize=3.5)
        ax.set(xlabel="observations so far", title=f"BF10 = {from_log(log_bf10[-1])} after {n[-1]}")
        ax.locator_params(axis="x", integer=True)
        bayes_factor_axis(ax)
