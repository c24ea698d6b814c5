"""The first steps of a derivation: the model, its priors and densities, and the data. All come from the graph."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import sympy as sp

from exactbayes import notation
from exactbayes.errors import Error
from exactbayes.laws.naming import number
from exactbayes.models.binding import Batch, Data, edge_sides, statistics_of
from exactbayes.models.graph import Graph, Observed, Parameter
from exactbayes.models.graph.density import LogDensity
from exactbayes.models.graph.statements import is_unnormalised, untruncated
from exactbayes.models.parameters.structure import Roles, conjugate_family
from exactbayes.models.symbolic import Expr, names_in, terms_with, to_node
from exactbayes.models.symbolic.symbols import Gate, Opaque
from exactbayes.notation import Binary, Call, Compare, Name, Node, Number, latex
from exactbayes.results import Step


class Line(NamedTuple):
    text: str
    latex: str

    def __add__(self, other: Line) -> Line:  # type: ignore[override]
        return Line(self.text + other.text, self.latex + other.latex)


def words(text: str) -> Line:
    """Our own words, or text made of the notation's names and numbers."""
    escaped = (
        text.translate({ord(letter): " " for letter in "\\{}$#%&~"})
        .replace("_", r"}\_\text{")
        .replace("^", r"}\hat{\ }\text{")
    )
    return Line(text, rf"\text{{{escaped}}}")


def formula(node: Node) -> Line:
    return Line(str(node), latex(node))


def equals(left: Node, *others: Node) -> Line:
    return formula(Compare((left, *others), ("=",) * len(others)))


def rounded(value: float) -> Node:
    return Number(float(number(float(value))))


def step(title: str, lines: Iterable[Line]) -> Step:
    listed = list(lines)
    return Step(title, "\n".join(line.text for line in listed), "\n".join(line.latex for line in listed))


PROPORTIONAL = Line(" ∝ ", r" \propto ")


def density_of(name: str, given: Iterable[str] = ()) -> Line:
    conditions = [formula(Name(each)) for each in given]
    bar = Line(
        " | " + ", ".join(c.text for c in conditions), r" \mid " + ", ".join(c.latex for c in conditions)
    )
    return Line("f(", "f(") + formula(Name(name)) + (bar if conditions else Line("", "")) + Line(")", ")")


def exponentiated(log: Expr, leaves: dict[Expr, Node] | None = None) -> Node:
    """exp(log), with each logarithm in it turned back into a power."""
    powers: dict[Expr, Expr] = {}
    rest = sp.S.Zero
    for term in sp.Add.make_args(log):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        if len(logs) == 1 and not (logs[0].args[0].is_Symbol and (term / logs[0]).has(sp.log)):
            powers[logs[0].args[0]] = powers.get(logs[0].args[0], 0) + term / logs[0]
        else:
            rest += term
    above: list[Node] = []
    below: list[Node] = []
    for base, power in powers.items():
        if not power.is_Number:
            above.append(Binary("^", to_node(base, leaves), to_node(power, leaves)))
        elif power != 0:
            (above if power > 0 else below).append(to_node(base ** abs(power), leaves))
    above += [Call("exp", (to_node(rest, leaves),))] if rest != 0 else []
    top = reduce(partial(Binary, "*"), above or [Number(1)])
    return Binary("/", top, reduce(partial(Binary, "*"), below)) if below else top


def on_range(name: str, low: Node | None, high: Node | None) -> Line:
    operands = [each for each in (low, Name(name), high) if each is not None]
    if len(operands) == 1:
        return Line("", "")
    chain = (
        Compare((Name(name), low), (">=",))
        if low and not high
        else Compare(tuple(operands), ("<=",) * (len(operands) - 1))
    )
    return words(", for ") + formula(chain)


def _on_support(name: str, density: LogDensity) -> Line:
    return on_range(name, *(None if end.is_infinite else to_node(end) for end in (density.low, density.high)))


def statement_lines(graph: Graph) -> list[Line]:
    """The statements as written, the constants, and the reminder that N takes a variance."""
    statements = notation.parse_program(graph.text).statements
    lines = [
        formula(each.target) + Line(" ~ ", r" \sim ") + words(str(graph.priors[each.name]))
        if each.name in graph.priors
        else formula(each)
        for each in statements
        if each.name not in graph.given
    ]
    lines += [words(f"{name} = {number(value)}") for name, value in graph.given.items()]
    for name, coding in graph.codings.items():
        if any(label != number(value) for label, value in coding.numbers.items()):
            pairs = ", ".join(f"{label} is {value:g}" for label, value in coding.numbers.items())
            lines.append(words(f"In the formulas for {name}, {pairs}."))
    for order in graph.orders:
        lines.append(
            words("The prior is truncated to ")
            + formula(Compare(tuple(map(to_node, order.cuts)), ("<",) * (len(order.cuts) - 1)))
        )
    draws = (draw for each in statements for draw in notation.draws_in(each))
    if any(each.written and each.written.name == "N" and not each.written.named for each in draws):
        lines.append(words("In N(m, v), v is the variance."))
    return lines


