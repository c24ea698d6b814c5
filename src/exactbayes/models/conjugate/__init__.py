"""Posteriors in closed form: products of kernels of one parameter each."""

from exactbayes.models.conjugate.posterior import ConjugatePosterior, closed_form

__all__ = ["ConjugatePosterior", "closed_form"]
