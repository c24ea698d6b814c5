"""A mixture whose density is tabulated once, because its parts are costly or narrower than the gaps between nodes.

The second happens to a group's effect when the spread between groups may be near zero. Each entry of the table is
the sum over the nodes or a smooth fit to them, whichever is the surer there.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.curve import Curve as Interpolant
from exactbayes.engine.joint.planes import PlaneTable
from exactbayes.engine.rule import Rule, error_after_halving
from exactbayes.engine.scores import fitted_logs
from exactbayes.laws.far_tails import is_curve
from exactbayes.laws.inversion import newton_quantile
from exactbayes.laws.law import Law, Pair
from exactbayes.laws.mapped import Exponentiated, LogNormal
from exactbayes.laws.mixed import Conditional, Curve, Mixed, Mixing, NodeLaw, below, density
from exactbayes.laws.mixture import Mixture
from exactbayes.laws.numerical import DensityLaw
from exactbayes.laws.region import Region
from exactbayes.numerics.logs import Numbers, as_floats, complementary, quiet

_SCORES = np.arange(-7.5, 7.6, 0.25)
_PROBES = np.array([-2.1, -1.3, -0.7, -0.27, 0.1, 0.43, 0.9, 1.7])
_STEP = 0.08
# The table reaches tails as light as the first, and keeps its error to the second.
_LIGHTEST_FITTED, _LIGHTEST_TRUSTED = 1e-10, 1e-4
# A table with a larger error than the first is made again on a finer rule, and past the second it is not used.
_GOOD_ERROR, _WORST_ERROR = 1e-3, 0.03
# Where sums and fits meet, misses of 2e-5 have escaped both of their estimates.
_LEAST_FITTED_ERROR = 1e-4
# A finer rule will cure a density that misses its error by no more than this factor.
_WITHIN_REFINEMENT = 100
# The first pieces of the curve of the far tails, in stretched widths, and the log density below which there is none.
_REACH, _LOG_NOTHING = np.array([2.0, 4, 6, 9, 14]), -1e4


@quiet
def mixture_over(
    outer: Mixing,
    conditional: Conditional,
    sampled: Callable[[], Mixing] | None = None,
    counted: Callable[[], Law] | None = None,
) -> Law:
    """The mixture, in the form that is accurate and quick for it.

    `sampled` gives the same mixing on sampled points, and `counted` the whole law from such points.
    """
    mixed = Mixed(outer, conditional)
    if isinstance(mixed.given, LogNormal):
        return Exponentiated(mixture_over(outer, partial(_log_of, conditional), sampled))
    is_costly = any(isinstance(each, NodeLaw) for each, _ in _parts(mixed.given))
    if mixed.has_atoms or (not is_costly and (mixed.rule.is_sampled or len(mixed.rule.runs) == 1)):
        return mixed
    (centre, width), (low, high) = mixed.bulk, mixed.support()
    probes = centre + width * _PROBES
    probes = probes[(probes > low) & (probes < high)]

    def is_resolved(curve: Curve) -> bool:
        return bool(np.all(mixed.averages(curve, probes, mixed.rule)[1] <= _WITHIN_REFINEMENT * mixed.error))

    if not is_costly and is_resolved(density):
        return mixed
    tables: list[PlaneTable] = []
    for rule in mixed.rule.refinements():
        # A finer grid also goes deeper, which a table has no use for.
        heavy = np.flatnonzero(rule.weights > _LIGHTEST_FITTED / 100)
        tables.append(_table(mixed, rule.take(heavy) if tables and rule.is_nested else rule))
        if tables[-1].error <= _GOOD_ERROR or (tables[1:] and tables[-1].error > tables[-2].error / 1.3):
            break
    best = min(tables, key=lambda each: each.error)
    # A density with a pole has no good table, yet its tails may be right from the nodes.
    if best.error <= _GOOD_ERROR or (best.error <= _WORST_ERROR and (is_costly or not is_resolved(below))):
        return Tabulated(mixed, best)
    # In three variables, of which a costly part is one, a fresh integral takes seconds.
    if mixed.rule.points.shape[1] + is_costly <= 2:
        return _OnNodes(outer, conditional, mixed.on)
    if is_costly and counted:
        return counted()
    if sampled and not is_resolved(below):
        return _OnNodes(sampled(), conditional)
    return _OnNodes(outer, conditional, mixed.on).carrying(_GOOD_ERROR)


def _log_of(conditional: Conditional, values: Any) -> Law:
    law = conditional(values)
    assert isinstance(law, LogNormal)
    return law.base


def _parts(law: Law) -> list[tuple[Law, Any]]:
    return list(zip(law.laws, law.log_weights, strict=True)) if isinstance(law, Mixture) else [(law, 0.0)]


def alone(law: Law) -> Law:
    """The conditional law where there is nothing to mix over: it is a batch of one."""
    law = law[..., 0] if law.shape[-1:] == (1,) else law
    if isinstance(law, Mixture):
        return Mixture(law.log_weights, map(alone, law.laws))
    if not isinstance(law, NodeLaw):
        return law
    return DensityLaw(
        partial(density, law), Region.interval(*law.support()), hints=law.rough_quartiles().ravel()
    )


def _nodes(law: Law) -> tuple[Floats, Floats]:
    if isinstance(law, NodeLaw):
        return law.nodes
    tails = special.ndtr(-np.abs(_SCORES))[:, None]
    x = np.concatenate([law.ppf(tails[_SCORES < 0]), law.isf(tails[_SCORES >= 0])])
    return x, special.softmax(-(_SCORES**2) / 2)[:, None]


def _density_of_part(part: int, law: Law, x: Any) -> Any:
    own, log_weight = _parts(law)[part]
    return own._logpdf(x) + log_weight


def _table(source: Mixed, rule: Rule) -> PlaneTable:
    axis, (centre, width) = Axis(*source.support()), source.bulk
    middle = axis.free(np.array(centre))
    width = width / np.exp(axis.log_slope(middle))
    stretch, measures = Stretch(axis, float(middle), min(width, 2.0) if axis.is_bounded else width), []
    # Half of the runs are a rule too, and a rougher one.
    is_other = np.bitwise_count(np.searchsorted(rule.runs, np.arange(len(rule.points)), "right") - 1) % 2 == 1
    for law, log_weight in _parts(source.on(rule)):
        x, shares = _nodes(law)
        t, weights, other = np.broadcast_arrays(
            stretch.t(x), shares * rule.weights * np.exp(log_weight), is_other
        )
        kept = (weights > 1e-6 * _LIGHTEST_FITTED) & np.isfinite(t)
        measures.append((t[kept], weights[kept], other[kept]))
    ends = np.array([_between_tails(t, weights, _LIGHTEST_FITTED) for t, weights, _ in measures])
    grid = np.arange(ends.min(), ends.max() + _STEP, _STEP)
    (shares, errors), least = np.zeros((2, grid.size)), source.error
    for part, (t, weights, other) in enumerate(measures):
        logs, doubt = source.averages(partial(_density_of_part, part), stretch.value(grid), rule)
        own = np.exp(logs + stretch.log_slope(grid)) * _STEP
        # The comb is the same a step away, though one entry may look right by luck.
        doubt = _widened(np.where(own > 0, doubt, 1.0))
        if (is_rough := (doubt > source.error) & _is_trusted(own, _LIGHTEST_TRUSTED)).any():
            fits, others = (
                fitted_logs(t[each], weights[each], grid, ends[part]) for each in (np.s_[:], other)
            )
            # Half of a grid's nodes are a grid too, so the gap to their fit is far above the whole one's error.
            gaps = np.abs(fits - others)[1:]
            misses = np.abs(np.diff(fits, axis=0)) + (error_after_halving(gaps) if rule.is_nested else gaps)
            best = np.argmin(np.nan_to_num(misses[:, is_rough].max(axis=1), nan=np.inf))
            miss, least = _widened(misses[best]), max(least, _LEAST_FITTED_ERROR)
            is_fitted = (miss < doubt) | (doubt > _WORST_ERROR)
            own, doubt = (
                np.where(is_fitted, weights.sum() * np.exp(fits[best + 1]), own),
                np.where(is_fitted, miss, doubt),
            )
        shares, errors = shares + own, errors + own * doubt
    far, near = (1.5 * (errors / shares)[_is_trusted(shares, k * _LIGHTEST_TRUSTED)].max() for k in (1, 30))
    # A doubtful tail is better left to fresh integrals than the bulk with it.
    error = max(least, float(far if far <= _WORST_ERROR else near))
    while (table := PlaneTable(stretch, grid, shares, errors, error, np.inf)).floors.max() > np.log(
        0.01
    ) and error < 1:
        error *= 3
    return table


def _widened(errors: Floats) -> Floats:
    return np.asarray(np.lib.stride_tricks.sliding_window_view(np.pad(errors, 3, "edge"), 7).max(axis=1))


def _is_trusted(shares: Any, tail: float) -> Any:
    return np.minimum(np.cumsum(shares), np.cumsum(shares[::-1])[::-1]) > tail


def _between_tails(t: Floats, weights: Floats, tail: float) -> Floats:
    """The range that leaves about this much in each tail."""
    first = np.floor(t.min() / _STEP)
    inside = np.flatnonzero(
        _is_trusted(np.bincount((t / _STEP - first).astype(np.intp), weights), tail * weights.sum())
    )
    return np.asarray((first + inside[[0, -1]] + [0, 1]) * _STEP)


class _OnNodes(Mixed):
    """A mixture whose density is too costly or too rough to take means over."""

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        """From each part's nodes, if every other one of them gives the same, as it does for a smooth function."""
        means: Any = 0.0
        for law, log_weight in _parts(self.given):
            x, shares = _nodes(law)
            terms = np.where(shares > 0, f(x) * shares, 0.0) * np.exp(log_weight)
            means = means + np.array(
                [terms.sum(axis=0), 2 * terms[::2].sum(axis=0), np.abs(terms).sum(axis=0)]
            )
        (mean, rougher, size), errors = self.rule.mean(means + np.zeros(len(self.rule.points)))
        return (
            as_floats(mean)
            if abs(mean - rougher) + errors[0] <= self.error * size < np.inf
            else super()._expect(f)
        )


