"""The model of a formula: a written model that also knows its parameters by their labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import is_real
from exactbayes.data import Factor, listing, open_table
from exactbayes.errors import Error, suggest
from exactbayes.formulas.layout import Layout, Rows
from exactbayes.formulas.notes import require_identified, require_residuals
from exactbayes.formulas.posterior import FormulaPosterior, Omission
from exactbayes.formulas.priors import SCALE, Scales, effect_label, labels_named
from exactbayes.formulas.writing import Writer
from exactbayes.inference import AnyEvent, Event, Hypotheses, Hypothesis, Posterior, prior_constants
from exactbayes.inference.hypotheses import log_odds_against
from exactbayes.laws import Law, Point, Region
from exactbayes.laws.algebra import as_law
from exactbayes.linear.space import Listed, listed
from exactbayes.models import Model, censored
from exactbayes.models.general.collapse import ImproperPosterior
from exactbayes.models.graph import compile_model
from exactbayes.notation import Call, Index, Name, Node, free_names, parse_expression
from exactbayes.results import recorded

_ZERO = re.compile(r"(.+?)\s*==?\s*0(?:\.0*)?")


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
    if not isinstance(priors, Mapping | None):
        raise Error("priors= maps names to laws, as in {'coefficients': 'Normal(0, sd=1)'}.")
    layout = Layout(formula, open_table(data), family, options)
    return FormulaModel(layout, Scales(layout), dict(priors or {}), scale)


class FormulaModel(Model):
    """What `Model.from_formula` gives. `text` is the model in the notation.

    Attributes:
        labels: The text's name for each parameter as it is printed, such as b_race_white for race[white].
    """

    # A batch is fitted as any model's is, so its tests fix a parameter and cannot leave one out.
    _is_batched = False

    def __init__(
        self,
        layout: Layout,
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
        keys = [table.find(each) for each in listed(by, "by")]
        rows = self.layout.read(table, keys)
        if not keys:
            return self.posterior_on(rows, method)
        (batched := copy(self))._is_batched = True
        return Model.fit(batched, by=keys, method=method, **self._arguments(rows, keys))

    def posterior_on(self, rows: Rows, method: str | None = None) -> FormulaPosterior:
        require_identified(self.writer, rows.columns)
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

    def _arguments(self, rows: Rows, keys: Listed = ()) -> dict[str, Any]:
        layout, writer, columns, extra = self.layout, self.writer, rows.columns, dict[str, Any]()
        y, is_seen = columns.numbers[layout.response], layout.option(columns, "event") == 1
        if len(layout.edges) > 2:
            # A row for each piece that a time reaches, censored at its end if the time goes on.
            row, piece = np.nonzero(y[:, None] > layout.edges[:-1])
            columns, ends = columns.take(row), layout.edges[piece + 1]
            y, is_seen = np.minimum(y[row], ends), is_seen[row] & (y[row] <= ends)
            # Each piece starts its own clock.
            y, extra = y - layout.edges[piece], {writer.piece: piece + 1}
            if writer.start in self.inputs:
                units = np.array(writer.times)[piece]
                extra |= {writer.start: layout.edges[piece] / units, writer.unit: units}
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
        return named | extra | {key: columns.factors[key] for key in keys or () if key not in named}

    @cached_property
    def scores(self) -> list[float]:
        """The value of each level of the response. Ordinal levels that are no numbers count from 1."""
        ranks = np.arange(1.0, len(self.layout.outcomes) + 1)
        if self.layout.kind != "ordinal":
            return list(ranks - 1)
        values = self.graph.codings[self.writer.columns[self.layout.response]].labelled(ranks)
        return list(map(float, ranks if values.dtype == object else values))

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        spellings = {unicodedata.normalize("NFKC", label): label for label in self.labels}
        return {
            key.replace(" ", ""): label for key, label in spellings.items() if key.endswith(")")
        } | spellings

    def label_of(self, node: Node) -> str | None:
        match node:
            case Name():
                return self._by_spelling.get(node.id)
            case Index():
                return self._by_spelling.get(unicodedata.normalize("NFKC", f"{node.name}[{node.label}]"))
            case Call():
                return self._by_spelling.get(str(node).replace(" ", ""))
        return None

    def named(self, node: Node) -> Node:
        """An expression with the text's names in place of labels."""
        if (label := self.label_of(node)) is not None:
            return Name(self.labels[label], span=node.span)
        if isinstance(node, Index) and node.name in self.writer.effects:
            return replace(node, name=self.writer.effects[node.name][0])
        return node.map(self.named)

    def labelled(self, node: Node) -> Node:
        """The inverse of `named`."""
        if not (isinstance(node, Name) and (label := self._label(node.id))):
            return node.map(self.labelled)
        with suppress(Error):
            if self.label_of(own := parse_expression(label)) == label:
                return own
        return Name(label)

    def parsed(self, text: str) -> Node:
        """A label that stands alone needs no back-quotes."""
        if isinstance(text, str) and (text in self.labels or text in self.writer.effects):
            return Name(self.labels.get(text, text))
        try:
            return parse_expression(text)
        except Error:
            effect, _, group = str(text).removesuffix("]").rpartition("[")
            if effect not in self.writer.effects:
                raise
            return Index(effect, Name(group))

    def of_parameters(self, expression: Node) -> Node:
        node, graph = self.named(expression), self.graph
        known = (*graph.parameters, *graph.definitions, *graph.observed, *graph.given)
        for first in free_names(node, known).values():
            labels = [*self.labels, *self.writer.effects]
            raise first.refuse(
                f"There is no parameter {first}.{suggest(str(first), labels)} There are: {listing(labels)}."
            )
        return super().of_parameters(node)

    def event(self, node: Node) -> AnyEvent:
        return super().event(self.named(node))

    def prior_of(self, parameter: str) -> Law | None:
        return super().prior_of(str(self.named(self.parsed(parameter))))

    def require_free(self, parameter: str) -> None:
        if parameter in self.graph.definitions and (label := self._label(parameter)):
            raise Error(
                f"The default prior of {label} is on its centred form, so a hypothesis cannot fix it. Give it a prior "
                "of its own in priors=."
            )
        super().require_free(parameter)

    def _label(self, name: str) -> str | None:
        return (
            name if name in self.labels else next((k for k, own in self.labels.items() if own == name), None)
        )

    def _at(self, at: Any) -> Any:
        return (
            {self.labels.get(name, name): each for name, each in at.items()}
            if isinstance(at, Mapping)
            else at
        )

    def simulate(
        self, n: int | None = None, at: Mapping[str, Any] | None = None, seed: Any = None, **columns: Any
    ) -> dict[str, Any]:
        return super().simulate(n, self._at(at), seed, **columns)

    def sampling_law(self, statistic: str, n: Any = 1, at: Mapping[str, Any] | None = None) -> Law:
        return super().sampling_law(statistic, n, self._at(at))

    @recorded
    def with_prior(self, parameter: str, prior: Law | str) -> FormulaModel:
        return self.rewritten({self._label(parameter) or parameter: prior})

    @cached_property
    def _laws(self) -> dict[str, Law]:
        """The proper priors among those that the user gave."""
        laws = {}
        for key, prior in self._priors.items():
            with suppress(Error):
                laws[key] = as_law(prior)
        return laws

    @cached_property
    def constants(self) -> Mapping[str, float]:
        """The `scale` of the default priors of the coefficients, and the numbers in the priors that were given."""
        has_default = any(each.label not in self.writer.given for each in self.layout.predictors)
        laws = sorted(self._laws.items(), key=lambda item: item[0] in ("Intercept", "cut"))
        given = (prior_constants.constants_of(_plain(key), law) for key, law in laws)
        return ({"scale": self.writer.scale} if has_default else {}) | {
            k: v for each in given for k, v in each.items()
        }

    @recorded
    def with_constants(self, **constants: Any) -> FormulaModel:
        for name in constants.keys() - self.constants.keys():
            known = ", ".join(self.constants) or "none"
            raise Error(f"There is no constant {name}.{suggest(name, self.constants)} There are: {known}.")
        laws = {
            key: prior_constants.with_constants(_plain(key), law, constants)
            for key, law in self._laws.items()
        }
        return self.rewritten(
            {k: law for k, law in laws.items() if law is not self._laws[k]}, constants.get("scale")
        )

    def hypotheses(
        self,
        null: str | None = None,
        alternative: str | None = None,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> Hypotheses:
        """A null that sets terms, spreads or a correlation to zero is the model without them."""
        request = (null, alternative, prior_p0, null_prior, alternative_prior)
        is_plain = isinstance(null, str) and alternative is null_prior is alternative_prior is None
        zeros = (
            [_ZERO.fullmatch(each.strip()) for each in re.split(r"(?<=[0.]) +and +", null)]
            if is_plain and null
            else []
        )
        parts = [self._omitted(each[1]) if each else [] for each in zeros]
        if self._is_batched or not (null and parts and all(parts)):
            found = super().hypotheses(*request)
            return replace(
                found,
                null=self._relabelled(found.null, null),
                alternative=self._relabelled(found.alternative, alternative),
            )
        labels = frozenset(label for each in parts for label in each)
        first, *others = (self.labels[each] for each in labels)
        if not others and (own := self.graph.parameters.get(first)) and own.law and own.law.has_atoms:
            return super().hypotheses(f"{first} = 0", *request[1:])
        point = Event(Name(first), Region.point(0))
        omission = Omission(null.strip(), without=labels)
        return Hypotheses(
            omission if others else replace(omission, event=point, prior=Point(0.0)),
            Hypothesis(" or ".join(f"{each[1]} != 0" for each in zeros if each)),
            0.0 if prior_p0 is None else log_odds_against(prior_p0, "prior_p0"),
            request=request,
        )

    def _relabelled(self, side: Hypothesis, given: str | None) -> Hypothesis:
        """The side that the user left out is spelt in labels too."""
        return side if given else replace(side, label=str(self.labelled(parse_expression(side.label))))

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
        return self.arguments(keywords.get("data", keywords)), None

    def for_trials(self, levels: Mapping[str, Sequence[str]]) -> Model:
        if len(self.layout.edges) > 2:
            raise Error("A model with breaks= cannot be used in a design. Use the weibull family.")
        (batched := copy(self))._is_batched = True
        return batched.among(levels)

    def to_dict(self) -> dict[str, Any]:
        own = {"formula": self.layout.text, "family": self.layout.kind, "labels": self.labels}
        return super().to_dict() | own | {"priors": self.writer.priors}


def _plain(key: str) -> str:
    return re.sub(r"\W+", "_", key).strip("_")
