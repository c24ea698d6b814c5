"""Follow-up t-tests between every two levels, with prior odds that allow for their number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import Tabular
from exactbayes.linear.formula import Variate
from exactbayes.linear.layout import CellLayout
from exactbayes.procedures.gprior import log_g_mixture
from exactbayes.results import DataUsed, Derivation, Method, Step

MAX_GROUPS = 100
# The rounding of a standardised mean. A spread within a hundred times that is no spread.
_ROUNDING = 1e-15
_COLUMNS = ("first", "second", "paired", "difference", "t", "df", "bf10", "log_bf10", "posterior_odds", "p0")


@dataclass(repr=False, eq=False)
class PairwiseTests(Tabular):
    """A default t-test for each pair of levels. `tests["a", "b"]` gives one pair's row.

    Attributes:
        first: With `second`, the pairs. `difference` and `t` are of the first less the second.
        paired: Whether the two levels have subjects in common, so that the test is on their differences.
        log_bf10: Each test's own log Bayes factor, which the correction leaves alone.
        prior_p0: The prior probability that two levels are equal, 0.5^(2/m) among m levels (Westfall, Johnson
            and Utts). It keeps at one half the chance that all are equal. `p0` and `posterior_odds` use it.
    """

    term: str
    scale: float
    prior_p0: float
    first: list[str]
    second: list[str]
    paired: list[bool]
    difference: Floats
    t: Floats
    df: Floats
    log_bf10: Floats
    error: float = field()
    data: Sequence[DataUsed] = ()
    method: Method = "quadrature"

    @property
    def prior_odds(self) -> float:
        """Of a difference."""
        return (1 - self.prior_p0) / self.prior_p0

    @property
    def bf10(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.log_bf10)

    @property
    def posterior_odds(self) -> Floats:
        """Of a difference."""
        return self.prior_odds * self.bf10

    @property
    def p0(self) -> Floats:
        return 1 / (1 + self.posterior_odds)

    def __getitem__(self, pair: tuple[Any, Any]) -> dict[str, Any]:
        levels = list(dict.fromkeys(self.first + self.second))
        wanted = (
            {levels[find_label(level, levels, self.term)] for level in pair} if type(pair) is tuple else ()
        )
        for row, both in enumerate(zip(self.first, self.second, strict=True)):
            if set(both) == wanted:
                return {name: np.asarray(column)[row].item() for name, column in self.table().items()}
        raise Error(
            f"Pick a test by two different levels of {self.term}, as in [{levels[0]!r}, {levels[1]!r}]."
        )

    def table(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _COLUMNS}

    def explain(self) -> Derivation:
        test = f"A t-test on the rows of two levels of {self.term}, with a Cauchy(0, {self.scale:.4g}) effect size."
        odds = (
            f"Two levels are equal with prior probability {self.prior_p0:.4g}, so that all are with one half."
        )
        return Derivation((Step("Each pair", test), Step("Prior odds", odds)))

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("term", "scale", "prior_p0", "prior_odds", *_COLUMNS)}


def pairwise_tests(
    layout: CellLayout, factors: Sequence[Variate], scale: float, data: Sequence[DataUsed]
) -> PairwiseTests:
    term = ":".join(factor.label for factor in factors)
    group, examples = layout.groups(factors)
    if len(examples) > MAX_GROUPS:
        raise Error(f"{term} has {len(examples):,} levels; the limit for pairwise tests is {MAX_GROUPS}.")
    labels = [":".join(layout.factors[each].labels[cell] for each in factors) for cell in examples]
    pairs = list(combinations(range(len(labels)), 2))
    compare = _BySubject(layout, factors, group) if layout.random else _ByRow(layout, group)
    difference, size, df, squares, paired = np.array([compare(*pair) for pair in pairs], float).T
    for place in np.flatnonzero(
        (df < 1) | ~(squares > (100 * _ROUNDING) ** 2 * np.maximum(difference**2, 1))
    )[:1]:
        first, second = (labels[level] for level in pairs[place])
        lack = "too few observations" if df[place] < 1 else "no spread"
        raise Error(
            f"The levels {first} and {second} of {term} have {lack} for a t-test. Leave one of them out."
        )
    odds = size * difference**2 / squares
    log_bf, errors = log_g_mixture(odds, (df + 1) / 2, 1.0, size * scale**2 / 2)
    return PairwiseTests(
        term,
        scale,
        0.5 ** (2 / len(labels)),
        [labels[first] for first, _ in pairs],
        [labels[second] for _, second in pairs],
        paired.astype(bool).tolist(),
        difference * layout.unit[0],
        np.sign(difference) * np.sqrt(odds * df),
        df,
        log_bf,
        float(np.max(errors + _ROUNDING * df * np.sqrt(df / squares))),
        data,
    )


_Contrast = tuple[float, float, float, float, bool]
"""A difference, its effective sample size, degrees of freedom and sum of squares, and whether it is paired."""


def _unpaired(n: Sequence[float], means: Sequence[float], squares: float) -> _Contrast:
    return means[0] - means[1], math.prod(n) / sum(n), sum(n) - 2, squares, False


class _ByRow:
    def __init__(self, layout: CellLayout, group: Any) -> None:
        pooled = layout.cells.pool(group, group.max() + 1)
        self._n, self._means = pooled.n, pooled.mean_minus(layout.whole)[:, 0] / layout.unit[0]
        self._squares = pooled.squares[:, 0] / layout.unit[0] ** 2

    def __call__(self, *pair: int) -> _Contrast:
        both = list(pair)
        return _unpaired(self._n[both].tolist(), self._means[both].tolist(), self._squares[both].sum())


class _BySubject:
    """Each subject's mean at a level is one observation, in which the other repeated factors' cells count alike.

    A subject who lacks one of those cells has a mean that its effect distorts, and so is left out. Where most
    do, the cells are taken to be counterbalanced, and all stay.
    """

    def __init__(self, layout: CellLayout, factors: Sequence[Variate], group: Any) -> None:
        subject = layout.random[0]
        shape = (group.max() + 1, layout.levels(subject))
        place = np.ravel_multi_index((group, layout.factors[subject].codes), shape)
        cell, examples = layout.groups(list(dict.fromkeys([subject, *factors, *layout.within(subject)])))
        means = np.bincount(cell, layout.deviations[:, 0]) / np.bincount(cell)
        cells, totals = (
            np.bincount(place[examples], each, math.prod(shape)).reshape(shape) for each in (None, means)
        )
        complete = cells == cells.max(axis=1, keepdims=True)
        usual = 2 * complete.sum(axis=1) >= np.count_nonzero(cells, axis=1)
        self._seen, self._means = np.where(usual[:, None], complete, cells > 0), totals / np.maximum(cells, 1)

    def __call__(self, first: int, second: int) -> _Contrast:
        if (common := self._seen[first] & self._seen[second]).any():
            gaps = self._means[first, common] - self._means[second, common]
            return gaps.mean(), len(gaps), len(gaps) - 1, gaps.var() * len(gaps), True
        samples = [self._means[level, self._seen[level]] for level in (first, second)]
        squares = sum(sample.var() * len(sample) for sample in samples)
        return _unpaired(list(map(len, samples)), [sample.mean() for sample in samples], squares)
