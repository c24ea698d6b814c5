"""The nodes of a compiled model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.laws import Law
from exactbayes.laws.algebra import draw, law_of
from exactbayes.models.graph.density import LogDensity, derive
from exactbayes.models.graph.likelihood import Censoring, RowLikelihood, likelihood_of
from exactbayes.models.graph.location_scale import ScaledDraw, parts_of
from exactbayes.models.graph.representation import Representation, represent
from exactbayes.models.graph.statements import unindexed
from exactbayes.models.symbolic import WHOLE_LINE, Expr, Span, Values, evaluate
from exactbayes.notation import PRIOR_CALLS, Call, Node, walk

ROW_INDEX = "i"
"""The index of a parameter that has a value for each row."""


@dataclass(eq=False)
class Variable:
    """A random variable of the model.

    Attributes:
        node: Its right-hand side, with numbers for constants and with definitions written in.
        index: None, or the index of `theta[i]` or `theta[school]`.
        parents: The parameters that its law depends on.
        covariates: The columns that its law depends on.
        symbols: Its symbol, or those of a vector's elements, named `p[0]`, `p[1]`, ...
        span: The range of its values, whatever its parents are.
        scope: The symbols of its parents and covariates, by name.
        laws: The constants in `node` that are laws.
        constants: The model's constants that are numbers, which summaries may use.
    """

    name: str
    node: Node
    index: str | None
    parents: tuple[str, ...]
    covariates: tuple[str, ...]
    symbols: tuple[Expr, ...]
    span: Span
    is_discrete: bool
    scope: Mapping[str, Expr]
    laws: Mapping[str, Law]
    constants: Mapping[str, Expr]

    @property
    def symbol(self) -> Expr:
        return self.symbols[0]

    @property
    def is_vector(self) -> bool:
        return bool(self.symbol.name != self.name)

    @cached_property
    def plain_node(self) -> Node:
        """`node` without indexes, for the algebra of laws."""
        return unindexed(self.node)

    @cached_property
    def density(self) -> LogDensity:
        return derive(self.name, self.plain_node, self.scope, self.laws, self.symbol)

    def represented(self) -> Representation:
        """Its right-hand side in standard variables."""
        return represent(self.plain_node, self.scope, self.laws)

    def draw(self, values: Values, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        """Literal draws at values of the symbols in `scope`."""
        return draw(self.plain_node, {**self.laws, **{name: values[name] for name in self.scope}}, shape, rng)

    def logpdf(self, values: Values) -> Any:
        """The log density at values of its own symbols and of those in `scope`, which broadcast."""
        return evaluate(self.density.gated, values)

    def law_given(self, values: Values) -> Law:
        """Its law at values of the symbols in `scope`."""
        return law_of(self.plain_node, {**self.laws, **{name: values[name] for name in self.scope}})


@dataclass(eq=False)
class Parameter(Variable):
    """A variable on which another depends.

    Attributes:
        law: Its prior, if that is proper, of one number, and depends on nothing else.
        is_proper: If False, `density` is a kernel with an arbitrary constant.
    """

    law: Law | None = None
    is_proper: bool = True

    @cached_property
    def parts(self) -> tuple[ScaledDraw, ...] | None:
        """Its prior as a location and a scale, or a mixture of such, where it is written so."""
        if self.is_vector or self.is_discrete or not self.is_proper or self.span != WHOLE_LINE or self.laws:
            return None
        if any(isinstance(each, Call) and each.name in PRIOR_CALLS for each in walk(self.node)):
            return None
        representation = self.represented()
        return parts_of(representation, representation.expression)

    def logpdf(self, values: Values) -> Any:
        if self.law is not None and (self.law.is_discrete or not self.law.has_atoms):
            return self.law.log_curve(values[self.name])
        return super().logpdf(values)

    def law_given(self, values: Values) -> Law:
        return super().law_given(values) if self.law is None else self.law


@dataclass(eq=False)
class Observed(Variable):
    """A variable on which nothing depends.

    Attributes:
        columns: The covariates that it or its ancestors use.
        groupings: The indexes of its ancestors.
    """

    columns: tuple[str, ...] = ()
    groupings: tuple[str, ...] = ()
    _likelihoods: dict[Censoring, RowLikelihood] = field(default_factory=dict)

    @property
    def row_symbols(self) -> dict[str, Expr]:
        """The symbols of which a statistic is made, by name: its own and its covariates'."""
        return {each.name: each for each in (*self.symbols, *(self.scope[name] for name in self.covariates))}

    def likelihood(self, censoring: Censoring = None) -> RowLikelihood:
        """What a row contributes, if its value was seen or if it is only known to be beyond it, or in an interval."""
        if censoring not in self._likelihoods:
            parameters = self.scope.keys() - set(self.covariates)
            self._likelihoods[censoring] = likelihood_of(self.density, parameters, censoring)
        return self._likelihoods[censoring]
