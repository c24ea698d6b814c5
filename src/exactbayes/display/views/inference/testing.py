"""A test, and the decisions that follow from it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, GREY, ORANGE, bayes_factor_axis, name_rows, shade
from exactbayes.display.numbers import (
    cell,
    centre,
    evidence_words,
    from_log,
    interval,
    number,
    percent,
    probability,
    shortened,
)
from exactbayes.display.sheet import Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows, view_of
from exactbayes.display.views.inference.posteriors import (
    draw_against_prior,
    median_and_interval,
    median_words,
    setup_of,
)
from exactbayes.errors import Error
from exactbayes.inference import Decision, Discoveries, Event, HypothesisTest
from exactbayes.laws import Law
from exactbayes.results import Derivation, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000
_MOST_NAMED = 30


def bayes_factor_words(test: HypothesisTest) -> str:
    """Such as "BF10 = 55.11, very strong evidence for H1"."""
    name = "BF10" if test.log_bf10 >= 0 else "BF01"
    return f"{name} = {from_log(abs(test.log_bf10))}, {evidence_words(test.log_bf10)}"


@shows(HypothesisTest)
class TestView(View[HypothesisTest]):
    def __init__(self, result: HypothesisTest) -> None:
        super().__init__(result)
        self.error_of = "the Bayes factor" if result.has_bayes_factor else View.error_of

    def sheet(self) -> Sheet:
        test = self.result
        sides = [
            ("H0", shortened(test.hypotheses.null.description)),
            ("H1", shortened(test.hypotheses.alternative.description)),
        ]
        pair = f"H0: {self.null} against H1: {self.alternative}" if test.fitted else "H0 against H1"
        question = f"How do the data weigh {pair}?"
        sheet = Sheet(
            "Bayesian test", question, [*setup_of(test.fitted), *sides] if test.fitted else [], test.data
        )
        if test.shape:
            sheet.tables, sheet.sentence = [self.batch_grid(test.table())], self.batch_sentence()
        else:
            sheet.facts, sheet.sentence = [*self.effect_facts(), *self.evidence_facts()], self.sentence()
        return sheet

    @property
    def null(self) -> str:
        return shortened(self.result.null)

    @property
    def alternative(self) -> str:
        return shortened(self.result.alternative)

    @property
    def subject(self) -> tuple[str, Law] | None:
        """The expression that the null is about, and its posterior law."""
        test, event = self.result, self.result.hypotheses.null.event
        if test.fitted is None or not isinstance(event, Event):
            return None
        try:
            name = view_of(test.fitted.experiment).spelt(event.expression)
            return name, test.posterior.law_of(event.expression)
        except Error:
            # The test itself stands, even where the law of its subject cannot be had.
            return None

    @cached_property
    def effect(self) -> tuple[str, Law, tuple[float, float, float]] | None:
        """The subject, with its median and interval."""
        return None if (subject := self.subject) is None else (*subject, median_and_interval(subject[1]))

    @property
    def given(self) -> str:
        return " under H1" if self.result.hypotheses.null.point is not None else ""

    def effect_facts(self) -> list[Fact]:
        if self.effect is None:
            return []
        name, law, (median, low, high) = self.effect
        named = (
            f"{law}\n" if law.method == "closed form" and "\n" not in str(law) and len(str(law)) < 80 else ""
        )
        numbers = f"median {centre(median, low, high)}, 95% interval {interval(low, high)}"
        return [(f"{name}{self.given}", named + numbers)]

    def evidence_facts(self) -> list[Fact]:
        test = self.result
        facts: list[Fact] = [("p0", probability(test.log_p0)), ("p1", probability(test.log_p1))]
        if not test.has_bayes_factor:
            return [
                *facts,
                ("BF10", "none, since the prior is improper; truncate(prior, low, high) gives one"),
            ]
        factors = (
            f"{from_log(test.log_bf10)}  (BF01 {from_log(-test.log_bf10)}, log BF10 {number(test.log_bf10)})"
        )
        return [
            ("Prior p0", probability(-float(np.logaddexp(0, test.log_prior_odds)))),
            *facts,
            ("BF10", factors),
        ]

    def sentence(self) -> str:
        test = self.result
        belief = f"posterior probability of H0 is {probability(test.log_p0)}"
        effect = ""
        if self.effect:
            name, _, estimates = self.effect
            effect = f" {median_words(name, *estimates, 0.95)}{self.given}."
        if not test.has_bayes_factor:
            return f"The {belief} (H0: {self.null}).{effect}"
        sides = (f"H1 ({self.alternative})", f"H0 ({self.null})") if test.fitted else ()
        words = evidence_words(test.log_bf10, *sides)
        factor = bayes_factor_words(test).partition(",")[0]
        return f"The data give {words}, {factor}; the {belief}.{effect}"

    def apa(self) -> str:
        return self.apa_of("A Bayesian test", [])

    def apa_of(self, name: str, statistics: list[str], about: str = "") -> str:
        test = self.result
        if test.shape:
            raise Error(
                "An APA sentence is of one test, and this is a batch. Run one row, or use to_markdown()."
            )
        alternative, null = (
            f"{label} ({apa.greek(shortened(side.description))})" if test.fitted else label
            for label, side in (("H₁", test.hypotheses.alternative), ("H₀", test.hypotheses.null))
        )
        if test.has_bayes_factor:
            sides = f"{alternative} over {null}", f"{null} over {alternative}"
            verdict, evidence = evidence_words(test.log_bf10, *sides), [apa.bayes_factor(test.log_bf10)]
        else:
            verdict, evidence = f"{null} a posterior probability {apa.probability(test.p0)}", []
        sentence = ", ".join([f"{name}{about} gave {verdict}", *statistics, *evidence])
        if self.effect:
            subject, _, marks = self.effect
            under = self.given.replace("H1", "H₁")
            sentence += f"; for {apa.greek(subject)}{under}, {apa.estimate(*marks, is_bounded=subject in apa.BOUNDED)}"
        return f"{sentence}."

    def batch_grid(self, columns: dict[str, Any], rows: Any = None) -> Grid:
        kept = {name: each for name, each in columns.items() if name not in ("p1", "error")}
        kept = {name: each for name, each in kept.items() if not name.startswith("dropped") or np.any(each)}
        test, total = self.result, int(np.prod(self.result.shape))
        rows = np.arange(min(total, rows_shown())) if rows is None else rows

        def shown(column: Any) -> Any:
            return np.broadcast_to(column, test.shape if np.shape(column) != (total,) else total).flat[rows]

        table = {name: shown(each) for name, each in kept.items()}
        # From their logs, these are right past the range of a float.
        table["p0"] = list(map(probability, shown(test.log_p0)))
        if test.has_bayes_factor:
            table["bf10"] = list(map(from_log, table["log_bf10"]))
        grid = Grid.of(table)
        grid.total = total
        return grid

    def batch_sentence(self) -> str:
        test = self.result
        if not test.has_bayes_factor:
            return f"Of {np.size(test.p0):,} tests, p0 < 0.05 in {np.sum(test.p0 < 0.05):,}."
        above, below = (np.sum(sign * test.log_bf10 > np.log(3)) for sign in (1, -1))
        return f"Of {np.size(test.log_bf10):,} tests, BF10 > 3 in {above:,} and BF01 > 3 in {below:,}."

    def plots(self) -> dict[str, Plot]:
        if self.result.shape:
            return {"evidence": self.ranked}
        if self.result.fitted is None:
            return {"probabilities": self.probabilities}
        first: dict[str, Plot] = (
            {"posterior": self.against_prior} if self.subject else {"probabilities": self.probabilities}
        )
        return first | ({"robustness": self.robustness} if self.result.fitted.constants else {})

    def against_prior(self, ax: Axes) -> None:
        test, null, subject = self.result, self.result.hypotheses.null.event, self.subject
        assert isinstance(null, Event) and subject
        prior = test.posterior.experiment.prior_of(subject[0])
        draw_against_prior(ax, *subject, prior, null.region.edges)
        shade(ax, null.region, f"H0: {self.null}")
        ax.set_title(
            bayes_factor_words(test) if test.has_bayes_factor else f"p0 = {probability(test.log_p0)}"
        )

    def probabilities(self, ax: Axes) -> None:
        test = self.result
        rows = ({"prior": test.prior_p0} if test.has_bayes_factor else {}) | {"posterior": test.p0}
        p0, places = np.array(list(rows.values())), range(len(rows))
        labels = (f"H0: {self.null}", f"H1: {self.alternative}") if test.fitted else ("H0", "H1")
        ax.barh(places, p0, color=GREY, height=0.6, label=labels[0])
        ax.barh(places, 1 - p0, left=p0, color=BLUE, height=0.6, label=labels[1])
        name_rows(ax, rows)
        ax.set(xlim=(0, 1), xlabel="probability")

    def robustness(self, ax: Axes) -> None:
        view_of(self.result.sensitivity()).plots()["curve"](ax)

    def ranked(self, ax: Axes, reject: Any = None) -> None:
        test = self.result
        values = np.ravel(test.log_bf10 if test.has_bayes_factor else test.p0)
        ranks = np.unique(np.linspace(0, values.size - 1, _MOST_POINTS).round().astype(int))
        rows = np.argsort(values)[ranks]
        is_named = values.size <= _MOST_NAMED
        # Named tests are rows, so that their names can be read.
        points = np.array([values[rows], ranks] if is_named else [ranks + 1, values[rows]])
        mark = "o" if is_named else "."
        if reject is None:
            ax.plot(*points, mark, color=BLUE)
        else:
            for chosen, colour, label in ((True, ORANGE, "rejected"), (False, BLUE, "not rejected")):
                ax.plot(*points[:, np.ravel(reject)[rows] == chosen], mark, color=colour, label=label)
        if is_named:
            name_rows(
                ax, (", ".join(cell(each[row]) for each in test.keys.values()) or str(row) for row in rows)
            )
            ax.set(xlabel="p0", ylabel=", ".join(test.keys) or "row")
        else:
            ax.set(xlabel="tests, in order", ylabel="p0")
        if test.has_bayes_factor:
            bayes_factor_axis(ax, "x" if is_named else "y")


class _VerdictView(View[Any]):
    """A test's own view, with the verdict added."""

    def __init__(self, result: Decision | Discoveries) -> None:
        super().__init__(result)
        self.inner = view_of(result.test)

    def sheet(self) -> Sheet:
        sheet = self.inner.sheet()
        sheet.facts += self.facts()
        sheet.sentence = f"{sheet.sentence} {self.sentence()}"
        if self.result.test.shape:
            sheet.tables = [TestView(self.result.test).batch_grid(self.result.table())]
        return sheet

    def facts(self) -> list[Fact]:
        raise NotImplementedError

    def sentence(self) -> str:
        raise NotImplementedError

    def plots(self) -> dict[str, Plot]:
        if self.result.test.shape:
            return {"evidence": lambda ax: TestView(self.result.test).ranked(ax, self.result.reject)}
        return self.inner.plots()

    def apa(self) -> str:
        return f"{self.inner.apa()} {self.sentence().replace('H0', 'H₀')}"

    def derivation(self) -> Derivation | None:
        return self.inner.derivation()


