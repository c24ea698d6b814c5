"""The standard tests' data before they are seen, for `Design`."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error, suggest
from exactbayes.inference import Posterior, Sampling, Statistic
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import BetaBinomial, Binomial, Law, NoncentralT, Normal
from exactbayes.notation import Node
from exactbayes.procedures.correlations import RLikelihood, observe_r
from exactbayes.procedures.fitted import Context
from exactbayes.procedures.proportions import BinomialLikelihood, beta_shapes, observe_successes
from exactbayes.procedures.r_law import SampleCorrelation, scatter_draws
from exactbayes.procedures.standard import StandardExperiment
from exactbayes.procedures.student import TLikelihood
from exactbayes.procedures.tdata import observe_t
from exactbayes.procedures.ttests import TTestModel

_ALMOST_ONE = 1 - 2.0**-52


class _StandardSampling(Sampling):
    groups: tuple[str, ...] = ("x",)

    def __init__(self, experiment: StandardExperiment) -> None:
        self.experiment = experiment
        self.ranges = {experiment.parameters[0]: experiment.allowed}

    def determines(self, statistic: Node) -> bool:
        return False

    def literal(self, statistics: Sequence[Node] = ()) -> Sampling:
        for statistic in statistics:
            if not self.determines(statistic):
                raise statistic.refuse(
                    "A standard test does not keep this statistic. Write it as an eb.Model."
                )
        return self


class TSampling(_StandardSampling):
    """A simulated study's state is its mean difference and its sum of squares, with the true sd as the unit."""

    statistics = (Statistic("t"),)
    smallest_size = 2

    def __init__(self, experiment: TTestModel) -> None:
        super().__init__(experiment)
        self.groups = ("x", "y")[: experiment.groups]

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        return self.experiment.posterior(_t_test(np.clip(values[0], -1e50, 1e50), sizes), Context())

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
        seen = _call(observe_t, data)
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
            ratio = np.maximum(u / top, 1e-300)
            return u, np.where(normal, df[rows] * (np.log(ratio) - ratio + 1), -((u - top) ** 2) / 2)

        u = _by_rejection(propose, mode.size, rng)
        return u * test.t / np.sqrt(total * test.size), u**2 * test.df / total


class ProportionSampling(_StandardSampling):
    statistics = (Statistic("sum(x)", counts=True, pools="sum"),)

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        return self.experiment.posterior(BinomialLikelihood(*map(_floats, (values[0], sizes[0]))), Context())

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ((0.0, sizes[0]),)

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law]:
        return (Binomial(sizes[0], truth["p"]),)

    def predictive(self, sizes: Sizes, truth: Mapping[str, Real | Law]) -> Sequence[Law] | None:
        prior = truth["p"]
        shapes = beta_shapes(prior) if isinstance(prior, Law) and not prior.shape else None
        return shapes and (BetaBinomial(sizes[0], *shapes),)

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        outcomes = data.pop("x", None)
        if isinstance(outcomes, Mapping):
            data |= {"successes": outcomes.get("sum(x)"), "trials": outcomes.get("n")}
        likelihood = _call(observe_successes, {"successes": outcomes} | data)[0]
        return (likelihood.trials,), (np.asarray(likelihood.successes),)

    def determines(self, statistic: Node) -> bool:
        return BinomialLikelihood(0.0, 1.0).observed(statistic) is not None


class CorrelationSampling(_StandardSampling):
    """A simulated study's state is its matrix of sums of squares and products."""

    statistics = (Statistic("r"),)
    smallest_size = 3

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        r = np.clip(values[0], -_ALMOST_ONE, _ALMOST_ONE)
        return self.experiment.posterior(RLikelihood(r, _floats(sizes[0])), Context())

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ((-1.0, 1.0),)

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law]:
        return (SampleCorrelation(sizes[0], truth["rho"]),)

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        likelihood = _call(observe_r, data)[0]
        return (likelihood.n,), (np.asarray(likelihood.r),)

    def advance(
        self, state: State | None, before: Sizes, after: Sizes, truth: Truth, rng: np.random.Generator
    ) -> State:
        rho = np.atleast_1d(truth["rho"])
        if state is None:
            return scatter_draws(after[0] - 1, rho, rho.shape, rng)
        if np.all(after[0] == before[0]):
            return state
        return tuple(map(np.add, state, scatter_draws(after[0] - before[0], rho, rho.shape, rng)))

    def values(self, state: State, sizes: Sizes) -> Sequence[Floats]:
        return (state[1] / np.sqrt(state[0] * state[2]),)

    def resume(self, sizes: Sizes, values: Sequence[Floats], truth: Truth, rng: np.random.Generator) -> State:
        """The sums of squares are size*exp(±v). Given r, sinh(v/2) is nearly a t variable, and size a gamma."""
        rho, r, n = np.broadcast_arrays(np.atleast_1d(truth["rho"]), values[0], sizes[0])
        misfit, df = 1 - rho * r, 2 * n - 3

        def propose(rows: Any) -> tuple[Floats, Floats]:
            sinh = rng.standard_t(df[rows]) * np.sqrt(misfit[rows] / (2 * df[rows]))
            return sinh, -np.log1p(sinh**2) / 2

        sinh = _by_rejection(propose, rho.size, rng)
        size, lean = (
            rng.standard_gamma(n - 1) * (1 - rho**2) / (misfit + 2 * sinh**2),
            np.exp(2 * np.arcsinh(sinh)),
        )
        return size * lean, size * r, size / lean


def _floats(value: Any) -> Floats:
    return np.asarray(value, dtype=float)


def _t_test(t: Any, sizes: Sizes) -> TLikelihood:
    return TLikelihood.of(t, *map(_floats, sizes))


def _chi_squares(df: Any, size: int, rng: np.random.Generator) -> Any:
    if np.all(df == 1):
        return rng.standard_normal(size) ** 2
    return 2 * rng.standard_gamma(df / 2, size) if np.any(df) else 0.0


def _by_rejection(
    propose: Callable[[Any], tuple[Floats, Floats]], size: int, rng: np.random.Generator
) -> Floats:
    """`propose(rows)` gives a candidate for each row, and the log of the chance of keeping it."""
    draws, waiting = np.empty(size), np.arange(size)
    while waiting.size:
        draws[waiting], log_chance = propose(waiting)
        waiting = waiting[-rng.standard_exponential(waiting.size) > log_chance]
    return draws


def _call(observe: Callable[..., Any], data: Mapping[str, Any]) -> Any:
    known = list(signature(observe).parameters)
    for name in data:
        if name not in known:
            raise Error(
                f"This test has no data called {name}.{suggest(name, known)} It takes {', '.join(known)}."
            )
    return observe(**data)
