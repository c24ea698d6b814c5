"""What the studies report, checked, as the columns of a model and as an estimate with a standard error."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats, as_list
from exactbayes.data import Factor, NotNumeric, listing, open_table
from exactbayes.errors import Error
from exactbayes.linear.coding import is_mostly_numbers
from exactbayes.models.binding.sources import Sources
from exactbayes.records import record
from exactbayes.results import DataUsed

# Each way to report a study: its arguments, and what is then measured.
FORMS = {
    ("effect", "se"): "effect",
    ("mean", "sd", "n"): "mean",
    ("mean", "sd", "n", "control_mean", "control_sd", "control_n"): "mean difference",
    ("r", "n"): "Fisher's z",
    ("events", "trials"): "log odds",
    ("events", "trials", "control_events", "control_trials"): "log odds ratio",
}
STANDARDISED = "standardised mean difference"


@record
class Studies:
    """One row an effect or, in a network, one row an arm.

    Attributes:
        measure: What the effects are, such as "log odds ratio".
        labels: Each row's name; `study` is the name of the study that it belongs to.
        columns: What the likelihood takes, by the names in the model's text.
        estimate: Each row's own estimate, with its `se`. For counts they serve plots and I², never the likelihood.
        moderators: Each one's values, by the label of its coefficient. A factor has one for each level but the first.
        unit: The size of an effect that is large, on this scale.
        treatment: In a network, each row's.
    """

    measure: str
    labels: Any
    study: Any
    columns: Mapping[str, Floats]
    estimate: Floats
    se: Floats
    moderators: Mapping[str, Floats]
    levels: Mapping[str, tuple[str, ...]]
    unit: float
    treatment: Any = None
    dropped: int = 0
    source: str | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The studies, in the order of the rows."""
        return tuple(dict.fromkeys(self.study.tolist()))

    @cached_property
    def first(self) -> Any:
        """For each row, the first row of its study."""
        _, starts, codes = np.unique(self.study, return_index=True, return_inverse=True)
        return starts[codes]

    @cached_property
    def moderator_means(self) -> dict[str, Floats]:
        """For each row, each moderator's mean over the rows of its study."""
        first = self.first
        return {
            label: x[first] + np.bincount(first, x - x[first])[first] / np.bincount(first)[first]
            for label, x in self.moderators.items()
        }

    @property
    def is_level(self) -> bool:
        """Whether each study has one arm, so that zero is no special value."""
        return self.measure in ("log odds", "mean")

    @property
    def is_counted(self) -> bool:
        return "events" in self.columns

    @property
    def is_nested(self) -> bool:
        """Whether a study has several effects."""
        return self.treatment is None and len(self.names) < len(self.study)

    @property
    def used(self) -> tuple[DataUsed, ...]:
        what = "the effects" if self.treatment is None else "the arms"
        return (DataUsed(what, len(self.study), self.dropped, source=self.source),)

    @cached_property
    def typical_variance(self) -> float:
        """The variance within a study that I² sets tau² against (Higgins and Thompson 2002)."""
        weights = self.se**-2
        if len(weights) == 1:
            return float(self.se[0] ** 2)
        return float((len(weights) - 1) * weights.sum() / (2 * weights[1:] @ np.cumsum(weights)[:-1]))

    def take(self, kept: Flags) -> Studies:
        columns, moderators = (
            {k: v[kept] for k, v in each.items()} for each in (self.columns, self.moderators)
        )
        rows = {name: getattr(self, name)[kept] for name in ("labels", "study", "estimate", "se")}
        treatment = None if self.treatment is None else self.treatment[kept]
        return replace(self, columns=columns, moderators=moderators, treatment=treatment, **rows)

    def require(self, holds: Flags, problem: str) -> None:
        _require(self.labels, holds, problem)


def read_studies(
    data: Any, numbers: Mapping[str, Any], labels: Mapping[str, Any], moderators: Any, standardised: bool
) -> Studies:
    """`numbers` and `labels` hold the arguments that were given. Rows that lack a number are dropped and counted."""
    measure = _measure(numbers, standardised, "treatment" in labels)
    table = None if data is None else open_table(data)
    if not isinstance(moderators, Mapping):
        named = [] if moderators is None else as_list(moderators)
        if not all(isinstance(each, str) for each in named):
            raise Error("moderators= takes names of columns, or a mapping such as {'dose': [1, 2, 4]}.")
        moderators = {table.find(each) if table else each: each for each in named}
    keyed = {f"the moderator {name}": each for name, each in moderators.items()}
    sources = Sources({**numbers, **labels, **keyed}, table)
    words = [key for key in keyed if _is_factor(sources, key)]
    sources = sources.load([*numbers, *(key for key in keyed if key not in words)], [*labels, *words])
    values = {name: sources.numbers(name) for name in (*numbers, *keyed) if name not in words}
    factors = {name: sources.factor(name) for name in (*labels, *words)}
    size = _common_size({**values, **{name: each.codes for name, each in factors.items()}})
    values = {name: np.broadcast_to(each, size) for name, each in values.items()}
    kept = ~np.any([*map(np.isnan, values.values()), *(factors[key].codes < 0 for key in words)], axis=0)
    if not kept.any():
        raise Error("There is no study that has all of its numbers.")
    values = {name: each[kept] for name, each in values.items()}
    texts = {name: _texts(factors[name], kept, name) for name in labels}
    study = texts.get("study", texts.get("labels", (1 + np.flatnonzero(kept)).astype(str)))
    names = texts.get("labels", study)
    if "study" not in texts:
        _require(
            names,
            ~is_repeat(study),
            "the label is used twice. If the rows are of one study, give it as study=",
        )
    _check(names, values)
    coded, levels = dict[str, Floats](), dict[str, tuple[str, ...]]()
    for name, key in zip(map(str, moderators), keyed, strict=True):
        if key in words:
            own = _texts(factors[key], kept, key)
            levels[name] = tuple(each for each in factors[key].levels if each in own)
            coded |= {f"{name}[{each}]": (own == each) * 1.0 for each in levels[name][1:]}
        else:
            coded[name] = values[key]
        if not np.ptp(factors[key].codes[kept] if key in words else values[key]):
            raise Error(f"The moderator {name} has the same value in every study. Leave it out.")
    estimate, se, unit = _estimates(measure, values)
    columns = {name: values[name] for name in numbers} if "events" in numbers else {"y": estimate, "se": se}
    rest = (texts.get("treatment"), int(np.sum(~kept)), table.name if table else None)
    return Studies(measure, names, study, columns, estimate, se, coded, levels, unit, *rest)


