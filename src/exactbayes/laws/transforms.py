"""Monotone maps of a law, kept in closed form wherever the family allows."""

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws.beta import BetaPower, GammaRatioPower
from exactbayes.laws.counts import DiscreteUniform, NegativeBinomial
from exactbayes.laws.forms import LogOfForm, PowerForm
from exactbayes.laws.gamma import GammaPower
from exactbayes.laws.kernels import ExponentialTilt, PowerLaw
from exactbayes.laws.law import Law
from exactbayes.laws.location_scale import LocationScale, Logistic, Normal, Uniform
from exactbayes.laws.logarithm import Logarithm, LogOdds
from exactbayes.laws.mapped import Affine, Exponentiated, LogNormal, Mapped, Powered
from exactbayes.laws.maps import Exp, Expit, Linear, Log, Logit, Monotone, Power
from exactbayes.laws.mixture import Mixture
from exactbayes.laws.table import Point, Table
from exactbayes.laws.truncated import Truncated
from exactbayes.numerics.logs import Numbers, all_of, any_of, where


def affine(law: Law, scale: Numbers, shift: Numbers) -> Law:
    if isinstance(law, PowerForm) and _is(shift, 0) and all_of((scale > 0) & (scale < np.inf)):
        return _stretched(law, scale)
    if not all_of(np.isfinite(scale) & np.isfinite(shift)):
        raise Error("A law can be scaled and shifted only by finite numbers.")
    if all_of(scale == 0):
        return Point(shift + np.zeros(np.broadcast_shapes(law.shape, np.shape(scale))))
    if any_of(flat := scale == 0):
        weights = [where(flat, 0.0, -np.inf), where(flat, -np.inf, 0.0)]
        return Mixture(weights, [Point(shift), affine(law, where(flat, 1.0, scale), shift)])
    if all_of((scale == 1) & (shift == 0)) and (
        np.broadcast_shapes(law.shape, np.shape(scale), np.shape(shift)) == law.shape
    ):
        return law
    return (
        _closed_affine(law, scale, shift)
        or _elementwise(law, Linear(scale, shift))
        or Affine(law, scale, shift)
    )


def _closed_affine(law: Law, scale: Numbers, shift: Numbers) -> Law | None:
    unshifted, stretches = _is(shift, 0), all_of(scale > 0)
    match law:
        case LocationScale():
            return _stretched(law, abs(scale))._with(loc=shift + scale * law.loc)
        case Affine():
            return affine(law.base, scale * law.scale, shift + scale * law.shift)
        case Uniform():
            ends = shift + scale * law.low, shift + scale * law.high
            return Uniform(np.minimum(*ends), np.maximum(*ends))
        case BetaPower() if all_of((law.exponent == 1) & (scale < 0) & (shift == -scale * law.scale)):
            return BetaPower(law.b, law.a, shift + 0 * scale)
        case BetaPower() if all_of((law.exponent == -1) & (scale > 0) & (shift == -scale * law.scale)):
            return GammaRatioPower(law.b, law.a, scale * law.scale)
        case PowerForm():
            return Affine(_stretched(law, abs(scale)), np.sign(scale), shift)
        case LogNormal() if unshifted and stretches:
            return LogNormal(law.base.loc + np.log(scale), law.base.scale)
        case PowerLaw() if unshifted and stretches:
            return PowerLaw(law.exponent, scale * law.low, scale * law.high)
        case DiscreteUniform() if _is(scale, 1) and all_of(shift % 1 == 0):
            return DiscreteUniform(law.low + shift, law.high + shift)
        case NegativeBinomial() if _is(scale, 1) and all_of(shift % 1 == 0):
            return law._with(start=law.start + shift)
    return None


def _stretched(law: PowerForm | LocationScale, factor: Numbers) -> Law:
    scale = factor * law.scale
    if not all_of((scale > 0) & (scale < np.inf)):
        raise Error(
            f"Scaling {law} takes it past the range of floating point. Use other units, or its logarithm."
        )
    return law._with(scale=scale)


def power(law: Law, exponent: Numbers) -> Law:
    if not all_of((abs(exponent) < np.inf) & (exponent != 0)):
        if all_of(exponent == 0):
            return Point(np.ones(np.broadcast_shapes(law.shape, np.shape(exponent))))
        raise Error("The power of a law must be finite, and in a batch either always or never zero.")
    if _is(exponent, 1):
        return law
    form = as_power_form(law)
    if form and all_of(((scale := form.scale**exponent) > 0) & (scale < np.inf)):
        if isinstance(form, GammaRatioPower):
            return GammaRatioPower(form.a, form.b, scale, form.exponent * exponent)
        return form._with(scale=scale, exponent=form.exponent * exponent)
    _require_domain(law, Power(exponent))
    match law:
        case Exponentiated():
            return _exp(affine(law.base, exponent, np.float64(0)))
        case Mapped(function=Power() as inner):
            return power(law.base, inner.exponent * exponent)
    return _elementwise(law, Power(exponent)) or Powered(law, Power(exponent))


