"""Random regressions with their data: covariates on natural scales, groups, and censoring."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tools.hunt import responses as r
from tools.hunt.families import Function
from tools.hunt.responses import Response, log_gamma, log_normal, log_student
from tools.hunt.terms import Rng, decades, nudged, pick, rounded, written

COVARIATES = {
    "age": lambda rng, n: rng.integers(18, 85, n),
    "income": lambda rng, n: rng.lognormal(10.5, 0.6, n).round(-1),
    "year": lambda rng, n: rng.integers(1995, 2025, n),
    "treated": lambda rng, n: rng.permutation(n) % 2,
    "height": lambda rng, n: rng.normal(1.7, 0.09, n).round(2),
    "pressure": lambda rng, n: rng.normal(1013, 8, n).round(1),
    "dose": lambda rng, n: rng.permutation(np.resize([0, 0.001, 0.003, 0.01], n)),
    "visits": lambda rng, n: rng.poisson(3, n),
    "score": lambda rng, n: rng.normal(size=n).round(3),
}


class Parameter(NamedTuple):
    """`statement` has a place for the prior's `scale`. `log_prior` is the density of what `name` denotes.

    Where the reference has another variable in its place, `printed` gives `name` from a row of all its parameters.
    """

    name: str
    truth: float
    statement: str
    scale: float
    log_prior: Function
    centre: float = 0.0
    printed: Function | None = None


class Grouping(NamedTuple):
    """Normal effects `name[column]`, and the index of each row's. A second grouping's are multiplied by `values`."""

    name: str
    column: str
    index: Any
    spread: Parameter | float
    values: Any = 1.0

    @property
    def indicators(self) -> Any:
        return np.eye(self.index.max() + 1)[self.index] * np.reshape(self.values, (-1, 1))


@dataclass(frozen=True)
class Regression:
    """A model and its data.

    Attributes:
        coefficients: The intercept, then one for each covariate.
        groupings: None, one, or a second that is crossed with it.
        is_centred: Whether the intercept is written as the mean of the first grouping's effects.
        unit: A change in the linear predictor that matters.
        eta: The linear predictor that the data were drawn with.
        others: More positive parameters, with no units. If `is_correlated`, the first is (1 + r)/(1 - r).
        is_correlated: Whether the two groupings are the same groups, whose two effects have the correlation r.
        ones: What the intercept multiplies.
        log_factor: A factor of the joint density that is not of one parameter or one row, from a row of parameters.
        is_kept: Which rows count.
    """

    response: Response
    covariates: dict[str, Any]
    coefficients: list[Parameter]
    dispersion: Parameter | None
    groupings: list[Grouping]
    is_centred: bool
    unit: float
    eta: Any
    size: Any
    y: Any
    is_censored: Any
    others: tuple[Parameter, ...] = ()
    is_correlated: bool = False
    ones: Any = 1.0
    log_factor: Function | None = None
    is_kept: Any = True

    @property
    def scales(self) -> list[Parameter]:
        """The positive parameters."""
        spreads = [each.spread for each in self.groupings]
        return [each for each in (*spreads, *self.others, self.dispersion) if isinstance(each, Parameter)]

    def spreads(self, scales: Any) -> tuple[Any, Any, Any]:
        """From rows of the positive parameters: the sd of a first effect given the second, the sd of the second, and
        the slope of the first on the second."""
        free, none = iter(scales.T[..., None]), np.zeros((len(scales), 1))
        sds = [
            next(free) if isinstance(each.spread, Parameter) else none + each.spread
            for each in self.groupings
        ]
        first, second = [*sds, none, none][:2]
        if not self.is_correlated:
            return first, second, none[:1]
        angle = np.log(next(free)) / 2
        return first / np.cosh(angle), second, np.tanh(angle) * first / second

    @property
    def parameters(self) -> list[Parameter]:
        return self.coefficients + self.scales

    @property
    def matrix(self) -> Any:
        return np.column_stack([self.ones * np.ones(len(self.y)), *self.covariates.values()])

    @property
    def text(self) -> str:
        statements = [each.statement.format(written(each.scale)) for each in self.parameters]
        terms = ["b0"] * (not self.is_centred) + [f"b{k}*{x}" for k, x in enumerate(self.covariates, 1)]
        for k, (name, column, _, spread, _) in enumerate(self.groupings):
            mean = "b0" if self.is_centred and k == 0 else "0"
            statements.append(f"{name}[{column}] ~ Normal({mean}, sd={spread.name})")
            terms.append(f"{name}[{column}]")
        return "; ".join([*statements, "y ~ " + self.response.text.format(eta=" + ".join(terms))])

    @property
    def columns(self) -> dict[str, Any]:
        sizes = {"size": self.size} if "size" in self.response.text else {}
        return {
            "y": self.y,
            **self.covariates,
            **sizes,
            **{each.column: each.index for each in self.groupings},
        }

    @property
    def description(self) -> str:
        levels = "".join(f", {each.index.max() + 1} of {each.column}" for each in self.groupings)
        return f"{len(self.y)} rows, {self.is_censored.sum()} censored{levels}"

    @property
    def category(self) -> str:
        return f"models of {'up to three' if len(self.parameters) <= 3 else 'four or more'} parameters"

    def log_likelihoods(self, eta: Any, d: Any) -> Any:
        """Of each row, along the last axis."""
        logs = self.response.log_density(self.y, eta, d, self.size)
        if self.is_censored.any():
            logs = np.where(self.is_censored, self.response.log_beyond(self.y, eta, d), logs)
        return logs if np.all(self.is_kept) else np.where(self.is_kept, logs, 0)

    def moved(self, rng: Rng) -> "Regression":
        """With its measurements and its coefficients' priors changed in their last places."""
        return replace(
            self,
            y=nudged(rng, self.y) if self.y.dtype.kind == "f" else self.y,
            covariates={name: nudged(rng, x) for name, x in self.covariates.items()},
            coefficients=[each._replace(scale=nudged(rng, each.scale)) for each in self.coefficients],
        )


