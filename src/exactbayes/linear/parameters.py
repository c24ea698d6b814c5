"""The rows of a table of estimates as named parameters, and expressions in them as sums of the effects."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Experiment
from exactbayes.inference.events import linear_terms
from exactbayes.inference.tables import row_labels
from exactbayes.laws import Law, Region
from exactbayes.linear.comparison import LinearComparison
from exactbayes.notation import Call, Index, Name, Node, free_names, parse_expression, unknown_name
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.numerics.roots import EPSILON

# What is left of a sum after this much cancellation is rounding, as in 0.1*a + 0.2*b - 0.3*c.
_CANCELLED = 16 * EPSILON


class Parameters(Experiment):
    """Each row is `symbol["its labels"]`, and also its bare label where that is a name.

    Attributes:
        rows: What each parameter weighs the intercept and the effects by.
        noise: Whether each is a new observation, and not a mean.
    """

    def __init__(
        self,
        comparison: LinearComparison,
        model: str | None,
        symbol: str,
        keys: Mapping[str, Sequence[Any]],
        rows: Floats,
        noise: bool = False,
    ) -> None:
        self.comparison, self.models, self.model = comparison, comparison.models, model
        self.symbol, self.keys, self.rows, self.noise = symbol, keys, rows, noise

    @cached_property
    def _labels(self) -> list[str]:
        return row_labels(self.keys)

    @cached_property
    def _bare(self) -> dict[str, int]:
        found = {}
        for row, label in enumerate(self._labels):
            with suppress(Error):
                if label.strip("()").isidentifier() and isinstance(node := parse_expression(label), Name):
                    found[row] = node.id
        counts = Counter(found.values())
        return {name: row for row, name in found.items() if counts[name] == 1 and free_names(Name(name))}

    @cached_property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        names = {row: name for name, row in self._bare.items()}
        return tuple(
            names.get(row)
            or (f"{self.symbol}[{label}]" if label.isdecimal() else str(Index(self.symbol, Name(label))))
            for row, label in enumerate(self._labels)
        )

    def is_mentioned_in(self, text: str) -> bool:
        try:
            own = [
                self.symbol,
                *self._bare,
                *self._labels,
                *(each.partition("[")[0] for each in self._labels),
            ]
            return not free_names(parse_expression(text)).keys().isdisjoint(own)
        except Error:
            return False

    def row_of(self, node: Name | Index) -> int:
        if isinstance(node, Index) and node.name == self.symbol:
            return find_label(node.label, self._labels, self.symbol)
        if isinstance(node, Name) and node.id in self._bare:
            return self._bare[node.id]
        if (label := f"{node.name}[{node.label}]" if isinstance(node, Index) else node.id) in self._labels:
            return self._labels.index(label)
        raise unknown_name(node, self.parameters)

    def spelt_out(self, node: Node) -> Node:
        """With each row in one spelling, and the `max` or `min` of the symbol as that of all rows."""
        if isinstance(node, Call) and node.name in ("min", "max") and node.arguments == (Name(self.symbol),):
            return replace(node, arguments=tuple(map(parse_expression, self.parameters)))
        if isinstance(node, Index):
            return parse_expression(self.parameters[self.row_of(node)])
        return node.map(self.spelt_out)

    def weights_of(self, node: Node) -> Floats | None:
        """What an expression multiplies each parameter by, and then its constant. None unless it is linear."""
        weights = np.zeros(len(self.rows) + 1)
        for term, factor in linear_terms(node).items():
            if not (term is None or isinstance(term, Name | Index)):
                return None
            weights[-1 if term is None else self.row_of(term)] += float(factor)
        return weights if np.isfinite(weights).all() else None

    def linear_parts(self, node: Node) -> Iterator[tuple[Node, Floats]]:
        """The largest parts of an expression that are linear in the parameters, with their weights."""
        if free_names(node) and (weights := self.weights_of(node)) is not None:
            yield node, weights
        else:
            for child in node.children:
                yield from self.linear_parts(child)

    def row_for(self, weights: Floats) -> Floats:
        """The sum of the rows by these weights. An effect that cancels is exactly zero."""
        row, size = weights[:-1] @ self.rows, np.abs(weights[:-1]) @ np.abs(self.rows)
        return np.where(np.abs(row) > _CANCELLED * size, row, 0.0)

    def prior_of(self, parameter: str) -> Law | None:
        return None

    def require_free(self, parameter: str) -> None:
        raise Error(
            f"The prior of {parameter} scales with the noise, whose own prior is improper, so a hypothesis cannot fix "
            "it or give it a prior. Test an effect against 0, averaged over the models, or ask for prob()."
        )

    @quiet
    def log_prior_mass(self, event: AnyEvent) -> float:
        """σ and the intercept have improper priors, so only the sign of a contrast has a prior probability."""
        weights = self.weights_of(event.expression) if isinstance(event, Event) else None
        if not isinstance(event, Event) or weights is None or self.noise or (row := self.row_for(weights))[0]:
            return math.inf
        if any(
            math.isfinite(end) and end != weights[-1] for each in event.region.intervals for end in each[:2]
        ):
            return math.inf
        log_priors = (
            self.comparison.log_priors if self.model is None else self.comparison.log_shares(self.model)
        )
        present = self.models.having(row[1:] != 0)
        sides = (Region.interval(-math.inf, weights[-1]), Region.interval(weights[-1], math.inf))
        halves = sum(not (event.region & side).is_empty for side in sides)
        shares = np.where(present, halves / 2, event.region.contains(weights[-1]))
        return float(log_sum_exp(log_priors + np.log(shares)) - log_sum_exp(log_priors))


def replaced(node: Node, names: Mapping[Node, str]) -> Node:
    """The expression with names in the place of some of its parts."""
    if node in names:
        return Name(names[node], span=node.span)
    return node.map(lambda child: replaced(child, names))
