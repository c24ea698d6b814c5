"""Random models with their data, as text for exactbayes and as functions for the reference."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tools.hunt import families as f
from tools.hunt.extended import Long
from tools.hunt.families import Family
from tools.hunt.priors import Prior, Site, random_prior
from tools.hunt.sufficient import Statistic, statistic_of
from tools.hunt.terms import Rng, Term, decades, nudged, pick, random_link, rounded, rounded_to, spelt

_SHARE_WITH_TWO = 0.2
_NAMES = ("theta", "phi")
_COMMON = [f.NORMAL] * 4 + [f.EXPONENTIAL, f.GAMMA, f.POISSON, f.POISSON, f.BERNOULLI, f.BINOMIAL]
_SINGLES = [*f.FAMILIES.values(), *_COMMON]
_PAIRS = [f.NORMAL] * 7 + [
    f.GAMMA, f.GAMMA, f.INVERSE_GAMMA, f.WEIBULL, f.LOG_NORMAL, f.BETA, f.LOGISTIC, f.GUMBEL, f.STUDENT,
    f.NEGATIVE_BINOMIAL,
]  # fmt: skip


@dataclass(frozen=True)
class Sample:
    """Data as `fit` takes them, and as `points` that each count `weight` times in the likelihood."""

    given: list[float] | dict[str, float]
    points: Any
    weight: Any
    n: int
    total: float | None = None


@dataclass(frozen=True)
class Case:
    """A model and its data. The questions are about the first parameter, theta.

    Attributes:
        truths: The arguments that the data were drawn with; `slots` says which of them each parameter replaces.
        future: One more observation, for the predictive law.
        route: "fit", "update" for the data in two steps, or "quadrature" to forgo closed forms.
    """

    text: str
    family: Family
    truths: list[float]
    slots: list[int]
    sites: list[Site]
    priors: list[Prior]
    statistic: Statistic | None
    sample: Sample
    future: float
    route: str

    def arguments(self, *parameters: Any) -> list[Any]:
        arguments: list[Any] = [Long(each) for each in self.truths]
        for slot, site, value in zip(self.slots, self.sites, parameters, strict=True):
            arguments[slot] = site.link.forward(value)
        return arguments

    def log_likelihood(self, *parameters: Any) -> Any:
        arguments = self.arguments(*(np.asarray(each, dtype=Long)[..., None] for each in parameters))
        return self.sample.weight * self.family.log_density(self.sample.points, *arguments).sum(axis=-1)

    @property
    def landmarks(self) -> list[Any]:
        """The values of theta at which an observation gives the likelihood a kink, a jump or a peak."""
        site = self.sites[0]
        points: Any = np.append(self.sample.points, self.future)
        if self.family is f.WINDOW:
            centre, reach = map(Long, self.truths)
            points = np.append(points - reach, points + reach) if self.slots == [0] else abs(points - centre)
        elif not (self.family.is_rough or self.family in (f.CAUCHY, f.STUDENT)) or self.slots != [0]:
            points = points[-1:] if site.slot == "location" else points[:0]
        return [site.truth, *site.link.inverse(points)]

    @property
    def sharpness(self) -> float:
        """By how much the data and the priors magnify the rounding of their numbers to double precision."""
        offset = abs(self.truths[0]) / self.truths[1] if self.family.slots[0] == "location" else 1
        return float(max((1 + offset) * np.sqrt(self.sample.n), *(prior.sharpness for prior in self.priors)))

    @property
    def description(self) -> str:
        return f"{self.route}(x={self.sample.given})"

    @property
    def category(self) -> str:
        return f"models of {'one parameter' if len(self.sites) == 1 else 'two parameters'}"

    def moved(self, rng: Rng) -> "Case":
        """With its measurements changed in their last places, as far as `fit` can see."""
        given = self.sample.given
        if self.family.is_discrete:
            return self
        if isinstance(given, list):
            given = nudged(rng, np.array(given)).tolist()
        else:
            given = {name: x if name == "n" else float(nudged(rng, x)) for name, x in given.items()}
        return replace(self, sample=replace(self.sample, given=given))

    def with_total(self, total: float) -> "Case":
        assert self.statistic
        return replace(self, sample=_summed(self.statistic, self.sample.n, total))


def random_case(rng: Rng) -> Case:
    while True:
        case = _attempt(rng, rng.random() < _SHARE_WITH_TWO)
        if np.isfinite(
            case.family.log_density(np.append(case.sample.points, case.future), *map(Long, case.truths))
        ).all():
            return case


def _attempt(rng: Rng, is_pair: bool) -> Case:
    family = pick(rng, _PAIRS if is_pair else _SINGLES)
    truths = _truths(rng, family, is_pair)
    slots = [int(each) for each in rng.permutation(2)] if is_pair else [_unknown_slot(rng, family)]
    sites = [
        _site(rng, name, family, truths, slot, not is_pair) for name, slot in zip(_NAMES, slots, strict=False)
    ]
    priors = [_smooth_prior(rng, site) if is_pair else random_prior(rng, site) for site in sites]
    terms = [Term.of(each) for each in truths]
    for slot, site in zip(slots, sites, strict=True):
        terms[slot] = site.link.term(site.name)
    statements = [f"{site.name} ~ {prior.text}" for site, prior in zip(sites, priors, strict=True)]
    text = "; ".join([*statements, f"x ~ {spelt(rng, family, terms)}"])
    statistic = None if is_pair else statistic_of(family, slots[0], truths)
    sample = _sample(rng, family, truths, slots, statistic)
    future = float(family.draw(rng, 1, *truths)[0])
    route = pick(
        rng, ["fit"] * 5 + ["quadrature"] + ["update"] * (isinstance(sample.given, list) and sample.n > 3)
    )
    return Case(text, family, truths, slots, sites, priors, statistic, sample, future, route)


def _unknown_slot(rng: Rng, family: Family) -> int:
    usual = 1 if family in (f.BINOMIAL, f.NEGATIVE_BINOMIAL, f.PARETO) else 0
    return usual if rng.random() < 0.4 else int(rng.integers(len(family.slots)))


def _truths(rng: Rng, family: Family, is_pair: bool) -> list[float]:
    scale = decades(rng, -12, 12) if rng.random() < 0.55 else decades(rng, -1, 2)
    offset = pick(rng, [0, rng.normal(), 10 * rng.normal(), pick(rng, [-1, 1]) * decades(rng, 2, 9)])

    def truth(slot: str) -> float:
        tame = is_pair or rng.random() < 0.7
        rare = decades(rng, -9, -1)
        return {
            "location": rounded_to(offset * scale, scale),
            "scale": scale,
            "shape": decades(rng, -0.2, 1.2) if tame else decades(rng, -1, 4),
            "exponent": pick(rng, [0.5, 2.0, decades(rng, -0.4, 0.6)]),
            "rate": decades(rng, -0.5, 2) if tame else decades(rng, -9, 7),
            "probability": rounded(rng.uniform(0.05, 0.95))
            if tame
            else pick(rng, [rare, 1 - rounded(rare**0.5, 1)]),
            "whole": float(int(decades(rng, 0.3, 2))),
        }[slot]

    return [truth(slot) for slot in family.slots]


def _site(rng: Rng, name: str, family: Family, truths: list[float], slot: int, may_conflict: bool) -> Site:
    kind = family.slots[slot]
    link = random_link(rng, kind)
    unit = abs(link.inverse(truths[1])) if kind == "location" else 1.0
    return Site(name, kind, link, float(link.inverse(truths[slot])), unit, family, may_conflict)


def _smooth_prior(rng: Rng, site: Site) -> Prior:
    """The reference for two parameters needs a smooth density, and cannot tell if a posterior is improper."""
    while True:
        prior = random_prior(rng, site)
        is_safe = prior.is_proper or prior.text == "invariant" or site.family.slots[0] == "location"
        if is_safe and not prior.is_rough and not prior.atoms:
            return prior


def _sample(
    rng: Rng, family: Family, truths: list[float], slots: list[int], statistic: Statistic | None
) -> Sample:
    n = int(decades(rng, 0, 9))
    if rng.random() < 0.65:
        if statistic:
            return _summed(statistic, n, _total(rng, family, truths, statistic, n))
        if family is f.NORMAL:
            return _mean_and_sd(rng, max(n, 4), *truths)
        if family is f.UNIFORM:
            largest = truths[0] * rng.random() ** (1 / n)
            return Sample({"n": n, "max(x)": largest}, np.array([largest], dtype=Long), n, n)
    n = int(decades(rng, 0.7, 1.25) if len(slots) == 2 else decades(rng, 0, pick(rng, [1, 1.5, 2])))
    values = family.draw(rng, n, *truths).astype(float)
    total = float(statistic.forward(values.astype(Long)).sum()) if statistic else None
    return Sample(values.tolist(), values.astype(Long), 1, n, total)


def _total(rng: Rng, family: Family, truths: list[float], statistic: Statistic, n: int) -> float:
    if family in (f.BERNOULLI, f.BINOMIAL):
        return float(rng.binomial(n * int(truths[0] if family is f.BINOMIAL else 1), truths[-1]))
    if family is f.POISSON:
        return float(rng.poisson(n * truths[0]))
    total = float(n * statistic.forward(family.draw(rng, min(n, 2000), *truths).astype(Long)).mean())
    return float(round(total)) if family.is_discrete else total


def _summed(statistic: Statistic, n: int, total: float) -> Sample:
    point = statistic.inverse(np.array([total], dtype=Long) / n)
    return Sample({"n": n, f"sum({statistic.text})": total}, point, n, n, total)


def _mean_and_sd(rng: Rng, n: int, centre: float, scale: float) -> Sample:
    """Half of the values on each side of the mean have the same mean and standard deviation."""
    mean, sd = rng.normal(centre, scale / np.sqrt(n)), scale * float(np.sqrt(rng.chisquare(n - 1) / (n - 1)))
    points = mean + sd * np.sqrt(1 - Long(1) / n) * np.array([-1, 1], dtype=Long)
    return Sample({"n": n, "mean(x)": mean, "sd(x)": sd}, points, n / 2, n)
