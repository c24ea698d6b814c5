"""Each family written out in SciPy: its data, its likelihood, and posteriors by importance sampling."""

from functools import cache

import numpy as np
from scipy import optimize, special, stats

import exactbayes as eb

BREAK, OUTCOMES = 0.6, ["low", "middle", "high"]
OPTIONS = {
    "normal": {},
    "student": {"df": 5},
    "lognormal": {},
    "binomial": {"trials": "size"},
    "binomial probit": {"trials": "size", "link": "probit"},
    "binomial cloglog": {"trials": "size", "link": "cloglog"},
    "poisson": {"exposure": "size"},
    "negative-binomial": {"exposure": "size"},
    "ordinal": {"levels": OUTCOMES},
    "exponential": {"event": "seen"},
    "exponential piecewise": {"event": "seen", "breaks": [BREAK]},
    "weibull": {"event": "seen"},
    "weibull piecewise": {"event": "seen", "breaks": [BREAK]},
}
# Each parameter, or the log of one that is positive, has a normal prior about 0 with this sd.
SD = 0.5
POSITIVE = ("sigma", "shape", "sd_g")


def labels(case, groups):
    family = case.split()[0]
    own = {
        "normal": "sigma",
        "student": "sigma",
        "lognormal": "sigma",
        "negative-binomial": "shape",
        "weibull": "shape",
    }
    first = ["cut[low]", "cut[middle]"] if case == "ordinal" else ["Intercept"]
    first = ["Intercept[1]", "Intercept[2]"] if "piecewise" in case else first
    return [*first, "x", *["sd_g"] * groups, *([own[family]] if family in own else [])]


def model(case, groups, data):
    positive, real = f"LogNormal(meanlog=0, sdlog={SD})", f"Normal(0, sd={SD})"
    priors = {name: positive if name in POSITIVE else real for name in labels(case, groups)}
    return eb.Model.from_formula(
        "y ~ x" + " + (1 | g)" * groups, data, case.split()[0], priors=priors, **OPTIONS[case]
    )


def law(case, p, x, effect, size):
    """Of the response, in a family that is not ordinal and has no pieces."""
    eta = p["Intercept"] + p["x"] * x + effect
    match case:
        case "normal":
            return stats.norm(eta, p["sigma"])
        case "student":
            return stats.t(5, eta, p["sigma"])
        case "lognormal":
            return stats.lognorm(p["sigma"], scale=np.exp(eta))
        case "poisson":
            return stats.poisson(size * np.exp(eta))
        case "negative-binomial":
            return stats.nbinom(p["shape"], p["shape"] / (p["shape"] + size * np.exp(eta)))
    chance = {"binomial": special.expit, "binomial probit": special.ndtr}.get(
        case, lambda e: -np.expm1(-np.exp(e))
    )
    return stats.binom(size, np.clip(chance(eta), 1e-300, 1 - 1e-16))


def rates(p, x, effect):
    """Before the break and after it."""
    return [np.exp(p.get(f"Intercept[{k}]", p.get("Intercept")) + p["x"] * x + effect) for k in (1, 2)]


def cumulative_hazard(p, x, effect, t):
    (early, late), k = rates(p, x, effect), p.get("shape", 1.0)
    return early * np.minimum(t, BREAK) ** k + late * np.maximum(t**k - BREAK**k, 0)


def log_likelihood(case, p, data, effect):
    x, y = data["x"], data["y"]
    if case == "ordinal":
        low, middle = (special.expit(p[f"cut[{each}]"] - p["x"] * x - effect) for each in OUTCOMES[:2])
        return np.log(
            np.maximum(np.where(y == "low", low, np.where(y == "high", 1 - middle, middle - low)), 1e-300)
        )
    if "seen" in data:
        k = p.get("shape", 1.0)
        hazard = np.where(y <= BREAK, *rates(p, x, effect)) * k * y ** (k - 1)
        return data["seen"] * np.log(hazard) - cumulative_hazard(p, x, effect, y)
    own = law(case, p, x, effect, data["size"])
    return own.logpmf(y) if hasattr(own.dist, "pmf") else own.logpdf(y)


