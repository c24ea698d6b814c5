"""Leave-one-out: a row's log predictive density is the evidence of all rows, less that of the others."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from tools.hunt import asking
from tools.hunt.cases import Case, random_case
from tools.hunt.estimates import promised
from tools.hunt.formulas import formula_and_model
from tools.hunt.integration import Estimate
from tools.hunt.regressions import Regression
from tools.hunt.setting import Call, Question, Setting
from tools.hunt.terms import Rng
from tools.hunt.weighting import Weighting


def random_loo(rng: Rng) -> Call:
    if rng.random() < 0.6:
        arguments, model = formula_and_model(rng, most_terms=1)
        category = "models with groups" if model.groupings else "models with no groups"
        return Call(
            lambda eb, **given: eb.glm(**given).loo(),
            arguments,
            category,
            partial(_of_regression, rng, model),
        )
    cases = iter(partial(random_case, rng), None)
    case = next(each for each in cases if isinstance(each.sample.given, list) and each.sample.n > 4)
    return Call(
        lambda eb, text, x: eb.Model(text).fit(x=x).loo(),
        {"text": case.text, "x": case.sample.given},
        "plain models",
        partial(_of_case, rng, case),
    )


def _ask(row: int, loo: Any) -> tuple[Any, ...]:
    return asking.stated(loo.pointwise[row], SimpleNamespace(method=loo.method, error=loo.errors[row]))


def _of_regression(rng: Rng, model: Regression, effort: int) -> list[Question]:
    """The row that the truth fits worst, and any other."""
    logs = model.log_likelihoods(model.eta, model.dispersion.truth if model.dispersion else 1)
    questions = []
    for row in {int(np.argmin(logs)), int(rng.integers(len(logs)))}:
        rest = Weighting(rng, replace(model, is_kept=np.arange(len(logs)) != row), effort)
        questions.append(
            promised("left-out row", f"row {row}", partial(_ask, row), rest.log_evidence_ratio(model), np.inf)
        )
    return questions


def _of_case(rng: Rng, case: Case, _: int) -> list[Question]:
    """The least value and the greatest."""
    given = case.sample.given
    if not (whole := Setting.of(rng, case)):
        raise ValueError("there is no posterior")
    questions = []
    for row in {int(np.argmin(given)), int(np.argmax(given))}:
        sample = replace(case.sample, points=np.delete(case.sample.points, row))
        if rest := Setting.of(rng, replace(case, sample=sample)):
            value, error = whole.after.log_mass().minus(rest.after.log_mass())
            size = max(abs(value), abs(whole.after.log_mass().value))
            questions.append(
                whole.question("left-out row", f"row {row}", partial(_ask, row), Estimate(value, error), size)
            )
    return questions
