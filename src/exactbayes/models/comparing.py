"""Written models against each other, on the same data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.data import open_table
from exactbayes.errors import Error, suggest
from exactbayes.inference import Comparison, Evidence, Posterior, Sensitivity, Weight, log_model_priors
from exactbayes.inference.checks.loo import LooComparison
from exactbayes.inference.sensitivity import vary_bayes_factor
from exactbayes.models.binding import ImpossibleData, complete_rows
from exactbayes.models.evidence import values_on_atoms
from exactbayes.models.model import Model
from exactbayes.models.posterior import ModelPosterior
from exactbayes.results import Derivation, Step, least_exact, recorded

Priors = Mapping[str, float] | Sequence[float] | None
_SCORES = ("evidence", "loo")


class ModelComparison(Comparison):
    """A `Comparison` of written models.

    Attributes:
        models: Each model by its name.
        posteriors: The posterior of each model under which the data are possible.
    """

    def __init__(
        self, models: Mapping[str, Model], posteriors: Mapping[str, Posterior], prior: Priors
    ) -> None:
        self.models, self.posteriors, self._prior = dict(models), dict(posteriors), prior
        evidences = {name: posterior.evidence() for name, posterior in posteriors.items()}
        _require_comparable(posteriors, evidences)
        each = [evidences.get(name, Evidence(-np.inf, 0.0)) for name in models]
        terms = list(dict.fromkeys(term for model in models.values() for term in model.parameters))
        super().__init__(
            list(models),
            np.array([evidence.log for evidence in each]),
            log_model_priors(models, prior),
            np.array([evidence.error for evidence in each]),
            least_exact(*(posterior.method for posterior in posteriors.values())),
            terms,
            np.array([[term in model.parameters for term in terms] for model in models.values()], dtype=bool),
            next(iter(posteriors.values())).data,
        )

    @property
    def constants(self) -> dict[str, float]:
        """The constants of the models' priors, which `sensitivity` can vary."""
        return {name: value for each in self.posteriors.values() for name, value in each.constants.items()}

    def with_constants(self, **constants: float) -> ModelComparison:
        """The same comparison with some constants changed, in each model that has them."""
        posteriors = {
            name: each.nearby(**{key: constants[key] for key in constants.keys() & each.constants.keys()})
            for name, each in self.posteriors.items()
        }
        return ModelComparison(self.models, posteriors, self._prior)

    @recorded
    def sensitivity(
        self, name: str | None = None, against: str | None = None, /, **constants: Any
    ) -> Sensitivity:
        """The Bayes factor of one model against another across values of the priors' constants.

        Args:
            name: By default, the most probable model other than `against`.
            against: By default, the first model.
            constants: The values of each constant to vary. By default, a range round the first of `constants`.
        """
        name, against = (self.names[place] for place in self._rivals(name, against))

        def log_bf_with(**changed: float) -> Weight:
            varied = self.with_constants(**changed)
            return Weight(varied.log_bf(name, against), varied.error, varied.method)

        stride = 4 if self.method == "quasi-Monte Carlo" else 1
        return vary_bayes_factor(log_bf_with, (name, against), self.constants, constants, stride, self.data)

    def explain(self) -> Derivation:
        """Each model's derivation, and then their evidences."""
        steps = [
            step._replace(title=f"{name}: {step.title[:1].lower()}{step.title[1:]}")
            for name, posterior in self.posteriors.items()
            for step in posterior.explain().steps
        ]
        lines = (
            f"{name}: log evidence {log:.8g}, posterior probability {self.probabilities[name]:.6g}"
            for name, log in zip(self.names, self.log_evidences, strict=True)
        )
        return Derivation(
            (*steps, Step("Posterior probabilities: prior times evidence, normalised", "\n".join(lines)))
        )


