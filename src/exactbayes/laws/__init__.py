"""Regions and probability laws: standard variables, their maps, truncations and mixtures."""

from exactbayes.laws.law import Law
from exactbayes.laws.region import Interval, Region

__all__ = ["Interval", "Law", "Region"]