def simulate(case, groups, count, rng, rows=24):
    """True values from the prior, and a data set for each, one after another. There are 4 rows a group."""
    truth = {name: rng.normal(0, SD, count) for name in labels(case, groups)}
    truth = {name: np.exp(each) if name in POSITIVE else each for name, each in truth.items()}
    if case == "ordinal":
        truth["cut[low]"], truth["cut[middle]"] = np.sort([truth["cut[low]"], truth["cut[middle]"]], axis=0)
    n, p = count * rows, {name: np.repeat(each, rows) for name, each in truth.items()}
    data = {"set": np.arange(n) // rows, "g": np.arange(n) % rows // 4, "x": rng.normal(0.5, 1, n)}
    data["size"] = rng.integers(1, 5, n)
    effect = p.get("sd_g", 0) * np.repeat(rng.normal(size=n // 4), 4)
    if case == "ordinal":
        latent = rng.logistic(p["x"] * data["x"] + effect)
        data["y"] = np.array(OUTCOMES)[1 * (latent > p["cut[low]"]) + (latent > p["cut[middle]"])]
    elif "event" in OPTIONS[case]:
        (early, late), k, total = rates(p, data["x"], effect), p.get("shape", 1.0), rng.exponential(size=n)
        times = np.where(
            total < early * BREAK**k, total / early, (total - early * BREAK**k) / late + BREAK**k
        ) ** (1 / k)
        ends = rng.uniform(0.5, 4, n)
        data |= {"y": np.minimum(times, ends), "seen": 1 * (times < ends)}
    else:
        data["y"] = law(case, p, data["x"], effect, data["size"]).rvs(random_state=rng)
    return truth, data


def scores(case, groups, count, seed=0):
    """For each parameter, the normal score of the posterior's cdf at the truth: N(0, 1) if the fits are right."""
    truth, data = simulate(case, groups, count, np.random.default_rng(seed))
    fits = model(case, groups, data).fit(data, by="set")
    return {name: special.ndtri(fits[name].cdf(each)) for name, each in truth.items()}


def _log_prior(p):
    return sum(stats.norm.logpdf(np.log(v) if name in POSITIVE else v, 0, SD) for name, v in p.items())


class Sample:
    """Weighted draws of the parameters. With groups, each effect is summed over a grid, of which it keeps a draw."""

    def __init__(self, case, groups, data, size=4096, log_prior=_log_prior):
        self._log_prior = log_prior
        self.case, self.groups, self.data, self.names = case, groups, data, labels(case, groups)
        self.rng = np.random.default_rng(0)
        start = np.linspace(-0.3, 0.3, len(self.names))
        peak = optimize.minimize(lambda z: -self._log_joint(z[None])[0][0], start)
        uniforms = stats.qmc.Sobol(len(start), seed=1).random(size)
        root, z = np.linalg.cholesky(1.2 * peak.hess_inv), stats.t.ppf(uniforms, 6)
        points = peak.x + z @ root.T
        logs, effects = map(
            np.concatenate, zip(*map(self._log_joint, np.split(points, size // 256)), strict=True)
        )
        logs += np.log(np.diag(root)).sum() - stats.t.logpdf(z, 6).sum(axis=1)
        self.log_evidence, self.weights = special.logsumexp(logs) - np.log(size), special.softmax(logs)
        self.p, self.effects = {name: each[:, 0] for name, each in self._named(points).items()}, effects

    def _named(self, points):
        p = dict(zip(self.names, points.T[..., None, None], strict=True))
        if self.case == "ordinal":
            p["cut[middle]"] = p["cut[low]"] + np.exp(p["cut[middle]"])
        return {name: np.exp(each) if name in POSITIVE else each for name, each in p.items()}

    @np.errstate(all="ignore")
    def _log_joint(self, points):
        p, grid = self._named(points), np.linspace(-5, 5, 81) if self.groups else np.zeros(1)
        logs = self._log_prior(p).ravel()
        if self.case == "ordinal":
            logs += np.log(2) + points[:, 1]
        effects = p.get("sd_g", np.zeros((len(points), 1, 1))) * grid[:, None]
        rows = np.fmax(log_likelihood(self.case, p, self.data, effects), -1e300)
        each = (
            rows.reshape(len(points), len(grid), -1, 4).sum(axis=-1)
            + special.log_softmax(-(grid**2) / 2)[:, None]
        )
        drawn = (each + self.rng.gumbel(size=each.shape)).argmax(axis=1)
        return logs + special.logsumexp(each, axis=1).sum(axis=-1), np.take_along_axis(
            effects[..., 0], drawn, 1
        )

    def moments(self, values):
        mean = self.weights @ np.ravel(values)
        return mean, np.sqrt(self.weights @ (np.ravel(values) - mean) ** 2)


@cache
def fitted(case, groups):
    """A posterior, and the reference for it."""
    data = simulate(case, groups, 1, np.random.default_rng(3), 32)[1]
    return model(case, groups, data).fit(), Sample(case, groups, data)
