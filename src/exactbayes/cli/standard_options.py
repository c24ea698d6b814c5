"""Options that the commands of the standard tests share."""

from typing import Annotated, Any

from exactbayes.cli.options import text_option
from exactbayes.cli.parsing import number, numbers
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


def values_option(*names: str, help: str) -> Any:
    return text_option(*names, help=help, metavar="NUMBERS|COLUMN")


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


def require(**options: Any) -> None:
    if missing := [f"--{name.replace('_', '-')}" for name, value in options.items() if value is None]:
        raise Error(f"This needs {' and '.join(missing)}.")
