"""A statistic of observations not yet made, as an expression in the parameters and in fresh draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.laws.algebra import tags
from exactbayes.models.graph import ROW_INDEX, Graph, Parameter, Variable
from exactbayes.notation import Binary, Call, Copies, Draw, Index, Name, Negate, Node, Number, walk

_ONE, _TWO = Number(1), Number(2)
_SIZE_NAMES = ("n", "m")
_ADDITIVE = ("sum", "mean")


def size_name(variable: str) -> str:
    """The name that stands for how many values of a variable there are. No user's name holds a back-quote."""
    return f"number of `{variable}`"


def parsed(graph: Graph, text: str) -> Node:
    """A user's statistic with definitions written in. Unknown names are refused."""
    graph.require_measured()
    node = graph.inline(written := notation.as_value(notation.parse_expression(text)))
    known = (*graph.observed, *graph.parameters, *graph.covariates)
    for first in notation.free_names(node, (*known, *_SIZE_NAMES)).values():
        raise notation.unknown_name(first, known)
    is_derived = notation.names(written).keys() & {*graph.definitions, *graph.covariates, *graph.constants}
    if not (observed_in(graph, node) or _groups_in(graph, node) or is_derived):
        listing = ", ".join(graph.observed) or "none"
        raise node.refuse(f"This has no observed variable in it. The observed variables are: {listing}.")
    for each in walk(node):
        if notation.is_statistic(each) and notation.names(each).keys() <= set(graph.covariates):
            raise each.refuse(f"{each} is not in the model, so it has no value here. Write its number.")
        if isinstance(each, Draw | Copies):
            raise each.refuse("A statistic is a function of the observations, with no draw of its own.")
    return node


def observed_in(graph: Graph, node: Node) -> list[str]:
    return [name for name in notation.names(node) if name in graph.observed]


def _groups_in(graph: Graph, node: Node) -> list[str]:
    return [
        name for name in notation.names(node) if name in graph.parameters and graph.parameters[name].index
    ]


