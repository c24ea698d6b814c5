"""A straight line in one covariate, with normal errors of known variance.

The covariate is fixed in advance, so only Σy and Σ(x - x̄)(y - ȳ) vary and matter. They are independent normals.
"""

from collections.abc import Sequence

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error
from exactbayes.inference import Posterior, Sampling
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import Law, Normal
from exactbayes.laws.algebra import law_of
from exactbayes.models.sampling.parts import Part, of_one_draw
from exactbayes.models.sampling.rows import ModelSampling
from exactbayes.models.sampling.summed import SummedSampling
from exactbayes.models.symbolic import Expr, evaluate
from exactbayes.notation import Node


class LineSampling(ModelSampling):
    """`summed` with only those two statistics. It still simulates and fits, on all of its parts."""

    is_quick, has_costly_curves = False, True

    def __init__(self, summed: SummedSampling, x: Expr, y: Expr) -> None:
        super().__init__(summed.model)
        (self.variable,), (parts,) = summed.variables, summed.parts
        self.summed, self.x, self.y = summed, x, y
        self.places = [j for j, part in enumerate(parts) if part in self._kept()]
        self.statistics = tuple(summed.statistics[j] for j in self.places)
        (self.column,) = self.variable.columns
        self.cycle = np.asarray(evaluate(x, self.graph.columns))
        self.smallest_size = 1 + int(np.argmax(self.cycle != self.cycle[0]))

    def _kept(self) -> tuple[Part, ...]:
        return Part("sum", self.y), Part("scatter", self.x, self.y), Part("scatter", self.y, self.x)

    @classmethod
    def of(cls, summed: SummedSampling) -> Sampling:
        """`summed` itself, unless it is such a line."""
        variable, *others = summed.variables
        split = variable.likelihood().split
        assert split is not None
        if others or len(variable.columns) != 1 or len(split.statistics) != 2 or len(summed.parts[0]) != 5:
            return summed
        x, y = sorted(split.statistics, key=lambda each: variable.symbol in each.free_symbols)
        if (
            variable.symbol in x.free_symbols
            or y.free_symbols != {variable.symbol}
            or (y, y) in split.spreads
        ):
            return summed
        if not summed.ranges.keys() >= set(variable.parents):
            return summed
        line = cls(summed, x, y)
        try:
            row = line._rows(
                {name: np.mean(np.clip(each.bounds, -1, 1)) for name, each in line.ranges.items()}
            )
        except Error:
            return summed
        return line if isinstance(row, Normal) and not np.ptp(row.scale) and np.ptp(line.cycle) else summed

    def _rows(self, truth: Truth) -> Law:
        """The law of y at each of the covariate's values, along a last axis."""
        given = {name: np.asarray(truth[name])[..., None] for name in self.variable.parents}
        node = of_one_draw(self.y, self.variable)
        return law_of(node, {**self.variable.laws, **given, self.column: self.graph.columns[self.column]})

    def _design(self, n: Real) -> tuple[Floats, Floats]:
        """How often each of the covariate's values occurs in n rows, and its distance from their mean."""
        counts = np.ceil((np.asarray(n)[..., None] - np.arange(len(self.cycle))) / len(self.cycle))
        return counts, self.cycle - (counts @ self.cycle / n)[..., None]

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law]:
        (counts, deviations), row = self._design(sizes[0]), self._rows(truth)
        assert isinstance(row, Normal)
        return [
            Normal((counts * weight * row.loc).sum(-1), np.sqrt((counts * (weight * row.scale) ** 2).sum(-1)))
            for weight in (1.0, deviations)
        ]

    def _all(self, sizes: Sizes, values: Sequence[Floats]) -> State:
        """Every part. The posterior is the same at any scatter of y, so it gets that of a perfect fit."""
        (counts, deviations), (total, cross) = self._design(sizes[0]), values
        squares, x, y = (counts * deviations**2).sum(-1), self.x, self.y
        known = dict(zip(self._kept(), (total, cross, cross), strict=True)) | {
            Part("sum", x): counts @ self.cycle,
            Part("scatter", x, x): squares,
            Part("scatter", y, y): cross**2 / np.where(squares > 0, squares, 1),
        }
        return tuple(np.broadcast_arrays(*(known[part] for part in self.summed.parts[0])))

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        return self.summed.posterior(sizes, self._all(sizes, values))

    def advance(
        self, state: State | None, before: Sizes, after: Sizes, truth: Truth, rng: np.random.Generator
    ) -> State:
        return self.summed.advance(state, before, after, truth, rng)

    def resume(self, sizes: Sizes, values: Sequence[Floats], truth: Truth, rng: np.random.Generator) -> State:
        return self._all(sizes, values)

    def values(self, state: State, sizes: Sizes) -> Sequence[Floats]:
        return [state[j] for j in self.places]

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return [(-np.inf, np.inf)] * 2

    def observe(self, **data: object) -> tuple[Sizes, Sequence[Floats]]:
        sizes, values = self.summed.observe(**data)
        return sizes, self.values(tuple(values), sizes)

    def block(self, sizes: Sizes) -> int:
        return self.summed.block(sizes)

    def determines(self, statistic: Node) -> bool:
        return False

    def literal(self, statistics: Sequence[Node] = ()) -> Sampling:
        return self.summed.literal(statistics)
