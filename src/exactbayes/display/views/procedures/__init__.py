"""The looks of the standard tests. Importing the modules registers their views."""

from exactbayes.display.views.procedures import arms, lifts, matrices, tests

__all__ = ["arms", "lifts", "matrices", "tests"]
