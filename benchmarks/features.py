"""The processor time of each feature, through Python and as a whole command, on a small and a large input.

Each figure is the median over three inputs of that size, each used once, after a call on yet another has loaded the
modules: so no cache holds the answer. Python's time includes reading the file; a command's also includes
starting up and printing.
Set OMP_NUM_THREADS=1, or the waiting of NumPy's idle threads is counted too.
Words on the command line choose rows, as in `python benchmarks/features.py t-test report`.
"""

import contextlib
import io
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from harness import EXACTBAYES, cpu_seconds, duration, run

import exactbayes as eb
from exactbayes.data import write_table

WAITS = "mean_wait ~ 30/Ga(3); wait ~ mean_wait*Exp(1)"
GAMMA_WAITS = "b ~ 15/Ga(3); wait ~ b*Ga(2)"
WEIBULL = "k ~ Ga(2); s ~ 6*Ga(2); wait ~ Weibull(shape=k, scale=s)"
RATES = "a ~ Beta(2, 5); b ~ Beta(2, 5); x ~ Bernoulli(a); y ~ Bernoulli(b)"
ADJUSTED = "a ~ N(0, 4); b ~ N(0, 4); c ~ N(0, 4); y ~ Bernoulli(logistic(a + b*arm + c*age))"
ARMS = "p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])"
RULES = {"reject": "bf10 > 8", "accept": "bf01 > 4"}


@dataclass(frozen=True)
class Input:
    rows: int
    points: int
    predictors: int
    factors: str
    law: str
    effect: float
    looks: int
    seed: int = 0

    def again(self, seed: int) -> "Input":
        """Of the same size, with other numbers."""
        effect = round(self.effect * (1 + seed / 50), 4)
        return replace(self, seed=seed, effect=effect, law=self.law.replace("Ga(", f"Ga({seed / 10} + "))

    @property
    def file(self) -> str:
        return f"visits-{self.rows}-{self.seed}.csv"

    @property
    def studies(self) -> str:
        return f"studies-{self.points}-{self.seed}.csv"

    @property
    def new_rows(self) -> str:
        return f"new-{self.points}-{self.seed}.csv"

    def write(self) -> None:
        rng = np.random.default_rng([self.rows, self.seed])
        predictors = rng.normal(size=(self.predictors, self.rows))
        visits = {
            "arm": rng.choice(["old", "new"], self.rows),
            "site": rng.choice(["north", "east", "west"], self.rows),
            "shift": rng.choice(["day", "night"], self.rows),
            "wait": (0.01 + 12 * rng.weibull(1.3, self.rows)).round(2),
            "clinic": rng.integers(0, 2 + self.points, self.rows),
            "stars": rng.integers(1, 6, self.rows),
            "bought": rng.binomial(1, 0.35, self.rows),
            "score": (50 + 3 * predictors[0] + predictors[1] + rng.normal(0, 9, self.rows)).round(1),
        }
        write_table(visits | {f"x{k}": x.round(3) for k, x in enumerate(predictors)}, self.file)
        write_table({name: rng.normal(size=10 * self.points) for name in ("x0", "x1")}, self.new_rows)
        n = rng.integers(20, 150, self.points)
        t = rng.normal(0.2 * np.sqrt(n))
        counts = {"events": rng.binomial(n, 0.2), "control_events": rng.binomial(n, 0.3)}
        estimates = {"t": t, "se": n**-0.5, "d": t / n**0.5, "r2": t**2 / (t**2 + n)}
        write_table({"n": n, **estimates, **counts}, self.studies)


WARM_UP = Input(45, 4, 2, "arm+site", "Ga(2) + Logistic(0, 1)", 0.8, 2)
SMALL = Input(60, 5, 3, "arm*site", "3*Ga(4)/Ga(7)", 0.55, 3)
LARGE = Input(
    100_000, 200, 12, "arm*site*shift", "LogNormal(meanlog=1, sdlog=0.4)*Beta(3, 8) + Ga(5)", 0.12, 20
)

REPEATS = 3

Row = tuple[str, str, Callable[[], object], str]
"""A feature, the size of its input, its call and its command."""


def laws(given: Input) -> Iterator[Row]:
    law, draws = given.law, 20 * given.rows
    kind = "a ratio" if given.rows == SMALL.rows else "three laws"
    yield "Law and a quantile", kind, lambda: eb.law(law).ppf(0.9), f"law '{law}' --ppf 0.9"
    yield (
        "Simulate",
        f"{draws:,} draws",
        lambda: eb.simulate(law, draws, 1),
        f"simulate '{law}' --size {draws}",
    )


