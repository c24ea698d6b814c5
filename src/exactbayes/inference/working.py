"""The steps from a posterior to a test, for `explain`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from exactbayes.errors import Error
from exactbayes.results import Derivation, Step

if TYPE_CHECKING:
    from exactbayes.inference.testing import HypothesisTest


def explain_test(test: HypothesisTest) -> Derivation:
    if test.shape:
        raise Error("A derivation is of one test, and this is a batch. Run the test on one row to see it.")
    before = test.fitted.explain().steps if test.fitted else ()
    sides = enumerate((test.hypotheses.null, test.hypotheses.alternative))
    lines = [
        f"H{j}: {side.label}" + (f", with prior {side.prior}" if side.prior and side.point is None else "")
        for j, side in sides
    ]
    return Derivation((*before, Step("Hypotheses", "\n".join(lines)), *_numbers(test)))


def _numbers(test: HypothesisTest) -> list[Step]:
    p0 = f"{test.p0:.6g}" if test.p0 or math.isinf(test.log_p0) else f"exp({test.log_p0:.8g})"
    direct = Step(
        "Posterior probability", f"p0 = P(H0 | data) = {p0}", rf"p_0 = P(H_0 \mid x) = \text{{{p0}}}"
    )
    if not test.has_bayes_factor:
        return [
            direct,
            Step("Bayes factor", "The prior is improper, so there are no prior odds to divide by."),
        ]
    q0 = f"{test.prior_p0:.6g}"
    bf10 = f"exp({test.log_bf10:.8g})" if 700 < abs(test.log_bf10) < math.inf else f"{test.bf10:.6g}"
    prior = Step("Prior probability", f"q0 = P(H0) = {q0}", rf"q_0 = P(H_0) = \text{{{q0}}}")
    if test.hypotheses.splits_prior or test.fitted is None:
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
