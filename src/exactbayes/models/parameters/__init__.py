"""What a model says of its parameters before any data: roles, conjugate families, ranges and prior masses."""
