"""Likelihoods of a standardised effect delta: one t statistic, several, and two unequal variances."""

import math
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.engine.line.batched import log_integrals
from exactbayes.engine.line.peaks import locate
from exactbayes.inference import Weight
from exactbayes.laws import Law, Normal, StudentT
from exactbayes.numerics.logs import log1pexp, quiet
from exactbayes.procedures.gprior import log_g_mixture, log_g_mixture_of_one
from exactbayes.procedures.inputs.checks import LARGEST_STATISTIC
from exactbayes.procedures.standard.likelihood import ROUNDING, Likelihood
from exactbayes.procedures.student.ratio import log_t_ratio
from exactbayes.results import Step

# Past this noncentrality its square would overflow, and the likelihood has long been nothing.
_FARTHEST = 1e150
# The same for the log of a ratio of variances.
_WIDEST_S = 600.0
# So far down, the height of a peak is its integral to within rounding.
_LOG_ONLY_A_PEAK = -1e13
# The integral over s is itself integrated, so its noise must lie below that rule's aim.
_RTOL_OVER_S = 1e-11


def cauchy_scale(prior: Law) -> float | None:
    """The scale of a Cauchy prior that is centred on zero."""
    if (
        type(prior) is StudentT
        and prior.df == 1
        and prior.loc == 0
        and 1 / LARGEST_STATISTIC <= prior.scale <= LARGEST_STATISTIC
    ):
        return float(prior.scale)
    return None


class TLikelihood(Likelihood):
    """t is noncentral t on `df` degrees of freedom, with noncentrality delta*sqrt(size)."""

    _batched = ("t", "df", "size")

    def __init__(self, t: Any, df: Any, size: Any) -> None:
        self.t, self.df, self.size = t, df, size

    @classmethod
    def of(cls, t: Real, n1: Real, n2: Real | None = None) -> "TLikelihood":
        """From one sample, or from two with a pooled variance."""
        return cls(t, n1 - 1, n1) if n2 is None else cls(t, n1 + n2 - 2, n1 * n2 / (n1 + n2))

    def log(self, x: Any) -> Floats:
        return log_t_ratio(np.clip(x * np.sqrt(self.size), -_FARTHEST, _FARTHEST), self.t, self.df)

    def peak(self) -> tuple[Real, Real]:
        root = np.sqrt(self.size)
        return self.t * (1 + 0.25 / self.df) / root, np.sqrt(1 + self.t**2 / (2 * self.df + 1)) / root

    def error(self, log: Any) -> Any:
        return super().error(log) + ROUNDING * self.df * np.log1p(self.t**2 / self.df) / 2

    def mean_over(self, prior: Law) -> Weight | None:
        if (scale := cauchy_scale(prior)) is None:
            return self._normal_mean(prior) if type(prior) is Normal else None
        t, df, size = self.t, self.df, self.size
        if type(t) is type(df) is type(size) is float:
            return Weight(
                *log_g_mixture_of_one(t * t / df, (df + 1) / 2, size * scale * scale / 2), "quadrature"
            )
        return Weight(*self.in_blocks(lambda block: block.cauchy_mean(scale)), "quadrature")

    def cauchy_mean(self, scale: float) -> tuple[Floats, Floats]:
        return log_g_mixture(self.t**2 / self.df, (self.df + 1) / 2, 1.0, self.size * scale**2 / 2)

    def _normal_mean(self, prior: Normal) -> Weight:
        """Under a normal prior, t is again noncentral t, stretched by sqrt(1 + size*variance)."""

        def log_mean(block: TLikelihood) -> tuple[Any, Any]:
            growth, odds = block.size * prior.scale**2, block.t**2 / block.df
            shrunk = TLikelihood(block.t / np.sqrt(1 + growth), block.df, block.size / (1 + growth))
            fit = (block.df + 1) / 2 * np.log1p(odds * (growth / (1 + growth + odds)))
            log = shrunk.log(prior.loc) + fit - np.log1p(growth) / 2
            return log, block.error(log)

        return Weight(*self.in_blocks(log_mean))

    def statistics(self) -> dict[str, Any]:
        return {"t": self.t, "df": self.df, "cohen_d": self.t / np.sqrt(self.size)}

    def steps(self) -> list[Step]:
        return [
            Step(
                "Likelihood: only t is left",
                "The observations are normal. The variance, and with two samples the grand mean, have invariant\n"
                "priors under both hypotheses. Once those are integrated out, delta enters only through\n"
                f"t = {self.t:.6g} ~ NoncentralT(df={self.df:.15g}, nc=delta*sqrt({self.size:.6g})).",
                rf"t = {self.t:.6g} \mid \delta \sim t_{{{self.df:.15g}}}\left(\delta\sqrt{{{self.size:.6g}}}\right)",
            )
        ]


