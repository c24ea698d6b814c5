"""Priors that are written without their constant: flat, invariant, jeffreys, density and mass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes import laws, notation
from exactbayes.engine.accuracy import Divergent
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.laws.algebra import law_of
from exactbayes.laws.numerical import DensityLaw
from exactbayes.models.graph.density import LogDensity
from exactbayes.models.graph.information import root_information
from exactbayes.models.graph.placement import invariant_kernel
from exactbayes.models.graph.representation import Representation
from exactbayes.models.graph.statements import unindexed, untruncated
from exactbayes.models.kernels import Improper, Kernel, features_of, recognise
from exactbayes.models.symbolic import (
    Expr,
    Quantity,
    Span,
    constant,
    evaluate,
    log_of,
    names_in,
    number_of,
    peel,
    point_within,
    span_between,
    span_of,
    terms_with,
    text_of,
    to_sympy,
    where_met,
)
from exactbayes.models.symbolic.symbols import without_positive
from exactbayes.notation import Call, Name, Node, Number, Statement, has_draw

_MASSES_CHECKED = 1000


class Child(NamedTuple):
    """A variable that depends on the parameter."""

    name: str
    density: LogDensity
    representation: Representation
    covariates: frozenset[str]


def written_bounds(prior: Node, symbols: Mapping[str, Expr]) -> tuple[Expr, Expr]:
    """The bounds that `truncate`, `density` and `mass` give."""
    core, pairs = untruncated(prior)
    pairs += [core.arguments[1:]] if isinstance(core, Call) else []
    ends = []
    for side, (pick, default) in enumerate([(sp.Max, -sp.oo), (sp.Min, sp.oo)]):
        values = [_bound(unindexed(pair[side]), symbols) for pair in pairs]
        ends.append(pick(*values) if len(values) > 1 else values[0] if values else default)
    low, high = ends
    if not span_of(low)[0] < span_of(high)[1] + is_mass(prior):
        raise prior.refuse("This range is empty: the lower end must come first, below the upper end.")
    return low, high


def _bound(node: Node, symbols: Mapping[str, Expr]) -> Expr:
    """SymPy cannot compare such numbers as logistic(3) or 1/0, so they are worked out first."""
    if notation.names(node) or np.isnan(number := notation.evaluate(node, {})):
        return to_sympy(node, symbols)
    return constant(float(number))


def is_mass(prior: Node) -> bool:
    core = untruncated(prior)[0]
    return isinstance(core, Call) and core.name == "mass"


def allowed_span(statement: Statement, span: Span, children: Sequence[Child]) -> Span:
    """The part of `span` on which the likelihood has a meaning. A scale's sign is taken to be positive."""
    name, word = statement.name, str(untruncated(statement.value)[0])
    demands = [
        demand
        for child in children
        for value, _ in child.density.requirements
        if (demand := demand_on(name, value, child.covariates)) is not None
    ]
    symbol = children[0].representation.symbols[name]
    met = where_met([each.xreplace({symbol: Quantity(name, span)}) for each in demands], Quantity(name, span))
    if not met:
        raise statement.value.refuse(f"The model has a meaning for no value of {name} in this range.")
    low, high = met[0][0], met[-1][1]
    if word != "flat":
        return _side_of_pole(children, symbol, (low, high))
    if untruncated(statement.value)[1] or not low < 0 < high:
        return low, high
    if _is_even(children, symbol):
        raise statement.value.refuse(
            f"The likelihood cannot tell the sign of {name}, so flat can be read two ways. Write "
            f"truncate(flat, 0, inf) for a positive {name}, or truncate(flat, -inf, inf) for both signs."
        )
    stretches = any(name in names_in(each) for child in children for each in child.density.conditions)
    return _side_of_pole(children, symbol, (low, high)) if stretches else (low, high)


def _is_even(children: Sequence[Child], symbol: Expr) -> bool:
    return all(each.density.gated.xreplace({symbol: -symbol}) == each.density.gated for each in children)


def _side_of_pole(children: Sequence[Child], symbol: Expr, span: Span) -> Span:
    """The part of the span on which each scale that the symbol sets is positive."""
    own, demands = Quantity(symbol.name, span), []
    for representation in (child.representation for child in children):
        layers = peel(representation.expression, representation.sources)[0]
        for scale in (
            without_positive(layer.operand) for layer in layers if layer.kind in ("multiply", "power")
        ):
            factors = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(scale))
            demands += [each for each in factors if each.free_symbols == {symbol}]
    if _is_even(children, symbol):
        demands.append(symbol)
    bare = [each.args[0] if isinstance(each, sp.Abs) else each for each in demands]
    met = where_met([each.xreplace({symbol: own}) for each in bare], own)
    return met[-1] if met else span


