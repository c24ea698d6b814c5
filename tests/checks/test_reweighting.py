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
