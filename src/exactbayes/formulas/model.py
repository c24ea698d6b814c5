"""The model of a formula: a written model that also knows its parameters by their labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, is_real
from exactbayes.data import Factor, open_table
from exactbayes.errors import Error
from exactbayes.formulas.labelled import LabelledModel
from exactbayes.formulas.layout import CompleteRows, ModelFrame
from exactbayes.formulas.notes import require_identified, require_residuals, require_scatter
from exactbayes.formulas.posterior import FormulaPosterior
from exactbayes.formulas.priors import SCALE, Scales, checked_priors, effect_label, labels_named
from exactbayes.formulas.writing import Writer
from exactbayes.inference import Posterior
from exactbayes.laws import Law
from exactbayes.linear.space import Listed, names_in
from exactbayes.models import Model, censored
from exactbayes.models.general.collapse import ImproperPosterior
from exactbayes.models.graph import compile_model
from exactbayes.results import recorded

_ANY_PRIOR = {"sd": "Exp(mean=1)", "cor": "Unif(-1, 1)"}


@recorded
def glm(
    formula: str,
    data: Any,
    family: str = "normal",
    *,
    priors: Mapping[str, str | Law] | None = None,
    scale: float = SCALE,
    weights: str | None = None,
    trials: str | int | None = None,
    link: str | None = None,
    exposure: str | None = None,
    levels: Sequence[Any] | None = None,
    event: str | None = None,
    breaks: Sequence[float] | None = None,
    df: float | None = None,
) -> FormulaPosterior:
    """The posterior of a generalised linear, mixed or survival model.

    Args:
        formula: Such as "low ~ age + race + (1 | clinic)". Text columns and `C(x)` are factors.
        data: A file, a mapping of columns or a data frame. Rows with a missing value are dropped and counted.
        family: normal, student, lognormal, binomial, poisson, negative-binomial, ordinal, exponential or weibull.
        priors: A law for a parameter as it is printed, for a term, or for all of Intercept, coefficients, sigma,
            shape, cut, sd or cor.
        scale: The default prior sd of a coefficient, for one sd of its predictor.
        weights: The column that counts how often each row occurs.
        trials: For binomial counts, the column of their trials, or one number for all rows.
        link: For the binomial: logit, probit or cloglog.
        exposure: For counts, the column by which their mean is multiplied.
        levels: The response's levels from the lowest: for the ordinal family, or failure and success.
        event: For survival times, the column that is 0 where a time is censored, and 1 elsewhere.
        breaks: For survival times, those at which the intercept changes.
        df: The degrees of freedom of the student family, 4 by default.
    """
    options = {"weights": weights, "trials": trials, "link": link, "exposure": exposure, "levels": levels}
    model = from_formula(formula, data, family, priors, scale, event=event, breaks=breaks, df=df, **options)
    return model.posterior_on(model.layout.rows)


def from_formula(
    formula: str, data: Any, family: str = "normal", priors: Any = None, scale: float = SCALE, **options: Any
) -> FormulaModel:
    layout = ModelFrame(formula, open_table(data), family, options)
    return FormulaModel(layout, Scales(layout), checked_priors(priors), scale)


class FormulaModel(LabelledModel):
    """What `Model.from_formula` gives."""

    def __init__(
        self,
        layout: ModelFrame,
        scales: Scales,
        priors: dict[str, Any],
        scale: float,
        without: Collection[str] = (),
    ) -> None:
        for name, value in (("scale", scale), ("df", layout.options.get("df", 1))):
            if not (is_real(value) and 0 < value < np.inf):
                raise Error(f"{name}= must be a positive number, not {value!r}.")
        self.layout, self._scales, self._priors, self._without = layout, scales, priors, frozenset(without)
        self.writer = Writer(layout, scales, priors, float(scale), without)
        self.labels = self.writer.names
        self.effects = {label: name for label, (name, _) in self.writer.effects.items()}
        self._adopt(compile_model(self.writer.text, self.writer.constants))

    def rewritten(
        self,
        priors: Mapping[str, Any] | None = None,
        scale: float | None = None,
        without: Collection[str] = (),
    ) -> FormulaModel:
        """With more priors, another scale, or some parameters at zero."""
        scale, without = self.writer.scale if scale is None else scale, self._without.union(without)
        return FormulaModel(self.layout, self._scales, {**self._priors, **(priors or {})}, scale, without)

    @recorded
    def fit(self, data: Any = None, by: Any = None, method: str | None = None, **values: Any) -> Posterior:
        """The posterior of a table with the formula's columns: by default, of the one that the model was made for."""
        if data is not None and values:
            raise Error("Give the formula's columns either as a table or by name.")
        if data is None and not values and by is None:
            return self.posterior_on(self.layout.rows, method)
        table = open_table(values if data is None else data)
        keys = [table.find(each) for each in names_in(by, "by")]
        rows = self.layout.read(table, keys)
        if not keys:
            return self.posterior_on(rows, method)
        (batched := copy(self))._is_batched = True
        return Model.fit(batched, by=keys, method=method, **self._arguments(rows, keys))

    def posterior_on(self, rows: CompleteRows, method: str | None = None) -> FormulaPosterior:
        self.layout.require_nesting(rows.columns)
        require_identified(self.writer, rows.columns)
        require_scatter(self.writer, rows.columns)
        try:
            return FormulaPosterior(self, super().fit(method=method, **self._arguments(rows)), rows)
        except Error as refusal:
            require_residuals(self.writer, rows.columns)
            if not isinstance(refusal, ImproperPosterior):
                raise
            labels = {name: label for label, name in self.writer.drawn.items()}
            raise Error(re.sub(r"\w+", lambda word: labels.get(word[0], word[0]), str(refusal))) from None

    def arguments(self, data: Any = None) -> dict[str, Any]:
        """The data as the text takes them: `eb.Model(model.text).fit(**model.arguments())`.

        The table itself will do, unless rows are weighted, censored or split, or a column is computed or renamed.
        """
        return self._arguments(self.layout.rows if data is None else self.layout.read(open_table(data)))

    def _arguments(self, rows: CompleteRows, keys: Listed = (), is_split: bool = True) -> dict[str, Any]:
        layout, writer, columns = self.layout, self.writer, rows.columns
        y, is_seen = columns.numbers[layout.response], layout.option(columns, "event") == 1
        piece = np.zeros(len(y), np.intp)
        if is_split and len(layout.edges) > 2:
            # A row for each piece that a time reaches, censored at its end if the time goes on.
            row, piece = np.nonzero(y[:, None] > layout.edges[:-1])
            columns, ends = columns.take(row), layout.edges[piece + 1]
            y, is_seen = np.minimum(y[row], ends), is_seen[row] & (y[row] <= ends)
            # Each piece starts its own clock.
            y = y - layout.edges[piece]
        values: dict[str, Any] = {**columns.factors, **columns.numbers}
        if layout.kind == "ordinal":
            values[layout.response] = Factor(layout.outcomes, y.astype(np.intp))
        else:
            values[layout.response] = y if is_seen.all() else censored(y, right=~is_seen)
        named = {
            writer.columns[name]: each
            for name, each in values.items()
            if writer.columns.get(name) in self.inputs
        }
        return (
            named
            | self.piece_columns(piece)
            | {key: columns.factors[key] for key in keys or () if key not in named}
        )

    @cached_property
    def scores(self) -> list[float]:
        """The value of each level of the response. Ordinal levels that are no numbers count from 1."""
        ranks = np.arange(1.0, len(self.layout.outcomes) + 1)
        if self.layout.kind != "ordinal":
            return list(ranks - 1)
        values = self.graph.codings[self.writer.columns[self.layout.response]].labelled(ranks)
        return list(map(float, ranks if values.dtype == object else values))

    def mean_text(self, words: Mapping[str, str]) -> str:
        """The mean response: for ordered levels, that of their scores."""
        if self.layout.kind != "ordinal":
            return self.layout.family.mean.format_map(words)
        steps = zip(np.diff(self.scores), words["cuts"].split(", "), strict=True)
        return str(self.scores[0]) + "".join(
            f" + {step}*logistic({words['eta']} - {cut})" for step, cut in steps
        )

    def require_free(self, parameter: str) -> None:
        if parameter in self.graph.definitions and (label := self._label(parameter)):
            raise Error(
                f"The default prior of {label} is on its centred form, so a hypothesis cannot fix it. Give it a prior "
                "of its own in priors=."
            )
        super().require_free(parameter)

    @cached_property
    def constants(self) -> Mapping[str, float]:
        """Also the `scale` of the default priors of the coefficients."""
        has_default = any(each.label not in self.writer.given for each in self.layout.predictors)
        return ({"scale": self.writer.scale} if has_default else {}) | dict(super().constants)

    @recorded
    def with_constants(self, **constants: Any) -> FormulaModel:
        if "scale" not in constants.keys() & self.constants.keys():
            return super().with_constants(**constants)
        model = self.rewritten(scale=constants.pop("scale"))
        return model.with_constants(**constants) if constants else model

    def _omitted(self, text: str) -> list[str]:
        """The labels of a parameter, a term or a grouping, if the model can be written without them."""
        labels = labels_named(self.layout, self._label(text) or text) or [
            effect_label("sd", group, each)
            for group in self.layout.groups
            for each in group.effects
            if group.label == text.strip("`")
        ]
        return [each for each in labels if self.writer.kinds.get(each) in ("coefficients", "sd", "cor")]

    def column_of(self, name: str) -> tuple[str, Sequence[str]]:
        own = next((column for column, each in self.writer.columns.items() if each == name), name)
        return own, self.layout.levels.get(own, ())

    def given_to_fit(self, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
        rows = self.layout.read(open_table(keywords.get("data", keywords)))
        return self._arguments(rows, is_split=False), None

    @property
    def edges(self) -> Floats:
        return self.layout.edges

    def piece_columns(self, piece: Any) -> dict[str, Any]:
        writer, units = self.writer, np.array(self.writer.times)[piece]
        found = {writer.piece: piece + 1.0, writer.start: self.edges[piece] / units, writer.unit: units}
        return {name: each for name, each in found.items() if name in self.inputs}

    def for_trials(self, levels: Mapping[str, Sequence[str]]) -> Model:
        (batched := copy(self))._is_batched = True
        return batched.among(levels)

    def for_truths(self, named: Collection[str]) -> Model:
        """A printed sd and correlation settle their centred forms only together. With a prior they have none."""
        labels = (
            label for label, name in self.labels.items() if label in named and name in self.graph.definitions
        )
        priors = {
            label: _ANY_PRIOR[kind] for label in labels if (kind := self.writer.kinds[label]) in _ANY_PRIOR
        }
        return self.rewritten(checked_priors(priors)) if priors else self

    def to_dict(self) -> dict[str, Any]:
        own = {"formula": self.layout.text, "family": self.layout.kind, "labels": self.labels}
        return super().to_dict() | own | {"priors": self.writer.priors}