class StatisticWriter:
    """Writes each observation as the draw that makes it, and each statistic as copies of that.

    Args:
        levels: The label of each index whose group was seen. Any other group is new, and drawn from its prior.
        single: Whether there is one observation of each variable, so that a bare name has a meaning.
        fixed: Parameters whose values are given, for every group alike.
    """

    def __init__(
        self, graph: Graph, levels: Mapping[str, Any], single: bool, fixed: Mapping[str, Any]
    ) -> None:
        self.graph, self.levels, self.single, self.fixed = graph, levels, single, fixed
        self.labels = {name: label for label, name in enumerate((*graph.parameters, *graph.observed))}

    def of(self, node: Node) -> Node:
        """The whole statistic. Each part that comes from the same observations must be independent of the rest."""
        if self.single:
            return self._tidied(self.row(_unwrapped(node)))
        node = self._merged(self.with_spreads(node))
        self._require_independent([each for each in dict.fromkeys(walk(node)) if _is_statistic(each)])
        return self._tidied(self.outer(node))

    def outer(self, node: Node) -> Node:
        if _is_statistic(node):
            assert isinstance(node, Call)
            return self._statistic(node)
        name = notation.name_of(node)
        if name in self.graph.observed:
            raise node.refuse(
                f"Of several observations, take a statistic such as sum({node}), mean({node}) or max({node})."
            )
        return self.row(node) if name else node.map(self.outer)

    def _statistic(self, call: Call) -> Node:
        operand, size = call.arguments[0], self.size_of(call)
        if call.name in ("var", "sd") and self._is_indicator(operand):
            total = self._statistic(Call("sum", (operand,)))
            found: Node = Binary(
                "/", Binary("*", total, Binary("-", size, total)), Binary("*", size, Binary("-", size, _ONE))
            )
        else:
            name = {"mean": "sum", "sd": "var", "median": "quantile"}.get(call.name, call.name)
            level = notation.level_of(call) if name == "quantile" else None
            found = tags.shared(Copies(name, self.row(operand), size, level, span=call.span), -1)
        if call.name == "mean":
            return Binary("/", found, size)
        return Call("sqrt", (found,)) if call.name == "sd" else found

    def size_of(self, node: Node) -> Node:
        variables = observed_in(self.graph, node)
        if not (
            variables
            or any(self.graph.parameters[name].index == ROW_INDEX for name in _groups_in(self.graph, node))
        ):
            raise node.refuse("A statistic needs an observed variable inside it.")
        return Name(size_name(variables[0] if variables else ""), span=node.span)

    def row(self, node: Node) -> Node:
        """An expression of one observation of each variable."""
        graph = self.graph
        match node:
            case Name() | Index() if variable := graph.observed.get(notation.name_of(node)):
                return self._observation(variable, node)
            case Index() if node.name in graph.parameters and node.label in graph.indexes:
                return self._member(graph.parameters[node.name], node)
            case Name() if _groups_in(graph, node):
                return self.row(Index(node.id, Name(str(graph.parameters[node.id].index)), span=node.span))
            case Index() if node.name in graph.covariates:
                return Name(node.name, span=node.span)
            case Name() if node.id in _SIZE_NAMES and node.id not in graph.symbols:
                return Name(size_name(""), span=node.span)
            case Call() if _is_statistic(node):
                return self._statistic(node)
        return node.map(self.row)

    def _observation(self, variable: Variable, node: Name | Index) -> Node:
        drawn = tags.same(self.row(self._drawn_anew(variable)), self.labels[variable.name])
        if not variable.is_vector:
            return drawn
        if not (
            isinstance(node, Index) and node.label.isdecimal() and int(node.label) < len(variable.symbols)
        ):
            raise node.refuse(f"{variable.name} is a list of counts. Pick one, from {variable.name}[0] on.")
        return tags.element(drawn, int(node.label))

    def _drawn_anew(self, variable: Variable) -> Node:
        """Its right-hand side, with a law that came as a constant drawn from afresh."""
        laws = {
            name: Call("truncate", (Name(name), Number(-np.inf), Number(np.inf))) for name in variable.laws
        }
        return notation.substitute(variable.node, laws)

    def _member(self, parameter: Parameter, node: Index) -> Node:
        if parameter.name in self.fixed:
            return Name(parameter.name, span=node.span)
        if (label := self.levels.get(node.label)) is not None:
            return Index(
                parameter.name, Number(label) if isinstance(label, int) else Name(str(label)), span=node.span
            )
        if not parameter.is_proper:
            raise node.refuse(
                f"A new group has no law under an improper prior. Name a group with {node.label}=."
            )
        mark = tags.same if node.label == ROW_INDEX else tags.shared
        return mark(self.row(self._drawn_anew(parameter)), self.labels[parameter.name])

    def _is_indicator(self, operand: Node) -> bool:
        variable = self.graph.observed.get(operand.id) if isinstance(operand, Name) else None
        return (
            variable is not None and isinstance(variable.node, Draw) and variable.node.family == "Bernoulli"
        )

    def with_spreads(self, node: Node) -> Node:
        """The range and the squared deviations, each as one statistic."""
        match node:
            case Binary("-", Call("max", (high,)), Call("min", (low,))) if high == low:
                return Call("range", (high,), span=node.span)
            case Call("sum" | "mean", (Binary("^", Binary("-", value, Call("mean", (centre,))), power),)) if (
                value == centre and power == _TWO
            ):
                size = self.size_of(node)
                total = Binary("*", Binary("-", size, _ONE), Call("var", (value,), span=node.span))
                return total if node.name == "sum" else Binary("/", total, size)
            case Binary("-", Call("mean", (Binary("^", value, power),)), square) if (
                power == _TWO and square == Binary("^", Call("mean", (value,)), _TWO)
            ):
                deviation = Binary("-", value, square.children[0])
                return self.with_spreads(Call("mean", (Binary("^", deviation, _TWO),), span=node.span))
        return node.map(self.with_spreads)

    def _merged(self, node: Node) -> Node:
        """Sums and means of the same observations that are added up, as one sum."""
        terms = _weighted_sums(node, _ONE)
        if terms is None or len({call.arguments for _, call in terms}) < 2:
            return node.map(self._merged) if not _is_statistic(node) else node
        if len({frozenset(observed_in(self.graph, call)) for _, call in terms}) > 1:
            return node
        total: Node = Number(0)
        for weight, call in terms:
            share = Binary("/", weight, self.size_of(call)) if call.name == "mean" else weight
            total = Binary("+", total, Binary("*", share, call.arguments[0]))
        return Call("sum", (total,), span=node.span)

    def _require_independent(self, statistics: list[Node]) -> None:
        for place, first in enumerate(statistics):
            for second in statistics[:place]:
                if self._rows_in(first) & self._rows_in(second) and not self._go_together(first, second):
                    raise first.refuse(
                        f"{first} and {second} come from the same observations, and no exact method is known here for "
                        "their joint law. Take them one at a time, or draw data sets with Model.simulate."
                    )

    def _rows_in(self, statistic: Node) -> set[Node]:
        """The draws that each row makes for it: observations, and parameters that belong to one row."""
        parts = walk(self.row(statistic.children[0]))
        return {each.arguments[1] for each in parts if isinstance(each, Call) and each.name == tags.SAME}

    def _go_together(self, first: Node, second: Node) -> bool:
        """Whether two statistics of the same values are one draw, or independent as a normal mean and variance are."""
        assert isinstance(first, Call) and isinstance(second, Call)
        names, operand = {first.name, second.name}, first.arguments[0]
        if first.arguments != second.arguments or not names <= {*_ADDITIVE, "var", "sd"}:
            return False
        if names in ({*_ADDITIVE}, {"var", "sd"}) or self._is_indicator(operand):
            return True
        return _is_normal(self.row(operand)) is True

    def _tidied(self, node: Node) -> Node:
        """The expression without the marks that stand only once."""
        everything = list(walk(node))

        def tidy(part: Node, copied: bool) -> Node:
            match part:
                case Call(tags.SAME | tags.SHARED as mark, (inner, _)) if (
                    mark == tags.SAME or not copied
                ) and everything.count(part) == 1:
                    return tidy(inner, copied)
            match tidied := part.map(lambda child: tidy(child, copied or isinstance(part, Copies))):
                case Call(tags.ELEMENT, (Draw("Multinomial", (total, chances)), Number(place))):
                    return Draw("Binomial", (total, chances.children[int(place)]), span=part.span)
            return tidied

        return tidy(node, False)


