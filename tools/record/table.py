"""The questions. Each subject has the Python that makes it, and what is then asked of it, split by " | "."""

from typing import Any

import numpy as np
from scipy.special import expit

import exactbayes as eb


# fmt: off
def names() -> dict[str, Any]:
    """What the table's expressions can use. New columns go last, or the seeded values of the others change."""
    rng, n = np.random.default_rng(0), 60
    u, v, w = rng.normal(size=(3, n)).round(2)
    g, h, age = np.arange(n) % 6, np.arange(n) // 15, rng.integers(20, 80, n)
    effect, life = rng.normal(0, 0.7, 6)[g], (8 * rng.weibull(1.4, n) + 0.01).round(2)
    columns = {
        "u": u, "v": v, "w": w, "g": g, "h": h, "age": age, "arm": g % 2, "life": life,
        "y": (1 + 0.6 * u + effect + 0.3 * h + rng.normal(size=n)).round(2),
        "hit": rng.binomial(1, expit(0.3 + u - 0.5 * v + effect)),
        "count": rng.poisson(np.exp(0.8 + 0.3 * u + effect)),
        "two": rng.normal(4.0 * (u > 0) - 2, 1).round(2),
    }

    def fit(text: str, **values: Any) -> Any:
        return eb.Model(text).fit(**values) if values else eb.Model(text).fit(data=columns)

    def design(text: str, null: str, reject: Any, **rest: Any) -> Any:
        return eb.Design(eb.Model(text), null=null, reject=reject, **rest)

    return {
        **columns,
        "eb": eb, "law": eb.law, "fit": fit, "design": design, "D": columns,
        "cut": eb.censored(np.minimum(life, 10), right=life > 10),
        "schools": {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]},
        "wards": {"r": [0, 9, 4, 21, 3, 7, 5, 14], "n": [30, 90, 70, 300, 110, 95, 80, 100]},
    }


def _law(text: str, middle: float, far: float) -> tuple[str, str]:
    return (
        f"law({text!r})",
        f".cdf({middle}) | .logpdf({middle}) | .logsf({far}) | .ppf([0.01, 0.9]) | .mean()",
    )


def _about(name: str, far: float | None = None) -> str:
    asked = ["mean()", "std()", "interval(0.95)", *([] if far is None else [f"logsf({far})"])]
    return " | ".join(f"[{name!r}].{each}" for each in asked)


def _fit(text: str, values: str, *questions: str) -> tuple[str, str]:
    return f"fit({text!r}, {values})", " | ".join(questions)


_E = ".log_evidence"
_BF = ".log_bf10 | .effect.median() | .effect.interval(0.95)"
_SCHOOLS = "mu ~ N(0, 25); tau ~ {}; theta[i] ~ N(mu, tau^2); y[i] ~ N(theta[i], se[i]^2)"
_COIN = "'p ~ Beta(1, 1); x ~ Bernoulli(p)'"
_SPREADS = "m ~ N(0, 25); s ~ HalfNormal(sd=2); sa ~ HalfNormal(sd=1); a[g] ~ N(0, sa^2); "
_ABC = "a ~ N(0, 9); b ~ N(0, 9); c ~ N(0, 9); "

