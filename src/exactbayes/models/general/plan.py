"""Which unknowns integrate out given the others. A recogniser is always sound; what none takes stays outer."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from exactbayes.engine.joint.integration import MOST_FOR_QUADRATURE
from exactbayes.models.general.baselines import with_baselines
from exactbayes.models.general.collapse import Collapse, outer_unknowns
from exactbayes.models.general.conjugate import GammaCollapse, conjugate
from exactbayes.models.general.effects import MOST_VALUES, GroupEnumeration, GroupQuadrature
from exactbayes.models.general.group_integrand import normal_priors
from exactbayes.models.general.normal import NormalCollapse, common_power, residual_of
from exactbayes.models.general.normal_effects import NormalEffects, RobustEffects
from exactbayes.models.general.predictors import RowFunction
from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.general.starts import is_whole
from exactbayes.models.general.terms import Term
from exactbayes.models.symbolic import names_in
from exactbayes.models.symbolic.calculus import derivatives
from exactbayes.notation import Draw

_MOST_IN_A_FACTOR = 30


def collapses_of(problem: Problem, *, forced: bool) -> list[Collapse]:
    """Collapses that share no term, so that they are independent given the rest. `forced` skips closed forms."""
    collapses = _collapses(problem, forced, set())
    free = outer_unknowns(problem, collapses)
    gone = {*problem.unknowns.values()} - {*free}
    # Sampling follows effects by their spread. With that integrated out, they would have a spike at zero.
    parents = {
        each for each in gone if each.is_scalar and any(each.name in one.variable.parents for one in free)
    }
    count = sum(each.size for each in free)
    kept = parents if count > MOST_FOR_QUADRATURE else set()
    # A factor's few coefficients cost less as variables of a large integral than as an integral at each node.
    inner = (each.unknowns[0] for each in collapses if isinstance(each, NormalEffects) and each.lines)
    if count >= MOST_FOR_QUADRATURE:
        kept |= {each for each in inner if _is_factor(each, problem)}
    return _collapses(problem, forced, kept) if kept else collapses


def _is_factor(unknown: Unknown, problem: Problem) -> bool:
    """Not if a parameter multiplies it: that is its spread, with which it makes a curved ridge."""
    products = (each for term in problem.terms_with(unknown) for each in term.log.atoms(sp.Mul))
    is_scaled = any(
        unknown.symbol in each.args and len(names_in(each) & problem.unknowns.keys()) > 1 for each in products
    )
    return bool(unknown.size <= _MOST_IN_A_FACTOR and unknown.law and not (unknown.has_atoms or is_scaled))


def is_outer_vector(unknown: Unknown, problem: Problem, free: Sequence[Unknown]) -> bool:
    """Whether its elements are integrated as one array. If they are few, or share nothing, they are taken apart."""
    is_plain = not (unknown.variable.is_discrete or unknown.has_atoms or unknown.levels is None)
    terms = (*problem.terms, *problem.conditions)
    others = {name for term in terms if unknown.name in term.parameters for name in term.parameters}
    linked = [each for each in problem.unknowns.values() if each.names & others]
    is_shared = any(each.variable.index != unknown.variable.index for each in linked)
    return is_plain and is_shared and sum(each.size for each in free) > MOST_FOR_QUADRATURE


def _collapses(problem: Problem, forced: bool, kept: set[Unknown]) -> list[Collapse]:
    plan = _Plan(problem)
    plan.done |= kept
    several = sorted(
        (each for each in problem.unknowns.values() if not each.is_scalar), key=lambda each: -each.size
    )
    grouped_normals = [] if forced else plan.normals([each for each in several if each.levels is not None])
    for unknown in several:
        if unknown not in grouped_normals and unknown not in plan.done:
            plan.add(
                (None if forced else plan.conjugate(unknown))
                or plan.normal_effects(unknown)
                or plan.by_group(unknown)
            )
    if not forced:
        plan.add(
            plan.normal_block([*grouped_normals, *(e for e in problem.unknowns.values() if e.is_scalar)])
        )
        for unknown in reversed(list(problem.unknowns.values())):
            plan.add(plan.conjugate(unknown) if unknown.is_scalar else None)
    return plan.collapses


def _is_spike_and_slab(unknown: Unknown) -> bool:
    node = unknown.variable.node
    return isinstance(node, Draw) and node.family == "Mixture"


class _Plan:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.collapses: list[Collapse] = []
        self.taken: set[Term] = set()
        self.done: set[Unknown] = set()

    def add(self, collapse: Collapse | None) -> None:
        if collapse is not None:
            self.collapses.append(collapse)
            self.taken |= collapse.terms
            self.done |= set(collapse.unknowns)

    def terms_of(self, unknown: Unknown) -> list[Term]:
        """Its prior's terms, constants included, and the other terms that it is in."""
        return [t for t in self.problem.terms if t.owner == unknown.name or t.parameters & unknown.names]

    def conditions_on(self, unknown: Unknown) -> list[Term]:
        return [each for each in self.problem.conditions if each.parameters & unknown.names]

    def is_free(self, unknown: Unknown) -> bool:
        """Whether it is continuous, within fixed bounds, and in no term of a collapse."""
        is_bound = (
            unknown in self.done
            or unknown.variable.is_discrete
            or unknown.has_atoms
            or self.conditions_on(unknown)
        )
        return not is_bound and self.taken.isdisjoint(self.terms_of(unknown))

    def is_alone(self, unknown: Unknown) -> bool:
        """Whether no other grouped parameter shares a term with it."""
        return all(
            term.rows.codes.keys() <= {unknown.name} for term in (unknown.prior, *self.terms_of(unknown))
        )

    def conjugate(self, unknown: Unknown) -> Collapse | None:
        return (
            conjugate(unknown, self.terms_of(unknown))
            if self.is_free(unknown) and self.is_alone(unknown)
            else None
        )

    def beside(self, unknown: Unknown) -> list[Unknown]:
        """It, and the other parameters of its index that share a term with it, in the model's order."""
        used = {unknown.name}.union(*(term.parameters for term in self.terms_of(unknown)))
        unknowns = self.problem.unknowns.values()
        return [
            each for each in unknowns if each.name in used and each.variable.index == unknown.variable.index
        ]

    def normal_effects(self, unknown: Unknown) -> Collapse | None:
        unknowns = (
            [each for each in self.beside(unknown) if each not in self.done][:2] if unknown.levels else []
        )
        names = frozenset(each.name for each in unknowns)
        terms = [term for term in self.problem.terms if term.owner in names or term.parameters & names]
        conditions = [term for each in unknowns for term in self.conditions_on(each)]
        if (
            not unknowns
            or conditions
            or not self.taken.isdisjoint(terms)
            or not (priors := normal_priors(unknowns))
        ):
            return None
        likelihood = [term for term in terms if term.owner not in names]
        is_linked = any(term.parameters - names - self.problem.fixed.keys() for term in terms)
        ordered = tuple(each.name for each in unknowns)
        is_smooth = all(derivatives(RowFunction(term, names).body, ordered) for term in likelihood)
        if not is_smooth or (any(each.has_atoms for each in unknowns) and not is_linked):
            return None
        if all(term.is_concave(names) for term in likelihood):
            return with_baselines(NormalEffects(unknowns, terms, priors))
        is_lone = self.beside(unknown) == [unknown] and not unknown.has_atoms
        return RobustEffects(unknown, terms, priors) if is_lone else None

    def by_group(self, unknown: Unknown) -> Collapse | None:
        terms, conditions = self.terms_of(unknown), self.conditions_on(unknown)
        if unknown.levels is None or len(self.beside(unknown)) > 1 or not self.taken.isdisjoint(terms):
            return None
        if any(each.owner != unknown.name for each in conditions):
            return None
        if unknown.variable.is_discrete:
            return (
                GroupEnumeration(unknown, terms)
                if is_whole(unknown) and unknown.high - unknown.low < MOST_VALUES
                else None
            )
        # Groups that share nothing are better taken apart, into cases with closed forms.
        is_linked = any(term.parameters - unknown.names - self.problem.fixed.keys() for term in terms)
        if unknown.has_atoms and not (is_linked and _is_spike_and_slab(unknown)):
            return None
        return GroupQuadrature(unknown, terms)

    def normals(self, candidates: Sequence[Unknown]) -> list[Unknown]:
        """Those that, together, enter only through squares of linear residuals."""
        found: list[Unknown] = []
        for unknown in candidates:
            names = frozenset(each.name for each in (*found, unknown))
            is_open = self.is_free(unknown) and (unknown.low, unknown.high) == (-np.inf, np.inf)
            if is_open and all(residual_of(term.log, names) for term in self.problem.terms_with(unknown)):
                found.append(unknown)
        return found

    def normal_block(self, candidates: Sequence[Unknown]) -> Collapse | None:
        if not (unknowns := self.normals(candidates)):
            return None
        names = frozenset(each.name for each in unknowns)
        squares = [term for term in self.problem.terms if term.parameters & names]
        return NormalCollapse(unknowns, squares, self._scale(squares, names))

    def _scale(self, squares: Sequence[Term], names: frozenset[str]) -> GammaCollapse | None:
        residuals = [residual for term in squares if (residual := residual_of(term.log, names))]
        for unknown in self.problem.unknowns.values():
            if unknown.is_scalar and unknown.low == 0 and self.is_free(unknown):
                others = [term for term in self.terms_of(unknown) if term not in squares]
                power = common_power(residuals, unknown.symbol)
                is_apart = power and not unknown.prior.parameters & names
                if is_apart and isinstance(scale := conjugate(unknown, others, power), GammaCollapse):
                    return scale
        return None
