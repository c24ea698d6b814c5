"""Posteriors that are not products of one-parameter closed forms."""

from exactbayes.models.general.posterior import GeneralPosterior, solve

__all__ = ["GeneralPosterior", "solve"]
