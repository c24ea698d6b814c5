"""The named mixture g nearest to a law: it maximises E log g(X), and so minimises the Kullback-Leibler divergence."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.laws.beta import BetaPower
from exactbayes.laws.gamma import GammaPower
from exactbayes.laws.law import Law
from exactbayes.laws.location_scale import Normal
from exactbayes.laws.mapped import LogNormal
from exactbayes.laws.mixture import Mixture
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.results import Derivation, Step

MOST_PARTS = 8
# The mean is a trapezoid rule over the law's normal scores.
_SCORES = np.linspace(-6, 6, 401)
_STEP = 1e-5
# No part is narrower than the gaps between those nodes can tell, where it could settle on one of them.
_LOG_WIDTHS = (np.log(0.02), np.log(300))
# If the outermost scores add this much to the divergence, it rests on tails beyond them.
_HEAVY = 0.01


class _Family(NamedTuple):
    """`free` maps the support to the line, and `law` is the member with about that centre and width there."""

    support: tuple[float, float]
    free: Callable[[Floats], Floats]
    law: Callable[[Any, Any], Law]


_FAMILIES = {
    "Beta": _Family(
        (0, 1), special.logit, lambda c, w: BetaPower((1 + np.exp(c)) / w**2, (1 + np.exp(-c)) / w**2)
    ),
    "Gamma": _Family((0, np.inf), np.log, lambda c, w: GammaPower(w**-2, np.exp(c) * w**2)),
    "InverseGamma": _Family((0, np.inf), np.log, lambda c, w: GammaPower(w**-2, np.exp(c) / w**2, -1.0)),
    "Normal": _Family((-np.inf, np.inf), np.asarray, Normal),
    "LogNormal": _Family((0, np.inf), np.log, LogNormal),
}


def approximate(law: Law, name: str, parts: int) -> Law:
    from scipy.optimize import minimize

    family = _checked(law, name, parts)
    x = law._quantile(special.log_ndtr(_SCORES), special.log_ndtr(-_SCORES))
    inside = np.isfinite(family.free(x))
    x, weights = x[inside], special.softmax(-(_SCORES[inside] ** 2) / 2)
    low, centre, high = np.interp([-1, 0, 1], _SCORES[inside], family.free(x))
    width = (high - low) / 2

    def members(numbers: Floats) -> tuple[Floats, Law]:
        shares, centres, widths = np.split(numbers[..., None], 3, axis=-2)
        return special.log_softmax(shares, axis=-2), family.law(
            centre + width * centres, width * np.exp(widths)
        )

    def loss_and_slope(numbers: Floats) -> tuple[float, Floats]:
        steps = _STEP * np.eye(len(numbers))
        log_shares, laws = members(numbers + np.vstack([0 * numbers, steps, -steps]))
        losses = -log_sum_exp(log_shares + laws._logpdf(x), axis=-2) @ weights
        return losses[0], np.subtract(*np.split(losses[1:], 2)) / (2 * _STEP)

    # The parts start side by side, one inside another, and both at once.
    ranks = np.linspace(0, 1, 2 * parts + 1)[1::2]
    beside = (np.interp(special.ndtri(ranks), _SCORES[inside], family.free(x)) - centre) / width
    nested, even = 2 * ranks - 1, np.zeros(parts)
    starts = [
        (even, beside, even - np.log(parts) / 2),
        (-nested, even, nested),
        (-nested, beside / 2, nested),
    ]
    bounds = [(-30.0, 30.0)] * parts + [(None, None)] * parts + [_LOG_WIDTHS] * parts
    options: Any = {"ftol": 1e-14, "gtol": 1e-8, "maxiter": 2000, "maxcor": 30}
    fits = (
        minimize(
            loss_and_slope, np.concatenate(each), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        for each in starts[: 1 if parts == 1 else None]
    )
    log_shares, laws = members(min(fits, key=lambda fit: np.nan_to_num(fit.fun, nan=np.inf)).x)
    order = np.argsort(-log_shares[:, 0])
    found = Mixture(log_shares[order, 0], [laws[k, 0] for k in order]) if parts > 1 else laws[0, 0]
    gaps = weights * (law.log_curve(x) - found.logpdf(x))
    if not abs(gaps[abs(_SCORES[inside]) > 5].sum()) < _HEAVY:
        raise Error(
            f"This law's tails are too heavy for {name}: the divergence rests on them. Truncate the law first."
        )
    text = f"Its Kullback-Leibler divergence from the law is {max(gaps.sum(), 0):.2g}."
    found.explainer = partial(_explained, text)
    return found


def _explained(text: str, law: Law) -> Derivation:
    return Derivation((Step("The nearest named mixture", f"{law}\n{text}"),))


def _checked(law: Law, name: str, parts: int) -> _Family:
    if name not in _FAMILIES:
        raise Error(
            f"The family is one of {', '.join(_FAMILIES)}, not {name!r}.{suggest(str(name), _FAMILIES)}"
        )
    if parts not in range(1, MOST_PARTS + 1) or not isinstance(parts, int | np.integer):
        raise Error(f"parts must be a whole number from 1 to {MOST_PARTS}, not {parts!r}.")
    if law.shape or law.has_atoms:
        raise Error(
            "Only one law with a density can be approximated: not a batch, nor a law with point masses."
        )
    (low, high), (least, most) = law.support(), _FAMILIES[name].support
    if low < least or high > most:
        raise Error(f"This law runs from {low:g} to {high:g}, but {name} only from {least:g} to {most:g}.")
    return _FAMILIES[name]
