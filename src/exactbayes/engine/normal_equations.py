"""A normal block by its normal equations, for many values of the precisions at once.

It serves where the matrix is Σ p × (a fixed Gram matrix), and only the weights p move: they are precisions, or for
correlated effects their products with slopes. Groups with the same design are then eliminated together, and a point
costs nothing a row. Each effect is first measured from its prior's mean, so a spread near zero only makes a diagonal
entry large. A spread far above the noise does cancel digits, which the pivots show.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.numerics.roots import EPSILON

_MOST_STORED = 30_000_000
# Many matrices as small as this are quicker a row at a time, all together, than one by one in LAPACK.
_MOST_BY_ROWS = 16


class Fit(NamedTuple):
    """At each point: the triangular root of the shared unknowns, with the constant as a last column; the squares
    left over; the log of the product of all pivots; and what rounding may have cost that log and the squares."""

    root: Floats
    misfit: Floats
    log_pivots: Floats
    rounding: Floats


class NormalEquations:
    """`columns` are (own unknowns of a row's group, shared unknowns, constant) by row, at unit precisions. Each of
    the `terms` is the products of two runs of rows. `priors` gives, latest first, a column and the rows of its prior;
    the `fixed` columns have priors that do not move.

    Attributes:
        to_shared: The shared unknowns, from those of the root and a 1.
    """

    def __init__(
        self,
        columns: Floats,
        codes: Indices,
        groups: int,
        own: int,
        terms: Sequence[tuple[slice, slice]],
        priors: Sequence[tuple[int, slice]],
        fixed: Indices,
    ) -> None:
        self.own, self.to_shared, self.log_scale = own, np.eye(len(columns) - own), 0.0
        for column, rows in priors:
            self._from_prior_mean(columns, codes, groups, column, rows)
        if fixed.size:
            basis, root = np.linalg.qr(columns[fixed].T)
            change, along = np.eye(len(columns) - own), basis.T @ columns[-1]
            change[np.ix_(fixed - own, fixed - own)] = inverse = np.linalg.inv(root)
            change[fixed - own, -1] = -inverse @ along
            columns[fixed], columns[-1] = basis.T, columns[-1] - basis @ along
            self.to_shared, self.log_scale = self.to_shared @ change, np.log(np.abs(np.diag(root))).sum()
        self.shared = np.array([columns[own:, first] @ columns[own:, second].T for first, second in terms])
        self.shared = (self.shared + self.shared.mT) / 2
        by_group = np.zeros((len(terms), own, len(columns), groups))
        for term, runs in enumerate(terms):
            for left, right in (sides := [runs] if runs[0] == runs[1] else [runs, runs[::-1]]):
                for j, k in np.ndindex(own, len(columns)):
                    products = columns[j, left] * columns[k, right] / len(sides)
                    by_group[term, j, k] += np.bincount(codes[left], products, groups)
        designs = by_group[:, :, :own].reshape(-1, groups)
        # Equal designs may differ by the rounding of their sums.
        rounded = np.round(
            designs / np.maximum(np.abs(designs).max(axis=1, keepdims=True, initial=0), 1e-300), 14
        )
        _, first, self.kinds, self.counts = np.unique(
            rounded, axis=1, return_index=True, return_inverse=True, return_counts=True
        )
        self.designs = by_group[:, :, :own, first]
        self.linking = np.flatnonzero(by_group[:, :, own:].any(axis=(1, 2, 3)))
        self.links = by_group[self.linking, :, own:].reshape(-1, len(columns) - own, groups)
        self.products = None
        if own and len(first) * self.links[..., 0].size ** 2 <= _MOST_STORED:
            self.products = self._products()

    def _from_prior_mean(
        self, columns: Floats, codes: Indices, groups: int, column: int, rows: slice
    ) -> None:
        """Change the unknown to its distance from its prior's mean, which clears the rest of its prior's row."""
        pivots = rows.start + np.flatnonzero(columns[column, rows])[::-1]
        if column < self.own:
            ratios = np.zeros((len(columns), groups))
            ratios[:, codes[pivots]] = columns[:, pivots] / columns[column, pivots]
            ratios = ratios[:, codes]
        else:
            ratios = (columns[:, pivots[-1]] / columns[column, pivots[-1]])[:, None]
            change = np.where(np.arange(len(columns)) == column, 0, ratios[:, 0])[self.own :]
            self.to_shared -= np.outer(self.to_shared[:, column - self.own], change)
        others = np.flatnonzero(ratios.any(axis=1) & (np.arange(len(columns)) != column))
        before, columns[others] = columns[others], columns[others] - ratios[others] * columns[column]
        columns[others] *= np.abs(columns[others]) > 8 * EPSILON * np.abs(before)

    def _products(self) -> Floats:
        """For each kind of group and each pair of links, the sum of their outer products."""
        order, (links, width, _) = np.argsort(self.kinds, kind="stable"), self.links.shape
        flat = self.links[..., order].reshape(links * width, -1)
        if len(self.counts) > len(flat) ** 2:
            sums = np.add.reduceat(flat[:, None] * flat, np.cumsum(self.counts) - self.counts, axis=-1)
        else:
            sums = np.stack(
                [each @ each.T for each in np.split(flat, np.cumsum(self.counts)[:-1], axis=1)], axis=-1
            )
        return (
            sums.reshape(links, width, links, width, -1)
            .transpose(0, 2, 4, 1, 3)
            .reshape(links**2, -1, width**2)
        )

    @property
    def cells(self) -> int:
        by_kind = int(self.designs[0].size + self.shared[0].size) // 3 + 1
        return by_kind if self.products is not None else by_kind + self.links.size

    def fit(self, precisions: Floats) -> Fit:
        """`precisions` has a term to a row and a point to a column."""
        width, count = self.shared.shape[1], precisions.shape[1]
        left = (self.shared.reshape(-1, width**2).T @ precisions).reshape(width, width, count)
        sizes = np.abs(np.diagonal(self.shared, axis1=1, axis2=2).T) @ np.abs(precisions)
        log_pivots, loss = np.full(count, self.log_scale), np.ones(count)
        if self.own:
            designs = self.designs.reshape(len(precisions), -1).T @ precisions
            inverse, log_determinants, loss = inverted(designs.reshape(*self.designs.shape[1:], count))
            log_pivots += self.counts @ log_determinants / 2
            factors, links = precisions[self.linking], list(np.ndindex(len(self.linking), self.own))
            if self.products is not None:
                for ((s, j), (t, k)), products in zip(product(links, links), self.products, strict=True):
                    left -= (products.T @ (inverse[j, k] * (factors[s] * factors[t]))).reshape(left.shape)
            else:
                linked = np.tensordot(
                    factors.T, self.links.reshape(len(factors), self.own, *self.links.shape[1:]), 1
                )
                for j, k in np.ndindex(self.own, self.own):
                    taken = (linked[:, j] * inverse[j, k][self.kinds].T[:, None]) @ linked[:, k].mT
                    left -= np.moveaxis(taken, 0, -1)
        root = cholesky_roots(np.moveaxis(left, -1, 0))
        squares = np.diagonal(root, axis1=1, axis2=2).T ** 2
        loss = loss * (sizes[:-1] / squares[:-1]).sum(axis=0, initial=1.0)
        rounding = 4 * EPSILON * np.array([loss, loss * sizes[-1]])
        return Fit(root[:, :-1], squares[-1], log_pivots + np.log(squares[:-1]).sum(axis=0) / 2, rounding.T)


def inverted(matrices: Floats) -> tuple[Floats, Floats, Floats]:
    """In place, over the first two axes: the inverses, the log determinants, and the worst cancellation."""
    size, log_determinant, loss = len(matrices), 0.0, 1.0
    diagonal = [matrices[k, k].copy() for k in range(1, size)]
    for k in range(size):
        pivot, others = matrices[k, k], [j for j in range(size) if j != k]
        loss = np.maximum(loss, np.abs(diagonal[k - 1] / pivot).max(axis=0)) if k else loss
        log_determinant = log_determinant + np.log(pivot)
        np.reciprocal(pivot, out=pivot)
        for j in others:
            scaled = matrices[j, k] * pivot
            for part in (np.s_[:k], np.s_[k + 1 :]):
                matrices[j, part] -= scaled * matrices[k, part]
            np.negative(scaled, out=matrices[j, k])
        for j in others:
            matrices[k, j] *= pivot
    return matrices, np.asarray(log_determinant), np.asarray(loss)


def cholesky_roots(matrices: Floats) -> Floats:
    """Upper roots, with NaN where rounding has left a matrix that has none."""
    count, size = matrices.shape[:2]
    if size > _MOST_BY_ROWS or count < _MOST_BY_ROWS * size:
        with suppress(np.linalg.LinAlgError):
            return np.asarray(np.linalg.cholesky(matrices, upper=True), dtype=float)
    matrices, root = np.moveaxis(matrices, 0, -1), np.zeros((size, size, count))
    for k in range(size):
        line = matrices[k, k:] - np.einsum("jp,jlp->lp", root[:k, k], root[:k, k:]) if k else matrices[0]
        np.multiply(line, 1 / np.sqrt(line[0]), out=root[k, k:])
    return np.moveaxis(root, -1, 0)
