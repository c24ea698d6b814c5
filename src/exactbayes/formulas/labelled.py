"""A model that a front end writes, and its posterior: both know the parameters by their labels."""

from __future__ import annotations

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from exactbayes.data import listing
from exactbayes.errors import Error, suggest
from exactbayes.inference import (
    AnyEvent,
    Event,
    Hypotheses,
    Hypothesis,
    Posterior,
    Weight,
    prior_constants,
)
from exactbayes.inference.hypotheses import log_odds_against
from exactbayes.inference.sensitivity import require_constants
from exactbayes.laws import Law, Point, Region
from exactbayes.laws.algebra import as_law
from exactbayes.models import Model
from exactbayes.models.comparing import ModelComparison
from exactbayes.models.general.posterior import GeneralPosterior
from exactbayes.models.graph.statements import unindexed
from exactbayes.models.posterior import ModelPosterior
from exactbayes.notation import Call, Index, Name, Node, evaluate, free_names, parse_expression
from exactbayes.progress import count_posteriors
from exactbayes.results import Method, Step, recorded

_ZERO = re.compile(r"(.+?)\s*==?\s*0(?:\.0*)?")


@dataclass(frozen=True)
class Omission(Hypothesis):
    """The model `without` the parameters that have these labels."""

    without: frozenset[str] = frozenset()


class LabelledModel(Model):
    """`text` is the model in the notation.

    Attributes:
        labels: The text's name for each parameter as it is printed, such as b_race_white for race[white].
        effects: The same for each parameter that has groups.
    """

    labels: Mapping[str, str]
    effects: Mapping[str, str]
    _priors: Mapping[str, Any]
    # A batch is fitted as any model's is, so its tests fix a parameter and cannot leave one out.
    _is_batched = False

    @abstractmethod
    def rewritten(self, priors: Mapping[str, Any] | None = None, *, without: Collection[str] = ()) -> Self:
        """With more priors, or some parameters at zero."""

    @abstractmethod
    def _omitted(self, text: str) -> list[str]:
        """The labels that this stands for, if the model can be written without them."""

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
        if isinstance(node, Index) and node.name in self.effects:
            return replace(node, name=self.effects[node.name])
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
        if isinstance(text, str) and (text in self.labels or text in self.effects):
            return Name(self.labels.get(text, text))
        try:
            return parse_expression(text)
        except Error:
            effect, _, group = str(text).removesuffix("]").rpartition("[")
            if effect not in self.effects:
                raise
            return Index(effect, Name(group))

    def of_parameters(self, expression: Node) -> Node:
        node, graph = self.named(expression), self.graph
        known = (*graph.parameters, *graph.definitions, *graph.observed, *graph.given)
        for first in free_names(node, known).values():
            labels = [*self.labels, *self.effects]
            raise first.refuse(
                f"There is no parameter {first}.{suggest(str(first), labels)} There are: {listing(labels)}."
            )
        return super().of_parameters(node)

    def event(self, node: Node) -> AnyEvent:
        return super().event(self.named(node))

    def prior_of(self, parameter: str) -> Law | None:
        return super().prior_of(str(self.named(self.parsed(parameter))))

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
    def with_prior(self, parameter: str, prior: Law | str) -> Self:
        return self.rewritten({self._label(parameter) or parameter: prior})

    @cached_property
    def _laws(self) -> dict[str, Law]:
        """The proper priors among those that the user gave."""
        laws = {}
        for key, prior in self._priors.items():
            with suppress(Error):
                laws[key] = as_law(prior)
        return laws

    @property
    def constants(self) -> Mapping[str, float]:
        """The numbers in the priors that were given."""
        laws = sorted(self._laws.items(), key=lambda item: item[0] in ("Intercept", "cut"))
        given = (prior_constants.constants_of(_plain(key), law) for key, law in laws)
        return {k: v for each in given for k, v in each.items()}

    @recorded
    def with_constants(self, **constants: Any) -> Self:
        require_constants(constants, self.constants)
        laws = {
            key: prior_constants.with_constants(_plain(key), law, constants)
            for key, law in self._laws.items()
        }
        return self.rewritten({k: law for k, law in laws.items() if law is not self._laws[k]})

    def _zeros(self, null: Any) -> dict[str, list[str]]:
        """The labels of each thing that a null sets to zero. Empty if it says anything else."""
        texts = re.split(r"(?<=[0.]) +and +", null) if isinstance(null, str) else []
        zeros = [_ZERO.fullmatch(each.strip()) for each in texts]
        found = {each[1]: self._omitted(each[1]) for each in zeros if each}
        return found if all(zeros) and all(found.values()) else {}

    def terms_expanded(self, null: str) -> str:
        names = (Name(self.labels[label]) for each in self._zeros(null).values() for label in each)
        return " and ".join(f"{self.labelled(each)} = 0" for each in names) or null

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
        zeros = self._zeros(null) if alternative is null_prior is alternative_prior is None else {}
        labels = frozenset(label for each in zeros.values() for label in each)
        if self._is_batched and len(labels) > 1:
            raise Error(
                f"{null} fixes {len(labels)} parameters. The tests of a design or of a batch can fix only one, as no "
                f"second model is fitted. Test one of them, as in {min(labels)} = 0."
            )
        if self._is_batched or not (null and labels) or self._has_point_mass(labels):
            found = super().hypotheses(null and self.terms_expanded(null), *request[1:])
            return replace(
                found,
                null=self._relabelled(found.null, null),
                alternative=self._relabelled(found.alternative, alternative),
            )
        first, *others = (self.labels[each] for each in labels)
        point = Event(Name(first), Region.point(0))
        omission = Omission(null.strip(), without=labels)
        return Hypotheses(
            omission if others else replace(omission, event=point, prior=Point(0.0)),
            Hypothesis(" or ".join(f"{each} != 0" for each in zeros)),
            0.0 if prior_p0 is None else log_odds_against(prior_p0, "prior_p0"),
            request=request,
        )

    def _has_point_mass(self, labels: Collection[str]) -> bool:
        """Whether they are one parameter whose own prior gives a point its probability."""
        first, *others = (self.graph.parameters.get(self.labels[each]) for each in labels)
        return bool(not others and first and first.law and first.law.has_atoms)

    def _relabelled(self, side: Hypothesis, given: str | None) -> Hypothesis:
        """The side that the user left out is spelt in labels too."""
        return side if given else replace(side, label=str(self.labelled(parse_expression(side.label))))


