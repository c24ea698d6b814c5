"""Special functions, log tails, quadrature and roots. Knows no statistics."""
