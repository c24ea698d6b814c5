"""Exact Bayesian inference, hypothesis testing and study design.

Each name loads its package on first use, so that a t-test never waits for SymPy, nor `--help` for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exactbayes.errors import Error

_HOMES = {
    "data": "Table open_table",
    "design": "Design",
    "inference": "Comparison Decision Experiment HypothesisTest LinearLoss LinexLoss Posterior Sensitivity ZeroOneLoss",
    "laws": "Law Region elicit",
    "laws.algebra": "law simulate",
    "linear": "anova regression",
    "models": "Model censored discounted",
    "models.comparing": "compare",
    "procedures.ab_posterior": "ABTest",
    "procedures.abtests": "abtest",
    "procedures.correlations": "CorrelationModel correlation",
    "procedures.crosstabs": "contingency",
    "procedures.estimates": "estimate_test",
    "procedures.outcome": "StandardTest",
    "procedures.proportions": "ProportionModel proportion",
    "procedures.rsquared": "r2_test",
    "procedures.ttests": "TTestModel meta_ttest ttest",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'exactbayes' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"exactbayes.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(["Error", *_HOME_OF])
