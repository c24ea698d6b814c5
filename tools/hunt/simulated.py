"""Random trials with looks, run literally: every participant is drawn, and each posterior is conjugate or on a grid.

Each kind gives the arguments of its model, its design and its power, and a function that runs so many trials. That
gives a value a trial for each attribute of the power.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from tools.hunt import asking
from tools.hunt.integration import STANDARD_ERRORS, Estimate
from tools.hunt.setting import Call, Question
from tools.hunt.terms import Rng, decades, pick, rounded

_BATCH, _BATCHES = 2000, 10
# The chances of so many trials have errors of up to 0.018, and the means are judged in sds.
_LOOSEST = 0.04

Planned = tuple[dict[str, Any], dict[str, Any], dict[str, Any], Callable[[], dict[str, Any]]]


def _rules(rng: Rng, event: str, count: int) -> tuple[dict[str, Any], Callable[[Any], tuple[Any, Any, Any]]]:
    """The rules, and what gives each study's rejection, acceptance and last look, from its chances of the event."""
    high = np.append([pick(rng, [0.99, 0.998])] * (count - 1), pick(rng, [0.9, 0.95, 0.975]))
    low = pick(rng, [0.1, 0.3, 0.45])

    def decide(chances: Any) -> tuple[Any, Any, Any]:
        stops = (chances > high) | (chances < low) | (np.arange(count) == count - 1)
        last = stops.argmax(axis=-1)
        final = np.take_along_axis(chances, last[..., None], -1)[..., 0]
        return final > high[last], final < low, last

    return {"reject": [f"P({event}) > {each}" for each in high], "accept": f"P({event}) < {low}"}, decide


def _adjusted(rng: Rng) -> Planned:
    """Under flat priors the effect's posterior is Student's t about the least squares."""
    looks = int(rng.integers(8, 40)) * np.arange(1, rng.integers(2, 5))
    centre, sd = pick(rng, [(60, 10), (2010, 6), (52000, 15000), (1.7, 0.09)])
    s = decades(rng, -2, 4)
    at = {
        "a": 3 * s,
        "b": rounded(s * pick(rng, [0, 2, 5]) / np.sqrt(looks[-1])),
        "c": rounded(s / sd),
        "s": s,
    }
    rules, decide = _rules(rng, "b > 0", len(looks))

    def run() -> dict[str, Any]:
        before, arm = rng.normal(centre, sd, (_BATCH, looks[-1])), np.arange(looks[-1]) % 2
        y = rng.normal(at["a"] + at["b"] * arm + at["c"] * before, s)
        rows, chances = np.stack(np.broadcast_arrays(1, before, arm, y), axis=-1), []
        for n in looks:
            root = np.linalg.qr(rows[:, :n], mode="r")
            t = np.sign(root[:, 2, 2]) * root[:, 2, 3] / abs(root[:, 3, 3]) * np.sqrt(n - 3)
            chances.append(special.stdtr(n - 3, t))
        reject, accept, last = decide(np.transpose(chances))
        return {"reject": reject, "accept": accept, "expected_total": looks[last]}

    text = "a ~ flat; b ~ flat; c ~ flat; s ~ invariant; y ~ N(a + b*arm + c*before, s^2)"
    design = {"population": f"before ~ Normal({centre}, sd={sd})", **rules}
    return {"text": text, "arm": [0, 1]}, design, {"looks": looks.tolist(), "at": at}, run


def _arms(rng: Rng) -> Planned:
    """Each arm stops by its own rule, and the control when all have."""
    looks, count = int(rng.integers(6, 30)) * np.arange(1, rng.integers(3, 5)), int(rng.integers(3, 5))
    base, (a, b) = pick(rng, [0.03, 0.2, 0.5]), pick(rng, [(1, 1), (1, 3), (2, 2)])
    truths = np.append(base, base + rng.choice([0, 0.1, 0.3], count - 1)).round(2)
    rules, decide = _rules(rng, "p[arm] > p[control]", len(looks))
    # With whole shapes the integrand is a polynomial.
    nodes, weights = special.roots_sh_legendre(int(looks[-1]) + 5)

    def beats(n: int) -> Any:
        yes, no = a + np.arange(n + 1)[:, None], b + n - np.arange(n + 1)[:, None]
        density = np.exp((yes - 1) * np.log(nodes) + (no - 1) * np.log1p(-nodes) - special.betaln(yes, no))
        return (density * weights @ special.betainc(yes, no, nodes).T).round(12)

    def run() -> dict[str, Any]:
        totals = np.cumsum(rng.random((_BATCH, count, looks[-1])) < truths[:, None], axis=-1)[..., looks - 1]
        chances = [beats(n)[totals[:, 1:, k], totals[:, :1, k]] for k, n in enumerate(looks)]
        reject, accept, last = decide(np.stack(chances, axis=-1))
        total = looks[last].sum(axis=1) + looks[last.max(axis=1)]
        return {"reject": reject.any(axis=1), "accept": accept.all(axis=1), "expected_total": total}

    levels = ["control", "low", "middle", "high"][:count]
    at = {f"p[{level}]": float(truth) for level, truth in zip(levels, truths, strict=True)}
    design = {"levels": levels, "control": "control", **rules}
    return (
        {"text": f"p[arm] ~ Beta({a}, {b}); y ~ Bernoulli(p[arm])"},
        design,
        {"looks": looks.tolist(), "at": at},
        run,
    )


