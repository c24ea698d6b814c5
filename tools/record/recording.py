"""Putting the table's questions, and keeping each value with its error, its method and its time."""

import ast
import gc
import re
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import exactbayes as eb
from tools.hunt.asking import bound
from tools.record.table import SUBJECTS, names
from tools.watch import TooSlow, watched

Answer = dict[str, Any]
Record = dict[str, dict[str, Answer]]

MAKING = "(making it)"
_LOCATIONS = {"mean", "median", "mode", "std", "ppf", "isf", "interval", "hdi"}


def record(only: str = "", cap: float = 5) -> Record:
    _warm_up()
    # Or the collector's passes over the imported modules would be charged to some question.
    gc.freeze()
    try:
        return {name: _answers(*row, cap) for name, row in SUBJECTS.items() if only in name}
    finally:
        gc.unfreeze()


def _warm_up() -> None:
    """Lazy imports would be charged to whichever question came first."""
    eb.Model("w ~ Ga(3); z ~ Cauchy(0, w)").fit(z=[0.3, 2.0])["w"].median()
    eb.ttest(t=1.0, n1=9).effect.median()
    eb.anova("y ~ g", {"y": [1.0, 3.0, 2.0, 7.0], "g": list("aabb")})


def _timed(action: Callable[[], Any], cap: float) -> tuple[Any, Answer]:
    start, result, answer = time.process_time(), None, {}
    try:
        with watched(cap):
            result = action()
    except eb.Error as refusal:
        answer["failure"] = f"refused: {str(refusal).splitlines()[0]}"
    except (Exception, TooSlow) as crash:
        answer["failure"] = f"crashed: {crash!r}"
    return result, {**answer, "seconds": time.process_time() - start}


def _answers(making: str, questions: str, cap: float) -> dict[str, Answer]:
    scope = names()
    scope["it"], made = _timed(lambda: eval(making, scope), cap)
    answers, laws = {MAKING: made}, []
    for question in [] if "failure" in made else questions.split(" | "):
        reply, answer = _timed(lambda question=question: _ask(question, scope), cap)
        answers[question] = answer
        if reply:
            answer.update(reply[0])
            laws += [(answer, reply[1])] * (reply[1] is not None)
    # Last, so that what this caches speeds up no question.
    for answer, law in laws:
        ends, _ = _timed(lambda law=law: np.array(law.interval(0.8), dtype=float), cap)
        if ends is not None:
            answer["unit"] = np.maximum(np.abs(answer["unit"]) * 1e-6, (ends[1] - ends[0]) / 2).tolist()
    return answers


def _ask(question: str, scope: dict[str, Any]) -> tuple[Answer, Any]:
    """The answer, and the law whose spread is its unit, if it is a location.

    The error is that of the result whose attribute the question reads last.
    The value may be off by `bound` times `unit`.
    """
    whole = ast.parse(f"it{question}", mode="eval").body
    last = whole.func if isinstance(whole, ast.Call) else whole
    owner = eval(ast.unparse(last.value), scope)
    last.value = ast.Name("owner")
    value = np.asarray(eval(ast.unparse(whole), {**scope, "owner": owner}), dtype=float)
    answer = {
        "value": value.tolist(),
        "error": float(np.max(owner.error)),
        "method": owner.method,
        "bound": float(np.max(bound(owner))),
        # A logarithm's error is absolute, and so is that of a simulated chance.
        "unit": 1.0 if re.match("log", last.attr) or hasattr(owner, "replicates") else abs(value).tolist(),
    }
    return answer, owner if last.attr in _LOCATIONS and isinstance(owner, eb.Law) else None
