"""Discrete laws as lists of their atoms, and the sums and products of such lists."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import Table
from exactbayes.laws.tolerances import SAME
from exactbayes.laws.work import too_hard
from exactbayes.numerics.logs import as_floats, log_sum_exp

_MOST_PAIRS = 4_000_000
_MOST_PRODUCTS = 3e9
# Masses on a lattice are convolved as plain floats, which end about here.
_DEEPEST_CONVOLVED = 650.0


class Listed(Table):
    """The atoms of a discrete law, but for a part of its tails whose log probability is `log_floor`."""

    _log_floor: float = -np.inf

    def __init__(self, values: Floats, log_masses: Floats, log_floor: float) -> None:
        super().__init__(values, log_masses, "enumeration")
        self._log_floor = log_floor


def merged(values: Floats, log_masses: Floats) -> tuple[Floats, Floats]:
    """Sorted atoms, with those that differ only by rounding made one."""
    order = np.argsort(values, kind="stable")
    values, log_masses = values[order], log_masses[order]
    gaps = np.diff(values)
    typical = np.max(abs(values), where=log_masses > log_masses.max() - 5, initial=0.0)
    starts = np.flatnonzero(
        np.append(True, gaps > SAME * np.maximum(abs(values[1:]), min(typical, 1.0) * (values[0] < 0)))
    )
    return values[starts], np.logaddexp.reduceat(log_masses, starts)


def combined_tables(first: Listed, second: Listed, operation: np.ufunc, depth: float) -> Listed:
    """The sum or product of two independent tables, less the atoms lighter than `exp(-depth)`."""
    floor = float(np.logaddexp(first._log_floor, second._log_floor))
    pairs = first.values.size * second.values.size
    worth_it = pairs > (10_000 if depth < 2 * _DEEPEST_CONVOLVED else _MOST_PAIRS)
    if operation is np.add and worth_it and (found := _convolved(first, second)):
        values, logs = found
        if first.log_masses.min() + second.log_masses.min() < -_DEEPEST_CONVOLVED:
            depth, floor = min(depth, _DEEPEST_CONVOLVED), max(floor, -_DEEPEST_CONVOLVED)
    elif pairs <= _MOST_PAIRS:
        values, logs = merged(
            operation.outer(first.values, second.values).ravel(),
            np.add.outer(first.log_masses, second.log_masses).ravel(),
        )
    else:
        raise too_hard(
            f"This discrete law has more combinations of values than the limit of {_MOST_PAIRS:,}."
        )
    kept = logs > -depth
    return Listed(values[kept], logs[kept], float(np.logaddexp(floor, log_sum_exp(logs[~kept]))))


def _convolved(first: Listed, second: Listed) -> tuple[Floats, Floats] | None:
    """The sum of two tables whose values lie on one lattice."""
    step = np.concatenate([np.diff(first.values), np.diff(second.values)]).min()
    places = [(table.values - table.values[0]) / step for table in (first, second)]
    if any(abs(each - np.rint(each)).max() > 100 * SAME * each[-1] for each in places):
        return None
    if (places[0][-1] + 1) * (places[1][-1] + 1) > _MOST_PRODUCTS:
        return None
    masses = [
        np.bincount(np.rint(each).astype(np.intp), np.exp(table.log_masses + 300))
        for each, table in zip(places, (first, second), strict=True)
    ]
    total = np.convolve(masses[0], masses[1])
    return first.values[0] + second.values[0] + step * np.arange(total.size), as_floats(np.log(total) - 600)
