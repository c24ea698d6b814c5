"""The test of a correlation."""
