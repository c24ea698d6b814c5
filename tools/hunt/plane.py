"""Quadrature for two parameters: a grid that follows the posterior's main axis, stretched by sinh into the tails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tools.hunt.extended import Long, log_sum
from tools.hunt.families import Function
from tools.hunt.integration import Cloud, cleaned

_TRIAL = np.linspace(-4, 4, 13)
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class Axis:
    """A map from the whole line onto a parameter's support."""

    low: Any
    high: Any

    def free(self, value: Any) -> Any:
        if self.low == -np.inf:
            return value if self.high == np.inf else -np.log(self.high - value)
        return np.log(value - self.low) - (0 if self.high == np.inf else np.log(self.high - value))

    def bound(self, u: Any) -> tuple[Any, Any]:
        """The value and the log of its derivative."""
        if self.low == -np.inf:
            return (u, 0 * u) if self.high == np.inf else (self.high - np.exp(-u), -u)
        if self.high == np.inf:
            return self.low + np.exp(u), u
        length = Long(self.high) - self.low
        return self.low + length / (1 + np.exp(-u)), np.log(length) - np.logaddexp(0, u) - np.logaddexp(0, -u)


class Plane:
    """A log density of two parameters, with a start and a rough unit for each."""

    def __init__(
        self, log_f: Function, axes: Sequence[Axis], start: Sequence[float], units: Sequence[float]
    ) -> None:
        self.log_f, self.axes = log_f, axes
        self.centre = np.nan_to_num(
            np.array([axis.free(Long(x)) for axis, x in zip(axes, start, strict=True)])
        )
        self.widths = np.array(
            [unit if axis == Axis(-np.inf, np.inf) else 1 for axis, unit in zip(axes, units, strict=True)],
            dtype=Long,
        )
        self.slope = Long(0)
        for _ in range(30):
            self._match_moments()

    def _evaluate(self, along: Any, across: Any) -> tuple[Any, Any, Any]:
        """At offsets from the centre: both parameters, and the log density per unit of each offset."""
        first, first_slope = self.axes[0].bound(self.centre[0] + along[:, None])
        second, second_slope = self.axes[1].bound(self.centre[1] + self.slope * along[:, None] + across)
        return first, second, cleaned(self.log_f(first, second) + first_slope + second_slope)

    def _match_moments(self) -> None:
        along, across = self.widths[0] * _TRIAL, self.widths[1] * _TRIAL
        logs = self._evaluate(along, across)[2]
        weights = np.exp(logs - log_sum(logs))
        means = np.array([weights.sum(axis=1) @ along, weights.sum(axis=0) @ across])
        along, across = along - means[0], across - means[1]
        floors = (self.widths / 3) ** 2
        variance = weights.sum(axis=1) @ along**2
        tilt = along @ weights @ across / max(variance, floors[0])
        rest: Any = np.sum(weights * (across - tilt * along[:, None]) ** 2)
        self.centre += [means[0], means[1] + self.slope * means[0]]
        self.widths, self.slope = np.sqrt(np.maximum([variance, rest], floors)), self.slope + tilt

    def _across(self, level: int) -> tuple[Any, Any]:
        step = Long(0.2) / 1.5**level
        t = step * np.arange(-(count := int((6 + level) / step)), count + 1)
        return self.widths[1] * np.sinh(t), np.log(step * self.widths[1] * np.cosh(t))

    def cloud(self, level: int, cuts: Sequence[float] = ()) -> Cloud:
        """Each level is finer than the last and reaches further."""
        marks = np.arcsinh((self.axes[0].free(np.array(cuts, dtype=Long)) - self.centre[0]) / self.widths[0])
        edges = np.linspace(-1, 1, 9 + 4 * level)
        edges = np.unique(
            np.append((6 + 1.5 * level) * edges * (1 + edges**2) / 2, marks[np.isfinite(marks)])
        )
        halves = np.diff(edges)[:, None] / 2
        t = (edges[:-1, None] + halves * (_GAUSS_NODES + 1)).ravel()
        along_logs = np.log((halves * _GAUSS_WEIGHTS).ravel() * self.widths[0] * np.cosh(t))
        across, across_logs = self._across(level)
        first, second, logs = self._evaluate(self.widths[0] * np.sinh(t), across)
        logs = logs + along_logs[:, None] + across_logs
        return Cloud((np.broadcast_to(first, logs.shape).ravel(), second.ravel()), logs.ravel())

    def log_marginal(self, value: float, level: int) -> Any:
        """The log integral over the second parameter, with the first held at a value."""
        u = self.axes[0].free(np.array([value], dtype=Long))
        across, across_logs = self._across(level)
        return (
            log_sum(self._evaluate(u - self.centre[0], across)[2] + across_logs) - self.axes[0].bound(u)[1][0]
        )
