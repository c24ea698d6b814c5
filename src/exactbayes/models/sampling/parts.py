"""The scalars that sum up a variable's rows: how each is found from rows, and how it is handed to the posterior."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.inference import Statistic
from exactbayes.inference.sampling import POOLS
from exactbayes.models.binding import Batch, Sums, edge_sides
from exactbayes.models.graph import Observed
from exactbayes.models.symbolic import (
    ONE,
    Expr,
    Quantity,
    absolute,
    constant,
    evaluate,
    span_of,
    text_of,
    to_node,
)
from exactbayes.notation import Node, substitute

_LEAST_SPREAD = 1e-11


@dataclass(frozen=True)
class Part:
    """The sum, the greatest or the least of a function of a row, or the centred sum of its products with `other`."""

    kind: Literal["sum", "max", "min", "scatter"]
    function: Expr
    other: Expr | None = None

    def statistic(self, variable: Observed, group: int) -> Statistic:
        text = text_of(self.function)
        if self.kind == "scatter":
            first, second = (f"({each} - mean({each}))" for each in (text, text_of(self.other)))
            return Statistic(f"sum({first}^2)" if first == second else f"sum({first}*{second})", group=group)
        counts = _is_whole(self.function, variable)
        return Statistic(f"{self.kind}({text})", counts, self.kind, group)

    def bounds(self, variable: Observed, n: Real) -> tuple[Real, Real]:
        if self.kind == "scatter":
            return (0.0 if self.function == self.other else -np.inf), np.inf
        x = variable.symbol
        low, high = span_of(self.function.xreplace({x: Quantity(x.name, variable.span)}))
        return (low * n, high * n) if self.kind == "sum" else (low, high)

    def of_rows(self, rows: dict[str, Floats], shape: tuple[int, ...]) -> Floats:
        """Its value in each study, whose rows run along the last axis."""
        column = np.broadcast_to(evaluate(self.function, rows), shape).astype(float)
        if self.kind != "scatter":
            return np.asarray(POOLS[self.kind].reduce(column, axis=-1))
        other = np.broadcast_to(evaluate(self.other, rows), shape)
        return np.asarray(
            ((column - column.mean(-1, keepdims=True)) * (other - other.mean(-1, keepdims=True))).sum(-1)
        )

    def of_batch(self, batch: Batch) -> Any:
        if self.kind == "scatter":
            return batch.centred(self.function, self.other)
        return (
            batch.total(self.function)
            if self.kind == "sum"
            else batch.extreme(self.function, self.kind == "max")
        )

    def record(self, sums: Sums, value: Any) -> None:
        if self.kind == "scatter":
            sums.scatter[self.function, self.other] = value
        else:
            (sums.totals if self.kind == "sum" else sums.extremes(self.kind == "max"))[self.function] = value


def of_one_draw(function: Expr, variable: Observed) -> Node:
    """A function of a row, as an expression in the draws that make the row."""
    return substitute(to_node(function), {variable.name: variable.plain_node})


@lru_cache(maxsize=64)
def known_centre(variable: Observed) -> tuple[Expr, float] | None:
    """If the likelihood is a square about a known centre: the function that is squared, and the centre."""
    split = variable.likelihood().split
    assert split is not None
    if len(split.statistics) != 1 or len(split.squares) != 1:
        return None
    (function,), coefficients = split.statistics, split.squares[0].coefficients
    centre = -coefficients.get(ONE, 0 * ONE) / coefficients.get(function, ONE)
    elsewhere = any(function in numbers for factor, numbers in split.linear.items() if factor is not ONE)
    return None if centre.free_symbols or elsewhere else (function, float(centre))


@lru_cache(maxsize=64)
def known_middle(variable: Observed) -> float | None:
    """If both ends of the support move with the parameters, but stay as far from a known point: that point."""
    if len(edge_sides(variable)) < 2:
        return None
    middle = (variable.density.low + variable.density.high) / 2
    return None if middle.free_symbols else float(middle)


def _is_whole(function: Expr, variable: Observed) -> bool:
    return any(
        (function + sign * each).expand().is_Integer for each in variable.density.whole for sign in (1, -1)
    )


def sufficient_parts(variable: Observed) -> list[Part]:
    """As few as will do, and in whole numbers where the data lie on a lattice."""
    split, x = variable.likelihood().split, variable.symbol
    assert split is not None
    extremes = [Part("max" if side else "min", x) for side in edge_sides(variable)]
    if (middle := known_middle(variable)) is not None:
        extremes = [Part("max", absolute(x - constant(middle)))]
    if centred := known_centre(variable):
        function, centre = centred
        return [Part("sum", (function - constant(centre)) ** 2), *extremes]
    sums = split.statistics
    if sums == (x,) and not split.spreads and not _is_whole(x, variable):
        steps = [
            each for each in variable.density.whole if each.free_symbols == {x} and each.diff(x).is_number
        ]
        sums = tuple(steps[:1]) or sums
    return [
        *(Part("sum", each) for each in sums),
        # The scatter matrix is carried whole: with an entry left out, no data could have given it.
        *(Part("scatter", *pair) for pair in (split.crossed if split.spreads else ())),
        *extremes,
    ]


def sums_of(variable: Observed, parts: list[Part], n: Real, values: list[Floats]) -> Sums:
    """The sums that the likelihood asks for, of some rows that have these parts."""
    sums, x = Sums(n), variable.symbol
    for part, value in zip(parts, values, strict=True):
        part.record(sums, value)
    for function, total in sums.totals.items():
        if (scatter := sums.scatter.get((function, function))) is not None:
            # A scan reaches spreads that the rounding of the mean would swamp, and no posterior can be found there.
            sums.scatter[function, function] = np.maximum(scatter, (_LEAST_SPREAD * total) ** 2)
    if (middle := known_middle(variable)) is not None:
        farthest = sums.maxima[absolute(x - constant(middle))]
        sums.minima.setdefault(x, middle - farthest)
        sums.maxima.setdefault(x, middle + farthest)
    if centred := known_centre(variable):
        # Any mean will do for the posterior, if the scatter about it makes up the same sum of squares.
        function, centre = centred
        offset = sums.totals.setdefault(function, n * centre) - n * centre
        sums.scatter.setdefault((function, function), np.maximum(values[0] - offset**2 / n, 0))
    return sums


def pooled(
    parts: list[Part], old: list[Floats], new: list[Floats], before: float, added: float
) -> list[Floats]:
    """The parts of two batches of rows together."""

    def gap(function: Expr | None) -> Floats:
        place = parts.index(Part("sum", function))
        return old[place] / before - new[place] / added

    return [
        first + second + gap(part.function) * gap(part.other) * (before * added / (before + added))
        if part.kind == "scatter"
        else POOLS[part.kind](first, second)
        for part, first, second in zip(parts, old, new, strict=True)
    ]
