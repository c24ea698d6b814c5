"""Simulated trials beside nutpie, which refits one compiled model at each look; and growth with their size.

Both are timed in processor seconds, warm. nutpie runs as in applied.py, on one trial's data at its last look.
"""

import json
import os
import sys
from functools import partial

import harness
import numpy as np
from applied import CASES, case, each, effects, peak_bytes, sampled, timed, trial_rows


@case(None, each("a b c", "N(0, 6.25)") + "y ~ Bernoulli(logistic(a + b*arm + c*x))", "b")
def adjusted_logistic(pm, y, arm, x):
    a, b, c = (pm.Normal(name, 0, 2.5) for name in "abc")
    pm.Bernoulli("y", logit_p=a + b * arm + c * x, observed=y)


@case(None, "l ~ Gamma(1, rate=10); k ~ Ga(2)/2; b ~ N(0, 1); t ~ (Exp(1)/(l*exp(b*arm)))^(1/k)", "b")
def weibull_survival(pm, t, seen, arm):
    level, k, b = pm.Gamma("l", 1, 10), pm.Gamma("k", 2, 2), pm.Normal("b")
    log_hazard = pm.math.log(level) + b * arm + k * np.log(t)
    pm.Potential("t", (seen * (log_hazard + pm.math.log(k)) - pm.math.exp(log_hazard)).sum())


@case(
    None,
    "mu ~ Normal(-1.7, sd=2.5); tau ~ HalfNormal(sd=1); t[basket] ~ N(mu, tau^2); y ~ Bernoulli(logistic(t[basket]))",
    "t[0]",
)
def baskets(pm, y, n):
    odds = effects(pm, "t", range(len(y)), pm.Normal("mu", -1.7, 2.5), pm.HalfNormal("tau"))
    pm.Binomial("y", n, logit_p=odds, observed=y)


@case(None, "p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])", "p[0]")
def adaptive_allocation(pm, y, n):
    pm.modelcontext(None).add_coord("arm", range(len(y)))
    pm.Binomial("y", n, pm.Beta("p", 1, 1, dims="arm"), observed=y)


def one_trial(name):
    rng, arm = np.random.default_rng(0), np.arange(200) % 2
    times, followed = (
        (rng.exponential(size=200) / 0.02 / np.exp(-0.45 * arm)) ** (1 / 1.4),
        rng.uniform(10, 30, 200),
    )
    return {
        "adjusted-logistic": trial_rows(120),
        "weibull-survival": {"t": np.minimum(times, followed), "seen": 1.0 * (times < followed), "arm": arm},
        "baskets": {"y": np.array([2, 3, 2, 6, 7, 5]), "n": np.full(6, 20)},
        "adaptive-allocation": {"y": np.array([8, 7, 37]), "n": np.array([26, 26, 68])},
    }[name]


def power_of(name, scale=1, **how):
    """With `scale` times the usual participants."""
    import exactbayes as eb

    text = CASES[name].text
    if name == "adjusted-logistic":
        design = eb.Design(eb.Model(text, arm=[0, 1]), reject="P(b > 0) > 0.975", population="x ~ N(0, 1)")
        return design.power(n=120 * scale, at={"a": -0.5, "b": 0.9 / scale**0.5, "c": 0.8}, **how)
    if name == "weibull-survival":
        design = eb.Design(
            eb.Model(text, arm=[0, 1]),
            reject="P(b < 0) > 0.975",
            accrual=10 * scale,
            dropout="Exp(rate=0.01)",
        )
        return design.power(
            n=200 * scale, times=[30], at={"l": 0.02, "k": 1.4, "b": -0.45 / scale**0.5}, **how
        )
    if name == "baskets":
        design = eb.Design(eb.Model(text), reject="P(t[basket] > logit(0.1)) > 0.9", levels=list("abcdef"))
        return design.power(n=20 * scale, at={"t": -2.2, "t[d]": -0.85, "t[e]": -0.85, "t[f]": -0.85}, **how)
    rules = {"allocate": "P(p[arm] = max(p))^0.5", "reject": [None, None, None, "P(p[arm] = max(p)) > 0.95"]}
    design = eb.Design(eb.Model(text), levels=list("abc"), **rules)
    return design.power(looks=scale * np.array([30, 60, 90, 120]), at={"p": 0.3, "p[c]": 0.55}, **how)


def seconds_a_trial(name, scale=1, replicates=10_000):
    """Each run has a seed of its own."""
    seconds, found = timed(
        lambda seed: power_of(name, scale, seed=seed, replicates=replicates), budget=3, most=3
    )
    return seconds / replicates, len(found[0].schedule)


def main():
    names = ["adjusted-logistic", "weibull-survival", "baskets", "adaptive-allocation"]
    if sys.argv[1:] == ["--as-peer"]:
        print(json.dumps({name: sampled(name, one_trial(name))["seconds"] for name in names}))
        return
    peer = json.loads(
        harness.run([os.environ.get("PYMC_PYTHON", sys.executable), __file__, "--as-peer"]).splitlines()[-1]
    )
    for name in names:
        power_of(name, replicates=100)
        seconds, looks = seconds_a_trial(name)
        harness.faster(
            f"{name}, a trial", seconds, f"nutpie, {looks} fit{'s' * (looks > 1)}", looks * peer[name], 1000
        )
        harness.within(
            f"{name}: time for 8 times the participants", seconds_a_trial(name, 8, 4000)[0] / seconds, 8, "x"
        )
    few, many = (peak_bytes(partial(power_of, names[0], replicates=count)) for count in (4000, 40_000))
    harness.within("Memory for 10 times the trials", many / few, 1.2, "x")
    harness.finish()


if __name__ == "__main__":
    main()
