"""A meta-analysis: its tables, and its forest and funnel plots. A network: its league table and its ranks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from exactbayes.display.canvas import BLUE, GREY, ORANGE, beside, draw_intervals, name_rows, wrapped
from exactbayes.display.numbers import evidence_words, number, percent, share_shown, with_interval
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows, view_of
from exactbayes.display.views.inference import PosteriorView, SummaryView
from exactbayes.display.views.inference.posteriors import median_and_interval, summary_grid, summary_words
from exactbayes.display.views.models import ModelView
from exactbayes.errors import Error
from exactbayes.inference import Summary
from exactbayes.notation import Node
from exactbayes.synthesis.averaging import AveragedPosterior
from exactbayes.synthesis.model import StudiesModel
from exactbayes.synthesis.network import Inconsistency, League, NetworkPosterior, Ranks
from exactbayes.synthesis.posterior import Pooled, Synthesis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z = 1.959964
_MOST_IN_A_FOREST, _NODE_NAME = 100, 18
_MOST_IN_A_SQUARE = 5
# The prior's share is shown from this size on, and for so few studies whatever it is.
_NOTABLE_SHARE, _FEW = 0.5, 2
# What readers know each measure as, and the map to that.
_NATURAL: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "log odds ratio": ("odds ratio", np.exp),
    "log odds": ("proportion", special.expit),
    "Fisher's z": ("correlation", np.tanh),
}
_INVERSES: dict[Any, Any] = {np.exp: np.log, special.expit: special.logit, np.tanh: np.arctanh}


def _setup(model: StudiesModel) -> list[Fact]:
    studies, width = model.studies, max(map(len, model.priors))
    references = [f"{name} = {levels[0]}" for name, levels in studies.levels.items()]
    facts = {
        "Measure": studies.measure + ", with the binomial likelihood" * studies.is_counted,
        "Studies": f"{len(studies.names):,}",
        "Reference": ", ".join(references or getattr(model, "treatments", ())[:1]),
        "Priors": "\n".join(
            f"{label:{width}} ~ {prior}{', or 0 with probability 1/2' * (label in getattr(model, 'spiked', ()))}"
            for label, prior in model.priors.items()
        ),
        "Bias": "taken to favour significant or positive effects" * getattr(model, "has_biases", False),
    }
    return [fact for fact in facts.items() if fact[1]]


@shows(StudiesModel)
class StudiesModelView(ModelView):
    result: StudiesModel

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        sheet.title, sheet.setup = "Model of a meta-analysis", _setup(self.result)
        sheet.facts = [("Model", self.result.text)]
        return sheet

    def spelt(self, expression: Node) -> str:
        return str(self.result.labelled(expression))

    def plots(self) -> dict[str, Plot]:
        return {
            label: partial(self.prior, label) for label in self.result.labels if label in self.result.priors
        }


class _SynthesisView(PosteriorView):
    result: Synthesis

    @property
    def natural(self) -> tuple[str, Callable[[Any], Any]]:
        return _NATURAL.get(self.result.rows.measure, (self.result.rows.measure, np.asarray))

    def _shown(self, marks: Any) -> str:
        """A centre and an interval, on the natural scale."""
        middle, low, high = (natural := self.natural[1])(marks)
        return with_interval(middle, low, high, is_positive=natural in (np.exp, special.expit))

    def _sheet(self, title: str, question: str, table: Summary) -> Sheet:
        fit = self.result
        sheet = Sheet(title, question, _setup(fit.model), fit.data, tables=[summary_grid(table)])
        sheet.sentence, sheet.terse = summary_words(table), True
        if shares := fit.prior_shares:
            least = 0 if len(fit.rows.names) <= _FEW else _NOTABLE_SHARE
            if parts := [f"{each:.0%} for {label}" for label, each in shares.items() if each >= least]:
                sheet.facts.append(("Prior's share", f"of the posterior's precision, {', '.join(parts)}"))
        return sheet

    def _scale(self, ax: Axes) -> None:
        """Label the axis of effects. Odds ratios are shown as such, on a log scale."""
        from matplotlib.ticker import MaxNLocator

        (name, natural), (low, high) = self.natural, ax.get_xlim()
        ax.set_xlabel(name)
        if natural is np.exp and high - low > 1.5:
            steps = [1, 2, 5] if high - low < 6 else [1]
            values = np.outer(10.0 ** np.arange(-24, 25, 1 + int((high - low) / 16)), steps).ravel()
        elif natural is special.expit and high - low > 2:
            small = [0.02, 0.05, 0.25] * bool(high - low < 6) + list(
                10.0 ** -np.arange(1, 13, 1 + int((high - low) / 16))
            )
            values = np.array([*small, 0.5, *np.subtract(1, small)])
        else:
            values = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(*natural([low, high])))
        values = values[(natural(low) < values) & (values < natural(high))]
        inverse = _INVERSES.get(natural, np.asarray)
        ax.set_xticks(inverse(values), [number(each + 0.0, 12) for each in values.round(24)])

    def _draw_effects(self, ax: Axes, labels: list[str], marks: Any, about: str = "") -> None:
        """A row for each median and interval, with its numbers on the natural scale."""
        draw_intervals(ax, "", labels, len(labels), *np.transpose(marks))
        shown = ax.get_xlabel()
        for row, each in enumerate(marks[:MOST_ROWS]):
            beside(ax, row, self._shown(each))
        self._scale(ax)
        ax.set_xlabel(f"{ax.get_xlabel()}{about}: median and 95% interval{shown}")

    def _across(self, method: str, ax: Axes) -> None:
        """The first row of the summary, without each study or as they are added."""
        table = getattr(self.result, method)().table()
        (key, names), *_ = table.items()
        marks = np.array([table[each] for each in ("median", "low", "high")])
        ax.axvline(
            self.result[self.result.headline[0]].median(), color=GREY, linestyle="--", label="all studies"
        )
        self._draw_effects(ax, [f"{key} {each}" for each in names], marks.T)

    def plot_named(self, kind: str) -> Plot:
        """Also "leave-one-out" and "cumulative", and any parameter. They take long, so are not in the report."""
        if kind in ("leave-one-out", "cumulative"):
            return partial(self._across, kind.replace("-", "_"))
        return super().plot_named(kind)


@shows(Pooled)
class PooledView(_SynthesisView):
    result: Pooled

    def sheet(self) -> Sheet:
        fit, name, table = self.result, self.natural[0], self.result.summary()
        question = "What is the effect across the studies, and how much does it vary?"
        sheet = self._sheet("Bayesian meta-analysis", question, table)
        pooled = self._shown([table[fit.headline[0]][each] for each in ("median", "low", "high")])
        new = self._shown(median_and_interval(fit.predict("theta")))
        at_means = ", at the moderators' means" * bool(fit.rows.moderators)
        sheet.sentence = (
            f"The pooled {name} is {pooled}, and that of a new study is {new}{at_means}. "
            "These are posterior medians with 95% intervals."
        )
        sheet.facts[:0] = [
            (f"Pooled {name}", pooled + at_means),
            ("In a new study", new + at_means),
        ]
        if isinstance(fit, AveragedPosterior):
            sheet.title = f"Bayesian meta-analysis, averaged over {len(fit.models.names)} models"
            inclusion = fit.inclusion()
            sheet.tables.append(view_of(inclusion).sheet().tables[0])
            words = (evidence_words(log, term, f"no {term}") for term, log in inclusion.log_bf.items())
            sheet.facts.append(("Evidence", "\n".join(words)))
            return sheet
        with suppress(Error):
            sheet.facts.append(("Log evidence", number(fit.log_evidence, 7)))
        rows = [
            [label, *("" if each is None else self._shown(each) for each in marks)]
            for label, *marks in self._studies(rows_shown())
        ]
        caption = f"Each study's {name}, with 95% intervals."
        sheet.tables.append(Grid(["study", "observed", "shrunk"], rows, caption, len(fit.rows.labels)))
        return sheet

    def _studies(self, most: int) -> list[tuple[str, Any, Any]]:
        """Each row's name, its own estimate, and at a study's first row that study's shrunk effect."""
        fit, rows = self.result, self.result.rows
        return [
            (
                str(rows.labels[k]),
                rows.estimate[k] + _Z * rows.se[k] * np.array([0, -1, 1]),
                median_and_interval(fit[f"theta[{rows.study[k]}]"]) if rows.first[k] == k else None,
            )
            for k in np.argsort(rows.first, kind="stable")[:most]
        ]

    def plots(self) -> dict[str, Plot]:
        return {"forest": self.forest, "funnel": self.funnel}

    def forest(self, ax: Axes) -> None:
        fit, studies = self.result, self._studies(_MOST_IN_A_FOREST)
        rows, total = np.arange(count := len(studies)), len(fit.rows.labels)
        observed = np.array([each for _, each, _ in studies]).T
        precision = (observed[2] - observed[1]) ** -2
        ax.hlines(rows - 0.15, *observed[1:], color=GREY, linewidth=1)
        sizes = 10 + 50 * precision / precision.max()
        ax.scatter(observed[0], rows - 0.15, sizes, GREY, marker="s", label="observed", zorder=3)
        places, shrunk = zip(*((k + 0.2, each) for k, (*_, each) in enumerate(studies) if each), strict=True)
        ax.hlines(places, *np.transpose(shrunk)[1:], color=BLUE, linewidth=1.5)
        ax.plot(np.transpose(shrunk)[0], places, "o", color=BLUE, markersize=3.5, label="shrunk")
        pooled, new = (median_and_interval(law) for law in (fit["pooled"], fit.predict("theta")))
        ax.fill(np.take(pooled, [1, 0, 2, 0]), count + 0.5 + np.array([0, -0.35, 0, 0.35]), color="black")
        ax.hlines(count + 1.5, *new[1:], color=ORANGE, linewidth=4)
        for row, marks in enumerate(observed.T):
            beside(ax, row, self._shown(marks))
        beside(ax, count + 0.5, self._shown(pooled), fontweight="bold")
        beside(ax, count + 1.5, self._shown(new))
        spread = f"\ntau {with_interval(*median_and_interval(fit['tau']))}" * ("tau" in fit.model.priors)
        spread += f", I² {fit['I2'].median():.0%}" if spread and "I2" in fit.headline else ""
        names = [*(name for name, *_ in studies), "Pooled", "A new study"]
        name_rows(ax, names, [*rows, count + 0.5, count + 1.5])
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        if not fit.rows.is_level:
            ax.axvline(0, color=GREY, linewidth=0.8)
        self._scale(ax)
        ax.set_xlabel(f"{ax.get_xlabel()}, with 95% intervals{share_shown(count, total)}{spread}")

    def funnel(self, ax: Axes) -> None:
        rows, middle = self.result.rows, self.result["pooled"].median()
        se = np.array([1.08 * rows.se.max(), 0])
        if not rows.is_level:
            ax.fill_betweenx(se, -_Z * se, _Z * se, color=GREY, alpha=0.15, linewidth=0, label="p > 0.05")
        edges = middle + _Z * se[0] * np.array([-1, 0, 1])
        ax.plot(edges, se[[0, 1, 0]], "--", color=BLUE, linewidth=1, label="95% of studies, if tau = 0")
        ax.axvline(middle, color=BLUE, linewidth=1, label="pooled")
        ax.plot(rows.estimate, rows.se, "o", color="black", markersize=4 if len(rows.se) < 200 else 2)
        ax.set(ylim=se, ylabel="standard error")
        self._scale(ax)


