"""Options that the commands of the standard tests share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from exactbayes.cli import options
from exactbayes.cli.linear_options import read_terms
from exactbayes.cli.options import text_option
from exactbayes.cli.parameters import Option
from exactbayes.cli.parsing import names, number, numbers
from exactbayes.errors import Error

Prior = Annotated[str | None, text_option("--prior", help="The prior, in the notation.", metavar="LAW")]
Scale = Annotated[
    str | None, text_option("--scale", help="The scale of the default Cauchy prior.", metavar="NUMBER")
]
Group = Annotated[
    str | None, text_option("--group", help="The column that names each row's group.", metavar="COLUMN")
]
Levels = Annotated[
    list[str] | None,
    text_option("--levels", help="The groups to compare, in order, as in a,b.", metavar="LABELS"),
]
Success = Annotated[
    str | None,
    text_option("--success", help="The outcome that counts, unless it is 1, yes or true.", metavar="LABEL"),
]


@dataclass
class DataFile(options.Reading):
    """The options that say which data to read."""

    file: options.File = None
    by: options.By = None

    @cached_property
    def table(self) -> Any:
        return self.read(self.file)

    def arguments(self, **values: str | None) -> dict[str, Any]:
        """`data=` and `by=`, with each of the values as numbers or as the name of a column."""
        read = {name: read_values(text, self.table) for name, text in values.items()}
        return read | {"data": self.table, "by": self.by}


def values_option(*names: str, help: str) -> Any:
    return text_option(*names, help=help, metavar="NUMBERS|COLUMN")


@dataclass
class Compared:
    """The options that say which samples a test of location compares."""

    x: Annotated[
        list[str] | None,
        values_option("--value", "--x", help="The values, or their column; or several columns."),
    ] = None
    y: Annotated[list[str] | None, values_option("--y", help="The second sample, or its column.")] = None
    group: Group = None
    levels: Levels = None
    paired: Annotated[bool, Option("--paired", help="Test the differences within pairs.")] = False
    subject: Annotated[
        str | None,
        text_option(
            "--subject", help="With --paired and --group, the column that names each pair.", metavar="COLUMN"
        ),
    ] = None

    def arguments(self, source: DataFile, **values: str | None) -> dict[str, Any]:
        samples = {name: read_values_or_columns(vars(self)[name], source.table) for name in "xy"}
        return vars(self) | samples | {"levels": names(self.levels)} | source.arguments(**values)


@dataclass
class Sides:
    """The options that state the hypotheses."""

    null: options.Null = None
    alternative: options.Alternative = None
    prior_p0: options.PriorP0 = None

    def test(self, fit: Any) -> dict[str, Any]:
        """Among a command's results, the test of a posterior if any of these was given."""
        return {} if self == Sides() else {"test": fit.test(**vars(self))}


@dataclass
class SidesAndPriors(Sides):
    prior: Prior = None
    null_prior: options.NullPrior = None
    alternative_prior: options.AlternativePrior = None


def read_columns(texts: Sequence[str] | None, table: Any) -> Any:
    """The name of a column, or a list of them."""
    columns = read_terms(texts, () if table is None else table)
    return columns if len(columns) > 1 else next(iter(columns), None)


def read_values_or_columns(texts: Sequence[str] | None, table: Any) -> Any:
    return read_values(",".join(texts)) if texts and table is None else read_columns(texts, table)


def read_values(text: str | None, table: Any = None) -> Any:
    """The name of a column of the table, or else a number or a list of them."""
    if text is None or (table is not None and text in table):
        return text
    try:
        return numbers(text)
    except Error:
        if table is None:
            raise Error(
                f"Expected numbers, such as 2.5 or 1,2,3, not {text}. For a column, give its file."
            ) from None
        return text


def read_number(text: str | None) -> float | None:
    return None if text is None else number(text)


def read_matrix(text: str) -> list[Any]:
    """Rows of numbers, as in `12,5;7,16`."""
    return [numbers(row) for row in text.split(";")]


def require(**given: Any) -> None:
    if missing := [f"--{name.replace('_', '-')}" for name, value in given.items() if value is None]:
        raise Error(f"This needs {' and '.join(missing)}.")
