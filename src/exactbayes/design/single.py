"""Studies whose decisions rest on one scalar statistic."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from exactbayes.design.bridges import Bridge
from exactbayes.design.partition import OUTCOMES, UNDECIDED, Partition, mass_between
from exactbayes.design.recursion import arrivals
from exactbayes.design.solver import BOUNDARY_ERROR, Chances, Solver, Truths, count_of
from exactbayes.laws import Law

LawAt = Callable[[Truths], Law]
"""The statistic's laws: a row for each row of the study, and a column for each truth."""


@dataclass
class FixedSolver(Solver):
    """One look: the probability of each region."""

    partition: Partition
    law_at: LawAt

    def chances(self, truths: Truths) -> Chances:
        law = self.law_at(truths)
        method = "enumeration" if law.is_discrete and law.method == "closed form" else law.method
        values = self.partition.chances(law)
        # Where one outcome is certain to the last digit, the law's own error no longer matters.
        error = np.max(law.error * (np.count_nonzero(values, axis=0) > 1))
        return Chances(values, method, max(BOUNDARY_ERROR, float(error)))


class SumSolver(Solver):
    """Several looks at a continuous sum."""

    def __init__(self, partition: Partition, law_at: LawAt, bridge: Bridge) -> None:
        self.law_at = law_at
        self.arrivals = list(arrivals(partition, bridge))

    def chances(self, truths: Truths) -> Chances:
        law = self.law_at(truths)
        values = np.stack([arrival.chances(law[look]) for look, arrival in enumerate(self.arrivals)], axis=1)
        # Every study ends somehow, so what is missing from the total shows the error.
        leak = values[1:].sum(axis=(0, 1)) + values[UNDECIDED, -1] - 1
        return Chances(values, "quadrature", max(1e-8, 10 * float(np.abs(leak).max())))


@dataclass
class ExtremeSolver(Solver):
    """Several looks at a maximum or a minimum. Only the cell that it is in, among all looks' cuts, matters."""

    partition: Partition
    increment_at: LawAt
    rising: bool

    def chances(self, truths: Truths) -> Chances:
        law = self.increment_at(truths)
        edges = np.unique(np.append(self.partition.cuts, [-np.inf, np.inf]))
        order = slice(None, None, 1 if self.rising else -1)
        going = np.zeros((len(edges) - 1, count_of(truths)))
        going[0] = 1
        values = np.zeros((len(OUTCOMES), len(self.partition), going.shape[1]))
        for look in range(len(self.partition)):
            fresh = mass_between(law[look], edges[:-1, None], edges[1:, None])[order]
            behind = np.vstack([np.zeros_like(going[:1]), np.cumsum(going, axis=0)[:-1]])
            going = going * np.cumsum(fresh, axis=0) + behind * fresh
            outcomes = self.partition.outcome(look, edges[1:])[order]
            values[:, look] = (outcomes == OUTCOMES[:, None]) @ going
            going[outcomes != UNDECIDED] = 0
        return Chances(values, "closed form", BOUNDARY_ERROR)
