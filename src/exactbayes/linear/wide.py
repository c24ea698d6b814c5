"""Repeated measures with a row for each subject, turned into a row for each measurement."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from exactbayes.data import Factor, Table, factor_of, label_of, listing
from exactbayes.data.labels import folded
from exactbayes.data.memory import MemoryTable
from exactbayes.errors import Error
from exactbayes.linear.formula import parse_formula, variables_of
from exactbayes.notation import names

_SEPARATOR = re.compile(r"[\s_:/-]+|(?<!\d)\.|\.(?!\d)")


def lengthened(
    table: Table,
    formula: str,
    wide: Sequence[str],
    within: Sequence[str],
    random: Sequence[str],
    covariates: Sequence[str],
) -> tuple[Table, list[str]]:
    """The long table, and its random factors. Each row is a subject, whom one of those may already name."""
    wide = [table.find(name) for name in wide]
    if len(set(wide)) < max(len(wide), 2) or not within:
        raise Error(
            "For a wide file, give two or more different columns of measurements as wide=, and the name of the "
            'factor that tells them apart as within=, as in wide=["before", "after"], within="time".'
        )
    made = {folded(name): name for name in within}
    if len(made) < len(within) or any(name in table for name in within):
        raise Error(f"within= gives each repeated factor a new name of its own, unlike {listing(within)}.")
    others = [name for name in table.columns if name not in wide]

    def find(name: str) -> str:
        return table.find(name) if name in table else made.get(folded(name), name)

    response, terms, *_ = parse_formula(formula, find, [*others, *within])
    measured, variables = list(names(response.node)), variables_of(terms)
    if len(measured) != 1 or measured[0] in within:
        raise Error("With wide=, the formula's response is one name for the measurements, such as score.")
    if unused := [name for name in within if name not in {each.column for each in variables}]:
        raise Error(f"The formula lacks the repeated factor {listing(unused)}. Add it there.")
    random = [table.find(name) for name in random]
    computed = [name for each in variables if each.column is None for name in names(each.node)]
    numbers = [table.find(name) for name in (*covariates, *computed)]
    labels = [table.find(each.column) for each in variables if each.column and each.column not in within]
    labels = [name for name in (*labels, *random) if name not in numbers]
    if twice := set(wide + measured) & {*numbers, *labels}:
        raise Error(f"{listing(sorted(twice))} cannot both hold the measurements and explain them.")
    rows = table.load([*wide, *numbers], labels)
    # The numbers are checked here, where a refusal can name their own column and line.
    cells: dict[str, Any] = {measured[0]: np.concatenate([rows.numbers(name) for name in wide])}
    count = len(cells[measured[0]]) // len(wide)
    subject, column = np.tile(np.arange(count), len(wide)), np.repeat(np.arange(len(wide)), count)
    cells |= {name: rows.numbers(name)[subject] for name in numbers}
    cells |= {name: rows.factor(name).take(subject) for name in labels}
    cells |= {name: factor.take(column) for name, factor in zip(within, _levels(wide, within), strict=True)}
    if not any(_names_each_row(rows.factor(name)) for name in random):
        name = "subject"
        while name in map(folded, cells):
            name += "_row"
        cells[name], random = factor_of(subject + 1), [*random, name]
    return MemoryTable(cells, table.name), random


def _names_each_row(factor: Factor) -> bool:
    return len(factor.levels) == np.count_nonzero(factor.codes >= 0)


def _levels(wide: Sequence[str], within: Sequence[str]) -> list[Factor]:
    """Each column's level of each factor. With several factors, those are the last parts of its name."""
    count = len(within)
    parts = [tuple(_SEPARATOR.split(name.strip())[-count:]) if count > 1 else (name,) for name in wide]
    if len(set(parts)) < len(parts) or any(len(own) < count or not all(map(label_of, own)) for own in parts):
        raise Error(
            f"The name of each column in wide= must end in its own levels of {' and '.join(within)}, "
            f"as in {'_'.join(['rt', *within])}. They are {listing(wide)}."
        )
    return [
        factor_of(list(labels), name, declared=list(dict.fromkeys(labels)))
        for name, labels in zip(within, zip(*parts, strict=True), strict=True)
    ]
