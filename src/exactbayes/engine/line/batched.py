"""A batch of integrals of positive functions, given and answered in logs, each checked on its own."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats
from exactbayes.engine.line.integral import log_integral
from exactbayes.engine.line.lines import Lines
from exactbayes.engine.line.panels import RowFunction
from exactbayes.numerics.roots import EPSILON

_ROWS_AT_ONCE = 65536


class Integrals(NamedTuple):
    """The log of each integral and a bound on the error of that log."""

    log_value: Floats
    error: Floats


@np.errstate(all="ignore")
def log_integrals(
    log_f: RowFunction,
    peaks: Sequence[tuple[ArrayLike, ArrayLike]],
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    breaks: ArrayLike = (),
    *,
    rtol: ArrayLike = 1e-9,
    smooth: bool = False,
) -> Integrals:
    """The integral of `exp(log_f)` for each row of a batch.

    `log_f(x, rows)` gets a matrix with one line of points for each entry of `rows`, which index the flattened
    batch and may repeat. `peaks` gives the rough centre and width of each place where mass may lie (`locate`
    finds them); these, the limits and `rtol` broadcast to the batch's shape. `breaks` are kinks that all rows share.
    `smooth` promises an analytic integrand, whose error is far below the general bound, and saves work.

    A row that defeats the batched rules goes to `log_integral`, and may raise what that raises.
    """
    columns = np.broadcast_arrays(low, high, rtol, *(value for peak in peaks for value in peak))
    shape = columns[0].shape
    flat = [np.asarray(column, dtype=float).reshape(-1) for column in columns]
    kinks = np.asarray(breaks, dtype=float).ravel()
    found = Integrals(np.empty(flat[0].size), np.empty(flat[0].size))
    for start in range(0, flat[0].size, _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        lows, highs, rtols, *guesses = (column[block] for column in flat)
        found.log_value[block], found.error[block] = _block(
            log_f, start, lows, highs, guesses, kinks, rtols, smooth
        )
    return Integrals(found.log_value.reshape(shape), found.error.reshape(shape))


def _block(
    log_f: RowFunction,
    start: int,
    low: Floats,
    high: Floats,
    peaks: list[Floats],
    breaks: Floats,
    rtol: Floats,
    smooth: bool,
) -> Integrals:
    bound = rtol ** (2 / 3) if smooth else rtol
    lines = Lines(
        lambda x, rows: log_f(x, rows + start),
        np.column_stack(peaks[::2]),
        np.column_stack(peaks[1::2]),
        low,
        high,
        bound,
        np.broadcast_to(breaks, (low.size, breaks.size)),
        margin=5 + np.log(bound / rtol).max(),
    ).integrate()
    noise = EPSILON * (16 + np.abs(np.maximum(lines.log_value, -1e300)))
    error = np.maximum(np.minimum(lines.error, lines.error**1.5) if smooth else lines.error, noise)
    error += 2 * lines.cut_off + rtol / 50
    for row in np.flatnonzero(
        ~(error <= 10 * rtol + 64 * noise) | ((lines.log_value == -np.inf) & (low < high))
    ):
        alone = log_integral(
            partial(_of_one_row, log_f, int(row) + start),
            low[row],
            high[row],
            breaks,
            [centre[row] for centre in peaks[::2]],
        )
        lines.log_value[row], error[row] = alone.log_value, alone.error
    return Integrals(lines.log_value, error)


def _of_one_row(log_f: RowFunction, row: int, x: Floats) -> Floats:
    return np.asarray(log_f(x[None], np.array([row]))[0])
