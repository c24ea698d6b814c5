"""The test of a correlation: Pearson's, partial or Kendall's, of two variables or of every pair of columns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.laws import Law
from exactbayes.procedures.inputs.checks import refuse_given
from exactbayes.procedures.inputs.pairing import paired_columns
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.pearson.model import CorrelationModel, observe_r, r_of_samples
from exactbayes.procedures.ranks.kendall import KendallModel, observe_tau
from exactbayes.procedures.standard.experiment import cached
from exactbayes.procedures.standard.result import StandardTest
from exactbayes.results import recorded

_EXPERIMENTS = {
    "pearson": lru_cache(maxsize=128)(CorrelationModel),
    "kendall": lru_cache(maxsize=128)(KendallModel),
}


class CorrelationMatrix(StandardTest):
    """The tests of every pair of some columns: a batch whose first two keys, `x` and `y`, name the pair."""

    @property
    def columns(self) -> list[str]:
        """The columns, in the order of `matrix`."""
        x, y, *_ = self.keys.values()
        return list(dict.fromkeys(map(str, [*x, *y])))

    def matrix(self, of: str | None = None) -> Floats:
        """A column of the table, such as "bf10", as a symmetric matrix. By default, the sample correlation.

        The diagonal is 1 for that, and otherwise NaN.
        """
        if len(self.keys) > 2:
            raise Error("With by= each level has a matrix of its own. Read them from to_frame().")
        table, correlation, columns = self.table(), next(iter(self.statistics)), self.columns
        if (of := of or correlation) not in (known := list(table)[2:]):
            raise Error(
                f"The table has no numbers called {of}.{suggest(of, known)} It has {', '.join(known)}."
            )
        matrix = np.full((len(columns),) * 2, 1.0 if of == correlation else np.nan)
        x, y = np.triu_indices(len(columns), 1)
        matrix[x, y] = matrix[y, x] = table[of]
        return matrix


@recorded
def correlation(
    x: Any = None,
    y: Any = None,
    *,
    method: str = "pearson",
    given: Any = None,
    columns: Sequence[str] | None = None,
    r: Any = None,
    n: Any = None,
    data: Any = None,
    by: By = None,
    axis: int | None = None,
    prior: str | Law | None = None,
    kappa: float | None = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayesian test of the correlation `rho`, from values, columns of `data`, or r and n.

    Args:
        x: The values of one variable, or its column; `y` is the other. Rows that lack either are dropped.
        method: "pearson", or "kendall" for the rank correlation `tau`.
        given: For a partial correlation, the variables to hold fixed. With `r`, their number.
        columns: In place of x and y, columns of `data` whose every pair is tested, each on the rows that it has.
        r: The sample correlation, of `n` pairs. Both broadcast to a batch.
        prior: The law of `rho`. By default, (rho + 1)/2 ~ Beta(1/kappa, 1/kappa), and tau = (2/pi) asin(rho).
        kappa: The width of that default. It is 1, the uniform law, unless given.
        null: By default `rho = 0`. The other options are those of `ttest`.
    """
    if (method := str(method).lower()) not in _EXPERIMENTS:
        raise Error(f'method= is "pearson" or "kendall", not {method}.{suggest(method, _EXPERIMENTS)}')
    seen: tuple[Any, Any]
    if method == "pearson" and columns is None:
        seen = observe_r(x, y, r, n, data, by, axis, given)
    else:
        refuse_given(
            "with columns=" if method == "pearson" else "for Kendall's tau, which needs values", r=r, n=n
        )
        if method == "kendall":
            refuse_given("for Kendall's tau: a partial correlation is Pearson's", given=given)
        samples = paired_columns(resolve(data, by, axis), x, y, given, columns)
        seen = observe_tau(samples) if method == "kendall" else r_of_samples(samples)
    experiment = cached(_EXPERIMENTS[method], prior, kappa)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    return (StandardTest if columns is None else CorrelationMatrix).of(
        experiment.posterior(*seen), hypotheses
    )
