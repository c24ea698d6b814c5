"""The density of a representation: by change of variables where one draw is left, else from the algebra of laws."""

from dataclasses import replace

import sympy as sp

from exactbayes import laws
from exactbayes.laws import Law
from exactbayes.laws.algebra import law_of
from exactbayes.models.graph.change_of_variables import transform
from exactbayes.models.graph.closure import merged
from exactbayes.models.graph.mixtures import branches, mix, point
from exactbayes.models.graph.numerical import LawCurve
from exactbayes.models.graph.representation import Representation, flatten
from exactbayes.models.graph.selection import selection
from exactbayes.models.graph.standards import STANDARDS, Shape
from exactbayes.models.symbolic import Expr, Operation, constant, peel
from exactbayes.models.symbolic.symbols import Opaque, Routine, without_positive
from exactbayes.notation import SELECTED


def shape_of(representation: Representation, expression: Expr) -> Shape | None:
    """The symbolic density, or None if only the numerical law of the whole expression will do."""
    parts = []
    for weight, branch in branches(representation, expression):
        if representation.sources_in(weight) or (shape := _unmixed(representation, branch)) is None:
            return None
        parts.append((weight, shape))
    return parts[0][1] if len(parts) == 1 else mix(parts)


def _unmixed(representation: Representation, expression: Expr) -> Shape | None:
    if not representation.sources_in(expression):
        return point(without_positive(expression))
    layers, core = peel(expression, representation.sources)
    if (shape := _apply(_core_shape(representation, core), layers)) is not None:
        return shape
    # Whatever the parameters do not reach has one fixed law, however it is written.
    for depth, part in enumerate([expression, *(layer.inner for layer in layers)]):
        if representation.is_fixed_law(part):
            law = law_of(representation.node_of(part), representation.laws)
            return _apply(_law_shape(representation, law), layers[:depth])
    return None


def _apply(shape: Shape | None, layers: list[Operation]) -> Shape | None:
    for layer in reversed(layers):
        shape = shape and transform(shape, layer)
    return shape


def _core_shape(representation: Representation, core: Expr) -> Shape | None:
    if (source := representation.sources.get(core)) is not None:
        if source.kind == SELECTED:
            inner, cuts, weights = source.arguments
            return selection(shape_of(representation, inner), cuts, weights)
        is_plain = source.kind in STANDARDS and not any(
            map(representation.sources_in, flatten(source.arguments))
        )
        return STANDARDS[source.kind](*source.arguments) if is_plain else None
    single = merged(representation, core)
    return None if single is None else _unmixed(representation, single)


def _law_shape(representation: Representation, law: Law) -> Shape | None:
    if (expression := _law_expression(representation, law)) is not None:
        return _unmixed(representation, expression)
    low, high = map(constant, law.support())
    if isinstance(law, laws.Truncated) and (base := _law_shape(representation, law.base)) is not None:
        log_mass, base_log = constant(float(law.log_mass)), base.log
        return replace(
            base, log=lambda x: base_log(x) - log_mass, low=low, high=high, is_symmetric=False, tails=None
        )
    if law.has_atoms and not law.is_discrete and representation.symbols:
        return None
    density, below, above = (Routine(LawCurve(law, curve)) for curve in ("density", "below", "above"))
    return Shape(
        lambda x: Opaque(density, x),
        low,
        high,
        law.is_discrete,
        tails=lambda x: (Opaque(below, x), Opaque(above, x)),
    )


def _law_expression(representation: Representation, law: Law) -> Expr | None:
    def z(kind: str, *shapes: float) -> Expr:
        return representation.standard(kind, *map(constant, shapes))

    if isinstance(law, laws.GammaPower):
        return constant(law.scale) * z("Gamma", law.a) ** constant(law.exponent)
    if isinstance(law, laws.GammaRatioPower | laws.BetaPower):
        kind = "Beta" if isinstance(law, laws.BetaPower) else "BetaPrime"
        return constant(law.scale) * z(kind, law.a, law.b) ** constant(law.exponent)
    if isinstance(law, laws.Normal | laws.Laplace | laws.Logistic):
        return constant(law.loc) + constant(law.scale) * z(type(law).__name__)
    if isinstance(law, laws.StudentT):
        return constant(law.loc) + constant(law.scale) * z("StudentT", law.df)
    if isinstance(law, laws.LogNormal):
        return sp.exp(constant(law.base.loc) + constant(law.base.scale) * z("Normal"))
    if isinstance(law, laws.Uniform):
        return constant(law.low) + constant(law.high - law.low) * z("Beta", 1, 1)
    if isinstance(law, laws.Affine) and (base := _law_expression(representation, law.base)) is not None:
        return constant(law.shift) + constant(law.scale) * base
    return constant(law.value) if isinstance(law, laws.Point) else None
