"""Reading a value and its stated error off a result of exactbayes."""

import math
from typing import Any

from tools.hunt.integration import STANDARD_ERRORS
from tools.hunt.setting import Ask

# A moment gathers the errors of many probabilities, so it may be off by this many times their error.
MOMENT_SLACK = 10


def standard_error(result: Any) -> Any:
    """Zero if the result's error is a bound."""
    return result.error * (result.method in ("simulation", "quasi-Monte Carlo"))


def bound(result: Any) -> Any:
    return result.error + (STANDARD_ERRORS - 1) * standard_error(result)


def stated(value: Any, result: Any) -> tuple[Any, Any, Any]:
    return value, bound(result), standard_error(result)


def log(value: float) -> float:
    return math.log(value) if value else -math.inf


def of_theta(method: str, *arguments: Any, scaled: Any = float) -> Ask:
    def ask(posterior: Any) -> tuple[Any, Any]:
        law = posterior["theta"]
        return scaled(getattr(law, method)(*arguments)), bound(law)

    return ask


def of_predictive(statistic: str, m: int, method: str, x: float) -> Ask:
    def ask(posterior: Any) -> tuple[Any, Any]:
        law = posterior.predict(statistic, m=m)
        return getattr(law, method)(x), bound(law)

    return ask


def of_test(null: str, attribute: str, scaled: Any = float) -> Ask:
    def ask(posterior: Any) -> tuple[Any, Any]:
        test = posterior.test(null)
        return scaled(getattr(test, attribute)), bound(test)

    return ask


def log_prob(event: str) -> Ask:
    return lambda posterior: (posterior.log_prob(event), bound(posterior["theta"]))


def log_evidence(posterior: Any) -> tuple[Any, Any]:
    return posterior.log_evidence, posterior.evidence().error


def rejects(null: str, rule: str) -> Ask:
    return lambda posterior: (posterior.test(null).decide(rule).reject, 0.0)
