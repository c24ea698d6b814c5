"""Special functions, log tails and roots. Knows no statistics."""
