"""The posterior of an A/B test: an independent law for each arm."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Experiment, Hypothesis, Posterior, Weight, with_keys
from exactbayes.laws import Law, inputs
from exactbayes.notation import Node, parse_expression
from exactbayes.procedures.ab.arms import LETTERS, Arms
from exactbayes.procedures.ab.outcomes import Outcomes
from exactbayes.procedures.ab.races import RACE_ERROR
from exactbayes.procedures.ab.segments import SegmentLifts, Segments
from exactbayes.procedures.ab.split import SampleRatio
from exactbayes.results import DataUsed, Derivation, Method, Step, recorded

LIFT_COLUMNS = ("control_mean", "mean", "lift", "low", "high", "prob_better")


class ABExperiment(Experiment):
    def __init__(self, outcomes: Outcomes, labels: Sequence[str]) -> None:
        self.outcomes, self.labels = outcomes, labels
        self.parameters = LETTERS[: outcomes.arms]
        priors = outcomes.prior_laws()
        self.priors = priors and Arms(priors, outcomes)

    def prior_of(self, parameter: str) -> Law | None:
        return self.priors.laws.get(parameter) if self.priors else None

    def require_free(self, parameter: str) -> None:
        raise Error(
            "An A/B test weighs regions, such as b <= a. For one arm's own test, use eb.proportion or eb.ttest."
        )

    def log_prior_mass(self, event: AnyEvent) -> float:
        return float(self.priors.weigh(event).log) if self.priors else np.inf


class ABTest(Posterior):
    """The posterior of the arms `a`, `b`, ... of an experiment. `a` is the control.

    Numbers for each arm are arrays whose last axis runs over the arms.

    Attributes:
        labels: What the data call each arm.
        lower_is_better: Whether the best arm is the lowest.
        split: The arms' `sizes` and `planned` shares, with the `p_value` of their mismatch, if the sizes are known.
    """

    experiment: ABExperiment

    def __init__(
        self,
        outcomes: Outcomes,
        labels: Sequence[str],
        data: Sequence[DataUsed],
        keys: Mapping[str, Any],
        lower_is_better: bool = False,
        split: SampleRatio | None = None,
        every: Callable[[], Segments] | None = None,
    ) -> None:
        """If some segments could not be tested, `every` gives them with the rest."""
        self.lower_is_better, self.split, self._every = lower_is_better, split, every
        self.outcomes, self.labels, self.data, self.keys = outcomes, tuple(labels), data, keys
        self._lift_numbers: dict[int, Floats] = {}
        self.experiment = ABExperiment(outcomes, labels)
        self._arms = Arms(outcomes.posteriors(), outcomes)

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> float:
        return RACE_ERROR + sum(float(np.max(law.error)) for law in self._arms.laws.values())

    @property
    def shape(self) -> tuple[int, ...]:
        return self._arms.race.shape

    @property
    def design_effect(self) -> Floats:
        """How many times more each arm's total varies across its rows than independent trials would make it."""
        return np.broadcast_to(self.outcomes.design_effect, self.outcomes.sizes.shape)

    @cached_property
    def log_prob_best(self) -> Floats:
        """The log of each arm's chance to be the best."""
        arms, lowest = range(len(self.labels)), self.lower_is_better
        if len(arms) == 2:
            return np.stack(self._arms.race.log_beats(0, [1], lowest), axis=-1)
        return np.stack(
            [self._arms.race.log_beats(i, [j for j in arms if j != i], lowest)[0] for i in arms], axis=-1
        )

    @property
    def prob_best(self) -> Floats:
        """Each arm's chance to be the best."""
        return np.exp(self.log_prob_best)

    @property
    def best(self) -> Any:
        """The label of the arm that is most likely to be the best."""
        return np.array(self.labels, dtype=object)[self.log_prob_best.argmax(axis=-1)]

    @cached_property
    def expected_loss(self) -> Floats:
        """How far each arm is expected to fall short of the best, in the arms' own units."""
        return np.exp(
            np.stack(
                [self._arms.race.log_shortfall(i, self.lower_is_better) for i in range(len(self.labels))],
                axis=-1,
            )
        )

    @recorded
    def lift(self, arm: Any = None, over: Any = None, relative: bool | None = None) -> Law:
        """The law of `arm/over - 1`, or of `arm - over` if not `relative`. By default, that of `b` over `a`.

        An arm goes by its label, or else by its letter. The lift is relative by default, except for means and
        ratings, whose zero need not mean nothing.
        """
        new, old = self.letter(arm, "b"), self.letter(over, "a")
        if new == old:
            raise Error("A lift compares two different arms. Name them as arm= and over=.")
        if self.outcomes.is_ratio if relative is None else relative:
            return self[f"{new}/{old} - 1"]
        return self[f"{new} - {old}"]

    @cached_property
    def lifts(self) -> dict[str, Law]:
        """The lift over the control of each other arm, under its letter."""
        arms = zip(self.parameters[1:], self.labels[1:], strict=True)
        return {letter: self.lift(label) for letter, label in arms}

    def lift_table(self, most: int | None = None) -> dict[str, Any]:
        """Each arm's lift over the control, and its chance to be better, in each row of a batch or the first `most`."""
        size = math.prod(self.shape)
        count, others = min(size, most or size), np.array(self.labels[1:], object)
        if count not in self._lift_numbers:
            arms = Arms(
                [law.take(self.shape, np.arange(count)) for law in self._arms.laws.values()], self.outcomes
            )
            each = []
            for place, name in enumerate(self.parameters[1:], 1):
                lift = arms.law_of(
                    parse_expression(f"{name}/a - 1" if self.outcomes.is_ratio else f"{name} - a")
                )
                log_better = arms.race.log_beats(place, [0], self.lower_is_better)[0]
                means = [arms.laws[letter].mean() for letter in ("a", name)]
                each.append(np.vstack([*means, lift.ppf([[0.5], [0.025], [0.975]]), np.exp(log_better)]))
            self._lift_numbers[count] = np.stack(each, axis=-1).reshape(len(LIFT_COLUMNS), -1)
        return with_keys(
            {name: np.repeat(levels[:count], len(others)) for name, levels in self.keys.items()},
            {"label": np.tile(others, count)}
            | dict(zip(LIFT_COLUMNS, self._lift_numbers[count].copy(), strict=True)),
        )

    @recorded
    def shrunk(self, spread: str | Law | None = None) -> SegmentLifts:
        """The lifts in the segments of `by=`, shrunk toward each other by a hierarchical model.

        Args:
            spread: The prior of the sd of the effect across segments, which is on the log scale where the lift is
                relative. By default it is half-Cauchy, with a typical segment's standard error as its scale.
        """
        segments = self._every() if self._every else Segments(self.outcomes, self.keys, self.data)
        return SegmentLifts(self, segments, spread)

    def letter(self, arm: Any, otherwise: str) -> str:
        """The parameter of an arm that goes by its label or its letter."""
        if arm in self.labels:
            return self.parameters[self.labels.index(arm)]
        if arm is None or arm in self.parameters:
            return str(arm or otherwise)
        return self.parameters[find_label(arm, self.labels, "The test")]

    def law_of(self, expression: Node) -> Law:
        return self._arms.law_of(expression)

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self._arms.weigh(event).log

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        assert hypothesis.event is not None
        log, error, method = self._arms.weigh(hypothesis.event)
        return Weight(log, np.maximum(error, self.error), method)

    @property
    def constants(self) -> Mapping[str, float]:
        return self.outcomes.constants

    def with_constants(self, **constants: float) -> "ABTest":
        return ABTest(
            self.outcomes.with_constants(**constants),
            self.labels,
            self.data,
            self.keys,
            self.lower_is_better,
            self.split,
            self._every,
        )

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        generator = inputs.generator(rng)
        return {name: law.rvs((size, *self.shape), generator) for name, law in self._arms.laws.items()}

    def explain(self) -> Derivation:
        if self.shape:
            raise Error("A derivation is of one posterior, and this is a batch. Run the test on one row.")
        laws = "\n".join(f"{name} | data ~ {law}" for name, law in self._arms.laws.items())
        tail, (own, other) = ("S", ("above", "below")) if self.lower_is_better else ("F", ("below", "above"))
        shortfall = r"\theta_i - \min_j \theta_j" if self.lower_is_better else r"\max_j \theta_j - \theta_i"
        function = "survival" if self.lower_is_better else "distribution"
        return Derivation(
            (
                Step("Model", f"{self.outcomes.model_text}\nPrior: {self.outcomes.prior_text}"),
                Step("Posteriors: the arms are independent", laws),
                Step(
                    "The chance to be best",
                    f"For each arm, the integral of its density times every other arm's {function} function.",
                    rf"P(i \text{{ is best}}) = \int f_i(x) \prod_{{j \ne i}} {tail}_j(x)\, dx",
                ),
                Step(
                    "The expected loss",
                    f"For each arm, the integral over x of the chance that it lies {own} x and another lies {other}.",
                    rf"E[{shortfall}] = \int {tail}_i(x) \left(1 - \prod_{{j \ne i}} {tail}_j(x)\right) dx",
                ),
            )
        )

    def table(self) -> dict[str, Any]:
        """A row for each arm, within each row of a batch."""
        laws, count = self._arms.laws.values(), int(np.prod(self.shape))
        low, high = zip(*(law.interval(0.95) for law in laws), strict=True)
        each = {"mean": [law.mean() for law in laws], "low": low, "high": high}
        columns = {
            "arm": np.tile(self.parameters, count),
            "label": np.tile(np.array(self.labels, object), count),
        }
        columns |= {
            name: np.stack(np.broadcast_arrays(*values), axis=-1).ravel() for name, values in each.items()
        }
        columns |= {"prob_best": self.prob_best.ravel(), "expected_loss": self.expected_loss.ravel()}
        return with_keys({name: np.repeat(levels, len(laws)) for name, levels in self.keys.items()}, columns)

    def _fields(self) -> dict[str, Any]:
        fields = {
            name: getattr(self, name)
            for name in ("labels", "best", "prob_best", "log_prob_best", "expected_loss")
        }
        lifts = {} if self.shape else self.lifts
        fields["lift"] = {
            name: {"median": law.median(), "interval": law.interval(0.95)} for name, law in lifts.items()
        }
        fields |= {"design_effect": self.design_effect, "lower_is_better": self.lower_is_better}
        fields["split"] = self.split and {
            name: getattr(self.split, name) for name in ("sizes", "planned", "p_value", "is_mismatched")
        }
        return super()._fields() | fields | {"kind": self.outcomes.kind, "prior": self.outcomes.prior_text}
