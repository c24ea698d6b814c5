"""The t statistics and sizes that `meta_ttest` takes, brought down to a likelihood."""

from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import as_numbers
from exactbayes.procedures.inputs.checks import (
    BY_POSITION,
    BatchIndex,
    require_axis,
    require_broadcast,
    whole,
)
from exactbayes.procedures.inputs.history import even_looks
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.result import Context
from exactbayes.procedures.student.likelihoods import MetaLikelihood, TLikelihood
from exactbayes.results import DataUsed

_MOST_REPLAYED = 1000


def observe_studies(t: Any, n1: Any, n2: Any, data: Any, by: By, axis: int) -> tuple[MetaLikelihood, Context]:
    """The arguments are those of `meta_ttest`."""
    values, rows = (given := resolve(data, by)).summaries({"t": t, "n1": n1, "n2": 0 if n2 is None else n2})
    columns = _study_columns({name: as_numbers(value, name) for name, value in values.items()})
    require_axis(axis, columns[0].shape, "the studies")
    columns = [np.moveaxis(column, axis, -1) for column in columns]
    if by:
        rows, columns = _gathered(rows, columns, [0.0, 1.0, 0.0, 0.0, 0.0])
    studies, sizes, missing = TLikelihood(*columns[:3]), whole(columns[3]), columns[4]
    counts = (sizes > 0).sum(axis=-1)
    rows.require(counts > 0, "Too few rows: no study has both its t and its size.")
    can_replay = sizes.ndim == 1 and sizes.size <= _MOST_REPLAYED
    replay = partial(_replay_studies, studies[sizes > 0], sizes[sizes > 0]) if can_replay else None
    used = (DataUsed("studies", whole(counts), whole(missing.sum(axis=-1)), source=given.source),)
    meaning = "the standardised effect that the studies share, with the sign of t"
    return MetaLikelihood(studies), Context(meaning, used, rows.labels, replay)


def _study_columns(given: dict[str, Floats]) -> list[Any]:
    """Each study's t, df, effective size and size, and 1 if it is missing. A missing study has no size."""
    require_broadcast(**given)
    columns: Any = np.broadcast_arrays(*map(np.atleast_1d, given.values()))
    t, n1, n2 = columns
    missing = np.isnan(t) | np.isnan(n1)
    BY_POSITION.require(missing | ~np.isnan(n2), "n2 is missing. Write 0 for a study with one sample.")
    t = BY_POSITION.number(np.where(missing, 0, t), "t")
    n1, n2 = (
        BY_POSITION.count(np.where(missing, 2, n1), "n1", 1),
        BY_POSITION.count(np.where(missing, 0, n2), "n2"),
    )
    df = n1 + n2 - 1 - (n2 > 0)
    BY_POSITION.require(df > 0, "Too few rows: a study needs 2 values in one sample, or 3 in two.")
    size = np.where(n2 > 0, n1 * n2 / (n1 + n2), n1)
    return [t, df, size * ~missing, (n1 + n2) * ~missing, missing * 1.0]


def _replay_studies(studies: TLikelihood, sizes: Any) -> tuple[Floats, Likelihood]:
    looks = even_looks(sizes.size)
    so_far = np.arange(sizes.size) <= looks[:, None]
    return np.cumsum(sizes)[looks], MetaLikelihood(
        TLikelihood(studies.t * so_far, studies.df, studies.size * so_far)
    )


def _gathered(
    rows: BatchIndex, columns: list[Floats], padding: list[float]
) -> tuple[BatchIndex, list[Floats]]:
    """Columns as matrices with a line for each combination of the keys, padded to one length."""
    rows, cells = rows.distinct()
    order = np.argsort(cells, kind="stable")
    sizes = np.bincount(cells)
    places = np.arange(cells.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    matrices = [np.full((sizes.size, sizes.max()), filler) for filler in padding]
    for matrix, column in zip(matrices, columns, strict=True):
        matrix[cells[order], places] = column[order]
    return rows, matrices
