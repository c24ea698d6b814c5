"""Exact Bayesian inference, hypothesis testing and study design."""