def _survival(rng: Rng) -> Planned:
    """The hazard is conjugate given the log ratio, which is on a grid."""
    n, hazard, sd = int(decades(rng, 1.4, 2.3)), decades(rng, -3, 0), pick(rng, [0.5, 1, 2])
    b, rate = pick(rng, [0, -0.4, -0.9]), rounded(1 / hazard)
    accrual, dropout = rounded(n * hazard * rng.uniform(0.3, 2)), rounded(hazard * pick(rng, [0.05, 0.4]))
    counts = (n * np.array(pick(rng, [[0.5], [0.25, 0.6], [0.2, 0.4, 0.7]]))).astype(int)
    schedule = (
        {"events": counts.tolist()} if rng.random() < 0.6 else {"times": (2.5 * counts / accrual).tolist()}
    )
    rules, decide = _rules(rng, "b < 0", len(counts))
    nodes, weights = special.roots_sh_legendre(40)
    grid, weights = 6 * sd * np.append(-(nodes**2), nodes**2), np.tile(nodes * weights, 2)

    def run() -> dict[str, Any]:
        arm, entry = np.arange(n) % 2, rng.exponential(1 / accrual, (_BATCH, n)).cumsum(axis=1)
        death, loss = (rng.exponential(1 / each, (_BATCH, n)) for each in (hazard * np.exp(b * arm), dropout))
        end, dies = entry + np.minimum(death, loss), death < loss
        if "events" in schedule:
            dates = np.minimum(
                np.sort(np.where(dies, end, np.inf))[:, counts - 1], end.max(axis=1, keepdims=True)
            )
        else:
            dates = np.tile(schedule["times"], (_BATCH, 1))
        chances, seen = [], []
        for date in dates.T[..., None]:
            events, exposure = dies & (end <= date), np.maximum(np.minimum(end, date) - entry, 0)
            at_risk = rate + (exposure @ (1 - arm))[:, None] + np.outer(exposure @ arm, np.exp(grid))
            logs = np.outer(events @ arm, grid) - (1 + events.sum(axis=1))[:, None] * np.log(at_risk)
            chances.append(
                special.softmax(logs - (grid / sd) ** 2 / 2 + np.log(weights), axis=1) @ (grid < 0)
            )
            seen.append([(entry <= date).sum(axis=1), events.sum(axis=1), date[:, 0]])
        reject, accept, last = decide(np.transpose(chances))
        means = np.array(seen)[last, :, np.arange(_BATCH)].T
        names = ("reject", "accept", "expected_total", "expected_events", "expected_duration")
        return dict(zip(names, (reject, accept, *means), strict=True))

    text = f"hazard ~ Gamma(1, rate={rate}); b ~ Normal(0, sd={sd}); t ~ Exp(rate=hazard*exp(b*arm))"
    design = {"accrual": accrual, "dropout": f"Exp(rate={dropout})", **rules}
    return {"text": text, "arm": [0, 1]}, design, {"n": n, **schedule, "at": {"hazard": hazard, "b": b}}, run


def random_simulated(rng: Rng) -> Call:
    category, plan = pick(
        rng, [("with a covariate", _adjusted), ("of several arms", _arms), ("with accrual", _survival)]
    )
    model, design, power, run = plan(rng)
    power["seed"] = int(rng.integers(1 << 30))

    def call(eb: Any, text: str, **_: Any) -> Any:
        constants = {name: each for name, each in model.items() if name != "text"}
        return eb.Design(eb.Model(text, **constants), **design).power(**power)

    return Call(call, model | design | power, f"trials {category}", partial(_questions, run))


def _questions(run: Callable[[], dict[str, Any]], effort: int) -> list[Question]:
    batches, questions = [run() for _ in range(_BATCHES * effort)], []
    for name in batches[0]:
        values = np.concatenate([each[name] for each in batches])
        is_chance = values.dtype == bool
        # The normal law of a mean needs more than a handful of trials that differ from the rest.
        if np.sum(values != np.median(values * 1.0)) > 100:
            unit = 1 if is_chance else values.std()
            answer = Estimate(
                values.mean() / unit, STANDARD_ERRORS * values.std() / unit / np.sqrt(len(values))
            )
            kind, text = "chance" if is_chance else "mean", f"{name} = {values.mean()}"
            questions.append(Question(kind, text, partial(_ask, name, unit), answer, loosest=_LOOSEST))
    return questions


def _ask(name: str, unit: float, power: Any) -> tuple[Any, ...]:
    """The standard error is the one that the report has beside the value."""
    value = getattr(power, name)
    if power.replicates is None:
        return asking.stated(value / unit, power)
    sd = (
        power.sd[name.removeprefix("expected_")]
        if name.startswith("expected_")
        else np.sqrt(value * (1 - value))
    )
    error = sd / unit / np.sqrt(power.replicates)
    return value / unit, STANDARD_ERRORS * error, error
