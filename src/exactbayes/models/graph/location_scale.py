"""A prior as location + scale × a standard draw, or as a mixture of such parts."""

from typing import NamedTuple

import sympy as sp

from exactbayes.models.graph.representation import Representation
from exactbayes.models.symbolic import Expr
from exactbayes.models.symbolic.symbols import without_positive

SYMMETRIC = ("Normal", "StudentT", "Laplace", "Logistic")


class ScaledDraw(NamedTuple):
    """A point mass is a normal part whose scale is zero."""

    weight: Expr
    location: Expr
    scale: Expr
    is_normal: bool


def parts_of(representation: Representation, expression: Expr) -> tuple[ScaledDraw, ...] | None:
    if not representation.sources_in(expression):
        return (ScaledDraw(sp.S.One, without_positive(expression), sp.S.Zero, True),)
    location, scale, core = representation.affine(expression)
    if (source := representation.sources.get(core)) is None:
        return None
    if source.kind in SYMMETRIC:
        return (
            ScaledDraw(
                sp.S.One, without_positive(location), without_positive(scale), source.kind == "Normal"
            ),
        )
    if source.kind != "Mixture" or any(map(representation.sources_in, source.arguments[0])):
        return None
    found: list[ScaledDraw] = []
    for weight, each in zip(*source.arguments, strict=True):
        if (parts := parts_of(representation, location + scale * each)) is None:
            return None
        found += [part._replace(weight=weight * part.weight) for part in parts]
    return tuple(found)
