"""The law of one variable of a joint density, or of any function of its variables."""

from dataclasses import dataclass

from exactbayes.arrays import Floats
from exactbayes.engine.integrand import PointFunction
from exactbayes.engine.joint.density import Joint
from exactbayes.engine.joint.quadrature import QuadratureJoint
from exactbayes.laws.joint.quadrature import QuadratureLaw
from exactbayes.laws.joint.sampled import SampledLaw
from exactbayes.laws.law import Law

__all__ = ["QuadratureLaw", "SampledLaw", "law_of", "marginal"]


def marginal(joint: Joint, axis: int) -> Law:
    """The law of one variable."""
    return law_of(joint, _Column(axis), axis, may_have_pole=False)


def law_of(joint: Joint, f: PointFunction, axis: int | None = None, *, may_have_pole: bool = True) -> Law:
    """The law of `f(points)`. It pickles if `f` does."""
    kind = QuadratureLaw if isinstance(joint, QuadratureJoint) else SampledLaw
    return kind(joint, f, axis, may_have_pole)


@dataclass(frozen=True)
class _Column:
    axis: int

    def __call__(self, points: Floats) -> Floats:
        return points[:, self.axis]
