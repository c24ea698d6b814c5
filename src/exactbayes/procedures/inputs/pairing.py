"""The variables of a correlation: two, or every pair of some columns, with any that are held fixed."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from exactbayes.arrays import as_list
from exactbayes.data import listing
from exactbayes.errors import Error
from exactbayes.procedures.inputs.checks import refuse_given
from exactbayes.procedures.inputs.resolver import TableColumns, Values
from exactbayes.procedures.inputs.samples import Samples, joined

MOST_COLUMNS = 200


def paired_columns(source: Values | TableColumns, x: Any, y: Any, given: Any, columns: Any = None) -> Samples:
    """One sample of x, y and then the `given`. Several `columns` make a batch, with the keys `x` and `y`."""
    held = _held(source, given, x)
    names = [source.name_of(each, role) for role, each in held.items()]
    suffix = f", given {listing(names)}" if held else ""
    if columns is None:
        if x is None or y is None:
            raise Error(
                "Give the values or columns of both variables as x and y, or several as columns=, "
                "or their correlation as r with n."
            )
        pair = _pair(source, x, y, held)
        return replace(pair, names=(f"{source.name_of(x, 'x')} and {source.name_of(y, 'y')}{suffix}",))
    refuse_given("with columns=", x=x, y=y)
    if isinstance(source, Values):
        raise Error("columns= names columns, so it needs data=.")
    if not 2 <= len(columns := source.names_of(columns, "columns")) <= MOST_COLUMNS:
        raise Error(f"columns= takes from 2 to {MOST_COLUMNS} columns, not {len(columns)}.")
    source.keep_in_memory([*columns, *names])
    first, second = zip(*(pairs := list(combinations(columns, 2))), strict=True)
    return joined(
        [_pair(source, *each, held) for each in pairs], {"x": first, "y": second}, (f"x and y{suffix}",)
    )


def _held(source: Values | TableColumns, given: Any, x: Any) -> dict[str, Any]:
    if given is None:
        return {}
    each = as_list(given)
    if isinstance(source, Values):
        is_table = getattr(given, "ndim", 0) == np.ndim(x) + 1 and len(given) == len(x)
        if is_table and source.axis is None:
            each = list(np.asarray(given).T)
        elif each and not isinstance(given, str) and np.ndim(each[0]) < np.ndim(x):
            each = [given]
    return {f"variable {place}": one for place, one in enumerate(each, 1)}


def _pair(source: Values | TableColumns, x: Any, y: Any, held: Mapping[str, Any]) -> Samples:
    variables = {"x": x, "y": y, **held}
    names = [source.name_of(each, role) for role, each in variables.items()]
    for name in names[2:]:
        if names.count(name) > 1:
            raise Error(f"{name} is named twice. A column that is given cannot also be correlated.")
    samples = source.samples(variables)
    samples.require_rows(len(names) + 1)
    for place, name in enumerate(names):
        samples.rows.require(
            samples.moments[0].squares[..., place] > 0,
            "{} is constant: its values are all tied, and with no variance it has no correlation.",
            name,
        )
    return samples
