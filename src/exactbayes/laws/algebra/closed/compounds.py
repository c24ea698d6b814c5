"""Closed forms for a discrete family whose arguments are drawn first."""

from collections.abc import Sequence

import numpy as np

from exactbayes.laws import (
    BetaBinomial,
    BetaNegativeBinomial,
    Binomial,
    Categorical,
    GammaPower,
    NegativeBinomial,
    Point,
    Poisson,
)
from exactbayes.laws.algebra.closed.rules import Found, beta_shapes, is_gamma
from exactbayes.laws.law import Law
from exactbayes.numerics.logs import Numbers, all_of
from exactbayes.numerics.roots import EPSILON


def compound_rule(family: str, arguments: Sequence[Law]) -> Found | None:
    """The law of a draw whose arguments are independent draws from these laws."""
    first, second = arguments[0], arguments[-1]
    match family, first, second:
        case "Poisson", GammaPower() as rate, _ if is_gamma(rate):
            counts = NegativeBinomial(rate.a, 1 / (1 + rate.scale), rate.scale / (1 + rate.scale))
            return Found(counts, "A Poisson count with a gamma rate is negative binomial")
        case "Binomial", Point() as trials, _ if shapes := beta_shapes(second):
            return Found(
                BetaBinomial(trials.value, *shapes), "A binomial with a beta chance is beta-binomial"
            )
        case "Binomial", Point() as trials, _ if all_of(trials.value == 1):
            trial = Binomial(trials.value, second._mean())
            rounding = 4 * EPSILON / max(1 - np.max(trial.p), EPSILON)
            return Found(
                trial._resting_on(second).carrying(rounding), "One trial succeeds with the mean of its chance"
            )
        case "Binomial", _, Point() as chance if thinned := _thinned(first, chance.value):
            return Found(thinned, "Keeping each event with one chance leaves the family as it is")
        case "NegativeBinomial", Point() as successes, _ if shapes := beta_shapes(second):
            waits = BetaNegativeBinomial(successes.value, *shapes)
            return Found(waits, "A negative binomial with a beta chance is beta-negative-binomial")
    return None


def mean_chances(chances: Sequence[Law]) -> Found:
    """One categorical draw whose probabilities are random, and may depend on each other."""
    means = np.stack(np.broadcast_arrays(*(chance._mean() for chance in chances)), axis=-1)
    return Found(Categorical(means)._resting_on(*chances), "One outcome comes up with the mean of its chance")


def _thinned(counts: Law, chance: Numbers) -> Law | None:
    match counts:
        case Poisson():
            return Poisson(counts.rate * chance)
        case Binomial():
            return Binomial(counts.n, counts.p * chance, counts.q + counts.p * (1 - chance))
        case NegativeBinomial() if all_of(counts.start == 0):
            total = counts.p + chance * counts.q
            return NegativeBinomial(counts.successes, counts.p / total, chance * counts.q / total)
    return None
