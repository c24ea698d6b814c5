"""The test of a linear regression against its intercept alone, from R²."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.inference import Weight
from exactbayes.laws import GammaPower, Law, Region
from exactbayes.numerics.logs import log1pexp
from exactbayes.procedures.gprior import DEFAULT_R2_SCALE, r2_log_bf
from exactbayes.procedures.inputs.checks import BY_POSITION, refuse_given, require_broadcast, whole
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.standard.experiment import StandardExperiment, cached
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.procedures.standard.links import LOG
from exactbayes.procedures.standard.result import Context, StandardTest
from exactbayes.results import DataUsed, Step, recorded

MOST_PREDICTORS = 1e7


def zellner_siow(scale: float) -> Law:
    return GammaPower(0.5, scale**2 / 2, -1.0)


def scale_of(prior: Law) -> float | None:
    if isinstance(prior, GammaPower) and prior.a == 0.5 and prior.exponent == -1:
        return float(np.sqrt(2 * prior.scale))
    return None


class R2Likelihood(Likelihood):
    """The slopes are normal about zero, with n*g times the covariance of their least-squares estimates."""

    _batched = ("r2", "n", "p")
    link = LOG
    # It has one peak, but levels off at the null's height as g goes to zero.
    unimodal = False

    def __init__(self, r2: Any, n: Any, p: Any) -> None:
        self.r2, self.n, self.p = r2, n, p

    def log(self, x: Any) -> Floats:
        log_ng = x + np.log(self.n)
        odds = self.r2 / (1 - self.r2)
        fit = np.log1p(odds / (1 + (1 + odds) * np.exp(-log_ng)))
        log: Floats = ((self.n - 1) * fit - self.p * log1pexp(log_ng)) / 2
        return log

    def peak(self) -> tuple[Real, Real]:
        f = self.r2 / (1 - self.r2) * (self.n - self.p - 1) / self.p
        excess = np.maximum(f - 1, np.sqrt(2 / self.p))
        return np.log(excess / self.n), np.sqrt(2 / self.p + 2 / (self.n - self.p)) / np.sqrt(1 + 2 / self.p)

    def error(self, log: Any) -> Any:
        return super().error(log) - ROUNDING * self.n * np.log1p(-self.r2) / 2

    def mean_over(self, prior: Law) -> Weight | None:
        if (scale := scale_of(prior)) is None:
            return None
        return Weight(
            *self.in_blocks(lambda block: r2_log_bf(block.r2, block.n, block.p, scale)), "quadrature"
        )

    def statistics(self) -> dict[str, Any]:
        return {"r2": self.r2, "predictors": whole(self.p)}

    def steps(self) -> list[Step]:
        return [
            Step(
                "Likelihood: only R² is left",
                "The intercept and the variance have invariant priors, and the slopes a normal prior with n*g times\n"
                f"the covariance of their estimates. With R² = {self.r2:.6g}, n = {self.n:.15g} "
                f"and p = {self.p:.15g},\n"
                "L(g) = (1 + n*g)^((n-p-1)/2) * (1 + n*g*(1 - R²))^(-(n-1)/2).",
                r"L(g) = (1 + ng)^{(n-p-1)/2} \left(1 + ng(1 - R^2)\right)^{-(n-1)/2}",
            )
        ]


class R2Model(StandardExperiment):
    title = "Test of a regression's R²"
    parameters = ("g",)
    default_null = "g = 0"
    allowed = Region.interval(0, np.inf, (True, False))

    @property
    def prior_text(self) -> str:
        scale = scale_of(self.prior)
        return str(self.prior) + ("" if scale is None else f" (Zellner-Siow, scale {scale:.6g})")

    def _constants_of(self, law: Law) -> dict[str, float]:
        return super()._constants_of(law) if (scale := scale_of(law)) is None else {"scale": scale}

    def _varied(self, law: Any, changes: Mapping[str, float]) -> Law:
        return super()._varied(law, changes) if scale_of(law) is None else zellner_siow(changes["scale"])


@lru_cache(maxsize=128)
def _experiment(prior: str | Law | None, scale: float | None) -> R2Model:
    if prior is None:
        return R2Model(
            zellner_siow(DEFAULT_R2_SCALE if scale is None else float(BY_POSITION.positive(scale, "scale")))
        )
    refuse_given("with prior=, which has a scale of its own", scale=scale)
    return R2Model(prior)


@recorded
def r2_test(
    r2: Any,
    n: Any,
    p: Any,
    *,
    scale: float | None = None,
    prior: str | Law | None = None,
    data: Any = None,
    by: By = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayes factor of a linear regression against its intercept alone. The summaries broadcast to a batch.

    The parameter `g` is the prior variance of the standardised slopes, so that `g = 0` means no effect.

    Args:
        r2: The unadjusted R², or its column of `data`.
        n: The number of rows.
        p: The number of predictors, not counting the intercept.
        scale: The scale of the slopes' Cauchy prior, √2/4 unless given.
        prior: The law of `g`, in place of InverseGamma(1/2, scale=scale^2/2).
        by: Columns that label the rows of `data`, each of which is a test.
    """
    values, rows = (given := resolve(data, by)).summaries({"r2": r2, "n": n, "p": p})
    r2, n, p = rows.number(values["r2"], "r2"), rows.count(values["n"], "n", 3), rows.count(values["p"], "p")
    require_broadcast(r2=r2, n=n, p=p)
    rows.require(
        (r2 >= 0) & (r2 <= 1), "R² lies between 0 and 1, but r2 = {}. Give the unadjusted value.", r2
    )
    rows.require(
        r2 < 1,
        "r2 = 1 is a perfect fit, which leaves no variance. Look for a predictor that copies the outcome.",
    )
    rows.require(
        (p >= 1) & (p <= MOST_PREDICTORS), "p must be from 1 to {} predictors, not {}.", MOST_PREDICTORS, p
    )
    rows.require(n >= p + 2, "Too few rows: {} predictors need at least {}, but n = {}.", p, p + 2, n)
    experiment = cached(_experiment, prior, scale)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    used = (DataUsed("rows", whole(n), source=given.source),)
    context = Context("the variance of the standardised slopes", used, rows.labels)
    return StandardTest.of(experiment.posterior(R2Likelihood(r2, n, p), context), hypotheses)