@shows(NetworkPosterior)
class NetworkView(_SynthesisView):
    result: NetworkPosterior

    def sheet(self) -> Sheet:
        sheet = self._sheet(
            "Bayesian network meta-analysis", "How do the treatments compare?", self.result.summary()
        )
        with suppress(Error):
            sheet.facts.append(("Log evidence", number(self.result.log_evidence, 7)))
        return sheet

    def plots(self) -> dict[str, Plot]:
        return {"forest": self.forest, "network": self.network}

    def forest(self, ax: Axes) -> None:
        reference, *others = self.result.model.treatments
        marks = np.array([median_and_interval(self.result[f"d[{each}]"]) for each in others[:MOST_ROWS]])
        ax.axvline(0, color=GREY, linewidth=0.8)
        self._draw_effects(ax, others, marks, f" against {reference}")

    def network(self, ax: Axes) -> None:
        """A line is as wide as the number of studies that compare its ends."""
        rows, names = self.result.rows, self.result.model.treatments
        has = np.array([np.isin(rows.names, rows.study[rows.treatment == each]) for each in names]) * 1
        counts, places = has @ has.T, np.exp(1j * np.pi * (0.5 + 2 * np.arange(len(names)) / len(names)))
        for a, b in np.argwhere(np.triu(counts, 1)):
            ends, label = places[[a, b]], places[a] + 0.4 * (places[b] - places[a])
            ax.plot(
                ends.real, ends.imag, color=GREY, alpha=0.6, linewidth=0.5 + 6 * counts[a, b] / counts.max()
            )
            box = {"color": "white", "pad": 1}
            ax.text(
                label.real,
                label.imag,
                str(counts[a, b]),
                ha="center",
                va="center",
                fontsize="small",
                bbox=box,
            )
        ax.scatter(places.real, places.imag, 40 + 300 * counts.diagonal() / counts.max(), BLUE, zorder=3)
        for name, place in zip(names, 1.17 * places, strict=True):
            side = "center" if abs(place.real) < 0.1 else "left" if place.real > 0 else "right"
            level = "center" if side != "center" else "bottom" if place.imag > 0 else "top"
            ax.text(place.real, place.imag, wrapped(name, _NODE_NAME), ha=side, va=level, fontsize="small")
        ax.set(xlim=(-2.2, 2.2), ylim=(-1.5, 1.5), aspect="equal")
        ax.set(xticks=[], yticks=[], frame_on=False, xlabel="studies of each comparison")


