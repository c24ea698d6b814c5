"""A model's data before they are seen, for study design."""

from functools import lru_cache
from typing import TYPE_CHECKING

from exactbayes.errors import Error
from exactbayes.inference import Sampling
from exactbayes.models.sampling.line import LineSampling
from exactbayes.models.sampling.rows import RowSampling
from exactbayes.models.sampling.summed import SummedSampling

if TYPE_CHECKING:
    from exactbayes.models.model import Model


@lru_cache(maxsize=32)
def sampling_of(model: "Model") -> Sampling:
    """By sufficient statistics where the model has them, and otherwise row by row."""
    graph = model.graph
    if not graph.parameters:
        raise Error("This model has no parameter, so there is nothing for a study to find out.")
    if unknown := [name for name in (*graph.covariates, *graph.indexes) if name not in (*graph.columns, "i")]:
        raise Error(
            f"A design needs the values of {unknown[0]} in advance. Give them to the model, as in "
            f"eb.Model(text, {unknown[0]}=[0, 1, 2]): the observations then take those values in turn."
        )
    graph.require_measured()
    summed = all(each.likelihood().is_summarised and not each.groupings for each in graph.observed.values())
    sampling = LineSampling.of(SummedSampling.of(model)) if summed else RowSampling(model)
    for values in graph.columns.values() if sampling.depends_on_size else ():
        # Until a covariate has varied, it has no spread to divide by.
        sampling.smallest_size = max(sampling.smallest_size, 1 + int((values != values[0]).argmax()))
    return sampling
