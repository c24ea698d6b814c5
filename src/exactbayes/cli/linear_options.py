"""Options that `regression`, `anova`, `glm` and `meta` share."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from exactbayes.cli.options import Reading, in_panel, text_option
from exactbayes.cli.parameters import Argument
from exactbayes.cli.parsing import assignments, number, numbers
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.data import Table
    from exactbayes.linear.comparison import LinearComparison


follow_up = in_panel("Follow-up")


Formula = Annotated[str, Argument(metavar="FORMULA", help="Such as 'y ~ a*b + c'.")]
ModelPrior = Annotated[
    str | None,
    text_option(
        "--prior",
        help="On the models: uniform, beta-binomial, beta-binomial(a, b) or Bernoulli(p).",
        metavar="PRIOR",
    ),
]
Keep = Annotated[list[str] | None, text_option("--keep", help="Terms that every model has.", metavar="TERMS")]
Within = Annotated[str | None, follow_up("--model", help="Follow up in this model alone.", metavar="TERMS")]
Level = Annotated[
    float, follow_up("--level", help="The intervals' probability; by default 0.95.", metavar="P")
]
Vary = Annotated[
    list[str] | None, follow_up("--vary", help="Vary a scale, as in scale=0.2:2:0.1.", metavar="NAME=VALUES")
]


@dataclass
class Questions:
    """The options that ask more of a posterior whose model was written for the user."""

    prob: Annotated[list[str] | None, follow_up(help="Add the probability of an event.", metavar="EVENT")] = (
        None
    )
    show: Annotated[
        list[str] | None, follow_up(help="Add the law of an expression.", metavar="EXPRESSION")
    ] = None
    level: Level = 0.95
    text: Annotated[bool, follow_up("--text", help="Add the model in the notation.")] = False

    def posterior(self, fit: Any) -> Any:
        """A posterior prints the usual intervals. Its summary has any others."""
        return fit if self.level == Questions.level else fit.summary(level=self.level)

    def answers(self, fit: Any) -> dict[str, Any]:
        results = {f"law of {expression}": fit[expression] for expression in self.show or ()}
        results |= {f"P({each})": fit.prob(each) for each in self.prob or ()}
        return results | ({"written model": fit.model} if self.text else {})


def scale_option(name: str, whose: str, default: str) -> Any:
    return text_option(name, help=f"The prior's scale for {whose}; by default {default}.", metavar="NUMBER")


def read_scales(**texts: str | None) -> dict[str, Any]:
    return {name: number(text) for name, text in texts.items() if text is not None}


def read_inputs(formula: str, file: str | None, reading: Reading) -> tuple[str, "Table"]:
    """The formula and the table. The file may come first, as it does for the other commands."""
    if file is not None and "~" in file[1:] and "~" not in formula[1:]:
        formula, file = file, formula
    if (table := reading.read(file)) is None:
        raise Error("Give a formula and one file of data, as in: 'y ~ a + b' data.csv.")
    return formula, table


def read_terms(texts: Sequence[str] | None, table: Container[str]) -> list[str]:
    """The items of an option that is repeated or has commas, unless those are part of a column's name."""
    parts = ([text] if text in table or {"(", "`"} & set(text) else text.split(",") for text in texts or ())
    return [item.strip() for part in parts for item in part]


def with_follow_ups(
    comparison: "LinearComparison", follow_ups: dict[str, Any], vary: Sequence[str] | None, model: str | None
) -> dict[str, Any]:
    """The results to deliver. The first follow-up leads, so that --plot and --output are of it."""
    if vary:
        scales = {name: numbers(values) for name, values in assignments(vary, "--vary").items()}
        comparison.require_scales(scales)
        follow_ups["sensitivity"] = comparison.sensitivity(model, **scales)
    if model is not None and not follow_ups.keys() - {"pairwise"}:
        raise Error(
            "--model chooses the model for a follow-up, such as --vary or an estimate. Ask for one too."
        )
    return follow_ups | {"comparison": comparison}
