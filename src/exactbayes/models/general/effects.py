"""Group effects with no conjugate form, integrated (or summed) one group at a time."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from exactbayes import laws
from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.laws import Law
from exactbayes.laws.law import Pair
from exactbayes.models.general.collapse import Collapse, Given, improper
from exactbayes.models.general.problem import Unknown, one_group
from exactbayes.models.general.terms import Term, size_of
from exactbayes.models.symbolic import Values, evaluate
from exactbayes.models.symbolic.symbols import LogSumExp, Opaque
from exactbayes.numerics.batched import log_integrals
from exactbayes.numerics.logs import Numbers, complementary, log1pexp, log_sum_exp, quiet
from exactbayes.numerics.peaks import locate
from exactbayes.numerics.quadrature import Divergent
from exactbayes.results import Method

MOST_VALUES = 200
_TOLERANCE = 1e-10
# A prior narrower than this share of its centre is lost to rounding, and counts as a point if the data agree.
_NARROWEST = 1e-6
_STEPS = np.linspace(-3.6, 3.6, 121)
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
        marks = [np.zeros(size), *self.unknown.prior.rows.columns.values()]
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

    def prior(self, values: Values, points: Codes, groups: Codes) -> tuple[dict[str, Any], Law | None]:
        """What the prior of each pair depends on, as columns, and that prior if it is proper."""
        at = {name: each[points, None] if np.ndim(each) else each for name, each in values.items()}
        at |= {name: column[groups, None] for name, column in self.unknown.prior.rows.columns.items()}
        return at, self.unknown.variable.law_given(at) if self.unknown.variable.is_proper else None


class Integrand:
    """Prior times likelihood for every pair of a point and one of some groups, on a line without ends."""

    @quiet
    def __init__(self, likelihood: GroupLikelihood, values: Values, groups: Codes) -> None:
        self.likelihood, self.values, self.count = likelihood, values, size_of(values) * len(groups)
        self.points, self.groups = (
            np.repeat(np.arange(size_of(values)), len(groups)),
            np.tile(groups, size_of(values)),
        )
        self.at, self.prior = likelihood.prior(values, self.points, self.groups)
        unknown, self.rows = likelihood.unknown, np.arange(self.count)
        ends = (unknown.low, unknown.high) if self.prior is None else self.prior.support()
        self.low, self.high = (np.broadcast_to(end, (self.count, 1)) for end in ends)
        self.bounded = bool(np.isfinite(self.low).all()), bool(np.isfinite(self.high).all())
        self.start = self._prior_peak()
        self.is_point = self._is_point()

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
            prior = (self.prior[rows] if self.prior.shape else self.prior).logpdf(effect)
        return np.fmax(prior + self.log_data(effect, rows), -np.inf)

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
        is_point[rows] = ~(change > _TOLERANCE + noise) | (width[rows] <= 1e-12 * np.abs(centre[rows]))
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
    def log_integral(
        self, rows: Codes, low: Any = -np.inf, high: Any = np.inf, log_factor: Any = None
    ) -> Floats:
        """Over places from low to high, of the integrand times exp(log_factor(effect, rows))."""
        low, high = (np.broadcast_to(end, rows.shape) for end in (low, high))
        extra = log_factor or (lambda effect, rows: 0.0)
        logs, at_point = np.empty(len(rows)), self.is_point[rows]
        points, spread = rows[at_point], rows[~at_point]
        centre = self.start[0][points]
        effect = self.effect(centre[:, None], points)[0]
        inside = (low[at_point] < centre) & (centre <= high[at_point])
        logs[at_point] = np.where(
            inside, (self.log_data(effect, points) + extra(effect, points))[:, 0], -np.inf
        )

        def log_f(u: Floats, which: Codes) -> Any:
            return self(u, spread[which]) + (
                extra(self.effect(u, spread[which])[0], spread[which]) if log_factor else 0
            )

        peaks = [(centre[spread], width[spread]) for centre, width in self.peaks]
        smooth = not self.likelihood.may_have_two_modes
        found = log_integrals(log_f, peaks, low[~at_point], high[~at_point], rtol=_TOLERANCE, smooth=smooth)
        logs[~at_point] = found.log_value
        return logs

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


class EffectLaw(Law):
    """The posterior of one group's effect, at each point of an integrand."""

    _batched = ("rows",)

    def __init__(self, integrand: Integrand) -> None:
        self.integrand, self.rows = integrand, integrand.rows
        self.log_totals = integrand.log_integral(self.rows)

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> float:
        return 10 * _TOLERANCE

    def _bounds(self) -> Pair:
        return self.integrand.low[self.rows, 0], self.integrand.high[self.rows, 0]

    def _by_row(self, x: Numbers) -> tuple[Floats, Codes, tuple[int, ...]]:
        x, rows = np.broadcast_arrays(x, self.rows)
        return x.reshape(-1, 1), rows.ravel(), x.shape

    def _logpdf(self, x: Numbers) -> Numbers:
        x, rows, shape = self._by_row(x)
        return (self.integrand.log_density(x, rows)[:, 0] - self.log_totals[rows]).reshape(shape)[()]

    def _log_tails(self, x: Numbers) -> Pair:
        x, rows, shape = self._by_row(x)
        place = self.integrand.place(x, rows)[:, 0]
        ranges = (-np.inf, place), (place, np.inf)
        lower, upper = (self.integrand.log_integral(rows, *ends) - self.log_totals[rows] for ends in ranges)
        return complementary(lower.reshape(shape)[()], upper.reshape(shape)[()])

    def rough_quartiles(self) -> Floats:
        """Each peak, and the places a width to either side of it, down the first axis."""
        rows, (centre, width) = np.ravel(self.rows), self.integrand.peaks[0]
        return self.integrand.effect(centre[rows, None] + width[rows, None] * [-1, 0, 1], rows)[0].T

    @quiet
    def nodes(self) -> tuple[Floats, Floats]:
        """Points down the first axis, and their shares of the probability."""
        rows, (centre, width) = np.ravel(self.rows), self.integrand.peaks[0]
        u = centre[rows, None] + 3 * width[rows, None] * np.sinh(_STEPS)
        logs = np.where(self.integrand.is_point[rows, None], -(_STEPS**2) * 9 / 2, self.integrand(u, rows))
        return self.integrand.effect(u, rows)[0].T, special.softmax(logs + np.log(np.cosh(_STEPS)), axis=1).T

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.integrand.draw(np.broadcast_to(self.rows, size).ravel(), rng).reshape(size)[()]

    def _tilted(self, log_factor: Callable[[Floats], Floats]) -> Floats:
        """In every row, the mean of a function of the distance from the peak in widths."""
        centre, width = self._anchors
        try:
            logs = self.integrand.log_integral(
                self.integrand.rows, log_factor=lambda x, rows: log_factor((x - centre[rows]) / width[rows])
            )
        except Divergent:
            return np.full(self.integrand.count, np.inf)
        return np.exp(logs - self.log_totals)

    @cached_property
    def _anchors(self) -> tuple[Floats, Floats]:
        centre, width = self.integrand.peaks[0]
        effect = self.integrand.effect(centre[:, None] + width[:, None] * [0, 1], self.integrand.rows)[0]
        return effect[:, :1], np.maximum(np.diff(effect), 1e-150)

    @cached_property
    def _offsets(self) -> Floats:
        # z is the difference of two functions that are positive and smooth, as the integrator needs.
        return 2 * (self._tilted(lambda z: np.arcsinh(z / 4)) - self._tilted(lambda z: np.arcsinh(-z / 4)))

    def _mean(self) -> Numbers:
        centre, width = self._anchors
        return (centre[:, 0] + width[:, 0] * self._offsets)[self.rows]

    def _var(self) -> Numbers:
        second = self._tilted(lambda z: 2 * np.log(np.hypot(1, z))) - 1
        spread = np.where(second == np.inf, np.inf, np.maximum(second - self._offsets**2, 0))
        return (spread * self._anchors[1][:, 0] ** 2)[self.rows]


