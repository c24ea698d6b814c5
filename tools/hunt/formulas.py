"""Random calls of `glm`. The reference has the default priors as docs/glm.md states them, on centred columns."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

from tools.hunt import responses as r
from tools.hunt.estimates import Quantity, estimates
from tools.hunt.families import Function
from tools.hunt.regressions import COVARIATES, Grouping, Parameter, Regression, censored, random_groupings
from tools.hunt.responses import Response, log_normal, softplus
from tools.hunt.setting import Call
from tools.hunt.terms import Rng, decades, pick, rounded, rounded_to
from tools.hunt.weighting import Weighting

_SCALE, _DIGITS = 2.5, 6
_STAGES = np.array(["I", "II", "III"])


def _binary(chance: Function, log_yes: Function, log_no: Function) -> Response:
    return Response(
        "",
        lambda y, eta, d, _: np.where(y, log_yes(eta), log_no(eta)),
        lambda rng, eta, d, _: rng.binomial(1, chance(eta)),
        level=(-1.5, 0.5),
    )


def _weibull(time: float, has_shape: bool) -> Response:
    """The cumulative hazard is (y/time)^d exp(eta)."""

    def log_hazard(y: Any, eta: Any, d: Any) -> Any:
        return eta + (d if has_shape else 1) * np.log(y / time)

    return Response(
        "",
        lambda y, eta, d, _: np.log((d if has_shape else 1) / y) + (h := log_hazard(y, eta, d)) - np.exp(h),
        lambda rng, eta, d, _: time * rng.exponential(np.exp(-eta)) ** (1 / d),
        "shape" * has_shape,
        (-6, 0),
        lambda y, eta, d: -np.exp(log_hazard(y, eta, d)),
    )


# Three levels, whose cuts are 0 and d. So the intercept is minus the first cut.
_ORDINAL = Response(
    "",
    lambda y, eta, d, _: (
        (y == 1) * np.log(-np.expm1(-d))
        - (y > 0) * softplus(d * (y - 1) - eta)
        - (y < 2) * softplus(eta - d * y)
    ),
    lambda rng, eta, d, _: np.digitize(rng.logistic(eta), [0, d]),
    "shape",
    (0, 1.5),
)
_FAMILIES = [
    *[("normal", r.NORMAL, {})] * 3,
    ("student", r.STUDENT, {}),
    ("lognormal", r.LOG_NORMAL, {}),
    *[("binomial", r.BERNOULLI, {})] * 2,
    ("binomial", r.BINOMIAL, {"trials": "size"}),
    ("binomial", _binary(ndtr, log_ndtr, lambda eta: log_ndtr(-eta)), {"link": "probit"}),
    (
        "binomial",
        _binary(
            lambda eta: -np.expm1(-np.exp(eta)),
            lambda eta: np.log(-np.expm1(-np.exp(eta))),
            lambda eta: -np.exp(eta),
        ),
        {"link": "cloglog"},
    ),
    *[("poisson", replace(r.POISSON, level=(-4, 1)), {"exposure": "size"})] * 2,
    ("negative-binomial", r.NEGATIVE_BINOMIAL, {}),
    ("ordinal", _ORDINAL, {"levels": [0, 1, 2]}),
    ("exponential", _weibull(1, False), {"event": "died"}),
    ("weibull", _weibull(1, True), {"event": "died"}),
]


class _Column(NamedTuple):
    label: str
    values: Any
    centre: float
    spread: float


def _column(label: str, x: Any, weights: Any) -> _Column:
    centre = np.average(x, weights=weights)
    spread = np.ptp(x) if len(set(x)) == 2 else np.sqrt(np.average((x - centre) ** 2, weights=weights))
    return _Column(label, x, rounded_to(centre, spread / 100), spread)


def normal(name: str, sd: float, centre: float = 0.0) -> Parameter:
    """With the digits that a printout has."""
    sd = rounded(sd, _DIGITS)
    return Parameter(name, centre, "", sd, lambda x: log_normal(x - centre, sd), centre)


def exponential(name: str, truth: float, mean: float) -> Parameter:
    return Parameter(name, truth, "", mean, lambda x: -x / mean - np.log(mean))


def _predictors(
    rng: Rng, n: int, most: int, weights: Any
) -> tuple[list[str], dict[str, Any], list[_Column], Any]:
    """The terms, the data, the centred columns, and the matrix that gives the printed coefficients from theirs."""
    names = [str(each) for each in rng.permutation([*COVARIATES, *["stage"] * 4])]
    names = list(dict.fromkeys(names))[: rng.integers(1, most + 1)]
    data, terms = {}, []
    for name in names:
        if name == "stage":
            codes = rng.permutation(np.append([0, 1, 2], rng.choice(3, n - 3, p=rng.dirichlet([2, 2, 2]))))
            data[name] = _STAGES[codes]
            terms.append([_column(f"stage[{_STAGES[k]}]", 1.0 * (codes == k), weights) for k in (1, 2)])
        else:
            data[name] = COVARIATES[name](rng, n).astype(float)
            terms.append([_column(name, data[name], weights)])
    mains = [each for term in terms for each in term]
    pairs = list(product(*terms[:2])) if len(terms) > 1 and rng.random() < 0.5 else []
    columns = [each._replace(values=each.values - each.centre) for each in mains]
    printed = np.eye(1 + len(mains) + len(pairs))
    printed[0, 1 : 1 + len(mains)] = [-each.centre for each in mains]
    places = {each.label: k for k, each in enumerate(mains, 1)}
    for k, (a, b) in enumerate(pairs, 1 + len(mains)):
        values = (a.values - a.centre) * (b.values - b.centre)
        columns.append(_Column(f"`{a.label}:{b.label}`", values, 0, a.spread * b.spread))
        printed[[0, places[a.label], places[b.label]], k] = a.centre * b.centre, -b.centre, -a.centre
    return names + [":".join(names[:2])] * bool(pairs), data, columns, printed


def formula_and_model(rng: Rng, most_terms: int = 3) -> tuple[dict[str, Any], Regression]:
    """The arguments of `glm`, and the same model for the reference."""
    family, response, options = pick(rng, _FAMILIES)
    unit = 1.0 if response.level else decades(rng, -2, 4)
    is_grouped = family != "student" and rng.random() < 0.45
    groupings = random_groupings(rng, unit, True) if is_grouped else []
    n = len(groupings[0].index) if groupings else int(decades(rng, 1, 1.9))
    size = rng.integers(1, 30, n)
    terms, data, columns, printed = _predictors(
        rng, n, min(most_terms, 3 - is_grouped), size if "trials" in options else None
    )
    slope, is_correlated = None, False
    if len(groupings) == 1 and terms[0] != "stage" and rng.random() < 0.6:
        slope, is_correlated = columns[0], rng.random() < 0.6
        values = slope.values + (not is_correlated) * slope.centre
        # The reference's slopes are of a column whose mean square is 1.
        size_of_slope = np.sqrt(np.mean(values**2))
        spread = groupings[0].spread._replace(truth=unit * pick(rng, [0.01, 0.3, 0.7]))
        groupings.append(Grouping("", "site", groupings[0].index, spread, values / size_of_slope))

    eta = sum(0.7 * unit * rng.normal() * each.values / each.spread for each in columns) / np.sqrt(
        len(columns)
    )
    eta += rng.uniform(*response.level) if response.level else unit * rng.uniform(-2, 20)
    for each in groupings:
        eta += each.indicators @ rng.normal(0, each.spread.truth, each.index.max() + 1)
    d = (
        unit * rng.uniform(0.4, 1.5)
        if response.dispersion == "scale"
        else rng.uniform(0.7, 3)
        if response.dispersion
        else 1
    )
    y, is_censored = response.draw(rng, eta, d, size), np.zeros(n, dtype=bool)
    if not response.level:
        y[0] += 6 * d * (rng.random() < 0.3)
        y = np.array([rounded_to(each, 10 * d) for each in y])
    if "event" in options:
        y, is_censored = censored(rng, y, "right")
    data |= {"y": y, "size": size, "died": 1 - is_censored, **{each.column: each.index for each in groupings}}

    location, scale, time, log_factor = 0.0, 1.0, 1.0, None
    dispersion = (
        exponential("shape", d, rounded(10 * max(y.mean(), 1), _DIGITS)) if response.dispersion else None
    )
    if response.dispersion == "scale":
        measured = np.log(y) if family == "lognormal" else y
        location, scale = measured.mean(), rounded(measured.std(), _DIGITS)
        dispersion = exponential("sigma", d if family == "student" else np.std(measured - eta), scale)
    elif family in ("poisson", "negative-binomial"):
        location = np.log((y.sum() + 0.5) / (size.sum() if options else n))
    elif "event" in options:
        if family == "weibull":
            time = rounded(y.mean(), _DIGITS)
            response, eta = _weibull(time, True), eta + d * np.log(time)
            dispersion = Parameter("shape", d, "", 1, lambda x: log_normal(np.log(x), 1) - np.log(x))
        location = np.log((np.sum(~is_censored) + 0.5) * time / y.sum())

    def coefficient(k: int, values: Any) -> Any:
        return values[:, : len(printed)] @ printed[k] - (k == 0) * np.log(time) * values[:, -1]

    coefficients = [normal("Intercept", _SCALE * scale, rounded_to(location, scale / 100))]
    coefficients += [normal(each.label, _SCALE * scale / each.spread) for each in columns]
    for k in np.flatnonzero(np.count_nonzero(printed, axis=1) > 1):
        coefficients[k] = coefficients[k]._replace(printed=partial(coefficient, k))
    if family == "ordinal":
        coefficients[0] = Parameter("cut[0]", 0, "", 2, np.zeros_like, 0, lambda v: -coefficient(0, v))
        dispersion = Parameter("cut[1]", d, "", 1, np.zeros_like, 0, lambda v: v[:, -1] - coefficient(0, v))
        log_factor = _log_ordered_cuts

    spreads = [exponential(f"sd_{each.column}", each.spread.truth, scale) for each in groupings]
    others, random = [], [f"(1 | {each.column})" for each in groupings]
    if slope:
        random, k = [f"(1 + {slope.label} {'|' if is_correlated else '||'} site)"], len(coefficients)
        mean = rounded(scale / slope.spread, _DIGITS) * size_of_slope
        spreads[1] = exponential(f"sd_site_{slope.label}", spreads[1].truth, mean)
        spreads[1] = spreads[1]._replace(printed=lambda v: v[:, k + 1] / size_of_slope)
        if is_correlated:
            at_zero = partial(_at_zero, k, slope.centre / size_of_slope)
            spreads[0] = spreads[0]._replace(printed=lambda v: at_zero(v)[0])
            others = [Parameter("cor_site", 1, "", 1, lambda x: -2 * np.log1p(x), 0, lambda v: at_zero(v)[1])]
    groupings = [each._replace(spread=spread) for each, spread in zip(groupings, spreads, strict=True)]

    covariates = {each.label: each.values for each in columns}
    model = Regression(
        response, covariates, coefficients, dispersion, groupings, False, unit, eta, size, y, is_censored
    )
    arguments = {"formula": f"y ~ {' + '.join(terms + random)}", "family": family, **options, "data": data}
    return arguments, replace(model, others=tuple(others), is_correlated=is_correlated, log_factor=log_factor)


def _log_ordered_cuts(values: Any) -> Any:
    cuts = np.array([-values[:, 0], values[:, -1] - values[:, 0]])
    return np.log(2 * (expit(cuts) * expit(-cuts)).prod(axis=0))


def _at_zero(k: int, centre: float, values: Any) -> tuple[Any, Any]:
    """The intercepts' sd and their correlation with the slopes, where the slope's column is zero."""
    first, second, odds = values[:, k : k + 3].T
    along = first * (odds - 1) / (odds + 1) - centre * second
    sd = np.hypot(along, 2 * first * np.sqrt(odds) / (odds + 1))
    return sd, along / sd


def _effects(model: Regression) -> Iterator[Quantity]:
    if model.groupings and not model.is_correlated:
        yield Quantity("u_site[0]", "effect's ", lambda nodes: np.zeros(len(nodes.logs)), (1,))


def random_formula(rng: Rng) -> Call:
    arguments, model = formula_and_model(rng)
    category = "models with " + (
        "slopes"
        if "|" in arguments["formula"].replace("(1 |", "")
        else "groups"
        if model.groupings
        else "no groups"
    )
    return Call(
        lambda eb, **given: eb.glm(**given),
        arguments,
        category,
        lambda effort: estimates(rng, Weighting(rng, model, effort), _effects(model)),
    )
