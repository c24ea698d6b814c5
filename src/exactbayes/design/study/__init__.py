"""A plan at given sample sizes, with its margins and the laws of its statistics."""
