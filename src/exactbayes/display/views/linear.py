"""Regressions and ANOVAs, their estimates and their follow-up tests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display import apa
from exactbayes.display.canvas import (
    BLUE,
    COLOURS,
    GREY,
    bayes_factor_axis,
    draw_intervals,
    name_columns,
    name_rows,
)
from exactbayes.display.numbers import (
    digits_to_tell_apart,
    evidence_words,
    from_log,
    moments_note,
    number,
    percent,
    probability,
    share_shown,
)
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows, view_of
from exactbayes.display.views.inference import ComparisonView, InclusionView
from exactbayes.display.views.inference.comparisons import draw_probabilities
from exactbayes.display.views.inference.joint import joint_plot
from exactbayes.linear.anovas import Anova
from exactbayes.linear.comparison import LinearComparison
from exactbayes.linear.estimates import Estimates
from exactbayes.linear.ordering import OrderTest
from exactbayes.linear.pairwise import PairwiseTests
from exactbayes.linear.parameters import Parameters
from exactbayes.linear.regressions import Regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EFFECTS = {"scale": "fixed effects", "random_scale": "random effects", "covariate_scale": "covariates"}
_MOST_MEANS_DRAWN = 60
_MOST_SAID = 6


class LinearView(ComparisonView):
    result: LinearComparison
    title = ""

    def design(self) -> list[Fact]:
        raise NotImplementedError

    def sheet(self) -> Sheet:
        result, sheet = self.result, super().sheet()
        sheet.title = self.title
        sheet.question = f"Which of the terms explain {result.space.response.label}?"
        sheet.setup = [("Formula", result.formula), *self.design()]
        sheet.setup += [("In every model", ", ".join(result.kept))] * bool(result.kept)
        sheet.setup += [("Model prior", f"{result.model_prior}, over {len(result.names):,} models")]
        models = sheet.tables[0]
        leaders = result.table(len(models.rows))
        extra = {"R2": leaders["r2"]} if "r2" in leaders else {}
        if result.method == "quasi-Monte Carlo":
            extra["error"] = [number(error, 2) for error in leaders["error"]]
        models.header = [*models.header, *extra]
        models.rows = [[*row, *(column[i] for column in extra.values())] for i, row in enumerate(models.rows)]
        if not result.kept:
            models.caption = "Bayes factors are against 1, the intercept alone."
        sheet.tables += [self.inclusion_grid()] * (len(result.terms) > 1)
        return sheet

    def inclusion_grid(self) -> Grid:
        result = self.result
        grid = InclusionView(result.inclusion()).sheet().tables[0]
        grid.caption = "Inclusion of each term."
        if any(len(term.variables) > 1 for term in result.space.free):
            matched = result.inclusion(matched=True).log_bf
            grid.header = [*grid.header, "BF, matched models"]
            grid.rows = [[*row, from_log(matched[row[0]])] for row in grid.rows]
        return grid


@shows(Regression)
class RegressionView(LinearView):
    result: Regression
    title = "Bayesian linear regression"

    def design(self) -> list[Fact]:
        result = self.result
        references = ", ".join(f"{name} = {levels[0]}" for name, levels in result.levels.items())
        prior = f"Zellner-Siow, scale {number(result.scales['scale'])}"
        return [
            *[("Reference", references)] * bool(references),
            ("Prior", prior),
            *(("Note", each) for each in result.notes),
        ]

    def plots(self) -> dict[str, Plot]:
        return super().plots() | {"coefficients": self.coefficients}

    def coefficients(self, ax: Axes) -> None:
        EstimatesView(self.result.coefficients()).slopes(ax)


@shows(Anova)
class AnovaView(LinearView):
    result: Anova
    title = "Bayesian analysis of variance"

    def design(self) -> list[Fact]:
        layout = self.result.layout

        def counted(factors: Any) -> str:
            return ", ".join(f"{factor.label} ({layout.levels(factor):,} levels)" for factor in factors)

        facts = [("Fixed factors", counted(layout.fixed)), ("Random factors", counted(layout.random))]
        facts += [
            (f"Within {subject.label}", ", ".join(factor.label for factor in layout.within(subject)))
            for subject in layout.random
        ]
        facts += [("Covariates", ", ".join(map(str, layout.measures[1:])))]
        facts += [("First empty cell", layout.empty_cell(layout.fixed) or "")]
        scales = ", ".join(
            f"{number(value)} for {_EFFECTS[name]}" for name, value in self.result.scales.items()
        )
        return [fact for fact in (*facts, ("Prior scales", scales)) if fact[1]]

    def plots(self) -> dict[str, Plot]:
        layout = self.result.layout
        drawable = layout.fixed and layout.levels(layout.fixed[0]) <= _MOST_MEANS_DRAWN
        return super().plots() | ({"means": self.means} if drawable else {})

    def means(self, ax: Axes) -> None:
        layout = self.result.layout
        factors = layout.fixed[:2]
        if np.prod([layout.levels(factor) for factor in factors]) > _MOST_MEANS_DRAWN:
            factors = factors[:1]
        EstimatesView(self.result.means(":".join(factor.label for factor in factors))).means(ax)


@shows(Estimates)
class EstimatesView(View[Estimates]):
    error_of = "each tail probability"

    def sheet(self) -> Sheet:
        result = self.result
        table = result.table(rows_shown())
        digits = list(map(digits_to_tell_apart, table["low"], table["high"]))
        table |= {name: list(map(number, table[name], digits)) for name in ("mean", "low", "high")}
        grid = Grid.of(table, f"From low to high is the {percent(result.level)} interval with equal tails.")
        grid.total, grid.note = len(result), moments_note([], table["sd"])
        question = f"What are the {result.title[0].lower()}{result.title[1:]}?"
        sheet = Sheet(
            f"{result.title}, {result.basis}", question, data=result.data, tables=[grid], terse=True
        )
        labels = (", ".join(map(str, row)) for row in zip(*result.keys.values(), strict=True))
        rows = list(
            map("{}: {} [{}, {}]".format, labels, table["mean"][:_MOST_SAID], table["low"], table["high"])
        )
        said = "; ".join(rows + ["and so on"] * (len(result) > _MOST_SAID))
        sheet.sentence = f"The posterior means, with {percent(result.level)} credible intervals, are {said}."
        return sheet

    def sensitivity(self) -> None:
        """A table has no one quantity to follow."""

    def plots(self) -> dict[str, Plot]:
        return {"intervals": self.slopes if self.result.title == "Coefficients" else self.means}

    def plot_named(self, kind: str) -> Plot:
        return joint_plot(self.result, kind) or super().plot_named(kind)

    def apa(self) -> str:
        return apa.estimates(self.result.summary())

    def slopes(self, ax: Axes) -> None:
        """The intercept is left out, as its units are not a slope's."""
        table = {name: column[1:] for name, column in self.result.table(MOST_ROWS + 1).items()}
        ax.axvline(0, color=GREY, linewidth=0.8)
        what = f"slope, {self.result.basis}\nmean and {percent(self.result.level)} interval"
        marks = (table[name] for name in ("mean", "low", "high"))
        draw_intervals(ax, what, table["term"], len(self.result) - 1, *marks, has_units=True)

    def means(self, ax: Axes) -> None:
        """The factor with most levels runs along the axis, and the others give a line each."""
        result, table = self.result, self.result.table(_MOST_MEANS_DRAWN)
        keys = {name: list(map(str, column[:_MOST_MEANS_DRAWN])) for name, column in result.keys.items()}
        name = max(keys, key=lambda name: len(set(keys[name])))
        along = keys.pop(name)
        levels = list(dict.fromkeys(along))
        lines = np.array([", ".join(column[row] for column in keys.values()) for row in range(len(along))])
        labels, handles = list(dict.fromkeys(lines.tolist())), []
        for place, label in enumerate(labels):
            own, colour = lines == label, COLOURS[place % len(COLOURS)]
            x = np.array(list(map(levels.index, along)))[own] + 0.25 * ((place + 0.5) / len(labels) - 0.5)
            ax.vlines(x, table["low"][own], table["high"][own], color=colour)
            handles += ax.plot(x, table["mean"][own], "o-" if keys else "o", color=colour, linewidth=0.8)
        name_columns(ax, levels)
        ax.set_xlabel(name + share_shown(len(along), len(result)))
        ax.set_ylabel(f"mean and {percent(result.level)} interval")
        ax.set_title(result.title, loc="center")
        if keys:
            ax.legend(
                handles, labels, title=", ".join(keys), frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
            )


