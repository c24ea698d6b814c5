"""Random calls of `meta`. The reference is a regression with an effect a study, under the manual's default priors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, ndtr, ndtri

from tools.hunt import asking
from tools.hunt.estimates import PROMISE, Quantity, estimates, promised
from tools.hunt.formulas import exponential, normal
from tools.hunt.integration import Estimate
from tools.hunt.regressions import COVARIATES, Grouping, Parameter, Regression
from tools.hunt.responses import BINOMIAL, Response, log_normal
from tools.hunt.setting import Call, Question
from tools.hunt.terms import Rng, decades, pick, rounded
from tools.hunt.weighting import Weighting

_ESTIMATE = Response(
    "", lambda y, eta, d, se: log_normal(y - eta, se), lambda rng, eta, d, se: rng.normal(eta, se)
)
_MARGINAL = Response(
    "",
    lambda y, eta, d, se: log_normal(y - eta, np.hypot(se, d)),
    lambda rng, eta, d, se: rng.normal(eta, np.hypot(se, d)),
    "shape",
)
_SELECTIONS = [
    (2, [0.05]),
    (2, [0.05, 0.1]),
    (1, [0.05]),
    (1, [0.025, 0.05]),
    (1, [0.05, 0.5]),
    (1, [0.025, 0.05, 0.5]),
]
# As a share of the unit, a spread that is as good as zero.
_NO_SPREAD = 1e-9


def _measured(rng: Rng, form: str, effects: Any, n: Any) -> tuple[dict[str, Any], Any, Any, float, float]:
    """The arguments, each study's estimate and its standard error, the sd of mu's prior, and the effects' unit."""
    if form == "correlations":
        r = np.tanh(rng.normal(effects / 2, (n - 3) ** -0.5)).round(2).clip(-0.99, 0.99)
        return {"r": r, "n": n}, np.arctanh(r), (n - 3) ** -0.5, 0.5, 0.5
    unit, m = decades(rng, -2, 4), np.maximum(n * rng.uniform(0.4, 1.2, len(n)), 3).round()
    sd, other = (np.array([rounded(each) for each in unit * rng.uniform(0.7, 1.4, len(n))]) for _ in range(2))
    se, control = np.sqrt(sd**2 / n + other**2 / m), unit * rng.normal(8, 1, len(n))
    y = rng.normal(unit * effects, se)
    if form == "estimates":
        return {"effect": y, "se": se}, y, se, 2 * np.sqrt(np.mean(y**2) + np.median(se) ** 2), unit
    arms = {
        "mean": control + y,
        "sd": sd,
        "n": n,
        "control_mean": control,
        "control_sd": other,
        "control_n": m,
    }
    pooled = np.sqrt(((n - 1) * sd**2 + (m - 1) * other**2) / (n + m - 2))
    if form == "arms":
        return arms, y, se, np.median(pooled), unit
    g = (1 - 3 / (4 * (n + m) - 9)) * y / pooled
    return arms | {"standardised": True}, g, np.sqrt(1 / n + 1 / m + g**2 / (2 * (n + m))), 1, 1