def random_regression(rng: Rng, kind: str) -> Regression:
    response = pick(rng, r.RESPONSES[kind])
    unit = 1.0 if response.level else decades(rng, -2, 4)
    dispersion = _dispersion(rng, response, unit)
    most = {"regression": 10 - 1 - bool(dispersion), "groups": 2, "censoring": 4}[kind]
    count = int(rng.integers(kind == "regression", pick(rng, [1, 2, most]) + 1))
    groupings = random_groupings(rng, unit, bool(dispersion)) if kind == "groups" else []
    n = len(groupings[0].index) if groupings else int((count + 2) * rng.uniform(6, 14))
    names = rng.permutation(list(COVARIATES))[:count]
    covariates = {str(name): COVARIATES[name](rng, n).astype(float) for name in names}

    slopes = [0.7 * unit * rng.normal() / np.sqrt(count) / x.std() for x in covariates.values()]
    eta = sum((slope * x for slope, x in zip(slopes, covariates.values(), strict=True)), np.zeros(n))
    intercept = (rng.uniform(*response.level) if response.level else unit * rng.uniform(-2, 20)) - eta.mean()
    reaches = [max(abs(intercept), unit), *(unit / x.std() for x in covariates.values())]
    may_be_flat = not response.level and rng.random() < 0.25
    coefficients = [
        _coefficient(rng, f"b{k}", truth, reach, may_be_flat)
        for k, (truth, reach) in enumerate(zip([intercept, *slopes], reaches, strict=True))
    ]
    eta += intercept
    for each in groupings:
        eta += rng.normal(0, each.spread.truth, each.index.max() + 1)[each.index]

    size = rng.integers(5, 40, n)
    y = response.draw(rng, eta, dispersion.truth if dispersion else 1, size)
    is_censored = np.zeros(n, dtype=bool)
    if kind == "censoring":
        y, is_censored = censored(rng, y, response.censored)
    is_centred = bool(groupings) and rng.random() < 0.5
    return Regression(
        response, covariates, coefficients, dispersion, groupings, is_centred, unit, eta, size, y, is_censored
    )


