"""Random expressions in a normal form: sums of products of draws, in which a shared draw stays one thing.

A `Value` is a `Term` or a constant, and a constant is a NumPy number or an array, which makes a batch.
`arithmetic` builds the terms and keeps them normal. Their bounds, by interval arithmetic, are a quick proof that a
term is positive, or lies between 0 and 1.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from exactbayes.laws.law import Law
from exactbayes.laws.maps import MAPS
from exactbayes.notation import NUMPY, RELATIONS
from exactbayes.numerics.logs import Numbers, quiet
from exactbayes.numerics.spans import Span, magnitude, power, times

Value: TypeAlias = Any

_SERIALS = itertools.count()
_EVERYTHING = (-np.inf, np.inf)
_COUNTED_BY_FIRST = ("Binomial", "BetaBinomial", "Hypergeometric")


def next_serial() -> int:
    """A number above that of every draw so far."""
    return next(_SERIALS)


class Term:
    """Terms are equal when they are the same function of the same draws."""

    _fields: tuple[str, ...]
    """The attributes that hold its constructor's arguments."""

    def __init__(self, key: Hashable, values: Sequence[Value]) -> None:
        self.key = key
        self.children = tuple(value for value in values if isinstance(value, Term))
        self.depth: int = 1 + max([child.depth for child in self.children], default=0)
        self._hash = hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Term) and self.key == other.key)

    @cached_property
    def sources(self) -> frozenset[int]:
        """The serial numbers of the draws in it. Terms that have none in common are independent."""
        return frozenset().union(*(child.sources for child in self.children))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """An interval that holds all of its values, and perhaps more."""
        return _enclose(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # Hashes of text differ between processes, so an unpickled term is built afresh.
        return type(self), self._arguments()

    def _arguments(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._fields)


class Source(Term):
    """A term with randomness of its own. It keeps its serial number when its inputs are substituted."""

    fresh: frozenset[int] = frozenset()

    def __init__(self, serial: int | None, values: Sequence[Value]) -> None:
        self.serial = next_serial() if serial is None else serial
        super().__init__(self.serial, values)

    @cached_property
    def sources(self) -> frozenset[int]:
        return frozenset((self.serial,)).union(*(child.sources for child in self.children)) - self.fresh


class Variable(Source):
    """One draw from a known law, independent of every other variable."""

    _fields = ("law", "serial")

    def __init__(self, law: Law, serial: int | None = None) -> None:
        self.law = law
        super().__init__(serial, ())


class Compound(Source):
    """A draw from a family with a random argument. A list among its arguments is spread out."""

    _fields = ("family", "arguments", "serial")

    def __init__(self, family: str, arguments: Sequence[Value], serial: int | None = None) -> None:
        self.family, self.arguments = family, tuple(arguments)
        super().__init__(serial, arguments)


class Repeated(Source):
    """A statistic of `count` copies of the operand, in which the `fresh` draws are made anew for each.

    A quantile has a `level`.
    """

    _fields = ("name", "operand", "count", "fresh", "level", "serial")

    def __init__(
        self,
        name: str,
        operand: Term,
        count: Value,
        fresh: frozenset[int],
        level: float | None = None,
        serial: int | None = None,
    ) -> None:
        self.name, self.operand, self.count, self.fresh, self.level = name, operand, count, fresh, level
        super().__init__(serial, (operand, count))


class Restricted(Source):
    """A draw of the operand, whose `fresh` draws are made again until it lies between two ends."""

    _fields = ("operand", "low", "high", "fresh", "serial")

    def __init__(
        self, operand: Term, low: Value, high: Value, fresh: frozenset[int], serial: int | None = None
    ) -> None:
        self.operand, self.low, self.high, self.fresh = operand, low, high, fresh
        super().__init__(serial, (operand, low, high))


class Sum(Term):
    """A constant plus multiples of terms, none of which is a sum."""

    _fields = ("constant", "parts")

    def __init__(self, constant: Numbers, parts: Mapping[Term, Numbers]) -> None:
        self.constant, self.parts = constant, parts
        weighted = frozenset([(part, _key(weight)) for part, weight in parts.items()])
        super().__init__(("+", _key(constant), weighted), tuple(parts))


class Product(Term):
    """Powers of terms, multiplied. A base with a fractional exponent is never negative."""

    _fields = ("factors",)

    def __init__(self, factors: Mapping[Term, float]) -> None:
        self.factors = factors
        super().__init__(("*", frozenset(factors.items())), tuple(factors))


class Apply(Term):
    """A function of values: those of the notation, `^` with a batch of exponents, or `choose`.

    `choose` takes a categorical draw and then the options that it picks from. A comparison takes a term and a
    constant.
    """

    _fields = ("name", "arguments")

    def __init__(self, name: str, arguments: Sequence[Value]) -> None:
        self.name, self.arguments = name, tuple(arguments)
        super().__init__((name, *map(_key, arguments)), arguments)


def _key(value: Value) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return value if isinstance(value, Term) else float(value)


def sources_of(value: Value) -> frozenset[int]:
    return value.sources if isinstance(value, Term) else frozenset()


def subterms(term: Term, stop: frozenset[Term] = frozenset()) -> Iterator[Term]:
    """Each distinct term in this one, parents first, without looking inside those in `stop`."""
    seen, waiting = {term}, [term]
    while waiting:
        yield (current := waiting.pop())
        if current not in stop:
            unseen = [child for child in dict.fromkeys(reversed(current.children)) if child not in seen]
            seen.update(unseen)
            waiting += unseen


def independent_groups(draws: Sequence[frozenset[int]]) -> list[list[int]]:
    """The places of these sets of draws, grouped so that no two groups share a draw."""
    groups: list[tuple[frozenset[int], list[int]]] = []
    seen: set[int] = set()
    for place, sources in enumerate(draws):
        members = [place]
        if not seen.isdisjoint(sources):
            for other in [group for group in groups if group[0] & sources]:
                groups.remove(other)
                sources, members = sources | other[0], other[1] + members
        seen |= sources
        groups.append((sources, members))
    return [members for _, members in groups]


def bounds_of(value: Value) -> Span:
    if isinstance(value, Term):
        return value.bounds
    return (value.min(), value.max()) if isinstance(value, np.ndarray) else (value, value)


def is_nonnegative(value: Value) -> bool:
    return bool(bounds_of(value)[0] >= 0)


@quiet
def _enclose(term: Term) -> Span:
    match term:
        case Variable():
            low, high = term.law._bounds()
            return np.float64(bounds_of(low)[0]), np.float64(bounds_of(high)[1])
        case Sum():
            pieces = [times(bounds_of(weight), part.bounds) for part, weight in term.parts.items()]
            low, high = bounds_of(term.constant)
            return low + sum(piece[0] for piece in pieces), high + sum(piece[1] for piece in pieces)
        case Product():
            found = (1.0, 1.0)
            for base, exponent in term.factors.items():
                found = times(found, power(base.bounds, exponent))
            return found
        case Apply():
            return _function(term.name, [bounds_of(argument) for argument in term.arguments])
        case Repeated(name="sum"):
            return times(term.operand.bounds, bounds_of(term.count))
        case Repeated(name="var" | "range"):
            return 0.0, np.inf
        case Repeated():
            return term.operand.bounds
        case Restricted():
            low, high = term.operand.bounds
            return max(low, bounds_of(term.low)[0]), min(high, bounds_of(term.high)[1])
    assert isinstance(term, Compound)
    return _family(term)


def _function(name: str, arguments: list[Span]) -> Span:
    lows, highs = zip(*arguments, strict=True)
    match name:
        case "abs":
            return magnitude(arguments[0])
        case "min":
            return min(lows), min(highs)
        case "max":
            return max(lows), max(highs)
        case "choose":
            return min(lows[1:]), max(highs[1:])
        case "^":
            return 0.0, (1.0 if highs[0] <= 1 and lows[1] >= 0 else np.inf)
        case "sin" | "cos":
            return -1.0, 1.0
        case _ if name in RELATIONS:
            return 0.0, 1.0
    low, high = NUMPY[name](np.clip(arguments[0], *MAPS[name].domain))
    return low, high


def _family(term: Compound) -> Span:
    match term.family:
        case "Beta":
            return 0.0, 1.0
        case "Categorical":
            return 0.0, len(term.arguments) - 1.0
        case "Ordinal":
            return 1.0, float(len(term.arguments))
        case "StudentT":
            return _EVERYTHING
        case "DiscreteUniform":
            return bounds_of(term.arguments[0])[0], bounds_of(term.arguments[1])[1]
    return 0.0, (bounds_of(term.arguments[0])[1] if term.family in _COUNTED_BY_FIRST else np.inf)
