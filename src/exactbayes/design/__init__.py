"""Power, size, sample size and sequential designs, for any `Experiment`."""

from exactbayes.design.boundaries import Boundaries, Boundary
from exactbayes.design.design import Design, How
from exactbayes.design.findings import (
    Calibration,
    MisleadingEvidence,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)
from exactbayes.design.power import Characteristic, Power, PowerCurves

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
