"""The data of a t-test before they are seen, for `Design`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error
from exactbayes.inference import Posterior, Statistic
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import Law, NoncentralT, Normal
from exactbayes.numerics.logs import as_floats
from exactbayes.numerics.roots import TINY
from exactbayes.procedures.inputs.checks import LARGEST_STATISTIC
from exactbayes.procedures.standard.experiment import StandardExperiment
from exactbayes.procedures.standard.result import Context
from exactbayes.procedures.standard.sampling import StandardSampling, by_rejection, observed_by
from exactbayes.procedures.student.data import observe_t
from exactbayes.procedures.student.likelihoods import TLikelihood


class TSampling(StandardSampling):
    """A simulated study's state is its mean difference and its sum of squares, with the true sd as the unit."""

    statistics = (Statistic("t"),)
    smallest_size = 2

    def __init__(self, experiment: StandardExperiment, groups: int) -> None:
        super().__init__(experiment)
        self.groups = ("x", "y")[:groups]

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        return self.experiment.posterior(
            _t_test(np.clip(values[0], -LARGEST_STATISTIC, LARGEST_STATISTIC), sizes), Context()
        )

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ((-np.inf, np.inf),)

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law]:
        test = _t_test(0.0, sizes)
        return (NoncentralT(test.df, truth["delta"] * np.sqrt(test.size)),)

    def predictive(self, sizes: Sizes, truth: Mapping[str, Real | Law]) -> Sequence[Law] | None:
        if not isinstance(prior := truth["delta"], Normal):
            return None
        test = _t_test(0.0, sizes)
        stretch = np.sqrt(1 + test.size * prior.scale**2)
        return (NoncentralT(test.df, prior.loc * np.sqrt(test.size) / stretch).affine(stretch),)

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        seen = observed_by(observe_t, data)
        if len(seen.sizes) != len(self.groups) or not isinstance(seen.likelihood, TLikelihood):
            samples = "one sample, or pairs" if len(self.groups) == 1 else "two samples with one variance"
            raise Error(f"This design is for {samples}. Give data of that kind.")
        if seen.unordered:
            raise Error(f"Say which level is x and which is y, such as levels={list(seen.unordered)}.")
        return seen.sizes, (np.asarray(seen.likelihood.t),)

    def advance(
        self, state: State | None, before: Sizes, after: Sizes, truth: Truth, rng: np.random.Generator
    ) -> State:
        delta, new = truth["delta"], _t_test(0.0, after)
        studies = len(np.atleast_1d(delta))
        if state is None:
            return delta + rng.standard_normal(studies) / np.sqrt(new.size), _chi_squares(
                new.df, studies, rng
            )
        # In the time `size`, the difference times `size` is a Brownian motion. Its surprise joins the residuals.
        (difference, squares), old = state, _t_test(0.0, before)
        gain = new.size - old.size
        if not np.any(gain):
            return state
        surprise = np.sqrt(gain) * (delta - difference) + rng.standard_normal(studies)
        squares = (
            squares + old.size / new.size * surprise**2 + _chi_squares(new.df - old.df - 1, studies, rng)
        )
        return difference + np.sqrt(gain) / new.size * surprise, squares

    def values(self, state: State, sizes: Sizes) -> Sequence[Floats]:
        test = _t_test(0.0, sizes)
        return (state[0] * np.sqrt(test.size * test.df / state[1]),)

    def resume(self, sizes: Sizes, values: Sequence[Floats], truth: Truth, rng: np.random.Generator) -> State:
        """Given t, the root u of the total sum of squares has a density in proportion to u^df exp(tilt u - u²/2)."""
        test = _t_test(values[0], sizes)
        total = test.df + test.t**2
        tilt, df = np.broadcast_arrays(
            np.atleast_1d(truth["delta"]) * np.sqrt(test.size / total) * test.t, test.df
        )
        mode = np.sqrt(df) * np.exp(np.arcsinh(tilt / (2 * np.sqrt(df))))

        def propose(rows: Any) -> tuple[Floats, Floats]:
            # One of the density's two factors is drawn from, and the other decides.
            top, normal = mode[rows], tilt[rows] > 0
            u = np.where(
                normal,
                top + rng.standard_normal(rows.size),
                rng.standard_gamma(df[rows] + 1) * top / df[rows],
            )
            ratio = np.maximum(u / top, TINY)
            return u, np.where(normal, df[rows] * (np.log(ratio) - ratio + 1), -((u - top) ** 2) / 2)

        u = by_rejection(propose, mode.size, rng)
        return u * test.t / np.sqrt(total * test.size), u**2 * test.df / total


def _t_test(t: Any, sizes: Sizes) -> TLikelihood:
    return TLikelihood.of(t, *map(as_floats, sizes))


def _chi_squares(df: Any, size: int, rng: np.random.Generator) -> Any:
    if np.all(df == 1):
        return rng.standard_normal(size) ** 2
    return 2 * rng.standard_gamma(df / 2, size) if np.any(df) else 0.0
