"""Each family's law of the response, as a template in the notation, and the options that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from exactbayes.data import listing
from exactbayes.errors import Error, suggest


@dataclass(frozen=True)
class ResponseFamily:
    """`eta` is the linear predictor, and `mu` the mean response.

    Attributes:
        parameter: The one that the law has beside `eta`.
        ratio: What the exponential of a coefficient is called, where that is the custom.
        from_start: The law of the time that is left at `start`, which is in `unit`s, for a time that has a memory.
    """

    title: str
    draw: str
    mean: str = ""
    options: tuple[str, ...] = ()
    parameter: str = ""
    ratio: str = ""
    from_start: str = ""


_COUNT = "{exposure}exp({eta})"
FAMILIES = {
    "normal": ResponseFamily("linear", "Normal({mu}, sd={sigma})", "{eta}", parameter="sigma"),
    "student": ResponseFamily("robust", "StudentT({df}, loc={mu}, scale={sigma})", "{eta}", ("df",), "sigma"),
    "lognormal": ResponseFamily(
        "lognormal",
        "LogNormal(meanlog={eta}, sdlog={sigma})",
        "exp({eta} + {sigma}^2/2)",
        (),
        "sigma",
        "ratio",
    ),
    "binomial": ResponseFamily(
        "logistic",
        "Binomial({trials}, {mu})",
        "logistic({eta})",
        ("trials", "link", "levels"),
        "",
        "odds ratio",
    ),
    "poisson": ResponseFamily("Poisson", "Poisson({mu})", _COUNT, ("exposure",), "", "rate ratio"),
    "negative-binomial": ResponseFamily(
        "negative binomial",
        "NegativeBinomial(mean={mu}, shape={shape})",
        _COUNT,
        ("exposure",),
        "shape",
        "rate ratio",
    ),
    "ordinal": ResponseFamily(
        "ordinal", "Ordinal({eta}, cuts=[{cuts}], levels=[{levels}])", "", ("levels",), "", "odds ratio"
    ),
    "exponential": ResponseFamily(
        "exponential", "Exp(rate=exp({eta}))", "", ("event", "breaks"), "", "hazard ratio"
    ),
    "weibull": ResponseFamily(
        "Weibull",
        "Exp(rate=exp({eta}))^(1/{shape})",
        "",
        ("event", "breaks"),
        "shape",
        "hazard ratio",
        "|{unit}|*((|{start}|^{shape} + Exp(rate=exp({eta})))^(1/{shape}) - |{start}|)",
    ),
}
_LINKS: dict[str, dict[str, Any]] = {
    "logit": {},
    "probit": {"title": "probit", "mean": "Phi({eta})", "ratio": ""},
    "cloglog": {"title": "complementary log-log", "mean": "1 - exp(-exp({eta}))", "ratio": "hazard ratio"},
}
_OTHER_NAMES = {
    "gaussian": "normal",
    "t": "student",
    "bernoulli": "binomial",
    "logistic": "binomial",
    "negativebinomial": "negative-binomial",
    "negbinomial": "negative-binomial",
    "cumulative": "ordinal",
}


def family_named(given: str, options: Mapping[str, Any]) -> tuple[str, ResponseFamily]:
    """The family's own name, and the family with its link. An option that it does not take is refused."""
    name = str(given).strip().casefold().replace("_", "-").replace(" ", "-")
    if (name := _OTHER_NAMES.get(name, name)) not in FAMILIES:
        raise Error(f"There is no family {given}.{suggest(name, FAMILIES)} There are: {', '.join(FAMILIES)}.")
    for option in sorted(options.keys() - {"weights", *FAMILIES[name].options}):
        takers = " or ".join(key for key, each in FAMILIES.items() if option in each.options)
        if not takers:
            own = listing([*FAMILIES[name].options, "weights"])
            raise Error(f"There is no option {option}=. The {name} family takes {own}.")
        raise Error(f"{option}= is for the family {takers}, and this one is {name}.")
    if (link := str(options.get("link", "logit"))) not in _LINKS:
        raise Error(f"There is no link {link}.{suggest(link, _LINKS)} There are: {', '.join(_LINKS)}.")
    return name, replace(FAMILIES[name], **_LINKS[link])
