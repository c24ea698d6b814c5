"""The compiled model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from exactbayes.arrays import Floats
from exactbayes.laws import Law
from exactbayes.models.graph.levels import Coding, with_levels
from exactbayes.models.graph.order import Order
from exactbayes.models.graph.variables import Observed, Parameter, Variable
from exactbayes.models.symbolic import Expr
from exactbayes.notation import Call, Index, Name, Node, Number, is_statistic, names, walk


@dataclass(eq=False)
class Graph:
    """A model's variables and what links them.

    Attributes:
        given: The constants as the user gave them.
        priors: The laws that replace some of the text's priors.
        parameters: Parents first.
        definitions: Each `name = expression`, in terms of variables and covariates alone.
        constants: The given constants, and the statements that are numbers.
        covariates: The names that are columns of numbers.
        columns: The values of those covariates that came as constants.
        symbols: The symbol of every variable, element of a vector and covariate, by name.
        codings: The covariates and ordinal variables whose data are labels. `columns` and rows hold their numbers.
        orders: The lists of cuts whose priors are truncated so that they rise.
        column_statistics: The statistics of covariates in the text, such as mean(x), by their spelling.
        measured: Their values in some rows. Until there are any, each is a name whose value is not known.
    """

    text: str
    given: Mapping[str, Any]
    priors: Mapping[str, Law]
    parameters: dict[str, Parameter]
    observed: dict[str, Observed]
    definitions: dict[str, Node]
    constants: dict[str, Any]
    covariates: tuple[str, ...]
    columns: dict[str, Floats]
    symbols: dict[str, Expr]
    codings: dict[str, Coding]
    orders: tuple[Order, ...]
    column_statistics: dict[str, Call]
    measured: dict[str, float]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (*self.parameters.values(), *self.observed.values())

    @property
    def laws(self) -> dict[str, Law]:
        """The constants that are laws, of those that the observations are drawn with."""
        return {name: law for variable in self.observed.values() for name, law in variable.laws.items()}

    @property
    def awaits_rows(self) -> bool:
        """Whether it has statistics of covariates that have no values yet."""
        return bool(self.column_statistics and not self.measured)

    def require_measured(self, used: Collection[str] | None = None) -> None:
        """Refuse if a statistic of covariates, of those that are `used`, has no value."""
        for key, call in self.column_statistics.items() if self.awaits_rows else ():
            if used is None or key in used:
                raise call.refuse(
                    f"{key} has no value without one set of rows. Fit one, or give the covariate to the model, as "
                    f"in eb.Model(text, {min(names(call))}=[0, 1, 2])."
                )

    @property
    def ordered(self) -> set[str]:
        """The parameters in `orders`."""
        return {name for order in self.orders for name in order.names}

    @property
    def planned(self) -> dict[str, Any]:
        """`columns` as they were given, with labels in place of their numbers."""
        return {
            name: self.given[name] if name in self.codings else each for name, each in self.columns.items()
        }

    @property
    def indexes(self) -> tuple[str, ...]:
        """The index of each group of parameters."""
        return tuple(dict.fromkeys(each.index for each in self.parameters.values() if each.index))

    def by_group(self, node: Node, levels: Mapping[str, Sequence[str]]) -> list[Node]:
        """An expression in which one index stands, as it does in a definition, for each of that index's levels."""
        index, *others = {each.label for each in walk(node) if isinstance(each, Index)} or {""}
        if others or index not in self.indexes or index in levels.get(index, [index]):
            return []
        return [_reindexed(node, Name(label)) for label in levels[index]]

    def inline(self, node: Node) -> Node:
        """A user's expression with the definitions, the numerical constants and the numbers of levels written in."""
        return self._inlined(with_levels(node, self.codings, self.observed))

    def _inlined(self, node: Node) -> Node:
        if isinstance(node, Name) and isinstance(value := self.constants.get(node.id), float):
            return Number(value, span=node.span)
        if self.measured and is_statistic(node) and str(node) in self.measured:
            return Number(self.measured[str(node)], span=node.span)
        if isinstance(node, Name):
            return self.definitions.get(node.id, node)
        if isinstance(node, Index) and node.name in self.definitions:
            return _reindexed(self.definitions[node.name], node.index)
        return node.map(self._inlined)


def _reindexed(node: Node, index: Node) -> Node:
    if isinstance(node, Index) and isinstance(node.index, Name):
        return Index(node.name, index, span=node.span)
    return node.map(lambda child: _reindexed(child, index))