def random_meta(rng: Rng) -> Call:
    form = pick(
        rng,
        ["estimates", "estimates", "arms", "standardised", "correlations", "one arm", "two arms", "two arms"],
    )
    count = int(decades(rng, 0.35, 1.2))
    n = (10 ** rng.uniform(0.9, 2.8, count)).astype(int)
    study, tau = np.arange(count), pick(rng, [0.01, 0.2, 0.6])
    effects = rng.normal(pick(rng, [0, rng.normal(0.2, 0.5)]), tau, count) + 2 * (study == 0) * (
        rng.random() < 0.2
    )
    ones, groupings, response = np.ones(count), [], BINOMIAL
    if form == "one arm":
        eta, size, unit = effects + rng.uniform(-4.5, 1), n, 1
        y = rng.binomial(n, expit(eta))
        arguments, half = {"events": y, "trials": n}, 0.5 * (y % n == 0)
        sd = max(2, np.sqrt(np.mean(np.log((y + half) / (n - y + half)) ** 2)))
    elif form == "two arms":
        ones, study = np.repeat([1, 0], count), np.tile(study, 2)
        eta = ones * effects[study] + rng.normal(rng.uniform(-4, 0), 0.5, count)[study]
        size, sd, unit = np.append(n, n // pick(rng, [1, 2])), 2, 1
        y = rng.binomial(size, expit(eta))
        arguments = {
            "events": y[:count],
            "trials": n,
            "control_events": y[count:],
            "control_trials": size[count:],
        }
        groupings = [Grouping("base", "", study, 10.0)]
    else:
        arguments, y, size, sd, unit = _measured(rng, form, effects, n)
        eta, response = y, _ESTIMATE
    scale = {"one arm": 1, "two arms": 0.5}.get(form) or rounded(sd / 2, 6)
    spread = Parameter("tau", tau * unit, "", scale, lambda x: np.log(2) + log_normal(x, scale))
    groupings.append(Grouping("theta", "", study, spread, ones))
    model = Regression(
        response, {}, [normal("mu", sd)], None, groupings, True, unit, eta, size, y, y < -np.inf, ones=ones
    )

    extra = pick(
        rng, ["", "moderators", "average", "bias" * (form == "standardised" or form == "correlations")]
    )
    if extra == "moderators" and count > 3:
        name = pick(rng, ["age", "year", "income", "treated"])
        x = COVARIATES[name](rng, count).astype(float)
        centre, prior = (
            x.mean(),
            normal(name, (2 if form == "one arm" else sd) / (np.ptp(x) if len(set(x)) == 2 else x.std())),
        )
        mu = model.coefficients[0]._replace(printed=lambda values: values[:, 0] - centre * values[:, 1])
        model = replace(model, covariates={name: (x - centre)[study] * ones}, coefficients=[mu, prior])
        arguments["moderators"] = {name: x}
    elif extra in ("average", "bias"):
        arguments[extra] = True
    questions = {"average": _averaged, "bias": _with_bias}.get(extra, _pooled)
    return Call(
        lambda eb, **given: eb.meta(**given), arguments, f"from {form}", partial(questions, rng, model)
    )


def _pooled(rng: Rng, model: Regression, effort: int) -> list[Question]:
    reference, count = Weighting(rng, model, effort), len(model.coefficients)
    is_outer = len(model.groupings) == 2
    shrunk = Quantity(
        "theta[1]",
        "effect's ",
        lambda nodes: nodes.points[:, :count] @ model.matrix[0] + is_outer * nodes.points[:, count],
        () if is_outer else (1,),
    )
    new = Quantity(
        "theta",
        "prediction's ",
        lambda nodes: nodes.points[:, 0],
        (),
        lambda nodes: np.exp(nodes.points[:, -1]),
    )
    questions = estimates(rng, reference, [shrunk, new])
    for name in ["mu", "tau"][count - 1 :]:
        answer = reference.log_evidence().minus(_log_evidence(rng, model, effort, {name}))
        questions.append(
            promised("Bayes factor", f"{name} = 0", partial(_test, f"{name} = 0"), answer, 2 * PROMISE)
        )
    return questions


def _log_evidence(rng: Rng, model: Regression, effort: int, zero: set[str]) -> Estimate:
    if "tau" in zero:
        model = replace(
            model,
            groupings=[*model.groupings[:-1], model.groupings[-1]._replace(spread=_NO_SPREAD * model.unit)],
        )
    return Weighting(rng, replace(model, ones=0) if "mu" in zero else model, effort).log_evidence()


def _averaged(rng: Rng, model: Regression, effort: int) -> list[Question]:
    zeros = [set(), {"mu"}, {"tau"}, {"mu", "tau"}]
    logs, errors = np.transpose([_log_evidence(rng, model, effort, each) for each in zeros])
    questions = []
    for term, name in (("effect", "mu"), ("heterogeneity", "tau")):
        has = np.array([name not in each for each in zeros])
        answer = Estimate(
            logsumexp(logs[has]) - logsumexp(logs[~has]), errors[has].max() + errors[~has].max()
        )
        questions.append(promised("Bayes factor", term, partial(_inclusion, term), answer, 2 * PROMISE))
    return questions


def _with_bias(rng: Rng, model: Regression, effort: int) -> list[Question]:
    """All nine models at once: three more variables make the weights or the slope of each."""
    plain = replace(model, response=_MARGINAL, groupings=[], dispersion=model.groupings[0].spread)
    biased = replace(
        plain,
        others=(exponential("", 1, 1),) * 3,
        log_factor=partial(_log_bias, model.y, model.size, model.unit),
    )
    reference = Weighting(rng, biased, effort)
    log_ratio, error = reference.log_evidence().minus(Weighting(rng, plain, effort).log_evidence())
    odds = 2 * np.exp(log_ratio) - 1
    answer = Estimate(np.log(odds), error * (1 + 1 / odds))
    return [
        *estimates(rng, reference, []),
        promised("Bayes factor", "bias", partial(_inclusion, "bias"), answer, 2 * PROMISE),
    ]


def _log_bias(y: Any, se: Any, unit: float, values: Any) -> Any:
    """The average over the models of bias of the likelihood, over that with none."""
    mu, sd, exponentials = values[:, :1], np.hypot(se, values[:, -1:]), values[:, 1:4]
    logs = [np.full(len(values), np.log(1 / 2))]
    for slope in (se, 5 / unit * se**2):
        shift = slope / np.tan(np.pi / 2 * np.exp(-exponentials[:, :1]))
        logs.append((log_normal(y - mu - shift, sd) - log_normal(y - mu, sd)).sum(axis=1) - np.log(8))
    for sides, levels in _SELECTIONS:
        # Sorted uniforms, by Rényi's representation.
        steps = exponentials[:, : len(levels)] / np.arange(len(levels), 0, -1)
        weights = np.exp(-np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1))
        cuts, published = -ndtri(np.divide(levels, sides)), weights[:, -1:]
        for cut, rise in zip(cuts, -np.diff(weights).T, strict=True):
            beyond = ndtr((mu - cut * se) / sd) + (ndtr((-mu - cut * se) / sd) if sides == 2 else 0)
            published = published + rise[:, None] * beyond
        bands = np.sum((abs(y) if sides == 2 else y) / se < cuts[:, None], axis=0)
        logs.append(np.log(weights[:, bands] / published).sum(axis=1) - np.log(24))
    return logsumexp(logs, axis=0)


def _test(null: str, posterior: Any) -> tuple[Any, ...]:
    test = posterior.test(null)
    return asking.stated(test.log_bf10, test)


def _inclusion(term: str, posterior: Any) -> tuple[Any, ...]:
    inclusion = posterior.inclusion()
    return asking.stated(inclusion.log_bf[term], inclusion)
