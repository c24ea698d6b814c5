"""The options that give a written model its data: a file, raw values or summaries, any of them censored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from exactbayes.cli.options import Data, Reading, text_option
from exactbayes.cli.parsing import assignments, number, numbers
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.models.graph import Graph


@dataclass
class GivenData:
    """The options that give a model its data."""

    data: Data = None
    summaries: Annotated[
        list[str] | None,
        text_option(
            "--summary",
            help="A summary, as in n=30 or 'sum(|x|)=240'; with several variables, 'n(x)=30'.",
            metavar="STATISTIC=VALUE",
        ),
    ] = None
    values: Annotated[
        list[str] | None, text_option("--values", help="Raw values, as in x=18,17,21.", metavar="NAME=VALUES")
    ] = None
    columns: Annotated[
        list[str] | None,
        text_option(
            "--column", help="The column of a variable, if it has another name.", metavar="NAME=COLUMN"
        ),
    ] = None
    right_censored: Annotated[
        list[str] | None,
        text_option(help="The column that is 1 where the true value is larger.", metavar="NAME=COLUMN"),
    ] = None

    def keywords(self, reading: Reading, *graphs: "Graph") -> dict[str, Any]:
        """The keyword arguments of `fit`, for the models that have these graphs.

        With none they are those of a standard test, and each summary is one of them, such as t=2.1 or n1=20.
        """
        summaries = assignments(self.summaries, "--summary")
        observed = list(dict.fromkeys(name for graph in graphs for name in graph.observed))
        labelled = [name for graph in graphs for name in (*graph.codings, *graph.indexes)]
        parts: list[dict[str, Any]] = [
            assignments(self.columns, "--column"),
            {
                name: (labels if name in labelled else _values)(text)
                for name, text in assignments(self.values, "--values").items()
            },
            _by_variable(observed, summaries)
            if graphs
            else {name: number(text) for name, text in summaries.items()},
            {} if self.data is None else {"data": reading.read(self.data)},
        ]
        data: dict[str, Any] = {}
        for part in parts:
            if twice := data.keys() & part.keys():
                raise Error(
                    f"{min(twice)} is given twice. Use one of --column, --values and --summary for it."
                )
            data.update(part)
        return self._with_censoring(data)

    def _with_censoring(self, data: dict[str, Any]) -> dict[str, Any]:
        return _censored(data, self.right_censored, None)


@dataclass
class DataToFit(GivenData):
    """An analysis also takes values that are censored on the left, or on both sides."""

    left_censored: Annotated[
        list[str] | None,
        text_option(help="The column that is 1 where the true value is smaller.", metavar="NAME=COLUMN"),
    ] = None
    between: Annotated[
        list[str] | None,
        text_option(help="The two columns between which each value lies.", metavar="NAME=LOW,HIGH"),
    ] = None

    def _with_censoring(self, data: dict[str, Any]) -> dict[str, Any]:
        from exactbayes.models import between

        if not data:
            raise Error("Give the data with --data FILE, --values or --summary.")
        for name, columns in assignments(self.between, "--between").items():
            if name in data or columns.count(",") != 1 or "data" not in data:
                raise Error(
                    f"--between takes two columns of --data, as in {name}=low,high, and no other values of {name}."
                )
            data = data | {name: between(*map(str.strip, columns.split(",")))}
        return _censored(data, self.right_censored, self.left_censored)


def _censored(
    data: dict[str, Any], right: Sequence[str] | None, left: Sequence[str] | None
) -> dict[str, Any]:
    if not (right or left):
        return data
    from exactbayes.models import censored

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


def _by_variable(observed: Sequence[str], given: dict[str, str]) -> dict[str, Any]:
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
