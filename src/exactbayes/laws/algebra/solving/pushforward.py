"""The law of a function in which one draw stands several times, from the stretches where it is monotone."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import Mapped, Mixture, Monotone, Point, Truncated, naming
from exactbayes.laws.algebra.checks import Unbatchable
from exactbayes.laws.algebra.expressions.substitution import applied, shape_of, substitute
from exactbayes.laws.algebra.expressions.terms import Apply, Product, Sum, Term, Value, Variable, subterms
from exactbayes.laws.algebra.expressions.wording import text_of
from exactbayes.laws.algebra.numerical.atoms import Listed, merged
from exactbayes.laws.inversion import tail_quantiles
from exactbayes.laws.law import Law
from exactbayes.laws.maps import MAPS
from exactbayes.laws.tolerances import ATOM_DEPTH, HUGE, REMOTE, SAME, SUM_ERROR, TINY
from exactbayes.laws.work import too_hard
from exactbayes.notation import RELATIONS
from exactbayes.numerics.logs import Numbers, as_floats
from exactbayes.numerics.roots import find_root, sign_changes, spread

_LEVELS = np.concatenate([-np.geomspace(700, 3, 25), np.log(np.linspace(0.06, 0.5, 12))])
_LADDER = 10.0 ** np.concatenate([np.arange(0, 16), np.arange(16, 300, 8)])
# For sines and cosines: the depths to which a tail is followed, and the most radians and points between them.
_DEPTHS, _WIDEST_ANGLE, _ANGLES = (700.0, 40.0), 400.0, 4001
_SLOPES: dict[str, Callable[[Any], Any]] = {
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    **dict.fromkeys(RELATIONS, lambda x: 0.0),
}


def value_and_slope(
    term: Value, x: Numbers, done: dict[Term, tuple[Numbers, Numbers]] | None = None
) -> tuple[Numbers, Numbers]:
    """A term in one variable, and its derivative, at x."""
    if not isinstance(term, Term):
        return term, 0.0
    done = {} if done is None else done
    if term not in done:
        inputs = term.arguments if isinstance(term, Apply) else term.children
        done[term] = _chained(term, x, [value_and_slope(each, x, done) for each in inputs])
    return done[term]


def _chained(term: Term, x: Numbers, inputs: list[tuple[Numbers, Numbers]]) -> tuple[Numbers, Numbers]:
    values, slopes = [pair[0] for pair in inputs], [pair[1] for pair in inputs]
    match term:
        case Sum():
            weights = term.parts.values()
            return term.constant + sum(map(np.multiply, weights, values)), sum(
                map(np.multiply, weights, slopes)
            )
        case Product():
            exponents = term.factors.values()
            powers = [(v**e, e * v ** (e - 1) * s) for v, s, e in zip(values, slopes, exponents, strict=True)]
            return reduce(lambda a, b: (a[0] * b[0], a[1] * b[0] + a[0] * b[1]), powers)
        case Apply(name="min" | "max"):
            value = applied(term.name, values)
            return value, np.select(
                [each == value for each in values], np.broadcast_arrays(*slopes, value)[:-1]
            )
        case Apply():
            name, inner = term.name, values[0]
            slope = np.exp(MAPS[name].log_slope(inner)) if name in MAPS else _SLOPES[name](inner)
            return applied(name, values), slope * slopes[0]
    return x, np.ones(np.shape(x))


class Branch(Monotone):
    """A term in one variable, between two points where it is strictly monotone."""

    def __init__(self, term: Term, grid: Floats, low: float, high: float) -> None:
        self.term, self.domain = term, (low, high)
        x = np.unique(np.concatenate([grid, _LADDER, -_LADDER, np.nextafter([low, high], [high, low])]))
        x = x[(x > low) & (x < high) & (abs(x) < HUGE)]
        y, slopes = value_and_slope(term, x)
        self.increasing = bool(np.nansum(np.sign(slopes)) > 0)
        self.sign = 1.0 if self.increasing else -1.0
        usable = np.isfinite(y)
        self.x, self.heights = x[usable], np.maximum.accumulate(self.sign * y[usable])
        self.limits = self._limit(low, self.heights[:2]), self._limit(high, self.heights[:-3:-1])

    def _limit(self, end: float, nearest: Floats) -> float:
        """The value at an end: infinite at a pole, or where the function is still growing."""
        exact = value_and_slope(self.term, np.float64(end))[0]
        if np.isfinite(exact) and abs(exact) < 1e14 * max(float(np.median(abs(self.heights))), 1.0):
            return float(exact)
        growing = abs(nearest[0] - nearest[-1]) > 1e-6 * abs(nearest[0]) and abs(nearest[0]) > 1 / REMOTE
        outwards = self.sign * (1 if end == self.domain[1] else -1)
        return float(outwards * np.inf if growing or np.isinf(exact) else self.sign * nearest[0])

    def forward(self, x: Numbers) -> Numbers:
        y = value_and_slope(self.term, as_floats(x))[0]
        y = np.where(np.isnan(y), np.where(x < self.x[self.x.size // 2], *self.limits), y)
        return np.where(
            x <= self.domain[0], self.limits[0], np.where(x >= self.domain[1], self.limits[1], y)
        )[()]

    def inverse(self, y: Numbers) -> Numbers:
        goal = self.sign * np.asarray(y)
        place = np.searchsorted(self.heights, goal)
        ends = np.concatenate([[self.domain[0]], self.x, [self.domain[1]]])

        def excess(x: Floats, goal: Floats) -> Floats:
            return np.asarray(self.sign * self.forward(x) - goal)

        x = find_root(excess, ends[place], ends[place + 1], args=(goal,))
        x = np.where(np.isnan(x), ends[place + 1], x)
        return np.where(y == self.limits[0], ends[0], np.where(y == self.limits[1], ends[-1], x))[()]

    def text(self, operand: str) -> str:
        variable = next(each for each in subterms(self.term) if isinstance(each, Variable))
        return f"(X ~ {operand}; {text_of(self.term, variable)})"

    def log_slope(self, x: Numbers) -> Numbers:
        return np.log(abs(value_and_slope(self.term, as_floats(x))[1]))


class Piecewise(Mixture):
    """The laws on the branches of a function, which print as that function."""

    def __init__(self, log_weights: list[Numbers], laws: list[Law], text: str) -> None:
        super().__init__(log_weights, laws)
        self.text = text

    @property
    def representation(self) -> str | None:
        return self.text

    def _name(self) -> tuple[str, dict[str, Any]]:
        return "Transformed", {"function": self.text}


class _OnBranch(Mapped):
    @property
    def _own_error(self) -> float:
        return max(float(np.max(self.base.error)), SUM_ERROR)


def pushforward(term: Term, variable: Variable) -> Law:
    """The law of a term whose only draw is this variable."""
    law = variable.law
    if shape_of(term):
        raise Unbatchable("A function in which one draw stands twice is solved for one law at a time.")
    if law.is_discrete:
        return _tabled(term, law)
    kept, grid = _within_turns(term, law)
    cuts, weights, parts = _cuts(term, kept, grid), [], []
    for low, high in pairwise(cuts):
        if (weight := law._log_between(low, high, (False, False))) > -np.inf:
            inside = (
                kept if len(cuts) == 2 and not law.has_atoms else Truncated(law, low, high, (False, False))
            )
            weights.append(weight)
            parts.append(_piece(term, inside, grid))
    for atom in law.atoms:
        weights.append(law._logpmf(atom))
        parts.append(Point(value_and_slope(term, atom)[0]))
    return Piecewise(weights, parts, f"(X ~ {naming.operand(law)}; {text_of(term, variable)})")


def _tabled(term: Term, law: Law) -> Law:
    atoms, missing = law._list_atoms(750.0 if law._var() < 1e6 else 50.0)
    if missing > -ATOM_DEPTH:
        raise too_hard("This discrete law has too many values to map one by one.")
    values = value_and_slope(term, atoms)[0]
    return Listed(*merged(values, law._logpmf(atoms)), -np.inf)._resting_on(law)


def _grid(law: Law) -> Floats:
    low, high = law._bounds()
    levels = _LEVELS if law.method == "closed form" else _LEVELS[_LEVELS > -20]
    quantiles = tail_quantiles(law, levels)
    first, middle, third = law.ppf([0.25, 0.5, 0.75])
    points = np.concatenate([quantiles, spread(low, high, middle, third - first or 1.0), spread(low, high)])
    return np.unique(points[(points > low) & (points < high) & (abs(points) < 1e100)])


def _within_turns(term: Term, law: Law) -> tuple[Law, Floats]:
    """The law and a grid. A sine turns for ever, so under one the law loses the tails that cannot count."""
    angles = [
        each.children[0] for each in subterms(term) if isinstance(each, Apply) and each.name in ("sin", "cos")
    ]
    if not angles:
        return law, _grid(law)
    for depth in _DEPTHS:
        bounds, far = law._bounds(), (law.ilogcdf(-depth), law.ilogsf(-depth))
        low, high = np.where(np.isfinite(bounds), bounds, far)
        even = np.linspace(low, high, _ANGLES)[1:-1]
        if all(
            abs(np.diff(value_and_slope(each, even)[0])).max() * _ANGLES < _WIDEST_ANGLE for each in angles
        ):
            kept = law if np.isfinite(bounds).all() else Truncated(law, low, high, (True, True))
            return kept, np.union1d(_grid(kept), even)
    raise too_hard(f"The angle of this sine or cosine ranges over more than {_WIDEST_ANGLE:g} radians.")


def _cuts(term: Term, law: Law, grid: Floats) -> Floats:
    """The ends, the turning points, the corners and the poles, in order."""
    switches = [lambda x: _clear_slope(term, x)]
    for each in subterms(term):
        if isinstance(each, Product):
            switches += [_difference(base, 0.0) for base, exponent in each.factors.items() if exponent < 0]
        elif isinstance(each, Apply) and each.name in ("abs", "min", "max", *RELATIONS):
            options = (*each.arguments, 0.0) if each.name == "abs" else each.arguments
            switches += [_difference(a, b) for place, a in enumerate(options) for b in options[:place]]
    corners = np.concatenate([np.empty(0), *(sign_changes(switch, grid) for switch in switches[1:])])
    turns = sign_changes(switches[0], np.union1d(grid, np.outer(corners, [1 - 1e-9, 1 + 1e-9])))
    turns = turns[~np.isclose(turns[:, None], corners, rtol=100 * SAME, atol=TINY).any(axis=1)]
    points = np.concatenate([corners, turns, law.atoms, law._bounds()])
    return np.unique(np.where(abs(points) < TINY, 0.0, points))


def _clear_slope(term: Term, x: Floats) -> Floats:
    """The slope, or NaN where it is so small beside the value that its sign is rounding."""
    value, slope = value_and_slope(term, x)
    far = abs(x) > 1e7
    return np.where(
        (far & (abs(slope * x) < 100 * SAME * abs(value))) | np.isinf(value) | (far & (slope == 0)),
        np.nan,
        slope,
    )


def _difference(first: Value, second: Value) -> Callable[[Floats], Floats]:
    return lambda x: value_and_slope(first, x)[0] - value_and_slope(second, x)[0]


def _piece(term: Term, law: Law, grid: Floats) -> Law:
    low, high = law._bounds()
    inside = np.union1d(grid[(grid > low) & (grid < high)], spread(low, high, count=9))
    steps = [each for each in subterms(term) if isinstance(each, Apply) and each.name in RELATIONS]
    # With its comparisons settled, the function is continuous up to the ends of the piece.
    term = substitute(term, {each: np.median(value_and_slope(each, inside)[0]) for each in steps})
    values, slopes = value_and_slope(term, inside)
    if not np.any(abs(slopes) > 0):
        return Point(np.median(values))
    return _OnBranch(law, Branch(term, inside, low, high))
