"""The functions of one parameter out of which the known kernels are made."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import sympy as sp

from exactbayes.models.symbolic import ONE, Expr, constant, number_of, polynomial
from exactbayes.models.symbolic.symbols import Softplus
from exactbayes.numerics.logs import where

# Powers and slopes such as 1/(1/3) must match whatever their last digit.
_DIGITS = 14
# Past this shift c in log(1 + exp(p t + c)), the slope exp(c) is too extreme to compute with.
_LARGEST_SHIFT = 100
_Factor = TypeVar("_Factor")


class Feature(NamedTuple):
    """With p for `power` and s for `slope`, a function of t by `kind`.

    "log": log t. "log_square": (log t)². "power": t^p. "log_shift": log(1 + s t^p).
    "exp": exp(p t). "exp_shift": log(1 + s exp(p t)).
    """

    kind: str
    power: float = 1.0
    slope: float = 0.0

    @property
    def is_exponential(self) -> bool:
        return self.kind in _IN_EXP

    def change(self, t: Any, anchor: Any) -> Any:
        """Its value at t less that at the anchor, with no cancellation when they are close."""
        if self.kind == "power" and self.power in (1, 2):
            return (t - anchor) * (1.0 if self.power == 1 else t + anchor)
        is_exponential = self.kind in _IN_EXP
        step = t - anchor if is_exponential else _log_ratio(t, anchor, t - anchor)
        if self.kind in ("log", "log_square"):
            return step if self.kind == "log" else step * (step + 2 * np.log(anchor))
        start, end = (np.exp(self.power * x) if is_exponential else x**self.power for x in (anchor, t))
        rise = start * np.expm1(self.power * step)
        if self.kind in ("power", "exp"):
            return rise
        return _log_ratio(1 + self.slope * end, 1 + self.slope * start, self.slope * rise)

    def of(self, t: Expr) -> Expr:
        inner = sp.exp(constant(self.power) * t) if self.is_exponential else t ** constant(self.power)
        if self.kind in ("power", "exp"):
            return inner
        log = sp.log(1 + constant(self.slope) * inner if self.slope else t, evaluate=False)
        return log**2 if self.kind == "log_square" else log


def _log_ratio(end: Any, start: Any, rise: Any) -> Any:
    return where(abs(rise) < 0.5 * abs(start), np.log1p(rise / start), np.log(end / start))


def feature(kind: str, power: float = 1.0, slope: float = 0.0) -> Feature:
    return Feature(kind, _rounded(power), _rounded(slope))


def _rounded(value: float) -> float:
    return float(value) if value % 1 == 0 else float(f"{value:.{_DIGITS}e}")


LOG, LOG_SQUARE = Feature("log"), Feature("log_square")
LINEAR, SQUARE = Feature("power", 1.0), Feature("power", 2.0)
_IN_EXP = {"exp": "power", "exp_shift": "log_shift"}

Key: TypeAlias = tuple[str, Feature] | None
"""A parameter's name and a feature of it. None stands for what is free of the parameters."""


def in_exp(features: Iterable[Feature]) -> dict[Feature, Feature]:
    """Those features of t that are features of exp(t), and which."""
    return {
        each: LOG if each == LINEAR else each._replace(kind=_IN_EXP[each.kind])
        for each in features
        if each == LINEAR or each.is_exponential
    }


def shift_features(power: float, slope: float) -> dict[Feature, float]:
    """log(1 + slope t^power), with a positive power where there is a choice."""
    if power < 0 < slope:
        return {LOG: power, feature("log_shift", -power, 1 / slope): 1.0}
    return {feature("log_shift", power, slope): 1.0}


def by_feature(terms: Iterable[tuple[Expr, _Factor, float]]) -> dict[Key, dict[_Factor, float]] | None:
    """Σ function × factor × number, as the number for each factor of each feature of each parameter.

    None unless every function is a sum of features of one parameter each.
    """
    found: dict[Key, dict[_Factor, float]] = {}
    for function, factor, number in terms:
        for monomial, coefficient in polynomial(function).items():
            if (shares := _shares(monomial)) is None:
                return None
            for key, share in shares.items():
                numbers = found.setdefault(key, {})
                numbers[factor] = numbers.get(factor, 0.0) + number * share * float(coefficient)
    return found


def features_of(expression: Expr, t: Expr) -> dict[Feature, float] | None:
    """An expression in t alone as a sum of features, apart from a constant; None if it is not one."""
    found = by_feature([(expression, ONE, 1.0)]) if expression.free_symbols <= {t} else None
    return None if found is None else {key[1]: numbers[ONE] for key, numbers in found.items() if key}


@lru_cache(maxsize=1024)
def _shares(monomial: Expr) -> dict[Key, float] | None:
    if not monomial.free_symbols:
        return {None: number_of(monomial)}
    t, *others = monomial.free_symbols
    if others or (found := _classify(monomial, t)) is None:
        return None
    shares: dict[Key, float] = {(t.name, each): share for each, share in found[0].items()}
    return shares | {None: found[1]} if found[1] else shares


def _classify(monomial: Expr, t: Expr) -> tuple[dict[Feature, float], float] | None:
    """The monomial as a sum of features, and a constant."""
    if (power := _power_of(monomial, t)) is not None:
        return {feature("power", power): 1.0}, 0.0
    if (rate := _rate_of(monomial, t)) is not None:
        return {feature("exp", rate): 1.0}, 0.0
    if isinstance(monomial, Softplus):
        return _softplus(monomial.args[0], t)
    log, exponent = monomial.as_base_exp()
    if not isinstance(log, sp.log):
        return None
    if log.args[0] == t:
        return ({LOG if exponent == 1 else LOG_SQUARE: 1.0}, 0.0) if exponent in (1, 2) else None
    inside = log.args[0].args[0] if isinstance(log.args[0], sp.Abs) else log.args[0]
    terms = dict(polynomial(inside))
    if exponent != 1 or ONE not in terms or len(terms) != 2:
        return None
    first = terms.pop(ONE)
    ((moving, second),) = terms.items()
    if (power := _power_of(moving, t)) is not None:
        shares = shift_features(power, float(second / first))
        return shares, math.log(abs(second if LOG in shares else first))
    if (rate := _rate_of(moving, t)) is not None:
        return {feature("exp_shift", rate, float(second / first)): 1.0}, math.log(abs(first))
    return None


def _power_of(monomial: Expr, t: Expr) -> float | None:
    base, exponent = monomial.as_base_exp()
    return number_of(exponent) if base == t and exponent.is_number else None


def _rate_of(monomial: Expr, t: Expr) -> float | None:
    terms = polynomial(monomial.args[0]) if isinstance(monomial, sp.exp) else {}
    return float(terms[t]) if terms.keys() == {t} else None


def _softplus(argument: Expr, t: Expr) -> tuple[dict[Feature, float], float] | None:
    terms = polynomial(argument)
    if (
        t not in terms
        or not terms.keys() <= {t, ONE}
        or abs(shift := float(terms.get(ONE, 0))) > _LARGEST_SHIFT
    ):
        return None
    rate = float(terms[t])
    if rate > 0:
        return {feature("exp_shift", rate, math.exp(shift)): 1.0}, 0.0
    return {LINEAR: rate, feature("exp_shift", -rate, math.exp(-shift)): 1.0}, shift
