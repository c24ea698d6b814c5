"""The model of a Pearson correlation, whole or partial: its likelihood, prior, data and sampling."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real, plain
from exactbayes.data import Moments
from exactbayes.inference import Posterior, Sampling, Statistic, Weight
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import Affine, BetaPower, Law, Region, Uniform
from exactbayes.numerics.logs import as_floats, quiet
from exactbayes.numerics.special import log_beta
from exactbayes.procedures.inputs.checks import BY_POSITION, refuse_given, require_broadcast, whole
from exactbayes.procedures.inputs.history import History
from exactbayes.procedures.inputs.pairing import paired_columns
from exactbayes.procedures.inputs.resolver import By, resolve
from exactbayes.procedures.inputs.samples import LEAST_LEFT, Samples
from exactbayes.procedures.pearson.law import SampleCorrelation, scatter_draws
from exactbayes.procedures.pearson.ratio import log_r_ratio, log_stretched_beta_integral
from exactbayes.procedures.standard.experiment import StandardExperiment
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.procedures.standard.links import TWICE_FISHER_Z
from exactbayes.procedures.standard.result import Context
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
    default_text = "{}"
    default_prior, kappa_of = staticmethod(stretched_beta), staticmethod(kappa_of)

    @recorded
    def __init__(self, prior: str | Law | None = None, kappa: float | None = None) -> None:
        if prior is None:
            prior = self.default_prior(1.0 if kappa is None else float(BY_POSITION.positive(kappa, "kappa")))
        else:
            refuse_given("with prior=, which has a width of its own", kappa=kappa)
        super().__init__(prior)

    @property
    def prior_text(self) -> str:
        if (kappa := self.kappa_of(self.prior)) is None:
            return str(self.prior)
        return (
            self.default_text.format(f"2*Beta({1 / kappa:.6g}, {1 / kappa:.6g}) - 1")
            + f" (kappa = {kappa:.6g})"
        )

    def _constants_of(self, law: Law) -> dict[str, float]:
        return super()._constants_of(law) if (kappa := self.kappa_of(law)) is None else {"kappa": kappa}

    def _varied(self, law: Any, changes: Mapping[str, float]) -> Law:
        return self.default_prior(changes["kappa"]) if "kappa" in changes else super()._varied(law, changes)

    def sampling(self) -> Sampling:
        return CorrelationSampling(self)


def observe_r(
    x: Any = None,
    y: Any = None,
    r: Any = None,
    n: Any = None,
    data: Any = None,
    by: By = None,
    axis: int | None = None,
    given: Any = None,
) -> tuple[RLikelihood, Context]:
    source = resolve(data, by, axis)
    if x is None and y is None and r is not None and n is not None:
        refuse_given("with r=", axis=axis)
        values, rows = source.summaries({"r": r, "n": n, "given": 0 if given is None else given})
        r, n = rows.number(values["r"], "r"), rows.count(values["n"], "n", 3)
        held = rows.count(values["given"], "given")
        require_broadcast(r=r, n=n, given=held)
        rows.require(n - held >= 3, "Too few rows: n is {}, and at least {} are needed.", n, held + 3)
        rows.require(abs(r) <= 1, "A correlation lies between -1 and 1, but r = {}.", r)
        rows.require(abs(r) < 1, "r = {}: " + _PERFECT, r)
        used = (DataUsed("pairs", whole(n), source=source.source),)
        meaning = "the correlation" if given is None else "the partial correlation"
        return RLikelihood(r, n - held), Context(meaning, used, rows.labels)
    if x is not None and y is not None:
        refuse_given("beside values", r=r, n=n)
    return r_of_samples(paired_columns(source, x, y, given))


def r_of_samples(samples: Samples) -> tuple[RLikelihood, Context]:
    rows, name = samples.rows, samples.names[0]
    likelihood, is_free = _of_moments(samples.moments[0])
    rows.require(is_free, "Among {}, a variable is a linear function of those given. Leave one out.", name)
    rows.require(abs(likelihood.r) < _ON_A_LINE, "The correlation of {} is perfect: " + _PERFECT, name)
    replay = partial(_replay, samples.history) if samples.history else None
    kind = "partial " * (samples.moments[0].total.shape[-1] > 2)
    return likelihood, Context(f"the {kind}correlation of {name}", samples.used, rows.labels, replay)


@quiet
def _of_moments(moments: Moments) -> tuple[RLikelihood, Any]:
    """The first two variables with the others swept out, each at the cost of a row; and whether any spread is left."""
    sizes = np.sqrt(moments.squares)
    matrix, least = (
        moments.scatter / (sizes[..., :, None] * sizes[..., None, :]),
        np.ones(np.shape(moments.n)),
    )
    held = matrix.shape[-1] - 2
    for _ in range(held):
        matrix = matrix[..., :-1, :-1] - matrix[..., :-1, -1:] * matrix[..., -1:, :-1] / matrix[..., -1:, -1:]
        least = np.minimum(least, np.diagonal(matrix, axis1=-2, axis2=-1).min(axis=-1))
    r = matrix[..., 0, 1] / np.sqrt(matrix[..., 0, 0] * matrix[..., 1, 1]) if held else matrix[..., 0, 1]
    is_free = least > LEAST_LEFT
    rounding = ROUNDING / 4 * (1 + held) / float(np.min(least, where=is_free, initial=1))
    return RLikelihood(plain(r), moments.n - float(held), rounding), is_free


def _replay(history: History) -> tuple[Floats, RLikelihood]:
    moments = history.load().running()[0]
    likelihood, is_free = _of_moments(moments)
    ready = is_free & (likelihood.n > 2) & (abs(likelihood.r) < _ON_A_LINE)
    return moments.n[ready], likelihood[ready]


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
