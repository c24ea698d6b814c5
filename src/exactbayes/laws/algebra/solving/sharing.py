"""Rewrites that make a term share fewer draws, so that its parts become independent."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import combinations, permutations

from exactbayes.laws import BetaPower, GammaPower, GammaRatioPower, Normal, naming
from exactbayes.laws.algebra.closed.rules import Found, is_gamma, same
from exactbayes.laws.algebra.expressions import arithmetic
from exactbayes.laws.algebra.expressions.draws import OPPOSITE
from exactbayes.laws.algebra.expressions.substitution import substitute
from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Product,
    Repeated,
    Restricted,
    Sum,
    Term,
    Value,
    Variable,
    sources_of,
    subterms,
)
from exactbayes.laws.law import Law
from exactbayes.laws.transforms import as_power_form
from exactbayes.numerics.logs import all_of, as_floats

Solve = Callable[[Value], Law]

_MOST_GAMMAS = 12


def uses(term: Term) -> Counter[Term]:
    """How many times each subterm is an input to another."""
    return Counter(child for each in subterms(term) for child in each.children)


def variables(term: Term) -> list[Variable]:
    """The plain draws in the term, but for those that copies make afresh."""
    return [each for each in subterms(term) if isinstance(each, Variable) and each.serial in term.sources]


def _count_draws(value: Value) -> tuple[int, int]:
    """How many draws are shared, and how many there are."""
    if not isinstance(value, Term):
        return 0, 0
    used, found = uses(value), variables(value)
    return sum(used[each] > 1 for each in found), len(found)


def collapsed(term: Term, solve: Solve) -> Value | None:
    """The term with one part, whose draws stand nowhere else, replaced by a draw from that part's law."""
    for part in subterms(term):
        if part is not term and not isinstance(part, Variable) and _is_self_contained(part, term):
            return substitute(term, {part: Variable(solve(part))})
    used = uses(term)
    private = {each for each in variables(term) if used[each] == 1}
    for part in subterms(term):
        if (joined := _with_private_joined(part, private, used, solve)) is not None:
            return substitute(term, {part: joined})
    return _with_part_named(term, solve)


def _with_part_named(term: Term, solve: Solve) -> Value | None:
    """In `a + b + (a + b)^2` the first sum has lost its brackets, but the term is still a function of it."""
    for part in subterms(term):
        if (
            part is not term
            and isinstance(part, Sum | Product)
            and len(part.children) > 1
            and part.sources <= term.sources
        ):
            trial = _in_terms_of(term, part, Variable(Normal()))
            if trial is not None and not sources_of(trial) & part.sources:
                return _in_terms_of(term, part, Variable(solve(part)))
    return None


def _in_terms_of(term: Term, part: Sum | Product, name: Variable) -> Value | None:
    """The term with a name for the part, and with the part's first child solved for."""
    first = part.children[0]
    if isinstance(part, Sum):
        solved = arithmetic.add(first, arithmetic.divide(arithmetic.subtract(name, part), part.parts[first]))
    elif abs(part.factors[first]) == 1:
        solved = arithmetic.multiply(
            first, arithmetic.power(arithmetic.divide(name, part), as_floats(part.factors[first]))
        )
    else:
        return None
    return substitute(term, {part: name, first: solved})


def _is_self_contained(part: Term, whole: Term) -> bool:
    if not part.sources <= whole.sources:
        return False
    elsewhere = (each for each in subterms(whole, stop=frozenset((part,))) if each != part)
    if any(getattr(each, "serial", None) in part.sources for each in elsewhere):
        return False
    # A multiple of one draw is left, since the rules for shared draws read it as it is.
    return not (isinstance(part, Sum) and len(part.parts) == 1 and isinstance(part.children[0], Variable))


def _with_private_joined(
    part: Term, private: set[Variable], used: Counter[Term], solve: Solve
) -> Value | None:
    if isinstance(part, Product):
        own = {base: exponent for base, exponent in part.factors.items() if base in private}
        if 1 < len(own) < len(part.factors):
            rest = {base: exponent for base, exponent in part.factors.items() if base not in own}
            return Product({**rest, Variable(solve(Product(own))): 1.0})
    if not isinstance(part, Sum):
        return None
    by_factor: dict[frozenset[tuple[Term, float]], dict[Term, Value]] = {}
    for each, weight in part.parts.items():
        factors = arithmetic.monomial(each)[1]
        shared = frozenset(pair for pair in factors.items() if pair[0] not in private)
        if len(shared) < len(factors) and used[each] == 1:
            by_factor.setdefault(shared, {})[each] = weight
    for shared, group in by_factor.items():
        if len(group) > 1 and (shared or len(group) < len(part.parts)):
            joined = Variable(solve(arithmetic.without_factors(group, dict(shared))))
            others = arithmetic.from_linear(
                part.constant, {k: v for k, v in part.parts.items() if k not in group}
            )
            return arithmetic.add(
                others, arithmetic.from_monomial(arithmetic.ONE, {**dict(shared), joined: 1.0})
            )
    return None


def rewritten(term: Term) -> tuple[Value, str] | None:
    """An equal term that shares fewer draws, and how it was found."""
    before = _count_draws(term)
    candidates = (*_absorbed(term), *_gamma_shares(term))
    best = min(candidates, key=lambda candidate: _count_draws(candidate[0]), default=None)
    return best if best and _count_draws(best[0]) < before else None


