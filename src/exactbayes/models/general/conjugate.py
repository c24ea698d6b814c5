"""Gamma, beta and Dirichlet kernels in one parameter, or in each of a group, whatever their coefficients depend on."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from exactbayes import laws
from exactbayes.arrays import Floats
from exactbayes.laws import Law
from exactbayes.models.general.collapse import Collapse, Given, improper
from exactbayes.models.general.problem import Unknown, one_group
from exactbayes.models.general.terms import Term, sum_by_group
from exactbayes.models.graph import split
from exactbayes.models.kernels import Feature, features_of
from exactbayes.models.kernels.features import LOG
from exactbayes.models.symbolic import ONE, Expr, Values, constant, evaluate
from exactbayes.notation import Binary, Name, Node, Number
from exactbayes.numerics.special import log_beta, log_gamma_ratio

_LOG_COMPLEMENT = Feature("log_shift", 1.0, -1.0)
_HEAVY = 100.0
_ROUNDING = 1e-9
_CELLS_IF_SHARED = 256
_Key = tuple[str, Feature] | None


@lru_cache(maxsize=1024)
def _coefficients(log: Expr, symbols: tuple[Expr, ...]) -> dict[_Key, Expr] | None:
    """What multiplies each feature of each symbol in the expression. The key None is for the rest."""
    parts = split(log, [symbol.name for symbol in symbols])
    if parts is None or parts.squares:
        return None
    found: dict[_Key, Expr] = {}
    for function, numbers in parts.linear.items():
        if (shares := _shares(function)) is None:
            return None
        coefficient = sp.Add(*(constant(number) * each for each, number in numbers.items()))
        for key, share in shares.items():
            found[key] = found.get(key, 0) + constant(share) * coefficient
    return found


def _shares(function: Expr) -> dict[_Key, float] | None:
    if function is ONE:
        return {None: 1.0}
    symbol, *others = function.free_symbols
    if others or (features := features_of(function, symbol)) is None:
        return None
    rest = function - sp.Add(*(share * each.of(symbol) for each, share in features.items()))
    offset = float(evaluate(rest, {symbol.name: np.float64(0.5)}))
    return {(symbol.name, each): share for each, share in features.items()} | {
        None: offset * (abs(offset) > 1e-14)
    }


@dataclass(frozen=True, eq=False)
class Kernel:
    """The coefficients of an unknown's features, in its prior and in the other terms, for each of its groups."""

    unknown: Unknown
    prior: dict[_Key, Expr]
    others: tuple[tuple[Term, dict[_Key, Expr]], ...]

    @staticmethod
    def of(unknown: Unknown, terms: Sequence[Term]) -> "Kernel | None":
        others = [term for term in terms if term.owner != unknown.name]
        prior, *rest = (_coefficients(term.log, unknown.symbols) for term in (unknown.prior, *others))
        known = [each for each in rest if each is not None]
        if prior is None or len(known) < len(rest):
            return None
        return Kernel(unknown, prior, tuple(zip(others, known, strict=True)))

    @cached_property
    def features(self) -> frozenset[Feature]:
        return frozenset(key[1] for each in (self.prior, *(c for _, c in self.others)) for key in each if key)

    @cached_property
    def moves(self) -> bool:
        """Whether the other terms' coefficients depend on any parameter."""
        return any(term.parameters - self.unknown.names for term, _ in self.others)

    @cached_property
    def _constant(self) -> dict[_Key, Any]:
        return {}

    def in_prior(self, key: _Key, values: Values, plus: int = 0) -> Any:
        """`plus` is added in symbols, which keeps the digits of a small a in t^(a - 1)."""
        return np.atleast_1d(
            evaluate(self.prior.get(key, sp.S.Zero) + plus, self.unknown.prior.rows.beside(values))
        )

    def in_others(self, key: _Key, values: Values) -> Any:
        if not self.moves and key not in self._constant:
            self._constant[key] = self._summed(key, values)
        return self._summed(key, values) if self.moves else self._constant[key]

    def _summed(self, key: _Key, values: Values) -> Any:
        total: Any = np.zeros(self.unknown.size)
        for term, coefficients in self.others:
            if coefficients.get(key, 0) != 0:
                by_row = evaluate(coefficients[key], term.rows.beside(values)) * term.rows.weights
                codes = term.rows.codes.get(self.unknown.name, np.zeros(len(term.rows), np.intp))
                total = total + sum_by_group(by_row, codes, self.unknown.size)
        return total


