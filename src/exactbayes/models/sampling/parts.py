"""The scalars that sum up a variable's rows: how each is found from rows, and how it is handed to the posterior."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.inference import Statistic
from exactbayes.inference.sampling import POOLS
from exactbayes.models.binding import Batch, Sums, edge_sides
from exactbayes.models.graph import Observed
from exactbayes.models.symbolic import ONE, Expr, evaluate, span_of, text_of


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
        counts = self.function == variable.symbol and variable.symbol in variable.density.whole
        return Statistic(f"{self.kind}({text})", counts, self.kind, group)

    def bounds(self, n: Real) -> tuple[Real, Real]:
        if self.kind == "scatter":
            return (0.0 if self.function == self.other else -np.inf), np.inf
        low, high = span_of(self.function)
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
        known: Any = {"sum": sums.totals, "max": sums.maxima, "min": sums.minima, "scatter": sums.scatter}[
            self.kind
        ]
        known[(self.function, self.other) if self.kind == "scatter" else self.function] = value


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


def sufficient_parts(variable: Observed) -> list[Part]:
    split = variable.likelihood().split
    assert split is not None
    extremes = [Part("max" if side else "min", variable.symbol) for side in edge_sides(variable)]
    if centred := known_centre(variable):
        function, centre = centred
        return [Part("sum", (function - centre) ** 2), *extremes]
    return [
        *(Part("sum", each) for each in split.statistics),
        *(Part("scatter", *pair) for pair in split.spreads),
        *extremes,
    ]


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
