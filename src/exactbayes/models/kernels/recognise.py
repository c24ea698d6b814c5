"""Which family a kernel is of. The recogniser is always sound; `None` passes the job on to quadrature."""

from collections.abc import Set

import numpy as np

from exactbayes import laws
from exactbayes.models.kernels import families
from exactbayes.models.kernels.families import Family, Improper, Match
from exactbayes.models.kernels.features import LINEAR, LOG, LOG_SQUARE, SQUARE, Feature, in_exp
from exactbayes.models.kernels.kernel import Kernel
from exactbayes.numerics.logs import all_of, any_of

# With a rate above this, t is on so small a scale that exp(t) is next to 1, and has lost its digits.
_STEEPEST = 100
# Past this, exp overflows.
_LARGEST_EXPONENT = 700


def family_of(features: Set[Feature], is_signed: bool = False) -> Family | None:
    """The family whose kernels have these features, for a t that may be negative or that cannot be."""
    if SQUARE in features and features <= {LINEAR, SQUARE} and (is_signed or LINEAR in features):
        return families.Normal(SQUARE)
    if not features or (features == {LINEAR} and is_signed):
        return families.Tilt(LINEAR)
    feature, *others = features - {LOG} or [LOG]
    if is_signed or others:
        return None
    if feature.kind == "log_shift":
        return families.Beta(feature) if feature.slope < 0 else families.BetaPrime(feature)
    if feature.kind == "power":
        return families.Gamma(feature)
    return {LOG: families.PowerLaw(LOG), LOG_SQUARE: families.Normal(LOG_SQUARE)}.get(feature)


def recognise(kernel: Kernel) -> Match | None:
    """The kernel's law. Raises `Improper` if it is known to have none."""
    with np.errstate(all="ignore"):
        if not all_of(np.isfinite(sum(kernel.terms.values()))):
            return None
        if (match := _match(kernel, set(kernel.terms))) is not None:
            return match
        present = {each for each in kernel.terms if any_of(kernel.coefficient(each) != 0)}
        return _match(kernel, present) if len(present) < len(kernel.terms) else None


def _match(kernel: Kernel, features: set[Feature]) -> Match | None:
    if any(each.is_exponential for each in features):
        return _on_log_scale(kernel, features)
    if any(each.slope and abs(np.log(abs(each.slope)) / each.power) > _LARGEST_EXPONENT for each in features):
        return None
    # An exponential that rises is no gamma, even where t is positive.
    is_rising = features == {LINEAR} and any_of(kernel.terms[LINEAR] >= 0)
    family = family_of(features, is_rising or any_of(kernel.low < 0))
    return None if family is None else family.match(kernel)


def _on_log_scale(kernel: Kernel, features: set[Feature]) -> Match | None:
    """A kernel in t whose exp(t) has a known law."""
    if in_exp(features).keys() != features or any(abs(each.power) > _STEEPEST for each in features):
        return None
    if any(any_of(np.isfinite(end) & (abs(end) > _LARGEST_EXPONENT)) for end in (kernel.low, kernel.high)):
        return None
    try:
        match = recognise(kernel.of_exp())
    except Improper as improper:
        end = np.log(improper.towards)
        if any_of(np.isinf(end) & (kernel.low != end) & (kernel.high != end)):
            return None
        raise Improper(improper.faulty, end) from None
    if match is None:
        return None
    centre = None if match.centre is None else np.log(match.centre)
    return Match(match.law.map(laws.Log()), centre, match.family, is_logged=True)


def conjugate_name(features: Set[Feature], sides: Set[int]) -> str | None:
    """The family of priors that is kept by these features, and by a lower (1) or upper (-1) bound that moves."""
    if not features:
        return "Uniform" if sides else None
    if features == {LOG}:
        if len(sides) == 1:
            return "Pareto" if sides == {1} else "ScaledBeta"
        # A power of t is proper only beside another feature.
        features = {LOG, LINEAR}
    is_logged = features != {LINEAR} and in_exp(features).keys() == features
    if (family := family_of(set(in_exp(features).values()) if is_logged else features)) is None:
        return None
    name, (_, power, slope) = type(family).__name__, family.feature
    if is_logged:
        name = "LogGamma" if name == "Gamma" else "LogitBeta"
    elif name == "Normal":
        name = "LogNormal" if family.feature == LOG_SQUARE else name
    elif power != 1 or abs(slope) not in (0, 1):
        name = "InverseGamma" if (name, power) == ("Gamma", -1) else f"Generalised{name}"
    return f"Truncated{name}" if sides else name
