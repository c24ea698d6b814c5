"""The standard tests beside pingouin and BayesFactor: speed, memory and accuracy in the tails."""

import math
import sys
import warnings
from pathlib import Path

import mpmath as mp
import numpy as np
import pingouin
from harness import (
    EXACTBAYES,
    faster,
    finish,
    peak_megabytes,
    process_seconds,
    r_numbers,
    rscript,
    seconds,
    within,
)

import exactbayes as eb

SCORES = Path(__file__).parents[1] / "examples" / "scores.csv"
INFORMED = "0.35 + 0.102*StudentT(3)"
SCALE = math.sqrt(2) / 2
FOR_PEERS = 500
TEN_MILLION = """
import numpy as np, exactbayes as eb
rng = np.random.default_rng(0)
print(eb.ttest(t=rng.normal(1, 1.5, 10**7), n1=rng.integers(10, 200, 10**7)).bf10.max())
"""


def vector(values):
    return f"c({', '.join(map(repr, values.tolist()))})"


def speed():
    rng = np.random.default_rng(0)
    t, n, r = rng.normal(1, 1.5, 100_000), rng.integers(10, 200, 100_000), rng.uniform(-0.7, 0.7, 100_000)
    few = list(zip(t[:FOR_PEERS].tolist(), n[:FOR_PEERS].tolist(), r[:FOR_PEERS].tolist(), strict=True))

    def each(job):
        return seconds(lambda: [job(*row) for row in few]) / FOR_PEERS

    def batch(job):
        return seconds(job) / t.size

    peer = each(lambda t, n, _: pingouin.bayesfactor_ttest(t, n))
    faster("Default t-test, in a batch", batch(lambda: eb.ttest(t=t, n1=n).bf10), "pingouin", peer, 50)
    faster("Default t-test, one call", each(lambda t, n, _: eb.ttest(t=t, n1=n).bf10), "pingouin", peer, 2)
    (peer,) = r_numbers(
        f"suppressMessages(library(BayesFactor)); t <- {vector(t[:FOR_PEERS])}; n <- {vector(n[:FOR_PEERS])}\n"
        "job <- function() for (i in seq_along(t)) ttest.tstat(t[i], n[i], n[i], nullInterval = c(0, Inf))\n"
        "cat(min(replicate(3, system.time(job())[['elapsed']])) / length(t))"
    )
    ours = batch(lambda: eb.ttest(t=t, n1=n, n2=n, prior=INFORMED, alternative="greater").bf10)
    faster("Informed one-sided t-test, in a batch", ours, "BayesFactor, one-sided Cauchy", peer, 100)
    peer = each(lambda _, n, r: pingouin.bayesfactor_pearson(r, n))
    faster("Correlation, in a batch", batch(lambda: eb.correlation(r=r, n=n).bf10), "pingouin", peer, 2)
    ours = process_seconds([*EXACTBAYES, "ttest", str(SCORES), "--value", "score", "--group", "arm"])
    peer = process_seconds([rscript(), "-e", "suppressMessages(library(BayesFactor))"])
    faster("`exactbayes ttest` on a small file", ours, "R loading BayesFactor", peer, 2)
    within(
        "Ten million t-tests, peak memory", peak_megabytes([sys.executable, "-c", TEN_MILLION]), 1000, "MB"
    )


# pingouin uses mpmath too, and must keep the precision that its users have.
@mp.workdps(25)
def exact_t(t, n1, n2, one_sided):
    """The mean over g of the Bayes factor under a normal prior, times twice the posterior chance of delta > 0."""
    size, df = (mp.mpf(n1) * n2 / (n1 + n2), n1 + n2 - 2) if n2 else (mp.mpf(n1), n1 - 1)
    rate, odds = size / 4, mp.mpf(t) ** 2 / df

    def log_integrand(x):
        g = mp.exp(x)
        log = (df + 1) * (mp.log1p(odds) - mp.log1p(odds / (1 + g))) / 2 - mp.log1p(g) / 2 - x / 2 - rate / g
        if not one_sided:
            return log
        both_tails = mp.betainc(
            (df + 1) / mp.mpf(2), 0.5, 0, (1 + odds / (1 + g)) / (1 + odds), regularized=True
        )
        return log + mp.log(both_tails if t < 0 else 2 - both_tails)

    step = mp.mpf(1) / 5
    terms = (mp.exp(log_integrand(mp.log(rate) + step * k)) for k in range(-30, 450))
    return float(mp.log(step * mp.fsum(terms) * mp.sqrt(rate / mp.pi)))


