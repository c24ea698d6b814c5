"""The lifts of an A/B test's segments, shrunk toward each other by a normal hierarchical model.

An arm's effect is its difference from the control, or the log of their ratio where the lift is relative. A segment
enters by a normal likelihood, whose weight does not follow its own luck, or many small ones would add up to a bias.
So an arm's variance is fitted from the margins, and the likelihood of a log ratio is that of the arm's share of the
events, expanded about the shrunk effect (Breslow and Clayton's penalised quasi-likelihood).
"""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import Posterior, with_keys
from exactbayes.inference.tables import Tabular
from exactbayes.laws import Law, Stack
from exactbayes.laws.algebra import as_law
from exactbayes.procedures.standard.links import LOG, value_law
from exactbayes.results import Derivation, Method, least_exact, recorded

if TYPE_CHECKING:
    from exactbayes.procedures.ab.posterior import ABTest

MODEL = "mu ~ flat; tau ~ spread; effect[i] ~ N(mu, tau^2); own[i] ~ N(effect[i], se[i]^2)"
MOST_SEGMENTS = 1000
_MOST_FITS, _SETTLED = 50, 1e-5
# The weight of an arm with no rows, or of a segment with no events.
_NEXT_TO_NONE = 1e-30


def _difference(totals: Floats, sizes: Floats, _: Floats) -> tuple[Floats, Floats]:
    return np.diff(totals / sizes, axis=0)[0], np.sqrt((1 / sizes).sum(axis=0))


def _log_ratio(totals: Floats, sizes: Floats, effects: Floats) -> tuple[Floats, Floats]:
    """One of Newton's steps from these effects, and its standard error."""
    log_odds = effects + np.log(sizes[1] / sizes[0])
    rest, share = special.expit([-log_odds, log_odds])
    information = np.maximum(totals.sum(axis=0) * share * rest, _NEXT_TO_NONE)
    return effects + (totals[1] * rest - totals[0] * share) / information, information**-0.5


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
        if not test.keys or not 2 <= test.shape[0] <= MOST_SEGMENTS:
            raise Error(f"Shrinking needs from 2 to {MOST_SEGMENTS:,} segments. Name their column with by=.")
        self.test, self.keys, self.data = test, test.keys, test.data
        self.segments = [", ".join(map(str, row)) for row in zip(*test.keys.values(), strict=True)]
        self.posteriors: dict[str, Posterior] = {}
        self.spreads: dict[str, Law] = {}
        totals, sizes, dispersions = (each.T for each in test.outcomes.quasi_likelihood())
        for place, label in enumerate(test.labels[1:], 1):
            pair = [0, place]
            weights = np.maximum(sizes[pair] / dispersions[pair], _NEXT_TO_NONE)
            self._fit(label, totals[pair] / dispersions[pair], weights, spread)

    def _fit(self, label: str, totals: Floats, sizes: Floats, spread: str | Law | None) -> None:
        """The control's and the arm's, in units that make each trial's variance its mean, or 1 for a difference."""
        from exactbayes.models.model import Model

        is_ratio = self.test.outcomes.is_ratio
        shared = (totals * sizes[::-1] / sizes.sum(axis=0))[:, sizes.min(axis=0) > _NEXT_TO_NONE].sum(axis=1)
        if is_ratio and not shared.all():
            raise Error(
                f"To shrink a ratio, {label} and the control each need an event in a segment with both."
            )
        # Mantel and Haenszel's pooled ratio.
        effects = np.full(len(self.segments), np.log(shared[1] / shared[0]) if is_ratio else 0.0)
        working = partial(_log_ratio if is_ratio else _difference, totals, sizes)
        typical = float(np.mean(working(effects)[1] ** -2.0) ** -0.5)
        prior = as_law(f"|Cauchy(0, {typical:.3g})|" if spread is None else spread)
        if prior.shape or prior.support()[0] < 0:
            raise Error(f"spread= is the prior of an sd, such as |N(0, 0.1^2)|, and {prior} can be negative.")
        model, self.spreads[label] = Model(MODEL, spread=prior), prior
        for _ in range(_MOST_FITS):
            own, se = working(effects)
            self.posteriors[label] = model.fit(own=own, se=se)
            step = self.posteriors[label]["effect"].mean() - effects if is_ratio else np.zeros(1)
            if np.abs(step).max() < _SETTLED:
                return
            effects += step.clip(-1, 1)
        raise Error(f"The segments have too few events to shrink the lifts of {label}. Join the small ones.")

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
        control, *arms = (self.test[name].mean() for name in self.test.parameters)
        alone = np.divide(arms, control) - 1 if self.test.outcomes.is_ratio else np.subtract(arms, control)
        columns = {
            "label": np.tile(np.array(list(self.posteriors), object), len(self.segments)),
            "unshrunk": alone.T.ravel(),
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
