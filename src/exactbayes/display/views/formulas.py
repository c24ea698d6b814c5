"""A regression by formula: its table of coefficients, its fitted curve, its groups and its survival curves."""

from __future__ import annotations

import textwrap
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, COLOURS, GREY, draw_intervals, name_columns
from exactbayes.display.numbers import centre, interval, number, percent
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet
from exactbayes.display.view import Plot, shows, view_of
from exactbayes.display.views.inference import ComparisonView, PosteriorView, SummaryView
from exactbayes.display.views.inference.posteriors import (
    median_and_interval,
    modes_fact,
    summary_grid,
    summary_words,
)
from exactbayes.display.views.models import ModelView
from exactbayes.errors import Error
from exactbayes.formulas import Coefficients, FormulaModel, FormulaPosterior, Submodels
from exactbayes.formulas.means import Means
from exactbayes.notation import Node

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOTE_WIDTH = 80
_ALONG_A_CURVE = 13
_MOST_POINTS = 2000
# A curve is a mean over this many rows at most, evenly spaced.
_MOST_AVERAGED = 500
_BAND = "median and 95% interval"


def _title(model: FormulaModel) -> str:
    layout = model.layout
    pieces = "piecewise " * (len(layout.edges) > 2)
    return f"Bayesian {'mixed ' * bool(layout.groups)}{pieces}{layout.family.title} regression"


def _setup(model: FormulaModel) -> list[Fact]:
    layout, priors = model.layout, model.writer.priors
    width = max(map(len, priors))
    counts = {each.label: len(layout.rows.columns.factors[each.column].levels) for each in layout.groups}
    pieces = zip(model.writer.intercepts, layout.edges, strict=False) if len(layout.edges) > 2 else ()
    facts = {
        "Formula": layout.text,
        "Options": ", ".join(f"{name}={each}" for name, each in layout.options.items() if name != "levels"),
        "Outcomes": (" < " if layout.kind == "ordinal" else " is 0, ").join(layout.outcomes)
        + " is 1" * (layout.kind == "binomial" and bool(layout.outcomes)),
        "Reference": ", ".join(f"{name} = {levels[0]}" for name, levels in layout.levels.items()),
        "Groups": ", ".join(f"{label} ({count:,})" for label, count in counts.items()),
        "Pieces": ", ".join(f"{label} from {number(start)}" for label, start in pieces),
        "Priors": "\n".join(f"{label:{width}} ~ {priors[label]}" for label in model.labels),
    }
    return [fact for fact in facts.items() if fact[1]]


def _notes(table: Coefficients) -> list[Fact]:
    return [("Note", textwrap.fill(note, _NOTE_WIDTH)) for note in table.notes]


def _grid(table: Coefficients) -> Grid:
    grid = summary_grid(table.plain)
    if table.ratio:
        grid.header = [*grid.header, table.ratio, f"{percent(table.level)} interval"]
        ratios = (
            [centre(*ends), interval(*ends[1:])] if (ends := table.ratio_of(label)) else ["", ""]
            for label in table.rows
        )
        grid.rows = [[*row, *more] for row, more in zip(grid.rows, ratios, strict=False)]
    return grid


@shows(FormulaModel)
class FormulaModelView(ModelView):
    result: FormulaModel

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        sheet.title, sheet.facts = _title(self.result), [("Model", self.result.text)]
        sheet.setup = _setup(self.result)
        return sheet

    def spelt(self, expression: Node) -> str:
        return str(self.result.labelled(expression))

    def plots(self) -> dict[str, Plot]:
        return {label: partial(self.prior, label) for label in self.result.labels}


@shows(Coefficients)
class CoefficientsView(SummaryView):
    result: Coefficients

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        sheet.tables = [_grid(self.result)]
        sheet.facts += _notes(self.result)
        return sheet

    def intervals(self, ax: Axes) -> None:
        SummaryView(self.result.plain).intervals(ax)


@shows(Submodels)
class SubmodelsView(ComparisonView):
    result: Submodels

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        sheet.question = f"Which of the terms explain {self.result.space.response.label}?"
        sheet.setup = _setup(self.result.full.model)
        inclusion = view_of(self.result.inclusion()).sheet().tables[0]
        inclusion.caption = "Inclusion of each term."
        sheet.tables += [inclusion] * (len(self.result.terms) > 1)
        return sheet


