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
from exactbayes.engine.line.batched import Integrals
from exactbayes.engine.line.lines import Lines
from exactbayes.engine.line.peaks import locate
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.general.problem import Unknown
from exactbayes.models.general.terms import Term, size_of
from exactbayes.models.symbolic import Values, evaluate
from exactbayes.models.symbolic.symbols import LogSumExp, Opaque
from exactbayes.numerics.logs import log1pexp, quiet

TOLERANCE = 1e-10
# A prior narrower than this share of its centre is lost to rounding, and counts as a point if the data agree.
_NARROWEST = 1e-6
# Past this size, or its inverse, the square of a prior's parameter may not be a float.
_LARGEST = 1e75
_MOST_PANELS = 60
_PROBES = np.sinh(np.linspace(-7, 7, 57))


class GroupLikelihood:
    """The terms of a grouped parameter other than its prior, for any pairs of point and group."""

    def __init__(self, unknown: Unknown, terms: Sequence[Term]) -> None:
        self.unknown, self.terms = unknown, [term for term in terms if term.owner != unknown.name]
        self.sizes = [
            np.bincount(term.rows.codes[unknown.name], minlength=unknown.size) for term in self.terms
        ]

    def log(self, effect: Floats, values: Values, points: Codes, groups: Codes) -> Floats:
        """`effect` has a line of values for each pair."""
        total = np.zeros(effect.shape)
        for term, sizes in zip(self.terms, self.sizes, strict=True):
            counts = sizes[groups]
            starts, pairs = np.cumsum(counts) - counts, np.repeat(np.arange(len(groups)), counts)
            rows = (np.cumsum(sizes) - sizes)[groups][pairs] + np.arange(len(pairs)) - starts[pairs]
            is_plain = bool(np.all(counts == 1))
            at = {name: each[points[pairs], None] if np.ndim(each) else each for name, each in values.items()}
            at |= {name: column[rows, None] for name, column in term.rows.columns.items()}
            logs = evaluate(term.log, at | {self.unknown.name: effect if is_plain else effect[pairs]})
            logs = logs * term.rows.weights[rows, None]
            if is_plain:
                total += logs
            elif len(pairs):
                total[counts > 0] += np.add.reduceat(logs, starts[counts > 0], axis=0)
        return total

    @cached_property
    def distinct(self) -> tuple[Codes, Codes]:
        """One group of each kind, where groups with the same data can be told cheaply, and how many there are."""
        size = self.unknown.size
        if any(sizes.max(initial=0) > 1 for sizes in self.sizes):
            return np.arange(size), np.ones(size, np.intp)
        marks: list[Any] = [np.zeros(size), *self.unknown.prior.rows.columns.values()]
        for term in self.terms:
            codes = term.rows.codes[self.unknown.name]
            marks += [
                np.bincount(codes, each, size) for each in (term.rows.weights, *term.rows.columns.values())
            ]
        _, first, repeats = np.unique(np.column_stack(marks), axis=0, return_index=True, return_counts=True)
        return first, repeats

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
        at = {name: each[points, None] if np.ndim(each) else each for name, each in values.items()}
        return at | {name: column[groups, None] for name, column in self.unknown.prior.rows.columns.items()}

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


