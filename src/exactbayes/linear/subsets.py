"""The fit of every subset of predictors, from one triangular factor of the centred data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import isclose

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import Moments, Table, listing
from exactbayes.errors import Error
from exactbayes.linear.centring import Centred, centred
from exactbayes.linear.comparison import require_complete_rows
from exactbayes.linear.formula import Terms, Variate
from exactbayes.notation import Binary, Name, Node, Number
from exactbayes.numerics.roots import EPSILON
from exactbayes.numerics.special import NEAR_UNDERFLOW

# A column with less of its variance left than this is a sum of the others, to the rounding of their products.
_COLLINEAR = 1e-11
# Below this 1 - R², the residual sum of squares has lost enough digits to be worth a second pass.
_CLOSE_FIT = 1e-4
# The most that rounding may do to a computed column, as a share of its spread, and to a sum of squares.
_WORST_COMPUTED, _WORST_RELATIVE_ERROR = 1e-6, 1e-3
# A column with a smaller share than this in a collinearity is there by rounding, and is not named.
_UNINVOLVED = 1e-6


@dataclass(frozen=True)
class Factorisation:
    """The upper triangle R, where R'R is the correlation matrix of the predictors and, last, the response.

    Attributes:
        terms: The predictors. Polynomials in columns far from zero are held less their constant part.
        mean: Each variable's mean, less any such constant.
        spread: The root of its sum of squares about that.
        rounding: A bound on the relative error of any residual sum of squares.
        is_binary: Whether the response holds only 0 and 1.
    """

    n: int
    dropped: int
    terms: Centred
    mean: Floats
    spread: Floats
    triangle: Floats
    rounding: float
    is_binary: bool


def factorise(table: Table, terms: Terms, response: Variate) -> Factorisation:
    predictors = centred(table.moments, [term.product for term in terms], response.node)
    nodes, labels = [*predictors.basis, response.node], [*map(str, terms), response.label]
    moments = table.moments(nodes)
    require_complete_rows(moments.n, moments.dropped, labels, table.name)
    if moments.n < len(terms) + 2:
        raise Error(
            f"There are too many terms for the rows: {listing(labels[:-1])} need at least {len(terms) + 2} "
            f"complete rows, and {table.name} has {moments.n}. Leave some terms out."
        )
    require_spread(moments.squares, [*predictors.described(labels[:-1]), labels[-1]])
    spread, computed = (
        np.sqrt(moments.squares),
        predictors.rounding + rounding_of_computed(moments, nodes, labels),
    )
    triangle = independent_triangle(moments.scatter / spread / spread[:, None], labels, last_may_depend=True)
    rounding = 4 * EPSILON * float(np.sum(np.linalg.inv(triangle[:-1, :-1]) ** 2))
    size = 1 + np.abs(np.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])).sum()
    if triangle[-1, -1] ** 2 < _CLOSE_FIT:
        rounding += _refit_residual(table, nodes, moments, triangle)
    else:
        rounding += 4 * EPSILON * size**2 / triangle[-1, -1] ** 2
    rounding += computed * size / max(triangle[-1, -1], NEAR_UNDERFLOW)
    if not rounding < _WORST_RELATIVE_ERROR:
        raise Error(
            f"{response.label} is fitted perfectly by {listing(labels[:-1])}, to within rounding, so the Bayes "
            "factor is infinite. Leave out the columns that it was computed from."
        )
    mean = moments.mean
    # Between 0 and 1, only the ends themselves give so large a variance.
    is_binary = (moments.minimum[-1], moments.maximum[-1]) == (0, 1) and isclose(
        moments.squares[-1], moments.n * mean[-1] * (1 - mean[-1])
    )
    if predictors.is_reduced:
        mean[:-1] = mean[:-1] @ predictors.weights
        columns = (triangle * spread)[:, :-1] @ predictors.weights
        spread[:-1] = np.linalg.norm(columns, axis=0)
        triangle[:, :-1] = columns / spread[:-1]
        rounding += rounding_of_subsets(triangle[:-1, :-1], labels)
    return Factorisation(
        moments.n, moments.dropped, predictors, mean, spread, triangle, rounding, bool(is_binary)
    )


def require_spread(squares: Floats, labels: Sequence[str]) -> None:
    for label, square in zip(labels, squares, strict=True):
        if not square > 0:
            raise Error(f"{label} is constant: it has the same value in every complete row. Leave it out.")


def rounding_of_computed(moments: Moments, nodes: Sequence[Node], labels: Sequence[str]) -> float:
    """How far arithmetic on the columns may have moved any variable, as a share of its spread."""
    shares = EPSILON * (1 + np.abs(moments.mean) / np.sqrt(moments.squares / moments.n))
    shares *= [not isinstance(node, Name) for node in nodes]
    if shares.max() > _WORST_COMPUTED:
        raise Error(
            f"{labels[shares.argmax()]} varies so little beside its size that rounding spoils it. "
            "Subtract a typical value from its columns first."
        )
    return float(shares.max())


def rounding_of_subsets(columns: Floats, labels: Sequence[str]) -> float:
    """How far rounding may turn the span of some of the columns of a triangle, each of length one."""
    if not (rounding := EPSILON * float(np.linalg.norm(np.linalg.inv(columns)))) < _WORST_RELATIVE_ERROR:
        raise Error(
            f"{labels[int(columns.diagonal().argmin())]} is so nearly a sum of other terms that rounding spoils the "
            "comparison of models. Subtract a typical value from its columns first."
        )
    return rounding


def independent_triangle(correlation: Floats, labels: Sequence[str], last_may_depend: bool = False) -> Floats:
    """Cholesky's factor, a row at a time so as to name the first column that the earlier ones determine."""
    triangle = np.zeros_like(correlation)
    for j, label in enumerate(labels):
        row = correlation[j, j:] - triangle[:j, j] @ triangle[:j, j:]
        if row[0] > _COLLINEAR:
            triangle[j, j:] = row / np.sqrt(row[0])
        elif not (last_may_depend and j == len(labels) - 1):
            slopes = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j]))
            involved = np.flatnonzero(slopes > _UNINVOLVED * slopes.max()).tolist()
            partners = {labels[i]: None for i in involved if labels[i] != label}
            raise Error(
                f"{label} is collinear with {listing(list(partners))}: the data cannot tell their effects "
                f"apart. Leave one of them out{', or centre the columns first' * (':' in label or '^' in label)}."
            )
    return triangle


