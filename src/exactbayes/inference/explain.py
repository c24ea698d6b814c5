"""The steps from a posterior to a test, for `explain`."""

import math

from scipy.special import expit

from exactbayes.inference.hypotheses import Hypotheses
from exactbayes.results import Derivation, Step


def explain_test(
    posterior: Derivation | None, hypotheses: Hypotheses, log_p0: float, log_bf10: float | None
) -> Derivation:
    """There is no Bayes factor under an improper prior, and no `posterior` for a test that was not fitted."""
    sides = enumerate((hypotheses.null, hypotheses.alternative))
    lines = [f"H{j}: {side.description}" for j, side in sides]
    numbers = _numbers(hypotheses, log_p0, log_bf10, by_odds=hypotheses.splits_prior or posterior is None)
    return Derivation(
        (*(posterior.steps if posterior else ()), Step("Hypotheses", "\n".join(lines)), *numbers)
    )


def _numbers(hypotheses: Hypotheses, log_p0: float, log_bf10: float | None, by_odds: bool) -> list[Step]:
    p0 = f"{math.exp(log_p0):.6g}" if math.exp(log_p0) or math.isinf(log_p0) else f"exp({log_p0:.8g})"
    direct = Step(
        "Posterior probability", f"p0 = P(H0 | data) = {p0}", rf"p_0 = P(H_0 \mid x) = \text{{{p0}}}"
    )
    if log_bf10 is None or hypotheses.log_prior_odds is None:
        return [
            direct,
            Step("Bayes factor", "The prior is improper, so there are no prior odds to divide by."),
        ]
    q0 = f"{expit(-hypotheses.log_prior_odds):.6g}"
    bf10 = f"exp({log_bf10:.8g})" if 700 < abs(log_bf10) < math.inf else f"{math.exp(log_bf10):.6g}"
    prior = Step("Prior probability", f"q0 = P(H0) = {q0}", rf"q_0 = P(H_0) = \text{{{q0}}}")
    if by_odds:
        odds = Step(
            "Bayes factor: posterior odds over prior odds",
            f"BF10 = (p1/p0)/(q1/q0) = {bf10}",
            rf"B_{{10}} = \frac{{p_1/p_0}}{{q_1/q_0}} = \text{{{bf10}}}",
        )
        return [prior, direct, odds]
    ratio = Step(
        "Bayes factor: the likelihood averaged over the prior within each hypothesis",
        f"BF10 = f(data | H1)/f(data | H0) = {bf10}",
        rf"B_{{10}} = \frac{{f(x \mid H_1)}}{{f(x \mid H_0)}} = \text{{{bf10}}}",
    )
    updated = Step(
        "Posterior probability",
        f"p0 = 1/(1 + BF10*q1/q0) = {p0}",
        rf"p_0 = \frac{{1}}{{1 + B_{{10}}\, q_1/q_0}} = \text{{{p0}}}",
    )
    return [prior, ratio, updated]
