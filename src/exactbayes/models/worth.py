"""A prior's worth in observations: its expected information over that of one observation.

This is the expected local information ratio. It is taken on the scale on which the invariant prior is flat, or else
on the natural parameter's, and so gives what the conjugate updates add to n. For any prior, the posterior's worth
is on average this plus n.
"""

from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from exactbayes import laws
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.conjugate.likelihood import likelihood_kernels
from exactbayes.models.conjugate.update import prior_components
from exactbayes.models.graph import Graph, Observed, Parameter
from exactbayes.models.graph.density import derive
from exactbayes.models.graph.information import information, score_terms
from exactbayes.models.graph.placement import invariant_kernel
from exactbayes.models.kernels.features import LOG
from exactbayes.models.parameters.structure import children_of
from exactbayes.models.symbolic import (
    ONE,
    Expr,
    Quantity,
    evaluate,
    log_of,
    multiplied_out,
    names_in,
    point_within,
    to_sympy,
)
from exactbayes.models.symbolic.symbols import Gate, Logistic, LogSumExp, Opaque, Softplus
from exactbayes.notation import Name
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.procedures.standard.links import IDENTITY, LOGIT, free_law
from exactbayes.procedures.standard.links import LOG as LOG_LINK

_Part: TypeAlias = tuple[float, Expr, Any]
"""The log weight, the log density and the law of a part of a mixture. An improper prior has no law."""
# The highest power in a formula that is factored, which keeps that quick.
_FACTORED = 8
# A ratio that varies by less than the first is a constant, and one below the second is zero, but for rounding.
_CONSTANT, _ZERO = 1e-9, 1e-12
# For a numerical prior: the tail that is left out, the grid's step, and the relative doubt that is allowed.
_TAIL, _STEP, _DOUBT = 1e-8, 0.1, 5e-3
# Twelve times the first and second derivatives from five points, and the second from three.
_STENCILS = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1], [0, 12, -24, 12, 0]])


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
    t, representation = parameter.symbol, child.represented()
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
    factors, (component, *others) = (
        likelihood_kernels(child, child.likelihood()),
        prior_components(parameter) or [None],
    )
    terms = factors[parameter.name].terms if factors else {}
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
    parts: list[_Part] = [(0.0, parameter.density.log, None)] if law is None else _parts(law, parameter)
    if law is not None and any(log.has(Opaque) for _, log, _ in parts):
        return _by_differences(parameter, law, slope, one)
    if any(
        log.has(Opaque, Gate, LogSumExp, sp.Abs, sp.Min, sp.Max) or names_in(log) - {t.name}
        for _, log, _ in parts
    ):
        raise _refusal(parameter, "its density has no smooth formula")
    # Terms that cancel do so here, exactly, and not in the integrand.
    scores = [multiplied_out((log - log_of(slope)).diff(t)) for _, log, _ in parts]
    worth = 0.0
    for (weight, _, part), score in zip(parts, scores, strict=True):
        curvature = multiplied_out(slope * multiplied_out(score / slope).diff(t))
        worth += np.exp(weight) * _mean(parameter, part, -curvature / one)
    if len(parts) == 1:
        return float(f"{worth:.10g}")
    if not np.isfinite(lost := np.exp(_log_disagreement(parameter, parts, scores, one))):
        raise _refusal(parameter, "its parts disagree so much at an end of the range that the mean diverges")
    return float(f"{worth - lost:.10g}")


def _free_scale(parameter: Parameter, one: Expr) -> tuple[Expr, Any, Expr, dict[Expr, Expr], Expr]:
    """The log or logit u, its link, dt/du, the substitution, and the log of one observation's information about u."""
    t, u = parameter.symbol, Quantity("u", (-np.inf, np.inf))
    link, jacobian, changed = IDENTITY, ONE, {t: u}
    if parameter.span == (0, 1):
        link, jacobian = LOGIT, t * (1 - t)
        changed = {t: Logistic(u), 1 - t: Logistic(-u), log_of(t): -Softplus(-u), log_of(1 - t): -Softplus(u)}
    elif parameter.span[0] == 0:
        link, jacobian, changed = LOG_LINK, t, {t: sp.exp(u), log_of(t): u}
    if one.is_rational_function(t) and all(abs(power.exp) <= _FACTORED for power in one.atoms(sp.Pow)):
        one = sp.factor(one)
    log_information = (log_of(one) + 2 * log_of(jacobian)).xreplace(changed)
    return u, link, jacobian, changed, log_information


