"""Power curves beside an R simulation loop, and three planning jobs beside the published times of R packages.

bfpwr, RBesT and BFDA are not run. Their times on a reference machine are scaled by how long BayesFactor's default
t Bayes factor takes here, against 2.9 ms there.
"""

from functools import partial

import harness
import numpy as np
from harness import cpu_seconds, faster, finish, r_numbers, within

import exactbayes as eb
from exactbayes.design import Power
from exactbayes.design.study.memory import forget

REFERENCE_SECONDS = {
    "BayesFactor": 2.9e-3,
    "bfpwr": 0.67,
    "RBesT, small": 0.93,
    "RBesT, large": 16,
    "BFDA": 186,
}

# One fit for each of 1,024 simulated data sets, at each of 39 true scales, under each of two rules.
R_LOOP = """
suppressMessages(library(invgamma))
null_mass <- function(shape, scale) pinvgamma(5, shape, scale) - pinvgamma(3, shape, scale)
odds <- function(p) (1 - p) / p
by_probability <- function(total) null_mass(2 + 30, 4 + total) < 0.05
by_bayes_factor <- function(total) odds(null_mass(2 + 30, 4 + total)) / odds(null_mass(2, 4)) > 10
curves <- function() sapply(seq(0.5, 10, 0.25), function(truth) {
  rejections <- c(0, 0)
  for (replicate in 1:1024) {
    set.seed(replicate)
    total <- sum(abs(truth * (rexp(30) - rexp(30))))
    rejections <- rejections + c(by_probability(total), by_bayes_factor(total))
  }
  rejections / 1024
})
times <- replicate(3, system.time(found <<- curves())[["elapsed"]])
cat(min(times), t(found))
"""

R_YARDSTICK = """
suppressMessages(library(BayesFactor))
job <- function() for (i in 1:100) ttest.tstat(2 + i / 100, 50, 50)
cat(min(replicate(5, system.time(job())[["elapsed"]])) / 100)
"""


def seconds(job):
    """No call may use what an earlier one found."""
    return harness.seconds(lambda: (forget(), job()))


def power_curves() -> None:
    model, at = eb.Model("theta ~ 4/Ga(2); x ~ Laplace(theta)"), {"theta": np.arange(0.5, 10.1, 0.25)}

    def curves(n: int = 30, **how: object) -> np.ndarray:
        designs = (
            eb.Design(model, null="3 <= theta <= 5", reject=rule) for rule in ("p0 < 0.05", "bf10 > 10")
        )
        return np.concatenate([design.power(n, at, **how).reject for design in designs])

    loop, *simulated = r_numbers(R_LOOP)
    curves()
    fresh = np.median([cpu_seconds(partial(curves, n)) for n in range(11, 200, 2)])
    faster("Two exact power curves, 39 true values, at a new n", float(fresh), "R loop", loop, 200)
    within("Largest gap between them and the R loop", float(np.abs(curves() - simulated).max()), 0.06)
    same_way = seconds(lambda: curves(method="simulation", replicates=1024))
    faster("The same by simulation, 1,024 data sets each", same_way, "R loop", loop, 1)


def planning_jobs() -> None:
    scale = r_numbers(R_YARDSTICK)[0] / REFERENCE_SECONDS["BayesFactor"]
    peers = {name: time * scale for name, time in REFERENCE_SECONDS.items()}
    t_test = eb.TTestModel(groups=2)

    def sample_size() -> object:
        return eb.Design(t_test, reject="bf10 > 10").sample_size(0.8, {"delta": 0.5})

    faster("Sample size of a t-test", seconds(sample_size), "bfpwr (scaled)", peers["bfpwr"], 20)

    arms = eb.Model("""
        a ~ Mixture([0.5, 0.3, 0.2], [Beta(11, 32), Beta(5, 12), Beta(1, 1)]);  x ~ Bernoulli(a)
        b ~ Beta(1, 1);  y ~ Bernoulli(b)
    """)
    rates = dict.fromkeys("ab", np.arange(1, 100) / 100)
    for peer, n in (("RBesT, small", {"x": 50, "y": 100}), ("RBesT, large", {"x": 1000, "y": 1000})):
        time = seconds(lambda n=n: eb.Design(arms, reject="P(b - a > 0) > 0.975").power(n, rates))
        faster(
            f"Binary arms of {n['y']} and {n['x']}, 99 true rates", time, "RBesT (scaled)", peers[peer], 20
        )

    def sequential() -> Power:
        design = eb.Design(t_test, reject="bf10 > 6", accept="bf01 > 6")
        return design.power(looks=range(20, 201, 10), at={"delta": 0.4})

    faster("Sequential t-test, 19 looks", seconds(sequential), "BFDA (scaled)", peers["BFDA"], 200)
    within("Its standard error, against up to 0.016 for BFDA", sequential().error, 0.001)


if __name__ == "__main__":
    power_curves()
    planning_jobs()
    finish()
