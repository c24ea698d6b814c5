"""Closed forms for sums, products and extremes of independent laws, written on the standard variables.

A rule is sound and may be incomplete: `None` passes the job on to the numerical laws.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.laws import (
    BetaPower,
    Binomial,
    Categorical,
    GammaPower,
    GammaRatioPower,
    Laplace,
    LogNormal,
    Mixture,
    NegativeBinomial,
    NoncentralT,
    Normal,
    Poisson,
    StudentT,
    Uniform,
)
from exactbayes.laws.forms import LogOfForm
from exactbayes.laws.law import Law
from exactbayes.laws.mapped import Affine
from exactbayes.laws.maps import Log
from exactbayes.laws.transforms import as_power_form
from exactbayes.numerics.logs import ROUNDING, Numbers, all_of


class Found(NamedTuple):
    """A law, and the rule that gave it."""

    law: Law
    reason: str


def same(first: Numbers, second: Numbers) -> bool:
    """Equal, but for the rounding of a few operations."""
    return all_of(abs(first - second) <= ROUNDING * abs(first))


def unwrapped(law: Law) -> tuple[Law, Numbers, Numbers]:
    """The base, scale and shift of a law."""
    return (
        (law.base, law.scale, law.shift) if isinstance(law, Affine) else (law, np.float64(1), np.float64(0))
    )


def is_gamma(law: Law) -> bool:
    return isinstance(law, GammaPower) and all_of(law.exponent == 1)


def beta_shapes(law: Law) -> tuple[Numbers, Numbers] | None:
    form = as_power_form(law)
    if isinstance(form, BetaPower) and all_of(form.scale == 1):
        if all_of(form.exponent == 1):
            return form.a, form.b
        if all_of((form.b == 1) & (form.exponent > 0)):
            return form.a / form.exponent, form.b
    return None


def sum_rule(first: Law, second: Law) -> Found | None:
    (x, a, shift), (y, b, other_shift) = unwrapped(first), unwrapped(second)
    if same(a, b) and (found := _plain_sum(x, y)):
        return Found(found.law.affine(a, shift + other_shift), found.reason)
    if found := _signed_sum(x, a, y, b) or _signed_sum(y, b, x, a):
        return Found(found.law.affine(1.0, shift + other_shift), found.reason)
    return None


def _plain_sum(x: Law, y: Law) -> Found | None:
    match x, y:
        case Normal(), Normal():
            return Found(
                Normal(x.loc + y.loc, np.hypot(x.scale, y.scale)), "Means and variances of normals add"
            )
        case GammaPower(), GammaPower() if is_gamma(x) and is_gamma(y) and same(x.scale, y.scale):
            return Found(GammaPower(x.a + y.a, x.scale + 0 * y.scale), "Shapes of gammas with one scale add")
        case StudentT(), StudentT() if all_of((x.df == 1) & (y.df == 1)):
            return Found(
                StudentT(x.df * y.df, x.loc + y.loc, x.scale + y.scale), "Cauchy locations and scales add"
            )
        case Poisson(), Poisson():
            return Found(Poisson(x.rate + y.rate), "Poisson rates add")
        case Binomial(), Binomial() if same(x.p, y.p) and same(x.q, y.q):
            return Found(Binomial(x.n + y.n, x.p + 0 * y.p, x.q), "Trials with one chance of success add")
        case NegativeBinomial(), NegativeBinomial() if same(x.p, y.p) and same(x.q, y.q):
            total = NegativeBinomial(x.successes + y.successes, x.p + 0 * y.p, x.q, x.start + y.start)
            return Found(total, "Waiting times for successes add")
    return None


def _signed_sum(x: Law, a: Numbers, y: Law, b: Numbers) -> Found | None:
    """A rule for `a*x + b*y`."""
    match x, y:
        case GammaPower(), GammaPower() if (
            is_exponential(x) and is_exponential(y) and all_of((a > 0) & (b < 0))
        ):
            up, down = a * x.scale, -b * y.scale
            if same(up, down):
                return Found(Laplace(0 * down, up), "A difference of like exponentials is Laplace")
            sides = [GammaPower(1.0, up), GammaPower(1.0, down).affine(-1.0)]
            return Found(
                Mixture([np.log(up), np.log(down)], sides),
                "What one exponential outlasts another by is exponential",
            )
        case LogOfForm(), LogOfForm():
            found = product_rule(x.form.power(a), y.form.power(b))
            if found and not isinstance(found.law, Mixture):
                return Found(found.law.map(Log()), f"Logs add to the log of a product. {found.reason}")
    return None


def is_exponential(law: GammaPower) -> bool:
    return all_of((law.a == 1) & (law.exponent == 1))


def product_rule(first: Law, second: Law) -> Found | None:
    (x, a, shift), (y, b, other_shift) = unwrapped(first), unwrapped(second)
    if not all_of((shift == 0) & (other_shift == 0)):
        return None
    x, y = as_power_form(x) or x, as_power_form(y) or y
    found = _ordered_product(x, y) or _ordered_product(y, x)
    return found and Found(found.law.affine(a * b, shift + other_shift), found.reason)


def _ordered_product(x: Law, y: Law) -> Found | None:
    match x, y:
        case GammaPower(), GammaPower() if same(x.exponent, -y.exponent):
            ratio = GammaRatioPower(x.a, y.a, x.scale * y.scale, x.exponent + 0 * y.exponent)
            return Found(ratio, "Like powers of two gammas make a power of their ratio")
        case Normal(), GammaPower() if all_of(y.exponent == -0.5):
            return _studentised(x, y)
        case Normal(), GammaPower() if all_of((x.loc == 0) & (y.a == 1) & (y.exponent == 0.5)):
            spread = x.scale * y.scale * y.a / np.sqrt(2)
            return Found(Laplace(x.loc, spread), "A normal with an exponential variance is Laplace")
        case LogNormal(), LogNormal():
            product = LogNormal(x.base.loc + y.base.loc, np.hypot(x.base.scale, y.base.scale))
            return Found(product, "The logs of log-normals add")
        case BetaPower(), GammaPower() if same(x.exponent, y.exponent) and same(x.a + x.b, y.a):
            return Found(
                GammaPower(x.a, x.scale * y.scale, y.exponent), "A beta share of a gamma total is gamma"
            )
        case BetaPower(), BetaPower() if same(x.exponent, y.exponent) and same(x.a + x.b, y.a):
            share = BetaPower(x.a, x.b + y.b, x.scale * y.scale, y.exponent)
            return Found(share, "A beta share of a beta share is beta")
        case BetaPower(), BetaPower() if all_of(
            (x.b == 1) & (y.b == 1) & (x.exponent > 0) & (y.exponent < 0)
        ):
            up, down, join = -y.exponent / y.a, x.exponent / x.a, x.scale * y.scale
            sides = [BetaPower(1 / down, 1.0, join), BetaPower(1 / up, 1.0, join, -1.0)]
            return Found(
                Mixture([np.log(down), np.log(up)], sides), "Powers of uniforms give a power law on each side"
            )
    return None


def _studentised(normal: Normal, root: GammaPower) -> Found:
    spread = normal.scale * root.scale / np.sqrt(root.a)
    if all_of(normal.loc == 0):
        return Found(
            StudentT(2 * root.a, normal.loc, spread), "A normal over a root chi-square is Student's t"
        )
    shifted = NoncentralT(2 * root.a, normal.loc / normal.scale).affine(spread)
    return Found(shifted, "A shifted normal over a root chi-square is a noncentral t")


def is_symmetric(law: Law) -> bool:
    """Whether the law is continuous, and known to be that of its own negative."""
    if isinstance(law, Uniform):
        return all_of(law.low == -law.high)
    return isinstance(law, Normal | StudentT | Laplace) and all_of(law.loc == 0)


def magnitude_rule(law: Law) -> Found | None:
    """A closed form for the absolute value of a law that takes both signs."""
    if not is_symmetric(law):
        return None
    match law:
        case Normal():
            return Found(
                GammaPower(0.5 + law.loc, np.sqrt(2) * law.scale, 0.5), "|N(0, 1)| is sqrt(2*Ga(1/2))"
            )
        case StudentT():
            half = GammaRatioPower(0.5 + law.loc, law.df / 2, law.scale * np.sqrt(law.df), 0.5)
            return Found(half, "The size of a t is the root of a ratio of gammas")
        case Laplace():
            return Found(GammaPower(1 + law.loc, law.scale), "The size of a Laplace variable is exponential")
        case Uniform():
            return Found(Uniform(0 * law.low, law.high), "The size of a centred uniform is uniform")
    return None


def with_random_sign(size: Law) -> Law:
    """The symmetric law whose absolute value is `size`."""
    match size:
        case GammaRatioPower() if all_of((size.a == 0.5) & (size.exponent == 0.5)):
            return StudentT(2 * size.b, 0.0, size.scale / np.sqrt(2 * size.b))
        case GammaPower() if all_of((size.a == 0.5) & (size.exponent == 0.5)):
            return Normal(0.0, size.scale / np.sqrt(2))
        case GammaPower() if is_exponential(size):
            return Laplace(0.0, size.scale)
    return Mixture([0.0, 0.0], [size.affine(-1.0), size])


def copies_rule(name: str, law: Law, count: Numbers) -> Found | None:
    """A closed form for the sum, min, max, var or range of copies of a law."""
    base, scale, shift = unwrapped(law)
    if name in ("min", "max") and not all_of(scale > 0):
        if not all_of(scale < 0):
            return None
        name = "min" if name == "max" else "max"
    rule = {"sum": _summed, "var": _variance, "range": _range}.get(name)
    found = rule(base, count) if rule else _order_statistic(base, count, highest=name == "max")
    factor, offset = {
        "sum": (scale, count * shift),
        "var": (scale**2, 0.0),
        "range": (abs(scale), 0.0),
    }.get(name, (scale, shift))
    return found and Found(found.law.affine(factor, offset if np.any(offset) else 0.0), found.reason)


def _summed(law: Law, count: Numbers) -> Found | None:
    if isinstance(law, Categorical) and all_of(law.support()[1] <= 1):
        law = Binomial(1.0, law.pmf(1), law.pmf(0))
    if not (found := _plain_sum(law, law)):
        return None
    match law:
        case Normal():
            total: Law = Normal(count * law.loc, np.sqrt(count) * law.scale)
        case GammaPower():
            total = GammaPower(count * law.a, law.scale)
        case StudentT():
            total = StudentT(law.df, count * law.loc, count * law.scale)
        case Poisson():
            total = Poisson(count * law.rate)
        case Binomial():
            total = Binomial(count * law.n, law.p, law.q)
        case NegativeBinomial():
            total = NegativeBinomial(count * law.successes, law.p, law.q, count * law.start)
    return Found(total, found.reason)


def _variance(law: Law, count: Numbers) -> Found | None:
    if not isinstance(law, Normal):
        return None
    variance = GammaPower((count - 1) / 2, 2 * law.scale**2 / (count - 1) + 0 * law.loc)
    return Found(
        variance, "The squared deviations of n normals add up to a chi-square on n - 1 degrees of freedom"
    )


def _range(law: Law, count: Numbers) -> Found | None:
    if not isinstance(law, Uniform):
        return None
    return Found(BetaPower(count - 1, 2.0, law.high - law.low), "The range of n uniforms is Beta(n - 1, 2)")


def _order_statistic(law: Law, count: Numbers, *, highest: bool) -> Found | None:
    reason = "The chances that each copy stays within a bound multiply"
    match law:
        case Uniform():
            share = BetaPower(count, 1.0) if highest else BetaPower(1.0, count)
            return Found(share.affine(law.high - law.low, law.low), reason)
        case BetaPower() if all_of((law.b == 1) & ((law.exponent > 0) == highest)):
            return Found(BetaPower(count * law.a, law.b, law.scale, law.exponent), reason)
        case BetaPower() if all_of((law.a == 1) & ((law.exponent < 0) == highest)):
            return Found(BetaPower(law.a, count * law.b, law.scale, law.exponent), reason)
        case GammaPower() if all_of((law.a == 1) & ((law.exponent < 0) == highest)):
            return Found(GammaPower(law.a, law.scale / count**law.exponent, law.exponent), reason)
        case GammaRatioPower() if all_of((law.b if highest else law.a) == 1):
            a, b = (count * law.a, law.b) if highest else (law.a, count * law.b)
            return Found(GammaRatioPower(a, b, law.scale, law.exponent), reason)
        case Binomial() if all_of(law.n == 1):
            log_all = count * law._logpmf(np.float64(not highest))
            chances = np.exp(log_all), -np.expm1(log_all)
            return Found(Binomial(law.n, *chances[:: -1 if highest else 1]), reason)
    return None


def extreme_rule(name: str, x: Law, y: Law) -> Found | None:
    """A closed form for the pointwise min or max of two laws."""
    highest = name == "max"
    match as_power_form(x) or x, as_power_form(y) or y:
        case GammaPower() as u, GammaPower() as v if same(u.exponent, v.exponent):
            if all_of((u.a == 1) & (v.a == 1) & ((u.exponent < 0) == highest)):
                log_rate = np.logaddexp(-np.log(u.scale) / u.exponent, -np.log(v.scale) / v.exponent)
                first = GammaPower(u.a * v.a, np.exp(-u.exponent * log_rate), u.exponent)
                return Found(first, "The rates of competing exponentials add")
        case BetaPower() as s, BetaPower() as t if same(s.scale, t.scale) and same(s.exponent, t.exponent):
            if all_of((s.b == 1) & (t.b == 1) & ((s.exponent > 0) == highest)):
                return Found(BetaPower(s.a + t.a, s.b, s.scale, s.exponent), "Powers of one bound multiply")
    return None
