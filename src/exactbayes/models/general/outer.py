"""The law of the parameters that no collapse takes: one axis by quadrature or enumeration, several by `joint`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import field
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import Vanishing
from exactbayes.engine.integrand import Known
from exactbayes.engine.joint.density import OnRule
from exactbayes.engine.line.integral import Integral, log_integral
from exactbayes.engine.rule import LOG_LIGHTEST, Rule
from exactbayes.laws import Law, Region, Table
from exactbayes.laws.lattice import Lattice
from exactbayes.laws.law import Pair
from exactbayes.laws.numerical import DensityLaw
from exactbayes.models.symbolic import Values
from exactbayes.numerics.logs import Numbers, complementary, log_sum_exp, quiet
from exactbayes.numerics.roots import EPSILON
from exactbayes.numerics.special import legendre_rule
from exactbayes.records import record
from exactbayes.results import Method

Function: TypeAlias = Callable[[Values], Any]

_LEAST_LISTED_ERROR = 1e-11
_MOST_LISTED = 200_000
_WINDOW = 20_000
_NODES_A_PANEL = 8


@record
class Range:
    """A variable of integration. `hints` are places near which mass may lie, and `breaks` are its kinks.

    `scanned` are places where a narrow mode may lie, and `levels` counts its elements if it is an array.
    """

    name: str
    low: float
    high: float
    breaks: Floats = field(default_factory=lambda: np.empty(0))
    hints: Floats = field(default_factory=lambda: np.empty(0))
    scanned: Floats = field(default_factory=lambda: np.empty(0))
    levels: int | None = None


class Outer(ABC):
    """Functions of the parameters take a mapping from each name to an array with one entry a point."""

    names: tuple[str, ...]
    log_normaliser: float
    error: float
    method: Method

    @property
    @abstractmethod
    def rule(self) -> Rule: ...

    @property
    def modes(self) -> int:
        return 1

    @abstractmethod
    def values(self, nodes: Floats) -> dict[str, Floats]:
        """The parameters at some of a rule's nodes."""

    def typical(self, count: int) -> dict[str, Floats]:
        """Some points from the bulk, the same on every call."""
        return self.values(self.rule.typical(count))

    @abstractmethod
    def log_expect(self, log_g: Function, on_rule: OnRule | None = None) -> float:
        """The log of the mean of exp(log_g). Without `on_rule` it is integrated afresh."""

    @abstractmethod
    def expect(self, g: Function, on_rule: OnRule | None = None, slack: float = 1.0) -> float:
        """The mean of g: infinite if it diverges, and NaN if it does so on both sides."""

    @abstractmethod
    def marginal(self, name: str, level: int = 0) -> Law:
        """The law of one parameter, or of one element of it."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Independent draws."""


def _along(function: Function, name: str, x: Any) -> Any:
    flat = np.ravel(x).astype(float)
    return np.broadcast_to(function({name: flat}), flat.shape).reshape(np.shape(x))


