"""The signs of a rule's margins in many data sets, with accurate posteriors only where a sign is in doubt.

A batch offers a ladder of stand-ins. Each rung settles the margins that are beyond its error, and hands the others on.
A rung whose error is not known has it measured against the rungs above.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.errors import Error
from exactbayes.inference.posterior import Posterior, StandIn
from exactbayes.inference.rules import TIE

# A margin is sure once it is this many times its error, or the largest discrepancy that was measured.
_SURE, _SURE_IF_EXACT, _SURE_OF_MEASURED = 3.0, 6.0, 4.0
_SURE_AT_LAST = 1.5
# The discrepancy is measured on this many of each comparison's closest margins, and on all within the least band.
_LEAST_MEASURED, _LEAST_BAND = 12, 0.01
_WRONG_SHARE = 5e-4


class InDoubt(Error):
    """A threshold is too close to what some data give for the decision to be told."""


def screened(
    fit: Callable[[Indices], Posterior],
    margins_of: Callable[[Posterior, Indices, Flags], Floats],
    matters: Flags,
    is_exact: bool = False,
    measured: list[Floats] | None = None,
) -> Floats:
    """Margins in logs, a row for each comparison and a column for each data set, of which only the signs hold.

    No margin may turn on a probability below `FAR_TAIL`, as `Condition.ignores_far_tails` tells.

    Args:
        fit: Gives the batch of posteriors of some of the data sets.
        margins_of: Gives the margins of those data sets, from that batch or from a stand-in for it. It must let
            NaN through, which is how a stand-in says that it does not know. It may skip those that do not matter.
        matters: Of the margins' shape. False where the sign will not be read.
        is_exact: Whether every sign must be right. Otherwise one data set in a thousand may have a wrong one.
        measured: Keeps the discrepancies of a rung, so that later lots of like data sets need not measure it anew.
    """
    count = matters.shape[1]
    screen = _Screen(fit, margins_of, 0.0 if is_exact else _WRONG_SHARE * count, measured)
    with np.errstate(invalid="ignore", divide="ignore"):
        # The error of the lowest rung is the least sure.
        return screen.margins(np.arange(count), matters, rung=int(is_exact))


@dataclass(frozen=True)
class _Screen:
    """`wrong` is how many wrong signs may be expected."""

    fit: Callable[[Indices], Posterior]
    margins_of: Callable[[Posterior, Indices, Flags], Floats]
    wrong: float
    measured: list[Floats] | None

    def margins(self, sets: Indices, matters: Flags, rung: int) -> Floats:
        """From this rung of the ladder, or from higher ones."""
        fitted = self.fit(sets)
        ladder = fitted.stand_ins()
        if rung >= len(ladder):
            return self.margins_of(fitted, sets, matters)
        margins = np.array(self.margins_of(ladder[rung].posterior, sets, matters))

        def refine(which: Flags) -> None:
            if (own := np.flatnonzero(which.any(axis=0))).size:
                finer = self.margins(sets[own], which[:, own], rung + 1)
                margins[:, own] = np.where(which[:, own], finer, margins[:, own])

        if ladder[rung].error is None:
            _measure(margins, matters, refine, [] if self.measured is None else self.measured)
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
    margins: Floats, matters: Flags, refine: Callable[[Flags], None], measured: list[Floats]
) -> None:
    """Refine the closest margins, in a band that widens until it is several times the largest change in any.

    `measured` is empty, or has a column of how many were refined in earlier lots and one of their largest change.
    """
    first = margins.copy()
    count, largest = measured or np.zeros((2, len(margins), 1))
    sizes = np.where(matters & ~np.isnan(first), np.abs(first), np.inf)
    ranks = count + sizes.argsort(axis=1, kind="stable").argsort(axis=1)
    is_close = (ranks < _LEAST_MEASURED) | (sizes < np.maximum(_LEAST_BAND, _SURE_OF_MEASURED * largest))
    which = done = matters & (np.isnan(first) | is_close)
    while which.any():
        refine(which)
        largest = np.fmax(largest, np.fmax.reduce(np.abs(margins - first), axis=1, keepdims=True, initial=0))
        which = matters & ~done & (sizes <= _SURE_OF_MEASURED * largest)
        done = done | which
    measured[:] = count + np.sum(done & ~np.isnan(first), axis=1, keepdims=True), largest
