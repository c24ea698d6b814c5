"""Literal evaluation: each family call asks NumPy for fresh numbers, and no algebra is done."""

from collections.abc import Callable, Mapping
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws.algebra import tags
from exactbayes.laws.algebra.checks import check_count, check_selection, meaningless, refuse_form
from exactbayes.laws.algebra.formulas import formula_law
from exactbayes.laws.batch import as_leading
from exactbayes.laws.law import Law
from exactbayes.notation import (
    NUMPY,
    Binary,
    Call,
    Copies,
    Draw,
    Index,
    Items,
    Name,
    Negate,
    Node,
    evaluate,
    has_draw,
    is_pointwise,
    names,
    requirements,
    walk,
)
from exactbayes.notation.families import LIST_ARGUMENTS
from exactbayes.numerics.logs import quiet

MAX_DRAWS = 500_000_000
_CHUNK = 2_000_000
_MOST_TRIES = 10_000_000
_WITH_POLES = ("/", "^", "log", "logit", "probit")

_GENERATORS: dict[str, Callable[..., Any]] = {
    "Normal": lambda rng, size, mean, sd: rng.normal(mean, sd, size),
    "HalfNormal": lambda rng, size, sd: np.abs(rng.normal(0, sd, size)),
    "HalfCauchy": lambda rng, size, scale: scale * np.abs(rng.standard_cauchy(size)),
    "LogNormal": lambda rng, size, mean, sd: rng.lognormal(mean, sd, size),
    "Gamma": lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
    "InverseGamma": lambda rng, size, shape, scale: scale / rng.standard_gamma(shape, size),
    "Weibull": lambda rng, size, shape, scale: scale * rng.weibull(shape, size),
    "Pareto": lambda rng, size, shape, scale: scale * (1 + rng.pareto(shape, size)),
    "ChiSq": lambda rng, size, df: rng.chisquare(df, size),
    "StudentT": lambda rng, size, df, loc, scale: loc + scale * rng.standard_t(df, size),
    "F": lambda rng, size, m, n: rng.f(m, n, size),
    "Cauchy": lambda rng, size, loc, scale: loc + scale * rng.standard_cauchy(size),
    "Laplace": lambda rng, size, loc, scale: rng.laplace(loc, scale, size),
    "Logistic": lambda rng, size, loc, scale: rng.logistic(loc, scale, size),
    "Uniform": lambda rng, size, a, b: rng.uniform(a, b, size),
    "Beta": lambda rng, size, a, b: rng.beta(a, b, size),
    "Bernoulli": lambda rng, size, p: rng.random(size) < p,
    "Binomial": lambda rng, size, n, p: rng.binomial(_whole(n), p, size),
    "Poisson": lambda rng, size, rate: rng.poisson(rate, size),
    "Geometric": lambda rng, size, p, start: rng.geometric(p, size) - 1 + start,
    "NegativeBinomial": lambda rng, size, successes, p: rng.negative_binomial(successes, p, size),
    "BetaBinomial": lambda rng, size, n, a, b: rng.binomial(_whole(n), rng.beta(a, b, size)),
    "DiscreteUniform": lambda rng, size, a, b: rng.integers(_whole(a), _whole(b), size, endpoint=True),
    "Hypergeometric": lambda rng, size, total, marked, drawn: rng.hypergeometric(
        _whole(marked), _whole(total - marked), _whole(drawn), size
    ),
    "Ordinal": lambda rng, size, eta, cuts: 1 + np.sum(rng.logistic(eta, 1, size)[..., None] > cuts, axis=-1),
    "Point": lambda rng, size, value: np.broadcast_to(value, size),
    "Categorical": lambda rng, size, p: _category(p, size, rng),
    "Multinomial": lambda rng, size, n, p: rng.multinomial(_whole(n), p, size),
    "Dirichlet": lambda rng, size, weights: _proportions(weights, size, rng),
}
_COMBINE: dict[str, tuple[np.ufunc, float]] = {
    "sum": (np.add, 0.0),
    "mean": (np.add, 0.0),
    "min": (np.minimum, np.inf),
    "max": (np.maximum, -np.inf),
}


@quiet
def draw(
    node: Node, values: Mapping[str, Any], size: int | tuple[int, ...], rng: np.random.Generator
) -> Floats:
    """An array of `size` values of the expression, with fresh numbers for each family call.

    `values` holds numbers, arrays that broadcast to `size`, and laws, each of which is drawn once. A
    Dirichlet or multinomial draw adds a last axis.
    """
    shape = tuple(size) if isinstance(size, tuple | list) else (int(size),)
    used = {*names(node), *(str(each) for each in walk(node) if isinstance(each, Index))}
    drawn = {
        name: value.rvs(shape, rng) if isinstance(value, Law) else value
        for name, value in values.items()
        if name in used
    }
    laws = {name: value for name, value in values.items() if isinstance(value, Law)}
    return _Sampler(drawn, rng, laws).sample(node, shape)


