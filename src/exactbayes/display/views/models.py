"""A model: its statements, what the compiler found in it, and its priors."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from exactbayes.display.canvas import GREY
from exactbayes.display.numbers import shortened
from exactbayes.display.sheet import MOST_ROWS, Fact, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.inference import ComparisonView
from exactbayes.display.views.laws import draw_law
from exactbayes.errors import Error
from exactbayes.models import Model
from exactbayes.models.comparing import ModelComparison
from exactbayes.models.explain import prior_line, statement_lines
from exactbayes.models.graph.statements import is_unnormalised

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@shows(Model)
class ModelView(View[Model]):
    def sheet(self) -> Sheet:
        model, graph = self.result, self.result.graph
        setup: list[Fact] = [("Model", _statements(model))]
        if derived := [prior_line(p).text for p in graph.parameters.values() if is_unnormalised(p.node)]:
            setup.append(("Prior", "\n".join(derived)))
        names = {
            "Parameters": model.parameters,
            "Observed": model.observed,
            "Covariates": graph.covariates,
            "Statistics": model.statistics,
        }
        facts: list[Fact] = [(label, ", ".join(each)) for label, each in names.items() if each]
        return Sheet("Model", "How do the data depend on the parameters?", setup, facts=facts)

    def plots(self) -> dict[str, Plot]:
        parameters = self.result.graph.parameters
        return {name: partial(self.prior, name) for name, each in parameters.items() if not each.is_vector}

    def plot_named(self, kind: str) -> Plot:
        """Any expression of the parameters names a plot too."""
        return partial(self.prior, kind)

    def prior(self, expression: str, ax: Axes) -> None:
        if (law := self.result.prior_of(expression)) is None:
            raise Error(f"The prior of {expression} is improper or is not known, so it cannot be drawn.")
        draw_law(ax, law, color=GREY)
        ax.set(xlabel=expression, title=f"Prior of {expression}")


@shows(ModelComparison)
class ModelComparisonView(ComparisonView):
    result: ModelComparison

    def sheet(self) -> Sheet:
        sheet = super().sheet()
        shown = list(self.result.models.items())[:MOST_ROWS]
        sheet.setup = [(name, _statements(model)) for name, model in shown]
        return sheet

    def plots(self) -> dict[str, Plot]:
        """Between two models, the inclusion of a parameter says nothing more."""
        return super().plots() if len(self.result.names) > 2 else {"models": self.models}


def _statements(model: Model) -> str:
    return shortened("\n".join(line.text for line in statement_lines(model.graph)))
