"""Balanced designs, in which the sums of squares are independent and every integral has one dimension.

A sum of squares S on df degrees of freedom, whose expected mean square is v σ², has the likelihood
v^(-df/2) exp(-S/(2vσ²)). Each term that is present adds c·g to v, where c is its number of rows to an effect.
A random term adds its share to the fixed terms that it contains as well, so the integrals nest: σ outermost,
then each random term's g, then each fixed term's. Those inside are shared by all the models.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from exactbayes.arrays import Flags, Floats, Real
from exactbayes.linear.formula import Terms, Variate
from exactbayes.linear.layout import CellLayout
from exactbayes.numerics.logs import log_sum_exp
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures import lattice

# Keeps the range of σ finite for a perfect fit, which its rounding then refuses.
_LEAST_RESIDUAL = 1e-30
_REFINEMENT = 4
_AT_ONCE = 16


def log_g_prior(log_g: Floats, scale: Real) -> Floats:
    """The density of log g, where g is inverse gamma with shape 1/2 and scale `scale`²/2."""
    density: Floats = np.log(scale / math.sqrt(2 * math.pi)) - log_g / 2 - scale**2 / 2 * np.exp(-log_g)
    return density


@dataclass
class Stratum:
    """A term's own sum of squares, and the terms whose variance includes its variance."""

    squares: float
    df: int
    rows_each: float = 0.0
    scale: str = ""
    column: int = 0
    inner: list["Stratum"] = field(default_factory=list)

    def log_absent(self, precision: Floats, v: Real) -> Floats:
        """The log likelihood of its own sum of squares. `precision` is the total sum of squares over 2σ²."""
        logs: Floats = -self.df / 2 * np.log(v) - precision * self.squares / v
        return logs

    def log_likelihood(self, precision: Floats, v: Real, has: Flags, scales: Mapping[str, float]) -> Floats:
        """The same with the inner strata, and with a leading axis for the models in `has`."""
        total = np.repeat(self.log_absent(precision, v)[None], len(has), axis=0)
        for stratum in self.inner:
            present = has[:, stratum.column]
            if not present.all():
                total[~present] += stratum.log_absent(precision, v)
            if present.any():
                total[present] += stratum.log_present(precision, v, has[present], scales)
        return total

    def log_present(self, precision: Floats, v: Real, has: Flags, scales: Mapping[str, float]) -> Floats:
        """The log likelihood averaged over this term's g."""
        codes = has[:, [stratum.column for stratum in self.inner]] @ (1 << np.arange(len(self.inner)))
        _, distinct, which = np.unique(codes, return_index=True, return_inverse=True)
        chunks = np.split(precision, range(_AT_ONCE, len(precision), _AT_ONCE)) if self.inner else [precision]
        logs = np.concatenate([self._over_g(chunk, v, has[distinct], scales) for chunk in chunks], axis=1)
        return logs[which]

    def _over_g(self, precision: Floats, v: Real, has: Flags, scales: Mapping[str, float]) -> Floats:
        scale, family = scales[self.scale], [self, *self.inner]
        power = (sum(stratum.df for stratum in family) + 1) / 2
        reach = (precision.max() * sum(stratum.squares for stratum in family) + np.max(v)) / self.rows_each

        def log_f(log_g: Floats) -> Floats:
            raised = np.expand_dims(v, -1) + self.rows_each * np.exp(log_g)
            return self.log_likelihood(precision[..., None], raised, has, scales) + log_g_prior(log_g, scale)

        low = math.log(scale**2 / 2 / lattice.gamma_ceiling(power))
        high = math.log(scale**2 + reach) + 1 + 2 * lattice.DEPTH / (self.df + 1)
        return np.asarray(log_sum_exp(_weighted_nodes(log_f, low, high, power)[1], axis=-1))


@dataclass
class Strata:
    """A balanced design's table of sums of squares, with the residual at its root."""

    n: int
    residual: Stratum

    def evidences(self, has: Flags, scales: Mapping[str, float]) -> tuple[Floats, Floats]:
        """Each model's log Bayes factor against the intercept alone, and its error."""
        half = (self.n - 1) / 2

        def log_f(u: Floats) -> Floats:
            return half * u + self.residual.log_likelihood(half * np.exp(u), 1.0, has, scales)

        low = -lattice.DEPTH / half - math.sqrt(2 * lattice.DEPTH / half)
        high = math.log(lattice.gamma_ceiling(half) / half / max(self.residual.squares, _LEAST_RESIDUAL))
        u, logs = _weighted_nodes(log_f, low, high, half)
        total = log_sum_exp(logs, axis=1)
        # The smaller σ is beside the response's spread, the more the rounding of the cell means tells.
        rounding = 8 * EPSILON * self.n * (math.log(self.n) + np.exp(logs - total[:, None]) @ np.exp(u / 2))
        errors = rounding + 10 * lattice.RULE_ERROR * has.sum(axis=1)
        empty = ~has.any(axis=1)
        return np.where(empty, 0.0, total + half * math.log(half) - math.lgamma(half)), np.where(
            empty, 0.0, errors
        )