class _Conjugate(Collapse):
    def __init__(self, kernel: Kernel, terms: Sequence[Term]) -> None:
        self.kernel, self.unknown, self.unknowns = kernel, kernel.unknown, (kernel.unknown,)
        self.terms = frozenset(terms)
        self._distinct: Any = None
        self.is_proper = self.unknown.variable.is_proper

    def _rest(self, values: Values) -> Any:
        """A proper prior's constant is left to the ratios of gamma functions, in which nothing large cancels."""
        rest = self.kernel.in_others(None, values)
        return (rest if self.is_proper else rest + self.kernel.in_prior(None, values)).sum(axis=-1)

    def _require_positive(self, values: Values, *parameters: Any) -> None:
        """At a far point of a search a zero may be underflow, and is left for the integral to judge."""
        least = -_ROUNDING if any(map(np.ndim, values.values())) else 0.0
        if not self.is_proper and any(np.any(each <= least) for each in parameters):
            raise improper([self.unknown.name], "the data do not outweigh its improper prior")

    def _sum_over_groups(
        self, update: Callable[..., Any], prior: Sequence[Any], counts: Sequence[Any]
    ) -> Any:
        """Groups with the same prior and the same counts are worked out once."""
        if self.unknown.prior.rows.columns or any(each.ndim > 1 for each in counts) or self.unknown.size == 1:
            return update(*prior, *counts).sum(axis=-1)
        if self._distinct is None:
            self._distinct = np.unique(counts[0] + 1j * counts[1], return_counts=True)
        pairs, repeats = self._distinct
        return (update(*prior, pairs.real, pairs.imag) * repeats).sum(axis=-1)

    @property
    def cells(self) -> int:
        is_shared = not self.unknown.prior.rows.columns and not self.kernel.moves
        return min(super().cells, _CELLS_IF_SHARED) if is_shared else super().cells

    def law(self, values: Values) -> Law:
        """The posterior at each point, with the groups along the last axis."""
        raise NotImplementedError

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        return Given({name: self._of_group(self.places[name][1]).law(values)[..., 0] for name in elements})

    def _of_group(self, group: int) -> "_Conjugate":
        if self.unknown.levels is None:
            return self
        unknown, terms = one_group(self.unknown, [term for term, _ in self.kernel.others], group)
        others = tuple(zip(terms, (each for _, each in self.kernel.others), strict=True))
        part = copy(self)
        part.kernel = Kernel(unknown, self.kernel.prior, others)
        return part

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return {self.unknown.name: self.law(values).rvs((size, self.unknown.size), rng)}


class GammaCollapse(_Conjugate):
    """t^(shape × power - 1) exp(-rate × t^power). A normal block adds its own `shape` and `rate` to the data's."""

    def __init__(self, kernel: Kernel, terms: Sequence[Term], power: float) -> None:
        super().__init__(kernel, terms)
        self.power = power

    def _parts(self, values: Values, shape: Any, rate: Any) -> tuple[list[Any], list[Any]]:
        log, power = ((self.unknown.symbol.name, each) for each in (LOG, Feature("power", self.power)))
        prior = [self.kernel.in_prior(log, values, 1) / self.power, -self.kernel.in_prior(power, values)]
        counts = [
            self.kernel.in_others(log, values) / self.power + shape,
            rate - self.kernel.in_others(power, values),
        ]
        self._require_positive(values, prior[0] + counts[0], prior[1] + counts[1])
        return prior, counts

    def log_marginal(self, values: Values, shape: Any = 0.0, rate: Any = 0.0) -> Any:
        def update(a: Any, b: Any, more_a: Any, more_b: Any) -> Any:
            if self.is_proper:
                return log_gamma_ratio(a, more_a) - a * np.log1p(more_b / b) - more_a * np.log(b + more_b)
            return special.gammaln(a + more_a) - (a + more_a) * np.log(b + more_b) - np.log(abs(self.power))

        return self._rest(values) + self._sum_over_groups(update, *self._parts(values, shape, rate))

    def law(self, values: Values, shape: Any = 0.0, rate: Any = 0.0) -> Law:
        (a, b), (more_a, more_b) = self._parts(values, shape, rate)
        return laws.GammaPower(a + more_a, (b + more_b) ** (-1 / self.power), 1 / self.power)

    def describe(self) -> str:
        return (
            "a gamma kernel" if self.power == 1 else f"a gamma kernel in {self.unknown.name}^{self.power:g}"
        )