def mapped(law: Law, function: Monotone) -> Law:
    _require_domain(law, function)
    match function:
        case Linear():
            return affine(law, function.scale, function.shift)
        case Power():
            return power(law, function.exponent)
        case Exp():
            return _exp(law)
        case Log():
            closed = (
                _closed_log(law) or _elementwise(law, function) or (None if law.has_atoms else Logarithm(law))
            )
        case Logit():
            closed = (
                _closed_logit(law) or _elementwise(law, function) or (None if law.has_atoms else LogOdds(law))
            )
        case Expit():
            closed = _closed_expit(law)
        case _:
            closed = None
    return closed or _elementwise(law, function) or Mapped(law, function)


def _exp(law: Law) -> Law:
    base, scale, shift = (law.base, law.scale, law.shift) if isinstance(law, Affine) else (law, 1.0, 0.0)
    factor = np.exp(shift)
    match base:
        case Normal() if base is law:
            return LogNormal(base.loc, base.scale)
        case _ if not all_of((factor > 0) & np.isfinite(factor)):
            pass
        case Logistic() if base is law and all_of(abs(base.loc) < 700):
            return GammaRatioPower(1.0, 1.0, np.exp(base.loc), base.scale)
        case GammaPower() if all_of((base.a == 1) & (base.exponent == 1)):
            return BetaPower(1 / abs(scale * base.scale), 1.0, factor, -np.sign(scale))
        case LogOfForm():
            return affine(power(base.form, np.float64(1) * scale), factor, np.float64(0))
        case Mapped(function=Log()):
            return affine(power(base.base, np.float64(1) * scale), factor, np.float64(0))
    return _elementwise(law, Exp()) or Exponentiated(law)


def _closed_log(law: Law) -> Law | None:
    match as_power_form(law) or law:
        case Exponentiated(base=base):
            return base
        case BetaPower() as form if all_of(form.b == 1):
            return affine(GammaPower(1.0), -form.exponent / form.a, np.log(form.scale))
        case GammaRatioPower() as form if all_of((form.a == 1) & (form.b == 1)):
            return Logistic(np.log(form.scale), form.exponent)
        case PowerForm() as form:
            return LogOfForm(form)
        case PowerLaw() as kernel:
            return ExponentialTilt(kernel.exponent + 1, np.log(kernel.low), np.log(kernel.high))
    return None


def _closed_logit(law: Law) -> Law | None:
    match as_power_form(law) or law:
        case Mapped(function=Expit(), base=base):
            return base
        case BetaPower() as form if all_of((form.scale == 1) & (form.exponent == 1)):
            return _closed_log(GammaRatioPower(form.a, form.b))
        case Truncated(base=BetaPower() as form) if odds := _closed_logit(form):
            return Truncated(odds, *map(Logit().forward, law._bounds()))
    return None


def _closed_expit(law: Law) -> Law | None:
    match law:
        case Mapped(function=Logit()):
            return law.base
        case Logistic() if _is(law.loc, 0) and _is(law.scale, 1):
            return Uniform()
        case LogOfForm(form=GammaRatioPower() as form) if _is(form.scale, 1) and _is(form.exponent, 1):
            return BetaPower(form.a, form.b)
    return None


def _elementwise(law: Law, function: Monotone) -> Law | None:
    """The map of a law that is made of parts, part by part."""
    match law:
        case Point():
            return Point(function.forward(law.value))
        case Table() if not function.shape and not isinstance(function, Linear):
            return law.moved(function.forward(law.values))
        case Mixture():
            return Mixture(law.log_weights, [mapped(part, function) for part in law.laws])
    return None


def as_power_form(law: Law) -> PowerForm | None:
    """The law as a power of standard variables, which a uniform that starts at zero also is."""
    if isinstance(law, Uniform) and all_of(law.low == 0):
        return BetaPower(1.0, 1.0, law.high + law.low)
    return law if isinstance(law, PowerForm) else None


def _require_domain(law: Law, function: Monotone) -> None:
    (low, high), (start, end) = law._bounds(), function.domain
    if any_of((low < start) | (high > end)):
        needed = f"at least {start:g}" if end == np.inf else f"between {start:g} and {end:g}"
        raise Error(f"{function.text('x')} needs an x that is {needed}, but x is {law}. Truncate it first.")
    for edge in (start, end) if law.has_atoms else ():
        if np.isfinite(edge) and any_of(
            np.isinf(function.forward(np.float64(edge))) & (law.logpmf(edge) > -np.inf)
        ):
            raise Error(
                f"{function.text('x')} is infinite at x = {edge:g}, where {law} has mass. Truncate it first."
            )


def _is(value: Numbers, constant: float) -> bool:
    """Whether the value is that one number, and not a batch whose shape must be kept."""
    return type(value) is not np.ndarray and bool(value == constant)
