"""The trapezoid rule on a lattice that many rows share, for integrands whose limits and step are known.

The default Bayes factors are integrals over x = log w of w^k times a falling function of w that is analytic
for Re w > 0. On those the rule errs no more than it does on the gamma function, by 2|Γ(k + 2πi/h)|/Γ(k) at
step h. So nothing is searched for or refined, and what depends on w alone is computed once for all rows.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from exactbayes.arrays import Floats

DEPTH = 31.0
"""Whatever is left out is smaller than the integral by exp(-DEPTH)."""

RULE_ERROR = 1e-12
_ROWS = 512
_MOST_TERMS = 1 << 20


def step_for(power: float) -> float:
    return 2 * math.pi / (14 + math.sqrt(2 * DEPTH * power))


def reach_below(power: Any) -> Any:
    """How far below its peak w^k exp(-w) is a geometric series in x, or nothing at all."""
    return DEPTH / (power + 1) + np.minimum(1.0, (2 * DEPTH / power) ** 0.5)


def gamma_ceiling(power: Any) -> Any:
    """The w past which w^k exp(-w) adds nothing."""
    return power + DEPTH + (2 * DEPTH * power) ** 0.5


def log_lattice_sums(
    log_terms: Callable[[Floats, float, slice], Floats], low: Floats, high: Floats, power: Floats
) -> Floats:
    """The log integral of each row. `log_terms(x, step, rows)` has a line for each x and a column a row."""
    sums = np.empty(len(low))
    waiting = [slice(start, min(start + _ROWS, len(low))) for start in range(0, len(low), _ROWS)]
    while waiting:
        rows = waiting.pop()
        step = step_for(power[rows].max())
        first, last = math.floor(low[rows].min() / step), math.ceil(high[rows].max() / step)
        if (last - first) * (rows.stop - rows.start - 1) > _MOST_TERMS:
            middle = (rows.start + rows.stop) // 2
            waiting += [slice(rows.start, middle), slice(middle, rows.stop)]
            continue
        terms = log_terms(step * np.arange(first, last + 1.0)[:, None], step, rows)
        top = terms.max(axis=0)
        terms -= top
        sums[rows] = top + np.log(step * np.exp(terms, out=terms).sum(axis=0))
    return sums


def log_geometric_tail(decay: Any) -> Any:
    """The log weight that makes an end term stand for all beyond it, each exp(-decay) times the last."""
    return -np.log(-np.expm1(-decay))
