"""A model's data before they are seen, for study design."""

from functools import lru_cache
from typing import TYPE_CHECKING

from exactbayes.errors import Error
from exactbayes.inference import Sampling
from exactbayes.inference.cohort import Roster
from exactbayes.models.sampling.line import LineSampling
from exactbayes.models.sampling.participants import RowSampling
from exactbayes.models.sampling.summed import SummedSampling

if TYPE_CHECKING:
    from exactbayes.models.model import Model


@lru_cache(maxsize=32)
def sampling_of(model: "Model", roster: Roster | None) -> Sampling:
    """By sufficient statistics where the model has them and there is no `roster`, and otherwise row by row."""
    graph = model.graph
    if not graph.parameters:
        raise Error("This model has no parameter, so there is nothing for a study to find out.")
    is_summed = all(
        each.likelihood().is_summarised and not each.groupings for each in graph.observed.values()
    )
    if is_summed and roster is None and graph.columns.keys() >= set(graph.covariates):
        graph.require_measured()
        sampling = LineSampling.of(SummedSampling.of(model))
    else:
        sampling = RowSampling(model, roster or Roster())
    for values in graph.columns.values() if sampling.depends_on_size else ():
        # Until a covariate has varied, it has no spread to divide by.
        sampling.smallest_size = max(sampling.smallest_size, 1 + int((values != values[0]).argmax()))
    return sampling
