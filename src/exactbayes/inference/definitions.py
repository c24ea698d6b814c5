"""Names that a model defines, such as `VE = 1 - theta/(1 - theta)`, turned into the parameters behind them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference.events import AnyEvent, CompoundEvent, Event, linear_terms
from exactbayes.laws import Region
from exactbayes.notation import Binary, Name, Node, evaluate, free_names, substitute
from exactbayes.numerics.roots import find_root, spread

# A solution this near, relatively, to a whole number is that number.
_ROUNDING = 1e-12
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Definitions:
    """Each defined name as an expression of the parameters, and the values that each parameter may take."""

    expressions: Mapping[str, Node]
    ranges: Mapping[str, Region]

    @property
    def solvable(self) -> list[str]:
        """The defined names that are functions of these parameters alone, and so can be given true values."""
        return [name for name in self.expressions if set() < self.used_by(name) <= self.ranges.keys()]

    def used_by(self, name: str) -> set[str]:
        return set(free_names(self.expressions[name]))

    def unknowns(self, given: Collection[str]) -> dict[str, str]:
        """The parameter that each defined name among `given` settles, in the order in which to solve for them."""
        left, known, settles = [name for name in given if name in self.expressions], set(given), {}
        while left:
            left.remove(name := min(left, key=lambda each: len(self.used_by(each) - known)))
            if len(free := sorted(self.used_by(name) - known)) != 1:
                used = " and ".join(free or sorted(self.used_by(name)))
                way_out = "Give all but one of them too" if free else "Leave one of them out"
                raise Error(f"at= gives {name}, which is a function of {used}. {way_out}.")
            settles[name] = free[0]
            known.add(free[0])
        return settles

    def solved(self, truths: Mapping[str, Any], must_exist: bool = True) -> dict[str, Any]:
        """True values, with those of defined names replaced by those of the parameters that give them.

        Unless they `must_exist`, those that are outside the support are NaN.
        """
        found = {name: value for name, value in truths.items() if name not in self.expressions}
        for name, parameter in self.unknowns(truths).items():
            others = sorted(self.used_by(name) - {parameter})
            level, *columns = np.broadcast_arrays(truths[name], *(found[other] for other in others))
            known = dict(zip(others, map(np.ravel, columns), strict=True))
            roots = self.inverse(self.expressions[name], parameter, level.ravel(), known)
            if np.isnan(roots).any():
                raise Error(f"{name} is not monotone in {parameter}, so at= must give {parameter} itself.")
            outside = ~self.ranges[parameter].contains(roots) | np.isinf(roots)
            if must_exist and outside.any():
                raise Error(
                    f"The true value {name} = {level.ravel()[outside][0]:g} is outside the support: the likelihood "
                    f"needs {self.ranges[parameter].describe(parameter)}."
                )
            found[parameter] = np.where(outside, np.nan, roots).reshape(level.shape)
        return found

    def restated(self, event: AnyEvent) -> AnyEvent:
        """The event with the definitions written in. A monotone function of one parameter becomes that parameter."""
        if isinstance(event, CompoundEvent):
            return replace(event, parts=tuple(map(self.restated, event.parts)))
        written = Event(substitute(event.expression, self.expressions), event.region)
        if isinstance(written.expression, Name) or len(used := list(free_names(written.expression))) != 1:
            return written
        if (name := used[0]) not in self.ranges:
            return written
        pieces = []
        for low, high, left, right in event.region.intervals:
            start, end = self.inverse(written.expression, name, np.array([low, high]), {}).tolist()
            if np.isnan(start):
                return written
            pieces.append((start, end, left, right) if start <= end else (end, start, right, left))
        return Event(Name(name), Region(pieces))

    @np.errstate(all="ignore")
    def inverse(self, expression: Node, name: str, levels: Floats, known: Mapping[str, Floats]) -> Floats:
        """Where it takes each level: NaN unless it is monotone, and infinite on the side of a level out of reach."""
        low, high = self.ranges.get(name, Region.everything()).bounds
        terms = linear_terms(expression, (name,)) if known else {}
        if (slope := terms.pop(Name(name), 0)) and not any(
            term and name in free_names(term) for term in terms
        ):
            found = _rounded((levels - evaluate(expression, {**known, name: 0.0})) / float(slope))
            return np.where(found < low, -np.inf, np.where(found <= high, found, np.inf))
        if isinstance(expression, Binary) and (expression.op, expression.left) == ("/", Name(name)):
            is_linear = name not in free_names(expression.right)
            if is_linear and np.all(divisor := evaluate(expression.right, known)):
                found = _rounded(levels * divisor)
                return np.where(found < low, -np.inf, np.where(found <= high, found, np.inf))
        ends = [end for end in (low, high) if np.isfinite(end)]
        grid = np.union1d(spread(low, high), ends)

        def excess(x: Floats, level: Floats, *columns: Floats) -> Floats:
            values = dict(zip(known, columns, strict=True)) | {name: x}
            return np.asarray(evaluate(expression, values) - level)

        roots = []
        for start in range(0, max(len(levels), 1), _ROWS_AT_ONCE):
            level, *columns = (each[start : start + _ROWS_AT_ONCE] for each in (levels, *known.values()))
            heights = excess(grid, np.zeros((len(level), 1)), *(each[:, None] for each in columns))
            steps, noise = np.diff(heights), _ROUNDING * np.minimum(abs(heights[:, 1:]), abs(heights[:, :-1]))
            rises, falls = (steps > noise).any(axis=1), (steps < -noise).any(axis=1)
            direction = np.subtract(rises, falls, dtype=float)
            gaps = direction[:, None] * (heights - level[:, None])
            left = np.where(gaps <= 0, grid, -np.inf).max(axis=1)
            right = np.where(gaps >= 0, grid, np.inf).min(axis=1)
            is_bracketed = np.isfinite(left + right)
            root = find_root(excess, *np.where(is_bracketed, [left, right], 0.0), args=(level, *columns))
            root = np.where(is_bracketed, root, np.where(np.isinf(right), np.inf, -np.inf))
            root = np.where(np.isinf(level), direction * level, root)
            # Where the other values leave it flat, as a = 0 does a*b, a level is only out of reach.
            roots.append(np.where(direction == 0, np.where(rises | (not known), np.nan, np.inf), root))
        return _rounded(np.concatenate(roots))


def _rounded(found: Floats) -> Floats:
    return np.where(abs(found - np.rint(found)) < _ROUNDING * abs(found), np.rint(found), found)
