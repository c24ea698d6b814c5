"""What a rule in several dimensions leaves behind: an integral, its error and weighted points."""

from typing import NamedTuple

from exactbayes.arrays import Floats


class Cloud(NamedTuple):
    """The log of an integral, the error of that log, and points with log weights that sum to one."""

    log_value: float
    error: float
    points: Floats
    log_weights: Floats
