import json
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import special, stats
from scipy.interpolate import CubicSpline
from synthesis.grids import PRIORS, SE, Y, legendre, moments, mu_and_tau, normal_posterior, two_arms

import exactbayes as eb
from exactbayes.inference.checks.export import groups_of

NAMES = ["$\\frac{a$", "=1+1", "<b>x</b>", "Site [2019]", "mu", "a `b`"]
NESTED = {"study": list("ppqrrs")}


@pytest.fixture(scope="module")
def fit():
    return eb.meta(Y, SE, labels=NAMES, **PRIORS)


def test_random_effects_agree_with_a_grid(fit):
    mu, tau, weights = mu_and_tau(300)
    for y, se in zip(Y, SE, strict=True):
        weights = weights * stats.norm.pdf(y, mu, np.hypot(se, tau))
    precisions = SE**-2
    typical = 5 * precisions.sum() / (precisions.sum() ** 2 - precisions @ precisions)
    assert fit.log_evidence == approx(np.log(weights.sum()), abs=1e-7)
    for name, values in {"mu": mu, "tau": tau, "I2": tau**2 / (tau**2 + typical)}.items():
        assert (fit[name].mean(), fit[name].std()) == approx(moments(values, weights), rel=1e-6)
    for name, y, se in zip(NAMES, Y, SE, strict=True):
        shrunk = (y * tau**2 + mu * se**2) / (tau**2 + se**2)
        assert fit[f"theta[{name}]"].mean() == approx(moments(shrunk, weights)[0], rel=1e-6)
    high = fit.predict("theta").interval(0.95)[1]
    assert moments(stats.norm.cdf(high, mu, tau), weights)[0] == approx(0.975, abs=1e-5)


def test_the_text_is_the_model(fit):
    again = eb.Model(fit.model.text).fit(**fit.model.arguments())
    assert again.log_evidence == approx(fit.log_evidence, abs=1e-9)


def test_a_common_effect_and_the_test_of_heterogeneity(fit):
    common = eb.meta(Y, SE, prior="N(0, 1)", heterogeneity=0)
    evidence, mean, variance = normal_posterior(np.ones((6, 1)), [1], np.diag(SE**2), Y)
    assert (common["mu"].mean(), common["mu"].var()) == approx((mean[0], variance[0, 0]))
    assert fit.test("tau = 0").bf10 == approx(np.exp(fit.log_evidence) / evidence)


def test_moderators_and_several_effects_a_study():
    study, dose, kind = np.array([1, 1, 2, 3, 3, 4]), np.array([1, 2, 4, 2, 3, 6.0]), list("aabbba")
    priors = {"coefficients": "N(0, 0.25)", "tau_within": "HalfNormal(sd=0.5)"}
    fit = eb.meta(Y, SE, study=study, moderators={"dose": dose, "kind": kind}, priors=priors, **PRIORS)
    design = np.column_stack([np.ones(6), dose, np.equal(kind, "b")])
    spreads, shares = legendre(0, 3, 30)
    shares, total = shares * stats.halfnorm.pdf(spreads, scale=0.5), np.zeros(4)
    for j, k in np.ndindex(30, 30):
        covariance = spreads[j] ** 2 * (study[:, None] == study) + np.diag(SE**2 + spreads[k] ** 2)
        evidence, mean, _ = normal_posterior(design, [1, 0.5, 0.5], covariance, Y)
        total += shares[j] * shares[k] * evidence * np.append(1, mean)
    means = total[1:] / total[0]
    assert [fit[name].mean() for name in ("mu", "dose", "kind[b]")] == approx(means, rel=1e-4)
    assert fit.predict("theta", dose=5, kind="b").mean() == approx(means @ [1, 5, 1], rel=1e-4)


ARMS = {"mean": [5, 7], "sd": [2, 3], "n": [10, 20], "control_mean": 4, "control_sd": 2, "control_n": 10}


