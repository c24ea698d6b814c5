"""Data bound to a model: raw values, columns of a table or summaries, as batches of rows and their sums."""

from exactbayes.models.binding.batch import Batch
from exactbayes.models.binding.bind import bind, complete_rows, inputs_of, rebind
from exactbayes.models.binding.censoring import ImpossibleData, between, censored, discounted
from exactbayes.models.binding.data import Data
from exactbayes.models.binding.summaries import edge_sides, statistics_of
from exactbayes.models.binding.sums import Sums

__all__ = [
    "Batch",
    "Data",
    "ImpossibleData",
    "Sums",
    "between",
    "bind",
    "censored",
    "complete_rows",
    "discounted",
    "edge_sides",
    "inputs_of",
    "rebind",
    "statistics_of",
]