@shows(Decision)
class DecisionView(_VerdictView):
    def facts(self) -> list[Fact]:
        decision = self.result
        thresholds = {"p0": decision.p0_threshold, "BF10": decision.bf10_threshold}
        same = " or ".join(
            f"{name} = {number(value)}" for name, value in thresholds.items() if value is not None
        )
        facts: list[Fact] = [
            ("Rule", f"reject if {decision.rule}" + (f"; it flips at {same}" if same else ""))
        ]
        if not decision.test.shape:
            facts.append(("Decision", "reject H0" if decision.reject else "do not reject H0"))
            facts += [] if decision.expected_loss is None else [("Expected loss", decision.expected_loss)]
        return facts

    def sentence(self) -> str:
        decision = self.result
        if decision.test.shape:
            return f"The rule {decision.rule} rejects H0 in {np.sum(decision.reject):,}."
        return f"By the rule {decision.rule}, H0 is {'' if decision.reject else 'not '}rejected."

    def sensitivity(self) -> Result:
        sensitivity: Result = self.result.sensitivity()
        return sensitivity


@shows(Discoveries)
class DiscoveriesView(_VerdictView):
    def facts(self) -> list[Fact]:
        found = self.result
        prior: list[Fact] = [("Prior p0", found.test.prior_p0)] if found.test.has_bayes_factor else []
        return [
            *prior,
            ("Discoveries", found.count),
            ("Expected false", percent(float(number(found.expected_fdr, 3)))),
        ]

    def sentence(self) -> str:
        found, test = self.result, self.result.test
        given = (
            f", with prior probability {number(test.prior_p0)} for each null" if test.has_bayes_factor else ""
        )
        return f"At a false-discovery rate of {percent(found.fdr)}{given}, H0 is rejected in {found.count:,}."
