"""Bells that approximate the integrands of many data sets, and the points that importance sampling draws from them.

Nothing here knows its own error.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.batch.integrands import LEAST_FALL, RUNGS, Integrands, antithetic
from exactbayes.engine.batch.newton import Function, Newton, Peaks
from exactbayes.engine.joint.sobol import RUNS
from exactbayes.numerics.logs import LOG_2PI, log_sum_exp, quiet

_PILOT_SETS, _POINTS_AT_ONCE = 3, 1 << 15
# A bell that is refitted to a few heavy draws keeps a share of its old covariance.
_POINTS_OF_A_KINK, _REFITS, _KEPT = 256, 2, 0.2
# A second mode counts if it is this many deviations from the first, and no more than so many logs below it.
_RIVAL_STARTS, _APART, _DEEP = 4, 1.0, 12.0
_LOG_NEGLIGIBLE, _LOG_LIGHT = np.log([1e-5, 5e-4])


class Approximation(ABC):
    """A mixture of bells in the `inner` coordinates for each data set.

    Attributes:
        modes: With a data set down the first axis, and a bell along the second.
        log_weights: The bells' shares.
        log_integrals: The approximation to each whole integral, NaN where there is none.
    """

    integrands: Integrands
    newton: Newton
    modes: Peaks
    log_weights: Floats
    log_integrals: Floats

    def _found(self, most: int) -> Iterator[Indices]:
        chunks = (sets[np.isfinite(self.log_integrals[sets])] for sets in self.integrands.chunks(most))
        return (sets for sets in chunks if sets.size)

    @abstractmethod
    def _bends(self, sets: Indices, bells: Indices) -> Floats:
        """Minus the Hessians in the inner coordinates."""

    @quiet
    def log_tails(self, g: Function, values: Floats) -> Floats:
        """The log probability that g is below each data set's value, and under it that g is above."""
        found = np.full((2, len(values)), np.nan)
        for sets in self._found(self.at_once):
            places, bells = np.nonzero((weights := self.log_weights[sets]) > _LOG_NEGLIGIBLE)
            own, tails = sets[places], np.full((2, *weights.shape), -np.inf)
            scores = self.newton.scores(
                own, self.modes((own, bells)), self._bends(own, bells), g, values[own]
            )
            tails[:, places, bells] = log_ndtr([scores, -scores]) + weights[places, bells]
            # Where a spread all but vanishes, rounding may hide the fall.
            tails = log_sum_exp(np.where(np.isnan(tails) & (weights < _LOG_LIGHT), -np.inf, tails), axis=2)
            found[:, sets] = tails - np.logaddexp(*tails)
        return found

    @property
    def at_once(self) -> int:
        return max(self.newton.at_once // self.log_weights.shape[1], 8)

    def draws(self, count: int) -> Iterator[tuple[Indices, Floats, Floats]]:
        """Some data sets; about `count` points for each; and the log of each point's weight over its height."""
        bells, size = self.log_weights.shape[1], self.modes.z[..., self.newton.inner].shape[2]
        x, logs = antithetic(
            size, max(count, 2 * bells) // (2 * RUNS) + 1 if bells > 1 else count // (2 * RUNS)
        )
        each = logs.size // bells
        x, logs = (
            x.T[: bells * each].reshape(bells, each, size),
            logs.ravel()[: bells * each].reshape(bells, each),
        )
        for sets in self._found(max(_POINTS_AT_ONCE // count, 1)):
            is_used = (weights := self.log_weights[sets]) > -np.inf
            frames = np.zeros((*weights.shape, size, size))
            frames[is_used] = _frames(self._bends(sets[is_used.nonzero()[0]], is_used.nonzero()[1]))
            z = np.nan_to_num(self.modes.z[sets, :, None]).repeat(each, axis=2)
            z[..., self.newton.inner] += x @ frames.mT
            shares = np.where(is_used, weights - self.modes.heights[sets], -np.inf)[..., None] + logs
            yield sets, z.reshape(sets.size, -1, z.shape[3]), shares.reshape(sets.size, -1)

    @quiet
    def without_rivals(self) -> Self:
        """With NaN for the data sets in which a climb from one of a few guesses ends at another mode."""
        integrands, inner = self.integrands, self.newton.inner
        held = np.delete(np.arange(integrands.size), inner)
        for sets in self._found(self.newton.at_once) if integrands.size else ():
            modes = self.modes((sets, bells := self.log_weights[sets].argmax(axis=1)))
            z = modes.z[:, None].repeat(_RIVAL_STARTS, axis=1)
            z[..., inner] = integrands.integrand.free_starts()[:_RIVAL_STARTS, :-1][:, inner]
            climbed = integrands.climbed(sets.repeat(_RIVAL_STARTS), z.reshape(-1, z.shape[2]), held)
            z = climbed.centres.reshape(z.shape)
            gaps, falls = (
                (z - modes.z[:, None])[..., inner],
                modes.heights[:, None] - integrands.heights(sets, z),
            )
            is_rival = (np.vecdot(gaps, gaps @ self._bends(sets, bells)) > _APART**2) & (falls < _DEEP)
            self.log_integrals[sets[is_rival.any(axis=1)]] = np.nan
        return self


class Laplace(Approximation):
    """One bell. All data sets start from the mode of one of them."""

    @quiet
    def __init__(self, integrands: Integrands) -> None:
        self.integrands, self.newton = integrands, Newton(integrands)
        count, size = integrands.count, integrands.size
        self.modes = Peaks(np.full((count, 1, size), np.nan), *np.full((2, count, 1), np.nan))
        self.bends, self.log_weights = np.full((count, size, size), np.nan), np.zeros((count, 1))
        for sets, found, bends in self._peaks():
            if not integrands.integrand.is_proper:
                # On a plateau a climb stops too.
                steps = RUNGS[0] * _frames(bends).mT
                beside = integrands.heights(sets, found.z[:, None] + np.hstack([steps, -steps]))
                found.heights[~(found.heights[:, None] - beside >= LEAST_FALL).all(axis=1)] = np.nan
            for whole, part in zip((*self.modes, self.bends[:, None]), (*found, bends), strict=True):
                whole[sets, 0] = part
        self.log_integrals = (self.modes.heights - self.modes.log_roots)[:, 0] + size * LOG_2PI / 2

    def _peaks(self) -> Iterator[tuple[Indices, Peaks, Floats]]:
        integrands, pilots = self.integrands, np.flatnonzero(self.integrands.sound)[:_PILOT_SETS]
        first = pilots[integrands.find_modes(pilots).argmax()] if integrands.size and pilots.size else 0
        for sets in integrands.chunks(self.newton.at_once):
            yield sets, *self.newton.peaks(sets, np.tile(integrands.centres[first], (sets.size, 1)))[:2]

    def _bends(self, sets: Indices, bells: Indices) -> Floats:
        return np.asarray(self.bends[sets])


class Kinked(Laplace):
    """Without derivatives. A climb by differences places a bell, which then takes the moments of its draws."""

    @quiet
    def __init__(self, integrands: Integrands) -> None:
        super().__init__(integrands)
        for _ in range(_REFITS):
            for sets, z, shares in self.draws(_POINTS_OF_A_KINK):
                total = log_sum_exp(logs := integrands.heights(sets, z) + shares, axis=1)
                weights = np.nan_to_num(np.exp(logs - total[:, None]))[:, None]
                gaps = z - (centres := weights @ z)
                spreads = gaps.mT * weights @ gaps + _KEPT * np.linalg.inv(self.bends[sets])
                log_integrals = (self.modes.heights - self.modes.log_roots)[sets, 0] + total - np.log(RUNS)
                self.log_integrals[sets] = log_integrals + integrands.size * LOG_2PI / 2
                self.bends[sets], self.modes.z[sets] = np.linalg.inv(spreads), centres
                self.modes.log_roots[sets, 0] = -np.linalg.slogdet(spreads)[1] / 2

    def _peaks(self) -> Iterator[tuple[Indices, Peaks, Floats]]:
        for sets in self.integrands.chunks():
            z, frames = self.integrands.climbed(sets, self.integrands.best_starts(sets))
            # A climb that ends on a kink finds too narrow a bell, and draws cannot widen one quickly.
            frames = 2 * frames
            peaks = Peaks(z, self.integrands.heights(sets, z), -np.linalg.slogdet(frames)[1])
            inverses: Floats = np.linalg.inv(frames).astype(float)
            yield sets, peaks, inverses.mT @ inverses


def _frames(bends: Floats) -> Floats:
    """Columns that are one standard deviation along independent directions."""
    sizes, directions = np.linalg.eigh(bends)
    return np.asarray(directions / np.sqrt(sizes)[..., None, :])
