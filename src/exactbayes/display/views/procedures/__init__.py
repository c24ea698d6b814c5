"""The looks of the standard tests. Importing the modules registers their views."""

from exactbayes.display.views.procedures import arms, tests

__all__ = ["arms", "tests"]
