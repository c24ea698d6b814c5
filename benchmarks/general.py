"""Posterior means beside PyMC's sampler, and how time and memory grow with rows and groups.

PyMC runs in the Python named by $PYMC_PYTHON, with its default 4 chains of 1,000 draws after 1,000 of tuning.
Neither side's time includes compiling the model.
"""

import json
import os
import sys

import harness
import numpy as np
from scipy import special, stats

import exactbayes as eb

SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}
BIOASSAY = {"deaths": [0, 1, 3, 5], "animals": [5, 5, 5, 5], "dose": [-0.86, -0.3, -0.05, 0.73]}
TIMES = np.array([5.1, 8.3, 12.0, 2.7, 12.0, 7.4, 10.9, 12.0, 4.6, 9.8])
RUNNING = TIMES == 12

HIERARCHY = "mu ~ N(0, 25); tau ~ |Cauchy(0, 5)|; theta[i] ~ N(mu, tau^2); y[i] ~ N(theta[i], se[i]^2)"
LOGISTIC = "a ~ flat; b ~ flat; deaths ~ Binomial(animals, logistic(a + b*dose))"
WEIBULL = "k ~ Ga(2); s ~ exp(N(2, 1)); x ~ s*Exp(1)^(1/k)"

PYMC = f"""
import json, logging, time
import numpy as np, pymc as pm
logging.getLogger("pymc").setLevel(logging.ERROR)

def schools(y, se):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    pm.Normal("y", mu + tau * pm.Normal("z", shape=8), np.array(se), observed=y)

def bioassay(deaths, animals, dose):
    pm.Binomial("deaths", animals, logit_p=pm.Flat("a") + pm.Flat("b") * np.array(dose), observed=deaths)

def weibull(x):
    life = pm.Weibull.dist(pm.Gamma("k", 2, 1), pm.LogNormal("s", 2, 1))
    pm.Censored("x", life, lower=None, upper=12, observed=x)

found = []
for build, data in (schools, {SCHOOLS}), (bioassay, {BIOASSAY}), (weibull, dict(x={TIMES.tolist()})):
    with pm.Model():
        build(**data)
        options = dict(step=pm.NUTS(), cores=1, progressbar=False, compute_convergence_checks=False)
        pm.sample(20, tune=20, chains=1, random_seed=0, **options)
        start = time.perf_counter()
        draws = pm.sample(chains=4, random_seed=1, **options).posterior
        means = dict((name, float(draws[name].mean())) for name in draws)
        found.append((time.perf_counter() - start, means))
print(json.dumps(found))
"""


@np.errstate(over="ignore")
def grid_means(log_density, first, second):
    """The two means by the trapezoid rule on a fine grid, which owes nothing to the library."""
    weights = special.softmax(log_density(first[:, None, None], second[None, :, None]).sum(axis=-1))
    return np.array([weights.sum(axis=1) @ first, weights.sum(axis=0) @ second])


def schools_density(mu, tau):
    prior = stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5) + np.log(tau)
    return stats.norm.logpdf(SCHOOLS["y"], mu, np.hypot(tau, SCHOOLS["se"])) + prior / 8


def bioassay_density(a, b):
    odds, deaths = a + b * np.array(BIOASSAY["dose"]), np.array(BIOASSAY["deaths"])
    return deaths * special.log_expit(odds) + (5 - deaths) * special.log_expit(-odds)


def weibull_density(k, s):
    prior = stats.gamma.logpdf(k, 2) + stats.lognorm.logpdf(s, 1, scale=np.exp(2)) + np.log(k * s)
    return ~RUNNING * (np.log(k / s) + (k - 1) * np.log(TIMES / s)) - (TIMES / s) ** k + prior / len(TIMES)


def beside_pymc():
    even, logarithmic = np.linspace(-1, 1, 601), np.exp(np.linspace(-28, 12, 1401))
    jobs = [
        ("Eight schools", HIERARCHY, SCHOOLS, schools_density, (50 * even, logarithmic)),
        ("Bioassay", LOGISTIC, BIOASSAY, bioassay_density, (30 + 50 * even, 90 + 110 * even)),
        (
            "Censored Weibull",
            WEIBULL,
            {"x": eb.censored(TIMES, right=RUNNING)},
            weibull_density,
            (np.exp(5 * even - 1), logarithmic),
        ),
    ]
    peer = json.loads(
        harness.run([os.environ.get("PYMC_PYTHON", sys.executable), "-c", PYMC]).splitlines()[-1]
    )
    for (job, text, data, density, grid), (their_time, theirs) in zip(jobs, peer, strict=True):
        model = eb.Model(text)
        names, truth = model.parameters[:2], grid_means(density, *grid)

        def means(model=model, data=data, names=names):
            posterior = model.fit(**data)
            return [posterior[name].mean() for name in names]

        harness.faster(f"{job}: posterior means", harness.seconds(means), "PyMC", their_time, 20)
        errors = (np.abs(np.array(each) / truth - 1).max() for each in (means(), [theirs[n] for n in names]))
        harness.within(f"{job}: relative error, against PyMC's", *errors)


def beside_bayesfactor():
    (call,) = harness.r_numbers(
        "suppressMessages(library(BayesFactor)); "
        "once <- function() system.time(for (i in 1:100) ttest.tstat(2.5, 30))\n"
        "cat(min(replicate(5, once()[['elapsed']]))/100)"
    )
    model = eb.Model(HIERARCHY)
    ours = harness.seconds(lambda: model.fit(**SCHOOLS).summary())
    harness.faster("Eight schools, all ten parameters summarised", ours, "BayesFactor, one t", call, 1 / 30)


def groups(count):
    rng = np.random.default_rng(0)
    se = rng.uniform(1, 3, count)
    return eb.Model(HIERARCHY).fit(y=rng.normal(1, np.hypot(2, se)), se=se).summary("mu", "tau", "theta[0]")


def rows(count):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=count)
    return (
        eb.Model(LOGISTIC).fit(deaths=rng.binomial(5, special.expit(dose)), animals=5, dose=dose)["b"].mean()
    )


def growth():
    for name, job, size in (("groups", groups, 10_000), ("rows", rows, 5_000)):
        small, large = (harness.seconds(lambda n=n, job=job: job(n), at_least=1) for n in (size // 10, size))
        print(f"| {size:,} {name} | {harness.duration(large)} | | | |")
        harness.within(f"Time for ten times the {name}", large / small, 13, "x")
    harness.within(
        "Memory for 10,000 groups", harness.peak_megabytes([sys.executable, __file__, "groups"]), 1024, "MB"
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["groups"]:
        groups(10_000)
    else:
        beside_pymc()
        beside_bayesfactor()
        growth()
        harness.finish()
