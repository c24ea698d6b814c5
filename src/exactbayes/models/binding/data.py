"""All the data that a model has been fitted to."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from exactbayes import notation
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.binding.batch import Batch
from exactbayes.models.graph import ROW_INDEX, Graph
from exactbayes.models.graph.statements import column_statistic
from exactbayes.models.symbolic import Expr, to_sympy
from exactbayes.notation import Call, Index, Node
from exactbayes.results import DataUsed

UNPLACED = "other rows"


class Discount(NamedTuple):
    """Data that were given a weight: their batches in full, and their place in `Data.used`."""

    weight: float | Law
    batches: tuple[Batch, ...]
    place: int


@dataclass(eq=False, slots=True)
class Data:
    """Bound data. With `by=`, or summaries that are arrays, it is a batch of data sets.

    Attributes:
        levels: The labels of each index's groups, and of each column of labels. Those of a row index are "0", "1", ...
        keys: With `by=`, each column's label for each data set.
        discounts: By the name of each weight, such as `x_weight`.
        may_sample: Whether a standard error will do for three variables, as in a simulated trial.
    """

    batches: tuple[Batch, ...] = ()
    used: tuple[DataUsed, ...] = ()
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    discounts: dict[str, Discount] = field(default_factory=dict)
    may_sample: bool = False

    def weighted(self, name: str, weight: Any) -> "Data":
        """With another weight for some discounted data. Under a law it is unknown, NaN, until it is integrated out."""
        own, is_law = self.discounts[name], isinstance(weight, Law)
        if not is_law and not np.all(weight >= 0):
            raise Error(f"{name} must be zero or more, not {weight}.")
        kept = (
            replace(each, weight=np.nan if is_law else weight)
            for each in own.batches
            if is_law or np.any(weight)
        )
        used = list(self.used)
        used[own.place] = replace(used[own.place], weight=1.0 if is_law else weight)
        return replace(
            self,
            batches=(*kept, *(each for each in self.batches if each.discount != name)),
            used=tuple(used),
            discounts=self.discounts | {name: own._replace(weight=weight)},
        )

    @property
    def weights(self) -> dict[str, float]:
        """Those that are numbers."""
        return {
            name: each.weight for name, each in self.discounts.items() if not isinstance(each.weight, Law)
        }

    @property
    def shape(self) -> tuple[int, ...]:
        """() for one data set."""
        numbers = (
            v
            for b in self.batches
            for v in (b.n, *b.sums.totals.values(), *b.sums.minima.values(), *b.sums.maxima.values())
        )
        shapes = {np.shape(each) for each in (*numbers, *self.keys.values())}
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)

    def of(self, variable: str) -> list[Batch]:
        return [batch for batch in self.batches if batch.variable.name == variable]

    def pick(self, index: int) -> "Data":
        """One data set of a batch."""

        def one(value: Any) -> Any:
            return int(value[index]) if np.ndim(value) else value

        used = tuple(
            replace(each, n=one(each.n), dropped=one(each.dropped))
            for each in self.used
            if each.variable != UNPLACED
        )
        batches, levels = tuple(batch.pick(index) for batch in self.batches), self.levels
        if rows := [each.groups[ROW_INDEX].max(initial=-1) for each in batches if ROW_INDEX in each.groups]:
            # The effects of rows that only longer data sets have.
            levels = levels | {ROW_INDEX: levels[ROW_INDEX][: max(rows) + 1]}
        return Data(batches, used, levels, may_sample=self.may_sample)

    def name_of(self, index: int) -> str:
        """A data set of a batch, as messages call it."""
        return (
            ", ".join(f"{column} = {labels[index]}" for column, labels in self.keys.items())
            or f"data set {index}"
        )

    def column_statistics(self, graph: Graph) -> dict[str, float]:
        """The value of each in one data set, over the rows of the variable that has the most."""
        found: dict[str, float] = {}
        for key, call in graph.column_statistics.items():
            used = notation.names(call).keys() - found.keys()
            holders = (
                [b.rows for b in self.of(name) if b.rows and used <= b.rows.keys()] for name in graph.observed
            )
            columns = (
                {name: np.concatenate([each[name] for each in rows]) for name in used}
                for rows in holders
                if rows
            )
            rows = max(columns, key=lambda each: len(each[min(used)]), default={})
            found[key] = column_statistic(call, rows | found)
        return found

    def observed(self, graph: Graph, node: Node) -> Any:
        """The value of an expression of statistics of the recorded values, such as `max(x) - min(x)`."""
        return notation.evaluate(graph.inline(node), {}, other=lambda each: self._statistic(graph, each))

    def _statistic(self, graph: Graph, call: Node) -> Any:
        names = [name for name in notation.names(call) if name in graph.observed]
        if not notation.is_statistic(call) or len(names) != 1:
            raise call.refuse(
                f"Expected a statistic of one observed variable, such as sum({next(iter(graph.observed))})."
            )
        assert isinstance(call, Call)
        variable = graph.observed[names[0]]
        function, batches = to_sympy(call.arguments[0], variable.row_symbols), self.of(variable.name)
        for group in dict.fromkeys(each for each in notation.walk(call) if isinstance(each, Index)):
            batches = batches if group.label in graph.indexes else self._of_group(batches, group)
        try:
            if batches and all(batch.censoring != "both" for batch in batches):
                return (
                    _ordered(call, function, batches)
                    if call.name in notation.ORDERED
                    else _pooled(call.name, function, batches)
                )
        except _Unknown:
            pass
        raise call.refuse(
            f"The data, as they were given or reduced, do not tell {call}. Give it, or the raw values."
        )

    def _of_group(self, batches: list[Batch], group: Index) -> list[Batch]:
        """The rows that `y[control]` stands for."""
        indexes = {index for batch in batches for index in batch.groups}
        if len(indexes) != 1 or any(batch.rows is None for batch in batches):
            raise group.refuse(
                "A statistic by group takes the raw values of one group, in a model with one index."
            )
        code = find_label(group.label, self.levels[index := indexes.pop()], index)
        return [batch.of_group(index, code) for batch in batches]


class _Unknown(Exception):
    pass


def _known(values: list[Any]) -> list[Any]:
    if any(value is None for value in values):
        raise _Unknown
    return values


def _ordered(call: Call, function: Expr, batches: list[Batch]) -> Any:
    _known([batch.rows for batch in batches])
    if all(batch.cells is None for batch in batches):
        return notation.statistic_of(call, np.concatenate([batch.column(function) for batch in batches]))
    sets = ([batch.pick(k) for batch in batches] for k in range(max(np.size(batch.n) for batch in batches)))
    return np.array([_ordered(call, function, each) for each in sets])


def _pooled(statistic: str, function: Expr, batches: list[Batch]) -> Any:
    if statistic in ("min", "max"):
        extremes = np.broadcast_arrays(
            *_known([batch.extreme(function, statistic == "max") for batch in batches])
        )
        return (np.max if statistic == "max" else np.min)(extremes, axis=0)
    n, totals = sum(batch.n for batch in batches), _known([batch.total(function) for batch in batches])
    if statistic in ("sum", "mean"):
        return sum(totals) / (1 if statistic == "sum" else n)
    if np.any(n < 2):
        raise Error(f"{statistic} needs two values or more.")
    within = sum(_known([batch.centred(function, function) for batch in batches]))
    between = sum(
        b.n * (total / np.maximum(b.n, 1) - sum(totals) / n) ** 2
        for b, total in zip(batches, totals, strict=True)
    )
    variance = (within + between) / (n - 1)
    return variance if statistic == "var" else np.sqrt(variance)
