"""The law of a function of many variables, from counts of weighted points."""

from functools import cached_property

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import TAIL_STANDARD_ERROR
from exactbayes.engine.joint.counts import HEAVIEST_COUNTED, LIGHTEST_COUNTED, WINDOW, CountTable
from exactbayes.engine.rule import Rule
from exactbayes.laws.far_tails import is_curve
from exactbayes.laws.joint.law import MOST_CHANCE_TIES, JointLaw
from exactbayes.laws.law import Closed
from exactbayes.laws.region import Region
from exactbayes.numerics.logs import Numbers, as_floats, quiet
from exactbayes.progress import with_progress


class SampledLaw(JointLaw):
    """`error` is the relative standard error of the tails that are counted, down to 2%."""

    def _flat_levels(self, values: Floats) -> Floats:
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        # Each bell has the same normals.
        is_atom = counts > MOST_CHANCE_TIES * len(self.joint.target.modes.centres)
        is_atom &= np.bincount(places, self.joint.rule.weights) > 1e-4
        self.is_discrete = bool(is_atom[places].mean() > 0.99)
        return np.asarray(levels[is_atom | self.is_discrete])

    def _table_on(self, rule: Rule) -> CountTable:
        return CountTable(rule, np.nan_to_num(self._stretch.t(self._on(rule))), self._log_tail)

    @cached_property
    @with_progress
    def _counted(self) -> tuple[Rule, CountTable]:
        for rule in self.joint.rule.refinements():
            is_too_short = rule.denser and rule.weights.max() > HEAVIEST_COUNTED
            if not is_too_short and (table := self._table_on(rule)).is_sure:
                break
            if rule.denser and (table := self._table_on(rule.dense)).is_sure:
                break
        return rule, table

    @cached_property
    @with_progress
    def _finer_table(self) -> CountTable:
        """A window holds far fewer points than a tail does."""
        rule = self._counted[0]
        for _ in range(2):
            rule = rule.refine() or rule
        return self._table_on(rule.dense)

    @property
    @quiet
    def _own_error(self) -> float:
        counted = TAIL_STANDARD_ERROR if self.has_atoms else self._counted[1].error
        return float(max(counted, self._grain))

    @quiet
    def log_prob_with_error(self, region: Region) -> tuple[float, float]:
        """Sampling gives the bulk far better than the tails, and refines for this region alone."""
        if region.single_point is not None:
            return float(self.logpmf(region.single_point)) if self.has_atoms else -np.inf, self.error
        log, error = self._log_prob_of(region.margin)
        return log, error + self._carried

    @property
    def _rough_below(self) -> float:
        return LIGHTEST_COUNTED

    def _tabled_tails(self, x: Floats) -> Floats:
        tails = self._counted[1].log_tails(self._stretch.t(x))
        return np.where((tails.min(axis=0) < np.log(LIGHTEST_COUNTED)) & (not is_curve(x)), np.nan, tails)

    def _tabled_density(self, x: Floats) -> Floats:
        t = self._stretch.t(x)
        return self._finer_table.log_density(t, is_curve(x)) - self._stretch.log_slope(t)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        """Few sampled points lie in a narrow interval, so the density there says more than their count."""
        if self.has_atoms:
            return super()._log_between(low, high, closed)
        low, high = np.broadcast_arrays(*(np.clip(end, self.span.low, self.span.high) for end in (low, high)))
        first, last = self._stretch.t(low), self._stretch.t(high)
        narrow, logs = (low < high) & ((last - first) * np.cosh(first) < 2 * WINDOW), np.empty(low.shape)
        logs[~narrow] = super()._log_between(low[~narrow], high[~narrow], closed)
        logs[narrow] = self._logpdf((low / 2 + high / 2)[narrow]) + np.log((high - low)[narrow])
        return logs[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        tails = np.array(np.broadcast_arrays(lower, upper))
        if not self.has_atoms:
            return self._stretch.value(self._counted[1].invert(*tails.reshape(2, -1))).reshape(
                tails.shape[1:]
            )[()]
        if tails.min() < np.log(LIGHTEST_COUNTED):
            return super()._invert(lower, upper)
        rule = self.joint.rule.refine() or self.joint.rule
        return as_floats(
            np.quantile(self._on(rule), np.exp(tails[0]), weights=rule.weights, method="inverted_cdf")
        )

    def _cheap_log_odds(self) -> tuple[float, float]:
        return -3.8, 3.8
