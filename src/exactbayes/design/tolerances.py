"""The small and large numbers that several parts of a design's computation share."""

BOUNDARY_ERROR = 1e-10
"""How closely a boundary is found, beside its bracket. It is also the least relative error that a chance states."""

NEGLIGIBLE = 1e-30
"""The tail probability beyond which recursions and sums stop."""

SMALLEST_CHANCE = NEGLIGIBLE / BOUNDARY_ERROR
"""Below this, a chance keeps an absolute error and not a relative one."""

LEAST_BY_LEVEL = 1e-3
"""The same with levels: floats cannot tell which of two is the larger where both are next to a wall."""

LEAST_COMPLEMENT = 1e-15
"""The least probability whose complement floats still tell from 1."""

SAME_VALUE = 1e-13
"""Computed values this close, as a share of their size, differ only by rounding."""

SAME_FUNCTION = 1e-7
"""Two functions that agree this well at every probe are taken as one. It allows for a numerical law's own error."""

SAME_SLOPE = 1e-8
"""Slopes that were read off two boundaries each, and agree this well, are one slope."""

NEAR_ZERO, VAST = 1e-300, 1e300
"""Stand-ins for zero and infinity that keep their sign, and leave room for arithmetic."""

IMPOSSIBLE = -1e290
"""The log of a chance of zero, which a count of zero can still multiply."""

MOST_STATES = 2**16
"""The most states that an enumerated trial has at a look."""

PLACES_AT_ONCE = 2**21
"""So many participants, of all trials together, are held in memory."""

FARTHEST_TRUTH = 1e100
"""True values are kept below this, and above its reciprocal at a wall, so that their squares are floats."""
