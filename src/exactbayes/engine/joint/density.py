"""An unnormalised density of several variables on a box: its integral, means, events and draws."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats, Indices
from exactbayes.engine.accuracy import Divergent, Unresolved
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import Freed, FreedDensity, PointFunction, Product, values
from exactbayes.engine.joint import cubature, qmc
from exactbayes.engine.joint.draws import independent_draws, tiling
from exactbayes.engine.joint.impropriety import endless_ray, require_vanishing_tails
from exactbayes.engine.joint.modes import Modes, all_modes, find_modes
from exactbayes.engine.joint.nested import Nested, Target
from exactbayes.engine.rule import Cloud
from exactbayes.errors import Error
from exactbayes.numerics.roots import sign_changes_by_row
from exactbayes.results import Method

MOST_FOR_CUBATURE, MOST_VARIABLES = 3, 20
_QMC_TARGET, _QMC_POINTS = 2e-4, 2**18
_MOST_POINTS = 30_000_000
# Each mode lengthens every line, so in three variables the work grows as the cube of their number.
_MOST_SCANNED_MODES = 3


class Joint:
    """The density proportional to `exp(log_f(points))` between `low` and `high`, with a point to a row.

    `starts` are guesses at where the mass lies, and need not be good; `breaks` lists known kinks along each
    axis. Up to three variables get cubature. More, or three with many modes, get quasi-Monte Carlo, whose `error`
    is a standard error.
    Functions given to the methods take such rows of points too. It pickles if `log_f` does.

    Raises `Divergent`, with the `axis` at fault where that is known, or `Unresolved`.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        log_f: PointFunction,
        low: ArrayLike,
        high: ArrayLike,
        starts: ArrayLike = (),
        breaks: Sequence[ArrayLike] | None = None,
    ) -> None:
        self.axes = tuple(
            Axis(float(a), float(b)) for a, b in zip(np.ravel(low), np.ravel(high), strict=True)
        )
        if len(self.axes) > MOST_VARIABLES:
            raise Error(f"{len(self.axes)} variables are too many to integrate over. Use MCMC.")
        self.target = self._aim(FreedDensity(log_f, self.axes), starts, breaks or [()] * len(self.axes))
        is_crowded = (
            len(self.axes) == MOST_FOR_CUBATURE and len(self.target.modes.centres) > _MOST_SCANNED_MODES
        )
        self.by_cubature = len(self.axes) <= MOST_FOR_CUBATURE and not is_crowded
        with self._naming_divergence():
            if self.by_cubature:
                self._clouds = dict(enumerate(self._checked(self.target)))
            else:
                if endless := endless_ray(self.target):
                    raise endless
                target = self.target
                self.target = replace(
                    target, modes=all_modes(target.log_f, target.modes, target.low, target.high)
                )
                self.proposal = qmc.adapt(self.target.log_f, qmc.Proposal(*self.target.modes))
                self._clouds = {0: qmc.integrate(self.target.log_f, self.proposal, _QMC_TARGET, _QMC_POINTS)}
        self.log_normaliser = self.cloud().log_value
        if self.log_normaliser == -np.inf:
            raise _nowhere()
        self.error = max(self.cloud().error, 2 * cubature.TOLERANCE)
        self.method: Method = "quadrature" if self.by_cubature else "quasi-Monte Carlo"

    def _aim(self, log_f: PointFunction, starts: ArrayLike, breaks: Sequence[ArrayLike]) -> Target:
        low, high = np.array([axis.reach for axis in self.axes]).T
        given = np.asarray(starts, dtype=float).reshape(-1, len(self.axes))
        free = np.column_stack([axis.free(column) for axis, column in zip(self.axes, given.T, strict=True)])
        free = np.vstack(
            [np.clip(np.nan_to_num(free, posinf=30, neginf=-30), low, high), np.clip(0, low, high)]
        )
        modes = find_modes(log_f, np.unique(free, axis=0), low, high)
        if not len(modes.centres):
            raise _nowhere()
        kinks = [axis.free(np.asarray(x, dtype=float)) for axis, x in zip(self.axes, breaks, strict=True)]
        return Target(log_f, low, high, tuple(np.unique(z[np.isfinite(z)]) for z in kinks), modes)

    @staticmethod
    def _checked(target: Target) -> tuple[Cloud, Cloud]:
        require_vanishing_tails(target)
        suspicion = endless_ray(target)
        try:
            return cubature.integrate_twice(target, _MOST_POINTS // (10 if suspicion else 1))
        except Unresolved as failure:
            raise (suspicion or failure) from None

    @contextmanager
    def _naming_divergence(self) -> Iterator[None]:
        try:
            yield
        except Divergent as free:
            if free.axis is None:
                raise
            axis = self.axes[free.axis]
            raise Divergent(axis.high if free.where > 0 else axis.low, axis=free.axis) from None

    @np.errstate(all="ignore")
    def cloud(self, level: int = 0) -> Cloud:
        """A rule in free coordinates. Each level's nodes are finer than, and apart from, the one's before."""
        if level not in self._clouds:
            if self.by_cubature:
                found = cubature.integrate(Nested(self.target, cubature.natural_order(self.target), level))
            else:
                found = qmc.integrate(
                    self.target.log_f, self.proposal, 0, len(self.cloud().points) * 2**level
                )
            self._clouds[level] = found
        return self._clouds[level]

    @np.errstate(all="ignore")
    def nodes(self, level: int = 0) -> tuple[Floats, Floats]:
        """Points, and log weights that sum to one, for means of smooth functions."""
        cloud = self.cloud(level)
        live = cloud.log_weights > -np.inf
        return values(self.axes, cloud.points[live]), cloud.log_weights[live]

    def expect(self, f: PointFunction) -> float:
        """The mean of `f`: ±inf if it diverges, and NaN if it does so in both directions."""
        return self.expect_with_error(f)[0]

    @np.errstate(all="ignore")
    def expect_with_error(self, f: PointFunction) -> tuple[float, float]:
        """The mean of `f` and its absolute error."""
        freed = Freed(f, self.axes)
        terms = _terms(freed, self.cloud())
        size = np.abs(terms).sum()
        if not self.by_cubature:
            return self._expect_by_sampling(freed, terms)
        others = _terms(freed, self.cloud(1))
        # The second rule reaches farther, so tails that cancel each other show in the sum of sizes.
        agree = (
            abs(terms.sum() - others.sum()) <= self.error / 2 * size
            and abs(np.abs(others).sum() / size - 1) < 0.05
        )
        if agree and not self._endless_signs(freed):
            return float(others.sum()), float(self.error * size)
        above, below = (self._log_weighted(_LogPart(freed, sign), _Signed(freed, sign)) for sign in (1, -1))
        parts = np.exp([above[0], below[0]])
        return float(parts[0] - parts[1]), float(parts @ [above[1], below[1]])

    def _endless_signs(self, f: PointFunction) -> list[int]:
        """The signs of the parts of `f` whose means seem to diverge."""
        parts = {sign: Product(self.target.log_f, _LogPart(f, sign)) for sign in (1, -1)}
        return [sign for sign, log_f in parts.items() if endless_ray(replace(self.target, log_f=log_f))]

    def _expect_by_sampling(self, f: PointFunction, terms: Floats) -> tuple[float, float]:
        if signs := self._endless_signs(f):
            return sum(sign * np.inf for sign in signs), 0.0
        mean, size = float(terms.sum()), np.abs(terms).sum()
        error = qmc.standard_error(terms - mean * np.exp(self.cloud().log_weights))
        if not max(error, np.abs(terms).max()) <= 3 * qmc.WORST_STANDARD_ERROR * size:
            raise Unresolved(
                "This mean rests on a few far points and may be infinite. Use a median or a quantile."
            )
        return mean, error

    @np.errstate(all="ignore")
    def log_expect(self, log_g: PointFunction) -> tuple[float, float]:
        """The log of the mean of `exp(log_g)` and its error, integrated afresh wherever that puts the mass."""
        return self._log_weighted(Freed(log_g, self.axes))

    def _log_weighted(self, log_g: PointFunction, margin: PointFunction | None = None) -> tuple[float, float]:
        cloud, target = self.cloud(), self.target
        logs = np.fmax(cloud.log_weights + log_g(cloud.points), -np.inf)
        if np.isposinf(logs).any():
            return np.inf, 0.0
        if margin is not None and logs.max() == -np.inf and not (margin(self.cloud(1).points) > 0).any():
            return -np.inf, 0.0
        log_f = Product(target.log_f, log_g)
        starts = np.vstack([target.modes.centres, cloud.points[logs.argmax()]])
        modes = find_modes(log_f, starts, target.low, target.high, explore=False)
        if not len(modes.centres):
            return -np.inf, 0.0
        weighted = replace(target, log_f=log_f, modes=modes)
        try:
            if not self.by_cubature:
                if endless_ray(weighted):
                    return np.inf, 0.0
                if len(target.modes.centres) > 1:
                    modes = all_modes(log_f, modes, target.low, target.high)
                found = qmc.integrate(log_f, qmc.adapt(log_f, qmc.Proposal(*modes)), 1e-3, _QMC_POINTS)
            else:
                require_vanishing_tails(replace(weighted, modes=target.modes))
                both = replace(
                    weighted, modes=Modes(*map(np.concatenate, zip(target.modes, modes, strict=True)))
                )
                if margin is None:
                    found = cubature.integrate(Nested(both, cubature.natural_order(both)))
                else:
                    found = cubature.integrate_event(both, margin, cloud, weighted=True)
        except Divergent:
            return np.inf, 0.0
        return found.log_value - self.log_normaliser, found.error + self.error

    @np.errstate(all="ignore")
    def log_prob(self, margin: PointFunction) -> tuple[float, float]:
        """The log probability that `margin` is positive, and the error of that log, however far out it is.

        A margin should be continuous: the `minimum` of two stands for "and", and the `maximum` for "or".
        """
        freed = Freed(margin, self.axes)
        if not self.by_cubature:
            return self._log_prob_by_sampling(freed)
        found = cubature.integrate_event(self.target, freed, self.cloud())
        return min(found.log_value - self.log_normaliser, 0.0), found.error + self.error

    def _log_prob_by_sampling(self, margin: PointFunction) -> tuple[float, float]:
        cloud = self.cloud()
        weights = np.exp(cloud.log_weights)
        inside = weights * (margin(cloud.points) > 0)
        share = inside.sum()
        if share > 0.01:
            return float(np.log(min(share, 1))), qmc.standard_error(
                inside - share * weights
            ) / share + weights.max()
        log_f = Product(self.target.log_f, _LogIndicator(margin))
        moved = qmc.towards_event(self.target.log_f, margin, self.proposal)
        if moved is None:
            if share > 0 or (margin(cubature.far_points(self.target)) > 0).any():
                raise Unresolved(
                    "This event is too rare or too ragged for quasi-Monte Carlo to find. Widen it."
                )
            return -np.inf, 0.0
        # The first proposal stays in the mixture, for any part of the event that the search left behind.
        moved = qmc.adapt(log_f, moved)
        mixture = qmc.Proposal(
            np.vstack([moved.centres, self.proposal.centres]),
            np.vstack([moved.frames, self.proposal.frames]),
            moved.stretch,
        )
        found = qmc.integrate(log_f, mixture, 2e-3, _QMC_POINTS)
        return found.log_value - self.log_normaliser, float(np.hypot(found.error, self.error))

    @np.errstate(all="ignore")
    def has_pole(self, f: PointFunction) -> bool:
        """Whether `f` passes from -inf to inf inside the support, as a ratio does, and so has no mean."""
        freed, target, points = Freed(f, self.axes), self.target, cubature.typical_points(self.cloud(), 8)
        count, dimensions = points.shape
        axis, base = np.repeat(np.arange(dimensions), count), np.tile(points, (dimensions, 1))
        along, spread = np.eye(dimensions, dtype=bool)[axis], target.modes.deviations[0, axis]

        def on_lines(g: PointFunction, steps: Floats, rows: Indices) -> Floats:
            z = base[rows, None] + along[rows, None] * (steps * spread[rows, None])[..., None]
            return np.reshape(g(np.clip(z, target.low, target.high).reshape(-1, dimensions)), steps.shape)

        grid = np.tile(np.sinh(np.linspace(-12, 12.1, 49)), (axis.size, 1))
        rows, roots = sign_changes_by_row(
            lambda steps, rows: 1 / on_lines(freed, steps, rows), grid, rtol=1e-11
        )
        if not rows.size:
            return False
        beside = roots[:, None] + (1 + np.abs(roots[:, None])) * np.array([1e-7, 1e-5])
        sizes, logs = np.abs(on_lines(freed, beside, rows)), on_lines(target.log_f, beside, rows)
        return bool((np.log(sizes[:, 0] / sizes[:, 1]) + np.clip(logs[:, 0] - logs[:, 1], -9, 0) > 4.4).any())

    @np.errstate(all="ignore")
    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Independent draws, one a row."""
        proposal = tiling(self.target, [self.cloud(0), self.cloud(1)]) if self.by_cubature else self.proposal
        return values(self.axes, independent_draws(self.target, proposal, size, rng))


def _terms(f: PointFunction, cloud: Cloud) -> Floats:
    weights = np.exp(cloud.log_weights)
    terms = np.where(weights > 0, weights * f(cloud.points), 0)
    if weights[np.isnan(terms)].sum() > 1e-12:
        raise Error("The function has no value on part of the support, so it has no mean there.")
    return np.where(np.isnan(terms), 0, terms)


class _Signed:
    def __init__(self, f: PointFunction, sign: int = 1) -> None:
        self.f, self.sign = f, sign

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(self.sign * self.f(z))


class _LogPart(_Signed):
    def __call__(self, z: Floats) -> Floats:
        return np.log(np.fmax(super().__call__(z), 0))


class _LogIndicator(_Signed):
    def __call__(self, z: Floats) -> Floats:
        return np.where(super().__call__(z) > 0, 0.0, -np.inf)


def _nowhere() -> Error:
    return Error(
        "The density is zero at every point tried. Check that the data are possible under the priors."
    )
