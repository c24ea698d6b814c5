"""Tests on the Laplace model of the tutorial, against integrals of its literal likelihood."""

import pickle

import mpmath
import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

DATA = {"n": 30, "sum(|x|)": 240}
NULL = "3 <= theta <= 5"
PRIOR = stats.invgamma(2, scale=4)
POSTERIOR = stats.invgamma(32, scale=244)


def fit(prior="4/Ga(2)", **constants):
    return eb.Model(f"theta ~ {prior}; x ~ Laplace(theta)", **constants).fit(x=DATA)


def likelihood(theta):
    return mpmath.exp(30 - 240 / mpmath.mpf(theta)) * (8 / mpmath.mpf(theta)) ** 30


def marginal(*pieces, density=lambda theta: 16 * theta**-3 * mpmath.exp(-4 / theta)):
    """The likelihood averaged over a prior that is cut to some intervals."""

    def integral(f):
        return sum(
            mpmath.quad(f, [low, *(x for x in (4, 6, 8, 12) if low < x < high), high]) for low, high in pieces
        )

    return float(integral(lambda theta: likelihood(theta) * density(theta)) / integral(density))


REST = ((0, 3), (5, mpmath.inf))


def test_the_tutorials_numbers():
    test = fit().test(NULL)
    assert (test.p0, test.prior_p0, test.bf10) == pytest.approx((0.004341378, 0.1937321, 55.1068), rel=1e-6)
    assert test.bf10 == pytest.approx(marginal(*REST) / marginal((3, 5)), rel=1e-11)
    assert (test.p0 + test.p1, test.bf10 * test.bf01) == pytest.approx((1, 1))
    assert [test.estimate(loss) for loss in ("L0", "L1", "L2")] == [1, 1, test.p1]


def test_prior_p0_moves_the_probability_and_not_the_bayes_factor():
    plain, even = fit().test(NULL), fit().test(NULL, prior_p0=0.5)
    assert (even.bf10, even.p0) == pytest.approx((plain.bf10, 1 / (1 + plain.bf10)), rel=1e-12)
    assert even.posterior.prob(NULL) == pytest.approx(even.p0, rel=1e-8)


def test_a_point_null_takes_half_and_an_alternative_cuts_the_prior():
    test = fit().test("theta = 4", alternative="theta >= 4")
    assert test.prior_p0 == 0.5
    assert test.bf10 == pytest.approx(marginal((4, mpmath.inf)) / float(likelihood(4)), rel=1e-11)
    assert test.posterior["theta"].cdf(7) == pytest.approx(1 - POSTERIOR.sf(7) / POSTERIOR.sf(4), rel=1e-9)


def test_two_points():
    assert fit().test("theta = 4", "theta = 6").bf10 == pytest.approx(
        float(likelihood(6) / likelihood(4)), rel=1e-11
    )


def test_regions_that_do_not_fill_the_line_are_renormalised():
    test = fit().test(NULL, "theta > 6")
    inside = PRIOR.cdf(5) - PRIOR.cdf(3)
    assert test.prior_p0 == pytest.approx(inside / (inside + PRIOR.sf(6)), rel=1e-11)
    assert test.bf10 == pytest.approx(marginal((6, mpmath.inf)) / marginal((3, 5)), rel=1e-11)


def test_own_priors_give_a_bayes_factor_even_under_an_improper_model():
    test = fit("invariant").test(NULL, prior_p0=0.3, null_prior="Unif(3, 5)", alternative_prior="Unif(1, 20)")
    expected = marginal((1, 3), (5, 20), density=lambda _: 1) / marginal((3, 5), density=lambda _: 1)
    assert test.bf10 == pytest.approx(expected, rel=1e-9)


def test_an_improper_prior_gives_p0_and_refuses_the_bayes_factor():
    test = fit("invariant").test(NULL)
    assert test.p0 == pytest.approx(np.diff(stats.invgamma(30, scale=240).cdf([3, 5]))[0], rel=1e-11)
    assert test.decide(eb.ZeroOneLoss(19, 1)).bf10_threshold is None
    assert test.to_dict()["bf10"] is None
    for ask in (lambda: test.bf10, lambda: test.prior_p0, lambda: test.decide("bf10 > 3")):
        with pytest.raises(eb.Error, match="improper.*truncate"):
            ask()


