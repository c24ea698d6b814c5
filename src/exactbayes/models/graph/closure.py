"""Sums and ratios of standard variables that are standard again, whatever their arguments depend on."""

from collections.abc import Sequence

import sympy as sp

from exactbayes.models.graph.representation import RandomSource, Representation, flatten
from exactbayes.models.graph.standards import ADDITIVE, REPRESENTATIONS
from exactbayes.models.symbolic import Expr
from exactbayes.models.symbolic.symbols import without_positive


def merged(representation: Representation, core: Expr) -> Expr | None:
    """A sum or product of several draws as an expression in one fresh draw, if it is one."""
    if core.is_Add:
        return _sum(representation, core.args)
    # The algebra of laws knows more about products that no parameter reaches.
    return _ratio(representation, core.args) if core.is_Mul and representation.names_behind(core) else None


def _distinct_sources(representation: Representation, draws: Sequence[Expr]) -> list[RandomSource] | None:
    if len(set(draws)) < len(draws) or not all(draw in representation.sources for draw in draws):
        return None
    sources = [representation.sources[draw] for draw in draws]
    is_nested = any(
        representation.sources_in(each) for source in sources for each in flatten(source.arguments)
    )
    return None if is_nested else sources


def _sum(representation: Representation, terms: Sequence[Expr]) -> Expr | None:
    locations, scales, draws = zip(*map(representation.affine, terms), strict=True)
    if not (sources := _distinct_sources(representation, draws)) or len({each.kind for each in sources}) > 1:
        return None
    kind, location = sources[0].kind, sp.Add(*locations)
    if kind == "Normal":
        variance = sp.Add(*(without_positive(scale) ** 2 for scale in scales))
        return REPRESENTATIONS["Normal"](representation.standard, location, sp.sqrt(variance))
    if kind not in ADDITIVE or len(set(scales)) > 1 or len({each.arguments[1:] for each in sources}) > 1:
        return None
    size = sp.Add(*(each.arguments[0] for each in sources))
    return location + scales[0] * representation.standard(kind, size, *sources[0].arguments[1:])


def _ratio(representation: Representation, factors: Sequence[Expr]) -> Expr | None:
    draws, powers = zip(*(factor.as_base_exp() for factor in factors), strict=True)
    if len(draws) != 2 or not (sources := _distinct_sources(representation, draws)):
        return None
    if any(map(representation.sources_in, powers)):
        return None
    ordered = sorted(zip(sources, powers, strict=True), key=lambda pair: pair[1].could_extract_minus_sign())
    (top, up), (bottom, down) = ordered
    if (top.kind, bottom.kind) == ("Gamma", "Gamma") and up == -down:
        return representation.standard("BetaPrime", *top.arguments, *bottom.arguments) ** up
    if (top.kind, bottom.kind, up, down) == ("Normal", "Gamma", 1, -sp.S.Half):
        (shape,) = bottom.arguments
        return representation.standard("StudentT", 2 * shape) / sp.sqrt(shape)
    return None
