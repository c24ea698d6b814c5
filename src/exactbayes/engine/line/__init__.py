"""Integrals over one variable: many at once by `batched`, or one with care by `integral`."""
