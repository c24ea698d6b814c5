"""Means adjusted for earlier measurements: a regression in each arm, read at the covariates' mean over all arms.

With flat priors on an arm's coefficients and the invariant one on its variance, that mean is Student's t on
n - 1 - k degrees of freedom, with scale s √(1/n + d'S⁻¹d). Here S is the scatter of the arm's k covariates, and d is
how far their mean lies from that of all arms. The arms stay independent, and no slope is taken to be shared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import listing
from exactbayes.procedures.inputs.samples import LEAST_LEFT, Samples


class Adjustment(NamedTuple):
    """What the covariates do to each arm, along the last axis: they move its mean, and shrink its standard error."""

    covariates: tuple[str, ...]
    shift: Floats
    factor: Floats


def adjustment(samples: Samples, value: str, covariates: Sequence[str]) -> Adjustment:
    """Each sample's variables are the value and then the covariates."""
    count, arms = len(covariates), samples.moments
    samples.require_rows(count + 3)
    sizes = np.array([each.n for each in arms], float)
    centres = np.array([each.mean_minus(arms[0])[..., 1:] for each in arms])
    distances = (sizes[..., None] * centres).sum(axis=0) / sizes.sum(axis=0)[..., None] - centres
    shifts, factors = [], []
    for name, moments, n, distance in zip(samples.names, arms, sizes, distances, strict=True):
        for place, column in enumerate((value, *covariates)):
            samples.rows.require(moments.squares[..., place] > 0, "{} is constant in {}.", column, name)
        units = np.sqrt(moments.squares)
        matrix, distance = moments.scatter / units[..., None] / units[..., None, :], distance / units[..., 1:]
        samples.rows.require(
            np.linalg.eigvalsh(matrix)[..., 0] > LEAST_LEFT,
            "In {}, one of {} is a linear function of the others. Leave that covariate out.",
            name,
            listing([value, *covariates]),
        )
        slopes, pull = (
            np.linalg.solve(matrix[..., 1:, 1:], each[..., None])[..., 0]
            for each in (matrix[..., 0, 1:], distance)
        )
        unexplained = 1 - np.vecdot(slopes, matrix[..., 0, 1:])
        shifts.append(units[..., 0] * np.vecdot(slopes, distance))
        factors.append(np.sqrt(unexplained * (n - 1) / (n - 1 - count) * (1 + n * np.vecdot(pull, distance))))
    return Adjustment(tuple(covariates), np.stack(shifts, axis=-1), np.stack(factors, axis=-1))
