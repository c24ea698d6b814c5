"""`exactbayes law` and `exactbayes simulate`."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from click import IntRange

from exactbayes.cli.app import MODELS, command
from exactbayes.cli.options import Constants, Seed, read_constants, read_seed, read_text, text_option
from exactbayes.cli.parameters import Argument, Option
from exactbayes.cli.parsing import number

if TYPE_CHECKING:
    from exactbayes.inference.draws import Draws

Expression = Annotated[
    str,
    Argument(metavar="EXPRESSION", help="Such as '4/Exp(1)', inline or as a file."),
]


def _asking(name: str, help: str, metavar: str = "X") -> Any:
    return text_option(name, help=f"{help} May be repeated.", metavar=metavar)


def _text(expression: str) -> str:
    return read_text(expression) if os.path.isfile(expression) else expression


@command(MODELS)
def law(
    expression: Expression,
    constants: Constants = None,
    cdf: Annotated[list[str] | None, _asking("--cdf", "Give P(X <= x).")] = None,
    sf: Annotated[list[str] | None, _asking("--sf", "Give P(X > x).")] = None,
    pdf: Annotated[list[str] | None, _asking("--pdf", "Give the density, or the mass, at x.")] = None,
    ppf: Annotated[list[str] | None, _asking("--ppf", "Give the quantile at a probability.", "P")] = None,
) -> "dict[str, Any]":
    """Reduce an expression in random draws to its law."""
    from exactbayes.laws import algebra

    found = algebra.law(_text(expression), **read_constants(constants))
    questions = {"cdf": cdf, "sf": sf, "pdf": pdf, "ppf": ppf}
    answers = {
        f"{name}({text})": getattr(found, name)(number(text))
        for name, texts in questions.items()
        for text in texts or ()
    }
    return {"result": found, **answers}


@command(MODELS)
def simulate(
    expression: Expression,
    size: Annotated[int, Option(type=IntRange(2), help="How many draws.")] = 10_000,
    seed: Seed = None,
    constants: Constants = None,
) -> "Draws":
    """Draw from an expression by evaluating it literally, with no algebra. --output writes the draws."""
    from exactbayes.inference.draws import Draws
    from exactbayes.laws import algebra

    text, seed = _text(expression), read_seed(seed)
    return Draws(text.strip(), algebra.simulate(text, size, seed, **read_constants(constants)), seed)
