"""Analysis of variance under the default priors of Rouder, Morey, Speckman and Province (2012)."""

import math
from collections.abc import Mapping
from copy import copy
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactbayes.data import Table, listing, open_table
from exactbayes.errors import Error
from exactbayes.inference.checks.rows import NoRows, Unread
from exactbayes.linear.coding import Columns
from exactbayes.linear.comparison import Evidences, LinearComparison, checked_scale
from exactbayes.linear.equations import Equations
from exactbayes.linear.estimates import Estimates
from exactbayes.linear.explain import explain_anova
from exactbayes.linear.fitting import Fitter
from exactbayes.linear.formula import FormulaTerm, Terms, Variate, parse_formula, variables_of
from exactbayes.linear.layout import CellLayout, read_layout
from exactbayes.linear.means import AnovaModels
from exactbayes.linear.models import Models
from exactbayes.linear.ordering import OrderTest, PartialOrder, order_of, ordered_evidence, read_pairs
from exactbayes.linear.pairwise import PairwiseTests, pairwise_tests
from exactbayes.linear.parameters import Parameters
from exactbayes.linear.rows import DesignMatrix, require_same_rows
from exactbayes.linear.space import Listed, ModelPrior, ModelSpace, kept_terms, names_in
from exactbayes.linear.wide import lengthened
from exactbayes.notation import evaluate, names
from exactbayes.procedures.gprior import DEFAULT_R2_SCALE
from exactbayes.results import DataUsed, Derivation, recorded

MAX_MODELS = 10_000
MAX_MEANS = 1000
_MOST_CHECKED_EFFECTS = 200


@recorded
def anova(
    formula: str,
    data: Any,
    *,
    random: Listed = None,
    covariates: Listed = None,
    wide: Listed = None,
    within: Listed = None,
    random_slopes: bool = True,
    scale: float = 0.5,
    random_scale: float = 1.0,
    covariate_scale: float = DEFAULT_R2_SCALE,
    prior: ModelPrior = None,
    keep: Listed = None,
) -> "Anova":
    """Compare the models of a factorial design. A model with an interaction always has its parts.

    Args:
        formula: Such as "len ~ supp*dose". Every column is a factor, numbers too, unless it is a covariate.
        data: A file, a mapping of columns or a data frame, with one row for each observation.
        random: Random factors, such as the subjects of repeated measures. Every model has them.
        covariates: Columns that are measurements. They are compared like any term, unless they are kept.
        wide: For data with a row for each subject, the columns of the repeated measurements. The formula's
            response is then any name for them, and the subjects are a random factor.
        within: A name for the factor whose levels those columns are. With several factors, each column's name
            ends in its level of each, as `rt_left_fast` does.
        random_slopes: Whether each repeated-measures effect varies from subject to subject, as in JASP.
            Without them the models are those of R's BayesFactor.
        scale: The scale of the Cauchy prior on the standardised fixed effects.
        random_scale: The same for random effects.
        covariate_scale: The same for the covariates' slopes.
        prior: On the models, as in `regression`.
        keep: Terms that every model has, the null too.
    """
    if random_slopes not in (True, False):
        raise Error(f"random_slopes is True or False, not {random_slopes!r}.")
    table = open_table(data)
    options = {"wide": wide, "within": within, "random": random, "covariates": covariates}
    if names_in(wide, "wide") or names_in(within, "within"):
        table, random = lengthened(table, formula, *(names_in(each, name) for name, each in options.items()))
    response, terms, *_ = parse_formula(formula, table.find, table.columns)
    subjects, measured = _columns(random, "random", table), _columns(covariates, "covariates", table)
    measured += [variable for variable in variables_of(terms) if variable.column is None]
    terms = _checked_terms(response, terms, subjects, measured)
    layout = read_layout(table, response, terms, subjects, measured)
    if random_slopes:
        terms = list(dict.fromkeys(terms + layout.slopes(terms)))
    kept = kept_terms(keep, terms, table) + [
        term for term in terms if layout.scale_of(term) == "random_scale"
    ]
    given = {"scale": scale, "random_scale": random_scale, "covariate_scale": covariate_scale}
    scales = {name: checked_scale(value, name) for name, value in given.items()}
    scales = {name: value for name, value in scales.items() if name in set(map(layout.scale_of, terms))}
    used = DataUsed(response.label, layout.n, layout.cells.dropped, source=table.name)
    result = Anova(ModelSpace(response, terms, kept, MAX_MODELS), layout, scales, prior, used)
    result.unread = Unread(table)
    return result


