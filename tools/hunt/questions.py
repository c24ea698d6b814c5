"""What to ask about a case, each question with the reference's answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactbayes import Design
from tools.hunt.cases import Case
from tools.hunt.extended import Long, log_sum
from tools.hunt.families import Function
from tools.hunt.integration import Cloud, Estimate
from tools.hunt.reference import Inside, Measure, Reference, log_tail, prior_measure
from tools.hunt.terms import Rng, decades, pick, rounded, rounded_to, written

# Numbers reach exactbayes in double precision. An answer may be off by as much as this change in them would cause.
_ROUNDING = 4 * np.finfo(float).eps
# SciPy's distribution functions, which the predictive chances rest on, are trusted this far.
_CDF_ERROR = 2e-13


@dataclass(frozen=True)
class Question:
    """A question, and its answer on a scale on which `error` is an absolute bound.

    Attributes:
        ask: From the posterior of exactbayes, gives its value and its stated error.
        answer: None if there is none, so that a refusal is right.
        rounding: How far the rounding of the inputs can move the answer.
    """

    kind: str
    text: str
    ask: Function
    answer: Estimate | None
    rounding: float = 0.0


def _bound(result: Any) -> Any:
    """The stated error, or five times it where it is a standard error."""
    return result.error * (5 if result.method in ("simulation", "quasi-Monte Carlo") else 1)


def _of_law(law: Any, method: str, *arguments: Any) -> tuple[Any, Any]:
    return getattr(law, method)(*arguments), _bound(law)


def _logged(value: Any, error: Any) -> tuple[Any, Any]:
    return (math.log(value) if value else -math.inf), error


def _not_finite(moment: str) -> Question:
    def ask(posterior: Any) -> tuple[Any, Any]:
        return np.isfinite(getattr(posterior["theta"], moment)()), 0

    return Question("moment", f"{moment} is not finite", ask, Estimate(0.0))


class Examiner:
    """Chooses cuts through the reference posterior of a case, and sets questions about them."""

    def __init__(self, rng: Rng, case: Case) -> None:
        self.rng, self.case, self.prior = rng, case, case.priors[0]
        self.reference, self.is_pair = Reference(case), len(case.sites) == 2
        self.sketch = self.reference.sketch()
        self.has_posterior = bool(np.isfinite(self.sketch.log_mass().value)) and not self.sketch.diverges()

    def _prepare(self) -> None:
        cloud = self.sketch.clouds[1]
        self.marks = lower, self.middle, upper = [cloud.quantile(level) for level in (0.1, 0.5, 0.9)]
        self.spread = (upper - lower) / 2 or abs(self.middle) or 1
        low, high = sorted(self._cut_near(cloud.quantile(self.rng.uniform(0.01, 0.99))) for _ in range(2))
        self.low, self.high, self.far = low, high, self._far_cut()
        self.cuts = [low, high, self.far]
        self.posterior = self.reference.posterior(self.cuts, self.marks)
        self.before = prior_measure(self.prior, self.cuts)
        self.sharpness = max(self.case.sharpness, float(abs(self.middle) / self.spread))

    def _cut_near(self, value: Any) -> float:
        if self.prior.kind == "discrete":
            return float(value) + 0.5
        value = np.clip(value + self.spread * self.rng.normal() * 0.1 * bool(self.prior.atoms), -1e200, 1e200)
        room = min(self.spread, abs(value - self.prior.low), abs(self.prior.high - value))
        return rounded_to(value, max(room / 10, 1e-200))

    def _far_cut(self) -> float:
        reach = pick(self.rng, [-1, 1]) * decades(self.rng, 0.3, 0.6 if self.is_pair else 2.5) * self.spread
        end = self.prior.high if reach > 0 else self.prior.low
        room = abs(end - self.middle)
        if self.prior.kind == "discrete":
            return self._cut_near(min(np.round(self.middle + reach), 2 * self.middle + 20))
        return self._cut_near(self.middle + reach / (1 + abs(reach) / room))

    def _question(
        self, kind: str, text: str, ask: Function, answer: Estimate | None, size: Any = None
    ) -> Question:
        """`size` is that of the logarithms from which the answer is made."""
        size = float(abs(answer.value if size is None else size)) if answer else 0
        size = size if math.isfinite(size) else 0
        # A normal tail's slope is the root of its logarithm. Only a steeper tail gets as far as a million.
        slope = 1 + math.sqrt(2 * size) if size < 1e6 else size
        rounding = _ROUNDING * (size * math.log1p(size) + self.sharpness * slope)
        if answer and written(self.far) in text:
            answer = Estimate(answer.value, answer.error + 2 * self.reference.noise(self.far))
        return Question(kind, text, ask, answer, rounding)

    def questions(self) -> Iterator[Question]:
        if not self.has_posterior:
            yield Question("probability", "the median", lambda p: _of_law(p["theta"], "median"), None)
            return
        self._prepare()
        parts = (
            self._probabilities,
            self._shape,
            self._mean,
            self._evidence,
            self._region_test,
            self._point_test,
        )
        for part in (*parts, self._predictives, self._power):
            yield from part()

    def _events(self) -> list[tuple[str, Inside]]:
        low, high, (a, b) = self.low, self.high, map(written, (self.low, self.high))
        events: list[tuple[str, Inside]] = [
            (f"theta <= {a}", lambda t: t <= low),
            (f"theta > {b}", lambda t: t > high),
        ]
        if low < high:
            events.append((f"{a} <= theta <= {b}", lambda t: (t >= low) & (t <= high)))
            events.append((f"theta < {a} or theta > {b}", lambda t: (t < low) | (t > high)))
        return events

    def _far_event(self) -> tuple[str, Inside]:
        if self.far > self.middle:
            return f"theta > {written(self.far)}", lambda t: t > self.far
        return f"theta < {written(self.far)}", lambda t: t < self.far

    def _probabilities(self) -> Iterator[Question]:
        for kind, (text, inside) in (
            ("probability", pick(self.rng, self._events())),
            ("far tail", self._far_event()),
        ):
            answer = self.posterior.log_prob(inside)
            question = self._question(
                kind, text, lambda p, text=text: (p.log_prob(text), _bound(p["theta"])), answer
            )
            yield self._for_interval(question) if "<= theta" in text else question

    def _for_interval(self, question: Question) -> Question:
        """A narrow interval magnifies the rounding of its ends."""
        extra = _ROUNDING * abs(self.high) / (self.high - self.low)
        return Question(
            question.kind, question.text, question.ask, question.answer, question.rounding + extra
        )

    def _shape(self) -> Iterator[Question]:
        if self.prior.atoms:
            return
        at, density = self.low, self.reference.log_marginal(self.low).minus(self.posterior.log_mass())
        yield self._question("density", f"logpdf({at})", lambda p: _of_law(p["theta"], "logpdf", at), density)
        below = self.posterior.log_prob(lambda t: t < at)
        level, slope = float(np.exp(below.value)), float(np.exp(density.value - below.value))

        def missed_probability(posterior: Any) -> tuple[Any, Any]:
            quantile, error = _of_law(posterior["theta"], "ppf", level)
            return (quantile - at) * slope, error

        if 1e-4 < level < 1 - 1e-4 and slope > 0:
            text = f"ppf({level}) = {at}"
            yield self._question(
                "quantile",
                text,
                missed_probability,
                Estimate(0, below.error),
                abs(at) * slope / self.sharpness,
            )

    def _mean(self) -> Iterator[Question]:
        """Measured from the median, in units of ten mean absolute deviations."""
        if self.posterior.diverges(1):
            yield _not_finite("mean")
            return
        unit = 10 * self.posterior.clouds[1].expect(abs(self.posterior.clouds[1].points[0] - self.middle))
        unit = max(unit, self.spread)
        answer = self.posterior.estimate(lambda cloud: cloud.expect(cloud.points[0] - self.middle) / unit)

        def ask(posterior: Any) -> tuple[Any, Any]:
            mean, error = _of_law(posterior["theta"], "mean")
            return (mean - self.middle) / unit, error

        yield self._question("moment", f"mean = {float(self.middle + unit * answer.value)}", ask, answer)
        yield _not_finite("std") if self.posterior.diverges(2) else self._sd()

    def _sd(self) -> Question:
        """As a tenth of its logarithm: a moment gathers the errors of many probabilities."""

        def log_sd(cloud: Cloud) -> Any:
            offsets = cloud.points[0] - self.middle
            return np.log(cloud.expect((offsets - cloud.expect(offsets)) ** 2)) / 2

        def ask(posterior: Any) -> tuple[Any, Any]:
            value, error = _logged(*_of_law(posterior["theta"], "std"))
            return value / 10, error

        answer = self.posterior.estimate(lambda cloud: log_sd(cloud) / 10)
        return self._question("moment", f"std = {float(np.exp(10 * answer.value))}", ask, answer, 1)

    def _evidence(self) -> Iterator[Question]:
        if not isinstance(self.case.sample.given, list):
            return
        answer: Estimate | None = None
        if all(prior.is_proper for prior in self.case.priors):
            answer = self.posterior.log_mass()
            for prior in self.case.priors:
                answer = answer.minus(prior_measure(prior).log_mass())
        yield self._question(
            "evidence", "log_evidence", lambda p: (p.log_evidence, p.evidence().error), answer
        )

    @staticmethod
    def _log_odds(measure: Measure, null: Inside) -> Estimate:
        return measure.log_mass(lambda t: ~null(t)).minus(measure.log_mass(null))

    def _region_test(self) -> Iterator[Question]:
        text, null = pick(self.rng, [*self._events(), self._far_event()])
        after, before = (self._log_odds(each, null) for each in (self.posterior, self.before))
        if not np.isfinite(before.value):
            return
        if not self.prior.is_proper:
            p0 = self.posterior.log_prob(null)
            if p0.value > -700:
                yield self._question(
                    "region test", f"p0 of {text}", lambda p: _logged((t := p.test(text)).p0, _bound(t)), p0
                )
            return
        answer, size = after.minus(before), abs(after.value) + abs(before.value)
        question = self._question(
            "region test", text, lambda p: ((t := p.test(text)).log_bf10, _bound(t)), answer, size
        )
        yield self._for_interval(question) if self.low < self.high and "theta" in text[1:] else question
        if abs(answer.value) < 600:
            rule = f"bf10 > {written(bar := rounded(np.exp(answer.value + 0.05 * self.rng.normal()), 6))}"
            verdict = Estimate(
                float(answer.value > np.log(bar)), float(answer.error > abs(answer.value - np.log(bar)))
            )
            yield Question(
                "rule", f"{text}: {rule}", lambda p: (float(p.test(text).decide(rule).reject), 0.0), verdict
            )

    def _point_test(self) -> Iterator[Question]:
        prior = self.prior
        point = prior.atoms[0][0] if prior.kind == "spike" else pick(self.rng, [self.high, self.far])
        if prior.kind == "discrete":
            point = float(self.middle)
        elif not prior.atoms and not prior.low < point < prior.high:
            return
        answer, size = None, None
        if prior.atoms:
            after, before = (
                self._log_odds(each, lambda t: t == point) for each in (self.posterior, self.before)
            )
            answer, size = after.minus(before), abs(after.value) + abs(before.value)
        elif prior.is_proper and prior.log_density:
            at_point = self.reference.log_marginal(point).minus(Estimate(prior.log_density(Long(point))))
            if not self.is_pair:
                at_point = Estimate(self.case.log_likelihood(point), at_point.error)
            answer = self.posterior.log_mass().minus(self.before.log_mass()).minus(at_point)
            size = abs(answer.value) + abs(np.nan_to_num(prior.log_density(Long(point)), neginf=0))
        text = f"theta = {written(point)}"
        yield self._question(
            "point test", text, lambda p: ((t := p.test(text)).log_bf10, _bound(t)), answer, size
        )

    def _log_chance(self, chance: Function) -> Estimate:
        """The posterior mean of a function of the family's arguments, which is known in double precision."""

        def log_mean(cloud: Cloud) -> Any:
            live = cloud.logs > cloud.logs.max() - 45
            cloud = Cloud(tuple(each[live] for each in cloud.points), cloud.logs[live])
            arguments = (
                np.clip(each, -1e300, 1e300).astype(float) for each in self.case.arguments(*cloud.points)
            )
            return np.log(cloud.expect(chance(*arguments)))

        value, error = self.posterior.estimate(log_mean)
        return Estimate(value, error + float(_CDF_ERROR * np.exp(-value)))

    def _predictives(self) -> Iterator[Question]:
        case, x = self.case, self.case.future

        def log_density(cloud: Cloud) -> Any:
            logs = case.family.log_density(Long(x), *case.arguments(*cloud.points))
            return (
                log_sum(np.where(cloud.logs + logs < np.inf, cloud.logs + logs, -np.inf)) - cloud.log_mass()
            )

        method = "logpmf" if case.family.is_discrete else "logpdf"
        if self.rng.random() < 0.5:
            answer = self.posterior.estimate(log_density)
            yield self._question(
                "predictive", f"x: {method}({x})", lambda p: _of_law(p.predict("x"), method, x), answer
            )
        elif (answer := self._log_chance(lambda *given: case.family.cdf(x, *given))).value > -9:
            yield self._question(
                "predictive", f"x: logcdf({x})", lambda p: _of_law(p.predict("x"), "logcdf", x), answer
            )
        if statistic := case.statistic:
            m, text = int(decades(self.rng, 0.4, 2)), f"sum({statistic.text})"
            total = float(statistic.forward(case.family.draw(self.rng, m, *case.truths).astype(Long)).sum())
            if (
                answer := self._log_chance(lambda *given: statistic.at_most(total, m, *given).quickly())
            ).value > -9:
                ask = lambda p: _of_law(p.predict(text, m=m), "logcdf", total)  # noqa: E731
                yield self._question("predictive", f"{text} of {m}: logcdf({total})", ask, answer)

    def _power(self) -> Iterator[Question]:
        """The rule's threshold is read off at the observed total, so that total is the boundary.

        That holds for any prior, because each family with a statistic has a monotone likelihood ratio.
        """
        case, cut, n = self.case, self.low, self.case.sample.n
        if not case.statistic or (total := case.sample.total) is None or self.rng.random() < 0.3:
            return
        posterior, truth = self.posterior, float(pick(self.rng, self.marks))
        if case.family.is_discrete:
            posterior = Reference(case.with_total(total + 0.5)).posterior([cut], self.marks)
        tails = [
            case.statistic.at_most(Long(total), Long(n), *case.arguments(Long(t)))
            for t in (*self.marks[::2], truth)
        ]
        odds, first, last = (
            self._log_odds(posterior, lambda t: t <= cut),
            *(each.quickly() for each in tails[:2]),
        )
        if not (abs(odds.value) < 6 and abs(first - last) > 1e-3 and 1e-6 < tails[2].quickly() < 1 - 1e-6):
            return
        answer = log_tail(tails[2]._replace(is_upper=tails[2].is_upper != (first > last)))
        null, rule, rule_error = f"theta <= {written(cut)}", *self._rule_at(odds)
        # How fast the power moves with the log odds, at most: a prior that outweighs the data makes that faster.
        leverage = 0 if case.family.is_discrete else 10 / abs(first - last)
        error = answer.error + leverage * (rule_error + 1e-12 * (1 + float(np.exp(odds.value))))

        def ask(posterior: Any) -> tuple[Any, Any]:
            power = Design(posterior.experiment, null=null, reject=rule).power(n=n, at={"theta": truth})
            is_absolute = power.method == "simulation"
            return _logged(power.reject, _bound(power) / (np.exp(answer.value) if is_absolute else 1))

        text = f"null={null!r}, reject={rule!r}, n={n}, at={truth}"
        question = self._question("power", text, ask, Estimate(answer.value, error))
        yield Question("power", text, ask, question.answer, question.rounding * (1 + leverage))

    def _rule_at(self, odds: Estimate) -> tuple[str, float]:
        """A rule that holds once the log odds against `theta <= low` pass these, and the error of its threshold."""
        p0 = 1 / (1 + np.exp(odds.value))
        rules = [
            (f"p0 < {written(p0)}", odds.error),
            (f"P(theta > {written(self.low)}) > {written(1 - p0)}", odds.error),
        ]
        factor = odds.minus(self._log_odds(self.before, lambda t: t <= self.low))
        if self.prior.is_proper and abs(factor.value) < 600:
            rules += [(f"bf10 > {written(np.exp(factor.value))}", factor.error)] * 2
        return pick(self.rng, rules)
