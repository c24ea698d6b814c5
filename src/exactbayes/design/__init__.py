"""Power, size, sample size and sequential designs, for any `Experiment`."""

from exactbayes.design.answers.boundaries import Boundaries, Boundary
from exactbayes.design.answers.findings import (
    Calibration,
    MisleadingEvidence,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)
from exactbayes.design.answers.power import Characteristic, Power, PowerCurves
from exactbayes.design.design import Design, How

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