class _Sampler:
    def __init__(self, values: Mapping[str, Any], rng: np.random.Generator, laws: Mapping[str, Law]) -> None:
        self.values, self.rng, self.laws = values, rng, laws
        self.drawn = 0
        self.tagged: dict[Node, Any] = {}

    def sample(self, node: Node, shape: tuple[int, ...]) -> Floats:
        found = np.asarray(self._value(node, shape), dtype=float)
        return (
            found if found.ndim > len(shape) or found.shape == shape else np.broadcast_to(found, shape).copy()
        )

    def _value(self, node: Node, shape: tuple[int, ...]) -> Any:
        if not (isinstance(node, Binary | Negate) or (isinstance(node, Call) and is_pointwise(node))):
            return self._unchecked(node, shape)
        name = node.op if isinstance(node, Binary) else node.name if isinstance(node, Call) else "negate"
        # The branch that is not taken need have no value.
        inputs = [(self._unchecked if name == "if" else self._value)(child, shape) for child in node.children]
        found = reduce(NUMPY[name], inputs) if name in ("min", "max") else NUMPY[name](*inputs)
        # Overflow is left as infinity, but a pole is refused.
        pole = np.isinf(found) & np.isin(inputs[name == "/"], (0, 1)) if name in _WITH_POLES else False
        if np.any(np.isnan(found) | pole):
            raise meaningless(node)
        return found

    def _unchecked(self, node: Node, shape: tuple[int, ...]) -> Any:
        return evaluate(node, self.values, other=lambda inner: self._random(inner, shape))

    def _random(self, node: Node, shape: tuple[int, ...]) -> Any:
        match node:
            case Draw(family="Mixture"):
                return self._mixture(node, shape)
            case Draw():
                return self._family(node, shape)
            case Copies():
                return self._copies(node, shape)
            case Call(name=tags.SAME | tags.SHARED):
                if node not in self.tagged:
                    self.tagged[node] = self._value(node.arguments[0], shape)
                return self.tagged[node]
            case Call(name=tags.ELEMENT):
                return self._value(node.arguments[0], shape)[..., int(self._value(node.arguments[1], shape))]
            case Call(name="truncate" | "selected"):
                return self._by_rejection(node, shape)
            case Call(name="density" | "mass"):
                return formula_law(node, self.values).rvs(shape, self.rng)
        raise refuse_form(node)

    def _spend(self, node: Node, count: int) -> None:
        self._afford(node, count)
        self.drawn += count

    def _afford(self, node: Node, count: float) -> None:
        if self.drawn + count > MAX_DRAWS:
            raise node.refuse(
                f"This needs more random numbers than the limit of {MAX_DRAWS:,}. Ask for fewer."
            )

    def _family(self, node: Draw, shape: tuple[int, ...]) -> Floats:
        self._spend(node, prod(shape))
        arguments = [self._value(argument, shape) for argument in node.arguments]
        self._check(node, arguments)
        try:
            return np.asarray(_GENERATORS[node.family](self.rng, shape, *arguments), dtype=float)
        except ValueError as problem:
            raise node.refuse(f"Numbers cannot be drawn with these arguments: {problem}.") from None

    def _check(self, node: Draw, arguments: list[Any]) -> None:
        by_node = {id(argument): value for argument, value in zip(node.arguments, arguments, strict=False)}
        for key, argument, domain in requirements(node):
            if (value := by_node.get(id(argument))) is None:
                continue
            # A drawn scale or shape may round to the end of its range, which is no fault of the text.
            if not np.all(
                domain.contains(value) | (np.ndim(value) > 0) & np.isin(value, (domain.low, domain.high))
            ):
                raise argument.refuse(
                    f"In {node.family}, {key} must be {domain.description}, but here it is not."
                )

    def _mixture(self, node: Draw, shape: tuple[int, ...]) -> Floats:
        weights, laws = node.arguments
        assert isinstance(laws, Items)
        chances = self._value(weights, shape)
        if np.shape(chances)[-1:] != (len(laws.items),):
            raise node.refuse("A Mixture needs as many weights as laws.")
        parts = np.stack([self.sample(part, shape) for part in laws.items])
        return np.asarray(np.take_along_axis(parts, _category(chances, shape, self.rng)[None], axis=0)[0])

    def _copies(self, node: Copies, shape: tuple[int, ...]) -> Floats:
        counts = check_count(node, self._value(node.count, shape))
        most = int(np.max(counts, initial=0))
        calls = max(1, sum(isinstance(each, Draw) for each in walk(node.operand)))
        self._afford(node, float(most) * calls * prod(shape))
        if node.name not in _COMBINE:
            return self._spread(node, counts, shape)
        combine, neutral = _COMBINE[node.name]
        total = np.full(shape, neutral)
        step = max(1, _CHUNK // max(1, prod(shape)))
        for start in range(0, most, step):
            numbers = as_leading(np.arange(start, min(start + step, most), dtype=float), len(shape))
            block = self._block(node.operand, len(numbers), shape)
            total = combine(total, combine.reduce(block, axis=0, where=numbers < counts, initial=neutral))
        return np.asarray(total / counts if node.name == "mean" else total)

    def _block(self, operand: Node, copies: int, shape: tuple[int, ...]) -> Floats:
        common = {each: self._value(each, shape) for each in tags.shared_in(operand)}
        outside, self.tagged = self.tagged, common
        block = self.sample(operand, (copies, *shape))
        self.tagged = outside
        return block

    def _spread(self, node: Copies, counts: Any, shape: tuple[int, ...]) -> Floats:
        """The variance, the range or a quantile of the copies, for which all of them are held at once."""
        numbers = as_leading(np.arange(np.max(counts)), len(shape))
        block = np.where(numbers < counts, self._block(node.operand, len(numbers), shape), np.nan)
        if node.level is not None:
            return np.asarray(np.nanquantile(block, node.level, axis=0))
        if node.name == "var":
            return np.asarray(np.nanvar(block, axis=0, ddof=1))
        return np.asarray(np.nanmax(block, axis=0) - np.nanmin(block, axis=0))

    def _keeps(self, node: Call, shape: tuple[int, ...]) -> Callable[[Floats, Any], Any]:
        """Which of some fresh values, for some places of the array of draws, a truncation or a selection keeps."""

        def spread(nodes: Any) -> Floats:
            return np.array([np.broadcast_to(self._value(each, shape), shape) for each in nodes])

        if node.name == "truncate":
            low, high = spread(node.arguments[1:])
            return lambda fresh, places: (low[places] <= fresh) & (fresh <= high[places])
        cuts, weights = (spread(each.children) for each in node.arguments[1:])
        check_selection(node, cuts, weights)
        chances = weights / weights.max(axis=0)
        return lambda fresh, places: (
            self.rng.random(fresh.shape)
            < np.take_along_axis(chances[:, places], (fresh > cuts[:, places][:, None]).sum(axis=0), axis=0)
        )

    def _by_rejection(self, node: Call, shape: tuple[int, ...]) -> Floats:
        """Draw again, where the value was not kept, in ever larger rounds."""
        operand, keeps = node.arguments[0], self._keeps(node, shape)
        law = self.laws.get(operand.id) if isinstance(operand, Name) else None
        if not (law or has_draw(operand) or isinstance(operand, Call)):
            raise operand.refuse(
                "Write the family call inside truncate(...): a name is one draw already made."
            )
        kept, tries = np.full(shape, np.nan), 1
        while left := int(np.count_nonzero(missing := np.isnan(kept))):
            if tries > _MOST_TRIES:
                raise node.refuse(
                    "Too few draws fall in this range to keep by rejection. Use eb.law(...).rvs(size)."
                )
            size = (max(1, min(tries, _CHUNK // left)), left)
            sampler = _Sampler(self._at(operand, shape, missing), self.rng, self.laws)
            fresh = law._picked(shape, missing).rvs(size, self.rng) if law else sampler.sample(operand, size)
            inside = keeps(fresh, missing)
            kept[missing] = np.where(
                inside.any(axis=0), fresh[inside.argmax(axis=0), np.arange(left)], np.nan
            )
            tries += size[0]
            self._spend(node, prod(size))
        return kept

    def _at(self, node: Node, shape: tuple[int, ...], chosen: Any) -> dict[str, Any]:
        """The values that the node uses, at some places of the array of draws."""
        lists = set(used_as_lists(node))
        return {
            name: np.broadcast_to(value, shape + np.shape(value)[-1:] * (name in lists))[chosen]
            if np.ndim(value)
            else value
            for name, value in self.values.items()
            if name in names(node) or "[" in name
        }


def used_as_lists(node: Node) -> list[str]:
    """The names whose values are lists, with their elements along the last axis."""
    found = [each.name for each in walk(node) if isinstance(each, Index)]
    for each in walk(node):
        if isinstance(each, Draw) and each.family in LIST_ARGUMENTS:
            listed = each.arguments[each.family in ("Multinomial", "Ordinal")]
            found += [listed.id] if isinstance(listed, Name) else []
    return found


def _whole(value: Any) -> Any:
    return np.asarray(value).astype(np.int64)


def _category(chances: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    return np.sum(rng.random((*shape, 1)) >= np.cumsum(chances, axis=-1)[..., :-1], axis=-1)


def _proportions(weights: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    if weights.ndim == 1:
        return rng.dirichlet(weights, shape)
    parts = rng.standard_gamma(weights, (*shape, weights.shape[-1]))
    return np.asarray(parts / parts.sum(axis=-1, keepdims=True))
