"""From a scan to panels: as many as the integrand's changes call for, and none where it is negligible."""

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.line.panels import DEGREE, TO_COEFFICIENTS, Panels, log_sum_by_row, refine
from exactbayes.engine.line.scan import (
    NEGLIGIBLE,
    LogFunction,
    Scan,
    interpolate,
    log_mass_bounds,
    values_of,
)
from exactbayes.records import record

# One panel resolves about this many standard deviations of a bell, or this ratio of distances on a power law.
_DEVIATIONS, _RATIO = 2.8, 3.5
# Each fresh panel may be off by the tolerance, and an integral has some tens of them.
_PANELS_OF_ERROR = 50


@record
class Cover:
    """The panels of some ranges, and the gaps between scanned points that were left out, with their bounds."""

    panels: Panels
    skipped_at: Floats
    skipped_log_mass: Floats


def sampled_gaps(scan: Scan, x: Floats) -> Flags:
    """Which gaps between these points are not in the stretch of one of the scan's ends."""
    outside = np.ones(x.size - 1, dtype=bool)
    for low, high in (end.span for end in scan.ends):
        outside &= (x[1:] <= low) | (x[:-1] >= high)
    return outside


def cover(log_f: LogFunction, scan: Scan, x: Floats, logs: Floats, row: Indices, rtol: float) -> Cover:
    """Integrate over the range of each row's sorted points `x`. Rows follow one another, counted from 0."""
    count = int(row[-1]) + 1
    bound, pole, stretch = log_mass_bounds(x, logs, scan.poles)
    bound[(row[1:] != row[:-1]) | ~sampled_gaps(scan, x)] = -np.inf
    row = row[1:]
    lower, upper = np.minimum(logs[:-1], logs[1:]), np.maximum(logs[:-1], logs[1:])
    fall = np.fmax(upper - lower, 0)
    # A gap with a steep slope holds far less than its bound, and must not make the others look negligible.
    least = log_sum_by_row(bound - np.log1p(np.minimum(fall, 1e15)), row, count)
    matters = (bound >= least[row] - NEGLIGIBLE) & (bound > -np.inf)
    at, skipped = np.flatnonzero(matters), np.flatnonzero(~matters & (bound > -np.inf))

    top = np.full(count, -np.inf)
    np.maximum.at(top, row[at], upper[at])
    depth = top[row[at]] - upper[at]
    deviations = np.sqrt(2 * (depth + np.minimum(fall[at], NEGLIGIBLE))) - np.sqrt(2 * depth)
    powers = np.minimum(stretch[at], 4 * fall[at])
    cost = np.maximum(deviations / _DEVIATIONS, powers / np.log(_RATIO))
    low, high, gap = _panel_edges(x, at, cost, pole[at], scan.walls)
    panels = refine(lambda nodes, _: values_of(log_f, nodes), low, high, row[gap], count, rtol)
    return Cover(panels, x[skipped], bound[skipped])


def cover_by(panels: Panels, scan: Scan, rtol: float) -> Cover | None:
    """The whole range by panels that were not laid out from this scan, if they are as good as its own would be.

    They must be smooth, pass through every scanned point on them, and leave out only what the scan shows negligible.
    """
    x, panels = scan.x, panels[np.argsort(panels.low)]
    which = np.maximum(np.searchsorted(panels.low, x) - 1, 0)
    is_on = (x > panels.low[which]) & (x <= panels.high[which])
    under = panels[which[is_on]]
    basis = chebyshev.chebvander(2 * (x[is_on] - under.low) / (under.high - under.low) - 1, DEGREE)
    heights = (basis * (under.heights @ TO_COEFFICIENTS)).sum(axis=1)
    misses = under.log_size + np.log(np.abs(heights - np.exp(scan.logs[is_on] - under.log_scale)))
    np.maximum.at(panels.log_error, which[is_on], misses)

    starts, stops = runs_of(panels)
    run = np.maximum(np.searchsorted(starts, x[:-1], side="right") - 1, 0)
    is_covered, is_sampled = (x[:-1] >= starts[run]) & (x[1:] <= stops[run]), sampled_gaps(scan, x)
    bound = log_mass_bounds(x, scan.logs, scan.poles)[0]
    skipped = np.flatnonzero(~is_covered & is_sampled & (bound > -np.inf))
    # A stretch that an end stands for would be counted twice.
    doubts = np.concatenate([panels.log_error, bound[skipped], bound[is_covered & ~is_sampled]])
    is_enough = np.exp(doubts - np.logaddexp.reduce(panels.log_mass)).sum() <= _PANELS_OF_ERROR * rtol
    return Cover(panels, x[skipped], bound[skipped]) if is_enough else None


def runs_of(panels: Panels) -> tuple[Floats, Floats]:
    """Where each unbroken run of panels starts, and where it stops."""
    return np.setdiff1d(panels.low, panels.high), np.setdiff1d(panels.high, panels.low)


def _panel_edges(
    x: Floats, at: Indices, cost: Floats, pole: Floats, walls: Floats
) -> tuple[Floats, Floats, Indices]:
    """Share each unbroken run of the gaps `at` among panels of equal cost. Also gives a gap of each panel."""
    if not at.size:
        return np.empty(0), np.empty(0), at
    low, high = x[at], x[at + 1]
    opens = walls[np.minimum(np.searchsorted(walls, low), walls.size - 1)] == low
    opens[0] = True
    opens[1:] |= at[1:] != at[:-1] + 1
    first = np.flatnonzero(opens)
    last = np.append(first[1:], at.size) - 1
    spent = np.concatenate([[0], np.cumsum(cost)])
    run_cost = spent[last + 1] - spent[first]
    pieces = np.maximum(np.ceil(run_cost - 0.1), 1).astype(np.intp)
    run = np.repeat(np.arange(first.size), pieces)
    rank = np.arange(run.size) - (np.cumsum(pieces) - pieces)[run]
    goal = spent[first][run] + run_cost[run] * rank / pieces[run]
    gap = np.minimum(np.searchsorted(spent, goal, side="right") - 1, last[run])
    inner = interpolate(low[gap], high[gap], pole[gap], (goal - spent[gap]) / cost[gap])
    starts = np.where(rank == 0, low[first][run], np.minimum(np.maximum(inner, low[gap]), high[gap]))
    stops = np.where(rank == pieces[run] - 1, high[last][run], np.append(starts[1:], 0))
    wide = stops > starts
    return starts[wide], stops[wide], at[gap[wide]]


def cover_ranges(log_f: LogFunction, scan: Scan, low: Floats, high: Floats, rtol: float) -> Cover:
    """Integrate over each of these ranges, to an accuracy relative to its own mass however small."""
    limits = np.clip(np.array([low, high]), scan.x[0], scan.x[-1])
    start = np.searchsorted(scan.x, limits[0], side="right") - 1
    stop = np.maximum(np.searchsorted(scan.x, limits[1]), start + 1)
    sizes = stop - start + 1
    row = np.repeat(np.arange(low.size), sizes)
    heads = np.cumsum(sizes) - sizes
    index = np.minimum(np.arange(row.size) - heads[row] + start[row], scan.x.size - 1)
    x, logs = scan.x[index], scan.logs[index]
    places = np.array([heads, heads + sizes - 1])
    moved = x[places] != limits
    if moved.any():
        fresh = values_of(log_f, limits[moved])
        x[places[moved]], logs[places[moved]] = limits[moved], np.where(fresh < np.inf, fresh, -np.inf)
    return cover(log_f, scan, x, logs, row, rtol)
