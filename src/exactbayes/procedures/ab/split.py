"""The arms' sizes against the planned split. A mismatch points to a fault in assignment or in logging."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.procedures.inputs.checks import BY_POSITION

MISMATCH = 0.001
"""The usual threshold: chance alone passes it in one experiment of a thousand."""


class SampleRatio(NamedTuple):
    """The randomised units in each arm, along the last axis, and the shares that were planned."""

    sizes: Floats
    planned: Floats
    is_stated: bool

    @classmethod
    def of(cls, sizes: Floats, planned: Any) -> "SampleRatio":
        shares = np.ones(sizes.shape[-1]) if planned is None else BY_POSITION.positive(planned, "split")
        if np.shape(shares) != sizes.shape[-1:]:
            raise Error(
                f"split= has the planned share of each of the {sizes.shape[-1]} arms, the control first."
            )
        return cls(sizes, np.asarray(shares) / np.sum(shares), planned is not None)

    @property
    def p_value(self) -> Any:
        """Of Pearson's chi-square: the chance of sizes so far from the plan."""
        expected = self.sizes.sum(axis=-1, keepdims=True) * self.planned
        squares = (self.sizes - expected) ** 2 / np.where(expected > 0, expected, 1)
        return special.chdtrc(self.planned.size - 1, squares.sum(axis=-1))

    @property
    def is_mismatched(self) -> Any:
        """In a batch, the threshold is shared out among the tests."""
        return self.p_value < MISMATCH / np.prod(self.sizes.shape[:-1])
