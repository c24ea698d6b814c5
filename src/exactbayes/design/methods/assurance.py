"""Chances averaged over design priors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.design.chances import (
    Calculation,
    Chances,
    Intractable,
    Truths,
    combined,
    count_of,
    in_chunks,
    mixed,
    picked,
)
from exactbayes.design.methods.integration import integrate
from exactbayes.design.study.study import Study
from exactbayes.design.tolerances import BOUNDARY_ERROR, FARTHEST_TRUTH
from exactbayes.laws import Law, Mixture, Region

_SCORES = np.array([-9.0, -3.0, 0.0, 3.0, 9.0])
_MOST_NESTED = 2
_MOST_ATOMS = 20_000
_TRUTHS_AT_ONCE = 4096


@dataclass
class Averaging(Calculation):
    """Lets any calculation take design priors: in closed form if the study has one, and otherwise by quadrature."""

    study: Study
    calculation: Calculation

    def chances(self, truths: Truths) -> Chances:
        if self.calculation.takes_priors:
            return self.calculation.chances(truths)
        priors = {name: law for name, law in truths.items() if isinstance(law, Law)}
        if not priors or self.study.has_predictive(truths):
            return in_chunks(self.calculation.chances, truths, _TRUTHS_AT_ONCE)
        for name, law in priors.items():
            if isinstance(law, Mixture):
                return mixed(
                    np.exp(law.log_weights), [self.chances({**truths, name: each}) for each in law.laws]
                )
        if sum(not law.is_discrete for law in priors.values()) > _MOST_NESTED:
            raise Intractable
        name, law = next(iter(priors.items()))
        return self._summed(truths, name, law) if law.is_discrete else self._integrated(truths, name, law)

    def _at(self, truths: Truths, name: str, values: Floats) -> Chances:
        """The chances with each row of `values` in turn as the truth, along a new last axis."""
        count = count_of(truths)
        repeated = picked(truths, np.tile(np.arange(count), len(values)))
        allowed = self.study.ranges.get(name, Region.everything())
        repeated[name] = inside(np.broadcast_to(values, (len(values), count)).ravel(), allowed)
        found = self.chances(repeated)
        table = found.values.reshape(*found.values.shape[:2], len(values), count)
        return found._replace(values=table.swapaxes(2, 3))

    def _summed(self, truths: Truths, name: str, law: Law) -> Chances:
        atoms = law.atoms[:, None]
        if len(atoms) > _MOST_ATOMS:
            raise Intractable
        found = self._at(truths, name, atoms)
        return found._replace(values=(found.values * law.pmf(atoms).T).sum(axis=-1))

    def _integrated(self, truths: Truths, name: str, law: Law) -> Chances:
        """Integrate over the prior's normal score, in which any prior has the same tame weight."""
        parts: list[Chances] = []
        edges = self._edges(name, law)

        def integrand(x: Floats) -> Floats:
            """Between whole numbers, `x` runs from one edge to the next."""
            piece = x.astype(np.intp).clip(max=len(edges) - 2)
            width = edges[piece + 1] - edges[piece]
            score = edges[piece] + (x - piece)[:, None] * width
            parts.append(self._at(truths, name, quantiles(law, score)))
            return np.asarray(parts[-1].values * (width * np.exp(-(score**2) / 2)).T / np.sqrt(2 * np.pi))

        values, error = integrate(integrand, np.arange(len(edges), dtype=float), 10 * BOUNDARY_ERROR)
        return combined(values, [*parts, Chances(values, "quadrature", max(error, float(np.max(law.error))))])

    def _edges(self, name: str, law: Law) -> Floats:
        """The normal scores at which chances may jump or change fastest, as a column."""
        if law.shape:
            return _SCORES[:, None]
        points: Any = (
            self.study.plan.thresholds.get(name, ()),
            law.breaks,
            law.atoms,
            np.nextafter(law.atoms, -np.inf),
        )
        return np.union1d(_SCORES, scores_of(law, np.hstack(points)))[:, None]


def scores_of(law: Law, values: Floats) -> Floats:
    below, above = special.ndtri(law.cdf(values)), special.ndtri(law.sf(values))
    return np.asarray(np.clip(np.where(below < 0, below, -above), _SCORES[0], _SCORES[-1]))


def quantiles(law: Law, scores: Floats) -> Floats:
    """A batch of laws runs along the columns, so it takes whole rows."""
    tails, values = special.ndtr(-np.abs(scores)), np.empty(np.broadcast_shapes(scores.shape, law.shape))
    for side, quantile in ((scores < 0, law.ppf), (scores >= 0, law.isf)):
        own = side.any(axis=1) if law.shape else side
        values[own] = np.where(side[own], quantile(tails[own]), values[own])
    return values


def inside(values: Floats, allowed: Region) -> Floats:
    """A far quantile may round to an end of the range that is itself left out."""
    low, high = allowed.bounds
    least = max(np.nextafter(low, high) + 1 / FARTHEST_TRUTH, -FARTHEST_TRUTH)
    most = min(np.nextafter(high, low), FARTHEST_TRUTH)
    inner = np.clip(values, least, most)
    return np.where(allowed.contains(values) & (np.abs(values) < FARTHEST_TRUTH), values, inner)
