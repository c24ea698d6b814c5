"""The models of an applied textbook beside nutpie; a batch of fits; and growth with rows and groups.

Each side gives the mean, sd and 95% interval of a few quantities. It is timed in processor seconds, warm, with its
model compiled and its data in memory. nutpie takes 4 chains of 1,000 draws on one core, and otherwise its defaults.
It runs this same file in the Python named by $PYMC_PYTHON, which is why neither library is imported at the top.
Set OMP_NUM_THREADS=1, or the waiting of NumPy's idle threads is counted too.
"""

import argparse
import json
import os
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from scipy.special import expit


class Case(NamedTuple):
    """`peer` writes the model for PyMC. Its effects are non-centred, unless each group has data enough."""

    file: str | None
    text: str
    asked: list[str]
    peer: Callable


CASES: dict[str, Case] = {}


def case(file, text, asked):
    def add(peer):
        CASES[peer.__name__.replace("_", "-")] = Case(file, text, asked.split("; "), peer)
        return peer

    return add


def each(names, law):
    return "".join(f"{name} ~ {law}; " for name in names.split())


def effects(pm, name, labels, mean, sd, centred=False):
    """Each row's effect."""
    levels, index = np.unique(labels, return_inverse=True)
    pm.modelcontext(None).add_coord(dims := f"{name}_level", levels)
    if centred:
        return pm.Normal(name, mean, sd, dims=dims)[index]
    return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_raw", dims=dims), dims=dims)[index]


@case(
    "surgical",
    "m ~ N(0, 1e6); v ~ InverseGamma(0.001, scale=0.001); b[i] ~ N(m, v); r[i] ~ Binomial(n[i], logistic(b[i]))",
    "m; sqrt(v); logistic(b[0]); b[7] - b[3]",
)
def surgical(pm, r, n):
    m, v = pm.Normal("m", 0, 1000), pm.InverseGamma("v", 0.001, 0.001, initval=1)
    pm.Binomial("r", n, logit_p=effects(pm, "b", range(len(r)), m, v**0.5), observed=r)


@case(
    "seeds",
    each("a b1 b2 b12", "N(0, 1e6)") + "t ~ Gamma(0.001, rate=0.001); e[i] ~ N(0, 1/t); "
    "r[i] ~ Binomial(n[i], logistic(a + b1*x1[i] + b2*x2[i] + b12*x1[i]*x2[i] + e[i]))",
    "a; b2; b12; 1/sqrt(t)",
)
def seeds(pm, r, n, x1, x2):
    a, b1, b2, b12 = (pm.Normal(name, 0, 1000) for name in ("a", "b1", "b2", "b12"))
    e = effects(pm, "e", range(len(r)), 0, pm.Gamma("t", 0.001, 0.001) ** -0.5)
    pm.Binomial("r", n, logit_p=a + b1 * x1 + b2 * x2 + b12 * (x1 * x2) + e, observed=r)


@case(
    "cbpp",
    "a[period] ~ N(0, 25); s ~ HalfNormal(sd=1); u[herd] ~ N(0, s^2); "
    "incidence ~ Binomial(size, logistic(a[period] + u[herd]))",
    "a[1]; a[4] - a[1]; s",
)
def cattle(pm, herd, incidence, size, period):
    odds = effects(pm, "a", period, 0, 5, centred=True) + effects(pm, "u", herd, 0, pm.HalfNormal("s"))
    pm.Binomial("incidence", size, logit_p=odds, observed=incidence)


@case(
    "pilots",
    each("s sa sb", "HalfNormal(sd=1)") + "m ~ N(0, 100); a[group] ~ N(0, sa^2); b[scenario] ~ N(0, sb^2); "
    "y ~ N(m + a[group] + b[scenario], s^2)",
    "m; m + b[1]; sa; sb",
)
def pilots(pm, y, group, scenario):
    s, sa, sb = map(pm.HalfNormal, ("s", "sa", "sb"))
    mean = pm.Normal("m", 0, 10) + effects(pm, "a", group, 0, sa) + effects(pm, "b", scenario, 0, sb)
    pm.Normal("y", mean, s, observed=y)


@case(
    "rats",
    each("ma mb", "N(0, 1e4)") + each("s sa sb", "truncate(flat, 0, inf)") + "a[rat] ~ N(ma, sa^2); "
    "b[rat] ~ N(mb, sb^2); y ~ N(a[rat] + b[rat]*(day - 22), s^2)",
    "ma - 22*mb; mb; sb",
)
def rats(pm, y, rat, day):
    a, b = (
        effects(pm, name, rat, pm.Normal(f"m{name}", 0, 100), pm.HalfFlat(f"s{name}"), centred=True)
        for name in "ab"
    )
    pm.Normal("y", a + b * (day - 22), pm.HalfFlat("s"), observed=y)


