"""The test of Kendall's tau, after van Doorn, Ly, Marsman and Wagenmakers (2018).

T* = (concordant - discordant pairs)/√(n(n - 1)(2n + 5)/18) is taken as N(1.5 tau √n, 1). The default prior is that
of a normal law's rho, carried to its tau = (2/π) asin(rho): (π/4) cos(π tau/2) where rho is uniform.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error
from exactbayes.inference import Sampling
from exactbayes.laws import Law
from exactbayes.laws.mapped import Mapped
from exactbayes.laws.maps import Monotone
from exactbayes.numerics.logs import Numbers, quiet
from exactbayes.procedures.inputs.history import History
from exactbayes.procedures.inputs.samples import Samples, complete
from exactbayes.procedures.pearson.model import CorrelationModel, stretched_beta
from exactbayes.procedures.pearson.ratio import log_cosh
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.links import TWICE_FISHER_Z, free_law
from exactbayes.procedures.standard.result import Context
from exactbayes.results import Step


class _TauOfRho(Monotone):
    """From 2 atanh(rho), which keeps the digits of a rho near ±1, under the prior with this `kappa`."""

    def __init__(self, kappa: float) -> None:
        self.kappa = kappa

    @quiet
    def forward(self, x: Numbers) -> Numbers:
        return np.arctan(np.sinh(x / 2)) * (2 / np.pi)

    @quiet
    def inverse(self, y: Numbers) -> Numbers:
        return 2 * np.arcsinh(np.sin(y * np.pi / 2) / np.sin(np.maximum(1 - abs(y), 0) * np.pi / 2))

    def log_slope(self, x: Numbers) -> Numbers:
        return -np.log(np.pi) - log_cosh(x / 2)

    def text(self, operand: str) -> str:
        return f"(2/pi)*asin(tanh(({operand})/2))"


class KendallModel(CorrelationModel):
    title = "Test of Kendall's tau"
    parameters = ("tau",)
    default_null = "tau = 0"
    default_text = "(2/pi)*asin({})"

    @staticmethod
    def default_prior(kappa: float) -> Law:
        return free_law(TWICE_FISHER_Z, stretched_beta(kappa)).map(_TauOfRho(kappa))

    @staticmethod
    def kappa_of(prior: Law) -> float | None:
        function = prior.function if isinstance(prior, Mapped) else None
        return function.kappa if isinstance(function, _TauOfRho) else None

    def sampling(self) -> Sampling:
        raise Error("Kendall's test has no model of the data. Plan the study with eb.CorrelationModel().")


class KendallLikelihood(Likelihood):
    """`score` is the number of concordant pairs less that of discordant ones."""

    _batched = ("score", "n", "tau_b")

    def __init__(self, score: Any, n: Any, tau_b: Any) -> None:
        self.score, self.n, self.tau_b = score, n, tau_b

    @property
    def _standardised(self) -> Any:
        return self.score / np.sqrt(self.n * (self.n - 1) * (2 * self.n + 5) / 18)

    def log(self, x: Any) -> Floats:
        mean = 1.5 * np.sqrt(self.n) * x
        return np.asarray(mean * (self._standardised - mean / 2))

    def peak(self) -> tuple[Real, Real]:
        width = 1 / (1.5 * np.sqrt(self.n))
        return self._standardised * width, width

    def statistics(self) -> dict[str, Any]:
        return {"tau_b": self.tau_b, "T": self._standardised}

    def steps(self) -> list[Step]:
        return [
            Step(
                "Likelihood: asymptotic",
                f"Among the n = {self.n:.15g} points, concordant less discordant pairs are S = {self.score:.15g}.\n"
                f"T = S/sqrt(n*(n - 1)*(2*n + 5)/18) = {self._standardised:.6g} is taken as N(1.5*tau*sqrt(n), 1).",
                r"T^* \sim N\left(\frac{3}{2}\tau\sqrt{n},\ 1\right)",
            )
        ]


def observe_tau(samples: Samples) -> tuple[KendallLikelihood, Context]:
    likelihood = _likelihood([pairs for (pairs,) in samples.values()], samples.shape)
    meaning = f"Kendall's rank correlation of {samples.names[0]}; its likelihood is asymptotic"
    replay = partial(_replay, samples.history) if samples.history else None
    return likelihood, Context(meaning, samples.used, samples.rows.labels, replay)


def _likelihood(tests: Sequence[Floats], shape: tuple[int, ...]) -> KendallLikelihood:
    from scipy.stats import kendalltau

    n = np.array([pairs.shape[1] for pairs in tests], float)
    tau_b = np.array([kendalltau(*pairs, method="asymptotic").statistic for pairs in tests])
    untied = np.array([[_untied_pairs(values) for values in pairs] for pairs in tests])
    score = np.rint(tau_b * np.sqrt(untied.prod(axis=1)))
    return KendallLikelihood(*(each.reshape(shape)[()] for each in (score, n, tau_b)))


def _untied_pairs(values: Floats) -> float:
    sizes = np.unique(values, return_counts=True)[1].astype(float)
    return float(values.size**2 - sizes @ sizes) / 2


def _replay(history: History) -> tuple[Floats, KendallLikelihood]:
    looks = [complete(pairs) for (pairs,) in history.load().so_far()]
    looks = [pairs for pairs in looks if pairs.shape[1] > 2 and np.ptp(pairs, axis=1).all()]
    return np.array([pairs.shape[1] for pairs in looks]), _likelihood(looks, (len(looks),))