def is_repeat(keys: Any) -> Flags:
    """Whether each has come before."""
    repeats = np.ones(len(keys), dtype=bool)
    repeats[np.unique(keys, return_index=True, axis=0)[1]] = False
    return repeats


def _measure(numbers: Mapping[str, Any], standardised: bool, is_network: bool) -> str:
    measure = next((each for form, each in FORMS.items() if numbers.keys() == set(form)), None)
    if measure is None:
        forms = "; or ".join(", ".join(form) for form in FORMS)
        raise Error(f"Give {forms}. Here there is {listing(list(numbers)) or 'none of them'}.")
    if is_network and (measure not in ("mean", "log odds") or standardised):
        raise Error("A network has one row an arm: give events and trials, or the raw mean, sd and n.")
    if standardised and measure not in ("effect", "mean difference"):
        raise Error(
            "standardised= is for the means of two arms, or for effects that are standardised already."
        )
    if is_network:
        return "mean difference" if measure == "mean" else "log odds ratio"
    return STANDARDISED if standardised else measure


def _is_factor(sources: Sources, key: str) -> bool:
    try:
        sources.numbers(key)
    except NotNumeric:
        if is_mostly_numbers(sources.factor(key)):
            raise
        return True
    column = sources.column_of(key)
    return bool(column and sources.table and sources.table.is_categorical(column))


def _common_size(columns: Mapping[str, Any]) -> int:
    sizes = {name: len(each) for name, each in columns.items() if np.ndim(each)}
    if len(set(sizes.values())) > 1:
        lengths = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise Error(f"Give one value for each row: {lengths}.")
    return next(iter(sizes.values()), 1)


def _texts(factor: Factor, kept: Flags, name: str) -> Any:
    for row in np.flatnonzero(kept & (factor.codes < 0)):
        raise Error(f"Row {row + 1} has no value for {name}. Give it one, or leave the row out.")
    return np.array(factor.levels, dtype=str)[factor.codes[kept]]


def _require(names: Any, holds: Flags, problem: str) -> None:
    for row in np.flatnonzero(~holds):
        raise Error(f"In study {names[row]}, {problem}.")


def _check(names: Any, values: Mapping[str, Floats]) -> None:
    for name, each in values.items():
        role = name.removeprefix("control_")
        _require(names, np.isfinite(each), f"{name} must be finite")
        if role in ("se", "sd"):
            _require(names, each > 0, f"{'the standard error' if role == 'se' else name} must be positive")
        elif role == "r":
            _require(names, abs(each) < 1, "r must lie between -1 and 1")
        elif role in ("n", "trials", "events"):
            least = 4 if "r" in values else {"n": 2, "trials": 1, "events": 0}[role]
            _require(
                names, (each >= least) & (each % 1 == 0), f"{name} must be a whole number, {least} or more"
            )
        if role == "events":
            trials = name.replace("events", "trials")
            _require(names, each <= values[trials], f"there are more {name} than {trials}")


def _estimates(measure: str, v: Mapping[str, Floats]) -> tuple[Floats, Floats, float]:
    """Each row's estimate and standard error, and the scale's unit."""
    if "effect" in v:
        size = 2 * float(np.sqrt(np.mean(v["effect"] ** 2) + np.median(v["se"]) ** 2))
        return v["effect"], v["se"], 1.0 if measure == STANDARDISED else size
    if "r" in v:
        return np.arctanh(v["r"]), (v["n"] - 3) ** -0.5, 0.5
    if "events" in v:
        arms = [arm for arm in ("", "control_") if f"{arm}events" in v]
        cells = np.array([[v[f"{arm}events"], v[f"{arm}trials"] - v[f"{arm}events"]] for arm in arms])
        cells = cells + 0.5 * (cells == 0).any(axis=(0, 1))
        log_odds = np.log(cells[:, 0] / cells[:, 1])
        return log_odds[0] - log_odds[1:].sum(axis=0), np.sqrt((1 / cells).sum(axis=(0, 1))), 1.0
    if "control_mean" not in v:
        return v["mean"], v["sd"] / np.sqrt(v["n"]), float(np.median(v["sd"]))
    n, m, difference = v["n"], v["control_n"], v["mean"] - v["control_mean"]
    pooled = np.sqrt(((n - 1) * v["sd"] ** 2 + (m - 1) * v["control_sd"] ** 2) / (n + m - 2))
    if measure != STANDARDISED:
        return difference, np.sqrt(v["sd"] ** 2 / n + v["control_sd"] ** 2 / m), float(np.median(pooled))
    hedges_g = (1 - 3 / (4 * (n + m) - 9)) * difference / pooled
    return hedges_g, np.sqrt(1 / n + 1 / m + hedges_g**2 / (2 * (n + m))), 1.0
