"""Operations on independent laws: by a rule where there is one, and numerically where there is none."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from exactbayes.laws import (
    Affine,
    BetaPower,
    Binomial,
    GammaPower,
    GammaRatioPower,
    LocationScale,
    Mixture,
    Point,
    Region,
    Stack,
    Table,
    naming,
)
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.algebra.closed import rules
from exactbayes.laws.algebra.closed.rules import Found
from exactbayes.laws.algebra.numerical.combination import Combination
from exactbayes.laws.algebra.numerical.convolution import Convolution
from exactbayes.laws.algebra.numerical.extremes import Extreme
from exactbayes.laws.algebra.numerical.folded import Folded, OddPower, Reciprocal
from exactbayes.laws.algebra.numerical.multiplication import Multiplication
from exactbayes.laws.algebra.numerical.order_statistics import Range
from exactbayes.laws.law import Law
from exactbayes.laws.maps import MAPS
from exactbayes.laws.work import too_hard
from exactbayes.numerics.logs import ROUNDING, Numbers, all_of, any_of, where

MOST_NUMERICAL_TERMS = 24
MOST_NUMERICAL_COPIES = 1_000_000
MOST_STACKED = 1000
_MOST_COMPONENTS = 16

_CHANGE = "A monotone function of one variable"

Rule = Callable[[Law, Law], Found | None]


class Applied(NamedTuple):
    """One step of a derivation: a pattern with a `{}` for each operand, and what it came to."""

    pattern: str
    operands: tuple[Law, ...]
    found: Found


class Operations:
    """Applies the rules, and keeps a record of them."""

    def __init__(self) -> None:
        self.record: list[Applied] = []

    def noted(self, pattern: str, operands: Sequence[Law], found: Found) -> Law:
        if not (operands and found.law is operands[0]):
            found = Found(found.law._made_from(*operands), found.reason)
            self.record.append(Applied(pattern, tuple(operands), found))
        return found.law

    def affine(self, law: Law, scale: Numbers, shift: Numbers) -> Law:
        if isinstance(shift, np.ndarray) and not shift.any():
            scale, shift = scale + shift, np.float64(0)
        moved = _without_rounding(law.affine(scale, shift), shift)
        return (
            self.noted("{}", (Affine(law, scale, shift),), Found(moved, "Scale and shift"))
            if moved is not law
            else law
        )

    def function(self, name: str, law: Law) -> Law:
        if name == "abs":
            return self.magnitude(law)
        total, scale, shift = rules.unwrapped(law)
        if name == "exp" and isinstance(total, Convolution) and not law.shape:
            # As a product its moments are those of the factors, which know whether they diverge.
            factors = [
                self.function("exp", total.x.affine(scale, shift)),
                self.function("exp", total.y.affine(scale)),
            ]
            return self.product(factors)._made_from(law)
        mapping = MAPS[name]
        return self.noted(name + "({})", (law,), Found(_inside(law, *mapping.domain).map(mapping), _CHANGE))

    def indicator(self, relation: str, law: Law, bound: Numbers) -> Law:
        """The law of 1 where a draw stands in the relation to the bound, and 0 elsewhere."""
        closed = False, False
        below, above = law.log_between(-np.inf, bound, closed), law.log_between(bound, np.inf, closed)
        at = law.logpmf(bound) if law.has_atoms else np.full(np.shape(below), -np.inf)
        sides = {"<": below, "=": at, ">": above}
        holds = "<>" if relation == "!=" else relation
        p, q = (
            np.minimum(sum(np.exp(log) for side, log in sides.items() if (side in holds) == wanted), 1.0)
            for wanted in (True, False)
        )
        found = Binomial(1.0, p, q)._resting_on(law)
        return self.noted(
            f"({{}} {relation} {naming.number(bound)})", (law,), Found(found, "It holds or it does not")
        )

    def magnitude(self, law: Law) -> Law:
        low, high = law._bounds()
        if all_of(low >= 0) or all_of(high <= 0):
            return law.affine(1.0 if all_of(low >= 0) else -1.0)
        if isinstance(law, Table) and not law.shape:
            return self.noted("|{}|", (law,), Found(law.moved(abs(law.values)), "Equal sizes merge"))
        found = rules.magnitude_rule(law) or Found(Folded(law), "Both signs add their probability")
        return self.noted("|{}|", (law,), found)

    def power(self, law: Law, exponent: Numbers) -> Law:
        if np.ndim(exponent) == 0 and exponent == 1:
            return law
        pattern = f"({{}})^{naming.number(exponent)}"
        if not all_of(exponent % 2 == 1):
            if any_of(exponent % 2 == 1) and any_of(law._bounds()[0] < 0):
                raise Unbatchable("Odd and even powers of a signed law cannot share a batch.")
            law = self.magnitude(law)
        return self.noted(pattern, (law,), Found(_powered(law, exponent), _CHANGE))

    def total(self, laws: Sequence[Law]) -> Law:
        left = self._by_rule(laws, " + ", lambda x, y: rules.sum_rule(x, y) or _by_parts(x, y, self._added))
        if len(left) == 1:
            return left[0]
        centred, shifts = zip(*map(_centred, left), strict=True)
        if sum(map(_has_pole_at_top, centred)) > 1:
            centred, tops = zip(*map(_from_pole, centred), strict=True)
            shifts += tops
        return self._numerically(Convolution, centred).affine(1.0, sum(shifts))

    def _added(self, x: Law, y: Law) -> Found | None:
        return Found(y.affine(1.0, x.value), "") if isinstance(x, Point) else rules.sum_rule(x, y)

    def product(self, laws: Sequence[Law]) -> Law:
        left = self._by_rule(laws, " * ", lambda x, y: _multiplied(x, y) or _by_parts(x, y, _multiplied))
        return left[0] if len(left) == 1 else self._numerically(Multiplication, left)

    def extreme(self, name: str, laws: Sequence[Law]) -> Law:
        left = self._by_rule(laws, f" {name} ", lambda x, y: rules.extreme_rule(name, x, y))
        if len(left := _without_losers(name, left)) == 1:
            return left[0]
        pattern = f"{name}({', '.join(['{}'] * len(left))})"
        return self.noted(
            pattern, left, Found(Extreme(name, left), "The chances that each stays within a bound multiply")
        )

    def _by_rule(self, laws: Sequence[Law], sign: str, rule: Rule) -> list[Law]:
        """The laws that are left once every pair that a rule joins is joined."""
        left: list[Law] = []
        pattern = f"{sign.strip()}({{}}, {{}})" if sign.strip().isalpha() else f"({{}}){sign}({{}})"
        for law in laws:
            while joined := next(((other, found) for other in left if (found := rule(other, law))), None):
                left.remove(joined[0])
                law = self.noted(pattern, (joined[0], law), joined[1])
            left.append(law)
            if len(left) > MOST_NUMERICAL_TERMS and sign.strip() in "+*":
                raise too_hard(
                    f"More terms have no closed form together than the limit of {MOST_NUMERICAL_TERMS}."
                )
        return left

    def _numerically(self, kind: type[Combination], laws: Sequence[Law]) -> Law:
        # Costly laws go first and discrete ones last, so that each step has one operand with quick tails.
        total, *others = sorted(laws, key=lambda law: (law.is_discrete, -law._nesting))
        for law in others:
            reason = "No rule applies, so one is averaged over the other"
            total = self.noted(f"({{}}) {kind.sign} ({{}})", (total, law), Found(kind(total, law), reason))
        return total

    def copies(self, name: str, law: Law, count: Numbers) -> Law:
        if any_of(none := count == 0):
            if all_of(none):
                return Point(count + np.zeros(law.shape))
            some = self.copies(name, law, np.maximum(count, 1))
            return Mixture([np.log(none * 1.0), np.log(~none * 1.0)], [Point(0.0), some])
        found = rules.copies_rule(name, law, count) or self._copies_without_rule(name, law, count)
        found = Found(found.law._made_from(law, times=np.sqrt(np.max(count))), found.reason)
        return self.noted(f"{name}({{}}, copies={naming.number(count)})", (law,), found)

    def _copies_without_rule(self, name: str, law: Law, count: Numbers) -> Found:
        if name in ("min", "max"):
            return Found(
                Extreme(name, [law], [count]), "The chances that each copy stays within a bound multiply"
            )
        if name == "range" and isinstance(law, GammaPower) and rules.is_exponential(law):
            return Found(
                self.copies("max", law, count - 1), "Past the least of them, the others are exponential again"
            )
        if name == "range" and not law.has_atoms:
            return Found(Range(law, count), "Given the least, the others lie above it")
        if name in ("var", "range") and all_of(count == 2) and not np.ndim(count):
            gap = self.magnitude(self.total([law, law.affine(-1.0)]))
            return Found(
                gap if name == "range" else gap.power(2.0).affine(0.5), "Two copies differ by their gap"
            )
        if name != "sum":
            raise too_hard(f"No exact method is known here for the {name} of copies of {law}.")
        if np.ndim(count) and all_of(count == np.max(count)):
            return Found(self.copies(name, law, np.max(count)).affine(np.ones(np.shape(count))), "")
        if law.shape and (np.ndim(count) or count > 2):
            raise Unbatchable("A sum of copies with no closed form is solved for one law at a time.")
        if np.size(count) > MOST_STACKED:
            raise too_hard(
                f"Sums with no closed form are solved one at a time, and at most {MOST_STACKED:,}."
            )
        if np.max(count) > MOST_NUMERICAL_COPIES:
            raise too_hard(f"A sum with no closed form takes at most {MOST_NUMERICAL_COPIES:,} copies.")
        centred, shift = _centred(law)
        known = {1: centred}
        totals = [_doubled(known, int(each)) for each in np.ravel(count)]
        total = Stack(totals)[np.arange(len(totals)).reshape(count.shape)] if np.ndim(count) else totals[0]
        return Found(
            total.affine(1.0, count * shift), "No rule applies, so the copies are convolved by doubling"
        )


def _without_rounding(law: Law, shift: Numbers) -> Law:
    """A standardised statistic has a location of 0 and a scale of 1, and not their neighbours."""
    if not isinstance(law, LocationScale):
        return law
    loc = where(abs(law.loc) <= ROUNDING * abs(shift), 0.0, law.loc)
    scale = where(abs(law.scale - 1) <= ROUNDING, 1.0, law.scale)
    return law if all_of((loc == law.loc) & (scale == law.scale)) else law._with(loc=loc, scale=scale)


def _doubled(known: dict[int, Law], count: int) -> Law:
    """The sum of so many copies of `known[1]`. Sums on the way are kept, so that other counts share their tables."""
    if count not in known:
        first = count - 1 if count % 2 else count // 2
        text = f"sum({naming.operand(known[1])}, copies={naming.number(count)})"
        known[count] = Convolution(_doubled(known, first), _doubled(known, count - first), text)
    return known[count]


def _centred(law: Law) -> tuple[Law, Numbers]:
    """The law with its shift taken off, which keeps digits that a large shift would cost."""
    if isinstance(law, Affine) and any_of(law.shift):
        return law.base.affine(law.scale)._made_from(law), law.shift
    if isinstance(law, LocationScale) and any_of(abs(law.loc) > 1e3 * law.scale):
        return law.affine(1.0, -law.loc), law.loc
    return law, np.float64(0)


def _has_pole_at_top(law: Law) -> bool:
    base = rules.unwrapped(law)[0]
    return isinstance(base, BetaPower) and all_of((base.exponent == 1) & (base.b < 1) & (base.a >= 1))


def _from_pole(law: Law) -> tuple[Law, Numbers]:
    """A beta law measured from its pole, and where that is. Floats resolve two poles that meet only at zero."""
    base, scale, _ = rules.unwrapped(law)
    if not (isinstance(base, BetaPower) and _has_pole_at_top(law)):
        return law, np.float64(0)
    return BetaPower(base.b, base.a, base.scale).affine(-scale), scale * base.scale


def _inside(law: Law, low: float, high: float) -> Law:
    """The law of a value that is known to be in a range, even if its computed support is wider."""
    start, end = law._bounds()
    return law if all_of((start >= low) & (end <= high)) else law.truncate(Region.interval(low, high))


def _powered(law: Law, exponent: Numbers) -> Law:
    """The power of a law that is never negative, or an odd power of any."""
    base, scale, shift = rules.unwrapped(law)
    if isinstance(base, GammaRatioPower) and all_of(
        (base.exponent == 1) & (scale > 0) & (shift == scale * base.scale)
    ):
        return BetaPower(base.b, base.a).power(-exponent).affine(shift**exponent)
    low, high = law._bounds()
    if all_of(low >= 0):
        return law.power(exponent)
    if all_of(high <= 0):
        return law.affine(-1.0).power(exponent).affine(-1.0)
    if np.ndim(exponent):
        raise Unbatchable("Odd powers of a signed law are taken one at a time.")
    if exponent < 0:
        if rules.is_symmetric(law) and (size := rules.magnitude_rule(law)):
            return rules.with_random_sign(size.law.power(exponent))
        law = law.moved(1 / law.values) if isinstance(law, Table) else Reciprocal(law)
    return law if abs(exponent) == 1 else law.map(OddPower(abs(exponent)))


def _multiplied(x: Law, y: Law) -> Found | None:
    if isinstance(x, Point):
        return Found(y.affine(x.value), "")
    if found := rules.product_rule(x, y):
        return Found(_without_rounding(found.law, 0.0), found.reason)
    for first, second in ((x, y), (y, x)):
        if size := _size_of_symmetric(first):
            other = _size_of_symmetric(second) or (second if all_of(second._bounds()[0] >= 0) else None)
            if other and (found := rules.product_rule(size, other)):
                return Found(rules.with_random_sign(found.law), f"The sign is a fair coin. {found.reason}")
    return None


def _size_of_symmetric(law: Law) -> Law | None:
    if isinstance(law, Mixture) and len(law.laws) == 2 and all_of(law.log_weights[0] == law.log_weights[1]):
        base, scale, shift = rules.unwrapped(law.laws[0])
        mirrored = type(base) is type(law.laws[1]) and all_of((scale == -1) & (shift == 0))
        if mirrored and all(
            np.array_equal(getattr(base, key), getattr(law.laws[1], key)) for key in base._batched
        ):
            return base if all_of(base._bounds()[0] >= 0) else None
    found = rules.magnitude_rule(law)
    return found.law if found else None


def _components(law: Law) -> tuple[Sequence[Numbers], Sequence[Law]]:
    if isinstance(law, Mixture):
        return law.log_weights, law.laws
    if law.is_discrete and not law._nesting and not law.shape:
        base = rules.unwrapped(law)[0]
        low, high = base._bounds()
        if (high - low < _MOST_COMPONENTS or isinstance(base, Table)) and law.atoms.size <= _MOST_COMPONENTS:
            return list(law._logpmf(law.atoms)), [Point(atom) for atom in law.atoms]
    return [np.float64(0)], [law]


def _by_parts(x: Law, y: Law, rule: Rule) -> Found | None:
    """A mixture over the components or few atoms of two laws, if a rule joins each pair of them."""
    if x.is_discrete and y.is_discrete:
        return None
    first, second = _components(x), _components(y)
    if not 1 < len(first[1]) * len(second[1]) <= _MOST_COMPONENTS:
        return None
    found = [rule(a, b) or rule(b, a) for a in first[1] for b in second[1]]
    if len(laws := [each.law for each in found if each]) < len(found):
        return None
    mixture: Law = Mixture([u + v for u in first[0] for v in second[0]], laws)
    if x.is_discrete or y.is_discrete:
        mixture = mixture._resting_on(x if x.is_discrete else y)
    return Found(mixture, "A mixture is taken component by component")


def _without_losers(name: str, laws: list[Law]) -> list[Law]:
    """The laws, less a constant that can never be the extreme, or that always is."""
    if not isinstance(cap := laws[-1], Point) or cap.shape or len(laws) == 1:
        return laws
    sign = 1 if name == "max" else -1
    ends = [law._bounds()[::sign] for law in laws[:-1]]
    if any(all_of(sign * near >= sign * cap.value) for near, _ in ends):
        return laws[:-1]
    return [cap] if all(not np.ndim(far) and sign * far <= sign * cap.value for _, far in ends) else laws
