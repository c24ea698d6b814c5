"""Polynomial terms in columns far from zero, such as calendar years, in a basis that keeps their digits.

With u = year - c, the term year³ is c³ + 3c²u + 3cu² + u³. All that it adds to year and year² is u³, which
rounding loses beside the rest. So the terms are expanded about c, and earlier terms are taken out of later ones in
exact arithmetic. The data's moments are those of what is left.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial, reduce
from math import isfinite, prod
from typing import NamedTuple, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import Moments
from exactbayes.notation import Binary, Name, Negate, Node, Number, evaluate, names
from exactbayes.numerics.roots import EPSILON

# Each product of centred factors, with its coefficient.
_Polynomial: TypeAlias = dict[tuple[Node, ...], Fraction]

_HIGHEST_DEGREE = 12
# In standard deviations. Nearer to zero, a column's own powers are distinct enough.
_FAR_FROM_ZERO = 3.0


class Centred(NamedTuple):
    """The terms are `constants + shifted`, and `shifted = basis @ weights`, where `weights` is upper triangular.

    `rounding` is how far computing a factor, such as log(year), may have moved it, as a share of its spread.
    """

    constants: Floats
    shifted: list[Node]
    basis: list[Node]
    weights: Floats
    rounding: float = 0.0

    @property
    def is_reduced(self) -> bool:
        return self.basis != self.shifted

    def described(self, labels: Sequence[str]) -> list[str]:
        """The basis, for messages."""
        rows = zip(labels, self.shifted, self.basis, strict=True)
        return [label if term == rest else f"What {label} adds to the others" for label, term, rest in rows]


def centred(
    moments_of: Callable[[list[Node]], Moments],
    terms: list[Node],
    response: Node,
    may_reduce: Callable[[int, int], bool] = lambda earlier, later: True,
) -> Centred:
    """The terms about the means of their factors that lie far from zero."""
    as_written = Centred(np.zeros(len(terms)), terms, terms, np.eye(len(terms)))
    products = (key for term in terms for key in _expanded(term, {}) if len(key) > 1)
    if not (factors := list(dict.fromkeys(factor for key in products for factor in key))):
        return as_written
    moments = moments_of([*factors, response])
    sds = dict(zip(factors, np.sqrt(moments.squares / max(moments.n, 1)).tolist(), strict=False))
    means = zip(factors, moments.mean.tolist(), strict=False)
    if not (centres := {each: mean for each, mean in means if 0 < _FAR_FROM_ZERO * sds[each] < abs(mean)}):
        return as_written
    polynomials = [_expanded(term, centres) for term in terms]
    constants = np.array([float(each.pop((), 0)) for each in polynomials])
    weights, basis = np.eye(len(terms)), list[_Polynomial]()
    for j, rest in enumerate(polynomials):
        for i, earlier in enumerate(basis):
            lead = max(earlier, key=lambda key: abs(earlier[key]) * prod(sds.get(each, 1.0) for each in key))
            weights[i, j] = share = may_reduce(i, j) * rest.get(lead, 0) / earlier[lead]
            rest = _sum(rest, earlier, -share)
        if not rest:
            # Collinear terms stay as they are, for the factorisation to name.
            return as_written
        basis.append(rest)
    computed = [
        EPSILON * abs(mean) / sds[each] for each, mean in centres.items() if not isinstance(each, Name)
    ]
    shifted, reduced = ([_written(each, centres) for each in part] for part in (polynomials, basis))
    return Centred(constants, shifted, reduced, weights, max(computed, default=0.0))


def _expanded(node: Node, centres: Mapping[Node, float]) -> _Polynomial:
    """A sum of different factors counts as one factor, since its powers might cancel when multiplied out."""
    found = None
    if not isinstance(node, Name) and not names(node):
        return (
            {(): Fraction(value)} if isfinite(value := float(evaluate(node, {}))) else {(node,): Fraction(1)}
        )
    match node:
        case Negate():
            return _sum({}, _expanded(node.operand, centres), -1)
        case Binary(op="+" | "-"):
            total = _sum(
                _expanded(node.left, centres), _expanded(node.right, centres), 1 if node.op == "+" else -1
            )
            found = total if len({factor for factors in total for factor in factors}) == 1 else None
        case Binary(op="*"):
            found = _product(*(_expanded(each, centres) for each in node.children))
        case Binary(op="/", right=Number(value=divisor)) if divisor:
            found = _sum({}, _expanded(node.left, centres), 1 / Fraction(divisor))
        case Binary(op="^", right=Number(value=power)) if power in range(1, _HIGHEST_DEGREE + 1):
            found = reduce(_product, [_expanded(node.left, centres)] * int(power))
    if found and max(map(len, found)) <= _HIGHEST_DEGREE:
        return found
    return _sum({(node,): Fraction(1)}, {(): Fraction(centres.get(node, 0))}, 1)


def _sum(first: _Polynomial, second: _Polynomial, share: Fraction | int) -> _Polynomial:
    total = {key: first.get(key, 0) + share * Fraction(second.get(key, 0)) for key in first | second}
    return {key: value for key, value in total.items() if value}


def _product(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    total: _Polynomial = defaultdict(Fraction)
    for left, a in first.items():
        for right, b in second.items():
            total[tuple(sorted(left + right, key=str))] += a * b
    return _sum({}, total, 1)


def _written(polynomial: _Polynomial, centres: Mapping[Node, float]) -> Node:
    def about_centre(factor: Node) -> Node:
        return Binary("-", factor, Number(centres[factor])) if factor in centres else factor

    products = [
        reduce(partial(Binary, "*"), [*map(about_centre, factors), *[Number(float(value))] * (value != 1)])
        for factors, value in polynomial.items()
    ]
    return reduce(partial(Binary, "+"), products)
