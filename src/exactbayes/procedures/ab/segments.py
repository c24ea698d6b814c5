"""The lifts of an A/B test's segments, shrunk toward each other.

Each segment's own posterior for an arm's effect over the control is summed up by its mean and sd: the effect is the
difference, or the log of the ratio where the lift is relative. Those are the data of a normal hierarchical model.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import Posterior, with_keys
from exactbayes.inference.tables import Tabular
from exactbayes.laws import Law, Stack
from exactbayes.laws.algebra import as_law
from exactbayes.procedures.standard.links import IDENTITY, LOG, free_law, value_law
from exactbayes.results import Derivation, Method, least_exact, recorded

if TYPE_CHECKING:
    from exactbayes.procedures.ab.posterior import ABTest

MODEL = "mu ~ flat; tau ~ spread; effect[i] ~ N(mu, tau^2); own[i] ~ N(effect[i], se[i]^2)"
MOST_SEGMENTS = 1000


class SegmentLifts(Tabular):
    """The lift of each arm over the control in each segment, once the segments have learnt from each other.

    Attributes:
        test: The segments' separate tests.
        segments: Their labels.
        posteriors: Under each arm's label, the hierarchical model's posterior: `mu` is the segments' mean effect,
            and `tau` their spread.
        spreads: The prior of each `tau`.
    """

    def __init__(self, test: "ABTest", spread: str | Law | None) -> None:
        from exactbayes.models.model import Model

        if not test.keys or not 2 <= test.shape[0] <= MOST_SEGMENTS:
            raise Error(f"Shrinking needs from 2 to {MOST_SEGMENTS:,} segments. Name their column with by=.")
        self.test, self.keys, self.data = test, test.keys, test.data
        self.segments = [", ".join(map(str, row)) for row in zip(*test.keys.values(), strict=True)]
        self.posteriors: dict[str, Posterior] = {}
        self.spreads: dict[str, Law] = {}
        self._own: dict[str, Floats] = {}
        link = LOG if test.outcomes.is_ratio else IDENTITY
        control, *arms = (free_law(link, test.outcomes.operand(test[name])) for name in test.parameters)
        for label, arm in zip(test.labels[1:], arms, strict=True):
            own, se = arm.mean() - control.mean(), np.sqrt(arm.var() + control.var())
            if not np.isfinite(se).all():
                raise Error(
                    f"Too few rows: the lift in {self.segments[np.isfinite(se).argmin()]} has no finite sd."
                )
            typical = float(np.mean(se**-2.0) ** -0.5)
            prior = as_law(f"|Cauchy(0, {typical:.3g})|" if spread is None else spread)
            if prior.shape or prior.support()[0] < 0:
                raise Error(
                    f"spread= is the prior of an sd, such as |N(0, 0.1^2)|, and {prior} can be negative."
                )
            self._own[label], self.spreads[label] = own, prior
            self.posteriors[label] = Model(MODEL, spread=prior).fit(own=own, se=se)

    @property
    def method(self) -> Method:
        return least_exact(*(posterior.method for posterior in self.posteriors.values()))

    @property
    def error(self) -> float:
        return max(float(posterior.error) for posterior in self.posteriors.values())

    @recorded
    def lift(self, arm: Any = None, segment: Any = None) -> Law:
        """The law of an arm's lift, by default that of `b`, in one segment or as a batch over all."""
        label = self.test.labels[self.test.parameters.index(self.test.letter(arm, "b"))]
        if label not in self.posteriors:
            raise Error(f"{label} is the control, which has no lift. Name another arm.")
        effects = self.effects(label)
        chosen = (
            effects
            if segment is None
            else [effects[find_label(segment, self.segments, "The test", "segment")]]
        )
        laws = [
            value_law(LOG, law).affine(1.0, -1.0) if self.test.outcomes.is_ratio else law for law in chosen
        ]
        return Stack(laws) if segment is None else laws[0]

    def effects(self, label: str) -> list[Law]:
        return [self.posteriors[label][f"effect[{i}]"] for i in range(len(self.segments))]

    def as_lift(self, effect: Any) -> Any:
        return np.expm1(effect) if self.test.outcomes.is_ratio else effect

    @cached_property
    def _table(self) -> dict[str, Any]:
        effects = [law for row in zip(*map(self.effects, self.posteriors), strict=True) for law in row]
        median, low, high = self.as_lift(np.array([law.ppf([0.5, 0.025, 0.975]) for law in effects]).T)
        columns = {
            "label": np.tile(np.array(list(self.posteriors), object), len(self.segments)),
            "unshrunk": self.as_lift(np.stack(list(self._own.values()), axis=-1).ravel()),
            "lift": median,
            "low": low,
            "high": high,
            "prob_better": np.array(
                [(law.cdf if self.test.lower_is_better else law.sf)(0.0) for law in effects]
            ),
        }
        return with_keys(
            {key: np.repeat(each, len(self.posteriors)) for key, each in self.keys.items()}, columns
        )

    def table(self) -> dict[str, Any]:
        """A row for each arm but the control, within each segment."""
        return dict(self._table)

    def explain(self) -> Derivation:
        """The derivation of the first arm's hierarchical model."""
        return next(iter(self.posteriors.values())).explain()

    def _fields(self) -> dict[str, Any]:
        spreads = {label: posterior["tau"].median() for label, posterior in self.posteriors.items()}
        return {
            "table": self.table(),
            "spread": spreads,
            "is_relative": self.test.outcomes.is_ratio,
            "data": self.data,
        }
