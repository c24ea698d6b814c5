"""Weighted sums of an expression over rows of covariates, such as a mean risk, and the laws of functions of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import MOST_WORK
from exactbayes.errors import Error
from exactbayes.laws import Law, Point
from exactbayes.models.general.posterior import GeneralPosterior
from exactbayes.models.general.predictors import Predictor
from exactbayes.models.general.terms import Rows, Term, picked, size_of
from exactbayes.models.symbolic import Expr, Quantity, Values, names_in, to_sympy
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.models.symbolic.symbols import Opaque, Routine
from exactbayes.notation import Binary, Name, Node, Number, evaluate, substitute
from exactbayes.numerics.logs import quiet
from exactbayes.progress import with_progress

AREA = "area"
"""In a sum's expression, area(c, k, a, b) is the integral of exp(-c*(t^k - a^k)) over t from a to b."""
# What is left of a sum after this much cancellation is rounding.
_CANCELLED = 1e-13
_LEAST_POINTS = 4096
# Where one order agrees with the next so nearly, the next is right to rounding.
_ORDERS, _AGREED, _MOST_KINDS = (12, 16, 24, 40), 1e-9, 8


def _area(rate: Any, power: Any, start: Any, end: Any) -> Any:
    rate = np.clip(rate, 1e-300, 1e300)
    shape, low, high = 1 / power, np.minimum(rate * start**power, 600), rate * end**power
    share = special.gammainc(shape, high)
    if np.any(start):
        upper = special.gammaincc(shape, low) - special.gammaincc(shape, high)
        share = np.where(low > shape, upper, share - special.gammainc(shape, low))
    area = np.exp(np.log(share) + low + special.gammaln(1 + shape) - shape * np.log(rate))
    return np.where(share > 0, np.fmin(area, end - start), np.where(high < 1, end - start, 0.0))


_AREA = Routine(_area)


class RowSum:
    """An expression of the parameters and of the rows' columns, summed with their weights."""

    def __init__(self, posterior: GeneralPosterior, node: Node, rows: Rows) -> None:
        symbols = {name: Quantity(name) for name in rows.columns} | posterior.graph.symbols

        def translated(part: Node) -> Expr:
            return to_sympy(part, symbols, lambda call: Opaque(_AREA, *map(translated, call.children)))

        expression = translated(posterior.graph.inline(node))
        self.term = Term(expression, rows.only(names_in(expression)).merged(), "")
        self.unknowns = {
            name: each for name, each in posterior.problem.unknowns.items() if name in self.term.parameters
        }

    @quiet
    def at(self, values: Values) -> Any:
        """At points along the last axis. A parameter with levels has those down its first."""
        if not len(self.term.rows):
            return 0.0
        first, *fuller = self._ever_fuller
        totals, doubtful = first.total(values), np.arange(size_of(values))
        for term in fuller:
            before, totals[doubtful] = totals[doubtful], term.total(picked(values, doubtful))
            doubtful = doubtful[~np.isclose(before, totals[doubtful], _AGREED, 0, equal_nan=True)]
            if not len(doubtful):
                break
        return totals

    @cached_property
    def _ever_fuller(self) -> list[Term]:
        """A smooth function's sum over many values of one column is its sum over a few of their Gauss nodes."""
        rows = self.term.rows
        if not rows.columns:
            return [self.term]
        name = max(rows.columns, key=lambda each: len(np.unique(rows.columns[each])))
        others = [x for key, x in rows.columns.items() if key != name]
        kinds = np.unique([rows.weights > 0, *others, *rows.codes.values()], axis=1, return_inverse=True)[1]
        count = kinds.max() + 1
        orders = [each for each in _ORDERS if 3 * each * count <= len(rows) and count <= _MOST_KINDS]
        rules = ([_gauss(rows.take(kinds == kind), name, order) for kind in range(count)] for order in orders)
        fewer = [replace(self.term, rows=Rows.joined(each).merged()) for each in rules if orders[1:]]
        return [*fewer, self.term]

    def linear(self) -> Node | None:
        """The sum as an expression of the elements, if it is linear in them."""
        linear, rows = linear_in(self.term.log, self.term.parameters), self.term.rows
        if linear is None or not len(rows) or not linear.slopes:
            return None
        predictor = Predictor(linear, rows)
        parts: list[Node] = [
            Number(0.0 if predictor.offset is None else float(rows.weights @ predictor.offset[:, 0]))
        ]
        for name, slopes in predictor.slopes.items():
            codes = rows.codes.get(name, np.zeros(len(rows), np.intp))
            totals, sizes = (
                np.bincount(codes, each) for each in (slopes * rows.weights, np.abs(slopes * rows.weights))
            )
            elements = self.unknowns[name].elements
            kept = np.flatnonzero(np.abs(totals) > _CANCELLED * sizes)
            parts += [Binary("*", Number(float(totals[k])), Name(elements[k])) for k in kept]
        return _total(parts)


def _gauss(rows: Rows, name: str, order: int) -> Rows:
    """Gauss's rule for the rows' own distribution along one column, by Lanczos's iteration."""
    if len(rows) <= order:
        return rows
    x = rows.columns[name] - (centre := rows.columns[name].mean())
    basis = np.sqrt(rows.weights / rows.weights.sum())[None]
    for _ in range(order - 1):
        new = x * basis[-1]
        for _ in range(2):
            new -= basis @ new @ basis
        basis = np.vstack([basis, new / np.linalg.norm(new)])
    nodes, vectors = np.linalg.eigh(basis * x @ basis.T)
    like = rows.take(np.arange(order))
    return Rows(rows.weights.sum() * vectors[0] ** 2, {**like.columns, name: centre + nodes}, like.codes)


def _total(parts: Sequence[Node]) -> Node:
    half = len(parts) // 2
    return Binary("+", _total(parts[:half]), _total(parts[half:])) if half else parts[0]


@with_progress
@quiet
def law_of_sums(
    posterior: GeneralPosterior, node: Node, sums: Mapping[str, RowSum], sampled: bool = False
) -> Law:
    """The law of an expression whose names are the sums. `sampled` says that a standard error will do."""
    linear = {name: each for name, total in sums.items() if (each := total.linear()) is not None}
    if len(linear) == len(sums):
        return posterior.solution.law_of(substitute(node, linear))
    if not any(len(each.term.rows) and each.unknowns for each in sums.values()):
        return Point(evaluate(node, {name: each.at({}) for name, each in sums.items()}))
    if (count := sum(len(each.term.rows) for each in sums.values())) * _LEAST_POINTS > MOST_WORK:
        raise Error(
            f"A mean over {count:,} different rows passes the limit on work. Take it over a sample of them."
        )
    # Only the groups that some row is in are needed.
    places = {
        name: np.unique(np.concatenate([each.term.rows.codes.get(name, [0]) for each in sums.values()]))
        for total in sums.values()
        for name in total.unknowns
    }
    elements = [posterior.problem.unknowns[name].elements[k] for name, own in places.items() for k in own]
    return posterior.solution.law_of_function(partial(_value, node, sums, places), elements, sampled)


def _value(node: Node, sums: Mapping[str, RowSum], places: Mapping[str, Any], points: Floats) -> Floats:
    values, start = {}, 0
    grouped = {name for each in sums.values() for name in each.term.rows.codes}
    for name, own in places.items():
        whole = np.zeros((own[-1] + 1, len(points)))
        whole[own] = points.T[start : (start := start + len(own))]
        values[name] = whole if name in grouped else whole[0]
    return np.asarray(evaluate(node, {name: each.at(values) for name, each in sums.items()}))
