"""Posteriors that are not products of one-parameter closed forms."""

from exactbayes.models.general.batched import closed_together
from exactbayes.models.general.data_sets import integrated_together
from exactbayes.models.general.posterior import GeneralPosterior, solve

__all__ = ["GeneralPosterior", "closed_together", "integrated_together", "solve"]
