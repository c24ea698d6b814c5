"""The mean, over a draw, of a moment that is known once that draw is given."""

from collections.abc import Callable

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws.algebra.checks import too_hard
from exactbayes.laws.algebra.integrated import DEPTHS
from exactbayes.laws.algebra.survey import listed
from exactbayes.laws.law import Law
from exactbayes.numerics.logs import Numbers

_ROUNDS_TO_AN_EDGE = 5


def divergence(moment: Callable[[Floats], Floats], values: Floats, draw: Law) -> float:
    """The sum of the moments that diverge at these values of a draw, or 0. One that only overflows does not count."""
    seen = moment(values)
    if not (finite := np.isfinite(seen)).any():
        return float(seen.sum())
    total = 0.0
    for edge in np.flatnonzero(np.diff(finite)):
        inside, outside = (edge, edge + 1) if finite[edge] else (edge + 1, edge)
        good, bad, last = values[inside], values[outside], seen[inside]
        for _ in range(_ROUNDS_TO_AN_EDGE):
            between = np.sinh(np.linspace(np.arcsinh(1e30 * good), np.arcsinh(1e30 * bad), 17)) / 1e30
            between[[0, -1]] = good, bad
            between = draw._nearest_atom(between) if draw.is_discrete else between
            first = max(int(np.argmin(np.isfinite(moments := moment(between)))), 1)
            good, bad, last = between[first - 1], between[first], moments[first - 1]
        if abs(last) < 1e100:
            total += seen[outside]
    return total


def mean_over_likely_atoms(moment: Callable[[Floats], Floats], draw: Law) -> Numbers:
    """Where each value of the draw makes a costly law, only those that the sum needs are tried."""
    atoms = listed(draw, DEPTHS[0])[0]
    log_masses = draw._logpmf(atoms)
    terms = np.exp(log_masses) * moment(atoms)
    if abs(terms[log_masses < -2 * DEPTHS[0] / 3]).sum() > 1e-10 * abs(terms).sum():
        raise too_hard("This expectation rests on a part of the tail that is too far out to sum.")
    return terms.sum()
