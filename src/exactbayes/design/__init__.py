"""Power, size, sample size and sequential designs, for any `Experiment`."""

from exactbayes.design.boundaries import Boundaries, Boundary
from exactbayes.design.design import Design, How
from exactbayes.design.outcomes import (
    Calibration,
    Characteristic,
    MisleadingEvidence,
    Power,
    PowerCurves,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)

__all__ = [
    "Boundaries",
    "Boundary",
    "Calibration",
    "Characteristic",
    "Design",
    "How",
    "MisleadingEvidence",
    "PValue",
    "Power",
    "PowerCurves",
    "PredictivePower",
    "SampleSize",
    "Size",
    "SmallestEffect",
]
