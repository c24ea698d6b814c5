"""Random expressions in the notation, and a check of their laws against literal simulation."""

import numpy as np

import exactbayes as eb

POSITIVE = [
    "Exp(1)",
    "Ga({s})",
    "ChiSq({k})",
    "Beta({s}, {t})",
    "Unif(0, {s})",
    "F({k}, 7)",
    "Weibull(shape={s}, scale={t})",
    "Pareto(shape={k}, scale={s})",
    "LogNormal(meanlog={c}, sdlog=0.5)",
    "HalfNormal(sd={s})",
    "InverseGamma({k}, scale={s})",
]
SIGNED = [
    "N(0, {s})",
    "N({c}, {s})",
    "StudentT({k})",
    "Laplace({s})",
    "Logistic({c}, {s})",
    "Cauchy({c}, {s})",
    "Unif(-1, {s})",
    "Poisson({s})",
    "Binomial({k}, 0.3)",
    "Bernoulli(0.4)",
    "DiscreteUnif(-2, {k})",
    "Geometric(0.4, start=0)",
]
# P stands for a positive expression and R for any.
POSITIVE_FORMS = [
    "(P + P)",
    "P*P",
    "P/(P)",
    "{s}*P",
    "(P)^{e}",
    "sqrt(P)",
    "({s} + |R|)",
    "logistic(min(R, 5))",
    "max(P, R)",
    "min(P, {s})",
    "sum(P, copies=3)",
    "max(P, copies={k})",
    "Gamma({s}, rate=P)",
    "Unif(0, P)",
]
SIGNED_FORMS = [
    "(R + R)",
    "(R - R)",
    "(P - P)",
    "R*R",
    "R/(P)",
    "({c} - R)",
    "(R)^2",
    "log(P)",
    "min(R, R)",
    "max(R, {c})",
    "mean(R, copies=2)",
    "min(R, copies={k})",
    "N(R, {s})",
    "N({c}, P)",
    "Poisson(min(P, 20))",
    "Mixture([0.3, 0.7], [R, P])",
]


def random_expression(rng, depth=2):
    """A program in which the names u (positive) and v may stand several times."""

    def filled(form):
        s, t = rng.choice([0.5, 1, 1.5, 2, 3], 2)
        c, e = rng.choice([-1, 0, 0.5, 2]), rng.choice([-1, -0.5, 0.5, 2])
        return form.format(s=s, t=t, c=c, e=e, k=rng.integers(2, 7))

    def build(positive, depth, named=True):
        if depth == 0 or rng.random() < 0.2:
            if named and rng.random() < 0.4:
                return "u" if positive or rng.random() < 0.4 else "v"
            return filled(rng.choice(POSITIVE if positive else SIGNED + POSITIVE[:4]))
        form = filled(rng.choice(POSITIVE_FORMS if positive or rng.random() < 0.25 else SIGNED_FORMS))
        form = form.replace("Poisson", "poisson")
        parts = [build(letter == "P", depth - 1) if letter in "PR" else letter for letter in form]
        return "".join(parts).replace("poisson", "Poisson")

    while True:
        text = f"u ~ {build(True, 0, named=False)}; v ~ {build(False, 0, named=False)}; {build(False, depth)}"
        try:
            eb.simulate(text, 2, seed=0)
        except eb.Error as refusal:
            if "copies would all be equal" in str(refusal):
                continue
        return text


def largest_deviation(law, draws):
    """How many standard errors lie between the law's distribution function and that of the draws, at worst."""
    points = np.quantile(draws, [0.03, 0.25, 0.5, 0.8, 0.97], method="lower")
    # Just past a value, so that its rounding does not decide on which side of an atom it falls.
    points += 1e-9 * np.abs(points) + 1e-12
    expected, seen = law.cdf(points), (draws <= points[:, None]).mean(axis=1)
    return np.max(np.abs(seen - expected) / np.sqrt((expected * (1 - expected) + 1e-3) / draws.size))
