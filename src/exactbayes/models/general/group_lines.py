"""The prior of a group's effect times its likelihood, for many groups at many values of the outer parameters."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from exactbayes import laws
from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.axis import Axis
from exactbayes.engine.line.batched import Integrals
from exactbayes.engine.line.lines import Lines
from exactbayes.engine.line.peaks import locate
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.general.problem import Unknown
from exactbayes.models.general.summands import Summand
from exactbayes.models.general.terms import Term, distinct_groups, size_of
from exactbayes.models.symbolic import Values, evaluate
from exactbayes.models.symbolic.symbols import LogSumExp, Opaque
from exactbayes.numerics.logs import quiet

TOLERANCE = 1e-10
# A prior narrower than this share of its centre is lost to rounding, and counts as a point if the data agree.
_NARROWEST = 1e-6
# Past this size, or its inverse, the square of a prior's parameter may not be a float.
_LARGEST = 1e75
_MOST_PANELS = 60
_ANGLES = np.linspace(-1.48, 1.48, 28)
_PROBES = np.sinh(np.linspace(-7, 7, 57))


def _at_pairs(values: Values, term: Term, points: Codes, rows: Codes) -> dict[str, Any]:
    """What the term depends on, as a column with an entry for each pair of a point and a row."""
    at = {name: column[rows, None] for name, column in term.rows.columns.items()}
    for name, each in values.items():
        if np.ndim(each) < 2:
            at[name] = each[points, None] if np.ndim(each) else each
        elif name in term.rows.codes:
            at[name] = each[term.rows.codes[name][rows], points][:, None]
    return at


class GroupLikelihood:
    """The terms of a grouped parameter other than its prior, for any pairs of point and group."""

    def __init__(self, unknown: Unknown, terms: Sequence[Term]) -> None:
        self.unknown = unknown
        self.terms = [term.by_group(unknown.name) for term in terms if term.owner != unknown.name]
        self.sizes = [
            np.bincount(term.rows.codes[unknown.name], minlength=unknown.size) for term in self.terms
        ]

    @cached_property
    def _summands(self) -> list[Summand]:
        parts = (term.log.as_coeff_Mul() for term in self.terms)
        return [
            Summand(body, float(number) * term.rows.weights)
            for term, (number, body) in zip(self.terms, parts, strict=True)
        ]

    @quiet
    def log(self, effect: Floats, values: Values, points: Codes, groups: Codes) -> Floats:
        """`effect` has a line of values for each pair."""
        total = np.zeros(effect.shape)
        for term, sizes, summand in zip(self.terms, self.sizes, self._summands, strict=True):
            counts = sizes[groups]
            starts, pairs = np.cumsum(counts) - counts, np.repeat(np.arange(len(groups)), counts)
            rows = (np.cumsum(sizes) - sizes)[groups][pairs] + np.arange(len(pairs)) - starts[pairs]
            is_plain = bool(np.all(counts == 1))
            at = _at_pairs(values, term, points[pairs], rows)
            logs = summand(at | {self.unknown.name: effect if is_plain else effect[pairs]})
            logs = logs * summand.weights[rows, None]
            if is_plain:
                total += logs
            elif len(pairs) and np.all(counts == counts[0]) and logs.shape[1] > 1:
                total += logs.reshape(len(groups), counts[0], -1).sum(axis=1)
            elif len(pairs):
                total[counts > 0] += np.add.reduceat(logs, starts[counts > 0], axis=0)
        return total

    @cached_property
    def distinct(self) -> tuple[Codes, Floats]:
        return distinct_groups([*self.terms, self.unknown.prior], [self.unknown.name], self.unknown.size)

    @cached_property
    def may_have_two_modes(self) -> bool:
        """Whether some term has heavy tails or is a mixture, so that data and prior may each make a peak."""
        rough = (LogSumExp, Opaque, sp.Abs, sp.Min, sp.Max)
        logs = (each for term in self.terms for each in term.log.atoms(sp.log))
        return any(term.log.has(*rough) for term in self.terms) or any(
            not log.args[0].is_Symbol for log in logs
        )

    def beside_prior(self, values: Values, points: Codes, groups: Codes) -> dict[str, Any]:
        """What the prior of each pair depends on, as columns."""
        return _at_pairs(values, self.unknown.prior, points, groups)

    def has_prior(self, values: Values) -> Any:
        """At which points the prior is a law that floats can hold."""
        variable, at = self.unknown.variable, self.unknown.prior.rows.beside(values)
        checks = [evaluate(demand, at) > 0 for demand, _ in variable.density.requirements]
        for name in variable.scope.keys() & values.keys():
            least = 1 / _LARGEST if variable.scope[name].span[0] == 0 else 0.0
            checks.append((np.abs(at[name]) >= least) & (np.abs(at[name]) < _LARGEST))
        return reduce(
            np.logical_and,
            (np.atleast_2d(each).all(axis=1) for each in checks),
            np.ones(size_of(values), bool),
        )


class GroupLines:
    """One part of the prior times the likelihood, for every pair of a point and a group, on a line without ends.

    `prior` is None if it is improper, and `at` is what it depends on.
    """

    @quiet
    def __init__(
        self,
        likelihood: GroupLikelihood,
        values: Values,
        pairs: Codes,
        at: Values,
        prior: Law | None,
        log_weight: Any,
    ) -> None:
        self.likelihood, self.values, (self.points, self.groups), self.at = likelihood, values, pairs, at
        self.count, self.rows, self.prior = pairs.shape[1], np.arange(pairs.shape[1]), prior
        self.log_weight = np.broadcast_to(log_weight, (self.count, 1))[:, 0]
        self.is_spike, unknown = isinstance(prior, laws.Point), likelihood.unknown
        if prior is not None and prior.has_atoms and not self.is_spike:
            raise Error("Write a group's point masses as Point(value), each a part of one Mixture.")
        ends = (
            (unknown.low, unknown.high)
            if prior is None
            else (-np.inf, np.inf)
            if self.is_spike
            else prior.support()
        )
        self.low, self.high = (np.broadcast_to(end, (self.count, 1)) for end in ends)
        self.axis = Axis(*(end if np.ptp(end) > 0 else end.flat[0] for end in (self.low, self.high)))
        self.start = self._prior_peak()
        self.is_point = self._is_point()

    @staticmethod
    @quiet
    def parts(likelihood: GroupLikelihood, values: Values, groups: Codes) -> list["GroupLines"]:
        """A mixture is taken apart, since a narrow part would hide beside a wide one."""
        count, variable = size_of(values), likelihood.unknown.variable
        pairs = np.array([np.repeat(np.arange(count), len(groups)), np.tile(groups, count)])
        at = likelihood.beside_prior(values, *pairs)
        prior = variable.law_given(at) if variable.is_proper else None
        parts = (
            zip(prior.laws, prior.log_weights, strict=True)
            if isinstance(prior, laws.Mixture)
            else [(prior, 0.0)]
        )
        return [GroupLines(likelihood, values, pairs, at, *part) for part in parts]

    def effect(self, u: Floats, rows: Codes) -> tuple[Floats, Any]:
        """The effect at each place on the line, and the log of its slope there."""
        axis = self.axis[rows]
        return axis.value(u), axis.log_slope(u)

    def place(self, effect: Any, rows: Codes) -> Any:
        """The inverse of `effect`."""
        return self.axis[rows].free(effect + np.zeros((len(rows), 1)))

    @cached_property
    def _shares_data(self) -> bool:
        """Whether all lines have one likelihood: they are of one group, whose rows know no outer parameter."""
        used = frozenset().union(*(term.parameters for term in self.likelihood.terms))
        is_fixed = not any(np.ndim(self.values[name]) for name in used & self.values.keys())
        return is_fixed and bool(np.all(self.groups == self.groups[:1]))

    def log_data(self, effect: Floats, rows: Codes) -> Floats:
        if len(rows) > 1 and effect.strides[0] == 0 and self._shares_data:
            return np.broadcast_to(self.log_data(effect[:1], rows[:1]), effect.shape)
        return self.likelihood.log(effect, self.values, self.points[rows], self.groups[rows])

    def log_density(self, effect: Floats, rows: Codes) -> Floats:
        if self.prior is None:
            at = {name: each[rows] if np.ndim(each) else each for name, each in self.at.items()}
            prior = self.likelihood.unknown.variable.logpdf(at | {self.likelihood.unknown.name: effect})
        else:
            prior = (self.prior[rows] if self.prior.shape else self.prior).log_curve(effect)
        return np.asarray(np.fmax(prior + self.log_data(effect, rows), -np.inf))

    def __call__(self, u: Floats, rows: Codes) -> Floats:
        effect, log_slope = self.effect(u, rows)
        logs: Floats = self.log_density(effect, rows) + log_slope
        return logs

    @cached_property
    def totals(self) -> Integrals:
        return self.integrals(self.rows)

    @property
    def log_evidence(self) -> Floats:
        return np.asarray(np.fmax(self.log_weight + self.totals.log_value, -np.inf))

    def _prior_peak(self) -> tuple[Floats, Floats]:
        if self.prior is None:
            return np.zeros(self.count), np.ones(self.count)
        lower, upper = (self.place(self.prior.ppf(share), self.rows)[:, 0] for share in (0.16, 0.84))
        is_known = np.isfinite(upper - lower)
        return np.where(is_known, lower / 2 + upper / 2, 0.0), np.where(is_known, (upper - lower) / 2, 1.0)

    def _is_point(self) -> Any:
        centre, width = self.start
        is_point = width <= _NARROWEST * (np.abs(centre) + self.axis.is_bounded)
        rows = np.flatnonzero(is_point)
        logs = self.log_data(self.effect(centre[rows, None] + width[rows, None] * [-1, 0, 1], rows)[0], rows)
        noise = 1e-14 * np.abs(logs[:, 1])
        change = np.maximum(np.abs(logs[:, 2] - logs[:, 0]) - noise, 0) ** 2 + np.abs(np.diff(logs, 2)[:, 0])
        is_point[rows] = ~(change > TOLERANCE + noise) | (width[rows] <= 1e-12 * np.abs(centre[rows]))
        return is_point

    @cached_property
    def peaks(self) -> list[tuple[Floats, Floats]]:
        rows = np.flatnonzero(~self.is_point)
        starts = [(self.start[0][rows], self.start[1][rows])]
        if self.likelihood.may_have_two_modes or not isinstance(self.prior, laws.Normal):
            data = locate(
                lambda u, r: self.log_data(self.effect(u, rows[r])[0], rows[r]), starts[0][0], 1.0, steps=25
            )
            is_peak = (np.abs(data.centre) < 1e30) & (data.width < 1e3 * (1 + np.abs(data.centre)))
            starts.append(
                (np.where(is_peak, data.centre, starts[0][0]), np.where(is_peak, data.width, starts[0][1]))
            )
        peaks = []
        for centre, width in starts:
            found = locate(lambda u, r: self(u, rows[r]), centre, width)
            peaks.append((self.start[0].copy(), self.start[1].copy()))
            peaks[-1][0][rows], peaks[-1][1][rows] = found.centre, found.width
        return peaks

    @quiet
    def integrals(
        self,
        rows: Codes,
        low: Any = -np.inf,
        high: Any = np.inf,
        log_factor: Callable[..., Any] | None = None,
    ) -> Integrals:
        """Over places from low to high, of the integrand times exp(log_factor(effect, rows)).

        Nothing is refused here: a point that a search visits may be too far out for its error to matter.
        """
        low, high = (np.broadcast_to(end, rows.shape) for end in (low, high))
        found, at_point = Integrals(np.empty(len(rows)), np.zeros(len(rows))), self.is_point[rows]
        points, spread = rows[at_point], rows[~at_point]

        def extra(u: Floats, own: Codes) -> Any:
            return log_factor(self.effect(u, own)[0], own) if log_factor else 0.0

        centre = self.start[0][points, None]
        logs = self.log_data(self.effect(centre, points)[0], points) + extra(centre, points)
        inside = (low[at_point] < centre[:, 0]) & (centre[:, 0] <= high[at_point])
        found.log_value[at_point] = np.where(inside, logs[:, 0], -np.inf)
        # For an analytic integrand, the rule's true error is far below its general bound.
        power = 1.0 if self.likelihood.may_have_two_modes else 1.5
        centres, widths = (np.column_stack(each)[spread] for each in zip(*self.peaks, strict=True))
        lines = Lines(
            lambda u, which: self(u, spread[which]) + extra(u, spread[which]),
            centres,
            widths,
            low[~at_point],
            high[~at_point],
            np.full(len(spread), TOLERANCE ** (1 / power)),
            most_panels=_MOST_PANELS,
        ).integrate()
        found.log_value[~at_point] = lines.log_value
        found.error[~at_point] = np.minimum(lines.error, 1) ** power + 2 * lines.cut_off
        return found

    @cached_property
    def envelope(self) -> tuple[Floats, Floats]:
        """The centres and widths of Cauchy laws at the peaks and at the prior, whose even mixture covers each pair."""
        centres, widths = (
            np.column_stack(each) for each in zip(*self.peaks, *self.peaks, self.start, strict=True)
        )
        return centres, widths

    def log_ratio(self, u: Floats, rows: Codes) -> Any:
        """Of the integrand to the envelope's density."""
        centres, widths = (each[rows, None] for each in self.envelope)
        return self(u, rows) - np.log(
            (1 / (np.pi * widths * (1 + ((u[..., None] - centres) / widths) ** 2))).mean(axis=-1)
        )

    def placed(self, share: Floats) -> tuple[Floats, Floats]:
        """For each pair, the effect with about this share below it, and the log weight that it needs.

        The density is tabulated at the envelope's quantiles, along an angle that brings the whole line within reach.
        """
        rows, (centres, widths) = self.rows, (each[:, len(self.peaks) :, None] for each in self.envelope)
        centre, width = centres[:, 0], widths[:, 0]

        def log_density(angles: Floats) -> Floats:
            return np.asarray(
                self(centre + width * np.tan(angles), rows) + np.log(width / np.cos(angles) ** 2)
            )

        nodes = np.sort((centres + widths * np.tan(_ANGLES)).reshape(self.count, -1))
        angles = np.arctan((nodes - centre) / width)
        heights = np.pad(special.softmax(log_density(angles), axis=1), ((0, 0), (1, 1)), "edge")
        edges = np.pad(angles, ((0, 0), (1, 1)), constant_values=(-np.pi / 2, np.pi / 2))
        # The floor keeps the weights bounded between nodes that saw nothing.
        heights = heights[:, 1:] + heights[:, :-1] + 1e-3 / heights.shape[1]
        below = np.cumsum(heights * np.diff(edges), axis=1)
        cell = (below[:, :-1] < share[:, None] * below[:, -1:]).sum(axis=1)
        angle = edges[rows, cell + 1] - (below[rows, cell] - share * below[:, -1]) / heights[rows, cell]
        ratios = log_density(angle[:, None])[:, 0] - np.log(heights[rows, cell] / below[:, -1])
        u = np.where(self.is_point, self.start[0], centre[:, 0] + width[:, 0] * np.tan(angle))
        return self.effect(u[:, None], rows)[0][:, 0], np.where(
            self.is_point, 0.0, ratios - self.totals.log_value
        )

    @quiet
    def draw(self, rows: Codes, rng: np.random.Generator) -> Floats:
        """One draw for each of these pairs, by rejection from the envelope."""
        centres, widths = self.envelope
        bound, spread = np.zeros(self.count), np.unique(rows[~self.is_point[rows]])
        probes = centres[spread, len(self.peaks) :, None] + widths[spread, len(self.peaks) :, None] * _PROBES
        bound[spread] = (
            self.log_ratio(probes.reshape(len(spread), probes.shape[1] * len(_PROBES)), spread).max(axis=1)
            + 0.2
        )
        draws, waiting = self.start[0][rows], np.flatnonzero(~self.is_point[rows])
        while waiting.size:
            own, which = rows[waiting], rng.integers(centres.shape[1], size=waiting.size)
            draws[waiting] = centres[own, which] + widths[own, which] * rng.standard_cauchy(waiting.size)
            excess = self.log_ratio(draws[waiting, None], own)[:, 0] - bound[own]
            waiting = waiting[excess < -rng.standard_exponential(waiting.size)]
        return self.effect(draws[:, None], rows)[0][:, 0]
