"""The sum of all groups' log integrals, each by the Gauss-Hermite order that it needs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine import hermite
from exactbayes.engine.line.lines import Lines
from exactbayes.engine.line.peaks import locate
from exactbayes.models.general.group_integrand import Groups, Part, Prior, Quadratic
from exactbayes.models.general.group_lines import GroupLikelihood
from exactbayes.models.general.terms import in_chunks, picked, size_of
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp
from exactbayes.records import record

ROUGH_ORDER, _FIRST_ORDER = 1, 3
"""Places in `hermite.ORDERS`: for a search, and for an integral that was not tuned."""
# Where the error is only a standard error, a bell may stand this many deviations from its mode.
_LONG_STEP = 0.6
# Past this error a higher order is no cure: the integrand is a cliff beside a wide prior.
_HOPELESS = 0.003
# A tighter tolerance is a bound, kept at each point. A looser one is a standard error, checked afterwards at a few.
LOOSEST_BOUND = 1e-5
# Fewer rows than this are not worth sorting by the order that they need.
_FEWEST_SORTED = 60


class _Batch(NamedTuple):
    """The groups at some `places` that start at the same order, under one part of the prior."""

    part: int
    places: Any
    groups: Groups
    order: int
    near: Quadratic | None = None


class _AtPoint:
    """One part of each group's integrand at a single point."""

    def __init__(self, part: Part) -> None:
        self.part, self.bells = part, part.bells()
        self.quadratic = part.quadratic(self.bells)

    @cached_property
    def by_order(self) -> Floats:
        orders = range(len(hermite.ORDERS) - 2)
        return np.array([self.part.log_integrals(self.bells, order)[:, 0] for order in orders])


