"""Bayes factors for every submodel of a regression or an analysis of variance."""

from exactbayes.linear.anovas import Anova, anova
from exactbayes.linear.comparison import LinearComparison
from exactbayes.linear.estimates import Estimates
from exactbayes.linear.ordering import OrderTest
from exactbayes.linear.pairwise import PairwiseTests
from exactbayes.linear.regressions import Regression, regression

__all__ = [
    "Anova",
    "Estimates",
    "LinearComparison",
    "OrderTest",
    "PairwiseTests",
    "Regression",
    "anova",
    "regression",
]
