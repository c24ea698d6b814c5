"""A prior's worth in observations: its expected information over that of one observation.

This is the expected local information ratio. It is taken on the scale on which the invariant prior is flat, or else
on the natural parameter's, and so gives what the conjugate updates add to n. For any prior, the posterior's worth
is on average this plus n.
"""

from typing import Any

import numpy as np
import sympy as sp

from exactbayes import laws
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.conjugate.template import templates_of
from exactbayes.models.conjugate.update import prior_components
from exactbayes.models.graph import Graph, Observed, Parameter
from exactbayes.models.graph.density import derive
from exactbayes.models.graph.information import information, score_terms
from exactbayes.models.graph.placement import invariant_kernel
from exactbayes.models.graph.representation import represent
from exactbayes.models.kernels.features import LOG
from exactbayes.models.structure import children_of
from exactbayes.models.symbolic import (
    ONE,
    Expr,
    evaluate,
    log_of,
    multiplied_out,
    names_in,
    point_within,
    to_sympy,
)
from exactbayes.models.symbolic.symbols import Gate, LogSumExp, Opaque
from exactbayes.notation import Name
from exactbayes.numerics.logs import log_sum_exp, quiet


@quiet
def prior_worth(graph: Graph, parameter: Parameter) -> float:
    children = children_of(graph, parameter.name)
    child = children[0] if len(children) == 1 else None
    if not isinstance(child, Observed) or parameter.parents or len(child.parents) > 1:
        raise _refusal(
            parameter, "it must be the only parameter of one observed variable, with a prior of its own"
        )
    if parameter.is_vector:
        return float(sum(evaluate(to_sympy(each, {}), {}) for each in parameter.node.children[0].children))
    if parameter.law is not None and parameter.law.has_atoms:
        raise _refusal(parameter, "no number of observations gives a point mass")
    if child.likelihood().edges:
        return _by_kernel(parameter, child)
    t, representation = parameter.symbol, represent(child.plain_node, child.scope, child.laws)
    one, natural = information(representation, child.density, t), score_terms(child.density, t)
    slope = invariant_kernel(representation, t) or (natural and natural[0])
    if one is None or not slope:
        raise _refusal(parameter, f"the information in {child.name} has no formula")
    # A row that counts trials or exposure stands for that many observations.
    unit = {child.scope[name]: ONE for name in child.covariates}
    return _expected(parameter, slope.xreplace(unit), one.xreplace(unit))


def _refusal(parameter: Parameter, reason: str) -> Error:
    return Error(
        f"The prior of {parameter.name} has no worth in observations: {reason}. Compare priors by sensitivity."
    )


def _by_kernel(parameter: Parameter, child: Observed) -> float:
    """Where the data bound the parameter, each observation multiplies the kernel by a fixed power of it."""
    templates, (component, *others) = (
        templates_of(child, child.likelihood()),
        prior_components(parameter) or [None],
    )
    terms = templates[parameter.name].terms if templates else {}
    if (
        others
        or not component
        or not component.kernel
        or not terms.keys() == {LOG} >= component.kernel.terms.keys()
    ):
        raise _refusal(parameter, "the support moves with it, and its prior is not of the conjugate family")
    return float(component.kernel.plus_one(LOG) / terms[LOG][ONE, ONE]) + 0.0


def _expected(parameter: Parameter, slope: Expr, one: Expr) -> float:
    t, law = parameter.symbol, parameter.law
    parts = [(0.0, parameter.density.log)] if law is None else _parts(law, parameter)
    if any(
        log.has(Opaque, Gate, LogSumExp) or _has_kink(log) or names_in(log) - {t.name} for _, log in parts
    ):
        raise _refusal(parameter, "its density has no smooth formula")
    # Terms that cancel do so here, exactly, and not in the integrand.
    scores = [multiplied_out((log - log_of(slope)).diff(t)) for _, log in parts]
    curvatures = [multiplied_out(slope * multiplied_out(score / slope).diff(t)) for score in scores]

    def ratio(value: Any) -> Any:
        def at(expressions: list[Expr]) -> Any:
            return np.array([evaluate(each, {t.name: value}) + 0 * value for each in expressions])

        logs = at([log + weight for weight, log in parts])
        shares, score = np.exp(logs - log_sum_exp(logs, axis=0)), at(scores)
        spread = (score - (shares * score).sum(axis=0)) ** 2
        return -(shares * (at(curvatures) + spread)).sum(axis=0) / evaluate(one, {t.name: value})

    probes = ratio(np.array([point_within(parameter.span, share) for share in (0.11, 0.4, 0.83)]))
    if len(parts) == 1 and np.ptp(probes) <= 1e-9 * (1 + abs(probes[1])):
        return float(f"{probes[1]:.12g}") * bool(abs(probes[1]) > 1e-12) + 0.0
    if law is None:
        raise _refusal(parameter, "it is improper, and not of the conjugate family")
    return float(f"{law.expect(lambda value: np.nan_to_num(ratio(value), posinf=0.0, neginf=0.0)):.10g}")


def _has_kink(log: Expr) -> bool:
    return bool(log.has(sp.Abs, sp.Min, sp.Max))


def _parts(law: Law, parameter: Parameter) -> list[tuple[float, Expr]]:
    if isinstance(law, laws.Mixture):
        pairs = zip(law.log_weights, law.laws, strict=True)
        return [
            (float(weight) + inner, log) for weight, part in pairs for inner, log in _parts(part, parameter)
        ]
    if law is parameter.law:
        return [(0.0, parameter.density.log)]
    return [(0.0, derive(parameter.name, Name("prior"), {}, {"prior": law}, parameter.symbol.span).log)]
