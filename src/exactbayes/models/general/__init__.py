"""Posteriors that are not products of one-parameter closed forms."""

from exactbayes.models.general.batched import solve_together
from exactbayes.models.general.posterior import GeneralPosterior, solve

__all__ = ["GeneralPosterior", "solve", "solve_together"]
