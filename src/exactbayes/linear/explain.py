"""The derivations that `explain` gives."""

from exactbayes.linear.comparison import LinearComparison
from exactbayes.linear.layout import CellLayout
from exactbayes.results import Derivation, Step

_WHOSE = {
    "scale": "fixed terms",
    "random_scale": "random terms",
    "covariate_scale": "covariates, which share a g",
}


def explain_regression(result: LinearComparison, n: int, size: int, r2: float) -> Derivation:
    scale, best = result.scales["scale"], result.index(result.best)
    steps = (
        Step(
            "The model",
            f"{result.space.response.label} = mu + X beta + sigma*N(0, 1), "
            f"with the p columns of X centred, and n = {n}.",
            r"y = \mu + X\beta + \sigma\varepsilon, \quad \varepsilon \sim N(0, I)",
        ),
        Step(
            "The prior",
            "p(mu, sigma^2) is proportional to 1/sigma^2, and beta ~ N(0, g sigma^2 (X'X)^-1).\n"
            f"g ~ InverseGamma(shape=1/2, scale=n r^2/2), with r = {scale:.4g}.",
            r"p(\mu, \sigma^2) \propto \sigma^{-2}, \quad \beta \sim N(0, g\sigma^2 (X^\top X)^{-1}), \quad "
            r"g \sim \mathrm{IG}(1/2, nr^2/2)",
        ),
        Step(
            "Integrate out mu, beta and sigma",
            "Against the intercept alone, the Bayes factor is the mean over g of\n"
            "(1 + g)^((n - p - 1)/2) (1 + g (1 - R^2))^(-(n - 1)/2).",
            r"\mathrm{BF} = E_g\left[(1 + g)^{(n-p-1)/2} \, (1 + g(1 - R^2))^{-(n-1)/2}\right]",
        ),
        Step(
            "Integrate over g",
            f"For {result.best}, p = {size} and R^2 = {r2:.6g}, so that log BF = {result.log_evidences[best]:.6g}.",
        ),
    )
    return Derivation((*steps, _weighing(result)))


def explain_anova(result: LinearComparison, layout: CellLayout, is_balanced: bool) -> Derivation:
    sizes = ", ".join(f"{term} ({layout.width(layout.factors_of(term))})" for term in result.space.terms)
    scales = "; ".join(f"{value:.4g} for {_WHOSE[name]}" for name, value in result.scales.items())
    steps = (
        Step(
            "The model",
            f"{layout.response} = mu + sigma*(X theta + N(0, 1)), with n = {layout.n}.\n"
            "A fixed factor's columns are orthonormal contrasts, a random factor has one for each level, and an\n"
            f"interaction has their products. The terms and their numbers of effects are {sizes}.",
            r"y = \mu + \sigma \left(\sum_t X_t \theta_t + \varepsilon\right), \quad \varepsilon \sim N(0, I)",
        ),
        Step(
            "The prior",
            "p(mu, sigma^2) is proportional to 1/sigma^2. Each term's effects are N(0, g), with its own\n"
            f"g ~ InverseGamma(shape=1/2, scale=r^2/2). r is {scales}.",
            r"p(\mu, \sigma^2) \propto \sigma^{-2}, \quad \theta_t \sim N(0, g_t I), "
            r"\quad g_t \sim \mathrm{IG}(1/2, r_t^2/2)",
        ),
        Step(
            "Integrate out mu, theta and sigma",
            "With X and y centred, G the effects' prior covariance and V = I + X G X', the Bayes factor against\n"
            "the intercept alone is the mean over the g's of det(V)^(-1/2) (y' V^-1 y / y'y)^(-(n - 1)/2).",
            r"\mathrm{BF} = E_g\left[|V|^{-1/2} \left(\frac{y^\top V^{-1} y}{y^\top y}\right)^{-(n-1)/2}\right], "
            r"\quad V = I + XGX^\top",
        ),
        Step(
            "Integrate over the g's",
            "The design is balanced, so the terms' sums of squares are independent. Given sigma and the random\n"
            "terms' g's, each term needs one integral in one dimension, which all the models share."
            if is_balanced
            else "The terms are not orthogonal. Up to three g's are integrated by the trapezoid rule in their logs,\n"
            "and more by quasi-Monte Carlo on fixed points.",
        ),
    )
    return Derivation((*steps, _weighing(result)))


def _weighing(result: LinearComparison) -> Step:
    return Step(
        "Weigh the models",
        f"The prior on the {len(result.names):,} models is {result.model_prior}. Each posterior probability is in "
        f"proportion to prior times BF.\nThe best model is {result.best}, with log BF = "
        f"{result.log_bf(result.best):.6g} against {result.names[0]} and probability "
        f"{result.probabilities[result.best]:.4g}.",
        r"P(M \mid y) \propto P(M) \, \mathrm{BF}_M",
    )
