"""How designs and their characteristics look."""

from exactbayes.display.views.design import findings, power, regions

__all__ = ["findings", "power", "regions"]
