"""Posteriors, hypotheses, tests, rules, losses and comparisons, for any `Experiment`."""

from exactbayes.inference.batch import PosteriorBatch
from exactbayes.inference.comparison import Comparison, Inclusion, log_model_priors
from exactbayes.inference.decisions import Decision, Discoveries
from exactbayes.inference.events import AnyEvent, CompoundEvent, Event, as_event, parse_event
from exactbayes.inference.experiment import Experiment
from exactbayes.inference.hypotheses import Hypotheses, Hypothesis
from exactbayes.inference.losses import LinearLoss, LinexLoss, ZeroOneLoss
from exactbayes.inference.posterior import Evidence, Posterior
from exactbayes.inference.quantities import Situation
from exactbayes.inference.rules import Condition, DecisionRule, parse_rule
from exactbayes.inference.sampling import Sampling, Statistic
from exactbayes.inference.sensitivity import Sensitivity
from exactbayes.inference.summary import Summary
from exactbayes.inference.tables import Tabular, with_keys
from exactbayes.inference.testing import HypothesisTest, Weight

__all__ = [
    "AnyEvent",
    "Comparison",
    "CompoundEvent",
    "Condition",
    "Decision",
    "DecisionRule",
    "Discoveries",
    "Event",
    "Evidence",
    "Experiment",
    "Hypotheses",
    "Hypothesis",
    "HypothesisTest",
    "Inclusion",
    "LinearLoss",
    "LinexLoss",
    "Posterior",
    "PosteriorBatch",
    "Sampling",
    "Sensitivity",
    "Situation",
    "Statistic",
    "Summary",
    "Tabular",
    "Weight",
    "ZeroOneLoss",
    "as_event",
    "log_model_priors",
    "parse_event",
    "parse_rule",
    "with_keys",
]
