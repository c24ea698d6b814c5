"""Every subset of a linear regression's predictors, under Zellner and Siow's prior."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats
from exactbayes.data import NotNumeric, Table, open_table
from exactbayes.errors import Error
from exactbayes.inference.checks.rows import Unread, changed_since
from exactbayes.linear.coding import (
    Columns,
    Levels,
    Regressor,
    columns_of,
    indicated,
    levels_of,
    plain_columns,
    predictors_of,
    require_values,
    text_columns,
)
from exactbayes.linear.comparison import Evidences, LinearComparison, checked_scale, require_complete_rows
from exactbayes.linear.estimates import Estimates
from exactbayes.linear.explain import explain_regression
from exactbayes.linear.formula import Terms, Variate, parse_formula, variables_of
from exactbayes.linear.models import Models
from exactbayes.linear.parameters import Parameters
from exactbayes.linear.rows import DesignMatrix, require_same_rows
from exactbayes.linear.shrinkage import RegressionModels
from exactbayes.linear.space import Listed, ModelPrior, ModelSpace, kept_terms
from exactbayes.linear.subsets import factorise, unexplained_shares
from exactbayes.notation import Node, evaluate, names
from exactbayes.numerics.logs import quiet
from exactbayes.procedures.gprior import DEFAULT_R2_SCALE, r2_log_bf
from exactbayes.results import DataUsed, Derivation, recorded

MAX_PREDICTORS = 20
INTERCEPT = "(intercept)"
_FARTHEST = 1e20


@recorded
def regression(
    formula: str, data: Any, *, scale: float = DEFAULT_R2_SCALE, prior: ModelPrior = None, keep: Listed = None
) -> "Regression":
    """Compare the regressions on every subset of the predictors.

    Args:
        formula: Such as "mpg ~ wt + log(hp)" or "mpg ~ .". A model with `a:b` always has `a` and `b`. Text columns
            and `C(x)` are factors, whose levels enter and leave together.
        data: A file, a mapping of columns or a data frame. Rows with a missing value are left out of all models.
        scale: The scale of the Cauchy prior on the standardised slopes.
        prior: On the models: "uniform" (the default), "beta-binomial", "beta-binomial(a, b)", "Bernoulli(p)",
            or a weight for each.
        keep: Terms that every model has, the null too. Up to 20 others can be compared.
    """
    table = open_table(data)
    response, terms, factors, _ = parse_formula(formula, table.find, table.columns)
    kept = kept_terms(keep, terms, table)
    if len(terms) - len(kept) > MAX_PREDICTORS:
        raise Error(
            f"There are {len(terms) - len(kept)} predictors to compare; the limit is {MAX_PREDICTORS}, or "
            f"{2**MAX_PREDICTORS:,} models. Leave some out, or put those that are not in question in keep=."
        )
    space = ModelSpace(response, terms, kept, 2**MAX_PREDICTORS)
    return Regression(space, table, checked_scale(scale, "scale"), prior, factors)


class Regression(LinearComparison):
    """The result of `regression`.

    Attributes:
        r2: Each model's R², in the order of `names`.
        levels: Each factor's levels, the reference first.
    """

    def __init__(
        self,
        space: ModelSpace,
        table: Table,
        scale: float,
        prior: ModelPrior,
        factors: Mapping[str, str | None],
    ) -> None:
        self.unread = Unread(table)
        terms, self.levels = space.kept + space.free, dict[str, tuple[str, ...]]()
        try:
            # Numbers alone are summed where they lie, and need not fit in memory.
            found = None if factors else factorise(table, terms, space.response)
        except NotNumeric:
            found = None
        if found is None:
            table, self.levels = _with_indicators(table, terms, space.response, factors)
        self._coded = predictors_of(terms, self.levels)
        self._predictors = [each.numeric for each in self._coded]
        self._factors = found or factorise(table, self._predictors, space.response)
        self._widths = widths = list(Counter(each.term for each in self._coded).values())
        fixed, free = sum(widths[: len(space.kept)]), widths[len(space.kept) :]
        self._unexplained = unexplained_shares(self._factors.triangle[fixed:, fixed:], free)[space.codes]
        self._sizes = np.bitwise_count(space.codes).astype(int) + fixed
        for bit in np.flatnonzero(np.array(free) > 1).tolist():
            self._sizes += (space.codes >> bit & 1) * (free[bit] - 1)
        self._unexplained[self._sizes == 0] = 1.0
        used = DataUsed(space.response.label, self._factors.n, self._factors.dropped, source=table.name)
        super().__init__(space, {"scale": scale}, prior, used)

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the result."""
        advice = f"{self.space.response.label} holds only 0 and 1. For logistic regression, use glm."
        return [advice] * self._factors.is_binary

    @property
    def r2(self) -> Floats:
        return 1 - self._unexplained

    def _evidences(self, scales: Mapping[str, float], places: NDArray[np.intp]) -> Evidences:
        n, sizes, unexplained = self._factors.n, self._sizes[places], self._unexplained[places]
        log, errors = r2_log_bf(1 - unexplained, n, sizes, scales["scale"], unexplained)
        errors = np.where(sizes > 0, errors + n / 2 * self._factors.rounding, 0.0)
        return Evidences(np.asarray(log), errors, "quadrature")

    def table(self, rows: int | None = None) -> dict[str, Any]:
        return super().table(rows) | {"r2": self.r2[self.ranking[:rows]]}

    @recorded
    def coefficients(self, model: str | None = None, level: float = 0.95) -> Estimates:
        """The intercept and slopes, averaged over the models or within the one that is named.

        An averaged slope is exactly zero with the probability that its term is left out.
        """
        weights, data = np.exp(self.log_shares(model)), self._factors
        inclusion = np.minimum([weights[column].sum() for column in self._columns.T], 1.0)
        slopes = np.eye(len(data.spread))[1:] / data.spread[:-1, None]
        rows = np.vstack([self._rows_at(-data.terms.constants[None]), slopes])
        keys = {"term": [INTERCEPT, *map(str, self._predictors)]}
        parameters = Parameters(self, model, "beta", keys, rows)
        return Estimates("Coefficients", parameters, level, {"inclusion": np.append(1.0, inclusion)})

    @recorded
    def predict(
        self,
        data: Any = None,
        /,
        model: str | None = None,
        level: float = 0.95,
        noise: bool = True,
        **values: Any,
    ) -> Estimates:
        """The response at new values of the predictors, as in `predict(wt=3, hp=[100, 150])`.

        Args:
            data: The new rows as a file, a mapping or a data frame, if they are not given by name.
            model: Predict from this model alone, and not from the average.
            level: The probability of the intervals.
            noise: Whether to predict a new observation, or else the mean response.
        """
        taken = {"model", "level", "noise"} & {
            name for term in self.space.terms for name in names(term.product)
        }
        if taken and data is None:
            raise Error(
                f"{min(taken)} is both a column and an option of predict, so give the new values as a table: "
                f"predict({{'{min(taken)}': [1, 2], ...}})."
            )
        if (data is None) == (not values):
            raise Error(
                "Give the predictors' new values either as a table or by name, as in predict(x=[1, 2])."
            )
        needed = self._columns[-1 if model is None else self.index(model)]
        data = open_table(data) if isinstance(data, str | PathLike) else data
        shifted = list(compress(self._factors.terms.shifted, needed))
        given = _design(values or data, list(compress(self._coded, needed)), shifted, self.levels)
        rows = np.zeros((len(given), len(needed)))
        rows[:, needed] = given
        if (np.abs(rows - self._factors.mean[:-1]) / _FARTHEST > self._factors.spread[:-1]).any():
            raise Error(f"A new value is over {_FARTHEST:g} times the data's spread away. Check its units.")
        return Estimates(
            f"{'Predictions' if noise else 'Means'} of {self.space.response.label}",
            Parameters(self, model, "row", {"row": range(len(rows))}, self._rows_at(rows), bool(noise)),
            level,
            new_data=DataUsed("new rows", len(rows), source=data.name) if isinstance(data, Table) else None,
        )

    def explain(self) -> Derivation:
        """The model, the prior and the integral, with the numbers of the best model."""
        best = self.index(self.best)
        return explain_regression(self, self._factors.n, int(self._sizes[best]), float(self.r2[best]))

    @property
    def _columns(self) -> Flags:
        terms = np.roll(self.space.includes, len(self.space.kept), axis=1)
        return np.repeat(terms, self._widths, axis=1) if self.levels else terms

    @property
    def models(self) -> Models:
        return RegressionModels(self._factors, self._columns, self._unexplained, self.scales["scale"])

    @quiet
    def design(self) -> DesignMatrix:
        factors, response = self._factors, self.space.response
        numbers, labels = columns_of([response, *variables_of(self.space.terms)], self.levels)
        columns = Columns.read(open_table(self.unread.data), numbers, labels)
        values = indicated(columns.take(columns.is_complete).within(self.levels), self.levels)
        found = np.column_stack([evaluate(node, values) for node in (*factors.terms.shifted, response.node)])
        if len(found) != factors.n:
            raise changed_since(response.label)
        require_same_rows(
            (found - factors.mean) / factors.spread, factors.triangle.T @ factors.triangle, response.label
        )
        return DesignMatrix(found[:, -1], self._rows_at(found[:, :-1]), self.models)

    def _rows_at(self, values: Floats) -> Floats:
        """What weighs the intercept and the standardised slopes in the mean at these values of the predictors."""
        return np.insert((values - self._factors.mean[:-1]) / self._factors.spread[:-1], 0, 1.0, axis=1)


