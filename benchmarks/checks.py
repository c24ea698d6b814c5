"""`loo` on 3,000 rows beside the fit that it checks, and `sensitivity` beside fresh fits. Times are the processor's."""

from functools import partial

import harness
import numpy as np

import exactbayes as eb

ROWS, GROUPS = 3000, 100
rng = np.random.default_rng(0)
x, w, z, v = rng.normal(size=(4, ROWS))
g = np.arange(ROWS) % GROUPS
eta, u = 0.3 + 0.8 * x - 0.5 * w, rng.normal(0, 0.6, GROUPS)[g]
TABLE = {"x": x, "w": w, "z": z, "v": v, "g": g, "y": eta + u + rng.normal(size=ROWS)}
TABLE |= {"hit": 1.0 * (rng.logistic(size=ROWS) < eta + u), "count": rng.poisson(np.exp(eta))}
FITS = {
    "Exponential, in closed form": partial(eb.Model("t ~ 4/Ga(2); x ~ t*Exp(1)").fit, x=abs(x)),
    "Normal, in closed form": partial(eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)").fit, x=x),
    "Student's t": partial(eb.Model("m ~ flat; s ~ invariant; x ~ m + s*StudentT(4)").fit, x=x),
    "Linear regression": partial(eb.glm, "y ~ x + w + z + v", TABLE),
    "Logistic regression": partial(eb.glm, "hit ~ x + w + z + v", TABLE, "binomial"),
    "Poisson regression": partial(eb.glm, "count ~ x + w + z + v", TABLE, "poisson"),
    "Linear, 100 groups": partial(eb.glm, "y ~ x + w + (1 | g)", TABLE),
    "Linear, 100 slopes": partial(eb.glm, "y ~ x + (1 + x | g)", TABLE),
    "Logistic, 100 groups": partial(eb.glm, "hit ~ x + w + (1 | g)", TABLE, "binomial"),
}


def least(job):
    return min(harness.cpu_seconds(job) for _ in range(3))


def afresh(posterior, scales):
    return [posterior.with_constants(scale=scale)["x"].median() for scale in scales]


for name, fit in FITS.items():
    harness.faster(f"loo: {name}", least(fit().loo), "the fit", least(fit), 1 / 3)

scales = [0.5, 1.0, 2.0, 5.0, 10.0]
for count, terms in {5: "x + w + z + v", 3: "x + w", 2: "x"}.items():
    posterior = eb.glm(f"hit ~ {terms}", TABLE, "binomial")
    harness.faster(
        f"sensitivity at five scales, {count}-variable logistic",
        least(partial(posterior.sensitivity, scale=scales)),
        "fresh fits",
        least(partial(afresh, posterior, scales)),
        1,
    )
harness.finish()
