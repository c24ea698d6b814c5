"""Decisions on one test, and on a batch of them under false-discovery control."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, logit

from exactbayes.arrays import plain
from exactbayes.inference.hypotheses import checked_probability
from exactbayes.inference.losses import ZeroOneLoss
from exactbayes.inference.quantities import Situation
from exactbayes.inference.rules import DecisionRule, parse_rule
from exactbayes.inference.sensitivity import Sensitivity
from exactbayes.inference.tables import Tabular
from exactbayes.results import DataUsed, Derivation, Method, recorded

if TYPE_CHECKING:
    from exactbayes.inference.testing import HypothesisTest


@dataclass(repr=False, eq=False)
class _Verdict(Tabular):
    test: HypothesisTest
    reject: Any

    @property
    def method(self) -> Method:
        return self.test.method

    @property
    def error(self) -> Any:
        return self.test.error

    @property
    def data(self) -> Sequence[DataUsed]:
        return self.test.data

    def explain(self) -> Derivation:
        """The derivation of the test."""
        return self.test.explain()

    def table(self) -> dict[str, Any]:
        return self.test.table() | {"reject": self.reject}

    def _fields(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("test", "origin")}
        return self.test.to_dict() | own


@dataclass(repr=False, eq=False)
class Decision(_Verdict):
    """Whether to reject the null.

    Attributes:
        reject: True if the rule rejects.
        rule: The rule, as text.
        p0_threshold: The value of p0 at which the decision changes, for a rule on p0 or the Bayes factor alone.
        bf10_threshold: The same on the scale of the Bayes factor, if there is one.
        expected_loss: The posterior expected loss of the decision, if a loss was given.
    """

    rule: str
    p0_threshold: float | None = None
    bf10_threshold: float | None = None
    expected_loss: Any = None

    @recorded
    def sensitivity(self, **constants: Any) -> Sensitivity:
        """The decision across values of the prior's constants, with the values at which it flips."""
        return self.test.sensitivity(self.rule, **constants)


@dataclass(repr=False, eq=False)
class Discoveries(_Verdict):
    """The rows of a batch to reject, under Bayesian control of false discoveries.

    Attributes:
        reject: True for each row that is rejected.
        fdr: The limit that was asked for.
        count: How many rows are rejected.
        expected_fdr: The mean of p0 over those rows.
        p0_threshold: The largest p0 among them, or None if there is none.
    """

    fdr: float
    count: int
    expected_fdr: float
    p0_threshold: float | None


def decide(test: HypothesisTest, how: str | ZeroOneLoss) -> Decision:
    rule = parse_rule(how)
    reject = plain(rule.holds(Situation.after(test)))
    loss = (
        plain(np.where(reject, how.a0 * test.p0, how.a1 * test.p1)) if isinstance(how, ZeroOneLoss) else None
    )
    return Decision(test, reject, str(rule), *_thresholds(test, rule), loss)


@np.errstate(all="ignore")
def _thresholds(test: HypothesisTest, rule: DecisionRule) -> tuple[float | None, float | None]:
    """Posterior odds are prior odds times the Bayes factor, so a threshold on either gives one on the other."""
    (condition, *others) = rule.conditions
    name, threshold = condition.name, condition.threshold
    if others or name not in ("p0", "p1", "bf10", "bf01", "log_bf10"):
        return None, None
    if name in ("p0", "p1"):
        log_odds = logit(threshold) * (1 if name == "p1" else -1)
        bf10 = float(np.exp(log_odds - test.log_prior_odds)) if test.has_bayes_factor else None
        return threshold if name == "p0" else 1 - threshold, bf10
    bf10 = {"bf10": threshold, "bf01": np.divide(1, threshold), "log_bf10": np.exp(threshold)}[name]
    log_bf10 = threshold if name == "log_bf10" else np.log(bf10)
    return float(expit(-log_bf10 - test.log_prior_odds)), float(bf10)


def discover(test: HypothesisTest, fdr: float) -> Discoveries:
    checked_probability(fdr, "fdr")
    p0 = np.asarray(test.p0)
    ordered = np.sort(p0, axis=None)
    running_mean = np.cumsum(ordered) / np.arange(1, ordered.size + 1)
    # Rows with equal p0 go together, so that the outcome does not depend on their order.
    ends_a_tie = np.append(ordered[1:] > ordered[:-1], True)
    allowed = np.flatnonzero((running_mean <= fdr) & ends_a_tie)
    if not allowed.size:
        return Discoveries(test, plain(np.zeros(p0.shape, dtype=bool)), fdr, 0, 0.0, None)
    last = int(allowed[-1])
    return Discoveries(
        test, plain(p0 <= ordered[last]), fdr, last + 1, float(running_mean[last]), float(ordered[last])
    )
