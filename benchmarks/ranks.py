"""The rank tests beside BayesFactor's t-test, and how their time grows."""

import os
import shutil

import numpy as np
from harness import cpu_seconds, faster, finish, r_numbers, within

import exactbayes as eb

T_TESTS = 350
# One default t-test of BayesFactor, where R is not at hand to measure it.
RECORDED = 2.9e-3


def peer():
    if not (os.environ.get("RSCRIPT") or shutil.which("Rscript")):
        return f"{T_TESTS} BayesFactor t-tests, as recorded", T_TESTS * RECORDED
    (taken,) = r_numbers(
        f"suppressMessages(library(BayesFactor)); t <- seq(-2, 4, length.out = {T_TESTS})\n"
        "job <- function() for (each in t) ttest.tstat(each, 50, 50)\n"
        "cat(min(replicate(3, sum(system.time(job())[1:2]))))"
    )
    return f"{T_TESTS} BayesFactor t-tests", taken


def samples(n, ratings, signed):
    values = np.random.default_rng(0).normal([[0.2], [0.0]], size=(2, n if signed else n // 2))
    x, y = np.clip(np.rint(values), -2, 2) if ratings else values
    return (x - y,) if signed else (x, y)


def whole_test(values):
    """The least processor time of a test with its printout, which has the effect's interval."""
    return min(cpu_seconds(lambda: str(eb.rank_test(*values))) for _ in range(3))


if __name__ == "__main__":
    name, theirs = peer()
    for signed, test in enumerate(("Rank sum", "Signed rank")):
        for ratings, (n, what) in enumerate(((2000, "distinct values"), (10_000, "five-point ratings"))):
            ours = whole_test(samples(n, ratings, signed))
            faster(f"{test}, {n:,} {what}", ours, name, theirs, 1)
            growth = whole_test(samples(10 * n, ratings, signed)) / ours
            within(f"{test}, ten times the {what}", growth, 12, "times the time")
    finish()
