"""Putting the questions to exactbayes, and judging what comes back."""

import math
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import exactbayes as eb
from tools.hunt.cases import Case, random_case
from tools.hunt.estimates import effects_of, estimates
from tools.hunt.families import Function
from tools.hunt.formulas import random_formula
from tools.hunt.future import power_of_trial
from tools.hunt.integration import STANDARD_ERRORS, Estimate
from tools.hunt.loo import random_loo
from tools.hunt.meta import random_meta
from tools.hunt.questions import questions_about
from tools.hunt.ranks import random_ranks
from tools.hunt.regressions import Regression, random_regression
from tools.hunt.responses import RESPONSES
from tools.hunt.setting import Call, Question, Setting
from tools.hunt.simulated import random_simulated
from tools.hunt.terms import Rng
from tools.hunt.trials import Trial, random_trial
from tools.hunt.weighting import Weighting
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
CALLS = {
    "formula": random_formula,
    "meta": random_meta,
    "loo": random_loo,
    "ranks": random_ranks,
    "trials": random_simulated,
}
KINDS = ("plain", *RESPONSES, "design", *CALLS)
_MOST_SECONDS = 10
_LEAST_WRONG = 1e-6
# Beyond this logarithm, the reference may have rounded a probability to 1, and so its complement to 0.
_LONG_DIGITS = 40
_FIT = Question("fit", "fit", lambda _: (), None)

Subject = Case | Regression | Trial | Call
# A reply, or else a verdict and its cause.
Outcome = tuple[Any, tuple[str, str] | None]


@dataclass(frozen=True)
class Finding:
    """Where the reference's error is no larger, `score` is the miss in stated standard errors, or `share` is its
    share of a stated bound."""

    kind: str
    question: str
    verdict: str
    detail: str = ""
    score: float | None = None
    share: float | None = None

    def __str__(self) -> str:
        return f"{self.verdict} | {self.kind} | {self.question} | {self.detail}"


def _attempt(action: Function, has_answer: bool) -> Outcome:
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


def fitted(case: Subject) -> Any:
    """What the questions are put to: a result, or the model of a design."""
    if isinstance(case, Call):
        return case.run(eb, **case.arguments)
    if isinstance(case, Trial):
        return eb.Model(case.text, **case.covariates)
    model = eb.Model(case.text)
    if isinstance(case, Regression):
        columns = case.columns
        if case.is_censored.any():
            columns["y"] = eb.censored(case.y, **{case.response.censored: case.is_censored})
        return model.fit(**columns)
    given = case.sample.given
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
    is_loose = not doubt <= max(question.loosest, min(stated, 1e-3), question.rounding)
    if miss > question.promise + doubt * (3 if is_loose else 1):
        return "wrong", detail
    if has_underflowed or math.isnan(right) or is_loose:
        return "undecided", detail
    if miss <= stated + doubt:
        return "right", ""
    if miss <= stated + doubt + question.rounding:
        return "rounded", detail
    return ("understated" if miss < _LEAST_WRONG else "wrong"), detail


def _judged(question: Question, reply: tuple[Any, ...]) -> Finding:
    value, stated, standard_error = map(float, (*reply, 0)[:3])
    verdict, detail = compared(question, value, stated)
    score = share = None
    if question.answer and 0 < question.answer.error / STANDARD_ERRORS <= standard_error:
        combined = math.hypot(standard_error, question.answer.error / STANDARD_ERRORS)
        score = float(abs(value - question.answer.value) / combined)
    if question.answer and math.isfinite(value) and not standard_error and question.answer.error < stated:
        share = float(abs(value - question.answer.value) / (stated + question.answer.error))
    return Finding(question.kind, question.text, verdict, detail, score, share)


def _outcomes(case: Subject, questions: list[Question], has_answer: bool) -> Iterator[Outcome]:
    """The fit's outcome, then each question's until one takes too long."""
    posterior, failure = _attempt(partial(fitted, case), has_answer)
    yield None, failure
    for question in [] if failure else questions:
        reply, failure = _attempt(partial(question.ask, posterior), question.answer is not None)
        yield reply, failure
        if failure and "TooSlow" in failure[1]:
            return


def steadiness(question: Question, first: Outcome, second: Outcome) -> tuple[str, str]:
    """The verdict on two outcomes whose inputs differ only by rounding."""
    (before, failure), (after, other) = first, second
    if failure or other:
        causes = [each[1] if each else "an answer" for each in (failure, other)]
        if any("TooSlow" in cause for cause in causes):
            return "undecided", " then ".join(causes)
        return (
            ("right", "")
            if failure and other and failure[0] == other[0]
            else ("wrong", " then ".join(causes))
        )
    if before is None:
        return "right", ""
    same = replace(question, answer=Estimate(float(before[0])), promise=2 * question.promise)
    return compared(same, float(after[0]), float(before[1] + after[1]))


def _drawn(rng: Rng, kind: str) -> Subject:
    if kind in CALLS:
        return CALLS[kind](rng)
    if kind == "plain":
        return random_case(rng)
    return random_trial(rng) if kind == "design" else random_regression(rng, kind)


def _questions(rng: Rng, case: Subject, effort: int) -> tuple[list[Question], bool]:
    """The questions, and whether there is a posterior."""
    if isinstance(case, Case):
        return questions_about(setting := Setting.of(rng, case)), setting is not None
    if isinstance(case, Regression):
        return estimates(rng, Weighting(rng, case, effort), effects_of(case)), True
    return [power_of_trial(case)] if isinstance(case, Trial) else case.questions(effort), True


def examine(
    seed: int, index: int, kind: str = "plain", rounding: bool = False, effort: int = 1
) -> tuple[Subject, list[Finding]]:
    """One model of a run, which depends on nothing but its kind, the seed and its index."""
    rng = np.random.default_rng([seed, index])
    with np.errstate(all="ignore"):
        case = _drawn(rng, kind)
        try:
            questions, has_answer = _questions(rng, case, effort)
        except (ArithmeticError, ValueError) as overflow:
            return case, [Finding("fit", "fit", "undecided", f"the reference failed: {overflow!r}")]
    asked, outcomes = [_FIT, *questions], list(_outcomes(case, questions, has_answer))
    findings = [
        Finding(question.kind, question.text, *failure) if failure else _judged(question, reply)
        for question, (reply, failure) in zip(asked, outcomes, strict=False)
        if reply or failure
    ]
    if rounding:
        again = _outcomes(case.moved(np.random.default_rng([seed, index, 1])), questions, has_answer)
        checks = (
            Finding("rounding", question.text, *steadiness(question, *pair))
            for question, *pair in zip(asked, outcomes, again, strict=False)
        )
        findings.append(min(checks, key=lambda each: VERDICTS.index(each.verdict)))
    return case, findings
