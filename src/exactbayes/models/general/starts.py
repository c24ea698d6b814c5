"""Guesses, from the priors and the data, at where the posterior lies."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.laws.lattice import Lattice
from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.symbolic.symbols import Gate, Opaque
from exactbayes.numerics.logs import quiet

_OTHER_SHARES = (0.25, 0.75, 0.02, 0.98, 0.1, 0.9)
_SCORES = np.linspace(-8, 8, 33)
_LARGEST_PROBE = 1e15
_MIXED_STARTS = 24
_REACH = 100_000
_LOG_NEGLIGIBLE = -28.0
_WAY_OUT = "Draw it from a named family of whole numbers, and rescale it where it is used."


def _from_prior(unknown: Unknown) -> Floats:
    """The likeliest guess comes first."""
    # Cuts lie on the logistic scale, however vague their priors.
    law = None if unknown.variable.is_vector or unknown.place else unknown.law
    return _guesses(law, unknown.low, unknown.high, unknown.place or 0.5)


@lru_cache(maxsize=1024)
@quiet
def _guesses(law: Law | None, low: float, high: float, first: float) -> Floats:
    shares = np.array([first, *_OTHER_SHARES])
    if np.isfinite(high - low):
        plain = low + (high - low) * shares
    elif np.isfinite(low) or np.isfinite(high):
        end, sign = (low, 1) if np.isfinite(low) else (high, -1)
        plain = end + sign * max(abs(end), 1.0) * shares / (1 - shares)
    else:
        plain = np.log(shares / (1 - shares))
    points = plain if law is None or law.shape else np.append(law.ppf(shares), plain)
    return np.asarray(points[(points > low) & (points < high)])


def _inside(points: Floats, unknown: Unknown) -> Floats:
    return points[(points > unknown.low) & (points < unknown.high)]


@quiet
def _from_data(unknown: Unknown, problem: Problem) -> Floats:
    """A location may be near any observation, and a scale near their spread."""
    values = problem.landmarks
    if not values.size:
        return values
    centre, spread = np.median(values), np.std(values)
    sizes = np.array([spread, abs(centre), spread**2, 1 / spread, 1 / abs(centre), spread**-2])
    return _inside(np.concatenate([sizes, values] if unknown.low >= 0 else [[centre], values]), unknown)


def hints_for(unknown: Unknown, problem: Problem) -> Floats:
    return np.unique(np.concatenate([_from_prior(unknown), _from_data(unknown, problem)]))


def starts_for(unknowns: Sequence[Unknown], problem: Problem) -> dict[str, Floats]:
    """The priors' best guess, the data's, and seeded blends of all their guesses."""
    rng, starts = np.random.default_rng(0), {}
    for each in unknowns:
        prior, data = _from_prior(each), _from_data(each, problem)
        data = data if data.size else prior
        blends = np.where(
            rng.random(_MIXED_STARTS) < 0.5, rng.choice(prior, _MIXED_STARTS), rng.choice(data, _MIXED_STARTS)
        )
        guesses = np.concatenate([prior[:1], data[:1], blends])
        starts[each.name] = np.tile(guesses, (each.size, 1)) if each.levels else guesses
    return starts


@quiet
def whole_probes(unknown: Unknown, problem: Problem) -> Floats:
    """Whole numbers in order, from all over the prior and from beside the data."""
    low, high = np.ceil(unknown.low), np.floor(unknown.high)
    if unknown.law is None:
        spread = np.clip(0.0, low, high) + np.sinh(_SCORES)
    else:
        tails = special.ndtr(_SCORES[_SCORES <= 0])
        spread = np.append(unknown.law.ppf(tails), unknown.law.isf(tails))
    probes = np.rint(np.append(spread, _from_data(unknown, problem)))
    return np.unique(np.clip(probes[np.abs(probes) < _LARGEST_PROBE], low, high))


def listed_values(unknown: Unknown) -> Floats | None:
    """The values of a discrete unknown, or None if they are the whole numbers of its range and its mass is a
    formula that is smooth between them. A list of an endless range must be checked by `require_within`."""
    law = unknown.law
    if law is not None and (
        law.has_costly_masses if isinstance(law, Lattice) else np.isfinite(law.support()).all()
    ):
        atoms = law.atoms
    elif is_whole(unknown) and not unknown.prior.log.has(Opaque, Gate):
        return None
    elif is_whole(unknown) or (law is not None and np.all(law.atoms % 1 == 0)):
        centre = np.clip(law.median() if law else 0.0, np.ceil(unknown.low), np.floor(unknown.high))
        atoms = centre + np.arange(-_REACH, _REACH + 1)
    elif law is not None:
        atoms = law.atoms
    else:
        raise Error(f"The values of {unknown.name} cannot be listed. {_WAY_OUT}")
    return np.asarray(atoms[(atoms >= unknown.low) & (atoms <= unknown.high)])


def require_within(unknown: Unknown, values: Floats, log_masses: Floats) -> None:
    """Refuse if the posterior has mass at an end of a list past which the prior goes on."""
    live = np.flatnonzero(log_masses > -np.inf)
    for end, place, bound in zip(live[[0, -1]], values[[0, -1]], (unknown.low, unknown.high), strict=True):
        is_last = abs(values[end] - place) <= np.ptp(values) / 10
        if np.isinf(bound) and is_last and log_masses[end] > log_masses.max() + _LOG_NEGLIGIBLE:
            raise Error(
                f"The posterior of {unknown.name} reaches past {values[end]:g}, the last of its values that can be "
                f"listed. {_WAY_OUT}"
            )


def is_whole(unknown: Unknown) -> bool:
    own = unknown.variable.symbol
    return isinstance(unknown.law, Lattice) or any(
        (each - own).is_Integer for each in unknown.variable.density.whole
    )
