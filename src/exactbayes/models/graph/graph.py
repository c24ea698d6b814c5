"""The compiled model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from exactbayes.arrays import Floats
from exactbayes.laws import Law
from exactbayes.models.graph.levels import Coding, with_levels
from exactbayes.models.graph.order import Order
from exactbayes.models.graph.variables import Observed, Parameter
from exactbayes.models.symbolic import Expr
from exactbayes.notation import Index, Name, Node, Number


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

    def inline(self, node: Node) -> Node:
        """A user's expression with the definitions, the numerical constants and the numbers of levels written in."""
        return self._inlined(with_levels(node, self.codings))

    def _inlined(self, node: Node) -> Node:
        if isinstance(node, Name) and isinstance(value := self.constants.get(node.id), float):
            return Number(value, span=node.span)
        if isinstance(node, Name):
            return self.definitions.get(node.id, node)
        if isinstance(node, Index) and node.name in self.definitions:
            return _reindexed(self.definitions[node.name], node.index)
        return node.map(self._inlined)


def _reindexed(node: Node, index: Node) -> Node:
    if isinstance(node, Index) and isinstance(node.index, Name):
        return Index(node.name, index, span=node.span)
    return node.map(lambda child: _reindexed(child, index))
