"""Models as users write them: the compiler, their posteriors and their predictives. The only user of SymPy."""

from exactbayes.models.binding import ImpossibleData, between, censored, discounted
from exactbayes.models.model import Model

__all__ = ["ImpossibleData", "Model", "between", "censored", "discounted"]
