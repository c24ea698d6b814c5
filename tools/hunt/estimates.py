"""Questions about a regression: its evidence, and the laws of its parameters, its effects and their difference."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tools.hunt import asking
from tools.hunt.integration import STANDARD_ERRORS, Estimate
from tools.hunt.regressions import Regression
from tools.hunt.setting import Ask, Question
from tools.hunt.terms import Rng, rounded_to, written
from tools.hunt.weighting import Nodes, Weighting

# What exactbayes promises by any method: in sds for a mean, and absolutely for a log evidence or a probability.
PROMISE = 0.005
# Natural scales magnify the rounding of the inputs: a year is some hundreds of its sds from zero.
_ROUNDING = 1e-10
# The sd of the indicator of a 2.5% tail is so many times its mean.
_TAIL_IN_SDS = np.sqrt(0.975 / 0.025)


class Quantity(NamedTuple):
    """A function of the outer variables, plus the effects of the first groups with these signs.

    With an sd for `noise`, it is the prediction of that function plus a normal draw.
    """

    text: str
    kind: str
    outer: Callable[[Nodes], Any]
    signs: tuple[int, ...] = ()
    noise: Callable[[Nodes], Any] | None = None

    def law(self, posterior: Any) -> Any:
        return posterior.predict(self.text) if self.noise else posterior[self.text]

    def moments(self, nodes: Nodes) -> tuple[Any, Any]:
        """The mean and the sd. Given the outer variables, the effects are independent."""
        mean, variance = self.outer(nodes), self.noise(nodes) ** 2 if self.noise else 0
        for group, sign in enumerate(self.signs):
            effects, chances = nodes.effects[..., group], nodes.chances[..., group]
            centre = (chances * effects).sum(axis=1)
            mean = mean + sign * centre
            variance += (chances * (effects - centre[:, None]) ** 2).sum(axis=1)
        overall = nodes.expect(mean)
        return overall, np.sqrt(nodes.expect(variance + (mean - overall) ** 2))

    def below(self, cut: float, nodes: Nodes) -> Any:
        if self.noise:
            return nodes.expect(special.ndtr((cut - self.outer(nodes)) / self.noise(nodes)))
        values, chances = self.outer(nodes)[:, None], np.ones((len(nodes.logs), 1))
        for group, sign in enumerate(self.signs):
            values = (values[..., None] + sign * nodes.effects[:, None, :, group]).reshape(len(values), -1)
            chances = (chances[..., None] * nodes.chances[:, None, :, group]).reshape(len(values), -1)
        return nodes.expect((chances * (values < cut)).sum(axis=1))


def estimates(rng: Rng, reference: Weighting, derived: Iterable[Quantity]) -> list[Question]:
    """About the evidence, up to three of the parameters that have names, and what is `derived`."""
    case = reference.case
    count, first = len(case.coefficients), reference.samples[0]
    columns = [*range(count), *range(reference.located, reference.dimension)]
    questions, derived = [], list(derived)
    for k in [k for k in rng.permutation(len(columns)) if case.parameters[k].name][:3]:
        if printed := case.parameters[k].printed:
            derived.append(
                Quantity(
                    case.parameters[k].name, "", lambda nodes, f=printed: f(reference.values(nodes.points))
                )
            )
            continue
        column, link = columns[k], np.exp if k >= count else np.positive
        quantity = Quantity(
            case.parameters[k].name, "", lambda nodes, column=column, link=link: link(nodes.points[:, column])
        )
        mean, variance = first.moments(first.points[:, [column]])
        cut = link(mean[0] + np.sqrt(variance[0, 0]) * rng.uniform(-1.8, 1.8))
        cut = rounded_to(cut, min(quantity.moments(first)[1], cut if k >= count else np.inf))
        if is_first := not questions:
            reference.lay_grids(column, np.log(cut) if k >= count else cut)
        questions += _about(reference, quantity, cut, is_on_grid=is_first)
    evidence = reference.log_evidence()
    for quantity in derived:
        mean, sd = quantity.moments(first)
        questions += _about(
            reference, quantity, rounded_to(mean + sd * rng.uniform(-1.5, 1.5), sd), bool(quantity.noise)
        )
    is_proper = all(np.isfinite(each.scale) for each in case.coefficients)
    return [promised("evidence", "log_evidence", _log_evidence, evidence if is_proper else None), *questions]


def promised(kind: str, text: str, ask: Ask, answer: Estimate | None, promise: float = PROMISE) -> Question:
    return Question(kind, text, ask, answer, _ROUNDING, promise, PROMISE)


def effects_of(case: Regression) -> Iterator[Quantity]:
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
    ask = _of_law(quantity, lambda law: (law.mean() - centre) / sd)
    yield promised(f"{kind}mean", f"mean of {text} = {centre + sd * mean.value}", ask, mean)

    log_sd = reference.estimate(lambda nodes: np.log(quantity.moments(nodes)[1]))
    ask = _of_law(quantity, lambda law: asking.log(law.std()))
    yield promised(f"{kind}sd", f"sd of {text} = {np.exp(log_sd.value)}", ask, log_sd, np.inf)

    below = reference.estimate(partial(quantity.below, cut), is_on_grid)
    level, event = float(below.value), f"{text} < {written(cut)}"
    if not 0.005 < level < 0.995:
        return
    ask = _of_law(quantity, lambda law: law.cdf(cut), level)
    yield promised(f"{kind}probability", f"cdf: {event}", ask, below)
    if not quantity.noise:
        yield promised(f"{kind}probability", event, partial(_prob, quantity, event, level), below)

    # The density only sets the scale, so a rough one serves.
    density = (quantity.below(cut + sd / 8, first) - quantity.below(cut - sd / 8, first)) / (sd / 4)
    ask = _of_law(quantity, lambda law: (law.ppf(level) - cut) * density, level)
    yield promised(f"{kind}quantile", f"ppf({level}) of {text} = {cut}", ask, Estimate(0, below.error))


def _of_law(quantity: Quantity, read: Callable[[Any], Any], level: float | None = None) -> Ask:
    """Of a moment, or of a probability at this level. A sampled law's error is read as docs/quadrature.md says."""

    def ask(posterior: Any) -> tuple[Any, ...]:
        law = quantity.law(posterior)
        if not asking.standard_error(law):
            return read(law), (level or asking.MOMENT_SLACK) * law.error
        error = law.error / _TAIL_IN_SDS * (np.sqrt(level * (1 - level)) if level else 1)
        return read(law), STANDARD_ERRORS * error, error

    return ask


def _prob(quantity: Quantity, event: str, level: float, posterior: Any) -> tuple[Any, ...]:
    """A bare probability states no error, so it is held to that of the law."""
    return _of_law(quantity, lambda _: posterior.prob(event), level)(posterior)


def _log_evidence(posterior: Any) -> tuple[Any, ...]:
    value, error = asking.log_evidence(posterior)
    return asking.stated(value, SimpleNamespace(method=posterior.method, error=error))
