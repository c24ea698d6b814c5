"""Integration: from an `Integrand` to a `Rule`, which every later question reads. Knows no statistics."""
