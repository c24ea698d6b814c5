"""Rules from Sobol points, and the pilot runs that fit the map which places them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, combinations_with_replacement
from math import comb

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import (
    STANDARD_ERROR,
    WORST_STANDARD_ERROR,
    Unresolved,
)
from exactbayes.engine.integrand import Expansion, PointFunction, Product, within
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.proposal import Proposal, effective_count
from exactbayes.engine.joint.transport import Map, Transport, defensive, fitted_maps
from exactbayes.engine.normal_equations import cholesky_roots
from exactbayes.engine.rule import DenseRule, Rule
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.records import record

LEAST_POINTS = 1 << 12
_FIRST_STOP, _SHORT_STOP, _NO_STRETCH = 64, 16, 0.01
_MOST_PILOTS = 10
_DENSER, _MOST_DENSE_COORDINATES, _EVEN_ENOUGH = 8, 1 << 22, 0.15
_MOST_DEGREE, _MOST_TERMS, _POINTS_A_TERM, _TERMS_AT_ONCE = 4, 130, 15, 1 << 19
# A guess is least sure in the tails, which the spread of a few runs hardly shows.
_MOST_GAIN = 4
# A rule that needs no more than this many pilots' points is not worth another pilot.
_SHORT_RUN = 5


@record
class Sampler:
    """Makes rules for `log_f`, from points that the `proposal` places and the `transport` carries on."""

    log_f: PointFunction
    reach: tuple[Floats, Floats]
    transport: Transport
    proposal: Proposal
    most_points: int
    seed: int = 0
    is_costly: bool = False
    """Whether a point's weight costs far more than its place."""
    first_stop: int = _FIRST_STOP
    """Points a run in the first rule. Fewer than usual say that structure rules out arms, which they could not show."""

    def __call__(self, u: Floats) -> Floats:
        """The log integrand in the proposal's coordinates."""
        return self._carried(u)[1]

    @cached_property
    def _ahead(self) -> dict[int, tuple[Floats, Floats]]:
        """The images of the doublings that a dense rule has placed, by where each starts. Later rules take them up."""
        return {}

    def _carried(self, u: Floats, images: tuple[Floats, Floats] | None = None) -> tuple[Floats, Floats]:
        z, log_slope = images or self.transport(u)
        logs = np.fmax(within(self.log_f, *self.reach, z) + log_slope, -np.inf)
        return np.clip(np.nan_to_num(z), *self.reach), logs

    def through(self, f: PointFunction, u: Floats) -> Floats:
        return np.asarray(f(np.clip(np.nan_to_num(self.transport(u)[0]), *self.reach)))

    def normals(self, axes: range, start: int, stop: int) -> Floats:
        """Of shape (runs, points, axes), with each point once for each bell."""
        return np.repeat(
            sobol.normal_points(axes, start, stop, self.seed), len(self.proposal.centres), axis=1
        )

    @quiet
    def rule(self, before: Rule | None = None) -> Rule | None:
        """The first rule, or one with the points of the one `before` and as many more."""
        bells, size = self.proposal.centres.shape
        start = 0 if before is None else len(before.points) // (sobol.RUNS * bells)
        if before is not None and 2 * len(before.points) > self.most_points:
            return None
        stop = 2 * start or self.first_stop
        z, logs = self._carried(u := self._placed(start, stop), self._ahead.pop(start, None))
        logs -= log_sum_exp(self.proposal.log_densities(u), axis=0)
        normals = self.normals(range(size), start, stop).reshape(-1, size)
        if before is not None:
            assert before.normals is not None
            known = before.log_weights + before.log_value + np.log(len(before.points))
            z, logs, normals = map(_by_run, (before.points, known, before.normals), (z, logs, normals))
        return self._rule_on(z, logs, normals)

    @quiet
    def reweighted(self, rule: Rule, log_ratio: PointFunction) -> tuple["Sampler", Rule]:
        """The sampler of the integrand times a ratio, and its rule on the same points, which costs only the ratio."""
        assert rule.normals is not None
        other = replace(self, log_f=Product(self.log_f, log_ratio))
        other._ahead.update(self._ahead)
        logs = rule.log_weights + rule.log_value + np.log(len(rule.points)) + log_ratio(rule.points)
        return other, other._rule_on(rule.points, np.where(logs < np.inf, logs, -np.inf), rule.normals)

    def _rule_on(self, z: Floats, logs: Floats, normals: Floats) -> Rule:
        rule, size = rule_of(z, logs, normals, self.rule), z.shape[1]
        is_even = len(logs) * (rule.weights @ rule.weights) < 1 + _EVEN_ENOUGH and rule.weights.min() > 0
        is_worth = self.is_costly and is_even and _DENSER * len(z) * max(size, 8) <= _MOST_DENSE_COORDINATES
        return replace(rule, denser=partial(self._dense, rule)) if is_worth else rule

    @quiet
    def _dense(self, rule: Rule) -> Rule:
        assert rule.normals is not None
        size, stop = rule.points.shape[1], len(rule.points) // (sobol.RUNS * len(self.proposal.centres))
        end = _DENSER * max(stop, min(4 * stop, 2 * _FIRST_STOP))
        starts = [stop << k for k in range((end // stop).bit_length() - 1)]
        for start in set(starts) - self._ahead.keys():
            self._ahead[start] = self.transport(self._placed(start, 2 * start))
        z = np.clip(np.nan_to_num(_by_run(*(self._ahead[start][0] for start in starts))), *self.reach)
        normals = self.normals(range(size), stop, end).reshape(-1, size)
        guesses = _guessed(rule.normals, rule.log_weights, normals)
        corrections = rule.weights - special.softmax(guesses[0])
        z, normals, corrections, logs = map(
            _by_run,
            (rule.points, rule.normals, corrections, guesses[0]),
            (z, normals, np.zeros(len(z)), guesses[1]),
        )
        total, runs = float(log_sum_exp(logs)), end // stop * rule.runs
        log_value = rule.log_value + total - float(log_sum_exp(guesses[0])) - np.log(end // stop)
        dense = DenseRule(log_value, 0.0, z, logs - total, runs, normals=normals, corrections=corrections)
        error = max(
            dense.spread(dense.run_weights - 1 / len(runs)),
            np.abs(corrections).max(),
            rule.error / _MOST_GAIN,
        )
        return replace(dense, error=float(error))

    def _placed(self, start: int, stop: int) -> Floats:
        bells, size = self.proposal.centres.shape
        u = self.proposal.place(sobol.normal_points(range(size), start, stop, self.seed).reshape(-1, size))
        return u.reshape(bells, -1, size).swapaxes(0, 1).reshape(-1, size)

    def evenness(self, first: Map) -> float:
        """The share of a pilot's points that is effective under this map."""
        rule = replace(self, transport=Transport((first,), self.proposal.centres.shape[1])).rule()
        assert rule is not None
        return effective_count(rule.log_weights) / len(rule.points)

    def shortened(self) -> "Sampler":
        """For costly weights that a polynomial can guess."""
        return replace(self, first_stop=_FIRST_STOP // 2)

    def suffices(self, rule: Rule, tolerance: float) -> bool:
        is_trusted = not _is_short(rule) or (self.first_stop < _FIRST_STOP and rule.denser is not None)
        return is_trusted and surest(rule).error <= tolerance

    def settled(
        self, tolerance: float, start: Rule | None = None, worst: float = WORST_STANDARD_ERROR
    ) -> Rule:
        """The first rule whose integral meets the tolerance, or the last that can be afforded."""
        first = start or self.rule()
        assert first is not None
        for rule in first.refinements():
            if self.suffices(rule, tolerance):
                break
            # Doubling the points can hardly do better than halve the error.
            if rule.error * len(rule.points) / self.most_points > 2 * worst:
                break
        if not surest(rule).error <= worst:
            raise Unresolved(
                f"The integral over {rule.points.shape[1]} variables cannot be trusted: a few points carry all the "
                "weight. Its shape is far from a bell (a curved ridge, or improper). Reparametrise it, or use MCMC."
            )
        return rule


def _is_short(rule: Rule) -> bool:
    return len(rule.points) < LEAST_POINTS / 2


def surest(rule: Rule) -> Rule:
    """Where to read the integral. A short rule leans on guessed weights, which its own correct."""
    return rule.dense if _is_short(rule) else rule


def _guessed(normals: Floats, logs: Floats, others: Floats) -> tuple[Floats, Floats]:
    """The log weights at their own normals and at others, by a polynomial of the highest degree that their number
    bears. Each one's own guess leaves it out, as the others' do. All stay within the range that was seen."""
    (count, size), degree = normals.shape, _MOST_DEGREE
    while degree > 1 and comb(size + degree, degree) > min(count / _POINTS_A_TERM, _MOST_TERMS):
        degree -= 1
    has_powers = 1 < degree < 4 or (degree == 1 and 4 * size < count / _POINTS_A_TERM)
    terms = _monomials(normals, degree, has_powers)
    # The log of a weight that is nearly zero matters little, and would bend the whole fit.
    counted = terms * np.exp(2 * np.minimum(logs + np.log(count), 0))
    fitting = np.linalg.pinv(counted @ terms.T, hermitian=True) @ counted
    coefficients, leverages = fitting @ logs, np.einsum("kn,kn->n", fitting, terms)
    own = logs - (logs - coefficients @ terms) / (1 - leverages)
    blocks = np.array_split(others, 1 + len(others) * len(terms) // _TERMS_AT_ONCE)
    guesses = np.concatenate([coefficients @ _monomials(each, degree, has_powers) for each in blocks])
    return np.clip(own, logs.min(), logs.max()), np.clip(guesses, logs.min(), logs.max())


def _monomials(points: Floats, degree: int, has_powers: bool) -> Floats:
    """One to a row. The stretching of the tails brings higher powers of each axis, and of the distance."""
    x = np.ascontiguousarray(points.T)
    terms: dict[tuple[int, ...], Floats] = {(): np.ones(len(points))}
    for axes in chain.from_iterable(
        combinations_with_replacement(range(len(x)), k + 1) for k in range(degree)
    ):
        terms[axes] = terms[axes[:-1]] * x[axes[-1]]
    squares = x * x
    powers = [squares, squares * x, squares**2, squares.sum(axis=0) ** 2][degree - 1 :] if has_powers else []
    return np.vstack([*terms.values(), *powers])


def _by_run(first: Floats, *later: Floats) -> Floats:
    parts = (each.reshape(sobol.RUNS, -1, *each.shape[1:]) for each in (first, *later))
    return np.concatenate(list(parts), axis=1).reshape(-1, *first.shape[1:])


def rule_of(z: Floats, logs: Floats, normals: Floats, finer: Callable[[Rule], Rule | None]) -> Rule:
    total, runs = float(log_sum_exp(logs)), np.arange(0, len(logs), len(logs) // (2 * sobol.RUNS))
    rule = Rule(total - np.log(len(logs)), 0.0, z, logs - total, runs, normals=normals)
    error = max(rule.spread(rule.run_weights - 1 / len(runs)), rule.weights.max() - 1 / len(logs))
    return replace(rule, error=float(error), finer=partial(finer, rule))


def as_a_bell(
    sampler: Sampler, expansion: Callable[[Floats], Expansion] | None
) -> tuple[Sampler, Rule] | None:
    """Very many rows make an integrand so nearly its own bell that a few points correct that."""
    centres, frames = sampler.proposal.centres, sampler.proposal.frames
    if expansion:
        _, gradient, hessian = expansion(centres)
        frames = frames @ np.linalg.inv(cholesky_roots(-frames.mT @ hessian @ frames))
        centres = centres + (gradient[:, None] @ frames @ frames.mT)[:, 0]
    sampler = replace(sampler, proposal=Proposal(centres, frames, _NO_STRETCH), first_stop=_SHORT_STOP)
    rule = sampler.rule()
    assert rule is not None
    return (sampler, rule) if rule.denser and rule.error < STANDARD_ERROR else None


def transported(sampler: Sampler, first: Map) -> tuple[Sampler, Rule]:
    """Add layers while they even out the weights. The best pilot run is the first rule.

    A layer is only as good as its pilot is large, so pilots grow where the weights promise a long run anyway.
    """
    size = sampler.proposal.centres.shape[1]
    transport, guard, best, least = (
        Transport((first,), size),
        defensive(size),
        None,
        max(24 * size, sobol.RUNS * _FIRST_STOP),
    )
    longest = 0
    for seed in range(_MOST_PILOTS):
        trial = replace(sampler, transport=transport.after(guard), seed=seed)
        rule = trial.rule()
        assert rule is not None
        for pilot in rule.refinements():
            if _is_short(pilot) and trial.suffices(pilot, STANDARD_ERROR):
                return trial, pilot
            if len(pilot.points) >= min(least, trial.most_points / 8):
                break
        assert pilot.normals is not None
        variance = len(pilot.points) / effective_count(pilot.log_weights) - 1
        has_stalled = best is not None and variance > 0.7 * best[0]
        # A longer pilot meets heavier weights, and so seems worse than it is.
        if best is None or variance < best[0] * (1.5 if len(pilot.points) > longest else 1.0):
            best = variance, trial, rule
        # What the rule would need if its points did no better than random ones.
        needed, longest = min(best[0] / STANDARD_ERROR**2, trial.most_points), len(pilot.points)
        if needed < _SHORT_RUN * (2 if has_stalled else 1) * longest or pilot.log_value == -np.inf:
            break
        least = min(4 * longest, needed / 8) if has_stalled else least
        u = guard(trial.proposal.place(pilot.normals))[0]
        transport = transport.after(*fitted_maps(pilot.normals, u, pilot.log_weights))
    assert best is not None
    return best[1:]
