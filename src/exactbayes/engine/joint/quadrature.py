"""Up to three variables: the product rule where that proves enough, and nested lines where it does not."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import JOINT_TOLERANCE, MOST_WORK, Divergent, Unresolved
from exactbayes.engine.integrand import Integrand, Known, PointFunction, Product, within
from exactbayes.engine.joint import cubature
from exactbayes.engine.joint.density import Joint, LogPart, OnRule, Signed
from exactbayes.engine.joint.draws import independent_draws, tiling
from exactbayes.engine.joint.impropriety import require_vanishing_tails
from exactbayes.engine.joint.modes import find_modes
from exactbayes.engine.joint.nested import Nested
from exactbayes.engine.joint.product import Grid, product_grid
from exactbayes.engine.joint.sampled import SampledJoint
from exactbayes.engine.joint.target import Modes, Target
from exactbayes.engine.rule import Rule
from exactbayes.numerics.logs import quiet
from exactbayes.results import Method

_MOST_POINTS = 30_000_000


class QuadratureJoint(Joint):
    """Errors are bounds. `grid` is None where the product rule was not enough.

    A `known` grid is reweighted, after the same search for modes and for endless mass as a fresh one needs.
    """

    method: Method = "quadrature"

    @quiet
    def __init__(self, integrand: Integrand, target: Target, known: Known[Joint] | None = None) -> None:
        super().__init__(integrand, target)
        self._grids: dict[int, Grid | None] = {}
        # With the unbounded variables tame, mass without end shows along a ray of the bounded ones.
        is_tame = integrand.concavity == "everywhere" or (
            integrand.concavity != "unknown"
            and (
                integrand.is_proper
                or np.isfinite(target.low).all()
                or (integrand.tuned and not self.rays.widened(target).nearer.endless())
            )
        )
        suspicion = self.rays.endless()
        is_simple = integrand.is_smooth and len(target.modes.centres) == 1 and not suspicion
        self.grid = self._first_grid(known) if is_simple else None
        # Under proper priors only a spike is endless, as a scale vanishes. Beside inner integrals the rays must do.
        is_spike_at_most = integrand.is_proper and not suspicion
        # So they must beside a grid in three variables, where the search takes seconds and sees no more than they.
        is_slow = integrand.tuned or integrand.promise.is_tame or (self.grid and len(integrand.axes) > 2)
        if not (self.grid and is_tame) and not (is_spike_at_most and is_slow):
            require_vanishing_tails(target, only_bounded=is_spike_at_most)
        most_points = int(min(_MOST_POINTS / (10 if suspicion else 1), MOST_WORK / 4 / integrand.cost))
        try:
            self.rule = self.grid.rule if self.grid else self._nested(most_points)
        except Unresolved as failure:
            raise (suspicion or failure) from None
        self.log_normaliser, self.error = self.rule.log_value, max(self.rule.error, 2 * JOINT_TOLERANCE)

    def _first_grid(self, known: Known[Joint] | None) -> Grid | None:
        if known and isinstance(other := known.integral, QuadratureJoint) and other.grid:
            is_exact = other.integrand.tuned is None
            if grid := other.grid.reweighted(self.target, self.freed(known.log_ratio), is_exact):
                return grid
        return self._fresh_grid(cubature.natural_order(self.target))

    def _fresh_grid(self, order: tuple[int, ...]) -> Grid | None:
        target, (centres, frames) = self.target, self.target.modes
        return product_grid(
            target.log_f, target.low, target.high, centres[0], frames[0], order, self.integrand.cost
        )

    def grid_along(self, variable: int) -> Grid | None:
        """A grid with an axis that this variable alone follows."""
        if self.grid is None or np.count_nonzero(self.grid.layout.frame[variable]) == 1:
            return self.grid
        if variable not in self._grids:
            self._grids[variable] = self._fresh_grid(cubature.order_from(variable, self.target))
        return self._grids[variable]

    def _nested(self, most_points: int) -> Rule:
        finer = self._finer_nested if len(self.integrand.axes) < 3 else None
        return Rule.checked(cubature.integrate_twice(self.target, most_points), finer)

    def _finer_nested(self) -> Rule:
        order = cubature.natural_order(self.target)
        return Rule.checked([cubature.integrate(Nested(self.target, order, level)) for level in (4, 3)])

    @cached_property
    def sampled(self) -> SampledJoint:
        return SampledJoint(self.integrand, self.target)

    def _mean(
        self, f: PointFunction, on_rule: OnRule, slack: float, like: OnRule | None
    ) -> tuple[float, float]:
        for rule in () if self._endless_signs(f) else self.rule.refinements():
            values = self._defined(on_rule(rule), rule)
            (mean, error), (size, size_error) = rule.mean(values), rule.mean(np.abs(values))
            # Tails that cancel each other show in the mean size.
            if error <= 2 * self.error * size and size_error < 0.05 * size + 1e-300:
                return float(mean), float(2 * self.error * size)
            if self.grid is None or not error < np.sqrt(self.error) * size:
                break
        above, below = (self._log_weighted(LogPart(f, sign), Signed(f, sign)) for sign in (1, -1))
        parts = np.exp([above[0], below[0]])
        return float(parts[0] - parts[1]), float(parts @ [above[1], below[1]])

    def _log_weighted(self, log_g: PointFunction, margin: PointFunction | None = None) -> tuple[float, float]:
        rule, target = self.rule, self.target
        logs = np.fmax(rule.log_weights + log_g(rule.points), -np.inf)
        if np.isposinf(logs).any():
            return np.inf, 0.0
        if margin is not None and logs.max() == -np.inf:
            return -np.inf, 0.0
        log_f = Product(target.log_f, log_g)
        starts = np.vstack([target.modes.centres, rule.points[logs.argmax()]])
        modes = find_modes(log_f, starts, target.low, target.high, explore=False)
        if not len(modes.centres):
            return -np.inf, 0.0
        both = replace(
            target, log_f=log_f, modes=Modes(*map(np.concatenate, zip(target.modes, modes, strict=True)))
        )
        try:
            require_vanishing_tails(replace(target, log_f=log_f))
            if margin is None:
                found = cubature.integrate(Nested(both, cubature.natural_order(both)))
            else:
                found = cubature.integrate_event(both, margin, rule, weighted=True)
        except Divergent:
            return np.inf, 0.0
        return found.log_value - self.log_normaliser, found.error + self.error

    def _log_prob(
        self, margin: PointFunction, on_rule: OnRule, parts: Sequence[PointFunction]
    ) -> tuple[float, float]:
        found = cubature.integrate_event(self.target, margin, self.rule, parts=parts)
        return min(found.log_value - self.log_normaliser, 0.0), found.error + self.error

    def _draws(self, size: int, rng: np.random.Generator) -> Floats:
        target = self.target
        log_f = self.integrand.free_density(target.modes.centres[0], 1e-5)
        heights = partial(within, log_f, target.low, target.high)
        return independent_draws(heights, tiling(target.modes, self.rule), size, rng)