@shows(FormulaPosterior)
class FormulaView(PosteriorView):
    result: FormulaPosterior

    def __init__(self, result: FormulaPosterior) -> None:
        super().__init__(result)
        self.layout, self.columns = result.model.layout, result.rows.columns
        self.where = " in a typical group" * bool(self.layout.groups)
        self.slopes = [each.label for each in result.model.writer.predictors]

    def sheet(self) -> Sheet:
        fit, table = self.result, self.result.summary()
        question = f"How does {self.layout.response} depend on its predictors?"
        sheet = Sheet(_title(fit.model), question, _setup(fit.model), fit.data, tables=[_grid(table)])
        with suppress(Error):
            sheet.facts.append(("Log evidence", number(fit.log_evidence, 7)))
        sheet.facts += modes_fact(table.modes) + _notes(table)
        slopes = {label: table[label] for label in self.slopes[:MOST_ROWS]}
        sheet.sentence, sheet.terse = summary_words(replace(table, rows=slopes or table.rows)), True
        return sheet

    def apa(self) -> str:
        return apa.estimates(self.result.summary(*self.slopes), _title(self.result.model))

    def plots(self) -> dict[str, Plot]:
        layout = self.layout
        plots: dict[str, Plot] = {"coefficients": self.coefficients}
        if layout.is_survival:
            few = (name for name in (*layout.labelled, *layout.numeric) if self._strata(name))
            plots["survival"] = partial(self.survival, next(few, None))
        elif known := [*layout.numeric, *layout.labelled]:
            varied = (name for name in layout.numeric if not self._strata(name))
            plots["curve"] = partial(self.curve, next(varied, known[0]))
        return plots | {name: partial(self.groups, name) for name in self.result.levels}

    def plot_named(self, kind: str) -> Plot:
        """Also "curve x" and "survival x" for a column, "groups", and any expression of the parameters."""
        word, _, column = kind.partition(" ")
        if word in ("curve", "survival") and (word == "survival") != self.layout.is_survival:
            raise Error(
                f"The {self.layout.kind} family has no plot {word}. It has {', '.join(self.plots())}."
            )
        if word in ("curve", "survival") and column:
            self.result.require_column(column)
            return partial(getattr(self, word), column)
        if kind == "groups" and self.result.levels:
            return partial(self.groups, next(iter(self.result.levels)))
        return self.intervals if kind == "intervals" else super().plot_named(kind)

    def intervals(self, ax: Axes) -> None:
        CoefficientsView(self.result.summary()).intervals(ax)

    def coefficients(self, ax: Axes) -> None:
        """The intercept is left out, as its units are not a slope's."""
        from matplotlib.ticker import LogLocator, NullLocator

        table = self.result.summary(*self.slopes[:MOST_ROWS])
        marks = np.array([[row[key] for key in ("median", "low", "high")] for row in table.rows.values()]).T
        is_ratio = bool(table.ratio) and np.abs(marks).max() < 100
        what = table.ratio if is_ratio else "coefficient" if self.slopes else "parameter"
        ax.axvline(float(is_ratio), color=GREY, linewidth=0.8)
        total = len(self.slopes or table.rows)
        shown = np.exp(marks) if is_ratio else marks
        draw_intervals(ax, f"{what}: {_BAND}", list(table.rows), total, *shown, has_units=True)
        if is_ratio:
            ax.set_xscale("log")
            if (span := np.ptp(np.append(marks, 0))) > 1:
                steps = (1, 2, 3, 5, 7) if span < 2 else (1, 2, 5) if span < 5 else (1,)
                ax.xaxis.set_major_locator(LogLocator(subs=steps))
            else:
                ax.set_xscale("linear")
                ax.locator_params(axis="x", nbins=4)
            ax.xaxis.set_major_formatter("{x:.10g}")
            ax.xaxis.set_minor_locator(NullLocator())

    def groups(self, name: str, ax: Axes) -> None:
        """In the order of their effects. Of many groups, some from across that order."""
        law, labels = self.result[name], self.result.levels[name]
        order = np.argsort(-law.mean())
        shown = order[_spaced(len(order), MOST_ROWS)]
        marks = np.array([median_and_interval(law[k]) for k in shown]).T
        some = f" ({len(shown)} of {len(order):,}, evenly by rank)" * (len(shown) < len(order))
        ax.axvline(0, color=GREY, linewidth=0.8)
        draw_intervals(ax, f"{name}: {_BAND}{some}", [labels[k] for k in shown], len(shown), *marks)
        ax.set_ylabel(self.result.model.writer.effects[name][1].label)

    def curve(self, column: str, ax: Axes) -> None:
        """The mean over the rows with the column set to each value, over the rows themselves."""
        layout, columns, means = self.layout, self.columns, Means(self.result, typical=True)
        amounts = layout.option(columns, "trials") * layout.option(columns, "exposure")
        y, scores = columns.numbers[layout.response] / amounts, self.result.model.scores
        y = np.take(scores, y.astype(np.intp)) if scores else y
        rows, shown = _spaced(len(y), _MOST_AVERAGED), _spaced(len(y), _MOST_POINTS)
        strata = self._strata(column, MOST_ROWS if column in columns.factors else 2)
        if column in columns.factors and not strata:
            raise Error(f"{column} has more than {MOST_ROWS} levels, which is too many to draw.")
        if strata:
            values, x = list(strata), np.argmax(list(strata.values()), axis=0).astype(float)
            x[shown] += np.random.default_rng(0).uniform(-0.15, 0.15, len(shown))
        else:
            x = columns.numbers[column]
            values = np.linspace(x.min(), x.max(), _ALONG_A_CURVE).tolist()
        unit = {layout.given["exposure"]: 1.0} if "exposure" in layout.given else {}
        marks = np.array([median_and_interval(means.law(unit | {column: each}, rows)) for each in values]).T
        ax.plot(x[shown], y[shown], ".", color=GREY, alpha=0.35, label="data")
        label = f"fitted mean{self.where}, with its 95% interval"
        if strata:
            ax.vlines(range(len(values)), *marks[1:], color=BLUE, linewidth=2)
            ax.plot(marks[0], "o", color=BLUE, label=label)
            name_columns(ax, [each if isinstance(each, str) else number(each) for each in values])
        else:
            _band(ax, np.array(values), marks, BLUE, label)
        per = "".join(
            f" / {layout.options[each]}" for each in ("trials", "exposure") if each in layout.options
        )
        ax.set(xlabel=column, ylabel=layout.response + per)
        if layout.outcomes:
            ax.set_yticks(scores, layout.outcomes)

    def survival(self, column: str | None, ax: Axes) -> None:
        """For the rows at each level of a column, their mean chance of survival over their Kaplan-Meier steps."""
        layout, columns = self.layout, self.columns
        y, is_seen = columns.numbers[layout.response], layout.option(columns, "event") == 1
        strata = self._strata(column) if column else {"": np.full(len(y), True)}
        if not strata:
            raise Error(f"{column} has more than {len(COLOURS)} values, which is too many curves to draw.")
        for (level, inside), colour in zip(strata.items(), COLOURS, strict=False):
            rows, end = np.flatnonzero(inside)[_spaced(inside.sum(), _MOST_AVERAGED)], y[inside].max()
            times = np.union1d(
                end * np.linspace(0, 1, _ALONG_A_CURVE) ** 1.5, layout.edges[layout.edges < end]
            )
            marks = [
                median_and_interval(Means(self.result, time=t, typical=True).law({}, rows))
                for t in times[1:].tolist()
            ]
            label = f"{column} = {level if isinstance(level, str) else number(level)}" if column else _BAND
            _band(ax, times, np.array([(1.0, 1.0, 1.0), *marks]).T, colour, label)
            ax.step(*kaplan_meier(y[inside], is_seen[inside]), where="post", color=colour, linewidth=0.8)
        ax.plot([], [], color=GREY, linewidth=0.8, label="Kaplan-Meier")
        if column:
            ax.fill_between([], [], color=GREY, alpha=0.18, linewidth=0, label="95% interval")
        ax.set(xlabel=layout.response, ylabel=f"survival{self.where}", xlim=(0, None), ylim=(0, 1.02))

    def _strata(self, column: str, most: int = len(COLOURS)) -> dict[Any, Any]:
        """Which rows have each value of a column, if it has few."""
        factor = self.columns.factors.get(column)
        x = self.columns.numbers[column] if factor is None else factor.codes
        values = np.unique(x).tolist()
        return {factor.levels[k] if factor else k: x == k for k in values} if len(values) <= most else {}


def kaplan_meier(times: Floats, is_seen: Any) -> tuple[Floats, Floats]:
    """Each time, from 0, and the share that survives past it. A time censored at a death was still at risk."""
    distinct, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(counts[::-1])[::-1]
    return np.append(0, distinct), np.append(1, np.cumprod(1 - np.bincount(places, is_seen) / at_risk))


def _spaced(count: int, most: int) -> Any:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _band(ax: Axes, x: Floats, marks: Floats, colour: str, label: str) -> None:
    from scipy.interpolate import PchipInterpolator

    fine = np.linspace(x[0], x[-1], 200)
    median, low, high = PchipInterpolator(x, marks, axis=1)(fine)
    ax.fill_between(fine, low, high, color=colour, alpha=0.18, linewidth=0)
    ax.plot(fine, median, color=colour, linewidth=2, label=label)