@case(
    "kidiq",
    each("b1 b2 b3 b4", "flat") + "s ~ |Cauchy(0, 2.5)|; score ~ N(b1 + b2*hs + b3*iq + b4*hs*iq, s^2)",
    "b1; b2; b4; s",
)
def kidiq(pm, score, hs, iq):
    b1, b2, b3, b4 = map(pm.Flat, ("b1", "b2", "b3", "b4"))
    pm.Normal("score", b1 + b2 * hs + b3 * iq + b4 * (hs * iq), pm.HalfCauchy("s", 2.5), observed=score)


@case(
    "two_normals",
    each("m1 m2", "N(0, 4)") + each("s1 s2", "HalfNormal(sd=2)") + "w ~ Beta(5, 5); "
    "y ~ Mixture([w, 1 - w], [N(m1, s1^2), N(m2, s2^2)])",
    "min(m1, m2); max(m1, m2); s1 + s2",
)
def two_normals(pm, y):
    m = pm.Normal("m", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    s, w = pm.HalfNormal("s", 2, shape=2), pm.Beta("w", 5, 5)
    for name, value in {"m1": m[0], "m2": m[1], "s1": s[0], "s2": s[1]}.items():
        pm.Deterministic(name, value)
    pm.NormalMixture("y", pm.math.stack([w, 1 - w]), m, s, observed=y)


@case(
    "radon",
    each("s sa sb", "HalfNormal(sd=1)") + each("ma mb", "N(0, 100)") + "a[county] ~ N(ma, sa^2); "
    "b[county] ~ N(mb, sb^2); y ~ N(a[county] + b[county]*floor, s^2)",
    "ma; mb; a[1]; sb",
)
def radon(pm, y, floor, county, **_):
    a, b = (effects(pm, x, county, pm.Normal(f"m{x}", 0, 10), pm.HalfNormal(f"s{x}")) for x in "ab")
    pm.Normal("y", a + b * floor, pm.HalfNormal("s"), observed=y)


@case(
    "tits", "m ~ N(0, 100); s ~ Unif(0, 5); a[site] ~ N(m, s^2); count ~ Poisson(exp(a[site]))", "m; s; a[1]"
)
def tits(pm, count, site, **_):
    a = effects(pm, "a", site, pm.Normal("m", 0, 10), pm.Uniform("s", 0, 5), centred=True)
    pm.Poisson("count", pm.math.exp(a), observed=count)


@case(
    "wells",
    each("b0 b1 b2 b3 b4 b5", "flat") + "switched ~ Bernoulli(logistic("
    "b0 + b1*dist/100 + b2*arsenic + b3*dist*arsenic/100 + b4*assoc + b5*educ/4))",
    "b0; b1; b3; b5",
)
def wells(pm, educ, assoc, dist, switched, arsenic):
    columns = [1, dist / 100, arsenic, dist * arsenic / 100, assoc, educ / 4]
    odds = sum(pm.Flat(f"b{k}") * column for k, column in enumerate(columns))
    pm.Bernoulli("switched", logit_p=odds, observed=switched)


@case(
    "lsat",
    "a[item] ~ N(0, 1e4); b ~ HalfNormal(sd=100); t[student] ~ N(0, 1); "
    "y ~ Bernoulli(logistic(b*t[student] - a[item]))",
    "a[1]; a[3]; b",
)
def lsat(pm, y, student, item):
    t, a = effects(pm, "t", student, 0, 1, centred=True), effects(pm, "a", item, 0, 100, centred=True)
    pm.Bernoulli("y", logit_p=pm.HalfNormal("b", 100, initval=1) * t - a, observed=y)


@case(
    "verbal",
    each("a b c", "N(0, 25)") + each("sp si", "HalfNormal(sd=2)") + "u[person] ~ N(0, sp^2); "
    "v[item] ~ N(0, si^2); y ~ Bernoulli(logistic(a + b*(anger - 20) + c*male + u[person] + v[item]))",
    "b; c; si; sp",
)
def crossed_logistic(pm, y, anger, male, person, item):
    a, b, c = (pm.Normal(name, 0, 5) for name in "abc")
    u = effects(pm, "u", person, 0, pm.HalfNormal("sp", 2))
    v = effects(pm, "v", item, 0, pm.HalfNormal("si", 2))
    pm.Bernoulli("y", logit_p=a + b * (anger - 20) + c * male + u + v, observed=y)


POLL = {"age": "sa", "edu": "sb", "age_edu": "sc", "state": "sst", "region": "se"}


@case(
    "election88",
    each("b1 b2 b3 b4 b5", "N(0, 1e4)")
    + "".join(f"{sd} ~ HalfNormal(sd=1); u{sd}[{by}] ~ N(0, {sd}^2); " for by, sd in POLL.items())
    + "y ~ Bernoulli(logistic(b1 + b2*black + b3*female + b4*prev + b5*female*black + "
    + " + ".join(f"u{sd}[{by}]" for by, sd in POLL.items())
    + "))",
    "b2; b4; sst; se",
)
def election88(pm, y, black, female, prev, **labels):
    columns = [1, black, female, prev, female * black]
    odds = sum(pm.Normal(f"b{k}", 0, 100) * column for k, column in enumerate(columns, 1))
    odds += sum(effects(pm, f"u{sd}", labels[by], 0, pm.HalfNormal(sd)) for by, sd in POLL.items())
    pm.Bernoulli("y", logit_p=odds, observed=y)


@case(None, each("a b c", "N(0, 9)") + "y ~ Bernoulli(logistic(a + b*arm + c*x))", "b")
def by(pm, y, arm, x):
    a, b, c = (pm.Normal(name, 0, 3) for name in "abc")
    pm.Bernoulli("y", logit_p=a + b * arm + c * x, observed=y)


def trial_rows(count):
    rng = np.random.default_rng(0)
    arm, x = np.arange(count) % 2, rng.normal(size=count)
    return {"y": rng.binomial(1, expit(0.6 * arm + 0.8 * x - 0.4)), "arm": arm, "x": x}


def normal_groups(count):
    rng = np.random.default_rng(0)
    return {"y": rng.normal(1, 3, count), "se": rng.uniform(1, 2, count)}


def count_groups(count):
    rng, site = np.random.default_rng(0), np.arange(3 * count) // 3
    hours = rng.uniform(1, 3, len(site))
    return {"y": rng.poisson(hours * rng.lognormal(1, 0.7, count)[site]), "site": site, "hours": hours}


SPREAD = "m ~ N(0, 25); s ~ |Cauchy(0, 5)|; "
GROWING = {
    "normal groups": (
        SPREAD + "a[i] ~ N(m, s^2); y[i] ~ N(a[i], se[i]^2)",
        ["m", "s", "a[0]"],
        normal_groups,
    ),
    "Poisson groups": (
        SPREAD + "a[site] ~ N(m, s^2); y ~ Poisson(hours*exp(a[site]))",
        ["m", "s", "a[0]"],
        count_groups,
    ),
    "logistic rows": (CASES["by"].text, ["b"], trial_rows),
}
TRIAL_ROWS = 100


def data_of(name, folder):
    if not (file := CASES[name].file):
        return trial_rows(TRIAL_ROWS)
    table = np.genfromtxt(folder / f"{file}.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    return {column: table[column].copy() for column in table.dtype.names}


def timed(job, budget, most):
    """The least processor time, and every result, of as many calls as fit in the budget."""
    times, results = [], []
    while sum(times) < budget and len(times) < most:
        times.append(harness.cpu_seconds(lambda: results.append(job(len(results)))))
    return min(times), results


def sampled(name, data):
    """nutpie's time, and its summaries under each of up to five seeds."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        CASES[name].peer(pm, **data)
    sample = partial(nutpie.sample, nutpie.compile_pymc_model(model), cores=1, progress_bar=False)
    sample(draws=10, tune=10, chains=1, seed=0)

    def summaries(seed):
        trace = sample(draws=1000, chains=4, seed=seed + 1).posterior
        scope = {"logistic": expit, "sqrt": np.sqrt, "min": np.minimum, "max": np.maximum}
        for variable, draws in trace.items():
            labels = draws[draws.dims[-1]].values.tolist()
            by_label = zip(labels, draws.values.T, strict=True)
            scope[variable] = dict(by_label) if draws.ndim == 3 else draws.values.T
        values = (eval(text, scope) for text in CASES[name].asked)
        return [[x.mean(), x.std(), *np.quantile(x, [0.025, 0.975])] for x in values]

    seconds, runs = timed(summaries, budget=10, most=5)
    return {"seconds": seconds, "runs": runs}


def peer_result(name, options):
    cache = options.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if name not in known:
        command = [os.environ.get("PYMC_PYTHON", sys.executable), __file__, str(options.folder), "--as-peer"]
        known[name] = json.loads(harness.run([*command, "--only", name]).splitlines()[-1])
        if cache:
            cache.write_text(json.dumps(known))
    return known[name]


def fitting(text, asked, data, **how):
    """A job that fits afresh, and summarises."""
    import exactbayes as eb

    model = eb.Model(text)

    def job(_=None):
        posterior = model.fit(data=data, **how)
        return [[law.mean(), law.std(), *law.interval(0.95)] for law in (posterior[x] for x in asked)]

    return job


def warm(job):
    """The least time of a job, and its result. A job of some seconds runs once: being cold adds little to it."""
    seconds, results = timed(job, budget=3, most=20)
    return seconds, results[-1]


def worst_error(summaries, asked, reference):
    means, sds = np.array([reference[text] for text in asked]).T
    return np.max(np.abs(np.array(summaries)[:, 0] - means) / sds)


def beside_nutpie(names, options):
    import exactbayes as eb

    reference = json.loads(options.reference.read_text()) if options.reference else {}
    ratios = []
    for name in names:
        (_, text, asked, _), peer = CASES[name], peer_result(name, options)
        try:
            seconds, found = warm(fitting(text, asked, data_of(name, options.folder)))
        except eb.Error as refusal:
            print(f"{name}: {refusal}", file=sys.stderr)
            seconds, found = np.inf, None
        harness.faster(name, seconds, "nutpie", peer["seconds"], 3)
        ratios.append((seconds, peer["seconds"]))
        if found and name in reference:
            theirs = np.mean([worst_error(run, asked, reference[name]) for run in peer["runs"]])
            ours = worst_error(found, asked, reference[name])
            harness.within(f"{name}: worst mean, nutpie's {theirs:.2g}", ours, round(theirs / 3, 4), "sd")
    ours, theirs = np.exp(np.log(ratios).mean(axis=0))
    harness.faster(f"Geometric mean of {len(names)}", ours, "nutpie", theirs, 20)


def batch(options):
    (_, text, asked, _), rows = CASES["by"], options.trials * TRIAL_ROWS
    data = trial_rows(rows) | {"trial": np.arange(rows) // TRIAL_ROWS}
    seconds = warm(fitting(text, asked, data, by="trial"))[0] / options.trials
    job = f"`by=`: each of {options.trials:,} logistic fits"
    harness.faster(job, seconds, "nutpie", peer_result("by", options)["seconds"], 30)


def peak_bytes(job):
    """What the job itself allocates: a whole process's peak would hide the growth behind its imports."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def growth(largest):
    for name, (text, asked, make) in GROWING.items():
        sizes = [largest // 100, largest // 10, largest]
        jobs = (fitting(text, asked, make(size)) for size in sizes)
        costs = np.array([(warm(job)[0], peak_bytes(job)) for job in jobs])
        for size, cost, ratio in zip(sizes[1:], costs[1:], costs[1:] / costs[:-1], strict=True):
            step = f"{size // 10:,} to {size:,} {name}"
            harness.within(f"{step}: time, to {harness.duration(cost[0])}", ratio[0], 12, "x")
            harness.within(f"{step}: memory, to {cost[1] / 2**20:.3g} MB", ratio[1], 12, "x")


def main():
    jobs = [*CASES, "growth"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the data are")
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs, metavar="JOB", help=", ".join(jobs))
    parser.add_argument("--reference", type=Path, help="JSON of {model: {quantity: [mean, sd]}}")
    parser.add_argument("--cache", type=Path, help="JSON that keeps nutpie's results between runs")
    parser.add_argument("--trials", type=int, default=10_000, help="how many fits in the batch")
    parser.add_argument("--largest", type=int, default=100_000, help="the most rows or groups")
    parser.add_argument("--peer-only", action="store_true", help="just fill the cache")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = [name for name in options.only if name in CASES]
    if options.as_peer:
        print(json.dumps(sampled(chosen[0], data_of(chosen[0], options.folder))))
    elif options.peer_only:
        for name in chosen:
            print(name, harness.duration(peer_result(name, options)["seconds"]), flush=True)
    else:
        if models := [name for name in chosen if CASES[name].file]:
            beside_nutpie(models, options)
        if "by" in chosen:
            batch(options)
        if "growth" in options.only:
            growth(options.largest)
        harness.finish()


if __name__ == "__main__":
    main()
