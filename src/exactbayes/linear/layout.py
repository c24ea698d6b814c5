"""An experiment's rows reduced to its cells, and the part that each term plays."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import Factor, Moments, Table, cross, listing
from exactbayes.data.labels import Codes
from exactbayes.errors import Error
from exactbayes.linear.centring import Centred, centred
from exactbayes.linear.coding import require_arithmetic, require_levels
from exactbayes.linear.comparison import require_complete_rows
from exactbayes.linear.formula import FormulaTerm, Terms, Variate, variables_of
from exactbayes.linear.subsets import require_spread, rounding_of_computed, rounding_of_subsets
from exactbayes.notation import names

Scale: TypeAlias = Literal["scale", "random_scale", "covariate_scale"]


@dataclass(eq=False)
class CellLayout:
    """The cells that occur, with the moments of the response and the covariates in each.

    Attributes:
        factors: Each cell's level of each factor, fixed or random.
        random: The random factors.
        measures: The response, then each covariate or product of covariates.
        covariates: Those measures but the response. The moments in `cells` are those of their basis.
    """

    factors: dict[Variate, Factor]
    random: list[Variate]
    measures: Terms
    covariates: Centred
    cells: Moments

    @cached_property
    def whole(self) -> Moments:
        return self.cells.pool()

    @property
    def n(self) -> int:
        return int(self.whole.n)

    @property
    def response(self) -> str:
        return str(self.measures[0])

    @cached_property
    def unit(self) -> Floats:
        """Each measure's root mean square about its mean."""
        return np.sqrt(self.whole.squares / self.n)

    @cached_property
    def deviations(self) -> Floats:
        """Each cell's means, standardised."""
        return self.cells.mean_minus(self.whole) / self.unit

    @cached_property
    def scatter(self) -> Floats:
        """Each cell's sums of squares and products about its own means, standardised."""
        scatter: Floats = self.cells.scatter / self.unit / self.unit[:, None]
        return scatter

    @cached_property
    def rounding(self) -> float:
        """The error that arithmetic on the columns leaves in a log Bayes factor."""
        nodes, labels = [self.measures[0].product, *self.covariates.basis], list(map(str, self.measures))
        rounding = self.covariates.rounding + rounding_of_computed(self.whole, nodes, labels)
        if self.covariates.is_reduced:
            rounding += rounding_of_subsets(self.weights, labels[1:])
        return self.n * rounding

    @cached_property
    def weights(self) -> Floats:
        """Each covariate as a column of length one, in the standardised basis."""
        columns = self.unit[1:, None] * self.covariates.weights
        return np.asarray(columns / np.linalg.norm(columns, axis=0))

    @property
    def fixed(self) -> list[Variate]:
        return [variable for variable in self.factors if variable not in self.random]

    def levels(self, factor: Variate) -> int:
        return len(self.factors[factor].levels)

    def factors_of(self, term: FormulaTerm) -> list[Variate]:
        return [variable for variable in term.variables if variable in self.factors]

    def scale_of(self, term: FormulaTerm) -> Scale:
        """The name of the scale that governs a term."""
        if any(variable not in self.factors for variable in term.variables):
            return "covariate_scale"
        return "random_scale" if any(variable in self.random for variable in term.variables) else "scale"

    def width(self, factors: Iterable[Variate]) -> int:
        """The number of effects: a fixed factor has one fewer than its levels."""
        return math.prod(self.levels(factor) - (factor not in self.random) for factor in factors)

    def groups(self, factors: Sequence[Variate]) -> tuple[Codes, Codes]:
        """Each cell's place among the combinations of these factors that occur, and one cell for each."""
        return cross([self.factors[factor] for factor in factors])

    def count(self, factors: Sequence[Variate]) -> int:
        return len(self.groups(factors)[1])

    def within(self, subject: Variate) -> list[Variate]:
        """The fixed factors that vary within some level of a random one."""
        return [factor for factor in self.fixed if self.count([subject, factor]) > self.levels(subject)]

    def slopes(self, terms: Terms) -> Terms:
        """A random term for each repeated-measures term, unless it would have just one row for each effect."""
        found = []
        for subject in self.random:
            within = set(self.within(subject))
            repeated = [FormulaTerm((subject,)) * term for term in terms if within >= set(term.variables)]
            found += [slope for slope in repeated if self.count(slope.variables) < self.n]
        return found

    def empty_cell(self, factors: Sequence[Variate]) -> str | None:
        """The first combination of these factors' levels that has no rows."""
        seen = set(zip(*(self.factors[factor].codes.tolist() for factor in factors), strict=True))
        for codes in product(*(range(self.levels(factor)) for factor in factors)):
            if codes not in seen:
                pairs = zip(factors, codes, strict=True)
                return ", ".join(f"{each.label} = {self.factors[each].levels[code]}" for each, code in pairs)
        return None


def read_layout(
    table: Table, response: Variate, terms: Terms, random: list[Variate], covariates: list[Variate]
) -> CellLayout:
    factors = [variable for variable in variables_of(terms) if variable not in covariates]
    products = (tuple(each for each in term.variables if each in covariates) for term in terms)
    measures = [FormulaTerm((response,)), *dict.fromkeys(FormulaTerm(each) for each in products if each)]
    if not factors:
        raise Error("The formula has covariates only, and no factor. Use regression for it.")
    # A covariate can be taken out of another only if it interacts with the factors as that one does.
    partners = [
        {
            frozenset(term.variables) - {*covariates}
            for term in terms
            if {*term.variables} & {*covariates} == own
        }
        for own in (set(measure.variables) for measure in measures[1:])
    ]
    nodes = [measure.product for measure in measures[1:]]
    labels = [str(each.column) for each in factors]
    require_arithmetic(table, [name for node in nodes for name in names(node)], labels)
    slopes = centred(table.moments, nodes, response.node, lambda i, j: partners[i] >= partners[j])
    cells = table.moments([response.node, *slopes.basis], by=labels)
    require_complete_rows(
        int(cells.n.sum()),
        cells.dropped,
        [each.label for each in (response, *variables_of(terms))],
        table.name,
    )
    levels = {factor: cells.groups[str(factor.column)] for factor in factors}
    layout = CellLayout(levels, random, measures, slopes, cells)
    varies = layout.whole.minimum < layout.whole.maximum
    require_spread(
        np.where(varies, layout.whole.squares, 0.0),
        [response.label, *slopes.described(list(map(str, measures[1:])))],
    )
    for variable, factor in levels.items():
        require_levels(variable.label, factor.levels, layout.n, "name it in covariates=")
    _require_rows(layout, terms)
    return layout


def _require_rows(layout: CellLayout, terms: Terms) -> None:
    widths = {
        str(term): layout.width(layout.factors_of(term))
        for term in terms
        if layout.scale_of(term) != "random_scale"
    }
    if sum(widths.values()) >= layout.n:
        counted = listing([f"{term} ({count:,})" for term, count in widths.items()])
        raise Error(
            f"There are too many terms for the rows: {counted} "
            f"have {sum(widths.values()):,} effects beside the intercept, and there are {layout.n:,} complete rows. "
            "Leave terms out, or name any column that is a measurement in covariates=."
        )
