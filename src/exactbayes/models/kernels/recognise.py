"""Which law a kernel is. A recogniser is always sound; `None` passes the job on to quadrature."""

from typing import Any, NamedTuple

import numpy as np

from exactbayes import laws
from exactbayes.laws import Law
from exactbayes.models.kernels.features import LINEAR, LOG, LOG_SQUARE, SQUARE, Feature
from exactbayes.models.kernels.kernel import Kernel
from exactbayes.numerics.logs import all_of, any_of, where

_ROUNDING = 1e-13
_LARGEST_EXPONENT = 700
_STEEPEST = 100
_LOG_REMOTE = -1e7


class Improper(Exception):
    """The kernel has no finite integral. `faulty` marks the members of a batch for which that is so."""

    def __init__(self, faulty: Any, towards: Any) -> None:
        super().__init__(faulty, towards)
        self.faulty, self.towards = faulty, float(np.broadcast_to(towards, np.shape(faulty))[faulty][0])


class Match(NamedTuple):
    """A law, with a point in its bulk if one is known without a search."""

    law: Law
    centre: Any = None

    def inner_point(self) -> Any:
        """A point of the bulk that rounding cannot push off the support."""
        if self.centre is not None:
            return self.centre
        low, high = self.law.support()
        ends = [where(np.isfinite(end), abs(end), 0.0) for end in (low, high)]
        low_margin, high_margin = (np.minimum(_ROUNDING * end, (high - low) / 4) for end in ends)
        return np.clip(self.law.median(), low + low_margin, high - high_margin)


def recognise(kernel: Kernel) -> Match | None:
    with np.errstate(all="ignore"):
        if not all_of(np.isfinite(sum(kernel.terms.values()))):
            return None
        if (match := _recognise(kernel, set(kernel.terms))) is not None:
            return match
        present = {each for each in kernel.terms if any_of(kernel.coefficient(each) != 0)}
        return _recognise(kernel, present) if len(present) < len(kernel.terms) else None


def _recognise(kernel: Kernel, features: set[Feature]) -> Match | None:
    is_signed = any_of(kernel.low < 0)
    others = features - {LOG}
    if any(each.kind.startswith("exp") for each in features):
        return _on_log_scale(kernel, features)
    if SQUARE in features and features <= {LINEAR, SQUARE} and (is_signed or LINEAR in features):
        return _normal(kernel)
    if not features or (features == {LINEAR} and (is_signed or any_of(kernel.terms[LINEAR] >= 0))):
        return _tilt(kernel)
    if is_signed or len(others) > 1:
        return None
    if not others:
        return _power_law(kernel)
    (other,) = others
    if other.kind == "log_shift" and abs(np.log(abs(other.slope)) / other.power) > _LARGEST_EXPONENT:
        return None
    if other.kind == "log_shift":
        return _beta(kernel, other) if other.slope < 0 else _beta_prime(kernel, other)
    return _log_normal(kernel) if other == LOG_SQUARE else _gamma(kernel, other)


def family_of(features: set[Feature], sides: set[int]) -> str | None:
    """The name of the smallest family that has these features, and a lower (1) or upper (-1) bound that moves."""
    others = sorted(features - {LOG})
    if sides:
        if not others and features and len(sides) == 1:
            return "Pareto" if sides == {1} else "ScaledBeta"
        return (
            "Uniform"
            if not features
            else f"Truncated{family}"
            if (family := family_of(features, set()))
            else None
        )
    if SQUARE in features and features <= {LINEAR, SQUARE}:
        return "Normal"
    if (
        len(exponential := [each for each in features if each != LINEAR]) == 1
        and exponential[0].kind in _UNDER_EXP
    ):
        return "LogGamma" if exponential[0].kind == "exp" else "LogitBeta"
    if len(others) != 1:
        return "Gamma" if features == {LOG} else None
    kind, power, slope = others[0]
    if kind == "log_shift":
        return (
            ("Beta" if slope < 0 else "BetaPrime") if abs(slope) == power == 1 else _GENERAL_BETAS[slope > 0]
        )
    return (
        "LogNormal"
        if kind == "log_square"
        else _GAMMAS.get(power, "GeneralisedGamma")
        if kind == "power"
        else None
    )


_GAMMAS = {1.0: "Gamma", -1.0: "InverseGamma"}
_GENERAL_BETAS = ("GeneralisedBeta", "GeneralisedBetaPrime")


def _refuse(faulty: Any, towards: Any) -> None:
    if any_of(faulty):
        raise Improper(np.asarray(faulty), towards)


def _ends(kernel: Kernel, power: float) -> tuple[Any, Any]:
    """The ends of the interval in the order of t^power, and whether they reach 0 and infinity in it."""
    ends = (0.0, kernel.low <= 0), (np.inf, kernel.high == np.inf)
    return ends if power > 0 else (ends[1], ends[0])


def _restricted(law: Law, centre: Any, kernel: Kernel, low: float, high: float) -> Match:
    if any_of(kernel.low > low * (1 + _ROUNDING)) or any_of(kernel.high < high * (1 - _ROUNDING)):
        return Match(
            laws.Truncated(law, np.maximum(kernel.low, low), np.minimum(kernel.high, high), (True, True))
        )
    return Match(law, centre)