def _by_differences(parameter: Parameter, law: Law, slope: Expr, one: Expr) -> float:
    """For a density with no formula, on a grid that widens into its tails. It gives three digits."""
    u, link, jacobian, changed, log_information = _free_scale(parameter, one)
    free, log_slope = free_law(link, law), (log_of(slope) + log_of(jacobian)).xreplace(changed)
    if np.isfinite([*free.support(), *free.breaks]).any():
        raise _refusal(parameter, "its density has a kink or an edge")
    centre, width = free.median(), np.ptp(free.interval(0.5)) / 2
    ends = np.arcsinh((np.array([free.ppf(_TAIL), free.isf(_TAIL)]) - centre) / width)
    grid = np.arange(ends[0], ends[1], _STEP)
    values, gaps = centre + width * np.sinh(grid), width * np.cosh(grid) * _STEP
    points = values + gaps * np.arange(-2.0, 3)[:, None]
    logs, stretch = free.log_curve(points), evaluate(log_slope, {u.name: points}) + 0 * points
    first, second, rougher = _STENCILS @ (logs - stretch) / 12
    weights = np.exp(logs[2] - evaluate(log_information, {u.name: values})) / gaps
    terms = (first * (stretch[3] - stretch[1]) / 2 - second) * weights
    doubt = abs((second - rougher) @ weights) + abs(terms[[0, -1]]).sum() / _STEP
    if not doubt <= _DOUBT * max(abs(terms.sum()), 1):
        raise _refusal(
            parameter, "its far tails or its roughness decide the mean. Ask for that of its approximate()"
        )
    return float(f"{terms.sum():.3g}")


def _log_disagreement(parameter: Parameter, parts: list[_Part], scores: list[Expr], one: Expr) -> float:
    """The log mean of the variance of the parts' scores, over one observation's information.

    A mixture's worth is the mean of its parts', less this. It is summed pair by pair, which subtracts nothing large,
    and on the log or logit scale, since much of it can lie nearer to an end of the range than any float.
    """
    u, link, jacobian, changed, log_information = _free_scale(parameter, one)
    logs = [(weight + log).xreplace(changed) for weight, log, _ in parts]
    gaps = {
        (i, j): sp.Add(*(term * jacobian for term in sp.Add.make_args(scores[i] - scores[j]))).xreplace(
            changed
        )
        for i, j in combinations(range(len(parts)), 2)
    }

    def log_variance(value: Any) -> Any:
        def at(expression: Expr) -> Any:
            return evaluate(expression, {u.name: value}) + 0 * value

        shares = (each := np.array([at(log) for log in logs])) - log_sum_exp(each, axis=0)
        pairs = [shares[i] + shares[j] + 2 * np.log(abs(at(gap))) for (i, j), gap in gaps.items()]
        return log_sum_exp(np.array(pairs), axis=0) - at(log_information)

    means = [weight + free_law(link, law).log_expect(log_variance) for weight, _, law in parts]
    return float(log_sum_exp(np.array(means)))


def _mean(parameter: Parameter, law: Law | None, ratio: Expr) -> float:
    """The mean of a function of the parameter, which is a constant for the conjugate family."""

    def at(value: Any) -> Any:
        return evaluate(ratio, {parameter.symbol.name: value}) + 0 * value

    probes = at(np.array([point_within(parameter.span, share) for share in (0.11, 0.4, 0.83)]))
    if np.ptp(probes) <= _CONSTANT * (1 + abs(probes[1])):
        return float(probes[1]) * bool(abs(probes[1]) > _ZERO) + 0.0
    if law is None:
        raise _refusal(parameter, "it is improper, and not of the conjugate family")
    return float(law.expect(lambda value: np.nan_to_num(at(value), posinf=0.0, neginf=0.0)))


def _parts(law: Law, parameter: Parameter) -> list[_Part]:
    if isinstance(law, laws.Mixture):
        pairs = zip(law.log_weights, law.laws, strict=True)
        return [
            (float(outer) + inner, log, each)
            for outer, part in pairs
            for inner, log, each in _parts(part, parameter)
        ]
    if law is parameter.law:
        return [(0.0, parameter.density.log, law)]
    return [(0.0, derive(parameter.name, Name("prior"), {}, {"prior": law}, parameter.symbol).log, law)]