def _refit_residual(table: Table, nodes: list[Node], moments: Moments, triangle: Floats) -> float:
    """Mend the last column from the rows' own residuals, as 1 - R² has lost its digits. Gives their error."""
    spread, upper = np.sqrt(moments.squares), triangle[:-1, :-1]
    slopes = np.linalg.solve(upper, triangle[:-1, -1])
    weights = np.append(-slopes / spread[:-1], 1 / spread[-1])
    parts = [
        Binary("*", Number(float(weight)), Binary("-", node, Number(float(mean))))
        for weight, node, mean in zip(weights, nodes, moments.mean, strict=True)
    ]
    residual = reduce(lambda left, right: Binary("+", left, right), parts)
    products = table.moments([*nodes[:-1], residual], extremes=False).scatter[-1]
    left_over = np.linalg.solve(upper.T, products[:-1] / spread[:-1])
    triangle[:-1, -1] += left_over
    triangle[-1, -1] = np.sqrt(max(products[-1] - left_over @ left_over, 0.0))
    return float(4 * EPSILON * (1 + np.abs(slopes).sum()) / max(triangle[-1, -1], NEAR_UNDERFLOW))


def unexplained_shares(triangle: Floats, widths: Sequence[int]) -> Floats:
    """1 - R² for every subset of terms with so many columns each. Bit j of a subset's place says if it has the jth.

    The subsets double at each term. To take it in is to drop the factor's first rows and columns. To leave
    it out is to drop the columns and rotate what remains into a triangle again. No sum of squares is ever
    subtracted from another.
    """
    factors = triangle[:, :, None]
    for width in widths:
        without = factors
        for _ in range(width):
            without = without[:, 1:].copy()
            for j in range(len(without) - 1):
                upper, lower = without[j, j:], without[j + 1, j:]
                length = np.hypot(upper[0], lower[0])
                cos, sin = upper[0] / length, lower[0] / length
                upper[:], lower[:] = cos * upper + sin * lower, cos * lower - sin * upper
            without = without[:-1]
        factors = np.concatenate([without, factors[width:, width:]], axis=2)
    shares: Floats = np.minimum(np.square(factors[0, 0]), 1.0)
    return shares
