"""Some observations of one variable, and their log likelihood."""

from dataclasses import dataclass, field, replace
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Floats
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Censoring, Observed, RowLikelihood, Split
from exactbayes.models.symbolic import ONE, Expr, Values, evaluate, function_of, text_of, weigh
from exactbayes.notation import Copies, Draw

_SADDLE_POINT = ("Binomial", "Poisson", "NegativeBinomial", "Gamma", "InverseGamma", "ChiSq")
"""The families whose laws keep digits that their formulas lose when the counts or shapes are large."""


@dataclass(eq=False, slots=True)
class Batch:
    """Rows of one variable that count alike. Values that are censored form a batch of their own.

    Attributes:
        sums: The sums that the likelihood's split needs, and the extremes that its edges need. If there is no
            split, or there are groups, this holds only `n`.
        rows: The values of the variable and of the covariates that it or its ancestors use, by symbol name. It is
            None only if `sums` can stand in: for summaries, and for data that an engine has reduced.
        groups: For each index of an ancestor, each row's position in `Data.levels`.
        cells: With `by=`, each row's data set.
        weight: The power of the likelihood. It is positive.
        discount: The name of that power in `Data.discounts`, if it was given.
        kept: Which rows of the data these are, unless they are divided by `by=`.
    """

    variable: Observed
    sums: Sums
    rows: dict[str, Floats] | None = None
    groups: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    censoring: Censoring = None
    weight: float = 1.0
    cells: NDArray[np.intp] | None = None
    discount: str | None = None
    kept: NDArray[np.bool_] | None = None

    @property
    def n(self) -> Any:
        return self.sums.n

    @property
    def likelihood(self) -> RowLikelihood:
        return self.variable.likelihood(self.censoring)

    @property
    def split(self) -> Split | None:
        """The split, if the sums are all that the likelihood needs."""
        split = self.likelihood.split if self.likelihood.is_summarised and not self.groups else None
        return split if split is None or self.rows is None or split.fits(self.rows) else None

    def total(self, function: Expr) -> Any:
        """The sum over the rows of a function of the columns, or None if the summaries do not give it."""
        if self.rows is None or function in self.sums.totals:
            return self.sums.total(function)
        return self.by_cell(self.column(function))

    def centred(self, a: Expr, b: Expr) -> Any:
        """The sum of the products of two functions' deviations from their means, or None."""
        if self.rows is None or (a, b) in self.sums.scatter:
            return self.sums.centred(a, b)
        return self.by_cell(self._deviations(a) * self._deviations(b))

    def extreme(self, function: Expr, greatest: bool) -> Any:
        """The least or the greatest value of a function of the columns, or None."""
        if (known := self.sums.extremes(greatest).get(function)) is not None:
            return known
        if self.rows is None:
            return self.sums.extreme(function, greatest)
        pick, start = (np.maximum, -np.inf) if greatest else (np.minimum, np.inf)
        if self.cells is None:
            return pick.reduce(self.column(function), initial=start)
        extremes = np.full(np.size(self.n), start)
        pick.at(extremes, self.cells, self.column(function))
        return extremes

    def column(self, function: Expr) -> Floats:
        """A function of the columns in each row."""
        assert self.rows is not None
        return np.broadcast_to(evaluate(function, self.rows), self.rows[self.variable.symbol.name].shape)

    def log_likelihood(self, values: Values) -> Any:
        """The weighted log likelihood at one value of each parameter for each data set. It leaves out `unknown`.

        The rows are used where they can be, as their large terms cancel before they are summed.
        """
        own = {name: values[name] for name in self.likelihood.parameters}
        if self.rows is None or (self.cells is None and any(map(np.ndim, own.values()))):
            with np.errstate(all="ignore"):
                log = self._summed(own)
                return self.weight * np.where(log == log, log, -np.inf)[()]
        own = {name: value[self.cells] if np.ndim(value) else value for name, value in own.items()}
        return self.weight * self.by_cell(self.row_logs(own))

    def row_logs(self, values: Values) -> Floats:
        """Each row's log likelihood, at one value of each parameter or at its own."""
        assert self.rows is not None
        variable, known = self.variable, {**self.rows, **values}
        draw = variable.node.operand if isinstance(variable.node, Copies) else variable.node
        if isinstance(draw, Draw) and draw.family in _SADDLE_POINT and not self.censoring:
            return np.asarray(variable.law_given(known).logpdf(self.rows[variable.name]))
        return np.broadcast_to(evaluate(self.likelihood.gated, known), self.rows[variable.symbol.name].shape)

    @property
    def unknown(self) -> list[tuple[str, float]]:
        """The sums that the summaries lack and that only the evidence needs, each with its coefficient."""
        if self.rows is not None or (split := self.split) is None:
            return []
        lacking = [
            (f"sum({text_of(each)})", split.linear[ONE][each])
            for each in split.carriers
            if self.total(each) is None
        ]
        return lacking + [
            (spread_name(*pair), float(evaluate(factor, {})))
            for pair, factor in split.factors.items()
            if not factor.free_symbols and self.centred(*pair) is None
        ]

    def edge_points(self) -> list[dict[str, Any]]:
        """The least and the greatest value of the variable, where known: those at which `edges` are tested."""
        x = self.variable.symbol
        return [{x.name: value} for side in (False, True) if (value := self.extreme(x, side)) is not None]

    def pick(self, index: int) -> "Batch":
        """One data set of those that `by=` made."""
        sums = self.sums.map(lambda value: value[index] if np.ndim(value) else value)
        if self.rows is None or self.cells is None:
            return replace(self, sums=sums)
        own = slice(*np.searchsorted(self.cells, [index, index + 1]))
        return replace(self.subset(own, sums), cells=None)

    def of_group(self, index: str, code: int) -> "Batch":
        """The rows of one group, for their statistics."""
        own = self.groups[index] == code
        return replace(self.subset(own, Sums(self.by_cell(own))), groups={})

    def subset(self, which: Any, sums: Sums) -> "Batch":
        """Some of the rows, with these as their sums."""
        assert self.rows is not None
        rows = {name: values[which] for name, values in self.rows.items()}
        groups = {index: codes[which] for index, codes in self.groups.items()}
        cells = None if self.cells is None else self.cells[which]
        return Batch(self.variable, sums, rows, groups, self.censoring, self.weight, cells)

    def by_cell(self, values: Floats) -> Any:
        """The sum of the rows' values in each data set."""
        return values.sum() if self.cells is None else np.bincount(self.cells, values, np.size(self.n))

    def _deviations(self, function: Expr) -> Floats:
        means = self.total(function) / np.maximum(self.n, 1)
        deviations: Floats = self.column(function) - (means if self.cells is None else means[self.cells])
        return deviations

    def _summed(self, values: Values) -> Any:
        split = self.split
        assert split is not None
        log: Any = 0.0
        for function, numbers in split.linear.items():
            totals = ((number, self.sums.total(each)) for each, number in numbers.items())
            coefficient = sum(number * total for number, total in totals if total is not None)
            log = log + weigh(coefficient, function_of(function)(values))
        for weight, coefficients in split.squares:
            factors = {statistic: function_of(each)(values) for statistic, each in coefficients.items()}
            centre = sum(
                factor * (self.sums.total(each) / np.maximum(self.n, 1)) for each, factor in factors.items()
            )
            factors.pop(ONE, None)
            log = log + function_of(weight)(values) * (self.n * centre**2 + self._spread(factors))
        for condition in self.likelihood.on_parameters:
            log = np.where(function_of(condition)(values) >= 0, log, -np.inf)
        for edge in self.likelihood.edges:
            for point in self.edge_points():
                log = np.where((function_of(edge)({**values, **point}) >= 0) | (self.n == 0), log, -np.inf)
        return log

    def _spread(self, factors: dict[Expr, Any]) -> Any:
        """The centred sum of squares of a combination of statistics, without the parts that are `unknown`."""
        if len(factors) > 1 and self.rows is not None:
            # Sums of products cancel when the statistics are nearly proportional; a triangular root does not.
            root = np.linalg.qr(np.column_stack([self._deviations(each) for each in factors]), mode="r")
            return sum(sum(map(mul, row, factors.values())) ** 2 for row in root)
        products = ((self.sums.centred(a, b), factors[a] * factors[b]) for a in factors for b in factors)
        return sum(scatter * factor for scatter, factor in products if scatter is not None)


def spread_name(a: Expr, b: Expr) -> str:
    return f"var({text_of(a)})" if a == b else f"sum({text_of(a * b)})"
