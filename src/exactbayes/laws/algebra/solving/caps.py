"""Where a cap, such as `max(s, 0)`, holds a function of a shared draw constant. That may make an atom."""

from itertools import pairwise

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import Region
from exactbayes.laws.algebra.expressions.arithmetic import ZERO
from exactbayes.laws.algebra.expressions.draws import OPPOSITE
from exactbayes.laws.algebra.expressions.substitution import shape_of, substitute
from exactbayes.laws.algebra.expressions.terms import Apply, Sum, Term, Value, Variable, subterms
from exactbayes.laws.highest_density import quantile_grid
from exactbayes.numerics.roots import sign_changes


def split_at_cap(term: Term, variable: Variable) -> list[tuple[float, Value]] | None:
    """The log probability that the cap is reached, and that it is not, each with what the term is then."""
    law = variable.law
    if law.has_atoms or shape_of(term):
        return None
    for capped in subterms(term):
        for cap in _caps(capped) if capped.sources == variable.sources else ():
            if flat := _where_capped(capped, cap, variable):
                cases: list[tuple[Region, dict[Term, Value]]] = [(flat, {capped: cap}), (~flat, {})]
                return [
                    (weight, substitute(term, {variable: Variable(law.truncate(region)), **known}))
                    for region, known in cases
                    if (weight := law.log_prob(region)) > -np.inf
                ]
    return None


def _caps(term: Term) -> list[Value]:
    """The values at which it may stay: the number in `max(s, 1)`, or zero for a sum such as `s + |s|`."""
    if isinstance(term, Apply) and term.name in OPPOSITE:
        return [each for each in term.arguments if not isinstance(each, Term)]
    has_kink = any(isinstance(each, Apply) and each.name in ("abs", *OPPOSITE) for each in subterms(term))
    return [ZERO] if isinstance(term, Sum) and len(term.parts) > 1 and has_kink else []


def _where_capped(capped: Term, cap: Value, variable: Variable) -> Region | None:
    def side(values: Floats) -> Floats:
        return np.where(substitute(capped, {variable: values}) == cap, -1.0, 1.0)

    edges = quantile_grid(variable.law)
    grid = edges[:-1] / 2 + edges[1:] / 2
    grid = grid[variable.law._logpdf(grid) > -np.inf]
    # One point alone may be owed to rounding at the end of an earlier split.
    if np.count_nonzero(side(grid) < 0) < 2:
        return None
    stretches = list(pairwise([-np.inf, *sign_changes(side, grid), np.inf]))
    return Region((low, high, True, True) for low, high in stretches[int(side(grid[:1])[0] > 0) :: 2])
