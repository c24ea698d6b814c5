"""From text, or a syntax tree, to a law or to draws."""

import copy
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.laws import Point, inputs, named
from exactbayes.laws.algebra.literal import MAX_DRAWS, draw, used_as_lists
from exactbayes.laws.algebra.solving.derivation import Explainer
from exactbayes.laws.algebra.solving.solver import Solver
from exactbayes.laws.algebra.solving.translation import Translator
from exactbayes.laws.law import Law
from exactbayes.laws.work import TooHard
from exactbayes.notation import (
    Call,
    Copies,
    Draw,
    Index,
    Name,
    Node,
    Program,
    Statement,
    check_arguments,
    evaluate,
    free_names,
    has_draw,
    is_arithmetic,
    names,
    parse_program,
    require_draw,
    walk,
)
from exactbayes.numerics.logs import as_floats, quiet
from exactbayes.results import recorded


def law_of(node: Node, bindings: Mapping[str, Any], *, explained: str | None = None) -> Law:
    """The law of an expression. A bound law is one draw, independent of the others, and arrays make a batch.

    With a title in `explained`, the law keeps the rules that gave it, for `explain()`.
    """
    if isinstance(node, Name) and isinstance(bound := bindings.get(node.id), Law):
        return bound
    return _solved(Program((), node), bindings, explained)


def closed_form(node: Node, bindings: Mapping[str, Any]) -> Law | None:
    """As `law_of`, but None unless the law is in closed form. Finding that out takes no integrals."""
    try:
        found = law_of(node, bindings)
    except TooHard:
        return None
    return found if found.method == "closed form" else None


@recorded
def law(text: str, /, **constants: Any) -> Law:
    """The law of an expression in the notation: a named law where a rule gives one, and else a numerical one.

    Each family call is a fresh draw, and a name is the same draw wherever it stands. Statements may come
    first, as in `"U ~ Ga(2); V ~ Ga(3); U/(U + V)"`; with no expression after them, the last one is meant.

    Args:
        text: The expression.
        **constants: Numbers, arrays (which make a batch of laws) or laws, for the names left undefined.
    """
    program = _ordered(parse_program(text), constants := _checked(constants))
    return _solved(program, constants, text.strip())


def as_law(value: Any) -> Law:
    """A law from a law, its text, or a number, which is a point mass."""
    if isinstance(value, Law):
        return value
    if isinstance(value, str):
        return law(value)
    return Point(_checked({"A law": value})["A law"])


def simulate(text: str, /, size: int | tuple[int, ...] = 1, seed: Any = None, **constants: Any) -> Floats:
    """Draws of an expression, by evaluating it literally on NumPy's random numbers, with no algebra.

    Args:
        text: The expression, as for `law`.
        size: How many draws, or the shape of an array of them.
        seed: A seed or a NumPy generator.
        **constants: Numbers, arrays that broadcast to `size`, or laws.
    """
    program = _ordered(parse_program(text), constants := _checked(constants))
    rng, shape = inputs.generator(seed), inputs.size(size, ())
    if np.prod(shape, dtype=float) > MAX_DRAWS / 5:
        raise Error(f"size is past the limit of {MAX_DRAWS // 5:,} draws. Draw in several calls.")
    values = {
        name: value.rvs(shape, rng) if isinstance(value, Law) else value for name, value in constants.items()
    }
    for statement in program.statements:
        fresh = _drawn_afresh(statement, constants)
        values[statement.name] = _literally(statement.value, values | fresh if fresh else values, shape, rng)
    assert program.result is not None
    return _literally(program.result, values, shape, rng)


def _literally(
    node: Node, values: Mapping[str, Any], shape: tuple[int, ...], rng: np.random.Generator
) -> Floats:
    try:
        return draw(node, values, shape, rng)
    except Error:
        raise
    except ValueError:
        raise node.refuse(f"The arrays here do not broadcast to the size {shape}.") from None


@quiet
def _solved(program: Program, bindings: Mapping[str, Any], text: str | None) -> Law:
    assert program.result is not None
    if vector := _vector_law(program, bindings):
        return vector
    solver = Solver()
    translator = Translator(bindings, solver)
    for statement in program.statements:
        translator.define(statement, _drawn_afresh(statement, bindings))
    found = solver.stacked(translator.finite(program.result))
    if text is None:
        return found
    found = copy.copy(found)
    vars(found)["explainer"] = Explainer(text, solver.record)
    return found


