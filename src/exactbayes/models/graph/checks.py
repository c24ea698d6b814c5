"""Refusals of models whose names, indexes or ranges do not fit together."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from exactbayes import notation
from exactbayes.errors import Error, suggest
from exactbayes.laws.algebra import TooHard
from exactbayes.models.graph.graph import Graph
from exactbayes.models.graph.priors import demand_on
from exactbayes.models.graph.statements import Statements, is_unnormalised, is_word, unindexed
from exactbayes.models.graph.variables import Parameter, Variable
from exactbayes.models.symbolic import WHOLE_LINE, Quantity, names_in, point_within, where_met
from exactbayes.models.symbolic.symbols import Opaque
from exactbayes.notation import Call, Index, Name, Statement
from exactbayes.notation.draws import SUM_TOLERANCE
from exactbayes.notation.families import SHARES

_PARTIAL = ("log", "logit", "probit", "sqrt", "^")
RESERVED = ("data", "by", "method")
"""The options of `fit`, which cannot also name what is passed to it."""


def index_of(statement: Statement) -> str | None:
    return statement.target.label if isinstance(statement.target, Index) else None


def with_matching_indexes(random: Mapping[str, Statement]) -> dict[str, Statement]:
    """The statements, with each indexed parameter declared by the one index that picks it where it is used."""
    uses_of: defaultdict[str, list[Name | Index]] = defaultdict(list)
    for user, statement in random.items():
        for node in notation.walk(statement):
            match node:
                case Name(name) | Index(name, Name()) if name != user:
                    uses_of[name].append(node)
    matched = dict(random)
    for name, statement in random.items():
        if isinstance(statement.target, Index) and not isinstance(statement.target.index, Name):
            raise statement.target.refuse(f"Declare all of {name} at once, as {name}[i] or {name}[column].")
        uses = uses_of[name]
        for use in uses:
            if isinstance(statement.target, Name) and isinstance(use, Index):
                raise use.refuse(
                    f"{name} is one number. For one in each row or group, declare it as {use} ~ ..."
                )
            if isinstance(statement.target, Index) and isinstance(use, Name):
                raise use.refuse(f"{name} has an index. Write {statement.target}.")
            if use != uses[0]:
                raise use.refuse(f"{name} is picked by two indexes, as {uses[0]} and as {use}. Use one.")
        if uses:
            matched[name] = replace(statement, target=replace(uses[0], span=statement.target.span))
    return matched


def check_names(
    statements: Statements, covariates: tuple[str, ...], children: Mapping[str, list[str]]
) -> None:
    random = statements.random
    if not random:
        raise Error("The model draws nothing. Write statements such as t ~ Ga(2); x ~ Poisson(t).")
    known = [*random, *statements.definitions, *statements.constants]
    for name, statement in random.items():
        for used, node in notation.names(statement).items():
            if used in covariates and children[name] and not index_of(statement):
                hint = (
                    suggest(used, set(known) - {name}) or f" Give it a value, as in eb.Model(text, {used}=1)."
                )
                raise node.refuse(f"The name {used} is not defined.{hint}")
            if used in covariates and (hint := _misspelling(used, name, statements, children)):
                raise node.refuse(f"The name {used} is not defined.{hint}")
            if used in covariates and used in RESERVED:
                raise node.refuse(
                    f"{used} is an option of fit, so it cannot name a column. Choose another name."
                )
            if children[name] and not index_of(statement) and used in random and index_of(random[used]):
                raise node.refuse(
                    f"{name} is one number, so it cannot depend on {node}. Give it an index too."
                )
    for name, statement in random.items():
        if not children[name] and is_unnormalised(statement.value):
            raise statement.target.refuse(
                f"{name} has a prior, but nothing depends on it. Use it, or leave it out."
            )
        if not children[name] and name in RESERVED:
            raise statement.target.refuse(
                f"{name} is an option of fit, so it cannot name data. Choose another name."
            )
    for call in statements.column_statistics.values():
        for used in notation.names(call).keys() - {*covariates, *statements.column_statistics}:
            raise call.refuse(
                f"{used} must also stand in the model as a covariate. Or write this as a number."
            )
    for definition in statements.definitions.values():
        for used, node in notation.names(definition).items():
            if used not in (*random, *covariates, *statements.constants, *statements.column_statistics):
                raise notation.unknown_name(node, known)


def _misspelling(used: str, user: str, statements: Statements, children: Mapping[str, list[str]]) -> str:
    """A free name may be a column, unless it is nearly that of a prior that nothing uses."""
    unused = [
        name
        for name, statement in statements.random.items()
        if name != user
        and not children[name]
        and notation.names(statement).keys() <= set(notation.PRIOR_WORDS)
    ]
    return suggest(used, unused)


def parents_first(parameters: dict[str, Parameter], random: Mapping[str, Statement]) -> dict[str, Parameter]:
    ordered: dict[str, Parameter] = {}
    while waiting := [each for name, each in parameters.items() if name not in ordered]:
        ready = next((each for each in waiting if ordered.keys() >= set(each.parents)), None)
        if ready is None:
            raise random[waiting[0].name].value.refuse(
                f"The priors of {' and '.join(each.name for each in waiting)} each depend on another. "
                "Write their joint kernel with density(expression, low, high), or use proper priors."
            )
        ordered[ready.name] = ready
    return ordered


def check_ranges(graph: Graph) -> None:
    """Refuse a prior that reaches values at which the model has no meaning, and shares that do not add up."""
    for variable in graph.variables:
        if variable.parents:
            _check_shares(variable, graph)
            for name in variable.parents:
                _check_parent(variable, graph.parameters[name], graph)
            _check_whole(variable, graph)
            _check_levels(variable, graph)
            _check_meaning(variable, graph)


def _check_parent(variable: Variable, parent: Parameter, graph: Graph) -> None:
    own = Quantity(parent.name, parent.span)
    for requirement, node in variable.density.requirements:
        demand = demand_on(parent.name, requirement, frozenset(graph.covariates))
        # Below a hierarchy the range is known only roughly, unless it is the whole line.
        if demand is None or is_word(parent.node) or (parent.parents and parent.span != WHOLE_LINE):
            continue
        met = where_met([demand.xreplace({parent.symbol: own})], own)
        if met != [parent.span]:
            way_out = f"truncate({parent.node}, {met[-1][0]:g}, {met[-1][1]:g})" if met else "another prior"
            raise node.refuse(
                f"The prior of {parent.name} reaches values for which {node} is out of range here. Use {way_out}."
            )


def _check_whole(variable: Variable, graph: Graph) -> None:
    for names in map(names_in, variable.density.whole):
        for name in sorted(names & graph.parameters.keys()) if variable.name not in names else ():
            if not graph.parameters[name].is_discrete:
                raise graph.parameters[name].node.refuse(
                    f"{variable.name} needs {name} to be a whole number. Give it a prior on the whole numbers, such "
                    "as DiscreteUnif(1, 100) or mass(expression, low, high)."
                )


def _check_levels(variable: Variable, graph: Graph) -> None:
    for node in notation.walk(variable.node):
        match node:
            case Call("=" | "!=", (Name(column) | Index(column), Name(name))) if (
                column in graph.covariates and (own := graph.parameters.get(name)) and not own.is_discrete
            ) and not (own.law and own.law.has_atoms):
                raise node.refuse(
                    f'{name} is a continuous parameter, which {column} never equals. For a level, write "{name}".'
                )


def _check_meaning(variable: Variable, graph: Graph) -> None:
    """A root or a logarithm of a draw that may be negative has no density, so only the algebra can refuse it."""
    roots = (
        each
        for each in notation.walk(variable.node)
        if getattr(each, "name", getattr(each, "op", "")) in _PARTIAL
    )
    if variable.density.log.has(Opaque) and any(map(notation.has_draw, roots)):
        spans = {
            name: graph.parameters[name].span if name in graph.parameters else (0.0, 1.0)
            for name in variable.scope
        }
        with suppress(TooHard):
            variable.logpdf(
                {
                    name: np.float64(point_within(span))
                    for name, span in {**spans, variable.name: variable.span}.items()
                }
            )


def _check_shares(variable: Variable, graph: Graph) -> None:
    for draw in (each for each in notation.draws_in(variable.node) if each.family in SHARES):
        shares = unindexed(draw.arguments[SHARES[draw.family]])
        names = notation.names(shares)
        if not notation.is_arithmetic(shares) or not names.keys() <= graph.parameters.keys():
            continue
        probe = {
            name: point_within(graph.parameters[name].span, 0.37 + 0.01 * k) for k, name in enumerate(names)
        }
        if abs(np.sum(notation.evaluate(shares, probe)) - 1) > SUM_TOLERANCE:
            raise shares.refuse(
                "These probabilities must add up to 1, whatever the parameters: as [w, 1 - w] do."
            )
