"""Regression by formula. It writes a model in the notation and labels the answers."""

from exactbayes.formulas.model import FormulaModel, from_formula, glm
from exactbayes.formulas.posterior import Coefficients, FormulaPosterior, Submodels

__all__ = ["Coefficients", "FormulaModel", "FormulaPosterior", "Submodels", "from_formula", "glm"]
