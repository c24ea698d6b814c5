"""The test of a Pearson correlation."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real, plain
from exactbayes.data import Moments
from exactbayes.errors import Error
from exactbayes.inference import Posterior, Sampling, Statistic, Weight
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import Affine, BetaPower, Law, Region, Uniform
from exactbayes.numerics.logs import as_floats, quiet
from exactbayes.numerics.special import log_beta
from exactbayes.procedures.inputs.checks import BY_POSITION, refuse_given, require_broadcast, whole
from exactbayes.procedures.inputs.history import History
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.pearson.law import SampleCorrelation, scatter_draws
from exactbayes.procedures.pearson.ratio import log_r_ratio, log_stretched_beta_integral
from exactbayes.procedures.standard.experiment import StandardExperiment, cached
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.procedures.standard.links import TWICE_FISHER_Z
from exactbayes.procedures.standard.result import Context, StandardTest
from exactbayes.procedures.standard.sampling import StandardSampling, by_rejection, observed_by
from exactbayes.results import DataUsed, Step, recorded

# From values, 1 - |r| is known only to rounding.
_ON_A_LINE = 1 - 1e-14
# Past this, or its reciprocal, the lattice grows too long, and the general rule takes over.
_WIDEST_KAPPA = 1e5
_ALMOST_ONE = 1 - 2.0**-52
_PERFECT = "the points lie on a line, which no bivariate normal law gives. Check that the variables differ."


def stretched_beta(kappa: float) -> Law:
    """(rho + 1)/2 ~ Beta(1/kappa, 1/kappa)."""
    return Uniform(-1.0, 1.0) if kappa == 1 else BetaPower(1 / kappa, 1 / kappa).affine(2.0, -1.0)


def kappa_of(prior: Law) -> float | None:
    if prior.domain.bounds != (-1, 1):
        return None
    if isinstance(prior, Uniform):
        return 1.0
    base = prior.base if isinstance(prior, Affine) else None
    return (
        1 / float(base.a) if isinstance(base, BetaPower) and base.a == base.b and base.exponent == 1 else None
    )


class RLikelihood(Likelihood):
    """The correlation r of n pairs from a bivariate normal law."""

    _batched = ("r", "n")
    link = TWICE_FISHER_Z

    def __init__(self, r: Any, n: Any, rounding: float = 0.0) -> None:
        """`rounding` is the relative error of an r that was computed from values."""
        self.r, self.n, self.rounding = r, n, rounding

    def log(self, x: Any) -> Floats:
        return log_r_ratio(x / 2, np.arctanh(self.r), self.n)

    def peak(self) -> tuple[Real, Real]:
        return 2 * np.arctanh(self.r) - self.r / self.n, 2 / np.sqrt(self.n - 1.5)

    def error(self, log: Any) -> Any:
        squared = self.r * self.r
        slip = self.rounding * squared / (1 - squared) - ROUNDING * np.log1p(-squared) / 2
        return super().error(log) + self.n * slip

    def mean_over(self, prior: Law) -> Weight | None:
        kappa = kappa_of(prior)
        if kappa is None or not 1 / _WIDEST_KAPPA <= kappa <= _WIDEST_KAPPA:
            return None

        def log_mean(block: RLikelihood) -> tuple[Any, Any]:
            r, n, alpha = np.broadcast_arrays(np.atleast_1d(block.r), block.n, 1 / kappa)
            constant = log_beta(alpha, (n - 1) / 2)
            log = log_stretched_beta_integral(r, n, alpha) - constant
            return log, block.error(np.abs(log) + np.abs(constant) - alpha * np.log1p(-r * r))

        return Weight(*self.in_blocks(log_mean), "quadrature")

    def statistics(self) -> dict[str, Any]:
        return {"r": self.r}

    def steps(self) -> list[Step]:
        return [
            Step(
                "Likelihood: only r is left",
                "The pairs are bivariate normal. Both means and both variances have invariant priors. Once those\n"
                f"are integrated out, rho enters only through r = {self.r:.6g} on n = {self.n:.15g} pairs:\n"
                "L(rho) = (1 - rho^2)^((n-1)/2) * (1 - rho*r)^(3/2 - n) * 2F1(1/2, 1/2; n - 1/2; (1 + rho*r)/2).",
                r"L(\rho) \propto (1-\rho^2)^{(n-1)/2} (1-\rho r)^{3/2-n}\,"
                r"{}_2F_1\left(\frac{1}{2}, \frac{1}{2}; n-\frac{1}{2}; \frac{1+\rho r}{2}\right)",
            )
        ]


class CorrelationModel(StandardExperiment):
    """The test of a correlation `rho` as an experiment, for `Design`.

    Args:
        prior: The law of `rho`. By default, (rho + 1)/2 ~ Beta(1/kappa, 1/kappa).
        kappa: The width of that default. It is 1, the uniform law, unless given.
    """

    title = "Correlation test"
    parameters = ("rho",)
    default_null = "rho = 0"
    allowed = Region.interval(-1, 1)

    @recorded
    def __init__(self, prior: str | Law | None = None, kappa: float | None = None) -> None:
        if prior is None:
            prior = stretched_beta(1.0 if kappa is None else float(BY_POSITION.positive(kappa, "kappa")))
        else:
            refuse_given("with prior=, which has a width of its own", kappa=kappa)
        super().__init__(prior)

    @property
    def prior_text(self) -> str:
        kappa = kappa_of(self.prior)
        return (
            str(self.prior)
            if kappa is None
            else f"2*Beta({1 / kappa:.6g}, {1 / kappa:.6g}) - 1 (kappa = {kappa:.6g})"
        )

    def _constants_of(self, law: Law) -> dict[str, float]:
        return super()._constants_of(law) if (kappa := kappa_of(law)) is None else {"kappa": kappa}

    def _varied(self, law: Any, changes: Mapping[str, float]) -> Law:
        return stretched_beta(changes["kappa"]) if "kappa" in changes else super()._varied(law, changes)

    def sampling(self) -> Sampling:
        return CorrelationSampling(self)


_experiment = lru_cache(maxsize=128)(CorrelationModel)


@recorded
def correlation(
    x: Any = None,
    y: Any = None,
    *,
    r: Any = None,
    n: Any = None,
    data: Any = None,
    by: By = None,
    axis: int | None = None,
    prior: str | Law | None = None,
    kappa: float | None = None,
    null: str | None = None,
    alternative: str | None = None,
    prior_p0: float | None = None,
    null_prior: str | Law | None = None,
    alternative_prior: str | Law | None = None,
) -> StandardTest:
    """The Bayesian test of the Pearson correlation `rho`, from values, columns of `data`, or r and n.

    Args:
        x: The values of one variable, or its column; `y` is the other. Rows that lack either are dropped.
        r: The sample correlation, of `n` pairs. Both broadcast to a batch.
        prior: The law of `rho`. By default, (rho + 1)/2 ~ Beta(1/kappa, 1/kappa).
        kappa: The width of that default. It is 1, the uniform law, unless given.
        null: By default `rho = 0`. The other options are those of `ttest`.
    """
    likelihood, context = observe_r(x, y, r, n, data, by, axis)
    experiment = cached(_experiment, prior, kappa)
    hypotheses = experiment.hypotheses(null, alternative, prior_p0, null_prior, alternative_prior)
    return StandardTest.of(experiment.posterior(likelihood, context), hypotheses)


def observe_r(
    x: Any = None,
    y: Any = None,
    r: Any = None,
    n: Any = None,
    data: Any = None,
    by: By = None,
    axis: int | None = None,
) -> tuple[RLikelihood, Context]:
    given = resolve(data, by, axis)
    if x is None and y is None and r is not None and n is not None:
        refuse_given("with r=", axis=axis)
        values, rows = given.summaries({"r": r, "n": n})
        r, n = rows.number(values["r"], "r"), rows.count(values["n"], "n", 3)
        require_broadcast(r=r, n=n)
        rows.require(abs(r) <= 1, "A correlation lies between -1 and 1, but r = {}.", r)
        rows.require(abs(r) < 1, "r = {}: " + _PERFECT, r)
        used = (DataUsed("pairs", whole(n), source=given.source),)
        return RLikelihood(r, n), Context("the correlation", used, rows.labels)
    if x is None or y is None:
        raise Error(
            "Give the values or columns of both variables as x and y, or their correlation as r with n."
        )
    refuse_given("beside values", r=r, n=n)
    samples = given.samples({"x": x, "y": y})
    samples.require_rows(3)
    moments, rows = samples.moments[0], samples.rows
    for place, name in enumerate((given.name_of(x, "x"), given.name_of(y, "y"))):
        rows.require(
            moments.squares[..., place] > 0, "{} is constant: with no variance it has no correlation.", name
        )
    r = _correlation(moments)
    rows.require(abs(r) < _ON_A_LINE, "The correlation of {} is perfect: " + _PERFECT, samples.names[0])
    replay = partial(_replay, samples.history) if samples.history else None
    context = Context(f"the correlation of {samples.names[0]}", samples.used, rows.labels, replay)
    return RLikelihood(r, moments.n * 1.0, ROUNDING / 4), context


@quiet
def _correlation(moments: Moments) -> Any:
    return plain(moments.scatter[..., 0, 1] / np.sqrt(moments.squares).prod(axis=-1))


def _replay(history: History) -> tuple[Floats, RLikelihood]:
    moments = history.load().running()[0]
    r = _correlation(moments)
    ready = (moments.n > 2) & (abs(r) < _ON_A_LINE)
    return moments.n[ready], RLikelihood(r[ready], moments.n[ready] * 1.0, ROUNDING / 4)


class CorrelationSampling(StandardSampling):
    """A simulated study's state is its matrix of sums of squares and products."""

    statistics = (Statistic("r"),)
    smallest_size = 3

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        r = np.clip(values[0], -_ALMOST_ONE, _ALMOST_ONE)
        return self.experiment.posterior(RLikelihood(r, as_floats(sizes[0])), Context())

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ((-1.0, 1.0),)

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law]:
        return (SampleCorrelation(sizes[0], truth["rho"]),)

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        likelihood = observed_by(observe_r, data)[0]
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

        sinh = by_rejection(propose, rho.size, rng)
        size, lean = (
            rng.standard_gamma(n - 1) * (1 - rho**2) / (misfit + 2 * sinh**2),
            np.exp(2 * np.arcsinh(sinh)),
        )
        return size * lean, size * r, size / lean
