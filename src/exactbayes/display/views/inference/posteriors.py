"""A posterior: its laws in a table, and each against its prior."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, GREY, Panels, draw_intervals
from exactbayes.display.numbers import centre, interval, moments_note, number, percent
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows, view_of
from exactbayes.display.views.inference.joint import joint_plot
from exactbayes.display.views.laws import LawView, draw_law, plot_range
from exactbayes.errors import Error
from exactbayes.inference import Posterior, Summary
from exactbayes.laws import Law, VectorLaw
from exactbayes.notation import Index, parse_expression

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED, _MOST_PANELS = 6, 18
_MOST_SAID = 3


def setup_of(posterior: Posterior | None) -> list[Fact]:
    """The lines that describe a posterior's model and prior."""
    return list(view_of(posterior.experiment).sheet().setup) if posterior else []


def modes_fact(modes: int) -> list[Fact]:
    return [("Modes", f"{modes}: a mean or an interval may fall between them")] * (modes > 1)


def summary_grid(summary: Summary) -> Grid:
    grid = Grid.of(summary.table())
    header = [*grid.header[:-2], f"{percent(summary.level)} interval"]
    rows = []
    for *names, mean, sd, median, low, high in grid.rows:
        rows.append([*names, centre(mean, low, high), sd, centre(median, low, high), interval(low, high)])
    means, sds = ([row[place] for row in grid.rows] for place in (-5, -4))
    return Grid(header, rows, total=grid.total, note=moments_note(means, sds))


def median_and_interval(law: Law) -> tuple[float, float, float]:
    """One law's median and the ends of its 95% interval, from a single search where no atom can make a tie."""
    if law.has_atoms:
        return law.median(), *law.interval(0.95)
    median, low, high = law.ppf([0.5, 0.025, 0.975])
    return median, low, high


def summary_words(summary: Summary) -> str:
    """The first few rows of a summary in a sentence. Of a batch, the range of the medians."""
    clauses = []
    for name, row in list(summary.rows.items())[:_MOST_SAID]:
        if np.ndim(median := row["median"]):
            ends = f"{number(np.min(median))} to {number(np.max(median))}"
            clauses.append(
                f"{name} has posterior medians from {ends} across the {np.size(median):,} analyses"
            )
        else:
            clauses.append(median_words(name, median, row["low"], row["high"], summary.level))
    return "; ".join(clauses) + "."


def median_words(name: str, median: float, low: float, high: float, level: float) -> str:
    shown = centre(median, low, high)
    return f"{name} has posterior median {shown} and {percent(level)} credible interval {interval(low, high)}"


def draw_against_prior(
    ax: Axes, name: str, law: Law, prior: Law | None, marks: tuple[float, ...] = ()
) -> None:
    """The posterior and the prior, over the posterior's range and as far as any `marks`."""
    low, high = plot_range(law)
    low, high = min((low, *marks)), max((high, *marks))
    margin = 0.15 * (high - low)
    least, most = (prior or law).support()
    limits = (max(low - margin, min(least, low)), min(high + margin, max(most, high)))
    draw_law(ax, law, label="posterior", limits=limits, color=BLUE)
    top = ax.get_ylim()[1]
    if prior is not None:
        draw_law(ax, prior, label="prior", limits=limits, color=GREY, linestyle="--")
    ax.set(xlabel=name, ylim=(0, min(ax.get_ylim()[1], 2 * top)))


@shows(Summary)
class SummaryView(View[Summary]):
    error_of = "each tail probability"

    def sheet(self) -> Sheet:
        question = "Where do the parameters lie, given the data?"
        sheet = Sheet(
            "Posterior summary", question, data=self.result.data, tables=[summary_grid(self.result)]
        )
        sheet.facts = modes_fact(self.result.modes)
        sheet.sentence, sheet.terse = summary_words(self.result), True
        return sheet

    def apa(self) -> str:
        return apa.estimates(self.result)

    def plots(self) -> dict[str, Plot]:
        return {"intervals": self.intervals}

    def intervals(self, ax: Axes) -> None:
        *names, _, _, medians, lows, highs = self.result.table().values()
        keys, size = list(self.result.keys), len(medians) // len(self.result.rows)
        if size > 1 and not keys:
            keys, names = ["row"], [np.arange(len(medians)) % size, *names]
        is_of_one = len(self.result.rows) == 1 and len(names) > 1
        labels = [", ".join(map(str, row)) for row in zip(*(names[:-1] if is_of_one else names), strict=True)]
        what = f"{names[-1][0]}: " * is_of_one + f"median and {percent(self.result.level)} interval"
        owners = {name.partition("[")[0] for name in self.result.rows}
        draw_intervals(ax, what, labels, len(labels), medians, lows, highs, has_units=len(owners) > 1)
        ax.set_ylabel(", ".join(keys))


