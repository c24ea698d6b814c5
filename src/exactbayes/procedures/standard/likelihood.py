"""A likelihood of one parameter, reduced to a few statistics. They may be arrays, which makes a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.inference import Weight
from exactbayes.laws import Law
from exactbayes.laws.batch import Batch
from exactbayes.notation import Node
from exactbayes.numerics.logs import as_floats, quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.procedures.standard.links import IDENTITY
from exactbayes.results import Step

ROUNDING = 16 * EPSILON
"""The relative error of a log that took a dozen operations."""

# What the tables and series behind a likelihood leave in its log.
_FORMULA_ERROR = 2e-12
_BLOCK = 1 << 16


class Likelihood(Batch, ABC):
    """Subclasses give the log likelihood and say roughly where it peaks. Closed forms are optional.

    Attributes:
        link: The axis in whose free coordinate it is given and integrated.
        unimodal: Whether it rises to one peak and then falls, however far out.
        is_ratio: Whether it is given relative to its value where the parameter is zero.
    """

    link = IDENTITY
    unimodal = True
    is_ratio = True

    @abstractmethod
    def log(self, x: Any) -> Floats:
        """The log likelihood at coordinates that broadcast against the batch, less a constant of the data."""

    @abstractmethod
    def peak(self) -> tuple[Real, Real]:
        """The rough centre and width of the likelihood, in its coordinate."""

    @abstractmethod
    def statistics(self) -> dict[str, Any]:
        """The numbers that a report of the test quotes."""

    @abstractmethod
    def steps(self) -> list[Step]:
        """How the model comes down to this likelihood, for `explain`."""

    @quiet
    def at(self, value: Any) -> Floats:
        """The log likelihood at a value of the parameter itself."""
        return self.log(self.link.free(as_floats(value)))

    def prepare(self, prior: Law, low: Floats, high: Floats) -> None:
        """Called before each row is integrated between its limits, so that a table can grow to meet the prior."""

    @property
    def table_error(self) -> Any:
        """The absolute error of the log, where that is read from a table."""
        return 0.0

    def error(self, log: Any) -> Any:
        """The absolute error of a log likelihood of about that size."""
        return _FORMULA_ERROR + self.table_error + ROUNDING * np.abs(np.nan_to_num(log, neginf=0.0))

    def mean_over(self, prior: Law) -> Weight | None:
        """The likelihood's mean over the whole of a prior for which there is a short cut."""
        return None

    def conjugate(self, prior: Law) -> tuple[Real, Law] | None:
        """The log of that mean, and the posterior, where the prior is conjugate."""
        return None

    def observed(self, statistic: Node) -> Real | None:
        """A statistic of the observations, such as `sum(x)`, if the likelihood knows it."""
        return None

    def in_blocks(self, function: Callable[[Self], tuple[Any, Any]]) -> tuple[Any, Any]:
        """Two numbers for each row, from a flat block of rows at a time, which bounds the memory in use."""
        shape = self.shape
        logs, errors = np.empty(shape), np.empty(shape)
        for start in range(0, logs.size, _BLOCK):
            stop = min(start + _BLOCK, logs.size)
            block = self.take(shape, np.arange(start, stop))
            logs.reshape(-1)[start:stop], errors.reshape(-1)[start:stop] = function(block)
        return logs[()], errors[()]
