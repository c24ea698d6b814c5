import pickle
from itertools import product

import numpy as np
import pytest
from linear.literal import factorial
from scipy import linalg, special, stats

import exactbayes as eb
from exactbayes.laws import Region


class Literal:
    """The posterior of `row` times the effects, over some models, by least squares at each point of a wide grid.

    A model is its columns after the intercept, and for each g its scale and the root of its prior precision.
    """

    def __init__(self, y, models, step=0.4):
        logs, loc, scale = map(
            np.concatenate, zip(*(self.nodes(y, step, *each) for each in models), strict=True)
        )
        self.log_weights = special.log_softmax(logs)
        self.t = stats.t(len(y) - 1, loc, np.where(scale > 0, scale, 1e-200))

    @staticmethod
    def nodes(y, step, columns, row, priors):
        x = np.column_stack([np.ones(len(y)), *columns, y])
        g = np.exp([*product(*(np.arange(2 * np.log(r) - 6, 36, step) for r, _ in priors))])
        stacked = np.zeros((len(g), 2 * x.shape[1], x.shape[1]))
        stacked[:, : x.shape[1]], start, logs = np.linalg.qr(x, mode="r"), 1, np.zeros(len(g))
        for (r, root), each in zip(priors, g.T, strict=True):
            span = slice(start, start := start + len(root))
            stacked[:, x.shape[1] :][:, span, span] = root / np.sqrt(each)[:, None, None]
            logs += stats.invgamma.logpdf(each, 0.5, scale=r**2 / 2) + np.log(step * each)
            logs += np.linalg.slogdet(root)[1] - len(root) / 2 * np.log(each)
        upper = np.linalg.qr(stacked, mode="r")
        pivots = np.abs(np.diagonal(upper, axis1=1, axis2=2))
        logs -= np.log(pivots[:, :-1]).sum(axis=1) + (len(y) - 1) * np.log(pivots[:, -1])
        along = np.linalg.solve(upper[:, :-1, :-1].mT, np.array(row, float)[None, :, None])[..., 0]
        scale = np.linalg.norm(along, axis=1) * pivots[:, -1] / np.sqrt(len(y) - 1)
        return logs, (along * upper[:, :-1, -1]).sum(axis=1), scale

    def log(self, name, x):
        with np.errstate(all="ignore"):
            return special.logsumexp(self.log_weights + getattr(self.t, name)(x))

    def std(self):
        weights = np.exp(self.log_weights)
        df, means, scale = self.t.args
        return np.sqrt(weights @ (scale**2 * df / (df - 2) + (means - weights @ means) ** 2))


def first_mean(data, random):
    """Of the first level of a, with and without a. With `random`, b is in both models."""
    contrasts = linalg.null_space(np.ones((1, 3)))
    subjects = [np.eye(data["b"].max() + 1)[data["b"]]] * random
    zeros = [0] * sum(each.shape[1] for each in subjects)
    priors = [(1.0, np.eye(len(zeros)))] * random
    full = ([contrasts[data["a"]], *subjects], [1, *contrasts[0], *zeros], [(0.5, np.eye(2)), *priors])
    return Literal(data["y"], [(subjects, [1, *zeros], priors), full])


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("subjects", [3, 8])
def test_means_with_a_random_factor_hold_their_error_far_out(monkeypatch, sampled, subjects):
    data = factorial((3, subjects), 2, lost=0.1)
    literal = first_mean(data, random=True)
    if sampled:
        monkeypatch.setattr("exactbayes.linear.means.TOLERANCES", {})
    law = eb.anova("y ~ a", data, random="b", random_slopes=False).means()[0]
    allowed = 3 * law.error + 1e-6
    assert law.std() == pytest.approx(literal.std(), rel=allowed)
    for tail in (0.005, 1e-5):
        assert literal.log("logcdf", law.ppf(tail)) == pytest.approx(np.log(tail), abs=allowed)
    for name in ("logsf", "logpdf"):
        assert getattr(law, name)(25.0) == pytest.approx(literal.log(name, 25.0), abs=allowed)