def _columns(given: Listed, option: str, table: Table) -> list[Variate]:
    return list({Variate.of(table.find(name)): None for name in names_in(given, option)})


def _checked_terms(
    response: Variate, terms: Terms, random: list[Variate], covariates: list[Variate]
) -> Terms:
    """The formula's terms, with any random factor or covariate that it does not mention."""
    for variable in (*random, *covariates):
        if variable == response or (variable in random and variable in covariates):
            raise Error(f"{variable.label} can be only one of the response, a random factor and a covariate.")
    terms = list(dict.fromkeys(terms + [FormulaTerm((variable,)) for variable in (*covariates, *random)]))
    known = set(terms)
    for term in terms:
        if not set(random).isdisjoint(term.variables):
            if not set(covariates).isdisjoint(term.variables):
                raise Error(
                    f"{term} crosses a random factor with a covariate, which is not supported. Leave it out."
                )
            continue
        parts = map(FormulaTerm, combinations(term.variables, len(term.variables) - 1))
        if lacking := [str(part) for part in parts if part.variables and part not in known]:
            raise Error(
                f"The formula has {term} without {listing(lacking)}. An interaction needs its parts: "
                f"write {str(term).replace(':', '*')}. Name a factor that is nested in another in random=."
            )
    if all(set(random) & set(term.variables) for term in terms):
        raise Error(
            "Every term is random, so there is nothing to compare. To test a factor, leave it out of random=."
        )
    return sorted(terms, key=lambda term: len(term.variables))


