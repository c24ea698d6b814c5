"""Gamma, beta and Dirichlet kernels in one parameter, or in each of a group, whatever their coefficients depend on."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp

from exactbayes import laws
from exactbayes.arrays import Floats
from exactbayes.laws import Law
from exactbayes.models.general.collapse import Collapse, Given, improper
from exactbayes.models.general.problem import Unknown, one_group
from exactbayes.models.general.terms import Term, sum_by_group
from exactbayes.models.graph import split
from exactbayes.models.kernels import Feature, Kernel, by_feature, family_of
from exactbayes.models.kernels.families import Beta, Gamma
from exactbayes.models.kernels.features import LOG, Key
from exactbayes.models.symbolic import Expr, Values, constant, evaluate
from exactbayes.notation import Binary, Name, Node, Number
from exactbayes.records import record

_BETA = Beta(Feature("log_shift", 1.0, -1.0))
# At a far point of a search, a parameter that is this little below zero may be underflow.
_UNDERFLOW = 1e-9
_CELLS_IF_SHARED = 256


@lru_cache(maxsize=1024)
def _in_features(log: Expr, symbols: tuple[Expr, ...]) -> dict[Key, Expr] | None:
    """What multiplies each feature of each symbol in the expression."""
    parts = split(log, [symbol.name for symbol in symbols])
    if parts is None or parts.squares or (terms := by_feature(parts.terms())) is None:
        return None
    return {
        key: sp.Add(*(constant(number) * a * b for (a, b), number in numbers.items()))
        for key, numbers in terms.items()
    }


@record
class Coefficients:
    """The coefficients of an unknown's features, in its prior and in the other terms, for each of its groups."""

    unknown: Unknown
    prior: dict[Key, Expr]
    others: tuple[tuple[Term, dict[Key, Expr]], ...]

    @staticmethod
    def of(unknown: Unknown, terms: Sequence[Term]) -> "Coefficients | None":
        others = [term for term in terms if term.owner != unknown.name]
        prior, *rest = (_in_features(term.log, unknown.symbols) for term in (unknown.prior, *others))
        known = [each for each in rest if each is not None]
        if prior is None or len(known) < len(rest):
            return None
        return Coefficients(unknown, prior, tuple(zip(others, known, strict=True)))

    @cached_property
    def features(self) -> frozenset[Feature]:
        return frozenset(key[1] for each in (self.prior, *(c for _, c in self.others)) for key in each if key)

    @cached_property
    def moves(self) -> bool:
        """Whether the other terms' coefficients depend on any parameter."""
        return any(term.parameters - self.unknown.names for term, _ in self.others)

    @cached_property
    def _constant(self) -> dict[Key, Any]:
        return {}

    def in_prior(self, key: Key, values: Values, plus: int = 0) -> Any:
        """`plus` is added in symbols, which keeps the digits of a small a in t^(a - 1)."""
        return np.atleast_1d(
            evaluate(self.prior.get(key, sp.S.Zero) + plus, self.unknown.prior.rows.beside(values))
        )

    def in_others(self, key: Key, values: Values) -> Any:
        if not self.moves and key not in self._constant:
            self._constant[key] = self._summed(key, values)
        return self._summed(key, values) if self.moves else self._constant[key]

    def _summed(self, key: Key, values: Values) -> Any:
        total: Any = np.zeros(self.unknown.size)
        for term, coefficients in self.others:
            if coefficients.get(key, 0) != 0:
                by_row = evaluate(coefficients[key], term.rows.beside(values)) * term.rows.weights
                codes = term.rows.codes.get(self.unknown.name, np.zeros(len(term.rows), np.intp))
                total = total + sum_by_group(by_row, codes, self.unknown.size)
        return total