@pytest.mark.parametrize(
    ("given", "estimate", "se"),
    [
        (ARMS, 1, np.sqrt(0.8)),
        (ARMS | {"standardised": True}, 0.5 * 68 / 71, np.sqrt(0.2 + (0.5 * 68 / 71) ** 2 / 40)),
        ({"r": [0.6, 0.1], "n": [28, 50]}, np.log(2), 0.2),
        ({"mean": [5, 7], "sd": [2, 3], "n": [16, 20]}, 5, 0.5),
    ],
)
def test_summaries_become_effects(given, estimate, se):
    columns = eb.meta(**given).model.arguments()
    assert (columns["y"][0], columns["se"][0]) == approx((estimate, se))


def test_counts_with_zero_cells_have_their_exact_likelihood():
    counts = np.array([[0, 20, 2, 20], [0, 30, 0, 30], [3, 25, 5, 25], [12, 12, 9, 14]])
    names = ("events", "trials", "control_events", "control_trials")
    fit = eb.meta(**dict(zip(names, counts.T, strict=True)), **PRIORS)
    (mu, tau, weights), shifts = mu_and_tau(60, 24, 6), np.arange(-35, 35, 0.1)
    scores, shares = special.roots_hermitenorm(40)
    theta = mu[..., None] + tau[..., None] * scores
    for row in counts:
        own = CubicSpline(shifts, two_arms(shifts, *row))(theta) * shares / shares.sum()
        weights = weights * own.sum(axis=-1)
    assert fit.log_evidence == approx(np.log(weights.sum()), abs=1e-5)
    assert (fit["mu"].mean(), fit["tau"].mean()) == approx(
        [moments(x, weights)[0] for x in (mu, tau)], abs=1e-5
    )
    last = (own * theta).sum(axis=-1) / own.sum(axis=-1)
    assert fit["theta[4]"].mean() == approx(moments(last, weights)[0], abs=1e-4)
    assert pickle.loads(pickle.dumps(fit))["mu"].median() == fit["mu"].median()


def test_no_events_under_a_flat_prior_are_improper():
    with pytest.raises(eb.Error, match="improper"):
        eb.meta(events=[0, 0], trials=20, control_events=[3, 2], control_trials=20, prior="flat")


def test_leaving_out_and_adding_in_turn(fit):
    without, added = fit.leave_one_out(), fit.cumulative(order=[6, 5, 4, 3, 2, 1])
    assert without["mu"]["mean"][0] == approx(eb.meta(Y[1:], SE[1:], **PRIORS)["mu"].mean())
    assert added["mu"]["mean"][1] == approx(eb.meta(Y[4:], SE[4:], **PRIORS)["mu"].mean())
    assert list(added.keys["up to"]) == NAMES[::-1]


@pytest.mark.parametrize("average", [False, True])
def test_i2_without_a_study_has_the_typical_variance_of_the_rest(average):
    mu, tau, weights = mu_and_tau(300)
    for y, se in zip(Y[1:], SE[1:], strict=True):
        weights = weights * stats.norm.pdf(y, mu, np.hypot(se, tau))
    precisions = SE[1:] ** -2
    typical = 4 * precisions.sum() / (precisions.sum() ** 2 - precisions @ precisions)
    expected = moments(tau**2 / (tau**2 + typical), weights)[0]
    if average:
        expected = eb.meta(Y[1:], SE[1:], average=True, **PRIORS)["I2"].mean()
    without = eb.meta(Y, SE, average=average, **PRIORS).leave_one_out("I2")
    assert without["I2"]["mean"][0] == approx(expected, rel=1e-6)


@pytest.mark.parametrize("doses", ["1e-3 2e-3 n.r. 4e-3 5e-3 6e-3", "5 5 5 n.r. 10 <1"])
def test_a_slip_in_a_moderators_numbers_makes_no_factor(doses):
    with pytest.raises(eb.Error, match=r"n\.r\."):
        eb.meta(Y, SE, moderators={"dose": doses.split()})


