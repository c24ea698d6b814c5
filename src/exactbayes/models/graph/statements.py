"""A program's statements with constants and definitions written in, and the checks that need no algebra."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.data import as_numbers
from exactbayes.errors import Error, suggest
from exactbayes.laws import Law
from exactbayes.laws.algebra import as_law
from exactbayes.models.graph.levels import Coding, codings_of, with_levels
from exactbayes.notation import Call, Draw, Index, Items, Name, Node, Number, Statement
from exactbayes.notation.families import SHARES
from exactbayes.notation.limits import MAX_DEPTH, MAX_NODES, MAX_STATEMENTS

_ROOM_FOR_SPELLINGS = 10
_TWO_WAY = ("logit", "logistic", "abs")
_LIST_FAMILIES = SHARES | {"Dirichlet": 0, "Ordinal": 1}


@dataclass
class Statements:
    """`random` holds each random variable's statement, parents first, in terms of other random variables, `laws`
    and columns alone. `columns` are the constants that are lists of numbers, one for each row. A statistic of columns,
    such as mean(x), is written in as its number if that is known, and else as a name that is spelt as it is."""

    random: dict[str, Statement] = field(default_factory=dict)
    definitions: dict[str, Node] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    laws: dict[str, Law] = field(default_factory=dict)
    columns: dict[str, Floats] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    codings: dict[str, Coding] = field(default_factory=dict)
    column_statistics: dict[str, Call] = field(default_factory=dict)
    measured: dict[str, float] = field(default_factory=dict)


def resolve(
    text: str, constants: Mapping[str, Any], priors: Mapping[str, Law], measured: Mapping[str, float]
) -> Statements:
    """Read a model. `priors` replace some right-hand sides, and `measured` has values for statistics of columns."""
    program = notation.parse_program(text)
    if program.result is not None:
        raise program.result.refuse("Expected a statement: name ~ expression, or name = expression.")
    if len(program.statements) > MAX_STATEMENTS:
        raise Error(f"The limit is {MAX_STATEMENTS} statements. Write parameters that are alike as theta[i].")
    written = {statement.name: statement for statement in program.statements}
    codings = codings_of(written, constants)
    written = {name: replace(each, value=with_levels(each.value, codings)) for name, each in written.items()}
    given = {
        name: codings[name].coded(value) if name in codings and name not in written else value
        for name, value in constants.items()
    }
    resolver = _Resolver(written, {name: _constant(name, value, written) for name, value in given.items()})
    resolver.found.codings, resolver.found.measured = codings, dict(measured)
    for name in _in_order(written):
        resolver.add(written[name], priors.get(name))
    return resolver.found


def column_statistic(call: Call, values: Mapping[str, Any]) -> float:
    """The value of a statistic of these columns."""
    if lacking := notation.names(call).keys() - values.keys():
        raise call.refuse(f"This needs the values of {min(lacking)}, row by row.")
    if not np.isfinite(found := notation.statistic_of(call, notation.evaluate(call.arguments[0], values))):
        raise call.refuse("This has no finite value in these data.")
    return float(found)


def _constant(name: str, value: Any, written: dict[str, Statement]) -> Any:
    if name in written and (written[name].op == "~" or notation.free_names(written[name])):
        raise Error(
            f"{name} is defined in the model, so it cannot also be a constant. Data go to fit({name}=...)."
        )
    used = {each for statement in written.values() for each in notation.names(statement)}
    if name not in used and name not in written:
        raise Error(f"The model does not use the constant {name}.{suggest(name, used - written.keys())}")
    if isinstance(value, str | Law):
        law = as_law(value)
        if law.shape:
            raise Error(f"The constant {name} is a batch of laws. Give one law.")
        return law
    array = np.array(float(value) if isinstance(value, numbers.Real) else as_numbers(value, name))
    if array.ndim > 1 or not array.size or np.isnan(array).any():
        raise Error(
            f"The constant {name} must be a number, a list of numbers or a law, with nothing missing."
        )
    return array if array.ndim else float(array)


def _in_order(written: dict[str, Statement]) -> list[str]:
    def needs(statement: Statement) -> list[str]:
        own = statement.name if _is_kernel(statement.value) else None
        return [name for name in notation.names(statement) if name in written and name != own]

    order: dict[str, None] = {}
    needed = {name: needs(statement) for name, statement in written.items()}
    try:
        TopologicalSorter(needed).prepare()
    except CycleError as cycle:
        names = cycle.args[1]
        raise written[names[0]].target.refuse(f"{names[0]} depends on itself: {' → '.join(names)}.") from None
    while len(order) < len(written):
        order[next(n for n in written if n not in order and all(each in order for each in needed[n]))] = None
    return list(order)


def untruncated(node: Node) -> tuple[Node, list[tuple[Node, ...]]]:
    """What stands inside any calls of `truncate`, and their pairs of bounds."""
    bounds = []
    while isinstance(node, Call) and node.name == "truncate":
        bounds.append(node.arguments[1:])
        node = node.arguments[0]
    return node, bounds


def _is_kernel(node: Node) -> bool:
    core = untruncated(node)[0]
    return isinstance(core, Call) and core.name in ("density", "mass")


def is_word(node: Node) -> bool:
    """Whether the prior is read off the likelihood."""
    core = untruncated(node)[0]
    return isinstance(core, Name) and core.id in notation.PRIOR_WORDS


def is_unnormalised(node: Node) -> bool:
    return is_word(node) or _is_kernel(node)


def unindexed(node: Node) -> Node:
    """The node with `theta[i]` as `theta` and `p[0]` as a name of its own, as the symbols have them."""
    if isinstance(node, Index):
        return Name(str(node) if isinstance(node.index, Number) else node.name, span=node.span)
    return node.map(unindexed)


class _Resolver:
    def __init__(self, written: dict[str, Statement], constants: dict[str, Any]) -> None:
        self.written = written
        self.found = Statements(constants=dict(constants))
        self.found.laws = {name: value for name, value in constants.items() if isinstance(value, Law)}

    def add(self, statement: Statement, prior: Law | None) -> None:
        name, found = statement.name, self.found
        if prior is not None:
            found.laws[f"prior of {name}"] = prior
            found.random[name] = replace(statement, value=Name(f"prior of {name}"))
            return
        if name in found.constants:
            return
        value = self._written_in(statement.value)
        _check_size(value, statement)
        statement = replace(statement, value=value)
        notation.require_draw(statement, found.laws)
        uses_law = notation.names(value).keys() & found.laws
        if statement.op == "~" or notation.has_draw(value) or uses_law or is_unnormalised(value):
            self._add_random(statement)
        elif not notation.is_arithmetic(value):
            raise value.refuse("Only arithmetic on numbers and names can stand after =.")
        elif notation.names(value):
            found.definitions[name] = value
        elif not np.isnan(number := notation.evaluate(value, {})).any():
            found.constants[name] = number if number.ndim else float(number)
        else:
            raise value.refuse(f"This gives {name} no value.")

    def _add_random(self, statement: Statement) -> None:
        value = statement.value
        allowed = untruncated(value)[0]
        for node in notation.walk(value):
            if isinstance(node, Draw):
                notation.check_arguments(node, {})
            if isinstance(node, Name) and node.id in notation.PRIOR_WORDS and node is not allowed:
                raise node.refuse(
                    f"{node.id} must stand alone after ~, or in truncate({node.id}, low, high)."
                )
        if isinstance(value, Draw) and value.family in ("Dirichlet", "Multinomial"):
            self.found.sizes[statement.name] = len(value.arguments[-1].children)
        self.found.random[statement.name] = statement

    def _written_in(self, node: Node) -> Node:
        if isinstance(node, Name | Index):
            return self._reference(node)
        if isinstance(node, Draw) and node.family in _LIST_FAMILIES:
            listed = node.arguments[_LIST_FAMILIES[node.family]]
            return node.map(lambda child: self._list(child) if child is listed else self._written_in(child))
        if isinstance(node, Call) and notation.is_statistic(node):
            return self._statistic(node)
        return node.map(self._written_in)

    def _statistic(self, node: Call) -> Node:
        found, key = self.found, str(node)
        call = replace(node, arguments=tuple(unindexed(self._written_in(each)) for each in node.arguments))
        used = notation.names(call).keys() - found.column_statistics.keys()
        if not used or used & {*found.random, *found.laws} or not notation.is_arithmetic(call.arguments[0]):
            raise node.refuse(
                f"A statistic in a model is of covariates alone. For independent draws write "
                f"{node.name}(..., copies=4)."
            )
        found.column_statistics[key] = call
        return (
            Number(found.measured[key], span=node.span)
            if key in found.measured
            else Name(key, span=node.span)
        )

    def _list(self, node: Node) -> Node:
        if isinstance(node, Name) and node.id in self.found.sizes:
            size = self.found.sizes[node.id]
            return Items(
                tuple(Index(node.id, Number(k), span=node.span) for k in range(size)), span=node.span
            )
        if isinstance(node, Name) and isinstance(values := self.found.constants.get(node.id), np.ndarray):
            return Items(tuple(Number(float(each), span=node.span) for each in values), span=node.span)
        if not isinstance(listed := self._written_in(node), Items):
            raise node.refuse(
                "Expected a list here: in square brackets, a constant, or a Dirichlet parameter."
            )
        return listed

    def _reference(self, node: Name | Index) -> Node:
        name, found = notation.name_of(node), self.found
        value = found.constants.get(name)
        if isinstance(node, Index) and isinstance(node.index, Number):
            if isinstance(value, np.ndarray):
                return Number(float(notation.evaluate(node, {name: value})), span=node.span)
            if name not in found.sizes:
                raise node.refuse(f"{name} is not a list. In a model, an index is i or the name of a column.")
            notation.evaluate(node, {name: np.empty(found.sizes[name])})
        elif name in found.sizes:
            raise node.refuse(f"{name} is a vector. Write one of its elements, such as {name}[0].")
        elif name in found.definitions:
            return found.definitions[name]
        elif isinstance(value, np.ndarray):
            found.columns[name] = value
        elif isinstance(value, float):
            return Number(value, span=node.span)
        elif name in notation.CONSTANTS and name not in self.written and value is None:
            return Number(notation.CONSTANTS[name], span=node.span)
        return node


def _check_size(value: Node, statement: Statement) -> None:
    measured: dict[int, tuple[int, int, bool]] = {}

    def measure(node: Node) -> tuple[int, int, bool]:
        """Its terms, its depth and whether it is random. A definition is one node, wherever it is written in."""
        if id(node) not in measured:
            terms, depths, draws = zip(
                (1, 0, isinstance(node, Draw)), *map(measure, node.children), strict=True
            )
            # These hold their argument twice, in their formula or in their density.
            twice = isinstance(node, Call) and node.name in (_TWO_WAY if any(draws) else ("logit",))
            chain = max(1, len(node.children) - 1) if isinstance(node, Call) else 1
            measured[id(node)] = sum(terms) * (1 + twice), chain + max(depths), any(draws)
        return measured[id(node)]

    terms, depth, _ = measure(value)
    if terms > MAX_NODES or depth > MAX_DEPTH + _ROOM_FOR_SPELLINGS:
        raise statement.target.refuse(
            f"Written out in full, this passes the limit of {MAX_NODES:,} terms, or {MAX_DEPTH} deep."
        )
