"""Regions and probability laws: standard variables, their maps, truncations and mixtures."""

from exactbayes.laws.beta import BetaPower, GammaRatioPower
from exactbayes.laws.compound import BetaBinomial, BetaNegativeBinomial
from exactbayes.laws.counts import Binomial, DiscreteUniform, NegativeBinomial, Poisson
from exactbayes.laws.elicitation import elicit
from exactbayes.laws.families import named
from exactbayes.laws.forms import LogOfForm, PowerForm
from exactbayes.laws.gamma import GammaPower
from exactbayes.laws.kernels import ExponentialTilt, PowerLaw
from exactbayes.laws.lattice import Lattice
from exactbayes.laws.law import Law
from exactbayes.laws.location_scale import Laplace, LocationScale, Logistic, Normal, StudentT, Uniform
from exactbayes.laws.mapped import Affine, LogNormal, Mapped
from exactbayes.laws.maps import Exp, Expit, Log, Logit, Monotone, Power
from exactbayes.laws.mixture import Mixture, Stack
from exactbayes.laws.noncentral import NoncentralT
from exactbayes.laws.region import Interval, Region
from exactbayes.laws.table import Categorical, Point, Table
from exactbayes.laws.truncated import Truncated
from exactbayes.laws.vectors import Dirichlet, Multinomial, VectorLaw

__all__ = [
    "Affine",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "BetaPower",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "DiscreteUniform",
    "Exp",
    "Expit",
    "ExponentialTilt",
    "GammaPower",
    "GammaRatioPower",
    "Interval",
    "Laplace",
    "Lattice",
    "Law",
    "LocationScale",
    "Log",
    "LogNormal",
    "LogOfForm",
    "Logistic",
    "Logit",
    "Mapped",
    "Mixture",
    "Monotone",
    "Multinomial",
    "NegativeBinomial",
    "NoncentralT",
    "Normal",
    "Point",
    "Poisson",
    "Power",
    "PowerForm",
    "PowerLaw",
    "Region",
    "Stack",
    "StudentT",
    "Table",
    "Truncated",
    "Uniform",
    "VectorLaw",
    "elicit",
    "named",
]
