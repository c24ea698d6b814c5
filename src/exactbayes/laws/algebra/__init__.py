"""The algebra of laws: from an expression in draws to its law, or to literal draws of it."""

from exactbayes.laws.algebra.entry import as_law, closed_form, law, law_of, simulate
from exactbayes.laws.algebra.literal import draw
from exactbayes.laws.work import TooHard

__all__ = ["TooHard", "as_law", "closed_form", "draw", "law", "law_of", "simulate"]