def prior_line(parameter: Parameter) -> Line:
    """A prior that was written without its constant, as the compiler worked it out."""
    density = parameter.density
    log = terms_with(density.log, parameter.symbol)
    line = density_of(parameter.name, parameter.parents) + PROPORTIONAL + formula(exponentiated(log))
    line += _on_support(parameter.name, density)
    if not parameter.is_proper:
        return line + words(" (improper)")
    return (
        line + words(f", which is {parameter.law}")
        if parameter.law and parameter.law.method == "closed form"
        else line
    )


def model_steps(graph: Graph) -> list[Step]:
    steps = [step("Model", statement_lines(graph))]
    if unnormalised := [each for each in graph.parameters.values() if is_unnormalised(each.node)]:
        steps.append(
            step(
                "Prior", [line for each in unnormalised for line in (*_reason(graph, each), prior_line(each))]
            )
        )
    return [*steps, step("Likelihood of one observation", map(_likelihood_line, graph.observed.values()))]


def _reason(graph: Graph, parameter: Parameter) -> list[Line]:
    name, word = parameter.name, str(untruncated(parameter.node)[0])
    if word == "jeffreys":
        others = ", with the other parameters held fixed" if len(graph.parameters) > 1 else ""
        return [words(f"Jeffreys' prior of {name} is the root of its Fisher information{others}.")]
    if word != "invariant":
        return []
    if role := Roles(graph).get(name):
        flat_in = name if role == "location" else f"log({name})"
        return [words(f"{name} is a {role}, so the invariant prior is flat in {flat_in}.")]
    return [
        words(f"{name} is a function of a location or a scale, whose invariant prior carries over to it.")
    ]


def _likelihood_line(variable: Observed) -> Line:
    density, left = variable.density, density_of(variable.name, variable.parents)
    if density.log.has(Opaque, Gate):
        return left + words(f" is the law of {variable.node}")
    of_row = {*variable.covariates, *(each.name for each in variable.symbols)}
    log = sp.Add(*(term for term in sp.Add.make_args(density.log) if names_in(term) - of_row))
    return left + PROPORTIONAL + formula(exponentiated(log)) + _on_support(variable.name, density)


def structure_steps(graph: Graph) -> list[Step]:
    lines = [words(f"{name} is a {role}.") for name, role in Roles(graph).items()]
    for name, parameter in graph.parameters.items():
        try:
            lines.append(words(f"The conjugate family of {name} is {conjugate_family(graph, parameter)}."))
        except Error:
            lines.append(words(f"{name} has no conjugate family that is known here."))
    statistics = [
        words(
            f"{name}: {', '.join(found)}"
            if (found := statistics_of(variable))
            else f"{name}: every value is needed"
        )
        for name, variable in graph.observed.items()
    ]
    return [step("Sufficient statistics", statistics), *([step("Structure", lines)] if lines else [])]


def data_step(data: Data) -> Step:
    is_sufficient = all(batch.split for batch in data.batches)
    return step(
        "Sufficient statistics" if is_sufficient else "Data",
        [_batch_line(each) for each in data.batches] or [words("None.")],
    )


def _batch_line(batch: Batch) -> Line:
    x, split = batch.variable.symbol, batch.split
    remarks = [
        f"censored on {'both sides' if batch.censoring == 'both' else f'the {batch.censoring}'}"
    ] * bool(batch.censoring) + [f"with weight {batch.weight:g}"] * (batch.weight != 1)
    line = words(f"{', '.join([batch.variable.name, *remarks])}: n = {batch.n}")
    if split is None:
        return line + words(", and every value is needed")
    values = [(Call("sum", (to_node(each),)), batch.total(each)) for each in split.statistics]
    values += [
        (Call("var", (to_node(a),)), batch.centred(a, b) / np.maximum(batch.n - 1, 1))
        for a, b in split.spreads
        if a == b
    ]
    values += [(Call("sum", (to_node(a * b),)), batch.sums.product(a, b)) for a, b in split.spreads if a != b]
    sides = [] if batch.censoring else edge_sides(batch.variable)
    values += [(Call("max" if side else "min", (to_node(x),)), batch.extreme(x, side)) for side in sides]
    for node, value in values:
        line += Line(", ", r",\ ") + equals(node, rounded(value))
    return line
