"""Random rank tests. The chance of the observed order is a chain of trapezoid rules, from the least value up."""

from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from tools.hunt import asking
from tools.hunt.families import Function
from tools.hunt.integration import Estimate, integrate
from tools.hunt.reference import Measure
from tools.hunt.responses import log_normal, log_student
from tools.hunt.setting import Call, Question
from tools.hunt.terms import Rng, decades, pick

# Past the last of these effects the chance of an order is all but 0, or all but its limit.
_REACHES, _NEGLIGIBLE = np.array([0, 1, 2, 3, 4, 6, 8, 11, 14.0]), 50
_DELTA_PRIORS = [
    *[({}, lambda t: log_student(t, np.sqrt(0.5), 1))] * 2,
    ({"scale": 0.2}, lambda t: log_student(t, 0.2, 1)),
    ({"prior": "0.35 + 0.102*StudentT(3)"}, lambda t: log_student(t - 0.35, 0.102, 3)),
    ({"prior": "Normal(0.5, sd=0.3)"}, lambda t: log_normal(t - 0.5, 0.3)),
]
_TAU_PRIORS = [
    ({}, lambda t: np.log(np.cos(np.pi * t / 2))),
    ({"kappa": 0.4}, lambda t: 4 * np.log(np.cos(np.pi * t / 2))),
    ({"prior": "2*Beta(6, 3) - 1"}, lambda t: 5 * np.log1p(t) + 2 * np.log1p(-t)),
]


def log_chance_of_order(ties: Any, is_signed: bool, delta: Any, steps: int) -> Any:
    """Up to a constant. `ties` has, for each distinct value, how many there are of the first kind and of the second.

    Entry (a, b) of a tie's table is the chance that all values so far, with a and b of its own, lie in order below z.
    """
    means = np.multiply.outer([1, -1] if is_signed else [0.5, -0.5], delta)[..., None]
    z = (abs(means[0]) + 9) * np.linspace(0 if is_signed else -1, 1, steps + 1)
    masses, below = np.exp(log_normal(z - means, 1)) * (z[:, 1:2] - z[:, :1]), np.ones_like(z)
    for counts in ties:
        table = {(0, 0): below}
        for a, b in list(np.ndindex(*counts + 1))[1:]:
            f = masses[0] * table.get((a - 1, b), 0) + masses[1] * table.get((a, b - 1), 0)
            below = table[a, b] = np.cumsum(f, axis=1) - (f + f[:, :1]) / 2
    return np.log(below[:, -1])


def _log_likelihood(ties: Any, is_signed: bool, steps: int, degree: int) -> Function:
    """Romberg's extrapolation over four grids, as a polynomial in asinh(delta)."""

    def extrapolated(u: Any) -> Any:
        logs = np.array([log_chance_of_order(ties, is_signed, np.sinh(u), steps << k) for k in range(4)])
        return np.linalg.solve(np.vander(0.25 ** np.arange(4)), logs)[-1]

    ends = []
    for deltas in (-_REACHES, _REACHES):
        logs = log_chance_of_order(ties, is_signed, deltas, steps)
        ends.append(deltas[np.sum(logs[:-1] > logs[0] - _NEGLIGIBLE)])
    series = Chebyshev.interpolate(extrapolated, degree, np.arcsinh(ends))
    return lambda delta: series(np.arcsinh(np.clip(delta, *ends).astype(float)))


def random_ranks(rng: Rng) -> Call:
    test, shift = pick(rng, ["rank sum", "signed rank", "Kendall"]), pick(rng, [0, 0.5, -0.8, 3])
    n, m = (int(decades(rng, 0.55, 1.4)) for _ in range(2))
    observe = pick(
        rng,
        [
            lambda z: np.exp(10 + z).round(),
            lambda z: (3 + z).round().clip(1, 5),
            lambda z: (70 + 4 * z).round(),
        ],
    )
    x = rng.normal(size=n)
    if test == "Kendall":
        x, y = observe(x), observe((shift * x + rng.standard_t(3, n)) / np.hypot(1, shift))
        score = (
            np.sum(np.sign(x - x[:, None]) * np.sign(y - y[:, None]))
            / 2
            / np.sqrt(n * (n - 1) * (2 * n + 5) / 18)
        )
        options, log_prior = pick(rng, _TAU_PRIORS)
        function, options, reach = "correlation", options | {"method": "kendall"}, 1

        def log_likelihood(steps: int, degree: int) -> Function:
            return lambda tau: log_normal(score - 1.5 * tau * np.sqrt(n), 1)
    else:
        is_signed = test == "signed rank"
        x, y = observe(x + shift / 2), observe(rng.normal(-shift / 2, 1, n if is_signed else m))
        first, second = ((x - y)[x > y], (y - x)[y > x]) if is_signed else (x, y)
        ties = np.array(
            [[np.sum(first == each), np.sum(second == each)] for each in np.union1d(first, second)]
        )
        options, log_prior = pick(rng, _DELTA_PRIORS)
        function, options, reach = "rank_test", options | {"paired": is_signed}, np.inf
        log_likelihood = partial(_log_likelihood, ties, is_signed)
    side, span = pick(rng, [(None, (-reach, reach)), ("greater", (0, reach)), ("less", (-reach, 0))])

    def questions(effort: int) -> list[Question]:
        likelihoods = [log_likelihood(256 * effort, 90), log_likelihood(320 * effort, 100)]
        return _questions(rng, likelihoods, log_prior, span)

    return Call(
        lambda eb, **given: getattr(eb, function)(**given),
        {"x": x, "y": y, **options, "alternative": side},
        test,
        questions,
    )


def _questions(
    rng: Rng, likelihoods: list[Function], log_prior: Function, span: tuple[float, float]
) -> list[Question]:
    """Each of the two rules has its own likelihood, so their difference is the error of both."""

    def cloud(k: int, *cuts: float) -> Any:
        return integrate(
            lambda t: log_prior(t) + likelihoods[k](t) - likelihoods[k](np.array(0)),
            *span,
            [*-_REACHES, *_REACHES],
            cuts,
        )[k]

    cut = float(cloud(1).quantile(rng.uniform(0.02, 0.98)))
    after = Measure([cloud(k, cut) for k in range(2)])
    factor = after.log_mass().minus(Measure(integrate(log_prior, *span)).log_mass())
    below = after.log_prob(lambda t: t < cut)
    density = (
        log_prior(cut) + likelihoods[1](np.array(cut)) - likelihoods[1](np.array(0)) - after.log_mass().value
    )
    level, slope = float(np.exp(below.value)), float(np.exp(density - below.value))
    return [
        Question("Bayes factor", "log_bf10", lambda test: asking.stated(test.log_bf10, test), factor),
        Question(
            "probability",
            f"logcdf({cut})",
            lambda test: asking.stated(test.effect.logcdf(cut), test.effect),
            below,
        ),
        Question(
            "quantile",
            f"ppf({level}) = {cut}",
            lambda test: asking.stated((test.effect.ppf(level) - cut) * slope, test.effect),
            Estimate(0, below.error),
        ),
    ]
