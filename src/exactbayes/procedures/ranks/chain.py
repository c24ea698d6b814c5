"""The chance that normal values with means +mu and -mu fall in a given order, summed over the ways to break ties.

Let G(t) be the chance that the values so far are in order and below t. One more value of density f makes it ∫fG up
to t, and a tie is a table of such steps. A large tie of a and b values is one step, with the kernel
(F(t) - F(s))^a (H(t) - H(s))^b / (a! b!). Each step is taken on Gauss panels round the likeliest cut between two
ties, which is that of an ordered probit model. G rises by about one log for each rank, and a cut strays by √n ranks,
so each panel holds G over an exponential ramp: a dozen panels then serve up to n = 15,000.
Arrays have a row for each mu.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg, special

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import Unresolved
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.numerics.special import legendre_rule

LARGEST_MEAN = 12.0
"""Past this the chance that a value lies on the far side of a cut would leave the range of a float."""

_NODES = 16
_PLACES, _SHARES = legendre_rule(_NODES)
# From a function at a panel's nodes to its integral up to each of them, and to the panel's end.
_RUNNING = np.linalg.solve(
    legendre.legvander(2 * _PLACES - 1, _NODES - 1).T,
    legendre.legval(np.append(2 * _PLACES - 1, 1), legendre.legint(np.eye(_NODES), lbnd=-1, scl=0.5)),
)
# A panel spans this many logs of G; or this many sds of a cut, given its neighbours beside a large tie, else alone.
_LOGS_A_PANEL, _SDS_A_PANEL, _SDS_TILTED = 9.0, 6.0, 1.5
# A cut strays this many standard deviations; near the ends, where its tails are heavy, so many ranks too.
_REACH, _RANKS = 8.0, 28
# From this size on a tie's kernel is smooth where it vanishes. From this times ∛n it costs less than its table.
_LARGE_TIE, _CHEAPER = 24, 2.8
# Up to this tilt the rule's own exponential is the true one, but for rounding.
_EXACT_TILT = 20.0
# Past this tilt the rule no longer damps the jump at the edge of a window.
_MOST_TILT = 85.0
_STRETCHES, _MOST_STEPS = 64, 200
_TINY, _NOTHING = 1e-300, -1e300


def _is_small(counts: Indices) -> Flags:
    return np.asarray(counts.sum(axis=0) < max(_LARGE_TIE, _CHEAPER * np.cbrt(counts.sum())))


def work(counts: Indices) -> float:
    """Roughly how many distinct values would take as long."""
    sizes, ranks = counts.sum(axis=0), np.cumsum(counts.sum(axis=0))
    panels = max(1.0, np.sqrt(counts.sum()) * _SDS_TILTED / 2 / _MOST_TILT)
    kernels = 12.0 * ranks * (1 - ranks / counts.sum()) / sizes
    return float(np.where(_is_small(counts), sizes * (1 + counts.min(axis=0) / 6) * panels, kernels).sum())


def log_null_chance(counts: Indices, floor: float) -> float:
    """`log_chance` at mu = 0, where every order is as likely as any other."""
    orders = special.gammaln(counts.sum(axis=0) + 1).sum() - special.gammaln(counts + 1).sum()
    return float(orders - special.gammaln(counts.sum() + 1) + counts.sum() * special.log_ndtr(-floor))


def _density(z: Any) -> Floats:
    return np.asarray(np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


def _between(low: Any, high: Any) -> Floats:
    """The standard normal mass, from the nearer tails."""
    below, above = (np.where(z > 0, -1, 1) * special.ndtr(-np.abs(z)) for z in (low, high))
    return np.asarray(np.maximum((above - below) + ((high > 0) * 1.0 - (low > 0)), _TINY))


def _cuts(counts: Indices, mu: Floats, floor: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The likeliest cuts, by Newton's method; and at each the slope of log G, its sd, and the precision that the
    large ties beside it give it."""
    is_large = ~_is_small(counts)
    share = np.cumsum(counts.sum(axis=0))[:-1] / counts.sum()
    share = (1 + share) / 2 if floor == 0 else share
    cuts = special.ndtri(share) + (2 * share - 1) * np.abs(mu)
    for _ in range(_MOST_STEPS):
        ends = np.pad(cuts, ((0, 0), (1, 1)), constant_values=((0, 0), (floor, np.inf)))
        rise = fall = below = above = beside = np.zeros(1)
        for count, mean in zip(counts, (mu, -mu), strict=True):
            z, mass = cuts - mean, _between(ends[:, :-1] - mean, ends[:, 1:] - mean)
            up, down = _density(z) / mass[:, :-1], _density(z) / mass[:, 1:]
            rise, fall = rise + count[:-1] * up, fall + count[1:] * down
            below, above = below + count[:-1] * up * (up + z), above + count[1:] * down * (down - z)
            beside = beside - count[1:-1] * down[:, :-1] * up[:, 1:]
        # The rows are solved as one banded system, with zeros between them.
        diagonal = below + above
        bands = np.array([diagonal.ravel(), np.pad(beside, ((0, 0), (0, 1))).ravel()])
        root = linalg.cholesky_banded(bands, lower=True)
        step = linalg.cho_solve_banded((root, True), (rise - fall).ravel()).reshape(cuts.shape)
        if np.max(np.sum(step * (rise - fall), axis=1)) < 0.01:
            backwards = np.array([bands[0, ::-1], np.roll(bands[1, ::-1], -1)])
            pivots = root[0] ** 2 + linalg.cholesky_banded(backwards, lower=True)[0, ::-1] ** 2
            precision = is_large[:-1] * below + is_large[1:] * above
            return cuts, rise, (pivots.reshape(cuts.shape) - diagonal) ** -0.5, precision
        closing = -np.diff(step, prepend=0) / np.diff(ends[:, :-1])
        cuts = cuts + step / np.maximum(
            np.max(np.fmax(closing / 0.8, np.abs(step) / 2), axis=1, keepdims=True), 1
        )
    raise Unresolved("The likeliest latent values of these ranks could not be found.")


