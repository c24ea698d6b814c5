"""Random priors near a true value: named, truncated, mixed, written as a density, discrete or improper."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import inf, log, log1p

from tools.hunt import families as f
from tools.hunt.extended import Long, only
from tools.hunt.families import Family, Function
from tools.hunt.terms import Link, Rng, Term, decades, pick, rounded, rounded_to, spelt, written

DOMAINS = {"real": (-inf, inf), "positive": (0, inf), "unit": (0, 1)}


@dataclass(frozen=True)
class Prior:
    """A prior's text and its meaning, up to a constant.

    Attributes:
        log_density: None if it has only atoms.
        landmarks: Where the density may have a kink, a jump or a narrow peak.
        atoms: The log mass at each point that has one.
        sharpness: Its distance from zero over its width, by which it magnifies rounding.
    """

    kind: str
    text: str
    log_density: Function | None
    low: Any
    high: Any
    landmarks: tuple[Any, ...] = ()
    atoms: tuple[tuple[float, Any], ...] = ()
    is_rough: bool = False
    sharpness: float = 1.0

    @property
    def is_proper(self) -> bool:
        return self.kind != "improper"


@dataclass(frozen=True)
class Site:
    """Where a prior is wanted: near `truth`, which one observation locates to about `unit`."""

    name: str
    slot: str
    link: Link
    truth: float
    unit: float
    family: Family
    may_conflict: bool


def random_prior(rng: Rng, site: Site) -> Prior:
    if site.link.domain == "whole":
        return _whole(rng, site)
    return pick(rng, [_named] * 7 + [_truncated, _truncated, _mixed, _mixed, _improper, _improper, _density])(
        rng, site
    )


def _of_family(rng: Rng, family: Family, arguments: list[float], centre: float, width: float) -> Prior:
    exact = [Long(each) for each in arguments]
    low, high = family.support(*exact)
    text = spelt(rng, family, [Term.of(each) for each in arguments])
    landmarks = (low, high, *(centre + k * width for k in (-8, -1, 0, 1, 8)))
    return Prior(
        "named", text, lambda t: family.log_density(t, *exact), low, high, landmarks, (), family.is_rough,
        abs(centre) / width,
    )  # fmt: skip


def _named(rng: Rng, site: Site) -> Prior:
    miss = rng.normal() * (12 if site.may_conflict and rng.random() < 0.12 else 1)
    return {"real": _on_line, "positive": _on_half_line, "unit": _on_unit}[site.link.domain](rng, site, miss)


def _on_line(rng: Rng, site: Site, miss: float) -> Prior:
    width = rounded(site.unit * decades(rng, -1.5, 4 if site.slot == "location" else 1))
    centre = rounded_to(site.truth + miss * width, width)
    family = pick(rng, [f.NORMAL] * 5 + [f.CAUCHY, f.STUDENT, f.LAPLACE, f.LOGISTIC, f.GUMBEL, f.WINDOW])
    shapes = [decades(rng, 0, 1.5)] if family is f.STUDENT else []
    return _of_family(rng, family, [centre, width, *shapes], centre, width)


def _on_half_line(rng: Rng, site: Site, miss: float) -> Prior:
    shape = pick(rng, [1, 2, 0.5, decades(rng, -0.5, 2), decades(rng, 0, 1), decades(rng, -2, 5)])
    width = min(1, shape**-0.5)
    centre, spread = site.truth * np.exp(miss * width), decades(rng, -1, 0.5)
    conjugate = [(f.GAMMA, centre / shape, shape), (f.INVERSE_GAMMA, centre * shape, shape)]
    others = [
        (f.EXPONENTIAL, centre), (f.LOG_NORMAL, centre, spread), (f.WEIBULL, centre, 1 / spread),
        (f.HALF_NORMAL, centre), (f.HALF_CAUCHY, centre), (f.UNIFORM, 5 * centre),
        (f.PARETO, centre / 3, decades(rng, -0.5, 1)), (f.BETA_PRIME, centre, shape, shape + 1),
    ]  # fmt: skip
    family, *arguments = pick(rng, conjugate * 4 + others)
    return _of_family(rng, family, [rounded(each) for each in arguments], centre, centre * width)  # type: ignore[arg-type]


def _on_unit(rng: Rng, site: Site, miss: float) -> Prior:
    size = decades(rng, 0, 4)
    centre = 1 / (1 + (1 / site.truth - 1) * np.exp(miss / np.sqrt(size)))
    informed = (rounded(0.5 + size * centre), rounded(0.5 + size * (1 - centre)))
    a, b = pick(rng, [(1, 1), (0.5, 0.5), (decades(rng, -1.5, 1), decades(rng, 0, 1)), informed, informed])
    if rng.random() < 0.15:
        return _of_family(rng, *pick(rng, [(f.POWER, [a]), (f.UNIFORM, [1.0])]), 0.5, 0.5)
    return _of_family(rng, f.BETA, [a, b], a / (a + b), np.sqrt(a * b / (a + b) ** 3))


def _range_near(rng: Rng, site: Site) -> tuple[float, float]:
    """An interval that mostly holds the truth, and sometimes lies beside it."""
    below, above = decades(rng, -1.5, 1), decades(rng, -1.5, 1)
    if site.may_conflict and rng.random() < 0.2:
        below, above = -below, below + above
    if site.link.domain == "real":
        low, high = (rounded_to(site.truth + k * site.unit, site.unit / 10) for k in (-below, above))
    elif site.link.domain == "positive":
        low, high = (rounded(site.truth * np.exp(k), 4) for k in (-below, above))
    else:
        low, high = (rounded(1 / (1 + (1 / site.truth - 1) * np.exp(k)), 12) for k in (below, -above))
    least, most = DOMAINS[site.link.domain]
    return pick(rng, [(low, high), (low, high), (least, high), (low, most)])


def _cut(prior: Prior, low: float, high: float) -> Prior:
    text = f"truncate({prior.text}, {written(low)}, {written(high)})"
    return replace(prior, text=text, low=max(prior.low, low), high=min(prior.high, high))


def _truncated(rng: Rng, site: Site) -> Prior:
    low, high = _range_near(rng, site)
    if np.isfinite(high) and low not in (0, -inf) and rng.random() < 0.3:
        return replace(_cut(_improper(rng, site), low, high), kind="truncated")
    cut = _cut(whole := _named(rng, site), low, high)
    return replace(cut, kind="truncated") if cut.low < cut.high else whole


def _mixed(rng: Rng, site: Site) -> Prior:
    first, second, weight = _named(rng, site), _named(rng, site), pick(rng, [0.5, 0.25, 0.9, 0.001])
    weights, shares = f"[{weight}, {1 - weight:.3g}]", (log(Long(weight)), log1p(-Long(weight)))

    def part(prior: Prior, share: Any, t: Any) -> Any:
        assert prior.log_density
        return only((t >= prior.low) & (t <= prior.high), share + prior.log_density(t))

    if rng.random() < 0.3:
        spike = rounded_to(site.truth, site.unit) if site.link.domain == "real" else rounded(site.truth, 6)
        return replace(
            second, kind="spike", text=f"Mixture({weights}, [Point({written(spike)}), {second.text}])",
            log_density=lambda t: part(second, shares[1], t), atoms=((spike, shares[0]),),
        )  # fmt: skip
    return Prior(
        "mixture", f"Mixture({weights}, [{first.text}, {second.text}])",
        lambda t: np.logaddexp(part(first, shares[0], t), part(second, shares[1], t)),
        min(first.low, second.low), max(first.high, second.high), first.landmarks + second.landmarks, (),
        is_rough=True, sharpness=max(first.sharpness, second.sharpness),
    )  # fmt: skip


def _improper(rng: Rng, site: Site) -> Prior:
    """Each option is a text and the powers of t and of 1 - t in its density."""
    domain, name = site.link.domain, site.name
    options: list[tuple[str, float, float]] = {
        "real": [("flat", 0, 0)],
        "positive": [
            ("truncate(flat, 0, inf)", 0, 0),
            *((f"density({name}^{p}, 0, inf)", p, 0) for p in (-1, -0.5, -2)),
        ],
        "unit": [(f"density(1/{name}, 0, 1)", -1, 0)],
    }[domain]  # type: ignore[assignment]
    if site.slot == "location" or (site.slot == "scale" and domain == "positive"):
        names = ["invariant"] * 3 + ["jeffreys"] * (not site.family.is_rough)
        options += [(each, -(site.slot == "scale"), 0) for each in names]
    if site.link.is_plain and site.family is f.POISSON:
        options += [("jeffreys", -0.5, 0), ("flat", 0, 0)]
    if site.link.is_plain and site.family in (f.BERNOULLI, f.BINOMIAL):
        options += [("jeffreys", -0.5, -0.5), ("flat", 0, 0)]
    text, a, b = pick(rng, options)
    kind = "density" if domain == "unit" and a > -1 else "improper"
    return Prior(kind, text, lambda t: 0 * t + (a and a * log(t)) + (b and b * log1p(-t)), *DOMAINS[domain])


def _density(rng: Rng, site: Site) -> Prior:
    t, (low, high) = site.name, DOMAINS[site.link.domain]
    centre = rounded_to(site.truth, site.unit) if site.link.domain == "real" else 0.0
    width = rounded(decades(rng, 0, 1) * (site.unit if site.link.domain == "real" else site.truth))
    z = f"({t} - {Term.of(centre)})/{written(width)}" if centre else f"{t}/{written(width)}"
    options: list[tuple[str, Function]] = [
        (f"exp(-({z})^4)", lambda z: -(z**4)),
        (f"1/(1 + |{z}|^3)", lambda z: -log1p(abs(z) ** 3)),
        (f"(1 + ({z})^2)*exp(-({z})^2)", lambda z: log1p(z * z) - z * z),
        (f"exp(-sqrt(1 + ({z})^2))", lambda z: -np.sqrt(1 + z * z)),
    ]
    text, shape = pick(rng, options)
    return Prior(
        "density", f"density({text}, {written(low)}, {written(high)})", lambda t: shape((t - centre) / width),
        low, high, (centre - width, centre, centre + width), (), "|" in text, abs(centre) / width,
    )  # fmt: skip


def _whole(rng: Rng, site: Site) -> Prior:
    top = int(site.truth * rng.uniform(1, 4)) + 2
    values: Any = np.arange(1, 3 * top + 200, dtype=Long)
    text, logs = pick(rng, [
        (f"DiscreteUnif(1, {top})", only(values <= top, Long(0))),
        (f"mass(1/{site.name}, 1, {top})", only(values <= top, -log(values))),
        (f"1 + Poisson({top // 2})", f.POISSON.log_density(values - 1, Long(top // 2))),
    ])  # fmt: skip
    atoms = tuple((float(value), mass) for value, mass in zip(values, logs, strict=True) if mass > -inf)
    return Prior("discrete", text, None, 1, atoms[-1][0], atoms=atoms)
