"""Power, size, sample size and sequential designs, for any `Experiment`."""

from exactbayes.design.answers.boundaries import Boundaries, Boundary
from exactbayes.design.answers.findings import (
    BestDesign,
    Calibration,
    MisleadingEvidence,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)
from exactbayes.design.answers.power import Characteristic, Power
from exactbayes.design.answers.scenarios import PowerCurves, Scenarios
from exactbayes.design.design import Design
from exactbayes.design.question import How

__all__ = [
    "BestDesign",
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
    "Scenarios",
    "Size",
    "SmallestEffect",
]
