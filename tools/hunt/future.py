"""Questions about data not yet seen: predictive laws, and the power of a study with one look."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from exactbayes import Design
from tools.hunt import asking
from tools.hunt.extended import Long
from tools.hunt.families import Function
from tools.hunt.integration import Cloud, Estimate, cleaned
from tools.hunt.reference import Reference, log_tail
from tools.hunt.setting import Ask, Question, Setting
from tools.hunt.terms import decades, pick, written
from tools.hunt.trials import Trial

# The predictive chances rest on SciPy's distribution functions, which are trusted this far.
_CDF_ERROR = 2e-13
_LOG_LEAST_CHANCE = -9
_TIE = 1e-12


def predictives(setting: Setting) -> Iterator[Question]:
    case, x = setting.case, setting.case.future
    if setting.rng.random() < 0.5:
        method = "logpmf" if case.family.is_discrete else "logpdf"
        ask = asking.of_predictive("x", 1, method, x)
        yield setting.question("predictive", f"x: {method}({x})", ask, _log_density(setting))
    else:
        yield from _chance(setting, "x", 1, x, lambda *given: case.family.cdf(x, *given))
    if statistic := case.statistic:
        m = int(decades(setting.rng, 0.4, 2))
        total = float(statistic.forward(case.family.draw(setting.rng, m, *case.truths).astype(Long)).sum())
        text = f"sum({statistic.text})"
        yield from _chance(
            setting, text, m, total, lambda *given: statistic.at_most(total, m, *given).quickly()
        )


def _log_density(setting: Setting) -> Estimate:
    case = setting.case

    def log_mean(cloud: Cloud) -> Any:
        logs = case.family.log_density(Long(case.future), *case.arguments(*cloud.points))
        return Cloud(cloud.points, cleaned(cloud.logs + logs)).log_mass() - cloud.log_mass()

    return setting.after.estimate(log_mean)


def _chance(setting: Setting, statistic: str, m: int, x: float, cdf: Function) -> Iterator[Question]:
    """`cdf` is the chance of at most x, from the family's arguments."""

    def log_mean(cloud: Cloud) -> Any:
        live = cloud.logs > cloud.logs.max() - 45
        cloud = Cloud(tuple(each[live] for each in cloud.points), cloud.logs[live])
        arguments = setting.case.arguments(*cloud.points)
        return np.log(cloud.expect(cdf(*(np.clip(each, -1e300, 1e300).astype(float) for each in arguments))))

    value, error = setting.after.estimate(log_mean)
    if value > _LOG_LEAST_CHANCE:
        answer = Estimate(value, error + float(_CDF_ERROR * np.exp(-value)))
        ask = asking.of_predictive(statistic, m, "logcdf", x)
        yield setting.question("predictive", f"{statistic} of {m}: logcdf({x})", ask, answer)


def power(setting: Setting) -> Iterator[Question]:
    """The rule's threshold is read off at the observed total, which makes that total the boundary.

    That holds for any prior, because each family with a statistic has a monotone likelihood ratio.
    """
    case, cut, n, total = setting.case, setting.low, setting.case.sample.n, setting.case.sample.total
    if not case.statistic or total is None or setting.rng.random() < 0.3:
        return
    after, truth = setting.after, float(pick(setting.rng, setting.marks))
    if case.family.is_discrete:
        after = Reference(case.with_total(total + 0.5)).posterior([cut], setting.marks)
    *sides, tail = (
        case.statistic.at_most(Long(total), Long(n), *case.arguments(Long(theta)))
        for theta in (*setting.marks[::2], truth)
    )
    odds, fall = after.log_odds_against(lambda t: t <= cut), sides[0].quickly() - sides[1].quickly()
    if not (abs(odds.value) < 6 and abs(fall) > 1e-3 and 1e-6 < tail.quickly() < 1 - 1e-6):
        return
    value, error = log_tail(tail._replace(is_upper=tail.is_upper != (fall > 0)))
    null, (rule, rule_error) = f"theta <= {written(cut)}", _rule_at(setting, odds)
    # How fast the power moves with the log odds, at most: a prior that outweighs the data makes that faster.
    leverage = 0 if case.family.is_discrete else float(10 / abs(fall))
    error += leverage * (rule_error + _TIE * (1 + float(np.exp(odds.value))))
    yield Question(
        "power",
        f"null={null!r}, reject={rule!r}, n={n}, at={truth}",
        _log_power(null, rule, n, truth, float(np.exp(value))),
        Estimate(value, error),
        setting.rounding(value) * (1 + leverage),
    )


def power_of_trial(trial: Trial) -> Question:
    rule, n = f"p0 < {trial.threshold}", trial.repeats * len(trial.matrix)
    at = {f"b{k}": float(truth) for k, truth in enumerate(trial.truths)}

    def ask(model: Any) -> tuple[Any, ...]:
        found = Design(model, null="b1 <= 0", reject=rule).power(n=n, at=at)
        return asking.stated(found.reject, found)

    return Question("power", f"{rule}, n={n}, at={at}", ask, trial.power(), loosest=0.005)


def _rule_at(setting: Setting, odds: Estimate) -> tuple[str, float]:
    """A rule that holds once the log odds against `theta <= low` pass these, and the error of its threshold."""
    p0, cut = 1 / (1 + np.exp(odds.value)), setting.low
    rules = [
        (f"p0 < {written(p0)}", odds.error),
        (f"P(theta > {written(cut)}) > {written(1 - p0)}", odds.error),
    ]
    factor = odds.minus(setting.before.log_odds_against(lambda t: t <= cut))
    if setting.prior.is_proper and abs(factor.value) < 600:
        rules += [(f"bf10 > {written(np.exp(factor.value))}", factor.error)] * 2
    return pick(setting.rng, rules)


def _log_power(null: str, rule: str, n: int, truth: float, expected: float) -> Ask:
    def ask(posterior: Any) -> tuple[Any, Any]:
        found = Design(posterior.experiment, null=null, reject=rule).power(n=n, at={"theta": truth})
        # A simulation states the standard error of the chance, not of its logarithm.
        return asking.log(found.reject), asking.bound(found) / (
            expected if found.method == "simulation" else 1
        )

    return ask
