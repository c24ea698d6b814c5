"""Least squares for many groups, and many values of the other parameters, at once.

Residuals that are linear in some unknowns are stored as `columns` of shape (unknowns + 1, ..., rows), the constant
term last. Each unknown is projected out in turn (Gram-Schmidt), so nothing is squared before it is centred, and the
work is linear in the rows and in the groups.
"""

import numpy as np

from exactbayes.arrays import Floats, Indices

# What is left of an entry after this much cancellation is rounding error. Left in, it would swamp the other rows
# whenever one row is far heavier than they are, as the prior's row is when a variance nears zero.
_CANCELLED = 8 * float(np.finfo(float).eps)


def eliminate(
    columns: Floats, sizes: Indices, count: int, *, only_root: bool = False
) -> tuple[Floats, Floats]:
    """Project the first `count` columns out of the others, within each run of `sizes` rows.

    Returns each group's triangular root, of shape (..., groups, count, columns), and what is left of the other
    columns. A zero on the diagonal marks an unknown that the rows do not determine. With `only_root` the last
    projection, which the root does not need, is left undone.
    """
    starts = np.cumsum(sizes) - sizes
    root = np.zeros((*columns.shape[1:-1], len(sizes), count, len(columns)))

    def by_row(values: Floats) -> Floats:
        return values if len(sizes) == 1 else np.repeat(values, sizes, axis=-1)

    def products(a: Floats, b: Floats) -> Floats:
        is_whole = len(sizes) == 1
        return (
            np.einsum("...n,...n", a, b)[..., None] if is_whole else np.add.reduceat(a * b, starts, axis=-1)
        )

    for k in range(count):
        first, rest = columns[0], columns[1:]
        root[..., k, k] = pivots = np.sqrt(products(first, first))
        unit = first / by_row(np.where(pivots > 0, pivots, 1.0))
        overlap = products(unit, rest)
        root[..., k, k + 1 :] = np.moveaxis(overlap, 0, -1)
        if only_root and k == count - 1:
            break
        columns = rest - unit * by_row(overlap)
        columns[np.abs(columns) < _CANCELLED * np.abs(rest)] = 0.0
    return root, columns


def pivots_of(root: Floats) -> Floats:
    return np.diagonal(root, axis1=-2, axis2=-1)


def whitened(root: Floats) -> Floats:
    """M such that the eliminated unknowns are M · (standard normal draws, the other unknowns, 1)."""
    count = root.shape[-2]
    # With the batch along the last axes, each step is one long pass.
    root = np.ascontiguousarray(np.moveaxis(root, (-2, -1), (0, 1)))
    rows = -root
    rows[:, :count] = np.eye(count).reshape(count, count, *[1] * (root.ndim - 2))
    for k in reversed(range(count)):
        for j in range(k + 1, count):
            rows[k, j:] -= root[k, j] * rows[j, j:]
        rows[k, k:] /= root[k, k]
    return np.moveaxis(rows, (0, 1), (-2, -1))


def combined(root: Floats, slopes: Floats) -> Floats:
    """`slopes` · (the unknowns, 1) as slopes on standard normal draws and a constant, a point along the last axis."""
    found = slopes + np.zeros(root.shape[1:])
    for k, line in enumerate(root):
        found[k] /= line[k]
        found[k + 1 :] -= found[k] * line[k + 1 :]
    return found


def compress_groups(features: Floats, sizes: Indices) -> tuple[Floats, Indices]:
    """At most M rows a group with the same sums of squares and products as `features`, of shape (M, rows).

    Returns those rows and the position of each one's group.
    """
    count = len(features)
    rows = eliminate(features, sizes, count)[0].reshape(-1, count)
    kept = np.flatnonzero(rows.any(axis=1))
    return np.ascontiguousarray(rows[kept].T), kept // count
