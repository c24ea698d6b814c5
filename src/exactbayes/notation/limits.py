"""Limits on the text, far above what a model needs, that keep every later stage quick."""

MAX_LENGTH = 20_000
MAX_DEPTH = 128
MAX_STATEMENTS = 300
MAX_DIGITS = 100
# Literals are exact fractions, whose size grows with the product of nested exponents.
MAX_EXPONENT = 10_000
MAX_NODES = 20_000
