"""Recognising the law of one parameter from the functions of it that stand in its log density."""

from exactbayes.models.kernels.families import Improper, Match
from exactbayes.models.kernels.features import Feature, by_feature, features_of
from exactbayes.models.kernels.kernel import Kernel, kernel_of
from exactbayes.models.kernels.recognise import conjugate_name, family_of, recognise

__all__ = [
    "Feature",
    "Improper",
    "Kernel",
    "Match",
    "by_feature",
    "conjugate_name",
    "family_of",
    "features_of",
    "kernel_of",
    "recognise",
]
