"""One beta variable against another, by exact fractions and by quadrature."""

from fractions import Fraction
from math import comb, log

import numpy as np
import pytest
from scipy import integrate, special

import exactbayes as eb
from exactbayes.laws.mixed_tails import beta_race_log_tails


@pytest.mark.parametrize(
    "shapes", [(3, 9, 5, 4), (400, 3600, 330, 3670), (900, 2, 3, 700), (100, 10**7, 1, 10**5)]
)
def test_whole_shapes_give_a_hypergeometric_tail(shapes):
    a, b, c, d = shapes
    ways = sum(comb(a + b - 1, a + c - 1 - k) * comb(c + d - 1, k) for k in range(c))
    exact = Fraction(ways, comb(a + b + c + d - 2, a + c - 1))
    expected = log(exact.numerator) - log(exact.denominator)
    assert beta_race_log_tails(*np.array(shapes, dtype=float))[0] == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("shapes", [(3, 9, 5, 4), (50, 40, 12, 80), (0.5, 2, 0.7, 3), (400, 3600, 330, 3670)])
def test_the_expected_lead(shapes):
    a, b, c, d = shapes
    expected = integrate.quad(
        lambda t: special.betainc(a, b, t) * special.betaincc(c, d, t),
        0,
        1,
        points=[0.08, 0.1, 0.3],
        epsabs=0,
    )[0]
    assert eb.law(f"max(Beta({c}, {d}) - Beta({a}, {b}), 0)").mean() == pytest.approx(
        expected, rel=1e-8, abs=0
    )
