"""Putting the questions to exactbayes, and judging what comes back."""

import math
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import exactbayes as eb
from tools.hunt.cases import Case, random_case
from tools.hunt.families import Function
from tools.hunt.questions import questions_about
from tools.hunt.setting import Question, Setting
from tools.watch import TooSlow, watched

# Worst first. A model gets the worst verdict among its answers.
VERDICTS = (
    "wrong",
    "crashed",
    "understated",
    "needless refusal",
    "right",
    "rounded",
    "true refusal",
    "undecided",
)
FAULTS = VERDICTS[:4]
_MOST_SECONDS = 10
_LOOSEST_REFERENCE = 1e-7
_LEAST_WRONG = 1e-6
# Beyond this logarithm, the reference may have rounded a probability to 1, and so its complement to 0.
_LONG_DIGITS = 40


@dataclass(frozen=True)
class Finding:
    kind: str
    question: str
    verdict: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verdict} | {self.kind} | {self.question} | {self.detail}"


def _attempt(action: Function, has_answer: bool) -> tuple[Any, tuple[str, str] | None]:
    """What the action gives, or else a verdict and its cause."""
    try:
        with watched(_MOST_SECONDS):
            return action(), None
    except eb.Error as refusal:
        return None, ("needless refusal" if has_answer else "true refusal", str(refusal).splitlines()[0])
    except (Exception, TooSlow) as crash:
        place = [
            each for each in traceback.extract_tb(crash.__traceback__) if "/tools/" not in each.filename
        ][-1]
        return None, ("crashed", f"{crash!r} in {Path(place.filename).name}:{place.name}")


def fitted(case: Case) -> Any:
    model, given = eb.Model(case.text), case.sample.given
    if case.route == "update" and isinstance(given, list) and all(prior.is_proper for prior in case.priors):
        return model.fit(x=given[:2]).update(x=given[2:])
    return model.fit(x=given, method="quadrature" if case.route == "quadrature" else None)


def compared(question: Question, value: float, stated: float) -> tuple[str, str]:
    if question.answer is None:
        return "wrong", f"gave {value}, but there is no answer"
    right, doubt = float(question.answer.value), question.answer.error
    miss = 0.0 if value == right else float(abs(value - question.answer.value))
    detail = f"gave {value} ± {stated:.1e}, not {right} ± {doubt:.1e}: off by {miss:.1e}"
    if math.isnan(value):
        return "wrong", detail
    has_underflowed = math.isinf(right) and miss and abs(value) > _LONG_DIGITS
    if (
        has_underflowed
        or math.isnan(right)
        or not doubt <= max(_LOOSEST_REFERENCE, min(stated, 1e-3), question.rounding)
    ):
        return "undecided", detail
    if miss <= stated + doubt:
        return "right", ""
    if miss <= stated + doubt + question.rounding:
        return "rounded", detail
    return ("understated" if miss < _LEAST_WRONG else "wrong"), detail


def examine(seed: int, index: int) -> tuple[Case, list[Finding]]:
    """One model of a run, which depends on nothing but the seed and its index."""
    rng = np.random.default_rng([seed, index])
    with np.errstate(all="ignore"):
        case = random_case(rng)
        try:
            questions = questions_about(setting := Setting.of(rng, case))
        except (ArithmeticError, ValueError) as overflow:
            return case, [Finding("fit", "fit", "undecided", f"the reference failed: {overflow!r}")]
    posterior, failure = _attempt(partial(fitted, case), setting is not None)
    if failure:
        return case, [Finding("fit", "fit", *failure)]
    findings = []
    for question in questions:
        reply, failure = _attempt(partial(question.ask, posterior), question.answer is not None)
        findings.append(
            Finding(question.kind, question.text, *(failure or compared(question, *map(float, reply))))
        )
        if failure and "TooSlow" in failure[1]:
            break
    return case, findings
