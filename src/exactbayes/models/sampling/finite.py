"""The values of outcomes that have finitely many, whatever the parameters are."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.inference.cohort import Categories
from exactbayes.models.graph import ROW_INDEX, Observed
from exactbayes.models.symbolic import evaluate, names_in
from exactbayes.notation import Draw, has_draw


def is_finite(variable: Observed) -> bool:
    ends = variable.is_discrete and (variable.density.low, variable.density.high)
    return bool(ends) and all(
        not each.is_infinite and names_in(each) <= set(variable.covariates) for each in ends or ()
    )


def categories_of(
    made: Sequence[Observed],
    analysed: Sequence[Observed] | None,
    places: Iterable[tuple[Flags, Mapping[str, float]]],
    most: int,
) -> Categories | None:
    """Each place tells which variables it has, and its covariates. Draws are pooled only as they are `analysed`."""
    found, draws = list[tuple[int, tuple[Floats, ...]]](), []
    for place, (is_own, columns) in enumerate(places):
        draws.append(1)
        each = []
        for k, variable in enumerate(made):
            low, high = (
                float(evaluate(end, columns)) for end in (variable.density.low, variable.density.high)
            )
            if not is_own[k]:
                each.append(np.full((1, *_shape(variable)), low))
            elif analysed and is_own.sum() == 1 and high > 0 and _is_pooled(variable, analysed[k]):
                draws[-1] = int(high)
                each.append(np.eye(len(variable.symbols)) if variable.is_vector else np.arange(2.0))
            elif variable.is_vector or (count := round((high - low) / _step(variable)) + 1) > most:
                return None
            else:
                each.append(np.linspace(low, high, count))
        if len(found) + prod(map(len, each)) > most:
            return None
        found += [(place, units) for units in product(*each)]
    owners, units = zip(*found, strict=True)
    named = {each.name: np.array(own) for each, own in zip(made, zip(*units, strict=True), strict=True)}
    return Categories(np.array(owners), np.array(draws), named)


def _shape(variable: Observed) -> tuple[int, ...]:
    return (len(variable.symbols),) * variable.is_vector


def _step(variable: Observed) -> float:
    slopes = (each.diff(variable.symbol) for each in variable.density.whole)
    return next((1 / abs(float(each)) for each in slopes if each.is_number and each), 1.0)


def _is_pooled(made: Observed, analysed: Observed) -> bool:
    """Whether both take a row as so many independent draws, so that only the totals of like rows matter."""
    first, second = made.plain_node, analysed.plain_node
    return (
        isinstance(first, Draw)
        and isinstance(second, Draw)
        and first.family == second.family in ("Binomial", "Multinomial")
        and first.arguments[0] == second.arguments[0]
        and not any(map(has_draw, (*first.arguments, *second.arguments)))
        and ROW_INDEX not in analysed.groupings
    )