def _absorbed(term: Term) -> Iterator[tuple[Value, str]]:
    """`max(a, b) - a` is `max(0, b - a)`, and `max(a, b)/a` is `max(1, b/a)`."""
    for whole in (
        each for each in subterms(term) if isinstance(each, Sum | Product) and len(each.children) > 1
    ):
        for part in whole.children:
            if isinstance(part, Apply) and part.name in OPPOSITE and (sign := _direction(whole, part)):
                options = [substitute(whole, {part: option}) for option in part.arguments]
                inside = arithmetic.extreme(part.name if sign > 0 else OPPOSITE[part.name], options)
                yield (
                    substitute(term, {whole: inside}),
                    f"What is done to a {part.name} is done to each of its options",
                )


def _direction(whole: Sum | Product, part: Term) -> int:
    """1 if the whole rises with the part, -1 if it falls, and 0 if that is not known."""
    if sum(part in subterms(child) for child in whole.children) > 1:
        return 0
    if isinstance(whole, Sum):
        return arithmetic.sign_of(whole.parts[part])
    return arithmetic.sign_of(arithmetic.divide(whole, part)) if whole.factors[part] == 1 else 0


def _gamma_shares(term: Term) -> Iterator[tuple[Value, str]]:
    """Two gammas are a gamma total and an independent beta share of it."""
    gammas = [each for each in variables(term) if is_gamma(each.law)][:_MOST_GAMMAS]
    if any(isinstance(each, Repeated | Restricted) for each in subterms(term)):
        return
    for first, second in combinations(gammas, 2):
        u, v = first.law, second.law
        assert isinstance(u, GammaPower) and isinstance(v, GammaPower)
        total, share = Variable(GammaPower(u.a + v.a)), Variable(BetaPower(u.a, v.a))
        part = arithmetic.multiply(total, share)
        changes: dict[Term, Value] = {
            first: arithmetic.scale(part, u.scale),
            second: arithmetic.scale(arithmetic.subtract(total, part), v.scale),
        }
        a, b, both = (naming.number(shape) for shape in (u.a, v.a, u.a + v.a))
        yield (
            substitute(term, changes),
            (
                f"Ga({a}) = B*T and Ga({b}) = (1 - B)*T, where the total T ~ Ga({both}) and the share "
                f"B ~ Beta({a}, {b}) are independent"
            ),
        )


def odds_rule(term: Term) -> Found | None:
    """`B/(1 - B)` for a beta is a ratio of gammas, and `R/(1 + R)` for that ratio is the beta again."""
    if not (isinstance(term, Product) and len(term.factors) == 2):
        return None
    (top, exponent), (bottom, other) = sorted(term.factors.items(), key=lambda pair: isinstance(pair[0], Sum))
    if not (
        isinstance(top, Variable)
        and isinstance(bottom, Sum)
        and bottom.children == (top,)
        and other == -exponent
    ):
        return None
    weight, constant, law = bottom.parts[top], bottom.constant, as_power_form(top.law) or top.law
    if not (isinstance(law, BetaPower | GammaRatioPower) and all_of((law.exponent == 1) & (constant > 0))):
        return None
    if not same(weight * law.scale, -constant if isinstance(law, BetaPower) else constant):
        return None
    kind = GammaRatioPower if isinstance(law, BetaPower) else BetaPower
    found = kind(law.a, law.b, abs(weight) ** -exponent, as_floats(exponent))
    return Found(found, "The odds of a beta share are a ratio of gammas")


def divided_out(term: Term) -> Value | None:
    """`(a*X + b)/(c*X + d)` with X standing once, by long division."""
    before = _count_draws(term)
    for ratio in (each for each in subterms(term) if isinstance(each, Product)):
        for (top, exponent), (bottom, other) in permutations(ratio.factors.items(), 2):
            above, below = arithmetic.linear(top)[1], arithmetic.linear(bottom)[1]
            for part in (each for each in above if each in below and other == -exponent < 0):
                if all_of(below[part] != 0):
                    quotient = above[part] / below[part]
                    remainder = arithmetic.subtract(top, arithmetic.scale(bottom, quotient))
                    whole = arithmetic.add(quotient, arithmetic.divide(remainder, bottom))
                    rest = {base: own for base, own in ratio.factors.items() if base not in (top, bottom)}
                    changed = arithmetic.multiply(
                        arithmetic.power(whole, as_floats(exponent)),
                        arithmetic.from_monomial(arithmetic.ONE, rest),
                    )
                    if _count_draws(found := substitute(term, {ratio: changed})) < before:
                        return found
    return None


def completed_square(term: Term) -> Value | None:
    """`a*X^2 + b*X` with X standing once."""
    if not isinstance(term, Sum):
        return None
    for part, weight in term.parts.items():
        square = arithmetic.power(part, 2 * arithmetic.ONE)
        if square in term.parts and all_of(term.parts[square] != 0):
            vertex = weight / (2 * term.parts[square])
            others = {k: v for k, v in term.parts.items() if k not in (part, square)}
            whole = arithmetic.power(arithmetic.add(part, vertex), 2 * arithmetic.ONE)
            rest = arithmetic.from_linear(term.constant - weight * vertex / 2, others)
            return reduce(arithmetic.add, (rest, arithmetic.scale(whole, term.parts[square])))
    return None
