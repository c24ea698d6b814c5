"""A conjugate posterior without each row, as one batch of closed forms.

At any value θ, p(yᵢ | the others) = p(yᵢ | θ) π(θ | the others) / π(θ | all), whose terms are all small.
"""

from dataclasses import replace

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.errors import Error
from exactbayes.models.binding import Batch, Data
from exactbayes.models.binding.sums import Sums
from exactbayes.models.conjugate import closed_form
from exactbayes.models.posterior import ModelPosterior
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
    parts = [-batch.row_logs(at)[rows]]
    for name, law in laws.items():
        parts += [law.logpdf(at[name]), -others.laws[name].logpdf(at[name])]
    errors = _ROUNDINGS * (others.error + EPSILON * sum(map(np.abs, parts))) / left
    return np.asarray(sum(parts)), np.where(left > _LEAST_LEFT, errors, np.inf)


def _without_each(batch: Batch, rows: Indices) -> tuple[Sums, Floats]:
    """The sums, and the least share that is left of a sum of squares."""
    whole, n = batch.sums, batch.n
    sums, left = whole.map(lambda value: np.full(len(rows), value)), np.ones(len(rows))
    sums.n -= 1
    deviations = {}
    for function, total in whole.totals.items():
        # The rows before and those after are added up, since an outlier would swamp a difference.
        column = np.concatenate([[0.0], batch.column(function), [0.0]])
        sums.totals[function] = np.cumsum(column)[rows] + np.cumsum(column[::-1])[n - 1 - rows]
        deviations[function] = column[rows + 1] - total / n
    for (a, b), scatter in whole.scatter.items():
        sums.scatter[a, b] = scatter - n / (n - 1) * deviations[a] * deviations[b]
        if a == b and scatter > 0:
            left = np.minimum(left, sums.scatter[a, b] / scatter)
            sums.scatter[a, b] = np.maximum(sums.scatter[a, b], _LEAST_LEFT * scatter)
    return sums, left
