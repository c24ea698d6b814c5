"""Sensitivity by reweighting, against fitting afresh."""

import numpy as np
import pytest

import exactbayes as eb

RNG = np.random.default_rng(2)
ROWS = dict(zip("uvw", RNG.normal(size=(3, 150)), strict=True))
ROWS["y"] = RNG.random(150) < 1 / (1 + np.exp(-ROWS["u"]))
TEXT = "a ~ N(0, 4); b ~ N(k, s^2); c ~ N(0, 4); d ~ N(0, 4); y ~ Bernoulli(logistic(a + b*u + c*v + f*d*w))"
FIT = eb.Model(TEXT, s=1.0, k=0.0, f=1.0).fit(ROWS)


def points(posterior):
    return next(part.outer.rule.points for part in posterior.solution.parts if part.outer)


@pytest.mark.parametrize(
    ("change", "is_near"), [({"s": 2.0}, True), ({"f": 1.02}, True), ({"k": -40.0}, False)]
)
def test_points_are_kept_only_where_they_meet_the_aim(change, is_near):
    found, afresh = FIT.nearby(**change), FIT.with_constants(**change)
    assert np.array_equal(points(found)[0], points(FIT)[0]) == is_near
    assert not np.array_equal(points(afresh)[0], points(FIT)[0])
    assert found.log_evidence == pytest.approx(afresh.log_evidence, abs=3 * (found.error + afresh.error))
    assert found["b"].mean() == pytest.approx(afresh["b"].mean(), abs=0.01 * afresh["b"].std())


def test_a_sensitivity_is_that_of_fresh_fits():
    found = FIT.sensitivity("P(b > 1)", s=[0.5, 3])
    assert found.values == pytest.approx([FIT.with_constants(s=s).prob("b > 1") for s in (0.5, 3)], abs=0.007)


ROWS["g"] = np.arange(150) % 10
NORMAL, HEAVY = "b ~ N(k, s^2); ", "b ~ Mixture([0.5, 0.5], [N(0, 1), N(k, s^2)]); "
LINE, PLANE = "y ~ Bernoulli(logistic(b*u))", "a ~ N(0, 4); y ~ Bernoulli(logistic(a + b*u))"
# The likelihood has peaks at b = 0 and 40, and the first prior leaves nothing of the second.
TWINS = "v ~ N(b*(b - 40)/40, 1)"
GROUPS = "m ~ N(k, 4); b ~ HalfNormal(sd=s); a[g] ~ N(m, b^2); y ~ Bernoulli(logistic(a[g] + u))"


def nodes(posterior):
    outer = next(part.outer for part in posterior.solution.parts if part.outer)
    return outer.rule.points[:, 0] if len(outer.names) > 1 else outer.law.integral.weighted_nodes()[0]


@pytest.mark.parametrize(
    ("text", "change", "is_kept"),
    [
        (NORMAL + LINE, {"s": 1.5}, True),
        (NORMAL + LINE, {"k": 30.0}, False),
        (NORMAL + LINE, {"s": 0.001, "k": 1.0}, False),
        (HEAVY + LINE, {"s": 1e-5, "k": 1.1}, False),
        (NORMAL + TWINS, {"s": 100.0}, False),
        (HEAVY + TWINS, {"k": 40.0}, False),
        ("b ~ Unif(k, s); " + LINE, {"s": 3.0}, False),
        (NORMAL + PLANE, {"s": 1000.0}, True),
        (NORMAL + PLANE, {"k": 5.0}, True),
        (NORMAL + PLANE, {"k": 100.0}, False),
        (NORMAL + PLANE, {"s": 0.01}, False),
        (NORMAL + "a ~ N(0, 4); v ~ N(a*u + b*(b - 40)/40, 1); w ~ Cauchy(a, 1)", {"s": 100.0}, False),
        (NORMAL + "c ~ N(0, 4); " + PLANE.replace("b*u", "b*u + c*v"), {"s": 3.0}, True),
        (GROUPS, {"s": 2.0}, True),
    ],
)
def test_quadrature_is_reweighted_only_where_that_is_a_fresh_fit(text, change, is_kept):
    fit = eb.Model(text, s=1.0, k=0.0).fit(ROWS)
    found, afresh = fit.nearby(**change), fit.with_constants(**change)
    assert found.method == "quadrature"
    assert (np.isin(nodes(found), nodes(fit)).mean() > 0.5) == is_kept
    assert found.error <= 1.5 * afresh.error
    assert found.log_evidence == pytest.approx(afresh.log_evidence, abs=found.error)
    law, right = found["b"], afresh["b"]
    assert law.mean() == pytest.approx(right.mean(), rel=law.error)
    far = right.isf([0.3, 1e-6])
    assert law.sf(far) == pytest.approx(right.sf(far), rel=2 * law.error)
    if "40" in text:
        assert fit["b"].sf(20) < 1e-30 < 0.1 < law.sf(20)
