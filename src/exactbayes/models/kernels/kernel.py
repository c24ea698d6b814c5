"""A log density of one parameter, up to a constant: a coefficient for each feature, on an interval."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exactbayes import laws
from exactbayes.laws import Law
from exactbayes.models.kernels.features import (
    LINEAR,
    LOG,
    LOG_SQUARE,
    SQUARE,
    Feature,
    feature,
    in_exp,
    shift_features,
)
from exactbayes.models.symbolic import weigh
from exactbayes.numerics.logs import where
from exactbayes.numerics.special import NEAR_UNDERFLOW


@dataclass(slots=True)
class Kernel:
    """Coefficients and ends may be arrays: a batch of kernels.

    A feature's coefficient is its entry in `terms`, less 1 if it is in `less_one`. That keeps the digits of a
    small shape a in t^(a - 1).
    """

    terms: dict[Feature, Any] = field(default_factory=dict)
    low: Any = -np.inf
    high: Any = np.inf
    less_one: frozenset[Feature] = frozenset()

    def __mul__(self, likelihood: "Kernel") -> "Kernel":
        terms = dict(self.terms)
        for each, coefficient in likelihood.terms.items():
            terms[each] = terms[each] + coefficient if each in terms else coefficient
        return Kernel(terms, *self.ends_within(likelihood.low, likelihood.high), self.less_one)

    def ends_within(self, low: Any, high: Any) -> tuple[Any, Any]:
        return where(low > self.low, low, self.low), where(high < self.high, high, self.high)

    def within(self, low: Any, high: Any) -> "Kernel":
        return Kernel(self.terms, *self.ends_within(low, high), self.less_one)

    def of_exp(self) -> "Kernel":
        """The kernel of exp(t), from the features that have one."""
        terms = {new: self.terms[old] for old, new in in_exp(self.terms).items()}
        return Kernel({LOG: 0, **terms}, np.exp(self.low), np.exp(self.high), frozenset({LOG}))

    @property
    def is_representable(self) -> bool:
        """Whether one prior's coefficients kept their digits: a scale of 1e-200, squared, does not."""
        powers = [
            each
            for each in self.terms
            if each.kind == "power" and (each != LINEAR or SQUARE not in self.terms)
        ]
        sizes = [abs(self.terms[each]) for each in powers] + [
            abs(each.slope) for each in self.terms if each.slope
        ]
        return all(np.isfinite(value) for value in self.terms.values()) and all(
            size > NEAR_UNDERFLOW for size in sizes
        )

    def coefficient(self, of: Feature) -> Any:
        return self.terms.get(of, 0.0) - (of in self.less_one)

    def plus_one(self, of: Feature) -> Any:
        return self.terms.get(of, 0) + int(of not in self.less_one)

    def log_ratio(self, t: Any, anchor: Any) -> Any:
        """The log of the kernel at t over that at the anchor, which is inside the interval."""
        t = np.asarray(t, dtype=float)[()]
        with np.errstate(all="ignore"):
            total = sum(weigh(self.coefficient(each), each.change(t, anchor)) for each in self.terms)
        return where((t >= self.low) & (t <= self.high) & (total == total), total, -np.inf)


def kernel_of(law: Law) -> Kernel | None:
    """The kernel of one law, if it is made of features."""
    if isinstance(law, laws.Truncated):
        base = kernel_of(law.base)
        return base and base.within(*law.support())
    if isinstance(law, laws.GammaPower):
        power = 1 / float(law.exponent)
        terms = {LOG: law.a * power, feature("power", power): -(law.scale**-power)}
        return Kernel(terms, 0.0, np.inf, frozenset({LOG}))
    if isinstance(law, laws.BetaPower):
        power = 1 / float(law.exponent)
        shift = {feature("log_shift", power, -(law.scale**-power)): law.b} if law.b != 1 else {}
        return Kernel({LOG: law.a * power, **shift}, *law.support(), frozenset({LOG, *shift}))
    if isinstance(law, laws.GammaRatioPower):
        power = 1 / float(law.exponent)
        terms = {each: -(law.a + law.b) * v for each, v in shift_features(power, law.scale**-power).items()}
        return Kernel(
            {**terms, LOG: law.a * power if power > 0 else -law.b * power}, 0.0, np.inf, frozenset({LOG})
        )
    if isinstance(law, laws.Normal):
        return Kernel({LINEAR: law.loc / law.scale**2, SQUARE: -0.5 / law.scale**2})
    if isinstance(law, laws.LogNormal):
        terms = {LOG: law.base.loc / law.base.scale**2, LOG_SQUARE: -0.5 / law.base.scale**2}
        return Kernel(terms, 0.0, np.inf, frozenset({LOG}))
    if isinstance(law, laws.PowerLaw):
        return Kernel({LOG: law.exponent}, *law.support())
    if isinstance(law, laws.ExponentialTilt):
        return Kernel({LINEAR: law.slope}, *law.support())
    return Kernel({}, *law.support()) if isinstance(law, laws.Uniform) else None
