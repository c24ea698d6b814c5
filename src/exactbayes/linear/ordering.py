"""Ordered hypotheses on a factor's means, such as `low < medium < high`.

The Bayes factor against the unconstrained model is the order's posterior probability over its prior one
(Klugkist and Hoijtink). The levels are exchangeable under the prior, so the latter is a count.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.inference import Tabular
from exactbayes.linear.integration import WORK, integrate_over_g
from exactbayes.linear.likelihood import MarginalLikelihood
from exactbayes.notation.limits import MAX_LENGTH
from exactbayes.results import DataUsed, Method

MAX_ORDERED = 12
# The tilt changes only the variance of an estimate, so it need be right only to this many standard deviations.
_ROUGHLY = 0.01
_TOKENS = re.compile(
    r"""\s*(?:`([^`]*)`|'([^']*)'|"([^"]*)"|([<>]=?|[=,()&]|and\b)|(.+?)(?=\s*(?:[<>=,()&]|$)|\s+and\b))""",
    re.S,
)


@dataclass(repr=False, eq=False)
class OrderTest(Tabular):
    """The evidence for an order of the means.

    Attributes:
        model: The model within which the means are ordered.
        prior_probability: The order's probability in that model; `probability` is the same after the data.
        log_bf: For the order, against that model with no constraint. `bf` is at most 1/`prior_probability`.
        log_bf10: For the order, against that model with all the factor's means equal. `bf10` is there too.
    """

    hypothesis: str
    factor: str
    model: str
    prior_probability: float
    log_probability: float
    log_bf10: float
    error: float = field()
    data: Sequence[DataUsed] = ()
    method: Method = "quasi-Monte Carlo"

    @property
    def probability(self) -> float:
        return math.exp(self.log_probability)

    @property
    def log_bf(self) -> float:
        return self.log_probability - math.log(self.prior_probability)

    @property
    def bf(self) -> float:
        return math.exp(self.log_bf)

    @property
    def bf10(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf10))

    def table(self) -> dict[str, Any]:
        return {name: [value] for name, value in self._fields().items()}

    def _fields(self) -> dict[str, Any]:
        names = (
            "hypothesis factor model prior_probability probability log_probability bf log_bf bf10 log_bf10"
        )
        return {name: getattr(self, name) for name in names.split()}


class PartialOrder(NamedTuple):
    """Levels, listed so that each comes after those it must exceed, and pairs (lower, higher) of places in it."""

    levels: list[int]
    pairs: list[tuple[int, int]]

    @property
    def prior_probability(self) -> float:
        """The share of all rankings that agree, counted over the sets of levels that can come first."""
        count = len(self.levels)
        needs = [sum(1 << lower for lower, higher in self.pairs if higher == place) for place in range(count)]
        ways = [1] + [0] * (2**count - 1)
        for taken, place in product(range(2**count), range(count)):
            if not taken >> place & 1 and taken & needs[place] == needs[place]:
                ways[taken | 1 << place] += ways[taken]
        return ways[-1] / math.factorial(count)


def read_pairs(text: str) -> list[tuple[str, str]]:
    """The (lower, higher) labels of chains such as `a < (b, c) < d and e > a`."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise Error(f"An order is text such as 'a < b < c', of {MAX_LENGTH:,} characters at most.")
    tokens = [(found[4] or "", found[found.lastindex or 0]) for found in _TOKENS.finditer(text.strip())]
    shape = "".join({"": "x", "and": "&"}.get(sign, sign.rstrip("=") or "=") for sign, _ in tokens)
    group = r"(x|\(x(,x)*\))"
    if not re.fullmatch(rf"{group}([<>]{group})+(&{group}([<>]{group})+)*", shape):
        advice = (
            "To hold two levels equal, give them one label."
            if "=" in shape
            else "Quote a level that has signs in it."
        )
        raise Error(f"Write an order as a < b < c, or as a < (b, c) and c > d, not as {text}. {advice}")
    groups: list[list[str]] = [[]]
    links = []
    for kind, (_, label) in zip(shape, tokens, strict=True):
        if kind == "x":
            groups[-1].append(label)
        elif kind in "<>&":
            groups.append([])
            links.append(kind)
    sides = [
        (a, b) if link == "<" else (b, a)
        for a, link, b in zip(groups, links, groups[1:], strict=False)
        if link != "&"
    ]
    return [pair for lower, higher in sides for pair in product(dict.fromkeys(lower), dict.fromkeys(higher))]


def order_of(pairs: Sequence[tuple[str, str]], levels: Sequence[str], factor: str) -> PartialOrder:
    code = {
        label: find_label(label, levels, factor)
        for label in dict.fromkeys(each for pair in pairs for each in pair)
    }
    if len(set(code.values())) > MAX_ORDERED:
        raise Error(f"An order may name {MAX_ORDERED} levels; this goes past the limit.")
    coded = sorted({(code[lower], code[higher]) for lower, higher in pairs})
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for lower, higher in coded:
        sorter.add(higher, lower)
    try:
        ranked = list(sorter.static_order())
    except CycleError as cycle:
        raise Error(
            f"No means can have this order, as it needs {' < '.join(levels[i] for i in cycle.args[1])}."
        ) from None
    return PartialOrder(ranked, [(ranked.index(lower), ranked.index(higher)) for lower, higher in coded])


def ordered_evidence(likelihood: MarginalLikelihood, means: Floats, order: PartialOrder) -> Rule:
    """A model's evidence times the posterior probability that these means are in order."""
    chance = _Chance(likelihood, means, order)
    # The chance costs a few times what the likelihood does, and more for each constraint.
    slowing = 4 + 2 * len(order.pairs) * len(means) / likelihood.cost
    return integrate_over_g(likelihood, WORK / slowing, chance, normals=len(means), sampled=True)


class _Chance:
    """The log of an unbiased estimate of the order's probability, given g.

    After the log g's, a point has a standard normal for σ and one for each mean but the first. The means are
    drawn one after another above those that they must exceed (Genz), and are tilted towards the likeliest
    means that are in order (Botev), so the estimate keeps its relative accuracy however unlikely the order is.
    """

    def __init__(self, likelihood: MarginalLikelihood, means: Floats, order: PartialOrder) -> None:
        self._likelihood, self._gaps = likelihood, means[1:] - means[0]
        lower, self._higher = np.array(order.pairs).T - 1
        steps = np.vstack([np.eye(len(self._gaps)), np.zeros(len(self._gaps))])
        self._constraints = steps[self._higher] - steps[lower]

    def __call__(self, points: Floats) -> Floats:
        log_g, normals = np.hsplit(points, [len(self._likelihood.scales)])
        parts = self._likelihood.conditionals(log_g, self._gaps)
        triangles = [
            part._replace(root=np.asarray(np.linalg.qr(part.root.mT, mode="r")).mT) for _, part in parts
        ]
        loc, root, variance = map(np.concatenate, zip(*triangles, strict=True))
        root *= np.sign(np.diagonal(root, axis1=1, axis2=2))[:, None]
        slopes, margins = self._constraints @ root, loc @ self._constraints.T
        pushes = _pushes(slopes, margins)
        distance = np.square(pushes.sum(axis=1)).sum(axis=1)
        half = (self._likelihood.n - 1) / 2
        squares = 2 * half * variance
        precision = 2 * special.gammaincinv(half, special.ndtr(normals[:, 0])) / (squares + distance)
        logs = -half * np.log1p(distance / squares) + precision * distance / 2
        unit = np.sqrt(precision)[:, None]
        return np.asarray(
            logs + self._log_chance(slopes, margins * unit, pushes * unit[..., None], normals[:, 1:])
        )

    def _log_chance(self, slopes: Floats, margins: Floats, pushes: Floats, normals: Floats) -> Floats:
        logs = np.zeros(len(margins))
        for j, normal in enumerate(normals.T):
            own, tilt = self._higher == j, pushes[:, self._higher > j, j].sum(axis=1)
            floor = np.max(-margins[:, own] / slopes[:, own, j], axis=1, initial=-np.inf)
            log_above = special.log_ndtr(tilt - floor)
            z = tilt - special.ndtri_exp(log_above + special.log_ndtr(-normal))
            logs += log_above + tilt * (tilt / 2 - z)
            margins = margins + slopes[:, :, j] * z[:, None]
        return logs


def _pushes(slopes: Floats, margins: Floats) -> Floats:
    """Each constraint's part in the shortest z with `margins + slopes @ z >= 0`, by Hildreth's sweeps."""
    slopes_t, margins_t = np.moveaxis(slopes, 0, -1).copy(), margins.T.copy()
    lengths, multipliers = np.square(slopes_t).sum(axis=1), np.zeros_like(margins_t)
    z = np.zeros(slopes_t.shape[1:])
    for _ in range(20 * len(z) ** 2):
        before = z.copy()
        for slope, margin, length, multiplier in zip(slopes_t, margins_t, lengths, multipliers, strict=True):
            change = np.maximum(-(margin + (slope * z).sum(axis=0)) / length, -multiplier)
            multiplier += change
            z += change * slope
        if np.abs(z - before).max() < _ROUGHLY / len(z) ** 2:
            break
    pushes: Floats = multipliers.T[..., None] * slopes
    return pushes
