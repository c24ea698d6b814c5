"""Bayes factors for every submodel of a regression or an analysis of variance."""
