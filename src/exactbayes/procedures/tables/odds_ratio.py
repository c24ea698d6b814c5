"""The law of the log odds ratio of a 2 × 2 table, whole or cut to a hypothesis."""

from functools import cached_property

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.laws import GammaRatioPower, Law, Log, Mixture, Region, Truncated
from exactbayes.laws.algebra import law_of
from exactbayes.notation import parse_expression
from exactbayes.numerics.logs import Numbers
from exactbayes.numerics.special import legendre_rule

# The rule's panels end at these tails. What lies past the first moves no moment by its stated error.
_TAILS = np.array([1e-13, 1e-6, 1e-2, 0.2])
_NODES = 24


def log_odds_ratio(shapes: Floats, within: Region | None = None) -> Law:
    """Under a Dirichlet law of the cells, or one for each row or column, the odds are ratios of gammas."""
    odds = {
        name: GammaRatioPower(*np.moveaxis(shapes[..., i, :], -1, 0)).map(Log())
        for i, name in enumerate("xy")
    }
    law = law_of(parse_expression("x - y"), odds)
    if within is None:
        return law
    pieces = [_LogConcaveCut(law, each.low, each.high) for each in within.intervals]
    return pieces[0] if len(pieces) == 1 else Mixture([piece.log_mass for piece in pieces], pieces)


class _LogConcaveCut(Truncated):
    """Each density is an integral, but a smooth log-concave one hides nothing: a fixed rule finds its moments."""

    @cached_property
    def _rule(self) -> tuple[Floats, Floats]:
        """Nodes between quantiles, along a first axis, and their probabilities."""
        batch = (1,) * len(self.shape)
        tails = _TAILS.reshape(-1, *batch)
        edges = np.concatenate([self.ppf(tails), self.isf(tails[::-1])])
        nodes, weights = (each.reshape(-1, 1, *batch) for each in legendre_rule(_NODES))
        widths = np.diff(edges, axis=0)
        x = (edges[:-1] + nodes * widths).reshape(-1, *self.shape)
        masses = (weights * widths).reshape(x.shape) * self.pdf(x)
        return x, masses / masses.sum(axis=0)

    def _mean(self) -> Numbers:
        x, masses = self._rule
        mean: Numbers = (x * masses).sum(axis=0)
        return mean

    def _var(self) -> Numbers:
        x, masses = self._rule
        variance: Numbers = ((x - self._mean()) ** 2 * masses).sum(axis=0)
        return variance
