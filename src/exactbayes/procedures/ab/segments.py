"""The lifts of an A/B test's segments, shrunk toward each other by a normal hierarchical model.

An arm's effect is its difference from the control, or the log of their ratio where the lift is relative. A segment's
weight must not follow its own luck, or many small ones would add up to a bias, so its variance is fitted from the
margins. A difference then has a normal likelihood. That of a log ratio is p^k (1 - p)^l, where p is the arm's expected
share of the events, and k and l are its events and the control's over their dispersions.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import Posterior, with_keys
from exactbayes.inference.tables import Tabular, row_labels
from exactbayes.laws import Law, Stack
from exactbayes.laws.algebra import as_law
from exactbayes.laws.near_ends import Quantity
from exactbayes.procedures.ab.outcomes import Outcomes
from exactbayes.procedures.standard.links import LOG, value_law
from exactbayes.progress import with_progress
from exactbayes.results import DataUsed, Derivation, Method, least_exact, recorded

if TYPE_CHECKING:
    from exactbayes.procedures.ab.posterior import ABTest

RATIO_PRIOR = "N(0, 10^2)"
_EFFECTS = "tau ~ spread; effect[i] ~ N(mu, tau^2)"
_DIFFERENCE = f"mu ~ flat; {_EFFECTS}; own[i] ~ N(effect[i], se[i]^2)"
# The ratio of the times taken to reach k and l events has that likelihood, and needs no whole numbers.
_RATIO = (
    f"mu ~ {RATIO_PRIOR}; {_EFFECTS}; size_ratio[i] ~ exp(-effect[i])*Ga(events[i])/Ga(control_events[i])"
)
# With a few segments the data leave tau its prior's tail. No lifts differ by more than this, in logs.
_WIDEST_SPREAD = 5
MOST_SEGMENTS = 1000
# The size of an arm with no rows, and the count of one with no events.
_NEXT_TO_NONE = 1e-30


def _differences(totals: Floats, sizes: Floats) -> tuple[str, dict[str, Floats], Floats]:
    """The model, its data, and each segment's precision."""
    variances = (1 / sizes).sum(axis=0)
    return _DIFFERENCE, {"own": np.diff(totals / sizes, axis=0)[0], "se": np.sqrt(variances)}, 1 / variances


def _log_ratios(totals: Floats, sizes: Floats) -> tuple[str, dict[str, Floats], Floats]:
    """The precisions are at Mantel and Haenszel's pooled ratio."""
    expected = sizes * (totals * sizes[::-1] / sizes.sum(axis=0)).sum(axis=1, keepdims=True)
    control, arm = np.maximum(totals, _NEXT_TO_NONE)
    data = {"size_ratio": sizes[1] / sizes[0], "events": arm, "control_events": control}
    return _RATIO, data, totals.sum(axis=0) * expected.prod(axis=0) / expected.sum(axis=0) ** 2


class Segments(NamedTuple):
    outcomes: Outcomes
    keys: Mapping[str, Any]
    data: Sequence[DataUsed]


