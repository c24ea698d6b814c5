"""Where to question a case: cuts through its reference posterior, in the bulk and far out in a tail."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tools.hunt.cases import Case
from tools.hunt.extended import EPSILON, Long
from tools.hunt.integration import Estimate
from tools.hunt.reference import Inside, Measure, Reference, prior_measure
from tools.hunt.terms import Rng, decades, pick, rounded_to, written

# Numbers reach exactbayes in double precision. An answer may be off by as much as this change in them would cause.
_ROUNDING = 4 * float(np.finfo(float).eps)

Ask = Callable[[Any], tuple[Any, ...]]


@dataclass(frozen=True)
class Question:
    """A question, and its answer on a scale on which `error` is an absolute bound.

    Attributes:
        ask: From the posterior of exactbayes, gives its value, its stated error, and perhaps a standard error.
        answer: None if there is none, so that a refusal is right.
        rounding: How far the rounding of the inputs can move the answer.
        promise: The most that the value may be off, whatever error it states.
        loosest: The largest error of the reference at which it can confirm a value.
    """

    kind: str
    text: str
    ask: Ask
    answer: Estimate | None
    rounding: float = 0.0
    promise: float = math.inf
    loosest: float = 1e-7


@dataclass(frozen=True)
class Call:
    """`run` takes the library and the `arguments`. `questions` takes an effort, and asks about what `run` gives."""

    run: Callable[..., Any]
    arguments: dict[str, Any]
    category: str
    questions: Callable[[int], list[Question]]

    @property
    def text(self) -> str:
        with np.printoptions(threshold=30, linewidth=200):
            return str(self.arguments)

    @property
    def description(self) -> str:
        return self.category


class Event(NamedTuple):
    """`sharpness` is by how much it magnifies the rounding of its ends, and `noise` is the reference's there."""

    text: str
    inside: Inside
    sharpness: float = 0.0
    noise: float = 0.0


class Setting:
    """The reference prior and posterior, exact at the cuts `low` and `high`, in the bulk, and `far`."""

    def __init__(self, rng: Rng, reference: Reference, sketch: Measure) -> None:
        self.rng, self.reference, self.case = rng, reference, reference.case
        self.prior, cloud = self.case.priors[0], sketch.clouds[1]
        self.marks = lower, self.middle, upper = [cloud.quantile(level) for level in (0.1, 0.5, 0.9)]
        self.spread = (upper - lower) / 2 or abs(self.middle) or 1
        self.low, self.high = sorted(
            self._cut_near(cloud.quantile(rng.uniform(0.01, 0.99))) for _ in range(2)
        )
        self.far = self._far_cut()
        cuts = [self.low, self.high, self.far]
        self.after, self.before = reference.posterior(cuts, self.marks), prior_measure(self.prior, cuts)
        self.sharpness = max(self.case.sharpness, float(abs(self.middle) / self.spread))

    @classmethod
    def of(cls, rng: Rng, case: Case) -> "Setting | None":
        """None if the data are impossible or the posterior is improper."""
        reference = Reference(case)
        sketch = reference.sketch()
        return (
            cls(rng, reference, sketch)
            if sketch.log_mass().value > -1e300 and not sketch.diverges()
            else None
        )

    def _cut_near(self, value: Any) -> float:
        if self.prior.kind == "discrete":
            return float(value) + 0.5
        off_atom = self.spread * self.rng.normal() * 0.1 * bool(self.prior.atoms)
        value = np.clip(value + off_atom, -1e200, 1e200)
        room = min(self.spread, abs(value - self.prior.low), abs(self.prior.high - value))
        return rounded_to(value, max(room / 10, 1e-200))

    def _far_cut(self) -> float:
        farthest = 0.6 if len(self.case.sites) == 2 else 2.5
        reach = pick(self.rng, [-1, 1]) * decades(self.rng, 0.3, farthest) * self.spread
        if self.prior.kind == "discrete":
            return self._cut_near(min(np.round(self.middle + reach), 2 * self.middle + 20))
        room = abs((self.prior.high if reach > 0 else self.prior.low) - self.middle)
        return self._cut_near(self.middle + reach / (1 + abs(reach) / room))

    @property
    def events(self) -> list[Event]:
        low, high, a, b = self.low, self.high, written(self.low), written(self.high)
        events = [Event(f"theta <= {a}", lambda t: t <= low), Event(f"theta > {b}", lambda t: t > high)]
        if low < high:
            sharpness = abs(high) / (high - low)
            events.append(Event(f"{a} <= theta <= {b}", lambda t: (t >= low) & (t <= high), sharpness))
            events.append(Event(f"theta < {a} or theta > {b}", lambda t: (t < low) | (t > high), sharpness))
        return events

    @property
    def far_event(self) -> Event:
        far, noise = self.far, 2 * self.reference.noise(self.far)
        if (
            self.case.sites[0].slot == "probability"
            and (chance := self.case.sites[0].link.forward(Long(far))) < 1
        ):
            # Near 1 a chance moves in steps, so its noise does not show between neighbouring points.
            noise += float(self.case.sample.n * EPSILON / (1 - chance))
        sharpness = abs(far) / max(min(abs(far - self.prior.low), abs(self.prior.high - far)), 1e-300)
        if far > self.middle:
            return Event(f"theta > {written(far)}", lambda t: t > far, sharpness, noise)
        return Event(f"theta < {written(far)}", lambda t: t < far, sharpness, noise)

    def rounding(self, size: Any, sharpness: float = 0.0) -> float:
        """How far rounding can move an answer that is made from logarithms of this size."""
        size = float(abs(size)) if math.isfinite(size) else 0.0
        # A normal tail's slope is the root of its logarithm. Only a steeper tail gets as far as a million.
        slope = 1 + math.sqrt(2 * size) if size < 1e6 else size
        return float(_ROUNDING * (size * math.log1p(size) + self.sharpness * slope + sharpness))

    def question(
        self, kind: str, text: str, ask: Ask, answer: Estimate, size: Any = None, about: Event | None = None
    ) -> Question:
        rounding = self.rounding(answer.value if size is None else size, about.sharpness if about else 0.0)
        doubt = answer.error + (about.noise if about else 0.0)
        return Question(kind, text, ask, Estimate(answer.value, doubt), rounding)
