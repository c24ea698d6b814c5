"""A posterior under a nearby prior, from the rule of one that is known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import Known
from exactbayes.models.general.density import OuterDensity
from exactbayes.models.general.outer import Line
from exactbayes.models.general.space import Space
from exactbayes.models.general.terms import Term
from exactbayes.models.symbolic import Values


class Solved(NamedTuple):
    """A block's log density and its integral."""

    density: OuterDensity
    outer: Line | Space


# Each front end has its own way to write its model again, so the points cannot be handed down as an argument.
_LENT: ContextVar[Sequence[Solved]] = ContextVar("lent", default=())


@contextmanager
def lending(solved: Sequence[Solved]) -> Iterator[None]:
    """Let the fits that are made meanwhile try these points first."""
    token = _LENT.set(solved)
    try:
        yield
    finally:
        _LENT.reset(token)


def borrowed(density: OuterDensity) -> Known[Any] | None:
    """A lent integral over the same variables, which only the terms that differ reweight."""
    for known, outer in _LENT.get():
        if _shape_of(known) != _shape_of(density):
            continue
        old, new = _without(known, density), _without(density, known)
        # Integrals over each group cost more at full accuracy than a fresh rule does.
        is_cheap = all(each.method == "closed form" for each in (*old.collapses, *new.collapses))
        if is_cheap and not _unmatched(known.problem.conditions, density.problem.conditions):
            return outer.as_known(partial(_log_ratio, new, old))
    return None


def _shape_of(density: OuterDensity) -> object:
    unknowns = density.problem.unknowns.values()
    ranges = [(each.name, each.low, each.high, each.levels, each in density.free) for each in unknowns]
    return ranges, dict(density.problem.fixed), len(density.problem.conditions)


def _without(density: OuterDensity, other: OuterDensity) -> OuterDensity:
    """The terms and collapses that the other density does not have."""
    inner = {term for each in density.collapses for term in each.terms}
    terms = [term for term in density.problem.terms if term not in inner]
    others = [term for term in other.problem.terms if not any(term in each.terms for each in other.collapses)]
    collapses = [
        own
        for own in density.collapses
        if not any(
            len(own.terms) == len(e.terms) and not _unmatched([*own.terms], [*e.terms])
            for e in other.collapses
        )
    ]
    return OuterDensity(density.problem, density.free, _unmatched(terms, others), collapses)


def _unmatched(terms: Sequence[Term], others: Sequence[Term]) -> list[Term]:
    left, found = list(others), []
    for term in terms:
        if (twin := next((each for each in left if _is_same(term, each)), None)) is None:
            found.append(term)
        else:
            left.remove(twin)
    return found


def _is_same(term: Term, other: Term) -> bool:
    ours, theirs = ({"": rows.weights, **rows.columns, **rows.codes} for rows in (term.rows, other.rows))
    is_alike = term.owner == other.owner and term.log == other.log and ours.keys() == theirs.keys()
    return is_alike and all(np.array_equal(each, theirs[name]) for name, each in ours.items())


def _log_ratio(new: OuterDensity, old: OuterDensity, values: Values) -> Floats:
    return new(values) - old(values)