def _slope_at(places: Floats, cuts: Floats, slope: Floats, is_small: Flags) -> Floats:
    """Of the ramp. Across a large tie the slope may fall a hundredfold, so there it is the lesser of its cuts'."""
    rows = []
    for x, xs, ys in zip(places, cuts, slope, strict=True):
        tie, lesser = np.searchsorted(xs, x), np.minimum(np.append(0, ys), np.append(ys, 0))
        rows.append(np.where(is_small[tie], np.interp(x, xs, ys, 0, 0), lesser[tie]))
    return np.array(rows)


def _windows(
    counts: Indices, mu: Floats, cuts: Floats, slope: Floats, sd: Floats, least: Floats, most: Floats
) -> tuple[Floats, Floats]:
    """The range outside which each cut has no chance to speak of."""
    ranks, ends = np.cumsum([0, *counts.sum(axis=0)]), np.hstack([least, cuts, most])
    before, after = (
        np.array([np.interp(ranks[1:-1] + k, ranks, row) for row in ends]) for k in (-_RANKS, _RANKS)
    )
    after = np.maximum(after, np.where(_is_small(counts)[1:], cuts, cuts + _RANKS / slope))

    def furthest(cut: Floats, beyond: Indices) -> Floats:
        """A cut cannot fall far without all the values beyond it, whose chance falls as a power of a normal tail."""
        drop = _REACH * (_REACH / 2 + np.sqrt(beyond)) / beyond
        return np.asarray(special.ndtri_exp(special.log_ndtr(cut + np.abs(mu)) - drop) - np.abs(mu))

    low = np.maximum(before - _REACH / 2 * sd, furthest(cuts, ranks[1:-1]))
    high = np.minimum(after + _REACH / 2 * sd, -furthest(-cuts, ranks[-1] - ranks[1:-1]))
    low, high = (
        np.minimum(low, cuts - _REACH * sd).clip(least),
        np.maximum(high, cuts + _REACH * sd).clip(None, most),
    )
    # The cuts are in order, so each is also held by the bounds of its neighbours.
    return np.maximum.accumulate(low, axis=1), np.minimum.accumulate(high[:, ::-1], axis=1)[:, ::-1]