def _weighted_nodes(
    log_f: Callable[[Floats], Floats], low: float, high: float, power: float
) -> tuple[Floats, Floats]:
    """The trapezoid rule's nodes and log terms. A fine lattice is laid only where a coarser one finds mass."""
    step = lattice.step_for(power)
    stride = _REFINEMENT ** max(int(math.log(1 / step, _REFINEMENT)), 0)
    places = stride * np.arange(math.floor(low / step / stride), math.ceil(high / step / stride) + 1)
    while stride > 1:
        logs = log_f(step * places).reshape(-1, len(places))
        padded = np.pad(logs, ((0, 0), (1, 1)), constant_values=-np.inf)
        peaks = (logs >= padded[:, :-2]) & (logs >= padded[:, 2:])
        wanted = (peaks | (logs > logs.max(axis=1, keepdims=True) - lattice.DEPTH)).any(axis=0)
        stride //= _REFINEMENT
        places = np.unique(places[wanted, None] + stride * np.arange(-_REFINEMENT, _REFINEMENT + 1))
    return step * places, log_f(step * places) + math.log(step)


def strata_of(layout: CellLayout, terms: Terms) -> Strata | None:
    """The strata, if the design is balanced, has no covariates, and has one random factor at most."""
    if len(layout.measures) > 1 or len(layout.random) > 1 or np.ptp(layout.cells.n):
        return None
    within = set(layout.within(layout.random[0])) if layout.random else set()
    means = _crossed_means(layout, within)
    slopes = [set(term.variables) - {*layout.random} for term in terms if layout.scale_of(term) != "scale"]
    if means is None or not all(slope <= within for slope in slopes):
        return None
    sources = dict(_sources(means, [*layout.fixed, *layout.random], 1 / means.size))
    del sources[frozenset()]
    strata = {
        frozenset(term.variables): Stratum(
            *(sources.pop(frozenset(term.variables)) if layout.scale_of(term) == "scale" else (0.0, 0)),
            rows_each=layout.n / math.prod(map(layout.levels, term.variables)),
            scale=layout.scale_of(term),
            column=column,
        )
        for column, term in enumerate(terms)
    }
    residual = Stratum(float(layout.scatter.sum()) / layout.n, 0)

    def home(factors: frozenset[Variate]) -> Stratum:
        return strata.get(factors & within | {*layout.random}, residual)

    for factors, (squares, df) in sources.items():
        home(factors).squares += squares
        home(factors).df += df
    for factors, stratum in strata.items():
        (home(factors) if stratum.scale == "scale" else residual).inner.append(stratum)
    return Strata(layout.n, residual)


def _crossed_means(layout: CellLayout, within: set[Variate]) -> Floats | None:
    """The cell means with an axis for each fixed factor, and a last one for the subjects of each group."""
    shape = [layout.levels(factor) for factor in layout.fixed]
    codes = [layout.factors[factor].codes for factor in layout.fixed]
    cells, subjects = len(layout.cells.n), layout.levels(layout.random[0]) if layout.random else 1
    if cells != (subjects * math.prod(map(layout.levels, within)) if layout.random else math.prod(shape)):
        return None
    if math.prod(shape) > cells:
        return None
    flat = np.ravel_multi_index(codes, shape)
    if np.ptp(np.bincount(flat, minlength=math.prod(shape))):
        return None
    order = np.lexsort([*(layout.factors[subject].codes for subject in layout.random), flat])
    return np.asarray(layout.deviations[order, 0]).reshape(shape + [-1] * len(layout.random))


def _sources(
    means: Floats, factors: Sequence[Variate], weight: float
) -> Iterator[tuple[frozenset[Variate], tuple[float, int]]]:
    """Split the means along each axis in turn into their average and what is left."""
    if not factors:
        yield frozenset(), (weight * float(np.square(means).sum()), 1)
        return
    axis = len(factors) - 1
    average, levels = means.mean(axis=axis, keepdims=True), means.shape[axis]
    yield from _sources(average, factors[:-1], weight * levels)
    for others, (squares, df) in _sources(means - average, factors[:-1], weight):
        yield others | {factors[-1]}, (squares, df * (levels - 1))
