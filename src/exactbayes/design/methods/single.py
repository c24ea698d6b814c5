"""Studies whose decisions rest on one scalar statistic."""

from dataclasses import dataclass

import numpy as np

from exactbayes.design.boundary.partition import OUTCOMES, UNDECIDED, Partition, mass_between
from exactbayes.design.chances import Calculation, Chances, LawAt, Truths, count_of
from exactbayes.design.tolerances import BOUNDARY_ERROR


@dataclass
class OneLook(Calculation):
    """One look: the probability of each region."""

    partition: Partition
    law_at: LawAt

    def chances(self, truths: Truths) -> Chances:
        law = self.law_at(truths)
        method = "enumeration" if law.is_discrete and law.method == "closed form" else law.method
        values = self.partition.chances(law)
        # Where one outcome is certain to the last digit, the law's own error no longer matters.
        is_open = np.count_nonzero(values, axis=0) > 1
        error = np.max(law.error * is_open)
        if error > 10 * BOUNDARY_ERROR and not is_open.all():
            # A batch may state one error for all its laws, which is that of the farthest truth.
            error = np.max(law.take(is_open.shape, np.flatnonzero(is_open)).error)
        return Chances(values, method, max(BOUNDARY_ERROR, float(error)))


@dataclass
class SequentialExtreme(Calculation):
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