def _vector_law(program: Program, bindings: Mapping[str, Any]) -> Law | None:
    """A Dirichlet or multinomial law with constant arguments, asked for as a whole."""
    node = program.result
    if isinstance(node, Name) and len(program.statements) == 1:
        node = program.statements[0].value
    if not (isinstance(node, Draw) and node.family in ("Dirichlet", "Multinomial")):
        return None
    if not all(map(is_arithmetic, node.arguments)) or any(
        isinstance(bindings.get(name), Law) for name in names(node)
    ):
        return None
    check_arguments(node, bindings)
    return named(node.family, *(evaluate(argument, bindings) for argument in node.arguments))


def _drawn_afresh(statement: Statement, constants: Mapping[str, Any]) -> dict[str, Any]:
    """After `~`, a law that was passed as a constant is drawn from anew, as a family is."""
    mentioned = names(statement.value) if statement.op == "~" else ()
    return {name: constants[name] for name in mentioned if isinstance(constants.get(name), Law)}


def _checked(constants: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in constants.items():
        try:
            found[name] = (
                value if isinstance(value, Law) else as_floats(None if isinstance(value, str) else value)
            )
        except (TypeError, ValueError, OverflowError):
            found[name] = np.nan
        if not isinstance(value, Law) and (np.isnan(found[name]).any() or not np.size(found[name])):
            raise Error(f"{name} must be a number, an array of numbers or a Law, but got {value!r:.60}.")
    return found


def _ordered(program: Program, constants: Mapping[str, Any]) -> Program:
    """The program with a result, and with each statement after those that it uses."""
    for line in (*program.statements, *filter(None, [program.result])):
        for each in (each for each in walk(line) if isinstance(each, Draw) and each.levels):
            raise each.refuse("levels= names a model's data. Leave it out, for the law on 1, 2, 3 and so on.")
    statements = {statement.name: statement for statement in program.statements}
    result = program.result or Name(program.statements[-1].name)
    _check_names(program, result, constants)
    needs = {name: sorted(_needs(statement) & statements.keys()) for name, statement in statements.items()}
    try:
        return Program(tuple(statements[name] for name in TopologicalSorter(needs).static_order()), result)
    except CycleError as cycle:
        stuck = statements[cycle.args[1][0]]
        raise stuck.target.refuse(
            f"{stuck.name} depends on itself, directly or through other names."
        ) from None


def _needs(statement: Statement) -> set[str]:
    """The names that a statement uses. In a formula, its own name is the variable."""
    is_formula = any(
        isinstance(node, Call) and node.name in ("density", "mass") for node in walk(statement.value)
    )
    return names(statement.value).keys() - ({statement.name} if is_formula else set())


def _check_names(program: Program, result: Node, constants: Mapping[str, Any]) -> None:
    laws = [name for name, value in constants.items() if isinstance(value, Law)]
    defined = {*constants, *(statement.name for statement in program.statements)}
    for statement in program.statements:
        if isinstance(statement.target, Index) or statement.name in constants:
            raise statement.target.refuse(
                f"{statement.name} is also given as a constant."
                if statement.name in constants
                else "An indexed parameter has a meaning only in a model. Use a plain name."
            )
        if not free_names(statement.value, defined):
            require_draw(statement, laws)
    if not constants:
        return
    lines = (*program.statements, result)
    used = {name for line in lines for name in names(line)}
    for name in constants.keys() - used:
        raise Error(f"The constant {name} does not occur in the text.{suggest(name, used)}")
    for node in (node for line in lines for node in walk(line) if isinstance(node, Copies)):
        if not has_draw(node.operand) and names(node.operand).keys() & laws:
            raise node.refuse(
                "A name is one draw, so these copies would all be equal. Write the family call inside."
            )
    listed = {name for line in lines for name in used_as_lists(line)}
    try:
        np.broadcast_shapes(
            *(getattr(value, "shape", ()) for name, value in constants.items() if name not in listed)
        )
    except ValueError:
        raise Error("The arrays given as constants do not broadcast to one shape.") from None
