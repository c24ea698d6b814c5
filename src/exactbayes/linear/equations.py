"""The normal equations of any design, from which each model's integrand over its g's is cut.

The columns are the intercept, the terms' effects and, last, the response. The effects of the largest random
factor are kept out of them: they are independent from subject to subject, so they are eliminated a small
block at a time, and once only for subjects with the same pattern of cells.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.least_squares import eliminate
from exactbayes.errors import Error
from exactbayes.linear.formula import FormulaTerm, Terms, Variate
from exactbayes.linear.layout import CellLayout
from exactbayes.linear.subsets import independent_triangle

MAX_COLUMNS = 1000
_MOST_ENTRIES = 60_000_000
# A standardised column with a smaller variance than this is constant but for rounding.
_CONSTANT = 1e-12


class Blocks(NamedTuple):
    """The subjects' effects Z beside the other columns W, where Z'Z = R'R and Z'W = R'C for each subject.

    To eliminate a subject's q effects, whose prior covariance is G, is to put C'(I + R G R')⁻¹C in the place of
    its C'C in W'W. That subtracts nothing that depends on g, so it is safe however large g is.

    Attributes:
        terms: The terms that the effects belong to.
        sizes: Each term's number of effects, over all subjects.
        covariances: R G R' when one term's g is 1 and the others' are 0, of shape (q, q, patterns, terms).
        counts: The number of subjects with each pattern of cells.
        products: The sum over a pattern's subjects of C ⊗ C, of shape (q·q·patterns, columns, columns).
        remainder: W'W less every C'C.
    """

    terms: list[int]
    sizes: list[int]
    covariances: Floats
    counts: Floats
    products: Floats
    remainder: Floats


class Equations:
    """W'W for all the terms at once.

    Attributes:
        owners: The term of each column of effects, as a place in `terms`.
    """

    def __init__(self, layout: CellLayout, terms: Terms, eliminate_subjects: bool = True) -> None:
        self.layout, self.terms = layout, terms
        subject = max(layout.random, key=layout.levels, default=None) if eliminate_subjects else None
        self._dense = [term for term in terms if subject not in term.variables]
        widths = [layout.width(layout.factors_of(term)) for term in self._dense]
        _require_room(layout, self._dense, widths)
        self.owners = np.repeat([terms.index(term) for term in self._dense], widths)
        codes = {variable: factor.codes for variable, factor in layout.factors.items()}
        measures = np.array([-1, *np.repeat([self._measure_of(term) for term in self._dense], widths), 0])
        self._measures = measures
        means = self.columns_at(codes, layout.deviations)
        within = _within_cells(layout, self.columns_at(codes, np.ones_like(layout.deviations)), measures)
        self.gram = means.T * layout.cells.n @ means + within
        self._require_distinct_terms()
        self.blocks = None if subject is None else self._blocks(subject, codes, means, within)

    def columns_at(self, codes: Mapping[Variate, Codes], measures: Floats) -> Floats:
        """W, with the response last, at these levels and these standardised values of the measures."""
        ones = np.ones((len(measures), 1))
        codings = (self._coding(self.layout.factors_of(term), codes) for term in self._dense)
        return np.asarray(np.hstack([ones, *codings, ones]) * np.hstack([measures, ones])[:, self._measures])

    def centred(self, columns: Codes, gram: Floats | None = None) -> Floats:
        """The scatter matrix of some columns of effects about their means, in W'W or in a model's part of it."""
        gram = self.gram if gram is None else gram
        sums = gram[0, columns + 1]
        return np.asarray(gram[np.ix_(columns + 1, columns + 1)] - np.outer(sums, sums) / self.layout.n)

    def restriction(self, columns: Codes) -> Callable[[Floats], Floats]:
        """What takes W'W, or a stack of its like, to the part that a model with these columns has.

        The prior on the covariates depends only on their span, so a model may have any basis of that.
        """
        if not self.layout.covariates.is_reduced:
            return lambda gram: gram[..., columns[:, None], columns]
        slopes = np.flatnonzero(self._measures > 0)
        own, turn = np.isin(columns, slopes), np.eye(len(self.gram))[:, columns]
        measure, coding = self._measures[slopes] - 1, self._codings[slopes - 1]
        weights = self.layout.weights[measure[:, None], measure] * (coding[:, None] == coding)
        turn[np.ix_(slopes, own)] = np.linalg.qr(weights[:, np.isin(slopes, columns)])[0]
        return lambda gram: turn.T @ gram @ turn

    @cached_property
    def _codings(self) -> Codes:
        """For each column of effects, the first column that has the same contrast of the same factors."""
        contrast = np.arange(len(self.owners)) - (self.owners[:, None] == self.owners).argmax(axis=1)
        keys = [
            (frozenset(self.layout.factors_of(self.terms[i])), k)
            for i, k in zip(self.owners, contrast, strict=True)
        ]
        return np.array([keys.index(key) for key in keys])

    def means_of(self, codes: Mapping[Variate, Codes]) -> Floats:
        """What multiplies the intercept and each effect in the mean at these levels of some fixed factors.

        The other factors' effects average to zero, and the covariates are at their means.
        """
        rows = np.zeros((len(next(iter(codes.values()))), 1 + len(self.owners)))
        rows[:, 0] = 1
        for term in self._dense:
            if codes.keys() >= set(term.variables):
                columns = np.flatnonzero(self.owners == self.terms.index(term))
                rows[:, 1 + columns] = self._coding(term.variables, codes)
        return rows

    def _coding(self, factors: Sequence[Variate], codes: Mapping[Variate, Codes]) -> Floats:
        """A row for each cell: the products of the fixed factors' contrasts and the random ones' indicators."""
        coding: Floats = np.ones((len(next(iter(codes.values()))), 1))
        for factor in factors:
            levels = self.layout.levels(factor)
            own = np.eye(levels) if factor in self.layout.random else contrasts(levels)
            coding = (coding[:, :, None] * own[codes[factor], None]).reshape(len(coding), -1)
        return coding

    def _measure_of(self, term: FormulaTerm) -> int:
        """The covariate that a term's coding multiplies, or -1."""
        covariates = tuple(each for each in term.variables if each not in self.layout.factors)
        return self.layout.measures.index(FormulaTerm(covariates)) if covariates else -1

    def _blocks(
        self, subject: Variate, codes: Mapping[Variate, Codes], means: Floats, within: Floats
    ) -> Blocks:
        own = [term for term in self.terms if subject in term.variables]
        others = [[each for each in term.variables if each != subject] for term in own]
        widths = list(map(self.layout.width, others))
        q, p, subjects = sum(widths), means.shape[1], self.layout.levels(subject)
        if len(means) * q * (q + p) > 4 * _MOST_ENTRIES:
            raise _too_many_random_effects(subject, q)
        coding = np.hstack([self._coding(factors, codes) for factors in others])
        order = np.argsort(codes[subject], kind="stable")
        columns = (np.hstack([coding, means]).T * np.sqrt(self.layout.cells.n))[:, order]
        triangles, left = eliminate(columns, np.bincount(codes[subject]), q)
        roots, sides = np.split(triangles, [q], axis=2)
        keys = np.ascontiguousarray(roots.reshape(subjects, -1) + 0.0).view(f"V{8 * q * q}").ravel()
        _, examples, pattern, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        if len(counts) * (q * p) ** 2 > _MOST_ENTRIES:
            raise _too_many_random_effects(subject, q)
        members = np.split(
            sides[np.argsort(pattern, kind="stable")].reshape(subjects, -1), np.cumsum(counts)[:-1]
        )
        products = np.array([each.T @ each for each in members]).reshape(-1, q, p, q, p)
        covariances = [root @ root.mT for root in np.split(roots[examples], np.cumsum(widths)[:-1], axis=2)]
        return Blocks(
            [self.terms.index(term) for term in own],
            [width * subjects for width in widths],
            np.array(covariances).T.copy(),
            counts.astype(float),
            products.transpose(1, 3, 0, 2, 4).reshape(-1, p, p),
            left @ left.T + within,
        )

    def _require_distinct_terms(self) -> None:
        """Empty cells may confound interactions, and the prior then decides. Main effects must stand alone."""
        layout = self.layout
        main: list[int] = []
        covariates: list[int] = []
        for place, term in enumerate(self.terms):
            columns, scale = np.flatnonzero(self.owners == place), layout.scale_of(term)
            if scale == "random_scale":
                continue
            spreads = self.centred(columns).diagonal()
            if (spreads.min() if scale == "covariate_scale" else spreads.max()) < _CONSTANT * layout.n:
                cell = layout.empty_cell(layout.factors_of(term))
                raise Error(
                    f"The data say nothing about {term}{f', as the cell {cell} is empty' if cell else ''}. "
                    f"Take it out of the formula with - {term}."
                )
            main += columns.tolist() * (len(term.variables) == 1)
            covariates += columns.tolist() * (scale == "covariate_scale")
        for columns in map(np.array, filter(None, (main, covariates))):
            scatter = self.centred(columns)
            spread = np.sqrt(scatter.diagonal())
            labels = [str(self.terms[i]) for i in self.owners[columns]]
            try:
                independent_triangle(scatter / spread / spread[:, None], labels)
            except Error as refusal:
                cell = layout.empty_cell(layout.fixed)
                raise Error(f"{refusal}{f' The first empty cell is {cell}.' if cell else ''}") from None


def contrasts(levels: int) -> Floats:
    """Helmert's contrasts, which are orthonormal and sum to zero: a row for each level."""
    level, step = np.arange(levels)[:, None], np.arange(1, levels)
    matrix: Floats = ((level < step) - step * (level == step)) / np.sqrt(step * (step + 1))
    return matrix


def _within_cells(layout: CellLayout, coding: Floats, measures: Codes) -> Floats:
    """What the measures' variation inside the cells adds to W'W."""
    added = np.zeros((len(measures), len(measures)))
    for first, second in np.ndindex(layout.scatter.shape[1:]):
        rows, columns = measures == first, measures == second
        added[np.ix_(rows, columns)] = (
            coding[:, rows].T * layout.scatter[:, first, second] @ coding[:, columns]
        )
    return added


def _require_room(layout: CellLayout, terms: Terms, widths: list[int]) -> None:
    if sum(widths) > MAX_COLUMNS or sum(widths) * len(layout.cells.n) > _MOST_ENTRIES:
        raise Error(
            f"The terms have {sum(widths):,} effects, {max(widths):,} of them in {terms[widths.index(max(widths))]}, "
            f"over {len(layout.cells.n):,} cells. The limits are {MAX_COLUMNS:,} effects and {_MOST_ENTRIES:,} for "
            "effects times cells. Name subjects in random= and measurements in covariates=, or leave terms out."
        )


def _too_many_random_effects(subject: Variate, each: int) -> Error:
    return Error(
        f"Each level of {subject.label} has {each:,} random effects, which is past the limit for an unbalanced "
        "design of this size. Average the rows of each cell, or use random_slopes=False."
    )
