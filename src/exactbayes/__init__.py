"""Exact Bayesian inference, hypothesis testing and study design.

Each name loads its package on first use, so that a t-test never waits for SymPy, nor `--help` for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.data import Table, open_table
    from exactbayes.design import Design
    from exactbayes.formulas import glm
    from exactbayes.inference import (
        Comparison,
        Decision,
        Experiment,
        HypothesisTest,
        LinearLoss,
        LinexLoss,
        Posterior,
        Sensitivity,
        ZeroOneLoss,
    )
    from exactbayes.laws import Law, Region, elicit
    from exactbayes.laws.algebra import law, simulate
    from exactbayes.linear.anovas import anova
    from exactbayes.linear.regressions import regression
    from exactbayes.models import Model, between, censored, discounted
    from exactbayes.models.comparing import compare
    from exactbayes.procedures.ab.abtests import abtest
    from exactbayes.procedures.ab.posterior import ABTest
    from exactbayes.procedures.correlations import correlation
    from exactbayes.procedures.estimates import estimate_test
    from exactbayes.procedures.pearson.model import CorrelationModel
    from exactbayes.procedures.proportions import ProportionModel, proportion
    from exactbayes.procedures.ranks.ranktests import rank_test
    from exactbayes.procedures.rsquared import r2_test
    from exactbayes.procedures.standard.result import StandardTest
    from exactbayes.procedures.student.ttests import TTestModel, meta_ttest, ttest
    from exactbayes.procedures.tables.crosstabs import contingency
    from exactbayes.synthesis import meta

__all__ = [
    "ABTest",
    "Comparison",
    "CorrelationModel",
    "Decision",
    "Design",
    "Error",
    "Experiment",
    "HypothesisTest",
    "Law",
    "LinearLoss",
    "LinexLoss",
    "Model",
    "Posterior",
    "ProportionModel",
    "Region",
    "Sensitivity",
    "StandardTest",
    "TTestModel",
    "Table",
    "ZeroOneLoss",
    "abtest",
    "anova",
    "between",
    "censored",
    "compare",
    "contingency",
    "correlation",
    "discounted",
    "elicit",
    "estimate_test",
    "glm",
    "law",
    "meta",
    "meta_ttest",
    "open_table",
    "proportion",
    "r2_test",
    "rank_test",
    "regression",
    "simulate",
    "ttest",
]

_HOMES = {
    "data": "Table open_table",
    "design": "Design",
    "formulas": "glm",
    "inference": "Comparison Decision Experiment HypothesisTest LinearLoss LinexLoss Posterior Sensitivity ZeroOneLoss",
    "laws": "Law Region elicit",
    "laws.algebra": "law simulate",
    "linear.anovas": "anova",
    "linear.regressions": "regression",
    "models": "Model between censored discounted",
    "models.comparing": "compare",
    "synthesis": "meta",
    "procedures.ab.posterior": "ABTest",
    "procedures.ab.abtests": "abtest",
    "procedures.correlations": "correlation",
    "procedures.pearson.model": "CorrelationModel",
    "procedures.tables.crosstabs": "contingency",
    "procedures.estimates": "estimate_test",
    "procedures.standard.result": "StandardTest",
    "procedures.proportions": "ProportionModel proportion",
    "procedures.ranks.ranktests": "rank_test",
    "procedures.rsquared": "r2_test",
    "procedures.student.ttests": "TTestModel meta_ttest ttest",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'exactbayes' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"exactbayes.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