@shows(Posterior)
class PosteriorView(View[Posterior]):
    error_of = "the evidence"

    def sheet(self) -> Sheet:
        posterior, names = self.result, self.result.headline
        sheet = Sheet(
            "Posterior", "What do the data say about the parameters?", setup_of(posterior), posterior.data
        )
        if not names:
            return sheet
        summary = posterior.summary(*names[: rows_shown()])
        shown, sheet.sentence = summary_grid(summary), summary_words(summary)
        shown.total = max(shown.total, len(names))
        shown.note = "\n".join(filter(None, (shown.note, self.left_out(len(names), 'summary("{}")'))))
        sheet.tables, sheet.terse = [shown], self.is_batch
        laws = {name: posterior[name] for name in names[:_MOST_NAMED]}
        if not self.is_batch:
            sheet.facts = [(name, str(law)) for name, law in laws.items() if law.method == "closed form"]
            with suppress(Error):
                sheet.facts.append(("Log evidence", number(posterior.log_evidence, 7)))
        sheet.facts += modes_fact(summary.modes)
        return sheet

    def left_out(self, count: int, call: str) -> str:
        """What the first so many of the headline lack. `call` shows an indexed parameter whole."""
        posterior, names = self.result, self.result.headline
        owners = Counter(name.partition("[")[0] for name in names)
        notes = [f"The first {count} of {len(names):,} parameters."] * (count < len(names))
        for name in posterior.parameters:
            if (groups := posterior.groups_of(name)) and owners[name] < len(groups[1]):
                notes.append(f"{name} has {len(groups[1]):,} groups: see {call.format(name)}.")
        return " ".join(notes)

    def apa(self) -> str:
        return apa.estimates(self.result.summary())

    @property
    def is_batch(self) -> bool:
        return bool(self.result.headline and self.result[self.result.headline[0]].shape)

    def plots(self) -> dict[str, Plot]:
        names = self.result.headline
        if self.is_batch or len(names) > _MOST_PANELS:
            return {"intervals": self.intervals}
        if len(names) < 2:
            return {name: partial(self.against_prior, name) for name in names}
        return {"parameters": self.parameters(), "intervals": self.intervals}

    def parameters(self) -> Plot:
        """Each against its prior."""
        names = self.result.headline
        note = self.left_out(_MOST_PANELS, 'kind="{}"')
        return Panels.of([partial(self.against_prior, name) for name in names[:_MOST_PANELS]], note)

    def plot_named(self, kind: str) -> Plot:
        """Any expression of the parameters names a plot too. Several, between commas, are plotted in pairs."""
        if kind not in self.result.headline and kind not in self.plots():
            if kind == "parameters":
                return self.parameters()
            if joint := joint_plot(self.result, kind):
                return joint
        return self.plots().get(kind) or partial(self.against_prior, kind)

    def against_prior(self, name: str, ax: Axes) -> None:
        if self.is_batch:
            SummaryView(self.result.summary(name)).intervals(ax)
        elif (law := self.result[name]).shape or isinstance(law, VectorLaw):
            LawView(law).plot_named("intervals")(ax)
        else:
            draw_against_prior(ax, name, law, self.result.experiment.prior_of(name))

    def intervals(self, ax: Axes) -> None:
        names = self.result.headline[:MOST_ROWS]
        owners = [name.partition("[")[0] for name in names]
        groups = {owner: self.result.groups_of(owner) for owner in set(owners)}

        def rank(name: str) -> tuple[int, int]:
            labels = groups[owner := name.partition("[")[0]]
            element = labels and parse_expression(name)
            within = (
                [*labels[1].values()].index(element.label) if labels and isinstance(element, Index) else 0
            )
            return owners.index(owner), within

        SummaryView(self.result.summary(*sorted(names, key=rank))).intervals(ax)
        ax.set_title(self.left_out(MOST_ROWS, 'kind="{}"'), fontsize="small")
