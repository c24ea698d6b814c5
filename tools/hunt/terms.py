"""The text of a family's arguments, and the links by which a parameter enters one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tools.hunt.families import Family, Function

Rng = np.random.Generator
_Option = TypeVar("_Option")


def pick(rng: Rng, options: Sequence[_Option]) -> _Option:
    return options[int(rng.integers(len(options)))]


def rounded(value: Any, digits: int = 3) -> float:
    return float(f"{float(value):.{digits - 1}e}")


def rounded_to(value: Any, unit: Any) -> float:
    """The value with no digits far below the unit."""
    return round(float(value), 2 - int(np.floor(np.log10(float(unit)))))


def decades(rng: Rng, low: float, high: float) -> float:
    """A short number whose logarithm is uniform."""
    return rounded(10 ** rng.uniform(low, high))


def nudged(rng: Rng, values: Any) -> Any:
    """Moved by up to three units in the last place. Zeros and infinities stay."""
    return values * (1 + rng.integers(-3, 4, np.shape(values)) * np.finfo(float).eps / 2)


def written(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


@dataclass(frozen=True)
class Term:
    """base^power, kept apart so that the square of sqrt(theta) is written theta."""

    base: str
    power: float = 1

    @classmethod
    def of(cls, value: float) -> "Term":
        return cls(f"({written(value)})" if value < 0 else written(value))

    @property
    def squared(self) -> "Term":
        return Term(self.base, 2 * self.power)

    @property
    def reciprocal(self) -> "Term":
        return Term(self.base, -self.power)

    def __str__(self) -> str:
        if self.power < 0:
            return f"(1/{self.reciprocal})"
        return {1: "{}", 0.5: "sqrt({})"}.get(self.power, f"({{}}^{self.power:g})").format(self.base)


def spelt(rng: Rng, family: Family, terms: list[Term]) -> str:
    return pick(rng, family.spellings).format(*terms)


@dataclass(frozen=True)
class Link:
    """An argument as a monotone function of a parameter, which is real, positive, unit or whole."""

    domain: str
    base: str
    forward: Function
    inverse: Function
    power: float = 1

    def term(self, name: str) -> Term:
        return Term(self.base.format(name), self.power)

    @property
    def is_plain(self) -> bool:
        return self.base == "{}" and self.power == 1


def _identity(domain: str) -> Link:
    return Link(domain, "{}", lambda t: t, lambda a: a)


def _multiple(domain: str, factor: float) -> Link:
    return Link(domain, f"({written(factor)}*{{}})", lambda t: factor * t, lambda a: a / factor)


def random_link(rng: Rng, slot: str) -> Link:
    if slot == "whole":
        return _identity("whole")
    if slot == "location":
        return pick(rng, [_identity("real")] * 4 + [_multiple("real", pick(rng, [-1, 2, 0.25, -8]))])
    if slot == "probability":
        links = [_identity("unit")] * 5 + [
            Link("real", "logistic({})", lambda t: 1 / (1 + np.exp(-t)), lambda p: np.log(p / (1 - p))),
            Link("positive", "({0}/(1 + {0}))", lambda t: t / (1 + t), lambda p: p / (1 - p)),
            Link("unit", "{}", np.square, np.sqrt, 2),
        ]
    else:
        links = [_identity("positive")] * 4 + [
            _multiple("positive", pick(rng, [2, 0.125, 1000])),
            Link("positive", "{}", np.reciprocal, np.reciprocal, -1),
            Link("real", "exp({})", np.exp, np.log),
        ]
    if slot == "scale":
        links += [
            Link("positive", "{}", np.reciprocal, np.reciprocal, -1),
            Link("positive", "{}", np.sqrt, np.square, 0.5),
            Link("positive", "{}", lambda t: 1 / np.sqrt(t), lambda s: 1 / (s * s), -0.5),
        ]
    return pick(rng, links)
