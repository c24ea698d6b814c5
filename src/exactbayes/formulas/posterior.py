"""The posterior of a formula's model, under its labels, and what people ask of a regression next."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data import as_numbers, find_label, label_of, listing, open_table
from exactbayes.errors import Error, suggest
from exactbayes.formulas.labelled import LabelledPosterior
from exactbayes.formulas.layout import CompleteRows
from exactbayes.formulas.means import Means, new_rows
from exactbayes.formulas.notes import prior_decides
from exactbayes.inference import Posterior, Sensitivity, Summary, ZeroOneLoss
from exactbayes.inference.checks.rows import NoRows, RowModel
from exactbayes.inference.tables import row_labels
from exactbayes.laws import Law, Stack
from exactbayes.linear.coding import is_lone
from exactbayes.linear.space import Listed, ModelSpace, kept_terms
from exactbayes.models.comparing import ModelComparison
from exactbayes.models.general.averages import law_of_sums
from exactbayes.models.predictive.laws import predict
from exactbayes.notation import Index, Name, Node, parse_expression
from exactbayes.progress import with_progress
from exactbayes.results import DataUsed, recorded

if TYPE_CHECKING:
    from exactbayes.formulas.model import FormulaModel

MOST_SUBMODELS = 256
MOST_ROWS = 2000
_RATIO_KEYS = ("ratio", "ratio_low", "ratio_high")
_SCALES = {"difference": "", "ratio": "b/a", "odds ratio": "b/(1 - b)/(a/(1 - a))"}


@dataclass(repr=False, eq=False)
class Coefficients(Summary):
    """A summary whose coefficients also have a `ratio`, the median of their exponential, with its low and high ends."""

    ratio: str = ""
    notes: Sequence[str] = ()

    @property
    def plain(self) -> Summary:
        return Summary(**{each.name: getattr(self, each.name) for each in fields(Summary)})

    def ratio_of(self, label: str) -> list[float]:
        """The ratio and its ends, or nothing for a parameter that is no coefficient."""
        return [self[label][key] for key in _RATIO_KEYS if key in self[label]]

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"notes": list(self.notes)}

    def table(self) -> dict[str, Any]:
        keys = _RATIO_KEYS if self.ratio else ()
        return super().table() | {
            key: np.array([row.get(key, np.nan) for row in self.rows.values()]) for key in keys
        }


class FormulaPosterior(LabelledPosterior):
    """The result of `glm`. Its parameters go by their labels, such as `race[white]` and `sd_clinic`."""

    model: FormulaModel
    rows: CompleteRows

    def row_model(self) -> RowModel:
        if len(self.model.layout.edges) > 2:
            raise NoRows(
                "With breaks=, a time is cut into several rows, so it cannot be left out or replicated as one."
            )
        return super().row_model()

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The groups of each effect, such as u_clinic, in the order of its laws and draws."""
        writer = self.model.writer
        return {
            label: self.bound.levels[writer.columns[group.column]]
            for label, (_, group) in writer.effects.items()
        }

    @cached_property
    def notes(self) -> list[str]:
        """Where the data say nothing, so that the prior decides."""
        return prior_decides(self.model.writer, self.rows.columns)

    def law_of(self, expression: Node) -> Law:
        if isinstance(expression, Name) and expression.id in self.levels:
            return Stack(
                [self.law_of(Index(expression.id, Name(each))) for each in self.levels[expression.id]]
            )
        return super().law_of(expression)

    def groups_of(self, name: str) -> tuple[str, dict[int, str]] | None:
        effect = self.model.writer.effects.get(name)
        return effect and (effect[1].label, dict(enumerate(self.levels[name])))

    @recorded
    def update(self, data: Any = None, by: Any = None, **values: Any) -> Posterior:
        """The posterior after more rows, under the priors that the first ones set."""
        if by is not None:
            raise Error("For one posterior a group, give all of the rows to model.fit with by=.")
        more = self.model.layout.read(open_table(values if data is None else data))
        return self.model.posterior_on(
            CompleteRows(self.rows.columns.joined(more.columns), self.rows.used + more.used)
        )

    @recorded
    def summary(self, *expressions: str, level: float = 0.95) -> Coefficients:
        """The table of coefficients, with odds, rate or hazard ratios where those are the custom."""
        plain, ratio = super().summary(*expressions, level=level), ""
        for label, row in plain.rows.items():
            if self.model.writer.kinds.get(label) == "coefficients" and (
                ratio := self.model.layout.family.ratio
            ):
                with np.errstate(over="ignore"):
                    ends = np.exp([row["median"], row["low"], row["high"]]).tolist()
                row.update(zip(_RATIO_KEYS, ends, strict=True))
        shared = {each.name: getattr(plain, each.name) for each in fields(plain)}
        return Coefficients(**shared, ratio=ratio, notes=self.notes)

    def sensitivity(self, of: str | ZeroOneLoss | None = None, /, **constants: Any) -> Sensitivity:
        first = next((each.label for each in self.model.writer.predictors), self.parameters[0])
        return super().sensitivity(of or f"median({Name(first.replace('`', ''))})", **constants)

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        """Independent draws by label. A group effect has its groups along a last axis, in the order of `levels`."""
        return self.labelled_draws(size, rng, self.model.effects)

    @recorded
    @with_progress
    def submodels(self, keep: Listed = None) -> Submodels:
        """Compare the models with every subset of the fixed terms. An interaction keeps its parts.

        Args:
            keep: Terms that every model has.
        """
        formula, predictors = self.model.layout.formula, self.model.writer.predictors
        if not (terms := list(dict.fromkeys(each.term for each in predictors))):
            raise Error("The formula has no fixed terms to leave out.")
        columns = open_table({name: [] for name in self.model.writer.columns})
        space = ModelSpace(formula.response, terms, kept_terms(keep, terms, columns), MOST_SUBMODELS)
        posteriors = {
            name: self.without(
                frozenset(each.label for each in predictors if not has[space.terms.index(each.term)])
            )
            for name, has in zip(space, space.includes, strict=True)
        }
        return Submodels(space, posteriors, self)

    @recorded
    @with_progress
    def predict(self, statistic: Any = None, m: Any = 1, data: Any = None, **columns: Any) -> Law:
        """The law of the response in new rows. A group that is not given, or was not seen, is a new one.

        Args:
            statistic: The response by default, "mu" for its mean, or a statistic of `m` responses. Or the `data`.
            data: The new rows as a file, a mapping or a data frame, if their columns are not given by name.
        """
        layout, writer = self.model.layout, self.model.writer
        if not isinstance(statistic, str | None) or (
            data is None and not columns and os.path.isfile(statistic or "")
        ):
            statistic, data = None, statistic
        if len(layout.edges) > 2:
            raise Error("With breaks=, ask for survival() or restricted_mean(), which take the columns too.")
        if columns:
            new_rows(self, columns)
        data = columns if data is None else data if isinstance(data, Mapping) else open_table(data)
        new = new_rows(self, data, needed=True)
        if len(new) > MOST_ROWS:
            raise Error(f"There are {len(new):,} new rows; the limit is {MOST_ROWS:,}.")
        if statistic == "mu" != layout.response and layout.is_survival:
            raise Error("For the law of a mean survival time, give the same columns to average().")
        own = {
            "mu": self.model.mean_text(writer.words()),
            "eta": writer.eta,
            layout.response: writer.quoted(layout.response),
        }
        text = own.get(statistic or layout.response, statistic)
        values = {name: each.labels for name, each in new.factors.items()} | new.numbers
        seen = {each.column: self.bound.levels.get(writer.columns[each.column], ()) for each in layout.groups}
        # Equal rows share one law, and so its tables.
        laws, law_at = [], cache(lambda given: predict(self._fitted, text, m, dict(given)))
        for k in range(len(new)):
            row = {name: each[k] for name, each in values.items() if name not in seen or name in new.numbers}
            for index in seen.keys() & values.keys():
                with suppress(Error):
                    row[index] = seen[index][find_label(values[index][k], seen[index], index)]
            given = ((writer.columns[name], each) for name, each in row.items())
            laws.append(law_at(tuple(pair for pair in given if pair[0] in self.model.inputs)))
        is_one = isinstance(data, Mapping) and all(map(is_lone, data.values()))
        return _batch(
            laws, statistic or layout.response, None if is_one else columns or {"row": range(len(laws))}
        )

    @recorded
    def predictions(self, data: Any, statistic: str | None = None, level: float = 0.95) -> Summary:
        """`predict` as a table, with a line for each new row. A mean or an sd that is not found is NaN."""
        data = data if isinstance(data, Mapping) else open_table(data)
        law = self.predict(statistic, data=data)
        laws = law if law.shape else Stack([law])
        row = dict.fromkeys(("mean", "sd"), np.full(laws.shape, np.nan))
        with suppress(Error):
            row["mean"] = laws.mean()
            row["sd"] = laws.std()
        row |= dict(zip(("median", "low", "high"), (laws.median(), *laws.interval(level)), strict=True))
        used = DataUsed("new rows", laws.shape[0], source=getattr(data, "name", None))
        keys = {"row": np.arange(laws.shape[0])}
        return Summary(
            {str(law.quantity): row}, level, law.method, np.max(law.error), keys, (*self.data, used)
        )

    @recorded
    def average(self, /, **columns: Any) -> Law:
        """The law of the mean response over the fitted rows, with some columns set. A list gives a batch."""
        return self._average(columns)

    def _average(self, columns: Mapping[str, Any], **when: Any) -> Law:
        lists = {name: list(each) for name, each in columns.items() if not is_lone(each)}
        if lists and any(map(np.ndim, when.values())):
            raise Error("Give a list of times or lists of a column's values, not both.")
        settings = [
            {**columns, **{name: each[k] for name, each in lists.items()}}
            for k in range(len(new_rows(self, columns)))
        ]
        return self._at_times(
            lambda means: _batch([means.law(each) for each in settings], means.name, lists or None), **when
        )

    def _at_times(self, law_of: Callable[[Means], Law], time: Any = None, until: Any = None) -> Law:
        """Where `time` or `until` is a list, a batch along it."""
        if not np.ndim(times := until if time is None else time):
            return law_of(Means(self, time, until))
        laws = [
            law_of(Means(self, None, each) if time is None else Means(self, each, until))
            for each in as_numbers(times, "the times").ravel().tolist()
        ]
        if not laws:
            raise Error("The list of times is empty.")
        quantity = str(laws[0].quantity).replace(f" {np.ravel(times)[0]:g})", " t)", 1)
        return _batch(laws, quantity, {"t": times})

    @recorded
    def survival(self, times: Any, /, **columns: Any) -> Law:
        """The law of the share of the rows that survives past each time, with some columns set."""
        return self._average(columns, time=times)

    @recorded
    def restricted_mean(self, until: Any, /, **columns: Any) -> Law:
        """The law of the mean time survived up to `until`, over the rows, with some columns set."""
        return self._average(columns, until=until)

    @recorded
    def effect(
        self,
        column: str,
        values: Sequence[Any] | None = None,
        scale: str = "difference",
        *,
        time: Any = None,
        until: Any = None,
    ) -> Law:
        """The law of the change in the mean response over all rows, as a column goes from one value to another.

        Args:
            values: From and to. A column with two values needs none.
            scale: "difference", "ratio" or "odds ratio".
            time: For survival times, compare the chances of surviving past this one.
            until: For survival times, compare the means restricted to this one.
        """
        self.require_column(column)
        return self._at_times(partial(self._effect, column, values, scale), time, until)

    def _effect(self, column: str, values: Sequence[Any] | None, scale: str, means: Means) -> Law:
        columns = self.rows.columns
        if scale not in _SCALES or (scale == "odds ratio" and not means.is_chance):
            raise Error(
                f"scale= is 'difference', 'ratio' or, where the mean is a chance, 'odds ratio'; not {scale!r}."
            )
        if values is None:
            numbers = np.unique(columns.numbers.get(column, [])).tolist()
            values = self.model.layout.levels.get(column, numbers)
        if np.shape(values) != (2,):
            raise Error(f"Give the two values of {column} to compare, as in effect({column!r}, [0, 1]).")
        a, b = (means.rows({column: each}) for each in values)
        if _SCALES[scale]:
            law = law_of_sums(
                self.solved, parse_expression(_SCALES[scale]), {"a": means.total(a), "b": means.total(b)}
            )
        else:
            law = law_of_sums(
                self.solved, Name("a"), {"a": means.total(a.joined([replace(a, weights=-a.weights), b]))}
            )
        first, second = map(label_of, values)
        return _batch([law], f"{scale} in the {means.name}, {column} = {second} against {first}", None)

    def require_column(self, name: str) -> None:
        """Refuse a name that is no predictor, grouping, trials or exposure."""
        known = [column for each in self.model.layout.settable for column in each]
        if name not in known:
            raise Error(f"The formula has no column {name}.{suggest(name, known)} It has: {listing(known)}.")

    def _fields(self) -> dict[str, Any]:
        model = self.model
        own = {"formula": model.layout.text, "family": model.layout.kind, "model": model.text}
        return (
            own
            | {"priors": model.writer.priors, "summary": self.summary().rows, "notes": self.notes}
            | super()._fields()
        )


def _batch(laws: Sequence[Law], quantity: str, lists: Mapping[str, Any] | None) -> Law:
    """One law or, with the lists that they run along, all of them."""
    law = laws[0] if lists is None else Stack(laws)
    law.quantity = quantity
    if lists := {name: list(each) for name, each in (lists or {}).items() if np.shape(each) == (len(laws),)}:
        (name, first), *others = lists.items()
        if others or any(isinstance(each, str) for each in first):
            law.groups = listing(list(lists)), dict(enumerate(row_labels(lists)))
        else:
            vars(law)["along"] = name, np.asarray(first, dtype=float)
    return law


class Submodels(ModelComparison):
    """The result of `submodels`. A model's name is its fixed terms, in any order, and `inclusion()` is by term."""

    def __init__(self, space: ModelSpace, posteriors: Mapping[str, Any], full: FormulaPosterior) -> None:
        super().__init__({name: each.model for name, each in posteriors.items()}, posteriors, None)
        self.full = full
        self.space, self.terms, self.includes = space, tuple(map(str, space.terms)), space.includes

    def index(self, name: str) -> int:
        return self.space.index(name)