class Tabulated(_OnNodes):
    """Its moments still come from the nodes, and a value or two in a far tail from a fresh integral. A longer array
    is a plot or a search, to which those tails make no difference."""

    def __init__(self, source: Mixed, table: PlaneTable) -> None:
        super().__init__(source.outer, source.conditional, source.on)
        self.source, self.table = source, table

    @cached_property
    def error(self) -> float:
        return self.table.error + self._carried

    @property
    def _rough_below(self) -> float:
        return float(np.exp(self.table.floors.max()))

    @cached_property
    def _far_density(self) -> Interpolant:
        """The nodes' log density beyond the table, fitted once: as a prior, this law is asked for it very often."""

        low, high = self.table.start + self.table.step * np.array([0, len(self.table.powers)])

        def on_nodes(t: Floats) -> Any:
            logs, far = np.full(t.shape, -np.inf), (t < low) | (t > high)
            logs[far] = self.source.averages(density, self.table.stretch.value(t[far]), self.rule)[0]
            return np.fmax(logs, 2 * _LOG_NOTHING)

        def weigh(logs: Floats, widths: Floats) -> Any:
            return (logs.max(axis=1) > _LOG_NOTHING) * 1.0

        return Interpolant.fit(on_nodes, np.unique([*-_REACH, low, high, *_REACH]), _GOOD_ERROR, weigh)

    def _logpdf(self, x: Numbers) -> Numbers:
        points, stretch = np.ravel(x), self.table.stretch
        logs = self.table.log_density(t := stretch.t(points), is_rough=is_curve(points)) - stretch.log_slope(
            t
        )
        if is_curve(points) and (far := np.isnan(logs) & (abs(t) < np.inf)).any():
            tails = self._far_density(t[far])
            # Where the curve ends before the density has died out, the nodes must tell.
            logs[far] = np.where(
                tails < _LOG_NOTHING, -np.inf, np.where(abs(t[far]) <= _REACH[-1], tails, np.nan)
            )
        if (far := np.isnan(logs)).any():
            logs[far] = self.source._log_average(density, points[far], is_curve(points))
        return logs.reshape(np.shape(x))[()]

    def _log_tails(self, x: Numbers) -> Pair:
        points = np.ravel(x)
        tails = self.table.log_tails(self.table.stretch.t(points))
        if not is_curve(points) and (far := (tails < self.table.floors[:, None]).any(axis=0)).any():
            tails[:, far] = self.source._log_tails(points[far])
        return complementary(*tails.reshape(2, *np.shape(x)))

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        tails = np.array(np.broadcast_arrays(lower, upper))
        flat = tails.reshape(2, -1)
        x = self.table.stretch.value(self.table.invert(*flat))
        if not is_curve(x) and (far := (flat < self.table.floors[:, None]).any(axis=0)).any():
            x[far] = newton_quantile(self.source, flat[0, far], flat[1, far], x[far], self.bulk[1])
        return x.reshape(tails.shape[1:])[()]

    def _cheap_log_odds(self) -> tuple[float, float]:
        return float(self.table.floors[0]) + 0.1, -float(self.table.floors[1]) - 0.1

    def _average(self, function: Callable[[Law], Any], slack: float = 1.0) -> Numbers:
        return self.source._average(function, slack)
