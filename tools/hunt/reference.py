"""A case's prior and posterior by brute force, with nothing of exactbayes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tools.hunt.cases import Case
from tools.hunt.extended import EPSILON, Long, only
from tools.hunt.integration import FARTHEST, Cloud, Estimate, cleaned, integrate, noise_at
from tools.hunt.plane import Axis, Plane
from tools.hunt.priors import Prior
from tools.hunt.sufficient import Tail

Inside = Callable[[Any], Any]
_PLANE_TOLERANCE = 1e-9
_FINEST_LEVEL = 3


def everywhere(theta: Any) -> Any:
    return True


class Measure:
    """An unnormalised law of the parameters, as two rules. `noise` is the rounding error of its log density."""

    def __init__(self, clouds: Sequence[Cloud], noise: float = 0.0) -> None:
        self.clouds, self.noise = clouds, noise

    def estimate(self, quantity: Callable[[Cloud], Any]) -> Estimate:
        value, error = Estimate.of(*map(quantity, self.clouds))
        return Estimate(value, 4 * error + self.noise + 1e-14)

    def log_mass(self, inside: Inside = everywhere) -> Estimate:
        return self.estimate(lambda cloud: cloud.log_mass(inside(cloud.points[0])))

    def log_prob(self, inside: Inside) -> Estimate:
        return self.log_mass(inside).minus(self.log_mass())

    def log_odds_against(self, inside: Inside) -> Estimate:
        return self.log_mass(lambda theta: ~inside(theta)).minus(self.log_mass(inside))

    def diverges(self, power: int = 0) -> bool:
        """Whether, at either end, the last hundred decades of the integral of |theta|^power match those before."""
        cloud = self.clouds[1]
        size = abs(cloud.points[0])
        weighted = Cloud(cloud.points, cleaned(cloud.logs + power * np.log(size))) if power else cloud
        depth = np.where(size > 0, np.log(size) / np.log(FARTHEST), 0)
        return any(
            weighted.log_mass(side > 0.9) > weighted.log_mass((side > 0.5) & (side <= 0.9)) - 2
            for side in (depth, -depth)
        )


def _on_line(
    prior: Prior, log_likelihood: Any, landmarks: Sequence[Any], cuts: Sequence[float], noise: float
) -> Measure:
    clouds: Sequence[Cloud] = [Cloud((np.empty(0, Long),), np.empty(0, Long))] * 2
    if density := prior.log_density:
        marks = [*prior.landmarks, *landmarks]
        clouds = integrate(
            lambda t: density(t) + log_likelihood(t), prior.low, prior.high, marks, cuts, noise
        )
    if prior.atoms:
        places, logs = np.array(prior.atoms, dtype=Long).T
        clouds = [cloud.with_atoms(places, cleaned(logs + log_likelihood(places))) for cloud in clouds]
    return Measure(clouds, 2 * noise + _share_at_end(clouds[1], prior.high))


def _share_at_end(cloud: Cloud, end: Any) -> float:
    """The share of the mass that is too near to an end to be resolved, as under a pole at 1."""
    is_near = np.isfinite(end) & (cloud.points[0] < end) & (end - cloud.points[0] < 64 * EPSILON * abs(end))
    return float(np.nan_to_num(np.exp(cloud.log_mass(is_near) - cloud.log_mass())))


def prior_measure(prior: Prior, cuts: Sequence[float] = ()) -> Measure:
    inside = [Long(x) for x in (*prior.landmarks, *cuts) if prior.low < x < prior.high]
    noises = [noise_at(prior.log_density, x) for x in inside] if prior.log_density else []
    return _on_line(prior, np.zeros_like, (), cuts, float(np.median(noises or [0])))


class Reference:
    """The posterior of a case. Probabilities are right for events that change only at the cuts."""

    def __init__(self, case: Case) -> None:
        self.case, self.level = case, 0
        self.plane = None
        if len(case.sites) == 2:
            axes = [Axis(prior.low, prior.high) for prior in case.priors]
            truths, units = zip(*((site.truth, site.unit) for site in case.sites), strict=True)
            self.plane = Plane(self.log_joint, axes, truths, units)

    def log_joint(self, *parameters: Any) -> Any:
        logs = self.case.log_likelihood(*parameters)
        for prior, value in zip(self.case.priors, parameters, strict=True):
            inside = (value >= prior.low) & (value <= prior.high)
            logs = logs + (only(inside, prior.log_density(value)) if prior.log_density else 0)
        return logs

    def noise(self, theta: Any) -> float:
        others = [self.plane.axes[1].bound(self.plane.centre[1])[0]] if self.plane else []
        return noise_at(
            lambda t: self.log_joint(t, *(other * (t / theta if theta else 1) for other in others)),
            Long(theta),
        )

    def sketch(self) -> Measure:
        """A first look, from which to choose the cuts."""
        if self.plane:
            return Measure([self.plane.cloud(0)] * 2)
        noise = min(max(1e-6, self.noise(self.case.sites[0].truth)), 1e-3)
        return _on_line(self.case.priors[0], self.case.log_likelihood, self.case.landmarks, (), noise)

    def posterior(self, cuts: Sequence[float], landmarks: Sequence[Any]) -> Measure:
        noise = max(self.noise(each) for each in landmarks)
        if not self.plane:
            marks = [*self.case.landmarks, *landmarks]
            return _on_line(self.case.priors[0], self.case.log_likelihood, marks, cuts, noise)
        clouds = [self.plane.cloud(0, cuts)]
        for self.level in range(1, _FINEST_LEVEL + 1):
            clouds = [clouds[-1], self.plane.cloud(self.level, cuts)]
            if Measure(clouds).log_mass().error < max(_PLANE_TOLERANCE, noise):
                break
        return Measure(clouds, 2 * noise)

    def log_marginal(self, theta: float) -> Estimate:
        """The unnormalised log density of theta alone."""
        if self.plane:
            value, error = Estimate.of(*(self.plane.log_marginal(theta, level) for level in (3, 4)))
            return Estimate(value, error + 2 * self.noise(theta))
        return Estimate(self.log_joint(Long(theta))[()], 2 * self.noise(theta))

    def log_likelihood(self, theta: float) -> Estimate:
        """Of theta alone: any other parameter is integrated out."""
        marginal, log_prior = self.log_marginal(theta), self.case.priors[0].log_density
        if self.plane and log_prior:
            return marginal.minus(Estimate(log_prior(Long(theta))))
        return Estimate(self.case.log_likelihood(theta), marginal.error)


def log_tail(tail: Tail) -> Estimate:
    """By quadrature, because SciPy's incomplete gamma and beta functions lose digits at large shapes."""
    arguments, point = [Long(each) for each in tail.arguments], Long(tail.point)

    def log_density(x: Any) -> Any:
        return tail.family.log_density(x, *arguments)

    noise, (low, high) = noise_at(log_density, point), tail.family.support(*arguments)
    measure = Measure(integrate(log_density, low, high, cuts=[point], noise=noise), 2 * noise)
    return measure.log_prob(lambda x: (x > point) == tail.is_upper)
