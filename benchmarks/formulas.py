"""`glm` beside Bambi with nutpie, from the start of a process to the printed table; and beside statsmodels.

Each side uses its default priors, and Bambi its default run of 4 chains of 1,000 draws, with its caches warm. It gives
the slopes no correlation with the intercepts, so its third model is the simpler. The peers run in $PYMC_PYTHON.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np

import exactbayes as eb

BAMBI = """
import sys, arviz, bambi, pandas
formula, file, family = sys.argv[1:]
fit = bambi.Model(formula, pandas.read_csv(file), family=family).fit(
    inference_method="nutpie", chains=4, random_seed=1, progressbar=False
)
print(arviz.summary(fit, var_names=["~\\\\|g$"], filter_vars="regex").to_string())
"""
STATSMODELS = """
import json, sys, numpy, statsmodels.api as sm
sys.path.insert(0, sys.argv[2])
import harness
y, *x = numpy.load(sys.argv[1])
def fit():
    return sm.Logit(y, sm.add_constant(numpy.transpose(x))).fit(disp=False)
print(json.dumps([harness.seconds(lambda: str(fit().summary())), fit().params[1], fit().bse[1]]))
"""
CASES = {
    "Logistic, 600 rows, 6 coefficients": ("hit ~ x + w + z + f", "binomial", "bernoulli"),
    "Mixed logistic, 30 groups": ("hit ~ x + w + (1 | g)", "binomial", "bernoulli"),
    "Correlated slopes, 30 groups": ("y ~ x + (1 + x | g)", "normal", "gaussian"),
}


def write_rows(path: Path) -> None:
    rng, g = np.random.default_rng(0), np.arange(600) // 20
    (x, w, z), f = rng.normal(size=(3, 600)), rng.choice(list("abc"), 600)
    u, v = rng.multivariate_normal([0, 0], [[0.6, 0.2], [0.2, 0.3]], 30).T[:, g]
    hit, y = 1 * (rng.logistic(0.6 * x - 0.4 * w + u) > 0), rng.normal(2 + u + (0.8 + v) * x)
    rows = zip(hit, y, x, w, z, f, g, strict=True)
    path.write_text("hit,y,x,w,z,f,g\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))


def slope_in(table: str) -> tuple[float, float]:
    """The mean and sd in the row of x."""
    mean, sd = re.findall(r"(?m)^\s*x +(-?[\d.]+) +([\d.]+) ", table)[-1]
    return float(mean), float(sd)


def main() -> None:
    peer = os.environ.get("PYMC_PYTHON") or sys.exit("This needs $PYMC_PYTHON: see benchmarks/README.md.")
    with tempfile.TemporaryDirectory() as folder:
        write_rows(file := Path(folder, "rows.csv"))
        for job, (formula, family, theirs) in CASES.items():
            command = [*harness.EXACTBAYES, "glm", formula, str(file), "--family", family]
            other, tables = [peer, "-c", BAMBI, formula, str(file), theirs], []
            taken = harness.seconds(
                lambda other=other, tables=tables: tables.append(harness.run(other)), 0, 1
            )
            (mean, sd), (their_mean, _) = slope_in(harness.run(command)), slope_in(tables[-1])
            assert abs(mean - their_mean) < 0.3 * sd, (job, mean, their_mean)
            harness.faster(job, harness.process_seconds(command, 3), "Bambi", taken, 10)

        rng = np.random.default_rng(1)
        x = rng.normal(size=(20, 100_000))
        y = 1.0 * (rng.logistic(rng.normal(0, 0.3, 20) @ x) > 0)
        np.save(file := Path(folder, "many.npy"), [y, *x])
        taken, slope, se = json.loads(
            harness.run([peer, "-c", STATSMODELS, str(file), str(Path(__file__).parent)])
        )
    data = {"y": y} | {f"x{k}": column for k, column in enumerate(x)}
    assert abs(eb.glm("y ~ .", data, "binomial")["x0"].mean() - slope) < 0.1 * se
    ours = harness.seconds(lambda: repr(eb.glm("y ~ .", data, "binomial").summary()))
    harness.faster("Logistic, 100,000 rows, 20 columns, warm", ours, "statsmodels", taken, 1 / 3)
    harness.finish()


if __name__ == "__main__":
    main()
