"""Compiling a model, and a fit and a test on one that is built, beside the R simulation loop."""

import sys
import time

import numpy as np
from design import R_LOOP
from harness import EXACTBAYES, faster, finish, process_seconds, r_numbers, seconds, within

import exactbayes as eb

LAPLACE = "theta ~ 4/Ga(2); x ~ Laplace(theta)"
OTHERS = (
    "t ~ invariant; x ~ (t*Exp(1))^(1/3)",
    "p ~ jeffreys; x ~ Binomial(k, p)",
    "a ~ flat; b ~ flat; y ~ Binomial(k, logistic(a + b*dose))",
    "mu ~ N(0, 25); tau ~ |Cauchy(0, 5)|; theta[i] ~ N(mu, tau^2); y[i] ~ N(theta[i], se[i]^2)",
)


def compile_seconds(text: str) -> float:
    """Once only: a second build of the same text would find it remembered."""
    start = time.perf_counter()
    assert eb.Model(text).statistics
    return time.perf_counter() - start


def compiling() -> None:
    # The first sum makes SymPy import more of itself; fitting.py counts that, in the whole process.
    eb.Model("x ~ N(0, 1)")
    within(
        "The slowest of five models to compile", 1e3 * max(map(compile_seconds, (LAPLACE, *OTHERS))), 50, "ms"
    )


def fit_and_test() -> None:
    model, x = eb.Model(LAPLACE), np.random.default_rng(0).laplace(0, 8, 30)
    loop = r_numbers(R_LOOP)[0]
    for job, data in (("summaries", {"n": 30, "sum(|x|)": 240}), ("30 values", x)):
        ours = seconds(lambda data=data: model.fit(x=data).test("3 <= theta <= 5").bf10)
        faster(f"A fit and a test from {job}", ours, "R loop", loop, 1000)


def whole_process() -> None:
    command = [
        *EXACTBAYES,
        "fit",
        LAPLACE,
        "--summary",
        "n=30",
        "--summary",
        "sum(|x|)=240",
        "--null",
        "3 <= theta <= 5",
    ]
    peer = process_seconds([sys.executable, "-c", "import scipy.stats"], 9)
    faster(
        "A whole `exactbayes fit` process",
        process_seconds(command, 9),
        "importing scipy.stats",
        peer,
        1 / 1.5,
    )


def many_values() -> None:
    model, x = eb.Model(LAPLACE), np.random.default_rng(0).laplace(0, 4, 10_000_000)
    peer = seconds(lambda: np.abs(x).sum())
    faster(
        "A fit to ten million Laplace values",
        seconds(lambda: model.fit(x=x)["theta"]),
        "np.abs(x).sum()",
        peer,
        1 / 3,
    )


if __name__ == "__main__":
    compiling()
    fit_and_test()
    whole_process()
    many_values()
    finish()
