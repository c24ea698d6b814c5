"""What the likelihood says of a parameter before any data: its role, and its conjugate family."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from exactbayes.errors import Error, suggest
from exactbayes.models.graph import Graph, Parameter, Variable, split
from exactbayes.models.graph.placement import is_free_of, placement
from exactbayes.models.graph.statements import is_unnormalised
from exactbayes.models.kernels import by_feature, conjugate_name
from exactbayes.models.symbolic import Expr, names_in, polynomial, solve, text_of, to_sympy
from exactbayes.notation import Draw, parse_expression


class NoRole(Error, KeyError):
    __str__ = Error.__str__


def parameter_named(graph: Graph, name: str | None) -> Parameter:
    """The parameter of that name, which may be left out if there is only one."""
    if name is None and len(graph.parameters) == 1:
        (name,) = graph.parameters
    if name not in graph.parameters:
        cause = (
            "Name a parameter."
            if name is None
            else f"{name} is not a parameter.{suggest(str(name), graph.parameters)}"
        )
        raise Error(f"{cause} The parameters are: {', '.join(graph.parameters) or 'none'}.")
    return graph.parameters[name]


def children_of(graph: Graph, name: str) -> list[Variable]:
    return [each for each in graph.variables if name in each.parents and not is_unnormalised(each.node)]


class Roles(Mapping[str, str]):
    """Which parameters, or expressions of them, are a "location", a "scale" or a "rate".

    It lists the parameters that have a role, and the expressions that stand in for those that have none. Any
    other expression can be looked up.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _placed(self) -> dict[str, tuple[Expr, Expr, frozenset[str]]]:
        """Each variable's location and scale, and the names on which the rest of its law depends."""
        placed = {}
        for child in (each for name in self._graph.parameters for each in children_of(self._graph, name)):
            if child.name not in placed and not child.is_vector and not child.is_discrete:
                representation = child.represented()
                location, scale, core = placement(representation)
                placed[child.name] = location, scale, representation.names_behind(core)
        return placed

    @cached_property
    def _listed(self) -> dict[str, str]:
        parameters = self._graph.parameters
        found = {name: role for name, each in parameters.items() if (role := self._role(each.symbol))}
        for location, scale, _ in self._placed.values():
            for part in (location, scale):
                bare = part.as_independent(*part.free_symbols, as_Add=False)[1] if part.free_symbols else part
                if names_in(bare) & parameters.keys() - found.keys() and (role := self._role(bare)):
                    found[text_of(bare)] = role
        return found

    def _role(self, expression: Expr) -> str | None:
        names = names_in(expression)
        if not names or not names <= self._graph.parameters.keys():
            return None
        children = dict.fromkeys(child.name for name in names for child in children_of(self._graph, name))
        roles = {
            _role_in(expression, *self._placed[name]) if name in self._placed else None for name in children
        }
        return roles.pop() if len(roles) == 1 else None

    def __getitem__(self, expression: str) -> str:
        graph = self._graph
        value = to_sympy(graph.inline(parse_expression(expression)), graph.symbols)
        if isinstance(value, tuple) or (role := self._role(value)) is None:
            known = "; ".join(f"{name} is a {role}" for name, role in self.items())
            raise NoRole(f"{expression} is not a location, a scale or a rate in this model. {known}".strip())
        return role

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def __repr__(self) -> str:
        return repr(self._listed)


def _role_in(value: Expr, location: Expr, scale: Expr, shaping: frozenset[str]) -> str | None:
    symbols = value.free_symbols
    if names_in(value) & shaping:
        return None

    def is_fixed(expression: Expr) -> bool:
        return all(is_free_of(expression, symbol) for symbol in symbols)

    if is_fixed(scale):
        slopes = {location.diff(symbol) / value.diff(symbol) for symbol in symbols}
        return (
            "location"
            if len(slopes) == 1 and not (slope := slopes.pop()).free_symbols and slope != 0
            else None
        )
    if location == value and is_fixed(scale + value) and (scale + value).free_symbols:
        return "location"
    # The location may move in proportion to the scale, or with any parameter that is left to hold it still.
    follows = len(symbols) > 1 or all(is_free_of(location.diff(s) / scale.diff(s), s) for s in symbols)
    if follows and (is_fixed(scale / value) or _is_multiple(scale, value)):
        return "scale"
    return "rate" if follows and is_fixed(scale * value) else None


def _is_multiple(first: Expr, second: Expr) -> bool:
    ours, theirs = polynomial(first), polynomial(second)
    return ours.keys() == theirs.keys() and len({ours[each] / theirs[each] for each in ours}) == 1


def conjugate_family(graph: Graph, parameter: Parameter) -> str:
    """The family that the parameter's likelihood keeps, with the other parameters held fixed."""
    children = children_of(graph, parameter.name)
    if parameter.is_vector:
        is_counted = all(
            isinstance(c.node, Draw) and c.node.family in ("Categorical", "Multinomial") for c in children
        )
        family = "Dirichlet" if is_counted else None
    else:
        shares = [_conditional(child, parameter.symbol) for child in children]
        known = [share for share in shares if share is not None]
        features, sides = (set().union(*(share[k] for share in known)) for k in (0, 1))
        family = conjugate_name(features, sides) if len(known) == len(shares) else None
    if family is None:
        raise Error(
            f"The likelihood of {parameter.name} keeps no family that is known here, so it has no conjugate prior. "
            "Any prior will do: the posterior is then found by quadrature."
        )
    return family


def _conditional(child: Variable, symbol: Expr) -> tuple[set[Any], set[Any]] | None:
    """The features of the symbol in the child's density, and the sides from which the child bounds it."""
    density = child.density
    edges = [
        each for each in density.support if each.has(symbol) and each.free_symbols & set(density.symbols)
    ]
    bounds = [solve(edge, symbol) for edge in edges]
    if None in bounds or (parts := split(density.log, [symbol.name])) is None:
        return None
    if (terms := by_feature(parts.terms())) is None:
        return None
    return {key[1] for key in terms if key}, {bound[1] for bound in bounds if bound}
