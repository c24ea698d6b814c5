"""Intervals that stop very near a nonzero end of a numerical law."""

import mpmath as mp
import numpy as np
import pytest

import exactbayes as eb


@pytest.mark.parametrize("distance", [1e-8, 1e-11, 1e-13])
def test_they_are_as_right_as_the_tails(distance):
    law, near, nearer = eb.law("Unif(1, 2)*Unif(1, 3)"), 6 - distance, 6 - distance / 3

    def above(z):
        return (6 - mp.mpf(z) + z * mp.log(mp.mpf(z) / 6)) / 2

    with mp.workdps(60):
        tail, inside = float(mp.log(above(near))), float(mp.log(above(near) - above(nearer)))
    assert law.log_prob(eb.Region.interval(near, np.inf)) == pytest.approx(tail, abs=law.error)
    assert law.log_between([near, near], [7, nearer]) == pytest.approx([tail, inside], abs=2 * law.error)