def _unwrapped(node: Node) -> Node:
    """A statistic of one observation."""
    if isinstance(node, Call) and _is_statistic(node):
        if node.name in ("var", "sd"):
            raise node.refuse(f"{node.name} needs two observations or more. Give their number.")
        return _unwrapped(node.arguments[0])
    return node.map(_unwrapped)


def _is_statistic(node: Node) -> bool:
    return notation.is_statistic(node) or (isinstance(node, Call) and node.name == "range")


def _has_statistic(node: Node) -> bool:
    return any(map(_is_statistic, walk(node)))


def _weighted_sums(node: Node, weight: Node) -> list[tuple[Node, Call]] | None:
    """The sums and means that a linear combination of them is made of, with their weights."""
    match node:
        case Call("sum" | "mean", (operand,)) if not _has_statistic(operand):
            return [(weight, node)]
        case Negate():
            return _weighted_sums(node.operand, Negate(weight))
        case Binary("+" | "-"):
            left = _weighted_sums(node.left, weight)
            right = _weighted_sums(node.right, weight if node.op == "+" else Negate(weight))
            return left + right if left and right else None
        case Binary("*" | "/") if not _has_statistic(node.right):
            return _weighted_sums(node.left, Binary(node.op, weight, node.right))
        case Binary("*") if not _has_statistic(node.left):
            return _weighted_sums(node.right, Binary("*", weight, node.left))
    return None


def _is_normal(node: Node) -> bool | None:
    """Whether an observation is normal given the parameters; None if it is not random at all."""
    if isinstance(node, Call) and node.name == tags.SHARED:
        return None
    parts = [_is_normal(child) for child in node.children]
    match node:
        case Draw():
            return node.family == "Normal" and parts[0] is not False and parts[1] is None
        case _ if all(part is None for part in parts):
            return None
        case Call(name=tags.SAME) | Negate() | Binary("+" | "-"):
            return False not in parts
        case Binary("*"):
            return set(parts) == {True, None}
        case Binary("/"):
            return parts == [True, None]
        case Call("log", (Call(tags.SAME, (Draw("LogNormal", arguments), _)),)):
            return all(_is_normal(argument) is None for argument in arguments)
    return False
