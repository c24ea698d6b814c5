"""A law whose density is multiplied by a step function and renormalised: w(x) f(x) / Σ w P(band)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws.law import Law
from exactbayes.laws.mixture import Mixture
from exactbayes.laws.truncated import Truncated
from exactbayes.numerics.logs import all_of, quiet, where


@quiet
def selected(base: Law, cuts: Sequence[Any], weights: Sequence[Any]) -> Law:
    """The mixture of the law's parts in each band. A cut ends the band below it."""
    logs, parts = [], []
    for low, high, weight in zip((-np.inf, *cuts), (*cuts, np.inf), weights, strict=True):
        log_mass = base.log_between(low, high)
        # A band that is empty has no weight, and the whole law stands in for it.
        ends = where(log_mass > -np.inf, low, -np.inf), where(log_mass > -np.inf, high, np.inf)
        logs.append(np.log(weight) + log_mass)
        parts.append(Truncated(base, *ends, (False, True)))
    if not all_of(reduce(np.maximum, logs) > -np.inf):
        raise Error(
            "No value of this law is ever selected: the bands that have a weight have no probability."
        )
    return Mixture(logs, parts)
