"""How a parameter places the variable that depends on it: by location, by scale, or through a power."""

from typing import NamedTuple

import sympy as sp

from exactbayes.models.graph.mixtures import branches
from exactbayes.models.graph.representation import Representation
from exactbayes.models.symbolic import WHOLE_LINE, Expr, multiplied_out, names_in, peel, polynomial
from exactbayes.models.symbolic.symbols import without_positive


class Placement(NamedTuple):
    """A variable, or a fixed monotone function of it, is location + scale*core, where only the core is random."""

    location: Expr
    scale: Expr
    core: Expr


def placement(representation: Representation) -> Placement:
    location, scale, core = _affine(representation, representation.expression)
    return Placement(without_positive(location), without_positive(scale), core)


def _affine(representation: Representation, expression: Expr) -> tuple[Expr, Expr, Expr]:
    """As `Representation.affine`, also taking out of a mixture the location and scale that its parts share."""
    location, scale, core = representation.affine(expression)
    source = representation.sources.get(core)
    if source is None or source.kind != "Mixture":
        return location, scale, core
    weights, parts = source.arguments
    placed = [tuple(map(without_positive, _affine(representation, part))) for part in parts]
    drawn = [part for part in placed if representation.sources_in(part[2])]
    if not drawn:
        return location, scale, core
    centre, spread, _ = drawn[0]
    shared = tuple(multiplied_out((shift + size * inner - centre) / spread) for shift, size, inner in placed)
    if any(names_in(part) & representation.symbols.keys() for part in shared):
        return location, scale, core
    inner = representation.add_source(source._replace(arguments=(weights, shared)), WHOLE_LINE)
    return location + scale * centre, scale * spread, inner


def is_free_of(expression: Expr, symbol: Expr) -> bool:
    if symbol not in expression.free_symbols:
        return True
    return all(symbol not in monomial.free_symbols for monomial in polynomial(expression))


def invariant_kernel(representation: Representation, symbol: Expr) -> Expr | None:
    """The prior density of the symbol that its location, or the log of its scale, being flat implies."""
    if representation.is_discrete(representation.expression):
        return None
    expression = _beside_atoms(representation, symbol)
    while True:
        location, scale, core = _affine(representation, expression)
        location, scale = without_positive(location), without_positive(scale)
        is_placed = symbol in location.free_symbols | scale.free_symbols
        if symbol.name not in representation.names_behind(core):
            return _from_placement(location, scale, symbol) if is_placed else None
        layers = peel(core, representation.sources)[0]
        if is_placed or not layers or layers[0].kind == "abs":
            return None
        # A fixed monotone function of the variable has the same invariant prior.
        kind, operand, expression = layers[0]
        if kind == "power" and symbol in operand.free_symbols:
            is_alone = symbol.name not in representation.names_behind(expression)
            return _log_slope(without_positive(operand), symbol) if is_alone else None


def _beside_atoms(representation: Representation, symbol: Expr) -> Expr:
    """The amount of a zero-inflated variable, if the symbol acts on nothing else; otherwise the whole expression."""
    cases = branches(representation, representation.expression)
    amounts = [branch for _, branch in cases if representation.sources_in(branch)]
    others = [part for case in cases for part in case if part not in amounts]
    is_apart = len(amounts) == 1 and not any(
        symbol.name in representation.names_behind(part) for part in others
    )
    return amounts[0] if is_apart else representation.expression


def _from_placement(location: Expr, scale: Expr, symbol: Expr) -> Expr | None:
    if symbol not in scale.free_symbols:
        return location.diff(symbol)
    if location == symbol and is_free_of(scale + symbol, symbol) and (scale + symbol).free_symbols:
        # a + (b - a)*z: the scale is b - a.
        return sp.S.One
    # location + scale*z is centre + scale*(z + shift) if they move in proportion.
    follows = symbol not in location.free_symbols or is_free_of(
        location.diff(symbol) / scale.diff(symbol), symbol
    )
    return _log_slope(scale, symbol) if follows else None


def _log_slope(value: Expr, symbol: Expr) -> Expr:
    return value.diff(symbol) / value
