"""Integrals over several variables."""