@shows(League)
class LeagueView(SummaryView):
    result: League

    def sheet(self) -> Sheet:
        league, sheet = self.result, super().sheet()
        sheet.title, sheet.question = "League table", "How does each treatment compare with each other?"
        first, second = (each[np.argmax(league.table()["median"])] for each in league.keys.values())
        widest = _cell(league[first, second])
        sheet.sentence = f"The largest {league.measure} is that of {first} against {second}, {widest}."
        if len(names := list(dict.fromkeys(league.keys["treatment"].tolist()))) <= _MOST_IN_A_SQUARE:
            rows = [[a, *("" if a == b else _cell(league[a, b]) for b in names)] for a in names]
            caption = f"Each row's {league.measure} against each column: median and {percent(league.level)} interval."
            sheet.tables = [Grid(["", *names], rows, caption)]
        return sheet

    def intervals(self, ax: Axes) -> None:
        """Each pair once."""
        league, names = self.result, dict.fromkeys(self.result.keys["treatment"].tolist())
        pairs = [(b, a) for a, b in combinations(names, 2)]
        marks = [[league[pair][key] for pair in pairs] for key in ("median", "low", "high")]
        ax.axvline(0, color=GREY, linewidth=0.8)
        what = f"{league.measure}: median and {percent(league.level)} interval"
        draw_intervals(ax, what, [" against ".join(pair) for pair in pairs], len(pairs), *marks)


