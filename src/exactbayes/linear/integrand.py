"""One model's marginal likelihood as a function of its log g's, with the effects and σ integrated out.

With P the effects' prior precision, one Cholesky factorisation of W'W + P gives the determinant and, as its
last pivot, the penalised residual sum of squares.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.errors import Error
from exactbayes.linear.balanced import log_g_prior
from exactbayes.linear.equations import Equations
from exactbayes.numerics.roots import EPSILON

# Keeps the matrix positive where g is so vast that 1/g is lost in rounding. `rounding` accounts for it.
_RIDGE = 64 * EPSILON
_ENTRIES_AT_ONCE = 1 << 17


class Conditional(NamedTuple):
    """Given g, some means are `loc` plus σ times `root` times standard normals; 1/σ² is gamma.

    Attributes:
        log_density: The integrand at each g.
        squares: The gamma's rate is half of this, and its shape is (n - 1)/2.
    """

    log_density: Floats
    loc: Floats
    root: Floats
    squares: Floats


class Integrand:
    """The Bayes factor against the intercept alone, times the prior density, at rows of log g.

    Each factorial term has an axis. The covariates share the last.

    Attributes:
        scales: The prior's scale on each axis.
        sizes: The number of effects that each axis governs.
        is_random: Whether each axis is a random term's.
        cost: The rough work of one evaluation, in microseconds.
    """

    def __init__(self, equations: Equations, has: Flags, scales: Mapping[str, float]) -> None:
        layout, blocks = equations.layout, equations.blocks
        kinds = np.array([layout.scale_of(term) for term in equations.terms])
        factorial, shared = has & (kinds != "covariate_scale"), has & (kinds == "covariate_scale")
        axis_of = np.where(factorial, np.cumsum(factorial) - 1, factorial.sum())
        effects = np.flatnonzero(has[equations.owners])
        self.n, self._columns = layout.n, np.append(0, effects + 1)
        columns = np.append(self._columns, len(equations.gram) - 1)
        restricted = equations.restriction(columns)
        self._squares = (gram := restricted(equations.gram)).diagonal()
        self._gram = (restricted(blocks.remainder) if blocks else gram) + _RIDGE * np.diag(self._squares)
        self.scales = np.array([scales[kind] for kind in (*kinds[factorial], *kinds[shared][:1])])
        self.is_random = np.array([*kinds[factorial], *kinds[shared][:1]], str) == "random_scale"
        axes = axis_of[equations.owners[effects]]
        self.sizes = np.bincount(axes, minlength=len(self.scales)).astype(float)

        slopes = shared[equations.owners[effects]]
        precision = np.eye(len(effects))
        precision[np.ix_(slopes, slopes)] = equations.centred(np.flatnonzero(slopes), gram) / self.n
        rows, across = np.nonzero(precision)
        self._entries, self._entry_axes = (rows + 1) * len(columns) + across + 1, axes[rows]
        self._precisions, self._constant = precision[rows, across], np.linalg.slogdet(precision)[1]

        self._effects, self._blocks, self._size = self.sizes.copy(), blocks, self._gram.size
        self.cost = 0.3 + self._gram.size * (4e-3 + 2e-5 * len(columns))
        if blocks:
            self._block_axes = axis_of[blocks.terms]
            self._products = restricted(blocks.products).reshape(len(blocks.products), -1)
            self.sizes[self._block_axes] = blocks.sizes
            self._size += len(self._products) // 2
            self.cost += 1e-4 * self._products.size + 2e-3 * len(self._products) * (
                2 + len(blocks.covariances)
            )

    def parts(self, log_g: Floats) -> tuple[Floats, Floats]:
        """The log integrand, and the log determinant whose root it is divided by."""
        logs, log_determinant = np.hstack([self._factorised(chunk)[0] for chunk in self._chunks(log_g)])
        return logs, log_determinant

    def conditionals(self, log_g: Floats, means: Floats) -> Iterator[Conditional]:
        """The posterior of the rows of `Equations.means_of`, for one chunk of points after another."""
        directions = means[:, self._columns].T
        for chunk in self._chunks(log_g):
            (logs, _), lower, _ = self._factorised(chunk)
            root: Floats = np.asarray(np.linalg.solve(lower[:, :-1, :-1], directions[None])).mT
            yield Conditional(logs, (root @ lower[:, -1, :-1, None])[..., 0], root, lower[:, -1, -1] ** 2)

    def rounding(self, log_g: Floats) -> float:
        """The error that rounding leaves in the log integrand at a point: each pivot's, by what cancelled in it."""
        _, lower, conditioning = self._factorised(log_g[None])
        losses = self._squares / lower[0].diagonal() ** 2
        return float(_RIDGE * (32 * losses[:-1].sum() + 4 * self.n * (losses[-1] + conditioning)))

    def _chunks(self, log_g: Floats) -> list[Floats]:
        rows = max(_ENTRIES_AT_ONCE // self._size, 1)
        return np.split(log_g, range(rows, len(log_g), rows))

    def _factorised(self, log_g: Floats) -> tuple[Floats, Floats, float]:
        """The two `parts`, the Cholesky factor, and the condition of the subjects' blocks at the first point."""
        w, width = np.exp(-log_g), len(self._gram)
        matrices = np.tile(self._gram.ravel(), (len(w), 1))
        matrices[:, self._entries] += w[:, self._entry_axes] * self._precisions
        log_determinant, conditioning = log_g @ self._effects - self._constant, 0.0
        if blocks := self._blocks:
            inverses = np.tensordot(blocks.covariances, np.exp(log_g[:, self._block_axes]).T, 1)
            largest = inverses.trace()
            for effect in range(len(inverses)):
                inverses[effect, effect] += 1 + _RIDGE * largest
            log_determinant += blocks.counts @ _invert(inverses)
            matrices += inverses.reshape(-1, len(w)).T @ self._products
            conditioning = float((largest * inverses.trace())[:, 0].max())
        lower = _cholesky(matrices.reshape(-1, width, width))
        pivots = np.log(np.diagonal(lower, axis1=1, axis2=2))
        log_determinant += 2 * pivots[:, :-1].sum(axis=1) - np.log(self.n)
        log_fit = (self.n - 1) * (np.log(self.n) / 2 - pivots[:, -1])
        logs = log_g_prior(log_g, self.scales).sum(axis=1) - log_determinant / 2 + log_fit
        return np.array([logs, log_determinant]), lower, conditioning


def _invert(matrices: Floats) -> Floats:
    """Invert many small positive matrices in place, along the first two axes. Gives their log determinants."""
    log_determinants = np.zeros(matrices.shape[2:])
    for j in range(len(matrices)):
        pivot, column = matrices[j, j].copy(), matrices[:, j].copy()
        log_determinants += np.log(pivot)
        matrices[:, j], matrices[j, j], column[j] = 0.0, 1.0, 0.0
        matrices[j] /= pivot
        matrices -= column[:, None] * matrices[j]
    return log_determinants


def _cholesky(matrices: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        raise Error(
            "The response is fitted so nearly perfectly that rounding decides the Bayes factors. "
            "Leave out the terms that it was computed from."
        ) from None