class _ByGroup(Collapse):
    def __init__(self, unknown: Unknown, terms: Sequence[Term]) -> None:
        self.unknown, self.unknowns, self.terms = unknown, (unknown,), frozenset(terms)
        self.likelihood = GroupLikelihood(unknown, terms)

    def _of_element(self, name: str) -> GroupLikelihood:
        return GroupLikelihood(*one_group(self.unknown, self.likelihood.terms, self.places[name][1]))


class GroupQuadrature(_ByGroup):
    """A continuous effect."""

    method: Method = "quadrature"

    def __init__(self, unknown: Unknown, terms: Sequence[Term]) -> None:
        super().__init__(unknown, terms)
        self.error = _TOLERANCE * unknown.size

    @property
    def cells(self) -> int:
        return max(1, 4 * super().cells * len(self.likelihood.distinct[0]) // self.unknown.size)

    def log_marginal(self, values: Values) -> Any:
        groups, repeats = self.likelihood.distinct
        integrand = Integrand(self.likelihood, values, groups)
        try:
            return integrand.log_integral(integrand.rows).reshape(-1, len(groups)) @ repeats
        except Divergent:
            raise improper(
                [self.unknown.name], "in some group the data do not outweigh its improper prior"
            ) from None

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        only = np.zeros(1, np.intp)
        return Given({name: EffectLaw(Integrand(self._of_element(name), values, only)) for name in elements})

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        integrand = Integrand(self.likelihood, values, np.arange(self.unknown.size))
        draws = integrand.draw(np.tile(integrand.rows, size // size_of(values)), rng)
        return {self.unknown.name: draws.reshape(size, -1)}

    def describe(self) -> str:
        return "no known kernel, so each group is integrated by quadrature on its own"


class GroupEnumeration(_ByGroup):
    """An effect with a few whole values, such as the class that a row belongs to."""

    method: Method = "enumeration"

    @property
    def values(self) -> Floats:
        return np.arange(self.unknown.low, self.unknown.high + 1)

    @property
    def cells(self) -> int:
        return super().cells * len(self.values)

    def _log_masses(self, likelihood: GroupLikelihood, values: Values) -> Floats:
        """Of shape (points, groups, values)."""
        size, count = likelihood.unknown.size, size_of(values)
        points, groups = np.repeat(np.arange(count), size), np.tile(np.arange(size), count)
        effect = np.broadcast_to(self.values, (len(groups), len(self.values)))
        at = {name: each[points, None] if np.ndim(each) else each for name, each in values.items()}
        at |= {name: column[groups, None] for name, column in likelihood.unknown.prior.rows.columns.items()}
        logs = self.unknown.variable.logpdf(at | {self.unknown.name: effect}) + likelihood.log(
            effect, values, points, groups
        )
        return np.fmax(logs, -np.inf).reshape(count, size, -1)

    def log_marginal(self, values: Values) -> Any:
        return log_sum_exp(self._log_masses(self.likelihood, values), axis=-1).sum(axis=-1)

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        return Given(
            {
                name: laws.Table(self.values, self._log_masses(self._of_element(name), values)[:, 0])
                for name in elements
            }
        )

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        noise = rng.gumbel(size=(size, self.unknown.size, len(self.values)))
        return {
            self.unknown.name: self.values[
                np.argmax(self._log_masses(self.likelihood, values) + noise, axis=-1)
            ]
        }

    def describe(self) -> str:
        return f"{len(self.values)} possible values, which are summed over in each group"