def _with_indicators(
    table: Table, terms: Terms, response: Variate, factors: Mapping[str, str | None]
) -> tuple[Table, dict[str, tuple[str, ...]]]:
    """The columns in memory, with one for each level of a factor; and those levels."""
    if response.column is not None and text_columns(table, [response.column], declared=False):
        raise Error(
            f"The response {response.label} holds words. Use glm, with the binomial or ordinal family."
        )
    plain = [column for column in plain_columns(terms) if column not in factors]
    references = dict.fromkeys(text_columns(table, plain, declared=False)) | dict(factors)
    numbers, labels = columns_of([response, *variables_of(terms)], references)
    columns = Columns.read(table, numbers, labels)
    complete = columns.take(columns.is_complete)
    require_complete_rows(len(complete), len(columns) - len(complete), [*numbers, *labels], table.name)
    levels = levels_of(complete, {name: references[name] for name in labels})
    # Too many levels are refused before any has a column.
    predictors_of(terms, levels)
    coded = open_table(indicated(columns, levels))
    coded.name = table.name
    return coded, levels


def _design(data: Any, predictors: list[Regressor], nodes: list[Node], levels: Levels) -> Floats:
    """The predictors' values in new rows, as `nodes` spell them."""
    if not predictors:
        raise Error("The intercept alone predicts the same for every row. Name another model.")
    numbers, labels = columns_of(variables_of(each.term for each in predictors), levels)
    values = indicated(Columns.new(data, numbers, labels).within(levels), levels)
    with np.errstate(all="ignore"):
        rows = np.column_stack([evaluate(node, values) for node in nodes])
    for predictor, column in zip(predictors, rows.T, strict=True):
        require_values(str(predictor.numeric), np.isfinite(column))
    return rows
