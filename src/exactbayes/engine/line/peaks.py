"""Where each of many bumps lies and how wide it is, to the rough accuracy that placing a rule needs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.line.panels import RowFunction
from exactbayes.numerics.roots import EPSILON

_STENCIL = np.array([-1.0, 0.0, 1.0])


class Peaks(NamedTuple):
    centre: Floats
    width: Floats
    log_height: Floats


def inside_values(log_f: RowFunction, x: Floats, rows: Indices, low: Floats, high: Floats) -> Floats:
    """`log_f` on one line of sorted points for each row; -inf past the row's limits or where it has no value."""
    if not x.size:
        return np.empty(x.shape)
    if (x[:, 0] > low).all() and (x[:, -1] < high).all():
        logs = np.asarray(log_f(x, rows), dtype=float)
    else:
        line, place = np.nonzero((x > low[:, None]) & (x < high[:, None]))
        logs = np.full(x.shape, -np.inf)
        if line.size:
            logs[line, place] = log_f(x[line, place][:, None], rows[line])[:, 0]
    return logs if logs.max() < np.inf else np.where(logs < np.inf, logs, -np.inf)


@np.errstate(all="ignore")
def locate(
    log_f: RowFunction,
    centre: ArrayLike,
    width: ArrayLike = 1.0,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    *,
    steps: int = 60,
) -> Peaks:
    """Climb from each `centre`, where `log_f(x, rows)` is finite, to the peak above it.

    These are Newton steps on three points, kept within a bracket and lengthened while they make slow progress.
    """
    c, w, low, high = (
        np.array(v, dtype=float).ravel() for v in np.broadcast_arrays(centre, width, low, high)
    )
    found = Peaks(c.copy(), w.copy(), np.full(c.size, -np.inf))
    rows, floor, ceiling = np.arange(c.size), low, high
    last_move, last_resize, damping = np.zeros(c.size), np.zeros(c.size), np.ones(c.size)
    for _ in range(steps):
        w = np.maximum(w, 2 * np.spacing(np.abs(c)))
        logs = inside_values(log_f, c[:, None] + w[:, None] * _STENCIL, rows, low[rows], high[rows])
        left, right = logs[:, 1] - logs[:, 0], logs[:, 1] - logs[:, 2]
        noise = 64 * EPSILON * np.abs(logs[:, 1])
        on_top = np.minimum(left, right) >= -noise
        bend = left + right
        newton = np.where((bend > noise) & (bend < np.inf), w * (left - right) / (2 * bend), np.nan)
        # Next to a cliff, the other side alone tells the width.
        bend = np.where(bend == np.inf, 2 * np.minimum(left, right), bend)
        resize = np.minimum(np.maximum(-np.log(np.fmax(bend, 0)) / 2, np.where(bend < np.inf, -9, -2)), 9)
        damping = np.where(on_top & (resize * last_resize < 0), damping / 2, damping)
        resize *= np.where(on_top, damping, 1)
        done = (np.abs(resize) < 0.7) & (on_top | (np.abs(newton) < w))
        done |= on_top & ((noise > 1) | (w > 1e150) | ((w <= 2 * np.spacing(np.abs(c))) & (resize < 0)))
        # Away from a wall that makes the parabola meaningless, the best point so far is the better guess.
        nudge = np.where((bend < 30) | (np.maximum(left, right) < 3 * np.minimum(left, right)), newton, 0)
        move = np.where(np.isnan(nudge), 0, nudge)
        # A step that has landed lower than it began closes the bracket, and is mostly taken back.
        overshot = (logs[:, 1] < found.log_height[rows] - noise - 1) | (logs[:, 1] == -np.inf)
        back = found.centre[rows] - c
        overshot &= back != 0
        on_top, done = on_top & ~overshot, done & ~overshot
        natural, kept = w * np.exp(resize), rows[~overshot]
        found.centre[kept] = np.where(done, c + move, c)[~overshot]
        found.width[kept] = np.where(on_top | done, natural, w)[~overshot]
        found.log_height[kept] = logs[~overshot, 1]
        going = ~done & (overshot | (logs.max(axis=1) > -np.inf))
        if not going.any():
            break
        rightwards = np.where(overshot, back > 0, logs[:, 2] > logs[:, 0])
        floor = np.where(rightwards & ~on_top, c, floor)
        ceiling = np.where(rightwards | on_top, ceiling, c)
        room = np.where(rightwards, ceiling - c, c - floor)
        stride = _stride(newton, w, last_move, np.where(rightwards, 1.0, -1.0), room)
        move = np.where(on_top, move, np.where(overshot, 0.7 * back, stride))
        w = np.where(on_top, natural, np.minimum(np.maximum(natural, np.abs(move) / 300), np.abs(move)))
        w = np.where(overshot, np.abs(back) / 8, w)
        state = (
            rows,
            c + move,
            w,
            floor,
            ceiling,
            np.where(on_top, 0, move),
            np.where(on_top, resize, 0),
            damping,
        )
        rows, c, w, floor, ceiling, last_move, last_resize, damping = (v[going] for v in state)
    return found


def _stride(newton: Floats, width: Floats, last: Floats, direction: Floats, room: Floats) -> Floats:
    """How far to go uphill, given the previous move and the room left in the bracket."""
    previous = np.maximum(last * direction, 0)
    length = np.where(newton * direction > 0, np.abs(newton), 4 * width)
    slow = (previous > 0) & ~(np.abs(newton) < 0.4 * previous)
    length = np.where(slow, np.maximum(length, 4 * previous), length)
    length = np.minimum(length, 1e6 * np.maximum(width, previous))
    return direction * np.where(length < 0.9 * room, length, room / 2)
