"""Group effects with no conjugate form, integrated (or summed) one group at a time."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import special

from exactbayes import laws
from exactbayes.arrays import Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.line.batched import Integrals
from exactbayes.laws import Law
from exactbayes.laws.law import Pair
from exactbayes.laws.mixed import NodeLaw
from exactbayes.models.general.collapse import Collapse, Given, improper
from exactbayes.models.general.group_lines import TOLERANCE, GroupLikelihood, GroupLines
from exactbayes.models.general.problem import Unknown, one_group
from exactbayes.models.general.terms import Term, in_chunks, picked, size_of
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import Numbers, complementary, log_sum_exp, quiet
from exactbayes.results import Method

MOST_VALUES = 200
_NODES_A_LINE = 100.0
_STEPS = np.linspace(-3.2, 3.2, 81)
# Only an integrand that does not die out has an error as large as this.
_ENDLESS = 1.5


class EffectLaw(NodeLaw):
    """The posterior of one group's effect, at each point of an integrand."""

    _batched = ("rows",)

    def __init__(self, integrand: GroupLines) -> None:
        self.integrand, self.rows = integrand, integrand.rows
        self._all_nodes, self.log_totals = self._trapezoid()

    @property
    def method(self) -> Method:
        return "quadrature"

    @property
    def error(self) -> float:
        return 10 * TOLERANCE

    def _bounds(self) -> Pair:
        return self.integrand.low[self.rows, 0], self.integrand.high[self.rows, 0]

    def _by_row(self, x: Numbers) -> tuple[Floats, Codes, tuple[int, ...]]:
        x, rows = np.broadcast_arrays(x, self.rows)
        return x.reshape(-1, 1), rows.ravel(), x.shape

    def _logpdf(self, x: Numbers) -> Numbers:
        if np.shape(x)[1:] == (1,) and np.ndim(self.rows) == 1:
            lines = np.broadcast_to(x.T, (len(self.rows), len(x)))
            return self.integrand.log_density(lines, self.rows).T - self.log_totals[self.rows]
        x, rows, shape = self._by_row(x)
        return (self.integrand.log_density(x, rows)[:, 0] - self.log_totals[rows]).reshape(shape)[()]

    def _log_tails(self, x: Numbers) -> Pair:
        x, rows, shape = self._by_row(x)
        place = self.integrand.place(x, rows)[:, 0]
        ranges = (-np.inf, place), (place, np.inf)
        lower, upper = (
            self.integrand.integrals(rows, *ends).log_value - self.log_totals[rows] for ends in ranges
        )
        return complementary(lower.reshape(shape)[()], upper.reshape(shape)[()])

    def rough_quartiles(self) -> Floats:
        """Each peak, and the places a width to either side of it, down the first axis."""
        rows, (centre, width) = np.ravel(self.rows), self.integrand.peaks[0]
        return self.integrand.effect(centre[rows, None] + width[rows, None] * [-1, 0, 1], rows)[0].T

    @quiet
    def _trapezoid(self) -> tuple[Floats, Floats]:
        """Each row's nodes and shares, and its log integral: theirs, if every other node gives the same."""
        lines, (centre, width) = self.integrand, self.integrand.peaks[0]
        u = centre[:, None] + 3 * width[:, None] * np.sinh(_STEPS)
        logs = np.where(lines.is_point[:, None], -(_STEPS**2) * 9 / 2, lines(u, self.rows)) + np.log(
            np.cosh(_STEPS)
        )
        log_sums = log_sum_exp(logs, axis=1)
        shares, log_totals = (
            np.exp(logs - log_sums[:, None]),
            log_sums + np.log(3 * width * (_STEPS[1] - _STEPS[0])),
        )
        doubt = np.abs(2 * shares[:, ::2].sum(axis=1) - 1) ** 1.5 + shares[:, 0] + shares[:, -1]
        if (
            rough := np.flatnonzero(~(doubt <= 10 * TOLERANCE) | lines.is_point | (len(lines.peaks) > 1))
        ).size:
            log_totals[rough] = lines.integrals(rough).log_value
        return np.array([lines.effect(u, self.rows)[0].T, shares.T]), log_totals

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        x, shares = self._all_nodes[..., np.ravel(self.rows)]
        return x, shares

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        return self.integrand.draw(np.broadcast_to(self.rows, size).ravel(), rng).reshape(size)[()]

    def _tilted(self, log_factor: Callable[[Floats], Floats]) -> Floats:
        """In every row, the mean of a function of the distance from the peak in widths."""
        centre, width = self._anchors
        logs, errors = self.integrand.integrals(
            self.integrand.rows, log_factor=lambda x, rows: log_factor((x - centre[rows]) / width[rows])
        )
        return np.where(errors > _ENDLESS, np.inf, np.exp(logs - self.log_totals))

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


