"""Observations not yet made: the laws of their statistics, ancillarity and simulation."""
