"""The law of a term: independent parts by the rules, and shared draws by rewriting or conditioning."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import Mixture, Point, Stack, naming
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.algebra.closed.compounds import compound_rule, mean_chances
from exactbayes.laws.algebra.closed.rules import Found
from exactbayes.laws.algebra.expressions import arithmetic
from exactbayes.laws.algebra.expressions.draws import restricted_law
from exactbayes.laws.algebra.expressions.substitution import picked, shape_of, substitute
from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Compound,
    Product,
    Repeated,
    Restricted,
    Sum,
    Term,
    Value,
    Variable,
    independent_groups,
    sources_of,
    subterms,
)
from exactbayes.laws.algebra.expressions.wording import text_of
from exactbayes.laws.algebra.numerical.conditioned import Conditioned, Given
from exactbayes.laws.algebra.numerical.order_statistics import sample_quantile
from exactbayes.laws.algebra.solving import sharing
from exactbayes.laws.algebra.solving.caps import split_at_cap
from exactbayes.laws.algebra.solving.operations import MOST_STACKED, Operations
from exactbayes.laws.algebra.solving.pushforward import pushforward
from exactbayes.laws.law import Law
from exactbayes.laws.tolerances import LARGE, SMALL
from exactbayes.laws.work import TooHard, too_hard
from exactbayes.notation import RELATIONS
from exactbayes.numerics.logs import Numbers, as_floats

MOST_SHARED_TERMS = 150
_MOST_CONDITIONS = 2
_MOST_CANDIDATES = 4
_FEW_ATOMS = 24


class Solver(Operations):
    """Finds the law of a term.

    `conditions` counts the draws that are already given. If one is `continuous`, its values reach far into the
    tails, where a weight may round to zero or overflow, and is then held within range.
    """

    def __init__(self, conditions: int = 0, continuous: bool = False) -> None:
        super().__init__()
        self.conditions, self.continuous = conditions, continuous

    def _unrecorded(self) -> "Solver":
        return Solver(self.conditions, self.continuous)

    def quietly(self, value: Value) -> Law:
        """The law, left out of the record."""
        return self._unrecorded().stacked(value)

    def stacked(self, value: Value) -> Law:
        """The law, row by row if it cannot be had for the whole batch at once."""
        try:
            return self.solve(value)
        except Unbatchable as problem:
            if not (shape := shape_of(value)):
                raise
            if prod(shape) > MOST_STACKED:
                raise too_hard(f"{problem} The limit is {MOST_STACKED:,} of them.") from None
        laws = [self._unrecorded().solve(picked(value, shape, index)) for index in np.ndindex(shape)]
        return Stack(laws)[np.arange(len(laws)).reshape(shape)]

    def solve(self, value: Value) -> Law:
        match value:
            case Variable():
                return value.law
            case Sum():
                return self._sum(value)
            case Product():
                return self._product(value)
            case Apply():
                return self._apply(value)
            case Compound():
                return self._compound(value)
            case Repeated(level=float(level)) if value.sources == {value.serial}:
                law, reason = self.solve(value.operand), "The number of copies below a bound is binomial"
                text = f"quantile({{}}, {level:g}, copies={naming.number(value.count)})"
                return self.noted(text, (law,), Found(sample_quantile(law, value.count, level), reason))
            case Repeated() if value.sources == {value.serial}:
                return self.copies(value.name, self.solve(value.operand), value.count)
            case Restricted() if value.sources == {value.serial}:
                return restricted_law(self.solve(value.operand), value.low, value.high)
            case Term():
                return self._shared(value)
        return Point(value)

    def _held(self, weight: Numbers, least: float) -> Numbers:
        if not self.continuous:
            return weight
        return np.copysign(np.clip(abs(np.nan_to_num(weight)), least, LARGE), weight)

    def _sum(self, term: Sum) -> Law:
        parts = term.children
        if len(parts) == 1:
            weight, shift = self._held(term.parts[parts[0]], SMALL), self._held(term.constant, 0.0)
            return self.affine(self.solve(parts[0]), weight, shift)
        groups = [
            arithmetic.from_linear(
                arithmetic.ZERO, {parts[place]: term.parts[parts[place]] for place in places}
            )
            for places in independent_groups([part.sources for part in parts])
        ]
        if len(groups) > 1:
            law = self.total([self.solve(group) for group in groups])
        elif arithmetic.common_factors(parts):
            law = self.solve(arithmetic.from_monomial(*arithmetic.monomial(groups[0])))
        else:
            return self._shared(term)
        return self.affine(law, arithmetic.ONE, self._held(term.constant, 0.0))

    def _product(self, term: Product) -> Law:
        bases = term.children
        if len(bases) == 1:
            return self.power(self.solve(bases[0]), as_floats(term.factors[bases[0]]))
        groups = independent_groups([base.sources for base in bases])
        if len(groups) == 1:
            return self._shared(term)
        factors = ({bases[place]: term.factors[bases[place]] for place in places} for places in groups)
        return self.product([self.solve(arithmetic.from_monomial(arithmetic.ONE, each)) for each in factors])

    def _apply(self, term: Apply) -> Law:
        first, *others = term.arguments
        if term.name in RELATIONS:
            return self.indicator(term.name, self.solve(first), others[0])
        if term.name in ("sin", "cos"):
            angle = Variable(self.solve(first))
            reason = "Each stretch where the function is monotone is inverted"
            return self.noted("", (angle.law,), Found(pushforward(Apply(term.name, (angle,)), angle), reason))
        if not others:
            return self.function(term.name, self.solve(first))
        if term.name == "^":
            return self.power(self.solve(first), others[0])
        if term.name == "choose":
            return (
                self._shared(term)
                if any(first.sources & sources_of(each) for each in others)
                else self._mixture(first, others)
            )
        groups = independent_groups([sources_of(each) for each in term.arguments])
        if len(groups) == 1:
            return self._shared(term)
        values = (
            arithmetic.extreme(term.name, [term.arguments[place] for place in places]) for places in groups
        )
        return self.extreme(term.name, [self.solve(value) for value in values])

    def _mixture(self, selector: Term, options: Sequence[Value]) -> Law:
        chosen = self.solve(selector)
        log_weights = [chosen._logpmf(np.float64(place)) for place in range(len(options))]
        return Mixture(log_weights, map(self.solve, options))._resting_on(chosen)

    def _compound(self, term: Compound) -> Law:
        independent = len(independent_groups([sources_of(each) for each in term.arguments])) == len(
            term.arguments
        )
        if term.family == "Categorical" or (
            independent and term.family in ("Poisson", "Binomial", "NegativeBinomial")
        ):
            recorded = len(self.record)
            laws = [self.solve(argument) for argument in term.arguments]
            if (
                found := mean_chances(laws)
                if term.family == "Categorical"
                else compound_rule(term.family, laws)
            ):
                return self.noted(f"{term.family}({', '.join(['{}'] * len(laws))})", laws, found)
            del self.record[recorded:]
        return self._shared(term)

    def _shared(self, term: Term) -> Law:
        """A term that does not fall into independent parts."""
        return self._untangled(term)._made_from(*(each.law for each in sharing.variables(term)))

    def _untangled(self, term: Term) -> Law:
        if sum(not isinstance(each, Variable) for each in subterms(term)) > MOST_SHARED_TERMS:
            raise too_hard(f"More terms share draws here than the limit of {MOST_SHARED_TERMS}.")
        if (simpler := sharing.collapsed(term, self.solve)) is not None:
            return self.solve(simpler)
        if found := sharing.odds_rule(term):
            return self.noted("", (), found)
        if rewrite := sharing.rewritten(term):
            self.noted("", (), Found(Point(np.nan), rewrite[1]))
            return self.solve(rewrite[0])
        candidates = sharing.variables(term)
        # These two cost digits near zero, so a single law of one draw is inverted as it stands instead.
        for untangle in (
            (sharing.completed_square, sharing.divided_out) if len(term.sources) > 1 or shape_of(term) else ()
        ):
            if (simpler := untangle(term)) is not None:
                return self.solve(simpler)
        if len(term.sources) == 1:
            reason = "One draw stands several times: each stretch where the function is monotone is inverted"
            return self.noted("", (), Found(pushforward(term, candidates[0]), reason))
        used = sharing.uses(term)
        shared = [each for each in candidates if used[each] > 1 or _is_argument(each, term)] or candidates
        return self._conditioned(term, sorted(shared, key=lambda each: -used[each])[:_MOST_CANDIDATES])

    def _conditioned(self, term: Term, candidates: Sequence[Variable]) -> Law:
        for variable in candidates:
            if (atoms := _few_atoms(variable.law)) is not None:
                laws = [self._unrecorded().solve(substitute(term, {variable: atom})) for atom in atoms]
                mixture = Mixture([variable.law._logpmf(atom) for atom in atoms], laws)
                return self.noted(
                    "given {}",
                    (variable.law,),
                    Found(
                        mixture._resting_on(variable.law), "Each value of the shared draw is taken in turn"
                    ),
                )
            if cases := split_at_cap(term, variable):
                mixture = Mixture(
                    [weight for weight, _ in cases], [self.quietly(value) for _, value in cases]
                )
                reason = "The draws that reach the cap, and those that do not, are taken in turn"
                return self.noted("given {}", (variable.law,), Found(mixture, reason))
        refusal = too_hard("The shared draws here need more than two integrals, one inside the other.")
        found: list[Conditioned] = []
        # The average over a draw takes the law given it to change smoothly.
        steps = [
            each.sources for each in subterms(term) if isinstance(each, Apply) and each.name in RELATIONS
        ]
        if not (
            candidates := [each for each in candidates if each.law.is_discrete or each.sources not in steps]
        ):
            raise too_hard("A draw that is compared with a number is also used beside other draws.")
        for variable in candidates if self.conditions < _MOST_CONDITIONS else ():
            try:
                found.append(Conditioned(variable.law, TermGiven(term, variable, self)))
            except Unbatchable as problem:
                no_form = too_hard("Given a shared draw, what is left of this has no closed form to average.")
                refusal = problem if shape_of(term) else no_form
            except TooHard as problem:
                refusal = problem
        if not found:
            raise refusal
        best = min(found, key=lambda law: (not law.has_density, law.inner_integrals, law._nesting))
        return self.noted(
            "given {}",
            (best.outer,),
            Found(best, "No rule applies, so the law given the shared draw is averaged over it"),
        )


class TermGiven(Given):
    """The law of a term, given one of its draws."""

    def __init__(self, term: Term, variable: Variable, outside: Solver) -> None:
        self.term, self.variable, self.bounds = term, variable, term.bounds
        self.conditions, self.continuous = outside.conditions + 1, outside.continuous

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.term)

    def _picked(self, shape: tuple[int, ...], index: Any) -> Self:
        return self._with(term=picked(self.term, shape, index)) if self.shape else self

    def text(self, outer: Law) -> str:
        if sharing.uses(self.term)[self.variable] == 1 and not any(
            isinstance(each, Repeated) for each in subterms(self.term)
        ):
            return text_of(self.term)
        name = "XYZ"[self.conditions - 1]
        return f"({name} ~ {naming.operand(outer)}; {text_of(self.term, self.variable, name)})"

    def at(self, values: Floats) -> Law:
        if self.variable.law.is_discrete:
            return self.at_atoms(values)
        return Solver(self.conditions, True).solve(substitute(self.term, {self.variable: values}))

    def at_atoms(self, values: Floats) -> Law:
        return Solver(self.conditions, self.continuous).stacked(
            substitute(self.term, {self.variable: values})
        )


def _is_argument(variable: Variable, term: Term) -> bool:
    """Whether the draw picks from a mixture, is the argument of a family, or stands in each of several copies."""
    picks = (
        each.arguments[0] for each in subterms(term) if isinstance(each, Apply) and each.name == "choose"
    )
    return variable in picks or any(
        variable.serial in each.sources
        for each in subterms(term)
        if isinstance(each, Compound | Repeated | Restricted)
    )


def _few_atoms(law: Law) -> Floats | None:
    """All of the values of a discrete law, if they are few."""
    if not law.is_discrete or law._nesting:
        return None
    low, high = law._bounds()
    if not np.all(np.isfinite(low) & np.isfinite(high)) or np.max(law._var()) > 1e6:
        return None
    return atoms if (atoms := law.atoms).size <= _FEW_ATOMS else None