def _panels(counts: Indices, mu: Floats, floor: float) -> tuple[Floats, Floats, Indices, Indices]:
    """The panels' edges and tilts; and for each cut, the first panel that it may lie in and the one past its last."""
    cuts, slope, sd, precision = _cuts(counts, mu, floor)
    sizes, is_small = counts.sum(axis=0), _is_small(counts)
    least = np.maximum(np.minimum(cuts[:, :1], -np.abs(mu)) - _REACH - 1, floor)
    most = np.maximum(cuts[:, -1:], np.abs(mu)) + _REACH + 1
    low, high = _windows(counts, mu, cuts, slope, sd, least, most)
    # A panel's ramp takes out the slope at the cuts that are likeliest there, but not that of one which has strayed.
    strayed = [_slope_at(cuts + side * _REACH / 2 * sd, cuts, slope, is_small) for side in (-1, 1)]
    left_over = np.abs(strayed - slope).max(axis=0)
    beside_small = np.minimum(
        slope / _LOGS_A_PANEL, np.maximum(1 / (_SDS_TILTED * sd), left_over / _LOGS_A_PANEL)
    )
    beside_small = np.maximum(beside_small, slope / _MOST_TILT)
    # A small tie is narrow, so the kernel of a large one beside it must be followed more closely.
    beside_large = np.sqrt(precision * np.where(is_small[:-1] | is_small[1:], 4, 1)) / _SDS_A_PANEL
    needed = np.maximum((is_small[:-1] | is_small[1:]) * beside_small, beside_large)
    starts = np.arange(0, len(sizes) - 1, -(-len(sizes) // _STRETCHES))
    # The values of a small tie lie between its cuts, where the panels must follow G too.
    left = np.minimum.reduceat(np.where(is_small[:-1], np.hstack([least, low[:, :-1]]), low), starts, axis=1)
    right = np.maximum.reduceat(np.where(is_small[1:], np.hstack([high[:, 1:], most]), high), starts, axis=1)
    needed = np.maximum.reduceat(needed, starts, axis=1)
    # One panel more on each side, so that none which reaches a cut has the width of the empty stretch beside it.
    left, right = left - 1 / (1 + needed), right + 1 / (1 + needed)
    marks = np.sort(np.hstack([least, left, right, most]).clip(least, most), axis=1)
    middles = (marks[:, 1:, None] + marks[:, :-1, None]) / 2
    covers = (left[:, None] <= middles) & (middles <= right[:, None])
    density = 1 + (covers * needed[:, None]).max(axis=-1)
    running = np.pad(np.cumsum(density * np.diff(marks), axis=1), ((0, 0), (1, 0)))
    count = int(np.ceil(running[:, -1].max()))
    edges = np.array(
        [np.interp(np.linspace(0, r[-1], count + 1), r, m) for r, m in zip(running, marks, strict=True)]
    )
    first = np.min(
        [np.searchsorted(e, each, "right") - 1 for e, each in zip(edges, low, strict=True)], axis=0
    )
    last = np.max([np.searchsorted(e, each) for e, each in zip(edges, high, strict=True)], axis=0)
    middles = (edges[:, 1:] + edges[:, :-1]) / 2
    tilts = np.diff(edges) * _slope_at(middles, cuts, slope, is_small)
    # Whole tilts serve as well as any, and panels then share their matrices.
    tilts = np.where(tilts > _LOGS_A_PANEL / 2, np.rint(tilts), 0)
    return edges, tilts, np.array([0, *first.clip(0)]), np.array([0, *last.clip(None, count), count])


@quiet
def log_chance(counts: Indices, means: Floats, floor: float) -> Floats:
    """`counts` has a row for each kind of value and a column for each tie, the least first. None lies below `floor`.

    The values of one kind are not told apart, which leaves out the factorial of their number.
    """
    mu = means[:, None]
    if counts.shape[1] == 1:
        return _log_kernel(counts[:, 0], means, floor, np.inf)[0]
    edges, tilts, first, last = _panels(counts, mu, floor)
    widths, ramps = np.diff(edges)[..., None], tilts[..., None] * _PLACES
    nodes, mu = edges[:, :-1, None] + widths * _PLACES, mu[..., None]
    rule = _Collocation.of(nodes, widths, tilts, mu)
    # G is `values` times exp(`scales` + `ramps`), with a scale for each panel.
    values, scales = np.exp(-ramps), np.full(nodes.shape[:2], _NOTHING)
    scales[:, : last[1]] = 0.0
    # Between two large ties a panel spans more logs than a float does, so there G stays in logs.
    log_g = None
    for j, (a, b, is_small) in enumerate(zip(*counts.tolist(), _is_small(counts), strict=True)):
        if is_small:
            own = np.s_[:, first[j] : last[j + 1]]
            values[own], scales[own] = _table(
                a, b, _Collocation(*(part[own] for part in rule)), values[own], scales[own]
            )
            log_g = None
            continue
        is_last, source = j + 1 == counts.shape[1], np.s_[:, first[j] : last[j]]
        target = np.s_[:, :0] if is_last else np.s_[:, first[j + 1] : last[j + 1]]
        ends = np.full((len(means), 1, 1), np.inf) if is_last else nodes[target]
        if j == 0:
            log_g = _log_kernel((a, b), mu, floor, ends)[0]
        else:
            if log_g is None:
                log_g = np.log(np.abs(values[source])) + ramps[source] + scales[source][..., None]
            rows = zip(means, nodes[source], log_g + np.log(widths[source] * _SHARES), ends, strict=True)
            log_g = np.array([_across((a, b), *row) for row in rows])
        if is_last:
            return np.asarray(log_g[:, 0, 0])
        scales[target] = np.maximum((log_g - ramps[target]).max(axis=-1), _NOTHING)
        values[target] = np.exp(log_g - ramps[target] - scales[target][..., None])
    return np.asarray(scales[:, -1] + np.log(values[:, -1, -1]) + ramps[:, -1, -1])


class _Collocation(NamedTuple):
    """One step on each panel: g' + tilt*g = density times the g before, where g is G without its ramp.

    Attributes:
        densities: Those of the two kinds at the nodes, each over its size in the panel, which `log_sizes` has.
        forced: From the right-hand side to the g that starts at 0, at the nodes and the panel's end.
        free: The g that starts at 1, with no right-hand side.
        gains: The log of the factor by which the rule has carried a constant G to the end of each panel.
        offsets: What turns the log of g at a panel's end into that of G, less those gains.
    """

    densities: Floats
    log_sizes: Floats
    forced: Floats
    free: Floats
    gains: Floats
    offsets: Floats

    @classmethod
    def of(cls, nodes: Floats, widths: Floats, tilts: Floats, mu: Floats) -> "_Collocation":
        logs = np.log(widths / np.sqrt(2 * np.pi))[..., None] - np.stack([nodes - mu, nodes + mu], 2) ** 2 / 2
        sizes, (distinct, which) = logs.max(axis=-1, keepdims=True), np.unique(tilts, return_inverse=True)
        inverse = np.linalg.inv(np.eye(_NODES) + distinct[:, None, None] * _RUNNING[:, :-1])
        forced, free = (inverse @ _RUNNING)[which], inverse.sum(axis=-2, keepdims=True)[which]
        # The rule carries G across a panel by a Padé approximant of exp(-tilt), which is positive.
        carried = np.abs(1 - tilts * (free[..., 0, :] @ _SHARES))
        gains = np.cumsum(np.where(tilts > _EXACT_TILT, np.log(carried) + tilts, 0), axis=1)[..., None]
        return cls(np.exp(logs - sizes), sizes[..., 0], forced, free, gains, tilts[..., None] - gains)


def _table(a: int, b: int, rule: _Collocation, values: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """G after a values of one kind and b of the other, in every order, one diagonal of their table at a time."""
    f, h = rule.densities[:, :, :1], rule.densities[:, :, 1:]
    log_f, log_h = rule.log_sizes[..., :1], rule.log_sizes[..., 1:]
    cells, scales = values[:, :, None], scales[..., None]
    for taken in range(a + b):
        if a and b:
            steps = np.zeros((*values.shape[:2], cells.shape[2] + 1, _NODES))
            steps[:, :, :-1] = h * cells
            steps[:, :, 1:] += f * cells
            steps = steps[:, :, int(taken >= b) : steps.shape[2] - (taken >= a)]
            of_first = np.arange(max(taken + 1 - b, 0), min(taken + 1, a) + 1)
            sizes = (taken + 1) * log_h + of_first * (log_f - log_h)
        else:
            steps, sizes = (f if a else h) * cells, (taken + 1) * (log_f if a else log_h)
        running = steps @ rule.forced
        added = np.log(np.abs(running[..., -1]) + _TINY) + (scales + rule.offsets) + sizes
        starts = np.full(added.shape, _NOTHING)
        starts[:, 1:] = (np.logaddexp.accumulate(added, axis=1) + rule.gains)[:, :-1] - sizes[:, 1:]
        inside = scales + np.log(np.abs(running[..., _NODES // 2]) + _TINY)
        before, scales = scales, np.maximum(starts, inside).max(axis=2, keepdims=True)
        cells = running[..., :-1] * np.exp(before - scales)[..., None]
        cells += np.exp(starts - scales)[..., None] * rule.free
    return cells[:, :, 0], (scales + sizes)[..., 0]


def _log_kernel(tie: Any, mu: Any, low: Any, high: Any) -> tuple[Floats, Floats]:
    """The log chance that a tie lies between two cuts, and how fast it falls as the lower one rises."""
    log, fall = -special.gammaln(np.add(tie, 1)).sum(), 0.0
    for count, mean in zip(tie, (mu, -mu), strict=True):
        if count:
            mass = _between(low - mean, high - mean)
            log, fall = log + count * np.log(mass), fall + count * _density(low - mean) / mass
    return np.asarray(log), np.asarray(fall)


def _across(tie: tuple[int, int], mu: float, low: Floats, log_weights: Floats, high: Floats) -> Floats:
    """log G after a large tie, by an integral over the least of its values."""
    log, fall = _log_kernel(tie, mu, low.ravel(), high[..., None])
    return np.asarray(log_sum_exp(log + np.log(fall) + log_weights.ravel(), axis=-1))