class MetaLikelihood(Likelihood):
    """Independent studies that share one delta. A study of size zero is padding, and counts for nothing."""

    _batched = ("studies",)

    def __init__(self, studies: TLikelihood) -> None:
        """The last axis runs over the studies."""
        self.studies = studies

    @property
    def shape(self) -> tuple[int, ...]:
        return self.studies.shape[:-1]

    def _picked(self, shape: tuple[int, ...], index: Any) -> "MetaLikelihood":
        if not self.shape:
            return self
        studies = self.studies
        whole = (*shape, studies.shape[-1])
        return MetaLikelihood(
            TLikelihood(*(np.broadcast_to(v, whole)[index] for v in (studies.t, studies.df, studies.size)))
        )

    def log(self, x: Any) -> Floats:
        log: Floats = self.studies.log(np.asarray(x)[..., None]).sum(axis=-1)
        return log

    @quiet
    def peak(self) -> tuple[Real, Real]:
        centre, width = self.studies.peak()
        precision = np.sum(1 / width**2, axis=-1)
        return np.nansum(centre / width**2, axis=-1) / precision, precision**-0.5

    def error(self, log: Any) -> Any:
        return super().error(log) + self.studies.error(0.0).sum(axis=-1)

    def statistics(self) -> dict[str, Any]:
        return {"cohen_d": self.peak()[0]}

    def steps(self) -> list[Step]:
        return [
            Step(
                "Likelihood: a product over the studies",
                f"The {np.count_nonzero(self.studies.size)} studies share delta, "
                "and each has its own variance with an invariant prior.\n"
                "So each t is NoncentralT(df, nc=delta*sqrt(size)), independently of the others.",
                r"L(\delta) = \prod_i f\left(t_i \mid \nu_i,\ \delta\sqrt{N_i}\right)",
            )
        ]