class SegmentLifts(Tabular):
    """The lift of each arm over the control in each segment, once the segments have learnt from each other.

    Attributes:
        test: The separate tests of the segments that can have one.
        segments: Their labels.
        posteriors: Under each arm's label, the hierarchical model's posterior: `mu` is the segments' mean effect,
            and `tau` their spread.
        spreads: The prior of each `tau`.
    """

    def __init__(self, test: "ABTest", segments: Segments, spread: str | Law | None) -> None:
        self.test, (outcomes, self.keys, self.data) = test, segments
        if not self.keys or not 2 <= len(outcomes.sizes) <= MOST_SEGMENTS:
            raise Error(f"Shrinking needs from 2 to {MOST_SEGMENTS:,} segments. Name their column with by=.")
        self.segments = row_labels(self.keys)
        self.posteriors: dict[str, Posterior] = {}
        self.spreads: dict[str, Law] = {}
        totals, sizes, dispersions = (each.T for each in outcomes.quasi_likelihood())
        for place, label in enumerate(test.labels[1:], 1):
            pair = [0, place]
            weights = np.maximum(sizes[pair] / dispersions[pair], _NEXT_TO_NONE)
            self._fit(label, totals[pair] / dispersions[pair], weights, spread)

    def _fit(self, label: str, totals: Floats, sizes: Floats, spread: str | Law | None) -> None:
        """The control's and the arm's, in units that make each trial's variance its mean, or 1 for a difference."""
        from exactbayes.models.model import Model

        is_ratio = self.test.outcomes.is_ratio
        if is_ratio and not totals.all(axis=0).any():
            raise Error(
                f"To shrink a ratio, {label} and the control each need an event in one segment. Join the small ones."
            )
        text, data, precisions = (_log_ratios if is_ratio else _differences)(totals, sizes)
        typical = precisions.mean() ** -0.5
        default = f"|Cauchy(0, {typical:.3g})|"
        default = f"truncate({default}, 0, {_WIDEST_SPREAD})" if is_ratio else default
        prior = as_law(default if spread is None else spread)
        if prior.shape or prior.support()[0] < 0:
            raise Error(f"spread= is the prior of an sd, such as |N(0, 0.1^2)|, and {prior} can be negative.")
        self.posteriors[label], self.spreads[label] = Model(text, spread=prior).fit(data=data), prior

    @cached_property
    @with_progress
    def _effects(self) -> dict[str, list[Law]]:
        places = range(len(self.segments))
        return {label: [each[f"effect[{i}]"] for i in places] for label, each in self.posteriors.items()}

    @property
    def method(self) -> Method:
        return least_exact(*(law.method for laws in self._effects.values() for law in laws))

    @property
    def error(self) -> float:
        """That of the least certain lift."""
        return max(float(law.error) for laws in self._effects.values() for law in laws)

    @recorded
    def lift(self, arm: Any = None, segment: Any = None) -> Law:
        """The law of an arm's lift, by default that of `b`, in one segment or as a batch over all."""
        label = self.test.labels[self.test.parameters.index(self.test.letter(arm, "b"))]
        if label not in self.posteriors:
            raise Error(f"{label} is the control, which has no lift. Name another arm.")
        if segment is None:
            chosen = self._effects[label]
        else:
            place = find_label(segment, self.segments, "The test", "segment")
            chosen = [self.posteriors[label][f"effect[{place}]"]]
        laws = [
            value_law(LOG, law).affine(1.0, -1.0) if self.test.outcomes.is_ratio else law for law in chosen
        ]
        return Stack(laws) if segment is None else laws[0]

    def as_lift(self, effect: Any) -> Any:
        return np.expm1(effect) if self.test.outcomes.is_ratio else effect

    @cached_property
    @with_progress
    def _table(self) -> dict[str, Any]:
        effects = [law for row in zip(*self._effects.values(), strict=True) for law in row]
        median, low, high = self.as_lift(np.array([law.ppf([0.5, 0.025, 0.975]) for law in effects]).T)
        control, *arms = (self.test[name].mean() for name in self.test.parameters)
        alone = np.divide(arms, control) - 1 if self.test.outcomes.is_ratio else np.subtract(arms, control)
        tested = {label: place for place, label in enumerate(row_labels(self.test.keys))}
        alone = np.pad(alone, ((0, 0), (0, 1)), constant_values=np.nan)
        better: Quantity = "lower" if self.test.lower_is_better else "upper"
        columns = {
            "label": np.tile(np.array(list(self.posteriors), object), len(self.segments)),
            "unshrunk": alone.T[[tested.get(label, -1) for label in self.segments]].ravel(),
            "lift": median,
            "low": low,
            "high": high,
            # A far tail to relative accuracy would take seconds.
            "prob_better": np.exp([law.log_curve(0.0, better) for law in effects]),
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
