"""What laws must achieve, and the limits of floating point that they keep clear of."""

CLOSED_ERROR = 1e-12
"""The relative error of an ordinary closed form."""

ERROR = 5e-9
"""The relative error of a law by quadrature. Its integrals aim a hundred times lower, so that they may nest."""

SUM_ERROR = 1e-10
"""That of a law by enumeration, a series or a root: the rounding of up to a million terms."""

LOG_ERROR = 1e-10
"""A log probability may also be off by this share of its own size, which is the rounding of its terms."""

DEPTHS = (90.0, 780.0, 1e6)
"""Tails are followed down to `exp(-depth)`: as far as the bulk needs, then past underflow, then on demand."""

MARGIN = 21.0
"""What was left out must be this much smaller, in logs, than an answer. That puts it below `ERROR`."""

ATOM_DEPTH = 42.0
"""The atoms that a law shows hold all but `exp(-ATOM_DEPTH)`, or 1e-18, of the mass on atoms."""

HUGE, TINY = 1e300, 1e-300
"""Values are held within these sizes, which leaves room for a few more operations on them."""

LARGE, SMALL = 1e150, 1e-150
"""Weights and limits are held within these sizes, so that a product of two of them is a float."""

REMOTE = 1e30
"""The moments given a draw are probed up to this size and down to its reciprocal, where powers still are floats."""

SAME = 1e-14
"""Numbers this close, as a share of their size, differ only by the rounding of a few dozen operations."""

TOTAL = 1e-9
"""Probabilities that a user gives must add up to 1 within this."""