def models(given: Input) -> Iterator[Row]:
    file, rows, null = given.file, f"{given.rows:,} rows", "mean_wait < 11"
    command = f"fit '{WAITS}' --data {file}"
    scales = np.arange(1, given.points + 1)

    def fit(text=WAITS):
        return eb.Model(text).fit(data=file)

    yield "Fit, closed form", rows, lambda: fit()["mean_wait"].interval(0.95), command
    yield "Fit, quadrature", rows, lambda: fit(WEIBULL)["k"].interval(0.95), f"fit '{WEIBULL}' --data {file}"
    yield "Predict", rows, lambda: fit().predict("wait").interval(0.95), f"{command} --predict wait"
    yield "Test", rows, lambda: fit().test(null).bf10, f"{command} --null '{null}'"
    yield (
        "Sensitivity",
        f"{rows}, {given.points} priors",
        lambda: fit().test(null).sensitivity(mean_wait_scale=scales).bf10,
        f"{command} --null '{null}' --vary mean_wait_scale=1:{given.points}",
    )
    yield (
        "Compare",
        rows,
        lambda: eb.compare({"one": WAITS, "two": GAMMA_WAITS}, data=file).best,
        f"compare '{WAITS}' '{GAMMA_WAITS}' --data {file}",
    )


def standard_tests(given: Input) -> Iterator[Row]:
    visits, studies = (given.file, f"{given.rows:,} rows"), (given.studies, f"{given.points} studies")
    for title, name, (file, size), columns in [
        ("t-test", "ttest", visits, {"x": "score", "group": "arm"}),
        ("Proportion", "proportion", visits, {"successes": "bought"}),
        ("Correlation", "correlation", visits, {"x": "x0", "y": "score"}),
        ("Rank sum of ratings", "rank_test", visits, {"x": "stars", "group": "arm"}),
        ("Kendall's tau", "correlation", visits, {"x": "x0", "y": "score", "method": "kendall"}),
        ("Contingency table", "contingency", visits, {"x": "site", "y": "bought"}),
        ("A/B test", "abtest", visits, {"value": "bought", "group": "site", "control": "north"}),
        ("Several t-tests as one", "meta_ttest", studies, {"t": "t", "n1": "n"}),
        ("Estimate test", "estimate_test", studies, {"estimate": "d", "se": "se", "prior": "N(0, 0.25)"}),
        ("R² test", "r2_test", studies, {"r2": "r2", "n": "n", "p": 2}),
    ]:
        command = f"{name.replace('_', '-')} {file} {options(columns).replace('--successes', '--value')}"
        answer = "prob_best" if name == "abtest" else "bf10"
        call = partial(getattr(eb, name), data=file, **columns)
        yield title, size, lambda call=call, answer=answer: getattr(call(), answer), command


def linear_models(given: Input) -> Iterator[Row]:
    file, rows = given.file, f"{given.rows:,} rows"
    slopes, effects = (
        "score ~ " + "+".join(f"x{k}" for k in range(given.predictors)),
        f"score ~ {given.factors}",
    )
    yield (
        "Regression",
        f"{rows}, {given.predictors} predictors",
        lambda: eb.regression(slopes, file).inclusion(),
        f"regression '{slopes}' {file}",
    )
    yield (
        "Regression's predictions",
        f"{rows}, {10 * given.points:,} new",
        lambda: eb.regression("score ~ x0+x1", file).predict(given.new_rows).table(),
        f"regression 'score ~ x0+x1' {file} --predict {given.new_rows} --output predictions.csv",
    )
    yield (
        "ANOVA",
        f"{rows}, {given.factors.count('*') + 1} factors",
        lambda: eb.anova(effects, file).inclusion(),
        f"anova '{effects}' {file}",
    )


def formulas(given: Input) -> Iterator[Row]:
    file, rows = given.file, f"{given.rows:,} rows"
    for title, formula, family in [
        ("Logistic regression", "bought ~ arm + site + x0", "binomial"),
        ("Ordinal regression", "stars ~ arm + x0", "ordinal"),
        ("Weibull regression", "wait ~ arm + x0", "weibull"),
        ("Mixed model", "score ~ arm + x0 + (1 | clinic)", "normal"),
        ("Mixed logistic model", "bought ~ arm + x0 + (1 | clinic)", "binomial"),
    ]:
        fit = partial(eb.glm, formula, file, family=family)
        yield title, rows, lambda fit=fit: fit().summary(), f"glm '{formula}' {file} --family {family}"
    fit, command = (
        partial(eb.glm, "bought ~ arm + x0", file, "binomial"),
        f"glm 'bought ~ arm + x0' {file} --family binomial",
    )
    yield "Logistic regression and `loo`", rows, lambda: fit().loo().elpd, f"{command} --loo"


