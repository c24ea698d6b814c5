"""The outcome of a Bayesian test: posterior probabilities and the Bayes factor, held in logs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit

from exactbayes.arrays import Real, plain
from exactbayes.errors import Error
from exactbayes.inference.decisions import Decision, Discoveries, decide, discover
from exactbayes.inference.explain import explain_test
from exactbayes.inference.hypotheses import IMPROPER, Hypotheses, Hypothesis, log_odds_against
from exactbayes.inference.losses import ZeroOneLoss
from exactbayes.inference.sensitivity import Sensitivity, vary_prior
from exactbayes.inference.tables import Tabular, with_keys
from exactbayes.numerics.roots import EPSILON
from exactbayes.results import DataUsed, Derivation, Method, least_exact, recorded, recorded_attribute

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior

_ROUNDING = 4 * EPSILON


class Weight(NamedTuple):
    """The log integral of likelihood times prior over a hypothesis, and the absolute error of that log."""

    log: Real
    error: Real = 0.0
    method: Method = "closed form"


def _weight(posterior: Posterior, side: Hypothesis) -> Weight:
    if (before := side.marginal) is None or side.point is None:
        return posterior.log_weight(side)
    assert side.event is not None
    after = posterior.law_of(side.event.events[0].expression)
    log = after.logpdf(side.point) - before.logpdf(side.point)
    return Weight(log, after.error + before.error, least_exact(after.method, before.method))


class HypothesisTest(Tabular):
    """A null hypothesis weighed against an alternative. In a batch, each number is an array.

    Attributes:
        hypotheses: The two hypotheses, with their priors.
        fitted: The posterior under the experiment's own prior, if there is one.
    """

    def __init__(
        self, hypotheses: Hypotheses, null: Weight, alternative: Weight, fitted: Posterior | None = None
    ) -> None:
        self.hypotheses = hypotheses
        self.fitted = fitted
        self._weights = (null, alternative)
        neither = (null.log == -np.inf) & (alternative.log == -np.inf)
        if neither if type(neither) is bool else neither.any():
            raise Error("The data are impossible under both hypotheses, so neither can be preferred.")

    @classmethod
    def of(cls, posterior: Posterior, hypotheses: Hypotheses) -> Self:
        """Weigh hypotheses that are already set up."""
        null, alternative = (_weight(posterior, side) for side in (hypotheses.null, hypotheses.alternative))
        return cls(hypotheses, null, alternative, posterior)

    @staticmethod
    def from_probabilities(prior_p0: float, p0: float) -> HypothesisTest:
        """The test in which the null's probability went from `prior_p0` to `p0`."""
        before, after = log_odds_against(prior_p0, "prior_p0"), log_odds_against(p0, "p0")
        hypotheses = Hypotheses(Hypothesis("H0"), Hypothesis("H1"), before)
        return HypothesisTest(hypotheses, Weight(0.0), Weight(after - before))

    @property
    def null(self) -> str:
        return self.hypotheses.null.label

    @property
    def alternative(self) -> str:
        return self.hypotheses.alternative.label

    @property
    def has_bayes_factor(self) -> bool:
        """False under an improper prior, where only `p0` and `p1` are defined."""
        return self.hypotheses.log_prior_odds is not None

    @property
    def log_prior_odds(self) -> float:
        """Of the alternative against the null."""
        if (odds := self.hypotheses.log_prior_odds) is None:
            raise Error(f"There is no Bayes factor and no prior probability of the null: {IMPROPER}")
        return odds

    @property
    def log_bf10(self) -> Any:
        """The natural log of the Bayes factor for the alternative."""
        hypotheses, (null, alternative) = self.hypotheses, self._weights
        if hypotheses.log_prior_odds is None:
            raise Error(f"There is no Bayes factor: {IMPROPER}")
        return plain(
            alternative.log - null.log + (hypotheses.null.log_mass - hypotheses.alternative.log_mass)
        )

    @property
    def log_odds(self) -> Any:
        """The log posterior odds of the alternative against the null."""
        if self.has_bayes_factor:
            return self.log_bf10 + self.log_prior_odds
        return plain(self._weights[1].log - self._weights[0].log)

    @property
    def bf10(self) -> Any:
        """The Bayes factor for the alternative. Past 1e308 it is inf; `log_bf10` is still right."""
        return _exp(self.log_bf10)

    @property
    def bf01(self) -> Any:
        """The Bayes factor for the null."""
        return _exp(-self.log_bf10)

    @property
    def p0(self) -> Any:
        """The posterior probability of the null."""
        return plain(expit(-self.log_odds))

    @property
    def p1(self) -> Any:
        """The posterior probability of the alternative."""
        return plain(expit(self.log_odds))

    @property
    def log_p0(self) -> Any:
        return plain(log_expit(-self.log_odds))

    @property
    def log_p1(self) -> Any:
        return plain(log_expit(self.log_odds))

    @property
    def prior_p0(self) -> float:
        """The prior probability of the null."""
        return float(expit(-self.log_prior_odds))

    @property
    def method(self) -> Method:
        return least_exact(*(weight.method for weight in self._weights))

    @property
    def error(self) -> Any:
        null, alternative = self._weights
        logs = (
            null.log,
            alternative.log,
            self.hypotheses.null.log_mass,
            self.hypotheses.alternative.log_mass,
        )
        size = sum(np.abs(np.nan_to_num(log, posinf=0, neginf=0)) for log in logs)
        return plain(null.error + alternative.error + _ROUNDING * (1 + size))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the batch: () for one test."""
        return np.broadcast_shapes(*(np.shape(weight.log) for weight in self._weights))

    @property
    def data(self) -> Sequence[DataUsed]:
        """How many values of each variable were used and dropped."""
        return self.fitted.data if self.fitted else ()

    @property
    def keys(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.fitted.batch_keys if self.fitted else {}

    @cached_property
    @recorded_attribute
    def posterior(self) -> Posterior:
        """The posterior under the prior that the hypotheses imply. Beside a point null, that of the alternative."""
        if self.fitted is None:
            raise Error("This test was made from probabilities alone, so it has no posterior.")
        return self.hypotheses.implied_posterior(self.fitted)

    @recorded
    def decide(self, rule: str | ZeroOneLoss) -> Decision:
        """Whether to reject the null, by a rule such as `bf10 > 10` or by the least expected loss."""
        return decide(self, rule)

    def estimate(self, loss: str = "L2") -> Any:
        """The Bayes estimate of the indicator of the alternative: 0 or 1 under "L0" and "L1", p1 under "L2"."""
        if (name := str(loss).upper()) not in ("L0", "L1", "L2"):
            raise Error(f'The loss must be "L0", "L1" or "L2", not {loss!r}.')
        return self.p1 if name == "L2" else plain(np.asarray(decide(self, ZeroOneLoss()).reject, dtype=float))

    @recorded
    def discoveries(self, fdr: float = 0.05) -> Discoveries:
        """The most rows of a batch that can be rejected with an expected share of true nulls of `fdr` at most."""
        return discover(self, fdr)

    @recorded
    def sensitivity(self, of: str | ZeroOneLoss | None = None, /, **constants: Any) -> Sensitivity:
        """The Bayes factor, another quantity or a decision across values of the prior's constants.

        Args:
            of: A quantity, such as `p0` or `E(theta)`; or a rule or a loss, for which the values at which the
                decision flips are found. By default, the Bayes factor.
            constants: The values of each constant to vary, such as `scale=[0.5, 1, 2]`. By default, a range
                round the first of the tested parameter's, or else of the posterior's `constants`.
        """
        if self.fitted is None:
            raise Error("This test was made from probabilities alone, so it has no prior to vary.")
        return vary_prior(
            self.fitted, self.hypotheses, of or ("bf10" if self.has_bayes_factor else "p0"), constants
        )

    def explain(self) -> Derivation:
        """The derivation of the posterior, and then of the test."""
        if self.shape:
            raise Error(
                "A derivation is of one test, and this is a batch. Run the test on one row to see it."
            )
        posterior = self.fitted.explain() if self.fitted else None
        log_bf10 = float(self.log_bf10) if self.has_bayes_factor else None
        return explain_test(posterior, self.hypotheses, float(self.log_p0), log_bf10)

    def table(self) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        placed = [used for used in self.data if np.any(used.n) or not self.shape]
        for used in placed:
            suffix = f"_{used.variable}" if any(each.variable != used.variable for each in placed) else ""
            for name, count in ((f"n{suffix}", used.n), (f"dropped{suffix}", used.dropped)):
                columns[name] = columns.get(name, 0) + count
        numbers = (
            ("bf10", "log_bf10", "p0", "p1", "error") if self.has_bayes_factor else ("p0", "p1", "error")
        )
        return with_keys(self.keys, columns | {name: getattr(self, name) for name in numbers})

    def _fields(self) -> dict[str, Any]:
        always = ("null", "alternative", "p0", "p1", "log_p0", "log_p1", "data")
        if_proper = ("prior_p0", "bf10", "bf01", "log_bf10")
        fields = {name: getattr(self, name) for name in always}
        fields |= {name: getattr(self, name) if self.has_bayes_factor else None for name in if_proper}
        return fields | ({"keys": self.keys} if self.keys else {})


def _exp(log: Any) -> Any:
    if type(log) is float and log < 700:
        return float(np.exp(log))
    with np.errstate(over="ignore"):
        return plain(np.exp(log))