@pytest.mark.parametrize("moderators", [{}, {"kind": "b", "dose": 7}])
def test_a_new_studys_estimate_is_its_effect_and_noise(moderators):
    fit = eb.meta(Y, SE, moderators={"kind": list("aabbab"), "dose": [1, 2, 3, 4, 5, 6]}, **PRIORS)
    effect, estimate = fit.predict("theta", **moderators), fit.predict("y", se=0.5, **moderators)
    assert (estimate.mean(), estimate.var()) == approx((effect.mean(), effect.var() + 0.25), rel=1e-5)


def test_one_study_says_how_much_is_the_prior():
    fit = eb.meta(0.3, 1.0, prior="N(0, 1)", heterogeneity=0)
    assert fit.prior_shares == approx({"mu": 0.5})
    assert "50% for mu" in str(fit)
    assert all("% for tau" in str(eb.meta(Y[:2], SE[:2], average=each)) for each in (False, True))


def test_default_priors_follow_the_units():
    small, large = eb.meta(Y, SE), eb.meta(1000 * Y, 1000 * SE)
    assert large["tau"].mean() == approx(1000 * small["tau"].mean(), rel=1e-5)


@pytest.mark.parametrize("given", [{}, {"prior": "N(0, 1e6)"}])
def test_the_scale_of_peese_follows_the_units(given):
    grams = eb.meta(1000 * Y, 1000 * SE, **given).model.rewritten(has_biases=True)
    assert grams.constants["peese_scale"] == approx(0.005, rel=0.15)


def test_one_arms_default_priors_reach_its_level():
    rare = eb.meta(events=[30, 90, 50], trials=[1e6, 2e6, 1e6])
    assert rare["mu"].median() == approx(np.log(170 / 4e6), abs=0.1)
    near, far = (eb.meta(mean=np.add([0, 4, -2], level), sd=12, n=100) for level in (100, 1000))
    assert near["tau"].mean() == approx(far["tau"].mean(), rel=1e-3)


def test_no_answer_hangs_on_a_moderators_origin():
    def answers(origin):
        x = {"year": origin + np.array([0, 4, 1, 10, 12, 20])}
        averaged, nested = (eb.meta(Y, SE, moderators=x, **each) for each in ({"average": True}, NESTED))
        return averaged.inclusion().bf["effect"], nested["theta[p]"].mean(), nested.predict("theta").mean()

    assert answers(2000) == approx(answers(0), rel=1e-5)


def test_a_factor_is_tested_across_averaged_models():
    full, without = (
        eb.meta(Y, SE, average=True, moderators=x, **PRIORS) for x in ({"k": list("abcabc")}, None)
    )
    assert full.test("k = 0").log_bf10 == approx(full.evidence().log - without.evidence().log)


def test_checks_and_draws(fit):
    without = eb.meta(Y[1:], SE[1:], **PRIORS)
    assert fit.loo().pointwise[0] == approx(fit.log_evidence - without.log_evidence, abs=1e-7)
    assert fit.levels == {"theta": tuple(NAMES)}
    common = groups_of(eb.meta(Y, SE, heterogeneity=0), 3, 2, 0)
    assert np.array_equal(common["posterior"]["tau"], np.zeros((2, 3)))


def test_a_small_ratio_keeps_its_digits():
    printed = str(eb.meta(events=12, trials=12, control_events=9, control_trials=14, heterogeneity=0))
    assert "14.47 [0.71, 295.24]" in printed
    ax = eb.meta(events=3, trials=1000, heterogeneity=0).plot(Figure().add_subplot())
    assert ax.texts[0].get_text().startswith("0.0030 [0.0010, ")
    assert "0.01" in [each.get_text() for each in ax.get_xticklabels()]


def test_names_stay_text(fit, tmp_path):
    ax = fit.plot(Figure().add_subplot())
    ax.figure.savefig(tmp_path / "forest.png")
    assert [each.get_text() for each in ax.get_yticklabels()][1:] == [*NAMES[1:], "Pooled", "A new study"]
    assert "&lt;b&gt;x" in fit._repr_html_() and "<b>x" not in fit._repr_html_()
    fit.leave_one_out().write(tmp_path / "table.csv")
    assert "\n=1+1" not in (tmp_path / "table.csv").read_text()