class LabelledPosterior(ModelPosterior):
    """`rows` are the data as the model's `posterior_on` takes them."""

    model: LabelledModel

    def __init__(self, model: LabelledModel, fitted: Posterior, rows: Any) -> None:
        assert isinstance(fitted, ModelPosterior)
        super().__init__(model, fitted.bound, fitted.forced)
        self._fitted, self.rows, self.data = fitted, rows, rows.used

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.model.labels)

    @property
    def method(self) -> Method:
        return self._fitted.method

    @property
    def error(self) -> Any:
        return self._fitted.error

    @property
    def modes(self) -> int:
        return self._fitted.modes

    @property
    def unlabelled(self) -> ModelPosterior:
        return self._fitted

    @cached_property
    def solved(self) -> GeneralPosterior:
        return (
            self._fitted
            if isinstance(self._fitted, GeneralPosterior)
            else GeneralPosterior(self.model, self.bound)
        )

    def log_marginal(self) -> tuple[Any, Any]:
        return self._fitted.log_marginal()

    def steps(self) -> list[Step]:
        return self._fitted.steps()

    @recorded
    def __getitem__(self, expression: str) -> Law:
        law = self.law_of(self.model.parsed(expression))
        law.quantity = expression
        return self._labelled(law)

    def log_prob_of(self, event: AnyEvent) -> Any:
        return self._fitted.log_prob_of(event.map(self.model.named))

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        if isinstance(hypothesis, Omission):
            pair = {hypothesis.label: self.without(hypothesis.without), "the full model": self}
            compared = ModelComparison({name: each.model for name, each in pair.items()}, pair, None)
            return Weight(compared.log_bf(*pair), compared.error, compared.method)
        return Weight(0.0) if hypothesis.event is None else self._fitted.log_weight(hypothesis)

    def without(self, labels: frozenset[str]) -> Self:
        """The posterior of the same rows with some parameters at zero."""
        count_posteriors(1)
        return self._under(self.model.rewritten(without=labels)) if labels else self

    def _under(self, model: Any) -> Self:
        found: Self = model.posterior_on(self.rows, "quadrature" if self.forced else None)
        return found

    def labelled_draws(self, size: int, rng: Any, effects: Mapping[str, str]) -> dict[str, Any]:
        draws, names = self._fitted.sample(size, rng), {**self.model.labels, **effects}
        return {
            label: evaluate(unindexed(self.graph.inline(Name(name))), draws) for label, name in names.items()
        }

    def law_of(self, expression: Node) -> Law:
        return self._fitted.law_of(self.model.named(expression))


def _plain(key: str) -> str:
    return re.sub(r"\W+", "_", key).strip("_")