def _cell(row: dict[str, Any], place: Any = ()) -> str:
    return with_interval(*(np.asarray(row[key])[place] for key in ("median", "low", "high")))


@shows(Inconsistency)
class InconsistencyView(SummaryView):
    result: Inconsistency

    def sheet(self) -> Sheet:
        found, sheet = self.result, super().sheet()
        sheet.title, sheet.question = (
            "Direct against indirect evidence",
            "Does the network agree with itself?",
        )
        rows = [
            [str(a), str(b), *(_cell(row, k) for row in found.rows.values()), number(found.p[k], 2)]
            for k, (a, b) in enumerate(zip(*found.keys.values(), strict=True))
        ]
        caption = f"Each {found.measure}: median and {percent(found.level)} interval."
        sheet.tables = [Grid([*found.keys, *found.rows, "p"], rows, caption)]
        count = np.sum(found.p < 0.05)
        sheet.sentence = (
            f"The two kinds of evidence differ with p < 0.05 in {count} of {len(rows)} comparisons."
        )
        return sheet

    def intervals(self, ax: Axes) -> None:
        found = self.result
        rows = np.arange(len(found.p))
        for kind, shift, colour in (("direct", -0.15, BLUE), ("indirect", 0.15, ORANGE)):
            ax.hlines(rows + shift, found[kind]["low"], found[kind]["high"], color=colour)
            ax.plot(found[kind]["median"], rows + shift, "o", color=colour, label=kind)
        ax.axvline(0, color=GREY, linewidth=0.8)
        name_rows(ax, (f"{a} against {b}" for a, b in zip(*found.keys.values(), strict=True)))
        ax.set_xlabel(f"{found.measure}: median and {percent(found.level)} interval")


@shows(Ranks)
class RanksView(View[Ranks]):
    def sheet(self) -> Sheet:
        ranks = self.result
        table = {
            name: each if name == "treatment" else [f"{value:.3f}" for value in each]
            for name, each in ranks.table().items()
        }
        best = max(ranks.best, key=ranks.best.__getitem__)
        return Sheet(
            "Ranks of the treatments",
            "Which treatment is best?",
            [("Rank 1", f"the {'lowest' if ranks.lower_is_better else 'highest'} effect")],
            ranks.data,
            tables=[Grid.of(table)],
            sentence=f"{best} is the most likely to be best, with probability {ranks.best[best]:.2f}.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"ranks": self.ranks}

    def ranks(self, ax: Axes) -> None:
        for k, (name, chances) in enumerate(self.result.probabilities.items()):
            places = 1 + np.arange(len(chances))
            ax.plot(places, np.cumsum(chances), marker="os^D"[k // 6 % 4], label=wrapped(name).lstrip("_"))
        ax.set(
            xticks=places,
            xlabel="rank",
            ylabel="probability of this rank or a better one",
            ylim=(-0.02, 1.02),
        )