class _OneAxis(Outer):
    law: Law

    def log_expect(self, log_g: Function, on_rule: OnRule | None = None) -> float:
        return float(self.law.log_expect(partial(_along, log_g, self.names[0])))

    def expect(self, g: Function, on_rule: OnRule | None = None, slack: float = 1.0) -> float:
        return float(self.law.expect(partial(_along, g, self.names[0])))

    def values(self, nodes: Floats) -> dict[str, Floats]:
        return {self.names[0]: nodes[:, 0]}

    def marginal(self, name: str, level: int = 0) -> Law:
        return self.law

    def sample(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        return {self.names[0]: self.law.rvs(size, rng)}


class Line(_OneAxis):
    """One continuous parameter. `noise` is the error of `log_f` itself."""

    method: Method = "quadrature"
    law: DensityLaw

    def __init__(
        self, log_f: Function, axis: Range, noise: float, known: Known[Integral] | None = None
    ) -> None:
        self.names, domain = (axis.name,), Region.interval(axis.low, axis.high)
        self._log_f = partial(_along, log_f, axis.name)
        self.law = DensityLaw(
            self._log_f, domain, axis.breaks, np.append(axis.hints, axis.scanned), error=noise, known=known
        )
        self.log_normaliser, self.error = self.law.log_normaliser, self.law.error

    @property
    @quiet
    def modes(self) -> int:
        """Between two modes the percentiles lie at least twice as far apart as at either."""
        gaps = np.diff(self.law.ppf(np.arange(0.5, 100) / 100))
        count, narrowest, widest = 1, np.inf, 0.0
        for gap in gaps:
            if 2 * gap < widest:
                count, narrowest, widest = count + 1, gap, 0.0
            narrowest = min(narrowest, gap)
            widest = max(widest, gap * (gap > 2 * narrowest))
        return count

    @staticmethod
    def of(log_f: Function, axis: Range, noise: float, known: Known[Integral] | None = None) -> "Line | None":
        """None if the density is zero everywhere."""
        try:
            return Line(log_f, axis, noise, known)
        except Vanishing:
            return None

    def as_known(self, log_ratio: Function) -> Known[Integral]:
        return Known(self.law.integral, partial(_along, log_ratio, self.names[0]))

    @quiet
    def typical(self, count: int) -> dict[str, Floats]:
        """From the integral's own nodes, which cost nothing more."""
        x, weights = self.law.integral.weighted_nodes()
        return self.values(Rule.of(x[:, None], np.log(weights)).typical(count))

    @cached_property
    @quiet
    def rule(self) -> Rule:
        """The integral's own nodes, and a Gauss rule on panels that are cut elsewhere."""
        x, weights = self.law.integral.weighted_nodes()
        low, high = self.law.support()
        spacing = np.diff(x[[0, 1, -2, -1]])[::2] if len(x) > 3 else np.zeros(2)
        ends = [
            end
            for end, near, step in zip((low, high), x[[0, -1]], spacing, strict=True)
            if abs(end - near) <= 4 * step
        ]
        edges = np.unique(
            [*x[:: _NODES_A_PANEL // 2], x[-1], *ends, *(b for b in self.law.breaks if x[0] < b < x[-1])]
        )
        places, shares = legendre_rule(_NODES_A_PANEL)
        other = (edges[:-1, None] + np.diff(edges)[:, None] * places).ravel()
        log_weights = np.log(np.diff(edges)[:, None] * shares).ravel() + self._log_f(other)
        return Rule.checked([Rule.of(x[:, None], np.log(weights)), Rule.of(other[:, None], log_weights)])


class Counted(_OneAxis):
    """One discrete parameter, which takes the `listed` values, or else the whole numbers of its axis."""

    method: Method = "enumeration"

    def __init__(self, log_f: Function, axis: Range, listed: Floats | None, noise: float) -> None:
        self.names, log_mass = (axis.name,), partial(_along, log_f, axis.name)
        if listed is None and axis.high - axis.low <= _MOST_LISTED:
            listed = np.arange(np.ceil(axis.low), np.floor(axis.high) + 1)
        if listed is None:
            self.law = wide = _WideLattice(log_mass, axis)
            self.log_normaliser, self.nodes = wide.log_normaliser, wide.nodes()
        else:
            self.nodes = listed, log_mass(listed)
            self.log_normaliser = float(log_sum_exp(self.nodes[1]))
            if self.log_normaliser > -np.inf:
                self.law = _enumerated(*self.nodes)
        self.error = noise + (self.law.error if self.log_normaliser > -np.inf else 0.0)

    @cached_property
    def rule(self) -> Rule:
        return Rule.of(self.nodes[0][:, None], self.nodes[1])


def _enumerated(values: Floats, logs: Floats) -> Table:
    # Each log mass is a sum over the data, of terms that may be much larger than it.
    return Table(values, logs, "enumeration", _LEAST_LISTED_ERROR + 256 * EPSILON * abs(float(logs.max())))


class _WideLattice(Lattice):
    """Masses are added one by one round the mode and at finite ends. Elsewhere they change so slowly that an
    integral between half-integers gives their sum."""

    @quiet
    def __init__(self, log_mass: Callable[[Any], Any], axis: Range) -> None:
        self.unnormalised, self.low, self.high = log_mass, np.ceil(axis.low), np.floor(axis.high)
        self.integral = log_integral(log_mass, self.low, self.high, hints=axis.hints)
        centres = [
            *np.rint(self.integral.quantile([0.5])),
            *(end for end in (self.low, self.high) if np.isfinite(end)),
        ]
        listed = np.unique(np.add.outer(centres, np.arange(-_WINDOW, _WINDOW + 1)))
        self.listed = listed[(listed >= self.low) & (listed <= self.high)]
        self.table = Table(self.listed, logs := log_mass(self.listed))
        fenced = np.concatenate([[self.low - 1], self.listed, [self.high + 1]])
        gaps = np.flatnonzero(np.diff(fenced) > 1)
        self.gaps, self.log_listed = (fenced[gaps] + 0.5, fenced[gaps + 1] - 0.5), log_sum_exp(logs)
        self.log_normaliser = float(
            np.logaddexp(self.log_listed, log_sum_exp(self.integral.log_between(*self.gaps)))
        )

    @property
    def method(self) -> Method:
        return "enumeration"

    @property
    def error(self) -> Any:
        return 1e-8 + self.integral.part_error

    def nodes(self) -> tuple[Floats, Floats]:
        parts = [(self.table.atoms, self.table.logpmf(self.table.atoms) + self.log_listed)]
        for low, high in zip(*self.gaps, strict=True):
            if self.integral.log_between(low, high) > self.log_normaliser + LOG_LIGHTEST:
                gap = log_integral(
                    self.unnormalised, low, high, hints=self.integral.quantile([0.01, 0.5, 0.99])
                )
                x, weights = gap.weighted_nodes()
                parts.append((np.rint(x), np.log(weights) + gap.log_value))
        values, logs = map(np.concatenate, zip(*parts, strict=True))
        return values, logs

    def _bounds(self) -> Pair:
        return np.float64(self.low), np.float64(self.high)

    def _log_mass(self, k: Numbers) -> Numbers:
        return self.unnormalised(k)[()] - self.log_normaliser

    def _tails_at(self, k: Numbers) -> Pair:
        cut, (low, high) = np.asarray(k)[..., None] + 0.5, self.gaps
        sides = (
            self.integral.log_between(low, np.minimum(high, cut)),
            self.integral.log_between(np.maximum(low, cut), high),
        )
        lower, upper = (
            np.logaddexp(self.log_listed + listed, log_sum_exp(side, axis=-1)) - self.log_normaliser
            for listed, side in zip((self.table.logcdf(k), self.table.logsf(k)), sides, strict=True)
        )
        return complementary(lower, upper)

    def _rough_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self.integral.point_with_tails(lower, upper)[()]