def _gamma(kernel: Kernel, term: Feature) -> Match | None:
    """t^(a p - 1) exp(-b t^p): t^p is Ga(a)/b."""
    shape, rate = kernel.plus_one(LOG) / term.power, -np.asarray(kernel.terms[term])[()]
    if any_of((shape <= 0) | (rate <= 0)):
        (small, reaches_small), (large, reaches_large) = _ends(kernel, term.power)
        _refuse((shape <= 0) & reaches_small, small)
        _refuse(((rate < 0) | ((rate == 0) & (shape >= 0))) & reaches_large, large)
        return None
    scale = rate ** (-1 / term.power)
    if any_of((scale < 1e-300) | (scale == np.inf)):
        return None
    law = laws.GammaPower(shape, scale, 1 / term.power)
    return _restricted(law, ((shape + 1) / rate) ** (1 / term.power), kernel, 0.0, np.inf)


def _beta(kernel: Kernel, term: Feature) -> Match | None:
    """t^(a p - 1) (1 - s t^p)^(b - 1): s t^p is Beta(a, b)."""
    a, b = kernel.plus_one(LOG) / term.power, kernel.plus_one(term)
    edge = (-term.slope) ** (-1 / term.power)
    low, high = (0.0, edge) if term.power > 0 else (edge, np.inf)
    if any_of((kernel.low < low * (1 - _ROUNDING)) | (kernel.high > high * (1 + _ROUNDING))):
        return None
    if any_of((a <= 0) | (b <= 0)):
        small, reaches_small = _ends(kernel, term.power)[0]
        _refuse((a <= 0) & reaches_small, small)
        _refuse(
            (b <= 0) & (abs((kernel.high if term.power > 0 else kernel.low) / edge - 1) < _ROUNDING), edge
        )
        return None
    centre = edge * np.minimum((a + 1) / (a + b + 2), 1 - 10 * _ROUNDING) ** (1 / term.power)
    return _restricted(laws.BetaPower(a, b, edge, 1 / term.power), centre, kernel, low, high)


def _beta_prime(kernel: Kernel, term: Feature) -> Match | None:
    """t^(a p - 1) (1 + s t^p)^-(a + b): s t^p is Ga(a)/Ga(b)."""
    a = kernel.plus_one(LOG) / term.power
    b, scale = -kernel.terms[term] - a, term.slope ** (-1 / term.power)
    if any_of((a <= 0) | (b <= 0)):
        _refuse((a <= 0) & (kernel.low <= 0), 0.0)
        _refuse((b <= 0) & (kernel.high == np.inf), np.inf)
        return None
    law = laws.GammaRatioPower(a, b, scale, 1 / term.power)
    return _restricted(law, scale * ((a + 1) / (b + 1)) ** (1 / term.power), kernel, 0.0, np.inf)


def _unless_remote(match: Match) -> Match | None:
    """Completing a square can put the peak so far beyond the range that quadrature keeps more digits."""
    law = match.law
    return None if isinstance(law, laws.Truncated) and not law.shape and law.log_mass < _LOG_REMOTE else match


def _normal(kernel: Kernel) -> Match | None:
    precision = -2 * kernel.terms[SQUARE]
    if any_of(precision <= 0):
        return None
    mean = kernel.terms.get(LINEAR, 0.0) / precision
    return _unless_remote(_restricted(laws.Normal(mean, precision**-0.5), mean, kernel, -np.inf, np.inf))


def _log_normal(kernel: Kernel) -> Match | None:
    precision = -2 * kernel.terms[LOG_SQUARE]
    if any_of(precision <= 0):
        return None
    mean = kernel.plus_one(LOG) / precision
    return _unless_remote(
        _restricted(laws.LogNormal(mean, precision**-0.5), np.exp(mean), kernel, 0.0, np.inf)
    )


def _power_law(kernel: Kernel) -> Match:
    """t^(a - 1): a Pareto law, a power of a uniform one, or a stretch of either."""
    a, low, high = kernel.plus_one(LOG), kernel.low, kernel.high
    _refuse((a <= 0) & (low <= 0), 0.0)
    _refuse((a >= 0) & (high == np.inf), np.inf)
    if not any_of(high < np.inf):
        return Match(laws.BetaPower(-a, 1.0, low, -1.0))
    return Match(laws.PowerLaw(a - 1, low, high) if any_of(low > 0) else laws.BetaPower(a, 1.0, high, 1.0))


def _tilt(kernel: Kernel) -> Match:
    slope, low, high = kernel.terms.get(LINEAR, 0.0), kernel.low, kernel.high
    _refuse((slope >= 0) & (high == np.inf), np.inf)
    _refuse((slope <= 0) & (low == -np.inf), -np.inf)
    return Match(laws.ExponentialTilt(slope, low, high) if any_of(slope != 0) else laws.Uniform(low, high))


_UNDER_EXP = {"exp": "power", "exp_shift": "log_shift"}


def _on_log_scale(kernel: Kernel, features: set[Feature]) -> Match | None:
    """A kernel in t whose exp(t) has a known law."""
    if not all(each == LINEAR or each.kind in _UNDER_EXP for each in features):
        return None
    if any(any_of(np.isfinite(end) & (abs(end) > _LARGEST_EXPONENT)) for end in (kernel.low, kernel.high)):
        return None
    # On so small a scale exp(t) is next to 1, and has lost the digits of t.
    if any(abs(each.power) > _STEEPEST for each in features):
        return None
    terms = {LOG if f == LINEAR else f._replace(kind=_UNDER_EXP[f.kind]): kernel.terms[f] for f in features}
    try:
        match = recognise(
            Kernel({LOG: 0.0, **terms}, np.exp(kernel.low), np.exp(kernel.high), frozenset({LOG}))
        )
    except Improper as improper:
        end = np.log(improper.towards)
        if any_of(np.isinf(end) & (kernel.low != end) & (kernel.high != end)):
            return None
        raise Improper(improper.faulty, end) from None
    return match and Match(match.law.map(laws.Log()), None if match.centre is None else np.log(match.centre))
