"""The numbers in a prior, under names such as `theta_scale`, so that `sensitivity` can vary any of them."""

from collections.abc import Mapping

import numpy as np

from exactbayes import laws
from exactbayes.errors import Error
from exactbayes.laws import Law, Region

_SPREADS = ("scale", "sd", "sdlog", "rate", "stretch")


def constants_of(name: str, law: Law) -> dict[str, float]:
    """The most telling first: spreads, then the other numbers, and last those that are zero."""
    found = _numbers(name, law)
    return dict(sorted(found.items(), key=lambda item: (item[1] == 0, not item[0].endswith(_SPREADS))))


def _own_numbers(law: Law) -> dict[str, float] | None:
    """The law's parameters, if it is a named family that they rebuild."""
    if not all(isinstance(value, float | int) for value in law.params.values()):
        return None
    try:
        return (
            law.params
            if laws.named(law.family, *law.params.values()).params.keys() == law.params.keys()
            else None
        )
    except Error:
        return None


def _is_stretched(law: Law) -> bool:
    return not law.has_atoms and law.support()[1] == np.inf


def _numbers(name: str, law: Law) -> dict[str, float]:
    if isinstance(law, laws.Mixture):
        parts = [_numbers(f"{name}_{k + 1}", part) for k, part in enumerate(law.laws)]
        return {f"{name}_1_weight": float(np.exp(law.log_weights[0]))} | {
            k: v for part in parts for k, v in part.items()
        }
    if isinstance(law, laws.Truncated | laws.PowerLaw | laws.ExponentialTilt):
        ends = {f"{name}_high": float(law.high), f"{name}_low": float(law.low)}
        base = _numbers(name, law.base) if isinstance(law, laws.Truncated) else {}
        return base | {key: end for key, end in ends.items() if np.isfinite(end)}
    if (own := _own_numbers(law)) is not None:
        return {f"{name}_{key}": float(value) for key, value in own.items()}
    return {f"{name}_stretch": 1.0} if _is_stretched(law) else {}


def with_constants(name: str, law: Law, changed: Mapping[str, float]) -> Law:
    """The law with some of `constants_of` changed."""
    own = _numbers(name, law)
    if not own.keys() & changed.keys():
        return law
    new = own | dict(changed)
    if isinstance(law, laws.Mixture):
        first, weights = new[f"{name}_1_weight"], np.exp(law.log_weights)
        parts = [with_constants(f"{name}_{k + 1}", part, changed) for k, part in enumerate(law.laws)]
        return laws.named("Mixture", [first, *((1 - first) * weights[1:] / weights[1:].sum())], parts)
    if isinstance(law, laws.Truncated | laws.PowerLaw | laws.ExponentialTilt):
        low, high = new.get(f"{name}_low", float(law.low)), new.get(f"{name}_high", float(law.high))
        if isinstance(law, laws.Truncated):
            return with_constants(name, law.base, changed).truncate(Region.interval(low, high, law.closed))
        return type(law)(law.exponent if isinstance(law, laws.PowerLaw) else law.slope, low, high)
    if f"{name}_stretch" not in own:
        return laws.named(law.family, *(new[key] for key in own))
    if not (stretch := new[f"{name}_stretch"]) > 0:
        raise Error(f"{name}_stretch must be positive, not {stretch:g}.")
    fixed = low if np.isfinite(low := law.support()[0]) else law.median()
    return law.affine(stretch, (1 - stretch) * fixed)
