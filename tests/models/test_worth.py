"""The worth of robust mixtures, against the expected local information ratio in mpmath."""

import mpmath as mp
import pytest

import exactbayes as eb


def beta(a, b):
    """Each part is its text, and its log density, score and curvature on the natural scale."""

    def on_log_odds(u):
        p, q = 1 / (1 + mp.exp(-u)), 1 / (1 + mp.exp(u))
        return a * mp.log(p) + b * mp.log(q) - mp.log(mp.beta(a, b)), a * q - b * p, -(a + b) * p * q

    return f"Beta({a}, {b})", on_log_odds


def gamma(a, b):
    def on_logs(u):
        return a * (u + mp.log(b)) - b * mp.exp(u) - mp.loggamma(a), a - b * mp.exp(u), -b * mp.exp(u)

    return f"Gamma({a}, rate={b})", on_logs


def normal(mean, sd):
    return f"Normal({mean}, sd={sd})", lambda u: (mp.log(mp.npdf(u, mean, sd)), (mean - u) / sd**2, -(sd**-2))


COIN = "Bernoulli(t)", lambda u: 1 / (2 + 2 * mp.cosh(u)), [-120, -40, -15, *range(-6, 7), 15, 40, 120]
COUNT = "Poisson(t)", mp.exp, [-120, -40, -15, *range(-6, 14)]
TIME = "Exp(rate=t)", lambda u: 1, [-120, -40, -15, *range(-6, 14)]
MEASURE = "N(t, 4)", lambda u: 0.25, [-1000, -300, -100, -30, -10, *range(-4, 5), 10, 30, 100, 300, 1000]


@pytest.mark.parametrize(
    ("data", "weights", "parts"),
    [
        (COIN, [0.8, 0.2], [beta(3, 7), beta(1, 1)]),
        (COIN, [0.8, 0.2], [beta(12, 28), beta(1, 1)]),
        (COIN, [0.8, 0.2], [beta(6, 14), beta(0.5, 0.5)]),
        (COIN, [0.5, 0.5], [beta(120, 40), beta(1, 1)]),
        (COIN, [0.9, 0.1], [beta(1, 30), beta(1, 1)]),
        (COIN, [0.9, 0.1], [beta(30, 1.5), beta(0.5, 0.5)]),
        (COIN, [0.5, 0.5], [beta(9, 1.25), beta(1, 1)]),
        (COIN, [0.5, 0.3, 0.2], [beta(19, 57), beta(3.5, 9.4), beta(1, 1)]),
        (COUNT, [0.8, 0.2], [gamma(20, 10), gamma(1, 0.5)]),
        (COUNT, [0.8, 0.2], [gamma(4, 2), gamma(0.5, 0.1)]),
        (COUNT, [0.8, 0.2], [gamma(30, 3), gamma(0.001, 0.001)]),
        (TIME, [0.7, 0.3], [gamma(20, 10), gamma(1, 0.5)]),
        (MEASURE, [0.8, 0.2], [normal(1, 0.3), normal(0, 2)]),
        (MEASURE, [0.5, 0.3, 0.2], [normal(1, 0.2), normal(-1, 0.5), normal(0, 100)]),
    ],
)
def test_the_worth_of_a_robust_mixture(data, weights, parts):
    observation, information, points = data

    def integrand(u):
        logs, scores, curvatures = zip(*(part(u) for _, part in parts), strict=True)
        masses = [weight * mp.exp(log) for weight, log in zip(weights, logs, strict=True)]
        first = mp.fdot(masses, scores)
        second = mp.fdot(masses, [c + s**2 for c, s in zip(curvatures, scores, strict=True)])
        return (first**2 / mp.fsum(masses) - second) / information(u)

    with mp.workdps(70):
        wanted = mp.quad(integrand, points, method="gauss-legendre", maxdegree=4)
        if data is COUNT:
            # Below the first point only the vague part is left, whose information ratio is its rate.
            shape, rate = (float(each) for each in parts[-1][0][6:-1].split(", rate="))
            wanted += weights[-1] * rate * mp.gammainc(shape, 0, rate * mp.exp(points[0]), regularized=True)
    model = eb.Model(f"t ~ Mixture({weights}, [{', '.join(text for text, _ in parts)}]); x ~ {observation}")
    assert model.prior_worth() == pytest.approx(float(wanted), rel=1e-7)


@pytest.mark.parametrize("part", ["Beta(1, 9)", "Beta(9, 1)", "Beta(9, 0.8)"])
def test_a_worth_that_diverges_is_refused(part):
    with pytest.raises(eb.Error, match="diverges"):
        eb.Model(f"p ~ Mixture([0.5, 0.5], [{part}, Beta(0.5, 0.5)]); x ~ Bernoulli(p)").prior_worth()
