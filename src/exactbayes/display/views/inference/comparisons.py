"""Models ranked, and the inclusion of their terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, name_rows
from exactbayes.display.numbers import evidence_words, from_log, probability, share_shown
from exactbayes.display.sheet import Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows
from exactbayes.inference import Comparison, Inclusion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MODELS = 12


def draw_probabilities(ax: Axes, names: list[str], prior: Any, posterior: Any, label: str) -> None:
    """A bar for each posterior probability, with a tick at the prior one."""
    rows = np.arange(len(names))
    ax.barh(rows, posterior, color=BLUE, height=0.6, label="posterior")
    ax.vlines(prior, rows - 0.4, rows + 0.4, color="black", linewidth=1, label="prior")
    name_rows(ax, names)
    ax.set_xlabel(label)


@shows(Comparison)
class ComparisonView(View[Comparison]):
    error_of = "each Bayes factor"

    def sheet(self) -> Sheet:
        comparison = self.result
        table = comparison.table(rows_shown(_MOST_MODELS))
        columns = {name: table[name] for name in ("model", "prior", "probability")}
        grid = Grid.of(
            columns | {"BF": [from_log(log) for log in table["log_bf"]], "log BF": table["log_bf"]}
        )
        grid.total, grid.caption = len(comparison.names), f"Bayes factors are against {comparison.names[0]}."
        question = f"Which of these {len(comparison.names):,} models do the data support?"
        return Sheet(
            "Model comparison", question, data=comparison.data, tables=[grid], sentence=self.sentence()
        )

    def sentence(self) -> str:
        comparison = self.result
        best, second = comparison.ranking[:2].tolist()
        log_bf = comparison.log_evidences[best] - comparison.log_evidences[second]
        return (
            f"The most probable model is {comparison.names[best]}, with posterior probability "
            f"{probability(comparison.log_probabilities[best])}. Against the next, {comparison.names[second]}, its "
            f"Bayes factor is {from_log(log_bf)}: {evidence_words(log_bf, 'it', 'that other')}."
        )

    def apa(self) -> str:
        comparison = self.result
        best, second = comparison.ranking[:2].tolist()
        log_bf = comparison.log_evidences[best] - comparison.log_evidences[second]
        first, other = (f"the model {comparison.names[each]}" for each in (best, second))
        chance = apa.probability(float(np.exp(comparison.log_probabilities[best])))
        return (
            f"Of {len(comparison.names):,} models, the most probable was {comparison.names[best]}, with a posterior "
            f"probability {chance}; against the next, the data gave "
            f"{evidence_words(log_bf, f'{first} over {other}', f'{other} over {first}')}, "
            f"BF = {apa.factor(abs(log_bf))}."
        )

    def plots(self) -> dict[str, Plot]:
        return {"models": self.models} | ({"inclusion": self.inclusion} if self.result.terms else {})

    def models(self, ax: Axes) -> None:
        table = self.result.table(_MOST_MODELS)
        what = "probability of the model" + share_shown(len(table["model"]), len(self.result.names), "best")
        draw_probabilities(ax, table["model"], table["prior"], table["probability"], what)

    def inclusion(self, ax: Axes) -> None:
        InclusionView(self.result.inclusion()).bars(ax)


@shows(Inclusion)
class InclusionView(View[Inclusion]):
    def sheet(self) -> Sheet:
        inclusion = self.result
        factors = [
            from_log(inclusion.log_bf[term]) if term in inclusion.log_bf else "" for term in inclusion.prior
        ]
        table = inclusion.table()
        grid = Grid.of({name: table[name] for name in ("term", "prior", "probability")} | {"BF": factors})
        title = f"Inclusion across {'matched' if inclusion.matched else 'all'} models"
        supported = [
            f"{term} (BF = {from_log(log)})" for term, log in inclusion.log_bf.items() if log > np.log(3)
        ]
        sentence = f"The inclusion Bayes factor is above 3 for {', '.join(supported) or 'no term'}."
        return Sheet(
            title, "Which terms belong in the model?", data=inclusion.data, tables=[grid], sentence=sentence
        )

    def plots(self) -> dict[str, Plot]:
        return {"inclusion": self.bars}

    def bars(self, ax: Axes) -> None:
        table = self.result.table()
        draw_probabilities(
            ax, table["term"], table["prior"], table["probability"], "probability of inclusion"
        )
        ax.set_xlim(0, 1)
