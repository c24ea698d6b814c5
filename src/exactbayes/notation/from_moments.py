"""The steps from a mean and a standard deviation to arguments that the notation cannot write."""

from collections.abc import Callable

import numpy as np
from scipy import special

from exactbayes.arrays import Floats
from exactbayes.numerics.roots import find_root


def _weibull_shape(relative_sd: float) -> float:
    """Solve 1 + (sd/mean)^2 = Gamma(1 + 2/k)/Gamma(1 + 1/k)^2 for k. NaN if there is no such law."""

    def excess(shape: Floats) -> Floats:
        return np.asarray(
            special.gammaln(1 + 2 / shape) - 2 * special.gammaln(1 + 1 / shape) - np.log1p(relative_sd**2)
        )

    return float(find_root(excess, 0.01, 1e4)) if relative_sd > 0 else np.nan


MOMENT_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "weibull_shape": _weibull_shape,
    "nearly_whole": lambda x: float(np.round(x)) if np.isclose(x, np.round(x), rtol=1e-12) else x,
    "gamma_function": lambda x: float(special.gamma(x)),
}
