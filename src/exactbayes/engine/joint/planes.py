"""The distribution of one variable, from the planes of a product rule that lie across its axis.

The log of a density is far smoother than the density, so a polynomial through the nearest planes' logs gives it
between them. A polynomial of lower degree gives the error.
"""

from functools import cache

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.axis import Axis, Stretch
from exactbayes.engine.joint.product import Grid
from exactbayes.numerics.special import legendre_rule

_ORDER = 16
_PLACES, _SHARES = legendre_rule(8)
_NEWTON_STEPS = 5
# A plane that is known no better than this would spoil its neighbours' polynomial.
_WORST_PLANE = 1e-3


@cache
def _to_powers(order: int) -> Floats:
    """For a cell at each position among the planes, the matrix from their values to powers of the place in it."""
    cells = [np.vander(np.arange(order) - cell - 0.5, increasing=True) for cell in range(order - 1)]
    return np.pad(np.linalg.inv(cells), ((0, 0), (0, _ORDER - order), (0, 0)))


def _polynomials(logs: Floats, order: int) -> Floats:
    cells = np.arange(logs.size - 1)
    first = np.clip(cells + 1 - order // 2, 0, logs.size - order)
    rises = logs[first[:, None] + np.arange(order)] - logs[cells, None]
    powers = (_to_powers(order)[cells - first] @ rises[..., None])[..., 0]
    powers[:, 0] += logs[cells]
    return np.asarray(powers)


def _heights(powers: Floats, places: Floats) -> Floats:
    """Each row's density at its places, from 0 to 1 across its cell."""
    logs, centred = np.zeros(places.shape), places - 0.5
    for column in powers.T[::-1]:
        logs = logs * centred + column[:, None]
    return np.exp(logs)


class PlaneTable:
    """`floors` are the log tails, lower and upper, below which it does not keep its `error`."""

    def __init__(
        self,
        stretch: Stretch,
        t: Floats,
        shares: Floats,
        errors: Floats,
        error: float,
        worst: float = _WORST_PLANE,
    ) -> None:
        self.stretch, self.error = stretch, error
        is_sound = (errors / worst < shares) & (shares > 0)
        holes, top = np.flatnonzero(~np.r_[False, is_sound, False]), shares.argmax() + 1
        first, last = holes[holes <= top].max(), holes[holes >= top].min() - 1
        self.floors = np.zeros(2)
        if last - first < _ORDER:
            return
        self.start, self.step, logs = t[first], t[1] - t[0], np.log(shares[first:last])
        self.powers, places = _polynomials(logs, _ORDER), np.tile(_PLACES, (logs.size - 1, 1))
        heights = _heights(self.powers, places)
        masses = heights @ _SHARES
        gaps = heights - _heights(_polynomials(logs, _ORDER - 2), places)
        own = (errors[first : last - 1] + errors[first + 1 : last]) / 2
        misses = np.abs(gaps) @ _SHARES + own
        # Past the last sound plane the trapezoid rule, corrected as for an exponential tail, gives what is left.
        falls, bends = np.abs(np.diff(logs)[[0, -1]]), np.abs(np.diff(logs, 2)[[0, -1]])
        ends, outside = shares[[first, last - 1]], (np.s_[:first], np.s_[last:])
        beyond = [shares[each].sum() for each in outside] + ends * (1 / falls - 1 / np.expm1(falls))
        doubts = [errors[each].sum() for each in outside] + ends * bends / (8 + falls**2)
        self.below, self.above = np.cumsum([beyond[0], *masses]), np.cumsum([beyond[1], *masses[::-1]])[::-1]
        # At one place the miss may be several times this estimate of its mean, and a cell may look right by luck.
        is_sound = np.pad(10 * misses < error * masses, 1, "edge")
        self.is_sound = is_sound[:-2] & is_sound[1:-1] & is_sound[2:]
        for side, (tails, order) in enumerate(
            ((self.below[1:], np.s_[:]), (self.above[-2::-1], np.s_[::-1]))
        ):
            # A polynomial's misses change sign from cell to cell, so they do not pile up.
            piled = np.abs(np.cumsum((gaps @ _SHARES)[order])) + np.cumsum(own[order])
            off = doubts[side] + np.maximum(piled, misses[order])
            self.floors[side] = np.log(off[off > error * tails].max(initial=doubts[side] + off[0]) / error)
        if abs(self.below[-1] + beyond[1] - 1) > error:
            self.floors[:] = 0.0

    @staticmethod
    def of(grid: Grid, variable: int, span: Axis, error: float) -> "PlaneTable | None":
        """None unless it holds the bulk to this error."""
        axis, stretch, t = grid.stretch(variable, span)
        table = PlaneTable(stretch, t, *grid.planes(axis), error)
        return table if table.floors.max() < np.log(0.2) else None

    def _cells(self, t: Floats) -> tuple[Indices, Floats]:
        position = np.clip((t - self.start) / self.step, 0, len(self.powers))
        cells = np.minimum(position.astype(int), len(self.powers) - 1)
        return cells, position - cells

    def _parts(self, cells: Indices, low: Floats, high: Floats) -> Floats:
        places = low[:, None] + (high - low)[:, None] * _PLACES
        return np.asarray(_heights(self.powers[cells], places) @ _SHARES * (high - low))

    def log_tails(self, t: Floats) -> Floats:
        cells, place = self._cells(t)
        lower = self.below[cells] + self._parts(cells, 0 * place, place)
        return np.log([lower, self.above[cells + 1] + self._parts(cells, place, 0 * place + 1)])

    def log_density(self, t: Floats, is_rough: bool = False) -> Floats:
        cells, place = self._cells(t)
        logs = np.log(_heights(self.powers[cells], place[:, None])[:, 0] / self.step)
        is_inside = (t >= self.start) & (t <= self.start + self.step * len(self.powers))
        return np.where((self.is_sound[cells] | is_rough) & is_inside, logs, np.nan)

    def invert(self, lower: Floats, upper: Floats) -> Floats:
        is_lower, goal = lower < upper, np.exp(np.minimum(lower, upper))
        cells = np.where(is_lower, np.searchsorted(self.below, goal), np.searchsorted(-self.above, -goal))
        cells = np.clip(cells - 1, 0, len(self.powers) - 1)
        wanted = np.where(is_lower, goal - self.below[cells], self.above[cells] - goal)
        place = np.full(goal.shape, 0.5)
        for _ in range(_NEWTON_STEPS):
            slope = _heights(self.powers[cells], place[:, None])[:, 0]
            place = np.clip(place + (wanted - self._parts(cells, 0 * place, place)) / slope, 0, 1)
        return np.asarray(self.start + self.step * (cells + place))
