"""Meta-analysis, publication bias, a network and borrowing, beside bayesmeta, RoBMA and nutpie.

Times are processor seconds, warm. bayesmeta and RoBMA are not run: their times on a reference machine are scaled by
that of BayesFactor's t-test in R. nutpie runs this same file in the Python named by $PYMC_PYTHON, and takes 4 chains
of 1,000 draws on one core, with its model compiled. Set OMP_NUM_THREADS=1.
"""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path

import harness
import numpy as np
from applied import timed, warm
from scipy.special import expit

REFERENCE_SECONDS = {"bayesmeta": 4.9, "RoBMA": 60}
PAST = {"events": [14, 9, 31, 6, 20, 17, 11, 25], "trials": [60, 45, 110, 40, 70, 52, 66, 120]}
TRIAL = "c ~ Mixture([0.8, 0.2], [past, Beta(1, 1)]); b ~ Beta(1, 1); x ~ Bernoulli(c); y ~ Bernoulli(b)"


def estimates(count):
    rng = np.random.default_rng(0)
    se = rng.uniform(0.1, 0.5, count)
    return rng.normal(0.2, np.hypot(se, 0.15)), se


def two_arms(count):
    rng = np.random.default_rng(0)
    n, base = rng.integers(30, 400, count), rng.normal(-2, 0.7, count)
    events = rng.binomial(n, expit(base + rng.normal(-0.4, 0.3, count)))
    return {
        "events": events,
        "trials": n,
        "control_events": rng.binomial(n, expit(base)),
        "control_trials": n,
    }


def arms_of(file):
    table = np.genfromtxt(file, delimiter=",", names=True, dtype=None, encoding="utf-8")
    return dict(
        zip(
            ("study", "treatment", "events", "trials"), map(table.__getitem__, table.dtype.names), strict=True
        )
    )


def network(pm, file):
    arms = arms_of(file)
    _, first, study = np.unique(arms["study"], return_index=True, return_inverse=True)
    others = sorted(set(arms["treatment"]) - {arms["treatment"][0]})
    from_first = np.eye(len(study)) - np.eye(len(study))[first[study]]
    # Within a study the contrasts have correlation 1/2.
    later = from_first[from_first.any(axis=1)]
    loads = np.zeros((len(study), len(later)))
    loads[from_first.any(axis=1)] = np.linalg.cholesky(later @ later.T / 2)
    d, tau = pm.Normal("d", 0, 100, shape=len(others)), pm.Uniform("tau", 0, 5)
    odds = pm.Normal("base", 0, 10, shape=len(first))[study] + tau * (
        loads @ pm.Normal("u", shape=len(later))
    )
    odds += from_first @ (arms["treatment"][:, None] == others) @ d
    pm.Binomial("events", arms["trials"], logit_p=odds, observed=arms["events"])


def history(pm, _):
    d, tau = pm.Normal("d", 0, 2, shape=1), pm.HalfNormal("tau", 1)
    pm.Binomial("events", PAST["trials"], logit_p=d + tau * pm.Normal("u", shape=8), observed=PAST["events"])


def sampled(name, file):
    """nutpie's time, its means of d and tau under five seeds, and their means and sds in a far longer run."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        {"network": network, "history": history}[name](pm, file)
    sample = partial(nutpie.sample, nutpie.compile_pymc_model(model), cores=1, progress_bar=False)

    def summary(seed, draws=1000, **options):
        trace = sample(draws=draws, chains=4, seed=seed + 1, **options).posterior
        values = np.dstack([trace["d"].values, trace["tau"].values])
        return [values.mean(axis=(0, 1)).tolist(), values.std(axis=(0, 1)).tolist()]

    summary(0, 10, tune=10)
    seconds, runs = timed(summary, budget=10, most=5)
    long = summary(9, 50_000) if name == "network" else None
    return {"seconds": seconds, "means": [means for means, _ in runs], "long": long}


def peer_result(name, file):
    command = [
        os.environ.get("PYMC_PYTHON", sys.executable),
        __file__,
        "--as-peer",
        name,
        "--network",
        str(file),
    ]
    return json.loads(harness.run(command).splitlines()[-1])


def beside_published_times():
    import design

    import exactbayes as eb

    yardstick = design.R_YARDSTICK.replace("elapsed", "user.self")
    scale = harness.r_numbers(yardstick)[0] / design.REFERENCE_SECONDS["BayesFactor"]

    def random_effects(_):
        fit = eb.meta(*estimates(8), prior="N(0, 1)", heterogeneity="HalfNormal(sd=0.5)")
        laws = (fit["mu"], fit["tau"], fit.predict("theta"), *(fit[f"theta[{k + 1}]"] for k in range(8)))
        return [(law.mean(), law.std(), law.ppf([0.025, 0.5, 0.975])) for law in laws]

    def bias(_):
        priors = {"prior": "N(0, 1)", "heterogeneity": "InverseGamma(1, scale=0.15)"}
        return eb.meta(*estimates(12), average=True, bias=True, **priors).inclusion().bf

    for job, call, peer in (
        ("Eight studies, with every summary", random_effects, "bayesmeta"),
        ("36 models of twelve studies, to the inclusion Bayes factors", bias, "RoBMA"),
    ):
        call(None)
        harness.faster(job, warm(call)[0], f"{peer} (scaled)", scale * REFERENCE_SECONDS[peer], 100)


def growth():
    import exactbayes as eb

    for name, fit in {
        "estimates": lambda count: eb.meta(*estimates(count)),
        "counts in two arms": lambda count: eb.meta(**two_arms(count)),
    }.items():
        small, large = (warm(lambda _, fit=fit, k=k: fit(k).summary())[0] for k in (100, 1000))
        harness.within(
            f"100 to 1,000 studies of {name}: time, to {harness.duration(large)}", large / small, 12, "x"
        )


def beside_nutpie(file):
    import exactbayes as eb

    def borrowing(_):
        past = eb.meta(**PAST, prior="N(0, 4)", heterogeneity="HalfNormal(sd=1)").predict("logistic(theta)")
        rates = np.linspace(0.1, 0.6, 11)
        at = {"c": np.tile(rates, 2), "b": np.append(rates, rates + 0.3)}
        return eb.Design(eb.Model(TRIAL, past=past), reject="P(b > c) > 0.95").power(
            n={"x": 6, "y": 24}, at=at
        )

    job = "Eight past studies to a design's error and power at 11 rates"
    harness.faster(job, warm(borrowing)[0], "nutpie, one fit", peer_result("history", file)["seconds"], 0.5)
    if file:
        arms, peer = arms_of(file), peer_result("network", file)
        seconds, table = warm(
            lambda _: eb.meta(**arms, prior="N(0, 10000)", heterogeneity="Unif(0, 5)").summary()
        )
        harness.faster(
            f"A network of {len(set(arms['study']))} studies", seconds, "nutpie", peer["seconds"], 5
        )
        means, sds = np.array(peer["long"])
        ours = np.max(abs([row["mean"] for row in table.rows.values()] - means) / sds)
        theirs = np.max(abs(peer["means"] - means) / sds, axis=1).mean()
        harness.within(
            "Its worst mean against 200,000 draws; the limit is nutpie's", ours, round(theirs, 3), "sd"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--network", type=Path, help="CSV of study, treatment, events and trials; the reference first"
    )
    parser.add_argument("--as-peer", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        print(json.dumps(sampled(options.as_peer, options.network)))
        return
    beside_published_times()
    growth()
    beside_nutpie(options.network)
    harness.finish()


if __name__ == "__main__":
    main()
