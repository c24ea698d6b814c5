"""The chance of reaching each look, given a continuous sum's value there.

That chance does not depend on the truth, so one recursion serves every true value and every design prior. It is a
polynomial on each of some panels, and exactly 0 or 1 everywhere else.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.boundary.partition import OUTCOMES, UNDECIDED, Partition, mass_between
from exactbayes.design.chances import Calculation, Chances, Intractable, LawAt, Truths
from exactbayes.design.methods.bridges import BackStep, Bridge
from exactbayes.design.tolerances import NEGLIGIBLE, SAME_VALUE
from exactbayes.laws import Law

# What the recursion's panels leave, where the total of the chances shows no more.
_RECURSION_ERROR = 1e-8
_ORDER = 14
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1)).T
_PANEL_WIDTH = 3.0
_MOST_PANELS = 20_000
_BLOCK = 20 * _ORDER


@dataclass(frozen=True)
class Survival:
    """The chance of not having stopped earlier, as a function of the coordinate."""

    panels: Floats
    """The ends of each panel, in order."""
    values: Floats
    certain: Floats
    """The ends of each stretch where it is 1."""

    def only(self, panels: Flags, certain: Flags) -> "Survival":
        return Survival(self.panels[panels], self.values[panels], self.certain[certain])

    @property
    def masses(self) -> Floats:
        """The values, times the weights that integrate over the panels."""
        return np.asarray(self.values * np.diff(self.panels) / 2 * _WEIGHTS).ravel()


@dataclass(frozen=True)
class Arrival:
    """Survival to one look, in terms of the statistic and split by the outcome there."""

    points: Floats
    weights: Floats
    certain: Floats
    certain_outcomes: Indices

    def chances(self, law: Law) -> Floats:
        """The chance of arriving and having each outcome, at each truth."""
        masses = mass_between(law, self.certain[:, :1], self.certain[:, 1:])
        chances = (self.certain_outcomes == OUTCOMES[:, None]) @ masses
        return np.asarray(chances + self.weights @ law.pdf(self.points[:, None]))


def arrivals(partition: Partition, bridge: Bridge) -> Iterator[Arrival]:
    """Carry the survival from look to look."""
    going = Survival(np.empty((0, 2)), np.empty((0, _ORDER)), np.array([[-np.inf, np.inf]]))
    kinks: list[tuple[float, float]] = []
    for look in range(len(partition)):
        cuts = bridge.coordinate(look, partition.cells(look)[0][1:-1])
        if look:
            step = bridge.steps[look - 1]
            kinks = [(at, order + step.order) for at, order in kinks if order + step.order < _ORDER]
            scale = min(bridge.spreads[look], *(each.scale for each in bridge.steps[look - 1 : look + 1]))
            width = _PANEL_WIDTH * scale
            survival = _carried(going, step, np.append(cuts, _graded(kinks, width)), width)
        else:
            edges = np.unique(np.append(cuts, [-np.inf, np.inf]))
            survival = Survival(going.panels, going.values, np.column_stack([edges[:-1], edges[1:]]))
        on_panels, on_certain = (
            partition.outcome(look, bridge.statistic(look, _inside(ends))[0])
            for ends in (survival.panels, survival.certain)
        )
        points, slopes = bridge.statistic(look, _nodes(survival.panels))
        weights = (np.repeat(on_panels, _ORDER) == OUTCOMES[:, None]) * survival.masses * slopes
        yield Arrival(points, weights, np.sort(bridge.statistic(look, survival.certain)[0]), on_certain)
        going = survival.only(on_panels == UNDECIDED, on_certain == UNDECIDED)
        kinks += [(float(cut), 0.0) for cut in cuts if np.isfinite(cut)]


def _nodes(panels: Floats) -> Floats:
    return np.asarray(panels[:, :1] + np.diff(panels) * (_NODES + 1) / 2).ravel()


def _inside(ends: Floats) -> Floats:
    """A point within each stretch, however long."""
    low, high = ends.T
    low = np.where(low > -np.inf, low, np.minimum(high, 0) * 1.001 - 1)
    return np.asarray((low + np.where(high < np.inf, high, np.maximum(low, 0) * 1.001 + 1)) / 2)


def _graded(kinks: list[tuple[float, float]], width: float) -> list[float]:
    """Panel edges at each kink, closing in from the right on those that have a fractional power."""
    edges = []
    for at, order in kinks:
        levels = 0 if order.is_integer() else int(12 / (order + 1))
        edges += [at, *(at + width * 0.15**level for level in range(1, levels + 1))]
    return edges


def _carried(going: Survival, step: BackStep, breaks: Floats, width: float) -> Survival:
    """The survival at the next look, on panels no wider than `width` that have edges at `breaks`."""
    jumps = going.certain[np.isfinite(going.certain)]
    features = np.vstack([going.panels, np.column_stack([jumps, jumps])])
    varying = _merged(features - step.reach[::-1])
    if np.diff(varying).sum() > _MOST_PANELS * width:
        raise Intractable
    edges = np.unique(np.concatenate([breaks, varying.ravel(), [-np.inf, np.inf]]))
    cells = np.column_stack([edges[:-1], edges[1:]])
    varies = _within(_inside(cells), varying)
    sure = ~varies & _within(_inside(cells) + sum(step.reach) / 2, going.certain)
    fine = [np.linspace(low, high, int(np.ceil((high - low) / width)) + 1) for low, high in cells[varies]]
    panels = np.array([pair for each in fine for pair in pairwise(each)]).reshape(-1, 2)
    values = _convolved(going, step, _nodes(panels)).reshape(-1, _ORDER)
    full = (np.abs(values - 1) < SAME_VALUE).all(axis=1)
    kept = ~full & (values > NEGLIGIBLE).any(axis=1)
    return Survival(panels[kept], values[kept], _merged(np.vstack([cells[sure], panels[full]]), breaks))


def _merged(stretches: Floats, keep_apart_at: Floats | None = None) -> Floats:
    """The union of stretches, in order."""
    if not len(stretches):
        return stretches
    low, high = stretches[np.argsort(stretches[:, 0])].T
    high = np.maximum.accumulate(high)
    apart = low[1:] > high[:-1]
    if keep_apart_at is not None:
        apart |= np.isin(low[1:], keep_apart_at)
    return np.column_stack([low[np.append(True, apart)], high[np.append(apart, True)]])


def _within(points: Floats, stretches: Floats) -> Flags:
    return np.asarray(((points[:, None] > stretches[:, 0]) & (points[:, None] < stretches[:, 1])).any(axis=1))


def _convolved(going: Survival, step: BackStep, targets: Floats) -> Floats:
    """The mean of the earlier survival, a step back from each target."""
    values: Floats = step.between(*(going.certain.T[:, :, None] - targets)).sum(axis=0)
    for start in range(0, len(targets), _BLOCK):
        block = targets[start : start + _BLOCK]
        low, high = going.panels.T
        reached = (high > block[0] + step.reach[0]) & (low < block[-1] + step.reach[1])
        near = going.only(reached, np.zeros(len(going.certain), dtype=bool))
        kernel = step.density(_nodes(near.panels) - block[:, None]) * near.masses
        shares = kernel.reshape(len(block), len(near.panels), _ORDER).sum(axis=2)
        if step.order < 3 * _ORDER:
            _integrate_singular_panels(shares, near, step, block)
        values[start : start + _BLOCK] += shares.sum(axis=1)
    return values


def _integrate_singular_panels(shares: Floats, going: Survival, step: BackStep, targets: Floats) -> None:
    """Integrate afresh over the panels in or next to which a one-sided step's density starts."""
    low, high = going.panels.T
    whole = float(step.order).is_integer()
    target, panel = np.nonzero(
        (targets[:, None] > low) & (targets[:, None] < high + (high - low) * (not whole))
    )
    shortest, longest = np.maximum(targets[target] - high[panel], 0), targets[target] - low[panel]
    places, weights = ((_NODES + 1) / 2, _WEIGHTS / 2) if whole else _tanh_sinh(step.order)
    span = (longest - shortest)[:, None]
    distance = shortest[:, None] + span * places
    within = 2 * (longest[:, None] - distance) / (high - low)[panel, None] - 1
    survival = legendre.legval(within, (going.values @ _TO_COEFFICIENTS)[panel].T[:, :, None], tensor=False)
    shares[target, panel] = (survival * step.density(-distance) * span) @ weights


def _tanh_sinh(order: float) -> tuple[Floats, Floats]:
    """A rule on (0, 1) for integrands like `x^(order - 1)`."""
    spacing = 1 / 7
    t = np.arange(-np.arcsinh(min(10 / min(order, 1), 200)), 3.05, spacing)
    places = special.expit(np.pi * np.sinh(t))
    return places, spacing * np.pi * np.cosh(t) * places * special.expit(-np.pi * np.sinh(t))


class SequentialSum(Calculation):
    """Several looks at a continuous sum."""

    def __init__(self, partition: Partition, law_at: LawAt, bridge: Bridge) -> None:
        self.law_at = law_at
        self.arrivals = list(arrivals(partition, bridge))

    def chances(self, truths: Truths) -> Chances:
        law = self.law_at(truths)
        values = np.stack([arrival.chances(law[look]) for look, arrival in enumerate(self.arrivals)], axis=1)
        # Every study ends somehow, so what is missing from the total shows the error.
        leak = values[1:].sum(axis=(0, 1)) + values[UNDECIDED, -1] - 1
        return Chances(values, "quadrature", max(_RECURSION_ERROR, 10 * float(np.abs(leak).max())))
