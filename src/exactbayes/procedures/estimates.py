"""The test of any estimate that comes with a standard error."""

from functools import lru_cache
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error
from exactbayes.laws import Law, Normal, StudentT
from exactbayes.procedures.inputs.checks import require_broadcast
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.standard.experiment import StandardExperiment, cached
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.result import Context, StandardTest
from exactbayes.results import DataUsed, Step, recorded


class EstimateLikelihood(Likelihood):
    """A normal or t law about theta. Being symmetric, it is also the likelihood of theta about the estimate."""

    _batched = ("law",)
    is_ratio = False

    def __init__(self, law: Normal | StudentT) -> None:
        self.law = law
        # A t likelihood has one peak too, but tails too heavy for a window.
        self.unimodal = isinstance(law, Normal)

    def log(self, x: Any) -> Floats:
        log: Floats = self.law.logpdf(x)
        return log

    def peak(self) -> tuple[Real, Real]:
        return self.law.loc, self.law.scale

    def conjugate(self, prior: Law) -> tuple[Real, Law] | None:
        if not (isinstance(prior, Normal) and isinstance(self.law, Normal)):
            return None
        estimate, se = self.law.loc, self.law.scale
        spread = np.hypot(se, prior.scale)
        mean = estimate * (prior.scale / spread) ** 2 + prior.loc * (se / spread) ** 2
        return Normal(prior.loc, spread).logpdf(estimate), Normal(mean, se * (prior.scale / spread))

    def statistics(self) -> dict[str, Any]:
        return {"estimate": self.law.loc, "se": self.law.scale} | (
            {"df": self.law.df} if isinstance(self.law, StudentT) else {}
        )

    def steps(self) -> list[Step]:
        noise = f"StudentT({self.law.df:.6g})" if isinstance(self.law, StudentT) else "N(0, 1)"
        return [
            Step(
                "Likelihood",
                f"The estimate {self.law.loc:.6g} is a draw of theta + {self.law.scale:.6g}*{noise}.",
            )
        ]


class EstimateModel(StandardExperiment):
    title = "Test of an estimate"
    parameters = ("theta",)
    default_null = "theta = 0"


_experiment = lru_cache(maxsize=128)(EstimateModel)


@recorded
def estimate_test(
    estimate: Any,
    se: Any,
    df: Any = None,
    *,
    prior: str | Law | None = None,
    data: Any = None,
    by: By = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayesian test of a quantity `theta`, from its estimate and standard error, which broadcast to a batch.

    Args:
        estimate: The estimate, or its column of `data`.
        se: Its standard error.
        df: The degrees of freedom, for a t likelihood. Without them the likelihood is normal.
        prior: The law of `theta`, in the estimate's units. There is no default, as the units are yours.
        by: Columns that label the rows of `data`, each of which is a test.
        null: By default `theta = 0`. The other options are those of `ttest`.
    """
    if prior is None:
        raise Error(
            "An estimate has its own units, so there is no default prior. Give the sizes that theta may have, "
            'such as prior="Normal(0, sd=5)" or prior="Unif(0, 20)".'
        )
    values, rows = (given := resolve(data, by)).summaries({"estimate": estimate, "se": se, "df": df})
    estimate, se = rows.number(values["estimate"], "estimate"), rows.positive(values["se"], "se")
    df = None if df is None else rows.positive(values["df"], "df")
    require_broadcast(estimate=estimate, se=se, df=df)
    likelihood = EstimateLikelihood(Normal(estimate, se) if df is None else StudentT(df, estimate, se))
    used = (DataUsed("estimates", 1, source=given.source),) if given.source else ()
    experiment = cached(_experiment, prior)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    context = Context("the quantity that was estimated", used, rows.labels)
    return StandardTest.of(experiment.posterior(likelihood, context), hypotheses)
