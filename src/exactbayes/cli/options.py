"""Options that several commands share, and the model and data that they describe."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from exactbayes.cli.parsing import assignments, number, numbers
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.data import Table
    from exactbayes.models import Model


def text_option(*names: str, help: str, metavar: str = "TEXT") -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False)


_FILE_HELP = "CSV, TSV, Parquet, Excel, ODS, SPSS, Stata or SAS; - for standard input."

ModelText = Annotated[
    str, Argument(metavar="MODEL", help="The model, inline or as a file.", show_default=False)
]
Constants = Annotated[
    list[str] | None,
    text_option("--set", help="A constant of the model: a number or a law.", metavar="NAME=VALUE"),
]
File = Annotated[str | None, Argument(metavar="[FILE]", help=_FILE_HELP, show_default=False)]
Data = Annotated[str | None, text_option("--data", help=_FILE_HELP, metavar="FILE")]
By = Annotated[
    list[str] | None,
    text_option("--by", help="One analysis for each level of this column.", metavar="COLUMN"),
]
Columns = Annotated[
    list[str] | None,
    text_option("--column", help="The column of a variable, if it has another name.", metavar="NAME=COLUMN"),
]
Values = Annotated[
    list[str] | None, text_option("--values", help="Raw values, as in x=18,17,21.", metavar="NAME=VALUES")
]
Summaries = Annotated[
    list[str] | None,
    text_option(
        "--summary",
        help="A summary, as in n=30 or 'sum(|x|)=240'; with several variables, 'n(x)=30'.",
        metavar="STATISTIC=VALUE",
    ),
]
RightCensored = Annotated[
    list[str] | None,
    text_option(
        "--right-censored", help="The column that is 1 where the true value is larger.", metavar="NAME=COLUMN"
    ),
]
LeftCensored = Annotated[
    list[str] | None,
    text_option(
        "--left-censored", help="The column that is 1 where the true value is smaller.", metavar="NAME=COLUMN"
    ),
]
Between = Annotated[
    list[str] | None,
    text_option("--between", help="The two columns between which each value lies.", metavar="NAME=LOW,HIGH"),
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
    Option(min=0, help="Makes the draws repeatable. By default one is picked and shown.", show_default=False),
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


def read_data(
    observed: Sequence[str],
    table: "Table | None" = None,
    columns: Sequence[str] | None = None,
    values: Sequence[str] | None = None,
    summaries: Sequence[str] | None = None,
    labelled: Sequence[str] = (),
) -> dict[str, Any]:
    """The keyword arguments of `fit`, for a model with these observed variables and columns of labels."""
    parts: list[dict[str, Any]] = [
        assignments(columns, "--column"),
        {
            name: (labels if name in labelled else _values)(text)
            for name, text in assignments(values, "--values").items()
        },
        _summaries(observed, assignments(summaries, "--summary")),
        {} if table is None else {"data": table},
    ]
    data: dict[str, Any] = {}
    for part in parts:
        if twice := data.keys() & part.keys():
            raise Error(f"{min(twice)} is given twice. Use one of --column, --values and --summary for it.")
        data.update(part)
    return data


def with_censoring(
    data: dict[str, Any],
    right: Sequence[str] | None,
    left: Sequence[str] | None,
    ends: Sequence[str] | None = None,
) -> dict[str, Any]:
    from exactbayes.models import between, censored

    for name, columns in assignments(ends, "--between").items():
        if name in data or columns.count(",") != 1 or "data" not in data:
            raise Error(
                f"--between takes two columns of --data, as in {name}=low,high, and no other values of {name}."
            )
        data = data | {name: between(*map(str.strip, columns.split(",")))}
    rights, lefts = assignments(right, "--right-censored"), assignments(left, "--left-censored")
    return data | {
        name: censored(data.get(name, name), right=rights.get(name), left=lefts.get(name))
        for name in rights | lefts
    }


def with_discounts(data: dict[str, Any], weights: Sequence[str] | None) -> dict[str, Any]:
    from exactbayes.models import discounted

    return data | {
        name: discounted(data.get(name, name), number(weight))
        for name, weight in assignments(weights, "--discounted").items()
    }


def labels(text: str) -> Any:
    """Labels between commas, or a range of numbers. A lone label serves every row."""
    if re.fullmatch(r"[0-9:,]*:[0-9:,]*", text):
        return _values(text)
    return [part.strip() for part in text.split(",")] if "," in text else text


def _values(text: str) -> Any:
    """Numbers and ranges, with a gap or NA for a missing value. A lone number serves every row."""
    import numpy as np

    parts = [np.nan if part.strip() in ("", "NA") else numbers(part) for part in text.split(",")]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _summaries(observed: Sequence[str], given: dict[str, str]) -> dict[str, Any]:
    """Each summary under the variable that it is about."""
    from exactbayes.notation import names, parse_expression

    found: dict[str, dict[str, Any]] = {}
    for statistic, value in given.items():
        if statistic.startswith("n(") and statistic.endswith(")"):
            statistic, owners = "n", [name for name in observed if name == statistic[2:-1].strip()]
        elif statistic == "n" or len(observed) == 1:
            owners = list(observed)
        else:
            owners = [name for name in observed if name in names(parse_expression(statistic))]
        if not owners or (len(owners) > 1 and statistic != "n"):
            raise Error(
                f"Each --summary is about one observed variable, and {statistic} is not. "
                f"They are {', '.join(observed)}."
            )
        for owner in owners:
            found.setdefault(owner, {})[statistic] = numbers(value)
    return dict(found)
