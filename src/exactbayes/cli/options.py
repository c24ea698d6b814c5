"""Options that several commands share, and the model and data that they describe."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from click import IntRange

from exactbayes.cli.parameters import Argument, Option
from exactbayes.cli.parsing import assignments
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.data import Table
    from exactbayes.models import Model


def text_option(*names: str, help: str, metavar: str = "TEXT") -> Any:
    return Option(*names, help=help, metavar=metavar)


def column_option(help: str, *names: str) -> Any:
    return text_option(*names, help=help, metavar="COLUMN")


def in_panel(panel: str) -> Callable[..., Any]:
    """What makes the options that `--help` lists under this heading."""
    return partial(Option, panel=panel)


_FILE_HELP = "CSV, TSV, Parquet, Excel, ODS, SPSS, Stata or SAS; - for standard input."

ModelText = Annotated[str, Argument(metavar="MODEL", help="The model, inline or as a file.")]
Constants = Annotated[
    list[str] | None,
    text_option("--set", help="A constant of the model: a number or a law.", metavar="NAME=VALUE"),
]
File = Annotated[str | None, Argument(metavar="[FILE]", help=_FILE_HELP)]
Data = Annotated[str | None, text_option("--data", help=_FILE_HELP, metavar="FILE")]
By = Annotated[
    list[str] | None,
    text_option("--by", help="One analysis for each level of this column.", metavar="COLUMN"),
]
Null = Annotated[
    str | None, text_option("--null", help="The null hypothesis: a region or a point.", metavar="EVENT")
]
Alternative = Annotated[
    str | None, text_option("--alternative", help="The alternative; by default, the rest.", metavar="EVENT")
]
PriorP0 = Annotated[
    float | None, text_option("--prior-p0", help="The prior probability of the null.", metavar="P")
]
NullPrior = Annotated[
    str | None, text_option("--null-prior", help="The prior within the null.", metavar="LAW")
]
AlternativePrior = Annotated[
    str | None, text_option("--alternative-prior", help="The prior within the alternative.", metavar="LAW")
]


MOST_DRAWS = 10_000_000
Seed = Annotated[
    int | None,
    Option(type=IntRange(0), help="Makes the draws repeatable. By default one is picked and shown."),
]


def read_seed(seed: int | None) -> int:
    """A fresh seed where none is given, so that even then the draws can be made again."""
    from secrets import randbelow

    return randbelow(10**9) if seed is None else seed


@dataclass
class Reading:
    """The options that say how to read a file, where it leaves doubt."""

    sheet: Annotated[str | None, text_option(help="The sheet of a workbook.", metavar="NAME")] = None
    decimal: Annotated[
        str | None, text_option(help="The decimal mark, where the file leaves doubt.", metavar=".|,")
    ] = None
    separator: Annotated[
        str | None,
        text_option("--separator", help="The character between cells, or tab.", metavar="CHARACTER"),
    ] = None
    header: Annotated[
        str | None,
        text_option(help="The line of the column names, a range such as 1-3, or none.", metavar="LINE"),
    ] = None
    encoding: Annotated[
        str | None, text_option(help="The file's encoding, such as cp1250.", metavar="NAME")
    ] = None

    def read(self, file: str | None) -> "Table | None":
        from exactbayes.data import open_table

        header: Any = self.header
        if header is not None:
            if not re.fullmatch(r"none|[1-9][0-9]{0,8}(-[1-9][0-9]{0,8})?", header):
                raise Error(
                    f"--header takes a line counted from 1, a range such as 1-3, or none; not {header!r}."
                )
            header = header != "none" and tuple(map(int, header.split("-")))
        stated: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(Reading)}
        stated = {name: value for name, value in (stated | {"header": header}).items() if value is not None}
        return None if file is None else open_table(file, **stated)


def read_text(text_or_file: str) -> str:
    """Text in the notation, given inline or as the name of a file."""
    if os.path.isfile(text_or_file):
        return Path(text_or_file).read_text(encoding="utf-8-sig", errors="replace")
    if "~" not in text_or_file.lstrip("~") and "(" not in text_or_file:
        raise Error(f"There is no file {text_or_file}, and as a model that text has no ~.")
    return text_or_file


def read_constants(texts: Sequence[str] | None) -> dict[str, Any]:
    from exactbayes.laws.algebra import law
    from exactbayes.notation import evaluate, has_draw, parse_expression

    nodes = {name: parse_expression(value) for name, value in assignments(texts, "--set").items()}
    return {
        name: law(str(node)) if has_draw(node) else evaluate(node, {}).tolist()
        for name, node in nodes.items()
    }


def read_model(text_or_file: str, constants: Sequence[str] | None = None) -> "Model":
    from exactbayes.models import Model

    return Model(read_text(text_or_file), **read_constants(constants))