SUBJECTS = {
    "law: gamma": _law("3*Ga(2.5)", 6, 4000),
    "law: ratio of gammas": _law("3*Ga(4)/Ga(7)", 2, 1e9),
    "law: noncentral t": _law("N(2, 1)/sqrt(ChiSq(7)/7)", 2.5, 1e4),
    "law: truncated": _law("truncate(StudentT(4), 1, inf)", 2, 1e6),
    "law: mixture": _law("Mixture([0.3, 0.7], [N(-3, 1), Ga(2)])", 0.5, 900),
    "law: logit-normal": _law("logistic(N(1, 4))", 0.6, 0.999999),
    "law: density": _law("x ~ density(exp(-x^4 + x), -inf, inf); x", 0.2, 6),
    "algebra: product": _law("N(0, 1)*N(1, 1)", 0.7, 200),
    "algebra: sum": _law("Ga(2) + Logistic(0, 1)", 2, 300),
    "algebra: difference of betas": _law("Beta(100, 900) - Beta(130, 870)", -0.03, 0.3),
    "algebra: ratio": _law("Beta(12, 30)/Beta(9, 33)", 1.2, 50),
    "algebra: three laws": _law("LogNormal(meanlog=1, sdlog=0.4)*Beta(3, 8) + Ga(5)", 6, 80),
    "algebra: copies": _law("mean(Weibull(shape=2, scale=1), copies=30)", 0.9, 2),
    "algebra: maximum": _law("max(N(0, 1), Ga(2))", 1.5, 100),
    "algebra: heavy tail": _law("4/Exp(1) + Unif(0, 1)", 5, 1e12),
    "algebra: compound": _law("s ~ Ga(3); Normal(1, sd=s)", 2, 500),
    "algebra: compound count": ("law('r ~ exp(N(1, 0.25)); Poisson(r)')", ".pmf([0, 3]) | .logsf(200) | .mean()"),
    "closed: beta": _fit("p ~ Beta(2, 3); hit ~ Bernoulli(p)", "", _about("p", 0.999), _E,
        ".test('p = 0.5').log_bf10 | .predict('sum(hit)', m=20).pmf(9) | ['p'].hdi(0.9)"),
    "closed: gamma": _fit("r ~ Ga(2); count ~ Poisson(r)", "", _about("r", 40), _E, ".predict('count').logsf(90)"),
    "closed: summaries": _fit("theta ~ 4/Ga(2); x ~ Laplace(theta)", "x={'n': 30, 'sum(|x|)': 240}",
        ".test('3 <= theta <= 5').log_bf10 | .predict('x').sf(20) | .predict('mean(|x|)', m=9).ppf(0.9)"),
    "closed: normal": _fit("m ~ flat; s ~ invariant; y ~ N(m, s^2)", "", _about("m", 30), _about("m/s"),
        ".predict('y').logsf(50) | .prob('m > 1.5 and s < 1.4')"),
    "closed: line": _fit("a ~ flat; b ~ flat; s ~ invariant; y ~ N(a + b*u, s^2)", "", _about("b"),
        "['a + 2*b'].sf(3) | ['a/b'].median() | .predict('y', u=2).interval(0.9)"),
    "closed: two rates": _fit("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Binomial(40, a); z ~ Binomial(50, b)",
        "x=9, z=21", _about("b - a", 0.9), ".prob('b > a') | .test('b/a > 1.5').log_bf10"),
    "closed: batch": ("eb.Model('r ~ Ga(2); count ~ Poisson(r)').fit(data=D, by='g')", _about("r")),
    "one: Cauchy prior": _fit("m ~ Cauchy(0, 1); y ~ N(m, 2)", "", _about("m", 9), _E,
        ".test('m = 0').log_bf10 | .predict('y').logsf(30) | ['m'].hdi(0.9) | ['m'].mode()"),
    "one: shape": _fit("k ~ Exp(1); life ~ 4*Ga(k)", "", _about("k", 12), _E, ".predict('life').ppf(0.99)"),
    "one: two modes": _fit("m ~ N(0, 400); x ~ Cauchy(m, 1)", "x=[-9, -8.5, 11, 12]", _about("m", 90), _E),
    "one: kinks": _fit("m ~ N(0, 9); y ~ m + Laplace(1)", "", _about("m", 5), _E),
    "one: wall": _fit("b ~ exp(N(2, 1)); life ~ Unif(0, b)", "", _about("b", 500), _E),
    "one: a billion": _fit("p ~ logistic(N(0, 4)); x ~ Bernoulli(p)", "x={'n': 10**9, 'sum(x)': 3000}",
        _about("p", 4e-6)),
    "one: batch": ("eb.Model('m ~ Cauchy(0, 1); y ~ N(m, 1)').fit(data=D, by='g')", _about("m") + " | " + _E),
    "two: bioassay": _fit("a ~ flat; b ~ flat; d ~ Binomial(5, logistic(a + b*x))",
        "d=[0, 1, 3, 5], x=[-0.86, -0.3, -0.05, 0.73]", _about("b", 150), "['logistic(a)'].mean()",
        ".prob('a > 0 and b > 10') | .predict('d', x=0.1).pmf(5) | ['-a/b'].median()"),
    "two: gamma": _fit("k ~ Ga(2); r ~ Exp(1); life ~ Gamma(k, rate=r)", "", _about("k", 9), _about("k/r"), _E),
    "two: effect size": _fit("d ~ Cauchy(0, 1); s ~ invariant; u ~ N(d*s, s^2)", "", _about("d", 3),
        ".test('d = 0').log_bf10 | .predict('u').sf(2)"),
    "two: ages": _fit("a ~ N(0, 100); b ~ N(0, 1); count ~ Poisson(exp(a + b*age))", "", _about("b", 0.05), _E,
        ".predict('count', age=50).pmf(2)"),
    "two: batch": ("eb.Model('a ~ N(0, 4); b ~ N(0, 4); hit ~ Bernoulli(logistic(a + b*u))').fit(data=D, by='h')",
        "['b'].mean() | .prob('b > 0') | .log_evidence"),
    "three: logistic": _fit(_ABC + "hit ~ Bernoulli(logistic(a + b*u + c*v))", "", _about("b"), _E, ".prob('c < 0')"),
    "three: robust": _fit("a ~ N(0, 9); b ~ N(0, 9); s ~ Ga(2); y ~ a + b*u + s*StudentT(4)", "", _about("s"), _E),
    "four: Poisson": _fit(_ABC + "d ~ N(0, 9); count ~ Poisson(exp(a + b*u + c*v + d*w))", "", _about("b", 0.8), _E,
        ".prob('b > c') | .test('d = 0').log_bf10 | .predict('count', u=1, v=0, w=0).pmf(3)"),
    "four: normal errors": _fit(_ABC + "s ~ |Cauchy(0, 2)|; y ~ N(a + b*u + c*age, s^2)", "", _about("c"), _E),
    "five: mixture": _fit("a ~ N(0, 9); b ~ N(0, 9); s ~ Ga(3)/3; r ~ Ga(3)/3; q ~ Beta(4, 4); "
        "two ~ Mixture([q, 1 - q], [N(a, s^2), N(b, r^2)])", "", _about("max(a, b)"), _E),
    "six: logistic": _fit(_ABC + "d ~ N(0, 9); e ~ N(0, 1); f ~ N(0, 9); "
        "hit ~ Bernoulli(logistic(a + b*u + c*v + d*w + e*age + f*u*v))", "", _about("e"), _about("b - c"), _E),
    "groups: schools": _fit(_SCHOOLS.format("|Cauchy(0, 5)|"), "**schools", _about("tau", 300),
        _about("theta[0]", 90), _about("theta[0] - theta[2]"), _E, "['theta'].mean() | .test('tau = 0').log_bf10",
        ".predict('theta').ppf(0.9) | .predict('y', se=10).sf(30)"),
    "groups: spike on the spread": _fit(_SCHOOLS.format("Mixture([0.5, 0.5], [Point(0), HalfNormal(sd=5)])"),
        "**schools", ".prob('tau = 0') | ['mu'].mean()", _E),
    "groups: next study": ("eb.Model('t ~ earlier; x ~ N(t, 36)', earlier="
        f"fit({_SCHOOLS.format('HalfNormal(sd=5)')!r}, **schools).predict('theta')).fit(x=[14.0])", _about("t")),
    "groups: one-way": _fit(_SPREADS + "y ~ N(m + a[g], s^2)", "", _about("sa"), _about("a[1]"), _E),
    "groups: crossed": _fit(_SPREADS + "sb ~ HalfNormal(sd=1); b[h] ~ N(0, sb^2); y ~ N(m + a[g] + b[h], s^2)", "",
        "['m'].mean() | ['sb'].mean()", _E),
    "groups: beta-binomial": _fit("a ~ Ga(2); b ~ 10*Ga(2); p[i] ~ Beta(a, b); r[i] ~ Binomial(n[i], p[i])",
        "**wards", _about("p[0]"), "['a'].mean()", _E),
    "groups: gamma-Poisson": _fit("k ~ Ga(2); b ~ Exp(1); r[g] ~ Gamma(k, rate=b); count ~ Poisson(r[g])", "",
        _about("r[2]"), "['k'].mean()", _E),
    "groups: logit-normal": _fit("m ~ N(0, 9); s ~ HalfNormal(sd=1); b[i] ~ N(m, s^2); "
        "r[i] ~ Binomial(n[i], logistic(b[i]))", "**wards", _about("s"), _E,
        "['b[0]'].mean() | ['b[7] - b[3]'].mean()"),
    "groups: Poisson": _fit("m ~ N(0, 9); s ~ HalfNormal(sd=1); a[g] ~ N(m, s^2); count ~ Poisson(exp(a[g]))", "",
        _about("m"), "['a[1]'].mean()", _E),
    "groups: slopes": _fit(_SPREADS + "sb ~ HalfNormal(sd=1); b[g] ~ N(0.5, sb^2); y ~ N(m + a[g] + b[g]*u, s^2)", "",
        "['sb'].mean() | ['b[1]'].mean()", _E),
    "groups: with a covariate": _fit("m ~ N(0, 9); b ~ N(0, 9); s ~ HalfNormal(sd=1); a[g] ~ N(0, s^2); "
        "hit ~ Bernoulli(logistic(m + b*u + a[g]))", "", _about("b"), "['s'].mean()", _E),
    "censored: exponential": _fit("r ~ Ga(2)/10; x ~ Exp(rate=r)", "x=cut", _about("r"), _E),
    "censored: Weibull": _fit("k ~ Ga(2); s ~ exp(N(2, 1)); x ~ s*Exp(1)^(1/k)", "x=cut", _about("k", 5), _E,
        ".predict('x').sf(12) | .test('k = 1').log_bf10"),
    "censored: left": _fit("m ~ N(0, 9); s ~ Ga(2); x ~ N(m, s^2)", "x=eb.censored(y.clip(1), left=y < 1)",
        _about("m"), _E),
    "censored: then updated": ("fit('k ~ Ga(2); x ~ 8*Exp(1)^(1/k)', x=eb.discounted(life[:9], 0.5)).update(x=cut)",
        _about("k")),
    "discrete: trials": _fit("n ~ Poisson(30); x ~ Binomial(n, 0.3)", "x=[7, 11, 9]", _about("n", 200), _E),
    "discrete: trials and chance": _fit("n ~ DiscreteUnif(1, 200); p ~ Beta(2, 4); x ~ Binomial(n, p)",
        "x=[16, 18, 22, 25, 27]", _about("n"), "['p'].mean()", _E),
    "discrete: degrees of freedom": _fit("k ~ DiscreteUnif(1, 12); s ~ Ga(2); u ~ s*StudentT(k)", "",
        "['k'].pmf([2, 9]) | ['s'].mean()", _E),
    "discrete: latent classes": _fit("q ~ Beta(2, 2); z[i] ~ Bernoulli(q); two[i] ~ N(4*z[i] - 2, 1)", "",
        _about("q"), "['z[3]'].mean()", _E),
    "discrete: spike": _fit("d ~ Mixture([0.5, 0.5], [Point(0), Cauchy(0, 1)]); s ~ invariant; v ~ N(d, s^2)", "",
        ".prob('d = 0') | ['d'].mean() | ['s'].median() | .predict('v').sf(2)"),
    "discrete: change-point": _fit("k ~ DiscreteUnif(1, 9); a ~ Ga(2); b ~ Ga(2); "
        "x ~ Poisson(a + (b - a)*logistic(9*(t - k)))",
        "x=[5, 3, 6, 4, 1, 2, 0, 1, 3, 1], t=list(range(10))", "['k'].pmf(4) | ['a'].mean()", _E),
    "standard: t": ("eb.ttest(t=2.5, n1=30)", _BF + " | .effect.logsf(4) | .sensitivity(scale=[0.2, 2]).log_bf10"),
    "standard: t, far": ("eb.ttest(t=-30, n1=200, alternative='greater')", _BF),
    "standard: t, informed": ("eb.ttest(t=2.4, n1=50, n2=50, prior='0.35 + 0.102*StudentT(3)')", _BF),
    "standard: t, any prior": ("eb.ttest(t=2.4, n1=25, prior='Unif(-0.2, 1)')", _BF),
    "standard: t, interval": ("eb.ttest(t=0.3, n1=400, n2=400, null='|delta| < 0.2')", _BF),
    "standard: t, Welch": ("eb.ttest(mean1=5.1, sd1=0.8, n1=40, mean2=4, sd2=2.5, n2=12, equal_var=False)", _BF),
    "standard: t, batch": ("eb.ttest(t=3*u, n1=age)", _BF),
    "standard: meta": ("eb.meta_ttest(t=[1.1, 2.3, 1.8], n1=[30, 45, 60], n2=[30, 45, 0])", _BF),
    "standard: estimate": ("eb.estimate_test(5, se=10, prior='Ga(2)')", _BF),
    "standard: proportion": ("eb.proportion(115, 200, prior='logistic(N(0, 1))')", _BF),
    "standard: correlation": ("eb.correlation(u, y)", _BF),
    "standard: correlation, far": ("eb.correlation(r=-0.6, n=200, alternative='greater')", _BF),
    "standard: table": ("eb.contingency([[12, 5], [7, 16]], sampling='rows', alternative='log_odds_ratio > 0')", _BF),
    "standard: R squared": ("eb.r2_test(r2=[0.3, 0.99], n=50, p=3)", ".log_bf10"),
    "standard: A/B": ("eb.abtest([120, 150, 131], [1000]*3)", ".prob_best | .lift().median()"),
    "standard: A/B, means": ("eb.abtest(means=[5, 5.6], sds=[2, 3], n=[40, 30])", ".prob_best | .prob('b - a > 1')"),
    "standard: A/B, ratings": ("eb.abtest(ratings=[[4, 6, 20, 41, 29], [2, 3, 15, 44, 36]])", ".prob_best"),
    "linear: regression": ("eb.regression('y ~ u + v + w + age', D)", ".bf('u') | .bf('u + age', against='u') | "
        ".coefficients()['u'].mean() | .coefficients()['v'].sf(0) | .coefficients()['u'].interval(0.95) | "
        ".predict(u=[1, 2], v=0, w=0, age=40)[1].logsf(20) | .predict(u=[1, 2], v=0, w=0, age=40).high"),
    "linear: one factor": ("eb.anova('y ~ g', D)", ".bf('g') | .means().mean | .means().low | .pairwise('g').log_bf10"),
    "linear: two factors": ("eb.anova('y ~ arm*h', D)", ".bf('arm + h') | .bf('arm + h + arm:h') | .means().high"),
    "linear: random factor": ("eb.anova('y ~ h', D, random='g')", ".bf('h') | .means().mean"),
    "linear: covariate": ("eb.anova('y ~ h + u', D, covariates='u')", ".bf('h + u') | .means().sd"),
    "design: gamma sum": ("design('theta ~ 4/Ga(2); x ~ Laplace(theta)', '3 <= theta <= 5', 'bf10 > 10')",
        ".power(n=30, at={'theta': [2, 7]}).reject | .size(n=30).value | .sample_size(power=0.9, at={'theta': 7}).n"),
    "design: coin": (f"design({_COIN}, 'p <= 0.2', 'p0 < 0.025')", ".power(n=60, at={'p': 'Beta(8, 12)'}).reject | "
        ".smallest_effect(n=60, power=0.8).value | .calibrate(n=40, size=0.025).threshold"),
    "design: looks": (f"design({_COIN}, 'p <= 0.3', [None, None, 'p0 < 0.05'], accept='predictive_power < 0.1')",
        ".power(looks=[15, 30, 50], at={'p': 0.5}).reject | .predictive_power(n=50, x={'n': 20, 'sum(x)': 9}).reject"),
    "design: t": ("eb.Design(eb.TTestModel(groups=2), reject='bf10 > 10', accept='bf01 > 3')",
        ".power(n=[50, 100], at={'delta': [0, 0.5]}).reject | .power(n=80, at={'delta': 'N(0.5, 0.01)'}).reject | "
        ".bayes_factor(n=80, at={'delta': 0.5}).ppf(0.5) | .power(looks=[20, 40], at={'delta': 0.5}).reject"),
    "design: correlation": ("eb.Design(eb.CorrelationModel(), reject='bf10 > 6')",
        ".power(n=60, at={'rho': 0.3}).reject"),
    "design: Cauchy prior": ("design('m ~ Cauchy(0, 1); x ~ N(m, 1)', 'm = 0', 'bf10 > 5')",
        ".power(n=40, at={'m': 0.4}).reject | .power(looks=[20, 40, 60], at={'m': 0.4}).expected_n"),
    "design: two arms": ("design('a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)', 'b <= a', "
        "'p0 < 0.05')", ".power(n=40, at={'a': 0.3, 'b': 0.55}).reject"),
    "design: mean and variance": ("design('m ~ flat; s ~ invariant; x ~ N(m, s^2)', 'm <= 0', 'p0 < 0.05')",
        ".power(n=20, at={'m': 0.5, 's': 1}).reject"),
    "design: no statistic": ("design('m ~ N(0, 4); x ~ Logistic(m, 1)', 'm <= 0', 'p0 < 0.05')",
        ".power(n=15, at={'m': 0.8}, replicates=128).reject"),
}
# fmt: on