class _Conjugate(Collapse):
    """A kernel whose parameters are the prior's plus what the other terms add."""

    def __init__(self, coefficients: Coefficients, terms: Sequence[Term], family: Gamma | Beta) -> None:
        self.coefficients, self.family, self.terms = coefficients, family, frozenset(terms)
        self.unknown, self.unknowns = coefficients.unknown, (coefficients.unknown,)
        self._distinct: Any = None
        # A prior's integral is known to be 1 only over the whole of its range.
        is_whole = (self.unknown.low, self.unknown.high) == tuple(self.unknown.variable.span)
        self.is_proper = self.unknown.variable.is_proper and is_whole

    def _parameters(self, values: Values, extra: Sequence[Any] = ()) -> tuple[Sequence[Any], Sequence[Any]]:
        """The prior's, and what the other terms add to them. A normal block adds its own `extra`."""
        family, known = self.family, self.coefficients
        keys = {each: (self.unknown.symbol.name, each) for each in (LOG, family.feature)}
        less_one = frozenset(each for each in keys if each.kind != "power")
        in_prior = {each: known.in_prior(key, values, int(each in less_one)) for each, key in keys.items()}
        in_others = {each: known.in_others(key, values) for each, key in keys.items()}
        prior, added = (family.parameters(Kernel(each, less_one=less_one)) for each in (in_prior, in_others))
        added = (added[0] + extra[0], added[1] + extra[1]) if extra else added
        if not self.is_proper:
            least = -_UNDERFLOW if any(map(np.ndim, values.values())) else 0.0
            if any(np.any(each <= least) for each in map(np.add, prior, added)):
                raise improper([self.unknown.name], "the data do not outweigh its improper prior")
        return prior, added

    def log_marginal(self, values: Values, *extra: Any) -> Any:
        prior, added = self._parameters(values, extra)
        rest, repeats = self.coefficients.in_others(None, values), 1
        if self._is_shared and self.unknown.size > 1:
            self._distinct = self._distinct or np.unique(added[0] + 1j * added[1], return_counts=True)
            pairs, repeats = self._distinct
            added = pairs.real, pairs.imag
        if self.is_proper:
            logs = self.family.log_growth(prior, added)
        else:
            logs = self.family.log_integral(*map(np.add, prior, added))
            rest = rest + self.coefficients.in_prior(None, values)
        return rest.sum(axis=-1) + (logs * repeats).sum(axis=-1)

    @property
    def _is_shared(self) -> bool:
        """Whether the groups have one prior and fixed counts, so that equal ones are worked out once."""
        return not self.unknown.prior.rows.columns and not self.coefficients.moves

    @property
    def cells(self) -> int:
        return min(super().cells, _CELLS_IF_SHARED) if self._is_shared else super().cells

    def parameters(self, values: Values, *extra: Any) -> tuple[Any, ...]:
        """The posterior's at each point, with the groups along the last axis."""
        return tuple(map(np.add, *self._parameters(values, extra)))

    def law(self, values: Values, *extra: Any) -> Law:
        return self.family.law(*self.parameters(values, *extra))

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        return Given({name: self._of_group(self.places[name][1]).law(values)[..., 0] for name in elements})

    def _of_group(self, group: int) -> "_Conjugate":
        if self.unknown.levels is None:
            return self
        unknown, terms = one_group(self.unknown, [term for term, _ in self.coefficients.others], group)
        others = tuple(zip(terms, (each for _, each in self.coefficients.others), strict=True))
        part = copy(self)
        part.coefficients = Coefficients(unknown, self.coefficients.prior, others)
        return part

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return {self.unknown.name: self.law(values).rvs((size, self.unknown.size), rng)}

    def describe(self) -> str:
        return "a beta kernel"


class GammaCollapse(_Conjugate):
    """A gamma kernel in t^power."""

    @property
    def power(self) -> float:
        return self.family.feature.power

    def describe(self) -> str:
        return "a gamma kernel" + (f" in {self.unknown.name}^{self.power:g}" if self.power != 1 else "")


class DirichletCollapse(_Conjugate):
    """The product of share^(weight - 1) over shares that add up to 1: a beta kernel with more parameters."""

    def _parameters(self, values: Values, extra: Sequence[Any] = ()) -> tuple[list[Any], list[Any]]:
        keys, known = [(symbol.name, LOG) for symbol in self.unknown.symbols], self.coefficients
        return [known.in_prior(key, values, 1) for key in keys], [
            known.in_others(key, values) for key in keys
        ]

    def log_marginal(self, values: Values, *extra: Any) -> Any:
        rest = self.coefficients.in_others(None, values).sum(axis=-1)
        return rest + Beta.log_growth(*self._parameters(values))[..., 0]

    def weights(self, values: Values) -> Floats:
        """The posterior's weights, along the last axis."""
        return np.concatenate(np.broadcast_arrays(*map(np.add, *self._parameters(values))), axis=-1)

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
    if (coefficients := Coefficients.of(unknown, terms)) is None:
        return None
    features, span = coefficients.features | {LOG}, (unknown.low, unknown.high)
    if len(unknown.symbols) > 1:
        return DirichletCollapse(coefficients, terms, _BETA) if features == {LOG} else None
    if span == (0, 1) and power is None:
        is_beta = family_of(features | {_BETA.feature}) == _BETA
        return _Conjugate(coefficients, terms, _BETA) if is_beta else None
    family = family_of(features if power is None else features | {Feature("power", power)})
    if span == (0, np.inf) and isinstance(family, Gamma):
        return GammaCollapse(coefficients, terms, family)
    return None
