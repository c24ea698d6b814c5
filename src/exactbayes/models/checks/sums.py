"""A conjugate posterior without each row, as one batch of closed forms.

At any value θ, p(yᵢ | the others) = p(yᵢ | θ) π(θ | the others) / π(θ | all), whose terms are all small.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.errors import Error
from exactbayes.models.binding import Batch, Data
from exactbayes.models.binding.sums import Sums
from exactbayes.models.conjugate import closed_form
from exactbayes.models.posterior import ModelPosterior
from exactbayes.numerics.logs import Numbers, where
from exactbayes.numerics.roots import EPSILON

# A sum of squares less one row's part has lost too many digits if less than this share is left.
_LEAST_LEFT = 1e-4
_ROUNDINGS = 64


def log_ratios(
    posterior: ModelPosterior, data: Data, batch: Batch, rows: Indices
) -> tuple[Floats, Floats] | None:
    """Each row's log ratio of evidences and its error, which is infinite where it needs a fit of its own.

    No row may be the one that bounds a parameter."""
    laws, parameters = posterior.laws, posterior.graph.parameters
    if laws is None or batch.split is None or batch.n < 2:
        return None
    if any(parameters[name].is_vector or law.has_atoms for name, law in laws.items()):
        return None
    sums, left = _without_each(batch, rows)
    less = Batch(batch.variable, sums, censoring=batch.censoring)
    try:
        others = closed_form(
            posterior.model, replace(data, batches=(less, *(b for b in data.batches if b is not batch)))
        )
    except Error:
        return None
    if others is None:
        return None
    at = {name: law.median() for name, law in laws.items()}
    gained = [law.logpdf(at[name]) for name, law in laws.items()]
    lost = [*(law.logpdf(at[name]) for name, law in others.laws.items()), batch.row_logs(at)[rows]]
    size = reduce(np.add, map(np.abs, gained + lost))
    gain = where(left > _LEAST_LEFT, _ROUNDINGS / left, np.inf)
    return reduce(np.subtract, lost, reduce(np.add, gained)), gain * (others.error + EPSILON * size)


def _without_each(batch: Batch, rows: Indices) -> tuple[Sums, Numbers]:
    """The sums, and the least share that is left of a sum of squares."""
    whole, n = batch.sums, batch.n
    sums, left = replace(whole, n=n - 1, totals={}, scatter={}), np.float64(1.0)
    columns = {function: batch.column(function) for function in whole.totals}
    for function, column in columns.items():
        # Only the largest value can swamp a difference, so the others are added up without it.
        totals, largest = whole.totals[function] - column, np.abs(column).argmax()
        totals[largest] = column[:largest].sum() + column[largest + 1 :].sum()
        sums.totals[function] = totals[rows]
    for (a, b), scatter in whole.scatter.items():
        first, second = (columns[each][rows] - whole.totals[each] / n for each in (a, b))
        sums.scatter[a, b] = scatter - n / (n - 1) * first * second
        if a == b and scatter > 0:
            left = np.minimum(left, sums.scatter[a, b] / scatter)
            sums.scatter[a, b] = np.maximum(sums.scatter[a, b], _LEAST_LEFT * scatter)
    return sums, left
