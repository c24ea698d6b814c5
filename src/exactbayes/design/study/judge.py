"""A plan at given sample sizes: what its rules say of any data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices, Real
from exactbayes.design.boundary.partition import BOTH, REJECT, UNDECIDED
from exactbayes.design.chances import Truths
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.memory import remembered
from exactbayes.design.study.plan import Plan, Verdict
from exactbayes.design.tolerances import BOUNDARY_ERROR, NEAR_ZERO, SAME_VALUE, VAST
from exactbayes.errors import Error
from exactbayes.inference import Condition, Posterior, PosteriorBatch, Sampling, Situation
from exactbayes.inference.cohort import Participants
from exactbayes.inference.quantities import PREDICTIVE_POWER
from exactbayes.inference.rules import WIDEST_TIE
from exactbayes.inference.sampling import Sizes
from exactbayes.inference.screening import Discrepancies, in_lots, in_turn, screened
from exactbayes.progress import count_posteriors


class Forecasting(Protocol):
    """Gives the predictive power from the sizes and the statistics at an interim look."""

    noise: float

    def __call__(self, sizes: Sizes, values: Sequence[Floats]) -> Real: ...


Measured: TypeAlias = dict[int, Discrepancies]
"""For each row, what `screened` has measured in earlier lots of one block of studies."""

_POINTS_AT_ONCE = 2**16


class Overlap(Error):
    """Some data meet both the rule to reject and the rule to accept."""


@dataclass
class Judge:
    plan: Plan
    schedule: Schedule
    hints: Truths = field(default_factory=dict)
    """The truths that will be asked about, where they are known."""
    level: float | None = None
    """If given, a rule holds wherever its margin is at least this."""
    reject_prevails: bool = False
    """Whether rules may overlap, as they do for a while in the search for a threshold."""
    forecast: Forecasting | None = None

    def __post_init__(self) -> None:
        self.is_mixed = False
        """Whether the rows are separate studies that must each be worked out alone."""
        if self.plan.sampling.depends_on_size:
            self.plan = self.plan.at_sizes(self.schedule.sizes[:, -1])
            self.is_mixed = any(self.plan.at_sizes(each) is not self.plan for each in self.schedule.sizes.T)
        if self.is_mixed and self.schedule.sequential:
            raise Error(
                "A statistic of covariates in the model, such as sd(x), changes from look to look, and the meaning "
                "of the parameters with it. Write its number in the model."
            )
        self.sampling: Sampling = self.plan.sampling
        self.sequential = self.schedule.sequential and len(self) > 1
        arms = dict(self.plan.arms)
        self._has_random_size = self.plan.uses_size and self.plan.trial.accrual is not None
        if self.plan.uses_size and not self._has_random_size and (self.sequential or len(self) == 1):
            sizes = dict(zip(self.schedule.groups, self.schedule.sizes, strict=True))
            arms = {name: arm.at_looks(sizes.get(name, self.schedule.sizes[0])) for name, arm in arms.items()}
            self.plan = arms.get("", self.plan)
        elif not self.sequential and (self.plan.uses_size or self._needs_paths):
            self.is_mixed = len(self) > 1
        self.statistics, self.ranges = self.sampling.statistics, self.sampling.ranges
        self.sizes = self.schedule.sizes
        self.error = BOUNDARY_ERROR
        """The typical error of the margins so far, which is about the relative error that it gives to chances."""
        self.fitted_alone = 0
        """How many data sets `outcomes` has had to fit one by one."""
        # Counts can tie with the observed data, and then count as just as extreme whatever the margin's error.
        self._tie = BOUNDARY_ERROR if any(each.counts for each in self.statistics) else SAME_VALUE / 10
        self._arms = [
            (arm.hypotheses, arm.verdicts(len(self)) if self.sequential else arm.verdicts(1) * len(self))
            for arm in arms.values()
        ]
        self.verdicts = self._arms[0][1]
        rows: dict[Verdict, list[int]] = {}
        for row, verdict in enumerate(self.verdicts if self.sequential else ()):
            rows.setdefault(verdict, []).append(row)
        self.row_groups = [np.array(group) for group in rows.values()] or [np.arange(len(self))]
        """The rows, in groups that have the same rules."""

    def __len__(self) -> int:
        return len(self.schedule)

    @property
    def is_enumerable(self) -> bool:
        """Whether an exact method, if there is one, sums over counts."""
        return all(each.counts for each in self.sampling.statistics)

    @property
    def _needs_paths(self) -> bool:
        """Whether it has no boundaries, so that only a list of one study's outcomes could be exact."""
        return self.is_enumerable and len(self.sampling.statistics) not in (1, 2)

    def _fit(self, rows: Indices, values: Sequence[Any]) -> Posterior:
        count_posteriors(len(rows))
        return self.sampling.posterior(tuple(self.sizes[:, rows]), values)

    def situation(self, rows: Indices, values: Sequence[Any]) -> Situation:
        return Situation(self._fit(rows, values), self.plan.hypotheses)

    def _at_sizes(
        self, arm: int, condition: Condition, values: Sequence[Any]
    ) -> Iterator[tuple[Condition, Any]]:
        """A comparison, and the data sets that it is for. With accrual there is one for each n that they have."""
        if not self._has_random_size:
            yield condition, True
            return
        groups, level = self.sampling.groups, list(self.plan.arms)[arm]
        sizes = values[0].sizes(None if len(groups) == 1 else groups.index(level) if level else 0)
        for n in np.unique(sizes):
            yield condition.at(float(n)), sizes == n

    def _knows_ahead(self, values: Sequence[Any]) -> bool:
        """Whether each arm's predictive power comes after the cohort, as it does in an enumerated trial."""
        return not self.statistics and len(values) > 1

    def _can_be_screened(self, row: int, values: Sequence[Any], of_laws: bool = False) -> bool:
        """Whether every margin is a log that no far tail decides, so that a quicker posterior will do.

        With `of_laws`, one may also be a summary such as a mean."""
        is_costly = self.level is None and not self.sampling.is_quick
        return is_costly and all(
            each.ignores_far_tails(hypotheses)
            or (each.name == PREDICTIVE_POWER and self._knows_ahead(values))
            or (of_laws and each.is_of_summaries)
            for arm, (hypotheses, verdicts) in enumerate(self._arms)
            for condition in verdicts[row].conditions
            for each, _ in self._at_sizes(arm, condition, values)
        )

    def margins(self, rows: Indices, values: Sequence[Floats]) -> Floats:
        """For rows that have the same rules, a margin for each comparison: positive exactly where it holds."""
        if len(rows) > _POINTS_AT_ONCE:
            parts = (slice(at, at + _POINTS_AT_ONCE) for at in range(0, len(rows), _POINTS_AT_ONCE))
            return np.hstack([self.margins(rows[part], [each[part] for each in values]) for part in parts])
        if not self.verdicts[rows[0]].conditions:
            return np.ones((0, len(rows)))
        fit = partial(self._fit, rows, values)
        fitted = (
            remembered(self.sampling, "fit", (self.sizes[:, rows], *values), fit)
            if self.sampling.is_quick
            else fit()
        )
        quicker = fitted.near_thresholds(is_rough=False) if self._can_be_screened(rows[0], values) else None
        margins = self._margins(quicker or fitted, rows, values)
        if not self.sampling.is_quick:
            self.error = max(self.error, float(np.median(fitted.error)))
        return margins

    def _margins(
        self, fitted: Posterior, rows: Indices, values: Sequence[Floats], matters: Flags | None = None
    ) -> Floats:
        """NaN for a comparison that `matters` in none of the data sets."""
        sizes, own = tuple(self.sizes[:, rows]), values[: len(self.statistics)]
        forecast: Any = partial(self.forecast, sizes, own) if self.forecast else None
        margins = []
        for arm, (hypotheses, verdicts) in enumerate(self._arms):
            if self._knows_ahead(values):
                forecast = partial(np.take, values[1], arm, axis=1)
            situation = Situation(fitted, hypotheses, forecast)
            for condition in verdicts[rows[0]].conditions:
                margins.append(margin := np.full(len(rows), np.nan))
                if matters is not None and not matters[len(margins) - 1].any():
                    continue
                for each, which in self._at_sizes(arm, condition, values):
                    np.copyto(margin, self._margin(each, situation), where=which)
        return np.minimum(np.maximum(margins, -VAST), VAST)

    def _margin(self, condition: Condition, situation: Situation) -> Floats:
        margin = condition.margin(situation)
        if self.level is None:
            tied = situation if all(each.counts for each in self.statistics) else None
            error = 0.0 if self.sampling.is_quick else WIDEST_TIE
            met = condition.met(np.where(np.isnan(margin), 0.0, margin), tied, error)
        else:
            margin = np.clip(margin, -VAST, VAST) - self.level
            unit = 1.0 if condition.is_in_logs else abs(condition.threshold)
            met = margin >= -self._tie * (unit + abs(self.level))
        return np.where(met, np.maximum(margin, NEAR_ZERO), np.minimum(margin, -NEAR_ZERO))

    def parts_of(self, values: Sequence[Any]) -> list[Indices]:
        """The data sets in lots that are fitted at once."""
        is_whole = not isinstance(self.sampling, Participants) or self.sampling.is_batched(values[0])
        return [np.arange(len(values[0]))] if is_whole else in_lots(len(values[0]))

    def outcomes(
        self,
        row: int,
        values: Sequence[Any],
        is_open: Flags,
        is_exact: bool = False,
        measured: Measured | None = None,
    ) -> Indices:
        """The outcome of each arm in each of many data sets, by the rules themselves. See `screened`."""
        if not (count := len(self.verdicts[row].conditions)):
            return np.full(is_open.shape, UNDECIDED)
        matters, own = is_open.repeat(count, axis=0), {} if measured is None else measured.setdefault(row, {})
        margins = self._signs(row, values, matters, is_exact, own)
        if np.isnan(margins[matters]).any():
            raise Error(
                "The rule has no value for some simulated data. Check that its summaries always exist."
            )
        met = np.split(margins > 0, len(self._arms))
        found = np.array(
            [verdicts[row].outcome(each) for (_, verdicts), each in zip(self._arms, met, strict=True)]
        )
        return self._apart(np.where(is_open, found, UNDECIDED), np.full(len(found), row))

    def _signs(
        self, row: int, values: Sequence[Any], matters: Flags, is_exact: bool, measured: Discrepancies
    ) -> Floats:
        def own(which: Indices) -> Sequence[Any]:
            return values if len(which) == len(values[0]) else [each[which] for each in values]

        def fit(which: Indices) -> Posterior:
            made.append(self._fit(np.full(len(which), row), own(which)))
            if not is_exact:
                made[-1].allow_sampling()
            return made[-1]

        def margins_of(fitted: Posterior, which: Indices, wanted: Flags) -> Floats:
            seen = own(which) if self.forecast or self._has_random_size else ()
            margins = self._margins(fitted, np.full(len(which), row), seen, wanted)
            if fitted is made[-1]:
                self.count_fitted_alone(made.pop())
            return margins

        made = list[Posterior]()
        in_logs = np.array(
            [each.is_in_logs for _, verdicts in self._arms for each in verdicts[row].conditions]
        )
        found = (
            screened(fit, margins_of, matters, is_exact, measured, in_logs)
            if self._can_be_screened(row, values, not is_exact)
            else in_turn(fit, margins_of, np.arange(len(values[0])), matters)
        )
        self.count_fitted_alone(*made)
        return found

    def count_fitted_alone(self, *fits: Posterior) -> None:
        self.fitted_alone += sum(each.fitted_alone for each in fits if isinstance(each, PosteriorBatch))

    def log_evidence(self, values: Sequence[Any]) -> Floats:
        """For each data set of the last look, a row of the log and its error. A point keeps its prior probability."""
        situation = self.situation(np.full(len(values[0]), len(self) - 1), values)
        evidence, sides = (
            (believed := self.plan.believed(situation.posterior)).evidence(),
            self.plan.hypotheses,
        )
        logs, errors = evidence.log, evidence.error
        if sides and (sides.null.point is None) != (sides.alternative.point is None):
            test = situation.test
            logs, errors = (
                logs - (test.log_p0 if sides.null.point is None else test.log_p1),
                errors + test.error,
            )
        self.count_fitted_alone(believed)
        return np.column_stack(np.broadcast_arrays(logs, errors))

    def _apart(self, outcomes: Indices, rows: Indices) -> Indices:
        if not (both := outcomes == BOTH).any():
            return outcomes
        if self.reject_prevails:
            return np.where(both, REJECT, outcomes)
        row = rows[both.any(axis=1).argmax()]
        reject, accept = self.verdicts[row]
        raise Overlap(
            f'The rules overlap: at n = {self.schedule.describe(row)} some data meet both reject="{reject}" and '
            f'accept="{accept}". Tighten one, so that no data can do both.'
        )
