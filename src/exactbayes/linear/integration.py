"""A model's integral over its g's: a lattice in up to three dimensions, and the engine's sampling past that."""

from dataclasses import dataclass, replace

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import STANDARD_ERROR, Unresolved
from exactbayes.engine.axis import Axis
from exactbayes.engine.integrand import Integrand, PointFunction
from exactbayes.engine.joint.integration import Placed, integrate
from exactbayes.engine.joint.proposal import Proposal
from exactbayes.engine.joint.sampler import Sampler
from exactbayes.engine.joint.target import Modes
from exactbayes.engine.joint.transport import Transport
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.linear.likelihood import MarginalLikelihood
from exactbayes.linear.profiles import Profiles
from exactbayes.linear.trapezoid import TOLERANCES, trapezoid_rule
from exactbayes.numerics.logs import LOG_2PI, quiet

WORST_ROUNDING = 0.01
"""A log Bayes factor that rounding could move by more than this is refused."""

WORK = 1e6
"""What an analysis may spend on more accuracy than it must have. It is counted in `MarginalLikelihood.cost` and
never by the clock, so that every run gives the same answer."""

# Sampling stops here, whatever work is left: a Bayes factor is printed to four digits.
_AMPLE = 1e-4
# A Bayes factor has the errors of two models, so each aims below the engine's error, given a few more points.
ENOUGH, FEW_POINTS = 0.7 * STANDARD_ERROR, 1 << 14
# A lattice is far more exact than sampling, and is worth this many times the work, up to so many nodes.
_WORTH_OF_A_LATTICE, _MOST_NODES = 10, 1 << 18
# Tails a little heavier than the profiles' keep the weights bounded.
STRETCH = 0.15
# A rough rule's means are biased by the square of its error.
_LIGHT, _ROUGHEST = 0.25, 0.03


def fitted_perfectly(response: str) -> Error:
    return Error(
        f"{response} is fitted perfectly, or so nearly that rounding decides the Bayes factors: "
        "it hardly varies within the cells. Leave out the terms that it was computed from."
    )


@dataclass(frozen=True)
class Density:
    """At points of log g's, and then of any standard normals that `log_tilt` takes."""

    likelihood: MarginalLikelihood
    log_tilt: PointFunction | None = None
    normals: int = 0

    def __call__(self, points: Floats) -> Floats:
        normals = points[:, len(self.likelihood.scales) :]
        return np.asarray(self.parts(points)[0] - (normals**2 + LOG_2PI).sum(axis=1) / 2)

    def parts(self, points: Floats) -> tuple[Floats, Floats]:
        count = len(self.likelihood.scales)
        logs, log_determinant = self.likelihood.parts(points[:, :count])
        if self.log_tilt and (live := np.isfinite(logs)).any():
            logs[live] += self.log_tilt(
                np.pad(points[live], ((0, 0), (0, count + self.normals - points.shape[1])))
            )
        return np.where(logs < np.inf, logs, -np.inf), log_determinant


@quiet
def integrate_over_g(
    likelihood: MarginalLikelihood,
    work: float,
    log_tilt: PointFunction | None = None,
    normals: int = 0,
    sampled: bool = False,
    share: float = 1.0,
    seed: int = 0,
    profiles: Profiles | None = None,
) -> Rule:
    """The integral of the likelihood times `exp(log_tilt)`, with all of its error.

    The rule's points, which `log_tilt` takes, are log g's and then so many standard `normals`. A model with a small
    `share` of an average gets few points, which its `seed` makes independent of the others'.
    """
    count, density = len(likelihood.scales), Density(likelihood, log_tilt, normals)
    if not count:
        point = np.empty((1, 0))
        return Rule(float(log_tilt(point)[0]) if log_tilt else 0.0, 0.0, point, np.zeros(1))
    profiles, rule = profiles or Profiles(density.parts, likelihood), None
    if not (rounding := likelihood.rounding(profiles.peaks[0])) < WORST_ROUNDING:
        raise fitted_perfectly(likelihood.response)
    if count in TOLERANCES and not sampled:
        most = min(_WORTH_OF_A_LATTICE * work / likelihood.cost if count > 2 else np.inf, _MOST_NODES)
        rule = trapezoid_rule(density, profiles, min(TOLERANCES[count] + rounding, STANDARD_ERROR / 2), most)
    if sampled and share < _LIGHT:
        rule = _roughly(density, profiles, min(ENOUGH / np.sqrt(share), _ROUGHEST), seed)
    rule = rule or _sampled(density, profiles, work / likelihood.cost)
    return replace(rule, error=rule.error + rounding)


def _roughly(density: Density, profiles: Profiles, tolerance: float, seed: int) -> Rule | None:
    """A run so short that pilots would cost more than they save."""
    size = profiles.peaks.shape[1]
    bell, reach = Proposal(np.zeros((1, size)), np.eye(size)[None], STRETCH), np.full(size, np.inf)
    first = Sampler(
        density, (-reach, reach), Transport((profiles,), size), bell, _MOST_NODES, seed, first_stop=8
    ).rule()
    assert first is not None
    return next((rule for rule in first.refinements() if rule.error <= tolerance), None)


def _sampled(density: Density, profiles: Profiles, most: float) -> Rule:
    """The engine's rule, with more points while `most` allows."""
    centre = np.pad(profiles.peaks[0], (0, density.normals))
    integrand = Integrand(density, (Axis(-np.inf, np.inf),) * centre.size)
    placed = Placed(profiles, Modes(centre[None], np.eye(centre.size)[None]), len(profiles.telling) > 1)
    try:
        joint = integrate(integrand, placed=placed)
    except Unresolved:
        raise Unresolved(
            f"The integral over {profiles.peaks.shape[1]} variances does not settle, as the data can be explained in "
            "too many ways. Leave out terms that are confounded, or give scales nearer to the effects' sizes."
        ) from None
    for rule in joint.rule.refinements():
        count = len(rule.points)
        if rule.error <= (_AMPLE if 2 * count < most else ENOUGH) or count >= max(most, FEW_POINTS):
            break
    return rule
