"""The signs of a rule's margins in many data sets, with accurate posteriors only where a sign is in doubt.

A batch offers a ladder of stand-ins. Each rung settles the margins that are beyond its error, and hands the others on.
A rung whose error is not known has it measured against the rungs above.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.errors import Error
from exactbayes.inference.batch import PosteriorBatch
from exactbayes.inference.posterior import Posterior, StandIn
from exactbayes.inference.rules import TIE

# A margin is sure once it is this many times its error.
_SURE, _SURE_IF_EXACT = 3.0, 6.0
_SURE_AT_LAST = 1.5
# The discrepancy is measured on this many of each comparison's closest margins, and on all within the least band.
_LEAST_MEASURED, _LEAST_BAND, _FAR = 12, 0.01, 1.5
# And at these ranks among all, since a stand-in that is sure and wrong has no close margins.
_SPOT_CHECKS = np.array([0.02, 0.25, 0.5, 0.75, 0.98])
_WRONG_SHARE = 5e-4
_FITS_IN_TURN = 32

Fit: TypeAlias = Callable[[Indices], Posterior]
MarginsOf: TypeAlias = Callable[[Posterior, Indices, Flags], Floats]
Discrepancies: TypeAlias = dict[int, list[Floats]]
"""What has been measured of each rung whose error is not known."""


class InDoubt(Error):
    """A threshold is too close to what some data give for the decision to be told."""


def screened(
    fit: Fit,
    margins_of: MarginsOf,
    matters: Flags,
    is_exact: bool = False,
    measured: Discrepancies | None = None,
    in_logs: Flags | None = None,
) -> Floats:
    """Margins in logs, a row for each comparison and a column for each data set, of which only the signs hold.

    No margin may turn on a probability below `FAR_TAIL`, as `Condition.ignores_far_tails` tells.

    Args:
        fit: Gives the batch of posteriors of some of the data sets.
        margins_of: Gives the margins of those data sets, from that batch or from a stand-in for it. It must let
            NaN through, which is how a stand-in says that it does not know. It may skip those that do not matter.
        matters: Of the margins' shape. False where the sign will not be read.
        is_exact: Whether every sign must be right. Otherwise one data set in a thousand may have a wrong one.
        measured: Is kept up to date, so that later lots of like data sets need not measure the rungs anew.
        in_logs: For each comparison, False if its margin is in the units of a mean, a spread or a quantile.
    """
    count, in_logs = matters.shape[1], np.ones(len(matters), bool) if in_logs is None else in_logs
    screen = _Screen(
        fit,
        margins_of,
        0.0 if is_exact else _WRONG_SHARE * count,
        {} if measured is None else measured,
        in_logs[:, None],
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return screen.margins(np.arange(count), matters, 0)


def in_lots(count: int) -> list[Indices]:
    """More fits that are made one by one would fill the memory."""
    return np.array_split(np.arange(count), -(-count // _FITS_IN_TURN))


def in_turn(
    fit: Fit, margins_of: MarginsOf, sets: Indices, matters: Flags, fitted: Posterior | None = None
) -> Floats:
    """The margins from the posteriors themselves, a few at a time if each needs a fit of its own."""
    fitted = fitted or fit(sets)
    if len(sets) <= _FITS_IN_TURN or not isinstance(fitted, PosteriorBatch) or fitted.near_thresholds(True):
        return margins_of(fitted, sets, matters)
    lots = in_lots(len(sets))
    return np.hstack([margins_of(fit(sets[lot]), sets[lot], matters[:, lot]) for lot in lots])


@dataclass(frozen=True)
class _Screen:
    """`wrong` is how many wrong signs may be expected."""

    fit: Fit
    margins_of: MarginsOf
    wrong: float
    measured: Discrepancies
    in_logs: Flags

    def margins(self, sets: Indices, matters: Flags, rung: int) -> Floats:
        """From this rung of the ladder, or from higher ones."""
        fitted = self.fit(sets)
        ladder = fitted.stand_ins() if self.in_logs.all() else fitted.stand_ins(of_laws=True)
        if not (self.wrong or rung):
            # The errors of the lowest rung, and those that are measured, are the least sure.
            rung = max(sum(each.error is None for each in ladder), 1)
        if rung >= len(ladder):
            return in_turn(self.fit, self.margins_of, sets, matters, fitted)
        margins = np.array(self.margins_of(ladder[rung].posterior, sets, matters))

        def refine(which: Flags, above: int = rung + 1) -> None:
            if (own := np.flatnonzero(which.any(axis=0))).size:
                finer = self.margins(sets[own], which[:, own], above)
                margins[:, own] = np.where(which[:, own], finer, margins[:, own])

        if ladder[rung].error is None:
            is_known = ~np.isnan(margins)
            refine(matters & ~is_known)
            # For a few data sets, placing a grid costs more than a fit each.
            is_grid_next = any(each.moved for each in ladder[rung + 1 :][:1])
            check = partial(refine, above=len(ladder) if is_grid_next else rung + 1)
            if (known := matters & is_known).any():
                _measure(margins, known, check, self.measured.setdefault(rung, []), self.in_logs)
        elif ladder[rung].is_last_resort:
            reaches = self._reaches(ladder[rung], _SURE_AT_LAST, margins, sets, matters)
            is_close = (np.abs(margins) < reaches) & (np.abs(margins) > TIE)
            if self._could_move_the_result(margins[matters & is_close]):
                raise InDoubt(
                    "For some likely data, the rule's probability is within its own error of the threshold, so the "
                    "decision cannot be told. Move the threshold a little, such as by 0.005."
                )
        else:
            times = _SURE if self.wrong else _SURE_IF_EXACT
            reaches = self._reaches(ladder[rung], times, margins, sets, matters)
            doubtful = matters & ~(np.abs(margins) >= reaches)
            # Were each error spread evenly over its whole range, this many signs would be wrong.
            expected = np.maximum(1 - times * np.abs(margins) / reaches, 0)[doubtful].sum() / 2
            if not expected < self.wrong or self._could_move_the_result(margins[doubtful]):
                # Single fits are costly, so each is asked only for the comparison that is in doubt.
                is_apart = not self.wrong and any(each.is_last_resort for each in ladder[rung + 1 :][:1])
                for rows in np.eye(len(doubtful), dtype=bool)[..., None] if is_apart else [True]:
                    refine(doubtful & rows)
        return np.where(matters, margins, np.nan_to_num(margins))

    def _could_move_the_result(self, doubtful: Floats) -> bool:
        """Were each such sign the toss of a coin. Equal data sets share one toss."""
        repeats = np.unique(doubtful, return_counts=True)[1]
        return bool(np.linalg.norm(repeats) / 2 > 2 * self.wrong + 2 * bool(self.wrong))

    def _reaches(
        self, stand_in: StandIn, times: float, margins: Floats, sets: Indices, matters: Flags
    ) -> Floats:
        """How far so many errors would move each margin towards zero."""
        reaches = np.full(margins.shape, times * (stand_in.error or 0.0))
        for other in (stand_in.moved(times), stand_in.moved(-times)) if stand_in.moved else ():
            moved = self.margins_of(other, sets, matters)
            towards = np.where(margins == 0, np.abs(moved), np.sign(margins) * (margins - moved))
            reaches = np.maximum(reaches, np.where(moved == margins, 0, towards))
        return reaches


def _measure(
    margins: Floats, matters: Flags, refine: Callable[[Flags], None], measured: list[Floats], in_logs: Flags
) -> None:
    """Refine the closest margins, in a band that widens until it is well beyond the largest fall or rise of any.

    `measured` is empty, or has columns of how many were refined in earlier lots, their largest fall and their rise.
    """
    first = margins.copy()
    earlier, fall, rise = measured or np.zeros((3, len(margins), 1))
    sizes = np.where(matters, np.abs(first), np.inf)

    def band(count: Floats) -> Flags:
        """The largest of few changes may be far from the largest of all."""
        beyond = np.maximum(fall, rise) * 2 * _LEAST_MEASURED / np.maximum(count, _LEAST_MEASURED)
        return np.asarray(
            matters & (sizes <= np.maximum(np.where(first > 0, fall, rise) + beyond, _LEAST_BAND * in_logs))
        )

    which = matters & (earlier + _ranks(sizes) < _LEAST_MEASURED) | band(earlier)
    for row in np.flatnonzero(matters.any(axis=1) & (earlier[:, 0] == 0)):
        known = np.flatnonzero(matters[row])
        which[row, known[first[row, known].argsort()][(_SPOT_CHECKS * known.size).astype(int)]] = True
    done, is_far, count = which, (sizes > _FAR) & in_logs, earlier
    while which.any():
        refine(which)
        # Far from zero, only a change that threatens the sign tells anything.
        changes = np.where(is_far & (margins / first > 0.5), 0, margins - first)
        fall = np.fmax(fall, -np.fmin.reduce(changes, axis=1, keepdims=True))
        rise = np.fmax(rise, np.fmax.reduce(changes, axis=1, keepdims=True))
        count = earlier + np.sum(done & ~is_far, axis=1, keepdims=True)
        # Each margin that is measured narrows the band, so its far part may never be needed.
        which = band(count) & ~done
        which &= _ranks(np.where(which, sizes, np.inf)) < np.maximum(
            done.sum(axis=1, keepdims=True), _LEAST_MEASURED
        )
        done = done | which
    measured[:] = count, fall, rise


def _ranks(sizes: Floats) -> Indices:
    return sizes.argsort(axis=1, kind="stable").argsort(axis=1)
