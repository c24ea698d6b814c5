"""The front end of the compiler: from a model's text to its variables and their symbolic densities."""

from exactbayes.models.graph.compiler import compile_model
from exactbayes.models.graph.graph import Graph
from exactbayes.models.graph.likelihood import Censoring, RowLikelihood
from exactbayes.models.graph.split import Product, Split, Square, split
from exactbayes.models.graph.variables import ROW_INDEX, Observed, Parameter, Variable

__all__ = [
    "ROW_INDEX",
    "Censoring",
    "Graph",
    "Observed",
    "Parameter",
    "Product",
    "RowLikelihood",
    "Split",
    "Square",
    "Variable",
    "compile_model",
    "split",
]