def test_an_all_but_impossible_model_can_own_a_tail():
    data = factorial((3, 2), 15, effect=0)
    data["y"] = data["y"] + 6 * (data["a"] == 0)
    law, literal = eb.anova("y ~ a", data).means()[0], first_mean(data, random=False)
    law = pickle.loads(pickle.dumps(law))
    assert law.logcdf([0.0, 2.0, 6.0]) == pytest.approx(
        [literal.log("logcdf", x) for x in (0, 2, 6)], abs=1e-6
    )
    between = np.exp(literal.log("logcdf", 2)) - np.exp(literal.log("logcdf", 1.5))
    assert law.between(1.5, 2) == pytest.approx(between, rel=1e-6, abs=0)
    assert law.log_prob(Region.interval(9, np.inf)) == pytest.approx(literal.log("logsf", 9), abs=1e-6)
    assert literal.log("logcdf", law.ppf(1e-40)) == pytest.approx(np.log(1e-40), abs=1e-6)


def test_a_slope_and_a_prediction_far_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2))
    x -= x.mean(axis=0)
    y = x @ [3, 0.6] + rng.normal(size=60)

    def literal(intercept, row):
        def model(has):
            priors = [(np.sqrt(2) / 4, np.linalg.qr(x[:, has], mode="r") / np.sqrt(60))] if has else []
            return [x[:, has]], [intercept, *np.array(row)[has]], priors

        return Literal(y, map(model, ([], [0], [1], [0, 1])), step=0.2)

    fit = eb.regression("y ~ u + v", {"y": y, "u": x[:, 0], "v": x[:, 1]})
    slope, mean = fit.coefficients()["u"], fit.predict(u=2, v=1, noise=False)[-1]
    for at in (-0.5, 0.1, 2.0):
        assert slope.logcdf(at) == pytest.approx(literal(0, [1, 0]).log("logcdf", at), abs=1e-8)
        assert mean.logpdf(at) == pytest.approx(literal(1, [2, 1]).log("logpdf", at), abs=1e-8)
    assert slope.ppf(fit.probabilities["v"] / 2) == 0
    assert slope.log_prob(Region.point(0)) == pytest.approx(
        np.log(fit.probabilities["1"] + fit.probabilities["v"])
    )
    assert literal(0, [1, 0]).log("logsf", slope.isf(1e-12)) == pytest.approx(np.log(1e-12), abs=1e-8)


def test_two_levels_of_a_random_factor_leave_a_mean_with_no_variance():
    means = eb.anova("y ~ a", factorial((3, 2), 4), random="b").means()
    assert np.isinf(means.sd).all()
    assert np.isfinite([means.low, means.high]).all()


def test_long_arrays_narrow_intervals_and_wide_regions_hold_far_out():
    data = factorial((3, 2), 3)
    law, literal = eb.anova("y ~ a", data).means()[0], first_mean(data, random=False)
    x = -np.arange(10.0, 60)
    assert law.logcdf(x) == pytest.approx([literal.log("logcdf", each) for each in x], abs=1e-6)
    assert law.log_between(50, 50.01) == pytest.approx(literal.log("logpdf", 50.005) + np.log(0.01), abs=1e-4)
    low, high = law.hdi(0.9999)
    assert np.exp(literal.log("logcdf", low)) + np.exp(literal.log("logsf", high)) == pytest.approx(
        1e-4, rel=1e-4
    )
    assert literal.log("logpdf", low) == pytest.approx(literal.log("logpdf", high), abs=1e-3)


def test_a_value_that_floats_cannot_standardise_is_refused():
    data = factorial((3,), 50)
    for law in (eb.anova("y ~ a", data).means()[0], eb.regression("y ~ x", data).coefficients()["x"]):
        with pytest.raises(eb.Error, match="too far out"):
            law.logsf(1.7e308)


def test_functions_of_an_estimate_hold_far_out():
    data = factorial((3, 2), 15, effect=0)
    data["y"] = data["y"] + 6 * (data["a"] == 0)
    means, expected = eb.anova("y ~ a", data).means(), first_mean(data, random=False).log("logcdf", 2)
    assert means["exp(mu[0])"].logcdf(np.exp(2)) == pytest.approx(expected, abs=1e-6)
    assert means[0].affine(2, 1).logcdf(np.linspace(5, 13, 30))[0] == pytest.approx(expected, abs=1e-6)


def test_a_tail_that_rests_on_too_many_models_is_refused(monkeypatch):
    monkeypatch.setattr("exactbayes.linear.means.AnovaModels.most_in_tails", 2)
    with pytest.raises(eb.Error, match="too far out"):
        eb.anova("y ~ a*b", factorial((2, 3), 5)).means()[0, 0].logsf(40)