@mp.workdps(25)
def exact_r(r, n, one_sided):
    def ratio(rho):
        bend = mp.hyp2f1(0.5, 0.5, n - 0.5, (1 + rho * r) / 2) / mp.hyp2f1(0.5, 0.5, n - 0.5, 0.5)
        return (1 - rho**2) ** (mp.mpf(n - 1) / 2) * (1 - rho * r) ** (1.5 - n) * bend

    points = [mp.tanh(mp.mpf(k) / 8) for k in range(0 if one_sided else -40, 64)]
    return float(mp.log(mp.quad(ratio, points, method="gauss-legendre") / (1 if one_sided else 2)))


def from_r(call):
    (value,) = r_numbers(
        "suppressMessages(library(BayesFactor))\n"
        f"value <- tryCatch(suppressMessages({call}), error = function(e) NaN)\n"
        "cat(sprintf('%.15g', if (is.na(value)) NaN else value))"
    )
    return value


def from_pingouin(job):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return f"{np.log(float(job())):.6f}"
        except ArithmeticError as failure:
            return type(failure).__name__


def accuracy():
    print(
        "\n| Input | Right log BF10 (mpmath) | exactbayes's error | BayesFactor | pingouin |\n|---|---|---|---|---|"
    )

    def row(words, exact, ours, bayes_factor, peer):
        print(
            f"| {words} | {exact:.6f} | {abs(ours - exact):.0e} | {bayes_factor:.6f} | {peer} |", flush=True
        )

    for t, n1, n2, one_sided in [
        (2.5, 30, None, False),
        (500, 10, None, False),
        (40, 50_000, 52_159, False),
        (-13, 34, None, True),
        (-30, 200, None, True),
        (40, 1000, 1000, True),
    ]:
        words = f"t = {t}, n = {n1}" + (f" and {n2}" if n2 else "") + ", δ > 0" * one_sided
        ours = eb.ttest(t=t, n1=n1, n2=n2, alternative="greater" if one_sided else None).log_bf10
        in_r = from_r(f"ttest.tstat({t}, {n1}, {n2 or 0}{', nullInterval = c(0, Inf)' * one_sided})$bf")
        peer = from_pingouin(lambda t=t, n1=n1, n2=n2: pingouin.bayesfactor_ttest(t, n1, n2, r=SCALE))
        row(words, exact_t(t, n1, n2, one_sided), ours, in_r, "not offered" if one_sided else peer)
    for r, n, one_sided in [(0.3, 50, False), (0.99, 200, False), (-0.6, 200, True), (-0.856, 64, True)]:
        side = "greater" if one_sided else "two-sided"
        # BayesFactor takes only values, so these are made to have that correlation.
        values = f"x <- scale(sin(1:{n})); y <- {r} * x + sqrt(1 - ({r})^2) * scale(resid(lm(cos(3 * (1:{n})) ~ x)))"
        test = f"correlationBF(c(y), c(x), rscale = 1{', nullInterval = c(0, 1)' * one_sided})"
        peer = from_pingouin(lambda r=r, n=n, side=side: pingouin.bayesfactor_pearson(r, n, alternative=side))
        row(
            f"r = {r}, n = {n}" + ", ρ > 0" * one_sided,
            exact_r(mp.mpf(r), n, one_sided),
            eb.correlation(r=r, n=n, alternative=side).log_bf10,
            from_r(f"{{ {values}; {test}@bayesFactor$bf[1] }}"),
            peer,
        )


if __name__ == "__main__":
    if "accuracy" not in sys.argv:
        speed()
    if "speed" not in sys.argv:
        accuracy()
    finish()
