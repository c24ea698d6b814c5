"""The priors that a user gives, by label, by term or by kind, and the defaults, which follow the data's scale."""

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from exactbayes.data import listing
from exactbayes.errors import Error, suggest
from exactbayes.formulas.layout import Group, ModelFrame
from exactbayes.laws import Law
from exactbayes.laws.algebra import as_law
from exactbayes.linear.coding import Multiplicand, Regressor
from exactbayes.linear.formula import lone_term
from exactbayes.notation import free_names, parse_expression

SCALE = 2.5
"""The prior sd of a coefficient, in units of the response for one sd of its predictor."""
_DIGITS = 6


def intercepts_of(layout: ModelFrame) -> list[str]:
    """The labels of the intercept, or of what stands in its place."""
    if layout.kind == "ordinal":
        return [f"cut[{level}]" for level in layout.outcomes[:-1]]
    pieces = range(1, len(layout.edges))
    return [f"Intercept[{k}]" for k in pieces] if len(pieces) > 1 else ["Intercept"]


def effect_label(kind: str, group: Group, effect: Regressor | None) -> str:
    return f"{kind}_{group.label}" + (f"_{effect.label}" if effect else "")


def kinds_of(layout: ModelFrame) -> dict[str, str]:
    """Each parameter's label, in the order of the printout, and its kind."""
    kinds = [(label, label.partition("[")[0]) for label in intercepts_of(layout)]
    kinds += [(each.label, "coefficients") for each in layout.predictors]
    for group in layout.groups:
        kinds += [(effect_label("sd", group, each), "sd") for each in group.effects]
        kinds += [(f"cor_{group.label}", "cor")] * group.is_correlated
    kinds += [(layout.family.parameter,) * 2] * bool(layout.family.parameter)
    labels = [label for label, _ in kinds]
    for label in (each for each in labels if labels.count(each) > 1):
        raise Error(f"Two parameters would be called {label}. Rename that column, or write its term once.")
    return dict(kinds)


def labels_named(layout: ModelFrame, text: str) -> list[str]:
    """A parameter by its label, or the coefficients of a term, which may be spelt in any way."""
    if (label := text.replace("`", "").strip()) in kinds_of(layout):
        return [label]
    term = lone_term(text)
    return [
        each.label
        for each in layout.predictors
        if each.term == term or str(each.term).replace("`", "") == label
    ]


def checked_priors(priors: Any) -> dict[str, Any]:
    if not isinstance(priors, Mapping | None):
        raise Error("priors= maps names to laws, as in {'coefficients': 'Normal(0, sd=1)'}.")
    return dict(priors or {})


def resolved(layout: ModelFrame, given: Mapping[str, Any]) -> dict[str, Any]:
    """The prior of each parameter that has one. Its own comes before its term's, and that before its kind's."""
    kinds = kinds_of(layout)
    named = {
        key: labels_named(layout, str(key)) or [label for label, kind in kinds.items() if kind == key]
        for key in given
    }
    for key in (str(key) for key, labels in named.items() if not labels):
        known = list(
            dict.fromkeys([*kinds, *(str(each.term) for each in layout.predictors), *kinds.values()])
        )
        raise Error(
            f"priors= names {key}, which is no parameter of this model.{suggest(key, known)} It can name "
            f"{listing(known)}."
        )
    widest_first = sorted(given, key=lambda key: (key in kinds, key not in kinds.values()))
    found = {label: given[key] for key in widest_first for label in named[key]}
    if 0 < sum(label in found for label in intercepts_of(layout)) < len(intercepts_of(layout)):
        raise Error(f"Give a prior to all of {listing(intercepts_of(layout))}, or to none.")
    return found


def written(label: str, prior: Any) -> str | None:
    """A prior as one expression of the notation. None for a law that has no exact text."""
    if isinstance(prior, Law):
        if all(isinstance(value, float | int) for value in prior.params.values()):
            text = f"{prior.family}({', '.join(f'{key}={float(value)!r}' for key, value in prior.params.items())})"
            with suppress(Error):
                return str(parse_expression(text)) if as_law(text).params == prior.params else None
        return None
    if not isinstance(prior, str):
        raise Error(f"The prior of {label} must be a law, such as 'Normal(0, sd=1)', not {prior!r:.40}.")
    node = parse_expression(prior)
    for first in free_names(node).values():
        raise first.refuse(
            f"The prior of {label} may hold only numbers. To link parameters, edit the model's text."
        )
    return str(node)


class CentreAndSpread(NamedTuple):
    """Where some values lie, to a few digits of their spread. That of two values is the distance between them."""

    centre: float
    spread: float


class Scales:
    """What the default priors take from the rows.

    Attributes:
        unit: Of the linear predictor: the sd of a measured response, and 1 on the scale of a link.
        locations: A typical value of the linear predictor, for each intercept.
        dispersion: A negative binomial shape that adds about a tenth to the Poisson variance.
        times: The unit of a Weibull law's times in each piece: the mean of those that reach it, cut at its end.
    """

    def __init__(self, layout: ModelFrame) -> None:
        self._columns = columns = layout.rows.columns
        self._weights, self._places = (
            layout.option(columns, "trials"),
            dict[tuple[Multiplicand, ...], CentreAndSpread](),
        )
        y, location, self.unit = columns.numbers[layout.response], 0.0, 1.0
        self.dispersion = short(10 * max(y.mean(), 1))
        self.times = [1.0] * len(intercepts_of(layout))
        if layout.family.parameter == "sigma":
            y = np.log(y) if layout.kind == "lognormal" else y
            if not np.ptp(y):
                raise Error(f"{layout.response} is constant: it has the same value in every complete row.")
            location, self.unit = y.mean(), short(y.std())
        elif layout.is_survival:
            location = math.log((layout.option(columns, "event").sum() + 0.5) / y.sum())
            if layout.kind == "weibull":
                self.times = [short(np.minimum(y[y > a], b).mean()) for a, b in pairwise(layout.edges)]
        elif "exposure" in layout.family.options:
            location = math.log((y.sum() + 0.5) / layout.option(columns, "exposure").sum())
        self.locations = [_rounded(location + math.log(each), self.unit) for each in self.times]

    def place(self, *parts: Multiplicand) -> CentreAndSpread:
        if parts not in self._places:
            x, weights = self._columns.value(*parts), self._weights / self._weights.sum()
            centre, low, high = float(weights @ x), x.min(), x.max()
            spread = (
                high - low if np.all((x == low) | (x == high)) else math.sqrt(weights @ (x - centre) ** 2)
            )
            self._places[parts] = CentreAndSpread(_rounded(centre, spread or 1.0), spread)
        return self._places[parts]

    def of(self, predictor: Regressor | None) -> float:
        """The size of a coefficient that moves the linear predictor by one unit over its predictor's spread."""
        size = self.unit
        for part in predictor.parts if predictor else ():
            if not (spread := self.place(part).spread):
                raise Error(
                    f"{part.node} is constant: it has the same value in every complete row. Leave it out."
                )
            size /= spread
        return size


def short(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}")


def _rounded(number: float, spread: float) -> float:
    return round(float(number), _DIGITS - 2 - math.floor(math.log10(spread))) + 0.0
