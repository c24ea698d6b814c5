"""Questions about a posterior and its tests, each with the reference's answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tools.hunt import asking
from tools.hunt.asking import MOMENT_SLACK
from tools.hunt.extended import Long
from tools.hunt.future import power, predictives
from tools.hunt.integration import Cloud, Estimate
from tools.hunt.reference import prior_measure
from tools.hunt.setting import Question, Setting
from tools.hunt.terms import pick, rounded, written


def questions_about(setting: Setting | None) -> list[Question]:
    if setting is None:
        return [Question("probability", "the median", asking.of_theta("median"), None)]
    parts = (_probabilities, _shape, _moments, _evidence, _region_test, _point_test, predictives, power)
    return [question for part in parts for question in part(setting)]


def _probabilities(setting: Setting) -> Iterator[Question]:
    for kind, event in (("probability", pick(setting.rng, setting.events)), ("far tail", setting.far_event)):
        answer = setting.after.log_prob(event.inside)
        yield setting.question(kind, event.text, asking.log_prob(event.text), answer, about=event)


def _shape(setting: Setting) -> Iterator[Question]:
    """A quantile is judged by the relative error of the probability below it."""
    if setting.prior.atoms:
        return
    at = setting.low
    density = setting.reference.log_marginal(at).minus(setting.after.log_mass())
    yield setting.question("density", f"logpdf({at})", asking.of_theta("logpdf", at), density)
    below = setting.after.log_prob(lambda t: t < at)
    level, slope = float(np.exp(below.value)), float(np.exp(density.value - below.value))
    if 1e-4 < level < 1 - 1e-4 and slope > 0:
        ask = asking.of_theta("ppf", level, scaled=lambda quantile: (quantile - at) * slope)
        rounding = setting.rounding(below.value, abs(at) * slope)
        yield Question("quantile", f"ppf({level}) = {at}", ask, Estimate(0, below.error), rounding)


def _moments(setting: Setting) -> Iterator[Question]:
    """The mean is judged against the posterior's spread, not its distance from zero."""
    after, middle = setting.after, setting.middle
    if after.diverges(1):
        yield _not_finite("mean")
        return
    unit = max(MOMENT_SLACK * after.clouds[1].expect(abs(after.clouds[1].points[0] - middle)), setting.spread)
    mean = after.estimate(lambda cloud: cloud.expect(cloud.points[0] - middle) / unit)
    ask = asking.of_theta("mean", scaled=lambda value: (value - middle) / unit)
    yield setting.question("moment", f"mean = {float(middle + unit * mean.value)}", ask, mean)
    yield _not_finite("std") if after.diverges(2) else _sd(setting)


def _not_finite(moment: str) -> Question:
    return Question(
        "moment", f"{moment} is not finite", asking.of_theta(moment, scaled=np.isfinite), Estimate(0)
    )


def _sd(setting: Setting) -> Question:
    def log_sd(cloud: Cloud) -> Any:
        offsets = cloud.points[0] - setting.middle
        return np.log(cloud.expect((offsets - cloud.expect(offsets)) ** 2)) / 2

    answer = setting.after.estimate(lambda cloud: log_sd(cloud) / MOMENT_SLACK)
    ask = asking.of_theta("std", scaled=lambda value: asking.log(value) / MOMENT_SLACK)
    return setting.question(
        "moment", f"std = {float(np.exp(MOMENT_SLACK * answer.value))}", ask, answer, size=1
    )


def _evidence(setting: Setting) -> Iterator[Question]:
    priors = setting.case.priors
    if not isinstance(setting.case.sample.given, list):
        return
    if not all(prior.is_proper for prior in priors):
        yield Question("evidence", "log_evidence", asking.log_evidence, None)
        return
    answer = setting.after.log_mass()
    for prior in priors:
        answer = answer.minus(prior_measure(prior).log_mass())
    yield setting.question("evidence", "log_evidence", asking.log_evidence, answer)


def _region_test(setting: Setting) -> Iterator[Question]:
    null = pick(setting.rng, [*setting.events, setting.far_event])
    after, before = (each.log_odds_against(null.inside) for each in (setting.after, setting.before))
    if not np.isfinite(before.value):
        return
    if not setting.prior.is_proper:
        if (p0 := setting.after.log_prob(null.inside)).value > -700:
            ask = asking.of_test(null.text, "p0", asking.log)
            yield setting.question("region test", f"p0 of {null.text}", ask, p0, about=null)
        return
    factor, size = after.minus(before), abs(after.value) + abs(before.value)
    yield setting.question(
        "region test", null.text, asking.of_test(null.text, "log_bf10"), factor, size, null
    )
    if abs(factor.value) < 600:
        threshold = rounded(np.exp(factor.value + 0.05 * setting.rng.normal()), 6)
        margin, rule = factor.value - np.log(threshold), f"bf10 > {written(threshold)}"
        verdict = Estimate(float(margin > 0), float(factor.error > abs(margin)))
        yield Question("rule", f"{null.text}: {rule}", asking.rejects(null.text, rule), verdict)


def _point_test(setting: Setting) -> Iterator[Question]:
    prior = setting.prior
    point = prior.atoms[0][0] if prior.kind == "spike" else pick(setting.rng, [setting.high, setting.far])
    point = float(setting.middle) if prior.kind == "discrete" else point
    null = f"theta = {written(point)}"
    ask = asking.of_test(null, "log_bf10")
    if prior.atoms:
        after, before = (
            each.log_odds_against(lambda t: t == point) for each in (setting.after, setting.before)
        )
        yield setting.question(
            "point test", null, ask, after.minus(before), abs(after.value) + abs(before.value)
        )
    elif prior.log_density and prior.low < point < prior.high:
        factor = setting.after.log_mass().minus(setting.before.log_mass())
        factor = factor.minus(setting.reference.log_likelihood(point))
        size = abs(factor.value) + abs(np.nan_to_num(prior.log_density(Long(point)), neginf=0))
        question = setting.question("point test", null, ask, factor, size)
        yield question if prior.is_proper else Question("point test", null, ask, None)
