"""Interval censoring, against SciPy's distribution functions."""

import json

import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb

LOW, HIGH = np.array([1, 2, 0, 3, -np.inf, 2, -np.inf]), np.array([2, 4, 1, np.inf, 3, 2, np.inf])
RATE = eb.Model("t ~ Ga(2); x ~ Exp(rate=t)")


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("Exp(rate=t)", lambda t: stats.expon(scale=1 / t)),
        ("N(t, 4)", lambda t: stats.norm(t, 2)),
        ("Weibull(shape=t, scale=3)", lambda t: stats.weibull_min(t, scale=3)),
        ("Unif(0, t)", lambda t: stats.uniform(0, t)),
        ("Poisson(t)", stats.poisson),
        ("Binomial(4, t/(1 + t))", lambda t: stats.binom(4, t / (1 + t))),
    ],
)
def test_both_ends_count(family, law):
    def moments(t):
        given = law(t[:, None])
        is_count = hasattr(given.dist, "pmf")
        chances = given.cdf(HIGH) - given.cdf(LOW - is_count)
        chances = np.where(LOW == HIGH, given.pmf(2) if is_count else given.pdf(2), chances)
        return chances.prod(axis=1) * stats.gamma.pdf(t, 2) * [t**0, t]

    total, first = sum(integrate.fixed_quad(moments, k, k + 1, n=40)[0] for k in range(35))
    fit = eb.Model(f"t ~ Ga(2); x ~ {family}").fit(x=eb.between(LOW, HIGH))
    assert (fit["t"].mean(), fit.log_evidence) == pytest.approx((first / total, np.log(total)), rel=1e-7)
    assert (fit.data[0].n, fit.data[0].censored) == (7, 6)


def test_open_and_equal_ends_keep_a_closed_form_and_narrow_ones_their_digits():
    assert str(RATE.fit(x=eb.between([1, 2], [1, np.inf]))["t"]).endswith("Ga(3)/4")
    assert RATE.fit(x=eb.between([1, 2], [1 + 1e-12, 2 + 1e-13]))["t"].mean() == pytest.approx(1, rel=1e-9)


def test_ends_in_a_file(cli, tmp_path):
    (path := tmp_path / "visits.csv").write_text("lo;hi;g\n1;2,5;a\n2;Inf;a\n-inf;1,5;b\n0,7;0,7;b\n;;b\n")
    halves = [eb.between([1, 2], [2.5, np.inf]), eb.between([-np.inf, 0.7], [1.5, 0.7])]
    batch = RATE.fit(path, x=eb.between("lo", "hi"), by="g")
    assert batch["t"].mean() == pytest.approx([RATE.fit(x=each)["t"].mean() for each in halves])
    result = json.loads(cli("fit", RATE.text, "--data", str(path), "--between", "x=lo,hi", "--json").out)
    assert result["log_evidence"] == pytest.approx(RATE.fit(x=halves[0]).update(x=halves[1]).log_evidence)


@pytest.mark.parametrize(
    ("low", "high", "cause"),
    [
        ([1, 3], [2, 2], "row 2.*lower end first"),
        ([1, 3], [2, None], "one end missing"),
        (np.inf, [np.inf], "holds no number"),
        (-3, [-1, 2], "outside the support"),
        ([1, 2], [3, 4, 5], "same length"),
    ],
)
def test_refusals(low, high, cause):
    with pytest.raises(eb.Error, match=cause):
        RATE.fit(x=eb.between(low, high))