@pytest.mark.parametrize(
    ("prior", "arguments", "cause"),
    [
        ("4/Ga(2)", {"null": "theta < 0"}, "prior probability zero"),
        ("4/Ga(2)", {"null": "theta > 0"}, "alternative.*prior probability zero"),
        ("4/Ga(2)", {"null": "theta = -1"}, "support"),
        ("4/Ga(2)", {"null": "thetta < 3"}, "Did you mean theta"),
        ("4/Ga(2)", {"null": NULL, "alternative": "theta > 4"}, "overlap"),
        ("4/Ga(2)", {"null": NULL, "prior_p0": 1}, "strictly between"),
        ("4/Ga(2)", {"null": NULL, "null_prior": "Unif(6, 7)"}, "no probability"),
        ("4/Ga(2)", {"null": "theta + 1/theta = 3"}, "one parameter"),
        ("4/Ga(2)", {}, "Name the null"),
        ("invariant", {"null": "theta = 4"}, "improper"),
        ("invariant", {"null": NULL, "prior_p0": 0.5}, "improper"),
    ],
)
def test_hypotheses_with_no_answer_are_refused(prior, arguments, cause):
    with pytest.raises(eb.Error, match=cause):
        fit(prior).test(**arguments)


def test_the_loss_and_its_two_thresholds_agree():
    test = fit().test(NULL)
    decision = test.decide(eb.ZeroOneLoss(a0=19, a1=1))
    assert (decision.reject, decision.p0_threshold) == (True, 0.05)
    assert decision.expected_loss == pytest.approx(19 * test.p0)
    assert decision.bf10_threshold == pytest.approx(19 * test.prior_p0 / (1 - test.prior_p0))
    assert test.decide(f"bf01 < 1/{decision.bf10_threshold}").p0_threshold == pytest.approx(0.05)
    assert test.decide(eb.ZeroOneLoss(a0=999, a1=1)).expected_loss == pytest.approx(test.p1)


def test_belief_and_change_of_belief_can_disagree():
    test = eb.HypothesisTest.from_probabilities(prior_p0=0.99, p0=0.9)
    assert test.bf10 == pytest.approx(11)
    assert not test.decide(eb.ZeroOneLoss()).reject


@pytest.mark.parametrize(
    ("quantity", "value"),
    [
        ("P(theta > 7)", POSTERIOR.sf(7)),
        ("P(theta > 10)", POSTERIOR.sf(10)),
        ("E(theta)", POSTERIOR.mean()),
        ("E(max(theta - 8, 0))", POSTERIOR.expect(lambda x: x - 8, lb=8)),
        ("sd(theta)/E(theta)", POSTERIOR.std() / POSTERIOR.mean()),
        ("width(theta, 0.9)", np.diff(POSTERIOR.interval(0.9))[0]),
        ("quantile(theta, 0.1)", POSTERIOR.ppf(0.1)),
        ("mean(|x|)", 8),
    ],
)
def test_rules_flip_at_the_value_of_their_quantity(quantity, value):
    test = fit().test(NULL)
    assert test.decide(f"{value * (1 - 1e-6)} < {quantity} < {value * (1 + 1e-6)}").reject
    assert not test.decide(f"{quantity} > {value * (1 + 1e-6)} or {quantity} < {value * (1 - 1e-6)}").reject


def test_rounding_does_not_decide_a_tie():
    # One success under a uniform prior has marginal probability 1/2, as under the null.
    test = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)").fit(x=[1]).test("p = 0.5")
    assert [test.decide(f"bf10 {op} 1").reject for op in ("<", "<=", ">", ">=")] == [False, True, False, True]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("p0 < 5", "probability"),
        ("bf > 3", "Did you mean"),
        ("theta > 3", r"E\(theta\)"),
        ("p0", "Expected a rule"),
    ],
)
def test_rules_with_no_meaning_are_refused(rule, cause):
    with pytest.raises(eb.Error, match=cause):
        fit().test(NULL).decide(rule)


def test_sensitivity_finds_where_the_decision_flips():
    curve = fit("b/Ga(2)", b=4).test(NULL).sensitivity("bf10 > 30", b=[4, 1, 16])
    assert curve.bf10 == pytest.approx([fit(f"{b}/Ga(2)").test(NULL).bf10 for b in (4, 1, 16)], rel=1e-12)
    assert curve.flips
    assert [fit(f"{b}/Ga(2)").test(NULL).bf10 for b in curve.flips] == pytest.approx([30] * len(curve.flips))


def test_sensitivity_of_a_posterior_quantity():
    assert fit("b/Ga(2)", b=4).sensitivity("E(theta)", b=[1, 9]).values == pytest.approx([241 / 31, 249 / 31])
    with pytest.raises(eb.Error, match="no constant c"):
        fit("b/Ga(2)", b=4).sensitivity(c=[1, 2])


def test_false_discovery_control_takes_the_longest_list_within_the_rate():
    tests = eb.ttest(t=np.random.default_rng(3).normal(2, 2, 500), n1=40)
    found = tests.discoveries(0.1)
    kept, left = tests.p0[found.reject], tests.p0[~found.reject]
    assert kept.max() < left.min()
    assert kept.mean() <= 0.1 < np.append(kept, left.min()).mean()
    assert found.to_frame("pandas")["reject"].sum() == found.count


def test_results_pickle():
    decision = pickle.loads(pickle.dumps(fit().test(NULL).decide("bf10 > 10")))
    assert decision.test.posterior["theta"].mean() == pytest.approx(244 / 31)
