"""The tests that use only the order of the values: rank sum, signed rank and Kendall's tau."""
