"""Regression and ANOVA beside R's BayesFactor, on the same simulated data."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import faster, finish, r_numbers, seconds, within

import exactbayes as eb
from exactbayes.data import write_table

# Times measured on one machine, for BAS on all 32,768 regressions and for one `ttest.tstat`.
BAS_SECONDS, BAS_T_TEST_SECONDS = 3.3, 2.9e-3
rng = np.random.default_rng(7)


def predictors(count: int, rows: int) -> dict[str, np.ndarray]:
    x = rng.normal(size=(count, rows)) + 0.5 * rng.normal(size=rows)
    return {"y": x[0] + 0.5 * x[1] + rng.normal(size=rows)} | {f"x{i}": column for i, column in enumerate(x)}


def factorial(levels: tuple[int, ...], each: int, lost: float = 0.0) -> dict[str, np.ndarray]:
    codes = np.indices((*levels, each)).reshape(len(levels) + 1, -1)[:-1]
    codes = codes[:, rng.random(codes.shape[1]) >= lost]
    y = 0.5 * codes[0] + 0.3 * codes[0] * codes[1] + rng.normal(size=codes.shape[1])
    return {"y": y} | dict(zip("abcd", codes, strict=False))


def bayes_factor(call: str, data: dict[str, np.ndarray], repeats: int = 1) -> tuple[float, float]:
    """BayesFactor's least time, and the median relative error that it reports."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        write_table(data, path)
        time_taken, error = r_numbers(f"""
            suppressMessages(library(BayesFactor)); set.seed(1); options(BFprogress = FALSE)
            d <- read.csv("{path.as_posix()}")
            for (name in intersect(names(d), letters[1:4])) d[[name]] <- factor(d[[name]])
            times <- c()
            for (i in 1:{repeats}) times <- c(times, system.time(found <- {call})[["elapsed"]])
            cat(min(times), median(extractBF(found)$error))
        """)
    return time_taken, error


def regressions() -> None:
    ten, fifteen = predictors(10, 100), predictors(15, 100)
    theirs, _ = bayes_factor("regressionBF(y ~ ., d)", ten)
    faster("All 1,023 regressions", seconds(lambda: eb.regression("y ~ .", ten)), "BayesFactor", theirs, 500)
    t_test, _ = bayes_factor("{for (j in 1:200) ttest.tstat(2.5, 30); ttestBF(d$y)}", ten, repeats=3)
    scaled = BAS_SECONDS * t_test / 200 / BAS_T_TEST_SECONDS
    faster(
        "All 32,768 regressions", seconds(lambda: eb.regression("y ~ .", fifteen)), "BAS, scaled", scaled, 10
    )


def _anova(job: str, formula: str, data: dict[str, np.ndarray], repeats: int, target: float) -> None:
    theirs, their_error = bayes_factor(f"anovaBF({formula}, d)", data, repeats)
    faster(job, seconds(lambda: eb.anova(formula, data), at_least=1), "BayesFactor", theirs, target)
    if repeats == 1:
        within(
            f"{job}: our worst error, beside a tenth of its median",
            eb.anova(formula, data).error,
            their_error / 10,
        )


def two_factors() -> None:
    _anova("2 × 3 ANOVA", "y ~ a*b", factorial((2, 3), 10), 5, 2)
    _anova("2 × 3 ANOVA, unbalanced", "y ~ a*b", factorial((2, 3), 12, lost=0.2), 5, 2)


def balanced() -> None:
    _anova("2 × 2 × 2 × 3, balanced", "y ~ a*b*c*d", factorial((2, 2, 2, 3), 6), 1, 20)


def unbalanced() -> None:
    _anova("2 × 2 × 2 × 3, unbalanced", "y ~ a*b*c*d", factorial((2, 2, 2, 3), 8, lost=0.25), 1, 5)


def rows() -> None:
    jobs = {
        "Ten predictors": (eb.regression, "y ~ .", lambda n: predictors(10, n)),
        "Unbalanced 2 × 5": (eb.anova, "y ~ a*b", lambda n: factorial((2, 5), n // 8, lost=0.2)),
    }
    for job, (analyse, formula, simulate) in jobs.items():
        few, many = (seconds(partial(analyse, formula, simulate(n))) for n in (100_000, 1_000_000))
        within(f"{job}, a million rows", many, 1, "s")
        within(f"{job}, that time over the time for 100,000", many / few, 15)


if __name__ == "__main__":
    for part in (regressions, two_factors, balanced, unbalanced, rows):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    finish()