@recorded
def compare(
    models: Mapping[str, Any], prior: Priors = None, data: Any = None, score: Any = "evidence", **values: Any
) -> Any:
    """Bayes factors and posterior probabilities of several models of the same data.

    An improper prior is allowed only on a nuisance parameter that all of the models share, where it cancels.

    Args:
        models: Each model, or its text, by name. Bayes factors are against the first.
        prior: The models' prior probabilities, by name or in order. By default they are equal.
        data: A file, a data frame or a mapping, as for `Model.fit`.
        score: "loo" gives a `LooComparison`, by how well each model predicts a row from the others. Any prior may
            then be improper, and the models may be fitted already, as by `glm`.
        values: The data, as for `Model.fit`. Each model takes the covariates that it has.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise Error(
            'Give two models or more by name, as in eb.compare({"first": ..., "second": ...}, x=...).'
        )
    if any(hasattr(each, "loo") for each in models.values()):
        if score != "loo" or not all(hasattr(each, "loo") for each in models.values()):
            raise Error(
                'Fitted models are compared with score="loo", with each other. For Bayes factors, give the models.'
            )
        if prior is not None or data is not None or values:
            raise Error("These models are fitted already, so give no data and no prior=.")
        return _by_loo(models)
    built = {str(name): model if isinstance(model, Model) else Model(model) for name, model in models.items()}
    prior = {str(name): each for name, each in prior.items()} if isinstance(prior, Mapping) else prior
    inputs = dict.fromkeys(name for model in built.values() for name in model.inputs)
    if not (isinstance(score, str) and score in _SCORES):
        if "score" not in inputs:
            raise Error(f'score= is "evidence" or "loo", not {score!r:.60}.')
        # A model has a variable of that name.
        score, values = "evidence", values | {"score": score}
    if score == "loo" and prior is not None:
        raise Error('prior= cannot be used with score="loo", which gives the models no probabilities.')
    for name in values.keys() - inputs.keys():
        raise Error(f"No model has a variable {name}.{suggest(name, inputs)} They take {', '.join(inputs)}.")
    table = None if data is None else open_table(data)
    posteriors, impossible = {}, None
    for name, model in built.items():
        try:
            posteriors[name] = model.fit(table, **{key: values[key] for key in model.inputs if key in values})
        except ImpossibleData as refusal:
            if score == "loo":
                raise Error(f"In the model {name}: {refusal}") from None
            impossible = refusal
        except Error as refusal:
            raise Error(f"In the model {name}: {refusal}") from None
    if not posteriors:
        raise Error(f"The data are impossible under every model. {impossible}")
    if score == "evidence":
        comparison = ModelComparison(built, posteriors, prior)
        _require_same_rows(built, posteriors, values, table)
        return comparison
    _require_comparable(
        posteriors, {name: each.evidence()._replace(unknown={}) for name, each in posteriors.items()}
    )
    _require_same_rows(built, posteriors, values, table)
    return _by_loo(posteriors)


def _by_loo(posteriors: Mapping[str, Any]) -> LooComparison:
    scores = {}
    for name, posterior in posteriors.items():
        try:
            scores[str(name)] = posterior.loo()
        except Error as refusal:
            raise Error(f"In the model {name}: {refusal}") from None
    return LooComparison(scores)


def _require_same_rows(
    models: Mapping[str, Model], posteriors: Mapping[str, Posterior], values: Mapping[str, Any], table: Any
) -> None:
    """Models with different covariates may drop as many rows as each other, and yet not the same ones."""
    first, *others = posteriors
    for used in (each for each in posteriors[first].data if each.dropped):
        kept = complete_rows(models[first].graph, used.variable, values, table)
        for name in (each for each in others if models[each].inputs != models[first].inputs):
            if not np.array_equal(kept, complete_rows(models[name].graph, used.variable, values, table)):
                raise Error(
                    f"{first} and {name} do not explain the same values of {used.variable}, as their covariates "
                    "are missing in different rows. Drop the rows in which a covariate is missing."
                )


def _require_comparable(posteriors: Mapping[str, Posterior], evidences: Mapping[str, Evidence]) -> None:
    (first, reference), *others = evidences.items()
    if np.ndim(reference.log):
        raise Error("Models are compared on one data set, not on a batch.")
    for name, evidence in others:
        if _rows(posteriors[name]) != _rows(posteriors[first]):
            raise Error(
                f"{first} and {name} do not explain the same data: {_rows(posteriors[first])} against "
                f"{_rows(posteriors[name])}. Give both the same observed variables, and drop the rows in which a "
                "covariate is missing."
            )
        if evidence.counted != reference.counted:
            raise Error(
                f"{min(evidence.counted ^ reference.counted)} is discrete in one of {first} and {name} and "
                "continuous in the other. A probability and a density have no Bayes factor."
            )
        if _on_atoms(posteriors[name]) != _on_atoms(posteriors[first]):
            raise Error(
                f"Some of the values have a probability of their own in only one of {first} and {name}. A "
                "probability and a density have no Bayes factor: give both models the same point masses."
            )
        for owner, own, other in ((first, reference, evidence), (name, evidence, reference)):
            for key in own.unknown.keys() - other.unknown.keys():
                raise Error(f"There is no Bayes factor, as {owner} has no evidence: {own.unknown[key]}")


def _on_atoms(posterior: Posterior) -> dict[str, int]:
    assert isinstance(posterior, ModelPosterior)
    return values_on_atoms(posterior.bound)


def _rows(posterior: Posterior) -> str:
    return ", ".join(sorted(f"{used.n:g} values of {used.variable}" for used in posterior.data)) or "none"
