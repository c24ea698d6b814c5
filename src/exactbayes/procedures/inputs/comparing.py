"""The samples that a test of location compares: one, two or the differences of pairs, for one outcome or several."""

from typing import Any

from exactbayes.errors import Error
from exactbayes.procedures.inputs.checks import refuse_given
from exactbayes.procedures.inputs.resolver import TableColumns, Values
from exactbayes.procedures.inputs.samples import Samples, joined


def compared(
    given: Values | TableColumns, x: Any, y: Any, paired: bool, group: Any, levels: Any, subject: Any
) -> Samples:
    """The arguments are those of `ttest`. A list of columns as x makes a batch, with the key `outcome`."""
    if isinstance(given, Values) or not isinstance(x, list | tuple):
        return _of_one(given, x, y, paired, group, levels, subject)
    first = given.names_of(x, "x")
    second = list(y) if isinstance(y, list | tuple) else [y] * len(first)
    if len(second) != len(first):
        raise Error(f"x names {len(first)} columns and y {len(second)}. Give y one column, or one for each.")
    parts = [
        _of_one(given, *pair, paired, group, levels, subject) for pair in zip(first, second, strict=True)
    ]
    if group is not None:
        if any(part.levels != parts[0].levels for part in parts):
            raise Error(f"The outcomes have values in different levels of {group}. Choose two with levels=.")
        return joined(parts, {"outcome": first}, parts[0].names)
    names = ("x",) if y is None else ("x - y",) if paired else ("x", "y")
    return joined(parts, {"outcome": [" - ".join(part.names) for part in parts]}, names)


def _of_one(
    given: Values | TableColumns, x: Any, y: Any, paired: bool, group: Any, levels: Any, subject: Any
) -> Samples:
    if group is None:
        refuse_given("without group=", levels=levels, subject=subject)
        if y is None:
            return given.samples({"x": x})
        if (name := given.name_of(x, "x")) == given.name_of(y, "y"):
            raise Error(f"x and y are both the column {name}. Name two different columns.")
        return given.differences(x, y) if paired else given.samples({"x": x}, {"y": y})
    if isinstance(given, Values):
        raise Error("group= cannot be used without data=.")
    value = given.column(x, "x")
    refuse_given("with group=, which divides the one column x", y=y)
    if paired != (subject is not None):
        raise Error(
            "To pair the rows of two groups, give both paired=True and the column of pairs as subject=."
        )
    if paired:
        return given.within_subjects(value, group, levels, subject)
    return given.groups([value], group, levels, two=True)