def test_the_plots_show_the_numbers(fit):
    forest, funnel, without = (
        fit.plot(Figure().add_subplot(), k) for k in ("forest", "funnel", "leave-one-out")
    )
    diamond = forest.patches[0].get_xy()[:, 0]
    assert (diamond.min(), diamond.max()) == approx(fit["mu"].interval(0.95))
    assert np.array_equal(funnel.lines[-1].get_xydata(), np.column_stack([Y, SE]))
    assert without.lines[-1].get_xdata() == approx(fit.leave_one_out()["mu"]["median"])


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"effect": [1, 2], "se": [1, 0]}, "study B, the standard error must be positive"),
        ({"events": [3, 30], "trials": 20}, "study B, there are more events than trials"),
        (
            {"events": 3, "trials": 20, "control_events": [21, 2], "control_trials": 20},
            "study A, there are more",
        ),
        ({"r": [0.2, 1], "n": 30}, "study B, r must lie"),
        ({"effect": [1, 2]}, "Give effect, se"),
        ({"effect": [1, 2], "se": [1, 1, 1]}, "one value for each row"),
        ({"effect": [1, 2], "se": 1, "heterogeneity": "N(0, 1)"}, "tau is a standard deviation"),
        ({"effect": [1, 2], "se": 1, "moderators": {"x": [3, 3]}}, "same value in every study"),
        ({"events": [3, 4], "trials": 20, "bias": True}, "one estimate a study"),
    ],
)
def test_refusals(given, reason):
    with pytest.raises(eb.Error, match=reason):
        eb.meta(**given, labels=["A", "B"])


def test_the_command_reads_a_file_and_drops_an_incomplete_row(cli, tmp_path):
    (file := tmp_path / "studies.csv").write_text("name,g,se\nA,0.42,0.2\nB,,0.1\nC,0.11,0.12\n")
    printed = json.loads(cli("meta", file, "--effect", "g", "--se", "se", "--labels", "name", "--json").out)
    assert printed["summary"]["mu"]["mean"] == approx(eb.meta(Y[:2], SE[:2])["mu"].mean())
    assert printed["data"][0]["dropped"] == 1


def test_a_design_plans_further_studies():
    model = eb.meta(Y, SE, **PRIORS).model
    design = eb.Design(model, reject="P(mu > 0) > 0.5", population={"se": [0.2]})
    # With equal errors the rule is met where the mean estimate is positive.
    found = design.power(n=4, at={"mu": 0.1, "tau": 0.3}, replicates=60)
    assert found.reject == approx(stats.norm.cdf(0.1 / np.sqrt(0.13 / 4)), abs=0.17)


def test_a_ratio_in_a_new_study_has_only_the_moments_that_the_tail_of_tau_allows():
    def ratio(sd):
        return eb.meta(Y, SE, prior="N(0, 1)", heterogeneity=f"HalfNormal(sd={sd})").predict("exp(theta)")

    def moment(order):
        """Under HalfNormal(sd=0.5), whose tail just cancels the rise of the second moment."""
        tau = np.sinh(t := np.linspace(0, 9, 9001))
        v = np.square(SE)[:, None] + tau**2
        precision, total = 1 + (1 / v).sum(axis=0), (np.c_[Y] / v).sum(axis=0) + order
        logs = total**2 / precision - np.log(precision) - (np.log(v) + np.c_[Y] ** 2 / v).sum(axis=0)
        return np.trapezoid(np.exp(logs / 2 + (order**2 / 2 - 2) * tau**2) * np.cosh(t))

    mean, second = moment(1) / moment(0), moment(2) / moment(0)
    assert (ratio(0.5).mean(), ratio(0.5).var()) == approx((mean, second - mean**2), rel=1e-7)
    assert ratio(0.7).mean() < ratio(0.7).std() == ratio(2).mean() == np.inf
    odds = eb.meta(events=[14, 9, 31, 6], trials=[60, 45, 110, 40]).predict("exp(theta)")
    with pytest.raises(eb.Error, match="edge of being infinite"):
        odds.mean()
    assert odds.to_dict()["mean"] is None