def _shared(values: Floats) -> Any:
    return values[0] if np.ptp(values) == 0 else values


def _law_of(parts: Sequence[GroupLines]) -> Law:
    members = [laws.Point(_shared(each.start[0])) if each.is_spike else EffectLaw(each) for each in parts]
    logs = [
        part.log_weight + law.log_totals if isinstance(law, EffectLaw) else part.log_evidence
        for part, law in zip(parts, members, strict=True)
    ]
    return members[0] if len(parts) == 1 else laws.Mixture(np.fmax(logs, -np.inf), members)


def chosen_parts(logs: Any, uniforms: Floats) -> Codes:
    """Which part each uniform falls in, for log weights down the first axis."""
    return np.asarray(
        (special.softmax(np.fmax(logs, -1e300), axis=0).cumsum(axis=0)[:-1] < uniforms).sum(axis=0)
    )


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
        self.error = TOLERANCE * np.sqrt(unknown.size)

    @property
    def cells(self) -> int:
        return max(1, 4 * super().cells * len(self.likelihood.distinct[0]) // self.unknown.size)

    @property
    def cost(self) -> float:
        return _NODES_A_LINE * self.cells

    def integrals(self, values: Values) -> Integrals:
        """Summed over the groups."""
        logs, errors = zip(*map(self._integrals, in_chunks(values, self.cells)), strict=True)
        return Integrals(np.concatenate(logs), np.concatenate(errors))

    def _integrals(self, values: Values) -> Integrals:
        (groups, repeats), usable = self.likelihood.distinct, self.likelihood.has_prior(values)
        found = Integrals(np.full(len(usable), -np.inf), np.zeros(len(usable)))
        if usable.any():
            parts = GroupLines.parts(self.likelihood, picked(values, usable), groups)
            logs = reduce(np.logaddexp, (each.log_evidence for each in parts))
            errors = sum(each.totals.error * np.fmin(np.exp(each.log_evidence - logs), 1) for each in parts)
            for total, by_row in zip(found, (logs, errors), strict=True):
                total[usable] = np.reshape(by_row, (-1, len(groups))) @ repeats
        return found

    def log_marginal(self, values: Values) -> Any:
        logs, errors = self.integrals(values)
        if not self.unknown.variable.is_proper and np.all(errors > _ENDLESS):
            raise improper([self.unknown.name], "in some group the data do not outweigh its improper prior")
        return logs

    def error_at(self, values: Values) -> Any:
        return self.integrals(values).error

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        only = np.zeros(1, np.intp)
        return Given(
            {name: _law_of(GroupLines.parts(self._of_element(name), values, only)) for name in elements}
        )

    def score_count(self, values: Values, elements: Sequence[str]) -> int:
        return 2 * len(elements)

    def placed(self, values: Values, elements: Sequence[str], scores: Floats) -> tuple[Given, Any]:
        """For each element, one score chooses its place, and another the prior's part."""
        given, log_ratio, values = Given(), 0.0, {**values, "scores": scores}
        for name, share, choice in zip(elements, *np.split(special.ndtr(scores), 2), strict=True):
            parts = GroupLines.parts(self._of_element(name), values, np.zeros(1, np.intp))
            chosen = chosen_parts([each.log_evidence for each in parts], choice)
            effects, ratios = zip(*(each.placed(share) for each in parts), strict=True)
            given.bindings[name], log_ratio = (
                np.choose(chosen, effects),
                log_ratio + np.choose(chosen, ratios),
            )
        return given, log_ratio

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        parts = GroupLines.parts(self.likelihood, values, np.arange(self.unknown.size))
        draws = _law_of(parts).rvs((size // size_of(values), parts[0].count), rng)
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
        at = likelihood.beside_prior(values, points, groups)
        logs = self.unknown.variable.logpdf(at | {self.unknown.name: effect}) + likelihood.log(
            effect, values, points, groups
        )
        return np.reshape(np.fmax(logs, -np.inf), (count, size, -1))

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
