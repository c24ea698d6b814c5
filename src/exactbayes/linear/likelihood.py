"""One model's marginal likelihood as a function of its log g's, with the effects and σ integrated out.

With P the effects' prior precision, one Cholesky factorisation of W'W + P gives the determinant and, as its
last pivot, the penalised residual sum of squares.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.engine.normal_equations import cholesky_roots, inverted
from exactbayes.linear.balanced import log_g_prior
from exactbayes.linear.equations import Equations
from exactbayes.linear.models import NormalGivenG
from exactbayes.numerics.roots import EPSILON

# Keeps the matrix positive where g is so vast that 1/g is lost in rounding. `rounding` accounts for it.
_RIDGE = 64 * EPSILON
_ENTRIES_AT_ONCE = 1 << 17


class MarginalLikelihood:
    """The Bayes factor against the intercept alone, times the prior density, at rows of log g.

    Each factorial term has an axis. The covariates share the last.

    Attributes:
        terms: A term of each axis, as a place among all.
        scales: The prior's scale on each axis.
        sizes: The number of effects that each axis governs.
        is_random: Whether each axis is a random term's.
        cost: The rough work of one evaluation, in microseconds, and `size` the numbers that it holds.
    """

    def __init__(self, equations: Equations, has: Flags, scales: Mapping[str, float]) -> None:
        layout, blocks = equations.layout, equations.blocks
        kinds = np.array([layout.scale_of(term) for term in equations.terms])
        factorial, shared = has & (kinds != "covariate_scale"), has & (kinds == "covariate_scale")
        axis_of = np.where(factorial, np.cumsum(factorial) - 1, factorial.sum())
        effects = np.flatnonzero(has[equations.owners])
        self.n, self._columns = layout.n, np.append(0, effects + 1)
        self.response = layout.response
        columns = np.append(self._columns, len(equations.gram) - 1)
        restricted = equations.restriction(columns)
        self._squares = (gram := restricted(equations.gram)).diagonal()
        self._gram = (restricted(blocks.remainder) if blocks else gram) + _RIDGE * np.diag(self._squares)
        self.terms = np.append(np.flatnonzero(factorial), np.flatnonzero(shared)[:1])
        self.scales = np.array([scales[kind] for kind in kinds[self.terms]])
        self.is_random = kinds[self.terms] == "random_scale"
        axes = axis_of[equations.owners[effects]]
        self._axes, self.sizes = axes, np.bincount(axes, minlength=len(self.scales)).astype(float)

        slopes = shared[equations.owners[effects]]
        precision = np.eye(len(effects))
        precision[np.ix_(slopes, slopes)] = equations.centred(np.flatnonzero(slopes), gram) / self.n
        rows, across = np.nonzero(precision)
        self._entries, self._entry_axes = (rows + 1) * len(columns) + across + 1, axes[rows]
        self._precisions, self._constant = precision[rows, across], np.linalg.slogdet(precision)[1]

        self._effects, self._blocks, self.size = self.sizes.copy(), blocks, self._gram.size
        self.cost = 0.3 + self._gram.size * (4e-3 + 2e-5 * len(columns))
        if blocks:
            self._block_axes = axis_of[blocks.terms]
            self._products = restricted(blocks.products).reshape(len(blocks.products), -1)
            self.sizes[self._block_axes] = blocks.sizes
            self.size += len(self._products) // 2
            self.cost += 1e-4 * self._products.size + 2e-3 * len(self._products) * (
                2 + len(blocks.covariances)
            )

    def parts(self, log_g: Floats) -> tuple[Floats, Floats]:
        """The log integrand, and the log determinant whose root it is divided by."""
        log_determinant, log_squares = np.empty((2, len(log_g)))
        for rows in self._chunks(len(log_g), self.size):
            matrices, log_determinant[rows], _ = self._matrices(log_g[rows])
            pivots = np.log(_pivots(matrices))
            log_determinant[rows] += pivots[:-1].sum(axis=0) - np.log(self.n)
            log_squares[rows] = pivots[-1] - np.log(self.n)
        logs = (
            log_g_prior(log_g, self.scales).sum(axis=1) - (log_determinant + (self.n - 1) * log_squares) / 2
        )
        return logs, log_determinant

    def submodels(self, log_g: Floats, has: Flags) -> Floats:
        """The log integrand of each model that `has` only some of the axes, by model and point.

        They share the steps of their factorisations as far as they share columns.
        """
        matrices, log_determinant, _ = self._matrices(log_g)
        logs = has @ log_g_prior(log_g, self.scales).T + ~has @ (self._effects * log_g).T / 2
        used = np.pad(has[:, self._axes], ((0, 0), (1, 1)), constant_values=True)
        pending = [(np.arange(len(has)), np.arange(len(matrices)), matrices, log_determinant)]
        while pending:
            models, columns, matrix, log_determinant = pending.pop()
            counts = used[np.ix_(models, columns[:-1])].sum(axis=0)
            if not counts.any():
                logs[models] -= (log_determinant + (self.n - 1) * np.log(matrix[-1, -1])) / 2
                continue
            # The commonest column goes first. The models without it go on from the same matrix.
            having = used[models, columns[first := counts.argmax()]]
            if not having.all():
                pending.append((models[~having], columns, matrix, log_determinant))
            rest = np.flatnonzero(used[np.ix_(models[having], columns)].any(axis=0))
            rest, pivot = rest[rest != first], matrix[first, first]
            line = matrix[np.minimum(first, rest), np.maximum(first, rest)]
            scaled, left = line / pivot, np.empty((len(rest), *line.shape))
            for row, place in enumerate(rest):
                np.subtract(matrix[place, rest[row:]], line[row] * scaled[row:], out=left[row, row:])
            pending.append((models[having], columns[rest], left, log_determinant + np.log(pivot)))
        return np.asarray(logs + self.n / 2 * np.log(self.n))

    def conditionals(self, log_g: Floats, means: Floats) -> Iterator[tuple[slice, NormalGivenG]]:
        """The posterior of the rows of `Equations.means_of`, for one chunk of points after another."""
        directions = means[:, self._columns]
        for rows in self._chunks(len(log_g), self.size + directions.size):
            upper = cholesky_roots(self._matrices(log_g[rows])[0].T)
            root: Floats = directions @ np.linalg.inv(upper[:, :-1, :-1])
            loc = (root @ upper[:, :-1, -1:])[..., 0]
            yield rows, NormalGivenG(loc, root, upper[:, -1, -1] ** 2 / (self.n - 1))

    def rounding(self, log_g: Floats) -> float:
        """The error that rounding leaves in the log at a point: each pivot's, by what cancelled in it."""
        matrices, _, conditioning = self._matrices(log_g[None])
        losses = self._squares / _pivots(matrices)[:, 0]
        return float(_RIDGE * (32 * losses[:-1].sum() + 4 * self.n * (losses[-1] + conditioning)))

    @staticmethod
    def _chunks(count: int, size: int) -> Iterator[slice]:
        step = max(_ENTRIES_AT_ONCE // size, 1)
        return (slice(start, start + step) for start in range(0, count, step))

    def _matrices(self, log_g: Floats) -> tuple[Floats, Floats, float]:
        """W'W + P with the points on its last axis; the log determinant of the prior's covariance and of the
        subjects' blocks; and the condition of those blocks at the first point."""
        log_determinant, conditioning = log_g @ self._effects - self._constant, 0.0
        if blocks := self._blocks:
            covariances = np.tensordot(blocks.covariances, np.exp(log_g[:, self._block_axes]).T, 1)
            largest = covariances.trace()
            for effect in range(len(covariances)):
                covariances[effect, effect] += 1 + _RIDGE * largest
            inverses, log_determinants, _ = inverted(covariances)
            log_determinant += blocks.counts @ log_determinants
            matrices = self._products.T @ inverses.reshape(-1, len(log_g))
            matrices += self._gram.reshape(-1, 1)
            conditioning = float((largest[:, 0] * inverses[..., 0].trace()).max())
        else:
            matrices = np.repeat(self._gram.reshape(-1, 1), len(log_g), axis=1)
        matrices[self._entries] += np.exp(-log_g.T)[self._entry_axes] * self._precisions[:, None]
        return matrices.reshape(*self._gram.shape, -1), log_determinant, conditioning


def _pivots(matrices: Floats) -> Floats:
    """The squares of the diagonal of Cholesky's root, down the first axis."""
    return np.square(np.diagonal(cholesky_roots(matrices.T), axis1=1, axis2=2).T)