class BetaCollapse(_Conjugate):
    """t^(a - 1) (1 - t)^(b - 1)."""

    def _parts(self, values: Values) -> tuple[list[Any], list[Any]]:
        keys = [(self.unknown.symbol.name, each) for each in (LOG, _LOG_COMPLEMENT)]
        prior = [self.kernel.in_prior(key, values, 1) for key in keys]
        counts = [self.kernel.in_others(key, values) for key in keys]
        self._require_positive(values, prior[0] + counts[0], prior[1] + counts[1])
        return prior, counts

    def log_marginal(self, values: Values) -> Any:
        def update(a: Any, b: Any, more_a: Any, more_b: Any) -> Any:
            if self.is_proper:
                return _log_beta_ratio([a, b], [more_a, more_b])
            return log_beta(a + more_a, b + more_b)

        return self._rest(values) + self._sum_over_groups(update, *self._parts(values))

    def law(self, values: Values) -> Law:
        (a, b), (more_a, more_b) = self._parts(values)
        return laws.BetaPower(a + more_a, b + more_b)

    def describe(self) -> str:
        return "a beta kernel"


def _log_beta_ratio(weights: Sequence[Any], counts: Sequence[Any]) -> Any:
    """log B(weights + counts) - log B(weights), in the form whose parts are small beside the larger of the two."""
    ratios = sum(log_gamma_ratio(weight, count) for weight, count in zip(weights, counts, strict=True))
    ratios = ratios - log_gamma_ratio(sum(weights), sum(counts))
    if not np.any(is_heavy := sum(counts) > _HEAVY * sum(weights)):
        return ratios
    updated = [weight + count for weight, count in zip(weights, counts, strict=True)]
    return np.where(is_heavy, _log_beta_of(updated) - _log_beta_of(weights), ratios)


def _log_beta_of(weights: Sequence[Any]) -> Any:
    return sum(map(log_beta, accumulate(weights), weights[1:]))


class DirichletCollapse(_Conjugate):
    """The product of share^(weight - 1) over shares that add up to 1."""

    def _parts(self, values: Values) -> tuple[list[Any], list[Any]]:
        keys = [(symbol.name, LOG) for symbol in self.unknown.symbols]
        return [self.kernel.in_prior(k, values, 1) for k in keys], [
            self.kernel.in_others(k, values) for k in keys
        ]

    def weights(self, values: Values) -> Floats:
        """The posterior's weights, along the last axis."""
        return np.concatenate(np.broadcast_arrays(*map(np.add, *self._parts(values))), axis=-1)

    def log_marginal(self, values: Values) -> Any:
        return self._rest(values) + _log_beta_ratio(*self._parts(values))[..., 0]

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        """The total of the wanted shares, and then each one's part of what is left of it, are independent betas."""
        weights, wanted = self.weights(values), [self.places[name][1] for name in elements]
        own, others = weights[..., wanted], np.delete(weights, wanted, axis=-1)
        given, factors = Given(), list[Node]()
        if others.shape[-1]:
            given.bindings[total := f"total of {self.unknown.name}"] = laws.BetaPower(
                own.sum(-1), others.sum(-1)
            )
            factors.append(Name(total))
        for k, name in enumerate(elements[:-1]):
            given.bindings[part := f"part {name}"] = laws.BetaPower(own[..., k], own[..., k + 1 :].sum(-1))
            given.definitions[name] = product([*factors, Name(part)])
            factors.append(Binary("-", Number(1.0), Name(part)))
        given.definitions[elements[-1]] = product(factors)
        return given

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        weights = np.broadcast_to(self.weights(values), (size, len(self.unknown.symbols)))
        return {self.unknown.name: laws.Dirichlet(weights).rvs(size, rng)}

    def describe(self) -> str:
        return "a Dirichlet kernel"


def product(factors: Sequence[Node]) -> Node:
    return reduce(lambda left, right: Binary("*", left, right), factors) if factors else Number(1.0)


def conjugate(unknown: Unknown, terms: Sequence[Term], power: float | None = None) -> Collapse | None:
    """The collapse of the unknown, given its prior's terms and all others that it is in. `power` asks for a gamma."""
    if (kernel := Kernel.of(unknown, terms)) is None:
        return None
    others = kernel.features - {LOG}
    if len(unknown.symbols) > 1:
        return None if others else DirichletCollapse(kernel, terms)
    if (unknown.low, unknown.high) == (0, 1) and others <= {_LOG_COMPLEMENT} and power is None:
        return BetaCollapse(kernel, terms)
    others |= set() if power is None else {Feature("power", power)}
    if (unknown.low, unknown.high) == (0, np.inf) and len(others) == 1 and min(others).kind == "power":
        return GammaCollapse(kernel, terms, min(others).power)
    return None
