"""Random expressions in a normal form, in which a shared draw stays one thing."""