class Anova(LinearComparison):
    """The result of `anova`. Bayes factors are against the intercept with the random and kept terms.

    Attributes:
        layout: The factors and the cells' statistics.
    """

    def __init__(
        self,
        space: ModelSpace,
        layout: CellLayout,
        scales: dict[str, float],
        prior: ModelPrior,
        used: DataUsed,
    ) -> None:
        self.layout, self._fitter = layout, Fitter(layout, space.terms, len(space))
        super().__init__(space, scales, prior, used)

    @property
    def balanced(self) -> bool:
        """Whether the design's sums of squares are independent, so that every integral has one dimension."""
        return self._fitter.strata is not None

    def _evidences(self, scales: Mapping[str, float], places: NDArray[np.intp]) -> Evidences:
        return self._fitter.evidences(self.space.includes[places], scales)

    @property
    def models(self) -> Models:
        return AnovaModels(self._fitter, self)

    def design(self) -> DesignMatrix:
        """Each subject's effects are columns too, since a row's mean has them."""
        layout, fitter = self.layout, copy(self._fitter)
        width = sum(layout.width(layout.factors_of(term)) for term in self.space.terms)
        if layout.covariates.is_reduced or (layout.random and width > _MOST_CHECKED_EFFECTS):
            cause = (
                "products of covariates that lie far from zero"
                if layout.covariates.is_reduced
                else f"{width:,} effects"
            )
            raise NoRows(
                f"The rows of an analysis of variance with {cause} cannot be checked here. Fit it with eb.glm."
            )
        fitter.equations = Equations(layout, self.space.terms, eliminate_subjects=False)
        nodes = [layout.measures[0].product, *layout.covariates.basis]
        levels = {str(each.column): factor.levels for each, factor in layout.factors.items()}
        numbers = list({name: None for node in nodes for name in names(node)})
        columns = Columns.read(open_table(self.unread.data), numbers, list(levels))
        columns = columns.take(columns.is_complete).within(levels)
        measures = np.column_stack([evaluate(node, columns.numbers) for node in nodes])
        codes = {each: columns.factors[str(each.column)].codes for each in layout.factors}
        rows = fitter.equations.columns_at(codes, (measures - layout.whole.mean) / layout.unit)
        require_same_rows(rows, fitter.equations.gram, layout.response)
        return DesignMatrix(measures[:, 0], rows[:, :-1], AnovaModels(fitter, self))

    @recorded
    def means(self, term: str | None = None, model: str | None = None, level: float = 0.95) -> Estimates:
        """The posterior mean response in each cell, with the covariates at their means.

        Args:
            term: A factor, or several as in "supp:dose". The others' levels count alike. By default, all.
            model: Use this model alone, and not the average over the models.
            level: The probability of the intervals.
        """
        factors = self._factors(term)
        shape = [self.layout.levels(factor) for factor in factors]
        if math.prod(shape) > MAX_MEANS:
            raise Error(
                f"That is {math.prod(shape):,} means; the limit is {MAX_MEANS:,}. Name fewer factors."
            )
        codes = dict(zip(factors, np.indices(shape).reshape(len(shape), -1), strict=True))
        keys = {
            str(each.column): [self.layout.factors[each].levels[code] for code in codes[each]]
            for each in factors
        }
        cell = np.ravel_multi_index([self.layout.factors[factor].codes for factor in factors], shape)
        return Estimates(
            f"Means of {self.layout.response}",
            Parameters(self, model, "mu", keys, self._fitter.equations.means_of(codes)),
            level,
            {"n": np.bincount(cell, self.layout.cells.n, math.prod(shape)).astype(int)},
        )

    @recorded
    def pairwise(self, term: str | None = None, scale: float = math.sqrt(2) / 2) -> PairwiseTests:
        """A default t-test between every two levels of a factor, or cells of several, as in JASP.

        Each test uses its own two levels' data, and no covariates. With random factors, each level of the first
        gives one mean, and the tests of repeated measures are paired. Subjects who lack a cell are left out,
        unless most do.
        """
        return pairwise_tests(self.layout, self._factors(term), checked_scale(scale, "scale"), self.data)

    @recorded
    def order(self, hypothesis: str, factor: str | None = None, model: str | None = None) -> OrderTest:
        """The evidence that a factor's means are in an order, such as "ctrl < trt1 < trt2".

        Args:
            hypothesis: Chains of levels joined by `and`. Levels in brackets are not ordered among themselves:
                "ctrl < (trt1, trt2)".
            factor: Needed only where several factors have those levels.
            model: The model whose means are ordered. By default, the fullest.
        """
        variable, order = self._order(hypothesis, factor)
        place = len(self.space) - 1 if model is None else self.index(model)
        has, column = self.space.includes[place], self.space.terms.index(FormulaTerm((variable,)))
        if not has[column]:
            raise Error(
                f"The model {self.space[place]} has no effect of {variable.label}, so no order of its means."
            )
        rows = self._fitter.equations.means_of({variable: np.array(order.levels)})
        ordered = ordered_evidence(self._fitter.likelihood(has, self.scales), rows, order)
        equal = self._fitter.evidences(np.array([has & (np.arange(len(has)) != column)]), self.scales)
        log_joint, prior = min(ordered.log_value, self.log_evidences[place]), order.prior_probability
        return OrderTest(
            " ".join(hypothesis.split()),
            variable.label,
            self.space[place],
            prior,
            float(log_joint - self.log_evidences[place]),
            float(log_joint - math.log(prior) - equal.log[0]),
            math.hypot(ordered.error, max(self.errors[place], equal.errors[0])),
            self.data,
        )

    def explain(self) -> Derivation:
        """The model, the priors and the integrals."""
        return explain_anova(self, self.layout, self.balanced)

    def _factors(self, term: str | None) -> list[Variate]:
        factors = self.layout.fixed if term is None else variables_of(self.space.parse(term))
        if not factors or not set(factors) <= set(self.layout.fixed):
            fixed = listing([factor.label for factor in self.layout.fixed]) or "none"
            raise Error(
                f"This needs a fixed factor{f', and {term} is not one' if term else ''}. The design has {fixed}."
            )
        return factors

    def _order(self, hypothesis: str, factor: str | None) -> tuple[Variate, PartialOrder]:
        pairs, found, refusals = read_pairs(hypothesis), {}, []
        for variable in self._factors(factor):
            try:
                found[variable] = order_of(pairs, self.layout.factors[variable].levels, variable.label)
            except Error as refusal:
                refusals.append(str(refusal))
        if len(found) > 1:
            raise Error(
                f"{listing([each.label for each in found])} all have those levels. Name one in factor=."
            )
        if not found:
            raise Error(" ".join(refusals))
        return found.popitem()
