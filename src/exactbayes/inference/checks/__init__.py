"""How well a model fits its own data: each row predicted from the others, and replicates of the whole."""