@record
class GroupIntegrals:
    """`likelihood` serves the lone integrals that no order resolves. With two effects a group there is none."""

    groups: Groups
    priors: Sequence[Prior]
    likelihood: GroupLikelihood | None
    tolerance: float
    batches: Sequence[_Batch]

    @staticmethod
    def of(
        groups: Groups, priors: Sequence[Prior], likelihood: GroupLikelihood | None, tolerance: float
    ) -> "GroupIntegrals":
        batches = [_Batch(k, slice(None), groups, _FIRST_ORDER) for k in range(len(priors))]
        return GroupIntegrals(groups, priors, likelihood, tolerance, batches)

    def tuned(self, near: Values, tolerance: float) -> "GroupIntegrals":
        """Each group starts at the order that it needs at this point, from the mode that its data there suggest."""
        groups, batches = self.groups, []
        if (
            key := tuple((name, np.asarray(each).tobytes()) for name, each in near.items())
        ) not in self._near:
            self._near.clear()
            self._near[key] = [_AtPoint(part) for part in next(groups.chunks(near, self.priors))[1]]
        for k, at in enumerate(self._near[key]):
            quadratic, orders = at.quadratic, self._orders(at, tolerance / len(self.priors))
            for order in np.unique(orders):
                own = slice(None) if np.ptp(orders) == 0 else orders == order
                members = groups if isinstance(own, slice) else groups.only(own)
                batches.append(
                    _Batch(k, own, members, order, Quadratic(*(each[:, own] for each in quadratic)))
                )
        return GroupIntegrals(groups, self.priors, self.likelihood, tolerance, batches)

    @cached_property
    def _near(self) -> dict[Any, list[_AtPoint]]:
        """Of the last point that was tuned to, where several tolerances may be tried."""
        return {}

    def _orders(self, at: _AtPoint, tolerance: float) -> Indices:
        repeats = self.groups.repeats
        if tolerance == np.inf:
            return np.full(len(repeats), ROUGH_ORDER)
        logs = at.by_order
        misses = (
            hermite.error_of(logs[1:], logs[:-1])
            if tolerance < LOOSEST_BOUND
            else np.abs(logs[1:] - logs[-1])
        )
        misses = np.maximum.accumulate(np.nan_to_num(misses, nan=1.0)[::-1])[::-1]
        for allowed in tolerance / np.geomspace(1, repeats.sum(), 6):
            orders = np.minimum((misses > allowed).sum(axis=0), len(misses) - 1)
            if repeats @ np.take_along_axis(misses, orders[None], 0)[0] <= tolerance / 2:
                break
        return np.asarray(
            1 + (orders if self.groups.cells >= _FEWEST_SORTED else np.full(len(orders), orders.max()))
        )

    def __call__(self, values: Values, slack: Any = 0.0) -> Floats:
        if self.tolerance >= LOOSEST_BOUND:
            return np.asarray(self._summed(values, None)[0])
        if np.all(slack == np.inf):
            return np.asarray(self._summed(values, None, ROUGH_ORDER)[0])
        return np.asarray(self._summed(values, self.tolerance * np.exp(slack + np.zeros(size_of(values))))[0])

    def with_errors(self, values: Values) -> Floats:
        return self._summed(values, np.full(size_of(values), self.tolerance))

    def _summed(self, values: Values, allowed: Floats | None, order: int | None = None) -> Floats:
        """Logs and errors. With nothing `allowed` they are not checked, and an error only tells of a mode not found."""
        repeats, found, start = self.groups.repeats, np.empty((2, size_of(values))), 0
        for chunk in in_chunks(values, len(repeats) // 16):
            points = slice(start, start := start + size_of(chunk))
            parts = np.empty((2, len(self.priors), len(repeats), size_of(chunk)))
            for batch in self.batches:
                own = batch.groups.needed(chunk, self.priors[batch.part])
                if allowed is None:
                    parts[:, batch.part, batch.places] = self._unchecked(
                        batch, own, batch.order if order is None else order
                    )
                else:
                    least = allowed[points] if size_of(own) > 1 else allowed[points].min(keepdims=True)
                    parts[:, batch.part, batch.places] = self._refined(batch, own, least / len(self.batches))
            logs, errors = parts[:, 0]
            if len(self.priors) > 1:
                logs = log_sum_exp(np.fmax(parts[0], -np.inf), axis=0)
                errors = np.where(
                    parts[0] > -np.inf, parts[1] * np.fmax(np.exp(parts[0] - logs), 1e-300), 0
                ).sum(axis=0)
            found[:, points] = repeats @ logs, repeats @ errors
        return found

    def _unchecked(self, batch: _Batch, values: Values, order: int) -> Floats:
        found = np.empty((2, len(batch.groups.chosen), size_of(values)))
        last_step = _LONG_STEP if self.tolerance > 10 * LOOSEST_BOUND else hermite.LAST_STEP
        for points, (part,) in batch.groups.chunks(values, [self.priors[batch.part]]):
            bells = part.bells(batch.near, last_step)
            found[0, :, points], found[1, :, points] = (
                part.log_integrals(bells, order, is_rough=True),
                np.where(bells.is_found, 0, np.inf),
            )
        return found

    def _refined(self, batch: _Batch, values: Values, allowed: Floats) -> Floats:
        """Each point goes up through the orders until two agree, and the groups that still do not go to `Lines`."""
        repeats = batch.groups.repeats
        found = np.empty((2, len(repeats), size_of(values)))
        # An order gains a digit or more, so each digit of slack spares one.
        spared = np.log10(allowed.min() * len(self.batches) / self.tolerance)
        first = batch.order - int(np.clip(spared, 0, max(batch.order - _FIRST_ORDER, 0)))
        is_rough = bool(allowed.min() > 10 * LOOSEST_BOUND)
        for points, (whole,) in batch.groups.chunks(values, [self.priors[batch.part]]):
            own, most, part, bells = found[..., points], allowed[points], whole, whole.bells(batch.near)
            wanted, logs = np.arange(most.size), whole.log_integrals(bells, first - 1, is_rough)
            for order in range(first, len(hermite.ORDERS) - (self.likelihood is None)):
                logs, rougher = part.log_integrals(bells, order, is_rough), logs
                errors = np.where(bells.is_found, np.fmin(hermite.error_of(logs, rougher), 1.0), 1.0)
                own[0][:, wanted], own[1][:, wanted] = logs, errors
                going = (
                    repeats @ (np.where(errors < _HOPELESS, errors, 0) if self.likelihood else errors)
                    > most[wanted]
                )
                if not going.any():
                    break
                wanted, logs, part, bells = wanted[going], logs[:, going], part.at(going), bells.at(going)
            is_open = (
                (repeats @ own[1] > most) & (own[1] * repeats.sum() > most) & (whole.log_weight > -np.inf)
            )
            if self.likelihood and is_open.any():
                own[:, is_open] = _by_lines(
                    self.likelihood, whole, picked(values, points), is_open, self.tolerance
                )
        return found


def _by_lines(
    likelihood: GroupLikelihood, part: Part, values: Values, which: Flags, tolerance: float
) -> tuple[Floats, Floats]:
    groups, points = np.nonzero(which)
    locations, scales = part.locations[0][which][:, None], part.loadings[0, 0][which][:, None]

    def log_f(e: Floats, rows: Indices) -> Floats:
        effects = locations[rows] + scales[rows] * e
        return likelihood.log(effects, values, points[rows], part.groups.chosen[groups[rows]]) - e * e / 2

    peaks = locate(log_f, np.zeros(len(groups)), 1 / (1 + scales[:, 0]))
    # Beside a cliff the prior alone sets the width.
    centres, widths = (
        np.column_stack([peaks.centre, peaks.centre]),
        np.column_stack([peaks.width, np.ones(len(groups))]),
    )
    endless = np.full(len(groups), np.inf)
    lines = Lines(
        log_f, centres, widths, -endless, endless, np.full(len(groups), tolerance), most_panels=60
    ).integrate()
    return lines.log_value + part.log_weight[which] - LOG_2PI / 2, np.minimum(
        lines.error, 1
    ) ** 1.5 + lines.cut_off
