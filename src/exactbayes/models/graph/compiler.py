"""From a model's text to its graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.laws import Law
from exactbayes.laws.algebra import law_of
from exactbayes.laws.tolerances import SAME
from exactbayes.models.graph import checks, priors
from exactbayes.models.graph.density import LogDensity, coarse, derive
from exactbayes.models.graph.graph import Graph
from exactbayes.models.graph.mixtures import switched_off
from exactbayes.models.graph.order import orders_of
from exactbayes.models.graph.representation import represent
from exactbayes.models.graph.statements import (
    Statements,
    column_statistic,
    is_unnormalised,
    is_word,
    resolve,
    unindexed,
)
from exactbayes.models.graph.variables import Observed, Parameter
from exactbayes.models.symbolic import Expr, Quantity, Span, constant, names_in, span_between
from exactbayes.notation import Node, Statement


def compile_model(
    text: str,
    constants: Mapping[str, Any],
    replaced: Mapping[str, Law] | None = None,
    measured: Mapping[str, float] | None = None,
) -> Graph:
    """Compile a model. `replaced` gives some parameters other priors than the text's, and `measured` gives the
    statistics of columns their values."""
    statements = resolve(text, constants, replaced or {}, measured or {})
    compiler = _Compiler(statements)
    parameters = compiler.parameters()
    for name in statements.codings.keys() & parameters.keys():
        if statements.codings[name].value_of(rank := notation.Name(name)) is not rank:
            raise parameters[name].node.refuse(
                "A parameter's values are its ranks, so its levels must be words."
            )
    counts = {name for name, each in parameters.items() if each.is_discrete}
    observed = {name: compiler.observed(name, counts) for name in statements.random if name not in parameters}
    graph = Graph(
        text,
        dict(constants),
        dict(replaced or {}),
        parameters,
        observed,
        statements.definitions,
        statements.constants,
        compiler.columns,
        statements.columns,
        {symbol.name: symbol for symbols in compiler.symbols.values() for symbol in symbols},
        statements.codings,
        orders_of(parameters, observed.values()),
        statements.column_statistics,
        statements.measured,
    )
    checks.check_ranges(graph)
    return graph


def remeasured(graph: Graph, measured: Mapping[str, float]) -> Graph:
    """The graph with other values for its statistics of columns, or with none."""
    return compile_model(graph.text, graph.given, graph.priors, measured)


def planned(graph: Graph, columns: Mapping[str, Floats] | None = None) -> Graph:
    """With the statistics of these columns, by default those given to the model, if that is all of them."""
    values: dict[str, Any] = dict(graph.columns if columns is None else columns)
    for key, call in graph.column_statistics.items():
        if not notation.names(call).keys() <= values.keys():
            return graph
        values[key] = column_statistic(call, values)
    is_same = all(
        abs(values[key] - graph.measured.get(key, np.nan))
        <= SAME * abs(notation.evaluate(call.arguments[0], values)).max()
        for key, call in graph.column_statistics.items()
    )
    return graph if is_same else remeasured(graph, {key: values[key] for key in graph.column_statistics})


class _Compiler:
    def __init__(self, statements: Statements) -> None:
        self.statements = statements
        self.random = checks.with_matching_indexes(statements.random)
        self.uses = {
            name: [n for n in notation.names(each) if n != name] for name, each in self.random.items()
        }
        free = [
            n
            for used in self.uses.values()
            for n in used
            if n not in self.random and n not in statements.laws
        ]
        self.covariates = tuple(dict.fromkeys(n for n in free if n not in notation.PRIOR_WORDS))
        self.columns = tuple(name for name in self.covariates if name not in statements.column_statistics)
        self.children = {name: [c for c, used in self.uses.items() if name in used] for name in self.random}
        checks.check_names(statements, self.columns, self.children)
        self.symbols: dict[str, tuple[Expr, ...]] = {
            name: (Quantity(name, may_be_whole=True),) for name in self.covariates
        }
        self.numbers = {name: constant(v) for name, v in statements.constants.items() if isinstance(v, float)}
        self.spans: dict[str, Span] = {}
        self.laws: dict[str, Law] = {}

    def parameters(self) -> dict[str, Parameter]:
        names = [name for name in self.random if self.children[name]]
        for name in names:
            self._place(name)
        for name in names:
            if is_word(self.random[name].value):
                self._set_span(
                    name, priors.allowed_span(self.random[name], self.spans[name], self._children(name))
                )
        for name in names:
            # The range of a parent may have narrowed.
            if not is_unnormalised(self.random[name].value) and name not in self.laws:
                self._place(name)
        return checks.parents_first({name: self._parameter(name) for name in names}, self.random)

    def observed(self, name: str, counts: set[str]) -> Observed:
        density = self._density(name, switched_off(self.random[name].value, counts, self._scope(name)))
        self.symbols[name], self.spans[name] = density.symbols, density.span
        line = [name]
        for each in line:
            line += [used for used in self.uses[each] if used in self.random and used not in line]
        columns = dict.fromkeys(used for each in line for used in self.uses[each] if used in self.columns)
        indexes = dict.fromkeys(filter(None, (checks.index_of(self.random[each]) for each in line[1:])))
        variable = Observed(
            **self._facts(name),
            is_discrete=density.is_discrete,
            columns=tuple(columns),
            groupings=tuple(indexes),
        )
        variable.density = density
        return variable

    def _place(self, name: str) -> None:
        """Give the parameter its range and its symbols."""
        node = self.random[name].value
        if is_unnormalised(node):
            self._set_span(name, span_between(*priors.written_bounds(node, self._scope(name))))
        elif not self._scope(name) and name not in self.statements.sizes:
            self.laws[name] = law_of(node, self.statements.laws)
            self._set_span(name, self.laws[name].support())
        else:
            density = self._density(name)
            self.symbols[name], self.spans[name] = density.symbols, density.span

    def _set_span(self, name: str, span: Span) -> None:
        is_discrete = (
            self.laws[name].is_discrete if name in self.laws else priors.is_mass(self.random[name].value)
        )
        self.symbols[name] = (Quantity(name, coarse(span), is_discrete),)
        self.spans[name] = float(span[0]), float(span[1])

    def _scope(self, name: str) -> dict[str, Expr]:
        return {symbol.name: symbol for used in self.uses[name] for symbol in self.symbols.get(used, ())}

    def _laws_in(self, name: str) -> dict[str, Law]:
        return {used: self.statements.laws[used] for used in self.uses[name] if used in self.statements.laws}

    def _density(self, name: str, node: Node | None = None) -> LogDensity:
        return derive(
            name, unindexed(node or self.random[name].value), self._scope(name), self._laws_in(name)
        )

    def _children(self, name: str) -> list[priors.Child]:
        covariates = frozenset(self.covariates)
        return [
            priors.Child(
                child,
                self._density(child),
                represent(unindexed(self.random[child].value), self._scope(child), self._laws_in(child)),
                covariates,
            )
            for child in self.children[name]
            if not is_unnormalised(self.random[child].value)
        ]

    def _facts(self, name: str) -> dict[str, Any]:
        statement = self.random[name]
        index = checks.index_of(statement)
        parents = tuple(used for used in self.uses[name] if used in self.random)
        return {
            "name": name,
            "node": statement.value,
            "index": index,
            "parents": parents,
            "covariates": tuple(used for used in self.uses[name] if used in self.covariates),
            "symbols": self.symbols[name],
            "span": self.spans[name],
            "scope": self._scope(name),
            "laws": self._laws_in(name),
            "constants": self.numbers,
        }

    def _parameter(self, name: str) -> Parameter:
        statement = self.random[name]
        if name in self.laws:
            return Parameter(
                **self._facts(name), is_discrete=self.laws[name].is_discrete, law=self.laws[name]
            )
        if is_unnormalised(statement.value):
            return self._unnormalised(statement)
        density = self._density(name)
        parameter = Parameter(**self._facts(name), is_discrete=density.is_discrete)
        parameter.density = density
        return parameter

    def _unnormalised(self, statement: Statement) -> Parameter:
        name, (symbol,) = statement.name, self.symbols[statement.name]
        scope, is_discrete = self._scope(name), priors.is_mass(statement.value)
        children = self._children(name) if is_word(statement.value) else []
        log = priors.log_kernel(statement, {**scope, name: symbol}, children)
        low, high = (
            written if written.free_symbols else constant(end)
            for written, end in zip(
                priors.written_bounds(statement.value, scope), self.spans[name], strict=True
            )
        )
        density, law = LogDensity((symbol,), log, low, high, is_discrete, whole=(symbol,) * is_discrete), None
        # An invariant prior may involve other parameters, as that of b does in Unif(a, b).
        self.uses[name] += sorted(names_in(log) - {name, *scope})
        if not self._scope(name):
            density, law = priors.normalised(statement, density)
        parameter = Parameter(
            **self._facts(name), is_discrete=is_discrete, law=law, is_proper=law is not None
        )
        parameter.density = density
        return parameter
