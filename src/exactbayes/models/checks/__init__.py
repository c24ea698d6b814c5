"""The rows of a written model, for the checks of `inference`."""
