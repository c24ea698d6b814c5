"""What an average over models needs of a regression or an analysis of variance."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.rule import Rule


class NormalGivenG(NamedTuple):
    """At each node, some sums of the effects are `loc + σ root @ normals`, where σ² is `variance` times df/χ²."""

    loc: Floats
    root: Floats
    variance: Floats


class Models(ABC):
    """A node is a model's place and then its log g's. A row weighs the intercept and then each effect.

    The effects are those of the response less `centre`, over `unit`.

    Attributes:
        width: The length of a row.
        most_averaged: How many models a rule may hold.
        at_once: How many models `log_means` takes at a time, and `most_in_tails` how many in all.
        has_variance: Whether the intercept has one.
    """

    df: int
    width: int
    centre: float
    unit: float
    most_averaged: int
    at_once: int
    most_in_tails: int
    has_variance: bool = True

    @abstractmethod
    def having(self, effects: Flags) -> Flags:
        """Which models have any of these effects."""

    @abstractmethod
    def rule(self, places: Indices, shares: Floats, tolerance: float) -> Rule:
        """The nodes of these models, each with its share. They need be no more exact than `tolerance`."""

    @abstractmethod
    def conditionals(self, nodes: Floats, rows: Floats) -> Iterator[tuple[Indices, NormalGivenG]]:
        """The posterior of the rows, at some of the nodes after others."""

    @abstractmethod
    def log_means(self, places: Indices, log_f: PointFunction) -> tuple[Floats, Floats]:
        """Each model's log posterior mean of exp(log_f(nodes)), wherever its mass lies, and the error of that."""

    def students(self, nodes: Floats, rows: Floats, noise: float) -> Floats:
        """The location and scale of each row's t law at each node, of shape (rows, nodes, 2).

        Each row has independent noise added, whose variance is `noise` times σ².
        """
        found = np.empty((2, len(nodes), len(rows)))
        for index, (loc, root, variance) in self.conditionals(nodes, rows):
            found[0, index] = loc
            found[1, index] = np.sqrt((np.einsum("ijk,ijk->ij", root, root) + noise) * variance[:, None])
        return self.unit * found.T
