"""What is printed can be typed back, and a hint never points to something else."""

import numpy as np
import pytest
from laws.catalogue import CASES
from scipy import stats

import exactbayes as eb

TEXTS = [
    "2.5 + 0.3*StudentT(4)",
    "|3*Cauchy(0, 1)|",
    "|2*StudentT(5)|",
    "3*F(4, 7)",
    "5*Beta(2, 3)",
    "Ga(3)/Ga(4)",
    "2*Exp(1)/Ga(4)",
    "2/Exp(1)^0.25",
    "2*(Exp(1)/Exp(1))^0.2",
    "2*Ga(3)^0.3",
    "2*Beta(2, 3)^0.3",
    "2*(Ga(2)/Ga(3))^0.3",
    "N(1, 1)/sqrt(ChiSq(6)/6)",
    "2 + NegativeBinomial(successes=3, p=0.4)",
    "NegativeBinomial(successes=3, p=Beta(6, 2))",
    "truncate(N(0, 1), -1, inf)",
    "truncate(Poisson(4), 2, 6)",
    "Mixture([1/3, 1/3, 1/3], [Beta(2, 3), Point(0), 1 + 2*StudentT(3)])",
    "Categorical([1/7, 1/7, 1/7, 1/7, 1/7, 1/7, 1/7])",
    "Binomial(3, 1/3)^2",
    "NegativeBinomial(mean=3, shape=2)",
    "Phi(N(1, 2))",
    "probit(Beta(2, 3))",
    "tanh(N(0.3, 1))",
    "(N(0, 1) > 1)",
    "if(N(0, 1) > 1, Ga(2), 3)",
    "quantile(Ga(2), 0.25, copies=5)",
]
LAWS = {text: eb.law(text) for text in TEXTS} | {name: case.law for name, case in CASES.items()}
CHANCES = [0.03, 0.31, 0.52, 0.97]


@pytest.mark.parametrize("name", [name for name, law in LAWS.items() if "..." not in str(law)])
def test_each_side_of_a_printed_law_is_that_law(name):
    law = LAWS[name]
    for side in str(law).split(" = "):
        assert eb.law(side).ppf(CHANCES) == pytest.approx(law.ppf(CHANCES), rel=2e-4, abs=1e-9), side


@pytest.mark.parametrize("text", [*TEXTS, "falling power law", "rising tilt"])
def test_a_printed_law_is_a_prior(text):
    printed = str(LAWS[text]).split(" = ")[0]
    typed, passed = (
        eb.Model(f"m ~ {printed}; x ~ N(m, 1)"),
        eb.Model("m ~ prior; x ~ N(m, 1)", prior=LAWS[text]),
    )
    assert typed.fit(x=[1.5])["m"].mean() == pytest.approx(passed.fit(x=[1.5])["m"].mean(), rel=2e-4)


def test_students_t_and_the_half_cauchy_take_parameters():
    x, rng = np.array([0.3, 2.0, -1.0, 1.1]), np.random.default_rng(1)
    model = eb.Model("m ~ N(0, 4); s ~ HalfCauchy(2); x ~ StudentT(4, loc=m, scale=s)")
    m, s = np.linspace(-8, 8, 321)[:, None], np.exp(np.linspace(-5, 5, 201))
    weights = stats.norm.pdf(m, 0, 2) * stats.halfcauchy.pdf(s, scale=2) * s
    weights = weights * stats.t.pdf(x[:, None, None], 4, m, s).prod(axis=0)
    assert model.fit(x=x)["m"].mean() == pytest.approx((weights * m).sum() / weights.sum(), rel=1e-5)
    assert stats.kstest(model.simulate(2000, {"m": 3, "s": 2}, rng)["x"], stats.t(4, 3, 2).cdf).pvalue > 0.01
    halves = eb.Model("s ~ Ga(2); x ~ HalfCauchy(s)").simulate(2000, {"s": 3}, rng)["x"]
    assert stats.kstest(halves, stats.halfcauchy(scale=3).cdf).pvalue > 0.01
    assert eb.law("m ~ N(1, 4); StudentT(5, loc=m, scale=3)").var() == pytest.approx(4 + 9 * 5 / 3)
    assert eb.law("s ~ Point(1) + Bernoulli(0.5); HalfCauchy(s)").cdf(2) == pytest.approx(
        stats.halfcauchy.cdf(2, scale=[1, 2]).mean()
    )


@pytest.mark.parametrize(
    "text",
    ["StudentT(3, loc=0, scale=-1)", "HalfCauchy(0)", "Beta(2, 3, scale=-1)", "Lomax(shape=-1, scale=2)"],
)
def test_their_arguments_are_checked(text):
    with pytest.raises(eb.Error, match="must be positive"):
        eb.law(text)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[(name, "logistic") for name in ("inv_logit", "inv_logitt", "invlogit", "ilogit", "expit")],
        ("InvGamma", "InverseGamma"),
        ("student_t", "StudentT"),
        ("Bernuolli", "Bernoulli"),
        ("Gama", "Gamma"),
        ("Nromal", "Normal"),
        ("sqtr", "sqrt"),
        ("ln", "log"),
        ("log1p", "log(1 + x)"),
        ("log1p", "log(1 + x)"),
        ("cloglog", "log(-log(1 - p))"),
    ],
)
def test_a_hint_has_the_meaning_of_what_was_typed(typed, meant):
    with pytest.raises(eb.Error) as refusal:
        eb.law(f"{typed}(1)")
    assert f"Did you mean {meant}?" in str(refusal.value)


@pytest.mark.parametrize(
    "call",
    [
        *("sinh(1)", "sign(1)", "erf(1)", "lgamma(1)", "digamma(1)", "pgamma(1)", "logsumexp(1)", "f(1)"),
        *("Zeta(2)", "Gumbel(0, 1)", "Multinormal(0, 1)", "SkewNormal(1)", "InverseChiSq(3)", "Pareto2(1)"),
        *("LogitNormal(0, 1)", "LogUniform(1, 2)", "inv_sqrt(2)", "inv_Phi2(1)", "Cauchy(0, shape=1)"),
    ],
)
def test_a_near_name_with_another_meaning_is_not_offered(call):
    with pytest.raises(eb.Error) as refusal:
        eb.law(call)
    assert "Did you mean" not in str(refusal.value)
