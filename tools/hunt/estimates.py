"""Questions about a regression: its evidence, and the laws of its parameters, its effects and their difference."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tools.hunt import asking
from tools.hunt.integration import Estimate
from tools.hunt.questions import MOMENT_SLACK
from tools.hunt.regressions import Regression
from tools.hunt.setting import Ask, Question
from tools.hunt.terms import Rng, rounded_to, written
from tools.hunt.weighting import Nodes, Weighting

# What exactbayes promises by any method: in sds for a mean, and absolutely for a log evidence or a probability.
PROMISE = 0.005
# Natural scales magnify the rounding of the inputs: a year is some hundreds of its sds from zero.
_ROUNDING = 1e-10


class Quantity(NamedTuple):
    """A function of the outer variables, plus the effects of the first groups with these signs."""

    text: str
    kind: str
    outer: Callable[[Nodes], Any]
    signs: tuple[int, ...] = ()

    def moments(self, nodes: Nodes) -> tuple[Any, Any]:
        """The mean and the sd. Given the outer variables, the effects are independent."""
        mean, variance = self.outer(nodes), 0
        for group, sign in enumerate(self.signs):
            effects, chances = nodes.effects[..., group], nodes.chances[..., group]
            centre = (chances * effects).sum(axis=1)
            mean = mean + sign * centre
            variance += (chances * (effects - centre[:, None]) ** 2).sum(axis=1)
        overall = nodes.expect(mean)
        return overall, np.sqrt(nodes.expect(variance + (mean - overall) ** 2))

    def below(self, cut: float, nodes: Nodes) -> Any:
        values, chances = self.outer(nodes)[:, None], np.ones((len(nodes.logs), 1))
        for group, sign in enumerate(self.signs):
            values = (values[..., None] + sign * nodes.effects[:, None, :, group]).reshape(len(values), -1)
            chances = (chances[..., None] * nodes.chances[:, None, :, group]).reshape(len(values), -1)
        return nodes.expect((chances * (values < cut)).sum(axis=1))


def estimates(rng: Rng, case: Regression, effort: int = 1) -> list[Question]:
    reference = Weighting(rng, case, effort)
    count, first = len(case.coefficients), reference.samples[0]
    columns = [*range(count), *range(reference.located, reference.dimension)]
    questions = []
    for place, k in enumerate(rng.permutation(len(columns))[:3]):
        column, link = columns[k], np.exp if k >= count else np.positive
        quantity = Quantity(
            case.parameters[k].name, "", lambda nodes, column=column, link=link: link(nodes.points[:, column])
        )
        mean, variance = first.moments(first.points[:, [column]])
        cut = link(mean[0] + np.sqrt(variance[0, 0]) * rng.uniform(-1.8, 1.8))
        cut = rounded_to(cut, min(quantity.moments(first)[1], cut if k >= count else np.inf))
        if place == 0:
            reference.lay_grids(column, np.log(cut) if k >= count else cut)
        questions += _about(reference, quantity, cut, is_on_grid=place == 0)
    for quantity in _effects(case):
        mean, sd = quantity.moments(first)
        questions += _about(reference, quantity, rounded_to(mean + sd * rng.uniform(-1.5, 1.5), sd), False)
    is_proper = all(np.isfinite(each.scale) for each in case.coefficients)
    evidence = reference.estimate(lambda nodes: special.logsumexp(nodes.logs)) if is_proper else None
    questions.insert(0, Question("evidence", "log_evidence", _log_evidence, evidence, promise=PROMISE))
    return [replace(each, rounding=_ROUNDING, loosest=PROMISE) for each in questions]


def _effects(case: Regression) -> Iterator[Quantity]:
    if case.groupings:
        yield Quantity("a[0]", "effect's ", lambda nodes: nodes.points[:, 0] * case.is_centred, (1,))
        yield Quantity("a[0] - a[1]", "difference's ", lambda nodes: np.zeros(len(nodes.logs)), (1, -1))
    if len(case.groupings) == 2:
        yield Quantity("c[0]", "effect's ", lambda nodes: nodes.points[:, len(case.coefficients)])


def _about(reference: Weighting, quantity: Quantity, cut: float, is_on_grid: bool) -> Iterator[Question]:
    """A mean is judged in sds, an sd by its logarithm, and a quantile by the probability below it."""
    text, kind, first = quantity.text, quantity.kind, reference.samples[0]
    centre, sd = quantity.moments(first)

    mean = reference.estimate(lambda nodes: (quantity.moments(nodes)[0] - centre) / sd)
    ask = _of_law(text, lambda law: (law.mean() - centre) / sd, slack=MOMENT_SLACK)
    yield Question(f"{kind}mean", f"mean of {text} = {centre + sd * mean.value}", ask, mean, promise=PROMISE)

    log_sd = reference.estimate(lambda nodes: np.log(quantity.moments(nodes)[1]))
    ask = _of_law(text, lambda law: asking.log(law.std()), slack=MOMENT_SLACK)
    yield Question(f"{kind}sd", f"sd of {text} = {np.exp(log_sd.value)}", ask, log_sd)

    below = reference.estimate(partial(quantity.below, cut), is_on_grid)
    level, event = float(below.value), f"{text} < {written(cut)}"
    if not 0.005 < level < 0.995:
        return
    ask = _of_law(text, lambda law: law.cdf(cut), unit=level)
    yield Question(f"{kind}probability", f"cdf: {event}", ask, below, promise=PROMISE)
    yield Question(f"{kind}probability", event, partial(_prob, text, event, level), below, promise=PROMISE)

    # The density only sets the scale, so a rough one serves.
    density = (quantity.below(cut + sd / 8, first) - quantity.below(cut - sd / 8, first)) / (sd / 4)
    ask = _of_law(text, lambda law: (law.ppf(level) - cut) * density, unit=level)
    yield Question(
        f"{kind}quantile", f"ppf({level}) of {text} = {cut}", ask, Estimate(0, below.error), promise=PROMISE
    )


def _of_law(text: str, read: Callable[[Any], Any], unit: float = 1, slack: float = 1) -> Ask:
    def ask(posterior: Any) -> tuple[Any, ...]:
        law = posterior[text]
        return read(law), slack * unit * asking.bound(law), unit * asking.standard_error(law)

    return ask


def _prob(text: str, event: str, level: float, posterior: Any) -> tuple[Any, ...]:
    """A bare probability states no error, so it is held to that of the law."""
    return _of_law(text, lambda _: posterior.prob(event), unit=level)(posterior)


def _log_evidence(posterior: Any) -> tuple[Any, ...]:
    value, error = asking.log_evidence(posterior)
    stated = SimpleNamespace(method=posterior.method, error=error)
    return value, asking.bound(stated), asking.standard_error(stated)