class Integrand:
    """Prior times likelihood for every pair of a point and one of some groups, on a line without ends."""

    @quiet
    def __init__(self, likelihood: GroupLikelihood, values: Values, groups: Codes) -> None:
        self.likelihood, self.values, self.count = likelihood, values, size_of(values) * len(groups)
        self.points, self.groups = (
            np.repeat(np.arange(size_of(values)), len(groups)),
            np.tile(groups, size_of(values)),
        )
        self.at, variable = (
            likelihood.beside_prior(values, self.points, self.groups),
            likelihood.unknown.variable,
        )
        self.prior = variable.law_given(self.at) if variable.is_proper else None
        self.spikes: list[tuple[Any, Law]] = []
        self.log_slab: Any = 0.0
        if isinstance(self.prior, laws.Mixture) and self.prior.has_atoms:
            self._set_spikes_apart(self.prior)
        unknown, self.rows = likelihood.unknown, np.arange(self.count)
        ends = (unknown.low, unknown.high) if self.prior is None else self.prior.support()
        self.low, self.high = (np.broadcast_to(end, (self.count, 1)) for end in ends)
        self.bounded = bool(np.isfinite(self.low).all()), bool(np.isfinite(self.high).all())
        self.start = self._prior_peak()
        self.is_point = self._is_point()

    def _set_spikes_apart(self, mixture: laws.Mixture) -> None:
        """From here on, `prior` is the part that has a density, and `log_slab` is the log of its weight."""
        parts = list(zip(mixture.log_weights, mixture.laws, strict=True))
        self.spikes = [(weight, law) for weight, law in parts if isinstance(law, laws.Point)]
        weights, slabs = zip(*((w, law) for w, law in parts if not isinstance(law, laws.Point)), strict=True)
        self.log_slab = reduce(np.logaddexp, weights)
        self.prior = slabs[0] if len(slabs) == 1 else laws.Mixture(weights, slabs)
        if self.prior.has_atoms:
            raise Error("Write a group's point masses as Point(value), each a part of one Mixture.")

    @quiet
    def log_parts(self, log_integrals: Floats) -> list[Floats]:
        """Each pair's evidence under the slab, given its integral, and then at each spike."""
        column = np.zeros((self.count, 1))
        spikes = [weight + self.log_data(law.median() + column, self.rows) for weight, law in self.spikes]
        return [np.fmax(each[:, 0], -np.inf) for each in (self.log_slab + log_integrals[:, None], *spikes)]

    def effect(self, u: Floats, rows: Codes) -> tuple[Floats, Any]:
        """The effect at each place on the line, and the log of its slope there."""
        if self.bounded == (True, True):
            span = self.high[rows] - self.low[rows]
            return self.low[rows] + span * special.expit(u), np.log(span) - log1pexp(u) - log1pexp(-u)
        if self.bounded[0]:
            return self.low[rows] + np.exp(u), u
        return (self.high[rows] - np.exp(-u), -u) if self.bounded[1] else (u, 0.0)

    def place(self, effect: Any, rows: Codes) -> Any:
        """The inverse of `effect`."""
        if self.bounded == (False, False):
            return effect + np.zeros((len(rows), 1))
        above = np.log(np.maximum(effect - self.low[rows], 0)) if self.bounded[0] else 0.0
        return above - (np.log(np.maximum(self.high[rows] - effect, 0)) if self.bounded[1] else 0.0)

    def log_data(self, effect: Floats, rows: Codes) -> Floats:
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

    def _prior_peak(self) -> tuple[Floats, Floats]:
        if self.prior is None:
            return np.zeros(self.count), np.ones(self.count)
        lower, upper = (self.place(self.prior.ppf(share), self.rows)[:, 0] for share in (0.16, 0.84))
        is_known = np.isfinite(upper - lower)
        return np.where(is_known, lower / 2 + upper / 2, 0.0), np.where(is_known, (upper - lower) / 2, 1.0)

    def _is_point(self) -> Any:
        centre, width = self.start
        is_point = width <= _NARROWEST * (np.abs(centre) + any(self.bounded))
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

    @quiet
    def draw(self, rows: Codes, rng: np.random.Generator) -> Floats:
        """One draw for each of these pairs, by rejection from Cauchy laws at the peaks and at the prior."""
        centres, widths = (
            np.column_stack(each) for each in zip(*self.peaks, *self.peaks, self.start, strict=True)
        )

        def log_ratio(u: Floats, rows: Codes) -> Any:
            gaps = (u[..., None] - centres[rows, None]) / widths[rows, None]
            return self(u, rows) - np.log((1 / (widths[rows, None] * (1 + gaps**2))).sum(axis=-1))

        bound, spread = np.zeros(self.count), np.unique(rows[~self.is_point[rows]])
        probes = centres[spread, len(self.peaks) :, None] + widths[spread, len(self.peaks) :, None] * _PROBES
        bound[spread] = (
            log_ratio(probes.reshape(len(spread), probes.shape[1] * len(_PROBES)), spread).max(axis=1) + 0.2
        )
        draws, waiting = self.start[0][rows], np.flatnonzero(~self.is_point[rows])
        while waiting.size:
            own, which = rows[waiting], rng.integers(centres.shape[1], size=waiting.size)
            draws[waiting] = centres[own, which] + widths[own, which] * rng.standard_cauchy(waiting.size)
            excess = log_ratio(draws[waiting, None], own)[:, 0] - bound[own]
            waiting = waiting[excess < -rng.standard_exponential(waiting.size)]
        return self.effect(draws[:, None], rows)[0][:, 0]
