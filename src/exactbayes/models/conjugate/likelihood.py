"""A likelihood as one kernel for each parameter, whose coefficients are sums over the rows."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from exactbayes.models.binding import Batch
from exactbayes.models.graph import Observed, Product, RowLikelihood
from exactbayes.models.kernels import Feature, Kernel, by_feature
from exactbayes.models.symbolic import ONE, Expr, evaluate, solve, where_met
from exactbayes.numerics.roots import EPSILON


class Edge(NamedTuple):
    """A bound on the parameter: a function of the variable's greatest or least value."""

    bound: Expr
    is_lower: bool
    at_greatest: bool


@dataclass
class LikelihoodKernel:
    """One parameter's share of a likelihood: each feature's coefficient is Σ number × (sum of a product)."""

    terms: dict[Feature, dict[Product, float]] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    @cached_property
    def _cancelling(self) -> list[Feature]:
        """The features whose coefficient is a sum of logarithms less a constant, as log(x) - log(scale) is."""
        return [
            feature
            for feature, numbers in self.terms.items()
            if feature.kind == "power"
            and numbers.get((ONE, ONE))
            and any(a.has(sp.log) and b is ONE for a, b in numbers)
        ]

    def lost_digits(self, batch: Batch) -> list[tuple[Feature, Any]]:
        """The absolute error of each coefficient in which logarithms cancel."""
        return [
            (feature, 4 * EPSILON * abs(batch.weight * batch.n * self.terms[feature][ONE, ONE]))
            for feature in self._cancelling
        ]

    def multiply(self, kernel: Kernel, batch: Batch) -> None:
        """Multiply the kernel by the batch's likelihood."""
        for feature, numbers in self.terms.items():
            coefficient = batch.weight * sum(
                number * batch.sums.product(*product) for product, number in numbers.items()
            )
            kernel.terms[feature] = kernel.terms.get(feature, 0.0) + coefficient
        x = batch.variable.symbol
        for bound, is_lower, at_greatest in self.edges:
            end = evaluate(bound, {x.name: batch.extreme(x, at_greatest)})
            end = np.where(batch.n > 0, end, -np.inf if is_lower else np.inf)[()]
            kernel.low, kernel.high = kernel.ends_within(*((end, np.inf) if is_lower else (-np.inf, end)))


@lru_cache(maxsize=256)
def likelihood_kernels(variable: Observed, likelihood: RowLikelihood) -> dict[str, LikelihoodKernel] | None:
    """None unless the likelihood is a product of kernels of one parameter each."""
    if likelihood.split is None or likelihood.entangled or variable.groupings:
        return None
    if (terms := by_feature(likelihood.split.terms())) is None:
        return None
    found = {name: LikelihoodKernel() for name in likelihood.parameters}
    for name, feature in filter(None, terms):
        found[name].terms[feature] = terms[name, feature]
    has_bounds = all(_add_edge(found, variable, edge) for edge in likelihood.edges)
    return found if has_bounds and all(map(_is_interval, likelihood.on_parameters)) else None


def _add_edge(found: dict[str, LikelihoodKernel], variable: Observed, edge: Expr) -> bool:
    symbol, *others = edge.free_symbols - {variable.symbol}
    if others or (solution := solve(edge, symbol)) is None:
        return False
    found[symbol.name].edges.append(
        Edge(solution[0], solution[1] > 0, edge == variable.density.high - variable.symbol)
    )
    return True


def _is_interval(condition: Expr) -> bool:
    """Whether it holds on one interval of one parameter, within which the model's checks have put the prior."""
    return len(condition.free_symbols) == 1 and len(where_met([condition], *condition.free_symbols)) == 1