def synthesis(given: Input) -> Iterator[Row]:
    estimates = {"effect": "d", "se": "se"}
    counts = {"events": "events", "trials": "n", "control_events": "control_events", "control_trials": "n"}
    for title, columns, flags in [
        ("Meta-analysis of estimates", estimates, {}),
        ("Meta-analysis of counts", counts, {}),
        ("36 models of bias", estimates, {"average": True, "bias": True}),
    ]:
        fit = partial(eb.meta, data=given.studies, **columns, **flags)
        command = f"meta {given.studies} {options(columns)} {' '.join(f'--{flag}' for flag in flags)}"
        yield title, f"{given.points} studies", lambda fit=fit: str(fit()), command


def trials(given: Input) -> Iterator[Row]:
    n = 10 * given.looks + given.seed
    adjusted = {"reject": "P(b > 0) > 0.975", "population": "arm ~ Bernoulli(0.5); age ~ N(0, 1)"}
    arms = {"reject": "P(p[arm] > p[a]) > 0.98", "control": "a"}
    yield (
        "Power of an adjusted logistic trial",
        f"n = {2 * n - 2 * given.seed}",
        lambda: eb.Design(eb.Model(ADJUSTED), **adjusted).power(n=2 * n, at={"a": 0, "b": 0.5, "c": 1}),
        f"power '{ADJUSTED}' {options(adjusted)} --n {2 * n} --at a=0 --at b=0.5 --at c=1",
    )
    yield (
        "Power of four arms at two looks",
        f"n = {2 * n - 2 * given.seed}",
        lambda: eb.Design(eb.Model(ARMS), levels=list("abcd"), **arms).power(looks=[n, 2 * n], at={"p": 0.3}),
        f"power '{ARMS}' {options(arms)} --levels a,b,c,d --looks {n},{2 * n} --at p=0.3",
    )


def designs(given: Input) -> Iterator[Row]:
    command, effect = f"ttest --groups 2 {options(RULES)}", given.effect
    n, looks = round(20 / effect**2), 15 * np.arange(1, given.looks + 1)
    rates = {"null": "b <= a", "reject": "p0 < 0.03"}

    def design():
        return eb.Design(eb.TTestModel(groups=2), **RULES)

    yield (
        "Power of a t-test",
        f"n = {n:,}, {given.points} effects",
        lambda: design().power(n=n, at={"delta": np.arange(1, given.points + 1) / given.points}),
        f"power {command} --n {n} --at delta={1 / given.points}:1:{1 / given.points}",
    )
    yield (
        "Power of two rates",
        f"n = {n:,}",
        lambda: eb.Design(eb.Model(RATES), **rates).power(n=n, at={"a": 0.3, "b": 0.35}),
        f"power '{RATES}' {options(rates)} --n {n} --at a=0.3 --at b=0.35",
    )
    yield (
        "Sample size",
        f"δ = {effect}",
        lambda: design().sample_size(power=0.85, at={"delta": effect}),
        f"sample-size {command} --power 0.85 --at delta={effect}",
    )
    yield (
        "Sequential design",
        f"{given.looks} looks",
        lambda: design().power(looks=looks, at={"delta": 0.4}),
        f"power {command} --looks 15:{looks[-1]}:15 --at delta=0.4",
    )


def outputs(given: Input) -> Iterator[Row]:
    rows, command = f"{given.rows:,} rows", f"ttest {given.file} --value score --group arm"
    test = partial(eb.ttest, "score", group="arm", data=given.file)
    yield "t-test and printout", rows, lambda: str(test()), command
    yield (
        "t-test and plot",
        rows,
        lambda: test().plot().figure.savefig(io.BytesIO()),
        f"{command} --plot t.png",
    )
    yield "t-test and report", rows, lambda: test().report(), f"{command} --report t.html"


def options(keywords: dict[str, object]) -> str:
    return " ".join(f"--{name.replace('_', '-')} '{value}'" for name, value in keywords.items())


def features(given: Input) -> list[Row]:
    parts = (laws, models, standard_tests, linear_models, formulas, synthesis, designs, trials, outputs)
    return [row for part in parts for row in part(given)]


def main(wanted: list[str]) -> None:
    inputs = (WARM_UP, *(size.again(seed) for size in (SMALL, LARGE) for seed in range(REPEATS)))
    for given in inputs:
        given.write()
    run([*EXACTBAYES, "--help"])
    print("| Feature | Small; large | Python, small | Python, large | Command, small | Command, large |")
    print("|---|---|--:|--:|--:|--:|")
    for (title, _, warm_up, _), *timed in zip(*map(features, inputs), strict=True):
        if wanted and not any(word.lower() in title.lower() for word in wanted):
            continue
        _, sizes, calls, commands = zip(*timed, strict=True)
        warm_up()
        processes = [partial(run, [*EXACTBAYES, *shlex.split(command)]) for command in commands]
        seconds = np.reshape([cpu_seconds(job) for job in (*calls, *processes)], (-1, REPEATS))
        times = map(duration, np.median(seconds, axis=1))
        print(f"| {title} | {'; '.join(sizes[::REPEATS])} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1:])
