"""Searches over true values, thresholds and sample sizes."""