@shows(Parameters)
class ParametersView(View[Parameters]):
    def sheet(self) -> Sheet:
        return view_of(self.result.comparison).sheet()


@shows(PairwiseTests)
class PairwiseView(View[PairwiseTests]):
    def sheet(self) -> Sheet:
        tests, table = self.result, self.result.table()
        columns = {name: table[name] for name in ("first", "second", "difference", "t", "df")}
        columns |= {"paired": tests.paired} if any(tests.paired) else {}
        log_odds = tests.log_bf10 + np.log(tests.prior_odds)
        columns |= {
            "BF10": list(map(from_log, tests.log_bf10)),
            "posterior odds": list(map(from_log, log_odds)),
        }
        differing = int((log_odds > np.log(3)).sum())
        return Sheet(
            f"Pairwise t-tests of {tests.term}",
            f"Which levels of {tests.term} differ?",
            [
                ("Prior", f"delta ~ Cauchy(0, {number(tests.scale)})"),
                ("Prior odds", f"{number(tests.prior_odds)} for each difference, allowing for their number"),
            ],
            tests.data,
            tables=[Grid.of(columns)],
            sentence=f"The posterior odds of a difference are above 3 for {differing} of {len(log_odds)} pairs.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"pairs": self.pairs}

    def pairs(self, ax: Axes) -> None:
        tests = self.result
        shown = np.sort(np.argsort(-tests.log_bf10)[:MOST_ROWS])
        ax.barh(range(len(shown)), tests.log_bf10[shown], color=BLUE, height=0.6)
        ax.axvline(-np.log(tests.prior_odds), color=GREY, linestyle=":", label="even posterior odds")
        name_rows(ax, (f"{tests.first[row]} vs {tests.second[row]}" for row in shown))
        bayes_factor_axis(ax, "x")
        ax.set_xlabel("BF10" + share_shown(len(shown), len(tests.log_bf10), "largest"))


@shows(OrderTest)
class OrderView(View[OrderTest]):
    def sheet(self) -> Sheet:
        test = self.result
        return Sheet(
            f"Order of the means of {test.factor}",
            f"Are the means in the order {test.hypothesis}?",
            [("Hypothesis", test.hypothesis), ("Model", test.model)],
            test.data,
            [
                ("Prior probability", test.prior_probability),
                ("Posterior probability", probability(test.log_probability)),
                ("BF against any order", from_log(test.log_bf)),
                ("BF against equal means", from_log(test.log_bf10)),
            ],
            sentence=f"The Bayes factor for {test.hypothesis} against equal means is {from_log(test.log_bf10)}: "
            f"{evidence_words(test.log_bf10, 'the order', 'equal means')}.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"probability": self.bars}

    def bars(self, ax: Axes) -> None:
        test = self.result
        draw_probabilities(ax, [test.hypothesis], [test.prior_probability], [test.probability], "probability")
        ax.set_xlim(0, 1)