def _coefficient(rng: Rng, name: str, truth: float, reach: float, is_flat: bool) -> Parameter:
    """The prior is on the coefficient's own scale, or is a round number that is wider."""
    if is_flat:
        return Parameter(name, truth, f"{name} ~ flat", np.inf, np.zeros_like)
    sd = rounded(pick(rng, [2.5 * reach, 10 * reach, max(100, 3 * reach)]))
    if rng.random() < 0.2:
        return Parameter(name, truth, f"{name} ~ {{}}*StudentT(7)", sd, lambda x: log_student(x, sd, 7))
    return Parameter(name, truth, f"{name} ~ Normal(0, sd={{}})", sd, lambda x: log_normal(x, sd))


def _scale(rng: Rng, name: str, truth: float, unit: float, may_be_heavy: bool = True) -> Parameter:
    scale = rounded(unit * pick(rng, [1, 2.5]))
    options = [
        (name, f"{name} ~ HalfNormal(sd={{}})", scale, lambda x: np.log(2) + log_normal(x, scale)),
        (name, f"{name} ~ Exp(mean={{}})", scale, lambda x: -x / scale - np.log(scale)),
        (name, f"{name} ~ |Cauchy(0, {{}})|", scale, lambda x: np.log(2) + log_student(x, scale, 1)),
    ]
    if name == "s":
        rate = rounded(0.001 * unit**2)
        options.append(
            (
                "1/sqrt(t)",
                "t ~ Gamma(0.001, rate={})",
                rate,
                lambda x: log_gamma(x**-2.0, 0.001, np.log(rate)) + np.log(2) - 3 * np.log(x),
            )
        )
    text, *prior = pick(rng, options if may_be_heavy else options[:2])
    return Parameter(text, truth, *prior)


def _dispersion(rng: Rng, response: Response, unit: float) -> Parameter | None:
    if response.dispersion == "shape":
        truth = rng.uniform(0.7, 4)
        return Parameter("d", truth, "d ~ Gamma(2, rate={})", 0.5, lambda x: log_gamma(x, 2, np.log(0.5)))
    return _scale(rng, "d", unit * rng.uniform(0.4, 1.5), unit) if response.dispersion else None


def random_groupings(rng: Rng, unit: float, needs_repeats: bool) -> list[Grouping]:
    """Groups of unequal sizes. A third of the spreads are all but zero."""

    def spread() -> float:
        return unit * pick(rng, [0.01, rng.uniform(0.1, 0.5), rng.uniform(0.5, 1.3)])

    is_crossed, count = rng.random() < 0.35, int(rng.integers(6, 13))
    site = np.repeat(np.arange(count), rng.integers(1 + (needs_repeats or is_crossed), 5, count))
    groupings = [Grouping("a", "site", site, _scale(rng, "s", spread(), unit))]
    if is_crossed:
        batch = np.arange(len(site)) % rng.integers(3, 6)
        groupings.append(Grouping("c", "batch", batch, _scale(rng, "sc", spread(), unit, may_be_heavy=False)))
    return groupings


def censored(rng: Rng, y: Any, side: str) -> tuple[Any, Any]:
    """One limit for all rows, or one for each."""
    seen = rng.uniform(0.35, 0.9) + rng.uniform(-0.1, 0.1, len(y)) * rng.integers(2)
    limits = np.quantile(y, seen if side == "right" else 1 - seen)
    is_censored = y > limits if side == "right" else y < limits
    return np.where(is_censored, limits, y), is_censored