class WelchLikelihood(Likelihood):
    """Two samples, each with its own variance. delta is the difference over the root of their mean variance.

    Given s, the log of the ratio of the variances, this is an ordinary t-test. Invariant priors on both variances
    make s flat under both hypotheses, and it is integrated out.
    """

    _batched = ("n1", "n2", "observed_s", "d", "log_null")
    unimodal = False

    @quiet
    def __init__(self, difference: Any, n1: Any, variance1: Any, n2: Any, variance2: Any) -> None:
        self.n1, self.n2, self.observed_s = n1, n2, np.log(variance1) - np.log(variance2)
        self.d = difference / np.sqrt(variance1 / 2 + variance2 / 2)
        self.log_null: Any = 0.0
        self.log_null = self._over_s(0.0)[0]

    def given(self, s: Any) -> tuple[Floats, TLikelihood]:
        """The log likelihood of s where delta is zero, and the t-test at that s."""
        log_share1, log_share2 = -log1pexp(-s), -log1pexp(s)
        misfit1, misfit2 = -log1pexp(-self.observed_s) - log_share1, -log1pexp(self.observed_s) - log_share2
        df1, df2 = self.n1 - 1, self.n2 - 1
        df = df1 + df2
        variance = (df1 * np.exp(misfit1) + df2 * np.exp(misfit2)) / df
        size = 0.5 / (np.exp(log_share1) / self.n1 + np.exp(log_share2) / self.n2)
        t = self.d * np.sqrt(size / variance)
        log = (
            df1 * misfit1
            + df2 * misfit2
            + np.log(size)
            - (df + 1) * (np.log(variance) + np.log1p(t * t / df))
        )
        return log / 2 - self.log_null, TLikelihood(t, df, size)

    def _over_s(self, delta: Any, cauchy: float | None = None) -> tuple[Floats, Floats]:
        """The likelihood of delta, or its mean over a Cauchy prior of that scale."""
        shape = np.broadcast_shapes(self.shape, np.shape(delta))
        deltas = np.broadcast_to(delta, shape).reshape(-1)
        flat = self.take(shape, np.arange(deltas.size)) if shape else self

        def log_f(s: Floats, rows: Any) -> Floats:
            log, test = flat.take(deltas.shape, rows[:, None]).given(np.clip(s, -_WIDEST_S, _WIDEST_S))
            log -= np.maximum(np.abs(s) - _WIDEST_S, 0) * (1 + np.abs(log))
            return log + (test.cauchy_mean(cauchy)[0] if cauchy else test.log(deltas[rows, None]))

        # A difference that delta does not explain is put down to the variance of one sample or of the other.
        width = np.sqrt(2 / flat.n1 + 2 / flat.n2) + np.zeros(deltas.size)
        sides = (
            sign * np.log1p(flat.d**2 * (1 + np.exp(-sign * flat.observed_s)) / 2) for sign in (0, 1, -1)
        )
        peaks = [locate(log_f, flat.observed_s + side, width) for side in sides]
        logs = np.max([peak.log_height for peak in peaks], axis=0)
        errors = np.zeros(logs.size)
        near = np.flatnonzero(logs > _LOG_ONLY_A_PEAK)
        if near.size:
            guesses = [(peak.centre[near], peak.width[near]) for peak in peaks]
            logs[near], errors[near] = log_integrals(
                lambda s, rows: log_f(s, near[rows]), guesses, rtol=_RTOL_OVER_S, smooth=True
            )
        return logs.reshape(shape)[()], errors.reshape(shape)[()]

    @quiet
    def log(self, x: Any) -> Floats:
        return self._over_s(x)[0]

    def peak(self) -> tuple[Real, Real]:
        share = np.exp(-log1pexp(-self.observed_s))
        of_means = 2 * (share / self.n1 + (1 - share) / self.n2)
        return self.d, np.sqrt(of_means + self.d**2 * (share**2 / self.n1 + (1 - share) ** 2 / self.n2) / 2)

    def error(self, log: Any) -> Any:
        return (
            super().error(log)
            + 20 * _RTOL_OVER_S
            + ROUNDING * (self.n1 + self.n2) * (1 + np.log1p(self.d**2))
        )

    @quiet
    def mean_over(self, prior: Law) -> Weight | None:
        if (scale := cauchy_scale(prior)) is None:
            return None
        log, error = self._over_s(0.0, scale)
        return Weight(log, error + self.error(log), "quadrature")

    def statistics(self) -> dict[str, Any]:
        first, second = (
            2 / (1 + np.exp(-self.observed_s)) / self.n1,
            2 / (1 + np.exp(self.observed_s)) / self.n2,
        )
        df = (first + second) ** 2 / (first**2 / (self.n1 - 1) + second**2 / (self.n2 - 1))
        return {"t": self.d / np.sqrt(first + second), "df": df, "cohen_d": self.d}

    def steps(self) -> list[Step]:
        return [
            Step(
                "Likelihood: a t-test at each ratio of the variances",
                "Each sample is normal with its own variance, and both variances have invariant priors. Given\n"
                "s = log(variance1/variance2), the weighted t is noncentral t. The data put s near "
                f"{self.observed_s:.4g}\n(a ratio of {math.exp(self.observed_s):.4g}), and it is integrated out.",
                r"L(\delta) = \int f(x \mid s, \delta = 0)\,"
                r"\frac{f(t_s \mid \delta\sqrt{N_s})}{f(t_s \mid 0)}\, ds",
            )
        ]
