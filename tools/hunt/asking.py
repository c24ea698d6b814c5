"""Reading a value and its stated error off a result of exactbayes."""

import math
from typing import Any

from tools.hunt.setting import Ask

_STANDARD_ERRORS = 5


def bound(result: Any) -> Any:
    is_sampled = result.method in ("simulation", "quasi-Monte Carlo")
    return result.error * (_STANDARD_ERRORS if is_sampled else 1)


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
