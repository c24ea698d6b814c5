"""Expressions of non-conjugate group effects, from seeded draws: a joint integral over them would take minutes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.axis import Stretch
from exactbayes.engine.joint import qmc
from exactbayes.engine.joint.sampled import FEW, LIGHTEST_COUNTED, WINDOW, share_error
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Weight
from exactbayes.laws import Law, Region
from exactbayes.laws.algebra import draw
from exactbayes.laws.joint import range_of
from exactbayes.laws.law import Closed, Pair
from exactbayes.models.general.block import Block
from exactbayes.models.general.collapse import Given
from exactbayes.models.general.lifted import margin_of
from exactbayes.models.general.problem import NotInBatch
from exactbayes.notation import Node, names, substitute
from exactbayes.numerics.logs import Numbers, as_floats, both_tails, quiet
from exactbayes.results import Method

_OUTER_DRAWS, _MOST_REPEATS = 2**13, 32
_MOST_CHEAP_AXES = 2
_WORST_ERROR = 0.1
_LIGHTEST_QUANTILE = 4e-4


class Draws:
    """Several draws of the elements for each draw of the outer parameters, which run along the last axis."""

    def __init__(self, blocks: Sequence[Block], nodes: Sequence[Node], constants: Mapping[str, Law]) -> None:
        if blocks[0].problem.is_batch:
            raise NotInBatch
        used = {name for node in nodes for name in names(node)}
        self.blocks, self.constants = blocks, {name: law for name, law in constants.items() if name in used}
        self.elements = [block.elements & used for block in blocks]
        self.repeats = min(_MOST_REPEATS, 2 + 2 * _MOST_REPEATS // len(used))

    @property
    def are_needed(self) -> bool:
        """Whether a joint integral would meet point masses, or integrate every group at too many points."""
        laws = [
            law
            for block, elements in zip(self.blocks, self.elements, strict=True)
            for law in block.given(block.typical(2), elements).laws.values()
        ]
        is_costly = any(each.method == "quadrature" for block in self.blocks for each in block.collapses)
        axes = len(laws) + sum(len(block.free) for block in self.blocks)
        return any(law.has_atoms for law in laws) or (is_costly and bool(laws) and axes > _MOST_CHEAP_AXES)

    def _given(self, shape: tuple[int, int], rng: np.random.Generator) -> Given:
        given = Given(dict(self.constants))
        for block, elements in zip(self.blocks, self.elements, strict=True):
            part = block.given(block.outer.sample(shape[1], rng) if block.outer else {}, elements)
            given |= part | Given({name: law.rvs(shape, rng) for name, law in part.laws.items()})
        return given

    @quiet
    def values(self, node: Node, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
        given = self._given(shape, rng)
        return draw(substitute(node, given.definitions), given.bindings, shape, rng).ravel()

    @quiet
    def log_prob(self, event: AnyEvent) -> Weight:
        given = self._given(shape := (self.repeats, _OUTER_DRAWS), np.random.default_rng(0))
        inside = np.broadcast_to(margin_of(event, given.definitions, given.bindings) > 0, shape)
        return Weight(*_log_share(inside.ravel(), _WORST_ERROR), "simulation")


def _error(inside: Flags) -> float:
    return max(share_error(np.full(inside.size, 1 / inside.size), inside), 1 / _OUTER_DRAWS)


def _log_share(inside: Flags, worst: float) -> tuple[float, float]:
    if not (error := _error(inside)) <= worst or inside.sum() < worst**-2:
        raise _too_far()
    return float(np.log(inside.mean())), error


def _too_far() -> Error:
    return Error(
        "An expression of non-conjugate group effects is known from simulation, and too few draws fall there. "
        "Ask about its bulk or about one effect at a time, or give the effects a conjugate prior."
    )


class DrawnLaw(Law):
    """Shares of the draws. `error` is the worst standard error of a share that is given; rarer ones are refused."""

    @quiet
    def __init__(self, draws: Draws, node: Node) -> None:
        self.draws, self.node = draws, node
        self.x = draws.values(node, (draws.repeats, _OUTER_DRAWS), np.random.default_rng(0))
        if np.isnan(self.x).any():
            raise Error("This expression has no value on part of the support, so it has no law.")
        self.sorted, (levels, counts) = np.sort(self.x), np.unique(self.x, return_counts=True)
        # A value may recur among the repeats of one outer draw without being a point mass.
        is_atom = counts > 2 * draws.repeats
        self.has_atoms, self.is_discrete = bool(is_atom.any()), counts[is_atom].sum() > 0.99 * self.x.size
        self._atoms: Floats = levels[is_atom | self.is_discrete]
        self.stretch = Stretch.around(range_of(self.x), self.x)

    @property
    def method(self) -> Method:
        return "simulation"

    @cached_property
    def error(self) -> float:
        ends = np.quantile(self.sorted, [0.01, 0.99], method="nearest")
        windows = ((self.x >= low) & (self.x <= high) for low, high in zip(*self._window(ends), strict=True))
        return min(max(0.03, *(1.5 * _error(inside) for inside in windows)), _WORST_ERROR)

    @quiet
    def _window(self, x: Numbers) -> tuple[Floats, Floats]:
        """The range over which draws are counted for the density at x."""
        stretch, t = self.stretch, self.stretch.t(np.asarray(x))
        return stretch.axis.value(stretch.free(t - WINDOW)), stretch.axis.value(stretch.free(t + WINDOW))

    @property
    def atoms(self) -> Floats:
        return self._atoms

    def weight(self, region: Region) -> Weight:
        """The probability of a region with its own error. It is given even if the complement is too rare."""
        if (region & Region.interval(*self.support(), closed=(self.has_atoms,) * 2)).is_empty or (
            region.single_point is not None and not self.has_atoms
        ):
            return Weight(-np.inf, 0.0, self.method)
        return Weight(*_log_share(region.contains(self.x), _WORST_ERROR), self.method)

    @property
    def _rough_below(self) -> float:
        return LIGHTEST_COUNTED

    def _bounds(self) -> Pair:
        return np.float64(self.stretch.axis.low), np.float64(self.stretch.axis.high)

    def _log_share(self, low: Any, high: Any, points: Floats | None = None) -> Numbers:
        """Of the draws above `low` and up to `high`, among some of them in order."""
        points, (least, most) = self.sorted if points is None else points, self._bounds()
        low, high = np.broadcast_arrays(low, high)
        counts = np.searchsorted(points, high, "right") - np.searchsorted(points, low, "right")
        is_possible = (low < high) & (low < most) & ((high > least) | (counts > 0))
        if low.size <= FEW:
            for a, b in zip(low[is_possible], high[is_possible], strict=True):
                _log_share((self.x > a) & (self.x <= b), self.error)
        return as_floats(np.log(np.maximum(counts, 0) / self.x.size))

    def _log_tails(self, x: Numbers) -> Pair:
        is_lower: Any = x < self.sorted[self.x.size // 2]
        tail = self._log_share(np.where(is_lower, -np.inf, x), np.where(is_lower, x, np.inf))
        return both_tails(tail, is_lower)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        low = np.nextafter(low, -np.inf) if closed[0] else low
        return self._log_share(low, high if closed[1] else np.nextafter(high, -np.inf))

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._log_share(np.where(np.isin(x, self._atoms), np.nextafter(x, -np.inf), x), x)

    def _logpdf(self, x: Numbers) -> Numbers:
        if self.is_discrete:
            return self._nothing(x)
        low, high = self._window(x)
        logs = self._log_share(low, high, self.sorted[~np.isin(self.sorted, self._atoms)]) - np.log(
            high - low
        )
        return np.where(low < high, logs, -np.inf)[()]

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        if np.size(lower) <= FEW and np.any(np.minimum(lower, upper) < np.log(_LIGHTEST_QUANTILE)):
            raise _too_far()
        return as_floats(np.quantile(self.sorted, np.exp(lower), method="inverted_cdf"))

    def _cheap_log_odds(self) -> tuple[float, float]:
        return -7.0, 7.0

    def _expect(self, f: Any) -> Numbers:
        terms = f(self.x) / self.x.size
        if not np.abs(terms).max() <= qmc.WORST_STANDARD_ERROR * np.abs(terms).sum():
            raise Error("This mean rests on a few far draws and may be infinite. Use a median or a quantile.")
        return as_floats(terms.sum())

    def _moment(self, order: float) -> Numbers:
        return self._expect(lambda x: x**order)

    def _log_expect(self, log_f: Any) -> Numbers:
        top = np.max(log_f(self.x))
        return as_floats(top + np.log(self._expect(lambda x: np.exp(log_f(x) - top))))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.draws.values(self.node, (1, int(np.prod(size))), rng).reshape(size)[()]