def demand_on(name: str, requirement: Expr, covariates: frozenset[str]) -> Expr | None:
    """What a requirement asks of one parameter alone, taking covariates that multiply it to be positive."""
    kept = [
        factor
        for factor in sp.Mul.make_args(requirement)
        if not names_in(factor) <= covariates or factor.is_number
    ]
    demand = sp.Mul(*kept)
    return demand if names_in(demand) == {name} else None


def log_kernel(statement: Statement, symbols: Mapping[str, Expr], children: Sequence[Child]) -> Expr:
    """The log of the prior density, up to a constant."""
    core, symbol = untruncated(statement.value)[0], symbols[statement.name]
    if isinstance(core, Call):
        if has_draw(core):
            raise core.refuse(f"{core.name} takes a formula in {statement.name}, with no draw in it.")
        kernel = to_sympy(unindexed(core.arguments[0]), symbols)
        _refuse_negative(
            core, kernel, Quantity(symbol.name, span_between(*written_bounds(statement.value, symbols)))
        )
        return log_of(kernel)
    if core == Name("flat"):
        low, high = written_bounds(statement.value, symbols)
        if (low + high).free_symbols and not (low.is_infinite or high.is_infinite):
            ends = f"{text_of(low)}, {text_of(high)}"
            raise statement.value.refuse(
                f"Between bounds that move, flat can be read two ways. Write Unif({ends}) for a uniform law given "
                f"them, or density(1, {ends}) for a joint density that is flat."
            )
        return sp.S.Zero
    first, *others = (_read_off(core, child, symbol) for child in children)
    if any(symbol in (first - other).free_symbols for other in others):
        raise core.refuse(
            f"The variables that depend on {symbol.name} call for different {core} priors. "
            "Write the one that you mean as density(expression, low, high)."
        )
    return first


def _refuse_negative(call: Call, kernel: Expr, own: Expr) -> None:
    if not names_in(kernel) <= {own.name} or call.name == "mass":
        return
    probes = np.array([point_within(own.span, share) for share in np.linspace(0.001, 0.999, 200)])
    probes = (
        np.concatenate([probes, -probes]) if own.span[0] == -math.inf and own.span[1] == math.inf else probes
    )
    values = evaluate(kernel, {own.name: probes})
    met = where_met([kernel.xreplace(dict.fromkeys(kernel.free_symbols, own))], own)
    if met != [own.span] or not np.all(values >= 0) or kernel == 0:
        raise call.arguments[0].refuse(
            "A density must be zero or more throughout its range, and not zero everywhere."
        )


def _read_off(word: Node, child: Child, symbol: Expr) -> Expr:
    if word == Name("invariant"):
        kernel = invariant_kernel(child.representation, symbol)
        cause = f"{symbol.name} sets neither the location nor the scale of {child.name}, so it has no invariant prior"
        way_out = "Use jeffreys, or a proper prior"
    else:
        kernel = root_information(child.representation, child.density, symbol)
        cause = f"The Fisher information of {child.name} about {symbol.name} has no formula"
        way_out = "Use a proper prior, or write density(expression, low, high)"
    if kernel is None or kernel == 0:
        raise word.refuse(f"{cause}. {way_out}.")
    log = terms_with(sp.expand_mul(log_of(kernel), deep=False), symbol)
    if columns := sorted(names_in(log) & child.covariates):
        raise word.refuse(
            f"The {word} prior of {symbol.name} changes with {columns[0]} from row to row. "
            "Use flat or a proper prior."
        )
    return log


def normalised(statement: Statement, density: LogDensity) -> tuple[LogDensity, Law | None]:
    """The density with its constant, and its law; or the kernel and None, if it is improper."""
    low, high = number_of(density.low), number_of(density.high)
    law = _masses(statement, low, high) if density.is_discrete else law_between(density, low, high)
    if law is None:
        return density, None
    centre = law.mode() if density.is_discrete else np.mean(law.ppf([0.3, 0.61]))
    excess = float(density.at(np.float64(centre)) - law.logpdf(centre))
    return replace(density, log=density.log - constant(excess)), law


def law_between(density: LogDensity, low: float, high: float) -> Law | None:
    """The law of a kernel between two ends, or None if it has no finite integral there."""
    (symbol,) = density.symbols
    terms = features_of(density.log, symbol)
    try:
        match = None if terms is None else recognise(Kernel(terms, low, high))
        return match.law if match else DensityLaw(density.at, laws.Region.interval(low, high))
    except (Improper, Divergent):
        return None


def _masses(statement: Statement, low: float, high: float) -> Law | None:
    """None if an endless range of masses does not die out, in which case they are used as a kernel."""
    core = untruncated(statement.value)[0]

    def on(*ends: float) -> Law:
        formula = unindexed(core.children[0])
        return law_of(Call("mass", (formula, *map(Number, ends)), span=core.span), {})

    if math.isfinite(high - low):
        return on(low, high)
    middle = min(max(0.0, low), high)
    on(max(low, middle - _MASSES_CHECKED), min(high, middle + _MASSES_CHECKED))
    try:
        return on(low, high)
    except Error:
        return None
